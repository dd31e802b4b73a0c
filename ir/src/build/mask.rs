//! Chooses elements by a mask.

use super::Value;
use crate::op::Op;
use crate::{DType, Dim};

impl<'g> Value<'g> {
    /// The row-major positions of the first `count` elements that are not zero. If there are fewer,
    /// zeros follow.
    pub fn first_nonzero(self, count: impl Into<Dim>) -> Value<'g> {
        self.attempt(|| {
            let mask = self.astype(DType::Bool).reshape([-1]);
            self.builder.add(Op::Nonzero, &[mask], DType::I64, [count.into()])
        })
    }
}
