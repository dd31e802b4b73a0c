//! What is kept of a region and its schedule, to explain them and to size their launch.

use kfuse_ir::Dim;
use kfuse_ir::op::{Op, View};

use crate::fuse::{Flow, Nest, Operation, Step, ValueId, op_cost};
use crate::schedule::{Crew, Item, Schedule, walk};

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
    pub fn of(flow: &Flow, nest: &Nest) -> Summary {
        let members = || nest.members.iter().map(|&id| &flow[id]);
        let count = |test: fn(&Step) -> bool| members().filter(|value| test(&value.step)).count();
        let maps = count(|step| matches!(step, Step::Op(Op::Map(_))));
        let reductions = count(|step| matches!(step, Step::Op(Op::Reduce(_)) | Step::Pairs { .. }));
        let broadcasts = members().any(|value| match value.step {
            Step::Op(Op::Map(_)) => value
                .args
                .iter()
                .any(|&arg| flow[arg].shape != value.shape && !flow[arg].is_generated()),
            _ => value.step == Step::Op(Op::View(View::Broadcast)),
        });
        let folds = members().any(|value| !value.folded_axes().is_empty());
        let patterns = [
            ("elementwise chain", maps > 0 && !folds),
            ("reduction", reductions == 1 && maps == 0),
            ("reduction with its neighbours", reductions == 1 && maps > 0),
            ("several reductions", reductions > 1),
            ("partial reduction", !nest.partials.is_empty()),
            ("scan", count(|step| matches!(step, Step::Op(Op::Scan(..)))) > 0),
            ("matrix product", count(|step| matches!(step, Step::Product { .. })) > 0),
            ("broadcasting", broadcasts),
            ("views", count(|step| matches!(step, Step::Op(Op::View(_) | Op::Concat(_)))) > 0),
            ("gather", count(|step| matches!(step, Step::Op(Op::Gather(..)))) > 0),
            ("several outputs", nest.stored().count() > 1),
        ];
        Summary {
            members: nest.members.clone(),
            patterns: patterns
                .into_iter()
                .filter(|pattern| pattern.1)
                .map(|pattern| pattern.0)
                .collect(),
            schedule: Vec::new(),
            traffic: Vec::new(),
        }
    }

    pub fn add_schedule(&mut self, flow: &Flow, schedule: &Schedule) {
        self.count_traffic(flow, schedule, &schedule.body, &1.into());
        if let Some(crew) = schedule.crew() {
            return self.add_crew(schedule, crew);
        }
        let (mut along, mut across, mut prefetches) = (1, 1, false);
        let arrays = arrays(schedule);
        walk(&schedule.body, &mut |item| match item {
            Item::Loop(inner) if inner.body.iter().any(|item| matches!(item, Item::Loop(_))) => {
                across = inner.lanes.max(across)
            }
            Item::Loop(inner) => along = inner.lanes.max(along),
            Item::Prefetch { .. } => prefetches = true,
            _ => {}
        });
        let shared = schedule
            .nest
            .parallel
            .iter()
            .map(|&var| schedule.nest.space.extent(var))
            .collect::<Vec<_>>();
        let clauses = [
            (!shared.is_empty(), format!("work-items share {shared:?}")),
            (shared.is_empty(), "one work-item".into()),
            (schedule.nest.is_tiled(), "tiles".into()),
            (along > 1, format!("vectors of {along} along rows")),
            (across > 1, format!("vectors of {across} across rows")),
            (along.max(across) == 1, "scalar loops".into()),
            (arrays > 0, format!("{arrays} private array{}", if arrays == 1 { "" } else { "s" })),
            (prefetches, "prefetching".into()),
            (schedule.streams.is_some(), "stores pass the cache at large sizes".into()),
        ];
        self.schedule =
            clauses.into_iter().filter(|clause| clause.0).map(|clause| clause.1).collect();
    }

    fn count_traffic(&mut self, flow: &Flow, schedule: &Schedule, items: &[Item], times: &Dim) {
        for item in items {
            match item {
                Item::Compute(id)
                    if let Operation::Load(value, _) = schedule.nest.insts[*id].op =>
                {
                    self.traffic.push((value, times.clone()))
                }
                Item::Compute(id)
                    if let Operation::Corner(value, _) = schedule.nest.insts[*id].op =>
                {
                    self.traffic.push((value, flow[value].count()))
                }
                Item::Loop(inner) => {
                    let span = schedule
                        .nest
                        .spans
                        .get(&inner.var)
                        .cloned()
                        .unwrap_or_else(|| &inner.range.1 - &inner.range.0);
                    self.count_traffic(flow, schedule, &inner.body, &(span * times));
                }
                _ => {}
            }
        }
    }

    fn add_crew(&mut self, schedule: &Schedule, crew: &Crew) {
        let lanes = crew.sweeps.iter().map(|sweep| sweep.lanes).fold(crew.lanes, usize::max);
        let arrays = arrays(schedule);
        let each =
            if crew.team > 1 { format!("a team of {}", crew.team) } else { "a work-item".into() };
        self.schedule = vec![
            format!("{each} for each of {:?}", crew.grid(&schedule.nest)),
            format!("groups of {}", crew.group),
        ];
        self.schedule.extend((lanes > 1).then(|| format!("vectors of {lanes}")));
        self.schedule.extend((arrays > 0).then(|| match schedule.nest.is_tiled() {
            true => "tiles in local memory".into(),
            false => format!("{arrays} row{} kept", if arrays == 1 { "" } else { "s" }),
        }));
    }

    /// A measure of the region's work, in bytes of plain copying.
    pub fn effort(&self, flow: &Flow) -> Dim {
        self.members.iter().map(|&id| &flow[id]).fold(Dim::default(), |sum, value| {
            match value.step {
                Step::Op(Op::Map(op)) => sum + value.count() * op_cost(op, value.dtype) as i64,
                Step::Product { axis, .. } => {
                    sum + value.count() * &flow[value.args[0]].shape[axis]
                }
                _ if value.folded_axes().is_empty() => sum + value.bytes(),
                _ => sum + flow[value.args[0]].bytes(),
            }
        })
    }
}

/// How many rows or tiles a schedule holds.
fn arrays(schedule: &Schedule) -> usize {
    let (insts, mut count) = (&schedule.nest.insts, 0);
    walk(&schedule.body, &mut |item| {
        if let Item::Begin(id) = item {
            count += usize::from(matches!(insts[*id].op, Operation::Fill { .. }));
        }
    });
    count
}
