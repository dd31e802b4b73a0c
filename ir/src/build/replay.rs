//! Copies nodes from a finished graph into a new one, with other operands and dimensions.

use super::{Builder, Value};
use crate::Dim;
use crate::graph::{Body, Label, NodeId};
use crate::op::{Op, Place};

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
        if let Op::Update(places) = op {
            let mut computed = args[2..].iter();
            let place = |Place { start, step, is_computed }| match is_computed
                .then(|| computed.next())
                .flatten()
            {
                Some(&start) => (start.into(), step),
                None => (start.into(), step),
            };
            let places = places.into_iter().map(place).collect();
            return args[0].update_part(args[1], places).labelled_as(from, id);
        }
        self.attempt(|| Ok(self.add(op, args, node.dtype, shape)?.labelled_as(from, id)))
    }
}

#[doc(hidden)]
impl<'g> Value<'g> {
    /// Gives it, and the unnamed steps on the way to it, the name of node `id` of `from`.
    pub fn labelled_as(self, from: &Body, id: NodeId) -> Value<'g> {
        self.labelled(from.labels[id].clone())
    }

    /// Marks it, and the unnamed steps on the way to it, as steps toward the value with this name.
    pub fn step_of(self, name: &str) -> Value<'g> {
        self.labelled(Some(Label { name: name.into(), exact: false }))
    }

    /// Replaces the name that errors call it by.
    pub fn renamed(self, name: &str) -> Value<'g> {
        self.builder.0.borrow_mut().body.labels[self.id] = None;
        self.named(name)
    }
}
