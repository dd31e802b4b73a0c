//! `pow`. A small whole exponent takes a few multiplications, and one half a square root.
//!
//! Each has one definition, whether the exponent is known when a kernel is made or only when it
//! runs, so the two give the same bits.

use super::exponential::{clamp, exp_pair};
use super::logarithm::{log_precise, with_special_values};
use super::machine::Machine;
use super::pair::Pair;
use super::value::{INFINITY, Mask, NAN, Real, fma};

/// The binary digits of the largest exponent that is multiplied out.
const DIGITS: u32 = 5;

/// An exponent for which `pow` takes no logarithm.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Exponent {
    /// At most 31 in magnitude.
    Whole(i8),
    /// 0.5.
    Half,
}

impl Exponent {
    /// The exponent with this value, if there is one.
    pub fn of(value: f64) -> Option<Exponent> {
        let whole = value.fract() == 0.0 && value.abs() < f64::from(1 << DIGITS);
        whole.then_some(Exponent::Whole(value as i8)).or((value == 0.5).then_some(Exponent::Half))
    }

    /// What `pow` gives for it, with none of the work for other exponents.
    #[inline(always)]
    pub(super) fn raise<M: Machine>(self, x: Real<M>) -> Real<M> {
        match self {
            Exponent::Half => root(x),
            Exponent::Whole(0) => 1.0.into(),
            Exponent::Whole(1) => x,
            Exponent::Whole(2) => x * x,
            Exponent::Whole(-1) => 1.0 / x,
            Exponent::Whole(n) => {
                let size = n.unsigned_abs();
                let base = if n < 0 { reciprocal(x) } else { Pair::new(x, 0.0) };
                let times_base = |power, digit: u32| {
                    if size >> digit & 1 == 1 { power * base } else { power }
                };
                let digits = (1..size.ilog2()).rev();
                let half = digits.fold(base, |power, digit| times_base(power * power, digit));
                rounded_product(half, times_base(half, 0))
            }
        }
    }
}

#[inline(always)]
pub fn pow<M: Machine>(x: Real<M>, y: Real<M>) -> Real<M> {
    let small = is_whole(y.abs()) & y.abs().below(f64::from(1 << DIGITS));
    let half = y.equals(0.5);
    let [result] = (!(small | half)).rarely(|| [through_logarithm(x, y)], [x]);
    let [result] = half.rarely(|| [root(x)], [result]);
    multiplied_out(x, y, small, result)
}

/// The steps of [`Exponent::raise`] for each lane that is `small`, and `others` elsewhere. A step
/// that no lane needs is skipped.
#[inline(always)]
fn multiplied_out<M: Machine>(x: Real<M>, y: Real<M>, small: Mask<M>, others: Real<M>) -> Real<M> {
    #[inline(always)]
    fn only<M: Machine>(mask: Mask<M>, yes: impl FnOnce() -> Pair<M>, no: Pair<M>) -> Pair<M> {
        let parts = |pair: Pair<M>| [pair.high, pair.low];
        let [high, low] = mask.rarely(|| parts(yes()), parts(no));
        Pair { high, low }
    }
    let digits = (y.abs() + M::INTEGRAL).bits();
    let reaches = |digit: u32| small & !y.abs().below(f64::from(1 << digit));
    let base = only(small & y.below(0.0), || reciprocal(x), Pair::new(x, 0.0));
    let times_base = |power, digit: u32| Pair::select(digits.has(1 << digit), power * base, power);
    let mut half = base;
    for digit in (1..DIGITS - 1).rev() {
        half = only(reaches(digit + 1), || times_base(half * half, digit), half);
    }
    let few = small.select(y.equals(0.0).select(1.0, base.high), others);
    reaches(1).rarely(|| [rounded_product(half, times_base(half, 0))], [few])[0]
}

/// It comes first, so that no power on the way overflows or underflows unless the result does.
#[inline(always)]
fn reciprocal<M: Machine>(x: Real<M>) -> Pair<M> {
    let high = 1.0 / x;
    Pair::new(high, fma(-high, x, 1.0) * high)
}

/// `a * b`, rounded once. The low parts mean nothing beside a zero or an infinity.
#[inline(always)]
fn rounded_product<M: Machine>(a: Pair<M>, b: Pair<M>) -> Real<M> {
    let (plain, rest) = (a.high * b.high, fma(a.high, b.low, a.low * b.high));
    rest.abs().below(plain.abs()).select(fma(a.high, b.high, rest), plain)
}

/// Unlike a square root, a power of -0 or -inf is positive.
#[inline(always)]
fn root<M: Machine>(x: Real<M>) -> Real<M> {
    x.equals(-INFINITY).select(INFINITY, x.sqrt().abs())
}

/// Whether `a`, which is not negative, is an integer or infinite.
#[inline(always)]
fn is_whole<M: Machine>(a: Real<M>) -> Mask<M> {
    a.above(M::INTEGRAL) | ((a + M::INTEGRAL) - M::INTEGRAL).equals(a)
}

#[inline(always)]
fn through_logarithm<M: Machine>(x: Real<M>, y: Real<M>) -> Real<M> {
    let a = x.abs();
    // The exponential multiplies the logarithm's relative error by up to `exp_limit`.
    let log = log_precise(a);
    let log = Pair::new(with_special_values(a, log.high), log.low);
    let (exponent, m) = exp_pair(clamp(log.times(y)));
    let magnitude = exponent.apply(m.high);

    let whole = is_whole(y.abs());
    let odd = whole & !is_whole(y.abs() * 0.5);
    let signed = odd.select(magnitude.flip(x.sign()), magnitude);
    let complex = x.below(0.0) & x.above(-INFINITY) & !whole;
    let one = x.equals(1.0) | (a.equals(1.0) & y.abs().equals(INFINITY));
    one.select(1.0, complex.select(NAN, signed))
}
