//! Makes the kernel of a loop, in which each task takes its part of the state through all the trips.
//!
//! A value with no axes but the batch's is in a register. Any other is computed where it is used, or
//! else stored in an array, and an update changes its array in place.

#![allow(
    clippy::wildcard_enum_match_arm,
    reason = "only what is named here needs more than its elements"
)]

mod element;
mod memory;
mod order;
mod product;
mod trip;

use std::collections::BTreeSet;
use std::sync::Arc;

use kfuse_ir::graph::{Body, NodeId};
use kfuse_ir::loops::Loop;
use kfuse_ir::op::{Op, Place};
use kfuse_ir::scalar::Scalar;
use kfuse_ir::{DType, Dim, MAX_ELEMENTS};

use memory::{Array, Storage};
use trip::{Frame, Task};

use super::{Parameter, Variables};
use crate::flow::{Labels, LoopCall, LoopOperand, ValueId};
use crate::index::{Atom, Bounds, Index, Space, Var, VarSet};
use crate::kernel::{
    Access, Counters, Expr, Form, Kernel, Mapping, Names, Pattern, Site, Statement, Type, Vectors,
};
use crate::schedule::LoopPlan;

struct Lowering<'a> {
    plan: &'a LoopPlan,
    space: Space,
    variables: Variables<'a>,
    /// The statements of the innermost open block.
    out: Vec<Statement>,
    lane: Var,
    /// The lanes of a vector, and whether only some may be real.
    lanes: usize,
    partial: bool,
    /// The variables of gathers that are vectors.
    varying: VarSet,
    /// The variables that a block gave back when it ended.
    spare: Vec<Var>,
    /// Those that the open blocks hold.
    held: Vec<Var>,
    /// The position of the task on each axis of the batch.
    position: Vec<Index>,
    /// The index of each open loop, and its greatest count.
    counts: Vec<(String, Dim)>,
    /// The array and the position of each load since this was cleared.
    reads: Vec<(Array, Vec<Index>)>,
    private_bytes: usize,
    indices: Vec<String>,
    floored: BTreeSet<Atom>,
    sites: &'a mut Vec<Site>,
}

/// The kernel that computes the value `id` and the others of its call, and what its variables are
/// called. Its gathers join `sites`.
pub(crate) fn lower_loop<'a>(
    plan: &'a LoopPlan,
    (id, call): (ValueId, &LoopCall),
    (labels, bounds): (Labels<'a>, &Arc<Bounds>),
    parameters: &'a [Parameter],
    sites: &'a mut Vec<Site>,
) -> (Kernel, Names) {
    let mut space = Space::new(bounds.clone());
    let lane = space.var(16);
    let [first, last, member, round, step, at] = [(); 6].map(|()| space.var(MAX_ELEMENTS));
    let grid = plan.grid();
    let (points, task) = (Dim::product(&grid), space.var(Dim::product(&grid)));
    let form = |value| match labels.flow[value].dtype {
        DType::F16 | DType::BF16 => Form::Verbatim,
        _ => Form::Number,
    };
    let (out, varying, spare, held, position, counts, reads, indices, floored) = Default::default();
    let mut lowering = Lowering {
        plan,
        space,
        variables: Variables::new(labels, parameters, form),
        out,
        lane,
        lanes: 1,
        partial: false,
        varying,
        spare,
        held,
        position,
        counts,
        reads,
        private_bytes: 0,
        indices,
        floored,
        sites,
    };
    let body = lowering.block(|this| this.task(id, call, this.space.unravel(task.into(), &grid)));
    let (mapping, body) = match plan.work_group {
        None => {
            let each = Statement::Loop {
                var: task,
                start: first.into(),
                end: last.into(),
                unrolled: false,
                body,
            };
            (Mapping::Ranges { first, last, points, grain: 1, streams: None }, each)
        }
        Some(work_group) => {
            let counters = Counters { task, member, round, step, at };
            let each = Statement::When(vec![(task.into(), points.into())], body);
            (
                Mapping::WorkGroups { work_group, thread_group: 1, interleaved: false, counters },
                each,
            )
        }
    };
    let Lowering {
        variables: Variables { declarations, names, scratch, .. },
        indices,
        floored,
        ..
    } = lowering;
    let (variables, index, body) = (declarations, DType::I64, vec![body]);
    (
        Kernel { variables, checks: true, scratch, mapping, index, lane, floored, indices, body },
        names,
    )
}

impl Lowering<'_> {
    /// The task at a position of the grid.
    fn task(&mut self, id: ValueId, call: &LoopCall, mut position: Vec<Index>) {
        let (LoopPlan { batch, lanes, vectors, .. }, lane) = (self.plan, self.lane);
        let Some(length) = batch.last().filter(|_| *lanes > 1) else {
            return self.run(id, call, vec![position]);
        };
        let (start, width) = (self.var(length), (lanes * vectors) as i64);
        self.out.push(Statement::Define(start, position.pop().expect("it has that axis") * width));
        let at = |first: Index| [&position[..], &[first + lane]].concat();
        let (start, end) = (Index::from(start), Index::from(start) + width);
        self.lanes = *lanes;
        if *vectors > 1 {
            let each = (0..*vectors).map(|vector| at(start.clone() + (vector * lanes) as i64));
            let whole = self.block(|this| this.run(id, call, each.collect()));
            self.out.push(Statement::When(vec![(end.clone() - 1, length.into())], whole));
        }
        if *vectors > 1 && Index::from(length).is_multiple(lanes * vectors) {
            return;
        }
        let var = self.var(length);
        let whole = self.block(|this| this.run(id, call, vec![at(var.into())]));
        self.partial = true;
        let has_tail = !Index::from(length).is_multiple(*lanes);
        let tail = self.block(|this| {
            if has_tail {
                this.run(id, call, vec![at(var.into())])
            }
        });
        let rest = if *vectors > 1 { vec![(length.into(), end.clone())] } else { Vec::new() };
        let end = self.space.min(end, length);
        let vectors = Vectors {
            var,
            start,
            end,
            lanes: *lanes,
            unrolled: false,
            grouped: 1,
            whole,
            tail,
            overlap: None,
        };
        self.out.push(Statement::When(rest, vec![Statement::Vectors(vectors)]));
    }

    /// Takes the state at these positions of the batch from the operands to the results.
    fn run(&mut self, id: ValueId, call: &LoopCall, positions: Vec<Vec<Index>>) {
        let (inner, labels) = (&*call.inner, self.variables.labels);
        let frame = Frame::new(inner, &self.plan.axes);
        let inputs = || frame.body.nodes.keys().take(call.operands.len());
        let result = |this: &Self, input: NodeId| {
            let number = call.results.iter().position(|&part| part == input.as_u32() as usize)?;
            let (buffer, shape) = (
                this.variables.buffer(ValueId::from_u32(id.as_u32() + number as u32)).0,
                &frame.body.nodes[input].shape,
            );
            Some(Array::dense(buffer, shape, shape.len(), true))
        };
        let mut tasks = Vec::new();
        for position in positions {
            self.position = position.clone();
            let mut storage = Vec::new();
            for (input, operand) in inputs().zip(&call.operands) {
                let given = match operand {
                    LoopOperand::Constant(value) => Storage::Register(Expr::Constant(*value)),
                    LoopOperand::Transposed(arg) => {
                        let buffer = self.variables.buffer(labels.flow[id].args[*arg]).0;
                        Storage::Array(Array::by_columns(buffer, &frame.body.nodes[input].shape))
                    }
                    LoopOperand::Stored(arg, shape) => {
                        let buffer = self.variables.buffer(labels.flow[id].args[*arg]).0;
                        Storage::Array(Array::dense(
                            buffer,
                            shape,
                            frame.body.nodes[input].shape.len(),
                            false,
                        ))
                    }
                };
                let is_large =
                    !self.is_small(&frame, input) && self.missing(&frame, input).is_empty();
                storage.push(match result(self, input) {
                    None => given,
                    Some(own) if is_large && is_stack(inner, input) => Storage::Array(own),
                    Some(own) => {
                        let place = is_large.then_some(own);
                        self.begin_state(&frame, input, place, |this, at| this.read(&given, at))
                    }
                });
            }
            tasks.push(Task { position, storage });
        }
        self.repeat(inner, &self.plan.axes, &tasks);
        for Task { position, storage } in tasks {
            self.position = position;
            for (input, state) in inputs().zip(&storage) {
                let Some(own) = result(self, input).filter(|own| !state.is(own)) else { continue };
                // Every task has a part that lacks an axis of the batch, and the first stores it.
                let is_first = |&axis: &usize| {
                    (
                        self.space.substitute(&self.position[axis], self.lane, &0.into()),
                        Index::from(1),
                    )
                };
                let conditions = self.missing(&frame, input).iter().map(is_first).collect();
                let copy = self
                    .block(|this| this.fill(&frame, input, &own, |this, at| this.read(state, at)));
                self.out.push(Statement::When(conditions, copy));
            }
        }
        if call.results.is_empty() {
            let (array, of) = (self.variables.buffer(id).0, Type { dtype: DType::Bool, lanes: 1 });
            let to = Access { array, of, pattern: Pattern::Element(0.into()) };
            self.out.push(Statement::Store { to, element: Expr::Constant(Scalar::from(false)) });
        }
    }

    /// The axes of the batch that a value lacks.
    fn missing(&self, frame: &Frame, id: NodeId) -> Vec<usize> {
        (0..self.plan.batch.len()).filter(|&own| !frame.has(id, own)).collect()
    }

    /// The statements that `make` adds.
    fn block(&mut self, make: impl FnOnce(&mut Self)) -> Vec<Statement> {
        let (outer, held) = (std::mem::take(&mut self.out), self.held.len());
        make(self);
        self.spare.extend(self.held.drain(held..).rev());
        std::mem::replace(&mut self.out, outer)
    }

    /// A variable from 0 up to `extent`, for the rest of the open block.
    fn var(&mut self, extent: &Dim) -> Var {
        let var = self.spare.pop().unwrap_or_else(|| self.space.var(1));
        self.space.set_range(var, (Dim::default(), extent.clone()));
        self.varying = self.varying - var;
        self.held.push(var);
        var
    }
}

/// Whether each trip writes another row of this part of the state and reads none, until all are written.
fn is_stack(inner: &Loop, input: NodeId) -> bool {
    let (body, Some(range)) =
        (Body::of(&inner.body), inner.range.as_ref().filter(|_| !inner.is_conditional))
    else {
        return false;
    };
    let next = body.results[input.as_u32() as usize];
    let (node, index) = (&body.nodes[next], Dim::from(range.index.as_str()));
    let Op::Update(places) = &node.op else { return false };
    let uses = |id| {
        body.nodes
            .values()
            .flat_map(|node| &node.args)
            .chain(&body.results)
            .filter(|&&arg| arg == id)
            .count()
    };
    let axes = places.iter().zip(node.shape.iter().zip(body.nodes[node.args[1]].shape.iter()));
    let mut partial = axes.filter(|(place, (length, taken))| length != taken || place.is_computed);
    let is_row = |(Place { start, .. }, (length, taken)): (&Place, (&Dim, &Dim))| {
        *length == range.count && taken.is(1) && (*start == index || *start == length - 1 - &index)
    };
    node.args[0] == input
        && [uses(input), uses(next)] == [1, 1]
        && partial.next().is_some_and(is_row)
        && partial.next().is_none()
}
