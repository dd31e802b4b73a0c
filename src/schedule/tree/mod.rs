//! The loop tree: a schedule with every instance placed in its loops, in the order that they run.

mod build;
mod distribution;
mod partition;
mod rows;
mod text;
mod verify;

use kfuse_ir::Dim;

pub(crate) use distribution::{Assignment, CooperativeLoop, Distribution, Share, WorkGroupPlan};

use super::{Free, Schedule};
use crate::flow::ValueId;
use crate::index::{Index, Var};
use crate::region::Inst;

/// The most elements in a row that is transposed as a whole.
const SHORT_ROW: usize = 256;

pub(crate) struct LoopTree {
    /// Holds the instances and the variables that the items name.
    pub schedule: Schedule,
    /// The loop variables that each instance depends on.
    pub free: Free,
    pub distribution: Distribution,
    pub body: Vec<Item>,
    /// Streamed stores pass the cache when this is at least 0.
    pub streams: Option<Dim>,
    /// Whether short rows that run across the lanes are transposed as a whole.
    pub transposes_rows: bool,
    /// The inputs that share a buffer with an output, each with that output.
    pub in_place: Vec<(ValueId, ValueId)>,
}

#[derive(Clone)]
pub(crate) enum Item {
    Compute(Inst),
    /// Sets up a reduction, a scan or an array.
    Begin(Inst),
    /// Gives an element to a reduction or an array.
    Feed {
        into: Inst,
        inst: Inst,
        position: Index,
    },
    /// A reduction has all its elements.
    End(Inst),
    Store {
        value: ValueId,
        inst: Inst,
        offset: Index,
        mode: StoreMode,
    },
    /// A hint, whose offset may lie outside the buffer.
    Prefetch {
        value: ValueId,
        offset: Index,
    },
    Loop(Loop),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum StoreMode {
    Cached,
    /// Past the cache.
    Streamed,
    /// Written in place, the element is there already.
    Skipped,
}

#[derive(Clone)]
pub(crate) struct Loop {
    pub var: Var,
    pub start: Index,
    pub end: Index,
    /// The part of the variable's extent that it is for. The parts of a loop follow one another.
    pub range: (Dim, Dim),
    /// How many iterations run as one vector. Loops inside a vector loop have 1.
    pub lanes: usize,
    pub unrolled: bool,
    /// The typical number of iterations.
    pub trips: f64,
    pub body: Vec<Item>,
}

impl LoopTree {
    pub fn share(&self) -> Option<&Share> {
        if let Distribution::Ranges(share) = &self.distribution { Some(share) } else { None }
    }

    pub fn work_groups(&self) -> Option<&WorkGroupPlan> {
        if let Distribution::WorkGroups(plan) = &self.distribution { Some(plan) } else { None }
    }
}

impl Item {
    pub fn as_loop(&self) -> Option<&Loop> {
        if let Item::Loop(inner) = self { Some(inner) } else { None }
    }

    /// Whether it gives an element to this reduction or array.
    pub fn feeds(&self, id: Inst) -> bool {
        matches!(self, Item::Feed { into, .. } if *into == id)
    }
}

impl Loop {
    pub fn is_innermost(&self) -> bool {
        self.body.iter().all(|item| item.as_loop().is_none())
    }

    /// Whether this loop walks a short row at `offset`, with another row for each value of `across`.
    /// Gives the distance between the rows, and their greatest length.
    pub fn short_row(
        &self,
        offset: &Index,
        across: Var,
        schedule: &Schedule,
    ) -> Option<(Dim, usize)> {
        let stride = offset.stride(across).filter(|stride| !stride.is(0) && !stride.is(1))?;
        let whole = schedule.space.bounds.most(&(&self.range.1 - &self.range.0)) as usize;
        let most = schedule.side(self.var).map_or(whole, |side| side.min(whole));
        (offset.stride(self.var)?.is(1) && (4..=SHORT_ROW).contains(&most))
            .then_some((stride, most))
    }
}

/// Calls `visit` with every item at every depth, outer ones first.
pub(crate) fn walk<'a>(items: &'a [Item], visit: &mut impl FnMut(&'a Item)) {
    for item in items {
        visit(item);
        if let Item::Loop(inner) = item {
            walk(&inner.body, visit);
        }
    }
}

/// The same, to change them.
pub(super) fn each_item(items: &mut [Item], visit: &mut impl FnMut(&mut Item)) {
    for item in items {
        visit(item);
        if let Item::Loop(inner) = item {
            each_item(&mut inner.body, visit);
        }
    }
}

pub(super) fn each_loop(items: &mut [Item], visit: &mut impl FnMut(&mut Loop)) {
    each_item(items, &mut |item| loops_mut(std::slice::from_mut(item)).for_each(&mut *visit));
}

/// The loops among the items themselves.
pub(super) fn loops_mut(items: &mut [Item]) -> impl Iterator<Item = &mut Loop> {
    items
        .iter_mut()
        .filter_map(|item| if let Item::Loop(inner) = item { Some(inner) } else { None })
}
