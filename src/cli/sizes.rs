//! Chooses a value for the named sizes that nothing gives, so that a job is of a sensible size.

use kfuse::{Dim, Graph, Result};
use kfuse_ir::bind::Sizes;
use kfuse_ir::graph::Body;
use kfuse_ir::op::Op;

/// Input elements for a job that the interpreter may have to do.
pub const SMALL: u64 = 1 << 18;
/// Input elements for a job that is timed.
pub const LARGE: u64 = 1 << 22;

/// How many times the inputs' budget any one tensor may take. An outer product is the reason.
const EXPANSION: u64 = 16;
/// How many multiplications in matrix products count as one input element.
const PRODUCTS: u64 = 1024;

/// Each size's name and value.
pub fn named<'a>(graph: &'a Graph, sizes: &Sizes) -> impl Iterator<Item = (&'a str, usize)> {
    graph.sizes().iter().zip(sizes.values()).map(|(name, &value)| (name.as_str(), value as usize))
}

/// The largest valid sizes that add at most `elements` to what the smallest need. `solve` gives
/// every open size one value.
pub fn choose(
    graph: &Graph,
    elements: u64,
    solve: impl Fn(usize) -> Result<Sizes>,
) -> Result<Sizes> {
    let doublings = |base: usize| (0..=LARGE.ilog2()).map(move |power| base << power);
    // A graph that splits a size in three has no use for a power of two.
    let suits = |&base: &usize| doublings(base).any(|n| solve(n).is_ok());
    let Some(base) = (1..256).step_by(2).find(suits) else { return solve(1024) };
    let mut valid = doublings(base).filter_map(|n| solve(n).ok());
    let smallest = valid.next().expect("the base suits the graph");
    let limit = load(graph, &smallest).saturating_add(elements);
    Ok(valid.take_while(|sizes| load(graph, sizes) <= limit).last().unwrap_or(smallest))
}

/// How large a job is, in input elements.
fn load(graph: &Graph, sizes: &Sizes) -> u64 {
    let length = |dim: &Dim| sizes.try_eval(dim).unwrap_or(1) as u64;
    let count = |shape: &[Dim]| shape.iter().map(length).product::<u64>();
    let inputs = graph.inputs().iter().map(|port| count(port.shape())).fold(0, u64::saturating_add);
    let nodes = &Body::of(graph).nodes;
    let largest = nodes.values().map(|node| count(&node.shape)).max();
    let products = nodes.values().filter(|node| node.op == Op::Matmul).map(|node| {
        let left = &nodes[node.args[0]].shape;
        count(&node.shape).saturating_mul(count(&left[left.len() - 1..]))
    });
    let products = products.fold(0, u64::saturating_add);
    inputs.max(largest.unwrap_or(0) / EXPANSION).max(products / PRODUCTS)
}
