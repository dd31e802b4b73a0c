//! The text form of a flow, and the names that values have in every later one.

use kfuse_ir::graph::Body;
use kfuse_ir::math::Exponent;
use kfuse_ir::op::{Gather, MapOp, Op, View};

use super::{Flow, Step, Value, ValueId};
use crate::stage::{indented, list};

/// A flow, with the graph whose names its values go by.
#[derive(Clone, Copy)]
pub(crate) struct Labels<'a> {
    pub flow: &'a Flow,
    pub graph: &'a Body,
}

impl<'a> Labels<'a> {
    /// The user's name for the value, or for what it is a step toward.
    pub fn name(self, id: ValueId) -> &'a str {
        self.flow.name(id, self.graph).unwrap_or("t")
    }

    pub fn is_named(self, id: ValueId) -> bool {
        self.flow.is_named(id, self.graph)
    }

    /// Its number, after its name if it has one of its own.
    pub fn value(self, id: ValueId) -> String {
        let name = if self.is_named(id) { self.name(id) } else { "" };
        format!("{}{id}", name.escape_debug())
    }

    /// An elementwise operation, with what its name in the language leaves out.
    pub fn map_op(op: MapOp) -> String {
        if let MapOp::PowBy(exponent) = op {
            return match exponent {
                Exponent::Whole(power) => format!("pow[{power}]"),
                Exponent::Half => "pow[0.5]".to_owned(),
            };
        }
        op.name().to_owned()
    }

    /// The flow, a line for each value.
    pub fn text(self) -> String {
        let values = self.flow.values.iter().map(|(id, value)| {
            let args = value.args.iter().map(|&arg| self.value(arg));
            let (function, details) = describe(value);
            let (dtype, shape) = (value.dtype, list(value.shape.iter()));
            format!(
                "{}: {dtype}[{shape}] = {function}({})",
                self.value(id),
                list(args.chain(details))
            )
        });
        let outputs = self.flow.outputs.iter().flatten().map(|&id| ("output", id));
        let checks = self.flow.checks.iter().map(|&id| ("check", id));
        let uses = outputs.chain(checks).map(|(word, id)| format!("{word} {}", self.value(id)));
        indented(values.chain(uses))
    }
}

/// The function of a value, and its parameters.
fn describe(value: &Value) -> (String, Option<String>) {
    let function = value.function();
    let (function, details) = match &value.step {
        Step::Op(Op::Map(op)) => return (Labels::map_op(*op), None),
        Step::Op(
            Op::Array(_)
            | Op::Arange
            | Op::Matmul
            | Op::Scatter(..)
            | Op::Sort(_)
            | Op::Segments(..)
            | Op::Nonzero
            | Op::Update(_)
            | Op::Loop(..)
            | Op::Result(_),
        ) => (function, None),
        Step::Op(Op::Search(side)) => (function, Some(side.name().to_owned())),
        Step::Scatter { combine, axis } => {
            (function, Some(format!("axis={axis}, {}", combine.name())))
        }
        Step::Routine(routine) => (function, Some(routine.details())),
        Step::Op(Op::Input(position)) => ("input", Some(position.to_string())),
        Step::Op(Op::Constant(constant)) => ("constant", Some(constant.to_string())),
        Step::Op(Op::Size(dim)) => ("size", Some(dim.to_string())),
        Step::Op(Op::View(view)) => (function, describe_view(view)),
        Step::Op(Op::Gather(Gather::Take | Gather::Along, axis))
        | Step::Op(Op::Concat(axis) | Op::Scan(_, axis)) => {
            (function, Some(format!("axis={axis}")))
        }
        Step::Op(Op::Reduce(reduce)) => (function, Some(format!("axes={:?}", reduce.axes))),
        Step::Blocks { axes, classes, pairs, .. } => {
            let classes = classes.map(|classes| format!(", classes={classes}")).unwrap_or_default();
            let pairs = if *pairs { ", pairs" } else { "" };
            return (format!("{function}_blocks"), Some(format!("axes={axes:?}{classes}{pairs}")));
        }
        Step::Running { axis, .. } => {
            return (format!("{function}_running"), Some(format!("axis={axis}")));
        }
        Step::Pairs { axis, .. } => {
            return (format!("{function}_pairs"), Some(format!("axis={axis}")));
        }
        Step::Product { packed, .. } => (function, packed.then(|| "packed".to_owned())),
    };
    (function.to_owned(), details)
}

fn describe_view(view: &View) -> Option<String> {
    Some(match view {
        View::Reshape | View::Broadcast => return None,
        View::Transpose(axes) => format!("axes={axes:?}"),
        View::Slice { axis, start, step, .. } => format!("axis={axis}, start={start}, step={step}"),
        View::Pad { axis, before, fill, .. } => format!("axis={axis}, before={before}, {fill:?}"),
        View::Roll { axis, shift } => format!("axis={axis}, shift={shift}"),
        View::Window { axis, step, dilation } => {
            format!("axis={axis}, step={step}, dilation={dilation}")
        }
        View::Strided { start, strides } => format!("start={start}, strides={strides:?}"),
    })
}
