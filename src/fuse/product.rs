//! Puts a matrix product in the flow.

use std::sync::Arc;

use kfuse_ir::Dim;
use kfuse_ir::op::{MapOp, Op};

use super::flow::{Step, ValueId};
use super::rewrite::Rewriter;

impl Rewriter<'_> {
    pub fn product(&mut self, left: ValueId, right: ValueId, shape: Arc<[Dim]>) -> ValueId {
        let (axis, dtype) = (self.flow[left].shape.len() - 1, self.flow[left].dtype);
        // One `fma` onto -0 is a multiplication.
        if self.flow[left].shape[axis].is(1) {
            return self.op(Op::Map(MapOp::Mul), &[left, right], dtype, shape);
        }
        self.add(Step::Product { axis }, &[left, right], dtype, shape)
    }
}
