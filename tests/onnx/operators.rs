//! What operators mean, where that differs from NumPy or from one opset to another.

use kfuse::{ErrorKind, Inputs};

use crate::common::{self, TARGETS};
use crate::models::{model, named, open, read, show, table, views};
use crate::proto;

#[test]
fn each_opset_has_its_own_meaning() {
    table(
        "opset 11; r = Softmax x | zeros([1, 2, 2]) => f32[1, 2, 2] 0.25 0.25 0.25 0.25
         opset 13; r = Softmax x | zeros([1, 2, 2]) => f32[1, 2, 2] 0.5 0.5 0.5 0.5
         opset 11; s = Softmax x; r = ReduceMax s | zeros([1, 2, 4]) => f32[1, 1, 1] 0.125
         opset 13; s = Softmax x; r = ReduceMax s | zeros([1, 2, 4]) => f32[1, 1, 1] 0.25
         opset 11; r = Hardmax x | [[[1.0, 2], [4, 3]]] => f32[1, 2, 2] 0.0 0.0 1.0 0.0
         opset 13; r = Hardmax x | [[[1.0, 2], [4, 3]]] => f32[1, 2, 2] 0.0 1.0 1.0 0.0
         opset 9; r = Clip x min=0.5 | [0, 1, inf] => f32[3] 0.5 1.0 3.4028235e38
         opset 11; r = Clip x 0.5 | [0, 1, inf] => f32[3] 0.5 1.0 inf
         opset 9; r = Slice x starts=[1] ends=[99] | arange(3) => i64[2] 1 2
         opset 10; r = Slice x [1] [99] | arange(3) => i64[2] 1 2
         opset 9; r = Pad x pads=[1,0] value=7.0 | [1.0] => f32[2] 7.0 1.0
         opset 11; r = Pad x [1,0] 7.0 | [1.0] => f32[2] 7.0 1.0
         opset 11; r = ReduceSum x axes=[0] keepdims=0 | ones([2, 1]) => f32[1] 2.0
         opset 13; r = ReduceSum x noop_with_empty_axes=1 | ones([2, 1]) => f32[2, 1] 1.0 1.0
         opset 11; r = Unsqueeze x axes=[-1,0] | [5] => i64[1, 1, 1] 5
         opset 11; a,b = Split x split=[2,1] | arange(3) => i64[2] 0 1, i64[1] 2
         opset 18; a,b = Split x num_outputs=2 | arange(3) => i64[2] 0 1, i64[1] 2
         opset 9; r = OneHot x 2 [0,1] | [-1] => i64[1, 2] 0 0
         opset 11; r = OneHot x 2 [0,1] | [-1] => i64[1, 2] 0 1
         opset 9; a,b = Dropout x | [2.0] => f32[1] 2.0, f32[1] 1.0
         opset 10; a,b = Dropout x | [2.0] => f32[1] 2.0, bool[1] true
         opset 23; r = Attention x x y z | zeros([1, 1, 2, 1]) | [[[[1.0], [3]]]] | [true] => f32[1, 1, 2, 1] 2.0 2.0
         opset 24; r = Attention x x y z | zeros([1, 1, 2, 1]) | [[[[1.0], [3]]]] | [true] => f32[1, 1, 2, 1] 1.0 1.0
         opset 18; r = GroupNormalization x [2.0] [1.0] num_groups=1 epsilon=0.0 | [[1.0, 3]] => f32[1, 2] -1.0 3.0
         opset 21; r = GroupNormalization x [2.0,3] [1.0,0] num_groups=1 epsilon=0.0 | [[1.0, 3]] => f32[1, 2] -1.0 3.0",
    );
}

#[test]
fn onnx_is_not_numpy() {
    table(
        "r = Div x y | i32([-7, 7, -7, 6]) | i32([2, -2, -2, -3]) => i32[4] -3 -3 3 -2
         r = ReduceMax x [1] | zeros([2, 0]) => f32[2, 1] -inf -inf
         r = ReduceMin x | zeros([0], i8) => i8[1] 127
         r = ReduceSum x | i32([2 ** 31 - 1, 1]) => i32[1] -2147483648
         r = ReduceMean x | i32([-3, -4]) => i32[1] -3
         r = CumSum x 0 exclusive=1 reverse=1 | i32([1, 2, 3]) => i32[3] 5 3 0
         r = ArgMax x select_last_index=1 | [4, 1, 4, 0] => i64[1] 2
         r = Pow x y | i32([4, 9]) | [0.5, 0.5] => i32[2] 2 3
         r = Pow x y | [-1.0, -1, -1, -2, 0.5] | [16777217, 16777216, -4611686018427387905, 16777217, -16777217] => f32[5] -1.0 1.0 -1.0 -inf inf
         r = Pow x 16777217 | f16([-1, 1, -0.5]) => f16[3] -1.0 1.0 -0.0
         r = Pow x y | f64([-1]) | [9007199254740993] => f64[1] -1.0
         r = Pow x y | [-1.0] | f64([16777217]) => f32[1] -1.0
         r = Pow x y | [3, 9007199254740993, 2, 2, -1] | [39.0, 1, -1, 70, 101] => i64[5] 4052555153018976267 9007199254740993 0 9223372036854775807 -1
         r = Pow x y | [3, -1] | ~u64([0, 1]) => i64[2] -6148914691236517205 1
         r = Shrink x bias=1.0 | [9007199254740994, 0, -3] => i64[3] 9007199254740993 0 -2
         r = Pow x [[3]] | [-2.0] => f32[1, 1] -8.0
         r = Reshape x [0,-1] | zeros([1, 2, 1]) => f32[1, 2] 0.0 0.0
         r = Reshape x [0,3] allowzero=1 | zeros([3, 0]) => f32[0, 3]
         r = Expand x [2,1] | [1, 2] => i64[2, 2] 1 2 1 2
         r = Slice x [-1] [-9223372036854775807] [0] [-1] | arange(3) => i64[3] 2 1 0
         r = Slice x [-9] [-9] [0] [-1] | [7, 8] => i64[1] 7
         r = Pad x [-1,2] mode=edge | [1, 2, 3] => i64[4] 2 3 3 3
         r = Pad x [-4,2] 9 | [1, 2, 3] => i64[1] 9
         r = GatherElements x y axis=1 | [[1, 2], [3, 4]] | [[-1]] => i64[1, 1] 2
         r = GatherND x y | [[1, 2], [3, 4]] | [[-1, 0], [0, -1]] => i64[2] 3 2
         r = GatherND x y | [[1, 2], [3, 4]] | [[0, 2]] => take in `r`: index 2 is out of range for an axis of length 2
         r = Gemm x y z transB=1 alpha=2.0 beta=0.0 | [[1.0, 2]] | [[3.0, 4]] | [nan] => f32[1, 1] 22.0
         r = Range 5 0 -2 => i64[3] 5 3 1
         r = Range 4611686018427387905 4611686018427387907 1 => i64[2] 4611686018427387905 4611686018427387906
         r = Range 0 4611686018427387905 4611686018427387904 => i64[2] 0 4611686018427387904
         r = Range 5 0 2 => i64[0]",
    );
}

#[test]
fn small_log_probabilities_keep_their_digits() {
    table(
        "l = LogSoftmax x; top = ReduceMax l; tiny = Exp -20.0; r = Div top tiny | [0.0, -20] => f32[1] -1.0
         e = Exp x; s = ReduceSum e; l = Log s; tiny = Exp -20.0; r = Div l tiny | [0.0, -20] => f32[1] 1.0
         e = Exp x; s = ReduceSum e [1]; r = Log s | [[-inf, -20], [100, 0]] => f32[2, 1] -20.0 inf
         r = LogSoftmax x | [3, 3, -inf] => f32[3] -0.6931472 -0.6931472 -inf
         s = Softmax x; r = ReduceMax s | zeros([2 ** 17], f16) => f16[1] 7.6e-6",
    );
}

#[test]
fn einsum_broadcasts_contracts_and_takes_diagonals() {
    table(
        "r = Einsum x y equation=ij,jk | [[1, 2], [3, 4]] | [[1, 0], [1, 1]] => i64[2, 2] 3 2 7 4
         r = Einsum x equation=ji | [[1, 2], [3, 4]] => i64[2, 2] 1 3 2 4
         r = Einsum x equation=ii | [[1, 2], [3, 4]] => i64[] 5
         r = Einsum x equation=iji->ji | arange(8).reshape(2, 2, 2) => i64[2, 2] 0 5 2 7
         r = Einsum x y equation=i,j->ji | [1, 2] | [1, 10] => i64[2, 2] 1 2 10 20
         r = Einsum x y equation=...i,...i->... | [[1, 2], [3, 4]] | [[1, 10]] => i64[2] 21 43
         r = Einsum x y z equation=i,ij,j | [1, 2] | [[1, 2], [3, 4]] | [1, 10] => i64[] 107
         r = Einsum x y equation=ij,j->ji | [[1], [2]] | [1, 10] => i64[2, 2] 1 2 10 20
         r = Einsum x y equation=i,j->i | [inf, -1] | zeros(0) => f32[2] 0.0 0.0
         r = Einsum x y equation=i,i | [0.1] | [16777216.0, -16777215] => f32[] 0.1
         r = Einsum x y z equation=i,i,i | [-1.0, 1.000244140625] | [1, 1.000244140625] | [1.0] => f32[] 0.00048828125
         r = Einsum x equation=ii->i | ones([2, 3]) => Einsum node `r`: the shapes [2] and [3] do not broadcast
         r = Einsum x equation=ii->i | ones([1, 3]) => Einsum node `r`: `x` (f32[1, 3]) has no such diagonal
         r = Einsum x equation=...i->i | [[1]] => Einsum node `r`: the output needs `...`, as those axes are never summed over
         r = Einsum x equation=ij->k | [[1]] => Einsum node `r`: the output has `k`, and no operand does",
    );
}

#[test]
fn a_node_that_makes_no_sense_is_named() {
    table(
        "r = Add x y | [1.0] | [1] => Add node `r`: `x` (f32[1]) and `y` (i64[1]) must have one type
         r = Add x y | ones([2]) | ones([3]) => Add node `r`: the shapes [2] and [3] do not broadcast
         r = Add x | [1] => Add node `r`: input 2 is missing
         r = Neg x x | [1] => Neg node `r`: it has 2 inputs, and takes 1
         r,s = Neg x | [1] => Neg node `r` has no output 2
         r = Neg q | [1] => Neg node `r`: nothing defines `q`
         r = Neg x; r = Abs x | [1] => `r` is defined twice
         a = Neg b; b = Add a x | [1] => Add node `b` depends on itself
         r = Softmax x axis=2 | [1.0] => Softmax node `r`: `x` (f32[1]) has no axis 2
         r = Softmax x axis=0.5 | [1.0] => Softmax node `r`: attribute `axis` must be an integer
         r = Reshape x [3] | [1, 2] => Reshape node `r`: `x` (i64[2]) cannot have the shape [3]
         r = MatMul x x | ones([2, 3]) => MatMul node `r`: `x` (f32[2, 3]) cannot be multiplied by `x` (f32[2, 3])
         a,b = Split x | arange(3) => Split node `a`: 3 does not divide by 2
         weight w f32(nan); r = Range 0.0 w 1.0 => Range node `r`: its length is not a number
         r = CumSum x 0.5 | [1] => CumSum node `r`: `0.5` (f32[]) must hold integers
         r = ReverseSequence x y | [[1], [2]] | [-1] => take_along_axis in `r`: index -3 is out of range for an axis of length 2
         r = Range 0 1 0 => Range node `r`: its delta cannot be 0
         r = Dropout x 0.5 y | [1.0] | true => Dropout node `r`: training mode, which is random, is unsupported",
    );
}

#[test]
fn one_message_lists_all_that_is_unsupported() {
    let mut proto = model(
        "opset 12; input x complex64 2; input s string 1
         a = Det x; b = Relu a; c = Det b; d = com.microsoft.FastGelu c; e = Gelu d
         f = Add e e broadcast=1; g = Cast f to=17; h = Loop g",
    );
    let branch = model("i = STFT g").graph.map(Box::new);
    let last = proto.graph.as_mut().unwrap().nodes.last_mut().unwrap();
    last.attributes.push(proto::Attribute { graph: branch, ..Default::default() });
    let error = read(&proto).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    assert_eq!(
        error.message(),
        "unsupported operators: Add with broadcast, Det, Gelu before opset 20, Loop, STFT, \
         com.microsoft.FastGelu; unsupported types: complex64, float8e4m3fn, string"
    );
    table("opset 99; r = Neg 1 => unsupported opset: 99 (export the model for 29 or lower)");
}

#[test]
fn constants_fold_and_nodes_may_come_in_any_order() {
    let model = open(
        "input x f32 n 2; weight w f16([[1, 2], [3, 4]]); output r
         r = Gemm x wide transB=1; unused = Exp x; wide = Cast w to=1",
    );
    let folded = "input x: f32[n, 2]; output r = x @ asarray([[1.0, 3], [2, 4]])";
    assert_eq!(model.graph().unwrap(), folded.parse().unwrap());
}

#[test]
fn a_constant_that_grows_is_left_to_the_kernels() {
    let doublings = (0..40).map(|i| format!("w{} = Concat w{i} w{i} axis=0;", i + 1));
    let text = format!("weight w0 [1, 2]; {} r = Slice w40 [3] [5]", doublings.collect::<String>());
    assert_eq!(open(&text).graph().unwrap().outputs()[0].shape(), [2.into()]);
    let huge = open("z = ConstantOfShape [1000000,1000000]; r = Size z").graph().unwrap();
    assert_eq!(show(&kfuse::interpret(&huge, Inputs::new()).unwrap()), "i64[] 1000000000000");
}

#[test]
fn a_long_chain_needs_little_stack() {
    let steps: String = (0..50_000).map(|i| format!("y{} = Add y{i} y0;", i + 1)).collect();
    let model = open(&format!("input y0 i64; {steps}"));
    let outputs = kfuse::interpret(&model.graph().unwrap(), views(&named(&model, &["1"]))).unwrap();
    assert_eq!(show(&outputs), "i64[] 50001");
}

#[test]
fn names_stay_the_models_own_and_never_reach_the_source() {
    let model = open(
        r#"input input.1 f32 past+1; input */"{\ f32 past+1; input inf f32 inf
           onnx::Add_0 = Add input.1 */"{\; ../y = Mul onnx::Add_0 inf"#,
    );
    let (graph, tensors) = (model.graph().unwrap(), named(&model, &["[1.0]", "[2.0]", "[4.0]"]));
    let names: Vec<&str> = graph.inputs().iter().map(|port| port.name()).collect();
    assert_eq!(
        (&names[..], graph.sizes()),
        (&["input.1", r#"*/"{\"#, "inf"][..], &["past+1".into()][..])
    );
    assert_eq!(graph.to_string().parse(), Ok(graph.clone()));
    for target in TARGETS {
        let outputs = common::run(&graph, &common::options(target), views(&tensors)).unwrap();
        assert_eq!(outputs["../y"].as_slice::<f32>().unwrap(), [12.0]);
    }
}

#[test]
fn the_norms_of_a_constant_row_are_zero() {
    for norm in [
        "n,m,s = LayerNormalization x [1.0]; e = Sub m x; y = Add n e",
        "y = GroupNormalization x [1.0] [0.0] num_groups=1",
        "y = InstanceNormalization x [1.0] [0.0]",
        "y,m,v = BatchNormalization x [1.0] [0.0] [0.0] [1.0] training_mode=1",
        "y = MeanVarianceNormalization x axes=[2]",
    ] {
        let largest = "a = Abs y; r = ReduceMax a keepdims=0";
        table(&format!("{norm}; {largest} | full([1, 1, 1000], 12345.678) => f32[] 0.0"));
    }
}
