//! Keeps a row in a private array when a later pass would spend more on computing it again.

use rustc_hash::FxHashMap;

use super::Distribution;
use super::build::{Builder, RowPass};
use crate::index::{Var, VarSet};
use crate::knobs::Knob;
use crate::machine::{held_bytes, op_cost};
use crate::region::{Capacity, Inst};
use crate::schedule::{Instance, Operation};

/// A row beyond this leaves the first-level cache, so it must save more to be worth keeping.
const NEAR_BYTES: usize = 16 << 10;
/// What one member of a thread group keeps in registers. A longer row is read again.
const REGISTER_BYTES: usize = 512;
/// What a load costs that is no plain vector from a near cache.
const FAR_LOAD: f64 = 8.0;

/// What keeping a row along one loop takes and saves.
struct Budget {
    /// How many of its elements one work-item holds.
    held: usize,
    /// The bytes for one row, and for all.
    most_bytes: usize,
    room: usize,
    /// What loading a long row again costs for each element.
    reload: f64,
    /// Where a row goes that has no room, if the kernel has scratch anyway.
    spill: Option<Capacity>,
}

impl Builder<'_> {
    pub fn keep_rows(&mut self, open: VarSet, passes: &mut [RowPass]) {
        let mut vars: Vec<Var> = passes.iter().map(|pass| pass.var).collect();
        vars.sort_unstable();
        for same in vars.chunk_by(|a, b| a == b).filter(|same| same.len() > 1) {
            if let Some(budget) = self.budget(same[0]) {
                let passes = passes.iter_mut().filter(|pass| pass.var == same[0]).collect();
                self.keep(open, same[0], passes, budget);
            }
        }
    }

    fn longest(&self, var: Var) -> usize {
        self.schedule.space.bounds.most(self.schedule.space.extent(var)) as usize
    }

    /// `None` where no row along the loop can be kept.
    fn budget(&self, var: Var) -> Option<Budget> {
        match self.distribution {
            Distribution::Ranges(_) => {
                let room = self.machine.private_bytes.saturating_sub(self.given_bytes);
                let length = self.schedule.space.extent(var).clone();
                let spill = self.schedule.has_scratch().then_some(Capacity::Scratch(length));
                let budget =
                    Budget { held: self.longest(var), most_bytes: room, room, reload: 1.0, spill };
                (!self.schedule.loop_bounds.contains_key(&var)).then_some(budget)
            }
            Distribution::WorkGroups(plan) => {
                let coop = plan.running(&[var]).filter(|coop| coop.rounds.is(1))?;
                // Half the room at most, which leaves registers for the loads that are in flight.
                let (most_bytes, room) = (REGISTER_BYTES / 2, REGISTER_BYTES);
                let held = coop.steps * coop.lanes;
                Some(Budget { held, most_bytes, room, reload: FAR_LOAD, spill: None })
            }
        }
    }

    fn keep(&mut self, open: VarSet, var: Var, mut passes: Vec<&mut RowPass>, budget: Budget) {
        let Budget { held, most_bytes, room, reload, spill } = budget;
        let private = Capacity::Fixed(self.longest(var));
        let mut first_pass = FxHashMap::<Inst, usize>::default();
        let mut kept = FxHashMap::<Inst, (usize, &Capacity)>::default();
        for (number, pass) in passes.iter().enumerate() {
            let mut costs = FxHashMap::<Inst, f64>::default();
            for id in self.reach(&pass.goals, |inst| self.free[inst].contains(var)) {
                let behind: f64 =
                    self.schedule.insts[id].args.iter().filter_map(|arg| costs.get(arg)).sum();
                costs.insert(
                    id,
                    if kept.contains_key(&id) { 1.0 } else { self.cost(id, var, reload) + behind },
                );
            }
            let mut bytes_used = self.kept_bytes;
            let computed = self.reach(&pass.goals, |id| {
                let inst = &self.schedule.insts[id];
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
                let fits = bytes <= most_bytes && bytes_used.saturating_add(bytes) <= room;
                match first_pass.get(&id).zip(if fits { Some(&private) } else { spill.as_ref() }) {
                    Some((&earlier, length)) if plain && pays => {
                        bytes_used += if fits { bytes } else { 0 };
                        kept.insert(id, (earlier, length));
                        false
                    }
                    _ => true,
                }
            });
            self.kept_bytes = bytes_used;
            computed.into_iter().for_each(|id| _ = first_pass.entry(id).or_insert(number));
        }

        let mut kept = Vec::from_iter(kept);
        kept.sort_unstable_by_key(|kept| kept.0);
        let mut fetches = FxHashMap::default();
        for (number, pass) in passes.iter_mut().enumerate() {
            let earlier = fetches.clone();
            for &(id, (_, length)) in kept.iter().filter(|kept| kept.1.0 == number) {
                let (dtype, value) = (self.schedule.insts[id].dtype, self.schedule.insts[id].value);
                let op = Operation::Fill {
                    vars: vec![var],
                    position: var.into(),
                    length: length.clone(),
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

    fn cost(&self, id: Inst, var: Var, reload: f64) -> f64 {
        let inst = &self.schedule.insts[id];
        match &inst.op {
            Operation::Map(op) => op_cost(*op, inst.dtype),
            // Very short rows run across the lanes, where each load is shuffled anew.
            Operation::Load(_, offset)
                if offset.stride(var).is_some_and(|stride| stride.is(1))
                    && self.schedule.space.typical(var.into()) > 4.0 =>
            {
                reload
            }
            Operation::Load(..) => FAR_LOAD,
            Operation::Reduce { .. } | Operation::Chain { .. } | Operation::Scan(..) => 16.0,
            Operation::Search(..) => 256.0,
            Operation::Constant(_)
            | Operation::Index(_)
            | Operation::Choose(_)
            | Operation::Check(_)
            | Operation::Gathered
            | Operation::Factors
            | Operation::Fill { .. }
            | Operation::Fetch(_)
            | Operation::Extra(_) => 1.0,
        }
    }
}
