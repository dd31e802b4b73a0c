//! The error function and its complement.

use super::exponential::exp_pair;
use super::machine::Machine;
use super::pair::Pair;
use super::value::{Real, fma};

#[inline(always)]
pub fn erf<M: Machine>(x: Real<M>) -> Real<M> {
    let constants = M::CONSTANTS;
    let near = fma(x, (x * x).parallel_polynomial(constants.erf_near), x);
    // The fourth root of erfc falls gently enough for a short polynomial, which spares an
    // exponential. An even power also keeps the result from passing 1.
    let a = x.abs();
    let t = a.at_most(constants.erf_limit) - constants.erf_split;
    let root = t.parallel_polynomial(constants.erf_far);
    let square = root * root;
    let far = fma(-square, square, 1.0).flip(x.sign());
    a.below(constants.erf_split).select(near, far)
}

#[inline(always)]
pub fn erfc<M: Machine>(x: Real<M>) -> Real<M> {
    let constants = M::CONSTANTS;
    let near = fma(-x, (x * x).polynomial(constants.erf_near), 1.0 - x);
    let a = x.abs().at_most(constants.erfc_limit);
    let t = (a - constants.erfc_pole) / (a + constants.erfc_pole);
    let ratio =
        Pair::ordered_sum(1.0, t.polynomial(constants.erfc)) / Pair::ordered_sum(a + a, 1.0.into());
    let (exponent, m) = exp_pair(Pair::product(-a, a));
    let far = exponent.apply((m * ratio).round());
    a.below(0.5).select(near, x.below(0.0).select(2.0 - far, far))
}
