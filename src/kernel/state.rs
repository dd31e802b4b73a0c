//! Lowers what takes in elements one at a time: reductions, scans and arrays.

use kfuse_ir::op::{LANES, Reducer};

use super::lower::Lowering;
use super::{Count, Expr, Form, Memory, State, StateKind, Statement, Team, Type};
use crate::fuse::{Inst, Operation};
use crate::index::Index;
use crate::machine::held_bytes;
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
    pub fn begin(&mut self, id: Inst, after: &[Item]) -> Vec<Statement> {
        let inst = &self.schedule.nest.insts[id];
        let across = self
            .vector
            .filter(|vector| self.schedule.free[id].contains(vector.var))
            .map_or(1, |vector| vector.lanes);
        let (reducer, form, count) = match &inst.op {
            Operation::Fill { length, combine, .. } => {
                return Vec::from_iter(self.begin_array(id, across, *length, *combine));
            }
            Operation::Tile { tile, .. } => return self.begin_tile(id, tile),
            Operation::Chain { vars, .. } => {
                (Reducer::Sum, Form::Chain, &self.schedule.nest.space.volume(vars))
            }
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
            _ if form == Form::Chain => (form, 1),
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
            None => match feeding_lanes(id, form, after) {
                lanes
                    if ordered && form == Form::Reduce && self.is_misaligned(id, lanes, after) =>
                {
                    (Form::Staged, lanes)
                }
                lanes => (form, lanes),
            },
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
        vec![Statement::Begin(state)]
    }

    /// Whether some loop feeds a reduction other than by vectors that begin at multiples of `lanes`.
    fn is_misaligned(&self, id: Inst, lanes: usize, after: &[Item]) -> bool {
        let mut found = false;
        walk(after, &mut |item| {
            let Item::Loop(inner) = item else { return };
            found |= inner.body.iter().any(|item| {
                let Item::Feed { into, position, .. } = item else { return false };
                let first = || self.space.substitute(position, inner.var, &inner.start);
                *into == id && (inner.lanes != lanes || !first().is_multiple(lanes))
            });
        });
        lanes > 1 && found
    }

    fn most(&self, count: &kfuse_ir::Dim) -> usize {
        let limit = if self.index.bytes() < 8 { i32::MAX.into() } else { i64::MAX };
        self.space.bounds.most(count).clamp(1, limit) as usize
    }

    fn begin_array(
        &mut self,
        id: Inst,
        across: usize,
        length: usize,
        combine: Option<Reducer>,
    ) -> Option<Statement> {
        let (name, dtype) = (self.name(id, "row"), self.schedule.nest.insts[id].dtype);
        Some(match self.sweep_of(id) {
            Some(_) if self.schedule.nest.is_tiled() => {
                let array =
                    Array { name: name.clone(), lanes: 1, memory: Memory::Local, by_step: false };
                self.arrays.insert(id, array);
                self.locals.push((name, dtype, length));
                return None;
            }
            Some(sweep) => self.private_array(
                id,
                name,
                (sweep.lanes, true),
                sweep.steps * sweep.lanes,
                combine,
            ),
            None => self.private_array(id, name, (across, false), length * across, combine),
        })
    }

    pub fn private_array(
        &mut self,
        id: Inst,
        name: String,
        (lanes, by_step): (usize, bool),
        length: usize,
        combine: Option<Reducer>,
    ) -> Statement {
        let dtype = self.schedule.nest.insts[id].dtype;
        self.arrays
            .insert(id, Array { name: name.clone(), lanes, memory: Memory::Private, by_step });
        self.private_bytes += length * held_bytes(dtype);
        Statement::Array {
            name,
            dtype,
            length,
            initial: combine.map(|reducer| reducer.identity(dtype)),
        }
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
