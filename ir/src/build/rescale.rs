//! Products of floats that do not depend on whether a part of them overflows or underflows.
//!
//! Lanes and blocks multiply their own factors first, so one may reach infinity and another 0 where
//! the whole is an ordinary number. Sums of exponents and of logarithms have no such limit. They are
//! taken in the same pass, and stand in wherever the plain product is 0, infinite or NaN.

use std::f64::consts::FRAC_1_SQRT_2;

use super::Value;
use crate::DType;
use crate::op::Reducer;
use crate::scalar::Scalar;

/// The layout of `f32` or `f64`.
#[derive(Clone, Copy)]
struct Format {
    float: DType,
    integer: DType,
    fraction_bits: i32,
    bias: i32,
}

impl Format {
    fn of(float: DType) -> Format {
        match float {
            DType::F64 => Format { float, integer: DType::I64, fraction_bits: 52, bias: 1023 },
            _ => Format { float, integer: DType::I32, fraction_bits: 23, bias: 127 },
        }
    }

    /// 2 to the power of an integer that is the exponent of a normal float.
    fn two_to(self, exponent: Value) -> Value {
        ((exponent.astype(self.integer) + self.bias) << self.fraction_bits).bitcast(self.float)
    }
}

impl<'g> Value<'g> {
    /// The product, where `fold` reduces or scans in the language's order.
    pub(super) fn rescaled_product(
        self,
        fold: impl Fn(Value<'g>, Reducer) -> Value<'g>,
    ) -> Value<'g> {
        let plain = fold(self, Reducer::Prod);
        if !self.dtype().is_float() || plain.id == self.id {
            return plain;
        }
        let format = Format::of(self.dtype());
        let (bits, size) = (self.as_integer(), self.abs());
        // Fractions between 0.71 and 1.42 have logarithms of both signs, whose sum stays small.
        let lowest = Scalar::from_float(format.float, FRAC_1_SQRT_2).bits();
        let exponent = (size.as_integer() - lowest) >> format.fraction_bits;
        let exponent = exponent.clip(1 - format.bias, format.bias - 1);
        // Zeros, infinities and NaN go through the logarithm, whose sum then has the right one.
        let logarithm = fold((size * format.two_to(-exponent)).log2(), Reducer::Sum);
        // The top bit counts the negative factors, modulo 2.
        let negative = bits.less(0).astype(DType::I64) << 63;
        let both = fold(exponent.astype(DType::I64) + negative, Reducer::Sum);
        let exponent = both << 1 >> 1;

        let whole = logarithm.isfinite().select(logarithm.round(), 0);
        let limit = 2 * (format.bias - 1);
        let power =
            (exponent + whole.astype(DType::I64)).clip(-limit, limit).astype(format.integer);
        // In two steps, since the power itself may be beyond the range.
        let [first, second] = [power >> 1, power - (power >> 1)].map(|part| format.two_to(part));
        let size = (logarithm - whole).exp2() * first * second;
        let rescaled = (both ^ exponent).less(0).select(-size, size);
        (plain.isfinite() & plain.not_equal(0)).select(plain, rescaled)
    }
}
