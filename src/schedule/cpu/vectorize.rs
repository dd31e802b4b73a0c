//! Chooses one of each set of nested loops to run as vectors: an innermost one, along rows, or an outer
//! one, with a row in each lane. The choice goes by an estimate of instructions.

use super::estimate::{Estimate, Vector};
use crate::index::{Index, VarSet};
use crate::knobs::Knob;
use crate::machine::{CROWDED_BYTES, Machine, WAYS, held_bytes};
use crate::schedule::tree::{each_loop, loops_mut, may_overlap};
use crate::schedule::{
    Context, Distribution, Item, Loop, LoopTree, Operation, Schedule, Tiling, walk,
};

struct Chooser<'a> {
    schedule: &'a Schedule,
    estimate: Estimate<'a>,
    machine: &'a Machine,
    /// Arrays grow when each lane has a row of its own, and this much room is left for that.
    room: usize,
    /// The loops whose vectors fill two registers, which halves the bookkeeping for each element
    /// and keeps two chains of work in flight.
    doubled: VarSet,
}

/// The long loops with no 64-bit values that are innermost, or whose inner loops walk down columns.
fn doubled_loops(tree: &LoopTree, machine: &Machine) -> VarSet {
    let (schedule, mut all, mut excluded) = (&tree.schedule, VarSet::default(), VarSet::default());
    walk(&tree.body, &mut |item| {
        let Item::Loop(outer) = item else { return };
        let nested = !outer.is_innermost();
        let apart = |offset: &Index| {
            nested && !offset.stride(outer.var).is_some_and(|stride| stride.is(0) || stride.is(1))
        };
        let whole = (outer.end.clone() - &outer.start).is_multiple(2 * machine.lanes);
        let mut suits = whole || outer.trips >= 256.0;
        walk(&outer.body, &mut |item| {
            suits &= match item {
                Item::Compute(id) => {
                    let inst = &schedule.insts[*id];
                    inst.dtype.bytes() < 8
                        && !matches!(&inst.op, Operation::Load(_, offset) if apart(offset))
                }
                Item::Store { offset, .. } => !apart(offset),
                Item::Begin(_)
                | Item::Feed { .. }
                | Item::End(_)
                | Item::Prefetch { .. }
                | Item::Loop(_) => true,
            }
        });
        all = all | outer.var;
        excluded = if suits { excluded } else { excluded | outer.var };
    });
    let wanted = machine.dice.choose(machine.knobs.get(Knob::Double) == 1, 3);
    if wanted { all - excluded } else { VarSet::default() }
}

pub(super) fn vectorize(tree: &mut LoopTree, &Context { flow, machine, .. }: &Context) {
    tree.transposes_rows = tree.schedule.scatter.is_none() && machine.dice.choose(true, 4);
    let room = machine.private_bytes.saturating_sub(tree.schedule.array_bytes());
    let doubled = doubled_loops(tree, machine);
    let schedule = &tree.schedule;
    let estimate = Estimate { flow, schedule, free: &tree.free };
    Chooser { schedule, estimate, machine, room, doubled }.choose(&mut tree.body);
    let innermost = tree.schedule.parallel.last().copied();
    let Distribution::Ranges(share) = &mut tree.distribution else { return };
    each_loop(&mut tree.body, &mut |inner| {
        if inner.lanes > 1 && Some(inner.var) == innermost {
            // Whole vectors, and whole cache lines of 4-byte elements.
            share.grain = 16;
        }
    });
}

impl Chooser<'_> {
    /// Chooses for the items, which are in no vector loop, and returns their cost.
    fn choose(&self, items: &mut [Item]) -> f64 {
        let own: f64 = items
            .iter()
            .filter(|item| !matches!(item, Item::Loop(_)))
            .map(|item| self.estimate.item(item, None))
            .sum();
        own + loops_mut(items).map(|inner| self.choose_loop(inner)).sum::<f64>()
    }

    fn choose_loop(&self, inner: &mut Loop) -> f64 {
        let plain =
            inner.trips * (1.0 + self.estimate.waste(inner, 1) + self.choose(&mut inner.body));
        let most = self.schedule.space.bounds.most(self.schedule.space.extent(inner.var)) as usize;
        let lanes = self.most_lanes(inner).min(most.min(16).next_power_of_two());
        let widest = if self.doubled.contains(inner.var) { 16.min(2 * lanes) } else { lanes };
        if lanes == 1 || !self.allows(inner, widest) {
            return plain;
        }
        let mut best = (self.as_vectors(inner, lanes), widest);
        // A short loop may be better off with two vectors that overlap than with a partial one.
        // The parts of one loop must agree, as they may feed one accumulator.
        let is_whole = inner.range == (0.into(), self.schedule.space.extent(inner.var).clone());
        // So must its copies in the parts of a loop around it.
        let feeds_alone = inner.body.iter().all(|item| {
            !matches!(item, Item::Feed { into, .. } if self.schedule.insts[*into].op.loops().len() > 1)
        });
        if is_whole
            && feeds_alone
            && lanes > most
            && lanes > 2
            && may_overlap(self.schedule, inner, lanes / 2)
        {
            let halves = self.as_vectors(inner, lanes / 2);
            if self.machine.dice.choose(halves < best.0, 3) {
                best = (halves, lanes / 2);
            }
        }
        if !self.machine.dice.choose(best.0 < plain, 3) {
            return plain;
        }
        each_loop(&mut inner.body, &mut |deeper| (deeper.lanes, deeper.overlaps) = (1, false));
        inner.lanes = best.1;
        inner.overlaps = !(inner.end.clone() - &inner.start).is_multiple(inner.lanes)
            && may_overlap(self.schedule, inner, inner.lanes)
            && self.machine.dice.choose(true, 3);
        best.0
    }

    /// Around the blocks of a product, each lane is a run of memory to follow. So a vector is one
    /// register, or two if it can be: a chain waits for each of its steps.
    fn most_lanes(&self, outer: &Loop) -> usize {
        let (schedule, mut lanes) = (self.schedule, None::<usize>);
        walk(&outer.body, &mut |item| {
            let Item::Feed { into, position, .. } = item else { return };
            let (inst, is_side) = (&schedule.insts[*into], |var| schedule.side(var).is_some());
            let is_block = matches!(inst.op, Operation::Chain { .. } | Operation::Fill { .. })
                && (position.vars() - outer.var).iter().any(is_side);
            if is_block && !outer.is_innermost() {
                let one = self.machine.registers(inst.dtype, 1).lanes;
                let is_chain = matches!(inst.op, Operation::Chain { .. });
                let own = if is_chain && self.can_follow(outer, 2 * one) { 2 * one } else { one };
                lanes = Some(own.min(lanes.unwrap_or(own)));
            }
        });
        lanes.unwrap_or(self.machine.lanes)
    }

    /// Whether the loop reads one operand's rows, of which the first cache holds so many at once.
    fn can_follow(&self, outer: &Loop, rows: usize) -> bool {
        let mut strides = Vec::new();
        walk(&outer.body, &mut |item| {
            if let Item::Compute(id) = item
                && let inst = &self.schedule.insts[*id]
                && let Operation::Load(_, offset) = &inst.op
                && offset.vars().contains(outer.var)
                && !offset.stride(outer.var).is_some_and(|stride| stride.is(1))
            {
                let stride = offset.stride(outer.var).and_then(|stride| stride.as_constant());
                strides
                    .push(stride.map(|stride| stride.unsigned_abs() as usize * inst.dtype.bytes()));
            }
        });
        let [stride] = strides[..] else { return false };
        let is_spread = stride.is_some_and(|bytes| !bytes.is_multiple_of(CROWDED_BYTES));
        !self.machine.has_line_registers() && (rows <= WAYS || is_spread)
    }

    fn as_vectors(&self, inner: &Loop, lanes: usize) -> f64 {
        let body = |partial| {
            let vector = Vector { var: inner.var, lanes, partial };
            1.0 + self.estimate.waste(inner, lanes)
                + self.estimate.block(&inner.body, vector, &mut Vec::new())
        };
        // The lanes are folded once, however many loops around this one feed the reduction too.
        let folds = inner.body.iter().filter_map(|item| {
            let Item::Feed { into, .. } = item else { return None };
            let Operation::Reduce { count, .. } = &self.schedule.insts[*into].op else {
                return None;
            };
            Some((inner.trips / self.schedule.space.bounds.typical(count)).min(1.0))
        });
        let (whole, rounds) = (body(false), (inner.trips / lanes as f64).floor());
        let tail = match (inner.end.clone() - &inner.start).is_multiple(lanes) {
            true => 0.0,
            false if may_overlap(self.schedule, inner, lanes) => whole,
            false => body(true),
        };
        rounds * whole + tail + self.machine.knobs.get(Knob::Fold) as f64 * folds.sum::<f64>()
    }

    fn allows(&self, inner: &Loop, lanes: usize) -> bool {
        let insts = &self.schedule.insts;
        let (mut begun, mut bytes, mut allowed) = (Vec::new(), 0, true);
        walk(&inner.body, &mut |item| match item {
            // All lanes go through an inner loop together, so they must agree on its bounds.
            Item::Loop(deeper) => {
                allowed &= !(deeper.start.vars() | deeper.end.vars()).contains(inner.var)
            }
            Item::Feed { into, .. } => {
                allowed &= !matches!(insts[*into].op, Operation::Extra(Tiling::Tile(_)))
            }
            Item::Begin(id) => {
                begun.push(*id);
                if let Operation::Fill { length, .. } = &insts[*id].op {
                    allowed &= length.fixed().is_some();
                    bytes +=
                        length.fixed().unwrap_or(0) * (lanes - 1) * held_bytes(insts[*id].dtype);
                }
            }
            Item::Compute(id) => {
                let is_along = matches!(insts[*id].op, Operation::Scan(_, var) if var == inner.var);
                allowed &= !(is_along && self.estimate.flow[insts[*id].value].is_running());
            }
            Item::End(_) | Item::Store { .. } | Item::Prefetch { .. } => {}
        });
        for item in &inner.body {
            if let Item::Feed { into, .. } = item {
                let op = &insts[*into].op;
                // Pairs are folded within a vector, so vectors must begin at multiples of their lanes.
                let is_whole = inner.start == 0.into()
                    && inner.end == self.schedule.space.extent(inner.var).into();
                allowed &= matches!(
                    op,
                    Operation::Reduce { pairs: false, .. } | Operation::Fill { .. }
                ) || matches!(op, Operation::Reduce { vars, .. } if is_whole && vars.len() == 1);
            }
            // Elements must arrive in order, so only the innermost loop that feeds may be a vector.
            walk(item.as_loop().map_or(&[], |deeper| &deeper.body), &mut |item| {
                if let Item::Feed { into, .. } = item {
                    let any_order =
                        matches!(insts[*into].op, Operation::Fill { combine: None, .. });
                    allowed &= any_order || begun.contains(into);
                }
            });
        }
        allowed && bytes <= self.room && self.schedule.keeps_order_in_vectors(inner.var)
    }
}
