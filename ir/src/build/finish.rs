//! Turns a builder's state into a graph: drops dead nodes, and numbers the rest in one canonical order.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use cranelift_entity::{EntityRef, SecondaryMap};
use rustc_hash::FxHashSet;

use super::scope::STATE;
use super::{Builder, slice};
use crate::graph::{Body, Graph, Node, NodeId, size_sources};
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
        let body = extract(
            old,
            &old.found,
            [&state.input_nodes, &old.results, &state.measured],
            &old.sizes,
        );
        let body = Body { inputs: old.inputs.clone(), outputs: old.outputs.clone(), ..body };
        let count = body.sizes.len() + body.found.len();
        if count > MAX_SIZES {
            return Err(Error::graph(format!(
                "the graph has {count} named sizes, and the limit is {MAX_SIZES}"
            )));
        }
        let has_index = |node: &Node, name: &str| matches!(&node.op, Op::Loop(inner, _) if inner.has_index(name));
        let has_loops = body.loops().next().is_some();
        let is_index = |name: &str| has_loops && body.any(&|node| has_index(node, name));
        for size in body.sizes.iter().chain(body.found.keys()) {
            crate::name::check(size)?;
            if state.is_tensor(size) {
                return Err(Error::graph(format!("`{size}` names both a size and a tensor")));
            } else if is_index(size) {
                return Err(Error::graph(format!(
                    "`{size}` counts a loop's trips, and is used outside it"
                )));
            }
        }
        if let Some(port) =
            body.inputs.iter().chain(&body.outputs).find(|port| is_index(&port.name))
        {
            return Err(Error::graph(format!(
                "`{}` names both a loop's index and a tensor",
                port.name
            )));
        }
        let is_state = |node: &Node| matches!(node.op, Op::Input(STATE..) | Op::Update(_));
        if !state.scopes.is_empty() || body.nodes.values().any(is_state) {
            return Err(Error::graph(
                "a value of a loop's body is used outside it; make it a part of the state",
            ));
        }
        Ok(Graph(Arc::new(body)))
    }
}

/// What the results need of `old`, without ports. It begins with the inputs, whatever those were
/// before. `found` has the sizes that it finds itself, and `sizes` those that it has even unused.
pub(super) fn extract(
    old: &Body,
    found: &BTreeMap<String, NodeId>,
    [inputs, results, measured]: [&[NodeId]; 3],
    sizes: &[String],
) -> Body {
    let (mut body, mut moved) = (Body::default(), SecondaryMap::<NodeId, Option<NodeId>>::new());
    for (position, &id) in inputs.iter().enumerate() {
        let input = Node { op: Op::Input(position), args: Vec::new(), ..old.nodes[id].clone() };
        moved[id] = Some(body.nodes.push(input));
        body.labels[NodeId::new(position)] = old.labels[id].clone();
    }
    let measured = slice::measured(old, measured);
    let checked = size_sources(found, slice::dims(&measured));
    let wanted = results.iter().chain(&checked).rev();
    let mut stack: Vec<(NodeId, bool)> = wanted.map(|&id| (id, false)).collect();
    while let Some((id, ready)) = stack.pop() {
        let node = &old.nodes[id];
        if moved[id].is_some() {
            continue;
        } else if !ready {
            stack.push((id, true));
            stack.extend(node.args.iter().rev().map(|&arg| (arg, false)));
            stack.extend(size_sources(found, node.dims()).into_iter().map(|id| (id, false)));
            continue;
        }
        let args = node.args.iter().filter_map(|&arg| moved[arg]).collect();
        let new = body.nodes.push(Node { args, ..node.clone() });
        body.labels[new] = old.labels[id].clone();
        moved[id] = Some(new);
    }
    body.results = results.iter().filter_map(|&id| moved[id]).collect();
    body.conditional = conditional(&body);
    body.measured = slice::unchecked(measured, &body);

    let mut sizes: BTreeSet<String> = sizes.iter().cloned().collect();
    let live = body.conditional.iter().flat_map(|&id| body.nodes[id].dims());
    for dim in live.chain(slice::dims(&body.measured)) {
        dim.for_each_size(&mut |name| _ = sizes.insert(name.to_owned()));
    }
    let live = found.iter().filter(|(name, _)| sizes.remove(*name));
    body.found = live.filter_map(|(name, &id)| Some((name.clone(), moved[id]?))).collect();
    body.sizes = sizes.into_iter().collect();
    body
}

/// One node of each form that involves a named size, so that a call on a deep graph checks few.
fn conditional(body: &Body) -> Vec<NodeId> {
    let mut seen = FxHashSet::default();
    let forms = body.nodes.iter().filter(|(_, node)| {
        let from = body.source_shape(node);
        let named = node.dims().chain(from.unwrap_or_default()).any(|d| d.as_constant().is_none());
        let detail = (!matches!(node.op, Op::Map(_) | Op::Input(_))).then_some((&node.op, from));
        (named || matches!(node.op, Op::Loop(..))) && seen.insert((&node.shape, detail))
    });
    forms.map(|(id, _)| id).collect()
}
