//! Convolutions reach the tiles of products, and keep their channels last between layers.

use kfuse::{Builder, ConvOptions, DType, Graph, Plan, PoolOptions, Target, Value};
use kfuse_ir::generate::{Mix, tensor};

use crate::common::{TARGETS, check, options, small_gpu};

/// A stem, a pool, a residual block with a stride and a long shared axis, and a global mean.
fn network() -> Graph {
    let g = Builder::new();
    let array =
        |shape: &[usize]| g.array(tensor(DType::F32, shape, Mix::Ordinary, shape[0] as u64));
    let padding = |width: usize| vec![[width.into(), width.into()]];
    let layer = |x, [out, channels, side]: [usize; 3], stride| {
        let options =
            ConvOptions { stride: vec![stride], padding: padding(side / 2), ..Default::default() };
        Value::conv(x, array(&[out, channels, side, side]), &options) + array(&[out, 1, 1])
    };
    let x = g.input("x", DType::F32, ("n", 3, 30, 26));
    let pool = PoolOptions { stride: vec![2], padding: padding(1), ..Default::default() };
    let x = layer(x, [128, 3, 5], 2).relu().max_pool([3], &pool);
    let y = layer(layer(x, [40, 128, 3], 2).relu(), [40, 40, 3], 1) + layer(x, [40, 128, 1], 2);
    g.output("y", y.relu().mean([2, 3]));
    g.finish().unwrap()
}

#[test]
fn a_network_equals_the_interpreter() {
    let graph = network();
    TARGETS.into_iter().for_each(|target| check(&graph, 3, &options(target)));
    check(&graph, 2, &options(Target::Cpu).scramble(1));
    check(&graph, 2, &small_gpu(3));
}

#[test]
fn layers_store_only_their_results_and_keep_channels_last() {
    let plan = Plan::new(&network(), &[("n", 2)], None, &options(Target::Cpu)).unwrap();
    let report: serde_json::Value = serde_json::from_str(&plan.explain().to_json()).unwrap();
    let kernels = report["kernels"].as_array().unwrap().iter();
    let shapes = Vec::from_iter(kernels.map(|kernel| kernel["writes"][0]["shape"].to_string()));
    let expected =
        ["[2,34,30,3]", "[2,15,13,128]", "[2,8,7,128,1,1]", "[2,4,4,40]", "[2,4,4,40]", "[2,40]"];
    assert_eq!(shapes, expected);
    assert!(!plan.source().contains(" chain_"), "a convolution has no tiles");
}

#[test]
fn other_convolutions_equal_the_interpreter() {
    let texts = [
        "input x: f32[2, 24, n, n]; input w: f32[24, 1, 3, 3]; input g: f32[48, 12, 3, 1]
         output y = conv(relu(conv(x, w, padding=1, groups=24)), g, groups=2, dilation=2)",
        "input x: f32[1, 20, n]; input w: f32[20, 33, 4]; input v: f32[17, 33, 5]
         u = conv_transpose(x, w, stride=2); output y = conv(u - mean(u, axis=2, keepdims=true), v)",
    ];
    for graph in texts.map(|text| Graph::parse(text).unwrap()) {
        TARGETS.into_iter().for_each(|target| check(&graph, 21, &options(target)));
    }
}
