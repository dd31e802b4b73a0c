//! Numbers of about twice the precision, as the unevaluated sum of two floats.
//!
//! The low part is meaningless, and often NaN, when the high part is not finite.

use std::ops::{Add, Div, Mul, Neg};

use super::machine::Machine;
use super::value::{Mask, Real, fma};

/// `high + low`, where `low` is within a few ULP of `high` unless said otherwise.
#[derive(Clone, Copy)]
pub struct Pair<M: Machine> {
    pub high: Real<M>,
    pub low: Real<M>,
}

impl<M: Machine> Pair<M> {
    #[inline(always)]
    pub fn new(high: impl Into<Real<M>>, low: impl Into<Real<M>>) -> Self {
        Pair { high: high.into(), low: low.into() }
    }

    #[inline(always)]
    pub fn constant([high, low]: [f64; 2]) -> Self {
        Pair::new(high, low)
    }

    /// `a + b` exactly.
    #[inline(always)]
    pub fn sum(a: Real<M>, b: impl Into<Real<M>>) -> Self {
        let b = b.into();
        let high = a + b;
        let b_taken = high - a;
        Pair { high, low: (a - (high - b_taken)) + (b - b_taken) }
    }

    /// `a + b` exactly, provided that `a` is a multiple of the ULP of `b`, as when `|a| ≥ |b|`.
    #[inline(always)]
    pub fn ordered_sum(a: impl Into<Real<M>>, b: Real<M>) -> Self {
        let a = a.into();
        let high = a + b;
        Pair { high, low: (a - high) + b }
    }

    /// `a * b` exactly, barring underflow.
    #[inline(always)]
    pub fn product(a: Real<M>, b: impl Into<Real<M>>) -> Self {
        let b = b.into();
        let high = a * b;
        Pair { high, low: fma(a, b, -high) }
    }

    #[inline(always)]
    pub fn select(mask: Mask<M>, yes: Self, no: Self) -> Self {
        Pair::new(mask.select(yes.high, no.high), mask.select(yes.low, no.low))
    }

    /// The nearest float.
    #[inline(always)]
    pub fn round(self) -> Real<M> {
        self.high + self.low
    }

    /// The same number with the nearest float as its high part.
    #[inline(always)]
    pub fn normalize(self) -> Self {
        Pair::ordered_sum(self.high, self.low)
    }

    /// Adds `small` to the low part.
    #[inline(always)]
    pub fn nudge(self, small: impl Into<Real<M>>) -> Self {
        Pair::new(self.high, self.low + small)
    }

    /// `larger + self`, under the condition of [`Pair::ordered_sum`].
    #[inline(always)]
    pub fn added_to(self, larger: impl Into<Real<M>>) -> Self {
        Pair::ordered_sum(larger, self.high).nudge(self.low)
    }

    /// Multiplies by zero or a signed power of two.
    #[inline(always)]
    pub fn scale(self, factor: impl Into<Real<M>>) -> Self {
        let factor = factor.into();
        Pair::new(self.high * factor, self.low * factor)
    }

    #[inline(always)]
    pub fn times(self, factor: Real<M>) -> Self {
        let product = Pair::product(self.high, factor);
        Pair::new(product.high, fma(self.low, factor, product.low))
    }

    /// The square root, also of zero.
    #[inline(always)]
    pub fn sqrt(self) -> Self {
        let high = self.high.sqrt();
        let low = (fma(-high, high, self.high) + self.low) / (high + high);
        Pair::new(high, high.equals(0.0).select(0.0, low))
    }
}

impl<M: Machine> Neg for Pair<M> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        Pair::new(-self.high, -self.low)
    }
}

impl<M: Machine> Add for Pair<M> {
    type Output = Self;

    /// If the high parts cancel, the result needs normalizing.
    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Pair::sum(self.high, other.high).nudge(self.low + other.low)
    }
}

impl<M: Machine> Mul for Pair<M> {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        let product = self.times(other.high);
        Pair::new(product.high, fma(self.high, other.low, product.low))
    }
}

impl<M: Machine> Div for Pair<M> {
    type Output = Self;

    #[inline(always)]
    fn div(self, other: Self) -> Self {
        let inverse = 1.0 / other.high;
        let high = self.high * inverse;
        let rest = fma(-high, other.low, fma(-high, other.high, self.high) + self.low);
        Pair::new(high, rest * inverse)
    }
}
