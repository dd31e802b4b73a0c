//! Chooses how scatters, segments and the positions of a mask are shared out, so that no two work-items ever meet at an element.

use std::sync::Arc;

use kfuse_ir::op::{Combine, Gather, MapOp, Op, Reduce, Reducer};
use kfuse_ir::scalar::Scalar;
use kfuse_ir::{DType, Dim};

use super::Rewriter;
use super::sort::Ranks;
use crate::flow::{Routine, Step, Value, ValueId};

/// With fewer contributions, more launches cost more than sharing the work saves.
const MANY: f64 = (1 << 16) as f64;
/// The most elements in all copies of a target. They must not need wider indices than the graph does.
const MOST_COPIED: i64 = 1 << 27;

impl Rewriter<'_> {
    /// `args` lacks the operands that have no elements.
    pub(super) fn scatter(&mut self, combine: Combine, axis: usize, args: &[ValueId]) -> ValueId {
        let &[target, indices, values] = args else { return args[0] };
        self.compute_contributions_ahead(target, [indices, values]);
        let (bounds, machine, Value { dtype, shape, .. }) =
            (self.bounds, self.machine, &self.flow[values]);
        let (length, all) = (bounds.typical(&shape[axis]), bounds.elements(shape.iter()));
        let (bins, tasks) = (bounds.typical(&self.flow[target].shape[axis]), all / length);
        let columns = bounds.elements(&shape[axis + 1..]);
        let free = combine.reducer().filter(|reducer| !reducer.is_ordered(*dtype));

        let mut parts = machine.scatter_parts(tasks / columns, columns, length, bins);
        if machine.has_slow_tasks() {
            parts =
                parts.min((MOST_COPIED / bounds.most(&self.flow[target].count()).max(1)) as usize);
        }
        let parts = if free.is_some() && all >= MANY { parts.max(1) } else { 1 };
        let parts = machine.dice.pick(parts, &[1, 3, parts]);
        let is_slow = machine.idles_on_scatter(tasks, parts as f64, length);
        if bounds.has_short_scatters
            && !machine.holds_whole_rows()
            && machine.dice.choose(is_slow, 3)
        {
            return self.by_sorting(combine, axis, [target, indices, values]);
        }
        let Some(reducer) = free.filter(|_| parts > 1 && !shape[axis].is(1)) else {
            return self.in_order(combine, axis, [target, indices, values]);
        };
        let (dtype, shape) = (*dtype, self.flow[target].shape.clone());
        let empty = self.constant(reducer.identity(dtype), &[&[parts.into()], &shape[..]].concat());
        let copies = self.in_order(combine, axis, [empty, indices, values]);
        // Sums and products of integers wrap alike in any width.
        let is_widened = matches!(reducer, Reducer::Sum | Reducer::Prod);
        let wide = if is_widened { DType::I64 } else { dtype };
        let copies = self.unary(MapOp::Cast, copies, wide);
        let reduce = Reduce { reducer, axes: vec![0], keepdims: false, needs_elements: false };
        let total = self.reduction(&reduce, copies, wide, shape);
        let total = self.unary(MapOp::Cast, total, dtype);
        self.binary(reducer.combine(), target, total)
    }

    fn in_order(&mut self, combine: Combine, axis: usize, args: [ValueId; 3]) -> ValueId {
        let start = self.copy(args[0]);
        self.flow.laid_out.insert(start);
        let (step, args) = (Step::Scatter { combine, axis }, vec![start, args[1], args[2]]);
        let scatter = self.push(Value { step, args, ..self.flow[start].clone() });
        self.flow.homes.insert(start, scatter);
        scatter
    }

    /// Sorts the contributions by where they go. Each element of the target then takes in its own.
    fn by_sorting(&mut self, combine: Combine, axis: usize, args: [ValueId; 3]) -> ValueId {
        let [target, indices, values] = args;
        let (Value { dtype, shape, .. }, chooser) =
            (self.flow[target].clone(), self.flow[indices].shape.clone());
        // Along the axes from here on, whole rows move together.
        let rank = (axis + 1..shape.len()).rfind(|&own| !chooser[own].is(1)).unwrap_or(axis) + 1;
        let all = self.op(Op::Arange, &[], DType::I64, [shape[axis].clone()]);
        let checked = self.op(Op::Gather(Gather::Take, 0), &[all, indices], DType::I64, chooser);
        let mut rows = self.constant(Scalar::from_int(DType::I64, 0), &[]);
        for own in 0..rank {
            let length = self.node(Op::Size(shape[own].clone()), Vec::new(), DType::I64, [].into());
            let position = if own == axis { checked } else { self.positions(target, own) };
            let passed = self.binary(MapOp::Mul, rows, length);
            rows = self.binary(MapOp::Add, passed, position);
        }
        let mut each = self.flow[values].shape.to_vec();
        each[rank..].fill(1.into());
        let (count, rows) = (Dim::product(&each), self.broadcast(rows, each.into()));
        let rows = self.reshape(rows, [count.clone()].into());
        let positions = self.positions(rows, 0);
        let pairs = self.paired(rows, positions);
        let order = self.ranked_keys(pairs, 0, &Ranks::all(&count));
        let scatter = Routine::Scatter { combine, width: Dim::product(&shape[rank..]) };
        self.routine(scatter, &[target, values, order], dtype, shape)
    }

    pub(super) fn segments(
        &mut self,
        combine: Combine,
        axis: usize,
        args: &[ValueId],
        shape: Arc<[Dim]>,
    ) -> ValueId {
        let (dtype, length) = (self.flow[args[0]].dtype, self.flow[args[0]].shape[axis].clone());
        let [matrices, width] = [&shape[..axis], &shape[axis + 1..]].map(Dim::product);
        self.routine(Routine::Segments { combine, matrices, length, width }, args, dtype, shape)
    }

    /// Counts the blocks of a mask, so that each knows where its positions go.
    pub(super) fn nonzero(&mut self, args: &[ValueId], shape: &[Dim]) -> ValueId {
        let &[mask] = args else { return self.constant(Scalar::from_int(DType::I64, 0), shape) };
        let block = self.machine.dice.pick(self.machine.mask_block(), &[1, 5, 32, 4096]);
        let blocks = self.flow[mask].count().ceil_div(block as i64);
        let counts = self.routine(Routine::Count { block }, &[mask], DType::I64, [blocks.clone()]);
        let ends = if blocks.is(1) { counts } else { self.scan(Reducer::Sum, counts, 0) };
        self.routine(Routine::Positions { block }, &[mask, ends], DType::I64, shape)
    }
}
