//! Packs the right operand of a matrix product into panels of columns, as its kernel reads them:
//! constant weights once and for all, and other matrices in each call if they serve many rows.

use std::sync::{Mutex, PoisonError};

use kfuse_ir::op::{Array, Fill, Op, View};
use kfuse_ir::{DType, Dim, IntoShape, Tensor};
use rustc_hash::FxHashMap;

use super::Rewriter;
use crate::flow::{Step, Value, ValueId};
use crate::machine::NEAR_ROWS;

/// Fewer weights than this stay in the first-level cache however they lie.
const PACKED_ELEMENTS: usize = 1024;
/// Packing in each call pays from so many rows for each matrix, and so many multiplications in all.
const MANY_ROWS: f64 = 48.0;
const MANY_STEPS: f64 = (1 << 22) as f64;
/// How many views of an array are looked through.
const MOST_VIEWS: usize = 8;

/// The weights of one graph that have been packed, so that its classes of sizes share them.
#[derive(Default)]
pub(crate) struct Packs(Mutex<FxHashMap<Packing, Array>>);

/// How an axis of a view runs through its array: as nested loops, each with a length and a stride.
type Walk = Vec<(usize, usize)>;

#[derive(PartialEq, Eq, Hash)]
struct Packing {
    weights: Array,
    /// One for each axis. The last two are those of a matrix.
    walks: Vec<Walk>,
    width: usize,
    dtype: DType,
}

impl Packing {
    /// Panels of `width` columns, each row after row. The last is filled up with zeros.
    fn pack(&self) -> Option<Array> {
        let (batch, [rows, columns]) = self.walks.split_last_chunk()?;
        let (matrices, rows, columns) = (offsets(&batch.concat()), offsets(rows), offsets(columns));
        let (source, bytes, width) = (self.weights.0.as_bytes(), self.dtype.bytes(), self.width);
        // Elements that lie side by side move together.
        let run = if columns.is_sorted_by(|a, b| a + 1 == *b) { width } else { 1 };
        let fill = |target: &mut [u8]| {
            let panels = matrices.iter().flat_map(|at| columns.chunks(width).map(move |c| (at, c)));
            for ((matrix, columns), panel) in
                panels.zip(target.chunks_mut(rows.len() * width * bytes))
            {
                for (down, row) in rows.iter().zip(panel.chunks_mut(width * bytes)) {
                    let parts = row[..columns.len() * bytes].chunks_mut(run * bytes);
                    for (along, part) in columns.iter().step_by(run).zip(parts) {
                        let from = &source[(matrix + down + along) * bytes..];
                        part.copy_from_slice(&from[..part.len()]);
                    }
                }
            }
            Ok(())
        };
        let batch = batch.iter().map(|walk| walk.iter().map(|(length, _)| length).product());
        let shape = batch.chain([columns.len().div_ceil(width), rows.len(), width]);
        Tensor::from_bytes_with(self.dtype, &shape.collect::<Vec<_>>(), fill).ok().map(Array::new)
    }
}

fn offsets(walk: &[(usize, usize)]) -> Vec<usize> {
    walk.iter().fold(vec![0], |outer, &(length, stride)| {
        outer.iter().flat_map(|at| (0..length).map(move |i| at + i * stride)).collect()
    })
}

/// Divides the loops among the axes of a shape. `None` if a loop and an axis only overlap.
fn divided(mut loops: Walk, shape: &[Dim]) -> Option<Vec<Walk>> {
    let mut walks = vec![Walk::new(); shape.len()];
    for (walk, length) in walks.iter_mut().zip(shape).rev() {
        let mut left = length.as_constant()? as usize;
        while left > 1 {
            let (own, stride) = loops.pop()?;
            let taken = own.min(left);
            if !own.is_multiple_of(taken) || !left.is_multiple_of(taken) {
                return None;
            }
            loops.extend((own > taken).then_some((own / taken, stride * taken)));
            walk.insert(0, (taken, stride));
            left /= taken;
        }
    }
    Some(walks)
}

impl Rewriter<'_> {
    /// The panels of the right operand of a product with this shape, if packing it pays.
    pub(super) fn packed(&mut self, matrices: ValueId, product: &[Dim]) -> Option<ValueId> {
        let (value, bounds) = (&self.flow[matrices], self.bounds);
        let (_, [depth, columns]) = value.shape.split_last_chunk()?;
        let width = self.machine.panel_width(value.dtype, bounds.most(columns))?;
        let is_wide = 2.0 * bounds.typical(columns) >= self.machine.lanes.min(width) as f64;
        if let Some((weights, walks)) = self.as_weights(matrices) {
            let pays = is_wide && weights.0.len() >= PACKED_ELEMENTS;
            let packing = Packing { weights, walks, width, dtype: value.dtype };
            return self.machine.dice.choose(pays, 2).then(|| self.pack_ahead(packing))?;
        }
        let steps = bounds.elements(product) * bounds.typical(depth);
        let rows = steps / bounds.elements(value.shape.iter());
        let pays = is_wide && rows >= MANY_ROWS && steps >= MANY_STEPS;
        let whole = columns.ceil_div(width as i64) * width;
        let count = Dim::product(&value.shape[..value.shape.len() - 1]) * &whole;
        let is_possible = self.machine.fuse
            && !self.repeats(matrices)
            && count.is_tame()
            && bounds.typical(&count) * (value.dtype.bytes() as f64)
                <= self.machine.allocation_bytes as f64;
        (is_possible && self.machine.dice.choose(pays, 2))
            .then(|| self.pack_in_call(matrices, whole, width))
    }

    /// Constant weights with one column in each of many matrices, as those of a depthwise convolution,
    /// stored with the matrices side by side. Each lane of a vector then has one.
    pub(super) fn side_by_side(&mut self, matrices: ValueId) -> Option<ValueId> {
        let Value { dtype, shape, .. } = self.flow[matrices].clone();
        let [count, depth, columns] = &shape[..] else { return None };
        let width = count.as_constant().filter(|&count| count > 1 && columns.is(1))? as usize;
        let (weights, mut walks) = self.as_weights(matrices)?;
        walks.swap(0, 2);
        let packed = self.pack_ahead(Packing { weights, walks, width, dtype })?;
        let swapped = self.reshape(packed, [columns, depth, count].map(Dim::clone).into());
        Some(self.transpose(swapped, &[2, 1, 0]))
    }

    /// The array that a value is, or is a reshaped or transposed view of.
    fn as_weights(&self, id: ValueId) -> Option<(Array, Vec<Walk>)> {
        let beneath = |&id: &ValueId| {
            let step = &self.flow[id].step;
            matches!(step, Step::Op(Op::View(View::Reshape | View::Transpose(_))))
                .then(|| self.flow[id].args[0])
        };
        let mut views = Vec::from_iter(std::iter::successors(Some(id), beneath).take(MOST_VIEWS));
        let array = &self.flow[views.pop()?];
        let Step::Op(Op::Array(weights)) = &array.step else { return None };
        let mut walks = divided(vec![(weights.0.len(), 1)], &array.shape)?;
        for view in views.into_iter().rev().map(|view| &self.flow[view]) {
            walks = if let Step::Op(Op::View(View::Transpose(axes))) = &view.step {
                axes.iter().map(|&axis| walks[axis].clone()).collect()
            } else {
                divided(walks.concat(), &view.shape)?
            };
        }
        Some((weights.clone(), walks))
    }

    fn pack_ahead(&mut self, packing: Packing) -> Option<ValueId> {
        let mut packs = self.packs.0.lock().unwrap_or_else(PoisonError::into_inner);
        let (panels, dtype) =
            (packs.get(&packing).cloned().or_else(|| packing.pack())?, packing.dtype);
        packs.insert(packing, panels.clone());
        let shape = panels.0.shape().into_shape();
        Some(self.op(Op::Array(panels), &[], dtype, shape))
    }

    /// The last panel is filled up to `whole` columns with copies of the last. An input with short rows
    /// is read where it lies.
    fn pack_in_call(&mut self, matrices: ValueId, whole: Dim, width: usize) -> ValueId {
        let shape = self.flow[matrices].shape.clone();
        let (axis, panels) = (shape.len() - 1, whole.ceil_div(width as i64));
        let is_near = whole == shape[axis] && self.bounds.most(&whole) <= NEAR_ROWS;
        let (before, after) = (Dim::default(), &whole - &shape[axis]);
        let pad = View::Pad { axis, before, after, fill: Fill::Edge };
        let padded = self.view(pad, matrices, [&shape[..axis], &[whole]].concat().into());
        let split = self.reshape(padded, [&shape[..axis], &[panels, width.into()]].concat().into());
        let mut axes = Vec::from_iter(0..=axis + 1);
        axes.swap(axis - 1, axis);
        let panels = self.transpose(split, &axes);
        if !(is_near && self.flow[matrices].is_given()) {
            self.flow.laid_out.insert(panels);
            self.flow.copies.insert(panels);
        }
        panels
    }
}
