//! The distinct elements of a tensor, as the starts of the runs in a sort.

use super::{PadMode, Value};
use crate::op::Combine;
use crate::{DType, Dim, Error, Result, checked_product};

/// What [`Value::unique_all`] finds. A part that no output depends on costs nothing.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Unique<'g> {
    /// The distinct elements or slices, in order. Their number is a [found size](Value::as_size).
    pub values: Value<'g>,
    /// Where each first occurs.
    pub indices: Value<'g>,
    /// For each element or slice, which of `values` it is.
    pub inverse_indices: Value<'g>,
    /// How often each occurs.
    pub counts: Value<'g>,
}

impl<'g> Value<'g> {
    /// The distinct elements in order, and how often each occurs. With `equal_nan`, all NaNs are one.
    pub fn unique_counts(self, equal_nan: bool) -> (Value<'g>, Value<'g>) {
        let sorted = self.reshape([Dim::product(&self.dims()[..])]).sort(0, false);
        let is_first = sorted.differs_from_last(equal_nan);
        (sorted.take(is_first.flatnonzero(), 0), is_first.run_lengths())
    }

    /// The distinct elements, or with an `axis` the distinct slices along it, and where they occur.
    ///
    /// Slices are ordered by their first element that differs. The other axes must have fixed lengths.
    pub fn unique_all(self, axis: Option<i64>, equal_nan: bool) -> Unique<'g> {
        let mut all = Unique { values: self, indices: self, inverse_indices: self, counts: self };
        self.attempt(|| {
            let axis = axis.map(|axis| self.axis("unique", axis)).transpose()?;
            let (x, along, order, is_first) = match axis.filter(|_| self.rank() > 1) {
                Some(axis) => {
                    let (order, is_first) = self.sorted_slices(axis, equal_nan)?;
                    (self, axis as i64, order, is_first)
                }
                None => {
                    let x = self.reshape([checked_product(&self.dims())?]);
                    let order = x.argsort(0, false);
                    (x, 0, order, x.take(order, 0).differs_from_last(equal_nan))
                }
            };
            let (indices, inverse) =
                (order.take(is_first.flatnonzero(), 0), is_first.run_numbers(order));
            all = Unique {
                values: x.take(indices, along),
                indices,
                inverse_indices: if axis.is_some() {
                    inverse
                } else {
                    inverse.reshape(self.shape())
                },
                counts: is_first.run_lengths(),
            };
            Ok(self)
        });
        all
    }

    /// The order of the slices along an axis, and which in that order differ from the one before.
    ///
    /// Each round puts ranks in the place of all columns, and joins them in pairs. So the number of
    /// sorts is the logarithm of the number of columns.
    fn sorted_slices(self, axis: usize, equal_nan: bool) -> Result<(Value<'g>, Value<'g>)> {
        let mut others = self.shape();
        let count = others.remove(axis);
        let Some(mut width) = checked_product(&others)?.as_constant() else {
            return Err(Error::graph(format!(
                "unique along axis {axis} needs fixed lengths on the other axes of {self}"
            )));
        };
        let rows = self.moveaxis(axis as i64, 0).reshape([count.clone(), width.into()]);
        let mut keys = if width == 0 {
            self.builder.full([count.clone(), 1.into()], 0, DType::U8)
        } else {
            rows
        };
        while width > 1 {
            let order = keys.argsort(0, false);
            let ranks = keys.take_along_axis(order, 0).differs_from_last(true).run_numbers(order);
            let pairs = ranks.pad(1, 0, width % 2, PadMode::Constant(0.into()));
            width = (width + 1) / 2;
            let pairs = pairs.reshape([count.clone(), width.into(), 2.into()]);
            keys = pairs.slice(2, 0) * count.clone() + pairs.slice(2, 1);
        }
        let order = keys.reshape([count.clone()]).argsort(0, false);
        let differs = rows.take(order, 0).differs_from_last(equal_nan).any(1);
        Ok((order, differs | self.builder.arange(count).equal(0)))
    }

    /// Whether each element starts a run along the first axis.
    fn differs_from_last(self, equal_nan: bool) -> Value<'g> {
        self.attempt(|| {
            let before = self.roll(1, 0);
            let mut differs = self.not_equal(before);
            if equal_nan && self.dtype().is_float() {
                differs = differs & !(self.isnan() & before.isnan());
            }
            let mut along = vec![Dim::from(1); self.rank()];
            along[0] = self.dims()[0].clone();
            Ok(differs | self.builder.arange(&along[0]).equal(0).reshape(along))
        })
    }

    /// From the marks at the starts of runs, the length of each.
    fn run_lengths(self) -> Value<'g> {
        let starts = self.flatnonzero();
        let next = starts.roll(-1, 0);
        // The start after the last is the first, which is 0.
        next.equal(0).select(Dim::product(&self.dims()[..]), next) - starts
    }

    /// From the marks at the starts of runs in `order`, the run of each element before it was sorted.
    fn run_numbers(self, order: Value<'g>) -> Value<'g> {
        let zeros = self.builder.full(self.shape(), 0, DType::I64);
        zeros.scatter_along_axis(order, self.cumulative_sum(0) - 1, 0, Combine::Set)
    }
}
