//! Some of a graph's operations as a graph of their own. What they read from the others becomes an
//! input, which holds the interpreter's value.

use std::collections::BTreeSet;
use std::ops::Range;
use std::rc::Rc;

use kfuse::{Builder, Graph, Result, Tensor, interpret};
use kfuse_ir::bind::Sizes;
use kfuse_ir::graph::{Body, NodeId};
use kfuse_ir::op::Op;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Case;

/// Its nodes are those of the whole graph.
#[derive(Clone)]
pub struct Excerpt {
    whole: Graph,
    /// In order. They include arrays, but not the numbers that [`is_literal`] tells.
    pub operations: Vec<NodeId>,
    pub outputs: Vec<NodeId>,
    /// The value of each node that it reads and does not compute.
    values: FxHashMap<NodeId, Rc<Tensor>>,
    /// Every given size of the whole graph, and the found ones that its inputs' shapes have.
    pub sizes: Vec<(String, usize)>,
}

/// These stay as they are, since rewrites and schedules depend on them. A loop has no elements, and
/// goes with its results.
fn is_literal(op: &Op) -> bool {
    match op {
        Op::Constant(_) | Op::Size(_) | Op::Arange | Op::Loop(..) => true,
        Op::Input(_)
        | Op::Array(_)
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
        | Op::Nonzero
        | Op::Update(_)
        | Op::Result(_) => false,
    }
}

impl Excerpt {
    pub fn all_of(case: &Case) -> Excerpt {
        let (body, ports) = (Body::of(&case.graph), case.graph.inputs());
        let given: FxHashMap<_, _> = case.tensors.iter().map(|(name, x)| (&**name, x)).collect();
        let inputs = body.nodes.keys().zip(ports);
        let others = body.nodes.iter().skip(ports.len());
        Excerpt {
            whole: case.graph.clone(),
            operations: others.filter(|(_, node)| !is_literal(&node.op)).map(|n| n.0).collect(),
            outputs: body.results.clone(),
            values: inputs.map(|(id, port)| (id, given[port.name()].clone())).collect(),
            sizes: case.sizes.clone(),
        }
    }

    pub fn body(&self) -> &Body {
        Body::of(&self.whole)
    }

    pub fn is_array(&self, id: NodeId) -> bool {
        matches!(self.body().nodes[id].op, Op::Array(_))
    }

    /// With these outputs, and only the operations that they need.
    pub fn with_outputs(&self, outputs: Vec<NodeId>) -> Excerpt {
        let mut needed: FxHashSet<_> = outputs.iter().copied().collect();
        needed.extend(outputs.iter().flat_map(|&id| self.size_sources(id)));
        for &id in self.operations.iter().rev() {
            if needed.contains(&id) {
                needed.extend(self.needs(id));
            }
        }
        let mut excerpt = Excerpt { outputs, ..self.clone() };
        excerpt.operations.retain(|id| needed.contains(id));
        excerpt.values.retain(|id, _| needed.contains(id));
        excerpt
    }

    pub fn without_outputs(&self, dropped: Range<usize>) -> Excerpt {
        self.with_outputs([&self.outputs[..dropped.start], &self.outputs[dropped.end..]].concat())
    }

    /// An operation that loses its last reader becomes an output.
    pub fn without_operations(&self, dropped: &[NodeId]) -> Result<Excerpt> {
        let (dropped, mut rest) = (BTreeSet::from_iter(dropped.iter().copied()), self.clone());
        rest.operations.retain(|id| !dropped.contains(id));
        rest.outputs.retain(|id| !dropped.contains(id));
        let read: BTreeSet<_> = rest.operands().collect();
        let cut: Vec<_> = read.intersection(&dropped).copied().collect();
        if !cut.is_empty() {
            let sources: BTreeSet<_> = cut.iter().flat_map(|&id| self.size_sources(id)).collect();
            let case = self.with_outputs(cut.iter().chain(&sources).copied().collect()).case()?;
            let mut values = interpret(&case.graph, case.inputs())?.into_iter().map(|pair| pair.1);
            rest.values.extend(cut.into_iter().zip(values.by_ref().map(Rc::new)));
            for (source, value) in sources.into_iter().zip(values) {
                let value = value.as_slice::<i64>()?[0] as usize;
                rest.sizes.extend(self.found_by(source).map(|size| (size.to_owned(), value)));
            }
        }
        let used: FxHashSet<_> = read.iter().chain(&rest.outputs).collect();
        let unread = rest.operations.iter().filter(|&id| !used.contains(id) && !self.is_array(*id));
        Ok(rest.with_outputs(rest.outputs.iter().chain(unread).copied().collect()))
    }

    /// With another value for one of its sizes. Each input keeps the start of each axis. `None` if
    /// the graph cannot have that value, or an input would grow.
    pub fn with_size(&self, graph: &Graph, name: &str, value: usize) -> Option<Excerpt> {
        let mut excerpt = self.with_outputs(self.outputs.clone());
        excerpt.sizes.iter_mut().find(|size| size.0 == name)?.1 = value;
        let sizes = Sizes::solve(graph, &excerpt.sizes_of(graph), &[], None).ok()?;
        for (&id, tensor) in &mut excerpt.values {
            *tensor = corner(tensor, &sizes.shape(&self.body().nodes[id].shape))?.into();
        }
        Some(excerpt)
    }

    pub fn case(&self) -> Result<Case> {
        let (body, builder) = (self.body(), Builder::new());
        let ports = self.whole.inputs().iter().chain(self.whole.outputs());
        let ports = ports.map(|port| port.name()).chain(self.sizes.iter().map(|size| &*size.0));
        let mut taken: FxHashSet<String> =
            ports.chain(self.whole.found_sizes()).map(str::to_owned).collect();
        let mut fresh = |id: NodeId| {
            let label = body.labels[id].as_ref().filter(|label| !label.name.is_empty());
            let base = label.map_or("t", |label| &label.name);
            let own = label.filter(|label| label.exact).map(|_| base.to_owned());
            let mut names = own.into_iter().chain((1..).map(|copy| format!("{base}_{copy}")));
            names.find(|name| taken.insert(name.clone())).expect("there is no end of names")
        };
        let mut nodes: BTreeSet<NodeId> = self.operands().collect();
        nodes.extend(self.operations.iter().chain(&self.outputs));
        let (mut made, mut tensors) = (FxHashMap::default(), Vec::new());
        for id in nodes {
            let node = &body.nodes[id];
            let value = if let Some(tensor) = self.values.get(&id) {
                let name = if let Op::Input(position) = node.op {
                    self.whole.inputs()[position].name().to_owned()
                } else {
                    fresh(id)
                };
                let input = builder.input(&name, node.dtype, node.shape.to_vec());
                tensors.push((name, tensor.clone()));
                input
            } else {
                let args: Vec<_> = node.args.iter().map(|arg| made[arg]).collect();
                builder.replay(body, id, &args, node.shape.to_vec(), &Clone::clone)
            };
            self.found_by(id).for_each(|size| _ = value.as_size_named(size));
            made.insert(id, value);
        }
        let mut names = FxHashMap::<_, Vec<_>>::default();
        for (id, port) in body.results.iter().zip(self.whole.outputs()).rev() {
            names.entry(id).or_default().push(port.name().to_owned());
        }
        for id in &self.outputs {
            let name = names.get_mut(id).and_then(Vec::pop).unwrap_or_else(|| fresh(*id));
            builder.output(&name, made[id]);
        }
        let graph = builder.finish()?;
        Ok(Case { sizes: self.sizes_of(&graph), graph, tensors })
    }

    fn operands(&self) -> impl Iterator<Item = NodeId> {
        let sizes = self.outputs.iter().flat_map(|&id| self.size_sources(id));
        self.operations.iter().flat_map(|&id| self.needs(id)).chain(sizes)
    }

    /// A node's operands, and the nodes that give the sizes which it and they name.
    fn needs(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        let nodes = &self.body().nodes;
        let of_loop = matches!(nodes[id].op, Op::Result(_)).then(|| &nodes[nodes[id].args[0]].args);
        let args = nodes[id].args.iter().chain(of_loop.into_iter().flatten()).copied();
        args.clone().chain(args.chain([id]).flat_map(|id| self.size_sources(id)))
    }

    /// The nodes that give the sizes which a node names, and which it still finds.
    fn size_sources(&self, id: NodeId) -> Vec<NodeId> {
        let node = &self.body().nodes[id];
        let mut sources = self.body().size_sources(node.shape.iter().chain(node.op.dims()));
        sources.retain(|&source| self.found_by(source).next().is_some());
        sources
    }

    /// The sizes that a node gives, but for those that have become given ones.
    fn found_by(&self, id: NodeId) -> impl Iterator<Item = &str> {
        let own = self.body().found.iter().filter(move |found| *found.1 == id);
        own.map(|found| found.0.as_str()).filter(|name| self.sizes.iter().all(|s| s.0 != *name))
    }

    fn sizes_of(&self, graph: &Graph) -> Vec<(String, usize)> {
        self.sizes.iter().filter(|size| graph.sizes().contains(&size.0)).cloned().collect()
    }
}

/// The first `shape[i]` elements along each axis `i`, if the tensor has them.
fn corner(tensor: &Tensor, shape: &[usize]) -> Option<Tensor> {
    let (width, from) = (tensor.dtype().bytes(), tensor.shape());
    shape.iter().zip(from).all(|(kept, all)| kept <= all).then_some(())?;
    let fill = |bytes: &mut [u8]| {
        for (mut index, element) in bytes.chunks_exact_mut(width).enumerate() {
            let (mut offset, mut stride) = (0, width);
            for (kept, all) in shape.iter().zip(from).rev() {
                (offset, stride, index) =
                    (offset + index % kept * stride, stride * all, index / kept);
            }
            element.copy_from_slice(&tensor.as_bytes()[offset..][..width]);
        }
        Ok(())
    };
    Tensor::from_bytes_with(tensor.dtype(), shape, fill).ok()
}

#[cfg(test)]
mod tests {
    use kfuse_ir::generate::{Mix, tensor};

    use super::*;
    use crate::difference::difference;

    fn example() -> Case {
        let text = "input x: f32[n, 3]\nsize k\nt = exp(x[1::2] * [1, 2, 3]) + k
            s = sum(concat([t, x]), axis=0)\noutput y = t / s\noutput z = t / s\noutput x";
        let tensors =
            vec![("x".into(), tensor(kfuse::DType::F32, &[9, 3], Mix::Ordinary, 1).into())];
        Case {
            graph: Graph::parse(text).unwrap(),
            tensors,
            sizes: vec![("k".into(), 2), ("n".into(), 9)],
        }
    }

    #[test]
    fn every_excerpt_parses_back_and_computes_what_the_whole_does() {
        let text = "input x: f32[n, 3]; size k = sum(x[:, 0] > 0)
            output y = x[x[:, 0] > 0] * k; output x";
        let masked =
            Case { graph: Graph::parse(text).unwrap(), sizes: vec![("n".into(), 9)], ..example() };
        [example(), masked].iter().for_each(check_excerpts);
    }

    fn check_excerpts(example: &Case) {
        let whole = Excerpt::all_of(example);
        assert_eq!(whole.case().unwrap().graph, example.graph);
        let results = |excerpt: &Excerpt| {
            let case = excerpt.case().unwrap();
            interpret(&Graph::parse(&case.graph.to_string()).unwrap(), case.inputs()).unwrap()
        };
        for mask in 0..1 << whole.operations.len() {
            let chosen = whole.operations.iter().enumerate().filter(|(i, _)| mask >> i & 1 == 1);
            let part = whole.without_operations(&chosen.map(|c| *c.1).collect::<Vec<_>>()).unwrap();
            let (got, wanted) =
                (results(&part), results(&whole.with_outputs(part.outputs.clone())));
            assert!(got.iter().zip(wanted.iter()).all(|(a, b)| difference(a.1, b.1).is_none()));
        }
    }

    #[test]
    fn a_corner_has_the_start_of_each_axis() {
        let all = Tensor::new(&[2, 3], &[0i16, 1, 2, 3, 4, 5]).unwrap();
        assert_eq!(corner(&all, &[2, 2]).unwrap().as_slice::<i16>().unwrap(), [0, 1, 3, 4]);
        assert!(corner(&all, &[0, 2]).unwrap().is_empty() && corner(&all, &[3, 1]).is_none());
    }
}
