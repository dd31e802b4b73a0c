//! Finds the long vector loops that do so little that their own counting would show.

use crate::index::Index;
use crate::knobs::Knob;
use crate::machine::op_cost;
use crate::schedule::tree::each_loop;
use crate::schedule::{Context, Item, LoopTree, Operation, StoreMode};

/// The vectors that then make one iteration. A sum's 64 lanes stay in registers with as many.
const GROUP: usize = 4;
/// The most work in such a loop, in additions, and its fewest iterations.
const LIGHT: f64 = 12.0;
const LONG: f64 = 8.0;

pub(super) fn group_light_loops(tree: &mut LoopTree, cx: &Context) {
    let (schedule, distance) = (&tree.schedule, cx.machine.knobs.get(Knob::Prefetch));
    let insts = &schedule.insts;
    each_loop(&mut tree.body, &mut |inner| {
        let (mut work, mut gains) = (0.0, false);
        for item in &inner.body {
            work += match *item {
                Item::Compute(id) => {
                    gains |= insts[id].dtype.bytes() < 4;
                    match &insts[id].op {
                        Operation::Map(op) => op_cost(*op, insts[id].dtype),
                        Operation::Load(_, offset) if offset.stride(inner.var).is_some() => 1.0,
                        Operation::Load(..)
                        | Operation::Check(_)
                        | Operation::Scan(..)
                        | Operation::Search(..) => LIGHT,
                        Operation::Constant(_)
                        | Operation::Index(_)
                        | Operation::Choose(_)
                        | Operation::Gathered
                        | Operation::Factors
                        | Operation::Reduce { .. }
                        | Operation::Chain { .. }
                        | Operation::Fill { .. }
                        | Operation::Fetch(_)
                        | Operation::Extra(_) => 1.0,
                    }
                }
                Item::Feed { into, .. } => {
                    let dtype = insts[into].dtype;
                    gains |= matches!(insts[into].op, Operation::Reduce { reducer, pairs: false, .. } if reducer.is_ordered(dtype));
                    1.0
                }
                Item::Loop(_) | Item::Store { mode: StoreMode::Buffered, .. } => LIGHT,
                Item::Store { .. } | Item::Begin(_) | Item::End(_) => 1.0,
                Item::Prefetch { .. } => 0.0,
            };
        }
        let is_long = inner.lanes > 1 && inner.trips >= LONG * inner.lanes as f64;
        if gains && is_long && work <= LIGHT && !inner.unrolled {
            // Its tail is short code too, and spares each vector a comparison.
            (inner.grouped, inner.overlaps) = (GROUP, false);
            // Asking for each line four times costs more than it brings, where the run goes on.
            let loads: Vec<_> =
                inner.body.iter().filter_map(|item| item.access(schedule)).collect();
            let is_ahead = |hint: &Index| {
                loads.iter().any(|load| hint.clone() - load.1 == (distance as i64).into())
            };
            let is_idle = |item: &&Item| matches!(item, Item::Prefetch { value, offset, row: None } if cx.flow[*value].dtype.bytes() == 1 && is_ahead(offset));
            inner.body = inner.body.iter().filter(|item| !is_idle(item)).cloned().collect();
        }
    });
}
