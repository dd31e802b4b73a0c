//! Places each instance in the outermost loop that has its variables, and groups the work of
//! inner loops into as few passes as the reductions among them allow.

use cranelift_entity::SecondaryMap;
use kfuse_ir::op::BLOCK;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Crew, Free, Item, Loop, Sharing};
use crate::fuse::{Inst, Instance, Nest, Operation, ValueId};
use crate::index::{Index, Var, VarSet};
use crate::machine::Machine;

/// An element to deliver at every point of the loops that are still to be opened.
#[derive(Clone)]
pub(super) struct Goal {
    pub vars: Vec<Var>,
    pub inst: Inst,
    pub position: Index,
    pub target: Target,
}

#[derive(Clone, Copy)]
pub(super) enum Target {
    Memory(ValueId),
    Instance(Inst),
}

/// One loop, which can run once `stage` passes have finished one after another.
pub(super) struct Pass {
    pub stage: usize,
    pub var: Var,
    pub goals: Vec<Goal>,
    /// The reductions and arrays that it feeds.
    pub feeds: Vec<Inst>,
}

pub(super) struct Tree<'a> {
    pub nest: &'a mut Nest,
    pub machine: &'a Machine,
    pub crew: Option<&'a Crew>,
    pub free: Free,
    /// The instances that an enclosing scope has.
    pub done: SecondaryMap<Inst, bool>,
    known: FxHashMap<Instance, Inst>,
    /// How many more instances the cutting of loops into pieces may copy.
    pub allowance: usize,
}

pub(super) fn build(nest: &mut Nest, sharing: &Sharing, machine: &Machine) -> (Vec<Item>, Free) {
    let goals = nest.stores.iter().map(|store| Goal {
        vars: store.vars.clone(),
        inst: store.inst,
        position: store.offset.clone(),
        target: Target::Memory(store.value),
    });
    let goals = goals.collect();
    let (settled, crew) = match sharing {
        Sharing::Ranges(share) => (VarSet::from(share.first) | share.last, None),
        Sharing::Teams(crew) => {
            // From here on, this counts what each member keeps in registers.
            nest.private_bytes = 0;
            (VarSet::default(), Some(crew))
        }
    };
    let (free, done) = (Free::of(nest, settled), SecondaryMap::new());
    let known = nest.insts.iter().map(|(id, inst)| (inst.clone(), id)).collect();
    let mut tree =
        Tree { allowance: 600 + nest.insts.len(), nest, machine, crew, free, done, known };
    (tree.block(VarSet::default(), goals), tree.free)
}

impl Tree<'_> {
    pub fn add(&mut self, inst: Instance) -> Inst {
        self.known.get(&inst).copied().unwrap_or_else(|| {
            let id = self.nest.insts.push(inst);
            self.free.note(self.nest, id);
            self.known.insert(self.nest.insts[id].clone(), id);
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
                stack.extend(&self.nest.insts[inst].args);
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
            let (mut inst, space) = (self.nest.insts[id].clone(), &self.nest.space);
            inst.args.iter_mut().for_each(|arg| *arg = moved.get(arg).copied().unwrap_or(*arg));
            inst.op.map_index(|index| space.substitute(index, var, &var.into()));
            let copy = match &inst.op {
                Operation::Choose(index) if space.is_negative(index) => inst.args[0],
                Operation::Choose(index) if space.is_natural(index) => inst.args[1],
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
        let inst = &self.nest.insts[id];
        let position = inst.op.index().filter(|_| !inst.op.bound().is_empty())?.clone();
        Some(Goal {
            vars: inst.op.bound().to_vec(),
            inst: inst.args[0],
            position,
            target: Target::Instance(id),
        })
    }

    /// The items inside the loops `open`.
    fn block(&mut self, open: VarSet, goals: Vec<Goal>) -> Vec<Item> {
        let mut stages = FxHashMap::<Inst, usize>::default();
        let (mut here, mut passes) = (Vec::new(), Vec::new());
        for id in self.reach(&goals, |_| true) {
            let mut stage = self.nest.insts[id]
                .args
                .iter()
                .filter_map(|arg| stages.get(arg))
                .copied()
                .max()
                .unwrap_or(0);
            if open.covers(self.free[id]) {
                match self.goal_of(id) {
                    Some(goal) => {
                        join(&mut passes, stage, goal).feeds.push(id);
                        stage += 1;
                    }
                    None => here.push((stage, id)),
                }
                self.done[id] = true;
            }
            stages.insert(id, stage);
        }
        let mut waiting = FxHashMap::<Inst, Vec<Item>>::default();
        let mut items = Vec::new();
        for goal in goals {
            match stages.get(&goal.inst) {
                stage if !goal.vars.is_empty() => {
                    _ = join(&mut passes, stage.copied().unwrap_or(0), goal)
                }
                Some(_) => waiting.entry(goal.inst).or_default().push(deliver(goal)),
                None => items.push(deliver(goal)),
            }
        }
        here.sort_by_key(|&(stage, _)| stage);
        passes.sort_by_key(|pass| pass.stage);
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
            while let Some((_, id)) = here.next_if(|&(stage, _)| stage <= pass.stage) {
                ready(&mut items, Item::Compute(id), id);
            }
            items.extend(pass.feeds.iter().map(|&id| Item::Begin(id)));
            self.pieces(&mut items, open, pass.var, pass.goals);
            for id in pass.feeds.into_iter().filter(|&id| {
                matches!(self.nest.insts[id].op, Operation::Reduce { .. } | Operation::Chain { .. })
            }) {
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
        items.extend(body.iter().filter_map(|item| match item {
            Item::Compute(id) if matches!(self.nest.insts[*id].op, Operation::Scan(..)) => {
                Some(Item::Begin(*id))
            }
            _ => None,
        }));
        let (least, most) = self.nest.space.range_of(var);
        let whole = self.nest.space.bounds.typical(&(most - least));
        let trips = match self.nest.sides.get(&var) {
            Some(&side) => whole.min(side as f64),
            None if self.nest.parallel.contains(&var) || start.as_dim().is_some() => whole,
            None => whole.min(BLOCK as f64),
        };
        items.push(Item::Loop(Loop {
            var,
            start,
            end,
            range: (least.clone(), most.clone()),
            lanes: 1,
            trips,
            body,
        }));
    }
}

fn join(passes: &mut Vec<Pass>, stage: usize, goal: Goal) -> &mut Pass {
    let var = goal.vars[0];
    let place = passes
        .iter()
        .position(|pass| (pass.stage, pass.var) == (stage, var))
        .unwrap_or_else(|| {
            passes.push(Pass { stage, var, goals: Vec::new(), feeds: Vec::new() });
            passes.len() - 1
        });
    passes[place].goals.push(goal);
    &mut passes[place]
}

fn deliver(goal: Goal) -> Item {
    match goal.target {
        Target::Memory(value) => {
            Item::Store { value, inst: goal.inst, offset: goal.position, stream: false }
        }
        Target::Instance(into) => Item::Feed { into, inst: goal.inst, position: goal.position },
    }
}
