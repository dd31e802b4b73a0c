//! The probe's kernel, its operands and the right answers. No OpenCL.
//!
//! Each work-item evaluates every case on one triple of operands, in `f32` and in `f64`. Operands
//! and results travel as bits in 64-bit words.

use std::collections::BTreeSet;

use kfuse_ir::float_mode::in_default_mode;
use kfuse_ir::{Result, Tensor, f16};
use num_traits::Float;

use crate::runtime::Flaw;

/// Part of a verdict's key: change it with anything in this file.
pub const VERSION: &str = "probe 3";
pub const KERNEL: &str = "kfuse_probe";
pub const ITEMS: usize = 384;
/// From this work-item on, operands or results may be denormal.
const FIRST_TINY: usize = 320;
/// Mesa's llvmpipe ends a work-item's loops after 65,535.
pub const ROUNDS: i64 = 70_000;
const CASES: usize = 24;
/// The last is the loop's.
pub const RESULTS: usize = 2 * ITEMS * CASES + 1;

trait Real: Float {
    const NAME: &str;
    const WORD: &str;
    const SUFFIX: &str;
    const DIGITS: i32;
    const MAX_EXPONENT: i32;
    fn of(value: f64) -> Self;
    fn from_word(word: u64) -> Self;
    fn word(self) -> u64;
    /// Its bits as a signed integer, converted back.
    fn bits_converted(self) -> Self;
    /// Rounded to the next narrower type.
    fn narrowed(self) -> Self;
}

macro_rules! real {
    ($real:ty, $signed:ty, $name:literal, $word:literal, $suffix:literal, $narrowed:expr) => {
        impl Real for $real {
            const NAME: &str = $name;
            const WORD: &str = $word;
            const SUFFIX: &str = $suffix;
            const DIGITS: i32 = <$real>::MANTISSA_DIGITS as i32;
            const MAX_EXPONENT: i32 = <$real>::MAX_EXP;
            fn of(value: f64) -> Self {
                value as $real
            }
            fn from_word(word: u64) -> Self {
                <$real>::from_bits(word as _)
            }
            fn word(self) -> u64 {
                self.to_bits().into()
            }
            fn bits_converted(self) -> Self {
                self.to_bits() as $signed as $real
            }
            fn narrowed(self) -> Self {
                $narrowed(self)
            }
        }
    };
}

real!(f32, i32, "float", "int", "f", |x| f16::from_f32(x).to_f32());
real!(f64, i64, "double", "long", "", |x| f64::from(x as f32));

/// What a wrong result shows, an expression in OpenCL C, and its meaning.
type Case<T> = (Flaw, &'static str, fn(T, T, T) -> T);

/// Most are forms that a compiler with relaxed math rewrites.
#[allow(clippy::eq_op, reason = "`a - a` is a case")]
fn cases<T: Real>() -> [Case<T>; CASES] {
    use Flaw::{Arithmetic, Conversions, Division, Fma};
    [
        (Arithmetic, "a + b", |a, b, _| a + b),
        (Arithmetic, "a * b", |a, b, _| a * b),
        (Arithmetic, "a * b + c", |a, b, c| a * b + c),
        (Arithmetic, "(a + b) - b", |a, b, _| (a + b) - b),
        (Arithmetic, "a * b + a * c", |a, b, c| a * b + a * c),
        (Arithmetic, "(a + K(1e8)) - K(1e8)", |a, _, _| (a + T::of(1e8)) - T::of(1e8)),
        (Arithmetic, "a * -K(0.1) * K(3.0)", |a, _, _| a * T::of(-0.1) * T::of(3.0)),
        (Arithmetic, "a + K(0.0)", |a, _, _| a + T::zero()),
        (Arithmetic, "a * K(0.0)", |a, _, _| a * T::zero()),
        (Arithmetic, "a - a", |a, _, _| a - a),
        (Arithmetic, "a != a ? b : c", |a, b, c| if a.is_nan() { b } else { c }),
        (Arithmetic, "fabs(a) < INFINITY ? b : c", |a, b, c| if a.is_finite() { b } else { c }),
        (Arithmetic, "a < b ? a : b", |a, b, _| if a < b { a } else { b }),
        (Arithmetic, "floor(a)", |a, _, _| a.floor()),
        (Division, "DIVIDE(a, b)", |a, b, _| a / b),
        (Division, "DIVIDE(b, c)", |_, b, c| b / c),
        (Division, "DIVIDE(a, K(3.0))", |a, _, _| a / T::of(3.0)),
        (Division, "SQRT(a)", |a, _, _| a.sqrt()),
        (Division, "DIVIDE(K(1.0), SQRT(fabs(b)))", |_, b, _| b.abs().sqrt().recip()),
        (Fma, "fma(a, b, c)", |a, b, c| a.mul_add(b, c)),
        (Fma, "fma(a, b, -(a * b))", |a, b, _| a.mul_add(b, -(a * b))),
        (Conversions, "(T)BITS(a)", |a, _, _| a.bits_converted()),
        (Conversions, "(T)(int)(fabs(a) < K(1e9) ? a : K(0.0))", |a, _, _| {
            T::of(a.to_i32().filter(|_| a.abs() < T::of(1e9)).unwrap_or(0).into())
        }),
        (Conversions, "NARROWED(a)", |a, _, _| a.narrowed()),
    ]
}

fn shuffle(state: u64) -> u64 {
    (state ^ state >> 29).wrapping_mul(6364136223846793005).wrapping_add(1)
}

/// Every pair of special values, then numbers of moderate size, then those at the ends of the range.
fn triple<T: Real>(item: usize) -> [T; 3] {
    let special = [0.0, -0.0, 1.0, -3.0, 1e8, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];
    let count = special.len();
    if item < count * count {
        return [item, item / count, item + item / count + 1].map(|i| T::of(special[i % count]));
    }
    let (high, low) = (T::MAX_EXPONENT - 2, -T::MAX_EXPONENT - T::DIGITS / 2);
    let exponents = match item.checked_sub(FIRST_TINY).map(|i| i % 4) {
        None => [4, 0, 4].map(|e| e + item as i32 % 17 - 8),
        Some(0) => [low, low, low],
        Some(1) => [low / 2, low / 2, low],
        Some(2) => [low, T::DIGITS, 0],
        Some(_) => [0, high, high],
    };
    let mut state = shuffle(shuffle(item as u64));
    exponents.map(|exponent| {
        state = shuffle(state);
        let fraction = T::of(state as i64 as f64 / i64::MAX as f64);
        // In two steps, as the whole power of two may be out of range.
        let power = |exponent| T::of(2.0).powi(exponent);
        fraction * power(exponent / 2) * power(exponent - exponent / 2)
    })
}

/// The triples in `f32`, and then those in `f64`.
pub fn operands() -> Result<Tensor> {
    fn words<T: Real>() -> impl Iterator<Item = u64> {
        (0..ITEMS).flat_map(triple::<T>).map(T::word)
    }
    let words: Vec<u64> = in_default_mode(|| words::<f32>().chain(words::<f64>()).collect());
    Tensor::new(&[words.len()], &words)
}

pub fn source(has_f64: bool) -> String {
    let doubles = if has_f64 { section::<f64>(1) } else { String::new() };
    let extension = if has_f64 { "#pragma OPENCL EXTENSION cl_khr_fp64 : enable" } else { "" };
    format!(
        "#pragma OPENCL FP_CONTRACT OFF
{extension}
static float narrowed_float(float x) {{
    ushort bits;
    vstore_half_rte(x, 0, (private half *)&bits);
    return vload_half(0, (private const half *)&bits);
}}
#define narrowed_double(x) (double)(float)(x)
#ifndef KF_DIVIDE
#define KF_DIVIDE(T, a, b) ((a) / (b))
#define KF_SQRT(T, a) sqrt(a)
#endif
#define divide_float(a, b) KF_DIVIDE(float, a, b)
#define sqrt_float(a) KF_SQRT(float, a)
#define divide_double(a, b) ((a) / (b))
#define sqrt_double(a) sqrt(a)

// The operands are volatile, so that no case shares a step with another.
kernel void {KERNEL}(global const volatile ulong *in, global ulong *out, const long rounds) {{
    const size_t item = get_global_id(0);
{singles}{doubles}
    if (item == 0) {{
        ulong state = 0;
        for (long i = 0; i < rounds; i++) state = (state ^ state >> 29) * 6364136223846793005UL + 1;
        out[{last}] = state;
    }}
}}
",
        singles = section::<f32>(0),
        last = RESULTS - 1,
    )
}

/// The statements of every case in one type, whose operands and results are the `place`th.
fn section<T: Real>(place: usize) -> String {
    let (name, word) = (T::NAME, T::WORD);
    let paste = if T::SUFFIX.is_empty() { String::new() } else { format!("##{}", T::SUFFIX) };
    let mut text = format!(
        "#define T {name}\n#define K(x) x{paste}\n#define BITS as_{word}\n\
        #define NARROWED narrowed_{name}\n#define DIVIDE divide_{name}\n#define SQRT sqrt_{name}\n"
    );
    let item = format!("(item + {})", place * ITEMS);
    let [a, b, c] = [0, 1, 2].map(|i| format!("as_{name}((u{word})in[{item} * 3 + {i}])"));
    for (case, (_, expression, _)) in cases::<T>().into_iter().enumerate() {
        text += &format!(
            "    {{ const T a = {a}, b = {b}, c = {c};\n      \
            out[{item} * {CASES} + {case}] = as_u{word}((T)({expression})); }}\n"
        );
    }
    text + "#undef T\n#undef K\n#undef BITS\n#undef NARROWED\n#undef DIVIDE\n#undef SQRT\n"
}

/// The flaws that the kernel's results show.
pub fn judge(results: &[u64], has_f64: bool) -> Vec<Flaw> {
    let (singles, doubles) = results.split_at(ITEMS * CASES);
    let mut flaws = in_default_mode(|| flaws_in::<f32>(singles));
    if has_f64 && !in_default_mode(|| flaws_in::<f64>(doubles)).is_empty() {
        flaws.insert(Flaw::Doubles);
    }
    if results[RESULTS - 1] != after_rounds(ROUNDS) {
        flaws.insert(Flaw::Loops);
    }
    flaws.into_iter().collect()
}

fn after_rounds(rounds: i64) -> u64 {
    (0..rounds).fold(0, |state, _| shuffle(state))
}

fn flaws_in<T: Real>(results: &[u64]) -> BTreeSet<Flaw> {
    let triples: Vec<_> = (0..ITEMS).map(triple::<T>).collect();
    let failures = cases::<T>().into_iter().enumerate().filter_map(|(case, (flaw, _, meaning))| {
        let first_wrong = triples.iter().enumerate().position(|(item, &[a, b, c])| {
            let (got, wanted) = (T::from_word(results[item * CASES + case]), meaning(a, b, c));
            got.word() != wanted.word() && !(got.is_nan() && wanted.is_nan())
        })?;
        Some(if first_wrong < FIRST_TINY { flaw } else { Flaw::Denormals })
    });
    failures.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The results of a device that gets each case right, and then changes it by `spoil`.
    fn results<T: Real>(spoil: impl Fn(&str, [T; 3], T) -> T) -> Vec<u64> {
        let item = |item| {
            let [a, b, c] = triple::<T>(item);
            cases::<T>().map(|(_, text, meaning)| spoil(text, [a, b, c], meaning(a, b, c)).word())
        };
        (0..ITEMS).flat_map(item).collect()
    }

    fn verdict(spoil: fn(&str, [f32; 3], f32) -> f32, rounds: i64) -> Vec<Flaw> {
        let doubles = results::<f64>(|_, _, right| right);
        judge(&[results(spoil), doubles, vec![after_rounds(rounds)]].concat(), true)
    }

    #[test]
    fn each_fault_is_told_apart() {
        assert_eq!(verdict(|_, _, y| y, ROUNDS), []);
        assert_eq!(verdict(|_, _, y| y, 65_535), [Flaw::Loops]);
        let flushed = |_: &str, _, y: f32| if y.is_subnormal() { 0f32.copysign(y) } else { y };
        assert_eq!(verdict(flushed, ROUNDS), [Flaw::Denormals]);
        let by_reciprocal = |text: &str, [a, b, _]: [f32; 3], y| {
            if text == "DIVIDE(a, b)" { a * b.recip() } else { y }
        };
        assert_eq!(verdict(by_reciprocal, ROUNDS), [Flaw::Division]);
        let unfused =
            |text: &str, [a, b, c]: [f32; 3], y| if text == "fma(a, b, c)" { a * b + c } else { y };
        assert_eq!(verdict(unfused, ROUNDS), [Flaw::Fma]);
        let contracted = |text: &str, [a, b, c]: [f32; 3], y| match text {
            "a * b + c" => a.mul_add(b, c),
            _ => y,
        };
        assert_eq!(verdict(contracted, ROUNDS), [Flaw::Arithmetic]);
    }

    #[test]
    fn doubles_count_only_where_the_device_has_them() {
        let singles = results::<f32>(|_, _, right| right);
        let all = [singles, vec![0; ITEMS * CASES], vec![after_rounds(ROUNDS)]].concat();
        assert_eq!((judge(&all, true), judge(&all, false)), (vec![Flaw::Doubles], vec![]));
    }
}
