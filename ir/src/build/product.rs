//! Matrix products.

use super::{Operand, Value};
use crate::op::Op;
use crate::{DType, Error, broadcast_shapes};

impl<'g> Value<'g> {
    /// The matrix product over the last two axes, with the axes before them broadcast. A vector on
    /// the left is one row, a vector on the right is one column, and that axis is then dropped.
    ///
    /// Each element is a chain of `fma` over each 1024 steps of the shared axis, and the chains are
    /// added in pairs. The 16-bit floats accumulate in `f32` and round once, and integers wrap.
    /// For bools, an element says whether any pair is true.
    pub fn matmul(self, other: impl Into<Operand<'g>>) -> Value<'g> {
        self.attempt(|| {
            let both = self.builder.promote("matmul", vec![self.into(), other.into()], false)?;
            let (x, y) = (both[0], both[1]);
            if let Some(scalar) = both.iter().find(|value| value.rank() == 0) {
                return Err(Error::graph(format!("matmul needs an axis, and {scalar} has none")));
            }
            let left = if x.rank() == 1 { x.expand_dims(0) } else { x }.shape();
            let right = if y.rank() == 1 { y.expand_dims(1) } else { y }.shape();
            let (Some((left_batch, [rows, depth])), Some((right_batch, [same, columns]))) =
                (left.split_last_chunk(), right.split_last_chunk())
            else {
                return Err(Error::graph("matmul needs two axes"));
            };
            if depth != same {
                return Err(Error::graph(format!(
                    "matmul: the rows of {x} have length {depth}, and the columns of {y} {same}"
                )));
            }
            let batch =
                broadcast_shapes(&left_batch.into(), &right_batch.into()).map_err(|_| {
                    Error::graph(format!(
                        "matmul: the leading axes of {x} and {y} do not broadcast"
                    ))
                })?;
            let wide = x.dtype().computed();
            let args = [x.reshape(&left[..]).astype(wide), y.reshape(&right[..]).astype(wide)];
            let shape = [&batch[..], &[rows.clone(), columns.clone()]].concat();
            let product = match wide {
                DType::Bool => (args[0].expand_dims(-1) & args[1].expand_dims(-3)).any(-2),
                _ => self.builder.add(Op::Matmul, &args, wide, shape)?,
            };
            let kept = [(x, rows), (y, columns)].into_iter().filter(|side| side.0.rank() > 1);
            let shape: Vec<_> = batch.iter().chain(kept.map(|side| side.1)).collect();
            Ok(product.astype(x.dtype()).reshape(shape))
        })
    }
}
