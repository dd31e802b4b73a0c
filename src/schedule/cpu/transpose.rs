//! Where a load runs across the stores' layout, moves the loops along that load inside the loop
//! along the stores. That one becomes a strip of vectors, and each lane's run of the load a span.

use crate::flow::Flow;
use crate::index::{Index, Var};
use crate::knobs::Knob;
use crate::region::Store;
use crate::schedule::tree::spans::LONGEST;
use crate::schedule::{Context, Operation, Schedule};

/// The run of the load that a tile should take.
const RUN_BYTES: usize = 512;
/// The run of the stores that a strip should have.
const STORED_BYTES: f64 = 1024.0;
/// A loop this long fills most of a vector.
const LONG: f64 = 12.0;
/// Inner loops that both sides walk as one are best left alone from this many bytes on.
const SHARED_BYTES: f64 = 256.0;

pub(super) fn tile_transposes(schedule: &mut Schedule, cx: &Context) {
    if !schedule.is_flat() || !schedule.roles.is_empty() {
        return;
    }
    let Some((offset, bytes, place)) = crossing(schedule, cx.flow) else { return };
    let wanted = cx.machine.knobs.scale(Knob::Tile, RUN_BYTES / bytes).min(LONGEST / 4);
    let wanted = cx.machine.dice.pick(wanted, &[4, 8, 16, wanted]) as f64;
    let mut short = schedule.parallel.split_off(place + 1);
    let mut across = schedule.parallel.pop().expect("the place is one of them");
    let (mut inner, mut tiles) = (Vec::new(), None);
    for (var, stride) in by_stride(schedule, &offset, &[&schedule.parallel[..], &[across]].concat())
    {
        if var == across || 2.0 * stride > wanted {
            break;
        }
        inner.insert(0, var);
        let most = schedule.space.bounds.most(schedule.space.extent(var)) as f64;
        if stride * most > 2.0 * wanted {
            let side = 1 << ((wanted / stride) as usize).ilog2();
            let counter = schedule.tile_loop(var, side);
            schedule.tile_side(var, counter, side);
            tiles = Some(counter);
            break;
        }
    }
    schedule.parallel.retain(|var| !inner.contains(var));
    let sides = inner.iter().map(|&var| {
        schedule.side(var).map_or(schedule.space.typical(var.into()), |side| side as f64)
    });
    if cx.machine.dice.choose(sides.product::<f64>() >= LONG, 3) {
        // Short loops that the load takes far apart would break up its spans, and a short vector
        // loop the runs of the stores.
        let strides = by_stride(schedule, &offset, &short);
        let is_far = |var: &Var| strides.iter().all(|own| own.0 != *var || own.1 > wanted);
        while short.first().is_some_and(is_far) && fuse(schedule, across, short[0]) {
            across = short.remove(0);
        }
        while let Some(&outer) = schedule.parallel.last()
            && schedule.space.typical(across.into()) * (bytes as f64) < STORED_BYTES
            && fuse(schedule, outer, across)
        {
            schedule.parallel.pop();
        }
    }
    schedule.parallel.extend(tiles.into_iter().chain([across]));
    let vars = [&schedule.parallel[..], &inner, &short].concat();
    schedule.stores.iter_mut().for_each(|store| store.vars = vars.clone());
}

/// Makes `inner` run through both loops, if all stores walk them as one. Returns whether it did.
fn fuse(schedule: &mut Schedule, outer: Var, inner: Var) -> bool {
    let length = schedule.space.extent(inner).clone();
    let as_one = |store: &Store| store.offset.runs_through(outer, inner, &length);
    if length.as_constant().is_none() || !schedule.stores.iter().all(as_one) {
        return false;
    }
    schedule.fuse(outer, inner);
    true
}

/// The variables that move an offset evenly, each with its typical distance, the nearest first.
fn by_stride(schedule: &Schedule, offset: &Index, vars: &[Var]) -> Vec<(Var, f64)> {
    let bounds = &schedule.space.bounds;
    let distance = |&var: &Var| {
        // A rolled or padded axis moves as its one term does.
        let moves = |term: &&(_, _)| Index::from(Clone::clone(&term.0)).vars() == var.into();
        let (_, scale) = offset.terms().iter().find(moves)?;
        Some((var, bounds.distance(scale)))
    };
    let mut strides: Vec<_> = vars.iter().filter_map(distance).collect();
    strides.sort_by(|a, b| a.1.total_cmp(&b.1));
    strides
}

/// The largest load that lies along an outer loop: its offset, the bytes of an element, and the
/// place of the loop that is to be the vectors.
fn crossing(schedule: &Schedule, flow: &Flow) -> Option<(Index, usize, usize)> {
    let (space, vars) = (&schedule.space, &schedule.parallel);
    let loads = schedule.insts.values().filter_map(|inst| {
        let Operation::Load(value, offset) = &inst.op else { return None };
        let (strides, bytes) = (by_stride(schedule, offset, vars), inst.dtype.bytes());
        // The innermost loops may be those of the load too.
        let pairs = strides.iter().zip(vars.iter().rev());
        let shared = vars.len() - pairs.take_while(|((own, _), var)| own == *var).count();
        let is_short = space.typical(vars[shared..].into()) * (bytes as f64) < SHARED_BYTES;
        let place = vector_loop(schedule, &vars[..shared]).filter(|_| is_short)?;
        let stride = strides.iter().find(|(var, _)| *var == vars[place])?.1;
        let is_nearer = |&(var, near): &(Var, f64)| near < stride && vars[..place].contains(&var);
        let size = space.bounds.typical(&flow[*value].bytes());
        strides.iter().any(is_nearer).then(|| (size, (offset.clone(), bytes, place)))
    });
    loads.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, load)| load)
}

/// The place of the innermost loop that is long, or else of the longest of the last few.
fn vector_loop(schedule: &Schedule, vars: &[Var]) -> Option<usize> {
    let length = |place: usize| schedule.space.typical(vars[place].into()).min(LONG);
    let near = |place: &usize| schedule.space.typical(vars[place + 1..].into()) <= 64.0;
    (0..vars.len()).filter(near).max_by(|&a, &b| length(a).total_cmp(&length(b)))
}
