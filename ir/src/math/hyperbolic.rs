//! The hyperbolic functions and their inverses, from the exponential and the logarithm of the
//! argument's magnitude.

use super::exponential::{exp_limit, exp_pair, exp_parts, power_of_two};
use super::logarithm::log_of_pair;
use super::machine::Machine;
use super::pair::Pair;
use super::value::{INFINITY, NAN, Real, fma, two_to};

/// Below this, x² vanishes beside 1. Above its inverse, 1 vanishes beside x².
#[inline(always)]
fn negligible<M: Machine>() -> f64 {
    two_to(-2 - M::FRACTION as i64 / 2)
}

/// a + a³ P(a²).
#[inline(always)]
fn odd_series<M: Machine>(a: Real<M>, coefficients: &[f64]) -> Real<M> {
    let z = a * a;
    fma(a * z, z.polynomial(coefficients), a)
}

/// (e^a + `sign` e^-a) / 2 for a ≥ 0. Scaling comes last, as e^a overflows before the result.
#[inline(always)]
fn mean_of_exponentials<M: Machine>(a: Real<M>, sign: f64) -> Real<M> {
    let (exponent, m) = exp_pair(Pair::new(a.at_most(exp_limit::<M>()), 0.0));
    let lesser = power_of_two(exponent.value().at_most(40.0) * -2.0) / m.high;
    exponent.apply(0.5 * (m.high + fma(lesser, sign, m.low)))
}

#[inline(always)]
pub fn sinh<M: Machine>(x: Real<M>) -> Real<M> {
    let a = x.abs();
    let near = odd_series(a, M::CONSTANTS.sinh);
    a.below(1.0).select(near, mean_of_exponentials(a, -1.0)).flip(x.sign())
}

#[inline(always)]
pub fn cosh<M: Machine>(x: Real<M>) -> Real<M> {
    mean_of_exponentials(x.abs(), 1.0)
}

#[inline(always)]
pub fn tanh<M: Machine>(x: Real<M>) -> Real<M> {
    let a = x.abs();
    let (exponent, m) = exp_parts((a + a).at_most(40.0));
    let far = 1.0 - 2.0 / fma(m, power_of_two(exponent.value()), 1.0);
    a.below(0.75).select(odd_series(a, M::CONSTANTS.tanh), far).flip(x.sign())
}

/// ln(a + √(a² + `offset`)), which is ln(2a) well before a² overflows.
#[inline(always)]
fn log_of_root_sum<M: Machine>(a: Real<M>, offset: f64) -> Real<M> {
    let square = Pair::product(a, a);
    let root = Pair::sum(square.high, offset).nudge(square.low).normalize().sqrt();
    let sum = Pair::sum(a, root.high).nudge(root.low);
    let huge = a.above(1.0 / negligible::<M>());
    log_of_pair(Pair::select(huge, Pair::new(a, 0.0), sum), Some(huge.select(1.0, 0.0)))
}

#[inline(always)]
pub fn asinh<M: Machine>(x: Real<M>) -> Real<M> {
    let a = x.abs();
    a.below(negligible::<M>()).select(a, log_of_root_sum(a, 1.0)).flip(x.sign())
}

#[inline(always)]
pub fn acosh<M: Machine>(x: Real<M>) -> Real<M> {
    x.below(1.0).select(NAN, log_of_root_sum(x, -1.0))
}

#[inline(always)]
pub fn atanh<M: Machine>(x: Real<M>) -> Real<M> {
    let a = x.abs();
    let ratio = Pair::ordered_sum(1.0, a) / Pair::ordered_sum(1.0, -a);
    let far =
        a.below(1.0).select(0.5 * log_of_pair(ratio, None), a.equals(1.0).select(INFINITY, NAN));
    a.below(negligible::<M>()).select(a, far).flip(x.sign())
}
