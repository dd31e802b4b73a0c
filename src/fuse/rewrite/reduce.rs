//! Chooses the form of a reduction: its type, the order of its axes, and whether it is split.

use std::sync::Arc;

use kfuse_ir::op::{MapOp, Op, Reduce, Reducer};
use kfuse_ir::{DType, Dim};

use super::Rewriter;
use crate::flow::{Step, Value, ValueId};

impl Rewriter<'_> {
    pub(super) fn reduction(
        &mut self,
        reduce: &Reduce,
        operand: ValueId,
        dtype: DType,
        shape: Arc<[Dim]>,
    ) -> ValueId {
        let own = self.flow[operand].shape.clone();
        if let Some(narrow) = self.narrow_terms(reduce, operand) {
            let terms = self.op(Op::Map(MapOp::Cast), &[narrow], DType::I32, own);
            let total = self.reduction(reduce, terms, DType::I32, shape.clone());
            return self.op(Op::Map(MapOp::Cast), &[total], dtype, shape);
        }
        let spreads = self.spreads[self.origin] > 0.75 * self.bounds.elements(own.iter());
        match self.reduce_as_laid(reduce, operand, dtype, spreads) {
            Some(result) => self.reshape(result, shape),
            None => self.reduce(reduce, operand, dtype, shape),
        }
    }

    /// The narrow integers whose sum in 64 bits this is, if it cannot leave 32.
    fn narrow_terms(&self, reduce: &Reduce, operand: ValueId) -> Option<ValueId> {
        let Value { step: Step::Op(Op::Map(MapOp::Cast)), args, dtype, shape } =
            &self.flow[operand]
        else {
            return None;
        };
        let narrow = self.flow[args[0]].dtype;
        let bits = if narrow == DType::Bool { 1 } else { 8 * narrow.bytes() };
        let count = self.bounds.most(&Dim::product(reduce.axes.iter().map(|&axis| &shape[axis])));
        let is_wide_sum =
            reduce.reducer == Reducer::Sum && dtype.is_integer() && dtype.bytes() == 8;
        (is_wide_sum && !narrow.is_float() && bits <= 16 && count < 1 << (31 - bits))
            .then_some(args[0])
    }

    /// A reduction of an operand that lies in the order of its axes.
    pub(super) fn reduce(
        &mut self,
        reduce: &Reduce,
        operand: ValueId,
        dtype: DType,
        shape: Arc<[Dim]>,
    ) -> ValueId {
        if self.machine.needs_long_runs()
            && self.is_large(operand)
            && self.is_choppy(reduce, operand)
        {
            self.lay_out(operand);
        }
        match self.split(reduce, operand) {
            Some(split) => self.reshape(split, shape),
            None => self.op(Op::Reduce(reduce.clone()), &[operand], dtype, shape),
        }
    }
}
