//! Eases the traffic with memory: large outputs are stored past the cache, and the next row is
//! fetched while this one is worked on.

use kfuse_ir::Dim;

use super::{Item, Loop, Schedule, loops_mut};
use crate::fuse::{Flow, Nest, Operation, op_cost};
use crate::index::Index;
use crate::machine::Machine;

/// Shorter rows follow one another closely enough for the hardware to fetch ahead; longer ones
/// would leave the cache before their turn.
const PREFETCHED_BYTES: std::ops::RangeInclusive<f64> = 512.0..=262_144.0;

pub(super) fn ease(schedule: &mut Schedule, flow: &Flow, machine: &Machine) {
    let nest = &schedule.nest;
    let moved = nest
        .loaded()
        .into_iter()
        .chain(nest.stored())
        .fold(Dim::default(), |sum, value| sum + flow[value].bytes());
    let excess = machine
        .streaming_bytes
        .map(|least| moved - least)
        .filter(|excess| nest.space.bounds.most(excess) >= 0);
    let mut streams = false;
    if excess.is_some() {
        for inner in loops_mut(&mut schedule.body) {
            visit(inner, &mut |inner| streams |= stream_stores(inner, nest, flow));
        }
    }
    for inner in loops_mut(&mut schedule.body) {
        visit(inner, &mut |inner| prefetch_rows(inner, nest));
    }
    schedule.streams = excess.filter(|_| streams);
}

fn visit(outer: &mut Loop, change: &mut impl FnMut(&mut Loop)) {
    change(outer);
    loops_mut(&mut outer.body).for_each(|inner| visit(inner, change));
}

/// Returns whether it marked any store. A line that is streamed only in part costs more than it saves.
fn stream_stores(inner: &mut Loop, nest: &Nest, flow: &Flow) -> bool {
    let mut any = false;
    for item in inner.body.iter_mut().filter(|_| inner.lanes > 1) {
        if let Item::Store { value, offset, stream, .. } = item {
            let run = inner.trips * flow[*value].dtype.bytes() as f64;
            let aligned =
                nest.space.substitute(offset, inner.var, &inner.start).is_multiple(inner.lanes);
            let partial = matches!(flow[*value].step, crate::fuse::Step::Blocks { .. });
            *stream = !partial
                && offset.stride(inner.var).is_some_and(|stride| stride.is(1))
                && run >= if aligned { 64.0 } else { 1024.0 };
            any |= *stream;
        }
    }
    any
}

/// In a loop over rows with several passes, the busiest later pass fetches what the first will read.
fn prefetch_rows(rows: &mut Loop, nest: &Nest) {
    let next = nest.space.min(Index::from(rows.var) + 1, nest.space.extent(rows.var) - 1);
    // Only for these is the next value of the variable surely a row that exists.
    let whole = nest.windows.get(&rows.var).is_none_or(|window| window.1 == rows.end)
        && (nest.parallel.contains(&rows.var) && nest.blocking.is_none());
    let mut passes = loops_mut(&mut rows.body).filter(|pass| pass.lanes > 1 && whole);
    let Some(first) = passes.next() else { return };
    let computed = |pass: &Loop| -> Vec<_> {
        pass.body
            .iter()
            .filter_map(
                |item| if let Item::Compute(id) = item { Some(&nest.insts[*id]) } else { None },
            )
            .collect()
    };
    let work = |pass: &Loop| {
        computed(pass)
            .iter()
            .map(
                |inst| if let Operation::Map(op) = inst.op { op_cost(op, inst.dtype) } else { 1.0 },
            )
            .sum::<f64>()
    };
    let later = passes
        .filter(|pass| (pass.var, &pass.start, &pass.end) == (first.var, &first.start, &first.end));
    let Some(busiest) = later.max_by(|a, b| work(a).total_cmp(&work(b))) else { return };
    for inst in computed(first) {
        if let Operation::Load(value, offset) = &inst.op
            && inst.args.is_empty()
            && offset.vars().contains(rows.var)
            && offset.stride(first.var).is_some_and(|stride| stride.is(1))
            && PREFETCHED_BYTES.contains(&(first.trips * inst.dtype.bytes() as f64))
        {
            busiest.body.push(Item::Prefetch {
                value: *value,
                offset: nest.space.substitute(offset, rows.var, &next),
            });
        }
    }
}
