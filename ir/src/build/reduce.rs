//! Reductions and scans.

use super::elementwise::Takes;
use super::{Axes, Value};
use crate::op::{Op, Reduce, Reducer};
use crate::{DType, Dim, checked_product};

impl<'g> Value<'g> {
    /// The sum. Narrow integers and bools widen to 64 bits.
    pub fn sum(self, axes: impl Into<Axes>) -> Value<'g> {
        self.accumulated(|x| x.reduce(Reducer::Sum, axes.into(), false))
    }

    /// The product. Narrow integers and bools widen to 64 bits. Floats give 0, infinity or NaN
    /// only where the whole product is that, whatever a part of it comes to.
    pub fn prod(self, axes: impl Into<Axes>) -> Value<'g> {
        let axes = axes.into();
        self.accumulated(|x| {
            x.rescaled_product(|x, reducer| x.reduce(reducer, axes.clone(), false))
        })
    }

    /// As [`prod`](Value::prod), by multiplying alone: a part that overflows or underflows stays so.
    #[doc(hidden)]
    pub fn plain_prod(self, axes: impl Into<Axes>) -> Value<'g> {
        self.accumulated(|x| x.reduce(Reducer::Prod, axes.into(), false))
    }

    /// The greatest element, or NaN if there is one.
    pub fn max(self, axes: impl Into<Axes>) -> Value<'g> {
        self.reduce(Reducer::Max, axes.into(), true)
    }

    /// The least element, or NaN if there is one.
    pub fn min(self, axes: impl Into<Axes>) -> Value<'g> {
        self.reduce(Reducer::Min, axes.into(), true)
    }

    /// The position of the first NaN, or else of the first maximum, among the reduced elements
    /// in row-major order.
    pub fn argmax(self, axes: impl Into<Axes>) -> Value<'g> {
        self.reduce(Reducer::ArgMax, axes.into(), true)
    }

    /// As [`argmax`](Value::argmax), for the minimum.
    pub fn argmin(self, axes: impl Into<Axes>) -> Value<'g> {
        self.reduce(Reducer::ArgMin, axes.into(), true)
    }

    /// Whether any element is not zero.
    pub fn any(self, axes: impl Into<Axes>) -> Value<'g> {
        self.astype(DType::Bool).max_or_lowest(axes.into())
    }

    /// Whether no element is zero.
    pub fn all(self, axes: impl Into<Axes>) -> Value<'g> {
        self.astype(DType::Bool).min_or_highest(axes.into())
    }

    /// The sum divided by the count.
    pub fn mean(self, axes: impl Into<Axes>) -> Value<'g> {
        self.statistic("mean", axes.into(), |x, axes, count| x.sum(axes) / count)
    }

    /// The sum of squared distances from the mean, divided by the count less `correction`.
    pub fn var(self, axes: impl Into<Axes>, correction: f64) -> Value<'g> {
        self.statistic("var", axes.into(), |x, axes, count| x.variance(axes, count, correction))
    }

    /// The square root of [`var`](Value::var).
    pub fn std(self, axes: impl Into<Axes>, correction: f64) -> Value<'g> {
        self.statistic("std", axes.into(), |x, axes, count| {
            x.variance(axes, count, correction).sqrt()
        })
    }

    /// `log(sum(exp(x)))`, without overflow.
    pub fn logsumexp(self, axes: impl Into<Axes>) -> Value<'g> {
        self.statistic("logsumexp", axes.into(), |x, axes, _| {
            let top = x.max_or_lowest(axes.clone().keep());
            let shift = top.isfinite().select(top, 0);
            let total = (x - shift).exp().sum(axes);
            total.log() + shift.reshape(total.shape())
        })
    }

    /// Running sums along an axis.
    pub fn cumulative_sum(self, axis: i64) -> Value<'g> {
        self.accumulated(|x| x.scan(Reducer::Sum, axis))
    }

    /// Running products along an axis, each with the range of [`prod`](Value::prod).
    pub fn cumulative_prod(self, axis: i64) -> Value<'g> {
        self.accumulated(|x| x.rescaled_product(|x, reducer| x.scan(reducer, axis)))
    }

    /// Running maxima along an axis. From a NaN on, they are NaN.
    pub fn cumulative_max(self, axis: i64) -> Value<'g> {
        self.scan(Reducer::Max, axis)
    }

    /// As [`cumulative_max`](Value::cumulative_max), for minima.
    pub fn cumulative_min(self, axis: i64) -> Value<'g> {
        self.scan(Reducer::Min, axis)
    }

    /// The running form of [`plain_prod`](Value::plain_prod).
    pub(crate) fn plain_cumulative_prod(self, axis: i64) -> Value<'g> {
        self.accumulated(|x| x.scan(Reducer::Prod, axis))
    }

    /// As [`max`](Value::max), with the type's least value for an empty axis.
    #[doc(hidden)]
    pub fn max_or_lowest(self, axes: Axes) -> Value<'g> {
        self.reduce(Reducer::Max, axes, false)
    }

    /// As [`min`](Value::min), with the type's greatest value for an empty axis.
    #[doc(hidden)]
    pub fn min_or_highest(self, axes: Axes) -> Value<'g> {
        self.reduce(Reducer::Min, axes, false)
    }

    pub(crate) fn reduce(self, reducer: Reducer, axes: Axes, needs_elements: bool) -> Value<'g> {
        self.attempt(|| {
            let (keepdims, mut axes) = (axes.keep, axes.resolve(reducer.name(), self)?);
            axes.sort_unstable();
            if axes.is_empty() {
                return Ok(if reducer.is_arg() {
                    self.builder.full(self.checked_shape(), 0, DType::I64)
                } else {
                    self
                });
            }
            let dims = self.shape().into_iter().enumerate();
            let shape = dims.filter_map(|(axis, dim)| {
                if axes.contains(&axis) { keepdims.then(|| 1.into()) } else { Some(dim) }
            });
            let shape: Vec<Dim> = shape.collect();
            let operand = if reducer.is_arg() && self.dtype() == DType::Bool {
                self.astype(DType::U8)
            } else {
                self
            };
            let dtype = if reducer.is_arg() { DType::I64 } else { self.dtype() };
            self.builder.add(
                Op::Reduce(Reduce { reducer, axes, keepdims, needs_elements }),
                &[operand],
                dtype,
                shape,
            )
        })
    }

    fn scan(self, reducer: Reducer, axis: i64) -> Value<'g> {
        self.attempt(|| {
            let axis = self.axis(Op::Scan(reducer, 0).name(), axis)?;
            self.builder.add(Op::Scan(reducer, axis), &[self], self.dtype(), self.dims())
        })
    }

    /// Applies `compute` in the type that sums and products accumulate in.
    fn accumulated(self, compute: impl FnOnce(Value<'g>) -> Value<'g>) -> Value<'g> {
        match self.dtype() {
            dtype if dtype.is_float() => self.widened(compute),
            dtype if dtype.is_unsigned() => compute(self.astype(DType::U64)),
            _ => compute(self.astype(DType::I64)),
        }
    }

    /// Applies `compute` to the floats, widened, and to the number of reduced elements.
    fn statistic(
        self,
        function: &str,
        axes: Axes,
        compute: impl FnOnce(Value<'g>, Axes, Dim) -> Value<'g>,
    ) -> Value<'g> {
        self.attempt(|| {
            Takes::Floats.check(function, self)?;
            let shape = self.dims();
            let reduced = axes.resolve(function, self)?.into_iter().map(|axis| shape[axis].clone());
            let count = checked_product(&reduced.collect::<Vec<_>>())?;
            Ok(self.widened(|x| compute(x, axes, count)))
        })
    }

    fn variance(self, axes: Axes, count: Dim, correction: f64) -> Value<'g> {
        let squares = (self - self.mean(axes.clone().keep())).square().sum(axes);
        match correction == 0.0 {
            true => squares / count,
            false => {
                squares
                    / (self.builder.constant(count, self.dtype()) - self.number(correction))
                        .maximum(0)
            }
        }
    }
}
