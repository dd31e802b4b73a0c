//! Turns indices that are sums of ranges into index expressions, as those of a sliding window are.
//! A gather by them is then a view, which needs no check.

use kfuse_ir::op::{MapOp, Op, View};
use kfuse_ir::{DType, Dim};

use crate::flow::{Flow, Step, ValueId};
use crate::index::{Index, Space};

/// With these, the search is short and no coefficient overflows.
const DEEPEST: usize = 8;
const LARGEST: i64 = 1 << 30;

/// The element of `indices` at a position, if it is surely within `length`.
pub(super) fn known_index(
    flow: &Flow,
    space: &Space,
    indices: ValueId,
    at: &[Index],
    length: &Dim,
) -> Option<Index> {
    element(flow, space, indices, at, DEEPEST)
        .filter(|index| space.is_natural(index) && space.is_negative(&(index.clone() - length)))
}

/// The position may have more axes than the value, which is then broadcast.
fn element(flow: &Flow, space: &Space, id: ValueId, at: &[Index], depth: usize) -> Option<Index> {
    let (value, depth) = (&flow[id], depth.checked_sub(1)?);
    let Step::Op(op) = &value.step else { return None };
    let own = value.shape.iter().zip(&at[at.len() - value.shape.len()..]);
    let mut at: Vec<Index> =
        own.map(|(length, i)| if length.is(1) { Index::default() } else { i.clone() }).collect();
    let operand = |side: usize, at: &[Index]| element(flow, space, value.args[side], at, depth);
    let index = match op {
        _ if value.dtype != DType::I64 => return None,
        Op::Arange => at.pop()?,
        Op::Constant(number) => {
            i64::try_from(number.int()).ok().filter(|n| (-LARGEST..LARGEST).contains(n))?.into()
        }
        Op::Size(dim) => dim.into(),
        Op::Map(MapOp::Add) => operand(0, &at)? + operand(1, &at)?,
        Op::Map(MapOp::Sub) => operand(0, &at)? - operand(1, &at)?,
        Op::Map(MapOp::Mul) => {
            let (a, b) = (operand(0, &at)?, operand(1, &at)?);
            if let Some(scale) = a.as_dim() { b * scale } else { a * b.as_dim()? }
        }
        Op::View(View::Broadcast) => operand(0, &at)?,
        Op::View(View::Reshape) => {
            let offset = Index::offset(&at, value.shape.iter());
            operand(0, &space.unravel(offset, &flow[value.args[0]].shape))?
        }
        &Op::View(View::Slice { axis, ref start, step, .. }) if step.abs() < LARGEST => {
            at[axis] = at[axis].clone() * step + start;
            operand(0, &at)?
        }
        Op::View(View::Slice { .. } | View::Transpose(_) | View::Strided { .. })
        | Op::View(View::Pad { .. } | View::Roll { .. } | View::Window { .. })
        | Op::Input(_)
        | Op::Array(_)
        | Op::Map(_)
        | Op::Concat(_)
        | Op::Gather(..)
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
        | Op::Result(_) => return None,
    };
    let is_small = |dim: &Dim| {
        dim.is_tame() && dim.as_constant().is_none_or(|n| (-LARGEST..LARGEST).contains(&n))
    };
    (is_small(index.constant()) && index.terms().iter().all(|term| is_small(&term.1)))
        .then_some(index)
}
