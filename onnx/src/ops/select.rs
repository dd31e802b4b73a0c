//! Operators that choose elements by their values. The data may give the lengths of their results.

use kfuse_ir::{Unique, Value, checked_product};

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
    let others = x.shape().into_iter().enumerate().filter(|&(other, _)| other != at);
    others.map(|(_, length)| fixed(&length)).collect::<Step<Vec<_>>>()?;
    let Unique { values, indices, inverse_indices, counts, .. } =
        x.unique_all(Some(at as i64), true);
    if c.flag("sorted", true)? {
        return Ok(vec![values, indices, inverse_indices, counts]);
    }
    let order = indices.argsort(0, false);
    let inverse = order.argsort(0, false).take(inverse_indices, 0);
    Ok(vec![values.take(order, at as i64), indices.take(order, 0), inverse, counts.take(order, 0)])
}
