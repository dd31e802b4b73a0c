//! A finished graph. Only the builder makes one, so every graph is valid.

use std::collections::BTreeMap;
use std::sync::Arc;

use cranelift_entity::{PrimaryMap, SecondaryMap, entity_impl};

use crate::loops::Loop;
use crate::op::Op;
use crate::{DType, Dim};

/// A node of a graph. Operands come before their users.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct NodeId(u32);
entity_impl!(NodeId, "t");

/// One operation with its operands and the type and shape of its result.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Node {
    pub op: Op,
    pub args: Vec<NodeId>,
    pub dtype: DType,
    pub shape: Arc<[Dim]>,
}

impl Node {
    /// The dimensions in its shape and in its operation.
    pub(crate) fn dims(&self) -> impl Iterator<Item = &Dim> {
        self.shape.iter().chain(self.op.dims())
    }
}

/// What the user calls a node.
#[derive(Clone, Debug)]
pub struct Label {
    /// The user's name.
    pub name: Arc<str>,
    /// Whether the node is the named value itself, and not a step on the way to it.
    pub exact: bool,
}

/// An input or output of a graph.
#[derive(Clone, Debug, PartialEq)]
pub struct Port {
    pub(crate) name: String,
    pub(crate) dtype: DType,
    pub(crate) shape: Arc<[Dim]>,
    pub(crate) range: Option<(f64, f64)>,
}

impl Port {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The type of its elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Its dimensions.
    pub fn shape(&self) -> &[Dim] {
        &self.shape
    }

    /// The range that made-up values of an input keep to, from its trailing `# in LOW..HIGH`.
    pub fn range(&self) -> Option<(f64, f64)> {
        self.range
    }
}

/// The inside of a graph.
#[derive(Clone, Debug, Default)]
pub struct Body {
    /// Inputs first, then the other live nodes in the order that the outputs need them.
    pub nodes: PrimaryMap<NodeId, Node>,
    /// The users' names of the nodes.
    pub labels: SecondaryMap<NodeId, Option<Label>>,
    /// The node of each output.
    pub results: Vec<NodeId>,
    /// Each found size, and the `i64` scalar that is its value. That comes before every node that
    /// names the size.
    pub found: BTreeMap<String, NodeId>,
    /// In a [phase](crate::phases), each size that an earlier one finds, and a dimension of the other
    /// sizes that it cannot exceed.
    pub varying: BTreeMap<String, Dim>,
    pub(crate) inputs: Vec<Port>,
    pub(crate) outputs: Vec<Port>,
    pub(crate) sizes: Vec<String>,
    /// One node of each form whose validity depends on the sizes.
    pub(crate) conditional: Vec<NodeId>,
    /// Slices of which only the shape is used, each as a slice of a vector with this length. Calls
    /// check them too, or that shape could differ from NumPy's unnoticed.
    pub(crate) measured: Vec<(Node, Dim)>,
}

/// A valid graph of tensor operations. Cloning it is cheap.
///
/// Make one with a [`Builder`](crate::Builder) or with [`Graph::parse`]. It displays in the
/// language that it is parsed from. Two graphs are equal when they differ at most in the names
/// of intermediate values.
#[derive(Clone)]
pub struct Graph(pub(crate) Arc<Body>);

impl Graph {
    /// The inputs, in the order of their declaration.
    pub fn inputs(&self) -> &[Port] {
        &self.0.inputs
    }

    /// The outputs, in the order of their declaration.
    pub fn outputs(&self) -> &[Port] {
        &self.0.outputs
    }

    /// The named sizes that a call gives, in alphabetical order.
    pub fn sizes(&self) -> &[String] {
        &self.0.sizes
    }

    /// The named sizes that a call finds from its data, in alphabetical order.
    pub fn found_sizes(&self) -> impl ExactSizeIterator<Item = &str> {
        self.0.found.keys().map(String::as_str)
    }
}

impl Body {
    /// The inside of `graph`.
    pub fn of(graph: &Graph) -> &Body {
        &graph.0
    }

    /// For each node, whether it is one of `roots` or among what they are computed from.
    pub fn needed_by(&self, roots: &[NodeId]) -> SecondaryMap<NodeId, bool> {
        let mut needed = SecondaryMap::<NodeId, bool>::new();
        roots.iter().for_each(|&id| needed[id] = true);
        for (id, node) in self.nodes.iter().rev() {
            if needed[id] {
                node.args.iter().for_each(|&arg| needed[arg] = true);
                self.size_sources(node.dims()).into_iter().for_each(|id| needed[id] = true);
            }
        }
        needed
    }

    /// Whether a node, here or in a loop at any depth, passes the test.
    pub fn any(&self, test: &dyn Fn(&Node) -> bool) -> bool {
        let is_inside = |node: &Node| matches!(&node.op, Op::Loop(inner, _) if inner.any(test));
        self.nodes.values().any(|node| test(node) || is_inside(node))
    }

    /// Its own loops, without those in them.
    pub fn loops(&self) -> impl Iterator<Item = (NodeId, &Arc<Loop>)> {
        self.nodes.iter().filter_map(|(id, node)| match &node.op {
            Op::Loop(inner, _) => Some((id, inner)),
            _ => None,
        })
    }

    /// Puts `change` of each dimension in its place, but leaves the lists of sizes.
    pub(crate) fn map_dims(&mut self, change: &dyn Fn(&Dim) -> Dim) {
        let shape = |shape: &[Dim]| shape.iter().map(change).collect();
        self.measured.iter_mut().for_each(|(_, length)| *length = change(length));
        for node in
            self.nodes.values_mut().chain(self.measured.iter_mut().map(|slice| &mut slice.0))
        {
            (node.op, node.shape) = (node.op.map_dims(change), shape(&node.shape));
        }
        self.inputs
            .iter_mut()
            .chain(&mut self.outputs)
            .for_each(|port| port.shape = shape(&port.shape));
    }

    /// Each found size with its node, in the order of the nodes.
    pub fn found_in_order(&self) -> Vec<(NodeId, &str)> {
        let mut found: Vec<_> = self.found.iter().map(|(name, &id)| (id, name.as_str())).collect();
        found.sort_unstable();
        found
    }

    /// The nodes that give the found sizes in `dims`, perhaps more than once.
    pub fn size_sources<'a>(&self, dims: impl IntoIterator<Item = &'a Dim>) -> Vec<NodeId> {
        size_sources(&self.found, dims)
    }

    /// The shape of the operand that a node takes its elements from: the first, a scatter's last,
    /// or an update's second.
    pub(crate) fn source_shape(&self, node: &Node) -> Option<&[Dim]> {
        let source = match node.op {
            Op::Scatter(..) => node.args.last(),
            Op::Update(_) => node.args.get(1),
            _ => node.args.first(),
        };
        source.map(|&arg| &self.nodes[arg].shape[..])
    }

    /// A node as errors name it, such as "take in `y`".
    pub fn describe(&self, id: NodeId) -> String {
        let op = self.nodes[id].op.name();
        match &self.labels[id] {
            Some(label) => format!("{op} in `{}`", label.name),
            None => op.to_owned(),
        }
    }
}

/// The nodes that give those of the `found` sizes that are in `dims`.
pub(crate) fn size_sources<'a>(
    found: &BTreeMap<String, NodeId>,
    dims: impl IntoIterator<Item = &'a Dim>,
) -> Vec<NodeId> {
    let mut sources = Vec::new();
    for dim in dims.into_iter().take_while(|_| !found.is_empty()) {
        dim.for_each_size(&mut |name| sources.extend(found.get(name)));
    }
    sources
}

impl PartialEq for Graph {
    fn eq(&self, other: &Graph) -> bool {
        let (a, b) = (&self.0, &other.0);
        (&a.nodes, &a.results, &a.inputs, &a.outputs, &a.sizes, &a.found, &a.measured)
            == (&b.nodes, &b.results, &b.inputs, &b.outputs, &b.sizes, &b.found, &b.measured)
    }
}
