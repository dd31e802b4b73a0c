//! Keeps a row in a private array when a later pass would spend more on computing it again.

use rustc_hash::FxHashMap;

use super::tree::{Pass, Tree};
use crate::fuse::{Inst, Instance, Operation, op_cost};
use crate::index::{Var, VarSet};
use crate::knobs::Knob;
use crate::machine::held_bytes;

/// A row beyond this leaves the first-level cache, so it must save more to be worth keeping.
const NEAR_BYTES: usize = 16 << 10;
/// What one member of a team keeps in registers. A longer row is read again.
const REGISTER_BYTES: usize = 512;

impl Tree<'_> {
    pub fn keep_rows(&mut self, open: VarSet, passes: &mut [Pass]) {
        let mut vars: Vec<Var> = passes.iter().map(|pass| pass.var).collect();
        vars.sort_unstable();
        for same in vars.chunk_by(|a, b| a == b).filter(|same| same.len() > 1) {
            if !self.nest.windows.contains_key(&same[0]) {
                self.keep(
                    open,
                    same[0],
                    passes.iter_mut().filter(|pass| pass.var == same[0]).collect(),
                );
            }
        }
    }

    fn keep(&mut self, open: VarSet, var: Var, mut passes: Vec<&mut Pass>) {
        let length = self.nest.space.bounds.most(self.nest.space.extent(var)) as usize;
        let (held, room) = match self.crew.map(|crew| crew.sweep(&[var])) {
            None => (length, self.machine.private_bytes),
            Some(Some(sweep)) if sweep.rounds.is(1) => (sweep.steps * sweep.lanes, REGISTER_BYTES),
            Some(_) => return,
        };
        let mut first_pass = FxHashMap::<Inst, usize>::default();
        let mut kept = FxHashMap::<Inst, usize>::default();
        for (number, pass) in passes.iter().enumerate() {
            let mut costs = FxHashMap::<Inst, f64>::default();
            for id in self.reach(&pass.goals, |inst| self.free[inst].contains(var)) {
                let behind: f64 =
                    self.nest.insts[id].args.iter().filter_map(|arg| costs.get(arg)).sum();
                costs.insert(
                    id,
                    if kept.contains_key(&id) { 1.0 } else { self.cost(id, var) + behind },
                );
            }
            let mut bytes_used = self.nest.private_bytes;
            let computed = self.reach(&pass.goals, |id| {
                let inst = &self.nest.insts[id];
                if !self.free[id].contains(var) || kept.contains_key(&id) {
                    return false;
                }
                let bytes = held.saturating_mul(held_bytes(inst.dtype));
                let plain = !matches!(
                    inst.op,
                    Operation::Check(_) | Operation::Fill { .. } | Operation::Factors
                ) && (open | var).covers(self.free[id]);
                let least =
                    self.machine.knobs.get(Knob::Keep) * if bytes <= NEAR_BYTES { 1 } else { 3 };
                let pays = self.machine.dice.choose(costs[&id] >= least as f64, 3);
                // Half the room at most, which leaves registers for the loads that are in flight.
                let plain = plain && (self.crew.is_none() || 2 * bytes <= room);
                match first_pass.get(&id) {
                    Some(&earlier) if plain && pays && bytes_used.saturating_add(bytes) <= room => {
                        bytes_used += bytes;
                        kept.insert(id, earlier);
                        false
                    }
                    _ => true,
                }
            });
            self.nest.private_bytes = bytes_used;
            computed.into_iter().for_each(|id| _ = first_pass.entry(id).or_insert(number));
        }

        let mut kept: Vec<(Inst, usize)> = kept.into_iter().collect();
        kept.sort_unstable();
        let mut fetches = FxHashMap::default();
        for (number, pass) in passes.iter_mut().enumerate() {
            let earlier = fetches.clone();
            for &(id, _) in kept.iter().filter(|kept| kept.1 == number) {
                let (dtype, value) = (self.nest.insts[id].dtype, self.nest.insts[id].value);
                let op = Operation::Fill {
                    vars: vec![var],
                    position: var.into(),
                    length,
                    combine: None,
                };
                let row = self.add(Instance { op, args: vec![id], dtype, value });
                fetches.insert(
                    id,
                    self.add(Instance {
                        op: Operation::Fetch(var.into()),
                        args: vec![row],
                        dtype,
                        value,
                    }),
                );
                // The region may already hold this very row, for a scan that is read out of order.
                if !std::mem::replace(&mut self.done[row], true) {
                    pass.goals.extend(self.goal_of(row));
                    pass.feeds.push(row);
                }
            }
            if !earlier.is_empty() {
                self.rebuild(&mut pass.goals, var, earlier);
            }
        }
    }

    fn cost(&self, id: Inst, var: Var) -> f64 {
        let inst = &self.nest.insts[id];
        match &inst.op {
            Operation::Map(op) => op_cost(*op, inst.dtype),
            Operation::Load(..) if self.crew.is_some() => 8.0,
            // Short rows are likely to run across the lanes, where each load is a strided one.
            Operation::Load(_, offset)
                if offset.stride(var).is_some_and(|stride| stride.is(1))
                    && self.nest.space.typical(var.into()) > 32.0 =>
            {
                1.0
            }
            Operation::Load(..) => 8.0,
            Operation::Reduce { .. } | Operation::Chain { .. } | Operation::Scan(..) => 16.0,
            _ => 1.0,
        }
    }
}
