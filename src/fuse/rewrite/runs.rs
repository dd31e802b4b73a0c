//! Follows over how many of a value's last elements all its operands move evenly, so that one loop
//! can walk them as vectors.

use kfuse_ir::op::{Op, Reduce, View};

use super::Rewriter;
use crate::flow::{Step, Value, ValueId};

/// A run this short fills little of a vector.
const SHORT: f64 = 9.0;
/// A reduction over so many elements can no longer have a row in each lane.
const LONG: f64 = 512.0;

impl Rewriter<'_> {
    /// The typical run of a value whose operands have theirs.
    pub(super) fn run_of(&self, value: &Value) -> f64 {
        let after = |axis: usize| self.bounds.elements(&value.shape[axis..]);
        let operands = value.args.iter().map(|&arg| self.run(arg)).fold(f64::INFINITY, f64::min);
        let Step::Op(op) = &value.step else { return after(0) };
        let most = match op {
            Op::Input(_) | Op::Array(_) | Op::Constant(_) | Op::Size(_) | Op::Arange => after(0),
            Op::Reduce(_)
            | Op::Matmul
            | Op::Scatter(..)
            | Op::Sort(_)
            | Op::Search(_)
            | Op::Segments(..)
            | Op::Nonzero
            | Op::Update(_)
            | Op::Loop(..)
            | Op::Result(_) => after(0),
            Op::Map(_) | Op::View(View::Broadcast) => value
                .args
                .iter()
                .map(|&arg| self.broadcast_run(arg, value))
                .fold(after(0), f64::min),
            Op::View(View::Reshape) => operands,
            Op::View(View::Slice { axis, step: 1, .. }) => operands.min(after(*axis)),
            Op::View(
                View::Slice { axis, .. } | View::Pad { axis, .. } | View::Roll { axis, .. },
            )
            | Op::Concat(axis)
            | Op::Scan(_, axis) => operands.min(after(axis + 1)),
            Op::Gather(_, axis) => {
                let source = value.args[0];
                self.run(source).min(self.bounds.elements(&self.flow[source].shape[axis + 1..]))
            }
            Op::View(View::Transpose(axes)) => {
                let moved = axes.iter().enumerate().rposition(|(place, &axis)| place != axis);
                operands.min(after(moved.map_or(0, |place| place + 1)))
            }
            Op::View(View::Strided { .. } | View::Window { .. }) => 1.0,
        };
        // It is a whole number of axes, and the last one is a loop in any case.
        let mut runs = (0..value.shape.len()).map(after).filter(|&run| run > 1.0);
        let last = runs.clone().next_back().unwrap_or(1.0);
        runs.find(|&run| run <= most).unwrap_or(last)
    }

    fn run(&self, id: ValueId) -> f64 {
        match self.flow.laid_out.contains(&id) {
            true => self.bounds.elements(self.flow[id].shape.iter()),
            false => self.runs[id],
        }
    }

    /// An operand moves evenly along last axes that it has all of, or none of.
    fn broadcast_run(&self, operand: ValueId, value: &Value) -> f64 {
        let own = self.flow[operand].shape.iter().rev().map(|length| !length.is(1));
        let axes = value.shape.iter().rev().zip(own.chain(std::iter::repeat(false)));
        let mut axes = axes.filter(|(length, _)| !length.is(1)).peekable();
        let moves = axes.peek().is_some_and(|axis| axis.1);
        let run = self.bounds.elements(axes.take_while(|axis| axis.1 == moves).map(|axis| axis.0));
        if moves { run.min(self.run(operand)) } else { run }
    }

    /// Whether a reduction would take many short runs one after another. Vectors can take them
    /// together only from memory.
    pub(super) fn is_choppy(&self, reduce: &Reduce, operand: ValueId) -> bool {
        let shape = &self.flow[operand].shape;
        let kept =
            (0..shape.len()).rfind(|axis| !reduce.axes.contains(axis) && !shape[*axis].is(1));
        self.run(operand) < SHORT
            && self.bounds.elements(&shape[kept.map_or(0, |axis| axis + 1)..]) > LONG
    }
}
