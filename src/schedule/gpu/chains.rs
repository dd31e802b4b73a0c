//! Has a work-item that sums a product by itself load its factors as vectors, where they lie along
//! the shared axis. Its neighbours have other rows, so no one else uses the rest of a sector.

use super::access::is_aligned;
use crate::index::Index;
use crate::machine::SECTOR;
use crate::schedule::tree::each_loop;
use crate::schedule::{Context, Item, Loop, LoopTree, Operation, Schedule};

/// So many vectors of each operand are in flight.
const GROUPED: usize = 4;

pub(super) fn vectorize_chains(tree: &mut LoopTree, &Context { machine, .. }: &Context) {
    if tree.work_groups().is_none_or(|plan| plan.lanes > 1 || !plan.cooperative.is_empty()) {
        return;
    }
    let schedule = &tree.schedule;
    each_loop(&mut tree.body, &mut |inner| {
        let Some(loads) = loads_of_chain(schedule, inner) else { return };
        let suits = |&lanes: &usize| {
            let is_one_access = |&(offset, bytes): &(&Index, usize)| {
                is_aligned(offset, inner.var, lanes) && lanes * bytes <= SECTOR
            };
            inner.start.is_multiple(lanes)
                && inner.end.is_multiple(lanes)
                && machine.dice.choose(loads.iter().any(is_one_access), 4)
        };
        if let Some(lanes) = [8, 4, 2].into_iter().find(suits) {
            (inner.lanes, inner.grouped) = (lanes, GROUPED);
        }
    });
}

/// What a loop loads along itself, if it gives chains all their terms and does nothing else.
fn loads_of_chain<'a>(schedule: &'a Schedule, inner: &Loop) -> Option<Vec<(&'a Index, usize)>> {
    let (mut loads, mut feeds) = (Vec::new(), false);
    for item in &inner.body {
        if let Item::Feed { into, .. } = item
            && matches!(&schedule.insts[*into].op, Operation::Chain { vars, .. } if *vars == [inner.var])
        {
            feeds = true;
            continue;
        }
        let Item::Compute(id) = item else { return None };
        let inst = &schedule.insts[*id];
        if let Operation::Load(_, offset) = &inst.op {
            loads.push((offset, inst.dtype.bytes()));
        } else if !matches!(inst.op, Operation::Map(_) | Operation::Factors) {
            return None;
        }
    }
    let is_whole = inner.range == (0.into(), schedule.space.extent(inner.var).clone());
    (feeds && is_whole).then_some(loads)
}
