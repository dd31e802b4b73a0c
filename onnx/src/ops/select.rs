//! Operators that choose elements by their values. The data may give the lengths of their results.

use kfuse_ir::{Combine, DType, Dim, PadMode, Value, checked_product};

use super::{Operator, many, one};
use crate::call::Call;
use crate::shapes::{axis, fixed, scalar};
use crate::stop::{Step, invalid};

pub const OPERATORS: &[Operator] = &[
    one("Compress", 9, 2, compress).with(&["axis"]),
    one("NonZero", 9, 1, nonzero),
    many("TopK", 1, 2, top_k).with(&["axis", "k", "largest", "sorted"]),
    many("Unique", 11, 1, unique).with(&["axis", "sorted"]),
];

pub fn finds_lengths(operator: &Operator) -> bool {
    OPERATORS.iter().any(|own| own.name == operator.name)
}

/// The first input and its axis. With no `axis`, that is the input flattened.
fn axis_or_flat<'g>(c: &Call<'_, 'g>) -> Step<(Value<'g>, usize)> {
    let x = c.input(0)?;
    Ok(match c.optional_int("axis")? {
        Some(number) => (x, axis(x, number)?),
        None => (x.reshape([checked_product(&x.shape())?]), 0),
    })
}

fn compress<'g>(c: &Call<'_, 'g>) -> Step<Value<'g>> {
    let (x, at) = axis_or_flat(c)?;
    Ok(x.compress(c.input(1)?, at as i64))
}

fn nonzero<'g>(c: &Call<'_, 'g>) -> Step<Value<'g>> {
    let x = c.input(0)?;
    Ok(if x.rank() == 0 { x.argwhere().swapaxes(0, 1) } else { x.nonzero() })
}

fn top_k<'g>(c: &Call<'_, 'g>) -> Step<Vec<Value<'g>>> {
    let k = match c.optional_int("k")? {
        Some(k) if c.optional(1).is_some() => return invalid(format!("it has a `k` of {k} twice")),
        Some(k) => k.into(),
        None => scalar(c.input(1)?)?.as_size(),
    };
    Ok(<[_; 2]>::from(c.input(0)?.top_k(k, c.int("axis", -1)?, c.flag("largest", true)?)).into())
}

fn unique<'g>(c: &Call<'_, 'g>) -> Step<Vec<Value<'g>>> {
    let (x, at) = axis_or_flat(c)?;
    c.g.fault().map_or(Ok(()), Err)?;
    let mut others = x.shape();
    let (length, width) = (others.remove(at), fixed(&checked_product(&others)?)?);
    let rows = x.moveaxis(at as i64, 0).reshape([length.clone(), width.into()]);
    let mut inverse = row_ranks(c, rows, &length, width);
    let count = (inverse + 1).pad(0, 1, 0, PadMode::Constant(0.into())).max(..).as_size();
    let filled = |value: Dim| c.g.constant(value, DType::I64).broadcast_to([count.clone()]);
    let mut first = filled(length.clone()).scatter(inverse, c.g.arange(length), 0, Combine::Min);
    if !c.flag("sorted", true)? {
        let order = first.argsort(0, false);
        let places = filled(0.into()).scatter(order, c.g.arange(&count), 0, Combine::Set);
        (first, inverse) = (first.take(order, 0), places.take(inverse, 0));
    }
    let counts = filled(0.into()).scatter(inverse, 1, 0, Combine::Add);
    Ok(vec![x.take(first, at as i64), first, inverse, counts])
}

/// For each row of a matrix, how many different rows come before it in a dictionary's order.
///
/// Two ranks make one key, so each round of sorts halves the columns.
fn row_ranks<'g>(c: &Call<'_, 'g>, rows: Value<'g>, length: &Dim, mut width: i64) -> Value<'g> {
    if width == 0 {
        return c.g.full([length.clone()], 0, DType::I64);
    }
    let mut ranks = column_ranks(c, rows, length);
    while width > 1 {
        let even = ranks.pad(1, 0, width % 2, PadMode::Constant(0.into()));
        width = width / 2 + width % 2;
        let pairs = even.reshape([length.clone(), width.into(), 2.into()]);
        ranks = column_ranks(c, pairs.slice(2, 0) * length.clone() + pairs.slice(2, 1), length);
    }
    ranks.squeeze(1)
}

/// For each element, how many different ones of its column are less. All NaNs count as one.
fn column_ranks<'g>(c: &Call<'_, 'g>, x: Value<'g>, length: &Dim) -> Value<'g> {
    let order = x.argsort(0, false);
    let sorted = x.take_along_axis(order, 0);
    let before = sorted.roll(1, 0);
    // Only a NaN follows a NaN.
    let is_new = sorted.not_equal(before) & before.equal(before);
    let ranks = (is_new & c.g.arange(length).expand_dims(1).greater(0)).cumulative_sum(0);
    c.g.full(x.shape(), 0, DType::I64).scatter_along_axis(order, ranks, 0, Combine::Set)
}
