//! Reductions, scans, and pooling over whole images. A result has the type of its input, where kfuse's
//! own sums of integers widen.

use kfuse_ir::{Axes, DType, Dim, PadMode, Value, checked_product, keepdims};

use super::Role::{Data, Deciding};
use super::elementwise::{as_float, divide};
use super::{Operator, one};
use crate::call::Call;
use crate::shapes::{axes, axes_from, axis, fixed, scalar, wide};
use crate::stop::{Step, invalid};

const fn reduction(
    name: &'static str,
    f: for<'g> fn(&Call<'_, 'g>) -> Step<Value<'g>>,
) -> Operator {
    one(name, 1, 2, f).with(&["axes", "keepdims", "noop_with_empty_axes"]).roles(&[Data, Deciding])
}

const ARG: &[&str] = &["axis", "keepdims", "select_last_index"];
const SCAN: &[&str] = &["exclusive", "reverse"];

pub const OPERATORS: &[Operator] = &[
    one("ArgMax", 1, 1, |c| position(c, |x, axes| x.argmax(axes))).with(ARG),
    one("ArgMin", 1, 1, |c| position(c, |x, axes| x.argmin(axes))).with(ARG),
    one("CumProd", 26, 2, |c| scan(c, 1, |x, axis| x.cumulative_prod(axis)))
        .with(SCAN)
        .roles(&[Data, Deciding]),
    one("CumSum", 11, 2, |c| scan(c, 0, |x, axis| x.cumulative_sum(axis)))
        .with(SCAN)
        .roles(&[Data, Deciding]),
    one("GlobalAveragePool", 1, 1, |c| pool(c, |x, axes| x.mean(axes))),
    one("GlobalLpPool", 2, 1, |c| {
        let p = c.int("p", 2)?;
        if p < 1 {
            return invalid(format!("attribute `p` cannot be {p}"));
        }
        pool(c, |x, axes| p_norm(wide(x), axes, p))
    })
    .with(&["p"]),
    one("GlobalMaxPool", 1, 1, |c| pool(c, |x, axes| x.max_or_lowest(axes))),
    one("LogCumSumExp", 29, 1, log_cumulative_sum_exp).with(&["axis"]),
    reduction("ReduceL1", |c| reduce(c, |x, axes, _| x.abs().sum(axes))),
    reduction("ReduceL2", |c| reduce(c, |x, axes, _| p_norm(as_float(x), axes, 2))),
    reduction("ReduceLogSum", |c| reduce(c, |x, axes, _| as_float(x).sum(axes).log())),
    reduction("ReduceLogSumExp", |c| reduce(c, |x, axes, _| as_float(x).logsumexp(axes))),
    reduction("ReduceMax", |c| reduce(c, |x, axes, _| x.max_or_lowest(axes))),
    reduction("ReduceMean", |c| {
        reduce(c, |x, axes, count| {
            let sum = wide(x).sum(axes);
            divide(sum, c.g.constant(count, sum.dtype()))
        })
    }),
    reduction("ReduceMin", |c| reduce(c, |x, axes, _| x.min_or_highest(axes))),
    reduction("ReduceProd", |c| reduce(c, |x, axes, _| x.prod(axes))),
    reduction("ReduceSum", |c| reduce(c, |x, axes, _| x.sum(axes))),
    reduction("ReduceSumSquare", |c| reduce(c, |x, axes, _| wide(x).square().sum(axes))),
];

/// Stands for three nodes of a model, and has the attributes of the sum among them.
pub static LOG_OF_SUM_OF_EXP: Operator =
    reduction("ReduceSum", |c| reduce(c, |x, axes, _| log_of_sum_of_exp(wide(x), axes)));

/// `log(sum(exp(x)))`. The terms that are exactly 1 are counted apart, so that the others keep their
/// digits however small they are.
pub(super) fn log_of_sum_of_exp(x: Value, axes: Axes) -> Value {
    let ones = x.equal(0).astype(x.dtype()).sum(axes.clone());
    let others = x.equal(0).select(0, x.exp()).sum(axes);
    ones.equal(0).select(others.log(), (others + (ones - 1)).log1p())
}

fn kept(c: &Call, numbers: &[i64]) -> Step<Axes> {
    Ok(if c.flag("keepdims", true)? { keepdims(numbers) } else { numbers.into() })
}

/// Applies `f` to the input, the axes and the number of elements along them.
fn reduce<'g>(
    c: &Call<'_, 'g>,
    f: impl FnOnce(Value<'g>, Axes, Dim) -> Value<'g>,
) -> Step<Value<'g>> {
    let (x, mut numbers) = (c.input(0)?, c.numbers("axes", 1)?.unwrap_or_default());
    if numbers.is_empty() && !c.flag("noop_with_empty_axes", false)? {
        numbers = axes_from(x, 0);
    }
    let shape = x.shape();
    let lengths: Vec<Dim> =
        axes(x, &numbers)?.into_iter().map(|axis| shape[axis].clone()).collect();
    Ok(f(x, kept(c, &numbers)?, checked_product(&lengths)?).astype(x.dtype()))
}

fn pool<'g>(c: &Call<'_, 'g>, f: impl FnOnce(Value<'g>, Axes) -> Value<'g>) -> Step<Value<'g>> {
    let x = c.input(0)?;
    axis(x, 1)?;
    Ok(f(x, keepdims(&axes_from(x, 2)[..])).astype(x.dtype()))
}

pub(super) fn p_norm(x: Value, axes: Axes, p: i64) -> Value {
    match p {
        1 => x.abs().sum(axes),
        2 => x.square().sum(axes).sqrt(),
        _ => x.abs().pow(p).sum(axes).pow(1.0 / p as f64),
    }
}

fn position<'g>(c: &Call<'_, 'g>, find: fn(Value<'g>, Axes) -> Value<'g>) -> Step<Value<'g>> {
    let (x, number) = (c.input(0)?, c.int("axis", 0)?);
    let (last, axes) = (&x.shape()[axis(x, number)?] - 1, kept(c, &[number])?);
    Ok(match c.flag("select_last_index", false)? {
        true => c.g.constant(last, DType::I64) - find(x.flip(number), axes),
        false => find(x, axes),
    })
}

/// Each element moved `by` places on along an axis, with `fill` coming in.
fn delayed<'g>(x: Value<'g>, axis: usize, length: &Dim, by: i64, fill: Value<'g>) -> Value<'g> {
    let padded = x.pad(axis as i64, by, 0, PadMode::Constant(fill.into()));
    super::slice::part(padded, axis, 0.into(), length.clone())
}

fn scan<'g>(c: &Call<'_, 'g>, start: i64, f: fn(Value<'g>, i64) -> Value<'g>) -> Step<Value<'g>> {
    let (x, reverse) = (c.input(0)?, c.flag("reverse", false)?);
    scalar(c.input(1)?)?;
    let at = axis(x, fixed(&c.dims(1)?[0])?)?;
    let directed = |x: Value<'g>| if reverse { x.flip(at as i64) } else { x };
    let terms = match c.flag("exclusive", false)? {
        true => delayed(directed(x), at, &x.shape()[at], 1, c.g.constant(start, x.dtype())),
        false => directed(x),
    };
    Ok(directed(f(terms, at as i64).astype(x.dtype())))
}

/// By doubling: no one shift keeps every prefix from overflowing and from vanishing.
fn log_cumulative_sum_exp<'g>(c: &Call<'_, 'g>) -> Step<Value<'g>> {
    let x = c.input(0)?;
    let at = axis(x, c.int("axis", 0)?)?;
    let (length, mut sums) = (fixed(&x.shape()[at])?, wide(x));
    let nothing = c.g.constant(f64::NEG_INFINITY, sums.dtype());
    for reach in (0..).map(|step| 1 << step).take_while(|&reach| reach < length) {
        sums = sums.logaddexp(delayed(sums, at, &length.into(), reach, nothing));
    }
    Ok(sums.astype(x.dtype()))
}
