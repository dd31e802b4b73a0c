//! Seeded elements for tensors of any type.

use crate::scalar::Scalar;
use crate::{DType, Tensor};

/// What a tensor's elements are drawn from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mix {
    /// Moderate numbers that use every digit, so that a wrong order or index changes the result.
    Ordinary,
    /// A few small whole numbers, so that there are ties.
    Ties,
    /// Ordinary numbers with about two special values in all.
    Sprinkled,
    /// Special values, any bits at all, and ordinary numbers.
    Wild,
    /// Whole numbers from the first bound up to, and including, the second.
    Between(i64, i64),
    /// As `Between`, with one element replaced by the third number.
    Stray(i64, i64, i64),
}

/// SplitMix64, which gives the same numbers on every machine and in every version.
struct Random(u64);

impl Random {
    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let z = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ z >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        z ^ z >> 31
    }

    fn below(&mut self, count: usize) -> usize {
        (self.next() % count.max(1) as u64) as usize
    }

    fn between(&mut self, dtype: DType, low: i64, high: i64) -> Scalar {
        Scalar::from_int(dtype, (low + self.below((high - low + 1) as usize) as i64).into())
    }

    fn ordinary(&mut self, dtype: DType) -> Scalar {
        if dtype.is_float() {
            let unit = (self.next() >> 11) as f64 / (1u64 << 53) as f64;
            Scalar::from_float(dtype, (unit - 0.5) * [1.1, 3.3, 4.7, 7.9][self.below(4)])
        } else if dtype == DType::Bool {
            self.between(dtype, 0, 1)
        } else {
            self.between(dtype, if dtype.is_signed() { -100 } else { 0 }, 100)
        }
    }
}

/// The values of a type at which operations most often go wrong.
pub fn special_values(dtype: DType) -> Vec<Scalar> {
    let (bits, top) = (|bits| Scalar::from_bits(dtype, bits), Scalar::highest(dtype).bits());
    let width = 8 * dtype.bytes() as i128;
    let mut values: Vec<Scalar> = if dtype.is_float() {
        let (normal, one) = (1 << top.trailing_zeros(), Scalar::from_int(dtype, 1).bits());
        // Denormals, the ends of the range, the neighbours of 1, and NaNs of both kinds.
        let patterns = [0, 1, normal - 1, normal, one - 1, one, one + 1, top - 1, top, top + 1];
        let numbers = [0.5, 1.5, 2.0, 2.5, 3.0, 88.5, 128.0, 256.0, 65_520.0, 1e-20, 1e22];
        let limits = [15, 24, 31, 32, 63, 64].map(|power| (1u128 << power) as f64);
        let numbers = numbers.into_iter().chain(limits).chain([f64::NAN]);
        let positive = numbers.map(|x| Scalar::from_float(dtype, x).canonical().bits());
        let both = patterns.into_iter().chain(positive).flat_map(|b| [b, b | 1 << (width - 1)]);
        both.map(bits).collect()
    } else {
        // The last few round differently when they go through a wider float first.
        let ties = [(1 << 24) + 1, (1 << 30) + (1 << 22) + 1, (1 << 60) + (1 << 36) + 1];
        let small = [0, 1, 2, 3, 7, width - 1, width, width + 1, 127, 128, 255, 2049, 65_520];
        let both = small.into_iter().chain(ties).flat_map(|n| [n, -n]);
        let ends = [top, top.wrapping_sub(1), !top, (!top).wrapping_add(1), top / 2 + 1].map(bits);
        both.map(|n| Scalar::from_int(dtype, n)).chain(ends).collect()
    };
    let mut seen = rustc_hash::FxHashSet::default();
    values.retain(|value| seen.insert(*value));
    values
}

/// A tensor whose elements depend only on the arguments.
///
/// # Panics
/// Where memory is short.
pub fn tensor(dtype: DType, shape: &[usize], mix: Mix, seed: u64) -> Tensor {
    let mut tensor = Tensor::zeros(dtype, shape).expect("room for a test's tensor");
    let (mut random, special, count) = (Random(seed), special_values(dtype), tensor.len());
    let stray = random.below(count);
    for i in 0..count {
        let element = match mix {
            Mix::Ties => random.between(dtype, if dtype.is_unsigned() { 0 } else { -2 }, 2),
            Mix::Stray(_, _, value) if i == stray => Scalar::from_int(dtype, value.into()),
            Mix::Between(low, high) | Mix::Stray(low, high, _) => random.between(dtype, low, high),
            Mix::Sprinkled if random.below(count) < 2 => special[random.below(special.len())],
            Mix::Wild if random.below(3) == 0 => special[random.below(special.len())],
            Mix::Wild if random.below(2) == 0 => Scalar::from_bits(dtype, random.next()),
            Mix::Ordinary | Mix::Sprinkled | Mix::Wild => random.ordinary(dtype),
        };
        element.write(&mut tensor, i);
    }
    tensor
}
