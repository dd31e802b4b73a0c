//! Chooses one of each set of nested loops to run as vectors: an innermost one, along rows, or an outer
//! one, with a row in each lane. The choice goes by an estimate of instructions.

use kfuse_ir::op::MapOp;

use crate::index::{Index, Var, VarSet};
use crate::knobs::Knob;
use crate::machine::{Machine, held_bytes, op_cost};
use crate::region::Inst;
use crate::schedule::tree::{each_loop, loops_mut};
use crate::schedule::{
    Context, Distribution, Free, Item, Loop, LoopTree, Operation, Schedule, Tiling, walk,
};

/// A vector's share of transposing short rows.
const TRANSPOSE: f64 = 4.0;

struct Chooser<'a> {
    schedule: &'a Schedule,
    free: &'a Free,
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

pub(super) fn vectorize(tree: &mut LoopTree, &Context { machine, .. }: &Context) {
    tree.transposes_rows = machine.dice.choose(true, 4);
    let room = machine.private_bytes.saturating_sub(tree.schedule.array_bytes());
    let doubled = doubled_loops(tree, machine);
    Chooser { schedule: &tree.schedule, free: &tree.free, machine, room, doubled }
        .choose(&mut tree.body);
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
            .map(|item| self.cost(item, None, None, 1.0))
            .sum();
        own + loops_mut(items).map(|inner| self.choose_loop(inner)).sum::<f64>()
    }

    fn choose_loop(&self, inner: &mut Loop) -> f64 {
        let plain = inner.trips * (1.0 + self.choose(&mut inner.body));
        let most = self.schedule.space.bounds.most(self.schedule.space.extent(inner.var)) as usize;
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
        let reduces = |id: Inst| matches!(self.schedule.insts[id].op, Operation::Reduce { .. });
        let folds = inner
            .body
            .iter()
            .filter(|item| matches!(item, Item::Feed { into, .. } if reduces(*into)));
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
        each_loop(&mut inner.body, &mut |deeper| deeper.lanes = 1);
        inner.lanes = widest;
        vector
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
                if let Operation::Fill { length, .. } = insts[*id].op {
                    bytes += length * (lanes - 1) * held_bytes(insts[*id].dtype);
                }
            }
            Item::Compute(_) | Item::End(_) | Item::Store { .. } | Item::Prefetch { .. } => {}
        });
        for item in &inner.body {
            if let Item::Feed { into, .. } = item {
                let op = &insts[*into].op;
                allowed &=
                    matches!(op, Operation::Reduce { pairs: false, .. } | Operation::Fill { .. });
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
        allowed && bytes <= self.room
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
                if !gathers
                    && least == 1.0
                    && inner.short_row(index, var, self.schedule).is_some() =>
            {
                TRANSPOSE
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
                if matches!(self.schedule.insts[*into].op, Operation::Fill { .. }) =>
            {
                access(position, false)
            }
            Item::Feed { .. } => 2.0,
            Item::Begin(_) | Item::End(_) | Item::Prefetch { .. } => 1.0,
            Item::Compute(id) => {
                let inst = &self.schedule.insts[*id];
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
                    Operation::Constant(_)
                    | Operation::Index(_)
                    | Operation::Choose(_)
                    | Operation::Check(_)
                    | Operation::Gathered
                    | Operation::Factors
                    | Operation::Extra(_) => 1.0,
                    Operation::Reduce { .. } | Operation::Chain { .. } | Operation::Fill { .. } => {
                        unreachable!("loops feed these")
                    }
                }
            }
        }
    }
}
