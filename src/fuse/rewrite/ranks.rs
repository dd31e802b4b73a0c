//! Finds the sorts of which only slices are used, so that each slice can be selected.

use cranelift_entity::SecondaryMap;
use kfuse_ir::Dim;
use kfuse_ir::graph::{Body, NodeId};
use kfuse_ir::op::{Op, Sort, View};

use super::Rewriter;
use super::sort::Ranks;
use crate::flow::{Flow, ValueId};

/// More selections than this take longer than one sort.
const MOST_SLICES: usize = 4;

/// A part of a sort that has not been computed.
#[derive(Clone)]
pub(super) struct SortedPart {
    sort: Sort,
    operand: ValueId,
    ranks: Ranks,
    is_reversed: bool,
}

impl SortedPart {
    pub fn whole(sort: Sort, operand: ValueId, shape: &[Dim]) -> SortedPart {
        SortedPart { sort, operand, ranks: Ranks::all(&shape[sort.axis]), is_reversed: false }
    }

    /// Whether its users are slices that are best selected each by itself. Those of a part share its selection.
    pub fn is_left_to(&self, users: Option<Slices>, flow: &Flow) -> bool {
        let length = &flow[self.operand].shape[self.sort.axis];
        users.is_some_and(|Slices { axis, count }| {
            axis == self.sort.axis
                && count <= if self.ranks.count == *length { MOST_SLICES } else { 1 }
        })
    }

    /// What a slice of it is, which has this shape.
    pub fn sliced(&self, slice: &Op, shape: &[Dim]) -> Option<SortedPart> {
        let Op::View(View::Slice { start, step, .. }) = slice else { return None };
        let (Ranks { first, count: all }, count) = (&self.ranks, shape[self.sort.axis].clone());
        let lowest = if *step > 0 { start.clone() } else { start - &count + 1 };
        let first = if self.is_reversed { first + all - lowest - &count } else { first + &lowest };
        let (ranks, is_reversed) = (Ranks { first, count }, self.is_reversed != (*step < 0));
        Some(SortedPart { ranks, is_reversed, ..self.clone() })
    }
}

/// So many slices without gaps, all along one axis.
#[derive(Clone, Copy)]
pub(super) struct Slices {
    axis: usize,
    count: usize,
}

/// For each node, its users if all are such slices.
pub(super) fn slices(body: &Body) -> SecondaryMap<NodeId, Option<Slices>> {
    let (mut users, mut others) = (SecondaryMap::<_, Option<Slices>>::new(), body.results.clone());
    for node in body.nodes.values() {
        if let Op::View(View::Slice { axis, step: -1 | 1, .. }) = node.op
            && let known = users[node.args[0]].get_or_insert(Slices { axis, count: 0 })
            && known.axis == axis
        {
            known.count += 1;
        } else {
            others.extend(&node.args);
        }
    }
    others.into_iter().for_each(|id| users[id] = None);
    users
}

impl Rewriter<'_> {
    pub(super) fn sorted_part(&mut self, part: &SortedPart) -> ValueId {
        let sorted = self.sort(part.sort, part.operand, &part.ranks);
        if part.is_reversed { self.flip(sorted, part.sort.axis) } else { sorted }
    }
}
