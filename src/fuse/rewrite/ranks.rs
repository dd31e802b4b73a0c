//! Finds the sorts of which only slices are used, so that each slice can be selected.

use cranelift_entity::SecondaryMap;
use kfuse_ir::Dim;
use kfuse_ir::graph::{Body, NodeId};
use kfuse_ir::op::{Op, Sort, View};

use super::Rewriter;
use super::sort::Ranks;
use crate::flow::ValueId;

/// More selections than this take longer than one sort.
const MOST_SLICES: usize = 3;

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

    pub fn axis(&self) -> usize {
        self.sort.axis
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

/// For each node, the axis along which a few slices without gaps are all that use it.
pub(super) fn sliced_axes(body: &Body) -> SecondaryMap<NodeId, Option<usize>> {
    let mut uses = SecondaryMap::<NodeId, (usize, Option<usize>)>::new();
    let mut note = |id: NodeId, axis: Option<usize>| {
        let (count, known) = uses[id];
        uses[id] =
            (count + 1, axis.filter(|_| count == 0 || (count < MOST_SLICES && known == axis)));
    };
    body.results.iter().for_each(|&id| note(id, None));
    for node in body.nodes.values() {
        let axis = if let Op::View(View::Slice { axis, step: -1 | 1, .. }) = node.op {
            Some(axis)
        } else {
            None
        };
        node.args.iter().for_each(|&arg| note(arg, axis));
    }
    let mut axes = SecondaryMap::new();
    uses.iter().for_each(|(id, &(_, axis))| axes[id] = axis);
    axes
}

impl Rewriter<'_> {
    pub(super) fn sorted_part(&mut self, part: &SortedPart) -> ValueId {
        let sorted = self.sort(part.sort, part.operand, &part.ranks);
        if part.is_reversed { self.flip(sorted, part.sort.axis) } else { sorted }
    }
}
