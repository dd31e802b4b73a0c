//! The logarithms. Each writes x as 2^k (1 + f) with 1 + f between √½ and √2, and takes
//! ln(1 + f) = 2 atanh(s), where s = f / (2 + f), from a polynomial in s².

use std::f64::consts::FRAC_1_SQRT_2;

use super::machine::Machine;
use super::pair::Pair;
use super::value::{INFINITY, NAN, Real, fma, two_to};

/// k and f, for a positive finite `x`.
#[inline(always)]
fn reduce<M: Machine>(x: Real<M>) -> (Real<M>, Real<M>) {
    let least = if M::WIDTH == 32 {
        u64::from((FRAC_1_SQRT_2 as f32).to_bits())
    } else {
        FRAC_1_SQRT_2.to_bits()
    };
    let denormal = x.below(two_to(1 - M::BIAS as i64));
    let normal = denormal.select(x * M::INTEGRAL, x);
    // The sum carries into the exponent when the significand is √2 or more.
    let bits = normal.bits() + ((M::BIAS << M::FRACTION) - least);
    let offset = M::INTEGRAL + M::BIAS as f64;
    let offset = denormal.select(offset + M::FRACTION as f64, offset);
    let k = (bits >> M::FRACTION).plus_integral() - offset;
    (k, ((bits & ((1 << M::FRACTION) - 1)) + least).as_real() - 1.0)
}

/// ln(1 + f) - f + `small`. As 2s = f - s f, the rounding of s touches only this lesser part.
#[inline(always)]
fn tail<M: Machine>(f: Real<M>, small: impl Into<Real<M>>) -> Real<M> {
    let s = f / (2.0 + f);
    let z = s * s;
    fma(s, fma(z, z.polynomial(M::CONSTANTS.log), -f), small)
}

/// `result` if `x` is positive and finite, and otherwise what any logarithm of `x` is.
#[inline(always)]
pub fn with_special_values<M: Machine>(x: Real<M>, result: Real<M>) -> Real<M> {
    x.above(0.0).select(x.below(INFINITY).select(result, x), x.equals(0.0).select(-INFINITY, NAN))
}

/// ln(2^`doublings` x).
#[inline(always)]
pub fn log_of_pair<M: Machine>(x: Pair<M>, doublings: Option<Real<M>>) -> Real<M> {
    let [ln2_high, ln2_low] = M::CONSTANTS.ln2;
    let (k, f) = reduce(x.high);
    let k = doublings.map_or(k, |doublings| k + doublings);
    let rest = tail(f, fma(k, ln2_low, x.low / x.high));
    with_special_values(x.high, Pair::ordered_sum(k * ln2_high, f).nudge(rest).round())
}

/// k ln(2) + 2 atanh(s), good to about 10 bits more than a float holds.
#[inline(always)]
pub fn log_series<M: Machine>(k: Real<M>, s: Pair<M>) -> Pair<M> {
    let [ln2_high, ln2_low] = M::CONSTANTS.ln2;
    let [third_high, third_low] = M::CONSTANTS.third;
    let z = s * s;
    let rounded = z.round();
    let higher = rounded * rounded.polynomial(M::CONSTANTS.log_precise);
    let series = Pair::ordered_sum(2.0 * third_high, higher).nudge(2.0 * third_low);
    (s * (z * series).added_to(2.0)).added_to(k * ln2_high).nudge(k * ln2_low).normalize()
}

/// ln(x) as precisely as [`log_series`], for a positive finite `x`.
#[inline(always)]
pub fn log_precise<M: Machine>(x: Real<M>) -> Pair<M> {
    let (k, f) = reduce(x);
    log_series(k, Pair::new(f, 0.0) / Pair::ordered_sum(2.0, f))
}

#[inline(always)]
pub fn log<M: Machine>(x: Real<M>) -> Real<M> {
    let [ln2_high, ln2_low] = M::CONSTANTS.ln2;
    let (k, f) = reduce(x);
    with_special_values(x, fma(k, ln2_high, f) + tail(f, k * ln2_low))
}

#[inline(always)]
pub fn log2<M: Machine>(x: Real<M>) -> Real<M> {
    let (k, f) = reduce(x);
    let fraction = Pair::ordered_sum(f, tail(f, 0.0)) * Pair::constant(M::CONSTANTS.log2_e);
    with_special_values(x, fraction.added_to(k).round())
}

#[inline(always)]
pub fn log10<M: Machine>(x: Real<M>) -> Real<M> {
    let (k, f) = reduce(x);
    let fraction = Pair::ordered_sum(f, tail(f, 0.0)) * Pair::constant(M::CONSTANTS.log10_e);
    let whole = Pair::constant(M::CONSTANTS.log10_2).times(k);
    with_special_values(x, fraction.added_to(whole.high).nudge(whole.low).round())
}

#[inline(always)]
pub fn log1p<M: Machine>(x: Real<M>) -> Real<M> {
    x.equals(0.0).select(x, log_of_pair(Pair::sum(x, 1.0), None))
}
