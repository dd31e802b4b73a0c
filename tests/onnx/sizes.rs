//! Named dimensions, the arithmetic of shapes, and inputs that decide shapes.

use kfuse::{ErrorKind, Graph, Inputs, Program, Target};

use crate::common::{agree, device, options};
use crate::models::{model, named, open, read, run, table, views};

/// Splits the last axis into heads and attends, with shapes computed as PyTorch exports them.
const ATTENTION: &str = "opset 11; input x f32 batch tokens 4
    weight w sin(arange(16.0)).reshape(4, 4); weight places cos(arange(256.0)).reshape(64, 4)
    s = Shape x; b = Gather s 0; t = Gather s 1; b1 = Unsqueeze b axes=[0]; t1 = Unsqueeze t axes=[0]
    p = Slice places [0] t1; h = Add x p; q = MatMul h w
    split = Concat b1 t1 [2] [-1] axis=0; q4 = Reshape q split
    a = Transpose q4 perm=[0,2,1,3]; k = Transpose q4 perm=[0,2,3,1]
    scores = MatMul a k; weights = Softmax scores axis=3; y = MatMul weights a";

fn graph(text: &str) -> Graph {
    open(text).graph().unwrap()
}

fn parsed(text: &str) -> Graph {
    text.parse().unwrap()
}

#[test]
fn the_arithmetic_of_shapes_leaves_nothing_behind() {
    let text = graph(ATTENTION).to_string();
    assert!(text.contains("[batch, tokens, 2, 2]") && !text.contains("i64"), "{text}");
    // How PyTorch expands with -1, and halves a length.
    let expand = "input x f32 n 1; s = Shape x; n = Slice s [0] [1]; want = Concat n [-1] [3] axis=0
        free = Equal want -1; shape = Where free [1,1,1] want; u = Unsqueeze x [2]; y = Expand u shape";
    let direct = "input x: f32[n, 1]; output y = broadcast_to(reshape(x, [n, 1, 1]), [n, 1, 3])";
    assert_eq!(graph(expand), parsed(direct));
    let halve = "input x f32 n m; s = Shape x; all = ReduceProd s; half = Div all 2
        shape = Concat half [2] axis=0; y = Reshape x shape";
    assert_eq!(graph(halve), parsed("input x: f32[n, m]; output y = reshape(x, [n * m // 2, 2])"));
    let floats = "input x f32 n; n = Size x; f = Cast n to=1; y = Range 0.0 f 1.0";
    assert_eq!(graph(floats), parsed("input x: f32[n]; output y = astype(arange(n), f32)"));
}

#[test]
fn a_new_length_reuses_the_built_program() {
    let model = open(ATTENTION);
    let graph = model.graph().unwrap();
    let program = Program::new(&graph, device(), &options(Target::Cpu)).unwrap();
    for tokens in [17, 40, 64] {
        let tensors = named(&model, &[&format!("sin(arange(8.0 * {tokens})).reshape(2, -1, 4)")]);
        assert_eq!(model.graph_for(views(&tensors)).unwrap(), graph);
        agree(&program.run(views(&tensors)), &kfuse::interpret(&graph, views(&tensors))).unwrap();
    }
    assert_eq!(program.builds(), 1);
    assert_eq!(
        run(&model, &["zeros([1, 65, 4])"]).unwrap_err().message(),
        "with batch = 1, tokens = 65, slice in `p` reads index 64 of an axis of length 64"
    );
}

#[test]
fn sizes_that_meet_become_one() {
    let unnamed =
        graph("input x f32 ? ?; input w f32 k 3; input b f32 c; p = MatMul x w; y = Add p b");
    let inputs = "input x: f32[x_0, x_1]; input w: f32[x_1, 3]; input b: f32[3]";
    assert_eq!(unnamed, parsed(&format!("{inputs}; output y = x @ w + b")));
    // Exporters give a decoder's mask a name that is only a comment.
    let decoder = "input mask f32 past+1; input old f32 past; input new f32 n
        all = Concat old new axis=0; y = Mul all mask";
    let inputs = "input mask: f32[past + n]; input old: f32[past]; input new: f32[n]";
    assert_eq!(graph(decoder), parsed(&format!("{inputs}; output y = concat([old, new]) * mask")));
    assert_eq!(graph("input n f32 n; y = Neg n").sizes(), ["n_size"]);
}

#[test]
fn a_call_that_needs_its_own_shapes_gets_them() {
    table(
        "r = Add x y | [1] | [1, 2] => i64[2] 2 3
         r = Slice x [0] [5] | [1, 2] => i64[2] 1 2
         s = Slice x [0] [5]; r = Shape s | [1, 2] => i64[1] 2
         n = Size x; s = Range 3 n 1; r = Shape s | [1, 2] => i64[1] 0
         r = Squeeze x | [[1, 2]] => i64[2] 1 2
         s = Shape x; m = Min s [2]; r = ConstantOfShape m value=[7] | [1, 2, 3] => i64[2] 7 7
         s = Shape x; m = Neg s; r = Slice y m [9] | zeros([0]) | [1, 2] => i64[2] 1 2
         s = Shape x; m = Sub s 2; r = Slice y [0] m [0] [2] | [0] | [1, 2, 3, 4] => i64[2] 1 3
         s = Shape x; h = Div s 2; m = Neg h; r = Slice x [0] m | [7] => i64[0]
         s = Shape x; m = Sub s 9; r = Slice y m [-9] [0] [-1] | [0] | [1, 2] => i64[1] 1
         s = Shape x; d = Sub s 4; r = Div d 2 | [0] => i64[1] -1",
    );
    let model = open("input x f32 n m; y = Squeeze x");
    let error = model.graph().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
    assert_eq!(
        error.message(),
        "Squeeze node `y`: a shape or an axis depends on the sizes, so they or the inputs must be given"
    );
    let fixed = model.graph_for(Inputs::new().size("n", 1).size("m", 3)).unwrap();
    assert_eq!(fixed, parsed("input x: f32[1, 3]; output y = reshape(x, [3])"));
    let error = model.graph_for(Inputs::new().size("k", 1)).unwrap_err();
    assert_eq!(error.message(), "the model has no size `k`; it has `n`, `m`");
    assert_eq!(
        run(&model, &["[1.0]"]).unwrap_err().message(),
        "input `x` has shape [1], not [n, m]"
    );
}

#[test]
fn an_input_may_have_no_shape() {
    let mut proto = model("input x i64; y = Neg x");
    let port = &mut proto.graph.as_mut().unwrap().inputs[0];
    port.kind.as_mut().unwrap().tensor.as_mut().unwrap().shape = None;
    let model = read(&proto).unwrap();
    assert_eq!(run(&model, &["[[1, 2]]"]).unwrap(), "i64[1, 2] -1 -2");
    let error = model.graph().unwrap_err();
    assert_eq!(error.message(), "input `x` has no shape in the model, so it must be given");
}

#[test]
fn an_input_that_decides_a_shape_is_taken_from_the_call() {
    let model = open(
        "input x i64 n; input rows i32 1; input like f32 m; input w i64 1; weight w [1]
         r = Cast rows to=7; m = Shape like; shape = Concat r m axis=0; z = Reshape x shape; y = Add z w",
    );
    let inputs: Vec<_> = model.inputs().iter().map(|i| (i.name(), i.decides_shapes())).collect();
    assert_eq!(inputs, [("x", false), ("rows", true), ("like", false)]);
    assert_eq!(run(&model, &["arange(2)", "i32([2])", "[0.0]"]).unwrap(), "i64[2, 1] 1 2");
    assert_eq!(run(&model, &["arange(2)", "i32([1])", "[0.0, 0]"]).unwrap(), "i64[1, 2] 1 2");
    let error = model.graph().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
    assert_eq!(error.message(), "input `rows` decides a shape or an axis, so it must be given");
    let error = run(&model, &["arange(2)", "[2]"]).unwrap_err();
    assert_eq!(error.message(), "input `rows` holds i64, but the model declares i32");
}
