//! Computes the operations on the host, one value at a time.

use super::machine::{Arithmetic, Comparison, Integer, Logic, Machine, Unary};

#[inline(always)]
fn compare<T: PartialOrd>(op: Comparison, a: T, b: T) -> bool {
    match op {
        Comparison::Less => a < b,
        Comparison::Equal => a == b,
    }
}

macro_rules! host {
    ($real:ident, $word:ident, $double_word:ident) => {
        impl Machine for $real {
            const WIDTH: u64 = $word::BITS as u64;

            type Real = $real;
            type Word = $word;
            type Mask = bool;

            #[inline(always)]
            fn real(value: f64) -> $real {
                value as $real
            }

            #[inline(always)]
            fn word(value: u64) -> $word {
                value as $word
            }

            #[inline(always)]
            fn unary(op: Unary, a: $real) -> $real {
                match op {
                    Unary::Neg => -a,
                    Unary::Abs => a.abs(),
                    Unary::Sqrt => a.sqrt(),
                }
            }

            #[inline(always)]
            fn arithmetic(op: Arithmetic, a: $real, b: $real) -> $real {
                match op {
                    Arithmetic::Add => a + b,
                    Arithmetic::Sub => a - b,
                    Arithmetic::Mul => a * b,
                    Arithmetic::Div => a / b,
                }
            }

            #[inline(always)]
            fn fma(a: $real, b: $real, c: $real) -> $real {
                a.mul_add(b, c)
            }

            #[inline(always)]
            fn integer(op: Integer, a: $word, b: $word) -> $word {
                match op {
                    Integer::Add => a.wrapping_add(b),
                    Integer::Sub => a.wrapping_sub(b),
                    Integer::Mul => a.wrapping_mul(b),
                    Integer::MulHigh => {
                        (($double_word::from(a) * $double_word::from(b)) >> $word::BITS) as $word
                    }
                    Integer::And => a & b,
                    Integer::Or => a | b,
                    Integer::Xor => a ^ b,
                    Integer::Shl => a << b,
                    Integer::Shr => a >> b,
                }
            }

            #[inline(always)]
            fn to_bits(a: $real) -> $word {
                a.to_bits()
            }

            #[inline(always)]
            fn from_bits(a: $word) -> $real {
                $real::from_bits(a)
            }

            #[inline(always)]
            fn compare(op: Comparison, a: $real, b: $real) -> bool {
                compare(op, a, b)
            }

            #[inline(always)]
            fn compare_words(op: Comparison, a: $word, b: $word) -> bool {
                compare(op, a, b)
            }

            #[inline(always)]
            fn logic(op: Logic, a: bool, b: bool) -> bool {
                match op {
                    Logic::And => a & b,
                    Logic::Or => a | b,
                }
            }

            #[inline(always)]
            fn not(a: bool) -> bool {
                !a
            }

            #[inline(always)]
            fn select(mask: bool, yes: $real, no: $real) -> $real {
                if mask { yes } else { no }
            }

            #[inline(always)]
            fn select_words(mask: bool, yes: $word, no: $word) -> $word {
                if mask { yes } else { no }
            }

            #[inline(always)]
            fn rarely<const N: usize>(
                mask: bool,
                yes: impl FnOnce() -> [$real; N],
                no: [$real; N],
            ) -> [$real; N] {
                if mask { yes() } else { no }
            }
        }
    };
}

host!(f32, u32, u64);
host!(f64, u64, u128);
