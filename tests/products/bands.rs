//! A product shares a kernel with what works on its whole rows, and is never stored.

use kfuse::{DType, Graph, Inputs, Plan, Target};
use kfuse_ir::generate::{Mix, tensor};
use serde_json::Value;

use crate::common::{TARGETS, check, compare, options, run};

const ATTENTION: &str = "input q: f32[h, n, 64]; input k: f32[h, n, 64]; input v: f32[h, n, 64]
    output y = softmax(q @ k.mT * 0.125) @ v";

/// Each with a value for `n`.
const JOINED: [(&str, usize); 6] = [
    (
        "input x: f32[3, n, 2, 24]; input m: bool[n, n]; h = x.swapaxes(1, 2)
         output y = (softmax(where(m, h @ h.mT, -1e9)) @ h).swapaxes(1, 2).reshape(3, n, 48)",
        301,
    ),
    (
        "input a: f32[1001, 19]; input b: f32[333, 19]; d = sum(b * b, axis=1) - 2 * (a @ b.T)
         output y = argmin(d, axis=1); output z = min(d, axis=1)",
        0,
    ),
    // A kernel sum, whose second product has several chains.
    (
        "input a: f64[500, 5]; input b: f64[2100, 5]; input w: f64[2100, 9]; output y = exp(a @ b.T) @ w",
        0,
    ),
    ("input a: f32[n, 40]; input b: f32[40, 300]; output y = cumulative_sum(a @ b, axis=1)", 410),
    ("input a: i32[n, 40]; input b: i32[40, 300]; output y = sum(a @ b % 7, axis=1)", 410),
    (
        "input a: f32[n, 33]; input b: f32[33, 500]; input i: u8[n]; p = a @ b
         output y = log(sum(exp(p), axis=1)) - take_along_axis(p, i[:, None], axis=1)[:, 0]",
        410,
    ),
];

fn scratch_bytes(plan: &Plan) -> u64 {
    let plan: Value = serde_json::from_str(&plan.launch_json()).unwrap();
    let scratch = plan["buffers"].as_array().unwrap().iter().filter(|b| b["role"] == "scratch");
    scratch.map(|buffer| buffer["bytes"].as_u64().unwrap()).sum()
}

#[test]
fn joined_kernels_equal_the_interpreter() {
    for ((text, n), seed) in JOINED.into_iter().zip(0..) {
        let graph = Graph::parse(text).unwrap();
        let sizes = Vec::from_iter(graph.sizes().iter().map(|name| (name.as_str(), n)));
        let plan = Plan::new(&graph, &sizes, None, &options(Target::Cpu)).unwrap();
        assert_eq!(plan.source().matches("global uchar *restrict scratch").count(), 1, "{graph}");
        assert!(!plan.source().contains(" chain_"), "a product has no tiles: {graph}");
        check(&graph, n, &options(Target::Cpu));
        TARGETS.into_iter().for_each(|target| check(&graph, n, &options(target).scramble(seed)));
    }
}

#[test]
fn attention_over_16384_tokens_stores_no_scores() {
    let fixed = ATTENTION.replace("[h, n,", "[1, 16384,");
    for (text, sizes) in [(ATTENTION, &[("h", 1), ("n", 16384)][..]), (&fixed, &[])] {
        for target in TARGETS {
            let plan = Plan::new(&Graph::parse(text).unwrap(), sizes, None, &options(target));
            let (bytes, scores) = (scratch_bytes(&plan.unwrap()), 16384 * 16384 * 4);
            assert!(bytes < scores / 8, "{bytes} bytes, {target:?}");
        }
    }
}

#[test]
fn rows_too_long_for_private_memory_equal_the_interpreter() {
    let text = "input q: f32[400, 8]; input k: f32[n, 8]; output y = softmax(q @ k.T) @ k";
    let graph = Graph::parse(text).unwrap();
    let plan = Plan::new(&graph, &[("n", 9001)], None, &options(Target::Cpu)).unwrap();
    assert!(plan.source().contains("scratch"));
    check(&graph, 9001, &options(Target::Cpu));
}

/// The interpreter would hold several such matrices, so the families are held to each other.
#[test]
fn a_gpu_computes_huge_rows_again_with_the_same_bits() {
    let x = tensor(DType::F32, &[8200, 3], Mix::Ordinary, 0);
    for text in ["softmax(x @ x.T) @ x", "argmin(x @ x.T, axis=1)"] {
        let graph = Graph::parse(&format!("input x: f32[n, 3]; output y = {text}")).unwrap();
        let plan = Plan::new(&graph, &[("n", 8200)], None, &options(Target::Gpu)).unwrap();
        assert_eq!((plan.launches(), scratch_bytes(&plan)), (1, 0), "{text}");
        let on = |target| run(&graph, &options(target), Inputs::from([("x", x.view())])).unwrap();
        compare("y", &on(Target::Gpu)["y"], &on(Target::Cpu)["y"]).unwrap();
    }
}
