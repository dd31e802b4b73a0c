//! Counter-based random numbers, as compositions of integer operations. So they fuse like any
//! other, and their bits depend on no plan or device.
//!
//! Each element is made from one block of Philox4x32-10 (Salmon, Moraes, Dror and Shaw, "Parallel
//! random numbers: as easy as 1, 2, 3", 2011). Sharing a block among four elements would tie each
//! to its neighbours, and so stand in the way of fusion.

use super::elementwise::Takes;
use super::{Builder, Kind, Literal, Operand, Value};
use crate::{DType, Error, IntoShape, Result, checked_product};

const ROUNDS: u64 = 10;
const MULTIPLIERS: [u64; 2] = [0xd251_1f53, 0xcd9e_8d57];
/// What each half of the key grows by in a round.
const BUMPS: [u64; 2] = [0x9e37_79b9, 0xbb67_ae85];
const WORD: u64 = 0xffff_ffff;

/// Four 32-bit words, each in the low half of a `u64` whose high half is junk. Leaving it there
/// saves vector units from packing and unpacking at every product.
type Block<'g> = [Value<'g>; 4];

impl Builder {
    /// Random integers, every bit of which is as likely 0 as 1.
    ///
    /// An element depends only on `seed`, on `counter`, and on its row-major position in `shape`.
    /// Both are integers, and broadcast with `shape`. Give each draw from one seed its own counter.
    pub fn random_bits<'g>(
        &'g self,
        seed: impl Into<Operand<'g>>,
        counter: impl Into<Operand<'g>>,
        shape: impl IntoShape,
        dtype: DType,
    ) -> Value<'g> {
        self.attempt(|| {
            let [a, b, ..] = self.draw("random_bits", [seed.into(), counter.into()], shape)?;
            match dtype {
                _ if !dtype.is_integer() => Err(cannot_make("random_bits", "integers", dtype)),
                DType::U64 | DType::I64 => Ok(join(a, b).astype(dtype)),
                _ => Ok(a.astype(dtype)),
            }
        })
    }

    /// Random floats, evenly spread from 0 up to, and never, 1. The arguments are those of
    /// [`random_bits`](Self::random_bits).
    pub fn random_uniform<'g>(
        &'g self,
        seed: impl Into<Operand<'g>>,
        counter: impl Into<Operand<'g>>,
        shape: impl IntoShape,
        dtype: DType,
    ) -> Value<'g> {
        self.attempt(|| {
            let [a, b, ..] = self.draw("random_uniform", [seed.into(), counter.into()], shape)?;
            match dtype {
                DType::F64 => Ok(double_fraction(a, b)),
                DType::F32 => Ok(fraction(a, 24)),
                DType::F16 => Ok(fraction(a, 11).astype(dtype)),
                DType::BF16 => Ok(fraction(a, 8).astype(dtype)),
                _ => Err(cannot_make("random_uniform", "floats", dtype)),
            }
        })
    }

    /// Random floats from the normal distribution with mean 0 and variance 1. The arguments are
    /// those of [`random_bits`](Self::random_bits).
    pub fn random_normal<'g>(
        &'g self,
        seed: impl Into<Operand<'g>>,
        counter: impl Into<Operand<'g>>,
        shape: impl IntoShape,
        dtype: DType,
    ) -> Value<'g> {
        self.attempt(|| {
            let [a, b, c, d] = self.draw("random_normal", [seed.into(), counter.into()], shape)?;
            // Box and Muller's transform. The first number is above 0, for its logarithm.
            let (radial, angular) = match dtype {
                _ if !dtype.is_float() => {
                    return Err(cannot_make("random_normal", "floats", dtype));
                }
                DType::F64 => (double_fraction(a, b) + 0.5f64.powi(53), double_fraction(c, d)),
                _ => (fraction(a, 31) + 0.5f64.powi(32), fraction(b, 24)),
            };
            let radius = (radial.log() * -2).sqrt();
            Ok((radius * (angular * std::f64::consts::TAU).cos()).astype(dtype))
        })
    }

    /// The block of each element.
    fn draw<'g>(
        &'g self,
        function: &str,
        [seed, counter]: [Operand<'g>; 2],
        shape: impl IntoShape,
    ) -> Result<Block<'g>> {
        let word = |what: &str, operand: Operand<'g>| match operand.0 {
            Kind::Literal(Literal::Int(n)) if u64::try_from(n).is_ok() => {
                Ok(self.constant(operand, DType::U64))
            }
            _ => {
                let value = self.to_tensor(operand)?;
                Takes::Integers.check(&format!("the {what} of {function}"), value)?;
                Ok::<_, Error>(value.astype(DType::U64))
            }
        };
        let (seed, counter) = (word("seed", seed)?, word("counter", counter)?);
        let shape = shape.into_shape();
        if shape.iter().any(|length| length.is_negative()) {
            return Err(Error::graph(format!("{function} has an axis of negative length")));
        }
        let position = self.arange(checked_product(&shape)?).reshape(shape).astype(DType::U64);
        Ok(philox(seed, [position, position >> 32, counter, counter >> 32]))
    }
}

fn cannot_make(function: &str, what: &str, dtype: DType) -> Error {
    Error::graph(format!("{function} makes {what}, not {dtype}"))
}

fn philox<'g>(key: Value<'g>, counter: Block<'g>) -> Block<'g> {
    (0..ROUNDS).fold(counter, |[a, b, c, d], round| {
        let (low, high) = (key + round * BUMPS[0], (key >> 32) + round * BUMPS[1]);
        let (p, q) = ((a & WORD) * MULTIPLIERS[0], (c & WORD) * MULTIPLIERS[1]);
        [(q >> 32) ^ b ^ low, q, (p >> 32) ^ d ^ high, p]
    })
}

fn join<'g>(low: Value<'g>, high: Value<'g>) -> Value<'g> {
    (low & WORD) | (high << 32)
}

/// A word's top `bits` bits as an `f32` fraction. Signed integers convert fastest.
fn fraction(word: Value, bits: i32) -> Value {
    let top = word.astype(DType::U32) >> (32 - bits);
    top.astype(DType::I32).astype(DType::F32) * 0.5f64.powi(bits)
}

/// The top 53 bits of two words as an `f64` fraction.
fn double_fraction<'g>(low: Value<'g>, high: Value<'g>) -> Value<'g> {
    (join(low, high) >> 11).astype(DType::I64).astype(DType::F64) * 0.5f64.powi(53)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Inputs, interpret};

    /// The key, the counter and the result, from `kat_vectors` in the authors' Random123.
    const KNOWN_ANSWERS: [([u32; 2], [u32; 4], [u32; 4]); 3] = [
        ([0; 2], [0; 4], [0x6627_e8d5, 0xe169_c58d, 0xbc57_ac4c, 0x9b00_dbd8]),
        ([!0; 2], [!0; 4], [0x408f_276d, 0x41c8_3b0e, 0xa20b_c7c6, 0x6d54_51fd]),
        (
            [0xa409_3822, 0x299f_31d0],
            [0x243f_6a88, 0x85a3_08d3, 0x1319_8a2e, 0x0370_7344],
            [0xd16c_fe09, 0x94fd_cceb, 0x5001_e420, 0x2412_6ea1],
        ),
    ];

    #[test]
    fn philox_gives_its_published_answers() {
        for (key, counter, expected) in KNOWN_ANSWERS {
            let g = Builder::new();
            let word = |word: u32| g.constant(word, DType::U64);
            let block = philox(join(word(key[0]), word(key[1])), counter.map(word));
            g.output("block", g.stack(&block, 0).astype(DType::U32));
            let outputs = interpret(&g.finish().unwrap(), Inputs::new()).unwrap();
            assert_eq!(outputs["block"].as_slice::<u32>().unwrap(), expected);
        }
    }
}
