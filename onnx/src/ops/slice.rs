//! Operators that cut an axis or lengthen it.

use kfuse_ir::{Dim, PadMode, Subscript, Value};

use super::Role::{Data, Deciding};
use super::{Operator, many, one};
use crate::call::Call;
use crate::shapes::{axes, axes_from, axis, equate, fixed, scalar};
use crate::stop::{Step, Stop, invalid};

pub const OPERATORS: &[Operator] = &[
    one("CenterCropPad", 18, 2, centre).with(&["axes"]).roles(&[Data, Deciding]),
    one("Pad", 2, 4, pad).with(&["mode", "pads", "value"]).roles(&[Data, Deciding, Data, Deciding]),
    one("Slice", 1, 5, slice)
        .with(&["starts", "ends", "axes"])
        .roles(&[Data, Deciding, Deciding, Deciding, Deciding]),
    many("Split", 2, 2, split).with(&["axis", "num_outputs", "split"]).roles(&[Data, Deciding]),
];

/// What exporters write for "to the end". A named size is taken to be less.
const FAR: u64 = i32::MAX as u64;

/// The elements from `start` up to `stop` along an axis.
pub(super) fn part(x: Value, axis: usize, start: Dim, stop: Dim) -> Value {
    x.slice(axis as i64, Subscript::Slice { start: Some(start), stop: Some(stop), step: 1 })
}

/// The axes that a list of `count` entries is for: those given, or else the first ones.
fn listed_axes(x: Value, given: Option<Vec<i64>>, count: usize) -> Step<Vec<usize>> {
    let axes = axes(x, &given.unwrap_or_else(|| (0..count as i64).collect()))?;
    match axes.len() == count {
        true => Ok(axes),
        false => invalid(format!("it has {} axes, and bounds for {count}", axes.len())),
    }
}

fn slice<'g>(c: &Call<'_, 'g>) -> Step<Value<'g>> {
    let (mut x, shape) = (c.input(0)?, c.input(0)?.shape());
    let (Some(starts), Some(ends)) = (c.list("starts", 1)?, c.list("ends", 2)?) else {
        return invalid("it needs starts and ends");
    };
    let steps = c.numbers("steps", 4)?.unwrap_or_else(|| vec![1; starts.len()]);
    if ends.len() != starts.len() || steps.len() != starts.len() {
        return invalid("its starts, ends and steps must be equally many");
    }
    let axes = listed_axes(x, c.numbers("axes", 3)?, starts.len())?;
    for (((at, start), stop), step) in axes.into_iter().zip(starts).zip(ends).zip(steps) {
        x = slice_axis(c, x, at, &shape[at], [start, stop], step)?;
    }
    Ok(x)
}

fn slice_axis<'g>(
    c: &Call<'_, 'g>,
    x: Value<'g>,
    at: usize,
    length: &Dim,
    [mut start, stop]: [Dim; 2],
    step: i64,
) -> Step<Value<'g>> {
    // Going backward from before the front, ONNX takes the first element and NumPy nothing.
    if step < 0 && start.is_negative() && !start.is(-1) {
        start = fixed(&start)?.max(-fixed(length)?.max(1)).into();
    }
    // The same goes for a start such as `n - 2`, in a call that makes it negative.
    if step < 0 && start.bounds().0 < 0 && !start.is_negative() {
        return Err(Stop::NeedsSizes);
    }
    let named = [&start, &stop, length].iter().any(|dim| dim.as_constant().is_none());
    let far = |bound: Dim| match bound.as_constant() {
        Some(n) if n.unsigned_abs() >= FAR && length.as_constant().is_none() => {
            (n.signum() * i64::MAX).into()
        }
        _ => bound,
    };
    let y = x.slice(
        at as i64,
        Subscript::Slice { start: Some(far(start)), stop: Some(far(stop)), step },
    );
    // ONNX moves a bound inside the axis, and a graph requires it to be there.
    if named && y.shape() != x.shape() {
        c.guards.borrow_mut().push(y);
    }
    Ok(y)
}

fn split<'g>(c: &Call<'_, 'g>) -> Step<Vec<Value<'g>>> {
    let (x, count) = (c.input(0)?, c.node.outputs.len() as i64);
    let at = axis(x, c.int("axis", 0)?)?;
    let total = &x.shape()[at];
    let lengths = match (c.list("split", 1)?, c.optional_int("num_outputs")?) {
        (Some(lengths), _) if !lengths.is_empty() => lengths,
        // The last part is the shorter.
        (_, Some(asked)) if asked == count => {
            let mut lengths = vec![total.ceil_div(count); count as usize - 1];
            lengths.push(total - &(total.ceil_div(count) * (count - 1)));
            lengths
        }
        (_, Some(asked)) => return invalid(format!("it has {count} outputs, not {asked}")),
        (_, None) => match total.exact_div(&count.into()) {
            Some(length) => vec![length; count as usize],
            None => return invalid(format!("{} does not divide by {count}", fixed(total)?)),
        },
    };
    let clash = || format!("{x} does not split into {count} parts of {lengths:?}");
    if lengths.len() as i64 != count || lengths.iter().any(Dim::is_negative) {
        return invalid(clash());
    }
    let (mut parts, mut start) = (Vec::new(), Dim::default());
    for length in &lengths {
        let stop = &start + length;
        parts.push(part(x, at, start, stop.clone()));
        start = stop;
    }
    equate(&start, total, clash).map(|()| parts)
}

/// Adds to both ends of an axis of this length. A negative width cuts.
fn resize<'g>(
    x: Value<'g>,
    at: usize,
    length: &Dim,
    widths: [&Dim; 2],
    mode: &PadMode<'g>,
) -> Step<Value<'g>> {
    let [(cut_before, before), (cut_after, after)] =
        widths.map(|width| match width.is_negative() {
            true => (-width, Dim::default()),
            false => (Dim::default(), width.clone()),
        });
    // A constant goes on first, so that a cut may reach into what the other end adds.
    let constant = matches!(mode, PadMode::Constant(_));
    let stop = (if constant { &before + &after } else { Dim::default() }) + length - cut_after;
    if (&stop - &cut_before).is_negative() {
        return invalid(format!("it cuts more than the {length} elements of axis {at}"));
    }
    let cut = |x| part(x, at, cut_before, stop);
    let add = |x: Value<'g>| x.pad(at as i64, before, after, mode.clone());
    Ok(if constant { cut(add(x)) } else { add(cut(x)) })
}

fn pad<'g>(c: &Call<'_, 'g>) -> Step<Value<'g>> {
    let (mut x, shape) = (c.input(0)?, c.input(0)?.shape());
    let Some(widths) = c.list("pads", 1)? else { return invalid("it has no pads") };
    let axes = axes(x, &c.numbers("axes", 3)?.unwrap_or_else(|| axes_from(x, 0)))?;
    if widths.len() != 2 * axes.len() {
        return invalid(format!(
            "it needs two widths for each of {} axes, not {widths:?}",
            axes.len()
        ));
    }
    let mode = match c.choice("mode", &["constant", "edge", "reflect", "wrap"])? {
        "edge" => PadMode::Edge,
        "reflect" => PadMode::Reflect,
        "wrap" => PadMode::Wrap,
        _ => PadMode::Constant(match c.optional_alike(2)? {
            Some(value) => scalar(value)?.into(),
            None => c.g.constant(c.float("value", 0.0)?, x.dtype()).into(),
        }),
    };
    for (i, &at) in axes.iter().enumerate() {
        x = resize(x, at, &shape[at], [&widths[i], &widths[axes.len() + i]], &mode)?;
    }
    Ok(x)
}

fn centre<'g>(c: &Call<'_, 'g>) -> Step<Value<'g>> {
    let (mut x, shape, wanted) = (c.input(0)?, c.input(0)?.shape(), c.dims(1)?);
    let zeros = PadMode::Constant(c.g.constant(0, x.dtype()).into());
    let given = c.ints("axes")?.map_or_else(|| axes_from(x, 0), <[i64]>::to_vec);
    for (at, length) in listed_axes(x, Some(given), wanted.len())?.into_iter().zip(wanted) {
        let growth = fixed(&(&length - &shape[at]))?;
        let widths = [growth / 2, growth - growth / 2].map(Dim::from);
        x = resize(x, at, &shape[at], widths.each_ref(), &zeros)?;
    }
    Ok(x)
}
