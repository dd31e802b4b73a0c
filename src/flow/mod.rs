//! The graph as fusion sees it: rewritten, with no empty tensor among the operands.

#![warn(clippy::wildcard_enum_match_arm)]

mod loop_call;
mod routine;
mod text;
mod verify;

use std::sync::Arc;

use cranelift_entity::{PrimaryMap, entity_impl};
use kfuse_ir::graph::{Body, NodeId};
use kfuse_ir::op::{Combine, Op, Reducer, View};
use kfuse_ir::{DType, Dim};
use rustc_hash::{FxHashMap, FxHashSet};

pub(crate) use loop_call::{LoopCall, LoopOperand};
pub(crate) use routine::Routine;
pub(crate) use text::Labels;

/// A value of the flow. Operands come before their users.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct ValueId(u32);
entity_impl!(ValueId, "@");

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Step {
    Op(Op),
    /// Reduces each block of the elements along `axes`. Its axes are the kept ones and then the
    /// blocks. With `classes`, the trailing kept axes are columns and come last, after an axis
    /// that tells apart the elements whose positions differ modulo that number. With `pairs`, a
    /// block is folded as [`Step::Pairs`] would.
    Blocks {
        reducer: Reducer,
        axes: Vec<usize>,
        classes: Option<usize>,
        pairs: bool,
    },
    /// Folds an axis as adjacent pairs, as the blocks of a sum are folded.
    Pairs {
        reducer: Reducer,
        axis: usize,
    },
    /// Scans an axis one element after another, as the totals of a scan's blocks are taken in.
    Running {
        reducer: Reducer,
        axis: usize,
    },
    /// A matrix product, where `axis` is the last of the first operand. A second operand that is
    /// `packed` holds panels of columns: its last axes are the panel, the shared one and the column.
    Product {
        axis: usize,
        packed: bool,
    },
    /// A scatter into the memory of its first operand, which nothing else uses. If that has one more
    /// axis than the contributions, it holds copies of a target, and each takes a part of them.
    Scatter {
        combine: Combine,
        axis: usize,
    },
    Routine(Routine),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Value {
    pub step: Step,
    pub args: Vec<ValueId>,
    pub dtype: DType,
    pub shape: Arc<[Dim]>,
}

#[derive(Default)]
pub(crate) struct Flow {
    pub values: PrimaryMap<ValueId, Value>,
    /// The node of the graph that each value is, or is a step toward; and whether it is that node.
    pub origins: PrimaryMap<ValueId, (NodeId, bool)>,
    /// A value of its own for each output that has elements.
    pub outputs: Vec<Option<ValueId>>,
    /// Gathers and scatters that are computed only to check their indices.
    pub checks: Vec<ValueId>,
    /// Gathers whose indices cannot be out of range.
    pub in_range: FxHashSet<ValueId>,
    /// For each value that its one user changes in place, that user, whose memory it is stored in.
    pub homes: FxHashMap<ValueId, ValueId>,
    /// The elements of short rows, as they enter a sorting network.
    pub wires: FxHashSet<ValueId>,
    /// Values that are stored by a kernel of their own, as what they come from lies where their
    /// users cannot read it well.
    pub laid_out: FxHashSet<ValueId>,
    /// Those of them that are copies for a matrix product to read. Their loops suit no other product.
    pub copies: FxHashSet<ValueId>,
    /// Reductions whose kept axes were put in memory's order. Only a region that stores one of them
    /// may compute another, as its loops are in that order too.
    pub reordered: FxHashSet<ValueId>,
    /// Scans within the blocks of a long one. Each block must stay a task of its own.
    pub block_scans: FxHashSet<ValueId>,
}

impl Value {
    /// Whether its elements are in memory before any kernel runs.
    pub fn is_given(&self) -> bool {
        matches!(self.step, Step::Op(Op::Input(_) | Op::Array(_)))
    }

    /// Whether its elements follow from their positions alone.
    pub fn is_generated(&self) -> bool {
        matches!(self.step, Step::Op(Op::Constant(_) | Op::Size(_) | Op::Arange))
    }

    /// The name of its function in the language.
    pub fn function(&self) -> &'static str {
        match &self.step {
            Step::Op(op) => op.name(),
            Step::Blocks { reducer, .. } | Step::Pairs { reducer, .. } => reducer.name(),
            Step::Running { reducer, axis } => Op::Scan(*reducer, *axis).name(),
            Step::Product { .. } => Op::Matmul.name(),
            Step::Scatter { .. } => "scatter",
            Step::Routine(routine) => routine.name(),
        }
    }

    pub fn is_packed(&self) -> bool {
        matches!(self.step, Step::Product { packed: true, .. })
    }

    /// Whether it has a kernel to itself, which stores it.
    pub fn stands_apart(&self) -> bool {
        matches!(self.step, Step::Scatter { .. } | Step::Routine(_))
    }

    pub fn is_view(&self) -> bool {
        matches!(self.step, Step::Op(Op::View(_)))
    }

    /// The axis that it scans, in either order.
    pub fn scanned_axis(&self) -> Option<usize> {
        let (Step::Op(Op::Scan(_, axis)) | Step::Running { axis, .. }) = self.step else {
            return None;
        };
        Some(axis)
    }

    pub fn is_running(&self) -> bool {
        matches!(self.step, Step::Running { .. })
    }

    pub fn count(&self) -> Dim {
        Dim::product(self.shape.iter())
    }

    pub fn bytes(&self) -> Dim {
        self.count() * self.dtype.bytes()
    }

    /// The axes of its operand that it reduces or scans.
    pub fn folded_axes(&self) -> &[usize] {
        match &self.step {
            Step::Op(Op::Reduce(reduce)) => &reduce.axes,
            Step::Blocks { axes, .. } => axes,
            Step::Op(Op::Scan(_, axis))
            | Step::Pairs { axis, .. }
            | Step::Running { axis, .. }
            | Step::Product { axis, .. } => std::slice::from_ref(axis),
            Step::Scatter { .. }
            | Step::Routine(_)
            | Step::Op(Op::Input(_) | Op::Constant(_) | Op::Array(_) | Op::Size(_) | Op::Arange)
            | Step::Op(
                Op::Map(_)
                | Op::View(_)
                | Op::Concat(_)
                | Op::Gather(..)
                | Op::Matmul
                | Op::Scatter(..)
                | Op::Sort(_)
                | Op::Search(_)
                | Op::Segments(..)
                | Op::Nonzero
                | Op::Update(_)
                | Op::Loop(..)
                | Op::Result(_),
            ) => &[],
        }
    }
}

impl Flow {
    pub fn push(&mut self, value: Value, origin: (NodeId, bool)) -> ValueId {
        self.origins.push(origin);
        self.values.push(value)
    }

    /// The user's name for the value, or for what it is a step toward.
    pub fn name<'a>(&self, id: ValueId, graph: &'a Body) -> Option<&'a str> {
        graph.labels[self.origins[id].0].as_ref().map(|label| &*label.name)
    }

    /// Whether that name is the value's own.
    pub fn is_named(&self, id: ValueId, graph: &Body) -> bool {
        let (node, itself) = self.origins[id];
        itself && graph.labels[node].as_ref().is_some_and(|label| label.exact)
    }

    /// The length of the axis that a value's indices choose along, if it is a gather or a scatter.
    pub fn indexed_length(&self, id: ValueId) -> Option<&Dim> {
        let value = &self[id];
        if let Step::Scatter { axis, .. } = value.step {
            return Some(&value.shape[value.shape.len() - self[value.args[2]].shape.len() + axis]);
        }
        let Step::Op(Op::Gather(_, axis)) = value.step else { return None };
        Some(&self[value.args[0]].shape[axis])
    }

    /// The type of the elements that come to a value's store: its own, or a scatter's contributions'.
    pub fn incoming_type(&self, id: ValueId) -> DType {
        let is_scatter = matches!(self[id].step, Step::Scatter { .. });
        self[if is_scatter { self[id].args[2] } else { id }].dtype
    }

    /// The loop that one kernel runs to make a value, if that is the first of its results.
    pub fn loop_call(&self, id: ValueId) -> Option<&LoopCall> {
        if let Step::Routine(Routine::Loop(call)) = &self[id].step { Some(call) } else { None }
    }

    /// The value whose memory this one is stored in.
    pub fn home(&self, id: ValueId) -> ValueId {
        self.homes.get(&id).copied().unwrap_or(id)
    }

    pub fn beneath_reshapes(&self, mut id: ValueId) -> ValueId {
        while self[id].step == Step::Op(Op::View(View::Reshape)) {
            id = self[id].args[0];
        }
        id
    }

    /// Whether a value is one number, broadcast.
    pub fn is_uniform(&self, id: ValueId) -> bool {
        self[id].step == Step::Op(Op::View(View::Broadcast))
            && self[self[id].args[0]].shape.is_empty()
    }

    /// What a concatenation pads, if all its other parts follow from their positions.
    pub fn padded(&self, id: ValueId) -> Option<ValueId> {
        let is_padding = |part: ValueId| {
            let is_broadcast = self[part].step == Step::Op(Op::View(View::Broadcast));
            self[if is_broadcast { self[part].args[0] } else { part }].is_generated()
        };
        let mut parts = self[id].args.iter().copied().filter(|&part| !is_padding(part));
        let is_concat = matches!(self[id].step, Step::Op(Op::Concat(_)));
        parts.next().filter(|_| is_concat && parts.next().is_none())
    }

    /// The values that some kernel must store.
    pub fn required(&self) -> impl Iterator<Item = ValueId> {
        self.outputs.iter().flatten().chain(&self.checks).copied()
    }
}

impl std::ops::Index<ValueId> for Flow {
    type Output = Value;
    fn index(&self, id: ValueId) -> &Value {
        &self.values[id]
    }
}
