//! The text form of a loop tree.

use super::{Assignment, CooperativeLoop, Distribution, Item, Loop, LoopTree, StoreMode};
use crate::flow::Labels;
use crate::stage::{indented, list};

impl LoopTree {
    pub fn text(&self, labels: Labels) -> String {
        let mut header = match &self.distribution {
            Distribution::Ranges(share) => vec![format!(
                "each work-item takes tasks {}..{} of {}, from a multiple of {}",
                share.first, share.last, share.points, share.grain
            )],
            Distribution::WorkGroups(plan) => {
                let (members, size) = (plan.thread_group, plan.work_group);
                let grid = list(plan.grid(&self.schedule));
                let mut tasks =
                    format!("tasks [{grid}], thread groups of {members}, work-groups of {size}");
                tasks.extend(plan.interleaved.then_some(", interleaved"));
                tasks.extend((plan.repeats > 1).then(|| format!(", {} tasks each", plan.repeats)));
                [tasks].into_iter().chain(plan.cooperative.iter().map(cooperation)).collect()
            }
        };
        header.extend(self.streams.iter().map(|excess| format!("streams if {excess} >= 0")));
        header.extend(self.in_place.iter().map(|&(input, output)| {
            format!("{} takes the place of {}", labels.value(output), labels.value(input))
        }));
        indented(header) + &self.items(&self.body, labels)
    }

    fn items(&self, items: &[Item], labels: Labels) -> String {
        let defined = |id| format!("{id}: {}", self.schedule.insts[id].text(labels));
        indented(items.iter().map(|item| match item {
            Item::Compute(id) => defined(*id),
            Item::Begin(id) => format!("begin {}", defined(*id)),
            Item::Feed { into, inst, position } => format!("feed {into} with {inst} at {position}"),
            Item::End(id) => format!("end {id}"),
            Item::Store { value, inst, offset, mode } => {
                let verb = match mode {
                    StoreMode::Cached => "store",
                    StoreMode::Streamed => "stream",
                    StoreMode::Buffered => "buffer",
                    StoreMode::Conditional => "update",
                    StoreMode::Skipped => "skip",
                };
                format!("{verb} {}[{offset}] = {inst}", labels.value(*value))
            }
            Item::Prefetch { value, offset, row } => {
                let row = row.as_ref().map_or(String::new(), |row| {
                    format!(" + {}[{}] * {}", labels.value(row.indices), row.at, row.stride)
                });
                format!("prefetch {}[{offset}{row}]", labels.value(*value))
            }
            Item::Loop(inner) => {
                let Loop { var, start, end, .. } = inner;
                let (remarks, body) =
                    (self.schedule.remarks(*var), self.items(&inner.body, labels));
                format!("for {var} in {start}..{end}{remarks}{}\n{body}", self.kind(inner))
            }
        }))
    }

    fn kind(&self, inner: &Loop) -> String {
        let mut lanes = inner.lanes;
        if let Some(plan) = self.work_groups() {
            if plan.cooperative.iter().any(|coop| coop.vars.contains(&inner.var)) {
                return ", cooperative".to_owned();
            } else if self.schedule.parallel.last() == Some(&inner.var) {
                lanes = plan.lanes;
            }
        }
        let remarks = [
            (lanes > 1, format!(", vectors of {lanes}")),
            (lanes > 1 && self.work_groups().is_some_and(|plan| plan.striped), ", striped".into()),
            (inner.overlaps, ", overlapping".to_owned()),
            (inner.strip > 1, format!(", strips of {}", inner.strip)),
            (inner.encloses_strip, ", around the strip".to_owned()),
            (inner.grouped > 1, format!(", {} at a time", inner.grouped)),
            (inner.unrolled, ", unrolled".to_owned()),
        ];
        remarks.into_iter().filter(|remark| remark.0).map(|remark| remark.1).collect()
    }
}

fn cooperation(coop: &CooperativeLoop) -> String {
    let CooperativeLoop { vars, rounds, steps, lanes, .. } = coop;
    let assignment = match coop.assignment {
        Assignment::Plain => String::new(),
        Assignment::Blocks(members) => format!(", {members} members to a block"),
        Assignment::Staged => ", staged".to_owned(),
        Assignment::Pairs => ", in pairs".to_owned(),
    };
    let apart = if coop.spacing > 1 { format!(" {} apart", coop.spacing) } else { String::new() };
    let (vars, peeled) = (list(vars), if coop.peeled { ", peeled" } else { "" });
    format!(
        "cooperative {vars}: rounds {rounds}, steps {steps}, lanes {lanes}{apart}{assignment}{peeled}"
    )
}
