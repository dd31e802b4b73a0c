//! Chooses how to sort: a network in registers for short rows, a selection for a part of long ones, and
//! else runs that are merged. All of them sort keys.

use kfuse_ir::op::{Fill, MapOp, Op, Reduce, Reducer, Sort, View};
use kfuse_ir::scalar::Scalar;
use kfuse_ir::{DType, Dim};

use super::Rewriter;
use super::keys::Keying;
use crate::flow::{Routine, ValueId};
use crate::index::SHORT_SORT;

/// The longest row whose elements all stay in registers.
const NETWORK: i64 = 32;
/// A network takes longer to build if its length is named, or if it gives many keys of 64 bits.
const COSTLY_NETWORK: i64 = 16;
/// From this length on, a sample narrows a row down for less than sorting it takes.
const SAMPLED: f64 = 8192.0;
/// Smaller groups would save less than their own sorts take.
const SMALLEST_GROUP: i64 = 8;

/// Which elements of each sorted row are wanted.
#[derive(Clone)]
pub(super) struct Ranks {
    pub first: Dim,
    pub count: Dim,
}

impl Ranks {
    pub fn all(length: &Dim) -> Ranks {
        Ranks { first: Dim::default(), count: length.clone() }
    }
}

impl Rewriter<'_> {
    /// A part of a sort along its axis.
    pub(super) fn sort(&mut self, sort: Sort, x: ValueId, ranks: &Ranks) -> ValueId {
        let (axis, dtype) = (sort.axis, self.flow[x].dtype);
        let how = Keying { dtype, descending: sort.descending };
        if sort.positions {
            let keys = self.keys(x, how);
            return self.ranked_positions(keys, axis, ranks);
        }
        let length = self.flow[x].shape[axis].clone();
        let is_short = self.bounds.has_short_sorts || self.bounds.most(&length) <= SHORT_SORT;
        let has_room = is_short && self.machine.dice.choose(true, 4);
        if !has_room && dtype.is_float() && dtype.bytes() < 8 && ranks.count == length {
            let keys = self.total_keys(x, how);
            let sorted = self.along_last(keys, axis, Self::sort_then_order_zeros);
            return self.floats_of(sorted, how);
        }
        let keys = self.whole_keys(x, axis, how, has_room);
        let counted = (ranks.count == length).then(|| self.counted(keys, axis, how)).flatten();
        let sorted = counted.unwrap_or_else(|| self.ranked_keys(keys, axis, ranks));
        self.elements_of(sorted, how)
    }

    pub(super) fn ranked_keys(&mut self, keys: ValueId, axis: usize, ranks: &Ranks) -> ValueId {
        let (length, is_wide) = (&self.flow[keys].shape[axis], self.flow[keys].dtype.bytes() == 8);
        let is_costly = length.as_constant().is_none()
            || (is_wide && self.bounds.most(&ranks.count) > COSTLY_NETWORK);
        let wires = self.bounds.most(length);
        if wires <= if is_costly { COSTLY_NETWORK } else { NETWORK }
            && (length.is(1) || self.machine.dice.choose(true, 3))
        {
            return self.network(keys, axis, wires as usize, ranks);
        } else if let Some((positions, ranks)) = self.candidates(keys, axis, ranks) {
            let few = self.take_along(keys, positions, axis);
            return self.ranked_keys(few, axis, &ranks);
        }
        self.along_last(keys, axis, |this, rows| this.ranked_rows(rows, ranks))
    }

    /// Does `work` with an axis in the last place.
    fn along_last(
        &mut self,
        keys: ValueId,
        axis: usize,
        work: impl FnOnce(&mut Self, ValueId) -> ValueId,
    ) -> ValueId {
        let last = self.flow[keys].shape.len() - 1;
        if axis == last {
            return work(self, keys);
        }
        let mut axes = Vec::from_iter(0..=last);
        axes.swap(axis, last);
        let rows = self.transpose(keys, &axes);
        let result = work(self, rows);
        self.transpose(result, &axes)
    }

    fn sort_then_order_zeros(&mut self, keys: ValueId) -> ValueId {
        let shape = self.flow[keys].shape.clone();
        let row = shape[shape.len() - 1].clone();
        let sorted = self.ranked_rows(keys, &Ranks::all(&row));
        let ordered = self.routine(Routine::Zeros { row }, &[sorted, keys], DType::I32, shape);
        self.flow.homes.insert(sorted, ordered);
        ordered
    }

    /// Positions go in the lower halves of the keys. Keys that have no such room take two sorts, the
    /// first by their lower halves.
    fn ranked_positions(&mut self, keys: ValueId, axis: usize, ranks: &Ranks) -> ValueId {
        if let Some((positions, ranks)) = self.candidates(keys, axis, ranks) {
            let few = self.take_along(keys, positions, axis);
            let chosen = self.ranked_positions(few, axis, &ranks);
            return self.take_along(positions, chosen, axis);
        } else if self.flow[keys].dtype == DType::I32 {
            let positions = self.positions(keys, axis);
            let pairs = self.paired(keys, positions);
            let sorted = self.ranked_keys(pairs, axis, ranks);
            return self.lower_halves(sorted);
        }
        let lower = self.unary(MapOp::Cast, keys, DType::I32);
        let lower = self.with_number(MapOp::Xor, lower, i32::MIN.into());
        let order = self.ranked_positions(lower, axis, &Ranks::all(&self.flow[keys].shape[axis]));
        let upper = self.with_number(MapOp::Shr, keys, 32);
        let upper = self.unary(MapOp::Cast, upper, DType::I32);
        let upper = self.take_along(upper, order, axis);
        let chosen = self.ranked_positions(upper, axis, ranks);
        self.take_along(order, chosen, axis)
    }

    /// The same along the last axis, by routines.
    fn ranked_rows(&mut self, keys: ValueId, ranks: &Ranks) -> ValueId {
        let (dtype, shape) = (self.flow[keys].dtype, self.flow[keys].shape.clone());
        let (axis, bounds) = (shape.len() - 1, self.bounds);
        let (row, length) = (shape[axis].clone(), bounds.typical(&shape[axis]));
        let pays = length >= SAMPLED && 8.0 * bounds.typical(&ranks.count) <= length;
        if ranks.count != row
            && self.machine.holds_whole_rows()
            && self.machine.dice.choose(pays, 2)
        {
            let part = self.shape_with(keys, axis, std::slice::from_ref(&ranks.count));
            return self.routine(
                Routine::Select { row, first: ranks.first.clone() },
                &[keys],
                dtype,
                part,
            );
        }
        let runs = self.machine.sorted_runs(bounds.elements(&shape[..axis]), length);
        let runs = self.machine.dice.pick(runs, &[1, 2, 8, runs]);
        let runs = if row.ceil_div(runs as i64).is_tame() { runs } else { 1 };
        let run = row.ceil_div(runs as i64);
        let sort = Routine::Sort { row: row.clone(), run: run.clone(), runs };
        let mut sorted = self.routine(sort, &[keys], dtype, shape.clone());
        for level in 0..runs.ilog2() {
            let merge = Routine::Merge {
                row: row.clone(),
                run: run.clone() * (1usize << level),
                runs: runs >> level,
            };
            sorted = self.routine(merge, &[sorted], dtype, shape.clone());
        }
        self.slice(sorted, axis, ranks.first.clone(), ranks.count.clone())
    }

    /// Batcher's merge exchange, on a value for each position. What no wanted rank needs is never computed.
    fn network(&mut self, keys: ValueId, axis: usize, length: usize, ranks: &Ranks) -> ValueId {
        let mut wires = Vec::from_iter((0..length).map(|i| self.wire(keys, axis, i)));
        self.flow.wires.extend(wires.iter().filter(|_| length > 1));
        for (low, high) in comparators(length) {
            let (a, b) = (wires[low], wires[high]);
            (wires[low], wires[high]) =
                (self.binary(MapOp::Min, a, b), self.binary(MapOp::Max, a, b));
        }
        match ranks.first.as_constant().zip(ranks.count.as_constant()) {
            Some((first, count)) => {
                self.joined(wires[first as usize..][..count as usize].into(), axis)
            }
            None => {
                let sorted = self.joined(wires, axis);
                self.slice(sorted, axis, ranks.first.clone(), ranks.count.clone())
            }
        }
    }

    /// The key at a position, or the greatest key if the row ends before that.
    fn wire(&mut self, keys: ValueId, axis: usize, position: usize) -> ValueId {
        let (dtype, length) = (self.flow[keys].dtype, self.flow[keys].shape[axis].clone());
        if (position as i64) < self.bounds.least(&length).max(1) {
            return self.slice(keys, axis, position.into(), 1.into());
        }
        let most = Dim::from(self.bounds.most(&length));
        let pad = View::Pad { axis, before: 0.into(), after: &most - &length, fill: Fill::Edge };
        let padded = self.view(pad, keys, self.shape_with(keys, axis, &[most]));
        let key = self.slice(padded, axis, position.into(), 1.into());
        let length = self.node(Op::Size(length), Vec::new(), DType::I64, [].into());
        let is_inside = self.with_number(MapOp::Gt, length, position as i128);
        let greatest = self.constant(Scalar::highest(dtype), &[]);
        self.select(is_inside, key, greatest)
    }

    /// For ranks near an end: the rising positions of far fewer keys that include those wanted, and the
    /// ranks among them. The `k` greatest keys of a row lie in the `k` groups with the greatest maxima,
    /// or in what is left after the last group.
    fn candidates(
        &mut self,
        keys: ValueId,
        axis: usize,
        ranks: &Ranks,
    ) -> Option<(ValueId, Ranks)> {
        let (length, bounds) = (self.flow[keys].shape[axis].clone(), self.bounds);
        let (low, high) = (&ranks.first + &ranks.count, &length - &ranks.first);
        let is_high = bounds.most(&high) < bounds.most(&low);
        let k = if is_high { high } else { low };
        let even = (bounds.typical(&length) / bounds.typical(&k)).sqrt() as i64;
        let size = even.min((bounds.least(&length) - 1) / bounds.most(&k).max(1));
        let smallest = self.machine.dice.pick(SMALLEST_GROUP as usize, &[2, 2, 16]) as i64;
        let size = 1i64 << (size >= smallest && self.machine.fuse).then(|| size.ilog2())?;
        let groups = Some((&length - 1).floor_div(size)).filter(Dim::is_tame)?;

        let covered = groups.clone() * size;
        let whole = self.slice(keys, axis, Dim::default(), covered.clone());
        let grouped =
            self.reshape(whole, self.shape_with(keys, axis, &[groups.clone(), size.into()]));
        let reducer = if is_high { Reducer::Max } else { Reducer::Min };
        let reduce =
            Reduce { reducer, axes: vec![axis + 1], keepdims: false, needs_elements: false };
        let (dtype, shape) =
            (self.flow[keys].dtype, self.shape_with(keys, axis, std::slice::from_ref(&groups)));
        let extremes = self.reduction(&reduce, grouped, dtype, shape);
        let first = if is_high { groups - &k } else { Dim::default() };
        let best = self.ranked_positions(extremes, axis, &Ranks { first, count: k.clone() });
        let best = self.unary(MapOp::Cast, best, DType::I32);
        let best = self.ranked_keys(best, axis, &Ranks::all(&k));

        let best = self.unary(MapOp::Cast, best, DType::I64);
        let best = self.reshape(best, self.shape_with(keys, axis, &[k.clone(), 1.into()]));
        let (starts, within) =
            (self.with_number(MapOp::Mul, best, size.into()), self.positions(grouped, axis + 1));
        let members = self.binary(MapOp::Add, starts, within);
        let members = self.reshape(members, self.shape_with(keys, axis, &[k.clone() * size]));
        let (all, rest) = (self.positions(keys, axis), &length - &covered);
        let last = self.slice(all, axis, covered, rest.clone());
        let last = self.broadcast(last, self.shape_with(keys, axis, std::slice::from_ref(&rest)));
        let first = if is_high { k.clone() * size + rest - k } else { ranks.first.clone() };
        Some((self.concat(&[members, last], axis), Ranks { first, count: ranks.count.clone() }))
    }

    /// Where values would go in a sorted vector.
    pub(super) fn search(&mut self, op: Op, args: &[ValueId], shape: &[Dim]) -> ValueId {
        let &[sorted, values] = args else {
            return self.constant(Scalar::from_int(DType::I64, 0), shape);
        };
        let sorted = self.stored(sorted);
        self.op(op, &[sorted, values], DType::I64, shape)
    }
}

/// The pairs of positions to put in order, one after another.
fn comparators(length: usize) -> Vec<(usize, usize)> {
    let halves =
        |from: usize| std::iter::successors(Some(from), |n| Some(n / 2)).take_while(|&n| n > 0);
    let (top, mut pairs) = (length.next_power_of_two() / 2, Vec::new());
    for bit in halves(top) {
        let later = halves(top).take_while(|&span| span > bit).map(|span| (span - bit, bit));
        for (distance, side) in [(bit, 0)].into_iter().chain(later) {
            let lows = (0..length.saturating_sub(distance)).filter(|low| low & bit == side);
            pairs.extend(lows.map(|low| (low, low + distance)));
        }
    }
    pairs
}

#[cfg(test)]
mod tests {
    /// A network that sorts all rows of zeros and ones sorts any row.
    #[test]
    fn networks_sort() {
        for length in 1..=16 {
            let pairs = super::comparators(length);
            for row in 0..1u32 << length {
                let exchange = |row: u32, &(low, high): &(usize, usize)| {
                    if row >> low & 1 > row >> high & 1 {
                        row ^ (1 << low | 1 << high)
                    } else {
                        row
                    }
                };
                let ones = row.count_ones() as usize;
                assert_eq!(pairs.iter().fold(row, exchange), ((1 << ones) - 1) << (length - ones));
            }
        }
    }
}
