//! Asks for memory before it is needed. The hardware follows only long runs, and waits while a
//! row's later passes work on what is in the cache already.

mod across;
mod scattered;

use crate::flow::{Flow, ValueId};
use crate::index::{Index, Var};
use crate::knobs::Knob;
use crate::machine::op_cost;
use crate::schedule::tree::loops_mut;
use crate::schedule::{Context, Item, Loop, LoopTree, Operation, Schedule, StoreMode};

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
            if pass.lanes == 1 {
                outer.push((pass.var, pass.trips));
                self.block(&mut pass.body, outer);
                outer.pop();
            } else {
                let slabs = pass.body.iter().filter_map(|item| self.next_slab(item, pass, outer));
                let slabs: Vec<Item> = slabs.take(MOST_RUNS).collect();
                pass.body.extend(slabs);
                let strip = pass.strip * pass.lanes;
                let width = if pass.is_innermost() { pass.trips as usize } else { strip };
                self.gathered_rows(&mut pass.body, pass.var, width);
                self.across(pass);
                self.down_columns(&mut pass.body, pass.var, strip);
            }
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
            let bounds = &self.schedule.space.bounds;
            gapless &= offset.stride(var).is_none_or(|stride| {
                !stride.is_negative() && bounds.typical(&stride) <= covered + NEAR as f64 / 4.0
            });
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
