//! Chooses one loop of each nest to run as vectors: an innermost one, along rows, or an outer
//! one, with a row in each lane. The choice goes by an estimate of instructions.

use kfuse_ir::op::MapOp;

use super::{Free, Item, Loop, Schedule, Sharing, loops_mut, walk};
use crate::fuse::{Inst, Nest, Operation, op_cost};
use crate::index::{Index, Var};
use crate::machine::Machine;

/// Combining the lanes of a reduction.
const FOLD: f64 = 14.0;

struct Chooser<'a> {
    nest: &'a Nest,
    free: &'a Free,
    machine: &'a Machine,
    /// Arrays grow when each lane has a row of its own, and this much room is left for that.
    room: usize,
}

pub(super) fn vectorise(schedule: &mut Schedule, machine: &Machine) {
    let room = machine.private_bytes.saturating_sub(schedule.nest.private_bytes);
    Chooser { nest: &schedule.nest, free: &schedule.free, machine, room }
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
            .map(|item| self.cost(item, None, 1.0))
            .sum();
        own + loops_mut(items).map(|inner| self.choose_loop(inner)).sum::<f64>()
    }

    fn choose_loop(&self, inner: &mut Loop) -> f64 {
        let plain = inner.trips * (1.0 + self.choose(&mut inner.body));
        let most = self.nest.space.bounds.most(self.nest.space.extent(inner.var)) as usize;
        let lanes = self.machine.lanes.min(most.min(16).next_power_of_two());
        if lanes == 1 || !self.allows(inner, lanes) {
            return plain;
        }
        let width = lanes as f64;
        let body = |least| {
            1.0 + inner
                .body
                .iter()
                .map(|item| self.cost(item, Some((inner.var, width)), least))
                .sum::<f64>()
        };
        let folds = inner.body.iter().filter(|item| matches!(item, Item::Feed { into, .. } if matches!(self.nest.insts[*into].op, Operation::Reduce { .. })));
        let tail = if (inner.end.clone() - &inner.start).is_multiple(lanes) {
            0.0
        } else {
            body(width / 2.0)
        };
        let vector = (inner.trips / width).floor() * body(1.0) + tail + FOLD * folds.count() as f64;
        if !self.machine.dice.choose(vector < plain, 3) {
            return plain;
        }
        clear(&mut inner.body);
        inner.lanes = lanes;
        vector
    }

    fn allows(&self, inner: &Loop, lanes: usize) -> bool {
        let (mut begun, mut bytes, mut fed_deep, mut ragged) = (Vec::new(), 0, false, false);
        walk(&inner.body, &mut |item| {
            // All lanes go through an inner loop together, so they must agree on its bounds.
            ragged |= matches!(item, Item::Loop(deeper) if (deeper.start.vars() | deeper.end.vars()).contains(inner.var));

            if let Item::Begin(id) = item {
                begun.push(*id);
                if let Operation::Fill { length, .. } = self.nest.insts[*id].op {
                    bytes += length * (lanes - 1) * self.nest.insts[*id].dtype.bytes().max(4);
                }
            }
        });
        let mut ordered: Vec<&Index> = Vec::new();
        for item in &inner.body {
            match item {
                // Elements must arrive in order, so only a target's innermost loop may be a vector.
                Item::Loop(deeper) => walk(&deeper.body, &mut |item| {
                    fed_deep |= matches!(item, Item::Feed { into, .. } if !begun.contains(into))
                }),
                Item::Feed { into, position, .. } => match self.nest.insts[*into].op {
                    Operation::Reduce { pairs: true, .. } | Operation::Chain { .. } => {
                        return false;
                    }
                    Operation::Reduce { reducer, .. }
                        if reducer.is_ordered(self.nest.insts[*into].dtype) =>
                    {
                        ordered.push(position)
                    }
                    _ => {}
                },
                _ => {}
            }
        }
        // Vectors can be aligned with the lanes of only one ordering, and a scan's is its loop's own.
        let own = Index::from(inner.var);
        ordered.extend(self.nest.scanned.contains(inner.var).then_some(&own));
        let agree = ordered.windows(2).all(|pair| (pair[0].clone() - pair[1]).is_multiple(lanes));
        !fed_deep && !ragged && agree && bytes <= self.room
    }

    /// The cost of an item, in a vector loop if one is given. A contiguous access costs `least`.
    fn cost(&self, item: &Item, vector: Option<(Var, f64)>, least: f64) -> f64 {
        let access = |index: &Index, gathers: bool| match vector {
            None => 1.0,
            Some((var, width)) => match index.stride(var).filter(|_| !gathers) {
                Some(stride) if stride.is(0) => 1.0,
                Some(stride) if stride.is(1) => least,
                Some(_) => 1.25 * width,
                None => 2.0 * width,
            },
        };
        match item {
            Item::Loop(inner) => {
                inner.trips
                    * (1.0
                        + inner.body.iter().map(|item| self.cost(item, vector, least)).sum::<f64>())
            }
            Item::Store { offset, .. } => access(offset, false),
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
                    Operation::Load(_, index) => access(index, inst.args.iter().any(varies)),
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
