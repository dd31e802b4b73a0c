//! Builds graphs, inferring types and shapes. The first fault is kept, later operations do
//! nothing, and [`Builder::finish`] reports it; so operators need no `?`.

mod advanced;
mod axes;
mod bitcast;
mod conv;
mod conv_transpose;
mod create;
mod einsum;
pub(crate) mod elementwise;
mod finish;
mod fold;
mod found;
mod histogram;
mod index;
mod lookup;
mod loops;
mod mask;
mod neural;
mod operand;
mod operators;
mod pool;
mod product;
mod quantile;
mod random;
mod reduce;
mod replay;
mod require;
mod rescale;
mod scatter;
mod scope;
mod segments;
mod shape;
mod slice;
mod sort;
mod symbolic;
mod unique;
mod update;
mod window;

use std::cell::RefCell;
use std::sync::Arc;

use cranelift_entity::EntityRef;
use rustc_hash::{FxHashMap, FxHashSet};

pub use axes::{Axes, keepdims};
pub use conv::ConvOptions;
pub use einsum::OperandForm;
pub use histogram::Bins;
pub use index::Subscript;
pub use lookup::Beyond;
pub(crate) use operand::Kind;
pub use operand::{Literal, Operand};
pub use pool::PoolOptions;
pub use quantile::{QuantileMethod, QuantileOptions};
pub use shape::PadMode;
pub use unique::Unique;

use crate::float_mode::in_default_mode;
use crate::graph::{Body, Label, Node, NodeId, Port};
use crate::limits::{MAX_NAME_BYTES, MAX_NODES};
use crate::op::Op;
use crate::scalar::Scalar;
use crate::validity::{excess, problem};
use crate::{DType, Dim, Error, IntoShape, Result};

/// Builds a [`Graph`](crate::Graph) from [`Value`]s.
pub struct Builder(RefCell<State>);

#[derive(Default)]
struct State {
    body: Body,
    /// Equal nodes are made once, which removes common subexpressions.
    known: FxHashMap<Node, NodeId>,
    input_nodes: Vec<NodeId>,
    /// Each declared name, and whether it is an output's.
    declared: FxHashSet<(String, bool)>,
    /// The nodes before this one have their labels.
    labelled: usize,
    /// The values whose shapes were read as a part of the graph.
    measured: Vec<NodeId>,
    /// The first found size of each value that has one.
    size_names: FxHashMap<NodeId, String>,
    /// The found sizes that the user did not name.
    made_up: FxHashSet<String>,
    /// The name that a front end has for the next found size.
    next_size: Option<String>,
    /// The loops that have begun and not ended, outermost first.
    scopes: Vec<scope::Scope>,
    error: Option<Error>,
    folder: Option<fold::Folder>,
    patterns: bitcast::NanPatterns,
    literals: operand::Literals,
}

/// A tensor in a graph that is being built.
///
/// Its methods are the functions of the graph language, with the same meaning. A fault, such as
/// shapes that do not broadcast, is reported by [`Builder::finish`].
#[derive(Clone, Copy)]
pub struct Value<'g> {
    builder: &'g Builder,
    id: NodeId,
}

impl Default for Builder {
    fn default() -> Self {
        Builder::new()
    }
}

impl Builder {
    /// An empty graph.
    pub fn new() -> Builder {
        let builder = Builder(RefCell::default());
        // The first node stands in for the result of every operation after a fault.
        builder.scalar(Scalar::from_int(DType::F32, 0));
        builder
    }

    /// Declares an input.
    pub fn input(&self, name: &str, dtype: DType, shape: impl IntoShape) -> Value<'_> {
        self.ranged_input(name, dtype, shape.into_shape(), None)
    }

    pub(crate) fn ranged_input(
        &self,
        name: &str,
        dtype: DType,
        shape: Vec<Dim>,
        range: Option<(f64, f64)>,
    ) -> Value<'_> {
        self.attempt(|| {
            self.declare(name, false)?;
            let position = self.0.borrow().input_nodes.len();
            let value = self.add(Op::Input(position), &[], dtype, shape)?.named(name);
            let port = Port { name: name.to_owned(), dtype, shape: value.dims(), range };
            let mut state = self.0.borrow_mut();
            state.body.inputs.push(port);
            state.input_nodes.push(value.id);
            Ok(value)
        })
    }

    /// Declares an output.
    pub fn output<'g>(&'g self, name: &str, value: impl Into<Operand<'g>>) {
        self.attempt(|| {
            self.declare(name, true)?;
            let value = self.to_tensor(value.into())?.named(name);
            let port = Port {
                name: name.to_owned(),
                dtype: value.dtype(),
                shape: value.dims(),
                range: None,
            };
            let mut state = self.0.borrow_mut();
            state.body.outputs.push(port);
            state.body.results.push(value.id);
            Ok(value)
        });
    }

    pub(crate) fn declare_size(&self, name: &str) {
        self.0.borrow_mut().body.sizes.push(name.to_owned());
    }

    fn declare(&self, name: &str, output: bool) -> Result<()> {
        crate::name::check(name)?;
        match self.0.borrow_mut().declared.insert((name.to_owned(), output)) {
            true => Ok(()),
            false => {
                let role = if output { "output" } else { "input" };
                Err(Error::graph(format!("{role} `{name}` is declared twice")))
            }
        }
    }

    /// Takes the pending fault, after which building can go on.
    pub(crate) fn take_error(&self) -> Option<Error> {
        self.0.borrow_mut().error.take()
    }

    /// Runs one operation unless an earlier one failed, and keeps its fault.
    pub(crate) fn attempt<'g>(
        &'g self,
        operation: impl FnOnce() -> Result<Value<'g>>,
    ) -> Value<'g> {
        if self.0.borrow().error.is_none() {
            match in_default_mode(operation) {
                Ok(value) => return value,
                Err(error) => _ = self.0.borrow_mut().error.get_or_insert(error),
            }
        }
        self.placeholder()
    }

    /// Stands in for the result of an operation that has none.
    fn placeholder(&self) -> Value<'_> {
        Value { builder: self, id: NodeId::new(0) }
    }

    fn add<'g>(
        &'g self,
        op: Op,
        args: &[Value<'g>],
        dtype: DType,
        shape: impl Into<Arc<[Dim]>>,
    ) -> Result<Value<'g>> {
        self.insert(op, args, dtype, shape)?.folded()
    }

    fn insert<'g>(
        &'g self,
        op: Op,
        args: &[Value<'g>],
        dtype: DType,
        shape: impl Into<Arc<[Dim]>>,
    ) -> Result<Value<'g>> {
        let node =
            Node { op, args: args.iter().map(|arg| arg.id).collect(), dtype, shape: shape.into() };
        let state = &mut *self.0.borrow_mut();
        if let Some(id) = state.equal_to(&node) {
            return Ok(Value { builder: self, id });
        }
        if state.body.nodes.len() >= MAX_NODES {
            return Err(Error::graph(format!(
                "the graph is beyond the limit of {MAX_NODES} nodes"
            )));
        }
        let from = state.body.source_shape(&node);
        let fault = excess(&node).or_else(|| problem(&node, from, &Dim::as_constant));
        if let Some(fault) = fault {
            return Err(Error::graph(format!("{} {fault}", node.op.name())));
        }
        let id = state.body.nodes.push(node.clone());
        state.known.insert(node, id);
        state.note_patterns(id);
        Ok(Value { builder: self, id })
    }

    /// A constant with exactly this value.
    #[doc(hidden)]
    pub fn scalar(&self, value: Scalar) -> Value<'_> {
        self.attempt(|| self.add(Op::Constant(value.canonical()), &[], value.dtype(), []))
    }
}

impl<'g> Value<'g> {
    /// The type of its elements.
    pub fn dtype(self) -> DType {
        self.read(|node| node.dtype)
    }

    /// Its dimensions, in any call for which it is valid. Only what an output depends on is checked.
    pub fn shape(self) -> Vec<Dim> {
        self.dims().to_vec()
    }

    /// The number of its axes.
    pub fn rank(self) -> usize {
        self.read(|node| node.shape.len())
    }

    /// Names it for errors, explanations and kernels. A value keeps its first name.
    pub fn named(self, name: &str) -> Value<'g> {
        // A printed graph adds a number to some names, which must then still be short enough.
        let name: Arc<str> = name[..name.floor_char_boundary(MAX_NAME_BYTES / 2)].into();
        self.labelled(Some(Label { name: name.clone(), exact: false }));
        let label = &mut self.builder.0.borrow_mut().body.labels[self.id];
        if !label.as_ref().is_some_and(|label| label.exact) {
            *label = Some(Label { name, exact: true });
        }
        self
    }

    /// Labels the nodes up to this one that are not labelled yet.
    fn labelled(self, label: Option<Label>) -> Value<'g> {
        let state = &mut *self.builder.0.borrow_mut();
        for step in state.labelled..=self.id.index() {
            state.body.labels[NodeId::new(step)] = label.clone();
        }
        state.labelled = state.labelled.max(self.id.index() + 1);
        self
    }

    fn read<T>(self, look: impl FnOnce(&Node) -> T) -> T {
        look(&self.builder.0.borrow().body.nodes[self.id])
    }

    pub(crate) fn dims(self) -> Arc<[Dim]> {
        self.read(|node| node.shape.clone())
    }

    pub(crate) fn as_scalar(self) -> Option<Scalar> {
        self.read(|node| if let Op::Constant(value) = node.op { Some(value) } else { None })
    }

    /// A constant of this value's type.
    fn number(self, value: f64) -> Value<'g> {
        self.builder.scalar(Scalar::from_float(self.dtype(), value))
    }

    fn attempt(self, operation: impl FnOnce() -> Result<Value<'g>>) -> Value<'g> {
        self.builder.attempt(operation)
    }

    /// The user's name for exactly this value.
    fn name(self) -> Option<Arc<str>> {
        let label = self.builder.0.borrow().body.labels[self.id].clone();
        label.filter(|label| label.exact).map(|label| label.name)
    }
}

impl std::fmt::Debug for Builder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Builder").finish_non_exhaustive()
    }
}

/// Its name if it has one, its type and its shape, as errors show it.
impl std::fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.name() {
            Some(name) => write!(f, "`{name}` ({}{:?})", self.dtype(), self.dims()),
            None => write!(f, "{}{:?}", self.dtype(), self.dims()),
        }
    }
}

impl std::fmt::Debug for Value<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(self, f)
    }
}
