//! Scatters, and the operators whose results' lengths the data gives.

use crate::common::{self, TARGETS};
use crate::models::{named, open, show, table, views};

#[test]
fn scatters_take_their_updates_in_order() {
    table(
        "opset 9; r = Scatter x y z | [1.0, 2, 3] | [-1, 0, 2] | [7.0, 8, 9] => f32[3] 8.0 2.0 9.0
         r = ScatterElements x y z axis=1 | zeros([2, 3], i64) | [[2, 0]] | [[5, 6]] => i64[2, 3] 6 0 5 0 0 0
         r = ScatterElements x y z reduction=add | [0.0] | [0, 0, 0] | [1e8, 1, -1e8] => f32[1] 0.0
         r = ScatterElements x y z reduction=max | [1.0, 1] | i32([0, 0]) | [nan, 2] => f32[2] nan 1.0
         r = ScatterElements x y z reduction=add | [false, true] | [0, 1] | [true, true] => bool[2] true true
         r = ScatterElements x y z reduction=mean | [-1, 2 ** 63 - 1, 5] | [0, 1] | [-2, 2 ** 63 - 3] => i64[3] -2 9223372036854775806 5
         r = ScatterElements x y z reduction=mean | [3e38, -0.0] | [0] | [3e38] => f32[2] 3e38 -0.0
         r = ScatterElements x y z | [1] | zeros([0], i64) | zeros([0], i64) => i64[1] 1
         r = ScatterND x y z reduction=mul | ones([2, 2]) | [[1, -1], [1, 1]] | [2.0, 3] => f32[2, 2] 1.0 1.0 1.0 6.0
         r = ScatterND x y z | zeros([2, 2]) | [1] | [2.0, 3] => f32[2, 2] 0.0 0.0 2.0 3.0
         r = ScatterElements x y z | [1] | [1] | [1] => scatter in `r`: index 1 is out of range for an axis of length 1
         r = ScatterND x y z | zeros([2, 2]) | [[0, 2]] | [1.0] => take in `r`: index 2 is out of range for an axis of length 2
         r = ScatterND x y z | zeros([2]) | [[0, 0]] | [1.0] => ScatterND node `r`: `y` (i64[1, 2]) cannot index `x` (f32[2])
         r = ScatterElements x y z | [1] | [0] | [1, 2] => ScatterElements node `r`: `z` (i64[2]) must have the shape [1]
         opset 24; r = TensorScatter x y z axis=1 mode=circular | zeros([1, 3]) | [[1.0, 2]] | [5] => f32[1, 3] 2.0 0.0 1.0
         r = MaxUnpool x y kernel_shape=[2] strides=[2] | [[[5.0, 6]]] | [[[1, 2]]] => f32[1, 1, 4] 0.0 5.0 6.0 0.0
         r = Col2Im x [3] [2] | [[[1.0, 2], [10, 20]]] => f32[1, 1, 3] 1.0 12.0 20.0",
    );
}

#[test]
fn the_data_gives_lengths() {
    table(
        "opset 9; a,b = TopK x k=2 | [1, 3, 3] => i64[2] 3 3, i64[2] 1 2
         a,b = TopK x y largest=0 | [nan, 0, -0.0] | [2] => f32[2] 0.0 -0.0, i64[2] 1 2
         k = ReduceSum y; a,b = TopK x k | [1, 3, 2] | [0, 0] => i64[0], i64[0]
         r = NonZero x | [[0, nan], [-0.0, 2]] => i64[2, 2] 0 1 1 1
         r = NonZero x | asarray(true) => i64[0, 1]
         p = NonZero x; r = Shape p | [1, 0, 1] => i64[2] 1 2
         r = Compress x y axis=1 | [[1, 2, 3], [4, 5, 6]] | [false, true] => i64[2, 1] 2 5
         a,b,c,d = Unique x | [nan, 0, -0.0, nan, -1] => f32[3] -1.0 0.0 nan, i64[3] 4 1 0, i64[5] 2 1 1 2 0, i64[3] 1 2 2
         a,b,c,d = Unique x axis=0 | [[1, 2, 3], [1, 2, 0], [0, 9, 9], [1, 2, 3]] => i64[3, 3] 0 9 9 1 2 0 1 2 3, i64[3] 2 1 0, i64[4] 2 1 0 2, i64[3] 1 1 2
         a,b,c,d = Unique x sorted=0 | [5, 1, 5, 3] => i64[3] 5 1 3, i64[3] 0 1 3, i64[4] 0 1 0 2, i64[3] 2 1 1
         a,b,c,d = Unique x | zeros([0]) => f32[0], i64[0], i64[0], i64[0]
         a,b = TopK x [4] | [1, 2] => TopK node `a`: top_k cannot take 4 elements from axis 0 of `x` (i64[2])
         p = NonZero x; r = Squeeze p | [1, 1] => Squeeze node `r`: a shape or an axis depends on a length that the data gives, which is unsupported",
    );
}

/// What PyTorch exports for `x[mask] *= 2`, followed by a top-k and a count of the values.
#[test]
fn one_program_serves_every_mask_on_a_device() {
    let model = open(
        "input x f32 n; output top; output values; output counts
         mask = Less x 3.0; columns = NonZero mask; rows = Transpose columns
         chosen = GatherND x rows; doubled = Add chosen chosen; y = ScatterND x rows doubled
         top,places = TopK y [2]; values,first,inverse,counts = Unique y",
    );
    let graph = model.graph().unwrap();
    for target in TARGETS {
        let program =
            kfuse::Program::new(&graph, common::device(), &common::options(target)).unwrap();
        for (x, expected) in [
            ("[2.0, 4, 1, 5]", "f32[2] 5.0 4.0, f32[3] 2.0 4.0 5.0, i64[3] 1 2 1"),
            ("[3.0, 3, 3, 3]", "f32[2] 3.0 3.0, f32[1] 3.0, i64[1] 4"),
        ] {
            assert_eq!(show(&program.run(views(&named(&model, &[x]))).unwrap()), expected);
        }
    }
}
