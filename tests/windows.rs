//! Windows, convolutions and pools equal the interpreter on a device, and run in batches.

mod common;

use common::{TARGETS, check, options};
use kfuse::Graph;

const LAYERS: [&str; 5] = [
    "input x: f32[n + 9, 5]; input k: f32[n]
     output y = sliding_window_view(x, n, axis=0, step=2) @ k
     output z = sliding_window_view(x, [3, 2], dilation=[2, 3])",
    "input x: f32[2, 3, n, 11]; input a: f32[20, 3, 3, 3]; input b: f32[7, 20, 1, 1]
     h = max_pool(relu(conv(x, a, padding=1)), 3, stride=2, padding=1, ceil_mode=true)
     output y = conv(h, b, stride=2)",
    "input x: f32[n, 6, 17]; input a: f32[12, 1, 4]; input b: f32[9, 4, 2]
     h = conv(x, a, groups=6, padding=[[3, 0]])
     output y = avg_pool(conv(h, b, groups=3, dilation=2), 3, padding=1, count_include_pad=false)",
    "input x: f32[1, 4, n, 5]; input w: f32[4, 3, 3, 4]
     output y = conv_transpose(x, w, stride=2, padding=1, output_padding=[1, 0], groups=2)",
    "input x: i32[2, 4, 5, n]; input w: i32[3, 2, 2, 3, 2]; output y = conv(x, w, stride=[1, 2, 3])",
];

#[test]
fn layers_equal_the_interpreter() {
    for text in LAYERS {
        let graph = Graph::parse(text).unwrap();
        TARGETS.into_iter().for_each(|target| check(&graph, 10, &options(target)));
    }
}
