//! Chooses the sizes that an explanation is not given.

use kfuse_ir::bind::Sizes;
use kfuse_ir::graph::Body;
use kfuse_ir::op::Op;
use kfuse_ir::{Dim, Graph, Result};

use super::USUAL_SIZE;

/// With the usual size, a tensor of more elements than this would be absurd.
const ABSURD: f64 = (1_u64 << 30) as f64;
/// The elements that the largest then gets at most.
const SENSIBLE: f64 = (1 << 24) as f64;

/// The usual size if that is reasonable. Otherwise a model gets a batch of 1, and the other sizes the
/// greatest power of two that is.
pub(super) fn sensible(graph: &Graph, given: &[(&str, usize)]) -> Result<Sizes> {
    let mut given: Vec<_> = given.iter().map(|&(name, value)| (name.to_owned(), value)).collect();
    let usual = Sizes::solve(graph, &given, &[], Some(USUAL_SIZE));
    if usual.as_ref().is_ok_and(|sizes| largest(graph, sizes) <= ABSURD) {
        return usual;
    }
    let mut attempts = vec![given.clone()];
    if let Some(batch) = batch(graph).filter(|batch| given.iter().all(|size| size.0 != **batch)) {
        given.push((batch.clone(), 1));
        attempts.insert(0, given);
    }
    let smaller = attempts.iter().flat_map(|given| {
        let values = (1..=USUAL_SIZE.ilog2()).rev().map(|power| 1 << power);
        values.filter_map(|value| Sizes::solve(graph, given, &[], Some(value)).ok())
    });
    let mut sensible = smaller.filter(|sizes| largest(graph, sizes) <= SENSIBLE);
    sensible.next().map_or(usual, Ok)
}

/// The elements of the largest tensor that depends on the sizes.
fn largest(graph: &Graph, sizes: &Sizes) -> f64 {
    let shapes = Body::of(graph).nodes.values().map(|node| &node.shape);
    let open = shapes.filter(|shape| shape.iter().any(|length| length.as_constant().is_none()));
    open.map(|shape| shape.iter().map(|length| sizes.eval(length) as f64).product())
        .fold(0.0, f64::max)
}

/// In a graph with weights, the size that the first input begins with, if it has other axes.
fn batch(graph: &Graph) -> Option<&String> {
    let has_weights = Body::of(graph).nodes.values().any(|node| matches!(node.op, Op::Array(_)));
    let [first, _, ..] = graph.inputs().first().filter(|_| has_weights)?.shape() else {
        return None;
    };
    graph.sizes().iter().find(|name| Dim::from(name.as_str()) == *first)
}
