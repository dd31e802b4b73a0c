//! Turns a graph into one that reads some inputs through strides.
//!
//! Such an input becomes the flat run of memory from its lowest element to its highest, and a view
//! of that. A stride becomes a named size, unless it is 0 or 1 or follows from a shorter one. So
//! one program serves all strides of a kind, and contiguous rows stay contiguous for the compiler.

use std::sync::Arc;

use cranelift_entity::{EntityRef, SecondaryMap};

use crate::Dim;
use crate::bind::Sizes;
use crate::graph::{Body, Graph, Node, NodeId};
use crate::op::{Op, View};

/// The kinds of the strides of one input.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Pattern {
    input: usize,
    start: Dim,
    strides: Vec<Dim>,
    span: Dim,
}

/// How a call's inputs are strided, but for the values of the new sizes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct StridePatterns {
    patterns: Vec<Pattern>,
    sizes: Vec<String>,
}

impl StridePatterns {
    /// The patterns of the inputs of `graph` that have strides, given in elements with 0 for an axis
    /// of one element, and the values of their new sizes.
    pub fn new<'a>(
        graph: &Graph,
        strided: impl Iterator<Item = (usize, &'a [usize], &'a [isize])>,
    ) -> (StridePatterns, Vec<i64>) {
        let (mut all, mut values) = (StridePatterns::default(), Vec::new());
        let mut prefix = "stride".to_owned();
        while graph.sizes().iter().any(|size| size.starts_with(&prefix)) {
            prefix.push('_');
        }
        for (input, shape, strides) in strided {
            let dims = graph.inputs()[input].shape();
            let mut pattern = Pattern {
                input,
                start: 0.into(),
                strides: vec![0.into(); dims.len()],
                span: 1.into(),
            };
            let mut axes: Vec<usize> = (0..dims.len()).filter(|&axis| strides[axis] != 0).collect();
            axes.sort_by_key(|&axis| strides[axis].unsigned_abs());
            // The stride that would go on densely from the axis before, as a number and a dimension.
            let mut dense = (1, Dim::from(1));
            for axis in axes {
                let value = strides[axis].unsigned_abs();
                let stride = if value == dense.0 {
                    dense.1
                } else {
                    all.sizes.push(format!("{prefix}{}", values.len()));
                    values.push(value as i64);
                    Dim::from(all.sizes[values.len() - 1].as_str())
                };
                let reach = (&dims[axis] - 1) * &stride;
                dense = (value.saturating_mul(shape[axis]), &stride * &dims[axis]);
                pattern.span = pattern.span + &reach;
                if strides[axis] < 0 {
                    (pattern.start, pattern.strides[axis]) = (pattern.start + reach, -&stride);
                } else {
                    pattern.strides[axis] = stride;
                }
            }
            all.patterns.push(pattern);
        }
        (all, values)
    }

    /// Whether every input is dense.
    pub fn is_empty(&self) -> bool {
        self.patterns.is_empty()
    }

    /// `graph`, reading through these strides. It is for compiling: the language cannot spell it.
    pub fn apply(&self, graph: &Graph) -> Graph {
        let old = Body::of(graph);
        // The calls' sizes are checked against the graph itself.
        let mut body = Body {
            inputs: old.inputs.clone(),
            outputs: old.outputs.clone(),
            sizes: [&old.sizes[..], &self.sizes].concat(),
            varying: old.varying.clone(),
            ..Body::default()
        };
        body.sizes.sort();
        let mut moved = SecondaryMap::<NodeId, Option<NodeId>>::new();
        let mut add = |body: &mut Body, id: NodeId, node: Node| {
            let args = node.args.iter().filter_map(|&arg| moved[arg]).collect();
            let new = body.nodes.push(Node { args, ..node });
            (body.labels[new], moved[id]) = (old.labels[id].clone(), Some(new));
        };
        for (id, node) in old.nodes.iter().take(old.inputs.len()) {
            add(&mut body, id, node.clone());
        }
        for Pattern { input, start, strides, span } in &self.patterns {
            let id = NodeId::new(*input);
            let flat: Arc<[Dim]> = [span.clone()].into();
            (body.nodes[id].shape, body.inputs[*input].shape) = (flat.clone(), flat);
            let op = Op::View(View::Strided { start: start.clone(), strides: strides.clone() });
            add(&mut body, id, Node { op, args: vec![id], ..old.nodes[id].clone() });
        }
        for (id, node) in old.nodes.iter().skip(old.inputs.len()) {
            add(&mut body, id, node.clone());
        }
        body.results = old.results.iter().filter_map(|&id| moved[id]).collect();
        Graph(Arc::new(body))
    }

    /// The sizes of the graph that [`apply`](Self::apply) made, from those of the original and the
    /// `values` of the new ones.
    pub fn sizes(&self, applied: &Graph, sizes: &Sizes, values: &[i64]) -> crate::Result<Sizes> {
        let value = |name: &String| match self.sizes.iter().position(|size| size == name) {
            Some(number) => values[number],
            None => sizes.eval(&name.as_str().into()),
        };
        Sizes::new(applied, applied.sizes().iter().map(value).collect())
    }
}
