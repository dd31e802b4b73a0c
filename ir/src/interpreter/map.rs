//! The meaning of each elementwise operation on single elements.

use std::cmp::Ordering;

use crate::DType;
use crate::op::MapOp;
use crate::scalar::Scalar;

/// The result, of type `dtype`, of an operation on operands that the builder accepted.
#[inline]
pub fn apply(op: MapOp, dtype: DType, args: &[Scalar]) -> Scalar {
    let (a, b) = (args[0], args[args.len().min(2) - 1]);
    // f64 has over twice the digits of the narrower types, so rounding one basic operation's
    // f64 result again gives what rounding the exact result would.
    let float = |f: fn(f64, f64) -> f64| Scalar::from_float(dtype, f(a.float(), b.float()));
    let int = |f: &dyn Fn(i128, i128) -> i128| Scalar::from_bits(dtype, f(a.int(), b.int()) as u64);
    let number =
        |on_floats, on_ints| if dtype.is_float() { float(on_floats) } else { int(on_ints) };
    let order = || match a.dtype().is_float() {
        true => a.float().partial_cmp(&b.float()),
        false => Some(a.int().cmp(&b.int())),
    };
    let width = 8 * dtype.bytes() as i128;
    let shift = |by: i128| if (0..width).contains(&by) { by } else { width };
    match op {
        MapOp::Cast => a.cast(dtype),
        MapOp::Bitcast => Scalar::from_bits(dtype, a.canonical().bits()),
        MapOp::RawBits => Scalar::from_bits(dtype, a.bits()),
        MapOp::Neg => number(|x, _| -x, &|x, _| -x),
        MapOp::Not => int(&|x, _| !x),
        MapOp::Abs => number(|x, _| x.abs(), &|x, _| x.abs()),
        MapOp::Sqrt => float(|x, _| x.sqrt()),
        MapOp::Floor => float(|x, _| x.floor()),
        MapOp::Ceil => float(|x, _| x.ceil()),
        MapOp::Trunc => float(|x, _| x.trunc()),
        MapOp::Round => float(|x, _| x.round_ties_even()),
        MapOp::Add => number(|x, y| x + y, &|x, y| x + y),
        MapOp::Sub => number(|x, y| x - y, &|x, y| x - y),
        MapOp::Mul => number(|x, y| x * y, &i128::wrapping_mul),
        MapOp::Div => float(|x, y| x / y),
        MapOp::IntDiv => int(&floor_div),
        MapOp::IntRem => int(&|x, y| if y == 0 { 0 } else { x - floor_div(x, y) * y }),
        MapOp::IntPow => int(&power),
        MapOp::Fmod => number(|x, y| x % y, &|x, y| x.checked_rem(y).unwrap_or(0)),
        MapOp::Max => number(|x, y| extreme(x, y, Ordering::Greater), &i128::max),
        MapOp::Min => number(|x, y| extreme(x, y, Ordering::Less), &i128::min),
        MapOp::And => int(&|x, y| x & y),
        MapOp::Or => int(&|x, y| x | y),
        MapOp::Xor => int(&|x, y| x ^ y),
        MapOp::Shl => int(&|x, y| x << shift(y)),
        MapOp::Shr => int(&|x, y| x >> shift(y)),
        MapOp::Eq => order().is_some_and(Ordering::is_eq).into(),
        MapOp::Ne => order().is_none_or(Ordering::is_ne).into(),
        MapOp::Lt => order().is_some_and(Ordering::is_lt).into(),
        MapOp::Le => order().is_some_and(Ordering::is_le).into(),
        MapOp::Gt => order().is_some_and(Ordering::is_gt).into(),
        MapOp::Ge => order().is_some_and(Ordering::is_ge).into(),
        MapOp::Where => args[if a.bits() == 1 { 1 } else { 2 }],
        MapOp::Fma => natively(args, |x| x[0].mul_add(x[1], x[2]), |x| x[0].mul_add(x[1], x[2])),
        MapOp::Math(function) => natively(args, |x| function.eval_f32(x), |x| function.eval_f64(x)),
        MapOp::PowBy(y) => natively(args, |x| y.raise_f32(x[0]), |x| y.raise_f64(x[0])),
    }
}

/// Computes in f64 for f64, and in f32 for the narrower types.
fn natively(
    args: &[Scalar],
    single: impl Fn(&[f32]) -> f32,
    double: impl Fn(&[f64]) -> f64,
) -> Scalar {
    let values: [f64; 3] = std::array::from_fn(|i| args.get(i).map_or(0.0, |arg| arg.float()));
    match args[0].dtype() {
        DType::F64 => Scalar::from_float(DType::F64, double(&values[..args.len()])),
        dtype => Scalar::from_f32(dtype, single(&values.map(|x| x as f32)[..args.len()])),
    }
}

/// NaN wins, and -0 is below +0.
fn extreme(x: f64, y: f64, wanted: Ordering) -> f64 {
    if x.is_nan() || (!y.is_nan() && x.total_cmp(&y) == wanted) { x } else { y }
}

fn floor_div(x: i128, y: i128) -> i128 {
    if y == 0 { 0 } else { (x * y.signum()).div_euclid(y.abs()) }
}

/// Wraps. A negative exponent gives the true result truncated toward zero, and 0 for a base of 0.
fn power(mut base: i128, exponent: i128) -> i128 {
    if exponent < 0 && base.abs() != 1 {
        return 0;
    }
    let (mut result, mut bits) = (1i128, exponent.abs());
    while bits != 0 {
        if bits & 1 == 1 {
            result = result.wrapping_mul(base);
        }
        (base, bits) = (base.wrapping_mul(base), bits >> 1);
    }
    result
}
