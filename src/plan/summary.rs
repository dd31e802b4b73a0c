//! What is kept of a region and its schedule, to explain them.

use kfuse_ir::Dim;
use kfuse_ir::op::{Op, View};

use crate::flow::{Flow, Routine, Step, ValueId};
use crate::region::Region;
use crate::schedule::{Distribution, Item, LoopTree, Operation, WorkGroupPlan, walk};

#[derive(PartialEq)]
pub(crate) struct Summary {
    pub members: Vec<ValueId>,
    /// The names of the patterns of fusion that the region shows.
    pub patterns: Vec<&'static str>,
    /// The schedule in words, a clause for each choice.
    pub schedule: Vec<String>,
    /// For each load as scheduled: its buffer, and how many elements it takes in all.
    pub traffic: Vec<(ValueId, Dim)>,
}

impl Summary {
    /// That of another region of the same form, in which `own` gives the place of each value.
    pub fn like(&self, flow: &Flow, region: &Region, own: impl Fn(ValueId) -> ValueId) -> Summary {
        Summary {
            members: region.members.clone(),
            patterns: patterns(flow, region),
            schedule: self.schedule.clone(),
            traffic: self
                .traffic
                .iter()
                .map(|(value, count)| (own(*value), count.clone()))
                .collect(),
        }
    }

    pub fn of_routine(flow: &Flow, region: &Region, schedule: Vec<String>) -> Summary {
        Summary {
            members: region.members.clone(),
            patterns: patterns(flow, region),
            schedule,
            traffic: region
                .loaded()
                .into_iter()
                .map(|value| (value, flow[value].count()))
                .collect(),
        }
    }

    pub fn of(flow: &Flow, region: &Region, tree: &LoopTree) -> Summary {
        let mut traffic = Vec::new();
        count_traffic(flow, tree, &tree.body, &1.into(), &mut traffic);
        let mut schedule = match &tree.distribution {
            Distribution::Ranges(_) => describe_ranges(tree),
            Distribution::WorkGroups(plan) => describe_work_groups(tree, plan),
        };
        schedule.extend(region.scatter.as_ref().map(|scatter| match scatter.parts {
            1 => "contributions in order".to_owned(),
            parts => format!("{parts} copies of the target"),
        }));
        Summary {
            members: region.members.clone(),
            patterns: patterns(flow, region),
            schedule,
            traffic,
        }
    }
}

fn patterns(flow: &Flow, region: &Region) -> Vec<&'static str> {
    let members = || region.members.iter().map(|&id| &flow[id]);
    let count = |test: fn(&Step) -> bool| members().filter(|value| test(&value.step)).count();
    let maps = count(|step| matches!(step, Step::Op(Op::Map(_))));
    let reductions = count(|step| matches!(step, Step::Op(Op::Reduce(_)) | Step::Pairs { .. }));
    let broadcasts = members().any(|value| {
        let is_smaller =
            |arg: &ValueId| flow[*arg].shape != value.shape && !flow[*arg].is_generated();
        (matches!(value.step, Step::Op(Op::Map(_))) && value.args.iter().any(is_smaller))
            || value.step == Step::Op(Op::View(View::Broadcast))
    });
    let folds = members().any(|value| !value.folded_axes().is_empty());
    let patterns = [
        ("elementwise chain", maps > 0 && !folds),
        ("reduction", reductions == 1 && maps == 0),
        ("reduction with its neighbours", reductions == 1 && maps > 0),
        ("several reductions", reductions > 1),
        ("partial reduction", !region.partials.is_empty()),
        ("scan", count(|step| matches!(step, Step::Op(Op::Scan(..)) | Step::Running { .. })) > 0),
        ("matrix product", count(|step| matches!(step, Step::Product { .. })) > 0),
        ("broadcasting", broadcasts),
        ("views", count(|step| matches!(step, Step::Op(Op::View(_) | Op::Concat(_)))) > 0),
        ("gather", count(|step| matches!(step, Step::Op(Op::Gather(..)))) > 0),
        (
            "scatter",
            count(|step| {
                matches!(step, Step::Scatter { .. } | Step::Routine(Routine::Scatter { .. }))
            }) > 0,
        ),
        (
            "sort",
            count(|step| {
                matches!(
                    step,
                    Step::Routine(
                        Routine::Sort { .. } | Routine::Merge { .. } | Routine::Zeros { .. }
                    )
                )
            }) > 0,
        ),
        ("selection", count(|step| matches!(step, Step::Routine(Routine::Select { .. }))) > 0),
        ("segments", count(|step| matches!(step, Step::Routine(Routine::Segments { .. }))) > 0),
        ("sorting network", region.members.iter().any(|id| flow.wires.contains(id))),
        ("search", count(|step| matches!(step, Step::Op(Op::Search(_)))) > 0),
        (
            "mask",
            count(|step| {
                matches!(step, Step::Routine(Routine::Count { .. } | Routine::Positions { .. }))
            }) > 0,
        ),
        ("loop", count(|step| matches!(step, Step::Routine(Routine::Loop(_)))) > 0),
        ("several outputs", region.stored().count() > 1),
    ];
    patterns.into_iter().filter(|pattern| pattern.1).map(|pattern| pattern.0).collect()
}

/// Notes the loads among items that run so many times.
fn count_traffic(
    flow: &Flow,
    tree: &LoopTree,
    items: &[Item],
    times: &Dim,
    traffic: &mut Vec<(ValueId, Dim)>,
) {
    for item in items {
        if let Item::Loop(inner) = item {
            let points = tree
                .schedule
                .points_of(inner.var)
                .unwrap_or_else(|| &inner.range.1 - &inner.range.0);
            count_traffic(flow, tree, &inner.body, &(points * times), traffic);
        } else if let Item::Compute(id) = item {
            let op = &tree.schedule.insts[*id].op;
            // A product's operand counts once, as its blocks are read again from the cache.
            let count = |value| {
                if matches!(op, Operation::Load(..)) { times.clone() } else { flow[value].count() }
            };
            traffic.extend(op.source().map(|value| (value, count(value))));
        }
    }
}

fn describe_ranges(tree: &LoopTree) -> Vec<String> {
    let (schedule, arrays) = (&tree.schedule, arrays(tree));
    let (mut along, mut across, mut prefetches) = (1, 1, false);
    let mut strips = false;
    walk(&tree.body, &mut |item| {
        prefetches |= matches!(item, Item::Prefetch { .. });
        if let Item::Loop(inner) = item {
            let widest = if inner.is_innermost() { &mut along } else { &mut across };
            *widest = inner.lanes.max(*widest);
            strips |= inner.strip > 1;
        }
    });
    let shared: Vec<_> = schedule.parallel.iter().map(|&var| schedule.space.extent(var)).collect();
    let clauses = [
        (!shared.is_empty(), format!("work-items share {shared:?}")),
        (shared.is_empty(), "one work-item".into()),
        (
            schedule.is_tiled(),
            if schedule.has_scratch() { "bands of rows" } else { "tiles" }.into(),
        ),
        (along > 1, format!("vectors of {along} along rows")),
        (across > 1, format!("vectors of {across} across rows")),
        (strips, "strips of columns".into()),
        (along.max(across) == 1, "scalar loops".into()),
        (arrays > 0, format!("{arrays} private array{}", if arrays == 1 { "" } else { "s" })),
        (prefetches, "prefetching".into()),
        (tree.streams.is_some(), "stores pass the cache at large sizes".into()),
    ];
    clauses.into_iter().filter(|clause| clause.0).map(|clause| clause.1).collect()
}

fn describe_work_groups(tree: &LoopTree, plan: &WorkGroupPlan) -> Vec<String> {
    let lanes = plan.cooperative.iter().map(|coop| coop.lanes).fold(plan.lanes, usize::max);
    let (grid, arrays) = (plan.grid(&tree.schedule), arrays(tree));
    let tasks = match plan.thread_group {
        1 => format!("a work-item for each of {grid:?}"),
        members => format!("a thread group of {members} for each of {grid:?}"),
    };
    let mut clauses = vec![tasks, format!("groups of {}", plan.work_group)];
    clauses.extend(plan.interleaved.then(|| "interleaved".to_owned()));
    clauses.extend((lanes > 1).then(|| format!("vectors of {lanes}")));
    clauses.extend((arrays > 0).then(|| match tree.schedule.is_tiled() {
        true => "tiles in local memory".into(),
        false => format!("{arrays} row{} kept", if arrays == 1 { "" } else { "s" }),
    }));
    clauses
}

/// How many rows or tiles the loops hold.
fn arrays(tree: &LoopTree) -> usize {
    let mut count = 0;
    walk(&tree.body, &mut |item| {
        if let Item::Begin(id) = item {
            count += usize::from(matches!(tree.schedule.insts[*id].op, Operation::Fill { .. }));
        }
    });
    count
}
