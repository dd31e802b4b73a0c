//! Finds the region that stores a value: one that uses it, a sibling's, or a new one.

use kfuse_ir::Dim;
use kfuse_ir::op::Op;
use petgraph::Direction::Incoming;

use super::cost::LAUNCH;
use super::draft::Draft;
use super::flow::{Step, ValueId};
use super::nest::{Blocking, Inst, Partial, Store};
use super::order::span;
use super::planner::{Planner, RegionId};
use super::split::{accumulator_bytes, first_column};
use crate::index::{Atom, Index, Space, Var, VarSet};

/// How many of the latest regions are tried as siblings.
const SIBLINGS: usize = 12;
/// How many regions a search for a cycle visits before it gives up and assumes one.
const SEARCH: usize = 64;

impl Planner<'_> {
    /// Makes some region compute and store the value, and returns it.
    pub fn store(&mut self, id: ValueId, users: &[RegionId]) -> RegionId {
        if matches!(self.flow[id].step, Step::Blocks { .. }) {
            return self.store_partial(id, users);
        }
        let fused = self.machine.fuse && self.machine.dice.choose(true, 6);
        let mut latest_users = users.iter().rev().take(SIBLINGS).filter(|_| fused);
        let (host, inst) = if let Some(found) =
            latest_users.find_map(|&user| Some((user, self.storable(id, user, users)?)))
        {
            found
        } else {
            let shape = &self.flow[id].shape;
            let sibling = self
                .siblings(id, users)
                .filter(|_| fused)
                .find_map(|region| Some((region, self.align(id, region)?)));
            let (host, mut loops) = sibling.unwrap_or_else(|| self.open(shape));
            let draft = &mut self.regions[host];
            let outer = VarSet::from(&loops.concat());
            if loops.len() < shape.len() {
                loops.extend(draft.order.inner_loops(
                    &mut draft.nest.space,
                    outer,
                    &shape[loops.len()..],
                    false,
                ));
            }
            (host, draft.request(self.flow, id, draft.position(&loops).into()))
        };
        let draft = &mut self.regions[host];
        let (needs, offset) =
            (draft.needs(inst), Index::offset(&draft.positions[inst], self.flow[id].shape.iter()));
        draft.order.lead(needs);
        draft.shared = draft.shared & needs;
        draft.nest.stores.push(Store { value: id, vars: draft.order.nesting(needs), offset, inst });
        self.adopt(id, host);
        self.compute(id, host);
        host
    }

    fn adopt(&mut self, id: ValueId, host: RegionId) {
        let (draft, weight) = (&mut self.regions[host], self.weights[id]);
        draft.buffers += 1;
        draft.product |= weight.product;
        draft.sources |= weight.sources;
        draft.rows = draft.rows.or(weight.rows);
    }

    fn open(&mut self, shape: &[Dim]) -> (RegionId, Vec<Vec<Var>>) {
        let (draft, loops) = Draft::new(self.bounds.clone(), shape);
        (self.regions.add_node(draft), loops)
    }

    /// Whether `host` can run before all the other users.
    fn can_precede(&self, host: RegionId, users: &[RegionId]) -> bool {
        // Planning goes backward, so a recent region has few before it.
        let mut earlier = vec![host];
        for next in 0..SEARCH {
            let Some(&region) = earlier.get(next) else { return true };
            for (edges, writer) in self.regions.neighbors_directed(region, Incoming).enumerate() {
                if edges == 4 * SEARCH || users.contains(&writer) {
                    return false;
                } else if !earlier.contains(&writer) {
                    earlier.push(writer);
                }
            }
        }
        false
    }

    /// Whether the region can take a store that is inside just these loops.
    fn can_narrow(&self, draft: &Draft, vars: VarSet) -> bool {
        let cheap = draft.nest.blocking.is_none()
            && draft.narrowing(draft.shared & vars, self.machine) < LAUNCH;
        draft.order.can_lead(vars)
            && (vars.covers(draft.shared) || cheap)
            && draft.buffers + 2 < self.machine.arguments
    }

    /// A pending instance in `user` that meets each element of the value exactly once.
    fn storable(&self, id: ValueId, user: RegionId, users: &[RegionId]) -> Option<Inst> {
        let draft = &self.regions[user];
        let inst = draft.pending[&id].iter().copied().find(|&inst| {
            let axes = draft.positions[inst].iter().zip(self.flow[id].shape.iter());
            let loops: Option<Vec<Vec<Var>>> =
                axes.map(|(index, length)| loops_of(draft.space(), index, length)).collect();
            loops.map(|loops| loops.concat()).is_some_and(|vars| {
                let set = VarSet::from(&vars);
                set.iter().count() == vars.len()
                    && draft.needs(inst) == set
                    && self.can_narrow(draft, set)
            })
        })?;
        (self.objection(id, &[user], true).is_none() && self.can_precede(user, users))
            .then_some(inst)
    }

    /// Recent regions that could also compute the value, those that read the same inputs first.
    fn siblings(&self, id: ValueId, users: &[RegionId]) -> impl Iterator<Item = RegionId> {
        let weight = self.weights[id];
        let mut recent: Vec<RegionId> = self.regions.node_indices().rev().take(SIBLINGS).collect();
        recent.sort_by_key(|&region| self.regions[region].sources & weight.sources == 0);
        recent.into_iter().filter(move |&region| {
            let draft = &self.regions[region];
            // Reductions along different axes of one shape would fight over the loop order.
            let clash =
                matches!((draft.rows, weight.rows), (Some(a), Some(b)) if a.0 == b.0 && a != b);
            // A region that is nearly full would have to cut the newcomer's operands away.
            let roomy =
                draft.buffers * 2 < self.machine.arguments && self.limit(id, draft, 4).is_none();
            let loops_fit = draft.space().count() + self.flow[id].shape.len() < Space::CROWDED / 2;
            !users.contains(&region)
                && draft.product == weight.product
                && roomy
                && loops_fit
                && !(clash && draft.sources & weight.sources == 0)
                && self.can_precede(region, users)
        })
    }

    /// The region's outer loops that span the value's leading axes, if storing it there pays.
    fn align(&self, id: ValueId, region: RegionId) -> Option<Vec<Vec<Var>>> {
        let (draft, value) = (&self.regions[region], &self.flow[id]);
        let loops = span(draft.space(), &draft.order.domain, &value.shape);
        let vars = VarSet::from(&loops.concat());
        let same_shape =
            loops.len() == value.shape.len() && vars.covers((&draft.order.domain).into());
        if draft.product && !same_shape {
            return self.is_other_width(id, draft, &loops).then_some(loops);
        }
        let related = draft.sources & self.weights[id].sources != 0 && !vars.is_empty();
        let slowdown = draft.slowdown(draft.shared & vars, self.machine)
            - (self.machine.cores as f64 / self.bounds.elements(value.shape.iter())).max(1.0);
        let keeps_cores =
            slowdown * self.bounds.elements(value.shape.iter()) * self.weights[id].work < LAUNCH;
        // A scan must be free to make its axis the innermost loop.
        let scans = matches!(value.step, Step::Op(Op::Scan(_, axis)) if !(same_shape && axis + 1 == loops.len() && loops[axis].len() == 1 && draft.nest.blocking.is_none()));
        ((same_shape || related) && keeps_cores && !scans && self.can_narrow(draft, vars))
            .then_some(loops)
    }

    /// Whether the end of a product has the rows of a region of products, but another fixed width.
    fn is_other_width(&self, id: ValueId, draft: &Draft, rows: &[Vec<Var>]) -> bool {
        let (shape, Some((&column, outer))) =
            (&self.flow[id].shape, draft.order.domain.split_last())
        else {
            return false;
        };
        let mut widths = shape.last().into_iter().chain([draft.space().extent(column)]);
        rows.len() + 1 == shape.len()
            && rows.concat() == outer
            && widths.all(|width| width.as_constant().is_some_and(|width| width > 1))
            && draft.sources & self.weights[id].sources != 0
            && draft.order.can_lead(outer.into())
            // A work-group has no tiles for a single row.
            && (self.machine.group.is_none() || !outer.is_empty())
    }

    fn store_partial(&mut self, id: ValueId, users: &[RegionId]) -> RegionId {
        let Step::Blocks { reducer, ref axes, classes } = self.flow[id].step else {
            unreachable!("the caller looked")
        };
        let operand = self.flow[id].args[0];
        let (shape, dtype) = (&self.flow[operand].shape, self.flow[operand].dtype);
        let boundary = first_column(shape, axes);
        let bytes = classes.map_or(0, |classes| {
            accumulator_bytes(
                reducer,
                dtype,
                classes,
                self.bounds.most(&Dim::product(&shape[boundary..])),
            )
        });
        let blocking = |loops: &[Vec<Var>]| {
            let select = |reduced: bool| {
                (0..boundary)
                    .filter(|axis| axes.contains(axis) == reduced)
                    .flat_map(|axis| loops[axis].clone())
                    .collect()
            };
            Blocking {
                kept: select(false),
                reduced: select(true),
                columns: loops[boundary..].concat(),
                classes,
            }
        };
        let mut siblings = self.siblings(id, users).filter(|_| self.machine.fuse);
        let sibling = siblings.find_map(|region| {
            let draft = &self.regions[region];
            let mut domain = draft.order.domain.clone();
            if let Some(known) = &draft.nest.blocking {
                // The loops of an earlier partial reduction, back in the order of its axes.
                domain = draft
                    .nest
                    .partials
                    .first()
                    .and_then(|partial| self.loops_in_order(draft, partial.operand))
                    .unwrap_or(known.reduced.clone());
            }
            let loops = Some(span(draft.space(), &domain, shape))
                .filter(|loops| loops.len() == shape.len())?;
            let blocking = blocking(&loops);
            let outer = [&blocking.kept[..], &blocking.reduced].concat();
            let fits = match &draft.nest.blocking {
                Some(known) => *known == blocking,
                None => {
                    draft.shared.covers((&outer).into())
                        && draft.order.can_begin(&[&outer[..], &blocking.columns].concat())
                }
            };
            let whole = loops.concat().len() == draft.order.domain.len();
            (fits && whole && draft.nest.private_bytes + bytes <= self.machine.private_bytes)
                .then_some((region, loops))
        });
        drop(siblings);
        let (host, loops) = sibling.unwrap_or_else(|| self.open(shape));
        let (draft, blocking) = (&mut self.regions[host], blocking(&loops));
        draft.order.follow(
            VarSet::default(),
            &[&blocking.kept[..], &blocking.reduced, &blocking.columns].concat(),
        );
        draft.shared = VarSet::from(&blocking.kept) | &blocking.reduced;
        draft.nest.blocking = Some(blocking);
        draft.nest.private_bytes += bytes;
        draft.nest.members.push(id);
        draft.passes += 1;
        let operand = draft.request(self.flow, operand, draft.position(&loops).into());
        draft.nest.partials.push(Partial { value: id, reducer, operand });
        self.adopt(id, host);
        self.note_operands(host);
        host
    }

    fn loops_in_order(&self, draft: &Draft, inst: Inst) -> Option<Vec<Var>> {
        let axes =
            draft.positions[inst].iter().zip(self.flow[draft.nest.insts[inst].value].shape.iter());
        Some(
            axes.map(|(index, length)| loops_of(draft.space(), index, length))
                .collect::<Option<Vec<_>>>()?
                .concat(),
        )
    }
}

/// The loops whose row-major position is `index`, if it runs through all of `length` that way.
fn loops_of(space: &Space, index: &Index, length: &Dim) -> Option<Vec<Var>> {
    let (mut loops, mut stride) = (Vec::new(), Dim::from(1));
    for _ in index.terms() {
        let (Atom::Var(var), _) = index.terms().iter().find(|term| term.1 == stride)? else {
            return None;
        };
        loops.insert(0, *var);
        stride = stride * space.extent(*var);
    }
    (stride == *length && space.position(&loops) == *index).then_some(loops)
}
