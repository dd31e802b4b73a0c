//! Makes a loop a routine, whose operands are in memory.

use std::sync::Arc;

use kfuse_ir::DType;
use kfuse_ir::graph::{Body, Node, NodeId};
use kfuse_ir::loops::Loop;
use kfuse_ir::op::{Op, View};
use kfuse_ir::scalar::Scalar;

use super::Rewriter;
use crate::flow::{LoopCall, LoopOperand, Routine, Step, Value, ValueId};

/// So many repay a copy of a matrix.
const MANY_TRIPS: f64 = 8.0;

impl Rewriter<'_> {
    /// The value of each part of the last state. An operand or a part without elements has none.
    pub(super) fn repeat(
        &mut self,
        inner: &Arc<Loop>,
        given: &[Option<ValueId>],
    ) -> Vec<Option<ValueId>> {
        let (ports, mut args) = (inner.body.inputs(), Vec::new());
        let operand = |(position, (&value, port)): (usize, (&Option<ValueId>, &kfuse_ir::Port))| {
            let Some(mut value) = value else {
                return LoopOperand::Constant(Scalar::from_int(port.dtype(), 0));
            };
            while self.flow[value].step == Step::Op(Op::View(View::Broadcast)) {
                value = self.flow[value].args[0];
            }
            if let Step::Op(Op::Constant(constant)) = self.flow[value].step {
                return LoopOperand::Constant(constant);
            }
            let is_whole = *self.flow[value].shape == *port.shape();
            if is_whole && self.is_read_by_columns(inner, position) {
                let columns = self.transpose(value, &[1, 0]);
                args.push(self.stored(columns));
                return LoopOperand::Transposed(args.len() - 1);
            }
            args.push(self.stored(value));
            LoopOperand::Stored(args.len() - 1, self.flow[value].shape.clone())
        };
        let operands = given.iter().zip(ports).enumerate().map(operand).collect();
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

    /// Whether an operand is a matrix that many trips read down its columns, and only so. In a product
    /// with a vector each lane has a row.
    fn is_read_by_columns(&self, inner: &Loop, position: usize) -> bool {
        let (body, input) = (Body::of(&inner.body), NodeId::from_u32(position as u32));
        let by_columns = |node: &Node| match matches!(node.op, Op::Matmul) {
            true => node.args[1] != input && node.shape[node.shape.len() - 1].is(1),
            false => matches!(node.op, Op::View(View::Transpose(_))),
        };
        let shape = &body.nodes[input].shape;
        let trips = inner.range.as_ref().map_or(MANY_TRIPS, |own| self.bounds.typical(&own.count));
        let pays =
            trips >= MANY_TRIPS && self.bounds.elements(shape.first()) >= self.machine.lanes as f64;
        position >= inner.carried()
            && shape.len() == 2
            && body.nodes.values().filter(|node| node.args.contains(&input)).all(by_columns)
            && self.machine.dice.choose(pays && self.machine.needs_long_runs(), 3)
    }
}
