//! Slices of one axis. The length of one is a single expression of the sizes, and each call checks
//! that this gives NumPy's elements.

use rustc_hash::FxHashSet;

use super::Value;
use crate::graph::{Body, Node, NodeId};
use crate::op::{Op, View};
use crate::slice::Bounds;
use crate::{DType, Dim, Result};

impl<'g> Value<'g> {
    pub(super) fn sliced(self, axis: usize, bounds: Bounds) -> Result<Value<'g>> {
        let mut shape = self.shape();
        let length = std::mem::replace(&mut shape[axis], bounds.length());
        let Bounds { start, stop, step, from_end } = bounds;
        if start.is(0) && step == 1 && stop == length {
            return Ok(self);
        }
        self.view(View::Slice { axis, start, stop, step, from_end }, shape)
    }

    /// Its shape, for a use that does not read its elements. Calls still check the slices before it.
    pub(crate) fn checked_shape(self) -> Vec<Dim> {
        self.builder.0.borrow_mut().measured.push(self.id);
        self.shape()
    }
}

/// The slices that `values` come from, each [as one of a vector](of_a_vector).
pub(super) fn measured(body: &Body, values: &[NodeId]) -> Vec<(Node, Dim)> {
    let reached = body.needed_by(values);
    body.nodes.keys().filter(|&id| reached[id]).filter_map(|id| of_a_vector(body, id)).collect()
}

/// Those of `slices` that `finished` does not check.
pub(super) fn unchecked(slices: Vec<(Node, Dim)>, finished: &Body) -> Vec<(Node, Dim)> {
    let mut checked: FxHashSet<_> =
        finished.conditional.iter().filter_map(|&id| of_a_vector(finished, id)).collect();
    slices.into_iter().filter(|slice| checked.insert(slice.clone())).collect()
}

pub(super) fn dims(slices: &[(Node, Dim)]) -> impl Iterator<Item = &Dim> {
    slices.iter().flat_map(|(node, length)| node.dims().chain([length]))
}

/// The same slice of a vector, and that vector's length, if the node is a slice with named sizes.
fn of_a_vector(body: &Body, id: NodeId) -> Option<(Node, Dim)> {
    let node = &body.nodes[id];
    let mut op = matches!(node.op, Op::View(_)).then(|| node.op.clone())?;
    let Op::View(View::Slice { axis, .. }) = &mut op else { return None };
    let axis = std::mem::take(axis);
    let (length, shape) = (&body.source_shape(node)?[axis], [node.shape[axis].clone()].into());
    let slice = Node { op, args: Vec::new(), dtype: DType::I64, shape };
    let is_named = slice.dims().chain([length]).any(|dim| dim.as_constant().is_none());
    is_named.then(|| (slice, length.clone()))
}
