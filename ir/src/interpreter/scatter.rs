//! The meaning of the operations whose data says where elements go.

use super::{advance, apply, element, tabulate};
use crate::op::Combine;
use crate::scalar::Scalar;
use crate::{DType, Error, Result, Tensor, TensorView};

/// `outside` makes the error for an index that is out of range.
pub(super) fn scatter(
    combine: Combine,
    axis: usize,
    [target, indices, values]: [&TensorView; 3],
    outside: impl Fn(i128, i64) -> Error,
) -> Result<Tensor> {
    let (dtype, wide, length) = (target.dtype(), values.dtype(), target.shape()[axis] as i128);
    let (mut result, mut at) = (target.to_tensor()?, vec![0; target.shape().len()]);
    for _ in 0..values.shape().iter().product() {
        let (index, value) = (element(indices, &at).int(), element(values, &at));
        if !(-length..length).contains(&index) {
            return Err(outside(index, length as i64));
        }
        let place =
            |own: usize| if own == axis { index.rem_euclid(length) as usize } else { at[own] };
        let offset = (0..at.len()).fold(0, |offset, own| offset * target.shape()[own] + place(own));
        let old = Scalar::read(dtype, result.as_bytes(), offset);
        let new =
            combine.op().map_or(value, |op| apply(op, wide, &[old.cast(wide), value]).cast(dtype));
        new.write(&mut result, offset);
        advance(&mut at, values.shape());
    }
    Ok(result)
}

pub(super) fn segments(
    combine: Combine,
    axis: usize,
    [x, starts]: [&TensorView; 2],
    shape: &[usize],
) -> Result<Tensor> {
    let (wide, length) = (combine.accumulator(x.dtype()), x.shape()[axis]);
    let start = |i: usize| element(starts, &[i]).int().clamp(0, length as i128 - 1) as usize;
    tabulate(x.dtype(), shape, |at| {
        let (first, mut from) = (start(at[axis]), at.to_vec());
        let end = if at[axis] + 1 < shape[axis] { start(at[axis] + 1) } else { length };
        let mut read = |position| {
            from[axis] = position;
            element(x, &from).cast(wide)
        };
        let step = |total, next| combine.op().map_or(next, |op| apply(op, wide, &[total, next]));
        let own = read(first);
        Ok((first + 1..end).map(read).fold(own, step).cast(x.dtype()))
    })
}

pub(super) fn nonzero(mask: &TensorView, count: usize) -> Result<Tensor> {
    let mut result = Tensor::zeros(DType::I64, &[count])?;
    let found = (0..mask.shape()[0]).filter(|&i| element(mask, &[i]).bits() != 0);
    for (place, position) in found.take(count).enumerate() {
        Scalar::from_int(DType::I64, position as i128).write(&mut result, place);
    }
    Ok(result)
}
