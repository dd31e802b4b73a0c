//! Applies an operation to short tensors whose elements are dimensions. There is a result only where
//! one expression is right for every value of the sizes.

use super::fold::{elements, evaluate, tensor};
use crate::graph::Node;
use crate::op::{MapOp, Op, View};
use crate::scalar::Scalar;
use crate::{DType, Dim, Result, Tensor, interpreter};

/// A tensor of dimensions, in row-major order.
pub(super) struct List {
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub dims: Vec<Dim>,
}

/// The dimension that converts back to exactly this number.
pub(super) fn from_number(number: Scalar) -> Option<Dim> {
    let whole = number.cast(DType::I64);
    let exact = whole.cast(number.dtype()) == number
        && (number.dtype().is_float() || whole.int() == number.int());
    exact.then(|| Dim::from(whole.int() as i64))
}

/// The elements of `node`, whose own dimensions are numbers.
pub(super) fn apply(node: &Node, args: &[List]) -> Result<Option<Vec<Dim>>> {
    Ok(match &node.op {
        Op::View(_) | Op::Concat(_) => Some(moved(node, args, None)?),
        Op::Gather(..) => {
            let numbers = args[1].dims.iter().map(Dim::as_constant).collect::<Option<Vec<_>>>();
            let indices =
                numbers.map(|numbers| Tensor::new(&args[1].shape, &numbers)).transpose()?;
            indices.map(|indices| moved(node, &args[..1], Some(indices))).transpose()?
        }
        Op::Map(op) => {
            let spread = Node { op: Op::View(View::Broadcast), ..node.clone() };
            let columns = args.chunks(1).map(|arg| moved(&spread, arg, None));
            let columns = columns.collect::<Result<Vec<_>>>()?;
            let row = |i: usize| columns.iter().map(|column| &column[i]).collect::<Vec<_>>();
            (0..columns[0].len()).map(|i| map(*op, node.dtype, args, &row(i))).collect()
        }
        Op::Reduce(reduce) if node.shape.iter().all(|dim| dim.is(1)) => {
            let (op, list) = (reduce.reducer.combine(), &args[0]);
            let combine = |total: Dim, next: &Dim| {
                arithmetic(op, &total, next).filter(|dim| dim.is_tame() && !reduce.reducer.is_arg())
            };
            let (first, rest) = list.dims.split_first().filter(|_| holds_sizes(list.dtype)).unzip();
            first.and_then(|first| Some(vec![rest?.iter().try_fold(first.clone(), combine)?]))
        }
        Op::Input(_)
        | Op::Constant(_)
        | Op::Array(_)
        | Op::Size(_)
        | Op::Arange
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
        | Op::Result(_) => None,
    })
}

/// The result of an operation that only moves elements: the interpreter moves their positions.
fn moved(node: &Node, lists: &[List], indices: Option<Tensor>) -> Result<Vec<Dim>> {
    let (mut all, mut args) = (Vec::<&Dim>::new(), Vec::new());
    for list in lists {
        let positions = (all.len()..).take(list.dims.len());
        let positions = positions.map(|i| Scalar::from_int(DType::I64, i as i128));
        args.push(tensor(DType::I64, &list.shape, positions)?);
        all.extend(&list.dims);
    }
    let args: Vec<&Tensor> = args.iter().chain(&indices).collect();
    let positions = evaluate(&Node { dtype: DType::I64, ..node.clone() }, &args)?;
    Ok(elements(&positions).map(|i| all[i.int() as usize].clone()).collect())
}

/// The integer types in which arithmetic on sizes is taken not to wrap.
fn holds_sizes(dtype: DType) -> bool {
    matches!(dtype, DType::I64 | DType::I32)
}

fn map(op: MapOp, dtype: DType, args: &[List], row: &[&Dim]) -> Option<Dim> {
    let number =
        |(dim, list): (&&Dim, &List)| Some(Scalar::from_int(list.dtype, dim.as_constant()?.into()));
    if let Some(numbers) = row.iter().zip(args).map(number).collect::<Option<Vec<_>>>() {
        return from_number(interpreter::apply(op, dtype, &numbers));
    }
    if let (MapOp::Where, &[condition, yes, no]) = (op, row) {
        Some(if condition.as_constant()? == 1 { yes } else { no }.clone())
    } else if op == MapOp::Cast {
        // Exporters pass the end of a range of floats through a cast.
        (holds_sizes(dtype) || matches!(dtype, DType::F32 | DType::F64)).then(|| row[0].clone())
    } else if holds_sizes(args[0].dtype) {
        arithmetic(op, row[0], row[row.len() - 1]).filter(Dim::is_tame)
    } else {
        None
    }
}

/// An operation of one operand ignores `y`.
fn arithmetic(op: MapOp, x: &Dim, y: &Dim) -> Option<Dim> {
    let (low, high) = (x - y).bounds();
    let truth = |always: bool, never: bool| (always || never).then(|| Dim::from(i64::from(always)));
    let (equal, unequal) = (low == 0 && high == 0, low > 0 || high < 0);
    let divisor = y.as_constant().filter(|&by| by > 0);
    let quotient = || divisor.map(|by| x.floor_div(by)).or_else(|| x.exact_div(y));
    let remainder = || quotient().map(|quotient| x - &(&quotient * y));
    match op {
        MapOp::Neg => Some(-x),
        MapOp::Abs => arithmetic(MapOp::Max, x, &-x),
        MapOp::Add => Some(x + y),
        MapOp::Sub => Some(x - y),
        MapOp::Mul => Some(x * y),
        MapOp::IntDiv => quotient(),
        MapOp::IntRem => remainder(),
        MapOp::Fmod => remainder().filter(|rest| rest.is(0) || x.bounds().0 >= 0),
        MapOp::Max => (low >= 0 || high <= 0).then(|| if low >= 0 { x } else { y }.clone()),
        MapOp::Min => (low >= 0 || high <= 0).then(|| if low >= 0 { y } else { x }.clone()),
        MapOp::Eq => truth(equal, unequal),
        MapOp::Ne => truth(unequal, equal),
        MapOp::Lt => truth(high < 0, low >= 0),
        MapOp::Le => truth(high <= 0, low > 0),
        MapOp::Gt => truth(low > 0, high <= 0),
        MapOp::Ge => truth(low >= 0, high < 0),
        MapOp::Cast
        | MapOp::Bitcast
        | MapOp::RawBits
        | MapOp::Not
        | MapOp::Sqrt
        | MapOp::Floor
        | MapOp::Ceil
        | MapOp::Trunc
        | MapOp::Round
        | MapOp::Div
        | MapOp::IntPow
        | MapOp::And
        | MapOp::Or
        | MapOp::Xor
        | MapOp::Shl
        | MapOp::Shr
        | MapOp::Where
        | MapOp::Fma
        | MapOp::Math(_)
        | MapOp::PowBy(_) => None,
    }
}
