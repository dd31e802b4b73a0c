//! `hypot` and `logaddexp`: functions of two arguments that must not overflow, underflow or lose
//! digits on the way to a result that does not.

use std::f64::consts::SQRT_2;

use super::exponential::{clamp, exp_precise};
use super::logarithm::log_series;
use super::machine::Machine;
use super::pair::Pair;
use super::value::{INFINITY, NAN, Real, fma, two_to};

#[inline(always)]
pub fn hypot<M: Machine>(x: Real<M>, y: Real<M>) -> Real<M> {
    let (x, y) = (x.abs(), y.abs());
    let swap = x.below(y);
    let (larger, smaller) = (swap.select(y, x), swap.select(x, y));
    // A power of two that brings the larger square well within the normal range.
    let step = M::pick(two_to(100), two_to(700));
    let reach = M::pick(two_to(50), two_to(350));
    let (huge, tiny) = (larger.above(reach), larger.below(1.0 / reach));
    let scale = huge.select(1.0 / step, tiny.select(step, 1.0));
    let (larger, smaller) = (larger * scale, smaller * scale);
    let root = fma(larger, larger, smaller * smaller).sqrt();
    let result = root * huge.select(step, tiny.select(1.0 / step, 1.0));
    (x.equals(INFINITY) | y.equals(INFINITY)).select(INFINITY, result)
}

/// larger + ln(1 + e), where e = exp(smaller - larger). The two terms cancel when the result is
/// near zero, so the second is computed with bits to spare.
#[inline(always)]
pub fn logaddexp<M: Machine>(x: Real<M>, y: Real<M>) -> Real<M> {
    let swap = x.below(y);
    let (larger, smaller) = (swap.select(y, x), swap.select(x, y));
    let (exponent, m) = exp_precise(clamp(Pair::sum(smaller, -larger)));
    let e = Pair::new(exponent.apply(m.high), exponent.apply(m.low));

    // 1 + e = 2^k (1 + s) / (1 - s). Forming 1 + e itself would lose the last bits of a small e.
    let k = e.high.above(SQRT_2 - 1.0).select(1.0, 0.0);
    let s = e.added_to(-k).normalize() / e.added_to(k + 2.0);
    let tiny = e.high.below(two_to(-2 * M::FRACTION as i64));
    let log = Pair::select(tiny, e, log_series(k, s));

    let result = Pair::sum(larger, log.high).nudge(log.low).round();
    larger.abs().below(INFINITY).select(result, smaller.is_number().select(larger, NAN))
}
