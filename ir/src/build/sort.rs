//! Sorts and searches, all in NumPy's order: NaN comes after every number, and both zeros are equal.

use super::{Operand, Subscript, Value};
use crate::op::{Op, Side, Sort};
use crate::slice::Bounds;
use crate::{DType, Dim, Error};

impl<'g> Value<'g> {
    /// The elements in order along an axis. Equal ones keep their order, in either direction.
    pub fn sort(self, axis: i64, descending: bool) -> Value<'g> {
        self.sorted(axis, descending, false)
    }

    /// The positions from which [`sort`](Value::sort) takes its elements.
    pub fn argsort(self, axis: i64, descending: bool) -> Value<'g> {
        self.sorted(axis, descending, true)
    }

    /// The `k` largest elements along an axis, or else the smallest, and their positions. The most
    /// extreme comes first, ties go to the lower position, and NaN counts as the largest.
    pub fn top_k(self, k: impl Into<Dim>, axis: i64, largest: bool) -> (Value<'g>, Value<'g>) {
        let k = k.into();
        let first = |positions| {
            self.attempt(|| {
                let along = self.axis("top_k", axis)?;
                if k.is_negative() || (&self.dims()[along] - &k).is_negative() {
                    return Err(Error::graph(format!(
                        "top_k cannot take {k} elements from axis {along} of {self}"
                    )));
                }
                let sorted = self.sorted(axis, largest, positions);
                Ok(self.attempt(|| sorted.sliced(along, Bounds::run(0.into(), &k))))
            })
        };
        (first(false), first(true))
    }

    /// The elements along an axis, with those at the positions `kth` where a sort would put them,
    /// none greater before and none less after. It is a sort, so a slice of it costs a selection.
    pub fn partition(self, kth: &[Dim], axis: i64) -> Value<'g> {
        self.partitioned("partition", kth, axis, false)
    }

    /// The positions from which [`partition`](Value::partition) takes its elements.
    pub fn argpartition(self, kth: &[Dim], axis: i64) -> Value<'g> {
        self.partitioned("argpartition", kth, axis, true)
    }

    fn partitioned(self, function: &str, kth: &[Dim], axis: i64, positions: bool) -> Value<'g> {
        self.attempt(|| {
            let along = self.axis(function, axis)?;
            for k in kth {
                self.slice(along as i64, Subscript::Index(k.clone())).checked_shape();
            }
            Ok(self.sorted(axis, false, positions))
        })
    }

    fn sorted(self, axis: i64, descending: bool, positions: bool) -> Value<'g> {
        self.attempt(|| {
            let sort = |axis| Op::Sort(Sort { axis, descending, positions });
            let (axis, dtype) = (self.axis(sort(0).name(), axis)?, self.dtype());
            let dtype = if positions { DType::I64 } else { dtype };
            self.builder.add(sort(axis), &[self], dtype, self.dims())
        })
    }

    /// Where each of `values` would go in this sorted vector: on that side of the elements that equal it.
    pub fn searchsorted(self, values: impl Into<Operand<'g>>, side: Side) -> Value<'g> {
        self.attempt(|| {
            if self.rank() != 1 {
                return Err(Error::graph(format!("searchsorted needs a vector, not {self}")));
            }
            let both =
                self.builder.promote("searchsorted", vec![self.into(), values.into()], false)?;
            self.builder.add(Op::Search(side), &both, DType::I64, both[1].dims())
        })
    }
}
