//! Sine, cosine and tangent, from two polynomials on an eighth of a turn either side of zero.

use super::machine::Machine;
use super::pair::Pair;
use super::quadrant::reduce;
use super::value::{Real, Word, fma};

/// sin(`quadrant` π/2 + r).
#[inline(always)]
fn sine_in<M: Machine>(quadrant: Word<M>, Pair { high: r, low }: Pair<M>) -> Real<M> {
    let z = r * r;
    let sine = r + fma(r * z, z.polynomial(M::CONSTANTS.sin), low);
    let cosine = 1.0 + fma(z, fma(z, z.polynomial(M::CONSTANTS.cos), -0.5), -r * low);
    quadrant.has(1).select(cosine, sine).flip((quadrant & 2) << (M::WIDTH - 2))
}

#[inline(always)]
pub fn sin<M: Machine>(x: Real<M>) -> Real<M> {
    let (quadrant, r) = reduce(x.abs());
    sine_in(quadrant, r).flip(x.sign())
}

#[inline(always)]
pub fn cos<M: Machine>(x: Real<M>) -> Real<M> {
    let (quadrant, r) = reduce(x.abs());
    sine_in(quadrant + 1, r)
}

#[inline(always)]
pub fn tan<M: Machine>(x: Real<M>) -> Real<M> {
    let (quadrant, Pair { high: r, low }) = reduce(x.abs());
    let square = Pair::product(r, r);
    let z = square.high;
    // The errors of both sides add up in the quotient, so neither is rounded.
    let leading = square.scale(-0.5).added_to(1.0);
    let cosine = leading.nudge(fma(z * z, z.polynomial(M::CONSTANTS.cos), -r * low)).normalize();
    let sine = Pair::ordered_sum(r, fma(r * z, z.polynomial(M::CONSTANTS.sin), low * leading.high));
    let odd = quadrant.has(1);
    let quotient = Pair::select(odd, -cosine, sine) / Pair::select(odd, sine, cosine);
    quotient.round().flip(x.sign())
}
