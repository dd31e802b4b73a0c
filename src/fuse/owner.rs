//! Finds the owning region of a value, which stores it: one that uses it, a sibling's, or a new one.

use kfuse_ir::Dim;
use petgraph::Direction::Incoming;

use super::builder::RegionBuilder;
use super::builder::span;
use super::planner::{Planner, RegionId};
use super::rewrite::{accumulator_bytes, first_column};
use crate::flow::{Step, ValueId};
use crate::index::{Atom, Index, Space, Var, VarSet};
use crate::region::{Blocking, Inst, Partial, Store};

/// How many of the latest regions are tried as siblings.
pub(super) const SIBLINGS: usize = 12;
/// How many regions a search for a cycle visits before it gives up and assumes one.
const SEARCH: usize = 64;

impl Planner<'_> {
    /// Makes some region compute and store the value, and returns it.
    pub fn store(&mut self, id: ValueId, users: &[RegionId]) -> RegionId {
        if matches!(self.flow[id].step, Step::Blocks { .. }) {
            return self.store_partial(id, users);
        } else if let Step::Scatter { combine, axis } = self.flow[id].step {
            return self.store_scatter(id, combine, axis);
        } else if self.flow[id].stands_apart() {
            return self.store_routine(id);
        }
        let fused = self.machine.fuse && self.machine.dice.choose(true, 6);
        let mut latest_users = users.iter().rev().take(SIBLINGS).filter(|_| fused);
        let (owner, inst) = if let Some(found) =
            latest_users.find_map(|&user| Some((user, self.storable(id, user, users)?)))
        {
            found
        } else {
            let shape = &self.flow[id].shape;
            let sibling = self
                .siblings(id, users)
                .filter(|_| fused)
                .find_map(|region| Some((region, self.align(id, region)?)));
            let (owner, mut loops) = sibling.unwrap_or_else(|| self.open(shape));
            let builder = &mut self.regions[owner];
            let outer = VarSet::from(&loops.concat());
            if loops.len() < shape.len() {
                loops.extend(builder.order.inner_loops(
                    &mut builder.region.space,
                    outer,
                    &shape[loops.len()..],
                    false,
                ));
            }
            (owner, builder.request(self.flow, id, builder.position(&loops).into()))
        };
        let builder = &mut self.regions[owner];
        let (needs, offset) = (
            builder.needs(inst),
            Index::offset(&builder.positions[inst], self.flow[id].shape.iter()),
        );
        builder.order.lead(needs);
        builder.shared = builder.shared & needs;
        builder.region.stores.push(Store {
            value: id,
            vars: builder.order.nesting(needs),
            offset,
            inst,
        });
        self.adopt(id, owner);
        self.compute(id, owner);
        owner
    }

    fn adopt(&mut self, id: ValueId, owner: RegionId) {
        let (builder, weight) = (&mut self.regions[owner], self.weights[id]);
        builder.buffers += 1;
        builder.product |= weight.product;
        builder.copies |= self.flow.copies.contains(&id);
        builder.reordered |= self.flow.reordered.contains(&id);
        builder.sources |= weight.sources;
        builder.rows = builder.rows.or(weight.rows);
        builder.along_depth = builder.along_depth.or(weight.along_depth);
    }

    pub(super) fn open(&mut self, shape: &[Dim]) -> (RegionId, Vec<Vec<Var>>) {
        let (builder, loops) = RegionBuilder::new(self.bounds.clone(), shape);
        (self.regions.add_node(builder), loops)
    }

    /// Whether `owner` can run before all the other users.
    fn can_precede(&self, owner: RegionId, users: &[RegionId]) -> bool {
        // Planning goes backward, so a recent region has few before it.
        let mut earlier = vec![owner];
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
    fn can_narrow(&self, builder: &RegionBuilder, vars: VarSet) -> bool {
        let cheap = builder.region.blocking.is_none()
            && builder.narrowing(builder.shared & vars, self.machine) < self.machine.launch_cost();
        builder.order.can_lead(vars)
            && (vars.covers(builder.shared) || cheap)
            && builder.buffers + 2 < self.machine.arguments
    }

    /// A pending instance in `user` that meets each element of the value exactly once.
    fn storable(&self, id: ValueId, user: RegionId, users: &[RegionId]) -> Option<Inst> {
        let builder = &self.regions[user];
        if builder.region.stands_apart() {
            return None;
        }
        let inst = builder.pending[&id].iter().copied().find(|&inst| {
            let axes = builder.positions[inst].iter().zip(self.flow[id].shape.iter());
            let loops: Option<Vec<Vec<Var>>> =
                axes.map(|(index, length)| loops_of(builder.space(), index, length)).collect();
            loops.map(|loops| loops.concat()).is_some_and(|vars| {
                let set = VarSet::from(&vars);
                set.iter().count() == vars.len()
                    && builder.needs(inst) == set
                    && self.can_narrow(builder, set)
            })
        })?;
        (self.reason_to_cut(id, &[user], true).is_none() && self.can_precede(user, users))
            .then_some(inst)
    }

    /// Recent regions that could also compute the value, those that read the same inputs first.
    fn siblings(&self, id: ValueId, users: &[RegionId]) -> impl Iterator<Item = RegionId> {
        let weight = self.weights[id];
        let mut recent: Vec<RegionId> = self.regions.node_indices().rev().take(SIBLINGS).collect();
        recent.sort_by_key(|&region| self.regions[region].sources & weight.sources == 0);
        recent.into_iter().filter(move |&region| {
            let builder = &self.regions[region];
            // Reductions along different axes of one shape would fight over the loop order.
            let clash =
                matches!((builder.rows, weight.rows), (Some(a), Some(b)) if a.0 == b.0 && a != b);
            // A region that is nearly full would have to cut the newcomer's operands away.
            let roomy = builder.buffers * 2 < self.machine.arguments
                && self.limit(id, builder, 4).is_none();
            let loops_fit =
                builder.space().count() + self.flow[id].shape.len() < Space::CROWDED / 2;
            !users.contains(&region)
                && !builder.region.stands_apart()
                && builder.product == weight.product
                && builder.along_depth.zip(weight.along_depth).is_none_or(|(a, b)| a == b)
                && builder.copies == self.flow.copies.contains(&id)
                && builder.reordered == self.flow.reordered.contains(&id)
                && roomy
                && loops_fit
                && !(clash && builder.sources & weight.sources == 0)
                && self.can_precede(region, users)
        })
    }

    /// The region's outer loops that span the value's leading axes, if storing it there pays.
    fn align(&self, id: ValueId, region: RegionId) -> Option<Vec<Vec<Var>>> {
        let (builder, value) = (&self.regions[region], &self.flow[id]);
        let loops = span(builder.space(), &builder.order.domain, &value.shape);
        let vars = VarSet::from(&loops.concat());
        let same_shape =
            loops.len() == value.shape.len() && vars.covers((&builder.order.domain).into());
        if builder.product && !same_shape {
            return self.is_other_width(id, builder, &loops).then_some(loops);
        }
        let related = builder.sources & self.weights[id].sources != 0 && !vars.is_empty();
        let slowdown = builder.slowdown(builder.shared & vars, self.machine)
            - (self.machine.cores as f64 / self.bounds.elements(value.shape.iter())).max(1.0);
        let keeps_cores =
            slowdown * self.bounds.elements(value.shape.iter()) * self.weights[id].work
                < self.machine.launch_cost();
        // A scan must be free to make its axis the innermost loop.
        let scans = value.scanned_axis().is_some_and(|axis| {
            !(same_shape
                && axis + 1 == loops.len()
                && loops[axis].len() == 1
                && builder.region.blocking.is_none())
        });
        ((same_shape || related) && keeps_cores && !scans && self.can_narrow(builder, vars))
            .then_some(loops)
    }

    /// Whether the end of a product has the rows of a region of products, but another fixed width.
    fn is_other_width(&self, id: ValueId, builder: &RegionBuilder, rows: &[Vec<Var>]) -> bool {
        let (shape, Some((&column, outer))) =
            (&self.flow[id].shape, builder.order.domain.split_last())
        else {
            return false;
        };
        let mut widths = shape.last().into_iter().chain([builder.space().extent(column)]);
        rows.len() + 1 == shape.len()
            && rows.concat() == outer
            && widths.all(|width| width.as_constant().is_some_and(|width| width > 1))
            && builder.sources & self.weights[id].sources != 0
            && builder.order.can_lead(outer.into())
            // Otherwise the two would have no loop that cores could share.
            && !outer.is_empty()
    }

    fn store_partial(&mut self, id: ValueId, users: &[RegionId]) -> RegionId {
        let Step::Blocks { reducer, ref axes, classes, .. } = self.flow[id].step else {
            unreachable!("the caller looked")
        };
        let operand = self.flow[id].args[0];
        let (shape, dtype) = (&self.flow[operand].shape, self.flow[operand].dtype);
        let boundary = classes.map_or(shape.len(), |_| first_column(shape, axes));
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
            let builder = &self.regions[region];
            let mut domain = builder.order.domain.clone();
            if let Some(known) = &builder.region.blocking {
                // The loops of an earlier partial reduction, back in the order of its axes.
                domain = builder
                    .region
                    .partials
                    .first()
                    .and_then(|partial| self.loops_in_order(builder, partial.operand))
                    .unwrap_or(known.reduced.clone());
            }
            let loops = Some(span(builder.space(), &domain, shape))
                .filter(|loops| loops.len() == shape.len())?;
            let blocking = blocking(&loops);
            let outer = [&blocking.kept[..], &blocking.reduced].concat();
            let fits = match &builder.region.blocking {
                Some(known) => *known == blocking,
                None => {
                    builder.shared.covers((&outer).into())
                        && builder.order.can_begin(&[&outer[..], &blocking.columns].concat())
                }
            };
            let whole = loops.concat().len() == builder.order.domain.len();
            (fits && whole && builder.private_bytes + bytes <= self.machine.private_bytes)
                .then_some((region, loops))
        });
        drop(siblings);
        let (owner, loops) = sibling.unwrap_or_else(|| self.open(shape));
        let (builder, blocking) = (&mut self.regions[owner], blocking(&loops));
        builder.order.follow(
            VarSet::default(),
            &[&blocking.kept[..], &blocking.reduced, &blocking.columns].concat(),
        );
        builder.shared = VarSet::from(&blocking.kept) | &blocking.reduced;
        builder.region.blocking = Some(blocking);
        builder.private_bytes += bytes;
        builder.region.members.push(id);
        builder.passes += 1;
        let operand = builder.request(self.flow, operand, builder.position(&loops).into());
        builder.region.partials.push(Partial { value: id, reducer, operand });
        self.adopt(id, owner);
        self.note_operands(owner);
        owner
    }

    fn loops_in_order(&self, builder: &RegionBuilder, inst: Inst) -> Option<Vec<Var>> {
        let axes = builder.positions[inst]
            .iter()
            .zip(self.flow[builder.region.insts[inst].value].shape.iter());
        Some(
            axes.map(|(index, length)| loops_of(builder.space(), index, length))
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
