//! Convolutions and pools.

use kfuse_ir::limits::MAX_WINDOW_STEP;
use kfuse_ir::scalar::Scalar;
use kfuse_ir::{ConvOptions, DType, Dim, PadMode, PoolOptions, Value, checked_product, keepdims};

use super::reduce::p_norm;
use super::{Operator, many, one};
use crate::call::Call;
use crate::shapes::{along, equate, fixed, shaped, wide};
use crate::stop::{Step, Stop, invalid};

/// The attributes that all of these take, and then an operator's own.
macro_rules! attributes {
    ($($own:literal),*) => {
        &["auto_pad", "dilations", "kernel_shape", "pads", "strides", $($own),*]
    };
}

pub const OPERATORS: &[Operator] = &[
    one("AveragePool", 7, 1, average_pool).with(attributes!["ceil_mode", "count_include_pad"]),
    one("Conv", 1, 3, conv).with(attributes!["group"]),
    one("ConvTranspose", 1, 3, conv_transpose).with(attributes![
        "group",
        "output_padding",
        "output_shape"
    ]),
    one("LpPool", 2, 1, lp_pool).with(attributes!["ceil_mode", "p"]),
    many("MaxPool", 8, 1, max_pool).with(attributes!["ceil_mode", "storage_order"]),
];

/// A node's window, with an entry for each spatial axis.
struct Geometry<'a> {
    lengths: Vec<Dim>,
    window: Vec<Dim>,
    strides: Vec<i64>,
    dilations: Vec<i64>,
    auto_pad: &'a str,
}

impl<'a> Geometry<'a> {
    fn new(c: &Call<'a, '_>, weights: Option<Value>) -> Step<Geometry<'a>> {
        let x = c.input(0)?;
        if x.rank() < 3 {
            return invalid(format!("{x} needs a batch, channels and a spatial axis"));
        }
        let lengths = x.shape().split_off(2);
        let count = lengths.len();
        let stated = list(c, "kernel_shape", count, 1)?;
        let stated: Option<Vec<Dim>> = stated.map(|all| all.iter().map(|&n| n.into()).collect());
        let window = match (weights, stated) {
            (Some(w), _) if w.rank() != x.rank() => {
                return invalid(format!("{x} and its weights {w} must have one rank"));
            }
            (Some(w), Some(stated)) => {
                shaped(w, &[&w.shape()[..2], &stated].concat()).map(|_| stated)?
            }
            (Some(w), None) => w.shape().split_off(2),
            (None, Some(stated)) => stated,
            (None, None) => return invalid("attribute `kernel_shape` is missing"),
        };
        let steps = |name| Step::Ok(list(c, name, count, 1)?.map_or(vec![1; count], Vec::from));
        let (strides, dilations) = (steps("strides")?, steps("dilations")?);
        let auto_pad = c.choice("auto_pad", &["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"])?;
        Ok(Geometry { lengths, window, strides, dilations, auto_pad })
    }

    fn span(&self, axis: usize) -> Dim {
        (&self.window[axis] - 1) * self.dilations[axis] + 1
    }

    fn is_same(&self) -> bool {
        self.auto_pad.starts_with("SAME")
    }

    /// Halves of `total`, of which the greater comes first unless the mode is `SAME_UPPER`.
    fn split(&self, total: &Dim) -> [Dim; 2] {
        let (less, more) = (total.floor_div(2), total - &total.floor_div(2));
        if self.auto_pad == "SAME_UPPER" { [less, more] } else { [more, less] }
    }

    fn stated_padding(&self, c: &Call) -> Step<Vec<[Dim; 2]>> {
        let count = self.lengths.len();
        let pads = list(c, "pads", 2 * count, 0)?.filter(|_| self.auto_pad == "NOTSET");
        let width = |place: usize| Dim::from(pads.map_or(0, |pads| pads[place]));
        Ok((0..count).map(|axis| [width(axis), width(count + axis)]).collect())
    }

    fn padding(&self, c: &Call) -> Step<Vec<[Dim; 2]>> {
        if !self.is_same() {
            return self.stated_padding(c);
        }
        let pair = |axis: usize| {
            let (length, stride, span) = (&self.lengths[axis], self.strides[axis], self.span(axis));
            let total = (length.ceil_div(stride) - 1) * stride + &span - length;
            let total = match total.as_constant() {
                Some(total) => total.max(0).into(),
                None if span.is(1) => 0.into(),
                // A window that covers its stride always reaches the end of the axis.
                None if span.bounds().0.max(1) >= stride => total,
                None => return Err(Stop::NeedsSizes),
            };
            Ok(self.split(&total))
        };
        (0..self.lengths.len()).map(pair).collect()
    }

    fn conv_options(self, padding: Vec<[Dim; 2]>, groups: i64) -> ConvOptions {
        ConvOptions { stride: self.strides, padding, dilation: self.dilations, groups }
    }
}

/// An attribute of `count` numbers, none below `least`.
pub(super) fn list<'a>(
    c: &Call<'a, '_>,
    name: &str,
    count: usize,
    least: i64,
) -> Step<Option<&'a [i64]>> {
    let Some(numbers) = c.ints(name)? else { return Ok(None) };
    if numbers.len() != count {
        let (found, x) = (numbers.len(), c.input(0)?);
        return invalid(format!("attribute `{name}` has {found} entries, and {x} needs {count}"));
    }
    match numbers.iter().find(|number| !(least..=MAX_WINDOW_STEP).contains(number)) {
        Some(number) => invalid(format!("attribute `{name}` cannot hold {number}")),
        None => Ok(Some(numbers)),
    }
}

/// The number of groups, into which the first axis of the weights must divide.
fn groups(c: &Call, w: Value) -> Step<i64> {
    let groups = if c.attribute("group").is_some() { c.count("group")? } else { 1 };
    if w.shape()[0].exact_div(&groups.into()).is_none() {
        fixed(&w.shape()[0])?;
        return invalid(format!("the weights {w} do not divide into {groups} groups"));
    }
    Ok(groups)
}

fn with_bias<'g>(c: &Call<'_, 'g>, y: Value<'g>, channels: Dim) -> Step<Value<'g>> {
    let x = c.input(0)?;
    let bias = c.optional_alike(2)?.map(|bias| shaped(bias, &[channels])).transpose()?;
    Ok(bias.map_or(y, |bias| y + along(wide(bias), 1, x.rank())).astype(x.dtype()))
}

fn conv<'g>(c: &Call<'_, 'g>) -> Step<Value<'g>> {
    let (x, w) = (c.input(0)?, c.alike(1)?);
    let (geometry, groups) = (Geometry::new(c, Some(w))?, groups(c, w)?);
    let wanted = &w.shape()[1] * groups;
    equate(&x.shape()[1], &wanted, || {
        format!("{x} must have {wanted} channels for the weights {w}, with `group` {groups}")
    })?;
    let padding = geometry.padding(c)?;
    let y = wide(x).conv(wide(w), &geometry.conv_options(padding, groups));
    with_bias(c, y, w.shape().swap_remove(0))
}

fn conv_transpose<'g>(c: &Call<'_, 'g>) -> Step<Value<'g>> {
    let (x, w) = (c.input(0)?, c.alike(1)?);
    let (geometry, groups) = (Geometry::new(c, Some(w))?, groups(c, w)?);
    let (wanted, count) = (&w.shape()[0], geometry.lengths.len());
    equate(&x.shape()[1], wanted, || {
        format!("{x} must have {wanted} channels for the weights {w}")
    })?;
    geometry.window.iter().try_for_each(|length| fixed(length).map(drop))?;
    let mut extra = list(c, "output_padding", count, 0)?.map_or(vec![0; count], Vec::from);
    // Some exporters list the batch and the channels too.
    let listed =
        if c.ints("output_shape")?.is_some_and(|all| all.len() == x.rank()) { 2 } else { 0 };
    let shape = list(c, "output_shape", listed + count, 0)?.map(|all| &all[listed..]);
    let (mut padding, mut leading) = (geometry.stated_padding(c)?, vec![0; count]);
    for axis in (0..count).filter(|_| shape.is_some() || geometry.is_same()) {
        let (length, stride) = (&geometry.lengths[axis], geometry.strides[axis]);
        let wanted = shape.map_or(length * stride, |shape| shape[axis].into());
        let total = (length - 1) * stride + extra[axis] + geometry.span(axis) - wanted;
        // A result that is longer than the windows reach has zeros after them.
        let [before, after] = geometry.split(&total);
        let (before, after) = (fixed(&before)?, fixed(&after)?);
        (leading[axis], extra[axis]) = ((-before).max(0), extra[axis].saturating_sub(after.min(0)));
        padding[axis] = [before.max(0).into(), after.max(0).into()];
    }
    let y = wide(x).conv_transpose(wide(w), &geometry.conv_options(padding, groups), &extra);
    let y = (2..)
        .zip(leading)
        .fold(y, |y, (axis, width)| y.pad(axis, width, 0, PadMode::Constant(0.into())));
    with_bias(c, y, &w.shape()[1] * groups)
}

fn pool_options(c: &Call) -> Step<(Vec<Dim>, PoolOptions)> {
    let geometry = Geometry::new(c, None)?;
    let options = PoolOptions {
        padding: geometry.padding(c)?,
        // With `auto_pad`, ONNX's formulas give one count for both roundings.
        ceil_mode: c.flag("ceil_mode", false)? && geometry.auto_pad == "NOTSET",
        count_include_pad: c.flag("count_include_pad", false)?,
        stride: geometry.strides,
        dilation: geometry.dilations,
    };
    Ok((geometry.window, options))
}

fn average_pool<'g>(c: &Call<'_, 'g>) -> Step<Value<'g>> {
    let (x, (window, options)) = (c.input(0)?, pool_options(c)?);
    // ONNX's conformance test, which is dilated, counts what `ceil_mode` overhangs as padding.
    // PyTorch, which has no dilation, does not, and the models that it exports rely on that.
    if options.count_include_pad && x.dtype().is_float() && options.dilation.iter().any(|&n| n > 1)
    {
        let zero = c.g.constant(0, x.dtype().computed());
        let y = wide(x).pool("AveragePool", window, &options, zero, |x, axes| x.mean(axes));
        return Ok(y.astype(x.dtype()));
    }
    Ok(x.avg_pool(window, &options))
}

fn lp_pool<'g>(c: &Call<'_, 'g>) -> Step<Value<'g>> {
    let (x, (window, options)) = (c.input(0)?, pool_options(c)?);
    let p = if c.attribute("p").is_some() { c.count("p")? } else { 2 };
    let zero = c.g.constant(0, x.dtype().computed());
    let y = wide(x).pool("LpPool", window, &options, zero, |x, axes| p_norm(x, axes.into(), p));
    Ok(y.astype(x.dtype()))
}

fn max_pool<'g>(c: &Call<'_, 'g>) -> Step<Vec<Value<'g>>> {
    let (x, (window, options)) = (c.input(0)?, pool_options(c)?);
    let y = x.max_pool(&window[..], &options);
    if c.node.outputs.get(1).copied().flatten().is_none() {
        return Ok(vec![y]);
    }
    // The least position of a greatest element. Padding may equal that, and has no position.
    let shape = x.shape();
    let positions = c.g.arange(checked_product(&shape)?).reshape(&shape[..]);
    let (lowest, nowhere) = (Scalar::lowest(x.dtype()), c.g.constant(i64::MAX, DType::I64));
    let first = x.pool("MaxPool", &window[..], &options, c.g.scalar(lowest), |values, axes| {
        let chosen = values.equal(values.max(keepdims(axes))) | values.not_equal(values);
        positions.pool("MaxPool", &window[..], &options, nowhere, |positions, axes| {
            chosen.select(positions, nowhere).min(axes)
        })
    });
    Ok(vec![
        y,
        if c.flag("storage_order", false)? { column_major(c, first, &shape[2..]) } else { first },
    ])
}

/// The same positions, had each image its first axis innermost.
fn column_major<'g>(c: &Call<'_, 'g>, positions: Value<'g>, lengths: &[Dim]) -> Value<'g> {
    let (mut image, mut within) = (positions, c.g.constant(0, DType::I64));
    for length in lengths.iter().rev() {
        let length = c.g.constant(length.clone(), DType::I64);
        (image, within) = (image.floor_divide(length), within * length + image.remainder(length));
    }
    image * Dim::product(lengths) + within
}
