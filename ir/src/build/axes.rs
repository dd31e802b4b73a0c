//! The axes that an operation is given, and which of a tensor's they mean.

use std::ops::RangeFull;

use super::Value;
use crate::{Error, Result, position};

/// The axes of an operation: one number, an array of numbers, or `..` for all.
/// Negative numbers count from the end.
#[derive(Clone, Debug)]
pub struct Axes {
    numbers: Option<Vec<i64>>,
    pub(super) keep: bool,
}

/// These axes, to be left in a reduction's result with length 1.
pub fn keepdims(axes: impl Into<Axes>) -> Axes {
    axes.into().keep()
}

impl Axes {
    pub(crate) fn keep(self) -> Axes {
        Axes { keep: true, ..self }
    }

    pub(crate) fn of(numbers: Option<Vec<i64>>, keep: bool) -> Axes {
        Axes { numbers, keep }
    }

    /// The axes of `value` that are meant, in the order given.
    pub(super) fn resolve(&self, function: &str, value: Value) -> Result<Vec<usize>> {
        match &self.numbers {
            Some(numbers) => value.resolve_axes(numbers).map_err(|error| error.within(function)),
            None => Ok((0..value.rank()).collect()),
        }
    }
}

impl From<i64> for Axes {
    fn from(axis: i64) -> Axes {
        [axis].into()
    }
}

impl From<&[i64]> for Axes {
    fn from(axes: &[i64]) -> Axes {
        Axes::of(Some(axes.to_vec()), false)
    }
}

impl<const N: usize> From<[i64; N]> for Axes {
    fn from(axes: [i64; N]) -> Axes {
        axes[..].into()
    }
}

impl From<RangeFull> for Axes {
    fn from(_: RangeFull) -> Axes {
        Axes::of(None, false)
    }
}

#[doc(hidden)]
impl Value<'_> {
    /// The axis that a possibly negative number means.
    pub fn resolve_axis(self, number: i64) -> Result<usize> {
        position(number, self.rank())
            .ok_or_else(|| Error::graph(format!("{self} has no axis {number}")))
    }

    /// The axes that the numbers mean, none of them twice.
    pub fn resolve_axes(self, numbers: &[i64]) -> Result<Vec<usize>> {
        let mut axes = Vec::new();
        for &number in numbers {
            let axis = self.resolve_axis(number)?;
            if axes.contains(&axis) {
                return Err(Error::graph(format!("axis {axis} is named twice")));
            }
            axes.push(axis);
        }
        Ok(axes)
    }

    /// As `resolve_axis`, with an error that names the function.
    pub(super) fn axis(self, function: &str, number: i64) -> Result<usize> {
        self.resolve_axis(number).map_err(|error| error.within(function))
    }
}
