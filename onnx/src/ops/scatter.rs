//! Operators that write where indices say.

use kfuse_ir::{Combine, DType, Dim, Subscript, Value, checked_product};

use super::Role::{Data, Deciding};
use super::gather::covered;
use super::slice::part;
use super::window::list;
use super::{Operator, one};
use crate::call::Call;
use crate::shapes::{along, axis, fixed, shaped, wide};
use crate::stop::{Step, invalid};

pub const OPERATORS: &[Operator] = &[
    one("Col2Im", 18, 3, col2im)
        .with(&["dilations", "pads", "strides"])
        .roles(&[Data, Deciding, Deciding]),
    one("MaxUnpool", 9, 3, unpool)
        .with(&["kernel_shape", "pads", "strides"])
        .roles(&[Data, Data, Deciding]),
    one("Scatter", 9, 3, elements).with(&["axis"]),
    one("ScatterElements", 11, 3, elements).with(&["axis", "reduction"]),
    one("ScatterND", 11, 3, tuples).with(&["reduction"]),
    one("TensorScatter", 24, 3, cache).with(&["axis", "mode"]),
];

/// A node's scatter, of any values into any target of the same shapes as its own.
type Scatter<'a, 'g> = &'a dyn Fn(Value<'g>, Value<'g>, Combine) -> Value<'g>;

fn elements<'g>(c: &Call<'_, 'g>) -> Step<Value<'g>> {
    let (x, indices) = (c.input(0)?, c.input(1)?);
    let at = axis(x, c.int("axis", 0)?)?;
    let (target, updates) = (covered(x, indices, at)?, shaped(c.alike(2)?, &indices.shape())?);
    let changed = reduced(c, target, updates, &|target, updates, combine| {
        target.scatter_along_axis(indices, updates, at as i64, combine)
    })?;
    if target.shape() == x.shape() {
        return Ok(changed);
    }
    let front = |length| Subscript::Slice { start: None, stop: Some(length), step: 1 };
    Ok(x.update(target.shape().into_iter().map(front), changed))
}

fn tuples<'g>(c: &Call<'_, 'g>) -> Step<Value<'g>> {
    let (x, indices) = (c.input(0)?, c.input(1)?);
    let mut outer = indices.shape();
    let depth = fixed(&outer.remove(axis(indices, -1)?))?;
    if !indices.dtype().is_integer() || !(1..=x.rank() as i64).contains(&depth) {
        return invalid(format!("{indices} cannot index {x}"));
    }
    let updates = shaped(c.alike(2)?, &[&outer, &x.shape()[depth as usize..]].concat())?;
    reduced(c, x, updates, &|target, updates, combine| {
        target.scatter_at((0..depth).map(|column| indices.slice(-1, column)), updates, combine)
    })
}

/// The scatter, with the node's `reduction`.
fn reduced<'g>(
    c: &Call<'_, 'g>,
    x: Value<'g>,
    updates: Value<'g>,
    scatter: Scatter<'_, 'g>,
) -> Step<Value<'g>> {
    let combine = match c.choice("reduction", &["none", "add", "mul", "max", "min", "mean"])? {
        "none" => Combine::Set,
        "add" => Combine::Add,
        "mul" => Combine::Multiply,
        "max" => Combine::Max,
        "min" => Combine::Min,
        _ if x.dtype() == DType::Bool => return invalid(format!("{x} has no mean")),
        _ => return Ok(mean(c, x, updates, scatter).astype(x.dtype())),
    };
    Ok(scatter(x, updates, combine))
}

/// The mean of each element and its updates, even where their sum overflows. Integers round down.
fn mean<'g>(
    c: &Call<'_, 'g>,
    x: Value<'g>,
    updates: Value<'g>,
    scatter: Scatter<'_, 'g>,
) -> Value<'g> {
    const UNIT: i64 = 1 << 32;
    let sum = |of: &dyn Fn(Value<'g>) -> Value<'g>| scatter(of(x), of(updates), Combine::Add);
    let count = sum(&|own| c.g.full(own.shape(), 1, DType::I64));
    if x.dtype().is_float() {
        let count = count.astype(x.dtype().computed());
        let (plain, scaled) = (sum(&wide), sum(&|own| wide(own) / UNIT));
        return plain.isfinite().select(plain / count, scaled / count * UNIT);
    }
    let long = |own: Value<'g>| if own.dtype().bytes() < 8 { own.astype(DType::I64) } else { own };
    let (high, low) = (sum(&|own| long(own).floor_divide(UNIT)), sum(&|own| long(own) % UNIT));
    let count = count.astype(high.dtype());
    high.floor_divide(count) * UNIT + (high % count * UNIT + low).floor_divide(count)
}

/// Writes each sample's new keys or values to a cache, from that sample's own position.
fn cache<'g>(c: &Call<'_, 'g>) -> Step<Value<'g>> {
    let (x, update) = (c.input(0)?, c.alike(1)?);
    let (at, mut shape) = (axis(x, c.int("axis", -2)?)?, x.shape());
    if at == 0 || update.rank() != x.rank() {
        return invalid(format!("{update} cannot be written along axis {at} of the cache {x}"));
    }
    let room = std::mem::replace(&mut shape[at], update.shape().swap_remove(at));
    let steps = along(c.g.arange(&shape[at]), at, x.rank());
    let first = c.optional(2).map(|first| shaped(first, &shape[..1])).transpose()?;
    let places = along(first.unwrap_or(c.g.full([1], 0, DType::I64)), 0, x.rank()) + steps;
    let circular = c.choice("mode", &["linear", "circular"])? == "circular";
    let places = if circular { places % room } else { places };
    Ok(x.scatter_along_axis(places, shaped(update, &shape)?, at as i64, Combine::Set))
}

/// An attribute of `count` numbers, which are by default the least that they may be.
fn listed(c: &Call, name: &str, count: usize, least: i64) -> Step<Vec<i64>> {
    Ok(list(c, name, count, least)?.map_or(vec![least; count], Vec::from))
}

fn unpool<'g>(c: &Call<'_, 'g>) -> Step<Value<'g>> {
    let (x, mut shape) = (c.input(0)?, c.input(0)?.shape());
    if x.rank() < 3 {
        return invalid(format!("{x} needs a batch, channels and a spatial axis"));
    }
    let (indices, count) = (shaped(c.input(1)?, &shape)?, x.rank() - 2);
    let Some(window) = list(c, "kernel_shape", count, 1)? else {
        return invalid("attribute `kernel_shape` is missing");
    };
    let (strides, pads) = (listed(c, "strides", count, 1)?, listed(c, "pads", 2 * count, 0)?);
    for (at, length) in shape[2..].iter_mut().enumerate() {
        *length = (&*length - 1) * strides[at] + (window[at] - pads[at] - pads[count + at]);
    }
    let shape = c.optional(2).map_or(Ok(shape), |_| c.dims(2))?;
    if shape.len() != x.rank() {
        return invalid(format!("the shape {shape:?} must have the rank of {x}"));
    }
    let zeros = c.g.full(&shape[..], 0, x.dtype()).reshape([checked_product(&shape)?]);
    Ok(zeros.scatter(indices, x, 0, Combine::Set).reshape(shape))
}

/// Adds each element of each window to its place in the padded image.
fn col2im<'g>(c: &Call<'_, 'g>) -> Step<Value<'g>> {
    let (x, image, block) = (c.input(0)?, c.dims(1)?, c.dims(2)?);
    let (shape, count) = (x.shape(), image.len());
    if x.rank() != 3 || count == 0 || block.len() != count {
        return invalid(format!("{x} cannot hold blocks of {block:?} from an image of {image:?}"));
    }
    let (strides, dilations) = (listed(c, "strides", count, 1)?, listed(c, "dilations", count, 1)?);
    let pads = listed(c, "pads", 2 * count, 0)?;
    let padded: Vec<Dim> =
        (0..count).map(|at| &image[at] + (pads[at] + pads[count + at])).collect();
    let (area, elements) = (checked_product(&padded)?, fixed(&checked_product(&block)?)?);
    let windows = (0..count).fold(c.g.arange(&area).reshape(&padded[..]), |places, at| {
        places.sliding_window_view(&block[at], at as i64, strides[at], dilations[at])
    });
    let channels = fixed(&shape[1])?;
    if elements < 1 || channels % elements != 0 {
        return invalid(format!("the channels of {x} do not divide into blocks of {block:?}"));
    }
    let places = windows.reshape([-1, elements]).swapaxes(0, 1);
    c.g.fault().map_or(Ok(()), Err)?;
    let (outer, blocks) = ([shape[0].clone(), (channels / elements).into()], places.shape());
    let x = shaped(x, &[shape[0].clone(), shape[1].clone(), blocks[1].clone()])?;
    let columns = wide(x).reshape([&outer[..], &blocks].concat());
    let zeros = c.g.full([&outer[..], &[area]].concat(), 0, columns.dtype());
    let sums =
        zeros.scatter(places, columns, 2, Combine::Add).reshape([&outer[..], &padded].concat());
    let inner = |y, at: usize| part(y, 2 + at, pads[at].into(), &image[at] + pads[at]);
    Ok((0..count).fold(sums, inner).astype(x.dtype()))
}
