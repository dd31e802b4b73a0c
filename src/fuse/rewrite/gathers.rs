//! An index out of range is an error even where a later slice drops its element. A kernel checks
//! only the indices that it uses, so the others get a gather of their own.

use cranelift_entity::SecondaryMap;
use kfuse_ir::DType;
use kfuse_ir::op::{Gather, Op, View};

use crate::flow::{Flow, Step, Value, ValueId};

/// As bits, the axes along which some elements of a value may go unused.
/// `None` where the whole value may go unused.
type Gaps = Option<u32>;

pub(super) fn add_checks(flow: &mut Flow) {
    let mut gaps = SecondaryMap::<ValueId, Gaps>::new();
    flow.required().for_each(|id| gaps[id] = Some(0));
    for id in flow.values.keys().rev() {
        let value = flow[id].clone();
        let own = gaps[id];
        let mut used = |arg: ValueId, new: Gaps| {
            gaps[arg] = [gaps[arg], new].into_iter().flatten().min_by_key(|bits| bits.count_ones())
        };
        match value.step {
            Step::Op(Op::Gather(..)) if flow.in_range.contains(&id) => {
                used(value.args[1], own.filter(|bits| *bits == 0))
            }
            // They are computed whole or not at all, and a scatter or a loop may have indices to check.
            Step::Scatter { .. } | Step::Routine(_) => {
                let is_unused = own.is_none();
                let can_fault = matches!(value.step, Step::Scatter { .. })
                    || flow.loop_call(id).is_some_and(|call| call.inner.can_fault());
                if !is_unused || can_fault {
                    value.args.iter().for_each(|&arg| used(arg, Some(0)));
                    flow.checks.extend(is_unused.then_some(id));
                }
            }
            Step::Op(Op::Gather(gather, axis)) => {
                let (source, indices) = (value.args[0], value.args[1]);
                let shape = flow[indices].shape.clone();
                let first = if gather == Gather::Take { axis } else { 0 };
                used(indices, Some(0));
                if own.is_none_or(|bits| narrowed(bits >> first, &flow[indices]) != 0) {
                    let (origin, dtype) = ((flow.origins[id].0, false), DType::I64);
                    let length = [flow[source].shape[axis].clone()].into();
                    let positions = flow.push(
                        Value {
                            step: Step::Op(Op::Arange),
                            args: Vec::new(),
                            dtype,
                            shape: length,
                        },
                        origin,
                    );
                    let step = Step::Op(Op::Gather(Gather::Take, 0));
                    let check = flow
                        .push(Value { step, args: vec![positions, indices], dtype, shape }, origin);
                    flow.checks.push(check);
                }
            }
            Step::Op(Op::Map(_)) => {
                for &arg in &value.args {
                    used(
                        arg,
                        own.map(|bits| {
                            narrowed(
                                bits >> (value.shape.len() - flow[arg].shape.len()),
                                &flow[arg],
                            )
                        }),
                    );
                }
            }
            Step::Op(Op::View(View::Slice { axis, .. })) => {
                used(value.args[0], own.map(|bits| bits | 1 << axis))
            }
            // Windows may leave out elements between them, and after the last.
            Step::Op(Op::View(View::Window { axis, .. })) => {
                let within = 1 << (value.shape.len() - 1);
                used(value.args[0], own.map(|bits| bits & !within | 1 << axis))
            }
            // These use every element of their operands if all of their own are used. A strided view
            // may not, but its operand is an input.
            Step::Op(Op::Input(_) | Op::Constant(_) | Op::Array(_) | Op::Size(_) | Op::Arange)
            | Step::Op(Op::View(View::Reshape | View::Broadcast | View::Transpose(_)))
            | Step::Op(Op::View(View::Pad { .. } | View::Roll { .. } | View::Strided { .. }))
            | Step::Op(
                Op::Concat(_)
                | Op::Reduce(_)
                | Op::Scan(..)
                | Op::Matmul
                | Op::Scatter(..)
                | Op::Sort(_)
                | Op::Search(_)
                | Op::Segments(..)
                | Op::Nonzero
                | Op::Update(_)
                | Op::Loop(..)
                | Op::Result(_),
            )
            | Step::Blocks { .. }
            | Step::Pairs { .. }
            | Step::Running { .. }
            | Step::Product { .. } => {
                value.args.iter().for_each(|&arg| used(arg, own.filter(|bits| *bits == 0)))
            }
        }
    }
}

/// Keeps the bits of the axes that have more than one element.
fn narrowed(bits: u32, value: &Value) -> u32 {
    value
        .shape
        .iter()
        .enumerate()
        .filter(|(_, length)| !length.is(1))
        .map(|(axis, _)| bits & 1 << axis)
        .sum()
}
