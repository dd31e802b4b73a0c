//! Lowers what takes in elements one at a time: reductions, scans and arrays.

use kfuse_ir::op::LANES;

use super::lower::Lowering;
use super::{Count, Expr, Form, Memory, State, StateKind, Statement, Team, Type};
use crate::fuse::{Inst, Operation};
use crate::index::Index;
use crate::schedule::{Item, Layout, walk};

pub(super) struct Array {
    pub name: String,
    /// With several, each element is a vector.
    pub lanes: usize,
    pub memory: Memory,
    /// Whether each member of a team holds only its own elements, one for each step of a sweep.
    pub by_step: bool,
}

impl Lowering<'_> {
    /// Declares a reduction, scan or array that the items after it feed.
    pub fn begin(&mut self, id: Inst, after: &[Item]) -> Option<Statement> {
        let inst = &self.schedule.nest.insts[id];
        let across = self
            .vector
            .filter(|vector| self.schedule.free[id].contains(vector.var))
            .map_or(1, |vector| vector.lanes);
        let (reducer, form, count) = match &inst.op {
            Operation::Fill { .. } => return self.begin_array(id, across),
            Operation::Reduce { reducer, pairs, count, .. } => {
                (*reducer, if *pairs { Form::Pairs } else { Form::Reduce }, count)
            }
            Operation::Scan(reducer, var) => {
                (*reducer, Form::Scan, self.schedule.nest.space.extent(*var))
            }
            _ => unreachable!("nothing else has a beginning"),
        };
        let (dtype, most) = (self.schedule.nest.insts[inst.args[0]].dtype, self.most(count));
        let ordered = reducer.is_ordered(dtype);
        let (form, along) = match self.sweep_of(id).zip(self.schedule.crew()) {
            Some((sweep, _)) if form == Form::Scan => (Form::TeamScan, sweep.lanes),
            Some((sweep, crew)) => {
                let block = if let Layout::Blocks(block) = sweep.layout
                    && ordered
                {
                    block
                } else {
                    1
                };
                let rounds = if ordered && !sweep.rounds.is(1) {
                    most.div_ceil(sweep.round).max(2)
                } else {
                    1
                };
                (Form::Team(Team { size: crew.team, block, rounds }), sweep.lanes)
            }
            None => (form, feeding_lanes(id, form, after)),
        };
        let kind = StateKind {
            reducer,
            form,
            of: Type { dtype, lanes: along.max(across) },
            along: along > 1,
            most,
        };
        for of in kind.swaps(self.index) {
            self.swaps.retain(|other| other.dtype != of.dtype || other.lanes > of.lanes);
            self.swaps.extend(self.swaps.iter().all(|other| other.dtype != of.dtype).then_some(of));
        }
        let slots = if ordered && form == Form::Reduce { most.min(LANES) } else { 1 };
        self.private_bytes += (slots + most.ilog2() as usize) * across * dtype.bytes();
        let state = State { name: self.name(id, "state"), kind };
        self.states.insert(id, state.clone());
        Some(Statement::Begin(state))
    }

    fn most(&self, count: &kfuse_ir::Dim) -> usize {
        let limit = if self.index.bytes() < 8 { i32::MAX.into() } else { i64::MAX };
        self.space.bounds.most(count).clamp(1, limit) as usize
    }

    fn begin_array(&mut self, id: Inst, across: usize) -> Option<Statement> {
        let inst = &self.schedule.nest.insts[id];
        let Operation::Fill { length, combine, .. } = inst.op else {
            unreachable!("the caller looked")
        };
        let (name, dtype) = (self.name(id, "row"), inst.dtype);
        let (memory, by_step, lanes, length) = match self.sweep_of(id) {
            Some(_) if self.schedule.tiled => (Memory::Local, false, 1, length),
            Some(sweep) => (Memory::Private, true, sweep.lanes, sweep.steps * sweep.lanes),
            None => (Memory::Private, false, across, length * across),
        };
        self.arrays.insert(id, Array { name: name.clone(), lanes, memory, by_step });
        if memory == Memory::Local {
            self.locals.push((name, dtype, length));
            return None;
        }
        self.private_bytes += length * dtype.bytes().max(4);
        Some(Statement::Array {
            name,
            dtype,
            length,
            initial: combine.map(|reducer| reducer.identity(dtype)),
        })
    }

    pub fn feed(&self, into: Inst, element: Expr, position: &Index) -> Statement {
        let inst = &self.schedule.nest.insts[into];
        if let Operation::Fill { combine, .. } = inst.op {
            let to = self.in_array(into, position);
            let element = match combine {
                Some(reducer) => {
                    Expr::map(reducer.combine(), inst.dtype, vec![Expr::Load(to.clone()), element])
                }
                None => element,
            };
            return Statement::Store { element: element.spread(to.of.lanes), to, stream: false };
        }
        let state = self.states[&into].clone();
        let count = match self.vector {
            _ if !state.kind.along => Count::All,
            None => Count::First,
            Some(vector) if vector.partial => Count::Tail,
            Some(_) => Count::All,
        };
        Statement::Feed {
            element: element.spread(state.kind.of.lanes),
            state,
            position: position.clone(),
            count,
        }
    }
}

/// The lanes of the loops that feed a state directly.
fn feeding_lanes(id: Inst, form: Form, after: &[Item]) -> usize {
    let feeds = |item: &Item| matches!(item, Item::Feed { into: fed, .. } | Item::Compute(fed) if *fed == id);
    // A scan may be computed again in a later pass, with other lanes.
    let first_loop =
        after.iter().position(|item| matches!(item, Item::Loop(_))).filter(|_| form == Form::Scan);
    let mut lanes = 1;
    walk(&after[..first_loop.map_or(after.len(), |place| place + 1)], &mut |item| match item {
        Item::Loop(inner) if inner.body.iter().any(feeds) => lanes = lanes.max(inner.lanes),
        _ => {}
    });
    lanes
}
