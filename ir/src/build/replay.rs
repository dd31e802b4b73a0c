//! Copies nodes from a finished graph into a new one, with other operands and dimensions.

use cranelift_entity::EntityRef;

use super::{Builder, Value};
use crate::Dim;
use crate::graph::{Body, NodeId};

/// For passes that rebuild a graph. Not part of kfuse's public surface.
#[doc(hidden)]
impl Builder {
    /// The operation of node `id` of `from`, with its label, on `args`. It is not an input.
    /// The caller vouches for `shape`, and `parameter` rewrites the dimensions in the operation.
    pub fn replay<'g>(
        &'g self,
        from: &Body,
        id: NodeId,
        args: &[Value<'g>],
        shape: Vec<Dim>,
        parameter: &dyn Fn(&Dim) -> Dim,
    ) -> Value<'g> {
        let node = &from.nodes[id];
        let op = node.op.map_dims(parameter);
        self.attempt(|| Ok(self.add(op, args, node.dtype, shape)?.labelled_as(from, id)))
    }
}

#[doc(hidden)]
impl<'g> Value<'g> {
    /// Gives it, and the unnamed steps on the way to it, the name of node `id` of `from`.
    pub fn labelled_as(self, from: &Body, id: NodeId) -> Value<'g> {
        let draft = &mut *self.builder.0.borrow_mut();
        for step in draft.labelled..=self.id.index() {
            draft.body.labels[NodeId::new(step)] = from.labels[id].clone();
        }
        draft.labelled = draft.labelled.max(self.id.index() + 1);
        self
    }
}
