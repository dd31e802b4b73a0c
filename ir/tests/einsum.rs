//! `einsum` gives NumPy's answers and refuses what NumPy does, in one order of its own.

mod common;

use common::{of, show, table};
use kfuse_ir::generate::{Mix, tensor};
use kfuse_ir::{Builder, DType, Graph, Inputs, Tensor, interpret};

const OPERANDS: &str = "a = arange(6).reshape(2, 3); s = arange(4).reshape(2, 2); \
    t = arange(8).reshape(2, 2, 2); v = [1, 10, 100]; m = arange(2 * n).reshape(n, 2)";

#[test]
fn answers_are_numpys() {
    table(
        "einsum('ij,kj->ik', a, a) => i64[2, 2] 5 14 14 50
         einsum('ij,j', a, v) => i64[2] 210 543
         einsum('ji', a) => i64[3, 2] 0 3 1 4 2 5
         einsum('aB', a) => i64[3, 2] 0 3 1 4 2 5
         einsum(' i j -> ', a) => i64[] 15
         einsum('ii', s) => i64[] 3
         einsum('iii->i', t) => i64[2] 0 7
         einsum('iji->ji', t) => i64[2, 2] 0 5 2 7
         einsum('i...i', t) => i64[2] 5 9
         einsum('...i,i...->...', t, s) => i64[2, 2] 2 11 10 27
         einsum('i...->...i', a) => i64[3, 2] 0 3 1 4 2 5
         einsum('i->...i', v) => i64[3] 1 10 100
         einsum('ij,ij->i', a[:, :1], a) => i64[2] 0 36
         einsum('...j,...j->...', a[:1], a) => i64[2] 5 14
         einsum('i,j->ji', [1, 2], v) => i64[3, 2] 1 2 10 20 100 200
         einsum('i,ij,j', [1, 2], a, v) => i64[] 1296
         einsum('ij,jk,kl,li', s, s, s, s) => i64[] 161
         einsum(',i', 2, v) => i64[3] 2 20 200
         einsum('', 7) => i64[] 7
         einsum('ij,ik->jk', m, m) => i64[2, 2] 120 140 140 165
         einsum('ii', einsum('ij,kj', m, m)) => i64[] 285
         einsum('i,i', i8([100, 100]), [1, 1]) => i8[] -56
         einsum('i->', u8([200, 200])) => u8[] 144
         einsum('i,i', u8([200]), i8([-2])) => i16[] -400
         einsum('ij,jk', s > 1, s > 0) => bool[2, 2] false false true true
         einsum('ij,ij->ij', s > 0, s < 3) => bool[2, 2] false true true false
         einsum('i->', ones(256, bool)) => bool[] true
         einsum('i,i', ones(4096, f16), ones(4096, f16)) => f16[] 4096.0
         einsum('i,i', [0.1], ones(1, f64)) => f64[] 0.1
         einsum('ii', zeros([0, 0])) => f32[] 0.0
         einsum('i,j->i', [inf, -1], zeros(0)) => f32[2] 0.0 0.0
         einsum('i,j->i', [inf, -1], zeros(n - 5)) => f32[2] 0.0 0.0
         einsum('j,j,i->i', zeros(n - 5), zeros(n - 5), [inf]) => f32[1] 0.0
         einsum('i,j->i', [inf, -1], ones(n)) => f32[2] inf -5.0",
        |call| show(&format!("{OPERANDS}; {call}")),
    );
}

#[test]
fn refusals_name_their_cause() {
    table(
        r"'ij,jk', a => einsum: the subscripts are for 2 operands, not 1
         'i' => einsum: the subscripts are for 1 operand, not 0
         'i', a => einsum: operand 1 has 2 axes, and its subscripts name 1
         'ij,...jk', a, v => einsum: operand 2 has 1 axis, and its subscripts name 2
         'ij->k', a => einsum: the output has `k`, and no operand does
         'ij->ii', a => einsum: the output has `i` twice
         '...j->j', a => einsum: the output needs `...`, as those axes are never summed over
         'i1', a => einsum: a subscript is an ASCII letter, not `1`
         'ié', a => einsum: a subscript is an ASCII letter, not `é`
         'ij->i->j', a => einsum: a subscript is an ASCII letter, not `-`
         'i..', a => einsum: dots go in threes, and only once in an operand or the output
         '...i...', a => einsum: dots go in threes, and only once in an operand or the output
         'ii', a => einsum: the axes `i` of `a` (i64[2, 3]) must have one length
         'ii', a[:1] => einsum: the axes `i` of i64[1, 3] must have one length
         'ij,jk', a, s => einsum: `j` has length 2 in `s` (i64[2, 2]), and 3 in an earlier operand
         '...,...', s, m => einsum: `...` has length n in `m` (i64[n, 2]), and 2 in an earlier operand
         a, a => einsum, argument `subscripts`: expected a string, found the tensor `a` (i64[2, 3])
         'i', f32 => einsum, argument `operands`: expected a tensor or a number, found the type f32",
        |arguments| {
            let text = format!("size n; {OPERANDS}; output y = einsum({arguments})");
            Graph::parse(&text).expect_err(arguments).message().to_owned()
        },
    );
}

#[test]
fn floats_are_added_in_the_documented_order() {
    let x = tensor(DType::F32, &[9, 9, 9], Mix::Ordinary, 0);
    for (einsum, spelled) in [
        ("'ij,jk,kl', x[0], x[1], x[2]", "(x[0] @ x[1]) @ x[2]"),
        ("'ijk,k', x, x[0, 0]", "x @ x[0, 0]"),
        ("'ijk,kl->l', x, x[0]", "sum(x, axis=(0, 1)) @ x[0]"),
        ("'ji,ij', x[0], x[1]", "ravel(x[0]) @ ravel(x[1].T)"),
        ("'i,i', x[0, 0, :1], x[0, 1]", "broadcast_to(x[0, 0, :1], 9) @ x[0, 1]"),
        ("'iji->', x", "sum(take_along_axis(x, arange(9)[:, None, None])[..., 0].T)"),
    ] {
        let found = of(&x, &format!("einsum({einsum})"));
        assert_eq!(found.as_bytes(), of(&x, spelled).as_bytes(), "{einsum}");
    }
}

#[test]
fn the_builder_has_it() {
    let g = Builder::new();
    let x = g.input("x", DType::I32, ("n", 2));
    g.output("y", g.einsum("ij,ik->jk", &[x, x]));
    let x = Tensor::new(&[2, 2], &[1, 2, 3, 4]).unwrap();
    let outputs = interpret(&g.finish().unwrap(), Inputs::new().tensor("x", &x)).unwrap();
    assert_eq!(outputs["y"].as_slice::<i32>().unwrap(), [10, 14, 14, 20]);
}
