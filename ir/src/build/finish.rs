//! Turns a builder's state into a graph: drops dead nodes, and numbers the rest in one canonical order.

use std::collections::BTreeSet;
use std::sync::Arc;

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashSet;

use super::{Builder, slice};
use crate::graph::{Body, Graph, Node, NodeId};
use crate::limits::MAX_SIZES;
use crate::op::Op;
use crate::{Error, Result};

impl Builder {
    /// The graph, or the first fault that was met in building it.
    pub fn finish(&self) -> Result<Graph> {
        let state = self.0.borrow();
        if let Some(error) = &state.error {
            return Err(error.clone());
        }
        let old = &*state.body_without_clashes()?;
        if old.outputs.is_empty() {
            return Err(Error::graph("the graph has no output"));
        }
        let mut body =
            Body { inputs: old.inputs.clone(), outputs: old.outputs.clone(), ..Body::default() };
        let mut moved = SecondaryMap::<NodeId, Option<NodeId>>::new();
        let measured = slice::measured(old, &state.measured);
        let checked = old.size_sources(slice::dims(&measured));
        let wanted = state.input_nodes.iter().chain(&old.results).chain(&checked).rev();
        let mut stack: Vec<(NodeId, bool)> = wanted.map(|&id| (id, false)).collect();
        while let Some((id, ready)) = stack.pop() {
            let node = &old.nodes[id];
            if moved[id].is_some() {
                continue;
            } else if !ready {
                stack.push((id, true));
                stack.extend(node.args.iter().rev().map(|&arg| (arg, false)));
                stack.extend(old.size_sources(node.dims()).into_iter().map(|id| (id, false)));
                continue;
            }
            let args = node.args.iter().filter_map(|&arg| moved[arg]).collect();
            let new = body.nodes.push(Node { args, ..node.clone() });
            body.labels[new] = old.labels[id].clone();
            moved[id] = Some(new);
        }
        body.results = old.results.iter().filter_map(|&id| moved[id]).collect();
        body.conditional = conditional(&body);
        body.measured = slice::unchecked(measured, &body);

        let mut sizes: BTreeSet<String> = old.sizes.iter().cloned().collect();
        let live = body.conditional.iter().flat_map(|&id| body.nodes[id].dims());
        for dim in live.chain(slice::dims(&body.measured)) {
            dim.for_each_size(&mut |name| _ = sizes.insert(name.to_owned()));
        }
        if sizes.len() > MAX_SIZES {
            return Err(Error::graph(format!(
                "the graph has {} named sizes, and the limit is {MAX_SIZES}",
                sizes.len()
            )));
        }
        for size in &sizes {
            crate::name::check(size)?;
            if state.is_tensor(size) {
                return Err(Error::graph(format!("`{size}` names both a size and a tensor")));
            }
        }
        let live = old.found.iter().filter(|(name, _)| sizes.remove(*name));
        body.found = live.filter_map(|(name, &id)| Some((name.clone(), moved[id]?))).collect();
        body.sizes = sizes.into_iter().collect();
        Ok(Graph(Arc::new(body)))
    }
}

/// One node of each form that involves a named size, so that a call on a deep graph checks few.
fn conditional(body: &Body) -> Vec<NodeId> {
    let mut seen = FxHashSet::default();
    let forms = body.nodes.iter().filter(|(_, node)| {
        let from = body.source_shape(node);
        let named = node.dims().chain(from.unwrap_or_default()).any(|d| d.as_constant().is_none());
        let detail = (!matches!(node.op, Op::Map(_) | Op::Input(_))).then_some((&node.op, from));
        named && seen.insert((&node.shape, detail))
    });
    forms.map(|(id, _)| id).collect()
}
