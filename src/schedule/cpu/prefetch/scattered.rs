//! Prefetches for loads whose order the hardware cannot follow: gathers, and the columns of a block.

use kfuse_ir::op::MapOp;

use super::{LARGE_BYTES, MOST_RUNS, Outer, Prefetcher, ROW_BYTES};
use crate::flow::ValueId;
use crate::index::{Index, Var};
use crate::region::Inst;
use crate::schedule::tree::loops_mut;
use crate::schedule::{Gathered, Item, Loop, Operation};

/// A row of up to this many bytes is short. If it is not aligned, its one more line matters.
const SHORT_BYTES: f64 = 1024.0;
/// The most indices to look ahead by.
const FURTHEST: f64 = 32.0;

impl Prefetcher<'_> {
    /// The buffer, the offset and the checks of a load from a large buffer.
    fn large_load(&self, item: &Item) -> Option<(ValueId, &Index, &[Inst])> {
        let Item::Compute(id) = item else { return None };
        let inst = &self.schedule.insts[*id];
        let Operation::Load(value, offset) = &inst.op else { return None };
        let bytes = self.schedule.space.bounds.typical(&self.flow[*value].bytes());
        (bytes >= LARGE_BYTES).then_some((*value, offset, &inst.args))
    }

    /// Where vectors take `width` elements of each gathered row, they fetch those of a later index.
    pub(super) fn gathered_rows(&self, items: &mut Vec<Item>, columns: Var, width: usize) {
        let hints = items.iter().filter_map(|item| self.later_row(item, columns, width));
        let hints: Vec<Item> = hints.take(MOST_RUNS).flatten().collect();
        items.extend(hints);
        loops_mut(items).for_each(|inner| self.gathered_rows(&mut inner.body, columns, width));
    }

    fn later_row(&self, item: &Item, columns: Var, width: usize) -> Option<Vec<Item>> {
        let (insts, space) = (&self.schedule.insts, &self.schedule.space);
        let (value, offset, &[check]) = self.large_load(item)? else { return None };
        let Operation::Check(var) = insts[check].op else { return None };
        let mut index = &insts[insts[check].args[0]];
        if index.op == Operation::Map(MapOp::Cast) {
            index = &insts[index.args[0]];
        }
        let Operation::Load(indices, at) = &index.op else { return None };
        let run = (width * self.flow[value].dtype.bytes()) as f64;
        let is_plain = index.args.is_empty() && index.dtype.is_integer();
        let is_row = !at.vars().contains(columns) && offset.stride(columns)?.is(1);
        if !is_plain || !is_row || run > 16.0 * self.distance {
            return None;
        }
        let steps = (4.0 * self.distance / run).ceil().min(FURTHEST) as i64;
        let at = space.min(at.clone() + steps, self.flow[*indices].count() - 1);
        let row = Some(Gathered { indices: *indices, at, stride: offset.stride(var)? });
        let offset = space.substitute(offset, var, &Index::default());
        let lanes = if run <= SHORT_BYTES { &[0, 15][..] } else { &[0] };
        let hint =
            |&lane: &i64| Item::Prefetch { value, offset: offset.clone() + lane, row: row.clone() };
        Some(lanes.iter().map(hint).collect())
    }

    /// Where a pass picks a row's elements out of order, or one column of a block, it fetches a
    /// later row or block in order.
    pub(super) fn next_slab(&self, item: &Item, pass: &Loop, outer: &[Outer]) -> Option<Item> {
        let (value, offset, checks) = self.large_load(item)?;
        let bytes = self.flow[value].dtype.bytes() as f64;
        let offset = match *checks {
            [] => self.next_block(offset, pass, outer)?,
            [check] => self.next_row(offset, check, bytes, pass, outer)?,
            _ => return None,
        };
        Some(Item::Prefetch { value, offset, row: None })
    }

    fn next_row(
        &self,
        offset: &Index,
        check: Inst,
        bytes: f64,
        pass: &Loop,
        outer: &[Outer],
    ) -> Option<Index> {
        let space = &self.schedule.space;
        let Operation::Check(gathered) = self.schedule.insts[check].op else { return None };
        let length = space.typical(gathered.into());
        let fits = length <= 2.0 * pass.trips && length * bytes <= 2.0 * ROW_BYTES.end();
        let &(rows, _) = outer.iter().rfind(|outer| offset.vars().contains(outer.0))?;
        let is_along = !offset.vars().contains(pass.var) && offset.stride(gathered)?.is(1);
        let in_order = space.substitute(offset, gathered, &pass.var.into());
        let steps = (4.0 * self.distance / (length * bytes)).ceil();
        (fits && is_along).then(|| self.later(&in_order, rows, steps))
    }

    /// Each column's pass fetches its share of the next block.
    fn next_block(&self, offset: &Index, pass: &Loop, outer: &[Outer]) -> Option<Index> {
        let &[.., (blocks, _), (column, width)] = outer else { return None };
        let stride = offset.stride(pass.var)?.as_constant()?;
        let is_column = stride > 2 && stride as f64 == width && offset.stride(column)?.is(1);
        let first = self.schedule.space.substitute(offset, pass.var, &pass.start) - column;
        let passed = Index::from(column) * pass.trips as i64 + pass.var - &pass.start;
        is_column.then(|| self.later(&first, blocks, 1.0) + passed)
    }
}
