//! Operators that choose elements by index.

use kfuse_ir::{DType, Subscript, Value, checked_product};

use super::slice::part;
use super::{Operator, one};
use crate::call::Call;
use crate::shapes::{along, axes, axis, equate, fixed, shaped};
use crate::stop::{Step, invalid};

pub const OPERATORS: &[Operator] = &[
    one("Gather", 1, 2, gather).with(&["axis"]),
    one("GatherElements", 11, 2, elements).with(&["axis"]),
    one("GatherND", 11, 2, tuples).with(&["batch_dims"]),
    one("ReverseSequence", 10, 2, reverse).with(&["batch_axis", "time_axis"]),
];

fn gather<'g>(c: &Call<'_, 'g>) -> Step<Value<'g>> {
    let (x, indices) = (c.input(0)?, c.input(1)?);
    let at = axis(x, c.int("axis", 0)?)?;
    match indices.as_number().filter(|index| index.dtype().is_signed()) {
        // One known position is a view, which needs no check as it runs.
        Some(index) => {
            let mut shape = x.shape();
            shape.splice(at..=at, indices.shape());
            Ok(x.slice(at as i64, Subscript::from(index.int() as i64)).reshape(shape))
        }
        None => Ok(x.take(indices, at as i64)),
    }
}

fn elements<'g>(c: &Call<'_, 'g>) -> Step<Value<'g>> {
    let (x, indices) = (c.input(0)?, c.input(1)?);
    let at = axis(x, c.int("axis", 0)?)?;
    Ok(covered(x, indices, at)?.take_along_axis(indices, at as i64))
}

/// The part of `x` that indices along an axis can reach. On its other axes it may be the longer.
pub(super) fn covered<'g>(x: Value<'g>, indices: Value<'g>, at: usize) -> Step<Value<'g>> {
    let mut source = x;
    if x.rank() != indices.rank() {
        return invalid(format!("{x} and {indices} must have one rank"));
    }
    for (other, (have, used)) in x.shape().into_iter().zip(indices.shape()).enumerate() {
        if other != at && (&have - &used).is_negative() {
            return invalid(format!("{indices} is longer than {x} on axis {other}"));
        } else if other != at {
            source = part(source, other, 0.into(), used);
        }
    }
    Ok(source)
}

fn tuples<'g>(c: &Call<'_, 'g>) -> Step<Value<'g>> {
    let (x, indices, batch) = (c.input(0)?, c.input(1)?, c.int("batch_dims", 0)?);
    let (shape, mut outer) = (x.shape(), indices.shape());
    let depth = fixed(&outer.remove(axis(indices, -1)?))?;
    let clash = || format!("{indices} cannot index {x} with {batch} batch axes");
    if !(0..=outer.len() as i64).contains(&batch) || depth < 1 || batch + depth > x.rank() as i64 {
        return invalid(clash());
    }
    let (batch, indexed) = (batch as usize, (batch + depth) as usize);
    shape.iter().zip(&outer).take(batch).try_for_each(|(a, b)| equate(a, b, clash))?;
    let mut offset = None;
    for (at, length) in shape[..indexed].iter().enumerate() {
        let places = c.g.arange(length);
        let index = match at.checked_sub(batch) {
            None => along(places, at, outer.len()),
            // Checks the index against its own axis, and counts it from the front.
            Some(column) => places.take(indices.slice(-1, column as i64), 0),
        };
        offset = Some(offset.map_or(index, |offset: Value| offset * length.clone() + index));
    }
    let rows = x.reshape([&[checked_product(&shape[..indexed])?], &shape[indexed..]].concat());
    Ok(rows.take(offset.expect("an axis is indexed"), 0))
}

fn reverse<'g>(c: &Call<'_, 'g>) -> Step<Value<'g>> {
    let (x, shape) = (c.input(0)?, c.input(0)?.shape());
    let both = axes(x, &[c.int("batch_axis", 1)?, c.int("time_axis", 0)?])?;
    let (batch, time) = (both[0], both[1]);
    let lengths = shaped(c.input(1)?, &shape[batch..=batch])?.astype(DType::I64);
    let lengths = along(lengths, batch, x.rank());
    let steps = along(c.g.arange(&shape[time]), time, x.rank());
    // A negative length, like one that is too long, then gives an index out of range.
    let sources = (steps.less(lengths) | lengths.less(0)).select(lengths - 1 - steps, steps);
    Ok(x.take_along_axis(sources.broadcast_to(shape), time as i64))
}
