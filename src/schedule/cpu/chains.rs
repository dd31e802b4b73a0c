//! Cuts the shared axis of a product without tiles into blocks, where an operand lies along it. A chain
//! takes its terms one by one, so vectors run across the rows, and each block of a row is a span.

use crate::index::{Var, VarSet};
use crate::machine::{LINE, WAYS};
use crate::schedule::{Context, Operation, Schedule};

/// The longest run that a block takes of each row.
const RUN_BYTES: usize = 128;
/// Rows up to this long are one span as they are.
const SHORT: i64 = 128;

pub(super) fn block_chains(schedule: &mut Schedule, cx: &Context) {
    let insts = || schedule.insts.values();
    let is_chain = |op: &Operation| matches!(op, Operation::Chain { .. });
    let chains = insts().filter(|inst| is_chain(&inst.op));
    let innermost: VarSet = chains.filter_map(|inst| inst.op.loops().last().copied()).collect();
    let others: VarSet =
        insts().filter(|inst| !is_chain(&inst.op)).map(|inst| inst.op.loops()).collect();
    let stored: VarSet = schedule.stores.iter().map(|store| &store.vars).collect();
    for var in (innermost - others - stored - schedule.scanned).iter() {
        let loads = loads_along(schedule, var);
        let Some(bytes) = loads.iter().min() else { continue };
        let is_long = schedule.space.bounds.most(schedule.space.extent(var)) > SHORT;
        if schedule.space.count() > 100 || !cx.machine.dice.choose(is_long, 3) {
            continue;
        }
        // A core overlaps a short block's chain with the next one's shuffles. But many runs push
        // each other's half-read lines out of the cache.
        let runs = loads.len() * cx.machine.lanes * 4 / bytes.max(&4);
        let run = if runs <= WAYS && !cx.machine.has_line_registers() { LINE } else { RUN_BYTES };
        let side = cx.machine.dice.pick(run / bytes, &[4, 16, 64]);
        let blocks = schedule.tile_loop(var, side);
        schedule.tile_side(var, blocks, side);
        for inst in schedule.insts.values_mut() {
            if let Operation::Chain { vars, .. } = &mut inst.op
                && let Some(place) = vars.iter().position(|&own| own == var)
            {
                vars.insert(place, blocks);
            }
        }
    }
}

/// The bytes in an element of each load that runs along the loop, and along none of the parallel ones.
fn loads_along(schedule: &Schedule, var: Var) -> Vec<usize> {
    let loads = schedule.insts.values().filter_map(|inst| {
        let Operation::Load(_, offset) = &inst.op else { return None };
        let runs_along = |var| offset.stride(var).is_some_and(|stride| stride.is(1));
        let has_rows = !(offset.vars() & &schedule.parallel).is_empty();
        (runs_along(var) && has_rows && !schedule.parallel.iter().copied().any(runs_along))
            .then(|| inst.dtype.bytes())
    });
    loads.collect()
}
