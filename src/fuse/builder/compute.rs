//! Computes a pending instance inside its region: says what it is in terms of its operands, and
//! at which positions it needs them. This is where views become index expressions.

use kfuse_ir::Dim;
use kfuse_ir::op::{Gather, Op, Reducer, View};

use super::affine::known_index;
use super::{At, Open, Operation, RegionBuilder};
use crate::flow::{Flow, Step, Value, ValueId};
use crate::index::{Index, Var, VarSet, reshaped_groups};
use crate::machine::held_bytes;
use crate::region::{Capacity, Inst};

const ALIAS: Operation = Operation::Extra(Open::Alias);

impl RegionBuilder {
    pub fn load(&mut self, flow: &Flow, inst: Inst) {
        let id = self.region.insts[inst].value;
        let offset =
            self.space().rejoin(Index::offset(&self.positions[inst], flow[id].shape.iter()));
        self.define(inst, Operation::Load(id, offset), Vec::new());
    }

    pub fn compute(&mut self, flow: &Flow, inst: Inst) {
        let value = &flow[self.region.insts[inst].value];
        let at = self.positions[inst].clone();
        let (op, args) = match &value.step {
            Step::Op(Op::Input(_) | Op::Array(_))
            | Step::Blocks { .. }
            | Step::Scatter { .. }
            | Step::Routine(_) => {
                unreachable!("these are always loaded")
            }
            Step::Op(
                Op::Matmul
                | Op::Scatter(..)
                | Op::Sort(_)
                | Op::Segments(..)
                | Op::Nonzero
                | Op::Update(_)
                | Op::Loop(..)
                | Op::Result(_),
            ) => {
                unreachable!("it is rewritten")
            }
            Step::Op(Op::Search(side)) => {
                self.await_stored(flow, value.args[0]);
                (
                    Operation::Search(value.args[0], *side),
                    vec![self.request(flow, value.args[1], at)],
                )
            }
            Step::Product { axis, .. } => self.chain(flow, inst, *axis),
            Step::Op(Op::Constant(constant)) => (Operation::Constant(*constant), Vec::new()),
            Step::Op(Op::Size(dim)) => (Operation::Index(dim.into()), Vec::new()),
            Step::Op(Op::Arange) => (Operation::Index(at[0].clone()), Vec::new()),
            Step::Op(Op::Map(op)) => (
                Operation::Map(*op),
                value.args.iter().map(|&arg| self.broadcast(flow, arg, &at)).collect(),
            ),
            Step::Op(Op::View(view)) => {
                let from = self.viewed(view, inst, &value.shape, &flow[value.args[0]].shape);
                (ALIAS, vec![self.broadcast(flow, value.args[0], &from.into())])
            }
            Step::Op(Op::Concat(axis)) => (ALIAS, vec![self.concat(flow, inst, *axis)]),
            Step::Op(Op::Gather(gather, axis)) => self.gather(flow, inst, *gather, *axis),
            Step::Op(Op::Reduce(reduce)) => {
                self.reduce(flow, inst, reduce.reducer, reduce.keepdims)
            }
            Step::Pairs { reducer, .. } => self.reduce(flow, inst, *reducer, false),
            Step::Op(Op::Scan(reducer, axis)) | Step::Running { reducer, axis } => {
                self.scan(flow, inst, *reducer, *axis)
            }
        };
        self.define(inst, op, args);
    }

    pub(super) fn broadcast(&mut self, flow: &Flow, value: ValueId, at: &At) -> Inst {
        let shape = &flow[value].shape;
        if shape.len() == at.len() && !shape.iter().any(|length| length.is(1)) {
            return self.request(flow, value, at.clone());
        }
        let axes = shape.iter().zip(&at[at.len() - shape.len()..]);
        self.request(
            flow,
            value,
            axes.map(|(length, i)| if length.is(1) { Index::default() } else { i.clone() })
                .collect(),
        )
    }

    /// The position in the operand, of shape `from`, that a view of shape `to` reads.
    fn viewed(&mut self, view: &View, inst: Inst, to: &[Dim], from: &[Dim]) -> Vec<Index> {
        if *view == View::Reshape {
            self.split_for_reshape(inst, to, from);
        }
        self.space().viewed(view, &self.positions[inst], to, from)
    }

    /// Splits loops where that saves a reshape its divisions.
    fn split_for_reshape(&mut self, inst: Inst, to: &[Dim], from: &[Dim]) {
        let offset = |builder: &RegionBuilder, axes: &std::ops::Range<usize>| {
            builder
                .space()
                .rejoin(Index::offset(&builder.positions[inst][axes.clone()], &to[axes.clone()]))
        };
        for (axes, source) in &reshaped_groups(to, from) {
            for first in (source.start + 1..source.end).rev() {
                while self.split_for(&offset(self, axes), &Dim::product(&from[first..source.end])) {
                }
            }
        }
    }

    /// Reads every part at a clamped position and chooses. Loops are later cut where parts meet.
    fn concat(&mut self, flow: &Flow, inst: Inst, axis: usize) -> Inst {
        let at = self.positions[inst].clone();
        let (mut within, mut parts) = (at[axis].clone(), Vec::new());
        for &part in &flow[self.region.insts[inst].value].args {
            let length = &flow[part].shape[axis];
            let past = within.clone() - length;
            if !self.space().is_negative(&within) && !self.space().is_natural(&past) {
                let mut from = at.to_vec();
                from[axis] = self.space().clamp(within, length);
                parts.push((past.clone(), self.broadcast(flow, part, &from.into())));
            }
            within = past;
        }
        let (_, last) = parts.pop().expect("a position lies in some part");
        parts.into_iter().rfold(last, |rest, (past, part)| {
            self.helper(inst, Operation::Choose(past), vec![part, rest])
        })
    }

    fn gather(
        &mut self,
        flow: &Flow,
        inst: Inst,
        gather: Gather,
        axis: usize,
    ) -> (Operation, Vec<Inst>) {
        let (at, args) = (self.positions[inst].clone(), &flow[self.region.insts[inst].value].args);
        let (chooser, after) = match gather {
            Gather::Take => at[axis..].split_at(flow[args[1]].shape.len()),
            Gather::Along => (&at[..], &at[axis + 1..]),
        };
        let (from, length) =
            (|index| [&at[..axis], &[index], after].concat(), &flow[args[0]].shape[axis]);
        if let Some(index) = known_index(flow, self.space(), args[1], chooser, length) {
            return (ALIAS, vec![self.broadcast(flow, args[0], &from(index).into())]);
        }
        let index = self.broadcast(flow, args[1], &chooser.into());
        let var = self.region.space.var(length);
        self.order.add_gather(var, self.needs(index));
        let check = self.helper(inst, Operation::Check(var), vec![index]);
        (Operation::Gathered, vec![self.broadcast(flow, args[0], &from(var.into()).into()), check])
    }

    /// Whether a pass inside `outer` may run over loops of the domain.
    fn may_reuse_domain(&self, outer: VarSet) -> bool {
        outer.covers(self.shared)
    }

    fn reduce(
        &mut self,
        flow: &Flow,
        inst: Inst,
        reducer: Reducer,
        keepdims: bool,
    ) -> (Operation, Vec<Inst>) {
        let value = &flow[self.region.insts[inst].value];
        let (axes, operand, outer) = (value.folded_axes(), value.args[0], self.needs(inst));
        let lengths: Vec<Dim> =
            axes.iter().map(|&axis| flow[operand].shape[axis].clone()).collect();
        let of_domain = self.may_reuse_domain(outer);
        let loops = self.order.inner_loops(&mut self.region.space, outer, &lengths, of_domain);
        let mut from = self.positions[inst].to_vec();
        for (&axis, index) in axes.iter().zip(self.position(&loops)) {
            from.splice(axis..axis + usize::from(keepdims), [index]);
        }
        let (vars, pairs) = (loops.concat(), matches!(value.step, Step::Pairs { .. }));
        let (position, count) = (self.space().position(&vars), Dim::product(&lengths));
        (
            Operation::Reduce { reducer, pairs, vars, position, count },
            vec![self.request(flow, operand, from.into())],
        )
    }

    fn chain(&mut self, flow: &Flow, inst: Inst, axis: usize) -> (Operation, Vec<Inst>) {
        let (at, value) = (self.positions[inst].clone(), &flow[self.region.insts[inst].value]);
        let args = &value.args;
        let (outer, depth) = (self.needs(inst), &flow[args[0]].shape[axis..]);
        let vars = self.order.inner_loops(&mut self.region.space, outer, depth, false).concat();
        let position = self.space().position(&vars);
        let (mut left, mut right) = (at.to_vec(), at.to_vec());
        (left[at.len() - 1], right[at.len() - 2]) = (position.clone(), position.clone());
        if value.is_packed() {
            let (column, panels) = (&at[at.len() - 1], &flow[args[1]].shape);
            let width = &panels[panels.len() - 1];
            let (panel, lane) = (self.space().div(column, width), self.space().rem(column, width));
            right.splice(at.len() - 2.., [panel, position.clone(), lane]);
        }
        let factors = [(args[0], left), (args[1], right)]
            .map(|(arg, at)| self.broadcast(flow, arg, &at.into()));
        let factors = self.helper(inst, Operation::Factors, factors.into());
        (Operation::Chain { vars, position }, vec![factors])
    }

    /// The loops that one row of a scan must be inside.
    pub fn row_needs(&self, inst: Inst, axis: usize) -> VarSet {
        let others = self.positions[inst].iter().enumerate().filter(|(other, _)| *other != axis);
        self.order.needs(others.map(|(_, index)| index.vars()).collect())
    }

    /// The loop in which a scan can run as its user goes, if there is one.
    pub fn scan_loop(&self, inst: Inst, value: &Value, axis: usize) -> Option<Var> {
        let (var, outer) = (self.positions[inst][axis].as_var()?, self.row_needs(inst, axis));
        let whole = self.order.is_loop(var)
            && *self.space().extent(var) == value.shape[axis]
            && !outer.contains(var);
        let inside = match self.order.domain.contains(&var) {
            true => {
                let blocked = self.region.blocking.is_some() && !outer.covers(self.shared);
                !blocked
                    && VarSet::from(&self.order.domain).covers(outer)
                    && self.order.can_lead(outer)
                    && self.order.can_lead(outer | var)
            }
            false => self.order.needs(var.into()).covers(outer),
        };
        (whole && inside).then_some(var)
    }

    fn scan(
        &mut self,
        flow: &Flow,
        inst: Inst,
        reducer: Reducer,
        axis: usize,
    ) -> (Operation, Vec<Inst>) {
        let value = &flow[self.region.insts[inst].value];
        let (at, outer) = (self.positions[inst].clone(), self.row_needs(inst, axis));
        if let Some(var) = self.scan_loop(inst, value, axis) {
            if self.order.domain.contains(&var) {
                self.order.follow(outer, &[var]);
                self.shared = self.shared & outer;
            }
            self.region.scanned = self.region.scanned | var;
            return (Operation::Scan(reducer, var), vec![self.request(flow, value.args[0], at)]);
        }
        let (var, from, row) = self.row(flow, inst, axis);
        self.region.scanned = self.region.scanned | var;
        let operand = self.request(flow, value.args[0], from);
        self.region.insts[row].args =
            vec![self.helper(inst, Operation::Scan(reducer, var), vec![operand])];
        (Operation::Fetch(at[axis].clone()), vec![row])
    }

    /// Takes a pending instance from a private row along `axis`, whose element is pending instead.
    pub fn fetch_from_row(&mut self, flow: &Flow, inst: Inst, axis: usize) {
        let (_, at, row) = self.row(flow, inst, axis);
        let element = self.helper(inst, Operation::Extra(Open::Pending), Vec::new());
        self.positions[element] = at;
        self.region.insts[row].args = vec![element];
        self.define(inst, Operation::Fetch(self.positions[inst][axis].clone()), vec![row]);
        self.pending.insert(self.region.insts[inst].value, vec![element]);
    }

    /// A private array, still without its operand, for the row along `axis` that an instance lies
    /// in. Returns the loop that fills it and the position of that loop's element too.
    fn row(&mut self, flow: &Flow, inst: Inst, axis: usize) -> (Var, At, Inst) {
        let value = &flow[self.region.insts[inst].value];
        let (at, outer, lengths) =
            (self.positions[inst].clone(), self.row_needs(inst, axis), &value.shape[axis..=axis]);
        let mut loops = self.order.inner_loops(&mut self.region.space, outer, lengths, false);
        if loops[0].len() != 1 {
            loops = self.order.new_loops(&mut self.region.space, outer, lengths);
        }
        let (var, length) = (loops[0][0], self.space().bounds.most(&lengths[0]) as usize);
        self.private_bytes += length * held_bytes(value.dtype);
        let length = Capacity::Fixed(length);
        let row = self.helper(
            inst,
            Operation::Fill { vars: vec![var], position: var.into(), length, combine: None },
            Vec::new(),
        );
        (var, [&at[..axis], &[var.into()], &at[axis + 1..]].concat().into(), row)
    }
}
