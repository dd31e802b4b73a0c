//! The reason for a cut, where a region loads a value that it could compute: a limit that it
//! would pass, or the cost.

use kfuse_ir::op::Op;

use super::Reason;
use super::builder::RegionBuilder;
use super::cost::{BEARABLE, BYTE, Placement, is_affordable, recomputation};
use super::planner::{Planner, RegionId};
use crate::flow::{Step, ValueId};
use crate::index::{Index, Space, VarSet};
use crate::machine::held_bytes;
use crate::region::Inst;

/// A driver's build time grows faster than a kernel's length.
const MOST_SIZE: usize = 3000;
pub(super) const MOST_PASSES: usize = 24;
/// With these, the code stays linear in the graph however views and shared values stack up.
const MOST_COPIES: usize = 12;
const MOST_VIEW_COPIES: usize = 128;
const MOST_WIRES: usize = 32;
const MOST_INDEX_ATOMS: usize = 48;
/// So many elements fill a vector, and so many are worth a launch to move faster.
const WIDE: f64 = 16.0;
const LARGE: f64 = (1 << 17) as f64;

impl Planner<'_> {
    /// What a value adds to a region's passes. Rows too long to keep are recomputed in each.
    pub fn passes(&self, id: ValueId) -> usize {
        let value = &self.flow[id];
        let lengths = value
            .folded_axes()
            .iter()
            .map(|&axis| self.bounds.most(&self.flow[value.args[0]].shape[axis]));
        match lengths.reduce(i64::saturating_mul) {
            None => 0,
            Some(length) if length <= 1 << 16 => 1,
            Some(_) => 3,
        }
    }

    pub fn place(&self, id: ValueId, builder: &RegionBuilder, inst: Inst) -> Placement {
        let (value, weight) = (&self.flow[id], &self.weights[id]);
        if let Some(axis) = value.scanned_axis() {
            self.place_rows(id, builder, inst, axis)
        } else if weight.reduced && !value.is_view() {
            builder.place_pass(builder.needs(inst), weight.work, self.machine)
        } else {
            builder.place(builder.needs(inst))
        }
    }

    /// Where whole rows along `axis` are computed, with an evaluation for each of their elements.
    pub fn place_rows(
        &self,
        id: ValueId,
        builder: &RegionBuilder,
        inst: Inst,
        axis: usize,
    ) -> Placement {
        let length = self.bounds.typical(&self.flow[id].shape[axis]);
        let work = self.weights[id].work * length;
        let placement = builder.place_pass(builder.row_needs(inst, axis), work, self.machine);
        Placement { evaluations: placement.evaluations * length, ..placement }
    }

    /// Why the region cannot compute the value `count` more times, whatever it would save.
    pub fn limit(&self, id: ValueId, builder: &RegionBuilder, count: usize) -> Option<Reason> {
        let value = &self.flow[id];
        let new_buffers = value
            .args
            .iter()
            .filter(|&&arg| !self.flow[arg].is_generated() && !builder.pending.contains_key(&arg));
        let new_loops =
            value.folded_axes().len() + usize::from(matches!(value.step, Step::Op(Op::Gather(..))));
        if builder.buffers + new_buffers.count() > self.machine.arguments {
            Some(Reason::Arguments)
        } else if builder.size + count * value.args.len() > MOST_SIZE
            || builder.passes + count * self.passes(id) > MOST_PASSES
        {
            Some(Reason::KernelSize)
        } else if new_loops > 0 && builder.space().count() + count * new_loops > Space::CROWDED {
            Some(Reason::Indexing)
        } else {
            None
        }
    }

    /// The same, for the value's pending instances.
    fn pending_limit(&self, id: ValueId, builder: &RegionBuilder) -> Option<Reason> {
        let (value, insts) = (&self.flow[id], &builder.pending[&id]);
        let atoms = |inst: &Inst| builder.positions[*inst].iter().map(Index::size).sum::<usize>();
        if insts.iter().any(|inst| atoms(inst) > MOST_INDEX_ATOMS) {
            return Some(Reason::Indexing);
        }
        // One instance may fix an order that keeps the next from running in its user's loop.
        if let Some(axis) = value.scanned_axis()
            && (insts.len() > 1 || builder.scan_loop(insts[0], value, axis).is_none())
        {
            let row = (self.bounds.most(&value.shape[axis]) as usize)
                .saturating_mul(held_bytes(value.dtype) * insts.len());
            if !self.machine.holds_whole_rows()
                || row.saturating_add(builder.private_bytes) > self.machine.private_bytes
            {
                return Some(Reason::PrivateMemory);
            }
        }
        self.limit(id, builder, insts.len())
    }

    /// Whether computing the value in the region would keep a large product from running in tiles.
    fn spoils_tiles(&self, id: ValueId, builder: &RegionBuilder, stored: bool) -> bool {
        let (value, weight) = (&self.flow[id], &self.weights[id]);
        let stores = || builder.region.stores.iter().map(|store| VarSet::from(&store.vars));
        let everywhere = || {
            builder.pending[&id]
                .iter()
                .all(|&inst| stores().any(|vars| vars == builder.needs(inst)))
        };
        match weight.product {
            _ if value.is_view() && !stored => false,
            true => builder.copies || !(builder.is_flat() && everywhere()),
            false if !value.folded_axes().is_empty() => builder.product,
            false => builder.product && (stored || weight.reduced) && !everywhere(),
        }
    }

    /// Whether a large region would reduce down one column at a time, as it stores a transposition.
    /// Its vectors could not follow the rows, and it could not transpose in tiles.
    fn crosses_columns(&self, id: ValueId, builder: &RegionBuilder) -> bool {
        let (weight, domain) = (&self.weights[id], &builder.order.domain);
        // The loops may have been reordered for another reduction, so only a store tells.
        let stored_along = builder.region.stores.first().and_then(|store| {
            domain.iter().find(|&&var| store.offset.stride(var).is_some_and(|stride| stride.is(1)))
        });
        let Some(&along) = stored_along else { return false };
        weight.reduced
            && weight.columns >= WIDE
            && !self.flow[id].is_view()
            && builder.space().typical(domain.into()) >= LARGE
            && builder.space().typical(along.into()) >= WIDE
            && builder.pending[&id]
                .iter()
                .all(|&inst| (VarSet::from(domain) - along).covers(builder.needs(inst)))
    }

    /// Why the regions should not compute the value themselves. `stored` says that it is to be
    /// written to memory either way.
    pub fn reason_to_cut(&self, id: ValueId, users: &[RegionId], stored: bool) -> Option<Reason> {
        let (value, weight) = (&self.flow[id], &self.weights[id]);
        let builders = users.iter().map(|&user| &self.regions[user]);
        if !self.machine.fuse && !value.is_view() {
            return Some(Reason::Asked);
        } else if let Some(reason) =
            builders.clone().find_map(|builder| self.pending_limit(id, builder))
        {
            return Some(reason);
        }
        let is_reordered = self.flow.reordered.contains(&id);
        if self.flow.copies.contains(&id) {
            return Some(Reason::Packing);
        } else if self.flow.laid_out.contains(&id)
            || (is_reordered && builders.clone().any(|builder| !builder.reordered))
            || builders.clone().any(|builder| self.crosses_columns(id, builder))
        {
            return Some(Reason::Layout);
        }
        let folds = !value.folded_axes().is_empty() || (weight.reduced && !value.is_view());
        if folds && builders.clone().any(|builder| builder.region.scatter.is_some()) {
            return Some(Reason::Irregular);
        } else if builders.clone().any(|builder| self.spoils_tiles(id, builder, stored)) {
            return Some(Reason::Product);
        }
        let copies: usize = builders.clone().map(|builder| builder.pending[&id].len()).sum();
        // Each wire of a network takes another element.
        let wires =
            builders.clone().map(|builder| builder.wires.min(MOST_WIRES)).max().unwrap_or(0);
        if copies > wires + if value.is_view() { MOST_VIEW_COPIES } else { MOST_COPIES } {
            return Some(Reason::Recomputation(copies as f64));
        }
        let (elements, own_bytes) =
            (self.bounds.elements(value.shape.iter()), value.dtype.bytes() as f64);
        // A view costs nothing itself, so the choice is left to its operand. Nor does padding next to a
        // product, which would otherwise be copied or computed at the edges too.
        let inside = std::iter::successors(self.flow.padded(id), |&id| self.flow.padded(id));
        let pads_product = inside.take(MOST_COPIES).last().map(|inner| self.weights[inner].product);
        let placements = builders
            .filter(|builder| {
                !value.is_view() && pads_product.is_none_or(|is| !is && !builder.product)
            })
            .flat_map(|builder| builder.pending[&id].iter().map(move |&inst| (builder, inst)));
        let (mut evaluations, mut penalty, mut blame) = (0.0, 0.0, None);
        for placement in placements.map(|(builder, inst)| self.place(id, builder, inst)) {
            (evaluations, penalty, blame) = (
                evaluations + placement.evaluations,
                penalty + placement.penalty,
                blame.or(placement.blame),
            );
        }
        let rows = if let Some(axis) = value.scanned_axis() {
            elements / self.bounds.typical(&value.shape[axis])
        } else {
            elements
        };
        let pass = weight.reduced || !value.folded_axes().is_empty();
        let alone =
            if pass { elements * (self.machine.cores as f64 / rows).max(1.0) } else { elements };
        let reread = if value.is_view() {
            0.0
        } else {
            (users.len() - 1) as f64 * elements * (weight.bytes - own_bytes).max(0.0)
        };
        let repeated = recomputation(weight, evaluations - alone, pass) + reread * BYTE;
        let traffic = elements * own_bytes * BYTE * if stored { 1.0 } else { 2.0 };
        let (extra, saving) = (repeated + penalty, self.machine.launch_cost() + traffic);
        let too_large = elements * own_bytes > self.machine.allocation_bytes as f64;
        let affordable = is_affordable(self.machine, repeated, penalty, traffic)
            || (too_large && !stored && extra < 64.0 * saving);
        let reason = blame.unwrap_or(Reason::Recomputation(evaluations / elements));
        match self.machine.dice.roll(5) {
            Some(0) if !too_large => Some(Reason::Asked),
            Some(_) if extra < BEARABLE => None,
            _ => (!affordable).then_some(reason),
        }
    }
}
