//! Puts a matrix product in the flow, with constant weights packed as its kernel reads them.

use std::sync::{Arc, Mutex, PoisonError};

use kfuse_ir::op::{Array, MapOp, Op, View};
use kfuse_ir::{DType, Dim, IntoShape, Tensor};
use rustc_hash::FxHashMap;

use super::Rewriter;
use crate::flow::{Step, ValueId};

/// Fewer weights than this stay in the first-level cache however they lie.
const PACKED_ELEMENTS: usize = 1024;

/// The weights of one graph that have been packed, so that its classes of sizes share them.
#[derive(Default)]
pub(crate) struct Packs(Mutex<FxHashMap<Packing, Array>>);

#[derive(PartialEq, Eq, Hash)]
struct Packing {
    weights: Array,
    depth: usize,
    columns: usize,
    /// How far apart a matrix's rows, and its columns, are in the weights.
    strides: [usize; 2],
    width: usize,
    dtype: DType,
}

impl Packing {
    /// Panels of `width` columns, each row after row. The last is filled up with zeros.
    fn pack(&self) -> Option<Array> {
        let Packing { ref weights, depth, columns, strides: [down, along], width, dtype } = *self;
        let (source, bytes) = (weights.0.as_bytes(), dtype.bytes());
        // Elements that lie side by side move together.
        let run = if along == 1 { width } else { 1 };
        let fill = |target: &mut [u8]| {
            for (number, row) in target.chunks_mut(width * bytes).enumerate() {
                let (first, k) = (number / depth * width, number % depth);
                let real = &mut row[..width.min(columns - first) * bytes];
                for (j, part) in (first..).step_by(run).zip(real.chunks_mut(run * bytes)) {
                    part.copy_from_slice(&source[(k * down + j * along) * bytes..][..part.len()]);
                }
            }
            Ok(())
        };
        let shape = [columns.div_ceil(width), depth, width];
        Tensor::from_bytes_with(dtype, &shape, fill).ok().map(Array::new)
    }
}

impl Rewriter<'_> {
    pub fn product(&mut self, left: ValueId, right: ValueId, shape: Arc<[Dim]>) -> ValueId {
        let (axis, dtype) = (self.flow[left].shape.len() - 1, self.flow[left].dtype);
        // One `fma` onto -0 is a multiplication.
        if self.flow[left].shape[axis].is(1) {
            return self.op(Op::Map(MapOp::Mul), &[left, right], dtype, shape);
        }
        let packed = self.packed(right);
        let step = Step::Product { axis, packed: packed.is_some() };
        self.add(step, &[left, packed.unwrap_or(right)], dtype, shape)
    }

    /// The panels of a matrix that is an array or the transpose of one, if packing it pays.
    fn packed(&mut self, matrix: ValueId) -> Option<ValueId> {
        let value = &self.flow[matrix];
        let [depth, columns] = &value.shape[..] else { return None };
        let (depth, columns) = (depth.as_constant()? as usize, columns.as_constant()? as usize);
        let (array, strides) = match matches!(value.step, Step::Op(Op::View(View::Transpose(_)))) {
            true => (&self.flow[value.args[0]], [1, depth]),
            false => (value, [columns, 1]),
        };
        let Step::Op(Op::Array(weights)) = &array.step else { return None };
        let (dtype, width) = (value.dtype, self.machine.panel_width(value.dtype)?);
        let pays = depth * columns >= PACKED_ELEMENTS && columns >= width / 2;
        if !self.machine.dice.choose(pays, 2) {
            return None;
        }
        let packing = Packing { weights: weights.clone(), depth, columns, strides, width, dtype };
        let mut packs = self.packs.0.lock().unwrap_or_else(PoisonError::into_inner);
        let panels = packs.get(&packing).cloned().or_else(|| packing.pack())?;
        packs.insert(packing, panels.clone());
        let shape = panels.0.shape().into_shape();
        Some(self.op(Op::Array(panels), &[], dtype, shape))
    }
}
