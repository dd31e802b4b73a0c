//! The reference for `f32`: double precision from the standard library and the `libm` crate.

use kfuse_ir::math::Function;

use crate::subject::Subject;

/// The value at `x`, or at `x` and `y`.
#[inline]
pub fn value(subject: Subject, [x, y]: [f64; 2]) -> f64 {
    let Subject::Math(function) = subject else { return 1.0 / x.sqrt() };
    match function {
        Function::Exp => x.exp(),
        Function::Exp2 => x.exp2(),
        Function::Expm1 => x.exp_m1(),
        Function::Log => x.ln(),
        Function::Log2 => x.log2(),
        Function::Log10 => x.log10(),
        Function::Log1p => x.ln_1p(),
        Function::Sin => x.sin(),
        Function::Cos => x.cos(),
        Function::Tan => x.tan(),
        Function::Asin => x.asin(),
        Function::Acos => x.acos(),
        Function::Atan => x.atan(),
        Function::Sinh => x.sinh(),
        Function::Cosh => x.cosh(),
        Function::Tanh => x.tanh(),
        Function::Asinh => libm::asinh(x),
        Function::Acosh if x < 1.0 => f64::NAN,
        Function::Acosh => libm::acosh(x),
        Function::Atanh => libm::atanh(x),
        Function::Erf => libm::erf(x),
        Function::Erfc => libm::erfc(x),
        Function::Pow => x.powf(y),
        Function::Atan2 => x.atan2(y),
        Function::Hypot => x.hypot(y),
        Function::LogAddExp if x == y => x + std::f64::consts::LN_2,
        Function::LogAddExp => x.max(y) + (-(x - y).abs()).exp().ln_1p(),
    }
}

/// f(-x) / f(x), if the function is odd or even. That halves the work of a sweep.
pub fn symmetry(subject: Subject) -> Option<f64> {
    use Function::{Asin, Asinh, Atan, Atanh, Cos, Cosh, Erf, Sin, Sinh, Tan, Tanh};
    match subject {
        Subject::Math(Sin | Tan | Asin | Atan | Sinh | Tanh | Asinh | Atanh | Erf) => Some(-1.0),
        Subject::Math(Cos | Cosh) => Some(1.0),
        _ => None,
    }
}

/// Writes the values of a unary function at consecutive floats of one sign and exponent.
///
/// A parabola through three of them stands for the rest if it meets two others to within 2^-38,
/// which is 2^-14 ULP of an `f32`. That makes a sweep several times faster.
pub fn consecutive_values<const N: usize>(
    subject: Subject,
    inputs: &[f32; N],
    values: &mut [f64; N],
) {
    let at = |i: usize| value(subject, [inputs[i].into(), 0.0]);
    // The checks are at odd places, so that a period in step with the nodes cannot fool them.
    let checks = [N / 5, N * 4 / 5].map(|i| (i | 1, at(i | 1)));
    let (first, middle, last) = (at(0), at(N / 2), at(N - 1));
    let same = |y: f64| y == first || (y.is_nan() && first.is_nan());
    if [middle, last, checks[0].1, checks[1].1].into_iter().all(same) {
        return values.fill(first);
    }
    let (half, end) = ((N / 2) as f64, (N - 1) as f64);
    let slope = (middle - first) / half;
    let bend = ((last - middle) / (end - half) - slope) / end;
    let parabola = |i: usize| {
        let t = f64::from(i as i32);
        first + t * (slope + (t - half) * bend)
    };
    let tolerance = first.abs().min(last.abs()) / (1u64 << 38) as f64;
    let fits = checks.iter().all(|&(i, exact)| (parabola(i) - exact).abs() < tolerance);
    let slots = values.iter_mut().enumerate();
    if fits && first.signum() == last.signum() {
        slots.for_each(|(i, slot)| *slot = parabola(i));
    } else {
        slots.for_each(|(i, slot)| *slot = at(i));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn consecutive_values_match_single_ones() {
        for subject in Subject::all().filter(|subject| subject.arity() == 1) {
            for start in (0..=u32::MAX).step_by(5001 * 1024) {
                let inputs: [f32; 1024] = std::array::from_fn(|i| f32::from_bits(start + i as u32));
                let mut values = [0.0; 1024];
                consecutive_values(subject, &inputs, &mut values);
                for (x, quick) in inputs.into_iter().zip(values).step_by(31) {
                    let exact = value(subject, [x.into(), 0.0]);
                    let close = (quick - exact).abs() <= exact.abs() / (1u64 << 36) as f64;
                    let same = quick == exact || (quick.is_nan() && exact.is_nan());
                    assert!(close || same, "{}({x:e}): {quick:e}, {exact:e}", subject.name());
                }
            }
        }
    }
}
