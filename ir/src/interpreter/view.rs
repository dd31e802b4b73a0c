//! The meaning of the operations that only move elements.

use super::{element, tabulate};
use crate::bind::Sizes;
use crate::op::{Fill, View};
use crate::{Result, Tensor, TensorView};

pub(super) fn rearrange(
    view: &View,
    x: &TensorView,
    shape: &[usize],
    sizes: &Sizes,
) -> Result<Tensor> {
    let along = |axis: usize, source: &dyn Fn(i64, i64) -> i64| {
        let mut from = vec![0; shape.len()];
        tabulate(x.dtype(), shape, |at| {
            from.copy_from_slice(at);
            from[axis] = source(at[axis] as i64, x.shape()[axis] as i64) as usize;
            Ok(element(x, &from))
        })
    };
    match view {
        View::Reshape => Tensor::from_bytes_with(x.dtype(), shape, |bytes| {
            bytes.copy_from_slice(x.as_bytes());
            Ok(())
        }),
        View::Broadcast => tabulate(x.dtype(), shape, |at| Ok(element(x, at))),
        View::Transpose(axes) => {
            let mut from = vec![0; shape.len()];
            tabulate(x.dtype(), shape, |at| {
                axes.iter().zip(at).for_each(|(&axis, &i)| from[axis] = i);
                Ok(element(x, &from))
            })
        }
        View::Slice { axis, start, step, .. } => {
            let start = sizes.eval(start);
            along(*axis, &|i, _| start + i * step)
        }
        View::Strided { start, strides } => {
            let strides: Vec<i64> = strides.iter().map(|stride| sizes.eval(stride)).collect();
            tabulate(x.dtype(), shape, |at| {
                let steps = at.iter().zip(&strides).map(|(&i, stride)| i as i64 * stride);
                Ok(element(x, &[(sizes.eval(start) + steps.sum::<i64>()) as usize]))
            })
        }
        View::Window { axis, step, dilation } => {
            let mut from = vec![0; shape.len() - 1];
            tabulate(x.dtype(), shape, |at| {
                from.copy_from_slice(&at[..at.len() - 1]);
                from[*axis] = at[*axis] * *step as usize + at[at.len() - 1] * *dilation as usize;
                Ok(element(x, &from))
            })
        }
        View::Roll { axis, shift } => {
            let shift = sizes.eval(shift);
            along(*axis, &|i, length| (i - shift % length).rem_euclid(length))
        }
        View::Pad { axis, before, fill, .. } => {
            let before = sizes.eval(before);
            along(*axis, &|i, length| match fill {
                Fill::Edge => (i - before).clamp(0, length - 1),
                Fill::Wrap => (i - before).rem_euclid(length),
                Fill::Reflect => {
                    let period = (2 * length - 2).max(1);
                    let phase = (i - before).rem_euclid(period);
                    phase.min(period - phase)
                }
            })
        }
    }
}

pub(super) fn concat(parts: &[TensorView], axis: usize, shape: &[usize]) -> Result<Tensor> {
    Tensor::from_bytes_with(parts[0].dtype(), shape, |mut bytes| {
        let rows: usize = if bytes.is_empty() { 0 } else { shape[..axis].iter().product() };
        for (row, part) in (0..rows).flat_map(|row| parts.iter().map(move |part| (row, part))) {
            let length = part.as_bytes().len() / rows;
            let (head, rest) = bytes.split_at_mut(length);
            head.copy_from_slice(&part.as_bytes()[row * length..][..length]);
            bytes = rest;
        }
        Ok(())
    })
}
