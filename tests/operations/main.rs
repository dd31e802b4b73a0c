//! Every operation on every type that it takes: the device against the interpreter, in vectors
//! with a tail and as scalars. A build is slow, so each graph holds many operations.

#[path = "../common/mod.rs"]
mod common;
mod pinned;

use std::fmt::Write;

use common::{TARGETS, differences, element, options, run};
use kfuse::{DType, Graph, Inputs, Tensor, interpret};
use kfuse_ir::ELEMENTWISE;
use kfuse_ir::generate::{Mix, special_values, tensor};
use kfuse_ir::scalar::Scalar;

fn elements(dtype: DType, count: usize, mix: Mix, seed: u64) -> impl Iterator<Item = Scalar> {
    let tensor = tensor(dtype, &[count], mix, seed);
    (0..count).map(move |i| element(&tensor, i))
}

fn tabulate(dtype: DType, shape: &[usize], at: impl Fn(usize) -> Scalar) -> Tensor {
    let mut tensor = Tensor::zeros(dtype, shape).unwrap();
    (0..tensor.len()).for_each(|i| at(i).write(&mut tensor, i));
    tensor
}

/// Compares each expression on both targets, and reports all that differ.
fn check(inputs: &[(&str, Tensor)], expressions: &[String]) {
    let mut text = String::new();
    for (name, tensor) in inputs {
        writeln!(text, "input {name}: {}{:?}", tensor.dtype(), tensor.shape()).unwrap();
    }
    for (i, expression) in expressions.iter().enumerate() {
        writeln!(text, "output y{i} = {expression}").unwrap();
    }
    let graph = Graph::parse(&text).unwrap();
    let given = || inputs.iter().map(|(name, tensor)| (name, tensor)).collect::<Inputs<_>>();
    let (expected, mut faults) = (interpret(&graph, given()).unwrap(), Vec::new());
    for target in TARGETS {
        let got = run(&graph, &options(target), given()).unwrap();
        for (expression, (name, expected)) in expressions.iter().zip(expected.iter()) {
            let got = &got[name];
            assert_eq!((got.dtype(), got.shape()), (expected.dtype(), expected.shape()));
            if let all @ &[first, ..] = &differences(got, expected)[..] {
                let alike = inputs.iter().filter(|(_, input)| input.shape() == got.shape());
                let operands: Vec<_> = alike.map(|(name, t)| (name, element(t, first))).collect();
                faults.push(format!(
                    "{target:?}: {expression} differs in {} places; element {first} is {}, not {}, for {operands:?}",
                    all.len(),
                    element(got, first),
                    element(expected, first),
                ));
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

/// Three operands. They hold every pair of special values, and `a` every value of a narrow type.
fn operands(dtype: DType) -> [Tensor; 3] {
    let special = special_values(dtype);
    let pairs = special.iter().flat_map(|&a| special.iter().map(move |&b| (a, b)));
    let (mut a, mut b): (Vec<_>, Vec<_>) = pairs.unzip();
    for (seed, mix) in [(0, Mix::Ordinary), (2, Mix::Wild), (4, Mix::Between(-70, 70))] {
        a.extend(elements(dtype, 3000, mix, seed));
        b.extend(elements(dtype, 3000, mix, seed + 1));
    }
    if dtype.bytes() <= 2 {
        a.extend((0..1 << 16).map(|bits| Scalar::from_bits(dtype, bits)));
        b.extend((0..1 << 16).map(|bits| Scalar::from_bits(dtype, (bits * 40_503) >> 8)));
    }
    // One short of a multiple of every vector width, for the longest tail.
    let length = a.len() | 63;
    let c: Vec<_> = elements(dtype, length, Mix::Wild, 6).collect();
    [a, b, c].map(|all| tabulate(dtype, &[length], |i| all[i % all.len()]))
}

fn elementwise(dtype: DType) {
    let mut expressions = vec!["where(a == b, a, c)".to_owned(), "where(a != c, k, b)".to_owned()];
    for function in ELEMENTWISE.iter().filter(|function| function.takes.allows(dtype)) {
        let name = function.names[0];
        expressions.push(format!("{name}({})", ["a", "b", "c"][..function.arity].join(", ")));
        // An operand that is the same in every lane has another type in a kernel.
        if function.arity > 1 {
            expressions.push(format!("{name}({})", ["k", "a", "k"][..function.arity].join(", ")));
        }
    }
    for other in DType::ALL {
        expressions.push(format!("astype(a, {other})"));
        if other.bytes() == dtype.bytes() && ![dtype, *other].contains(&DType::Bool) {
            expressions.push(format!("bitcast(a, {other})"));
        }
    }
    // A driver's compiler treats each of these constants in a way of its own.
    let constants: &[&str] = match dtype {
        DType::Bool => &["a & true", "a ^ true", "a == false"],
        _ if dtype.is_float() => {
            &["a + 0", "0 - a", "a * 0", "a / 3", "maximum(a, -0.0)", "a * b + c"]
        }
        _ if dtype.is_signed() => {
            &["a // -1", "a // 0", "a // 4", "a % -7", "a >> 64", "a + 1 > a"]
        }
        _ => &["a // 0", "a // 7", "a % 4", "a << 64", "a ** 3", "a * b >> 1"],
    };
    if dtype.is_float() {
        let known = ["0", "1", "-1", "0.5", "3", "-6", "29"];
        expressions.extend(known.map(|exponent| format!("a ** {exponent}")));
    }
    expressions.extend(constants.iter().map(|&expression| expression.to_owned()));
    let ([a, b, c], k) = (operands(dtype), tabulate(dtype, &[], |_| Scalar::from_int(dtype, 3)));
    check(&[("a", a), ("b", b), ("c", c), ("k", k)], &expressions);
}

fn reductions(dtype: DType) {
    // Three blocks, the last with a tail; and more rows than a vector has lanes.
    const ROWS: usize = 35;
    const LENGTH: usize = 2100;
    let special = special_values(dtype);
    let row = |row: usize| -> Vec<Scalar> {
        let drawn = |mix| elements(dtype, LENGTH, mix, row as u64);
        // Factors whose long product is neither 0 nor infinite.
        let factor = |x: Scalar| match dtype.is_float() {
            true => Scalar::from_float(dtype, 1.0 + x.float() / 64.0),
            false => Scalar::from_bits(dtype, x.bits() | 1),
        };
        let zero = |x: Scalar| Scalar::from_float(dtype, 0f64.copysign(x.float()));
        match row % 7 {
            _ if row == 0 => vec![Scalar::lowest(dtype); LENGTH],
            _ if row == 1 => vec![Scalar::highest(dtype); LENGTH],
            _ if row == 2 => vec![Scalar::from_float(dtype, -0.0); LENGTH],
            0 => drawn(Mix::Ordinary).collect(),
            1 => drawn(Mix::Ordinary).map(factor).collect(),
            2 => drawn(Mix::Ties).collect(),
            3 => drawn(Mix::Sprinkled).collect(),
            4 => drawn(Mix::Wild).collect(),
            5 => drawn(Mix::Ordinary).map(zero).collect(),
            _ => (0..LENGTH).map(|i| special[(row + i / 500) % special.len()]).collect(),
        }
    };
    let all: Vec<Vec<Scalar>> = (0..ROWS).map(row).collect();
    let rows = tabulate(dtype, &[ROWS, LENGTH], |i| all[i / LENGTH][i % LENGTH]);
    let columns = tabulate(dtype, &[LENGTH, ROWS], |i| all[i % ROWS][i / ROWS]);
    let mut names = vec!["sum", "prod", "max", "min", "argmax", "argmin", "any", "all"];
    names.extend(["cumsum", "cumprod"]);
    if dtype.is_float() {
        names.extend(["mean", "var", "std", "logsumexp"]);
    }
    let both = |name| [format!("{name}(rows, axis=1)"), format!("{name}(columns, axis=0)")];
    let expressions: Vec<String> = names.into_iter().flat_map(both).collect();
    check(&[("rows", rows), ("columns", columns)], &expressions);
}

macro_rules! each_type {
    ($($module:ident $dtype:ident)*) => {
        $(mod $module {
            #[test]
            fn elementwise() {
                super::elementwise(kfuse::DType::$dtype);
            }

            #[test]
            fn reductions_and_scans() {
                super::reductions(kfuse::DType::$dtype);
            }
        })*

        #[test]
        fn no_type_is_left_out() {
            assert_eq!([$(DType::$dtype),*], DType::ALL);
        }
    };
}

each_type! {
    on_bool Bool on_i8 I8 on_i16 I16 on_i32 I32 on_i64 I64 on_u8 U8 on_u16 U16 on_u32 U32 on_u64 U64
    on_f16 F16 on_bf16 BF16 on_f32 F32 on_f64 F64
}
