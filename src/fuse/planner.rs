//! Decides for each value, from the outputs back, whether its users compute it or load it. Each
//! decision looks at a bounded amount, so planning is linear in the graph.

use std::rc::Rc;

use cranelift_entity::SecondaryMap;
use kfuse_ir::op::Op;
use kfuse_ir::{Error, ErrorKind, Result};
use petgraph::graph::{DiGraph, NodeIndex};

use super::cost::{BYTE, LAUNCH, Site, Weight, op_cost, recomputation, weigh};
use super::draft::Draft;
use super::flow::{Flow, Step, ValueId};
use super::nest::{Inst, Nest, Operation};
use super::{Cut, Reason};
use crate::index::{Bounds, Index, Space, VarSet};
use crate::machine::{Machine, held_bytes};

/// A driver's build time grows faster than a kernel's length.
const MOST_SIZE: usize = 3000;
const MOST_PASSES: usize = 24;
/// With these, the code stays linear in the graph however views and shared values stack up.
const MOST_COPIES: usize = 12;
const MOST_VIEW_COPIES: usize = 128;
const MOST_INDEX_ATOMS: usize = 48;

pub(super) type RegionId = NodeIndex;

pub(super) struct Planner<'a> {
    pub flow: &'a Flow,
    pub bounds: &'a Rc<Bounds>,
    pub machine: &'a Machine,
    pub weights: SecondaryMap<ValueId, Weight>,
    /// An edge leads from a region to each one that reads from it.
    pub regions: DiGraph<Draft, ()>,
    /// The regions in which each value is pending.
    users: SecondaryMap<ValueId, Vec<RegionId>>,
    cuts: Vec<Cut>,
}

/// The regions in an order that they can run in, and the cuts between them.
pub(super) fn plan(
    flow: &Flow,
    bounds: &Rc<Bounds>,
    machine: &Machine,
) -> Result<(Vec<Nest>, Vec<Cut>)> {
    let weights = weigh(flow, bounds, machine);
    let mut planner = Planner {
        flow,
        bounds,
        machine,
        weights,
        regions: DiGraph::new(),
        users: SecondaryMap::new(),
        cuts: Vec::new(),
    };
    let mut required = SecondaryMap::<ValueId, bool>::new();
    flow.required().for_each(|id| required[id] = true);
    for id in flow.values.keys().rev() {
        planner.decide(id, required[id]);
    }
    let order = petgraph::algo::toposort(&planner.regions, None)
        .map_err(|_| Error::new(ErrorKind::Internal, "a bug in kfuse: the regions form a cycle"))?;
    planner.cuts.reverse();
    Ok((order.into_iter().map(|region| planner.regions[region].seal()).collect(), planner.cuts))
}

impl Planner<'_> {
    fn decide(&mut self, id: ValueId, required: bool) {
        let (value, users) = (&self.flow[id], std::mem::take(&mut self.users[id]));
        if value.is_given() {
            return users.into_iter().for_each(|user| self.load(id, user));
        }
        let reason = match value.step {
            _ if users.is_empty() && !required => return,
            Step::Blocks { .. } => Some(Reason::Partial),
            _ if required => Some(Reason::Output),
            _ if value.is_generated() => None,
            _ => self.objection(id, &users, false),
        };
        if let &[user] = &users[..]
            && self.would_repeat(id, user, reason)
            && self.keep_row(id, user)
        {
            return self.compute(id, user);
        }
        let Some(reason) = reason else {
            return users.into_iter().for_each(|user| self.compute(id, user));
        };

        let host = self.store(id, &users);
        if users.iter().any(|&user| user != host) {
            self.cuts.push(Cut { value: id, reason });
        }
        for user in users.into_iter().filter(|&user| user != host) {
            self.regions.add_edge(host, user, ());
            self.load(id, user);
        }
    }

    /// Whether computing the value in the region repeats work. Even where that is affordable, it
    /// would leave the value's operands to be needed in several places.
    fn would_repeat(&self, id: ValueId, region: RegionId, objection: Option<Reason>) -> bool {
        let draft = &self.regions[region];
        let in_branch = |inst: &Inst| {
            let (needs, own) =
                (draft.needs(*inst), draft.positions[*inst].iter().map(Index::vars).collect());
            !(needs - &draft.order.domain).is_empty()
                && draft.space().typical(needs) >= 4.0 * draft.space().typical(own)
        };
        match objection {
            Some(reason) => {
                matches!(reason, Reason::Recomputation(_) | Reason::LoopOrder | Reason::Parallelism)
            }
            None => self.weights[id].rows.is_some() && draft.pending[&id].iter().all(in_branch),
        }
    }

    /// Where a value would be recomputed in an inner loop, tries computing one row of it into a
    /// private array outside that loop.
    fn keep_row(&mut self, id: ValueId, region: RegionId) -> bool {
        let (value, weight, draft) = (&self.flow[id], &self.weights[id], &self.regions[region]);
        let &[inst] = &draft.pending[&id][..] else { return false };
        let room = self.machine.private_bytes.saturating_sub(draft.nest.private_bytes)
            / held_bytes(value.dtype);
        let crowded = draft.space().count() >= Space::CROWDED || draft.passes >= MOST_PASSES;
        if crowded
            || draft.product
            || self.machine.group.is_some()
            || value.is_view()
            || matches!(value.step, Step::Op(Op::Scan(..)))
        {
            return false;
        }
        let elements = self.bounds.elements(value.shape.iter());
        let mut axes = (0..value.shape.len())
            .rev()
            .filter(|&axis| (2..=room as i64).contains(&self.bounds.most(&value.shape[axis])));
        let found = axes.find_map(|axis| {
            let length = self.bounds.typical(&value.shape[axis]);
            let site =
                draft.row_site(draft.row_needs(inst, axis), weight.work * length, self.machine);
            let extra = recomputation(
                weight,
                site.evaluations * length - elements * draft.slowdown(draft.shared, self.machine),
                true,
            ) + site.penalty;
            (extra <= LAUNCH + elements * value.dtype.bytes() as f64 * BYTE).then_some((axis, site))
        });
        let Some((axis, site)) = found else { return false };
        let draft = &mut self.regions[region];
        draft.settle(&site);
        draft.passes += 1;
        let (_, at, row) = draft.row(self.flow, inst, axis);
        let element = draft.helper(inst, Operation::First, Vec::new());
        draft.positions[element] = at;
        draft.nest.insts[row].args = vec![element];
        draft.define(inst, Operation::Fetch(draft.positions[inst][axis].clone()), vec![row]);
        draft.pending.insert(id, vec![element]);
        true
    }

    fn load(&mut self, id: ValueId, region: RegionId) {
        let draft = &mut self.regions[region];
        draft
            .pending
            .remove(&id)
            .into_iter()
            .flatten()
            .for_each(|inst| draft.load(self.flow, inst));
    }

    /// Computes the value's pending instances in the region.
    pub fn compute(&mut self, id: ValueId, region: RegionId) {
        let value = &self.flow[id];
        for inst in self.regions[region].pending.remove(&id).unwrap_or_default() {
            let site = self.site(id, &self.regions[region], inst);
            let passes = self.passes(id);
            let draft = &mut self.regions[region];
            // A scan that runs in its user's loop settles the order itself.
            if !matches!(value.step, Step::Op(Op::Scan(_, axis)) if draft.scan_loop(inst, value, axis).is_some())
            {
                draft.settle(&site);
            }
            draft.compute(self.flow, inst);
            draft.passes += passes;
            draft.product |= self.weights[id].product && !value.is_view();
            if let Step::Op(Op::Map(op)) = value.step {
                draft.size += op_cost(op, value.dtype) as usize / 2;
            }
        }
        let draft = &mut self.regions[region];
        draft.buffers -= usize::from(!value.is_generated());
        draft.nest.members.push(id);
        self.note_operands(region);
    }

    pub fn note_operands(&mut self, region: RegionId) {
        for value in self.regions[region].requested.drain(..) {
            self.users[value].push(region);
        }
    }

    /// What a value adds to a region's passes. Rows too long to keep are recomputed in each.
    fn passes(&self, id: ValueId) -> usize {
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

    fn site(&self, id: ValueId, draft: &Draft, inst: Inst) -> Site {
        let (value, weight) = (&self.flow[id], &self.weights[id]);
        match value.step {
            Step::Op(Op::Scan(_, axis)) => {
                let length = self.bounds.typical(&value.shape[axis]);
                let site =
                    draft.row_site(draft.row_needs(inst, axis), weight.work * length, self.machine);
                Site { evaluations: site.evaluations * length, ..site }
            }
            _ if weight.reduced && !value.is_view() => {
                draft.row_site(draft.needs(inst), weight.work, self.machine)
            }
            _ => draft.site(draft.needs(inst)),
        }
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
