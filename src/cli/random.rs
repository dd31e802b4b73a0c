//! Made-up inputs. The values depend on the seed and on the input's declaration alone, so adding
//! an input or giving one from a file leaves the others as they were.

use kfuse::{DType, Port, Result, Tensor};
use kfuse_ir::scalar::Scalar;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, RngExt, SeedableRng};
use rand_distr::StandardNormal;

/// Uniform in the port's range. Without one, floats are standard normal and the rest 0 or 1.
pub fn tensor(port: &Port, shape: &[usize], seed: u64) -> Result<Tensor> {
    let key =
        blake3::Hasher::new().update(&seed.to_le_bytes()).update(port.name().as_bytes()).finalize();
    let (mut rng, dtype) = (Xoshiro256PlusPlus::from_seed(key.into()), port.dtype());
    match (dtype.is_float(), port.range()) {
        (true, None) => {
            fill(dtype, shape, || Scalar::from_float(dtype, rng.sample(StandardNormal)))
        }
        (true, Some(range)) => {
            let (low, high) = float_bounds(dtype, range);
            let span = high - low;
            fill(dtype, shape, || {
                Scalar::from_float(dtype, (low + span * rng.random::<f64>()).min(high))
            })
        }
        (false, range) => {
            let (low, high) = integer_bounds(dtype, range.unwrap_or((0.0, 2.0)));
            let count = (high - low + 1) as u128;
            fill(dtype, shape, || {
                let offset = (u128::from(rng.next_u64()) * count) >> 64;
                Scalar::from_bits(dtype, (low as u64).wrapping_add(offset as u64))
            })
        }
    }
}

fn fill(dtype: DType, shape: &[usize], mut next: impl FnMut() -> Scalar) -> Result<Tensor> {
    let mut tensor = Tensor::zeros(dtype, shape)?;
    (0..tensor.len()).for_each(|index| next().write(&mut tensor, index));
    Ok(tensor)
}

/// The least and greatest values of the type inside the range, so that rounding cannot leave it.
/// Where it holds none, both are the nearest.
fn float_bounds(dtype: DType, (low, high): (f64, f64)) -> (f64, f64) {
    let at_least = |bound: f64| {
        let near = Scalar::from_float(dtype, bound);
        let step = if bound < 0.0 { -1 } else { 1 };
        let next = Scalar::from_bits(dtype, near.bits().wrapping_add_signed(step));
        if near.float() >= bound { near.float() } else { next.float() }
    };
    let (least, greatest) = (at_least(low), -at_least(-high));
    let nearest = Scalar::from_float(dtype, low).float();
    if least <= greatest { (least, greatest) } else { (nearest, nearest) }
}

/// The least and greatest values of the type from `low` up to, and not including, `high`.
/// Where there are none, both are the nearest to `low`.
fn integer_bounds(dtype: DType, (low, high): (f64, f64)) -> (i128, i128) {
    let (lowest, highest) = (Scalar::lowest(dtype).int(), Scalar::highest(dtype).int());
    let least = (low.ceil() as i128).clamp(lowest, highest);
    (least, (high.ceil() as i128).saturating_sub(1).clamp(least, highest))
}
