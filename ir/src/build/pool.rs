//! Pools: reductions over sliding windows on the last axes.

use super::elementwise::Takes;
use super::window::{Slide, per_axis};
use super::{PadMode, Value};
use crate::scalar::Scalar;
use crate::{Dim, Error, IntoShape, Result, checked_product};

/// The options of [`Value::max_pool`] and [`Value::avg_pool`]. Each list has one entry for each
/// spatial axis, or one for all, or none for the default.
#[derive(Clone, Debug)]
pub struct PoolOptions {
    /// The distance between windows. By default the window's length.
    pub stride: Vec<i64>,
    /// The positions before and after, which hold no element.
    pub padding: Vec<[Dim; 2]>,
    /// The distance between the elements of a window. By default 1.
    pub dilation: Vec<i64>,
    /// Whether a last window may overhang the padding, if it begins before the input ends.
    pub ceil_mode: bool,
    /// Whether an average counts the padding as zeros, which it does by default.
    pub count_include_pad: bool,
}

impl Default for PoolOptions {
    fn default() -> Self {
        PoolOptions {
            stride: Vec::new(),
            padding: Vec::new(),
            dilation: Vec::new(),
            ceil_mode: false,
            count_include_pad: true,
        }
    }
}

impl<'g> Value<'g> {
    /// The greatest element of each window of `[batch, channels, lengths...]`, or NaN if it has one.
    /// `window` has a length for each spatial axis, or one for all.
    pub fn max_pool(self, window: impl IntoShape, options: &PoolOptions) -> Value<'g> {
        let lowest = self.builder.scalar(Scalar::lowest(self.dtype()));
        self.pool("max_pool", window, options, lowest, |windows, axes| windows.max(axes))
    }

    /// The sum of each window divided by its count, for windows as in [`max_pool`](Value::max_pool).
    pub fn avg_pool(self, window: impl IntoShape, options: &PoolOptions) -> Value<'g> {
        self.attempt(|| {
            Takes::Floats.check("avg_pool", self)?;
            let pool = Pool::new("avg_pool", self, window.into_shape(), options)?;
            let wide = self.astype(self.dtype().computed());
            let total = pool.reduce(wide, wide.number(0.0), |windows, axes| windows.sum(axes));
            Ok((total / pool.counts(wide, options.count_include_pad)?).astype(self.dtype()))
        })
    }

    /// Any other pool. `reduce` gets the windows, padded with `fill`, and the axes within one.
    #[doc(hidden)]
    pub fn pool(
        self,
        function: &str,
        window: impl IntoShape,
        options: &PoolOptions,
        fill: Value<'g>,
        reduce: impl FnOnce(Value<'g>, &[i64]) -> Value<'g>,
    ) -> Value<'g> {
        self.attempt(|| {
            Ok(Pool::new(function, self, window.into_shape(), options)?.reduce(self, fill, reduce))
        })
    }
}

struct Pool {
    /// The first spatial axis.
    first: usize,
    /// Their padding includes the overhang.
    slides: Vec<Slide>,
    /// How far past the padding `ceil_mode` lets a window reach on each axis.
    overhangs: Vec<i64>,
}

impl Pool {
    fn new(function: &str, x: Value, window: Vec<Dim>, options: &PoolOptions) -> Result<Pool> {
        Pool::checked(x, &window, options)
            .map_err(|error| error.within(&format!("{function} of {x} by a window {window:?}")))
    }

    fn checked(x: Value, window: &[Dim], options: &PoolOptions) -> Result<Pool> {
        let spatial = if window.len() == 1 { x.rank().max(3) - 2 } else { window.len() };
        if spatial == 0 || ![spatial + 1, spatial + 2].contains(&x.rank()) {
            return Err(Error::graph(
                "the input needs a batch, which is optional, channels, and the window's axes",
            ));
        }
        let window = per_axis("window", window, Dim::default(), spatial)?;
        let stride = match &options.stride[..] {
            [] => window.iter().map(Dim::as_constant).collect(),
            given => Some(given.to_vec()),
        };
        let stride = stride.ok_or_else(|| Error::graph("a window of named size needs a stride"))?;
        let mut slides = Slide::each(&window, &stride, &options.padding, &options.dilation)?;
        let (first, mut overhangs) = (x.rank() - spatial, Vec::new());
        for (axis, slide) in (first..).zip(&mut slides) {
            let length = &x.dims()[axis];
            let overhang = if options.ceil_mode { overhang(slide, length)? } else { 0 };
            let mut longer = slide.clone();
            longer.padding[1] = &longer.padding[1] + overhang;
            // The error shows the padding that was asked for.
            longer.check_fit(length, axis).or_else(|_| slide.check_fit(length, axis))?;
            *slide = longer;
            overhangs.push(overhang);
        }
        Ok(Pool { first, slides, overhangs })
    }

    fn reduce<'g>(
        &self,
        x: Value<'g>,
        fill: Value<'g>,
        reduce: impl FnOnce(Value<'g>, &[i64]) -> Value<'g>,
    ) -> Value<'g> {
        let windows = x.windows(self.first, &self.slides, fill);
        reduce(windows, &(x.rank() as i64..windows.rank() as i64).collect::<Vec<_>>())
    }

    /// How many elements each window of `x` has, as a product of one count for each axis.
    fn counts<'g>(&self, x: Value<'g>, with_padding: bool) -> Result<Value<'g>> {
        let (mut whole, mut partial) = (Vec::new(), Vec::new());
        for (place, (slide, &overhang)) in self.slides.iter().zip(&self.overhangs).enumerate() {
            let (mut length, mut slide) = (x.dims()[self.first + place].clone(), slide.clone());
            if with_padding {
                length = length + &slide.padding[0] + &slide.padding[1] - overhang;
                slide.padding = [0.into(), overhang.into()];
            }
            if slide.padding.iter().all(|width| width.is(0)) {
                whole.push(slide.length);
                continue;
            }
            let mut shape = vec![Dim::from(1); self.slides.len() - place];
            shape[0] = slide.count(&length);
            let [before, after] = &slide.padding;
            let ones = x.number(1.0).broadcast_to([length]);
            let present = ones.pad(0, before, after, PadMode::Constant(x.number(0.0).into()));
            let windows = present.sliding_window_view(&slide.length, 0, slide.step, slide.dilation);
            partial.push(windows.sum(1).reshape(shape));
        }
        let whole = checked_product(&whole)?;
        let factor = (!whole.is(1)).then(|| x.builder.constant(whole, x.dtype()));
        Ok(factor.into_iter().chain(partial).reduce(|a, b| a * b).unwrap_or(x.number(1.0)))
    }
}

/// The padding that turns a count rounded down into one rounded up, less a window that would begin
/// after the input.
fn overhang(slide: &Slide, length: &Dim) -> Result<i64> {
    if slide.step == 1 {
        return Ok(0);
    }
    let Some(free) = (slide.span() - 1 - &slide.padding[1]).as_constant() else {
        return Err(Error::graph("with `ceil_mode`, the window and the padding must be numbers"));
    };
    let most = free.clamp(0, slide.step - 1);
    // An axis of known length gets none that no window reaches.
    let needed = slide.room(length).as_constant().map(|room| -(room % slide.step) + slide.step);
    Ok(match needed.map(|needed| needed % slide.step) {
        Some(needed) if needed <= most => needed,
        Some(_) => 0,
        None => most,
    })
}
