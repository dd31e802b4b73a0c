//! The reference for `f64`: arbitrary precision from the `dashu-float` crate.

use dashu_float::FBig;
use dashu_float::round::mode::HalfEven;
use kfuse_ir::math::Function;

use crate::subject::Subject;

pub type Wide = FBig<HalfEven, 2>;

const PRECISION: usize = 96;

/// A finite `x`, exactly.
pub fn widen(x: f64) -> Wide {
    with_precision(x, PRECISION)
}

fn with_precision(x: f64, bits: usize) -> Wide {
    Wide::try_from(x).expect("not NaN").with_precision(bits).value()
}

/// The value at finite arguments where it is within the range of `f64`.
pub fn value(subject: Subject, [a, b]: [f64; 2]) -> Wide {
    let (x, y) = (widen(a), widen(b));
    let Subject::Math(function) = subject else { return widen(1.0) / x.sqrt() };
    match function {
        Function::Exp => x.exp(),
        Function::Exp2 => (x * widen(2.0).ln()).exp(),
        // The limits here change a result by less than the precision, and keep the work finite.
        Function::Expm1 => widen(a.max(-100.0)).exp_m1(),
        Function::Tanh => widen(a.clamp(-50.0, 50.0)).tanh(),
        Function::Erf => erf(a.clamp(-9.0, 9.0), PRECISION),
        Function::Erfc => erfc(a.max(-9.0)),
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
        Function::Asinh => x.asinh(),
        Function::Acosh => x.acosh(),
        Function::Atanh => x.atanh(),
        Function::Pow if b == 0.0 => widen(1.0),
        Function::Pow => {
            let sign = if a < 0.0 && b % 2.0 != 0.0 { -1.0 } else { 1.0 };
            (y * widen(a.abs()).ln()).exp() * widen(sign)
        }
        Function::Atan2 => x.atan2(&y),
        Function::Hypot => (x.sqr() + y.sqr()).sqrt(),
        Function::LogAddExp => {
            let (larger, smaller) = (widen(a.max(b)), widen(a.min(b)));
            let ratio = (smaller - &larger).max(widen(-900.0)).exp();
            // exp(0) has unlimited precision, which the logarithm refuses.
            ratio.with_precision(PRECISION).value().ln_1p() + larger
        }
    }
}

/// 2/√π e^(-x²) Σ x (2x²)^n / (1·3·…·(2n+1)), a series whose terms do not cancel.
fn erf(x: f64, bits: usize) -> Wide {
    let x = with_precision(x, bits);
    let square = x.sqr();
    let (mut sum, mut term) = (x.clone(), x);
    for odd in (3u32..).step_by(2) {
        term = ((term * &square) << 1) / odd;
        let next = &sum + &term;
        if next == sum {
            break;
        }
        sum = next;
    }
    ((sum * (-square).exp()) << 1) / Wide::pi(bits).sqrt()
}

fn erfc(x: f64) -> Wide {
    if x < 5.0 {
        // At most 40 bits cancel.
        return widen(1.0) - erf(x, PRECISION + 40);
    }
    // Laplace's continued fraction: e^(-x²)/√π / (x + (1/2) / (x + (2/2) / (x + …))).
    let x = widen(x);
    let fraction = (1..60).rev().fold(x.clone(), |rest, n| widen(f64::from(n) / 2.0) / rest + &x);
    (-x.sqr()).exp() / Wide::pi(PRECISION).sqrt() / fraction
}
