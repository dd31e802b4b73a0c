//! A loop as one kernel runs it, from whole operands in memory to its last state.

use std::sync::Arc;

use kfuse_ir::Dim;
use kfuse_ir::loops::Loop;
use kfuse_ir::scalar::Scalar;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct LoopCall {
    pub inner: Arc<Loop>,
    /// Where each input of its body begins.
    pub operands: Vec<LoopOperand>,
    /// The parts of the state that have elements. The first is the loop's own value, and each other is a
    /// value right after it.
    pub results: Vec<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum LoopOperand {
    /// Every element is this, if there are any.
    Constant(Scalar),
    /// It is broadcast from the operand with this position, taken in this shape.
    Stored(usize, Arc<[Dim]>),
    /// It is a matrix, whose columns are the rows of the operand with this position.
    Transposed(usize),
}
