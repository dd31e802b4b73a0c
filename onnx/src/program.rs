//! A model once it is read and checked: nodes in order, over numbered tensors. It holds nothing of
//! the file.

use std::borrow::Cow;

use kfuse_ir::op::Array;
use kfuse_ir::{DType, Dim};
use rustc_hash::FxHashSet;

use crate::node::{Node, Slot};
use crate::ops::Operator;

#[derive(Clone)]
pub struct Program {
    pub opset: i64,
    /// The name of each slot.
    pub names: Vec<String>,
    pub inputs: Vec<Input>,
    /// The inputs that have an initializer, which is among the weights.
    pub optional: Vec<Input>,
    pub weights: Vec<(Slot, Array)>,
    /// Those that the outputs need, each after the ones that it reads.
    pub nodes: Vec<(&'static Operator, Node)>,
    /// With the type that the model declares, if it does.
    pub outputs: Vec<(Slot, Option<DType>)>,
    /// The named sizes in the inputs' shapes, in the order of their first use.
    pub sizes: Vec<String>,
}

impl Program {
    /// The same model, in which the `chosen` optional inputs take the place of their initializers.
    pub fn overriding(&self, chosen: impl Fn(&str) -> bool) -> Cow<'_, Program> {
        if !self.optional.iter().any(|input| chosen(&input.name)) {
            return Cow::Borrowed(self);
        }
        let mut program = self.clone();
        program.inputs.extend(program.optional.extract_if(.., |input| chosen(&input.name)));
        let given: FxHashSet<Slot> = program.inputs.iter().map(|input| input.slot).collect();
        program.weights.retain(|(slot, _)| !given.contains(slot));
        program.sizes = sizes_of(&program.inputs);
        Cow::Owned(program)
    }
}

/// The named sizes in the shapes of these inputs, in the order of their first use.
pub fn sizes_of(inputs: &[Input]) -> Vec<String> {
    let (mut sizes, mut seen) = (Vec::new(), FxHashSet::default());
    for dim in inputs.iter().flat_map(|input| input.shape.iter().flatten()) {
        dim.for_each_size(&mut |name| {
            if seen.insert(name.to_owned()) {
                sizes.push(name.to_owned());
            }
        });
    }
    sizes
}

/// An input of a [`Model`](crate::Model).
#[derive(Clone, Debug)]
pub struct Input {
    pub(crate) name: String,
    pub(crate) slot: Slot,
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
