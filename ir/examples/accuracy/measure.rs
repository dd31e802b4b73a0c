//! Finds the worst error of a function, over a sample or over every `f32`.
//!
//! An error is the distance from the exact result in ULP of that result. A NaN on one side only
//! is an infinite error. So is the wrong sign on a zero, except where terms cancel to it.

use crate::arguments::Arguments;
use crate::subject::Subject;
use crate::{double, wide};

/// The greatest error seen, and where.
#[derive(Clone, Copy, Default)]
pub struct Worst {
    pub ulps: f64,
    pub arguments: [f64; 2],
}

impl Worst {
    pub fn or(self, other: Worst) -> Worst {
        if other.ulps > self.ulps { other } else { self }
    }
}

/// The exponent of the leading bit of `x`, or -1023 for a denormal.
fn exponent(x: f64) -> i64 {
    (x.abs().to_bits() >> 52) as i64 - 1023
}

/// Has no branch, so that a sweep's loop over it is vectorised.
#[inline]
fn error_f32(result: f32, exact: f64, least_scale: f64) -> f64 {
    let per_ulp = 23 - exponent(exact.abs().max(least_scale)).clamp(-126, 127);
    let distance =
        (f64::from(result) - exact).abs() * f64::from_bits(((per_ulp + 1023) as u64) << 52);
    let overflows = result.is_infinite() & (result == exact as f32);
    let agrees = overflows | (result.is_nan() & exact.is_nan());
    let flipped = (result.is_sign_negative() != exact.is_sign_negative()) & (least_scale == 0.0);
    let distance = if flipped | distance.is_nan() { f64::INFINITY } else { distance };
    if agrees { 0.0 } else { distance }
}

pub fn error_f64(subject: Subject, arguments: [f64; 2]) -> f64 {
    let result = subject.eval_f64(arguments);
    let rough = double::value(subject, arguments);
    let least_scale = subject.least_scale(arguments);
    let zero = rough == 0.0 && result == 0.0 && least_scale == 0.0;
    if zero || ![arguments[0], arguments[1], rough, result].iter().all(|x| x.is_finite()) {
        // Double precision has the special values exactly.
        let same = result.to_bits() == rough.to_bits() || (result.is_nan() && rough.is_nan());
        return if same { 0.0 } else { f64::INFINITY };
    }
    let exact = wide::value(subject, arguments);
    let toward_zero = exact.clone().with_rounding::<dashu_float::round::mode::Zero>();
    let scale = toward_zero.to_f64().value().abs().max(least_scale);
    let per_ulp = 52 - exponent(scale).max(-1022);
    ((wide::widen(result) - exact) << per_ulp as isize).to_f64().value().abs()
}

fn sample(subject: Subject, single: bool, count: u64, error: impl Fn([f64; 2]) -> f64) -> Worst {
    let mut stream = Arguments::new(single);
    let drawn = (0..count).map(|_| stream.draw(subject));
    drawn
        .map(|arguments| Worst { ulps: error(arguments), arguments })
        .fold(Worst::default(), Worst::or)
}

pub fn sample_f32(subject: Subject, count: u64) -> Worst {
    sample(subject, true, count, |arguments| {
        let result = subject.eval_f32(arguments.map(|x| x as f32));
        error_f32(result, double::value(subject, arguments), subject.least_scale(arguments))
    })
}

pub fn sample_f64(subject: Subject, count: u64) -> Worst {
    sample(subject, false, count, |arguments| error_f64(subject, arguments))
}

/// Tries a unary function on every `f32`, both signs together, in one of `shares` equal shares.
pub fn sweep_f32(subject: Subject, share: usize, shares: usize) -> Worst {
    const BLOCK: usize = 1024;
    let mut worst = Worst::default();
    let (mut inputs, mut results, mut exact) = ([0.0; BLOCK], [0.0; BLOCK], [0.0; BLOCK]);
    for start in (0..1 << 31).step_by(BLOCK).skip(share).step_by(shares) {
        for sign in [0, 1 << 31] {
            for (i, input) in inputs.iter_mut().enumerate() {
                *input = f32::from_bits(sign | start | i as u32);
            }
            match double::symmetry(subject) {
                Some(factor) if sign != 0 => exact.iter_mut().for_each(|value| *value *= factor),
                _ => double::consecutive_values(subject, &inputs, &mut exact),
            }
            subject.map_f32(&inputs, &mut results);
            let error = |i: usize| error_f32(results[i], exact[i], 0.0);
            if (0..BLOCK).filter(|&i| error(i) > worst.ulps).count() > 0 {
                let at = |i| Worst { ulps: error(i), arguments: [inputs[i].into(), 0.0] };
                worst = (0..BLOCK).map(at).fold(worst, Worst::or);
            }
        }
    }
    worst
}
