//! The operations that the functions are made of. Each has one right answer, on which the host
//! and every conforming device agree, but for the sign and payload of a NaN.

use super::coefficients::{DOUBLE, SINGLE};
use super::constants::Constants;

/// A correctly rounded operation on two floats.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arithmetic {
    /// `a + b`
    Add,
    /// `a - b`
    Sub,
    /// `a * b`
    Mul,
    /// `a / b`
    Div,
}

/// An exact or correctly rounded operation on one float.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unary {
    /// `-a`
    Neg,
    /// `|a|`
    Abs,
    /// `√a`
    Sqrt,
}

/// A comparison of two floats or two words. It is false if either is NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    /// `a < b`
    Less,
    /// `a == b`
    Equal,
}

/// A wrapping operation on two unsigned words as wide as the float type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Integer {
    /// `a + b`
    Add,
    /// `a - b`
    Sub,
    /// The lower half of `a * b`.
    Mul,
    /// The upper half of `a * b`.
    MulHigh,
    /// `a & b`
    And,
    /// `a | b`
    Or,
    /// `a ^ b`
    Xor,
    /// `a << b`, where `b` is less than the width.
    Shl,
    /// `a >> b`, where `b` is less than the width.
    Shr,
}

/// An operation on two truth values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Logic {
    /// Both hold.
    And,
    /// Either holds.
    Or,
}

/// Carries out the operations for one float type, by computing or by recording them.
pub trait Machine: Copy {
    /// The width of floats and words: 32 or 64.
    const WIDTH: u64;
    /// The number of stored fraction bits.
    const FRACTION: u64 = if Self::WIDTH == 32 { 23 } else { 52 };
    /// The exponent field of 1.
    const BIAS: u64 = if Self::WIDTH == 32 { 127 } else { 1023 };
    /// The least float whose ULP is 1.
    const INTEGRAL: f64 = (1u64 << Self::FRACTION) as f64;
    /// Adding this rounds a small float to an integer, and leaves that in the sum's low bits.
    const ROUNDER: f64 = 1.5 * Self::INTEGRAL;
    const CONSTANTS: &'static Constants = if Self::WIDTH == 32 { &SINGLE } else { &DOUBLE };

    type Real: Copy;
    type Word: Copy;
    type Mask: Copy;

    /// The float nearest to `value`.
    fn real(value: f64) -> Self::Real;
    /// The low bits of `value`.
    fn word(value: u64) -> Self::Word;
    fn unary(op: Unary, a: Self::Real) -> Self::Real;
    fn arithmetic(op: Arithmetic, a: Self::Real, b: Self::Real) -> Self::Real;
    fn fma(a: Self::Real, b: Self::Real, c: Self::Real) -> Self::Real;
    fn integer(op: Integer, a: Self::Word, b: Self::Word) -> Self::Word;
    fn to_bits(a: Self::Real) -> Self::Word;
    fn from_bits(a: Self::Word) -> Self::Real;
    fn compare(op: Comparison, a: Self::Real, b: Self::Real) -> Self::Mask;
    fn compare_words(op: Comparison, a: Self::Word, b: Self::Word) -> Self::Mask;
    fn logic(op: Logic, a: Self::Mask, b: Self::Mask) -> Self::Mask;
    fn not(a: Self::Mask) -> Self::Mask;
    fn select(mask: Self::Mask, yes: Self::Real, no: Self::Real) -> Self::Real;
    fn select_words(mask: Self::Mask, yes: Self::Word, no: Self::Word) -> Self::Word;
    /// Selects as `select` does, but spares the work of `yes` when no lane needs it.
    fn rarely<const N: usize>(
        mask: Self::Mask,
        yes: impl FnOnce() -> [Self::Real; N],
        no: [Self::Real; N],
    ) -> [Self::Real; N];

    /// Chooses by float type.
    #[inline(always)]
    fn pick(single: f64, double: f64) -> f64 {
        if Self::WIDTH == 32 { single } else { double }
    }
}
