//! Matrix products equal the interpreter in every layout and tiling, and fuse with their ends.

mod bands;
#[path = "../common/mod.rs"]
mod common;
mod convolutions;

use common::{TARGETS, check, options, run, small_gpu};
use kfuse::{Builder, DType, Graph, Inputs, Plan, Target};
use kfuse_ir::generate::{Mix, tensor};
use serde_json::Value;

/// Each makes kernels of another kind: ragged edges, several blocks, views, ends and types.
const LAYOUTS: [&str; 8] = [
    "input a: f32[3, n]; input b: f32[n, 333]; input c: f64[150, n]; output y = a @ b; output z = f64(a[:2]) @ c.T",
    "input a: f32[n, 20]; p = a @ (a * a).T; output y = (p + p.T).T * p",
    "input a: f32[n, 401]; input b: f32[401, 139]; input c: f32[139]; output y = relu(a @ b + c)",
    "input a: f32[70, n]; input b: f32[37, 70]; output y = a.T @ b.T; output z = (b @ a).T * 2",
    "input a: f32[n, 300]; input b: f32[300, 160]; output y = a[0] @ b; output z = b.T @ a[1]; output w = a[:5] @ b",
    "input q: f32[2, n, 3, 8]; h = q.swapaxes(1, 2); p = softmax(h @ h.mT) @ h
     input w: f32[24, 20]; output y = p.swapaxes(1, 2).reshape(2, n, 24) @ w",
    "input a: f16[n, 33]; input b: f16[33, 18]; input i: i8[n, 33]; input d: f64[33, 21]
     output y = a @ b; output z = i @ i.T; output w = f64(a) @ d",
    "input i: u8[n]; input table: f32[9, 40]; input w: f32[40, 24]; rows = table[i % 9]
     output y = concat([rows[:, 8:], -rows[:, :8]], axis=1) @ pad(w, [[0, 0], [3, 5]])",
];

#[test]
fn every_layout_equals_the_interpreter() {
    for text in LAYOUTS {
        TARGETS
            .into_iter()
            .for_each(|target| check(&Graph::parse(text).unwrap(), 101, &options(target)));
    }
}

/// Shared axes of several chains: fixed and named, in tiles and in plain loops, of nested loops,
/// and beside a short one.
const LONG: [&str; 3] = [
    "input a: f32[13, n]; input b: f32[n, 70]; input c: f32[13, 40]; input d: f32[40, 70]
     output y = a @ b + c @ d; output z = a[0] @ a[1]; output w = a @ b[:, 0]",
    "input a: f64[3, 7, 1500]; input b: f64[4500, 9]; input h: f16[2049, 5]; input i: i32[5, 1100]
     output y = a.swapaxes(0, 1).reshape(7, 4500) @ b; output z = h.T @ h; output w = i @ i.T",
    "input a: f32[2, n]; input b: f32[n, 33]
     output y = softmax(a @ b); output z = concat([a, -a], axis=1) @ concat([b, b])[:, 0]",
];

#[test]
fn long_shared_axes_equal_the_interpreter() {
    for ((text, n), seed) in LONG.into_iter().zip([11_300, 0, 3072]).zip(1..) {
        let graph = Graph::parse(text).unwrap();
        TARGETS.into_iter().for_each(|target| check(&graph, n, &options(target)));
        check(&graph, n, &options(Target::Cpu).scramble(seed));
        check(&graph, n, &small_gpu(seed + 2));
    }
}

/// Few results, so that the chains are shared out: whole and ragged, batched, and of integers.
const SPLIT: [&str; 2] = [
    "input a: f32[n]; input b: f32[n]; input x: f64[n, 5]
     output y = a @ b; output z = x.T @ x; output w = i32(a * 9) @ i32(x * 9)",
    "input a: f32[2, 3, 32768]; input b: f32[32768]; input c: f16[n]; output y = a @ b; output z = c @ c",
];

#[test]
fn split_shared_axes_equal_the_interpreter() {
    for (text, n) in [(SPLIT[0], 8193), (SPLIT[0], 70_656), (SPLIT[1], 9217)] {
        let graph = Graph::parse(text).unwrap();
        for target in TARGETS {
            let flow = Plan::stage("flow", &graph, &[("n", n)], None, &options(target)).unwrap();
            assert!(flow.contains("sum_pairs"), "{flow}");
            check(&graph, n, &options(target));
        }
    }
}

/// Vectors run across rows that lie along the shared axis, or across a batch of tiny matrices.
#[test]
fn products_without_tiles_equal_the_interpreter() {
    let texts = [
        "input a: f32[n, 2100]; input h: f16[n, 333]; input x: f32[2100]
         output y = relu(a @ x); output z = f32(h) @ x[:333]; output w = a[:, None] @ a[:, :, None]",
        "input a: f32[n, 3, 3]; input b: f64[n, 4, 2]; output y = a @ a.mT; output z = b.mT @ b",
    ];
    for graph in texts.map(|text| Graph::parse(text).unwrap()) {
        assert!(!plan(&graph, Target::Cpu).source().contains("multiply_"), "{graph}");
        check(&graph, 301, &options(Target::Cpu));
    }
}

/// The widths of registers differ in how many columns one row takes, in how many rows of a matrix
/// they follow, and in their shuffles.
#[test]
fn products_with_a_vector_equal_the_interpreter_at_each_width() {
    let text = "input x: f32[n]; input a: f32[n, 333]; input b: f32[n, 512]; input d: f64[n, 201]
        output y = x @ a; output z = stack([x, -x]) @ b
        output u = a @ a[0]; output v = b @ b[0]; output w = d @ d[0]";
    let graph = Graph::parse(text).unwrap();
    for lanes in [4, 8, 16] {
        check(&graph, 1101, &options(Target::Cpu).knobs(&format!("lanes={lanes}")));
    }
}

#[test]
fn a_long_product_is_about_as_accurate_as_a_sum() {
    let text = "ones_ = ones([20_000_000]); tenths = full([3, 1_000_000], 0.1)
        output y = ones_ @ ones_; output z = tenths @ tenths.T";
    let out = run(&Graph::parse(text).unwrap(), &options(Target::Cpu), Inputs::new()).unwrap();
    assert_eq!(out["y"].as_slice::<f32>().unwrap(), [2e7]);
    for total in out["z"].as_slice::<f32>().unwrap() {
        assert!((total - 1e4).abs() < 0.2, "{total}");
    }
}

/// The index is the same for a whole tile, and both operands use it.
#[test]
fn gathered_products_equal_the_interpreter() {
    let inputs = "input x: f32[5, n, 24]; input w: f32[5, 24, 40]; input u: u8[3]; i = u % 5";
    let outputs = [
        "output y = (x @ w)[i[0]]",
        "output y = (x @ w)[i]",
        "output y = (broadcast_to(x[:, :1, :1], [5, n, 24]) @ w)[i]",
    ];
    for text in outputs {
        let graph = Graph::parse(&format!("{inputs}; {text}")).unwrap();
        TARGETS.into_iter().for_each(|target| check(&graph, 37, &options(target)));
    }
}

/// With optimisation, PoCL 3.1 loses the conditions of this tile's stores at a barrier.
#[test]
fn a_ragged_tile_of_a_small_group_is_stored_whole() {
    let text = r#"input a: i8[n, 5]; input b: i8[1, 15, 37]; t = pad(a, [[0, 0], [16, 16]], "edge")
        output y = t + 3; u = reshape(t, [n, 1, 37]); output z = (b @ (u - u).mT).mT"#;
    check(&Graph::parse(text).unwrap(), 128, &options(Target::Gpu).limits(256, 32768, 1024, 24));
}

#[test]
fn a_very_wide_product_equals_the_interpreter() {
    let text = "input a: f32[n, 3]; input b: f32[3, 9001]; output y = a @ b";
    check(&Graph::parse(text).unwrap(), 2, &options(Target::Cpu));
}

#[test]
fn other_tilings_equal_the_interpreter() {
    for (text, seed) in LAYOUTS.into_iter().zip(0..) {
        let graph = Graph::parse(text).unwrap();
        check(&graph, 29, &options(Target::Cpu).scramble(seed));
        check(&graph, 29, &small_gpu(seed + 1));
    }
}

/// Three projections of one input by constant weights, each with a bias.
fn projections(widths: [usize; 3]) -> Graph {
    let g = Builder::new();
    let x = g.input("x", DType::F32, ("n", 72));
    for ((name, width), seed) in ["q", "k", "v"].into_iter().zip(widths).zip(0..) {
        let array = |shape: &[usize]| g.array(tensor(DType::F32, shape, Mix::Ordinary, seed));
        let weights =
            if seed == 1 { array(&[width, 72]).swapaxes(0, 1) } else { array(&[72, width]) };
        g.output(name, x.matmul(weights) + array(&[width]));
    }
    g.finish().unwrap()
}

fn plan(graph: &Graph, target: Target) -> Plan {
    Plan::new(graph, &[("n", 300)], None, &options(target)).unwrap()
}

#[test]
fn products_that_share_an_input_are_one_launch() {
    for widths in [[150; 3], [256, 64, 64], [20, 150, 33]] {
        let graph = projections(widths);
        for target in TARGETS {
            assert_eq!(plan(&graph, target).launches(), 1, "{widths:?}, {target:?}");
            check(&graph, 300, &options(target));
        }
    }
}

#[test]
fn a_matrix_with_a_vector_on_each_side_keeps_every_core_busy() {
    for rows in [4000, 5000] {
        let text = format!(
            "input a: f64[{rows}, 4000]; input p: f64[4000]; input r: f64[{rows}]
             output u = r @ a; output v = a @ p"
        );
        let options = options(Target::Cpu).cores(2);
        let plan = Plan::new(&Graph::parse(&text).unwrap(), &[], None, &options).unwrap();
        let report = plan.explain().to_string();
        assert!(plan.launches() == 2 && !report.contains("one work-item"), "{report}");
    }
}

#[test]
fn a_gpu_reads_a_matrix_beside_a_vector_along_its_rows() {
    let text = "input a: f32[n, 2100]; input h: f16[70, n]; input i: i32[n, 40]
        output y = relu(a @ a[0]); output z = h @ h[1]; output w = i[2] @ i.T";
    let graph = Graph::parse(text).unwrap();
    let report: Value =
        serde_json::from_str(&plan(&graph, Target::Gpu).explain().to_json()).unwrap();
    for kernel in report["kernels"].as_array().unwrap() {
        let is_product = kernel["patterns"].as_array().unwrap().contains(&"matrix product".into());
        assert!(!is_product || kernel["coalescing"].as_f64().unwrap() > 0.7, "{kernel}");
    }
    [options(Target::Gpu), small_gpu(1)].iter().for_each(|options| check(&graph, 301, options));
}

#[test]
fn constant_weights_are_packed_ahead() {
    let plan = plan(&projections([150; 3]), Target::Cpu);
    let report: Value = serde_json::from_str(&plan.explain().to_json()).unwrap();
    let reads = report["kernels"][0]["reads"].as_array().unwrap();
    let is_packed = |read: &&Value| read["name"].as_str().unwrap().starts_with("packed array");
    let packed = reads.iter().filter(is_packed).map(|read| (&read["shape"], &read["bytes"]));
    let matrix = (&serde_json::json!([72, 150]), &serde_json::json!(10 * 72 * 16 * 4));
    assert_eq!(packed.collect::<Vec<_>>(), [matrix; 3]);
    assert!(!plan.source().contains("_private_6_"), "a panel is copied:\n{}", plan.source());
}

#[test]
fn a_product_takes_its_end_and_on_a_cpu_the_norm_after_it() {
    let text = "input x: f32[n, 64]; input w: f32[64, 64]; input b: f32[64]
        h = gelu(x @ w + b); output y = layer_norm(h @ w + b + x)";
    for (target, expected) in [(Target::Cpu, &[3][..]), (Target::Gpu, &[3, 4, 1])] {
        let plan = plan(&Graph::parse(text).unwrap(), target);
        let report: Value = serde_json::from_str(&plan.explain().to_json()).unwrap();
        let kernels = report["kernels"].as_array().unwrap();
        let reads = |kernel: &Value| kernel["reads"].as_array().unwrap().len();
        assert_eq!(kernels.iter().map(reads).collect::<Vec<_>>(), expected, "{target:?}");
        assert_eq!(plan.source().matches("    multiply_f32").count(), 2, "{target:?}");
    }
    check(&Graph::parse(text).unwrap(), 300, &options(Target::Cpu));
}

#[test]
fn a_deep_model_fuses_as_a_shallow_one_does() {
    let launches = |layers: usize| {
        let layer =
            |i| format!("input a{i}: f32[576, 576]; x = x + silu(rms_norm(x) @ a{i}) @ a{i}\n");
        let text = format!(
            "input x: f32[32, 576]\n{}output y = x",
            String::from_iter((0..layers).map(layer))
        );
        Plan::new(&Graph::parse(&text).unwrap(), &[], None, &options(Target::Cpu))
            .unwrap()
            .launches()
    };
    assert!(launches(160) <= 17 * launches(10), "{} against {}", launches(160), launches(10));
}
