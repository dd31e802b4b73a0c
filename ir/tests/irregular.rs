//! Scatters, sorts, searches and what is composed of them, with NumPy's results written out.
//! `python/tests/test_irregular.py` compares many more with NumPy itself.

mod common;

use common::{show, table};
use kfuse_ir::{Graph, Inputs, interpret};

/// Why an expression, which may follow statements and use `n`, of 5, is refused or fails.
fn fault(text: &str) -> String {
    let (before, expression) = text.rsplit_once(';').unwrap_or(("", text));
    let graph = Graph::parse(&format!("size n; {before}; output y = {expression}"));
    let error = graph.and_then(|graph| interpret(&graph, Inputs::new().size("n", 5))).err();
    error.expect(text).message().to_owned()
}

#[test]
fn subscripts_hold_several_tensors() {
    table(
        "x = arange(12).reshape(3, 4); x[[0, -1], [1, -2]] => i64[2] 1 10
         x = arange(12).reshape(3, 4); x[[[0], [2]], [1, 3]] => i64[2, 2] 1 3 9 11
         x = arange(12).reshape(2, 3, 2); x[1, :, [0, 1]] => i64[2, 3] 6 8 10 7 9 11
         x = arange(12).reshape(2, 3, 2); x[:, [0, 2], [1, 0]] => i64[2, 2] 1 4 7 10
         x = arange(n); x[[0, 3, 0]] = [7, 8, 9]; x => i64[5] 9 1 2 8 4
         x = arange(n); x[[0, 3, 0]] += 10; x => i64[5] 10 1 2 13 4
         x = zeros([2, 3], i8); x[[0, -1], [-1, 0]] = [1, 2]; x => i8[2, 3] 0 0 1 2 0 0
         x = zeros([2, 3], i8); x[[1], 1:] = 5; x => i8[2, 3] 0 0 0 0 5 5
         x = zeros([2, 2, 2], i8); x[[1], :, [0]] = [[3, 4]]; x => i8[2, 2, 2] 0 0 0 0 3 0 4 0
         scatter(zeros([2, 2]), ([0, 0, 1], [1, 1, 0]), 1, combine=\"add\") => f32[2, 2] 0.0 2.0 1.0 0.0",
        show,
    );
}

#[test]
fn top_k_gives_values_and_positions() {
    table(
        "v, i = top_k([1, 5, nan, 5], 3); v => f32[3] nan 5.0 5.0
         v, i = top_k([1, 5, nan, 5], 3); i => i64[3] 2 1 3
         top_k([[3, 1], [1, 1]], 1, axis=0, largest=false)[1] => i64[1, 2] 1 0
         top_k(arange(n), 2)[0] => i64[2] 4 3
         top_k([1, 2], 0)[0] => i64[0]",
        show,
    );
}

#[test]
fn scatters_take_their_contributions_in_order() {
    table(
        r#"scatter(zeros(3), [0, -1, 0], [1, 2, 3]) => f32[3] 3.0 0.0 2.0
         scatter(zeros(1), [0, 0, 0], [1e8, 1, -1e8], combine="add") => f32[1] 0.0
         scatter(zeros(1), [0, 0, 0], [1e8, -1e8, 1], combine="add") => f32[1] 1.0
         scatter(f16([2048]), [0, 0], 1, combine="add") => f16[1] 2048.0
         scatter(i8([100, 1]), [[0], [0]], 2, combine="multiply") => i8[2] -112 1
         scatter([1.0, 1], [0, 0, 1], [nan, 0, -2], combine="min") => f32[2] nan -2.0
         scatter([false, false], [1, 1], [true, false], combine="add") => bool[2] false true
         scatter(zeros([2, 2], u8), [1, 1], [[1, 2], [3, 4]], 1, "max") => u8[2, 2] 0 2 0 4
         scatter(arange(n), arange(0), 7) => i64[5] 0 1 2 3 4
         scatter_along_axis(zeros([2, 2], u8), [[0, 0], [1, 0]], [5, 6], combine="add") => u8[2, 2] 11 0 6 5
         put_along_axis(zeros([2, 2], u8), [[1, 0]], 9, axis=0) => u8[2, 2] 0 9 9 0
         reduceat(arange(n), [0, 3, 3, 1]) => i64[4] 3 3 3 10
         reduceat([[1, 5, 2]], [0, 2], 1, "max") => i64[1, 2] 5 2
         x = arange(n); x[x > 2] *= x[x > 2] - 1; x => i64[5] 0 1 2 6 12
         x = arange(6).reshape(2, 3); x[:, x[0] > 0] = [[7], [8]]; x => i64[2, 3] 0 7 7 3 8 8
         x = arange(n); x[x > 2] = flip(x[x > 2]); x => i64[5] 0 1 2 4 3
         repeat([7, 8, 9], [2, 0, 1]) => i64[3] 7 7 9"#,
        show,
    );
}

#[test]
fn sorts_and_searches_have_numpys_order() {
    table(
        r#"sort([nan, 0.0, -inf, -0.0, 1]) => f32[5] -inf 0.0 -0.0 1.0 nan
         argsort([1, nan, 1, 2, nan], descending=true) => i64[5] 1 4 3 0 2
         sort([[true, false], [false, true]], axis=0) => bool[2, 2] false false true true
         argsort(zeros([0, 2])) => i64[0, 2]
         partition([3, 1, 2], -1)[-1] => i64[] 3
         argpartition([3, 1, 2], [0, 1]) => i64[3] 1 2 0
         searchsorted([0, 1, 1, nan], [1, nan, -0.0, inf]) => i64[4] 1 3 0 3
         searchsorted([0, 1, 1, nan], [1, nan, -0.0], side="right") => i64[3] 3 4 1
         cumulative_max([1, 0, nan, 5]) => f32[4] 1.0 1.0 nan nan
         cumulative_min(u8([[2, 3], [4, 1]]), axis=0) => u8[2, 2] 2 3 2 1
         isin([1, nan, -0.0], [nan, 0]) => bool[3] false false true
         isin([4, 5], arange(n), invert=true) => bool[2] false true
         digitize(arange(n), [3.5, 2, 1]) => i64[5] 3 2 1 1 0
         interp([-1, 0.5, 1, 9], [0, 1, 3], [2, 4, 0], left=7) => f32[4] 7.0 3.0 4.0 0.0
         interp([-0.5], [0, 1], [2, 4], period=2) => f32[1] 3.0
         unique([2, nan, 1, 2, nan]) => f32[3] 1.0 2.0 nan
         unique([nan, nan], equal_nan=false) => f32[2] nan nan
         u, i, j, c = unique([5, 3, 5], true, true, true); concat([u, i, j, c]) => i64[9] 3 5 1 0 1 0 1 1 2
         unique([[1, 2, 0], [1, 1, 9], [1, 2, 0]], axis=0) => i64[2, 3] 1 1 9 1 2 0"#,
        show,
    );
}

#[test]
fn histograms_and_quantiles() {
    table(
        r#"bincount([1, 3, 1]) => i64[4] 0 2 0 1
         bincount([1, 1], [0.5, 2], minlength=3) => f64[3] 0.0 2.5 0.0
         bincount([1], length=n) => i64[5] 0 1 0 0 0
         histogram([0, 1, 2, 4, 5, nan], 2, (0, 4))[0] => i64[2] 2 2
         histogram(arange(n), 2)[1] => f64[3] 0.0 2.0 4.0
         histogram(f32(arange(n)), n, weights=i8(arange(n)))[0] => i8[5] 0 1 2 3 4
         histogram(arange(n), [0, 1, 3], density=true)[0] => f64[2] 0.25 0.375
         median([[1, 4], [2, 8]], axis=1) => f64[2] 2.5 5.0
         median(f16(arange(n))) => f16[] 2.0
         median(f32(arange(n - 5))) => f32[] nan
         median([1, nan, 2]) => f32[] nan
         nanmedian([[1, nan, 2], [nan, nan, nan]], axis=1, keepdims=true) => f32[2, 1] 1.5 nan
         quantile([[1.0, 3], [5, 9]], [0, 0.25], axis=1) => f32[2, 2] 1.0 5.0 1.5 6.0
         percentile(arange(n), 30, method="higher") => i64[] 2
         nanpercentile([4, nan, 0], f64(25)) => f64[] 1.0"#,
        show,
    );
}

#[test]
fn faults_name_their_cause() {
    table(
        r#"top_k([1, 2], 3)[0] => top_k cannot take 3 elements from axis 0 of i64[2]
         a, b, c = top_k([1, 2], 1); a => expected 3 values, found 2
         a, b = arange(2); a => expected 2 values, found the tensor i64[2]
         x = zeros([2, 3]); x[[0], [3]] = 1; x => take in `x`: index 3 is out of range for an axis of length 3
         x = zeros([2, 3]); x[[0, 1], [0, 1, 2]] => subscripts: the shapes of i64[2] and i64[3] do not broadcast
         scatter(zeros(n), [-6], 1) => scatter in `y`: index -6 is out of range for an axis of length 5
         scatter(zeros(2), [0.5], 1) => the index of scatter takes integers, not f32[1]; convert it with astype(..., i32)
         scatter(zeros(2), [0], [1, 2]) => scatter: f32[2] does not broadcast to [1], which i64[1] chooses on axis 0 of f32[2]
         scatter(zeros(2), [0], f64(1)) => scatter: f32[2] cannot hold f64; convert the values, with astype(..., f32)
         scatter(zeros(2), [0], 1, combine="sum") => scatter, argument `combine`: expected one of "set", "add", "multiply", "min", "max", found "sum"
         scatter_along_axis(zeros([2, 2]), [0], 1) => scatter_along_axis: i64[1] must have the rank of f32[2, 2], and it and f32[] must broadcast to that on every axis but 1
         sort(1) => sort: i64[] has no axis -1
         sort(zeros(2 ** 31, u8)) => sort has an axis of length 2147483648, and the limit is 2^31 - 1
         argsort(zeros(n * 2 ** 29, u8)) => with n = 5, argsort in `y` has an axis of length 2684354560, and the limit is 2^31 - 1
         partition([1, 2], 2) => index 2 is out of range for axis 0 of i64[2]
         searchsorted(zeros([2, 2]), 1) => searchsorted needs a vector, not f32[2, 2]
         unique(zeros([2, n]), axis=0) => unique along axis 0 needs fixed lengths on the other axes of f32[2, n]
         bincount([0, -1]) => in `y`: bincount takes no negative number
         bincount([0, -1], length=2) => in `y`: bincount takes no negative number
         bincount([0, 2], length=2) => scatter in `y`: index 2 is out of range for an axis of length 2
         bincount([0], [1, 2]) => bincount: the weights f64[2] do not have the shape [1]
         histogram([1, inf])[0] => in `y`: the range of a histogram must be finite, and must not fall
         histogram([1], 2, (1, 0))[0] => the range of a histogram must be finite, and must not fall
         histogram([1], 0)[0] => a histogram needs at least one bin
         histogram([1], n - 5)[0] => in `y`: a histogram needs at least one bin
         histogram(f16([1]), 4000, (1, 2))[0] => in `y`: a histogram has too many bins for its range
         histogram([1], [2, 1])[0] => in `y`: the edges of a histogram must not fall
         digitize([1], [0, 2, 1]) => in `y`: the bins of digitize must all rise or all fall
         interp([1], [0, 1], [0]) => interp needs two vectors of one length, which is not 0, and has f32[2] and f32[1]
         quantile([1.0], 2) => a quantile must be from 0 to 1, and a percentile from 0 to 100
         quantile([1.0], f32(nan)) => in `y`: a quantile must be from 0 to 1, and a percentile from 0 to 100
         quantile(zeros(0), 0.5) => quantile has no value for an empty axis
         repeat([1, 2], [1, -1]) => in `y`: repeat takes no negative count
         reduceat([1, 2], [-1]) => in `y`: reduceat takes no negative index"#,
        fault,
    );
}
