//! The parameters of the functions that slide a window.

use super::arguments::Arguments;
use super::item::Item;
use crate::{ConvOptions, Dim, Error, PoolOptions, Result, Value};

pub(super) fn sliding_window_view<'g>(a: &mut Arguments<'_, 'g>) -> Result<Value<'g>> {
    let (x, window) = (a.tensor("x")?, a.required("window_shape", |item| item.each(Item::dim))?);
    let axes = a.axis_list()?.unwrap_or_else(|| (0..x.rank() as i64).collect());
    if window.len() != axes.len() {
        return Err(Error::graph(format!(
            "sliding_window_view: the window {window:?} needs a length for each of the axes \
             {axes:?} of {x}"
        )));
    }
    let mut each = |key| match a.keyword(key, |item| item.each(Item::int))?.as_deref() {
        None => Ok(vec![1; axes.len()]),
        Some(&[all]) => Ok(vec![all; axes.len()]),
        Some(given) if given.len() == axes.len() => Ok(given.to_vec()),
        Some(_) => Err(Error::graph(format!(
            "sliding_window_view takes one `{key}`, or one for each axis of the window {window:?}"
        ))),
    };
    let (steps, dilations) = (each("step")?, each("dilation")?);
    (0..axes.len()).try_fold(x, |windows, i| {
        let axis = x.resolve_axis(axes[i]).map_err(|error| error.within(a.function))?;
        Ok(windows.sliding_window_view(&window[i], axis as i64, steps[i], dilations[i]))
    })
}

pub(super) fn conv<'g>(a: &mut Arguments<'_, 'g>) -> Result<Value<'g>> {
    let (x, w) = (a.tensor("x")?, a.required("w weight", Item::operand)?);
    Ok(x.conv(w, &conv_options(a)?))
}

pub(super) fn conv_transpose<'g>(a: &mut Arguments<'_, 'g>) -> Result<Value<'g>> {
    let (x, w) = (a.tensor("x")?, a.required("w weight", Item::operand)?);
    Ok(x.conv_transpose(w, &conv_options(a)?, &numbers(a, "output_padding")?))
}

pub(super) fn max_pool<'g>(a: &mut Arguments<'_, 'g>) -> Result<Value<'g>> {
    Ok(a.tensor("x")?.max_pool(window(a)?, &pool_options(a)?))
}

pub(super) fn avg_pool<'g>(a: &mut Arguments<'_, 'g>) -> Result<Value<'g>> {
    let (x, window, options) = (a.floats()?, window(a)?, pool_options(a)?);
    let count_include_pad = a.keyword("count_include_pad", Item::flag)?.unwrap_or(true);
    Ok(x.avg_pool(window, &PoolOptions { count_include_pad, ..options }))
}

fn conv_options(a: &mut Arguments) -> Result<ConvOptions> {
    Ok(ConvOptions {
        stride: numbers(a, "stride")?,
        padding: padding(a)?,
        dilation: numbers(a, "dilation")?,
        groups: a.keyword("groups", Item::int)?.unwrap_or(1),
    })
}

fn pool_options(a: &mut Arguments) -> Result<PoolOptions> {
    Ok(PoolOptions {
        stride: numbers(a, "stride")?,
        padding: padding(a)?,
        dilation: numbers(a, "dilation")?,
        ceil_mode: a.keyword("ceil_mode", Item::flag)?.unwrap_or(false),
        ..PoolOptions::default()
    })
}

fn window(a: &mut Arguments) -> Result<Vec<Dim>> {
    a.required("window kernel_size", |item| item.each(Item::dim))
}

fn numbers(a: &mut Arguments, key: &'static str) -> Result<Vec<i64>> {
    Ok(a.keyword(key, |item| item.each(Item::int))?.unwrap_or_default())
}

/// One width for all, or for each axis a width or a pair.
fn padding(a: &mut Arguments) -> Result<Vec<[Dim; 2]>> {
    let pair = |item: &Item| match &item.each(Item::dim)?[..] {
        [both] => Ok([both.clone(), both.clone()]),
        [before, after] => Ok([before.clone(), after.clone()]),
        _ => item.unexpected("a width or a pair of widths"),
    };
    Ok(a.keyword("padding", |item| item.each(pair))?.unwrap_or_default())
}
