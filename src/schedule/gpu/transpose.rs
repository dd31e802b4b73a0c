//! Where a load runs across the stores' layout, walks the domain in square tiles and transposes
//! each tile of that operand in an array, so that all memory is read along its rows.

use cranelift_entity::SecondaryMap;

use crate::index::{Index, Var};
use crate::knobs::Knob;
use crate::machine::held_bytes;
use crate::region::{Capacity, Inst};
use crate::schedule::{Context, Instance, Operation, Schedule};

const SIDE: usize = 32;

pub(super) fn tile_transposes(schedule: &mut Schedule, &Context { machine, .. }: &Context) {
    let side = machine.dice.pick(machine.knobs.scale(Knob::Tile, SIDE), &[4, 8, 16]);
    // In local memory, rows one element longer put each column across all the banks.
    let (pitch, mut room) = (side + 1, machine.local_bytes);
    let length = side * pitch;
    let Some((across, along)) = crossing(schedule, side).filter(|_| length * 8 <= room) else {
        return;
    };
    let mut within = |var: Var| {
        let tiles = schedule.tile_loop(var, side);
        (tiles, Index::from(var) - schedule.tile_side(var, tiles, side).start)
    };
    let ((row_tiles, row), (column_tiles, column)) = (within(across), within(along));
    let position = column * pitch + row;
    schedule.parallel.retain(|&var| var != across && var != along);
    schedule.parallel.extend([row_tiles, column_tiles]);

    let mut moved = SecondaryMap::<Inst, Inst>::with_default(Inst::from_u32(0));
    for (id, mut inst) in std::mem::take(&mut schedule.insts) {
        inst.args.iter_mut().for_each(|arg| *arg = moved[*arg]);
        moved[id] = schedule.insts.push(inst.clone());
        let bytes = length * held_bytes(inst.dtype);
        if runs_across(&inst, across, along) && bytes <= room {
            room -= bytes;
            let (vars, length, combine) = (vec![along, across], Capacity::Fixed(length), None);
            let mut add = |op, arg| schedule.insts.push(Instance { op, args: vec![arg], ..inst });
            let array = add(
                Operation::Fill { vars, position: position.clone(), length, combine },
                moved[id],
            );
            moved[id] = add(Operation::Fetch(position.clone()), array);
        }
    }
    for store in &mut schedule.stores {
        store.inst = moved[store.inst];
        store.vars = [&schedule.parallel[..], &[across, along]].concat();
    }
}

/// Whether it is a load that is contiguous in `across`, and far from that in `along`.
fn runs_across(inst: &Instance, across: Var, along: Var) -> bool {
    let Operation::Load(_, offset) = &inst.op else { return false };
    let near =
        |var| offset.stride(var).map(|stride| stride.as_constant().map_or(i64::MAX, i64::abs));
    inst.args.is_empty()
        && near(across) == Some(1)
        && near(along).is_some_and(|stride| stride >= 16)
}

/// An outer loop along which some operand lies, and the innermost loop.
fn crossing(schedule: &Schedule, side: usize) -> Option<(Var, Var)> {
    let long = |var: Var| schedule.space.typical(var.into()) >= (side / 4) as f64;
    let (&along, outer) =
        schedule.parallel.split_last().filter(|(along, _)| schedule.is_flat() && long(**along))?;
    let mut candidates = outer.iter().copied().filter(|&var| long(var));
    candidates
        .find(|&var| schedule.insts.values().any(|inst| runs_across(inst, var, along)))
        .map(|across| (across, along))
}
