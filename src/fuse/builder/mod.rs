//! A region while it is planned. It grows from its stored values toward their operands, so its
//! newest instances are still pending: each will be computed here, or loaded.

mod affine;
mod compute;
mod finish;
mod order;
mod scatter;

use std::rc::Rc;
use std::sync::Arc;

use cranelift_entity::PrimaryMap;
use kfuse_ir::Dim;
use rustc_hash::FxHashMap;

pub(super) use order::span;
use order::{Order, replace};

use super::cost::Placement;
use crate::flow::{Flow, Labels, ValueId};
use crate::index::{Atom, Bounds, Index, Space, Var, VarSet};
use crate::region::{self, Extra, Inst, Instance, Region};

/// A position in a value: an index for each axis.
pub(super) type At = Rc<[Index]>;

/// The operations that a region has only while it is built.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Open {
    /// It is yet to be computed or loaded.
    Pending,
    /// It is its operand, as an element of a view is.
    Alias,
}

impl Extra for Open {
    fn text(&self, _: Labels, args: &str) -> String {
        match self {
            Open::Pending => "pending".to_owned(),
            Open::Alias => args.to_owned(),
        }
    }
}

type Operation = region::Operation<Open>;

pub(super) struct RegionBuilder {
    /// Its instances are in no order yet.
    pub region: Region<Open>,
    pub order: Order,
    pub positions: PrimaryMap<Inst, At>,
    pub pending: FxHashMap<ValueId, Vec<Inst>>,
    /// The values that have become pending since the planner last looked.
    pub requested: Vec<ValueId>,
    /// The buffers that it would take if every pending value were loaded.
    pub buffers: usize,
    /// The bytes of the arrays that it cannot do without.
    pub private_bytes: usize,
    /// A measure of how many passes its reductions make.
    pub passes: usize,
    /// A measure of the length of its code.
    pub size: usize,
    /// The inputs that its stored values come from; see [`Weight`](super::cost::Weight).
    pub sources: u64,
    /// How its products with a vector go through their matrices. One loop suits only one way.
    pub along_depth: Option<bool>,
    /// The rank and a hash of the axes that the reductions under its stored values fold, if any do.
    pub rows: Option<(usize, u64)>,
    /// Whether it computes a large matrix product or its end, and so must stay flat.
    pub product: bool,
    /// Whether it stores one of [`Flow::copies`].
    pub copies: bool,
    /// Whether it stores one of [`Flow::reordered`], and so has its loops in memory's order.
    pub reordered: bool,
    /// Whether it computes one of [`Flow::block_scans`].
    pub scans_blocks: bool,
    /// How many of [`Flow::wires`] it computes.
    pub wires: usize,
    /// The domain's loops that work-items may share out.
    pub shared: VarSet,
}

impl RegionBuilder {
    /// A region whose domain has one loop for each length but 1. Returns those loops too.
    pub fn new(bounds: Arc<Bounds>, lengths: &[Dim]) -> (RegionBuilder, Vec<Vec<Var>>) {
        let mut space = Space::new(bounds);
        let loops = order::fresh_loops(&mut space, lengths);
        let domain = loops.concat();
        let builder = RegionBuilder {
            region: Region::new(space),
            shared: (&domain).into(),
            order: Order::new(domain),
            positions: PrimaryMap::new(),
            pending: FxHashMap::default(),
            requested: Vec::new(),
            buffers: 0,
            private_bytes: 0,
            passes: 0,
            size: 0,
            sources: 0,
            along_depth: None,
            rows: None,
            product: false,
            copies: false,
            reordered: false,
            scans_blocks: false,
            wires: 0,
        };
        (builder, loops)
    }

    pub fn space(&self) -> &Space {
        &self.region.space
    }

    /// The position that loops make, a list of them for each axis.
    pub fn position(&self, loops: &[Vec<Var>]) -> Vec<Index> {
        loops.iter().map(|vars| self.space().position(vars)).collect()
    }

    /// The loops that an instance must be inside.
    pub fn needs(&self, inst: Inst) -> VarSet {
        self.order.needs(self.positions[inst].iter().map(Index::vars).collect())
    }

    /// Whether it has no loops but those that span its stores, and those of products.
    pub fn is_flat(&self) -> bool {
        let domain = VarSet::from(&self.order.domain);
        let whole = self.region.stores.iter().all(|store| VarSet::from(&store.vars) == domain);
        self.product
            || (self.region.scatter.is_none() && self.passes == 0 && self.shared == domain && whole)
    }

    /// Whether it reduces, and an instance's innermost loop may end within a vector.
    pub fn has_tail(&self, inst: Inst, lanes: usize) -> bool {
        let is_ragged = |var| !Index::from(self.space().extent(var)).is_multiple(lanes);
        self.passes > 0 && self.order.nesting(self.needs(inst)).pop().is_some_and(is_ragged)
    }

    /// The instance of `value` at a position, which is pending if it is new.
    pub fn request(&mut self, flow: &Flow, value: ValueId, at: At) -> Inst {
        let known = self.pending.entry(value).or_default();
        if let Some(&inst) = known.iter().find(|&&inst| self.positions[inst] == at) {
            return inst;
        }
        self.requested.extend(known.is_empty().then_some(value));
        self.buffers += usize::from(known.is_empty() && !flow[value].is_generated());
        let inst = self.region.insts.push(Instance {
            op: Operation::Extra(Open::Pending),
            args: Vec::new(),
            dtype: flow[value].dtype,
            value,
        });
        self.positions.push(at);
        known.push(inst);
        self.size += 1;
        inst
    }

    /// Has the region run after the one that stores a value, which must be one of [`Flow::laid_out`].
    pub fn await_stored(&mut self, flow: &Flow, value: ValueId) {
        self.request(flow, value, vec![Index::default(); flow[value].shape.len()].into());
    }

    /// Settles what a placement asks of the loops.
    pub fn commit(&mut self, placement: &Placement) {
        if let Some(leads) = placement.leads {
            self.order.lead(leads);
        }
        self.shared = placement.shared;
    }

    /// A further instance on the way to `toward`.
    fn helper(&mut self, toward: Inst, op: Operation, args: Vec<Inst>) -> Inst {
        self.positions.push(Rc::default());
        self.region.insts.push(Instance { op, args, ..self.region.insts[toward].clone() })
    }

    fn define(&mut self, inst: Inst, op: Operation, args: Vec<Inst>) {
        (self.region.insts[inst].op, self.region.insts[inst].args) = (op, args);
    }

    /// Splits a loop so that dividing `offset` by `by` needs no division. Returns whether it did.
    fn split_for(&mut self, offset: &Index, by: &Dim) -> bool {
        let space = self.space();
        let found = offset.terms().iter().find_map(|(atom, scale)| {
            let Atom::Var(var) = *atom else { return None };
            let inner = by.exact_div(&if scale.is_negative() { -scale } else { scale.clone() })?;
            let outer = space.extent(var).exact_div(&inner)?;
            let free = self.order.is_loop(var) && !self.region.scanned.contains(var);
            let proper = [&outer, &inner].iter().all(|part| !part.is(1) && space.is_positive(part));
            (free && proper && space.count() < Space::CROWDED).then_some((var, outer, inner))
        });
        let Some((var, outer, inner)) = found else { return false };
        let parts = [self.region.space.var(outer), self.region.space.var(inner)];
        let value = self.space().position(&parts);
        self.region.substitute(var, &value);
        self.region.loop_lists().for_each(|list| replace(list, var, parts));
        self.order.split(var, parts);
        if self.shared.contains(var) {
            self.shared = (self.shared - var) | &parts[..];
        }
        for at in self
            .positions
            .values_mut()
            .filter(|at| at.iter().any(|index| index.vars().contains(var)))
        {
            *at = at.iter().map(|index| self.region.space.substitute(index, var, &value)).collect();
        }
        true
    }
}
