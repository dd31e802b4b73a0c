//! The values that must be exact: those of C99's Annex F, and results that are representable.

use std::f64::consts::{FRAC_PI_2, FRAC_PI_4, LN_2, PI};

use kfuse_ir::DType;
use kfuse_ir::generate::{Mix, special_values, tensor};
use kfuse_ir::interpreter::apply;
use kfuse_ir::math::Exponent;
use kfuse_ir::math::Function::{self, *};
use kfuse_ir::op::MapOp;
use kfuse_ir::scalar::Scalar;

const INF: f64 = f64::INFINITY;
const NAN: f64 = f64::NAN;

fn assert_same(function: Function, args: &[f64], dtype: &str, result: f64, expected: f64) {
    let same = result.to_bits() == expected.to_bits() || (result.is_nan() && expected.is_nan());
    assert!(same, "{}{args:?} in {dtype} is {result:?}, not {expected:?}", function.name());
}

fn check_f32(function: Function, args: &[f64], expected: f64) {
    let narrow: Vec<f32> = args.iter().map(|&x| x as f32).collect();
    assert_same(function, args, "f32", function.eval_f32(&narrow).into(), (expected as f32).into());
}

fn check_f64(function: Function, args: &[f64], expected: f64) {
    assert_same(function, args, "f64", function.eval_f64(args), expected);
}

fn check(function: Function, args: &[f64], expected: f64) {
    check_f32(function, args, expected);
    check_f64(function, args, expected);
}

#[test]
fn zeros_and_infinities() {
    let table = [
        (Exp, [1.0, 1.0, INF, 0.0]),
        (Exp2, [1.0, 1.0, INF, 0.0]),
        (Expm1, [0.0, -0.0, INF, -1.0]),
        (Log, [-INF, -INF, INF, NAN]),
        (Log2, [-INF, -INF, INF, NAN]),
        (Log10, [-INF, -INF, INF, NAN]),
        (Log1p, [0.0, -0.0, INF, NAN]),
        (Sin, [0.0, -0.0, NAN, NAN]),
        (Cos, [1.0, 1.0, NAN, NAN]),
        (Tan, [0.0, -0.0, NAN, NAN]),
        (Asin, [0.0, -0.0, NAN, NAN]),
        (Acos, [FRAC_PI_2, FRAC_PI_2, NAN, NAN]),
        (Atan, [0.0, -0.0, FRAC_PI_2, -FRAC_PI_2]),
        (Sinh, [0.0, -0.0, INF, -INF]),
        (Cosh, [1.0, 1.0, INF, INF]),
        (Tanh, [0.0, -0.0, 1.0, -1.0]),
        (Asinh, [0.0, -0.0, INF, -INF]),
        (Acosh, [NAN, NAN, INF, NAN]),
        (Atanh, [0.0, -0.0, NAN, NAN]),
        (Erf, [0.0, -0.0, 1.0, -1.0]),
        (Erfc, [1.0, 1.0, 0.0, 2.0]),
    ];
    assert_eq!(table.len(), Function::ALL.iter().filter(|f| f.arity() == 1).count());
    for (function, row) in table {
        for (x, expected) in [0.0, -0.0, INF, -INF].into_iter().zip(row) {
            check(function, &[x], expected);
        }
    }
}

#[test]
fn ends_of_domains_and_ranges() {
    let table = [
        (Exp, 800.0, INF),
        (Exp, -800.0, 0.0),
        (Expm1, -60.0, -1.0),
        (Log, 1.0, 0.0),
        (Log, -1.0, NAN),
        (Log10, 1.0, 0.0),
        (Log1p, -1.0, -INF),
        (Log1p, -1.5, NAN),
        (Asin, 1.0, FRAC_PI_2),
        (Asin, -1.5, NAN),
        (Acos, 1.0, 0.0),
        (Acos, -1.0, PI),
        (Acos, 1.5, NAN),
        (Sinh, -800.0, -INF),
        (Tanh, 60.0, 1.0),
        (Acosh, 1.0, 0.0),
        (Acosh, 0.5, NAN),
        (Atanh, 1.0, INF),
        (Atanh, -1.0, -INF),
        (Atanh, 1.5, NAN),
        (Erf, 6.0, 1.0),
        (Erfc, 28.0, 0.0),
        (Erfc, -6.0, 2.0),
    ];
    for (function, x, expected) in table {
        check(function, &[x], expected);
    }
}

#[test]
fn every_kind_of_nan_gives_nan() {
    let singles = [0x7fc0_0000, 0xffc0_0000, 0x7f80_0001, u32::MAX].map(f32::from_bits);
    let doubles = [0x7ff8 << 48, 0xfff8 << 48, (0x7ff << 52) + 1, u64::MAX].map(f64::from_bits);
    for &function in Function::ALL {
        for (single, double) in singles.into_iter().zip(doubles) {
            for position in 0..function.arity() {
                let (mut narrow, mut wide) =
                    (vec![-3.0; function.arity()], vec![-3.0; function.arity()]);
                (narrow[position], wide[position]) = (single, double);
                assert!(function.eval_f32(&narrow).is_nan(), "{function:?}{narrow:?}");
                assert!(function.eval_f64(&wide).is_nan(), "{function:?}{wide:?}");
            }
        }
    }
}

#[test]
fn powers_of_two_and_ten() {
    let mut power = f64::from_bits(1);
    for n in (-1074..=1023).map(f64::from) {
        let check = if (-149.0..=127.0).contains(&n) { check } else { check_f64 };
        check(Exp2, &[n], power);
        check(Log2, &[power], n);
        check(Pow, &[2.0, n], power);
        power *= 2.0;
    }
    for n in 0..=22 {
        let check = if n <= 10 { check } else { check_f64 };
        check(Log10, &[10u128.pow(n) as f64], n.into());
    }
}

#[test]
fn a_known_exponent_gives_the_bits_of_an_unknown_one() {
    let exponents = (-80..=80).filter_map(|halves| Exponent::of(f64::from(halves) / 2.0));
    assert_eq!(exponents.clone().count(), 64);
    for dtype in [DType::F32, DType::F64] {
        let mut bases = special_values(dtype);
        for mix in [Mix::Ordinary, Mix::Wild, Mix::Between(-70, 70)] {
            let drawn = tensor(dtype, &[1000], mix, 1);
            bases.extend((0..1000).map(|i| Scalar::read(dtype, drawn.as_bytes(), i)));
        }
        for (exponent, &x) in exponents.clone().flat_map(|y| bases.iter().map(move |x| (y, x))) {
            let y = Scalar::from_float(dtype, exponent.value());
            let known = apply(MapOp::PowBy(exponent), dtype, &[x]);
            assert!(known.same(apply(MapOp::Math(Pow), dtype, &[x, y])), "{x:?} ** {y}");
        }
    }
}

#[test]
fn whole_powers_of_special_values_are_those_of_c() {
    for x in [0.0, -0.0, 1.0, -1.0, INF, -INF, NAN] {
        (-33..=33).map(f64::from).for_each(|n| check(Pow, &[x, n], libm::pow(x, n)));
    }
}

#[test]
fn pow_is_exact_on_integers() {
    for base in (-1000..=1000i64).filter(|base| base.abs() > 1) {
        let powers = (0..).map(|n| (n, i128::from(base).pow(n)));
        for (n, power) in powers.take_while(|(_, power)| power.abs() <= 1 << 53) {
            let check = if power.abs() <= 1 << 24 { check } else { check_f64 };
            check(Pow, &[base as f64, n.into()], power as f64);
        }
        check(Pow, &[(base * base) as f64, 0.5], base.abs() as f64);
    }
}

/// The functions of two arguments, where either is special, agree with the C library.
#[test]
fn special_pairs_follow_c99() {
    let special = [0.0, -0.0, INF, -INF, NAN];
    let ordinary = [0.25, 1.0, 2.5, 3.0, 4.0, 8388609.0, 2f64.powi(70)];
    let all = ordinary.into_iter().flat_map(|x| [x, -x]).chain(special);
    for (a, b) in all.flat_map(|a| special.map(|b| (a, b))) {
        for (x, y) in [(a, b), (b, a)] {
            check(Pow, &[x, y], libm::pow(x, y));
            check(Atan2, &[x, y], libm::atan2(x, y));
            check(Hypot, &[x, y], libm::hypot(x, y));
        }
    }
}

#[test]
fn corners_of_two_arguments() {
    let table = [
        (Pow, -3.0, 0.5, NAN),
        (Pow, -1.0, 8388609.0, -1.0),
        (Pow, -1.0, 1e30, 1.0),
        (Pow, 1.0, 1e30, 1.0),
        (Pow, -2.0, 2001.0, -INF),
        (Pow, -2.0, -2001.0, -0.0),
        (Atan2, 5.0, 5.0, FRAC_PI_4),
        (Hypot, -3.0, 4.0, 5.0),
        (LogAddExp, 0.0, 0.0, LN_2),
        (LogAddExp, 95.0, 0.0, 95.0),
        (LogAddExp, -800.0, 0.0, 0.0),
        (LogAddExp, -INF, -INF, -INF),
        (LogAddExp, INF, INF, INF),
        (LogAddExp, INF, -INF, INF),
        (LogAddExp, -INF, -2.5, -2.5),
        (LogAddExp, INF, NAN, NAN),
        (LogAddExp, NAN, -INF, NAN),
    ];
    for (function, x, y, expected) in table {
        check(function, &[x, y], expected);
    }
    check_f32(LogAddExp, &[f32::MIN.into(), f32::MAX.into()], f32::MAX.into());
    check_f64(LogAddExp, &[f64::MIN, f64::MAX], f64::MAX);
}

#[test]
fn slices_give_the_bits_of_single_values() {
    let wide: Vec<f64> = (-40..40).map(|i| f64::from(i).powi(7) / 3e4).chain([1e30, NAN]).collect();
    let narrow: Vec<f32> = wide.iter().map(|&x| x as f32).collect();
    let count = wide.len() - 1;
    for &function in Function::ALL {
        let arity = function.arity();
        let mut singles = vec![0.0; count];
        function.map_f32(&[&narrow[..count], &narrow[1..]][..arity], &mut singles);
        for i in 0..count {
            check_f32(function, &wide[i..i + arity], singles[i].into());
        }
    }
}
