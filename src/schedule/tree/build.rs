//! Places each instance in the outermost loop that has its variables, and groups the work of
//! inner loops into as few passes as the reductions among them allow.

use cranelift_entity::SecondaryMap;
use kfuse_ir::op::BLOCK;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Distribution, Item, Loop, LoopTree, StoreMode};
use crate::flow::ValueId;
use crate::index::{Index, Var, VarSet};
use crate::machine::Machine;
use crate::region::Inst;
use crate::schedule::{Free, Instance, Operation, Schedule};

/// An element to deliver at every point of the loops that are still to be opened.
#[derive(Clone)]
pub(super) struct Goal {
    pub vars: Vec<Var>,
    pub inst: Inst,
    pub position: Index,
    pub sink: Sink,
}

#[derive(Clone, Copy)]
pub(super) enum Sink {
    Memory(ValueId),
    Instance(Inst),
}

/// One loop over a row, which can run once `after` others have finished one after another.
pub(super) struct RowPass {
    pub after: usize,
    pub var: Var,
    pub goals: Vec<Goal>,
    /// The reductions and arrays that it feeds.
    pub feeds: Vec<Inst>,
}

pub(super) struct Builder<'a> {
    pub schedule: &'a mut Schedule,
    pub machine: &'a Machine,
    pub distribution: &'a Distribution,
    pub free: Free,
    /// The instances that an enclosing scope has.
    pub done: SecondaryMap<Inst, bool>,
    known: FxHashMap<Instance, Inst>,
    /// How many more instances the partitioning of loops may copy.
    pub allowance: usize,
    /// The bytes of the rows that are kept so far.
    pub kept_bytes: usize,
    /// The bytes of the arrays that the schedule came with.
    pub given_bytes: usize,
}

impl LoopTree {
    pub(in crate::schedule) fn build(
        mut schedule: Schedule,
        distribution: Distribution,
        machine: &Machine,
    ) -> LoopTree {
        let goals = schedule.stores.iter().map(|store| Goal {
            vars: store.vars.clone(),
            inst: store.inst,
            position: store.offset.clone(),
            sink: Sink::Memory(store.value),
        });
        let goals = goals.collect();
        let mut builder = Builder {
            free: Free::given(&schedule, distribution.given()),
            done: SecondaryMap::new(),
            known: schedule.insts.iter().map(|(id, inst)| (inst.clone(), id)).collect(),
            allowance: 600 + schedule.insts.len(),
            kept_bytes: 0,
            given_bytes: schedule.array_bytes(),
            schedule: &mut schedule,
            distribution: &distribution,
            machine,
        };
        let (body, free) = (builder.block(VarSet::default(), goals), builder.free);
        let (streams, transposes_rows, in_place) = Default::default();
        let shuffles_across = machine.dice.choose(machine.has_line_registers(), 4);
        LoopTree {
            schedule,
            free,
            distribution,
            body,
            streams,
            transposes_rows,
            shuffles_across,
            in_place,
        }
    }
}

impl Builder<'_> {
    pub fn add(&mut self, inst: Instance) -> Inst {
        self.known.get(&inst).copied().unwrap_or_else(|| {
            let id = self.schedule.insts.push(inst);
            self.free.note(self.schedule, id);
            self.known.insert(self.schedule.insts[id].clone(), id);
            id
        })
    }

    /// The instances behind the goals, operands first, as far as `follow` accepts them.
    pub fn reach(&self, goals: &[Goal], mut follow: impl FnMut(Inst) -> bool) -> Vec<Inst> {
        let mut stack: Vec<Inst> = goals.iter().map(|goal| goal.inst).collect();
        let (mut seen, mut found) = (FxHashSet::default(), Vec::new());
        while let Some(inst) = stack.pop() {
            if !self.done[inst] && seen.insert(inst) && follow(inst) {
                found.push(inst);
                stack.extend(&self.schedule.insts[inst].args);
            }
        }
        found.sort_unstable();
        found
    }

    /// Copies what depends on `var` behind the goals, simplified for its present range and with
    /// the given instances replaced.
    pub fn rebuild(&mut self, goals: &mut [Goal], var: Var, mut moved: FxHashMap<Inst, Inst>) {
        for id in
            self.reach(goals, |inst| self.free[inst].contains(var) && !moved.contains_key(&inst))
        {
            let (mut inst, space) = (self.schedule.insts[id].clone(), &self.schedule.space);
            inst.args.iter_mut().for_each(|arg| *arg = moved.get(arg).copied().unwrap_or(*arg));
            inst.op.map_index(|index| space.substitute(index, var, &var.into()));
            let chooser = if let Operation::Choose(index) = &inst.op { Some(index) } else { None };
            let copy = match chooser {
                Some(index) if space.is_negative(index) => inst.args[0],
                Some(index) if space.is_natural(index) => inst.args[1],
                _ => self.add(inst),
            };
            moved.insert(id, copy);
        }
        goals
            .iter_mut()
            .for_each(|goal| goal.inst = moved.get(&goal.inst).copied().unwrap_or(goal.inst));
    }

    /// The goal that feeds a reduction or an array.
    pub fn goal_of(&self, id: Inst) -> Option<Goal> {
        let inst = &self.schedule.insts[id];
        let position = inst.op.index().filter(|_| !inst.op.loops().is_empty())?.clone();
        Some(Goal {
            vars: inst.op.loops().to_vec(),
            inst: inst.args[0],
            position,
            sink: Sink::Instance(id),
        })
    }

    /// The items inside the loops `open`.
    fn block(&mut self, open: VarSet, goals: Vec<Goal>) -> Vec<Item> {
        let mut waits = FxHashMap::<Inst, usize>::default();
        let (mut here, mut passes) = (Vec::new(), Vec::new());
        for id in self.reach(&goals, |_| true) {
            let mut after = self.schedule.insts[id]
                .args
                .iter()
                .filter_map(|arg| waits.get(arg))
                .copied()
                .max()
                .unwrap_or(0);
            if open.covers(self.free[id]) {
                match self.goal_of(id) {
                    Some(goal) => {
                        join(&mut passes, after, goal).feeds.push(id);
                        after += 1;
                    }
                    None => here.push((after, id)),
                }
                self.done[id] = true;
            }
            waits.insert(id, after);
        }
        let mut waiting = FxHashMap::<Inst, Vec<Item>>::default();
        let mut items = Vec::new();
        for goal in goals {
            match waits.get(&goal.inst) {
                after if !goal.vars.is_empty() => {
                    _ = join(&mut passes, after.copied().unwrap_or(0), goal)
                }
                Some(_) => waiting.entry(goal.inst).or_default().push(deliver(goal)),
                None => items.push(deliver(goal)),
            }
        }
        here.sort_by_key(|&(after, _)| after);
        passes.sort_by_key(|pass| pass.after);
        self.keep_rows(open, &mut passes);
        let owned: Vec<Inst> = here
            .iter()
            .map(|&(_, id)| id)
            .chain(passes.iter().flat_map(|pass| pass.feeds.clone()))
            .collect();

        let mut ready = |items: &mut Vec<Item>, item: Item, id: Inst| {
            items.push(item);
            items.extend(waiting.remove(&id).into_iter().flatten());
        };
        let mut here = here.into_iter().peekable();
        for pass in passes {
            while let Some((_, id)) = here.next_if(|&(after, _)| after <= pass.after) {
                ready(&mut items, Item::Compute(id), id);
            }
            items.extend(pass.feeds.iter().map(|&id| Item::Begin(id)));
            self.partition(&mut items, open, pass.var, pass.goals);
            for id in pass.feeds.into_iter().filter(|&id| self.schedule.insts[id].op.is_reduction())
            {
                ready(&mut items, Item::End(id), id);
            }
        }
        here.for_each(|(_, id)| ready(&mut items, Item::Compute(id), id));
        owned.into_iter().for_each(|id| self.done[id] = false);
        items
    }

    /// Adds one loop over the present range of `var`.
    pub fn add_loop(
        &mut self,
        items: &mut Vec<Item>,
        open: VarSet,
        var: Var,
        mut goals: Vec<Goal>,
        (start, end): (Index, Index),
    ) {
        goals.iter_mut().for_each(|goal| _ = goal.vars.remove(0));
        let body = self.block(open | var, goals);
        for item in &body {
            if let Item::Compute(id) = *item
                && matches!(self.schedule.insts[id].op, Operation::Scan(..))
            {
                items.push(Item::Begin(id));
            }
        }
        let (least, most) = self.schedule.space.range_of(var);
        let whole = self.schedule.space.bounds.typical(&(most - least));
        let trips = match self.schedule.side(var) {
            Some(side) => whole.min(side as f64),
            None if self.schedule.parallel.contains(&var) || start.as_dim().is_some() => whole,
            None => whole.min(BLOCK as f64),
        };
        items.push(Item::Loop(Loop {
            var,
            start,
            end,
            range: (least.clone(), most.clone()),
            lanes: 1,
            overlaps: false,
            strip: 1,
            encloses_strip: false,
            unrolled: false,
            grouped: 1,
            trips,
            body,
        }));
    }
}

fn join(passes: &mut Vec<RowPass>, after: usize, goal: Goal) -> &mut RowPass {
    let var = goal.vars[0];
    let place = passes
        .iter()
        .position(|pass| (pass.after, pass.var) == (after, var))
        .unwrap_or_else(|| {
            passes.push(RowPass { after, var, goals: Vec::new(), feeds: Vec::new() });
            passes.len() - 1
        });
    passes[place].goals.push(goal);
    &mut passes[place]
}

fn deliver(goal: Goal) -> Item {
    match goal.sink {
        Sink::Memory(value) => {
            Item::Store { value, inst: goal.inst, offset: goal.position, mode: StoreMode::Cached }
        }
        Sink::Instance(into) => Item::Feed { into, inst: goal.inst, position: goal.position },
    }
}
