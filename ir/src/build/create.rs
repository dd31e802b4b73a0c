//! Tensors that are made from nothing, or from several others.

use super::{Builder, Operand, Value};
use crate::op::Op;
use crate::{DType, Dim, Error, IntoShape};

impl Builder {
    /// A tensor filled with one value.
    pub fn full<'g>(
        &'g self,
        shape: impl IntoShape,
        value: impl Into<Operand<'g>>,
        dtype: DType,
    ) -> Value<'g> {
        self.constant(value, dtype).broadcast_to(shape)
    }

    /// The `i64` numbers from 0 up to, and not including, `stop`.
    pub fn arange(&self, stop: impl Into<Dim>) -> Value<'_> {
        self.attempt(|| self.add(Op::Arange, &[], DType::I64, [stop.into()]))
    }

    /// The parts, end to end along an existing axis.
    pub fn concat<'g>(&'g self, parts: &[Value<'g>], axis: i64) -> Value<'g> {
        self.attempt(|| {
            let parts =
                self.promote("concat", parts.iter().map(|&part| part.into()).collect(), false)?;
            let first =
                *parts.first().ok_or_else(|| Error::graph("concat needs at least one tensor"))?;
            let (axis, mut shape) = (first.axis("concat", axis)?, first.shape());
            for part in &parts[1..] {
                let dims = part.dims();
                if dims.len() != shape.len()
                    || (0..dims.len()).any(|i| i != axis && dims[i] != shape[i])
                {
                    return Err(Error::graph(format!(
                        "concat: {first} and {part} must agree on every axis but {axis}"
                    )));
                }
                shape[axis] = &shape[axis] + &dims[axis];
            }
            if parts.len() == 1 {
                Ok(first)
            } else {
                self.add(Op::Concat(axis), &parts, first.dtype(), shape)
            }
        })
    }

    /// The parts, side by side along a new axis.
    pub fn stack<'g>(&'g self, parts: &[Value<'g>], axis: i64) -> Value<'g> {
        self.attempt(|| {
            let first =
                parts.first().ok_or_else(|| Error::graph("stack needs at least one tensor"))?;
            if let Some(other) = parts.iter().find(|part| part.dims() != first.dims()) {
                return Err(Error::graph(format!(
                    "stack: {first} and {other} must have one shape"
                )));
            }
            let parts =
                self.promote("stack", parts.iter().map(|&part| part.into()).collect(), false)?;
            Ok(self
                .concat(&parts.iter().map(|part| part.expand_dims(axis)).collect::<Vec<_>>(), axis))
        })
    }
}
