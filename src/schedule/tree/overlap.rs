//! Finds the vector loops that need no tail, as their last vector may repeat some elements.

use kfuse_ir::op::Reducer;

use crate::schedule::{Item, Loop, Operation, Schedule, walk};

/// Whether computing some of the loop's elements twice changes nothing, and there are enough.
///
/// The bounds of a loop over a share or a tile then move to whole vectors. So it must use no outer
/// array, which ends with the tile.
pub(in crate::schedule) fn may_overlap(schedule: &Schedule, inner: &Loop, lanes: usize) -> bool {
    let (var, insts) = (inner.var, &schedule.insts);
    let is_confined = schedule.loop_bounds.contains_key(&var);
    let is_free = schedule.parallel.contains(&var) || schedule.side(var).is_some();
    let (mut begun, mut harmless) = (Vec::new(), is_free || !is_confined);
    walk(&inner.body, &mut |item| match item {
        Item::Begin(id) => begun.push(*id),
        Item::Feed { into, .. } if !begun.contains(into) => {
            harmless &= !is_confined && is_idempotent(&insts[*into].op)
        }
        Item::Compute(id) => {
            let inst = &insts[*id];
            let fetches = matches!(inst.op, Operation::Fetch(_)) && !begun.contains(&inst.args[0]);
            let scans = matches!(inst.op, Operation::Scan(_, along) if along == var);
            harmless &= !(scans || is_confined && fetches);
        }
        Item::Feed { .. }
        | Item::End(_)
        | Item::Store { .. }
        | Item::Prefetch { .. }
        | Item::Loop(_) => {}
    });
    harmless
        && schedule.scatter.is_none()
        && schedule.space.bounds.least(&(&inner.range.1 - &inner.range.0)) >= lanes as i64
}

/// Whether feeding it an element again leaves it as it was.
fn is_idempotent(op: &Operation) -> bool {
    use Reducer::*;
    matches!(
        op,
        Operation::Fill { combine: None, .. }
            | Operation::Reduce { reducer: Max | Min | ArgMax | ArgMin, .. }
    )
}
