//! The meaning of sorts and searches.

use std::cmp::Ordering;

use super::fold::offsets;
use super::{element, tabulate};
use crate::op::{Side, Sort};
use crate::scalar::Scalar;
use crate::{DType, Result, Tensor, TensorView};

/// NumPy's order: NaN comes last, and both zeros are equal.
fn compare(a: Scalar, b: Scalar) -> Ordering {
    match a.dtype().is_float() {
        true => a.float().partial_cmp(&b.float()).unwrap_or(a.is_nan().cmp(&b.is_nan())),
        false => a.int().cmp(&b.int()),
    }
}

pub(super) fn sort(sort: Sort, x: &TensorView, dtype: DType) -> Result<Tensor> {
    let (Sort { axis, descending, positions }, mut result) =
        (sort, Tensor::zeros(dtype, x.shape())?);
    if result.is_empty() {
        return Ok(result);
    }
    let stride: usize = x.shape()[axis + 1..].iter().product();
    for row in offsets(x.shape(), |other| other != axis) {
        let read = |i: usize| (i, Scalar::read(x.dtype(), x.as_bytes(), row + i * stride));
        let mut elements: Vec<_> = (0..x.shape()[axis]).map(read).collect();
        elements.sort_by(|a, b| if descending { compare(b.1, a.1) } else { compare(a.1, b.1) });
        for (i, (from, value)) in elements.into_iter().enumerate() {
            let value = if positions { Scalar::from_int(dtype, from as i128) } else { value };
            value.write(&mut result, row + i * stride);
        }
    }
    Ok(result)
}

/// These very steps are the meaning, so that a vector that is not sorted has one result too.
pub(super) fn search(side: Side, sorted: &TensorView, values: &TensorView) -> Result<Tensor> {
    tabulate(DType::I64, values.shape(), |at| {
        let passes = |i: usize| {
            let order = compare(element(sorted, &[i]), element(values, at));
            order.is_lt() || (order.is_eq() && side == Side::Right)
        };
        let (mut first, mut left) = (0, sorted.shape()[0]);
        while left > 1 {
            let half = left / 2;
            (first, left) = (first + if passes(first + half - 1) { half } else { 0 }, left - half);
        }
        Ok(Scalar::from_int(DType::I64, (first + usize::from(left > 0 && passes(first))) as i128))
    })
}
