//! `Pow`, whose exponent may have another type than its base. The result has the base's.

use kfuse_ir::{DType, Value};

use super::{Operator, one};
use crate::call::Call;
use crate::shapes::{broadcast, wide};
use crate::stop::Step;

pub const OPERATORS: &[Operator] = &[one("Pow", 7, 2, power)];

/// `f64` holds every multiple of this in 64 bits. `f32` holds them up to 2^35, and from there on a
/// power of anything but 1 and -1 has overflowed or vanished.
const GRAIN: i64 = 1 << 11;

fn power<'g>(c: &Call<'_, 'g>) -> Step<Value<'g>> {
    let (x, y) = (c.input(0)?, c.input(1)?);
    broadcast(&x.shape(), &y.shape())?;
    let result = match (x.dtype().is_float(), y.dtype().is_float()) {
        // The two promote to the wider type.
        (true, true) => wide(x).pow(wide(y)),
        (true, false) => float_to_integer(wide(x), y),
        (false, true) => integer_to_float(x, y.astype(DType::F64)),
        (false, false) if x.dtype() == y.dtype() => x.pow(y),
        // Products wrap alike with and without a sign.
        (false, false) if y.dtype().is_unsigned() => x.astype(DType::U64).pow(y.astype(DType::U64)),
        (false, false) => x.astype(DType::I64).pow(y.astype(DType::I64)),
    };
    Ok(result.astype(x.dtype()))
}

/// An exponent that the float type would round is taken in two parts that it holds.
fn float_to_integer<'g>(x: Value<'g>, n: Value<'g>) -> Value<'g> {
    let digits = if x.dtype() == DType::F64 { f64::MANTISSA_DIGITS } else { f32::MANTISSA_DIGITS };
    let raised = |n: Value<'g>| x.pow(n.astype(x.dtype()));
    if 8 * n.dtype().bytes() <= digits as usize {
        return raised(n);
    }
    // Both parts have the exponent's sign, so that an overflow never meets a zero.
    let rest = n.fmod(1i64 << digits).equal(n).select(0, n.fmod(GRAIN));
    match rest.as_number().is_some_and(|rest| rest.int() == 0) {
        true => raised(n),
        false => raised(n - rest) * raised(rest),
    }
}

/// A power that is a whole number of the base's type is exact, where `f64` would round it.
fn integer_to_float<'g>(x: Value<'g>, y: Value<'g>) -> Value<'g> {
    let (dtype, rounded) = (x.dtype(), x.astype(DType::F64).pow(y));
    let bits = 8 * dtype.bytes() as i32 - i32::from(dtype.is_signed());
    // With a larger exponent, only the powers of 0, 1 and -1 are in range.
    let count = y.clip(0, 64).trunc();
    let is_exact = count.equal(y) & rounded.abs().less(2f64.powi(bits));
    is_exact.select(x.pow(count.astype(dtype)), rounded.astype(dtype))
}
