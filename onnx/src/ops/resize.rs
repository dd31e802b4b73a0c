//! Resizing, one axis after another. Positions are fractions of integers, so that no rounding moves
//! one across an element, and named lengths need no `f64`.

use kfuse_ir::{DType, Dim, Subscript, Value, keepdims};

use super::Role::{Data, Deciding};
use super::elementwise::as_float;
use super::{Operator, one};
use crate::call::Call;
use crate::node::Attribute;
use crate::shapes::{along, axes, axes_from, fixed, shaped};
use crate::stop::{Step, Stop, invalid};

pub const OPERATORS: &[Operator] = &[
    one("Resize", 10, 4, resize)
        .with(&[
            "antialias",
            "axes",
            "coordinate_transformation_mode",
            "cubic_coeff_a",
            "exclude_outside",
            "extrapolation_value",
            "keep_aspect_ratio_policy",
            "mode",
            "nearest_mode",
        ])
        .roles(&[Data, Deciding, Deciding, Deciding]),
    one("Upsample", 7, 2, resize).with(&["mode", "scales"]).roles(&[Data, Deciding]),
];

const TRANSFORMS: &[&str] = &[
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "tf_half_pixel_for_nn",
    "align_corners",
    "asymmetric",
    "tf_crop_and_resize",
];

/// The greatest scale, and the reciprocal of the least. Positions then stay within 64 bits.
const MAX_SCALE: f32 = (1 << 24) as f32;

/// What becomes of one axis.
struct Change<'g> {
    axis: usize,
    from: Dim,
    to: Dim,
    /// A numerator and a denominator.
    scale: [Dim; 2],
    /// Where the region to crop begins and ends, as parts of the axis.
    region: Option<[Value<'g>; 2]>,
}

/// Where each result lies in the input: an index, and a fraction of the way to the next.
struct Places<'g> {
    index: Value<'g>,
    fraction: Value<'g>,
    /// Whether a crop has left the input.
    outside: Option<Value<'g>>,
}

/// `Upsample`, and `Resize` in opset 10, have only scales and one way to place the results.
fn is_early(c: &Call) -> bool {
    c.node.operator == "Upsample" || c.opset < 11
}

fn transform<'a>(c: &Call<'a, '_>) -> Step<&'a str> {
    if is_early(c) {
        Ok("asymmetric")
    } else {
        c.choice("coordinate_transformation_mode", TRANSFORMS)
    }
}

fn resize<'g>(c: &Call<'_, 'g>) -> Step<Value<'g>> {
    let (x, mode) = (c.input(0)?, c.choice("mode", &["nearest", "linear", "cubic"])?);
    let float = if x.dtype().bytes() <= 2 { DType::F32 } else { as_float(x).dtype() };
    let mut changes = changes(c, float)?;
    changes.retain(|a| a.from != a.to || a.scale[0] != a.scale[1] || a.region.is_some());
    let (mut y, mut masks) = (if mode == "nearest" { x } else { x.astype(float) }, Vec::new());
    for change in &changes {
        let places = places(c, change, if mode == "nearest" { DType::F32 } else { float })?;
        masks.extend(places.outside.map(|outside| along(outside, change.axis, x.rank())));
        y = match mode {
            "nearest" => nearest(c, y, change, &places)?,
            _ => interpolate(c, y, change, &places, mode == "cubic")?,
        };
    }
    let filler = c.g.constant(c.float("extrapolation_value", 0.0)?, DType::F32).astype(y.dtype());
    let y = masks.into_iter().fold(y, |y, outside| outside.select(filler, y));
    Ok(if x.dtype().is_float() || mode == "nearest" { y } else { y.round() }.astype(x.dtype()))
}

fn changes<'g>(c: &Call<'_, 'g>, float: DType) -> Step<Vec<Change<'g>>> {
    let x = c.input(0)?;
    let axes = axes(x, &c.ints("axes")?.map_or_else(|| axes_from(x, 0), Vec::from))?;
    let from: Vec<Dim> = axes.iter().map(|&axis| x.shape().swap_remove(axis)).collect();
    // An empty input stands for one that is left out.
    let given = |position| c.optional(position).filter(|list| list.shape() != [Dim::from(0)]);
    let scales = match c.attribute("scales") {
        Some(Attribute::Floats(scales)) if scales.len() == axes.len() => Some(scales.clone()),
        Some(_) => {
            return invalid(format!("attribute `scales` must hold a float for each axis of {x}"));
        }
        None => given(if is_early(c) { 1 } else { 2 })
            .map(|list| floats(list, axes.len()))
            .transpose()?,
    };
    let targets = match (scales, given(3)) {
        (Some(scales), None) => {
            let scaled = |(&scale, from): (&f32, &Dim)| {
                let [up, down] = as_fraction(scale)?;
                Ok(((from * up).floor_div(down), [up.into(), down.into()]))
            };
            scales.iter().zip(&from).map(scaled).collect::<Step<_>>()?
        }
        (None, Some(sizes)) => {
            shaped(sizes, &[axes.len().into()])?;
            sized(c, &from, c.dims(3)?)?
        }
        _ => return invalid("it needs either scales or sizes"),
    };
    let region = match transform(c)? {
        "tf_crop_and_resize" => {
            Some(shaped(c.input(1)?, &[(2 * axes.len()).into()])?.astype(float))
        }
        _ => None,
    };
    let change = |(place, (to, scale)): (usize, (Dim, [Dim; 2]))| {
        let ends = |all: Value<'g>| [place, place + axes.len()].map(|i| all.slice(0, i as i64));
        Change { axis: axes[place], from: from[place].clone(), to, scale, region: region.map(ends) }
    };
    Ok(targets.into_iter().enumerate().map(change).collect())
}

fn floats(list: Value, count: usize) -> Step<Vec<f32>> {
    shaped(list, &[count.into()])?;
    let number = |i| list.slice(0, i as i64).as_number().ok_or(Stop::NeedsSizes);
    (0..count).map(|i| Ok(number(i)?.cast(DType::F64).float() as f32)).collect()
}

/// The first convergent of a scale's continued fraction that rounds to it. So 0.7 is 7/10, and
/// makes 7 elements of 10, as the model's author meant.
fn as_fraction(scale: f32) -> Step<[i64; 2]> {
    if !(1.0 / MAX_SCALE..=MAX_SCALE).contains(&scale) {
        return invalid(format!("a scale must be from 2^-24 to 2^24, and one is {scale}"));
    }
    let (mut top, mut bottom) = ((f64::from(scale) * 2f64.powi(48)) as i128, 1i128 << 48);
    let (mut before, mut last) = ([0, 1], [1, 0]);
    loop {
        let whole = (top / bottom) as i64;
        (before, last) = (last, [0, 1].map(|i| whole * last[i] + before[i]));
        (top, bottom) = (bottom, top % bottom);
        if (last[0] as f64 / last[1] as f64) as f32 == scale {
            return Ok(last);
        }
    }
}

/// The length and the scale of each axis, for these sizes.
fn sized(c: &Call, from: &[Dim], sizes: Vec<Dim>) -> Step<Vec<(Dim, [Dim; 2])>> {
    if sizes.iter().any(|size| size.is_negative() || !size.is_tame()) {
        return invalid(format!("the result cannot have the sizes {sizes:?}"));
    }
    let policy = c.choice("keep_aspect_ratio_policy", &["stretch", "not_larger", "not_smaller"])?;
    if policy == "stretch" {
        return Ok(sizes
            .into_iter()
            .zip(from)
            .map(|(to, from)| (to.clone(), [to, from.clone()]))
            .collect());
    }
    let ratio = |(to, from)| Ok([fixed(to)?, fixed(from)?.max(1)].map(i128::from));
    let mut ratios = sizes.iter().zip(from).map(ratio).collect::<Step<Vec<_>>>()?;
    ratios.sort_by(|a, b| (a[0] * b[1]).cmp(&(b[0] * a[1])));
    let chosen = if policy == "not_larger" { ratios.first() } else { ratios.last() };
    let [up, down] = chosen.copied().unwrap_or([1, 1]);
    let dim = |number: i128| Dim::from(i64::try_from(number).unwrap_or(i64::MAX));
    let target = |from| {
        Ok((dim((2 * up * i128::from(fixed(from)?) + down) / (2 * down)), [dim(up), dim(down)]))
    };
    from.iter().map(target).collect()
}

fn places<'g>(c: &Call<'_, 'g>, change: &Change<'g>, float: DType) -> Step<Places<'g>> {
    let int = |dim: &Dim| c.g.constant(dim.clone(), DType::I64);
    let (i, from, to) = (c.g.arange(&change.to), int(&change.from), int(&change.to));
    let ([up, down], gaps) = (change.scale.each_ref().map(int), (to - 1).maximum(1));
    if let Some([start, end]) = change.region {
        let float = |x: Value<'g>| x.astype(start.dtype());
        let (along, last) = (to.greater(1).select(float(i) / float(gaps), 0.5), float(from - 1));
        // This form is exact at both ends, where a rounding would leave the input.
        let place =
            (start * (1 - along) + end * along).clip(start.minimum(end), start.maximum(end)) * last;
        let (inside, outside) = (place.clip(0, last), place.less(0) | place.greater(last));
        let (index, fraction) = (inside.floor().astype(DType::I64), inside - inside.floor());
        return Ok(Places { index, fraction, outside: Some(outside) });
    }
    let centre = (2 * i + 1) * down;
    let (numerator, denominator) = match transform(c)? {
        "half_pixel" => (centre - up, 2 * up),
        "half_pixel_symmetric" => (centre - to * down + (from - 1) * up, 2 * up),
        "pytorch_half_pixel" => (to.greater(1).select(centre - up, 0), 2 * up),
        "tf_half_pixel_for_nn" => (centre, 2 * up),
        "align_corners" => (i * (from - 1), gaps),
        _ => (i * down, up),
    };
    let fraction = numerator.remainder(denominator).astype(float) / denominator.astype(float);
    Ok(Places { index: numerator.floor_divide(denominator), fraction, outside: None })
}

fn nearest<'g>(
    c: &Call<'_, 'g>,
    x: Value<'g>,
    change: &Change,
    places: &Places<'g>,
) -> Step<Value<'g>> {
    let [up, down] = &change.scale;
    let rounding = match is_early(c) {
        true if (up - down).is_negative() => "ceil",
        true => "floor",
        false => {
            c.choice("nearest_mode", &["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])?
        }
    };
    let repeats = match transform(c)? {
        "asymmetric" | "tf_half_pixel_for_nn" => rounding == "floor",
        transform => transform.contains("half_pixel") && rounding.starts_with("round"),
    };
    // A repeat is a view, where a gather would read and check indices.
    if let Some(count) = up.exact_div(down).filter(|count| repeats && count.as_constant().is_some())
    {
        return Ok(x.repeat(count, change.axis as i64));
    }
    let next = match rounding {
        "round_prefer_floor" => places.fraction.greater(0.5),
        "round_prefer_ceil" => places.fraction.greater_equal(0.5),
        "ceil" => places.fraction.greater(0),
        _ => c.g.constant(false, DType::Bool),
    };
    let index = places.index + next.astype(DType::I64);
    Ok(x.take(index.clip(0, &change.from - 1), change.axis as i64))
}

fn interpolate<'g>(
    c: &Call<'_, 'g>,
    x: Value<'g>,
    change: &Change,
    places: &Places<'g>,
    cubic: bool,
) -> Step<Value<'g>> {
    let (axis, rank, float) = (change.axis, c.input(0)?.rank(), places.fraction.dtype());
    // Against aliasing, the filter widens by as much as the axis shrinks.
    let (mut radius, mut shrink) = (1 + i64::from(cubic), 1.0);
    if c.flag("antialias", false)? {
        let (up, down) = (fixed(&change.scale[0])?, fixed(&change.scale[1])?);
        if 0 < up && up < down {
            (radius, shrink) = ((radius * down + up - 1) / up, up as f64 / down as f64);
        }
    }
    let offsets = c.g.arange(2 * radius) + (1 - radius);
    let (indices, last) = (places.index.expand_dims(1) + offsets, &change.from - 1);
    let distance = ((offsets.astype(float) - places.fraction.expand_dims(1)) * shrink).abs();
    let mut weights = match cubic {
        true => cubic_filter(distance, c.float("cubic_coeff_a", -0.75)?),
        false => (1 - distance).maximum(0),
    };
    let (clamped, excludes) = (indices.clip(0, last), c.flag("exclude_outside", false)?);
    if excludes {
        weights = clamped.equal(indices).select(weights, 0);
    }
    if excludes || shrink < 1.0 {
        let total = weights.sum(keepdims(1));
        weights = weights / total.equal(0).select(1, total);
    }
    let term = |taps: Subscript<'g>| {
        let weights = along(weights.slice(1, taps.clone()), axis, rank);
        x.take(clamped.slice(1, taps), axis as i64) * weights
    };
    // A few taps are separate terms, so that resizing a constant is worked out at import.
    Ok(match radius {
        ..=2 => (1..2 * radius).fold(term(0.into()), |sum, tap| sum + term(tap.into())),
        _ => term((..).into()).sum(axis as i64 + 1),
    })
}

/// Keys's cubic, in factors that are exactly 0 at distances of 1 and 2.
fn cubic_filter(distance: Value, a: f64) -> Value {
    let near = (distance - 1) * (((a + 2.0) * distance - 1) * distance - 1);
    let far = a * (distance - 1) * (distance - 2).square();
    distance.less_equal(1).select(near, distance.less(2).select(far, 0))
}
