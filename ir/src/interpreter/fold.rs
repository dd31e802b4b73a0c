//! The meaning of reductions and scans, their order of operations included.

use super::map::apply;
use crate::op::{BLOCK, LANES, MapOp, Reduce, Reducer, SCAN_GROUP};
use crate::scalar::Scalar;
use crate::{DType, Result, Tensor, TensorView};

pub(super) fn reduce(
    reduce: &Reduce,
    x: &TensorView,
    dtype: DType,
    shape: &[usize],
) -> Result<Tensor> {
    let mut result = Tensor::zeros(dtype, shape)?;
    let reducer = reduce.reducer;
    for (index, row) in offsets(x.shape(), |axis| !reduce.axes.contains(&axis)).enumerate() {
        let steps = offsets(x.shape(), |axis| reduce.axes.contains(&axis));
        let elements = steps.map(|step| Scalar::read(x.dtype(), x.as_bytes(), row + step));
        let value = match reducer.is_arg() {
            true => Scalar::from_int(dtype, position_of_best(reducer, elements) as i128),
            false => fold(reducer, dtype, elements),
        };
        value.write(&mut result, index);
    }
    Ok(result)
}

/// Blocks of lanes, lanes folded by halves, and blocks folded as adjacent pairs.
fn fold(reducer: Reducer, dtype: DType, elements: impl Iterator<Item = Scalar>) -> Scalar {
    let combine = |a, b| apply(reducer.combine(), dtype, &[a, b]);
    let mut elements = elements.peekable();
    let mut blocks = Vec::new();
    while elements.peek().is_some() {
        let mut lanes = [reducer.identity(dtype); LANES];
        for (i, element) in elements.by_ref().take(BLOCK).enumerate() {
            lanes[i % LANES] = combine(lanes[i % LANES], element);
        }
        let mut half = LANES / 2;
        while half > 0 {
            (0..half).for_each(|i| lanes[i] = combine(lanes[i], lanes[i + half]));
            half /= 2;
        }
        blocks.push(lanes[0]);
    }
    while blocks.len() > 1 {
        blocks = blocks.chunks(2).filter_map(|pair| pair.iter().copied().reduce(combine)).collect();
    }
    blocks.pop().unwrap_or(reducer.of_nothing(dtype))
}

/// The position of the first NaN, or else of the first extreme.
fn position_of_best(reducer: Reducer, elements: impl Iterator<Item = Scalar>) -> usize {
    let better = if reducer == Reducer::ArgMax { MapOp::Gt } else { MapOp::Lt };
    let best = elements.enumerate().reduce(|best, next| {
        let wins = next.1.is_nan() || apply(better, DType::Bool, &[next.1, best.1]).bits() == 1;
        if wins && !best.1.is_nan() { next } else { best }
    });
    best.map_or(0, |best| best.0)
}

/// Each result is `earlier blocks + (earlier groups of its block + prefix within its group)`.
pub(super) fn scan(reducer: Reducer, x: &TensorView, axis: usize) -> Result<Tensor> {
    let dtype = x.dtype();
    let combine = |a, b| apply(reducer.combine(), dtype, &[a, b]);
    let mut result = Tensor::zeros(dtype, x.shape())?;
    if result.is_empty() {
        return Ok(result);
    }
    let (length, stride) = (x.shape()[axis], x.shape()[axis + 1..].iter().product::<usize>());
    for row in offsets(x.shape(), |other| other != axis) {
        let mut blocks = reducer.identity(dtype);
        for first in (0..length).step_by(BLOCK) {
            let block: Vec<usize> =
                (first..length.min(first + BLOCK)).map(|i| i * stride).collect();
            let mut groups = reducer.identity(dtype);
            for group in block.chunks(SCAN_GROUP) {
                let read = |step: &usize| Scalar::read(dtype, x.as_bytes(), row + step);
                let mut prefix: Vec<Scalar> = group.iter().map(read).collect();
                // In each run of 2, 4, 8 and 16, the upper half takes in the lower half's total.
                for half in (0..SCAN_GROUP.ilog2()).map(|level| 1 << level) {
                    for i in (0..prefix.len()).filter(|i| i & half != 0) {
                        prefix[i] = combine(prefix[i / half * half - 1], prefix[i]);
                    }
                }
                for (step, &within) in group.iter().zip(&prefix) {
                    combine(blocks, combine(groups, within)).write(&mut result, row + step);
                }
                groups = combine(groups, prefix[prefix.len() - 1]);
            }
            blocks = combine(blocks, groups);
        }
    }
    Ok(result)
}

/// The offsets, in row-major order, of the elements that are at 0 on all but the chosen axes.
pub(super) fn offsets(
    shape: &[usize],
    chosen: impl Fn(usize) -> bool,
) -> impl Iterator<Item = usize> {
    let stride = |axis: usize| shape[axis + 1..].iter().product();
    let axes = (0..shape.len()).rev().filter(|&axis| chosen(axis));
    let axes: Vec<(usize, usize)> = axes.map(|axis| (shape[axis], stride(axis))).collect();
    (0..axes.iter().map(|axis| axis.0).product()).map(move |mut rest: usize| {
        let mut offset = 0;
        for (length, stride) in &axes {
            offset += rest % length * stride;
            rest /= length;
        }
        offset
    })
}
