//! Softmax and the norms.

use kfuse_ir::{DType, Dim, PadMode, Value, checked_product, keepdims};

use super::reduce::{log_of_sum_of_exp, p_norm};
use super::shape::{reshape, split_axis};
use super::{Operator, many, one};
use crate::call::Call;
use crate::shapes::{along, axes_from, axis, shaped, wide, within};
use crate::stop::{Step, invalid, unsupported};

const LAYER: &[&str] = &["axis", "epsilon", "stash_type"];

pub const OPERATORS: &[Operator] = &[
    many("BatchNormalization", 9, 5, batch).with(&["epsilon", "momentum", "training_mode"]),
    one("GroupNormalization", 18, 3, group).with(&["epsilon", "num_groups", "stash_type"]),
    one("Hardmax", 1, 1, hardmax).with(&["axis"]),
    one("InstanceNormalization", 6, 3, instance).with(&["epsilon"]),
    many("LayerNormalization", 17, 3, layer).with(LAYER),
    one("LogSoftmax", 1, 1, |c| Ok(log_softmax(c.input(0)?, &row_axes(c)?))).with(&["axis"]),
    one("LpNormalization", 1, 1, unit_length).with(&["axis", "p"]),
    one("LRN", 1, 1, local_response).with(&["alpha", "beta", "bias", "size"]),
    one("MeanVarianceNormalization", 9, 1, mean_variance).with(&["axes", "epsilon"]),
    one("RMSNormalization", 23, 2, root_mean_square).with(LAYER),
    one("Softmax", 1, 1, softmax).with(&["axis"]),
];

/// The axes of a softmax. Before opset 13 they are all from the named one on.
fn row_axes(c: &Call) -> Step<Vec<i64>> {
    let x = c.input(0)?;
    Ok(match c.opset < 13 {
        true => axes_from(x, axis(x, c.int("axis", 1)?)?),
        false => vec![axis(x, c.int("axis", -1)?)? as i64],
    })
}

/// ONNX defines it in steps that each round to the input's type.
fn softmax<'g>(c: &Call<'_, 'g>) -> Step<Value<'g>> {
    let (x, axes) = (c.input(0)?, keepdims(&row_axes(c)?[..]));
    if wide(x).dtype() == x.dtype() {
        return Ok(x.softmax(axes));
    }
    let e = wide((x - x.max_or_lowest(axes.clone())).exp());
    let (total, rounded) = (e.sum(axes.clone()), wide(e.sum(axes).astype(x.dtype())));
    // The sum of a long row may be beyond `f16`.
    Ok((e / rounded.isinf().select(total, rounded)).astype(x.dtype()))
}

pub(super) fn log_softmax<'g>(x: Value<'g>, axes: &[i64]) -> Value<'g> {
    let shifted = wide(x) - wide(x).max_or_lowest(keepdims(axes));
    (shifted - log_of_sum_of_exp(shifted, keepdims(axes))).astype(x.dtype())
}

fn hardmax<'g>(c: &Call<'_, 'g>) -> Step<Value<'g>> {
    let (x, axes) = (c.input(0)?, row_axes(c)?);
    let mut row = x.shape().split_off(axes[0] as usize);
    row[axes.len()..].fill(1.into());
    let places = c.g.arange(checked_product(&row)?).reshape(row);
    Ok(x.argmax(keepdims(&axes[..])).equal(places).astype(x.dtype()))
}

/// The first input in the type for its statistics, which is never narrower than its own or `f32`.
fn stashed<'g>(c: &Call<'_, 'g>) -> Step<Value<'g>> {
    let x = wide(c.input(0)?);
    Ok(if stash_type(c)? == DType::F64 { x.astype(DType::F64) } else { x })
}

fn stash_type(c: &Call) -> Step<DType> {
    c.dtype("stash_type", Some(DType::F32))
}

fn epsilon(c: &Call) -> Step<f64> {
    c.float("epsilon", 1e-5)
}

fn layer<'g>(c: &Call<'_, 'g>) -> Step<Vec<Value<'g>>> {
    let (input, x) = (c.input(0)?, stashed(c)?);
    let axes = keepdims(&axes_from(input, axis(input, c.int("axis", -1)?)?)[..]);
    let operand = |value| within(value, &input.shape()).map(|value| value.astype(x.dtype()));
    let (scale, bias) = (operand(c.input(1)?)?, c.optional(2).map(operand).transpose()?);
    let y = x.layer_norm(Some(scale), bias, axes.clone(), epsilon(c)?);
    let (mean, variance) = x.moments(axes);
    let spread = (variance + epsilon(c)?).rsqrt();
    Ok(vec![y.astype(input.dtype()), mean.astype(stash_type(c)?), spread.astype(stash_type(c)?)])
}

fn root_mean_square<'g>(c: &Call<'_, 'g>) -> Step<Value<'g>> {
    let (input, x) = (c.input(0)?, stashed(c)?);
    let axes = axes_from(input, axis(input, c.int("axis", -1)?)?);
    let scale = within(c.input(1)?, &input.shape())?;
    Ok(x.rms_norm(Some(scale.astype(x.dtype())), &axes[..], epsilon(c)?).astype(scale.dtype()))
}

/// An input with one element for each index of axis 1 of `shape`, ready to broadcast with it.
fn per_channel<'g>(
    c: &Call<'_, 'g>,
    position: usize,
    shape: &[Dim],
    dtype: DType,
) -> Step<Value<'g>> {
    let channels = shape.get(1).cloned().unwrap_or(1.into());
    Ok(along(shaped(c.input(position)?, &[channels])?, 1, shape.len()).astype(dtype))
}

/// `x`, of this shape, times the second input plus the third, by channel.
fn affine<'g>(c: &Call<'_, 'g>, x: Value<'g>, shape: &[Dim]) -> Step<Value<'g>> {
    Ok(x * per_channel(c, 1, shape, x.dtype())? + per_channel(c, 2, shape, x.dtype())?)
}

fn batch<'g>(c: &Call<'_, 'g>) -> Step<Vec<Value<'g>>> {
    let input = c.input(0)?;
    let (x, shape) = (wide(input), input.shape());
    let (mean, variance) =
        (per_channel(c, 3, &shape, x.dtype())?, per_channel(c, 4, &shape, x.dtype())?);
    let normal = |mean, variance: Value<'g>| -> Step<Value<'g>> {
        Ok(affine(c, (x - mean) * (variance + epsilon(c)?).rsqrt(), &shape)?.astype(input.dtype()))
    };
    if c.opset < 14 && c.node.outputs.iter().skip(1).any(Option::is_some) {
        return unsupported("training mode before opset 14");
    } else if !c.flag("training_mode", false)? {
        return Ok(vec![normal(mean, variance)?]);
    }
    let others: Vec<i64> = axes_from(input, 0).into_iter().filter(|&axis| axis != 1).collect();
    let (new_mean, new_variance) = x.moments(&others[..]);
    let (momentum, like) = (c.float("momentum", 0.9)?, c.input(3)?);
    let running = |old: Value<'g>, new: Value<'g>| {
        (old * momentum + new * (1.0 - momentum)).reshape(like.shape()).astype(like.dtype())
    };
    Ok(vec![
        normal(new_mean, new_variance)?,
        running(mean, new_mean),
        running(variance, new_variance),
    ])
}

fn instance<'g>(c: &Call<'_, 'g>) -> Step<Value<'g>> {
    let x = c.input(0)?;
    axis(x, 1)?;
    let normal = wide(x).layer_norm(None, None, &axes_from(x, 2)[..], epsilon(c)?);
    Ok(affine(c, normal, &x.shape())?.astype(x.dtype()))
}

fn group<'g>(c: &Call<'_, 'g>) -> Step<Value<'g>> {
    let x = c.input(0)?;
    let (shape, grouped) =
        (x.shape(), split_axis(&x.shape(), axis(x, 1)?, c.count("num_groups")?)?);
    let inner: Vec<i64> = (2..grouped.len() as i64).collect();
    let normal = reshape(stashed(c)?, &grouped)?.layer_norm(None, None, &inner[..], epsilon(c)?);
    // Before opset 21 the scale and the bias have an element for each group.
    let y = match c.opset < 21 {
        true => reshape(affine(c, normal, &grouped)?, &shape)?,
        false => affine(c, reshape(normal, &shape)?, &shape)?,
    };
    Ok(y.astype(x.dtype()))
}

fn unit_length<'g>(c: &Call<'_, 'g>) -> Step<Value<'g>> {
    let (input, axes, p) = (c.input(0)?, keepdims(c.int("axis", -1)?), c.int("p", 2)?);
    if !matches!(p, 1 | 2) {
        return invalid(format!("attribute `p` is {p}, not 1 or 2"));
    }
    // Scaled first, so that no square overflows or vanishes.
    let top = wide(input).abs().max_or_lowest(axes.clone());
    let x = wide(input) / (top.greater(0) & top.isfinite()).select(top, 1);
    Ok(top.equal(0).select(0, x / p_norm(x, axes, p)).astype(input.dtype()))
}

fn local_response<'g>(c: &Call<'_, 'g>) -> Step<Value<'g>> {
    let (input, size) = (c.input(0)?, c.count("size")?);
    let (x, channels) = (wide(input), input.shape().swap_remove(axis(input, 1)?));
    let squares = x.square().pad(1, (size - 1) / 2, size / 2, PadMode::Constant(0.into()));
    let windows = c.g.arange(channels).expand_dims(1) + c.g.arange(size);
    let energy = squares.take(windows, 1).sum(2) * (c.float("alpha", 1e-4)? / size as f64);
    Ok((x / (energy + c.float("bias", 1.0)?).pow(c.float("beta", 0.75)?)).astype(input.dtype()))
}

fn mean_variance<'g>(c: &Call<'_, 'g>) -> Step<Value<'g>> {
    let input = c.input(0)?;
    let axes = match c.ints("axes")?.unwrap_or(&[0, 2, 3]) {
        [] => keepdims(..),
        numbers => keepdims(numbers),
    };
    let x = wide(input);
    let (mean, variance) = x.moments(axes);
    let spread = variance.sqrt() + c.float("epsilon", 1e-9)?;
    Ok(((x - mean) / spread).astype(input.dtype()))
}
