//! Bits that are only moved survive, NaN patterns included, and computed NaNs have one pattern.

mod common;

use common::{TARGETS, element, options, run};
use kfuse::{DType, Graph, Inputs, Options, Target, Tensor, interpret};
use kfuse_ir::scalar::Scalar;

/// Moves of the matrix `X`.
const MOVES: [&str; 5] = [
    "X",
    "X.T",
    "concat([X[::-1, 1:], X[:, :1]], axis=1)",
    "X.reshape(-1, 8)[(arange(999) * 7) % 8192].T",
    "where(arange(256) % 3 == 0, roll(X, 1, axis=0), pad(X[1:], [[0, 1], [0, 0]], \"edge\"))",
];

/// Every pattern of the top 16 bits, over low bits that are sometimes all that makes a NaN.
fn patterns(dtype: DType) -> Tensor {
    let mut tensor = Tensor::zeros(dtype, &[256, 256]).unwrap();
    let low = 8 * dtype.bytes() - 16;
    for i in 0..1u64 << 16 {
        Scalar::from_bits(dtype, i << low | u64::from(low > 0)).write(&mut tensor, i as usize);
    }
    tensor
}

fn check(float: DType, integer: DType, places: &[Options]) {
    let mut text = format!("input x: {float}[256, 256]; input u: {integer}[256, 256]\n");
    for (i, moves) in MOVES.iter().enumerate() {
        let of = |operand: &str| moves.replace('X', operand);
        let (floats, from_bits) = (of("x"), of(&format!("bitcast(u, {float})")));
        text += &format!(
            "output right{i} = {}; output moved{i} = {floats}; output made{i} = {from_bits}
             output read{i} = bitcast({floats}, {integer})\n",
            of("u")
        );
    }
    text += &format!("output mixed = bitcast(stack([x, x * 1]), {integer})");
    let (graph, x, u) = (Graph::parse(&text).unwrap(), patterns(float), patterns(integer));
    assert_eq!(Graph::parse(&graph.to_string()).unwrap(), graph);
    let inputs = || Inputs::from([("x", &x), ("u", &u)]);
    let compiled = places.iter().map(|options| run(&graph, options, inputs()));
    for (place, outputs) in [interpret(&graph, inputs())].into_iter().chain(compiled).enumerate() {
        let outputs = outputs.unwrap();
        for (i, name) in (0..MOVES.len()).flat_map(|i| ["moved", "made", "read"].map(|n| (i, n))) {
            let (got, right) = (&outputs[&*format!("{name}{i}")], &outputs[&*format!("right{i}")]);
            assert!(got.as_bytes() == right.as_bytes(), "{name} {} in run {place}", MOVES[i]);
        }
        for i in 0..x.len() {
            let [moved, computed] = [i, x.len() + i].map(|i| element(&outputs["mixed"], i).bits());
            let given = element(&x, i);
            assert_eq!([moved, computed], [given.bits(), given.canonical().bits()], "run {place}");
        }
    }
}

#[test]
fn sixteen_bit_floats_keep_their_patterns() {
    check(
        DType::F16,
        DType::U16,
        &[options(Target::Cpu), options(Target::Gpu), options(Target::Cpu).scramble(1)],
    );
    check(DType::BF16, DType::U16, &TARGETS.map(options));
}

#[test]
fn wider_floats_keep_their_patterns() {
    check(DType::F32, DType::U32, &[options(Target::Cpu)]);
    check(DType::F64, DType::U64, &[options(Target::Gpu)]);
}
