//! A region: what one kernel computes, as scalar operations at index expressions, and how its loops
//! may nest. It knows nothing of tiles, vectors or work-items.

#![warn(clippy::wildcard_enum_match_arm)]

mod operation;
mod text;
mod verify;

use std::convert::Infallible;

use cranelift_entity::PrimaryMap;
use kfuse_ir::op::{Combine, Reducer};

pub(crate) use operation::{Capacity, Extra, Inst, Instance, Operation, renumber};
pub(crate) use verify::is_dense;

use crate::flow::ValueId;
use crate::index::{Index, Space, Var, VarSet};

/// While the planner builds it, `X` holds what is still open. See [`Operation`].
#[derive(Clone)]
pub(crate) struct Region<X = Infallible> {
    pub space: Space,
    /// Once the region is finished, operands come first.
    pub insts: PrimaryMap<Inst, Instance<X>>,
    pub stores: Vec<Store>,
    pub partials: Vec<Partial>,
    /// Present if there are partial reductions.
    pub blocking: Option<Blocking>,
    /// The outermost loops of every store. Their points may run in any order.
    pub parallel: Vec<Var>,
    /// The variables of scans.
    pub scanned: VarSet,
    /// The values that are computed here, in the flow's order.
    pub members: Vec<ValueId>,
    /// Present if its one store goes where the data says.
    pub scatter: Option<Scatter>,
    /// Present if all that it does is the routine that makes this value. It then has only a load of each operand.
    pub routine: Option<ValueId>,
    /// The further values that the routine makes.
    pub results: Vec<ValueId>,
}

/// How a store combines with what is there. Its offset has the variable of a `Check`.
#[derive(Clone, Debug)]
pub(crate) struct Scatter {
    pub combine: Combine,
    /// The loops whose points may meet at an element, and so must run in order.
    pub along: Vec<Var>,
    /// The copies of the target, each for a part of those points.
    pub parts: usize,
}

/// Writes every element of a value once, in loops over `vars`, outermost first.
#[derive(Clone, Debug)]
pub(crate) struct Store {
    pub value: ValueId,
    pub vars: Vec<Var>,
    pub offset: Index,
    pub inst: Inst,
}

/// Stores a [`Step::Blocks`](crate::flow::Step::Blocks) of `operand`.
#[derive(Clone, Debug)]
pub(crate) struct Partial {
    pub value: ValueId,
    pub reducer: Reducer,
    pub operand: Inst,
}

/// How the partial reductions of a region divide its domain. The loops nest in this order.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Blocking {
    pub kept: Vec<Var>,
    pub reduced: Vec<Var>,
    pub columns: Vec<Var>,
    pub classes: Option<usize>,
}

impl<X: Extra> Region<X> {
    pub fn new(space: Space) -> Region<X> {
        Region {
            space,
            insts: PrimaryMap::new(),
            stores: Vec::new(),
            partials: Vec::new(),
            blocking: None,
            parallel: Vec::new(),
            scanned: VarSet::default(),
            members: Vec::new(),
            scatter: None,
            routine: None,
            results: Vec::new(),
        }
    }

    /// The values that it writes to memory.
    pub fn stored(&self) -> impl Iterator<Item = ValueId> {
        let partials = self.partials.iter().map(|partial| partial.value);
        self.stores
            .iter()
            .map(|store| store.value)
            .chain(partials)
            .chain(self.routine)
            .chain(self.results.iter().copied())
    }

    /// Whether it is that of a scatter or a routine, and so can store nothing else.
    pub fn stands_apart(&self) -> bool {
        self.scatter.is_some() || self.routine.is_some()
    }

    /// The values that it reads from memory, each once.
    pub fn loaded(&self) -> Vec<ValueId> {
        let mut values: Vec<_> = self.insts.values().filter_map(|inst| inst.op.source()).collect();
        values.sort_unstable();
        values.dedup();
        values
    }

    /// Whether whole rows of a product pass through its arrays.
    pub fn has_rows_of_products(&self) -> bool {
        let is_row = |op: &_| matches!(op, Operation::Fill { length: Capacity::Scratch(_), .. });
        self.insts.values().any(|inst| is_row(&inst.op))
    }

    /// Puts `value` for `var` in every index.
    pub fn substitute(&mut self, var: Var, value: &Index) {
        let change = |index: &Index| self.space.substitute(index, var, value);
        self.insts.values_mut().for_each(|inst| inst.op.map_index(change));
        self.stores.iter_mut().for_each(|store| store.offset = change(&store.offset));
    }

    /// Every list of loops: those of stores, reductions and arrays, and the region's own.
    pub fn loop_lists(&mut self) -> impl Iterator<Item = &mut Vec<Var>> {
        use Operation::*;
        let inner = self.insts.values_mut().filter_map(|inst| match &mut inst.op {
            Reduce { vars, .. } | Chain { vars, .. } | Fill { vars, .. } => Some(vars),
            Constant(_) | Index(_) | Load(..) | Map(_) | Choose(_) | Check(_) => None,
            Gathered | Factors | Scan(..) | Search(..) | Fetch(_) | Extra(_) => None,
        });
        let blocking =
            self.blocking.iter_mut().flat_map(|b| [&mut b.kept, &mut b.reduced, &mut b.columns]);
        inner
            .chain(self.stores.iter_mut().map(|store| &mut store.vars))
            .chain(blocking)
            .chain(self.scatter.iter_mut().map(|scatter| &mut scatter.along))
            .chain([&mut self.parallel])
    }
}
