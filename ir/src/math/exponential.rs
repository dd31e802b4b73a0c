//! The exponentials. Each writes x as n ln(2) + r, takes e^r from a polynomial and scales it by
//! 2^n. None has a slow path, since masked softmax rows are full of -inf.

use std::f64::consts::LN_2;

use super::machine::Machine;
use super::pair::Pair;
use super::value::{Real, fma, two_to};

/// An integer n, up to about twice the largest exponent, held so that 2^n is cheap to apply.
#[derive(Clone, Copy)]
pub struct Exponent<M: Machine>(Real<M>);

impl<M: Machine> Exponent<M> {
    /// Leaves the sum of two exponent fields in the low bits.
    const OFFSET: f64 = M::ROUNDER + 2.0 * M::BIAS as f64;

    /// The least n. Its factors are zeros, so applying it is not an underflow, which CPUs take
    /// several times longer over.
    const LEAST: f64 = -2.0 * M::BIAS as f64;

    /// The integer nearest to x / ln(2).
    #[inline(always)]
    fn of_exp(x: Real<M>) -> Self {
        Exponent(fma(x, M::CONSTANTS.log2_e[0], Self::OFFSET))
    }

    #[inline(always)]
    pub fn value(self) -> Real<M> {
        self.0 - Self::OFFSET
    }

    /// `x` 2^n. Two factors reach the denormals and infinity, and only the second rounds.
    #[inline(always)]
    pub fn apply(self, x: Real<M>) -> Real<M> {
        let both = self.0.bits();
        let first = both >> 1;
        x * (first << M::FRACTION).as_real() * ((both - first) << M::FRACTION).as_real()
    }
}

/// 2^n, for the exponent n of a normal float.
#[inline(always)]
pub fn power_of_two<M: Machine>(n: Real<M>) -> Real<M> {
    ((n + (M::ROUNDER + M::BIAS as f64)).bits() << M::FRACTION).as_real()
}

/// Beyond this magnitude, e^x rounds to zero or to infinity.
#[inline(always)]
pub fn exp_limit<M: Machine>() -> f64 {
    M::pick(104.0, 746.0)
}

/// Brings `x` within [`exp_limit`].
#[inline(always)]
pub fn clamp<M: Machine>(x: Pair<M>) -> Pair<M> {
    let limit = exp_limit::<M>();
    Pair::new(x.high.at_least(-limit).at_most(limit), x.high.abs().below(limit).select(x.low, 0.0))
}

/// n and m such that e^x = 2^n m, provided that n fits an [`Exponent`].
#[inline(always)]
pub fn exp_parts<M: Machine>(x: Real<M>) -> (Exponent<M>, Real<M>) {
    let [ln2_high, ln2_low] = M::CONSTANTS.ln2;
    let exponent = Exponent::of_exp(x);
    let n = exponent.value();
    let r = fma(n, -ln2_low, fma(n, -ln2_high, x));
    (exponent, fma(r.polynomial(M::CONSTANTS.exp), r, 1.0))
}

/// n and r such that x = n ln(2) + r. The parts of r overlap.
#[inline(always)]
fn reduce<M: Machine>(x: Pair<M>) -> (Exponent<M>, Pair<M>) {
    let [ln2_high, ln2_low] = M::CONSTANTS.ln2;
    let exponent = Exponent::of_exp(x.high);
    let n = exponent.value();
    (exponent, Pair::new(fma(n, -ln2_high, x.high), fma(n, -ln2_low, x.low)))
}

/// e^r - 1 - `r.high`.
#[inline(always)]
fn tail<M: Machine>(r: Pair<M>) -> Real<M> {
    let rounded = r.round();
    fma(rounded * rounded, rounded.polynomial(M::CONSTANTS.expm1), r.low)
}

/// As [`exp_parts`], with m good to about a quarter of an ULP.
#[inline(always)]
pub fn exp_pair<M: Machine>(x: Pair<M>) -> (Exponent<M>, Pair<M>) {
    let (exponent, r) = reduce(x);
    (exponent, Pair::ordered_sum(1.0, r.high).nudge(tail(r)).normalize())
}

/// As [`exp_parts`], with m good to about 9 bits more than a float holds.
#[inline(always)]
pub fn exp_precise<M: Machine>(x: Pair<M>) -> (Exponent<M>, Pair<M>) {
    let (exponent, r) = reduce(x);
    let Pair { high: r, low } = Pair::sum(r.high, r.low);
    let [third_high, third_low] = M::CONSTANTS.third;
    let cubic = Pair::ordered_sum(third_high / 2.0, r * r.polynomial(M::CONSTANTS.exp_precise));
    let quadratic = cubic.nudge(third_low / 2.0).times(r).added_to(0.5);
    let m = quadratic.times(r).added_to(1.0).times(r).added_to(1.0);
    (exponent, m.nudge(m.high * low))
}

#[inline(always)]
pub fn exp<M: Machine>(x: Real<M>) -> Real<M> {
    let x = x.at_least(Exponent::<M>::LEAST * LN_2).at_most(exp_limit::<M>());
    let (exponent, m) = exp_parts(x);
    exponent.apply(m)
}

#[inline(always)]
pub fn exp2<M: Machine>(x: Real<M>) -> Real<M> {
    let x = x.at_least(Exponent::<M>::LEAST).at_most((M::BIAS + 1) as f64);
    let exponent = Exponent(x + Exponent::<M>::OFFSET);
    let r = x - exponent.value();
    exponent.apply(fma(r.polynomial(M::CONSTANTS.exp2), r, 1.0))
}

#[inline(always)]
pub fn expm1<M: Machine>(x: Real<M>) -> Real<M> {
    let (exponent, r) = reduce(Pair::new(x.at_least(-40.0).at_most(M::pick(89.0, 710.0)), 0.0));
    // Half the result comes first, since 2^n alone can overflow where the result does not.
    let scale = power_of_two(exponent.value() - 1.0);
    let half = fma(scale, tail(r), fma(scale, r.high, scale - 0.5));
    x.abs().below(two_to(-2 - M::FRACTION as i64)).select(x, half + half)
}
