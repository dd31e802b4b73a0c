//! A product shares a kernel with what works on its whole rows, and is never stored.

use kfuse::{DType, Graph, Inputs, Plan, Program, Target};
use kfuse_ir::generate::{Mix, tensor};
use serde_json::Value;

use crate::common::{TARGETS, check, compare, device, options, run};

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
    let options = options(Target::Cpu).cores(2);
    let plan = Plan::new(&graph, &[("n", 9001)], None, &options).unwrap();
    assert!(plan.source().contains("scratch"));
    check(&graph, 9001, &options);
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

fn planned(text: &str, sizes: &[(&str, usize)], target: Target) -> Plan {
    Plan::new(&Graph::parse(text).unwrap(), sizes, None, &options(target)).unwrap()
}

#[test]
fn a_second_product_keeps_its_tiles_under_any_view() {
    for view in ["p[:, 1:]", "p[:, ::2]", "p[:, ::-1]", "roll(p, 3, axis=1)", "p[:, :64]"] {
        let text = format!(
            "input q: f32[600, 16]; input v: f32[600, 256]; p = relu(q @ q.T) @ v; output y = {view}"
        );
        assert!(!planned(&text, &[], Target::Cpu).source().contains(" chain_"), "{view}");
        check(&Graph::parse(&text).unwrap(), 0, &options(Target::Cpu));
    }
}

#[test]
fn bands_of_few_long_rows_take_no_more_than_their_matrix() {
    for rows in [48, 200, 400] {
        let text = format!(
            "input q: f32[{rows}, 2]; input k: f32[n, 2]; output y = logsumexp(q @ k.T, axis=1)"
        );
        let bytes = scratch_bytes(&planned(&text, &[("n", 1 << 20)], Target::Cpu));
        assert!(bytes <= (rows + 3) * (4 << 20), "{rows} rows take {bytes} bytes");
    }
}

#[test]
fn sizes_whose_matrix_fits_no_buffer_get_a_plan_of_their_own() {
    let text = "input q: f32[m, 260]; input k: f32[n, 260]; output y = argmax(q @ k.T, axis=1)";
    let (graph, room) = (Graph::parse(text).unwrap(), 20 << 20);
    let options = options(Target::Cpu).allocation_bytes(room);
    let program = Program::new(&graph, device(), &options).unwrap();
    let bytes = |m| scratch_bytes(&program.plan(&[("m", m), ("n", 2000)]).unwrap());
    assert!(bytes(2000) > 2000 * 2000 * 4, "so deep a product is stored if it fits");
    assert!(bytes(8000) < room as u64);
}

#[test]
fn a_gpu_computes_rows_again_only_where_that_is_cheap_and_saves_memory() {
    for (depth, result) in [
        (64, "sum(sliding_window_view(p, 255, axis=1), axis=-1)[:, ::8]"),
        (64, "p[:, 1:] - p[:, :-1]"),
        (64, "softmax(p)"),
        (16, "(exp(p) @ v) * (exp(p) @ -v)"),
        (4096, "logsumexp(p, axis=1)"),
    ] {
        let text = format!(
            "input x: f32[9000, {depth}]; input v: f32[9000, 128]; p = x @ x.T; output y = {result}"
        );
        assert!(scratch_bytes(&planned(&text, &[], Target::Gpu)) >= 9000 * 9000 * 4, "{result}");
    }
}

#[test]
fn windows_and_broadcasts_are_not_packed() {
    for text in [
        "input w: f32[64, 1024]; input x: f32[40000]; output y = w @ sliding_window_view(x, 1024).T",
        "input x: f32[256, 48, 1024]; input w: f32[1024, 2048]
         output y = x @ broadcast_to(w, [256, 1024, 2048])",
    ] {
        assert_eq!(scratch_bytes(&planned(text, &[], Target::Cpu)), 0, "{text}");
    }
}
