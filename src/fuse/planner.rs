//! Decides for each value, from the outputs back, whether its users compute it or load it. Each
//! decision looks at a bounded amount, so planning is linear in the graph.

use std::sync::Arc;

use cranelift_entity::SecondaryMap;
use kfuse_ir::op::{MapOp, Op};
use kfuse_ir::{Error, ErrorKind, Result};
use petgraph::graph::{DiGraph, NodeIndex};
use rustc_hash::FxHashMap;

use super::builder::RegionBuilder;
use super::cost::{BYTE, Weight, is_affordable, recomputation, weigh};
use super::cut::MOST_PASSES;
use super::owner::SIBLINGS;
use super::{Cut, Reason};
use crate::flow::{Flow, Step, ValueId};
use crate::index::{Bounds, Index, Space};
use crate::machine::{Machine, held_bytes, op_cost};
use crate::region::{Inst, Region};

/// A math function is compiled again in the tail of a reduction's loop. Many of them are better off in a
/// kernel before it, which needs no tail, and whose stores cost little beside them.
const TAIL_WEIGHT: usize = 6;

pub(super) type RegionId = NodeIndex;

pub(super) struct Planner<'a> {
    pub flow: &'a Flow,
    pub bounds: &'a Arc<Bounds>,
    pub machine: &'a Machine,
    pub weights: SecondaryMap<ValueId, Weight>,
    /// An edge leads from a region to each one that reads from it.
    pub regions: DiGraph<RegionBuilder, ()>,
    /// The regions in which each value is pending.
    users: SecondaryMap<ValueId, Vec<RegionId>>,
    cuts: Vec<Cut>,
    /// The region of each loop, which the last of its results that is needed opens.
    pub loops: FxHashMap<ValueId, RegionId>,
    /// The first regions, each finished if nothing could change it by the time it was passed.
    passed: Vec<Option<Region>>,
}

/// The regions in an order that they can run in, and the cuts between them.
pub(super) fn plan(
    flow: &Flow,
    bounds: &Arc<Bounds>,
    machine: &Machine,
) -> Result<(Vec<Region>, Vec<Cut>)> {
    let weights = weigh(flow, bounds, machine);
    let mut planner = Planner {
        flow,
        bounds,
        machine,
        weights,
        regions: DiGraph::new(),
        users: SecondaryMap::new(),
        cuts: Vec::new(),
        loops: FxHashMap::default(),
        passed: Vec::new(),
    };
    let mut required = SecondaryMap::<ValueId, bool>::new();
    flow.required().for_each(|id| required[id] = true);
    for id in flow.values.keys().rev() {
        planner.decide(id, required[id]);
        planner.finish_early();
    }
    let order = petgraph::algo::toposort(&planner.regions, None)
        .map_err(|_| Error::new(ErrorKind::Internal, "a bug in kfuse: the regions form a cycle"))?;
    planner.cuts.reverse();
    let (nodes, _) = planner.regions.into_nodes_edges();
    let passed = planner.passed.into_iter().chain(std::iter::repeat_with(|| None));
    let finished = nodes
        .into_iter()
        .zip(passed)
        .map(|(node, early)| early.or_else(|| Some(node.weight.finish())));
    let mut regions: Vec<_> = finished.collect();
    let regions = order.into_iter().filter_map(|region| regions[region.index()].take());
    Ok((regions.collect(), planner.cuts))
}

impl Planner<'_> {
    /// A region that has only generated values pending, and is too old to be a sibling, is finished while
    /// it is still in the cache. That also frees its builder's memory for the next.
    fn finish_early(&mut self) {
        while self.passed.len() + SIBLINGS < self.regions.node_count() {
            let region = RegionId::new(self.passed.len());
            let mut pending = Vec::from_iter(self.regions[region].pending.keys().copied());
            if !pending.iter().all(|&id| self.flow[id].is_generated()) {
                self.passed.push(None);
                continue;
            }
            pending.sort_unstable();
            for id in pending.into_iter().rev() {
                self.users[id].retain(|&user| user != region);
                self.compute(id, region);
            }
            let empty = RegionBuilder::new(self.bounds.clone(), &[]).0;
            self.passed.push(Some(std::mem::replace(&mut self.regions[region], empty).finish()));
        }
    }

    fn decide(&mut self, id: ValueId, required: bool) {
        let (value, users) = (&self.flow[id], std::mem::take(&mut self.users[id]));
        if value.is_given() {
            return users.into_iter().for_each(|user| self.load(id, user));
        }
        let reason = if users.is_empty() && !required {
            return;
        } else if matches!(value.step, Step::Blocks { .. }) {
            Some(Reason::Partial)
        } else if required {
            Some(Reason::Output)
        } else if value.stands_apart() {
            Some(Reason::Irregular)
        } else if value.is_generated() {
            None
        } else {
            self.reason_to_cut(id, &users, false)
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

        let owner = self.store(id, &users);
        if users.iter().any(|&user| user != owner) {
            self.cuts.push(Cut { value: id, reason });
        }
        for user in users.into_iter().filter(|&user| user != owner) {
            self.regions.add_edge(owner, user, ());
            self.load(id, user);
        }
    }

    /// Whether computing the value in the region repeats work. Even where that is affordable, it
    /// would leave the value's operands to be needed in several places.
    fn would_repeat(&self, id: ValueId, region: RegionId, reason: Option<Reason>) -> bool {
        let builder = &self.regions[region];
        let in_branch = |inst: &Inst| {
            let (needs, own) =
                (builder.needs(*inst), builder.positions[*inst].iter().map(Index::vars).collect());
            !(needs - &builder.order.domain).is_empty()
                && builder.space().typical(needs) >= 4.0 * builder.space().typical(own)
        };
        match reason {
            Some(reason) => {
                matches!(reason, Reason::Recomputation(_) | Reason::LoopOrder | Reason::Parallelism)
            }
            None => self.weights[id].rows.is_some() && builder.pending[&id].iter().all(in_branch),
        }
    }

    /// Where a value would be recomputed in an inner loop, tries computing one row of it into a
    /// private array outside that loop.
    fn keep_row(&mut self, id: ValueId, region: RegionId) -> bool {
        let (value, weight, builder) = (&self.flow[id], &self.weights[id], &self.regions[region]);
        let &[inst] = &builder.pending[&id][..] else { return false };
        let room = self.machine.private_bytes.saturating_sub(builder.private_bytes)
            / held_bytes(value.dtype);
        let crowded = builder.space().count() >= Space::CROWDED || builder.passes >= MOST_PASSES;
        if crowded
            || builder.product
            || builder.region.scatter.is_some()
            || !self.machine.holds_whole_rows()
            || value.is_view()
            || value.scanned_axis().is_some()
        {
            return false;
        }
        let elements = self.bounds.elements(value.shape.iter());
        let mut axes = (0..value.shape.len())
            .rev()
            .filter(|&axis| (2..=room as i64).contains(&self.bounds.most(&value.shape[axis])));
        let found = axes.find_map(|axis| {
            let placement = self.place_rows(id, builder, inst, axis);
            let once = elements * builder.slowdown(builder.shared, self.machine);
            let repeated = recomputation(weight, placement.evaluations - once, true);
            let traffic = elements * value.dtype.bytes() as f64 * BYTE;
            is_affordable(self.machine, repeated, placement.penalty, traffic)
                .then_some((axis, placement))
        });
        let Some((axis, placement)) = found else { return false };
        let builder = &mut self.regions[region];
        builder.commit(&placement);
        builder.passes += 1;
        builder.fetch_from_row(self.flow, inst, axis);
        true
    }

    fn load(&mut self, id: ValueId, region: RegionId) {
        let builder = &mut self.regions[region];
        builder
            .pending
            .remove(&id)
            .into_iter()
            .flatten()
            .for_each(|inst| builder.load(self.flow, inst));
    }

    /// Computes the value's pending instances in the region.
    pub fn compute(&mut self, id: ValueId, region: RegionId) {
        let value = &self.flow[id];
        for inst in self.regions[region].pending.remove(&id).unwrap_or_default() {
            let placement = self.place(id, &self.regions[region], inst);
            let passes = self.passes(id);
            let builder = &mut self.regions[region];
            // A scan that runs in its user's loop settles the order itself.
            if value.scanned_axis().and_then(|axis| builder.scan_loop(inst, value, axis)).is_none()
            {
                builder.commit(&placement);
            }
            builder.compute(self.flow, inst);
            builder.passes += passes;
            builder.wires += usize::from(self.flow.wires.contains(&id));
            builder.scans_blocks |= self.flow.block_scans.contains(&id);
            builder.product |= self.weights[id].product && !value.is_view();
            if let Step::Op(Op::Map(op)) = value.step {
                let is_repeated = matches!(op, MapOp::Math(_))
                    && self.machine.needs_long_runs()
                    && builder.has_tail(inst, self.machine.lanes);
                let weight = if is_repeated { TAIL_WEIGHT } else { 1 };
                builder.size += op_cost(op, value.dtype) as usize / 2 * weight;
            }
        }
        let builder = &mut self.regions[region];
        builder.buffers -= usize::from(!value.is_generated());
        builder.region.members.push(id);
        self.note_operands(region);
    }

    pub fn note_operands(&mut self, region: RegionId) {
        for value in self.regions[region].requested.drain(..) {
            self.users[value].push(region);
        }
    }
}
