//! Sorts long rows of narrow integers by counting them.

use kfuse_ir::op::{Combine, MapOp, Reducer};
use kfuse_ir::scalar::Scalar;
use kfuse_ir::{DType, Dim};

use super::Rewriter;
use super::keys::Keying;
use crate::flow::ValueId;

/// A row should have so many elements for each value of its type.
const CROWDED: f64 = 8.0;

impl Rewriter<'_> {
    /// The sorted keys, if counting pays. Each key is put where its run begins, and a running maximum
    /// carries it on. Those that do not occur give way to the next.
    pub(super) fn counted(&mut self, keys: ValueId, axis: usize, how: Keying) -> Option<ValueId> {
        let length = self.flow[keys].shape[axis].clone();
        let [low, high] = [Scalar::lowest, Scalar::highest].map(|end| end(how.dtype));
        let values = (!how.dtype.is_float() && how.dtype.bytes() <= 2)
            .then(|| high.int() - low.int() + 1)?;
        let pays = self.bounds.typical(&length) >= (CROWDED * values as f64).max(4096.0);
        if !(pays || (values <= 256 && self.machine.dice.choose(false, 3)))
            || !self.machine.needs_long_runs()
        {
            return None;
        }
        let lowest = if how.descending { !high.int() } else { low.int() };
        let [zero, one] = [0, 1].map(|number| Scalar::from_int(DType::I32, number));
        let bins = self.with_number(MapOp::Sub, keys, lowest);
        let none = self.constant(zero, &self.shape_with(keys, axis, &[Dim::from(values as i64)]));
        let ones = self.constant(one, &self.flow[keys].shape.clone());
        let counts = self.scatter(Combine::Add, axis, &[none, bins, ones]);

        let counts = self.unary(MapOp::Cast, counts, DType::I64);
        let ends = self.scan(Reducer::Sum, counts, axis);
        let starts = self.binary(MapOp::Sub, ends, counts);
        let each = self.positions(counts, axis);
        let each = self.unary(MapOp::Cast, each, DType::I32);
        let each = self.broadcast(each, self.flow[counts].shape.clone());
        let empty = self.constant(zero, &self.shape_with(keys, axis, &[&length + 1]));
        let marks = self.scatter(Combine::Max, axis, &[empty, starts, each]);
        let marks = self.slice(marks, axis, Dim::default(), length);
        let sorted = self.scan(Reducer::Max, marks, axis);
        Some(self.with_number(MapOp::Add, sorted, lowest))
    }
}
