//! Copies nodes from a finished graph into a new one, with other operands and dimensions.

use cranelift_entity::EntityRef;

use super::{Builder, Value};
use crate::Dim;
use crate::graph::{Body, NodeId};
use crate::op::{Op, View};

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
        let op = with_parameters(&node.op, parameter);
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

fn with_parameters(op: &Op, parameter: &dyn Fn(&Dim) -> Dim) -> Op {
    let mut op = op.clone();
    let dims = match &mut op {
        Op::Size(a) | Op::View(View::Roll { shift: a, .. }) => vec![a],
        Op::View(View::Slice { start: a, stop: b, .. } | View::Pad { before: a, after: b, .. }) => {
            vec![a, b]
        }
        Op::View(View::Strided { start, strides }) => strides.iter_mut().chain([start]).collect(),
        Op::Input(_)
        | Op::Constant(_)
        | Op::Array(_)
        | Op::Arange
        | Op::Map(_)
        | Op::View(View::Reshape | View::Broadcast | View::Transpose(_))
        | Op::Concat(_)
        | Op::Gather(..)
        | Op::Reduce(_)
        | Op::Matmul
        | Op::Scan(..) => Vec::new(),
    };
    dims.into_iter().for_each(|dim| *dim = parameter(dim));
    op
}
