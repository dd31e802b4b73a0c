//! Chooses elements by a mask.

use super::Value;
use super::elementwise::broadcast;
use crate::graph::Node;
use crate::op::{Gather, Op};
use crate::{DType, Dim, Error, Result, broadcast_shapes, checked_product};

/// How many steps of an expression are looked through for the masks under it.
const MOST_UNMASKED: usize = 256;

impl<'g> Value<'g> {
    /// The row-major positions of the first `count` elements that are not zero. If there are fewer,
    /// zeros follow.
    pub fn first_nonzero(self, count: impl Into<Dim>) -> Value<'g> {
        self.attempt(|| {
            let mask = self.astype(DType::Bool).reshape([-1]);
            self.builder.add(Op::Nonzero, &[mask], DType::I64, [count.into()])
        })
    }

    /// The row-major positions of the elements that are not zero. Their number is a
    /// [found size](Value::as_size).
    pub fn flatnonzero(self) -> Value<'g> {
        let mask = self.astype(DType::Bool);
        mask.first_nonzero(mask.sum(..).as_size())
    }

    /// The positions of the elements that are not zero, with one row for each axis.
    pub fn nonzero(self) -> Value<'g> {
        self.attempt(|| match self.rank() {
            0 => Err(Error::graph(format!("nonzero needs an axis, which {self} lacks"))),
            _ => Ok(self.builder.stack(&self.unravel(self.flatnonzero())?, 0)),
        })
    }

    /// The positions of the elements that are not zero, with one row for each element.
    pub fn argwhere(self) -> Value<'g> {
        self.attempt(|| {
            let flat = self.flatnonzero();
            Ok(match self.rank() {
                0 => self.builder.full([flat.dims()[0].clone(), 0.into()], 0, DType::I64),
                _ => self.builder.stack(&self.unravel(flat)?, 1),
            })
        })
    }

    /// How many elements lie on its axes from `axis` on that a mask stands for, which must match.
    pub(super) fn covered_by(self, mask: Value<'g>, axis: usize) -> Result<Dim> {
        let covered = &self.dims()[axis..axis + mask.rank()];
        if *covered != *mask.dims() {
            return Err(Error::graph(format!(
                "the mask {mask} does not match {covered:?}, from axis {axis} of {self}"
            )));
        }
        checked_product(covered)
    }

    /// `self[mask] = part`, where all that the mask chooses get the same, so that it needs no size.
    pub(super) fn filled(self, mask: Value<'g>, part: Value<'g>) -> Result<Value<'g>> {
        self.covered_by(mask, 0)?;
        let mut shape = mask.shape();
        shape.resize(self.rank(), 1.into());
        Ok(mask.reshape(shape).select(part.broadcast_to(&self.dims()[mask.rank()..]), self))
    }

    /// The assignment of `values` at `positions`, which are those of `mask` along an axis, as a
    /// select. That can be done for `x[mask] = f(x[mask], y[mask])` with an elementwise `f`.
    pub(super) fn selected_under(
        self,
        mask: Value<'g>,
        positions: Value<'g>,
        values: Value<'g>,
        axis: usize,
    ) -> Option<Value<'g>> {
        let whole = self.unmasked(values, positions, axis, &mut { MOST_UNMASKED })?;
        let mut along = vec![Dim::from(1); self.rank() - axis];
        along[0] = self.dims()[axis].clone();
        let fits = broadcast_shapes(&self.dims(), &whole.dims()).ok()? == self.dims();
        fits.then(|| mask.reshape(along).select(whole, self))
    }

    /// What `value` would be if it were computed for the whole axis, and not only at `positions`.
    fn unmasked(
        self,
        value: Value<'g>,
        positions: Value<'g>,
        axis: usize,
        steps_left: &mut usize,
    ) -> Option<Value<'g>> {
        *steps_left = steps_left.checked_sub(1)?;
        let own = (value.rank() + axis).checked_sub(self.rank());
        let Some(own) = own.filter(|&own| !value.dims()[own].is(1)) else { return Some(value) };
        let Node { op, args, dtype, .. } = value.read(Node::clone);
        let mut args = args.into_iter().map(|id| Value { id, ..self });
        match op {
            Op::Gather(Gather::Take, along) if along == own => {
                let (source, indices) = (args.next()?, args.next()?);
                (indices.id == positions.id && source.dims()[own] == self.dims()[axis])
                    .then_some(source)
            }
            Op::Map(_) => {
                let args = args.map(|arg| self.unmasked(arg, positions, axis, steps_left));
                let args = args.collect::<Option<Vec<_>>>()?;
                let shape = broadcast("update", &args).ok()?;
                Some(self.attempt(|| self.builder.add(op, &args, dtype, shape)))
            }
            _ => None,
        }
    }

    /// Row-major positions in this tensor, as positions on each of its axes.
    fn unravel(self, flat: Value<'g>) -> Result<Vec<Value<'g>>> {
        let dims = self.dims();
        let on_axis = |axis: usize| {
            let stride = checked_product(&dims[axis + 1..])?;
            let outer = if stride.is(1) { flat } else { flat.floor_divide(stride) };
            Ok(if axis == 0 { outer } else { outer.remainder(dims[axis].clone()) })
        };
        (0..dims.len()).map(on_axis).collect()
    }

    /// The slices along an axis at which the vector `mask` is not zero. One that is shorter than
    /// the axis leaves out the rest.
    pub fn compress(self, mask: Value<'g>, axis: i64) -> Value<'g> {
        self.attempt(|| match mask.rank() {
            1 => Ok(self.take(mask.flatnonzero(), self.axis("compress", axis)? as i64)),
            _ => Err(Error::graph(format!("the mask of compress must be a vector, not {mask}"))),
        })
    }
}
