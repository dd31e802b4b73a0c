//! Floats, words and truth values on any [`Machine`], with operators, so that the functions read
//! as math. A Rust literal stands for a constant wherever a value is expected.

use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Shl, Shr, Sub};

use super::machine::{Arithmetic, Comparison, Integer, Logic, Machine, Unary};

/// A float.
#[derive(Clone, Copy)]
pub struct Real<M: Machine>(pub M::Real);

/// An unsigned integer as wide as a float.
#[derive(Clone, Copy)]
pub struct Word<M: Machine>(M::Word);

/// A truth value.
#[derive(Clone, Copy)]
pub struct Mask<M: Machine>(M::Mask);

pub const INFINITY: f64 = f64::INFINITY;
pub const NAN: f64 = f64::NAN;

/// 2^`exponent`, for the exponent of a normal `f64`.
#[inline(always)]
pub const fn two_to(exponent: i64) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// `a * b + c`, rounded once.
#[inline(always)]
pub fn fma<M: Machine>(a: Real<M>, b: impl Into<Real<M>>, c: impl Into<Real<M>>) -> Real<M> {
    Real(M::fma(a.0, b.into().0, c.into().0))
}

impl<M: Machine> Real<M> {
    #[inline(always)]
    pub fn abs(self) -> Self {
        Real(M::unary(Unary::Abs, self.0))
    }

    #[inline(always)]
    pub fn sqrt(self) -> Self {
        Real(M::unary(Unary::Sqrt, self.0))
    }

    #[inline(always)]
    pub fn bits(self) -> Word<M> {
        Word(M::to_bits(self.0))
    }

    #[inline(always)]
    pub fn below(self, other: impl Into<Self>) -> Mask<M> {
        Mask(M::compare(Comparison::Less, self.0, other.into().0))
    }

    #[inline(always)]
    pub fn above(self, other: impl Into<Self>) -> Mask<M> {
        other.into().below(self)
    }

    #[inline(always)]
    pub fn equals(self, other: impl Into<Self>) -> Mask<M> {
        Mask(M::compare(Comparison::Equal, self.0, other.into().0))
    }

    #[inline(always)]
    pub fn is_number(self) -> Mask<M> {
        self.equals(self)
    }

    /// The lesser of this and `limit`. A NaN stays one.
    #[inline(always)]
    pub fn at_most(self, limit: f64) -> Self {
        self.above(limit).select(limit, self)
    }

    /// The greater of this and `limit`. A NaN stays one.
    #[inline(always)]
    pub fn at_least(self, limit: f64) -> Self {
        self.below(limit).select(limit, self)
    }

    /// The sign bit, in place.
    #[inline(always)]
    pub fn sign(self) -> Word<M> {
        self.bits() & (1 << (M::WIDTH - 1))
    }

    /// This, negated if `sign` is the sign bit and unchanged if it is 0.
    #[inline(always)]
    pub fn flip(self, sign: Word<M>) -> Self {
        (self.bits() ^ sign).as_real()
    }

    /// The polynomial with these coefficients, constant term first, by Horner's rule.
    #[inline(always)]
    pub fn polynomial(self, coefficients: &[f64]) -> Self {
        let (&last, rest) = coefficients.split_last().expect("a polynomial has a term");
        self.horner(rest, Real::from(last))
    }

    /// As [`Real::polynomial`], but the higher even and odd terms of a long one form two chains
    /// that run side by side. It is less accurate where those terms are large and cancel.
    #[inline(always)]
    pub fn parallel_polynomial(self, coefficients: &[f64]) -> Self {
        if coefficients.len() < 10 {
            return self.polynomial(coefficients);
        }
        let (first, rest) = coefficients.split_at(2 + coefficients.len() % 2);
        let (last, pairs) = rest.as_chunks::<2>().0.split_last().expect("four pairs or more");
        let square = self * self;
        let (mut even, mut odd) = (Real::from(last[0]), Real::from(last[1]));
        for &[next_even, next_odd] in pairs.iter().rev() {
            (even, odd) = (fma(even, square, next_even), fma(odd, square, next_odd));
        }
        self.horner(first, fma(odd, self, even))
    }

    #[inline(always)]
    fn horner(self, lower: &[f64], mut sum: Self) -> Self {
        for &coefficient in lower.iter().rev() {
            sum = fma(sum, self, coefficient);
        }
        sum
    }
}

impl<M: Machine> Word<M> {
    /// The float with these bits.
    #[inline(always)]
    pub fn as_real(self) -> Real<M> {
        Real(M::from_bits(self.0))
    }

    /// This integer plus `M::INTEGRAL`, which it must be less than. Unlike a conversion, it is
    /// fast for 64-bit lanes on every vector unit.
    #[inline(always)]
    pub fn plus_integral(self) -> Real<M> {
        (self | ((M::BIAS + M::FRACTION) << M::FRACTION)).as_real()
    }

    #[inline(always)]
    pub fn mul_high(self, other: Self) -> Self {
        Word(M::integer(Integer::MulHigh, self.0, other.0))
    }

    #[inline(always)]
    pub fn below(self, other: Self) -> Mask<M> {
        Mask(M::compare_words(Comparison::Less, self.0, other.0))
    }

    /// Whether the one bit that is set in `bit` is set here.
    #[inline(always)]
    pub fn has(self, bit: u64) -> Mask<M> {
        Mask(M::compare_words(Comparison::Equal, (self & bit).0, M::word(bit)))
    }
}

impl<M: Machine> Mask<M> {
    #[inline(always)]
    pub fn select(self, yes: impl Into<Real<M>>, no: impl Into<Real<M>>) -> Real<M> {
        Real(M::select(self.0, yes.into().0, no.into().0))
    }

    #[inline(always)]
    pub fn select_word(self, yes: impl Into<Word<M>>, no: impl Into<Word<M>>) -> Word<M> {
        Word(M::select_words(self.0, yes.into().0, no.into().0))
    }

    /// Selects, computing `yes` only if some lane needs it. It then runs on the other lanes too.
    #[inline(always)]
    pub fn rarely<const N: usize>(
        self,
        yes: impl FnOnce() -> [Real<M>; N],
        no: [Real<M>; N],
    ) -> [Real<M>; N] {
        M::rarely(self.0, || yes().map(|value| value.0), no.map(|value| value.0)).map(Real)
    }
}

impl<M: Machine> From<f64> for Real<M> {
    #[inline(always)]
    fn from(value: f64) -> Self {
        Real(M::real(value))
    }
}

impl<M: Machine> From<u64> for Word<M> {
    #[inline(always)]
    fn from(value: u64) -> Self {
        Word(M::word(value))
    }
}

impl<M: Machine> Neg for Real<M> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        Real(M::unary(Unary::Neg, self.0))
    }
}

impl<M: Machine> Not for Mask<M> {
    type Output = Self;

    #[inline(always)]
    fn not(self) -> Self {
        Mask(M::not(self.0))
    }
}

macro_rules! operators {
    ($value:ident by $family:ident: $($operator:ident $method:ident $op:path),*) => {$(
        impl<M: Machine, T: Into<$value<M>>> $operator<T> for $value<M> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: T) -> Self {
                $value(M::$family($op, self.0, other.into().0))
            }
        }
    )*};
}

operators!(Real by arithmetic:
    Add add Arithmetic::Add, Sub sub Arithmetic::Sub,
    Mul mul Arithmetic::Mul, Div div Arithmetic::Div);
operators!(Word by integer:
    Add add Integer::Add, Sub sub Integer::Sub, Mul mul Integer::Mul,
    BitAnd bitand Integer::And, BitOr bitor Integer::Or, BitXor bitxor Integer::Xor,
    Shl shl Integer::Shl, Shr shr Integer::Shr);
operators!(Mask by logic: BitAnd bitand Logic::And, BitOr bitor Logic::Or);

macro_rules! literal_on_the_left {
    ($($operator:ident $method:ident),*) => {$(
        impl<M: Machine> $operator<Real<M>> for f64 {
            type Output = Real<M>;

            #[inline(always)]
            fn $method(self, other: Real<M>) -> Real<M> {
                Real::from(self).$method(other)
            }
        }
    )*};
}

literal_on_the_left!(Add add, Sub sub, Mul mul, Div div);
