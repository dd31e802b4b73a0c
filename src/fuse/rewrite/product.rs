//! Chooses the form of a matrix product: whether its shared axis is split, and how its operands lie.

use std::sync::Arc;

use kfuse_ir::Dim;
use kfuse_ir::op::{BLOCK, MapOp, Op, Reducer, View};

use super::Rewriter;
use crate::flow::{Step, ValueId};
use crate::machine::HUGE_SIDE;

/// Below this many multiplications, more launches cost more than sharing the work saves. Tiles get
/// through far more of them than single chains do.
const LONG: f64 = (1 << 16) as f64;
const LONG_IN_TILES: f64 = (1 << 22) as f64;

impl Rewriter<'_> {
    pub fn product(&mut self, left: ValueId, right: ValueId, shape: Arc<[Dim]>) -> ValueId {
        let depth = self.flow[left].shape[self.flow[left].shape.len() - 1].clone();
        self.lay_out_windows(left, &shape[shape.len() - 1]);
        match self.splits(&depth, left, &shape) {
            true => self.by_chains(left, right, &depth, shape),
            false => self.whole_product(left, right, shape),
        }
    }

    fn whole_product(&mut self, left: ValueId, right: ValueId, shape: Arc<[Dim]>) -> ValueId {
        let (axis, dtype) = (self.flow[left].shape.len() - 1, self.flow[left].dtype);
        // One `fma` onto -0 is a multiplication.
        if self.flow[left].shape[axis].is(1) {
            return self.op(Op::Map(MapOp::Mul), &[left, right], dtype, shape);
        }
        let packed = self.packed(right, &shape);
        let step = Step::Product { axis, packed: packed.is_some() };
        let is_row = shape[shape.len() - 2].is(1);
        let right = packed.or_else(|| is_row.then(|| self.side_by_side(right))?).unwrap_or(right);
        self.add(step, &[left, right], dtype, shape)
    }

    /// Whether the shared axis has several chains, and the result too few tiles to share out.
    fn splits(&self, depth: &Dim, left: ValueId, shape: &[Dim]) -> bool {
        let (bounds, (batch, sides)) = (self.bounds, shape.split_at(shape.len() - 2));
        let [rows, columns] = [0, 1].map(|side| bounds.typical(&sides[side]));
        let is_possible = bounds.least(depth) > BLOCK as i64
            && self.flow[left].dtype.bytes() >= 4
            && (Dim::product(shape) * depth.ceil_div(BLOCK as i64)).is_tame();
        let long = if rows.min(columns) > 1.0 { LONG_IN_TILES } else { LONG };
        let pays = self.machine.idles_on_product(bounds.elements(batch), rows, columns)
            && bounds.elements(shape) * bounds.typical(depth) >= long
            && self.windowed(left).is_none()
            && !self.is_computed_again(left);
        is_possible && self.machine.dice.choose(pays, 3)
    }

    /// Whether a value follows from a product that a GPU had better not store, as attention's scores do.
    /// The chains of a split would each read a part of it.
    fn is_computed_again(&self, id: ValueId) -> bool {
        let is_huge = |id: &ValueId| {
            let Some((columns, rows)) = self.flow[*id].shape.split_last() else { return false };
            self.bounds.least(columns).min(self.bounds.least(&Dim::product(rows))) > HUGE_SIDE
        };
        let mut stack = Vec::from_iter(Some(id).filter(is_huge));
        let behind = std::iter::from_fn(|| {
            let value = &self.flow[stack.pop()?];
            stack.extend(value.args.iter().copied().filter(is_huge));
            Some(value)
        });
        !self.machine.holds_whole_rows()
            && behind.take(64).any(|value| matches!(value.step, Step::Product { .. }))
    }

    /// The product as a batch of products, one for each chain, and the fold of their results.
    fn by_chains(&mut self, a: ValueId, b: ValueId, depth: &Dim, shape: Arc<[Dim]>) -> ValueId {
        let (axis, block) = (shape.len() - 2, Dim::from(BLOCK));
        let whole = depth.exact_div(&block).unwrap_or_else(|| (depth - 1).floor_div(BLOCK as i64));
        let covered = &whole * &block;
        let runs = [(Dim::default(), whole, block), (covered.clone(), 1.into(), depth - &covered)];
        let mut parts = Vec::new();
        for (start, count, length) in runs.into_iter().filter(|run| !run.2.is(0)) {
            let [left, right] = [(a, 1), (b, 2)].map(|(operand, from_end)| {
                self.chains_of(operand, from_end, &start, [count.clone(), length.clone()])
            });
            let shape = [&shape[..axis], &[count], &shape[axis..]].concat();
            parts.push(self.whole_product(left, right, shape.into()));
        }
        let totals = self.concat(&parts, axis);
        self.fold(Reducer::Sum, totals, axis, self.flow[a].dtype.is_float())
    }

    /// A matrix for each chain: so many of such a length, from `start` along the shared axis.
    fn chains_of(&mut self, id: ValueId, from_end: usize, start: &Dim, cut: [Dim; 2]) -> ValueId {
        let mut shape = self.flow[id].shape.to_vec();
        let axis = shape.len() - from_end;
        shape[axis] = Dim::product(&cut);
        let (start, stop) = (start.clone(), start + &shape[axis]);
        let slice = View::Slice { axis, start, stop, step: 1, from_end: [false; 2] };
        let run = self.view(slice, id, shape[..].into());
        shape.splice(axis..=axis, cut);
        let (mut axes, chains) = (Vec::from_iter(0..shape.len()), self.reshape(run, shape.into()));
        if from_end == 2 {
            return chains;
        }
        axes.swap(axis - 1, axis);
        self.transpose(chains, &axes)
    }

    /// What a value is overlapping windows of, through any other views.
    fn windowed(&self, id: ValueId) -> Option<ValueId> {
        let beneath = |&id: &ValueId| self.flow[id].is_view().then(|| self.flow[id].args[0]);
        let views = std::iter::successors(Some(id), beneath).take(16).map(|id| &self.flow[id]);
        let windows =
            views.filter(|view| matches!(view.step, Step::Op(Op::View(View::Window { .. }))));
        windows.last().map(|window| window.args[0])
    }

    /// A convolution reads each element of its input many times, in runs of channels. So the input is
    /// stored first if it has its channels apart. So is a padded one that has too few for a run, or
    /// whose product has too few columns to pay for panels.
    fn lay_out_windows(&mut self, patches: ValueId, columns: &Dim) {
        let Some(image) = self.windowed(patches) else { return };
        let beneath = |&id: &ValueId| self.padded(id);
        let inside = std::iter::successors(Some(image), beneath).last().unwrap_or(image);
        let channels = self.bounds.elements(self.flow[image].shape.last());
        let is_apart = matches!(&self.flow[inside].step, Step::Op(Op::View(View::Transpose(axes)))
            if moves_last(axes, &self.flow[inside].shape));
        let (lanes, few) = (self.machine.lanes as f64, self.machine.few_product_columns());
        let is_narrow = inside != image
            && !columns.is(1)
            && (channels < lanes || self.bounds.most(columns) <= few);
        if self.machine.fuse && self.machine.dice.choose(is_apart || is_narrow, 4) {
            self.flow.laid_out.insert(image);
            self.flow.copies.insert(image);
        }
    }

    fn padded(&self, id: ValueId) -> Option<ValueId> {
        let value = &self.flow[id];
        matches!(value.step, Step::Op(Op::View(View::Pad { .. })))
            .then(|| value.args[0])
            .or_else(|| self.flow.padded(id))
    }
}

/// Whether a transposition to this shape changes which axis lies side by side.
pub fn moves_last(axes: &[usize], shape: &[Dim]) -> bool {
    let real = || axes.iter().zip(shape).filter(|(_, length)| !length.is(1)).map(|(axis, _)| axis);
    real().next_back() != real().max()
}
