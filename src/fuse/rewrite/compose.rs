//! Short ways to write the values that rewrites are made of.

use std::sync::Arc;

use kfuse_ir::op::{Gather, MapOp, Op, View};
use kfuse_ir::scalar::Scalar;
use kfuse_ir::{DType, Dim, broadcast_shapes};

use super::Rewriter;
use crate::flow::{Routine, Step, Value, ValueId};

impl Rewriter<'_> {
    /// A cast to a value's own type is that value.
    pub(super) fn unary(&mut self, op: MapOp, x: ValueId, dtype: DType) -> ValueId {
        if op == MapOp::Cast && self.flow[x].dtype == dtype { x } else { self.map(op, &[x], dtype) }
    }

    pub(super) fn binary(&mut self, op: MapOp, a: ValueId, b: ValueId) -> ValueId {
        self.map(op, &[a, b], if op.is_comparison() { DType::Bool } else { self.flow[a].dtype })
    }

    pub(super) fn with_number(&mut self, op: MapOp, x: ValueId, number: i128) -> ValueId {
        let number = self.constant(Scalar::from_int(self.flow[x].dtype, number), &[]);
        self.binary(op, x, number)
    }

    pub(super) fn select(&mut self, condition: ValueId, yes: ValueId, no: ValueId) -> ValueId {
        self.map(MapOp::Where, &[condition, yes, no], self.flow[yes].dtype)
    }

    fn map(&mut self, op: MapOp, args: &[ValueId], dtype: DType) -> ValueId {
        let shapes = args.iter().map(|&arg| self.flow[arg].shape.clone());
        let shape = shapes.reduce(|a, b| broadcast_shapes(&a, &b).expect("the operands broadcast"));
        self.op(Op::Map(op), args, dtype, shape.unwrap_or_default())
    }

    /// The shape of a value, with other lengths in the place of an axis.
    pub(super) fn shape_with(&self, id: ValueId, axis: usize, lengths: &[Dim]) -> Arc<[Dim]> {
        let shape = &self.flow[id].shape;
        [&shape[..axis], lengths, &shape[axis + 1..]].concat().into()
    }

    /// 0, 1, 2, ... along an axis, in a shape that broadcasts to the value's.
    pub(super) fn positions(&mut self, id: ValueId, axis: usize) -> ValueId {
        let mut shape = vec![Dim::from(1); self.flow[id].shape.len()];
        shape[axis] = self.flow[id].shape[axis].clone();
        let positions = self.op(Op::Arange, &[], DType::I64, [shape[axis].clone()]);
        self.reshape(positions, shape.into())
    }

    /// So many elements along an axis.
    pub(super) fn slice(&mut self, id: ValueId, axis: usize, start: Dim, count: Dim) -> ValueId {
        let (stop, shape) = (&start + &count, self.shape_with(id, axis, &[count]));
        self.view(View::Slice { axis, start, stop, step: 1, from_end: [false; 2] }, id, shape)
    }

    pub(super) fn flip(&mut self, id: ValueId, axis: usize) -> ValueId {
        let Value { dtype, shape, .. } = self.flow[id].clone();
        let (start, stop) = (&shape[axis] - 1, (-1).into());
        let backward = View::Slice { axis, start, stop, step: -1, from_end: [false; 2] };
        self.op(Op::View(backward), &[id], dtype, shape)
    }

    /// The elements at positions that cannot be out of range, and have the value's other axes.
    pub(super) fn take_along(&mut self, id: ValueId, positions: ValueId, axis: usize) -> ValueId {
        let (dtype, shape) = (self.flow[id].dtype, self.flow[positions].shape.clone());
        let taken = self.op(Op::Gather(Gather::Along, axis), &[id, positions], dtype, shape);
        self.flow.in_range.insert(taken);
        taken
    }

    /// A value in memory that has this one's elements in the same order.
    pub(super) fn stored(&mut self, id: ValueId) -> ValueId {
        let source = self.flow.beneath_reshapes(id);
        let stored = if self.flow[source].is_generated() { self.copy(source) } else { source };
        self.flow.laid_out.insert(stored);
        stored
    }

    /// A copy that is never taken for another.
    pub(super) fn copy(&mut self, id: ValueId) -> ValueId {
        let step = Step::Op(Op::View(View::Reshape));
        self.push(Value { step, args: vec![id], ..self.flow[id].clone() })
    }

    pub(super) fn routine(
        &mut self,
        routine: Routine,
        args: &[ValueId],
        dtype: DType,
        shape: impl Into<Arc<[Dim]>>,
    ) -> ValueId {
        let args: Vec<ValueId> = args.iter().map(|&arg| self.stored(arg)).collect();
        self.add(Step::Routine(routine), &args, dtype, shape)
    }
}
