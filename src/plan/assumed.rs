//! Chooses the sizes that an explanation is not given, and values for those that the data gives.

use std::collections::BTreeSet;

use kfuse_ir::bind::Sizes;
use kfuse_ir::graph::Body;
use kfuse_ir::limits::MAX_FOUND;
use kfuse_ir::op::Op;
use kfuse_ir::phases::Phase;
use kfuse_ir::{Dim, Graph, Result};

use super::USUAL_SIZE;

/// With the usual size, a tensor of more elements than this would be absurd.
const ABSURD: f64 = (1_u64 << 30) as f64;
/// The elements that the largest then gets at most.
const SENSIBLE: f64 = (1 << 24) as f64;
/// Where the graph does not allow the usual value of a found size, those up to this are tried.
const SMALL: i64 = 64;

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

/// With a valid value for each found size: if it can be, half of all that a mask could choose.
pub(crate) fn with_found(phases: &[Phase], mut sizes: Sizes) -> Result<Sizes> {
    for (size, limit) in phases.iter().flat_map(|phase| &phase.finds) {
        let most = sizes.eval(limit);
        let usual = if most < MAX_FOUND { (most + 1) / 2 } else { USUAL_SIZE as i64 };
        let attempt = |value: i64| {
            let mut sizes = sizes.clone();
            sizes.find(size, value).and_then(|()| sizes.check()).map(|()| sizes)
        };
        let lengths = Body::of(sizes.graph()).nodes.values().flat_map(|node| node.shape.iter());
        let others = || {
            let lengths: BTreeSet<_> = lengths.filter_map(|dim| sizes.try_eval(dim)).collect();
            let mut values = lengths.into_iter().rev().chain((0..=SMALL).rev());
            values.find_map(|value| (value <= most).then(|| attempt(value).ok()).flatten())
        };
        sizes = attempt(usual).or_else(|error| others().ok_or(error))?;
    }
    Ok(sizes)
}

/// The elements of the largest tensor that depends on the sizes.
fn largest(graph: &Graph, sizes: &Sizes) -> f64 {
    let shapes = Body::of(graph).nodes.values().map(|node| &node.shape);
    let open = shapes.filter(|shape| shape.iter().any(|length| length.as_constant().is_none()));
    open.map(|shape| {
        shape.iter().map(|length| sizes.try_eval(length).unwrap_or(1) as f64).product()
    })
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
