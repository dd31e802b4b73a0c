//! The meaning of a matrix product: for each element, a chain of `fma` from -0 over each block of
//! the shared axis, with the chains folded as adjacent pairs.

use std::ops::Range;

use super::map::apply;
use crate::op::{BLOCK, MapOp};
use crate::scalar::Scalar;
use crate::{DType, Result, Tensor, TensorView};

/// The columns that are summed at a time, which bounds the memory beside the tensors.
const RUN: usize = 4096;

pub(super) fn matmul(a: &TensorView, b: &TensorView, shape: &[usize]) -> Result<Tensor> {
    let dtype = a.dtype();
    let mut result = Tensor::zeros(dtype, shape)?;
    let (batch, depth) = (&shape[..shape.len() - 2], a.shape()[a.shape().len() - 1]);
    let (rows, columns) = (shape[batch.len()], shape[batch.len() + 1]);
    if result.is_empty() || depth == 0 {
        return Ok(result);
    }
    let runs = |row| (0..columns).step_by(RUN).map(move |first| (row, first));
    for (row, first) in (0..result.len() / columns).flat_map(runs) {
        let width = RUN.min(columns - first);
        let left = (matrix(a, batch, row / rows) * rows + row % rows) * depth;
        let right = matrix(b, batch, row / rows) * depth * columns;
        let step = |k| {
            let factor = Scalar::read(dtype, a.as_bytes(), left + k);
            let start = (right + k * columns + first) * dtype.bytes();
            (factor, &b.as_bytes()[start..][..width * dtype.bytes()])
        };
        let totals = in_pairs(0..depth, &|block| chains(dtype, width, block.map(step)));
        for (j, total) in totals.into_iter().enumerate() {
            total.write(&mut result, row * columns + first + j);
        }
    }
    Ok(result)
}

/// Adds up the totals of the blocks in `steps`. Folding adjacent pairs makes a tree whose left side
/// is the largest power of two that leaves something for the right.
fn in_pairs(steps: Range<usize>, block: &dyn Fn(Range<usize>) -> Vec<Scalar>) -> Vec<Scalar> {
    if steps.len() <= BLOCK {
        return block(steps);
    }
    let middle = steps.start + steps.len().next_power_of_two() / 2;
    let [left, right] = [steps.start..middle, middle..steps.end].map(|side| in_pairs(side, block));
    left.into_iter().zip(right).map(|(a, b)| apply(MapOp::Add, a.dtype(), &[a, b])).collect()
}

/// A part of one row of the result, from each element of a row on the left with its row on the right.
fn chains<'a>(
    dtype: DType,
    columns: usize,
    steps: impl Iterator<Item = (Scalar, &'a [u8])>,
) -> Vec<Scalar> {
    // The common type has a loop of its own, as whole models are checked against it.
    if dtype == DType::F32 {
        let mut totals = vec![-0f32; columns];
        for (factor, row) in steps {
            let factor = factor.float() as f32;
            for (total, bytes) in totals.iter_mut().zip(row.as_chunks().0) {
                *total = factor.mul_add(f32::from_ne_bytes(*bytes), *total);
            }
        }
        return totals.into_iter().map(|total| Scalar::from_f32(dtype, total)).collect();
    }
    let mut totals = vec![Scalar::from_float(dtype, -0.0); columns];
    for (factor, row) in steps {
        for (j, total) in totals.iter_mut().enumerate() {
            let other = Scalar::read(dtype, row, j);
            *total = match dtype.is_float() {
                true => apply(MapOp::Fma, dtype, &[factor, other, *total]),
                false => {
                    apply(MapOp::Add, dtype, &[apply(MapOp::Mul, dtype, &[factor, other]), *total])
                }
            };
        }
    }
    totals
}

/// Which of an operand's matrices goes into matrix `number` of the result, with broadcasting.
fn matrix(operand: &TensorView, batch: &[usize], mut number: usize) -> usize {
    let (mut found, mut stride) = (0, 1);
    for (&own, &length) in operand.shape().iter().rev().skip(2).zip(batch.iter().rev()) {
        found += number % length % own * stride;
        (number, stride) = (number / length, stride * own);
    }
    found
}
