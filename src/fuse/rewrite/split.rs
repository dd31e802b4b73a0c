//! Splits a long reduction into its blocks and a fold of their results, in the language's own
//! order, so that all cores can share it and read memory front to back.

use std::sync::Arc;

use kfuse_ir::graph::{Body, Node};
use kfuse_ir::op::{BLOCK, Gather, LANES, MapOp, Op, Reduce, Reducer};
use kfuse_ir::scalar::Scalar;
use kfuse_ir::{DType, Dim};
use rustc_hash::FxHashSet;

use super::Rewriter;
use crate::flow::{Step, Value, ValueId};
use crate::machine::held_bytes;

/// Below this many elements, a second launch costs more than sharing the work saves.
const LONG: f64 = (1 << 17) as f64;
/// One task takes far longer to fold more totals in pairs than another launch takes.
const MANY_BLOCKS: i64 = 4096;
/// From this many elements on, the totals of classes are worth saving on, and a kernel of their own.
const AMPLE: f64 = (1 << 23) as f64;

/// The first of the trailing axes of `shape` that `axes` does not reduce.
pub(in crate::fuse) fn first_column(shape: &[Dim], axes: &[usize]) -> usize {
    axes.iter().rev().find(|&&axis| !shape[axis].is(1)).map_or(0, |axis| axis + 1)
}

/// The shapes of the tensors that some kinds of reduction take. Reductions of one shape may share a
/// kernel, so each must suit the others.
#[derive(Default)]
pub(super) struct ReducedShapes {
    along_rows: FxHashSet<Arc<[Dim]>>,
    /// Only the counts of elements, as these tensors may yet be transposed.
    in_order: FxHashSet<Dim>,
}

impl ReducedShapes {
    pub fn of(body: &Body) -> ReducedShapes {
        let mut found = ReducedShapes::default();
        for node in body.nodes.values() {
            let Op::Reduce(reduce) = &node.op else { continue };
            let Node { shape, dtype, .. } = &body.nodes[node.args[0]];
            if first_column(shape, &reduce.axes) == shape.len() {
                found.along_rows.insert(shape.clone());
            }
            if reduce.reducer.is_ordered(*dtype) {
                found.in_order.insert(Dim::product(shape.iter()));
            }
        }
        found
    }
}

/// The bytes of the accumulators that reduce one block of rows.
pub(in crate::fuse) fn accumulator_bytes(
    reducer: Reducer,
    dtype: DType,
    classes: usize,
    columns: i64,
) -> usize {
    let rows = if reducer.is_ordered(dtype) { LANES / classes } else { 1 };
    (columns as usize).saturating_mul(rows * held_bytes(dtype))
}

impl Rewriter<'_> {
    /// The reduction as a fold of its blocks, without its axes of length 1, if splitting it pays.
    pub fn split(&mut self, reduce: &Reduce, operand: ValueId) -> Option<ValueId> {
        let (shape, dtype) = (self.flow[operand].shape.clone(), self.flow[operand].dtype);
        let (reducer, axes) = (reduce.reducer, &reduce.axes);
        let kept = |range: std::ops::Range<usize>| -> Vec<Dim> {
            range
                .filter(|axis| !axes.contains(axis) && !shape[*axis].is(1))
                .map(|axis| shape[axis].clone())
                .collect()
        };
        let mut boundary = first_column(&shape, axes);
        let few = self.bounds.most(&Dim::product(&shape[boundary..]))
            <= self.machine.few_columns(reducer, dtype);
        let is_long = self.bounds.elements(axes.iter().map(|&axis| &shape[axis])) >= BLOCK as f64;
        let is_skinny = boundary < shape.len() && self.machine.dice.choose(few && is_long, 8);
        let width = self.bounds.elements(&shape[boundary..]);
        let rows = (0..boundary).rev().take_while(|axis| axes.contains(axis) || shape[*axis].is(1));
        let is_broken = self.bounds.elements(rows.map(|axis| &shape[axis])) < 16.0;
        if is_skinny && width > 1.0 && is_broken && self.bounds.elements(&kept(0..boundary)) >= 32.0
        {
            // Too few rows follow one another for a vector, which runs across a kept axis instead.
            return None;
        } else if is_skinny {
            boundary = shape.len();
        }
        let (outer, columns) = (kept(0..boundary), kept(boundary..shape.len()));
        let count = Dim::product(axes.iter().map(|&axis| &shape[axis]));
        let length = self.bounds.typical(&count);

        let (classes, pays) = if is_skinny && width > 1.0 {
            // Each column of a block is a run of its own, which finds the block in the cache.
            (None, length * width >= LONG)
        } else if columns.is_empty() {
            (None, length >= LONG && self.machine.idles_on(self.bounds.elements(&outer)))
        } else {
            let is_alone = !self.reduced.along_rows.contains(&shape);
            let ample = self.machine.dice.choose(is_alone && length * width >= AMPLE, 3)
                && self.bounds.most(&Dim::product(&columns)) <= BLOCK as i64;
            let is_ordered = reducer.is_ordered(dtype)
                || self.reduced.in_order.contains(&Dim::product(shape.iter()));
            let is_scarce =
                self.bounds.elements(&outer) * length < (BLOCK * self.machine.work_items) as f64;
            let divides = self.machine.dice.choose(width >= 64.0 && (is_ordered || is_scarce), 2);
            let classes = self.machine.lane_classes(divides, ample);
            let bytes = accumulator_bytes(
                reducer,
                dtype,
                classes,
                self.bounds.most(&Dim::product(&columns)),
            );
            if reducer.is_arg() || bytes > self.machine.private_bytes * 2 / 3 {
                return None;
            }
            let (row_bytes, matrices) =
                (width * dtype.bytes() as f64, self.bounds.elements(&outer));
            let is_long = length >= 256.0 && length * width >= LONG;
            (Some(classes), is_long && !self.machine.suits_strips(length, row_bytes, matrices))
        };
        if !self.machine.dice.choose(pays, 3) || !count.ceil_div(BLOCK as i64).is_tame() {
            return None;
        }

        let along = outer.len();
        let by_block = [
            outer,
            vec![count.ceil_div(BLOCK as i64)],
            Vec::from_iter(classes.map(Dim::from)),
            columns,
        ]
        .concat();
        let blocks = Step::Blocks { reducer, axes: axes.clone(), classes, pairs: false };
        Some(self.in_blocks(blocks, operand, &by_block, along, true))
    }

    /// Takes the step `blocks`, whose result has this shape, and folds its blocks, which lie `along`
    /// that axis. It may split that fold `again`.
    fn in_blocks(
        &mut self,
        blocks: Step,
        operand: ValueId,
        shape: &[Dim],
        along: usize,
        again: bool,
    ) -> ValueId {
        let Step::Blocks { reducer, ref axes, classes, pairs } = blocks else {
            unreachable!("the callers give no other")
        };
        let dtype = self.flow[operand].dtype;
        if reducer.is_arg() {
            let extreme = if reducer == Reducer::ArgMax { Reducer::Max } else { Reducer::Min };
            let best = Step::Blocks { reducer: extreme, axes: axes.clone(), classes, pairs };
            let best = self.add(best, &[operand], dtype, shape);
            let within = self.add(blocks, &[operand], DType::I64, shape);
            return self.position_of_best(reducer, best, within, along, again);
        }
        let mut partial = self.add(blocks, &[operand], dtype, shape);
        if classes.is_some() {
            // The classes are the last levels of the fold of a block's lanes.
            partial = self.fold(reducer, partial, along + 1, false);
            let is_ample = self.bounds.elements(self.flow[operand].shape.iter()) >= AMPLE
                && self.machine.outruns_its_folds();
            let stands_apart = self.machine.has_slow_tasks() && !shape[along].is(1);
            if stands_apart && self.machine.dice.choose(is_ample, 3) {
                self.flow.laid_out.insert(partial);
            }
        }
        self.fold_blocks(reducer, partial, along, again)
    }

    /// Folds the totals of blocks. Where they may be many, they are first taken in blocks themselves.
    fn fold_blocks(
        &mut self,
        reducer: Reducer,
        totals: ValueId,
        axis: usize,
        again: bool,
    ) -> ValueId {
        let Value { dtype, shape, .. } = &self.flow[totals];
        let (pairs, mut shape) = (reducer.is_ordered(*dtype), shape.to_vec());
        let length = shape.remove(axis);
        // Where the order is free, members take several vectors in each round.
        let many = self.bounds.most(&length) > MANY_BLOCKS * if pairs { 1 } else { 16 }
            && self.bounds.elements(&shape) <= 64.0
            && self.machine.outruns_its_folds();
        let blocks = length.ceil_div(BLOCK as i64);
        let can_split = self.machine.has_slow_tasks() && !length.is(1) && blocks.is_tame();
        if can_split && again && self.machine.dice.choose(many, 6) {
            shape.push(blocks);
            let step = Step::Blocks { reducer, axes: vec![axis], classes: None, pairs };
            self.in_blocks(step, totals, &shape, shape.len() - 1, false)
        } else {
            self.fold(reducer, totals, axis, pairs)
        }
    }

    pub(super) fn fold(
        &mut self,
        reducer: Reducer,
        operand: ValueId,
        axis: usize,
        pairs: bool,
    ) -> ValueId {
        let (mut shape, dtype) = (self.flow[operand].shape.to_vec(), self.flow[operand].dtype);
        let length = shape.remove(axis);
        let reduce = Reduce { reducer, axes: vec![axis], keepdims: false, needs_elements: false };
        match (length.is(1), reducer.is_arg()) {
            (true, true) => self.constant(Scalar::from_int(DType::I64, 0), &shape),
            (true, false) => self.reshape(operand, shape.into()),
            (false, true) => self.op(Op::Reduce(reduce), &[operand], DType::I64, shape),
            (false, false) if pairs => {
                self.add(Step::Pairs { reducer, axis }, &[operand], dtype, shape)
            }
            (false, false) => self.op(Op::Reduce(reduce), &[operand], dtype, shape),
        }
    }

    /// The first best block's start, plus the position of its best element within it.
    fn position_of_best(
        &mut self,
        reducer: Reducer,
        best: ValueId,
        within: ValueId,
        axis: usize,
        again: bool,
    ) -> ValueId {
        let shape = [&self.flow[best].shape[..axis], &[1.into()]].concat();
        let block = self.fold_blocks(reducer, best, axis, again);
        let block = self.reshape(block, shape[..].into());
        let offset =
            self.op(Op::Gather(Gather::Along, axis), &[within, block], DType::I64, &shape[..]);
        let size = self.constant(Scalar::from_int(DType::I64, BLOCK as i128), &[]);
        let start = self.op(Op::Map(MapOp::Mul), &[block, size], DType::I64, &shape[..]);
        self.op(Op::Map(MapOp::Add), &[start, offset], DType::I64, shape)
    }
}
