//! Splits a long scan into its blocks, in the language's own order, so that all cores can share it.

use std::sync::Arc;

use kfuse_ir::Dim;
use kfuse_ir::op::{BLOCK, Fill, Op, Reducer, View};

use super::Rewriter;
use crate::flow::{Step, ValueId};

impl Rewriter<'_> {
    pub(super) fn scan(&mut self, reducer: Reducer, operand: ValueId, axis: usize) -> ValueId {
        if self.awkward_order(operand).is_some() {
            self.lay_out(operand);
        }
        let (shape, dtype) = (self.flow[operand].shape.clone(), self.flow[operand].dtype);
        let (length, blocks) =
            (self.bounds.typical(&shape[axis]), shape[axis].ceil_div(BLOCK as i64));
        let rows = self.bounds.elements(shape.iter()) / length;
        let fits =
            self.bounds.typical(&self.flow[operand].bytes()) < self.machine.allocation_bytes as f64;
        let pays = self.machine.shares_scans(length, rows) && fits;
        let can_split = self.machine.fuse && blocks.is_tame();
        if !(can_split && self.machine.dice.choose(pays, 6)) {
            return self.op(Op::Scan(reducer, axis), &[operand], dtype, shape);
        }
        let with = |lengths: &[Dim]| -> Arc<[Dim]> {
            [&shape[..axis], lengths, &shape[axis + 1..]].concat().into()
        };
        let (one, whole) = (Dim::from(1), blocks.clone() * BLOCK);
        let by_block = with(&[blocks.clone(), BLOCK.into()]);

        // No result depends on the elements after it, so any will do to fill the last block.
        let after = &whole - &shape[axis];
        let pad = View::Pad { axis, before: 0.into(), after, fill: Fill::Edge };
        let padded = self.view(pad, operand, with(std::slice::from_ref(&whole)));
        let padded = self.reshape(padded, by_block.clone());
        let within = self.op(Op::Scan(reducer, axis + 1), &[padded], dtype, by_block.clone());
        self.flow.block_scans.insert(within);

        let totals = self.slice(within, axis + 1, (BLOCK - 1).into(), one.clone());
        let identity = self.constant(reducer.identity(dtype), &with(&[one.clone(), one.clone()]));
        let shifted = with(&[&blocks + 1, one]);
        let totals = self.op(Op::Concat(axis), &[identity, totals], dtype, shifted.clone());
        // The one task that takes them in should find them side by side.
        self.flow.laid_out.insert(totals);
        let earlier = self.add(Step::Running { reducer, axis }, &[totals], dtype, shifted);
        let earlier = self.slice(earlier, axis, 0.into(), blocks);

        let result = self.op(Op::Map(reducer.combine()), &[earlier, within], dtype, by_block);
        let result = self.reshape(result, with(&[whole]));
        self.slice(result, axis, 0.into(), shape[axis].clone())
    }
}
