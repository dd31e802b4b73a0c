//! Checks that rewriting has left a flow which the planner can take.

use kfuse_ir::op::{Op, View};
use rustc_hash::FxHashSet;

use super::{Flow, Routine, Step, Value};
use crate::stage::{Verdict, require};

impl Flow {
    pub fn verify(&self) -> Verdict {
        for (id, value) in self.values.iter() {
            require(value.args.iter().all(|&arg| arg < id), || {
                format!("{id} comes before an operand")
            })?;
            require(!value.shape.iter().any(|length| length.is(0)), || format!("{id} is empty"))?;
            require(self.suits_its_operands(value), || {
                format!("the operands of {id} do not suit `{}`", value.function())
            })?;
        }
        let mut stored = FxHashSet::default();
        self.required().try_for_each(|id| {
            require(!self[id].is_given() && stored.insert(id), || {
                format!("{id} cannot be stored for an output of its own")
            })
        })
    }

    fn suits_its_operands(&self, value: &Value) -> bool {
        let args: Vec<&Value> = value.args.iter().map(|&arg| &self[arg]).collect();
        let has_axes = |arg: &Value| value.folded_axes().iter().all(|&axis| axis < arg.shape.len());
        let same_type = |arg: &&Value| arg.dtype == value.dtype;
        let no_wider = |arg: &&Value| arg.shape.len() <= value.shape.len();
        match &value.step {
            Step::Op(Op::Input(_) | Op::Array(_) | Op::Size(_) | Op::Arange) => args.is_empty(),
            Step::Op(Op::Constant(constant)) => args.is_empty() && constant.dtype() == value.dtype,
            Step::Op(Op::Map(_)) => !args.is_empty() && args.iter().all(no_wider),
            Step::Op(Op::View(view)) => {
                matches!(args[..], [arg] if same_type(&arg) && (*view != View::Broadcast || no_wider(&arg)))
            }
            Step::Op(Op::Concat(axis)) => *axis < value.shape.len() && args.iter().all(same_type),
            Step::Op(Op::Gather(..)) => {
                matches!(args[..], [source, indices] if same_type(&source) && indices.dtype.is_integer())
            }
            Step::Op(Op::Reduce(_) | Op::Scan(..))
            | Step::Blocks { .. }
            | Step::Pairs { .. }
            | Step::Running { .. } => {
                matches!(args[..], [arg] if has_axes(arg))
            }
            Step::Product { .. } => {
                args.len() == 2 && has_axes(args[0]) && args.iter().all(same_type)
            }
            Step::Op(Op::Search(_)) => {
                matches!(args[..], [sorted, values] if sorted.dtype == values.dtype)
            }
            Step::Scatter { axis, .. } => matches!(args[..], [start, indices, values]
                if start.shape == value.shape && same_type(&start) && (same_type(&values) || values.dtype.is_float())
                    && indices.dtype.is_integer() && *axis < values.shape.len()),
            Step::Routine(routine) => !args.is_empty() || matches!(routine, Routine::Loop(_)),
            // These become other steps.
            Step::Op(
                Op::Matmul
                | Op::Scatter(..)
                | Op::Sort(_)
                | Op::Segments(..)
                | Op::Nonzero
                | Op::Update(_)
                | Op::Loop(..)
                | Op::Result(_),
            ) => false,
        }
    }
}
