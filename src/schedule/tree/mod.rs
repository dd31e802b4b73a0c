//! The loop tree: a schedule with every instance placed in its loops, in the order that they run.

mod build;
mod distribution;
mod overlap;
mod partition;
mod rows;
mod segments;
pub(super) mod spans;
mod text;
mod verify;

use kfuse_ir::Dim;

pub(crate) use distribution::{Assignment, CooperativeLoop, Distribution, Share, WorkGroupPlan};
pub(super) use overlap::may_overlap;
pub(crate) use segments::segments;
pub(crate) use spans::{Span, Spans};

use super::passes::in_place;
use super::{Free, Operation, Schedule};
use crate::flow::ValueId;
use crate::index::{Index, Var};
use crate::region::Inst;

pub(crate) struct LoopTree {
    /// Holds the instances and the variables that the items name.
    pub schedule: Schedule,
    /// The loop variables that each instance depends on.
    pub free: Free,
    pub distribution: Distribution,
    pub body: Vec<Item>,
    /// Streamed stores pass the cache when this is at least 0.
    pub streams: Option<Dim>,
    /// Whether vector loops transpose their [`Span`]s.
    pub transposes_rows: bool,
    /// Whether shuffles are as quick across a whole register as within 16 bytes of it.
    pub shuffles_across: bool,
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
        row: Option<Gathered>,
    },
    Loop(Loop),
}

/// Moves an offset by `stride` times the element of `indices` that is `at` this place.
#[derive(Clone)]
pub(crate) struct Gathered {
    pub indices: ValueId,
    pub at: Index,
    pub stride: Dim,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum StoreMode {
    Cached,
    /// Past the cache.
    Streamed,
    /// The same, for a run that begins anywhere. It collects in a private array until lines are full.
    Buffered,
    /// Written in place, the element is there already.
    Skipped,
    /// Written in place, and only where one of [`LoopTree::changes`] holds.
    Conditional,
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
    /// Whether a last vector that is not full moves back over the one before, and so needs no tail.
    pub overlaps: bool,
    /// How many vectors make a strip, all of which pass through one row before the next.
    pub strip: usize,
    /// Whether it is a loop over those rows, in a vector loop with a `strip` of more than 1.
    pub encloses_strip: bool,
    pub unrolled: bool,
    /// If it is not, how many iterations the compiler should join in one.
    pub grouped: usize,
    /// The typical number of iterations.
    pub trips: f64,
    pub body: Vec<Item>,
}

impl LoopTree {
    pub fn share(&self) -> Option<&Share> {
        if let Distribution::Ranges(share) = &self.distribution { Some(share) } else { None }
    }

    /// The conditions of a [`StoreMode::Conditional`] store.
    pub fn changes(&self, output: ValueId, inst: Inst, offset: &Index) -> Vec<Inst> {
        let inputs = self.in_place.iter().filter(|pair| pair.1 == output);
        inputs
            .filter_map(|pair| in_place::changes(&self.schedule, inst, pair.0, offset))
            .flatten()
            .collect()
    }

    pub fn work_groups(&self) -> Option<&WorkGroupPlan> {
        if let Distribution::WorkGroups(plan) = &self.distribution { Some(plan) } else { None }
    }
}

impl Item {
    pub fn as_loop(&self) -> Option<&Loop> {
        if let Item::Loop(inner) = self { Some(inner) } else { None }
    }

    /// The buffer and the offset of a load, or of a store that is not skipped.
    pub fn access<'a>(&'a self, schedule: &'a Schedule) -> Option<(ValueId, &'a Index)> {
        if let Item::Store { value, offset, mode, .. } = self {
            return (*mode != StoreMode::Skipped).then_some((*value, offset));
        }
        let Item::Compute(id) = self else { return None };
        let Operation::Load(value, offset) = &schedule.insts[*id].op else { return None };
        Some((*value, offset))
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
