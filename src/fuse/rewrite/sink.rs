//! Moves a transposition that follows a matrix product toward the outputs, past the operations that
//! do not mind it. A convolution computes with its channels last, and begins and ends with a
//! transposition. Those of neighbouring layers then cancel, and all between them keeps that layout.

use std::sync::Arc;

use kfuse_ir::op::{Gather, Op, Reduce, View};
use kfuse_ir::{DType, Dim};

use super::Rewriter;
use super::product::moves_last;
use crate::flow::{Step, ValueId};
use crate::index::reshaped_groups;

impl Rewriter<'_> {
    /// The value of a node as a sinking transposition of another, if it can be.
    pub(super) fn sink(
        &mut self,
        op: &Op,
        args: &[ValueId],
        dtype: DType,
        shape: &Arc<[Dim]>,
    ) -> Option<ValueId> {
        let is_whole =
            |arg: &&ValueId| !matches!(op, Op::Map(_)) || self.flow[**arg].shape == *shape;
        let found = args.iter().filter(is_whole).find_map(|&arg| Some((arg, self.sinking(arg)?)));
        let Some((operand, (source, axes))) = found else {
            let Op::View(View::Transpose(axes)) = op else { return None };
            let starts = self.follows_product[args[0]] && moves_last(axes, shape);
            return (self.machine.fuse && starts).then(|| self.restore(args[0], axes));
        };
        let mut op = op.clone();
        match &mut op {
            Op::View(View::Transpose(more)) => {
                let both: Vec<usize> = more.iter().map(|&axis| axes[axis]).collect();
                Some(self.restore(source, &both))
            }
            Op::View(View::Reshape) => {
                let axes = reshaped_axes(&self.flow[operand].shape, &axes, shape)?;
                let reshaped = self.reshape(source, unpermuted(shape, &axes));
                Some(self.restore(reshaped, &axes))
            }
            Op::Map(_) => Some(self.beneath(op, args, dtype, shape, &axes)),
            Op::View(View::Broadcast) if axes.len() == shape.len() => {
                Some(self.beneath(op, args, dtype, shape, &axes))
            }
            Op::Concat(axis)
            | Op::View(
                View::Slice { axis, .. } | View::Pad { axis, .. } | View::Roll { axis, .. },
            ) => {
                *axis = axes[*axis];
                Some(self.beneath(op, args, dtype, shape, &axes))
            }
            Op::View(View::Window { axis, .. }) => {
                *axis = axes[*axis];
                let axes = [&axes[..], &[axes.len()]].concat();
                let windows = self.node(op, vec![source], dtype, unpermuted(shape, &axes));
                Some(self.restore(windows, &axes))
            }
            Op::Gather(Gather::Take, axis)
                if operand == args[0] && self.flow[args[1]].shape.len() == 1 =>
            {
                *axis = axes[*axis];
                let taken = self.node(op, vec![source, args[1]], dtype, unpermuted(shape, &axes));
                Some(self.restore(taken, &axes))
            }
            Op::Reduce(reduce) => self.reduce_beneath(reduce, source, dtype, shape, &axes),
            Op::View(View::Broadcast | View::Strided { .. })
            | Op::Input(_)
            | Op::Constant(_)
            | Op::Array(_)
            | Op::Size(_)
            | Op::Arange
            | Op::Gather(..)
            | Op::Scan(..)
            | Op::Matmul
            | Op::Scatter(..)
            | Op::Sort(_)
            | Op::Search(_)
            | Op::Segments(..)
            | Op::Nonzero
            | Op::Update(_)
            | Op::Loop(..)
            | Op::Result(_) => None,
        }
    }

    /// What a sinking transposition is of, and its axes.
    fn sinking(&self, id: ValueId) -> Option<(ValueId, Vec<usize>)> {
        let Step::Op(Op::View(View::Transpose(axes))) = &self.flow[id].step else { return None };
        self.sinking.contains(&id).then(|| (self.flow[id].args[0], axes.clone()))
    }

    /// A transposition that goes on sinking, unless it changes nothing.
    fn restore(&mut self, id: ValueId, axes: &[usize]) -> ValueId {
        if axes.is_sorted() {
            return id;
        }
        let transposed = self.transpose(id, axes);
        self.sinking.insert(transposed);
        transposed
    }

    /// An operation whose operands have the axes of its result, done before the transposition.
    fn beneath(
        &mut self,
        op: Op,
        args: &[ValueId],
        dtype: DType,
        shape: &[Dim],
        axes: &[usize],
    ) -> ValueId {
        let args = args.iter().map(|&arg| self.undone(arg, axes)).collect();
        let result = self.node(op, args, dtype, unpermuted(shape, axes));
        self.restore(result, axes)
    }

    /// The value that this one is that transposition of, once it is broadcast to as many axes.
    fn undone(&mut self, id: ValueId, axes: &[usize]) -> ValueId {
        let (own, back) = (self.flow[id].shape.clone(), inverse(axes));
        let shape = [&vec![1.into(); axes.len() - own.len()], &own[..]].concat();
        if own.is_empty() {
            id
        } else if self.flow.is_uniform(id) {
            let scalar = self.flow[id].args[0];
            self.view(View::Broadcast, scalar, unpermuted(&shape, axes))
        } else if let Some((source, own)) = self.sinking(id).filter(|own| own.1.len() == axes.len())
        {
            let both: Vec<usize> = back.iter().map(|&axis| own[axis]).collect();
            if both.is_sorted() { source } else { self.transpose(source, &both) }
        } else {
            let widened = self.reshape(id, shape.into());
            self.transpose(widened, &back)
        }
    }

    /// `None` if the elements would come in another order, and that matters.
    fn reduce_beneath(
        &mut self,
        reduce: &Reduce,
        source: ValueId,
        dtype: DType,
        shape: &Arc<[Dim]>,
        axes: &[usize],
    ) -> Option<ValueId> {
        let mut reduced: Vec<usize> = reduce.axes.iter().map(|&axis| axes[axis]).collect();
        if !reduced.is_sorted() && (reduce.reducer.is_arg() || reduce.reducer.is_ordered(dtype)) {
            return None;
        }
        reduced.sort_unstable();
        let mut kept = self.flow[source].shape.to_vec();
        reduced.iter().for_each(|&axis| kept[axis] = 1.into());
        let op = Op::Reduce(Reduce { axes: reduced, keepdims: true, ..reduce.clone() });
        let result = self.node(op, vec![source], dtype, kept.into());
        let restored = self.restore(result, axes);
        let sunk = self.sink(&Op::View(View::Reshape), &[restored], dtype, shape);
        Some(sunk.unwrap_or_else(|| self.reshape(restored, shape.clone())))
    }
}

fn inverse(axes: &[usize]) -> Vec<usize> {
    let mut back = Vec::from_iter(0..axes.len());
    back.sort_by_key(|&place| axes[place]);
    back
}

/// The shape that becomes this one when it is transposed.
fn unpermuted(shape: &[Dim], axes: &[usize]) -> Arc<[Dim]> {
    inverse(axes).into_iter().map(|axis| shape[axis].clone()).collect()
}

/// The transposition that can follow a reshape, in the place of `axes` before it. There is one if the
/// axes that it merges lie one after another in the source. Axes of length 1 go first.
fn reshaped_axes(from: &[Dim], axes: &[usize], to: &[Dim]) -> Option<Vec<usize>> {
    let real = |shape: &[Dim]| Vec::from_iter((0..shape.len()).filter(|&axis| !shape[axis].is(1)));
    let lengths = |shape: &[Dim], axes: &[usize]| {
        Vec::from_iter(axes.iter().map(|&axis| shape[axis].clone()))
    };
    let (old, new) = (real(from), real(to));
    let rank = |&axis: &usize| old.iter().filter(|&&other| axes[other] < axes[axis]).count();
    let mut keys = vec![None; to.len()];
    for (made, source) in reshaped_groups(&lengths(to, &new), &lengths(from, &old)) {
        let ranks: Vec<usize> = old[source].iter().map(rank).collect();
        if !ranks.is_sorted_by(|a, b| a + 1 == *b) {
            return None;
        }
        new[made].iter().for_each(|&axis| keys[axis] = ranks.first().copied());
    }
    let mut order = Vec::from_iter(0..to.len());
    order.sort_by_key(|&axis| keys[axis]);
    Some(inverse(&order))
}
