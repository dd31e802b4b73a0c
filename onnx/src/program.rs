//! A model once it is read and checked: nodes in order, over numbered tensors. It holds nothing of
//! the file.

use kfuse_ir::op::Array;
use kfuse_ir::{DType, Dim};

use crate::node::{Node, Slot};
use crate::ops::Operator;

pub struct Program {
    pub opset: i64,
    /// The name of each slot.
    pub names: Vec<String>,
    /// They have the first slots.
    pub inputs: Vec<Input>,
    pub weights: Vec<(Slot, Array)>,
    /// Those that the outputs need, each after the ones that it reads.
    pub nodes: Vec<(&'static Operator, Node)>,
    /// With the type that the model declares, if it does.
    pub outputs: Vec<(Slot, Option<DType>)>,
    /// The named sizes in the inputs' shapes, in the order of their first use.
    pub sizes: Vec<String>,
}

/// An input of a [`Model`](crate::Model).
#[derive(Clone, Debug)]
pub struct Input {
    pub(crate) name: String,
    pub(crate) dtype: DType,
    /// Each dimension is a number or one size. A model may leave out even the rank.
    pub(crate) shape: Option<Vec<Dim>>,
    pub(crate) decides_shapes: bool,
}

impl Input {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The type of its elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Whether its elements decide a shape or an axis. If so, they become a part of the graph, and
    /// it is not one of the graph's inputs.
    pub fn decides_shapes(&self) -> bool {
        self.decides_shapes
    }
}
