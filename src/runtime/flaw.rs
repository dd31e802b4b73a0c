//! The ways in which a device can fail the probe. No OpenCL.

use serde::{Deserialize, Serialize};

/// A part of exact arithmetic that a device gets wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Flaw {
    /// A work-item's long loop ends early.
    Loops,
    /// It reorders or contracts `f32` operations, or mistreats NaN, infinities or signed zeros.
    Arithmetic,
    Denormals,
    /// Even with kfuse's correction.
    Division,
    Fma,
    Conversions,
    /// Any of these in `f64`.
    Doubles,
}

impl Flaw {
    /// Completes "fails kfuse's test of ...".
    pub fn phrase(self) -> &'static str {
        match self {
            Flaw::Loops => "long loops",
            Flaw::Arithmetic => "IEEE 754 arithmetic",
            Flaw::Denormals => "denormal numbers",
            Flaw::Division => "correctly rounded division and square root",
            Flaw::Fma => "fused multiply-add",
            Flaw::Conversions => "conversions between types",
            Flaw::Doubles => "f64 arithmetic",
        }
    }

    /// Whether results are wrong outright, where the other flaws make them inexact.
    pub fn is_fatal(self) -> bool {
        self == Flaw::Loops
    }
}
