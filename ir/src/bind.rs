//! Matches a call's tensors to a graph's inputs, and finds the named sizes from their shapes.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Index;

use crate::fault::Fault;
use crate::graph::{Body, Graph, Node, NodeId, Port};
use crate::limits::{MAX_ELEMENTS, MAX_FOUND};
use crate::op::Op;
use crate::suggest::did_you_mean;
use crate::validity::{conditions, problem};
use crate::{DType, Dim, Error, ErrorKind, Result, Tensor, TensorView};

/// The tensors of one call by name, and the sizes that no tensor's shape gives.
///
/// An array of `(name, tensor)` pairs converts to it.
#[derive(Clone, Debug)]
pub struct Inputs<T> {
    tensors: Vec<(String, T)>,
    sizes: Vec<(String, usize)>,
}

type Named<T> = Vec<(String, T)>;

impl<T> Inputs<T> {
    /// No tensors and no sizes.
    pub fn new() -> Self {
        Inputs { tensors: Vec::new(), sizes: Vec::new() }
    }

    /// Adds a tensor.
    pub fn tensor(mut self, name: &str, tensor: impl Into<T>) -> Self {
        self.tensors.push((name.to_owned(), tensor.into()));
        self
    }

    /// Sets a named size.
    pub fn size(mut self, name: &str, value: usize) -> Self {
        self.sizes.push((name.to_owned(), value));
        self
    }

    /// The tensors and the sizes. Not part of kfuse's public surface.
    #[doc(hidden)]
    pub fn into_parts(self) -> (Named<T>, Named<usize>) {
        (self.tensors, self.sizes)
    }
}

impl<T> Default for Inputs<T> {
    fn default() -> Self {
        Inputs::new()
    }
}

impl<T, S: AsRef<str>, U: Into<T>> FromIterator<(S, U)> for Inputs<T> {
    fn from_iter<I: IntoIterator<Item = (S, U)>>(pairs: I) -> Self {
        pairs.into_iter().fold(Inputs::new(), |all, (name, t)| all.tensor(name.as_ref(), t))
    }
}

impl<T, U: Into<T>, const N: usize> From<[(&str, U); N]> for Inputs<T> {
    fn from(pairs: [(&str, U); N]) -> Self {
        pairs.into_iter().collect()
    }
}

/// The results of one call, in the order of the graph's outputs.
///
/// Indexing by a name that the graph lacks panics; [`Outputs::get`] does not.
#[derive(Clone, Debug)]
pub struct Outputs<T = Tensor>(Vec<(String, T)>);

impl<T> Outputs<T> {
    /// The output with this name.
    pub fn get(&self, name: &str) -> Option<&T> {
        self.iter().find(|output| output.0 == name).map(|output| output.1)
    }

    /// Each output with its name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &T)> {
        self.0.iter().map(|(name, tensor)| (name.as_str(), tensor))
    }
}

impl<T> Index<&str> for Outputs<T> {
    type Output = T;
    fn index(&self, name: &str) -> &T {
        self.get(name).unwrap_or_else(|| {
            let hint = did_you_mean(name, self.iter().map(|output| output.0));
            panic!("the graph has no output `{name}`{hint}")
        })
    }
}

impl<T> IntoIterator for Outputs<T> {
    type Item = (String, T);
    type IntoIter = std::vec::IntoIter<(String, T)>;
    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl<T> FromIterator<(String, T)> for Outputs<T> {
    fn from_iter<I: IntoIterator<Item = (String, T)>>(pairs: I) -> Self {
        Outputs(pairs.into_iter().collect())
    }
}

/// A tensor, wherever its elements are.
pub trait Typed {
    /// Its element type and shape.
    fn signature(&self) -> (DType, &[usize]);
}

impl Typed for TensorView<'_> {
    fn signature(&self) -> (DType, &[usize]) {
        (self.dtype(), self.shape())
    }
}

impl<T: Typed> Typed for &T {
    fn signature(&self) -> (DType, &[usize]) {
        T::signature(self)
    }
}

/// A value for each named size of a graph, under which every node is valid. What needs a found size
/// is checked once that is [found](Sizes::find).
#[derive(Clone)]
pub struct Sizes {
    graph: Graph,
    values: Vec<i64>,
    found: BTreeMap<String, i64>,
}

impl Sizes {
    /// The values, in the order of [`Graph::sizes`].
    pub fn values(&self) -> &[i64] {
        &self.values
    }

    /// The graph that they are of.
    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    /// The given sizes and then those found so far, each with its value.
    pub fn named(&self) -> impl Iterator<Item = (&str, i64)> {
        let given = self.graph.sizes().iter().zip(&self.values);
        given.chain(&self.found).map(|(name, &value)| (name.as_str(), value))
    }

    /// The value of a dimension of the graph.
    pub fn eval(&self, dim: &Dim) -> i64 {
        dim.eval(&|name| self.value(name))
    }

    fn value(&self, size: &str) -> i64 {
        self.known(size).expect("a size of this graph that is known by now")
    }

    /// The value of a size, unless it is yet to be found.
    pub fn known(&self, size: &str) -> Option<i64> {
        let given = position(&self.graph, size).map(|slot| self.values[slot]);
        given.or_else(|| self.found.get(size).copied())
    }

    /// The value of a dimension, unless it needs a size that is yet to be found.
    pub fn try_eval(&self, dim: &Dim) -> Option<i64> {
        let mut is_known = true;
        if self.found.len() < Body::of(&self.graph).found.len() {
            dim.for_each_size(&mut |name| is_known &= self.known(name).is_some());
        }
        is_known.then(|| self.eval(dim))
    }

    /// Takes the value that the data gave a found size.
    pub fn find(&mut self, size: &str, value: i64) -> Result<()> {
        Sizes::found_length(size, value)?;
        self.found.insert(size.to_owned(), value);
        Ok(())
    }

    /// The value that the data gave a found size, unless no size can have it.
    pub fn found_length(size: &str, value: i64) -> Result<usize> {
        if !(0..=MAX_FOUND).contains(&value) {
            return Err(Error::input(format!(
                "the data makes size `{size}` {value}, and it must be from 0 to 2^31 - 1"
            )));
        }
        Ok(value as usize)
    }

    /// The value of a shape of the graph.
    pub fn shape(&self, dims: &[Dim]) -> Vec<usize> {
        dims.iter().map(|dim| self.eval(dim) as usize).collect()
    }

    /// The place of a size among those of the graph.
    pub fn position(graph: &Graph, name: &str) -> Result<usize> {
        position(graph, name).ok_or_else(|| {
            if Body::of(graph).found.contains_key(name) {
                return Error::input(format!(
                    "size `{name}` is found from the data, and cannot be given"
                ));
            }
            let hint = did_you_mean(name, graph.sizes().iter().map(String::as_str));
            Error::input(format!("the graph has no size `{name}`{hint}"))
        })
    }

    /// Checks `values`, which are in the order of [`Graph::sizes`].
    pub fn new(graph: &Graph, values: Vec<i64>) -> Result<Sizes> {
        let sizes = Sizes::unchecked(graph, values);
        sizes.check().map(|()| sizes)
    }

    /// Sizes that stand for a class of calls, and need not be valid themselves.
    pub fn unchecked(graph: &Graph, values: Vec<i64>) -> Sizes {
        Sizes { graph: graph.clone(), values, found: BTreeMap::new() }
    }

    /// Among the calls whose empty axes are those of this one, the valid ones make none of these
    /// negative.
    pub fn conditions(&self) -> BTreeSet<Dim> {
        let (body, is_empty) = (Body::of(&self.graph), |dim: &Dim| self.eval(dim) == 0);
        let live = body.conditional.iter().map(|&id| &body.nodes[id]);
        let live = live.map(|node| (node, body.source_shape(node).unwrap_or_default()));
        let measured =
            body.measured.iter().map(|(node, length)| (node, std::slice::from_ref(length)));
        live.chain(measured).flat_map(|(node, from)| conditions(node, from, &is_empty)).collect()
    }

    /// Checks all that the sizes so far decide.
    pub fn check(&self) -> Result<()> {
        self.refuse(self.problem())
    }

    /// Checks one node.
    pub(crate) fn check_node(&self, id: NodeId) -> Result<()> {
        self.refuse(self.problem_of(id))
    }

    fn refuse(&self, problem: Option<String>) -> Result<()> {
        let with = || self.named().next().map(|_| format!("with {self}, ")).unwrap_or_default();
        problem.map_or(Ok(()), |problem| Err(Error::input(with() + &problem)))
    }

    fn problem_in(&self, node: &Node, from: Option<&[Dim]>) -> Option<String> {
        problem(node, from, &|dim| self.try_eval(dim)).or_else(|| {
            let value = |name: &str| self.known(name).unwrap_or(0);
            let dim = node.dims().find(|dim| dim.checked_eval(&value).is_none())?;
            Some(format!("computes {dim}, which is beyond 64 bits"))
        })
    }

    fn problem_of(&self, id: NodeId) -> Option<String> {
        let body = Body::of(&self.graph);
        if let Op::Loop(inner, sizes) = &body.nodes[id].op {
            sizes.iter().try_for_each(|size| self.try_eval(size).map(drop))?;
            return inner.problem(self);
        }
        let problem = self.problem_in(&body.nodes[id], body.source_shape(&body.nodes[id]))?;
        Some(format!("{} {problem}", body.describe(id)))
    }

    pub(crate) fn problem(&self) -> Option<String> {
        let body = Body::of(&self.graph);
        let live = body.conditional.iter().filter_map(|&id| self.problem_of(id));
        let measured = body.measured.iter().filter_map(|(slice, length)| {
            let from = Node { op: Op::Arange, shape: [length.clone()].into(), ..slice.clone() };
            let problem = self
                .problem_in(&from, None)
                .or_else(|| self.problem_in(slice, Some(&from.shape)))?;
            Some(format!("a slice whose shape is used {problem}"))
        });
        let large = self.values.iter().filter(|&&value| value > MAX_ELEMENTS);
        let large =
            large.map(|_| format!("a size is beyond the limit of 2^{}", MAX_ELEMENTS.ilog2()));
        live.chain(measured).chain(large).next()
    }

    /// Finds the sizes from those `given` and from the shapes of some inputs. A size that neither
    /// settles is `fallback`, or an error without one.
    pub fn solve(
        graph: &Graph,
        given: &[(String, usize)],
        shapes: &[Option<&[usize]>],
        fallback: Option<usize>,
    ) -> Result<Sizes> {
        let mut known: Vec<Option<i64>> = vec![None; graph.sizes().len()];
        for (name, value) in given {
            let slot = Sizes::position(graph, name)?;
            let value = i64::try_from(*value).unwrap_or(i64::MAX);
            if known[slot].replace(value).is_some_and(|earlier| earlier != value) {
                return Err(Error::input(format!("size `{name}` is given two values")));
            }
        }
        let present = graph.inputs().iter().zip(shapes).filter_map(|(port, s)| Some((port, (*s)?)));
        if let Some((port, shape)) = present.clone().find(|(port, s)| port.shape.len() != s.len()) {
            let (name, dims) = (&port.name, &port.shape);
            return Err(Error::input(format!("input `{name}` has shape {shape:?}, not {dims:?}")));
        }
        let axes = present.clone().flat_map(|(port, shape)| port.shape.iter().zip(shape));
        while let Some((slot, value)) =
            axes.clone().find_map(|(d, &n)| solve_one(graph, &known, d, n))
        {
            known[slot] = Some(value);
        }
        let values = graph.sizes().iter().zip(known).map(|(name, value)| {
            value.or(fallback.map(|n| n as i64)).ok_or_else(|| {
                Error::input(format!("no input's shape gives size `{name}`, so it needs a value"))
            })
        });
        let sizes = Sizes::unchecked(graph, values.collect::<Result<_>>()?);
        for (port, shape) in present {
            if !port.shape.iter().zip(shape).all(|(dim, &n)| sizes.eval(dim) == n as i64) {
                let (name, dims) = (&port.name, &port.shape);
                let named = dims.iter().any(|dim| dim.as_constant().is_none());
                let with = if named { format!(" with {sizes}") } else { String::new() };
                return Err(Error::input(format!(
                    "input `{name}` has shape {shape:?}, not {dims:?}{with}"
                )));
            }
        }
        sizes.check().map(|()| sizes)
    }
}

impl std::fmt::Display for Sizes {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let pairs = self.named();
        f.write_str(&pairs.map(|(name, n)| format!("{name} = {n}")).collect::<Vec<_>>().join(", "))
    }
}

fn position(graph: &Graph, size: &str) -> Option<usize> {
    graph.sizes().binary_search_by(|name| name.as_str().cmp(size)).ok()
}

/// The one unknown size of `dim`, if `dim` is linear in it, and the value that comes nearest.
fn solve_one(
    graph: &Graph,
    known: &[Option<i64>],
    dim: &Dim,
    length: usize,
) -> Option<(usize, i64)> {
    let value = |name: &str| known[position(graph, name)?];
    let mut unknown = None;
    dim.for_each_size(&mut |name| {
        unknown = unknown.or(value(name).map_or(position(graph, name), |_| None))
    });
    let slot = unknown?;
    let rest = dim.substitute(&|name| value(name).map_or_else(|| name.into(), Dim::from));
    let (slope, offset) = rest.div_rem(&graph.sizes()[slot].as_str().into());
    let solution =
        (length as i64).checked_sub(offset.as_constant()?)?.checked_div(slope.as_constant()?)?;
    Some((slot, solution.max(0)))
}

/// Puts the tensors in the order of the graph's inputs, and checks their names and types.
pub fn arrange<T: Typed>(graph: &Graph, tensors: Vec<(String, T)>) -> Result<Vec<Option<T>>> {
    let ports = graph.inputs();
    let mut slots: Vec<Option<T>> = ports.iter().map(|_| None).collect();
    for (guess, (name, tensor)) in tensors.into_iter().enumerate() {
        let mut order = (guess..ports.len()).chain(0..guess.min(ports.len()));
        let slot =
            order.find(|&i| ports[i].name == name).ok_or_else(|| no_such("input", &name, ports))?;
        let (given, wanted) = (tensor.signature().0, ports[slot].dtype);
        if given != wanted {
            return Err(Error::input(format!(
                "input `{name}` holds {given}, but the graph declares {wanted}; convert it first \
                 (in NumPy, `{name}.astype(\"{}\")`)",
                wanted.numpy_name()
            )));
        }
        if slots[slot].replace(tensor).is_some() {
            return Err(Error::input(format!("input `{name}` is given twice")));
        }
    }
    Ok(slots)
}

/// The error for a name that none of `ports` has. `role` is "input" or "output".
pub fn no_such(role: &str, name: &str, ports: &[Port]) -> Error {
    let hint = did_you_mean(name, ports.iter().map(|port| port.name()));
    Error::input(format!("the graph has no {role} `{}`{hint}", name.escape_debug()))
}

/// Fails if any input is missing, given whether each is.
pub fn missing_inputs(graph: &Graph, are_missing: impl Iterator<Item = bool>) -> Result<()> {
    let absent = graph.inputs().iter().zip(are_missing).filter(|(_, is_missing)| *is_missing);
    let missing: Vec<_> =
        absent.map(|(p, _)| format!("`{}` ({}{:?})", p.name, p.dtype, p.shape)).collect();
    match missing.is_empty() {
        true => Ok(()),
        false => Err(Error::input(format!("missing input {}", missing.join(", ")))),
    }
}

/// The tensors of a call in the order of the graph's inputs, and the sizes that they imply.
pub fn bind<T: Typed>(graph: &Graph, inputs: Inputs<T>) -> Result<(Vec<T>, Sizes)> {
    let slots = arrange(graph, inputs.tensors)?;
    missing_inputs(graph, slots.iter().map(Option::is_none))?;
    let tensors: Vec<T> = slots.into_iter().flatten().collect();
    let shapes: Vec<_> = tensors.iter().map(|tensor| Some(tensor.signature().1)).collect();
    let sizes = Sizes::solve(graph, &inputs.sizes, &shapes, None)?;
    Ok((tensors, sizes))
}

/// The error for a gather, as [`Body::describe`] names it, that met a bad index.
pub fn out_of_range(gather: &str, index: i128, length: i64) -> Error {
    let message = match (Fault::message_for(index), gather.split_once(" in ")) {
        (Some(fault), Some((_, name))) => format!("in {name}: {fault}"),
        (Some(fault), None) => fault.to_owned(),
        (None, _) => {
            format!("{gather}: index {index} is out of range for an axis of length {length}")
        }
    };
    Error::new(ErrorKind::IndexOutOfRange, message)
}
