//! Sizes that the data gives, in the interpreter. The expected values are NumPy's.

mod common;

use common::{show, table};
use kfuse_ir::{Builder, DType, Graph, Inputs, Tensor, interpret, phases};

const GRID: &str = "x = arange(12).reshape(2, 3, 2)";

#[test]
fn masks_choose_what_numpy_does() {
    table(
        "y = flatnonzero(asarray([0.0, -0.0, nan, 2.0])); y => i64[2] 2 3
         flatnonzero(arange(n) > 9) => i64[0]
         flatnonzero(arange(0)) => i64[0]
         flatnonzero(asarray(3)) => i64[1] 0
         nonzero(x % 5 == 0) => i64[3, 3] 0 0 1 0 2 2 0 1 0
         argwhere(x % 5 == 0) => i64[3, 3] 0 0 0 0 2 1 1 2 0
         argwhere(asarray(1)) => i64[1, 0]
         argwhere(arange(2 * n).reshape(2, n) > 7) => i64[2, 2] 1 3 1 4
         compress([0, 1], x, axis=1) => i64[2, 1, 2] 2 3 8 9
         compress([true, false, true], x) => i64[2] 0 2
         x[x > 8] => i64[3] 9 10 11
         x[x[..., 0] > 6] => i64[2, 2] 8 9 10 11
         x[:, x[0] < 2] => i64[2, 2] 0 1 6 7
         x[..., [false, true]] => i64[2, 3, 1] 1 3 5 7 9 11
         x[1, [true, false, true], None] => i64[2, 1, 2] 6 7 10 11
         x[asarray(false)] => i64[0, 2, 3, 2]
         x[[true, true], :, 1] => i64[2, 3] 1 3 5 7 9 11
         m = x[..., 0] > 6; x[m, flatnonzero(m) % 2] => i64[2] 8 11
         reshape(x[x > 7], [2, 2]) => i64[2, 2] 8 9 10 11
         x[x[..., 0] > 2] = [0, -1]; x[0] => i64[3, 2] 0 1 2 3 0 -1
         x[x % 5 == 1] = [7, 8, 9]; x[1] => i64[3, 2] 8 7 8 9 10 9
         x[x > 9] *= 2; x[1, 2] => i64[2] 20 22
         m = x > 9; x[m] + (x * x)[m] => i64[2] 110 132
         z = x[x > 3]; z[z % 3 == 0] => i64[2] 6 9
         mean(f32(x)[x > 9]) => f32[] 10.5
         size k = u8(max(x) - 8); arange(k) + k => i64[3] 3 4 5
         size k = sum(x > 9); x[x > 9] + arange(k) => i64[2] 10 12
         z = x[x > 9]; size k = sum(x > 9); z + arange(k) => i64[2] 10 12
         size k = n - 3; arange(k) => i64[2] 0 1
         asarray(x[x > 4][:3].size) => i64[] 3",
        |line| show(&format!("{GRID}; {line}")),
    );
}

#[test]
fn faults_name_their_cause() {
    table(
        "y = x[x[0] > 0] => the mask bool[3] does not match [n], from axis 0 of `x` (i32[n, 3])
         y = compress(x, x) => the mask of compress must be a vector, not `x` (i32[n, 3])
         y = nonzero(sum(x)) => nonzero needs an axis, which i64[] lacks
         size k = x; y = x => a size must be an integer scalar, not `x` (i32[n, 3])
         size k = 1.5; y = x => expected an integer scalar, found 1.5
         size k = sum(x); input z: f32[k]; y = z => size `k` is found from the data, so a call or an input's shape cannot give it
         size k = -sum(x); y = arange(k) => the data makes size `k` -21, and it must be from 0 to 2^31 - 1
         y = max(x[x > 6]) => with n = 2, found1 = 0, max in `y` has no value for an empty axis
         y = asarray(x[x > 4][:3].size) => with n = 2, found1 = 2, a slice whose shape is used reads index 2 of an axis of length 2
         x[x > 4] = [1, 2, 3]; y = x => with n = 2, found1 = 2, reshape in `x` cannot make [3] into [found1]
         y = compress([0, 0, 1], x, 0) => take in `y`: index 2 is out of range for an axis of length 2",
        |line| {
            let x = Tensor::new(&[2, 3], &[1, 2, 3, 4, 5, 6]).unwrap();
            let graph = Graph::parse(&format!("input x: i32[n, 3]; {line}; output y"));
            let outputs = graph.and_then(|graph| interpret(&graph, [("x", &x)]));
            outputs.expect_err(line).message().to_owned()
        },
    );
}

#[test]
fn a_call_cannot_give_a_found_size() {
    let graph = Graph::parse("size k = sum(arange(3)); output y = arange(k)").unwrap();
    assert!(graph.sizes().is_empty() && graph.found_sizes().eq(["k"]));
    let error = interpret(&graph, Inputs::new().size("k", 3)).unwrap_err();
    assert_eq!(error.message(), "size `k` is found from the data, and cannot be given");
}

#[test]
fn dead_sizes_go_and_made_up_names_clash_with_nothing() {
    let g = Builder::new();
    let x = g.input("x", DType::F32, ["found1"]);
    x.at([x.less(0)]);
    let kept = x.at([x.greater(0)]);
    g.output(&kept.shape()[0].to_string(), kept);
    let graph = g.finish().unwrap();
    assert_eq!(graph.sizes(), ["found1"]);
    assert_eq!(graph.found_sizes().len(), 1);
    assert_eq!(Graph::parse(&graph.to_string()).as_ref(), Ok(&graph));
    let outputs = interpret(&graph, [("x", &Tensor::new(&[2], &[-1f32, 1.0]).unwrap())]).unwrap();
    assert_eq!(outputs.iter().next().unwrap().1.shape(), [1]);
}

#[test]
fn a_phase_reads_what_is_dear_and_repeats_the_rest() {
    table(
        "e = exp(x); m = e > 2; y = e[m] => x | x m
         m = x > 0; p = x < 0; y = concat([x[m], x[p]]) => x | x p m
         s = sort(x); m = s > 0; y = s[m] => x | s m
         top = sort(x)[:3]; m = top > 0; y = top[m] => x | top m
         m = x > 0; a = x[m]; p = a > 1; y = a[p] => x | x m | a p
         size k = sum(i64(x)); y = arange(k) * k => x | nothing",
        |line| {
            let graph = Graph::parse(&format!("input x: f32[n]; {line}; output y")).unwrap();
            let reads = |phase: &phases::Phase| match phase.graph.inputs() {
                [] => "nothing".to_owned(),
                ports => Vec::from_iter(ports.iter().map(|port| port.name())).join(" "),
            };
            Vec::from_iter(phases::split(&graph, &[]).iter().map(reads)).join(" | ")
        },
    );
}
