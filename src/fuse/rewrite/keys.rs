//! Turns elements into signed integers with the same order, so that only those are ever sorted.

use kfuse_ir::DType;
use kfuse_ir::op::MapOp::{
    self, Add, And, Bitcast, Cast, Gt, Lt, Min, Not, Or, Shl, Shr, Sub, Xor,
};
use kfuse_ir::scalar::Scalar;

use super::Rewriter;
use crate::flow::ValueId;

/// How a type's elements become keys.
#[derive(Clone, Copy)]
pub(super) struct Keying {
    pub dtype: DType,
    pub descending: bool,
}

impl Keying {
    /// The signed integers that have an element's width in a register.
    fn integers(self) -> DType {
        if self.dtype.bytes() == 8 { DType::I64 } else { DType::I32 }
    }

    fn infinity(self) -> i128 {
        Scalar::highest(self.dtype.computed()).bits().into()
    }

    /// How far floats move away from zero in keys of this type: by all that NaNs leave unused.
    fn gap(self, keys: DType) -> i128 {
        (Scalar::highest(keys).int() - self.infinity() - 1) & !1
    }
}

impl Rewriter<'_> {
    /// Keys that are equal where the elements are, and for all NaNs.
    pub(super) fn keys(&mut self, x: ValueId, how: Keying) -> ValueId {
        let integers = how.integers();
        let keys = if how.dtype.is_float() {
            let (magnitude, sign) = self.magnitude_and_sign(x, how, integers);
            self.signed(magnitude, sign)
        } else if how.dtype.is_unsigned() && how.dtype.bytes() >= 4 {
            let bits = self.unary(Bitcast, x, integers);
            self.with_number(Xor, bits, Scalar::lowest(integers).int())
        } else {
            self.unary(Cast, x, integers)
        };
        if how.descending { self.unary(Not, keys, integers) } else { keys }
    }

    /// Keys that [`elements`](Self::elements_of) can turn back. The two zeros of floats are equal, and
    /// so must keep their order along the axis. Their keys lie in the gap, and hold position and sign.
    /// Where 32 bits have no room for that, they have 64.
    pub(super) fn whole_keys(
        &mut self,
        x: ValueId,
        axis: usize,
        how: Keying,
        has_room: bool,
    ) -> ValueId {
        if !how.dtype.is_float() {
            return self.keys(x, how);
        }
        let dtype = if has_room { how.integers() } else { DType::I64 };
        let ((magnitude, sign), gap) = (self.magnitude_and_sign(x, how, dtype), how.gap(dtype));
        let capped = self.with_number(Min, magnitude, how.infinity() + 1);
        let moved = self.with_number(Add, capped, gap);
        let direction = if how.descending { self.unary(Not, sign, dtype) } else { sign };
        let number = self.signed(moved, direction);

        let position = self.positions(x, axis);
        let position = self.unary(Cast, position, dtype);
        let twice = self.binary(Add, position, position);
        let place = self.with_number(Sub, twice, gap);
        let zero = self.binary(Sub, place, sign);
        let is_number = self.with_number(Gt, magnitude, 0);
        self.select(is_number, number, zero)
    }

    /// The elements that have these [whole keys](Self::whole_keys).
    pub(super) fn elements_of(&mut self, keys: ValueId, how: Keying) -> ValueId {
        let (integers, dtype) = (how.integers(), self.flow[keys].dtype);
        if !how.dtype.is_float() {
            let keys = if how.descending { self.unary(Not, keys, dtype) } else { keys };
            if !how.dtype.is_unsigned() || how.dtype.bytes() < 4 {
                return self.unary(Cast, keys, how.dtype);
            }
            let bits = self.with_number(Xor, keys, Scalar::lowest(integers).int());
            return self.unary(Bitcast, bits, how.dtype);
        }
        let size = self.unary(MapOp::Abs, keys, dtype);
        let magnitude = self.with_number(Sub, size, how.gap(dtype));
        let is_number = self.with_number(Gt, magnitude, 0);
        let is_negative = self.with_number(if how.descending { Gt } else { Lt }, keys, 0);
        let is_nan = self.with_number(Gt, magnitude, how.infinity());

        let nan = Scalar::from_float(how.dtype.computed(), f64::NAN).canonical().bits().into();
        let [nan, sign] = [nan, Scalar::lowest(integers).int()]
            .map(|bits| self.constant(Scalar::from_int(integers, bits), &[]));
        let [keys, magnitude] = [keys, magnitude].map(|wide| self.unary(Cast, wide, integers));
        let positive = self.select(is_nan, nan, magnitude);
        let negative = self.binary(Or, magnitude, sign);
        let number = self.select(is_negative, negative, positive);
        let zero = self.with_number(Shl, keys, 8 * integers.bytes() as i128 - 1);
        let bits = self.select(is_number, number, zero);
        let float = self.unary(Bitcast, bits, how.dtype.computed());
        self.unary(Cast, float, how.dtype)
    }

    /// Keys of narrow floats that tell the zeros apart, as -1 and 0.
    pub(super) fn total_keys(&mut self, x: ValueId, how: Keying) -> ValueId {
        let (magnitude, sign) = self.magnitude_and_sign(x, how, DType::I32);
        let keys = self.binary(Xor, magnitude, sign);
        if how.descending { self.unary(Not, keys, DType::I32) } else { keys }
    }

    /// The elements that have these [total keys](Self::total_keys).
    pub(super) fn floats_of(&mut self, keys: ValueId, how: Keying) -> ValueId {
        let keys = if how.descending { self.unary(Not, keys, DType::I32) } else { keys };
        let sign = self.with_number(Shr, keys, 31);
        let flipped = self.with_number(And, sign, i32::MAX.into());
        let bits = self.binary(Xor, keys, flipped);
        let float = self.unary(Bitcast, bits, DType::F32);
        self.unary(Cast, float, how.dtype)
    }

    /// Keys of 64 bits, from the upper half of each and the lower, which is not negative.
    pub(super) fn paired(&mut self, upper: ValueId, lower: ValueId) -> ValueId {
        let wide = self.unary(Cast, upper, DType::I64);
        let shifted = self.with_number(Shl, wide, 32);
        self.binary(Or, shifted, lower)
    }

    pub(super) fn lower_halves(&mut self, keys: ValueId) -> ValueId {
        self.with_number(And, keys, u32::MAX.into())
    }

    /// The bits of floats without their signs, and all ones for those that are negative. No NaN is.
    fn magnitude_and_sign(&mut self, x: ValueId, how: Keying, dtype: DType) -> (ValueId, ValueId) {
        let (wide, integers) = (self.unary(Cast, x, how.dtype.computed()), how.integers());
        let bits = self.unary(Bitcast, wide, integers);
        let magnitude = self.with_number(And, bits, Scalar::highest(integers).int());
        let sign = self.with_number(Shr, bits, 8 * integers.bytes() as i128 - 1);
        (self.unary(Cast, magnitude, dtype), self.unary(Cast, sign, dtype))
    }

    fn signed(&mut self, magnitude: ValueId, sign: ValueId) -> ValueId {
        let flipped = self.binary(Xor, magnitude, sign);
        self.binary(Sub, flipped, sign)
    }
}
