//! Stores large outputs past the cache, which spares reading each line before it is written.

use kfuse_ir::Dim;

use super::{Item, Loop, Schedule, loops_mut};
use crate::fuse::{Flow, Nest, Step};
use crate::index::Var;
use crate::machine::Machine;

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
    let mut any = false;
    let length = inner.end.clone() - &inner.start;
    for item in &mut inner.body {
        let Item::Store { value, offset, stream, .. } = item else { continue };
        let bytes = flow[*value].dtype.bytes();
        let aligned =
            nest.space.substitute(offset, inner.var, &inner.start).is_multiple(inner.lanes);
        let goes_on =
            outer.and_then(|var| offset.stride(var)).is_some_and(|row| length == row.into());
        let least = match (aligned, goes_on) {
            (true, true) => 0.0,
            (true, false) => 64.0,
            (false, _) => 1024.0,
        };
        *stream = !matches!(flow[*value].step, Step::Blocks { .. })
            && offset.stride(inner.var).is_some_and(|stride| stride.is(1))
            && inner.lanes * bytes >= 16
            && inner.trips * bytes as f64 >= least;
        any |= *stream;
    }
    any
}
