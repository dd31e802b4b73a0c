//! Measures the worst error of each math function, and fails if one is above its bound.
//!
//! Unary `f32` functions get all 2^32 inputs; the rest are sampled. See `docs/numerics.md`.

mod arguments;
mod double;
mod measure;
mod subject;
mod wide;

use std::process::ExitCode;
use std::thread;

use measure::Worst;
use subject::Subject;

const USAGE: &str = "usage: accuracy [--sample] [f32] [f64] [FUNCTION]...
Measures the named types and functions, or all. --sample samples in place of the 2^32 sweep.";

const SAMPLES_F32: u64 = 50_000_000;
const SAMPLES_F64: u64 = 200_000;

fn sweep(subject: Subject) -> Worst {
    let shares = thread::available_parallelism().map_or(1, usize::from);
    thread::scope(|scope| {
        let spawn = |share| scope.spawn(move || measure::sweep_f32(subject, share, shares));
        let workers: Vec<_> = (0..shares).map(spawn).collect();
        let found = workers.into_iter().map(|worker| worker.join().expect("a sweep panicked"));
        found.fold(Worst::default(), Worst::or)
    })
}

fn describe(subject: Subject, dtype: &str, worst: Worst) -> String {
    let print =
        |&x: &f64| if dtype == "f32" { format!("{:e}", x as f32) } else { format!("{x:e}") };
    let arguments: Vec<_> = worst.arguments[..subject.arity()].iter().map(print).collect();
    format!("{:<9} {dtype} {:.3} ULP at {}", subject.name(), worst.ulps, arguments.join(", "))
}

/// The items that `words` name, or all if they name none.
fn named<T: Copy>(
    all: Vec<T>,
    name: impl Fn(T) -> &'static str,
    words: &mut Vec<String>,
) -> Vec<T> {
    let chosen: Vec<T> =
        all.iter().copied().filter(|&item| words.iter().any(|word| word == name(item))).collect();
    words.retain(|word| chosen.iter().all(|&item| word != name(item)));
    if chosen.is_empty() { all } else { chosen }
}

fn main() -> ExitCode {
    let mut words: Vec<String> = std::env::args().skip(1).collect();
    let exhaustive = words.extract_if(.., |word| word == "--sample").count() == 0;
    let dtypes = named(vec!["f32", "f64"], |dtype| dtype, &mut words);
    let subjects = named(Subject::all().collect(), Subject::name, &mut words);
    if let Some(word) = words.first() {
        eprintln!("unknown argument `{word}`\n{USAGE}");
        return ExitCode::from(2);
    }
    let mut status = ExitCode::SUCCESS;
    for subject in subjects {
        for &dtype in &dtypes {
            let worst = match dtype {
                "f32" if exhaustive && subject.arity() == 1 => sweep(subject),
                "f32" => measure::sample_f32(subject, SAMPLES_F32),
                _ => measure::sample_f64(subject, SAMPLES_F64),
            };
            println!("{}", describe(subject, dtype, worst));
            if worst.ulps > subject.bound() {
                eprintln!("{} is above its bound of {} ULP", subject.name(), subject.bound());
                status = ExitCode::FAILURE;
            }
        }
    }
    status
}

#[cfg(test)]
mod tests {
    use kfuse_ir::math::Function;

    use super::*;
    use crate::wide::Wide;

    fn assert_within_bounds(dtype: &str, measure: impl Fn(Subject) -> Worst) {
        for subject in Subject::all() {
            let worst = measure(subject);
            assert!(worst.ulps <= subject.bound(), "{}", describe(subject, dtype, worst));
            // Rounding alone errs this much, so less means that the measurement is blind.
            assert!(worst.ulps > 0.45, "{}", describe(subject, dtype, worst));
        }
    }

    #[test]
    fn a_sample_of_f32_is_within_bounds() {
        assert_within_bounds("f32", |subject| measure::sample_f32(subject, 100_000));
    }

    /// The `f64` with this ULP that is nearest to a multiple of π/2. Its significand is the last
    /// denominator that fits in the continued fraction of ULP / (π/2).
    fn hardest_angle(ulp_exponent: i32, half_pi: &Wide) -> f64 {
        let mut rest = ((Wide::ONE / half_pi) << ulp_exponent as isize).fract();
        let (mut previous, mut denominator) = (0.0, 1.0);
        loop {
            let inverse = Wide::ONE / rest;
            let next = inverse.floor().to_f64().value() * denominator + previous;
            if next >= 2f64.powi(53) {
                return denominator * 2f64.powi(ulp_exponent);
            }
            (previous, denominator, rest) = (denominator, next, inverse.fract());
        }
    }

    #[test]
    fn angles_nearest_to_a_quarter_turn_are_within_bounds() {
        let half_pi = Wide::pi(1300) >> 1;
        for ulp_exponent in -52..=971 {
            let x = hardest_angle(ulp_exponent, &half_pi);
            assert!(x.sin().abs().min(x.cos().abs()) < 1e-12, "{x:e} is not hard");
            for subject in [Function::Sin, Function::Cos, Function::Tan].map(Subject::Math) {
                let ulps = measure::error_f64(subject, [x, 0.0]);
                assert!(ulps <= subject.bound(), "{}({x:e}) is {ulps} ULP off", subject.name());
            }
        }
    }

    #[test]
    fn a_sample_of_f64_is_within_bounds() {
        assert_within_bounds("f64", |subject| measure::sample_f64(subject, 600));
    }
}
