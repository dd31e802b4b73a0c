//! Scatters: tensors that take contributions at positions which the data gives.

use super::elementwise::Takes;
use super::{Operand, Value};
use crate::op::{Combine, Op};
use crate::{Dim, Error, Result, broadcast_shapes, checked_product};

impl<'g> Value<'g> {
    /// A copy in which `self.take(indices, axis)` has taken in `values`, which broadcast to that.
    ///
    /// An element takes its contributions in the row-major order of the indices, so the result has
    /// the bits of NumPy's `add.at`, and the last assignment wins.
    pub fn scatter(
        self,
        indices: Value<'g>,
        values: impl Into<Operand<'g>>,
        axis: i64,
        combine: Combine,
    ) -> Value<'g> {
        self.attempt(|| {
            let (axis, indices) = (self.axis("scatter", axis)?, self.indices("scatter", indices)?);
            let (values, mut shape) = (self.contributions(values.into(), combine)?, self.shape());
            shape.splice(axis..=axis, indices.shape());
            let (values, shape) = (values.fitted_to(&shape), shape.into());
            if broadcast_shapes(&shape, &values.dims()).ok().is_none_or(|both| both != shape) {
                return Err(Error::graph(format!(
                    "scatter: {values} does not broadcast to {shape:?}, which {indices} chooses on axis {axis} of {self}"
                )));
            }
            let (mut flat, mut along) = (self.shape(), vec![Dim::from(1); self.rank()]);
            flat[axis] = checked_product(&indices.dims())?;
            along[axis] = flat[axis].clone();
            let values = values.broadcast_to(&shape[..]).reshape(flat);
            self.scattered(indices.reshape(along), values, axis, combine)
        })
    }

    /// As [`scatter`](Value::scatter), for the elements that
    /// [`take_along_axis`](Value::take_along_axis) would choose. The other axes of `indices` and of
    /// `values` broadcast to this tensor's.
    pub fn scatter_along_axis(
        self,
        indices: Value<'g>,
        values: impl Into<Operand<'g>>,
        axis: i64,
        combine: Combine,
    ) -> Value<'g> {
        self.attempt(|| {
            let name = "scatter_along_axis";
            let (axis, indices) = (self.axis(name, axis)?, self.indices(name, indices)?);
            let (values, mut others) = (self.contributions(values.into(), combine)?, self.shape());
            others[axis] = 1.into();
            let shape = broadcast_shapes(&others[..].into(), &indices.dims())
                .and_then(|shape| broadcast_shapes(&shape, &values.dims()));
            let fits = |shape: &&std::sync::Arc<[Dim]>| {
                [indices.rank(), shape.len()] == [self.rank(); 2]
                    && (0..self.rank()).all(|other| other == axis || shape[other] == others[other])
            };
            let shape = shape.as_ref().ok().filter(fits).ok_or_else(|| {
                Error::graph(format!(
                    "{name}: {indices} must have the rank of {self}, and it and {values} must broadcast to that on every axis but {axis}"
                ))
            })?;
            self.scattered(indices, values.broadcast_to(&shape[..]), axis, combine)
        })
    }

    fn indices(self, function: &str, indices: Value<'g>) -> Result<Value<'g>> {
        let indices = self.builder.to_tensor(indices.into())?;
        Takes::Integers.check(&format!("the index of {function}"), indices).map(|()| indices)
    }

    /// The operand as a tensor of this one's type, or of wider floats to add or multiply in.
    pub(super) fn contributions(self, values: Operand<'g>, combine: Combine) -> Result<Value<'g>> {
        let values = self.builder.promote("scatter", vec![self.into(), values], false)?[1];
        match (self.dtype(), values.dtype()) {
            (own, _) if own.is_float() && matches!(combine, Combine::Add | Combine::Multiply) => {
                Ok(values)
            }
            (own, wider) if own != wider => Err(Error::graph(format!(
                "scatter: {self} cannot hold {wider}; convert the values, with astype(..., {own})"
            ))),
            _ => Ok(values),
        }
    }

    fn scattered(
        self,
        indices: Value<'g>,
        values: Value<'g>,
        axis: usize,
        combine: Combine,
    ) -> Result<Value<'g>> {
        let (op, args) = (Op::Scatter(combine.of(self.dtype()), axis), [self, indices, values]);
        self.builder.add(op, &args, self.dtype(), self.dims())
    }
}
