//! Stores large outputs past the cache, which spares reading each line before it is written.

use kfuse_ir::Dim;

use super::{Item, Loop, Schedule, loops_mut};
use crate::fuse::{Flow, Nest, Step};
use crate::index::{Index, Var};
use crate::machine::Machine;

/// The bytes in a line of the cache.
const LINE: usize = 64;

pub(super) fn stream_stores(schedule: &mut Schedule, flow: &Flow, machine: &Machine) {
    let nest = &schedule.nest;
    let buffers = nest.loaded().into_iter().chain(nest.stored());
    let moved = buffers.fold(Dim::default(), |sum, value| sum + flow[value].bytes());
    let excess = machine.streaming_bytes.map(|least| moved - least);
    schedule.streams = excess
        .filter(|excess| nest.space.bounds.most(excess) >= 0)
        .filter(|_| mark(&mut schedule.body, None, nest, flow));
}

/// Marks the stores in the loops among `items`, which are inside `outer`. Returns whether any.
fn mark(items: &mut [Item], outer: Option<Var>, nest: &Nest, flow: &Flow) -> bool {
    let mut any = false;
    for inner in loops_mut(items) {
        any |= match inner.lanes {
            1 => mark(&mut inner.body, Some(inner.var), nest, flow),
            _ => mark_vectors(inner, outer, nest, flow),
        };
    }
    any
}

/// A line that is streamed only in part costs more than it saves.
fn mark_vectors(inner: &mut Loop, outer: Option<Var>, nest: &Nest, flow: &Flow) -> bool {
    let Loop { var, lanes, trips, .. } = *inner;
    let (length, start) = (inner.end.clone() - &inner.start, inner.start.clone());
    let (mut any, mut bodies) = (false, vec![(&mut inner.body, true)]);
    while let Some((items, is_innermost)) = bodies.pop() {
        for item in items {
            let (value, offset, stream) = match item {
                Item::Store { value, offset, stream, .. } => (&flow[*value], offset, stream),
                Item::Loop(deeper) => {
                    bodies.push((&mut deeper.body, false));
                    continue;
                }
                _ => continue,
            };
            // Work-items begin their shares at multiples of a vector.
            let first =
                if nest.parallel.last() == Some(&var) { Index::default() } else { start.clone() };
            let aligned = nest.space.substitute(offset, var, &first).is_multiple(lanes);
            let goes_on =
                outer.and_then(|var| offset.stride(var)).is_some_and(|row| length == row.into());
            let (run, vector) = (trips * value.dtype.bytes() as f64, lanes * value.dtype.bytes());
            let fills_lines = match is_innermost {
                true => run >= 1024.0 || (aligned && (goes_on || run >= LINE as f64)),
                false => aligned && vector >= LINE,
            };
            *stream = !matches!(value.step, Step::Blocks { .. })
                && offset.stride(var).is_some_and(|stride| stride.is(1))
                && vector >= 16
                && fills_lines;
            any |= *stream;
        }
    }
    any
}
