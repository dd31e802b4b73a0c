//! Sliding windows, and the geometry that convolutions and pools share.

use std::fmt::Display;

use super::{PadMode, Value};
use crate::limits::MAX_WINDOW_STEP;
use crate::op::View;
use crate::slice::Bounds;
use crate::{Dim, Error, Result};

impl<'g> Value<'g> {
    /// The windows of `length` elements along an axis. The axis then counts the windows, which begin
    /// `step` apart, and a new last axis runs within one, over elements that are `dilation` apart.
    pub fn sliding_window_view(
        self,
        length: impl Into<Dim>,
        axis: i64,
        step: i64,
        dilation: i64,
    ) -> Value<'g> {
        self.attempt(|| {
            let (axis, length) = (self.axis("sliding_window_view", axis)?, length.into());
            let check = || {
                let (step, dilation) = (distance("step", step)?, distance("dilation", dilation)?);
                let slide = Slide { length, step, dilation, padding: Default::default() };
                slide
                    .check_fit(&self.dims()[axis], format_args!("{axis} of {self}"))
                    .map(|()| slide)
            };
            let slide = check().map_err(|error: Error| error.within("sliding_window_view"))?;
            let mut shape = self.shape();
            shape[axis] = slide.count(&shape[axis]);
            shape.push(slide.length);
            self.view(View::Window { axis, step, dilation }, shape)
        })
    }

    /// Pads the axes from `first` on with `fill`, and takes their windows. A window of one element
    /// is a slice, and adds no axis.
    pub(super) fn windows(self, first: usize, slides: &[Slide], fill: Value<'g>) -> Value<'g> {
        let axes = || (first..).zip(slides);
        let padded = axes().fold(self, |x, (axis, Slide { padding: [before, after], .. })| {
            x.pad(axis as i64, before, after, PadMode::Constant(fill.into()))
        });
        axes().fold(padded, |x, (axis, slide)| match slide.length.is(1) {
            true => x.strided_slice(axis, None, None, slide.step),
            false => x.sliding_window_view(&slide.length, axis as i64, slide.step, slide.dilation),
        })
    }

    /// A slice of one axis.
    pub(super) fn strided_slice(
        self,
        axis: usize,
        start: Option<Dim>,
        stop: Option<Dim>,
        step: i64,
    ) -> Value<'g> {
        self.attempt(|| self.sliced(axis, Bounds::new(start, stop, step, &self.dims()[axis])?))
    }
}

/// How a window moves along one axis.
#[derive(Clone)]
pub(super) struct Slide {
    pub length: Dim,
    pub step: i64,
    pub dilation: i64,
    pub padding: [Dim; 2],
}

impl Slide {
    /// One for each of the window's `lengths`, from options that have no, one or as many entries.
    pub fn each(
        lengths: &[Dim],
        stride: &[i64],
        padding: &[[Dim; 2]],
        dilation: &[i64],
    ) -> Result<Vec<Slide>> {
        let count = lengths.len();
        let stride = per_axis("stride", stride, 1, count)?;
        let padding = per_axis("padding", padding, Default::default(), count)?;
        let dilation = per_axis("dilation", dilation, 1, count)?;
        if let Some(width) = padding.iter().flatten().find(|width| width.is_negative()) {
            return Err(Error::graph(format!("the padding cannot be negative, and is {width}")));
        } else if let Some(excess) = padding.iter().flatten().chain(lengths).find_map(Dim::excess) {
            return Err(Error::graph(format!("the window or its padding is {excess}")));
        } else if lengths.iter().any(|length| length.is(0) || length.is_negative()) {
            return Err(Error::graph(format!("the window {lengths:?} has no elements")));
        }
        let slide = |axis: usize| {
            Ok(Slide {
                length: lengths[axis].clone(),
                step: distance("stride", stride[axis])?,
                dilation: distance("dilation", dilation[axis])?,
                padding: padding[axis].clone(),
            })
        };
        (0..count).map(slide).collect()
    }

    /// How many positions a window covers, from its first element to its last.
    pub fn span(&self) -> Dim {
        (&self.length - 1) * self.dilation + 1
    }

    /// How far a window can move on an axis of this length, once it is padded.
    pub fn room(&self, length: &Dim) -> Dim {
        length + &self.padding[0] + &self.padding[1] - self.span()
    }

    /// How many windows an axis of this length has.
    pub fn count(&self, length: &Dim) -> Dim {
        self.room(length).floor_div(self.step) + 1
    }

    /// Refuses a window that fits in no call. Each call checks the rest.
    pub fn check_fit(&self, length: &Dim, axis: impl Display) -> Result<()> {
        if self.length.is_negative() {
            return Err(Error::graph(format!("a window cannot have length {}", self.length)));
        } else if self.room(length).bounds().1 >= 0 {
            return Ok(());
        }
        let dilated = match self.dilation {
            1 => String::new(),
            dilation => format!(" with dilation {dilation}"),
        };
        let padded = match &self.padding {
            [before, after] if before.is(0) && after.is(0) => String::new(),
            [before, after] => format!(", padded by {before} and {after}"),
        };
        Err(Error::graph(format!(
            "a window of {}{dilated} does not fit axis {axis}{padded}",
            self.length
        )))
    }
}

/// An option for each of `count` spatial axes.
pub(super) fn per_axis<T: Clone>(
    name: &str,
    given: &[T],
    usual: T,
    count: usize,
) -> Result<Vec<T>> {
    match given {
        [] => Ok(vec![usual; count]),
        [all] => Ok(vec![all.clone(); count]),
        _ if given.len() == count => Ok(given.to_vec()),
        _ => Err(Error::graph(format!(
            "`{name}` has {} entries, and needs one or one for each spatial axis ({count})",
            given.len()
        ))),
    }
}

fn distance(name: &str, value: i64) -> Result<i64> {
    match value {
        1..=MAX_WINDOW_STEP => Ok(value),
        _ => Err(Error::graph(format!(
            "the {name} must be from 1 to 2^{}, and is {value}",
            MAX_WINDOW_STEP.ilog2()
        ))),
    }
}
