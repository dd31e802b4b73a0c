//! Stores large outputs past the cache, which spares reading each line before it is written.

use kfuse_ir::Dim;

use crate::flow::{Flow, Step};
use crate::index::{Index, Var};
use crate::schedule::tree::loops_mut;
use crate::schedule::{Context, Item, Loop, LoopTree, Schedule, StoreMode};

/// The bytes in a line of the cache.
const LINE: usize = 64;

pub(super) fn stream_stores(tree: &mut LoopTree, cx: &Context) {
    let (schedule, Context { flow, machine, region, .. }) = (&tree.schedule, cx);
    let buffers = region.loaded().into_iter().chain(region.stored());
    let moved = buffers.fold(Dim::default(), |sum, value| sum + flow[value].bytes());
    let excess = machine.streaming_bytes.map(|least| moved - least);
    tree.streams = excess
        .filter(|excess| schedule.space.bounds.most(excess) >= 0)
        .filter(|_| mark(&mut tree.body, None, schedule, flow));
}

/// Marks the stores in the loops among `items`, which are inside `outer`. Returns whether any.
fn mark(items: &mut [Item], outer: Option<Var>, schedule: &Schedule, flow: &Flow) -> bool {
    let mut any = false;
    for inner in loops_mut(items) {
        any |= match inner.lanes {
            1 => mark(&mut inner.body, Some(inner.var), schedule, flow),
            _ => mark_vectors(inner, outer, schedule, flow),
        };
    }
    any
}

/// A line that is streamed only in part costs more than it saves.
fn mark_vectors(inner: &mut Loop, outer: Option<Var>, schedule: &Schedule, flow: &Flow) -> bool {
    let Loop { var, lanes, trips, strip, .. } = *inner;
    let (length, start) = (inner.end.clone() - &inner.start, inner.start.clone());
    let (mut any, mut bodies) = (false, vec![(&mut inner.body, true)]);
    while let Some((items, is_innermost)) = bodies.pop() {
        for item in items {
            if let Item::Loop(deeper) = item {
                bodies.push((&mut deeper.body, false));
                continue;
            }
            let Item::Store { value, offset, mode, .. } = item else { continue };
            let value = &flow[*value];
            // Work-items begin their shares at multiples of a vector.
            let first = if schedule.parallel.last() == Some(&var) {
                Index::default()
            } else {
                start.clone()
            };
            let aligned = schedule.space.substitute(offset, var, &first).is_multiple(lanes);
            let goes_on =
                outer.and_then(|var| offset.stride(var)).is_some_and(|row| length == row.into());
            let (run, vector) = (trips * value.dtype.bytes() as f64, lanes * value.dtype.bytes());
            let fills_lines = match is_innermost {
                true => run >= 1024.0 || (aligned && (goes_on || run >= LINE as f64)),
                false => aligned && (vector >= LINE || strip * vector >= 1024),
            };
            let streams = !matches!(value.step, Step::Blocks { .. })
                && offset.stride(var).is_some_and(|stride| stride.is(1))
                && vector >= 16
                && fills_lines;
            if streams {
                (*mode, any) = (StoreMode::Streamed, true);
            }
        }
    }
    any
}
