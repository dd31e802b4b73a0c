//! Segments of an axis whose lengths the data gives.

use super::elementwise::Takes;
use super::{Subscript, Value};
use crate::fault::Fault;
use crate::op::{Combine, Op};
use crate::{DType, Dim, Error};

impl<'g> Value<'g> {
    /// Repeats each slice along an axis as often as its element of `counts` says, or all as often as
    /// a scalar says. The new length is a [found size](Value::as_size).
    pub fn repeat_each(self, counts: Value<'g>, axis: i64) -> Value<'g> {
        self.attempt(|| {
            let length = self.dims()[self.axis("repeat", axis)?].clone();
            Takes::Integers.check("the count of repeat", counts)?;
            if counts.rank() > 1 || counts.dims().iter().any(|own| !own.is(1) && *own != length) {
                return Err(Error::graph(format!(
                    "repeat needs one count, or one for each slice on axis {axis} of {self}, and has {counts}"
                )));
            }
            let counts = counts.astype(DType::I64);
            let each = counts.maximum(0).broadcast_to([length]);
            let total = each.sum(..).requiring(counts.greater_equal(0), Fault::NegativeCount);
            Ok(self.take(each.cumulative_sum(0).owners(total.as_size()), axis))
        })
    }

    /// NumPy's `ufunc.reduceat`: combines the slices along an axis from each of `starts` up to the
    /// next, and from the last to the end. Where the next is no greater, it gives the one slice.
    ///
    /// A segment is taken in order. Sums and products of `f32` are taken in `f64`, and those of
    /// 16-bit floats in `f32`.
    pub fn reduceat(self, starts: Value<'g>, axis: i64, combine: Combine) -> Value<'g> {
        self.attempt(|| {
            let length = self.dims()[self.axis("reduceat", axis)?].clone();
            Takes::Integers.check("the index of reduceat", starts)?;
            let starts = self.positions(starts.not_negative(Fault::NegativeStart), &length);
            Ok(self.clipped_reduceat(starts, axis, combine))
        })
    }

    /// As [`reduceat`](Value::reduceat), with each start clipped to the axis.
    pub(crate) fn clipped_reduceat(
        self,
        starts: Value<'g>,
        axis: i64,
        combine: Combine,
    ) -> Value<'g> {
        self.attempt(|| {
            let (axis, mut shape) = (self.axis("reduceat", axis)?, self.shape());
            Takes::Integers.check("the index of reduceat", starts)?;
            let [count] = &starts.shape()[..] else {
                return Err(Error::graph(format!(
                    "the indices of reduceat must be a vector, not {starts}"
                )));
            };
            shape[axis] = count.clone();
            let op = Op::Segments(combine.of(self.dtype()), axis);
            self.builder.add(op, &[self, starts.astype(DType::I64)], self.dtype(), shape)
        })
    }

    /// For segments that lie end to end and have these ends, the segment of each of `total` positions.
    fn owners(self, total: Dim) -> Value<'g> {
        let ended =
            self.builder.full([&total + 1], 0, DType::I64).scatter(self, 1, 0, Combine::Add);
        ended.slice(0, Subscript::slice(None, Some(total), 1)).cumulative_sum(0)
    }
}
