//! The inverse trigonometric functions. Each is a multiple of π/2 plus or minus a small angle
//! from a polynomial, added with one rounding.

use super::machine::Machine;
use super::pair::Pair;
use super::value::{Mask, Real, fma};

/// `quarters` π/2 + `factor` `angle`, where `quarters` is 0, 1 or 2, and `factor` is ±1 or ±2.
#[inline(always)]
fn turn<M: Machine>(quarters: Real<M>, factor: Real<M>, angle: Pair<M>) -> Real<M> {
    let [high, low, _] = M::CONSTANTS.half_pi;
    let sum = angle.scale(factor).added_to(quarters * high);
    sum.high + fma(quarters, low, sum.low)
}

/// Whether a > 1/2, and then acos(a) / 2 = asin(√((1 - a) / 2)), or else asin(a). The parts of the
/// angle overlap.
#[inline(always)]
fn small_arcsine<M: Machine>(a: Real<M>) -> (Mask<M>, Pair<M>) {
    let far = a.above(0.5);
    let z = far.select(fma(a, -0.5, 0.5), a * a);
    let s = Pair::select(far, Pair::new(z, 0.0).sqrt(), Pair::new(a, 0.0));
    (far, Pair::new(s.high, fma(s.high * z, z.polynomial(M::CONSTANTS.asin), s.low)))
}

#[inline(always)]
pub fn asin<M: Machine>(x: Real<M>) -> Real<M> {
    let (far, angle) = small_arcsine(x.abs());
    turn(far.select(1.0, 0.0), far.select(-2.0, 1.0), angle).flip(x.sign())
}

#[inline(always)]
pub fn acos<M: Machine>(x: Real<M>) -> Real<M> {
    let (far, angle) = small_arcsine(x.abs());
    let quarters = far.select(x.below(0.0).select(2.0, 0.0), 1.0);
    turn(quarters, far.select(2.0, -1.0).flip(x.sign()), angle)
}

/// atan(`ratio`), where `ratio` is at most 1 and stands for `rise / run`. The parts overlap.
#[inline(always)]
fn small_arctangent<M: Machine>(ratio: Real<M>, rise: Real<M>, run: Real<M>) -> Pair<M> {
    let z = ratio * ratio;
    // What the division lost, times the slope of atan. A run of zero or infinity loses nothing.
    let lost = fma(-ratio, run, rise) / run * fma(z, -0.5, 1.0);
    let lost = lost.is_number().select(lost, 0.0);
    let angle = Pair::new(ratio, fma(ratio * z, z.polynomial(M::CONSTANTS.atan), lost));
    // C99 asks for π/4 itself on the diagonal, and the polynomial can be an ULP off it.
    let [high, low, _] = M::CONSTANTS.half_pi;
    Pair::select(ratio.equals(1.0), Pair::new(high / 2.0, low / 2.0), angle)
}

#[inline(always)]
pub fn atan<M: Machine>(x: Real<M>) -> Real<M> {
    let a = x.abs();
    let steep = a.above(1.0);
    let (rise, run) = (steep.select(1.0, a), steep.select(a, 1.0));
    let angle = small_arctangent(rise / run, rise, run);
    turn(steep.select(1.0, 0.0), steep.select(-1.0, 1.0), angle).flip(x.sign())
}

#[inline(always)]
pub fn atan2<M: Machine>(y: Real<M>, x: Real<M>) -> Real<M> {
    let (height, width) = (y.abs(), x.abs());
    let steep = height.above(width);
    let (rise, run) = (steep.select(width, height), steep.select(height, width));
    // Two zeros count as level, and two infinities as the diagonal.
    let ratio = rise.equals(run).select(run.equals(0.0).select(0.0, 1.0), rise / run);
    let angle = small_arctangent(ratio, rise, run);
    let leftward = x.bits().has(1 << (M::WIDTH - 1));
    let quarters = steep.select(1.0, leftward.select(2.0, 0.0));
    turn(quarters, steep.select(-1.0, 1.0).flip(x.sign()), angle).flip(y.sign())
}
