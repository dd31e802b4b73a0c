//! Works out, as a graph is built, the values that depend on no input's elements: constants, through
//! the interpreter, and short lists of dimensions. An importer reads shapes and axes from them.
//! Only a builder from [`Builder::folding`] does so.

use std::sync::Arc;

use cranelift_entity::EntityRef;
use rustc_hash::FxHashMap;

use super::{Builder, Value, symbolic};
use crate::graph::{Body, Graph, Node, NodeId, Port};
use crate::limits::MAX_FOLDED_PARTS;
use crate::op::{Array, Op, View};
use crate::scalar::Scalar;
use crate::{DType, Dim, Error, Inputs, IntoShape, Result, Tensor, interpret};

/// A value of this many elements is worked out whatever it costs in all.
const TINY: usize = 64;
/// A value of more elements is worked out only if its operands hold as many.
const SMALL: usize = 1024;
/// How many elements may be worked out in a graph with no arrays.
const ALLOWANCE: usize = 1 << 22;
/// How many more for each element of an array. It keeps time and memory linear in a model's size.
const PASSES: usize = 4;

#[derive(Default)]
pub(super) struct Folder {
    known: FxHashMap<NodeId, Known>,
    /// The value that stands for each node that was looked at.
    outcomes: FxHashMap<NodeId, NodeId>,
    allowance: usize,
    /// How many numbers and sizes were made by arithmetic on dimensions.
    parts: usize,
}

#[derive(Clone)]
enum Known {
    Numbers(Array),
    /// The elements in row-major order, of which some depend on named sizes.
    Sizes(Arc<[Dim]>),
}

impl Known {
    fn len(&self) -> usize {
        match self {
            Known::Numbers(array) => array.0.len(),
            Known::Sizes(dims) => dims.len(),
        }
    }

    fn numbers(&self) -> Option<&Tensor> {
        if let Known::Numbers(array) = self { Some(&array.0) } else { None }
    }

    fn dims(&self) -> Option<Vec<Dim>> {
        match self {
            Known::Numbers(array) if array.0.len() > SMALL => None,
            Known::Numbers(array) => elements(&array.0).map(symbolic::from_number).collect(),
            Known::Sizes(dims) => Some(dims.to_vec()),
        }
    }

    fn from_dims(dims: Vec<Dim>, dtype: DType, shape: &[usize]) -> Result<Known> {
        match dims.iter().map(Dim::as_constant).collect::<Option<Vec<i64>>>() {
            Some(numbers) => {
                let numbers = numbers.into_iter().map(|n| Scalar::from_int(dtype, n.into()));
                Ok(Known::Numbers(Array::new(tensor(dtype, shape, numbers)?)))
            }
            None => Ok(Known::Sizes(dims.into())),
        }
    }
}

/// For importers. Not part of kfuse's public surface.
#[doc(hidden)]
impl Builder {
    /// A builder that folds constants and the arithmetic of shapes.
    pub fn folding() -> Builder {
        let builder = Builder::new();
        builder.0.borrow_mut().folder = Some(Folder { allowance: ALLOWANCE, ..Folder::default() });
        builder
    }

    /// The first fault so far.
    pub fn fault(&self) -> Option<Error> {
        self.0.borrow().error.clone()
    }

    /// The position of the first of `values` that no output depends on.
    pub fn first_unused(&self, values: &[Value]) -> Option<usize> {
        let body = &self.0.borrow().body;
        let used = body.needed_by(&body.results);
        values.iter().position(|value| !used[value.id])
    }
}

#[doc(hidden)]
impl<'g> Value<'g> {
    /// Its elements, if they are known, few, and whole numbers or expressions over sizes.
    pub fn as_dims(self) -> Option<Vec<Dim>> {
        self.known()?.dims()
    }

    /// Its only element, if that is a known number.
    pub fn as_number(self) -> Option<Scalar> {
        elements(self.known()?.numbers().filter(|tensor| tensor.len() == 1)?).next()
    }

    fn known(self) -> Option<Known> {
        self.builder.0.borrow().folder.as_ref()?.known.get(&self.id).cloned()
    }

    fn with_folder<T>(self, change: impl FnOnce(&mut Folder) -> T) -> Option<T> {
        self.builder.0.borrow_mut().folder.as_mut().map(change)
    }

    /// The value that stands for this one: itself, or a literal with its elements.
    pub(super) fn folded(self) -> Result<Value<'g>> {
        match self.with_folder(|folder| folder.outcomes.get(&self.id).copied()) {
            None => return Ok(self),
            Some(Some(id)) => return Ok(Value { id, ..self }),
            Some(None) => {}
        }
        let node = self.read(Node::clone);
        let known = self.work_out(&node)?;
        let outcome = known.as_ref().map_or(Ok(self), |known| self.literal(&node, known))?;
        self.with_folder(|folder| {
            folder.outcomes.extend([(self.id, outcome.id), (outcome.id, outcome.id)]);
            folder.known.extend(known.map(|known| (outcome.id, known)));
        });
        Ok(outcome)
    }

    fn work_out(self, node: &Node) -> Result<Option<Known>> {
        match &node.op {
            Op::Input(_) | Op::Update(_) | Op::Loop(..) | Op::Result(_) => return Ok(None),
            Op::Size(dim) => return Known::from_dims(vec![dim.clone()], node.dtype, &[]).map(Some),
            Op::Array(array) => {
                self.with_folder(|folder| folder.allowance += PASSES * array.0.len());
                return Ok(Some(Known::Numbers(array.clone())));
            }
            Op::Constant(_)
            | Op::Arange
            | Op::Map(_)
            | Op::View(_)
            | Op::Concat(_)
            | Op::Gather(..)
            | Op::Reduce(_)
            | Op::Scan(..)
            | Op::Matmul
            | Op::Scatter(..)
            | Op::Sort(_)
            | Op::Search(_)
            | Op::Segments(..)
            | Op::Nonzero => {}
        }
        if node.dims().any(|dim| dim.as_constant().is_none()) {
            return Ok(None);
        }
        let args = node.args.iter().map(|&id| Value { id, ..self });
        let Some(known) = args.clone().map(Value::known).collect::<Option<Vec<_>>>() else {
            return Ok(None);
        };
        let shape = lengths(&node.shape);
        // An empty tensor counts for the length of its other axes, which loops may still walk.
        let count: usize = shape.iter().map(|&length| length.max(1)).product();
        let given: usize = known.iter().map(Known::len).sum();
        let work =
            if matches!(node.op, Op::View(_) | Op::Gather(..)) { count } else { count.max(given) };
        let worthwhile = work <= SMALL || (count <= given && !matches!(node.op, Op::Matmul));
        if work > TINY && !(worthwhile && self.spend(work)) {
            return Ok(None);
        }
        if let Some(tensors) = known.iter().map(Known::numbers).collect::<Option<Vec<_>>>() {
            return Ok(Some(Known::Numbers(Array::new(evaluate(node, &tensors)?))));
        }
        let Some(dims) = known.iter().map(Known::dims).collect::<Option<Vec<_>>>() else {
            return Ok(None);
        };
        let operands = args.zip(dims).map(|(arg, dims)| symbolic::List {
            dtype: arg.dtype(),
            shape: lengths(&arg.dims()),
            dims,
        });
        let dims = symbolic::apply(node, &operands.collect::<Vec<_>>())?;
        let parts = self.with_folder(|folder| {
            folder.parts += dims.iter().flatten().map(Dim::parts).sum::<usize>();
            folder.parts
        });
        if parts > Some(MAX_FOLDED_PARTS) {
            return Err(Error::graph(format!(
                "the arithmetic of shapes is beyond the limit of {MAX_FOLDED_PARTS} numbers and sizes"
            )));
        }
        dims.map(|dims| Known::from_dims(dims, node.dtype, &shape)).transpose()
    }

    fn spend(self, work: usize) -> bool {
        let left = |folder: &mut Folder| folder.allowance.checked_sub(work);
        let spent = self.with_folder(|folder| left(folder).map(|left| folder.allowance = left));
        spent.flatten().is_some()
    }

    /// The simplest form of a known value. What a kernel makes from nothing, such as `arange`,
    /// does not become an array that it would have to read.
    fn literal(self, node: &Node, known: &Known) -> Result<Value<'g>> {
        let insert = |op, args: &[Value<'g>], shape: &[Dim]| {
            self.builder.insert(op, args, node.dtype, shape)
        };
        let spread = |op| match insert(op, &[], &[])? {
            scalar if node.shape.is_empty() => Ok(scalar),
            scalar => insert(Op::View(View::Broadcast), &[scalar], &node.shape),
        };
        let is_array = |&id: &NodeId| Value { id, ..self }.read(|n| matches!(n.op, Op::Array(_)));
        match known {
            Known::Sizes(dims) if dims.len() == 1 && node.dtype == DType::I64 => {
                spread(Op::Size(dims[0].clone()))
            }
            Known::Sizes(_) => Ok(self),
            Known::Numbers(array) => match elements(&array.0).next() {
                None => spread(Op::Constant(Scalar::from_int(node.dtype, 0))),
                Some(first) if elements(&array.0).all(|x| x == first) => {
                    spread(Op::Constant(first))
                }
                _ if node.args.iter().any(is_array) || matches!(node.op, Op::Concat(_)) => {
                    insert(Op::Array(array.clone()), &[], &node.shape)
                }
                _ => Ok(self),
            },
        }
    }
}

/// The result of `node`'s operation, whose dimensions are numbers, on `args`.
pub(super) fn evaluate(node: &Node, args: &[&Tensor]) -> Result<Tensor> {
    let (mut body, mut inputs) = (Body::default(), Inputs::new());
    let port = |name, node: &Node| Port {
        name,
        dtype: node.dtype,
        shape: node.shape.clone(),
        range: None,
    };
    for (i, &arg) in args.iter().enumerate() {
        let shape = arg.shape().into_shape().into();
        let input = Node { op: Op::Input(i), args: Vec::new(), dtype: arg.dtype(), shape };
        inputs = inputs.tensor(&i.to_string(), arg);
        body.inputs.push(port(i.to_string(), &input));
        body.nodes.push(input);
    }
    let args = (0..args.len()).map(NodeId::new).collect();
    body.results.push(body.nodes.push(Node { args, ..node.clone() }));
    body.outputs.push(port("result".into(), node));
    let mut outputs = interpret(&Graph(Arc::new(body)), inputs)?.into_iter();
    Ok(outputs.next().expect("the graph has an output").1)
}

pub(super) fn elements(tensor: &Tensor) -> impl Iterator<Item = Scalar> {
    (0..tensor.len()).map(|i| Scalar::read(tensor.dtype(), tensor.as_bytes(), i))
}

pub(super) fn tensor(
    dtype: DType,
    shape: &[usize],
    elements: impl Iterator<Item = Scalar>,
) -> Result<Tensor> {
    let mut tensor = Tensor::zeros(dtype, shape)?;
    elements.enumerate().for_each(|(i, element)| element.write(&mut tensor, i));
    Ok(tensor)
}

fn lengths(shape: &[Dim]) -> Vec<usize> {
    shape.iter().filter_map(Dim::as_constant).map(|n| n as usize).collect()
}
