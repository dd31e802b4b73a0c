//! Operators that read a shape or give the same elements another.

use kfuse_ir::slice::Bounds;
use kfuse_ir::{DType, Dim, Value, checked_product, infer_length, position};

use super::Role::{Data, Deciding, Pattern};
use super::{ANY, Operator, one};
use crate::call::Call;
use crate::shapes::{axes, axes_from, axis, broadcast, equate, fixed, shaped};
use crate::stop::{Step, Stop, invalid};

const SECOND_DECIDES: &[super::Role] = &[Data, Deciding];

pub const OPERATORS: &[Operator] = &[
    one("Concat", 4, ANY, concat).with(&["axis"]),
    one("DepthToSpace", 1, 1, depth_to_space).with(&["blocksize", "mode"]),
    one("Expand", 8, 2, |c| {
        Ok(c.input(0)?.broadcast_to(broadcast(&c.input(0)?.shape(), &c.dims(1)?)?))
    })
    .roles(SECOND_DECIDES),
    one("Flatten", 1, 1, flatten).with(&["axis"]),
    one("Reshape", 5, 2, reshape_as_asked).with(&["allowzero"]).roles(SECOND_DECIDES),
    one("Shape", 1, 1, shape_of).with(&["start", "end"]).roles(&[Pattern]),
    one("Size", 1, 1, |c| Ok(c.g.constant(checked_product(&c.input(0)?.shape())?, DType::I64)))
        .roles(&[Pattern]),
    one("SpaceToDepth", 1, 1, space_to_depth).with(&["blocksize", "mode"]),
    one("Squeeze", 1, 2, squeeze).with(&["axes"]).roles(SECOND_DECIDES),
    one("Tile", 6, 2, tile).roles(SECOND_DECIDES),
    one("Transpose", 1, 1, transpose).with(&["perm"]),
    one("Unsqueeze", 1, 2, unsqueeze).with(&["axes"]).roles(SECOND_DECIDES),
];

/// `x` under a shape that has no -1.
pub(super) fn reshape<'g>(x: Value<'g>, shape: &[Dim]) -> Step<Value<'g>> {
    let (have, want) = (checked_product(&x.shape())?, checked_product(shape)?);
    // Each call checks a count that was rounded.
    if !(&have - &want).is_rounded() {
        equate(&have, &want, || format!("{x} cannot have the shape {shape:?}"))?;
    }
    Ok(x.reshape(shape))
}

/// The length of each of so many equal parts.
pub(super) fn share(length: &Dim, parts: i64) -> Step<Dim> {
    match length.as_constant() {
        Some(length) if length % parts != 0 => {
            invalid(format!("{length} does not divide by {parts}"))
        }
        _ => Ok(length.floor_div(parts)),
    }
}

/// The shape with one axis made into two, of which the first has length `parts`.
pub(super) fn split_axis(shape: &[Dim], axis: usize, parts: i64) -> Step<Vec<Dim>> {
    Ok([&shape[..axis], &[parts.into(), share(&shape[axis], parts)?], &shape[axis + 1..]].concat())
}

/// The parts end to end, once their other axes are known to agree.
pub(super) fn join<'g>(c: &Call<'_, 'g>, parts: &[Value<'g>], at: usize) -> Step<Value<'g>> {
    let mut shape = parts[0].shape();
    for &part in parts {
        if let (Some(length), Some(own)) = (shape.get_mut(at), part.shape().get(at)) {
            length.clone_from(own);
        }
        shaped(part, &shape)?;
    }
    let mut filled = parts.to_vec();
    filled.retain(|part| part.shape().get(at).is_none_or(|length| !length.is(0)));
    Ok(if filled.is_empty() { parts[0] } else { c.g.concat(&filled, at as i64) })
}

fn concat<'g>(c: &Call<'_, 'g>) -> Step<Value<'g>> {
    join(c, &c.variadic()?, axis(c.input(0)?, c.required_int("axis")?)?)
}

fn flatten<'g>(c: &Call<'_, 'g>) -> Step<Value<'g>> {
    let (x, number) = (c.input(0)?, c.int("axis", 1)?);
    let cut = if number == x.rank() as i64 { x.rank() } else { axis(x, number)? };
    Ok(x.reshape([checked_product(&x.shape()[..cut])?, checked_product(&x.shape()[cut..])?]))
}

fn reshape_as_asked<'g>(c: &Call<'_, 'g>) -> Step<Value<'g>> {
    let (x, asked) = (c.input(0)?, c.dims(1)?);
    let (old, mut shape) = (x.shape(), asked.clone());
    let refuse = || invalid(format!("{x} cannot have the shape {asked:?}"));
    if !c.flag("allowzero", false)? {
        for (axis, dim) in shape.iter_mut().enumerate().filter(|(_, dim)| dim.is(0)) {
            let Some(copied) = old.get(axis) else { return refuse() };
            dim.clone_from(copied);
        }
    }
    match infer_length(&shape, &checked_product(&old)?)? {
        Some(shape) if !shape.iter().any(Dim::is_negative) => reshape(x, &shape),
        None if shape.iter().any(|dim| dim.as_constant().is_none()) => Err(Stop::NeedsSizes),
        _ => refuse(),
    }
}

fn shape_of<'g>(c: &Call<'_, 'g>) -> Step<Value<'g>> {
    let shape = c.input(0)?.shape();
    let [start, stop] =
        [c.optional_int("start")?, c.optional_int("end")?].map(|n| n.map(Dim::from));
    let Bounds { start, stop, .. } = Bounds::new(start, stop, 1, &shape.len().into())?;
    let dims = &shape[fixed(&start)? as usize..fixed(&stop)? as usize];
    let parts: Vec<_> = dims.iter().map(|dim| c.g.full([1], dim.clone(), DType::I64)).collect();
    Ok(if parts.is_empty() { c.g.arange(0) } else { c.g.concat(&parts, 0) })
}

fn squeeze<'g>(c: &Call<'_, 'g>) -> Step<Value<'g>> {
    let (x, mut shape) = (c.input(0)?, c.input(0)?.shape());
    match c.numbers("axes", 1)?.filter(|numbers| !numbers.is_empty()) {
        Some(numbers) => {
            axes(x, &numbers)?.into_iter().for_each(|axis| shape[axis] = 1.into());
            Ok(shaped(x, &shape)?.squeeze(&numbers[..]))
        }
        // Even the rank depends on whether a named size is 1.
        None if shape.iter().any(|dim| dim.as_constant().is_none()) => Err(Stop::NeedsSizes),
        None => {
            shape.retain(|dim| !dim.is(1));
            Ok(x.reshape(shape))
        }
    }
}

fn unsqueeze<'g>(c: &Call<'_, 'g>) -> Step<Value<'g>> {
    let x = c.input(0)?;
    let Some(numbers) = c.numbers("axes", 1)? else { return invalid("it has no axes") };
    let mut is_new = vec![false; x.rank() + numbers.len()];
    for &number in &numbers {
        match position(number, is_new.len()) {
            Some(at) if !is_new[at] => is_new[at] = true,
            _ => return invalid(format!("{x} has no place for a new axis {number}")),
        }
    }
    let mut old = x.shape().into_iter();
    let dims =
        is_new.into_iter().filter_map(|is_new| if is_new { Some(1.into()) } else { old.next() });
    Ok(x.reshape(dims.collect::<Vec<Dim>>()))
}

fn tile<'g>(c: &Call<'_, 'g>) -> Step<Value<'g>> {
    let (x, counts) = (c.input(0)?, c.dims(1)?);
    match counts.len() == x.rank() {
        true => Ok(x.tile(counts)),
        false => invalid(format!("{x} needs a count for each axis, not {counts:?}")),
    }
}

fn transpose<'g>(c: &Call<'_, 'g>) -> Step<Value<'g>> {
    let x = c.input(0)?;
    let reversed: Vec<i64> = axes_from(x, 0).into_iter().rev().collect();
    Ok(x.permute_dims(c.ints("perm")?.unwrap_or(&reversed)))
}

/// The dimensions of a batch of images, the side of a block, and whether the channel is the
/// outermost part of the depth.
fn blocks(c: &Call) -> Step<([Dim; 4], i64, bool)> {
    let x = c.input(0)?;
    let Ok(dims) = x.shape().try_into() else { return invalid(format!("{x} must have four axes")) };
    Ok((dims, c.count("blocksize")?, c.choice("mode", &["DCR", "CRD"])? == "CRD"))
}

fn depth_to_space<'g>(c: &Call<'_, 'g>) -> Step<Value<'g>> {
    let ([n, depth, h, w], side, channel_first) = blocks(c)?;
    let (channels, b) = (share(&share(&depth, side)?, side)?, Dim::from(side));
    let (split, order) = match channel_first {
        true => ([&n, &channels, &b, &b, &h, &w], [0, 1, 4, 2, 5, 3]),
        false => ([&n, &b, &b, &channels, &h, &w], [0, 3, 4, 1, 5, 2]),
    };
    let moved = reshape(c.input(0)?, &split.map(Dim::clone))?.permute_dims(order);
    reshape(moved, &[n, channels, h * side, w * side])
}

fn space_to_depth<'g>(c: &Call<'_, 'g>) -> Step<Value<'g>> {
    let ([n, channels, h, w], side, channel_first) = blocks(c)?;
    let (h, w, b) = (share(&h, side)?, share(&w, side)?, Dim::from(side));
    let order = if channel_first { [0, 1, 3, 5, 2, 4] } else { [0, 3, 5, 1, 2, 4] };
    let moved = reshape(c.input(0)?, &[&n, &channels, &h, &b, &w, &b].map(Dim::clone))?;
    reshape(moved.permute_dims(order), &[n, channels * side * side, h, w])
}
