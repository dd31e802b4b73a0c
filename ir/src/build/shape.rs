//! Views: operations that rearrange elements and compute nothing.

use super::{Axes, Operand, Subscript, Value};
use crate::limits::MAX_RANK;
use crate::op::{Fill, Op, View};
use crate::{
    Dim, Error, IntoShape, Result, broadcast_shapes, checked_product, infer_length, position,
};

/// What [`Value::pad`] fills with.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum PadMode<'g> {
    /// One value.
    Constant(Operand<'g>),
    /// The nearest element.
    Edge,
    /// The mirror image, without repeating the edge.
    Reflect,
    /// The other end.
    Wrap,
}

impl<'g> Value<'g> {
    pub(super) fn view(self, view: View, shape: Vec<Dim>) -> Result<Value<'g>> {
        self.builder.add(Op::View(view), &[self], self.dtype(), shape)
    }

    /// The same elements in row-major order under another shape, in which one dimension may be -1.
    pub fn reshape(self, shape: impl IntoShape) -> Value<'g> {
        self.attempt(|| {
            let asked = shape.into_shape();
            if asked == *self.dims() {
                return Ok(self);
            }
            let count = checked_product(&self.dims())?;
            let refusal = || Error::graph(format!("reshape cannot make {self} into {asked:?}"));
            let shape = infer_length(&asked, &count)?.ok_or_else(refusal)?;
            // Where a division was rounded or the data gives a size, only a call can tell whether the
            // counts agree.
            let difference = checked_product(&shape)? - count;
            if !difference.is(0) && !difference.is_rounded() && !self.builder.is_found(&difference)
            {
                return Err(refusal());
            }
            if shape == self.shape() { Ok(self) } else { self.view(View::Reshape, shape) }
        })
    }

    /// Axis `i` of the result is axis `axes[i]` of this.
    pub fn permute_dims(self, axes: impl Into<Axes>) -> Value<'g> {
        self.attempt(|| {
            let (axes, dims) = (axes.into().resolve("permute_dims", self)?, self.dims());
            if axes.len() != dims.len() {
                return Err(Error::graph(format!(
                    "permute_dims needs each axis of {self} once, not {axes:?}"
                )));
            }
            let shape = axes.iter().map(|&axis| dims[axis].clone()).collect();
            if axes.is_sorted() { Ok(self) } else { self.view(View::Transpose(axes), shape) }
        })
    }

    /// Exchanges two axes.
    pub fn swapaxes(self, a: i64, b: i64) -> Value<'g> {
        self.attempt(|| {
            let mut axes: Vec<i64> = (0..self.rank() as i64).collect();
            axes.swap(self.axis("swapaxes", a)?, self.axis("swapaxes", b)?);
            Ok(self.permute_dims(&axes[..]))
        })
    }

    /// Moves one axis to another place.
    pub fn moveaxis(self, source: i64, destination: i64) -> Value<'g> {
        self.attempt(|| {
            let mut axes: Vec<i64> = (0..self.rank() as i64).collect();
            let moved = axes.remove(self.axis("moveaxis", source)?);
            axes.insert(self.axis("moveaxis", destination)?, moved);
            Ok(self.permute_dims(&axes[..]))
        })
    }

    /// Repeats the axes of length 1, and adds axes in front.
    pub fn broadcast_to(self, shape: impl IntoShape) -> Value<'g> {
        self.attempt(|| {
            let shape = shape.into_shape();
            if broadcast_shapes(&self.dims(), &shape[..].into()).as_deref() != Ok(&shape) {
                return Err(Error::graph(format!("{self} does not broadcast to {shape:?}")));
            }
            if shape == self.shape() { Ok(self) } else { self.view(View::Broadcast, shape) }
        })
    }

    /// Inserts an axis of length 1.
    pub fn expand_dims(self, axis: i64) -> Value<'g> {
        self.attempt(|| {
            let mut shape = self.shape();
            let place = position(axis, shape.len() + 1);
            let place = place.ok_or_else(|| {
                Error::graph(format!("{self} has no place for a new axis {axis}"))
            })?;
            shape.insert(place, 1.into());
            Ok(self.reshape(shape))
        })
    }

    /// Removes axes of length 1.
    pub fn squeeze(self, axes: impl Into<Axes>) -> Value<'g> {
        self.attempt(|| {
            let (axes, dims) = (axes.into().resolve("squeeze", self)?, self.dims());
            if let Some(axis) = axes.iter().find(|&&axis| !dims[axis].is(1)) {
                return Err(Error::graph(format!(
                    "squeeze: axis {axis} of {self} does not have length 1"
                )));
            }
            Ok(self.reshape(
                (0..dims.len())
                    .filter(|axis| !axes.contains(axis))
                    .map(|axis| &dims[axis])
                    .collect::<Vec<_>>(),
            ))
        })
    }

    /// Reverses the axes' elements.
    pub fn flip(self, axes: impl Into<Axes>) -> Value<'g> {
        self.attempt(|| {
            let axes = axes.into().resolve("flip", self)?;
            let step =
                |axis| Subscript::slice(None, None, if axes.contains(&axis) { -1 } else { 1 });
            Ok(self.at((0..self.rank()).map(step)))
        })
    }

    /// Moves elements `shift` places on along an axis, those at the end coming round to the front.
    pub fn roll(self, shift: impl Into<Dim>, axis: i64) -> Value<'g> {
        self.attempt(|| {
            self.view(
                View::Roll { axis: self.axis("roll", axis)?, shift: shift.into() },
                self.shape(),
            )
        })
    }

    /// Adds elements before and after along an axis.
    pub fn pad(
        self,
        axis: i64,
        before: impl Into<Dim>,
        after: impl Into<Dim>,
        mode: PadMode<'g>,
    ) -> Value<'g> {
        self.attempt(|| {
            let (axis, before, after) = (self.axis("pad", axis)?, before.into(), after.into());
            if before.is_negative() || after.is_negative() {
                return Err(Error::graph(format!(
                    "pad takes no negative width, and has ({before}, {after})"
                )));
            } else if before.is(0) && after.is(0) {
                return Ok(self);
            }
            let with_length = |length: Dim| {
                let mut shape = self.shape();
                shape[axis] = length;
                shape
            };
            let fill = match mode {
                PadMode::Edge => Fill::Edge,
                PadMode::Reflect => Fill::Reflect,
                PadMode::Wrap => Fill::Wrap,
                PadMode::Constant(value) => {
                    let both = self.builder.promote("pad", vec![self.into(), value], false)?;
                    let side = |width: Dim| {
                        (!width.is(0)).then(|| both[1].broadcast_to(with_length(width)))
                    };
                    let parts: Vec<_> =
                        [side(before), Some(both[0]), side(after)].into_iter().flatten().collect();
                    return Ok(self.builder.concat(&parts, axis as i64));
                }
            };
            let shape = with_length(&before + &after + &self.dims()[axis]);
            self.view(View::Pad { axis, before, after, fill }, shape)
        })
    }

    /// Repeats the whole tensor along each axis.
    pub fn tile(self, repetitions: impl IntoShape) -> Value<'g> {
        let repetitions = repetitions.into_shape();
        let rank = repetitions.len().max(self.rank()).min(MAX_RANK + 1);
        let full = (self.rank()..rank).fold(self, |x, _| x.expand_dims(0));
        let axes = (0..rank as i64).rev().zip(repetitions.into_iter().rev());
        axes.fold(full, |x, (axis, count)| x.duplicate("tile", axis, 0, count))
    }

    /// Repeats each element along an axis.
    pub fn repeat(self, count: impl Into<Dim>, axis: i64) -> Value<'g> {
        self.duplicate("repeat", axis, 1, count.into())
    }

    /// Broadcasts along a new axis at `axis + side`, and merges that into `axis`.
    fn duplicate(self, function: &str, axis: i64, side: usize, count: Dim) -> Value<'g> {
        self.attempt(|| {
            let axis = self.axis(function, axis)?;
            if count.is_negative() {
                return Err(Error::graph(format!(
                    "{function} takes no negative count, and has {count}"
                )));
            } else if count.is(1) {
                return Ok(self);
            }
            let (mut spread, mut merged) = (self.shape(), self.shape());
            merged[axis] = &merged[axis] * &count;
            spread.insert(axis + side, count);
            Ok(self.expand_dims((axis + side) as i64).broadcast_to(spread).reshape(merged))
        })
    }

    /// Zeroes the elements above diagonal `k` of the last two axes.
    pub fn tril(self, k: impl Into<Dim>) -> Value<'g> {
        self.triangle("tril", |diagonal| diagonal.less_equal(k.into()))
    }

    /// Zeroes the elements below diagonal `k` of the last two axes.
    pub fn triu(self, k: impl Into<Dim>) -> Value<'g> {
        self.triangle("triu", |diagonal| diagonal.greater_equal(k.into()))
    }

    fn triangle(self, function: &str, keeps: impl FnOnce(Value<'g>) -> Value<'g>) -> Value<'g> {
        self.attempt(|| {
            let [.., rows, columns] = &self.dims()[..] else {
                return Err(Error::graph(format!("{function} needs two axes or more, not {self}")));
            };
            let diagonal = self.builder.arange(columns) - self.builder.arange(rows).expand_dims(1);
            Ok(keeps(diagonal).select(self, self.number(0.0)))
        })
    }
}
