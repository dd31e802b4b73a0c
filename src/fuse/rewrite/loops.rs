//! Makes a loop a routine, whose operands are in memory.

use std::sync::Arc;

use kfuse_ir::DType;
use kfuse_ir::graph::Body;
use kfuse_ir::loops::Loop;
use kfuse_ir::op::{Op, View};
use kfuse_ir::scalar::Scalar;

use super::Rewriter;
use crate::flow::{LoopCall, LoopOperand, Routine, Step, Value, ValueId};

impl Rewriter<'_> {
    /// The value of each part of the last state. An operand or a part without elements has none.
    pub(super) fn repeat(
        &mut self,
        inner: &Arc<Loop>,
        given: &[Option<ValueId>],
    ) -> Vec<Option<ValueId>> {
        let (ports, mut args) = (inner.body.inputs(), Vec::new());
        let operand = |(&value, port): (&Option<ValueId>, &kfuse_ir::Port)| {
            let Some(mut value) = value else {
                return LoopOperand::Constant(Scalar::from_int(port.dtype(), 0));
            };
            while self.flow[value].step == Step::Op(Op::View(View::Broadcast)) {
                value = self.flow[value].args[0];
            }
            if let Step::Op(Op::Constant(constant)) = self.flow[value].step {
                return LoopOperand::Constant(constant);
            }
            args.push(self.stored(value));
            LoopOperand::Stored(args.len() - 1, self.flow[value].shape.clone())
        };
        let operands = given.iter().zip(ports).map(operand).collect();
        let results = Vec::from_iter((0..inner.carried()).filter(|&part| given[part].is_some()));
        let call = LoopCall { inner: inner.clone(), operands, results: results.clone() };
        let step = Step::Routine(Routine::Loop(call.into()));

        let like = |part: usize| (ports[part].dtype(), ports[part].shape().into());
        // A loop whose state has no elements may still meet a bad index.
        let (dtype, shape) =
            results.first().map_or((DType::Bool, Arc::default()), |&part| like(part));
        let first = self.push(Value { step, args, dtype, shape });
        let mut values = vec![None; Body::of(&inner.body).results.len()];
        for (number, &part) in results.iter().enumerate() {
            let (step, (dtype, shape)) = (Step::Routine(Routine::Result), like(part));
            let value = Value { step, args: vec![first], dtype, shape };
            values[part] = Some(if number == 0 { first } else { self.push(value) });
        }
        values
    }
}
