//! Chooses one loop of each nest to run as vectors: an innermost one, along rows, or an outer
//! one, with a row in each lane. The choice goes by an estimate of instructions.

use kfuse_ir::op::MapOp;

use super::{Free, Item, Loop, Schedule, Sharing, loops_mut, walk};
use crate::fuse::{Inst, Nest, Operation, op_cost};
use crate::index::{Index, Var, VarSet};
use crate::knobs::Knob;
use crate::machine::{Machine, held_bytes};

/// A vector's share of transposing short rows.
const TURN: f64 = 4.0;

struct Chooser<'a> {
    nest: &'a Nest,
    free: &'a Free,
    machine: &'a Machine,
    /// Arrays grow when each lane has a row of its own, and this much room is left for that.
    room: usize,
    /// The loops whose vectors fill two registers, which halves the bookkeeping for each element
    /// and keeps two chains of work in flight.
    doubled: VarSet,
}

/// The long loops with no 64-bit values that are innermost, or whose inner loops walk down columns.
fn doubled_loops(schedule: &Schedule, machine: &Machine) -> VarSet {
    let (nest, mut all, mut excluded) = (&schedule.nest, VarSet::default(), VarSet::default());
    walk(&schedule.body, &mut |item| {
        let Item::Loop(outer) = item else { return };
        let nested = outer.body.iter().any(|item| matches!(item, Item::Loop(_)));
        let apart = |offset: &Index| {
            nested && !offset.stride(outer.var).is_some_and(|stride| stride.is(0) || stride.is(1))
        };
        let whole = (outer.end.clone() - &outer.start).is_multiple(2 * machine.lanes);
        let mut suits = whole || outer.trips >= 256.0;
        walk(&outer.body, &mut |item| {
            suits &= match item {
                Item::Compute(id) => {
                    let inst = &nest.insts[*id];
                    inst.dtype.bytes() < 8
                        && !matches!(&inst.op, Operation::Load(_, offset) if apart(offset))
                }
                Item::Store { offset, .. } => !apart(offset),
                _ => true,
            }
        });
        all = all | outer.var;
        excluded = if suits { excluded } else { excluded | outer.var };
    });
    let wanted = machine.dice.choose(machine.knobs.get(Knob::Double) == 1, 3);
    if wanted { all - excluded } else { VarSet::default() }
}

pub(super) fn vectorise(schedule: &mut Schedule, machine: &Machine) {
    let room = machine.private_bytes.saturating_sub(schedule.nest.private_bytes);
    let doubled = doubled_loops(schedule, machine);
    Chooser { nest: &schedule.nest, free: &schedule.free, machine, room, doubled }
        .choose(&mut schedule.body);
    let innermost = schedule.nest.parallel.last().copied();
    let Sharing::Ranges(share) = &mut schedule.sharing else { return };
    walk(&schedule.body, &mut |item| match item {
        // Whole vectors, and whole cache lines of 4-byte elements.
        Item::Loop(inner) if inner.lanes > 1 && Some(inner.var) == innermost => share.grain = 16,
        _ => {}
    });
}

impl Chooser<'_> {
    /// Chooses for the items, which are in no vector loop, and returns their cost.
    fn choose(&self, items: &mut [Item]) -> f64 {
        let own: f64 = items
            .iter()
            .filter(|item| !matches!(item, Item::Loop(_)))
            .map(|item| self.cost(item, None, None, 1.0))
            .sum();
        own + loops_mut(items).map(|inner| self.choose_loop(inner)).sum::<f64>()
    }

    fn choose_loop(&self, inner: &mut Loop) -> f64 {
        let plain = inner.trips * (1.0 + self.choose(&mut inner.body));
        let most = self.nest.space.bounds.most(self.nest.space.extent(inner.var)) as usize;
        let lanes = self.machine.lanes.min(most.min(16).next_power_of_two());
        let widest = if self.doubled.contains(inner.var) { 16.min(2 * lanes) } else { lanes };
        if lanes == 1 || !self.allows(inner, widest) {
            return plain;
        }
        let width = lanes as f64;
        let body = |least| {
            1.0 + inner
                .body
                .iter()
                .map(|item| self.cost(item, None, Some((inner.var, width)), least))
                .sum::<f64>()
        };
        let folds = inner.body.iter().filter(|item| matches!(item, Item::Feed { into, .. } if matches!(self.nest.insts[*into].op, Operation::Reduce { .. })));
        let tail = if (inner.end.clone() - &inner.start).is_multiple(lanes) {
            0.0
        } else {
            body(width / 2.0)
        };
        let vector = (inner.trips / width).floor() * body(1.0)
            + tail
            + (self.machine.knobs.get(Knob::Fold) * folds.count()) as f64;
        if !self.machine.dice.choose(vector < plain, 3) {
            return plain;
        }
        clear(&mut inner.body);
        inner.lanes = widest;
        vector
    }

    fn allows(&self, inner: &Loop, lanes: usize) -> bool {
        let (mut begun, mut bytes) = (Vec::new(), 0);
        let (mut fed_deep, mut ragged, mut tiles, mut serial) = (false, false, false, false);
        walk(&inner.body, &mut |item| {
            // All lanes go through an inner loop together, so they must agree on its bounds.
            ragged |= matches!(item, Item::Loop(deeper) if (deeper.start.vars() | deeper.end.vars()).contains(inner.var));

            tiles |= matches!(item, Item::Feed { into, .. } if matches!(self.nest.insts[*into].op, Operation::Tile { .. }));
            if let Item::Begin(id) = item {
                begun.push(*id);
                if let Operation::Fill { length, .. } = self.nest.insts[*id].op {
                    bytes += length * (lanes - 1) * held_bytes(self.nest.insts[*id].dtype);
                }
            }
        });
        for item in &inner.body {
            match item {
                // Elements must arrive in order, so only a target's innermost loop may be a vector.
                Item::Loop(deeper) => walk(
                    &deeper.body,
                    &mut |item| fed_deep |= matches!(item, Item::Feed { into, .. } if !begun.contains(into) && !matches!(self.nest.insts[*into].op, Operation::Fill { combine: None, .. })),
                ),
                Item::Feed { into, .. } => {
                    serial |= matches!(
                        self.nest.insts[*into].op,
                        Operation::Reduce { pairs: true, .. } | Operation::Chain { .. }
                    )
                }
                _ => {}
            }
        }
        !fed_deep && !ragged && !serial && !tiles && bytes <= self.room
    }

    /// The cost of an item, perhaps `within` a plain loop in a `vector` loop. A contiguous access
    /// costs `least`.
    fn cost(
        &self,
        item: &Item,
        within: Option<&Loop>,
        vector: Option<(Var, f64)>,
        least: f64,
    ) -> f64 {
        let access = |index: &Index, gathers: bool| match vector {
            None => 1.0,
            Some((var, width)) => match index.stride(var).filter(|_| !gathers) {
                Some(stride) if stride.is(0) => 1.0,
                Some(stride) if stride.is(1) => least,
                Some(_) => 1.25 * width,
                None => 2.0 * width,
            },
        };
        let in_memory = |index: &Index, gathers: bool| match within.zip(vector) {
            Some((inner, (var, _)))
                if !gathers && least == 1.0 && inner.turnable(index, var, self.nest).is_some() =>
            {
                TURN
            }
            _ => access(index, gathers),
        };
        match item {
            Item::Loop(inner) => {
                inner.trips
                    * (1.0
                        + inner
                            .body
                            .iter()
                            .map(|item| self.cost(item, Some(inner), vector, least))
                            .sum::<f64>())
            }
            Item::Store { offset, .. } => in_memory(offset, false),
            Item::Feed { into, position, .. }
                if matches!(self.nest.insts[*into].op, Operation::Fill { .. }) =>
            {
                access(position, false)
            }
            Item::Feed { .. } => 2.0,
            Item::Begin(_) | Item::End(_) | Item::Prefetch { .. } => 1.0,
            Item::Compute(id) => {
                let inst = &self.nest.insts[*id];
                let varies =
                    |arg: &Inst| vector.is_some_and(|(var, _)| self.free[*arg].contains(var));
                match &inst.op {
                    Operation::Load(_, index) => in_memory(index, inst.args.iter().any(varies)),
                    Operation::Fetch(index) => access(index, inst.args[1..].iter().any(varies)),
                    Operation::Map(op @ (MapOp::IntDiv | MapOp::IntRem | MapOp::Fmod)) => {
                        op_cost(*op, inst.dtype) / 8.0 * vector.map_or(1.0, |v| v.1)
                    }
                    Operation::Map(op) => op_cost(*op, inst.dtype),
                    Operation::Scan(..) => 10.0,
                    _ => 1.0,
                }
            }
        }
    }
}

fn clear(items: &mut [Item]) {
    for inner in loops_mut(items) {
        inner.lanes = 1;
        clear(&mut inner.body);
    }
}
