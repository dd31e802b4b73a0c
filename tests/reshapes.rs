//! Passes along rows, with a reshape between them, equal the interpreter. The reshape splits the
//! loops of the later pass, and the earlier one must leave their order alone.

mod common;

use common::{TARGETS, check, options};
use kfuse::{Graph, Plan};

const GROUPINGS: [&[&str]; 4] = [&["n", "4", "6"], &["4 * n", "6"], &["n", "24"], &["24 * n"]];

/// Every pass over `x` in every shape, along each axis.
fn passes() -> Vec<String> {
    let along = |shape: &[&str], axis: usize| {
        let rows = format!("reshape(x, [{}])", shape.join(", "));
        [
            format!("{rows} - sum({rows} * {rows}, axis={axis}, keepdims=true)"),
            format!("cumulative_sum({rows}, axis={axis})"),
        ]
    };
    let each = |shape| (0..<[_]>::len(shape)).flat_map(move |axis| along(shape, axis));
    GROUPINGS.into_iter().flat_map(each).collect()
}

fn graph(first: &str, then: &str) -> Graph {
    let then = then.replace("(x,", "(t,");
    Graph::parse(&format!("input x: f32[n, 4, 6]; t = {first}; output y = {then}")).unwrap()
}

#[test]
fn every_pair_of_passes_has_a_valid_schedule() {
    let passes = passes();
    for graph in passes.iter().flat_map(|first| passes.iter().map(|then| graph(first, then))) {
        for (n, target) in [5, 3000].into_iter().flat_map(|n| TARGETS.map(|target| (n, target))) {
            let plan = Plan::new(&graph, &[("n", n)], None, &options(target));
            assert_eq!(plan.err().map(|error| error.to_string()), None, "n = {n}\n{graph}");
        }
    }
}

#[test]
fn a_pass_along_a_middle_axis_feeds_one_along_merged_axes() {
    let firsts = ["x - sum(x * x, axis=1, keepdims=true)", "cumulative_sum(x, axis=1)"];
    let thens = ["softmax(reshape(x, [n, 24]))", "reshape(x, [n, 24]) / sum(reshape(x, [24 * n]))"];
    for graph in firsts.iter().flat_map(|first| thens.map(|then| graph(first, then))) {
        TARGETS.into_iter().for_each(|target| check(&graph, 5, &options(target)));
    }
}
