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
fn faults_name_their_cause() {
    table(
        "top_k([1, 2], 3)[0] => top_k cannot take 3 elements from axis 0 of i64[2]
         a, b, c = top_k([1, 2], 1); a => expected 3 values, found 2
         x = zeros([2, 3]); x[[0], [3]] = 1; x => take in `x`: index 3 is out of range for an axis of length 3",
        fault,
    );
}
