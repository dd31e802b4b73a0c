//! Prefetches for the loops inside a vector loop.

use super::{MOST_RUNS, NEAR, Prefetcher};
use crate::index::{Index, Var};
use crate::schedule::tree::loops_mut;
use crate::schedule::{Item, Loop};

impl Prefetcher<'_> {
    /// Where the lanes' rows lie end to end, the busiest pass fetches those of a later vector.
    pub(super) fn across(&self, rows: &mut Loop) {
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
    pub(super) fn down_columns(&self, items: &mut [Item], columns: Var, width: usize) {
        for inner in loops_mut(items) {
            let bounds = &self.schedule.space.bounds;
            let far = |offset: &Index| {
                offset.stride(inner.var).is_none_or(|row| bounds.distance(&row) >= NEAR as f64)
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
}
