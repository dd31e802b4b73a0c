//! Reduces an angle modulo π/2, accurately even for the floats nearest to a multiple of it.

use super::machine::Machine;
use super::pair::Pair;
use super::value::{Real, Word, fma, two_to};

/// q and r such that a = q π/2 + r with |r| at most about π/4, for a ≥ 0. Only the two lowest
/// bits of q are meaningful, and r is NaN unless `a` is finite.
#[inline(always)]
pub fn reduce<M: Machine>(a: Real<M>) -> (Word<M>, Pair<M>) {
    let [first, second, third] = M::CONSTANTS.half_pi;
    let rounded = fma(a, M::CONSTANTS.two_over_pi, M::ROUNDER);
    let q = rounded - M::ROUNDER;
    let middle = Pair::product(q, -second);
    let r = Pair::ordered_sum(fma(q, -first, a), middle.high).nudge(fma(q, -third, middle.low));
    let huge = a.above(M::pick(two_to(17), two_to(30)));
    let [rounded, high, low] = huge.rarely(|| reduce_huge(a), [rounded, r.high, r.low]);
    (rounded.bits(), Pair::new(high, low))
}

/// Payne and Hanek's method: multiplies the significand, as an integer, by just those bits of 2/π
/// that matter modulo 4. Gives a float with q in its low bits, and the two parts of r.
fn reduce_huge<M: Machine>(a: Real<M>) -> [Real<M>; 3] {
    let significand = (a.bits() & ((1 << M::FRACTION) - 1)) | (1 << M::FRACTION);
    // The first bit that matters is the one that the significand's last bit turns into 2.
    let start = (a.bits() >> M::FRACTION) - (M::BIAS + M::FRACTION + 2 - M::WIDTH);
    let [first, second, third] = bits_of_two_over_pi(start);

    // A fixed-point product of three words, with two bits before the point.
    let partial = significand * second;
    let middle = partial + significand.mul_high(third);
    let carry = middle.below(partial).select_word(1, 0);
    let top = significand * first + significand.mul_high(second) + carry;
    let bottom = significand * third;

    // A half added here, and taken from the fraction below, rounds q to nearest.
    let top = top + (1 << (M::WIDTH - 3));
    let q = top >> (M::WIDTH - 2);
    let top = top & ((1 << (M::WIDTH - 2)) - 1);

    // Half words are exact as floats, and adding the largest first cancels exactly.
    let half = M::WIDTH / 2;
    let digit = |word: Word<M>, place: u64| {
        let unit = two_to(2 - (place * half) as i64);
        fma(word.plus_integral(), unit, -M::INTEGRAL * unit)
    };
    let lower = (1 << half) - 1;
    let mut fraction = Pair::ordered_sum(digit(top >> half, 1) - 0.5, digit(top & lower, 2));
    for (word, place) in [(middle >> half, 3), (middle & lower, 4), (bottom >> half, 5)] {
        fraction = Pair::ordered_sum(fraction.high, digit(word, place)).nudge(fraction.low);
    }
    let [high, low, _] = M::CONSTANTS.half_pi;
    let r = (fraction * Pair::new(high, low)).normalize();
    // The last term makes NaN of infinity.
    [q.plus_integral(), fma(a, 0.0, r.high), r.low]
}

/// Three words of the table of 2/π, from bit `start` on. Selects shift the table by each power of
/// two in turn: that needs no gather, and reads nothing out of bounds whatever `start` is.
#[inline(always)]
fn bits_of_two_over_pi<M: Machine>(start: Word<M>) -> [Word<M>; 3] {
    const LONGEST_TABLE: usize = 20;
    let table = M::CONSTANTS.two_over_pi_words;
    let mut words = [Word::from(0); LONGEST_TABLE];
    for (word, &bits) in words.iter_mut().zip(table) {
        *word = Word::from(bits);
    }
    for level in (0..=(table.len() - 4).ilog2()).rev() {
        let step = 1 << level;
        let shifts = start.has(step as u64 * M::WIDTH);
        for i in 0..(step + 3).min(table.len() - step) {
            words[i] = shifts.select_word(words[i + step], words[i]);
        }
    }
    let left = start & (M::WIDTH - 1);
    // Two shifts to the right, as one would be by the whole width when `left` is 0.
    let right = left ^ (M::WIDTH - 1);
    [0, 1, 2].map(|i| (words[i] << left) | (words[i + 1] >> 1 >> right))
}
