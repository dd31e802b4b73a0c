//! Why a region should not compute a value itself: a limit that it would pass, or the cost.

use kfuse_ir::op::Op;

use super::Reason;
use super::cost::{BYTE, LAUNCH, Site, recomputation};
use super::draft::Draft;
use super::flow::{Step, ValueId};
use super::nest::Inst;
use super::planner::{Planner, RegionId};
use crate::index::{Index, Space, VarSet};
use crate::machine::held_bytes;

/// A driver's build time grows faster than a kernel's length.
const MOST_SIZE: usize = 3000;
pub(super) const MOST_PASSES: usize = 24;
/// With these, the code stays linear in the graph however views and shared values stack up.
const MOST_COPIES: usize = 12;
const MOST_VIEW_COPIES: usize = 128;
const MOST_INDEX_ATOMS: usize = 48;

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

    pub fn site(&self, id: ValueId, draft: &Draft, inst: Inst) -> Site {
        let (value, weight) = (&self.flow[id], &self.weights[id]);
        match value.step {
            Step::Op(Op::Scan(_, axis)) => self.site_of_rows(id, draft, inst, axis),
            _ if weight.reduced && !value.is_view() => {
                draft.row_site(draft.needs(inst), weight.work, self.machine)
            }
            _ => draft.site(draft.needs(inst)),
        }
    }

    /// Where whole rows along `axis` are computed, with an evaluation for each of their elements.
    pub fn site_of_rows(&self, id: ValueId, draft: &Draft, inst: Inst, axis: usize) -> Site {
        let length = self.bounds.typical(&self.flow[id].shape[axis]);
        let work = self.weights[id].work * length;
        let site = draft.row_site(draft.row_needs(inst, axis), work, self.machine);
        Site { evaluations: site.evaluations * length, ..site }
    }

    /// Why the region cannot compute the value `count` more times, whatever it would save.
    pub fn limit(&self, id: ValueId, draft: &Draft, count: usize) -> Option<Reason> {
        let value = &self.flow[id];
        let new_buffers = value
            .args
            .iter()
            .filter(|&&arg| !self.flow[arg].is_generated() && !draft.pending.contains_key(&arg));
        let new_loops =
            value.folded_axes().len() + usize::from(matches!(value.step, Step::Op(Op::Gather(..))));
        if draft.buffers + new_buffers.count() > self.machine.arguments {
            Some(Reason::Arguments)
        } else if draft.size + count * value.args.len() > MOST_SIZE
            || draft.passes + count * self.passes(id) > MOST_PASSES
        {
            Some(Reason::KernelSize)
        } else if new_loops > 0 && draft.space().count() + count * new_loops > Space::CROWDED {
            Some(Reason::Indexing)
        } else {
            None
        }
    }

    /// The same, for the value's pending instances.
    fn pending_limit(&self, id: ValueId, draft: &Draft) -> Option<Reason> {
        let (value, insts) = (&self.flow[id], &draft.pending[&id]);
        let atoms = |inst: &Inst| draft.positions[*inst].iter().map(Index::size).sum::<usize>();
        if insts.iter().any(|inst| atoms(inst) > MOST_INDEX_ATOMS) {
            return Some(Reason::Indexing);
        }
        // One instance may fix an order that keeps the next from running in its user's loop.
        if let Step::Op(Op::Scan(_, axis)) = value.step
            && (insts.len() > 1 || draft.scan_loop(insts[0], value, axis).is_none())
        {
            let row = (self.bounds.most(&value.shape[axis]) as usize)
                .saturating_mul(held_bytes(value.dtype) * insts.len());
            // In a work-group, no one member sees a whole row.
            if self.machine.group.is_some()
                || row.saturating_add(draft.nest.private_bytes) > self.machine.private_bytes
            {
                return Some(Reason::PrivateMemory);
            }
        }
        self.limit(id, draft, insts.len())
    }

    /// Whether computing the value in the region would keep a large product from running in tiles.
    fn spoils_tiles(&self, id: ValueId, draft: &Draft, stored: bool) -> bool {
        let (value, weight) = (&self.flow[id], &self.weights[id]);
        let stores = || draft.nest.stores.iter().map(|store| VarSet::from(&store.vars));
        let everywhere = || {
            draft.pending[&id].iter().all(|&inst| stores().any(|vars| vars == draft.needs(inst)))
        };
        match weight.product {
            _ if value.is_view() && !stored => false,
            true => !(draft.is_flat() && everywhere()),
            false if !value.folded_axes().is_empty() => draft.product,
            false => draft.product && (stored || weight.reduced) && !everywhere(),
        }
    }

    /// Why the regions should not compute the value themselves. `stored` says that it is to be
    /// written to memory either way.
    pub fn objection(&self, id: ValueId, users: &[RegionId], stored: bool) -> Option<Reason> {
        let (value, weight) = (&self.flow[id], &self.weights[id]);
        let drafts = users.iter().map(|&user| &self.regions[user]);
        if !self.machine.fuse && !value.is_view() {
            return Some(Reason::Asked);
        } else if let Some(reason) = drafts.clone().find_map(|draft| self.pending_limit(id, draft))
        {
            return Some(reason);
        }
        if drafts.clone().any(|draft| self.spoils_tiles(id, draft, stored)) {
            return Some(Reason::Product);
        }
        let copies: usize = drafts.clone().map(|draft| draft.pending[&id].len()).sum();
        if copies > if value.is_view() { MOST_VIEW_COPIES } else { MOST_COPIES } {
            return Some(Reason::Recomputation(copies as f64));
        }
        let (elements, own_bytes) =
            (self.bounds.elements(value.shape.iter()), value.dtype.bytes() as f64);
        // A view costs nothing itself, so the choice is left to its operand.
        let sites = drafts
            .filter(|_| !value.is_view())
            .flat_map(|draft| draft.pending[&id].iter().map(move |&inst| (draft, inst)));
        let (mut evaluations, mut penalty, mut blame) = (0.0, 0.0, None);
        for site in sites.map(|(draft, inst)| self.site(id, draft, inst)) {
            (evaluations, penalty, blame) =
                (evaluations + site.evaluations, penalty + site.penalty, blame.or(site.blame));
        }
        let rows = match value.step {
            Step::Op(Op::Scan(_, axis)) => elements / self.bounds.typical(&value.shape[axis]),
            _ => elements,
        };
        let pass = weight.reduced || !value.folded_axes().is_empty();
        let alone =
            if pass { elements * (self.machine.cores as f64 / rows).max(1.0) } else { elements };
        let reread = if value.is_view() {
            0.0
        } else {
            (users.len() - 1) as f64 * elements * (weight.bytes - own_bytes).max(0.0)
        };
        let extra = recomputation(weight, evaluations - alone, pass) + penalty + reread * BYTE;
        let saving = LAUNCH + elements * own_bytes * BYTE * if stored { 1.0 } else { 2.0 };
        let too_large = elements * own_bytes > self.machine.allocation_bytes as f64;
        match self.machine.dice.roll(5) {
            Some(0) if !too_large => Some(Reason::Asked),
            Some(_) if extra < 1e8 => None,
            _ if extra <= saving || (too_large && !stored && extra < 64.0 * saving) => None,
            _ => Some(blame.unwrap_or(Reason::Recomputation(evaluations / elements))),
        }
    }
}
