//! Keeps a vector that overlaps within its own work-item's elements.

use super::Lowering;
use crate::index::Index;
use crate::kernel::Statement;
use crate::schedule::Loop;

impl Lowering<'_> {
    /// The statement that `lower` makes for the start and the end of a vector loop.
    ///
    /// A share or a tile may be shorter than a vector. So where vectors overlap, both its ends move
    /// on to where a vector begins. Its neighbour moves the same end alike.
    pub(super) fn within_bounds(
        &mut self,
        inner: &Loop,
        lower: impl FnOnce(&mut Self, Index, Index) -> Statement,
    ) -> Statement {
        if !inner.overlaps || !self.tree.schedule.loop_bounds.contains_key(&inner.var) {
            return lower(self, inner.start.clone(), inner.end.clone());
        }
        let [start, end] = self.own_bounds;
        let bounds = [(start, &inner.start), (end, &inner.end)]
            .map(|(var, bound)| Statement::Define(var, self.next_vector(inner, bound)));
        let body = bounds.into_iter().chain([lower(self, start.into(), end.into())]);
        Statement::When(Vec::new(), body.collect())
    }

    /// Where the first vector at or after `at` begins. The last one goes with that which it overlaps.
    fn next_vector(&self, inner: &Loop, at: &Index) -> Index {
        let (space, (least, most), lanes) = (&self.space, &inner.range, inner.lanes as i64);
        let passed = space.max(at.clone() - least, 0) + (lanes - 1);
        let next = space.div(&passed, &lanes.into()) * lanes + least;
        // Any shortfall takes it to the end.
        let shortfall = space.max(next.clone() + lanes - most, 0);
        space.min(next + shortfall * lanes, most)
    }
}
