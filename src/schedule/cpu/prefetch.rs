//! Asks for memory before it is needed. The hardware follows only long runs, and waits while a
//! row's later passes work on what is in the cache already.

use kfuse_ir::op::MapOp;

use crate::flow::{Flow, ValueId};
use crate::index::{Index, Var};
use crate::knobs::Knob;
use crate::machine::op_cost;
use crate::schedule::tree::loops_mut;
use crate::schedule::{Context, Gathered, Item, Loop, LoopTree, Operation, Schedule, StoreMode};

/// A buffer smaller than this stays in a near cache.
const LARGE_BYTES: f64 = (256 << 10) as f64;
/// The rows that a later pass fetches whole. Longer ones would leave the cache before their use.
const ROW_BYTES: std::ops::RangeInclusive<f64> = 512.0..=262_144.0;
/// Accesses nearer than this many elements are one run.
const NEAR: i64 = 64;
/// A core has only so many misses in flight.
const MOST_RUNS: usize = 8;

/// A loop around the present one: its variable and its typical trips.
type Outer = (Var, f64);

struct Prefetcher<'a> {
    schedule: &'a Schedule,
    flow: &'a Flow,
    /// How many bytes ahead to ask within a run. Where runs jump, it is four times that.
    distance: f64,
}

pub(super) fn prefetch(tree: &mut LoopTree, cx: &Context) {
    let distance = cx.machine.knobs.get(Knob::Prefetch) as f64;
    if distance > 0.0 {
        Prefetcher { schedule: &tree.schedule, flow: cx.flow, distance }
            .block(&mut tree.body, &mut Vec::new());
    }
}

impl Prefetcher<'_> {
    fn block(&self, items: &mut [Item], outer: &mut Vec<Outer>) {
        let passes: Vec<&mut Loop> = loops_mut(items).collect();
        let mut added = vec![Vec::new(); passes.len()];
        let mut seen: Vec<(ValueId, Index)> = Vec::new();
        for (number, pass) in passes.iter().enumerate().filter(|(_, pass)| pass.lanes > 1) {
            for (value, offset) in self.runs(&pass.body, pass.var) {
                let leads = |other: &(ValueId, Index)| {
                    other.0 == value && self.follows(&offset, &other.1, outer.last())
                };
                if seen.iter().any(leads) || added[number].len() == MOST_RUNS {
                    continue;
                }
                let bytes = self.flow[value].dtype.bytes() as f64;
                let next_row = self.busiest_after(&passes, number).zip(outer.last()).and_then(
                    |(busiest, &(var, _))| {
                        let moves = offset.vars().contains(var);
                        (moves && ROW_BYTES.contains(&(pass.trips * bytes)))
                            .then(|| (busiest, self.later(&offset, var, 1.0)))
                    },
                );
                let ahead = || Some((number, self.ahead(&offset, bytes, pass, outer)?));
                if let Some((place, offset)) = next_row.or_else(ahead) {
                    added[place].push(Item::Prefetch { value, offset, row: None });
                }
                seen.push((value, offset));
            }
        }
        for (pass, added) in passes.into_iter().zip(added) {
            pass.body.extend(added);
            if pass.lanes > 1 {
                let hints = self.next_slabs(pass, outer);
                pass.body.extend(hints);
                let width =
                    if pass.is_innermost() { pass.trips as usize } else { pass.strip * pass.lanes };
                self.gathered_rows(&mut pass.body, pass.var, width);
            }
            if pass.lanes == 1 {
                outer.push((pass.var, pass.trips));
                self.block(&mut pass.body, outer);
                outer.pop();
            } else {
                self.across(pass);
                self.down_columns(&mut pass.body, pass.var, pass.strip * pass.lanes);
            }
        }
    }

    /// Where vectors take `width` elements from each gathered row, they fetch those of a later index.
    fn gathered_rows(&self, items: &mut Vec<Item>, columns: Var, width: usize) {
        let Schedule { insts, space, .. } = self.schedule;
        let hint = |item: &Item| {
            let (Item::Compute(id), (value, offset)) = (item, item.access(self.schedule)?) else {
                return None;
            };
            let &[check] = &insts[*id].args[..] else { return None };
            let (Operation::Check(var), mut index) =
                (&insts[check].op, &insts[insts[check].args[0]])
            else {
                return None;
            };
            if index.op == Operation::Map(MapOp::Cast) {
                index = &insts[index.args[0]];
            }
            let Operation::Load(indices, at) = &index.op else { return None };
            let suits = index.args.is_empty()
                && index.dtype.is_integer()
                && !at.vars().contains(columns)
                && offset.stride(columns)?.is(1)
                && space.bounds.typical(&self.flow[value].bytes()) >= LARGE_BYTES;
            let run = (width * self.flow[value].dtype.bytes()) as f64;
            let steps = (4.0 * self.distance / run).ceil().min(32.0) as i64;
            let at = space.min(at.clone() + steps, self.flow[*indices].count() - 1);
            let row = Some(Gathered { indices: *indices, at, stride: offset.stride(*var)? });
            let offset = space.substitute(offset, *var, &Index::default());
            // A row that is not aligned reaches into one more line, which matters if it is short.
            let ends = [0, 15].into_iter().take(if run <= 1024.0 { 2 } else { 1 });
            let hint = move |lane: i64| Item::Prefetch {
                value,
                offset: offset.clone() + lane,
                row: row.clone(),
            };
            (suits && run <= 16.0 * self.distance).then(|| ends.map(hint))
        };
        let hints: Vec<Item> = items.iter().filter_map(hint).take(MOST_RUNS).flatten().collect();
        items.extend(hints);
        loops_mut(items).for_each(|inner| self.gathered_rows(&mut inner.body, columns, width));
    }

    /// Where a pass picks a row's elements out of order, or one column of a block, it fetches the
    /// next row or block in order.
    fn next_slabs(&self, pass: &Loop, outer: &[Outer]) -> Vec<Item> {
        let (Schedule { insts, space, .. }, along) = (self.schedule, Index::from(pass.var));
        let hint = |item: &Item| {
            let (Item::Compute(id), (value, offset)) = (item, item.access(self.schedule)?) else {
                return None;
            };
            let bytes = self.flow[value].dtype.bytes() as f64;
            let slab = if let [check] = insts[*id].args[..] {
                let Operation::Check(gathered) = insts[check].op else { return None };
                let length = space.typical(gathered.into());
                let fits = length <= 2.0 * pass.trips && length * bytes <= 2.0 * ROW_BYTES.end();
                let &(rows, _) = outer.iter().rfind(|outer| offset.vars().contains(outer.0))?;
                let is_along = !offset.vars().contains(pass.var) && offset.stride(gathered)?.is(1);
                let in_order = space.substitute(offset, gathered, &along);
                let steps = (4.0 * self.distance / (length * bytes)).ceil();
                (fits && is_along).then(|| self.later(&in_order, rows, steps))?
            } else {
                let (&(column, width), &(blocks, _)) = (outer.last()?, outer.iter().nth_back(1)?);
                let stride =
                    offset.stride(pass.var)?.as_constant().filter(|&by| by as f64 == width)?;
                let first = space.substitute(offset, pass.var, &pass.start) - column;
                let passed = Index::from(column) * pass.trips as i64 + &along - &pass.start;
                let is_block =
                    stride > 2 && offset.stride(column)?.is(1) && insts[*id].args.is_empty();
                is_block.then(|| self.later(&first, blocks, 1.0) + passed)?
            };
            let is_large = space.bounds.typical(&self.flow[value].bytes()) >= LARGE_BYTES;
            is_large.then_some(Item::Prefetch { value, offset: slab, row: None })
        };
        pass.body.iter().filter_map(hint).take(MOST_RUNS).collect()
    }

    /// Where the lanes' rows lie end to end, the busiest pass fetches those of a later vector.
    fn across(&self, rows: &mut Loop) {
        let mut passes: Vec<&mut Loop> = loops_mut(&mut rows.body).collect();
        let mut runs: Vec<_> =
            passes.iter().flat_map(|pass| self.runs(&pass.body, pass.var)).collect();
        runs.dedup();
        let Some(busiest) = passes.iter_mut().max_by_key(|pass| self.work(pass)) else { return };
        let (var, length) = (busiest.var, busiest.end.clone() - &busiest.start);
        for (value, offset) in runs.into_iter().take(MOST_RUNS) {
            if offset.stride(rows.var).is_some_and(|row| length == row.into())
                && offset.vars().contains(var)
            {
                let spread =
                    self.schedule.space.substitute(&offset, var, &(Index::from(var) * rows.lanes));
                let vector = busiest.trips * (rows.lanes * self.flow[value].dtype.bytes()) as f64;
                let vectors = (self.distance / vector).ceil().max(2.0);
                let offset = self.later(&spread, rows.var, vectors * rows.lanes as f64);
                busiest.body.push(Item::Prefetch { value, offset, row: None });
            }
        }
    }

    /// Where the lanes are neighbouring columns, so many to a strip, each inner loop fetches some
    /// rows further down.
    fn down_columns(&self, items: &mut [Item], columns: Var, width: usize) {
        for inner in loops_mut(items) {
            let bounds = &self.schedule.space.bounds;
            let far = |offset: &Index| {
                let row = offset.stride(inner.var).unwrap_or_default();
                bounds.distance(&row) >= NEAR as f64
            };
            let runs = self.runs(&inner.body, columns).into_iter().filter(|run| far(&run.1));
            let hints = runs.take(MOST_RUNS).filter_map(|(value, offset)| {
                let rows = match inner.encloses_strip {
                    true => 2.0 * self.distance / (width * self.flow[value].dtype.bytes()) as f64,
                    false => self.distance / 256.0,
                };
                let offset = self.later(&offset, inner.var, rows.ceil());
                (inner.trips > rows).then_some(Item::Prefetch { value, offset, row: None })
            });
            let hints: Vec<Item> = hints.collect();
            inner.body.extend(hints);
            self.down_columns(&mut inner.body, columns, width);
        }
    }

    fn work(&self, pass: &Loop) -> u64 {
        let costs = pass.body.iter().map(|item| {
            if let Item::Compute(id) = item
                && let Operation::Map(op) = self.schedule.insts[*id].op
            {
                op_cost(op, self.schedule.insts[*id].dtype)
            } else {
                1.0
            }
        });
        costs.sum::<f64>() as u64
    }

    /// The runs of large buffers along a loop that the items take through the cache, the furthest first.
    fn runs(&self, items: &[Item], along: Var) -> Vec<(ValueId, Index)> {
        let bounds = &self.schedule.space.bounds;
        let accesses = items.iter().filter_map(|item| match item {
            Item::Compute(id) if self.schedule.insts[*id].args.is_empty() => {
                let Operation::Load(value, offset) = &self.schedule.insts[*id].op else {
                    return None;
                };
                Some((*value, offset))
            }
            Item::Store { value, offset, mode: StoreMode::Cached, .. } => Some((*value, offset)),
            Item::Compute(_)
            | Item::Store { .. }
            | Item::Begin(_)
            | Item::Feed { .. }
            | Item::End(_)
            | Item::Prefetch { .. }
            | Item::Loop(_) => None,
        });
        let mut runs: Vec<(ValueId, Index)> = accesses
            .filter(|(value, offset)| {
                (offset.creeps(along)
                    || offset.stride(along).is_some_and(|stride| stride.is(-1) || stride.is(2)))
                    && (bounds.typical(&self.flow[*value].bytes()) >= LARGE_BYTES)
            })
            .map(|(value, offset)| (value, offset.clone()))
            .collect();
        runs.sort_by_key(|run| -(bounds.typical(run.1.constant()) as i64));
        runs
    }

    /// Whether `offset` reads what `leader` does now, or did a few rows ago.
    fn follows(&self, offset: &Index, leader: &Index, rows: Option<&Outer>) -> bool {
        let row = rows.and_then(|&(var, _)| offset.stride(var)).unwrap_or_default();
        (0..4).any(|back| {
            let gap = leader.clone() - offset - &row * back;
            gap.as_dim().and_then(|gap| gap.as_constant()).is_some_and(|gap| gap.abs() < NEAR)
        })
    }

    /// Of the later passes over the same range, the one with the most work to hide fetches behind.
    fn busiest_after(&self, passes: &[&mut Loop], number: usize) -> Option<usize> {
        let first = &passes[number];
        let same = |pass: &usize| {
            let pass = &passes[*pass];
            pass.lanes > 1
                && (pass.var, &pass.start, &pass.end) == (first.var, &first.start, &first.end)
        };
        (number + 1..passes.len()).filter(same).max_by_key(|&pass| self.work(passes[pass]))
    }

    /// The offset that the loops reach a little later.
    fn ahead(&self, offset: &Index, bytes: f64, pass: &Loop, outer: &[Outer]) -> Option<Index> {
        let along = Some(self.later(offset, pass.var, self.distance / bytes));
        let (mut covered, mut gapless) = (pass.trips, true);
        if covered * bytes > 8.0 * self.distance {
            return along;
        }
        for (level, &(var, trips)) in outer.iter().enumerate().rev() {
            // What a loop does not move is read again from the cache.
            if !offset.vars().contains(var) {
                return along.filter(|_| pass.start.vars().contains(var));
            }
            let stride =
                offset.stride(var).map(|stride| self.schedule.space.bounds.typical(&stride));
            gapless &= stride.is_none_or(|stride| stride <= covered + NEAR as f64 / 4.0);
            let steps = (4.0 * self.distance / (covered * bytes)).ceil();
            if trips >= 4.0 * steps || level == 0 {
                return if gapless { along } else { Some(self.later(offset, var, steps)) };
            }
            covered *= trips;
        }
        along
    }

    fn later(&self, offset: &Index, var: Var, steps: f64) -> Index {
        self.schedule.space.substitute(offset, var, &(Index::from(var) + steps as i64))
    }
}
