//! Decides for each value, from the outputs back, whether its users compute it or load it. Each
//! decision looks at a bounded amount, so planning is linear in the graph.

use std::rc::Rc;

use cranelift_entity::SecondaryMap;
use kfuse_ir::op::Op;
use kfuse_ir::{Error, ErrorKind, Result};
use petgraph::graph::{DiGraph, NodeIndex};

use super::cost::{BYTE, LAUNCH, Weight, op_cost, recomputation, weigh};
use super::draft::Draft;
use super::flow::{Flow, Step, ValueId};
use super::nest::{Inst, Nest};
use super::objection::MOST_PASSES;
use super::{Cut, Reason};
use crate::index::{Bounds, Index, Space};
use crate::machine::{Machine, held_bytes};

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
            let site = self.site_of_rows(id, draft, inst, axis);
            let once = elements * draft.slowdown(draft.shared, self.machine);
            let extra = recomputation(weight, site.evaluations - once, true) + site.penalty;
            (extra <= LAUNCH + elements * value.dtype.bytes() as f64 * BYTE).then_some((axis, site))
        });
        let Some((axis, site)) = found else { return false };
        let draft = &mut self.regions[region];
        draft.settle(&site);
        draft.passes += 1;
        draft.fetch_from_row(self.flow, inst, axis);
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
}
