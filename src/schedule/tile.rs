//! Where a load runs across the stores' layout, walks the domain in square tiles and turns each
//! tile of that operand in a private or local array, so that all memory is read along its rows.

use cranelift_entity::SecondaryMap;

use crate::fuse::{Inst, Instance, Nest, Operation};
use crate::index::{Index, Var};
use crate::knobs::Knob;
use crate::machine::{Machine, held_bytes};

/// Where a tile lies along one loop.
#[derive(Clone)]
pub(super) struct Window {
    pub var: Var,
    pub start: Index,
    pub end: Index,
    pub side: usize,
}

impl Window {
    /// Confines `var` to the tile that the loop `tile` is at.
    pub fn new(nest: &mut Nest, var: Var, tile: Var, side: usize) -> Window {
        let start = Index::from(tile) * side;
        let end = nest.space.min(start.clone() + side as i64, nest.space.extent(var));
        let window = Window { var, start, end, side };
        window.confine(nest, var);
        window
    }

    /// Confines a loop of the same length likewise.
    pub fn confine(&self, nest: &mut Nest, var: Var) {
        nest.sides.insert(var, self.side);
        nest.windows.insert(var, (self.start.clone(), self.end.clone()));
    }
}

pub(super) fn tile_transposes(nest: &mut Nest, machine: &Machine) {
    let side = machine.dice.roll(3).map_or(
        machine.knobs.scale(Knob::Tile, if machine.group.is_some() { 32 } else { 64 }),
        |roll| 4 << roll,
    );
    // In local memory, rows one element longer put each column across all the banks.
    let (pitch, room) =
        machine.group.map_or((side, machine.private_bytes), |group| (side + 1, group.local_bytes));
    let Some((across, along)) = crossing(nest, side).filter(|_| side * pitch * 8 <= room) else {
        return;
    };
    let mut within = |var: Var| {
        let tile = nest.tile_loop(var, side);
        (tile, Index::from(var) - Window::new(nest, var, tile, side).start)
    };
    let ((row_tile, row), (column_tile, column)) = (within(across), within(along));
    // A CPU turns the tile as it fills it.
    let position =
        if machine.group.is_some() { column * pitch + row } else { row * pitch + column };
    nest.parallel.retain(|&var| var != across && var != along);
    nest.parallel.extend([row_tile, column_tile]);

    let mut moved = SecondaryMap::<Inst, Inst>::with_default(Inst::from_u32(0));
    for (id, mut inst) in std::mem::take(&mut nest.insts) {
        inst.args.iter_mut().for_each(|arg| *arg = moved[*arg]);
        let bytes = side * pitch * held_bytes(inst.dtype);
        let turned = runs_across(&inst, across, along) && nest.private_bytes + bytes <= room;
        moved[id] = nest.insts.push(inst.clone());
        if turned {
            nest.private_bytes += bytes;
            let op = Operation::Fill {
                vars: vec![along, across],
                position: position.clone(),
                length: side * pitch,
                combine: None,
            };
            let tile = nest.insts.push(Instance { op, args: vec![moved[id]], ..inst });
            moved[id] = nest.insts.push(Instance {
                op: Operation::Fetch(position.clone()),
                args: vec![tile],
                ..inst
            });
        }
    }
    for store in &mut nest.stores {
        store.inst = moved[store.inst];
        store.vars = [&nest.parallel[..], &[across, along]].concat();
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
fn crossing(nest: &Nest, side: usize) -> Option<(Var, Var)> {
    let plain = nest.blocking.is_none()
        && nest.stores.iter().all(|store| store.vars == nest.parallel)
        && nest.insts.values().all(|inst| inst.op.bound().is_empty());
    let long = |var: Var| nest.space.typical(var.into()) >= (side / 4) as f64;
    let (&along, outer) = nest.parallel.split_last().filter(|(along, _)| plain && long(**along))?;
    let mut candidates = outer.iter().copied().filter(|&var| long(var));
    candidates
        .find(|&var| nest.insts.values().any(|inst| runs_across(inst, var, along)))
        .map(|across| (across, along))
}
