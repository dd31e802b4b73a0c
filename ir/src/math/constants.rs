//! Says what each derived constant means. `coefficients.rs` holds the values.

/// The constants for one float type. Each is exact in that type.
///
/// An array is an unevaluated sum, largest part first. A slice of floats is a polynomial `P`,
/// constant term first.
pub struct Constants {
    /// The first part is short, so that its product with any exponent is exact.
    pub ln2: [f64; 2],
    pub log2_e: [f64; 2],
    pub log10_e: [f64; 2],
    pub log10_2: [f64; 2],
    pub third: [f64; 2],
    pub half_pi: [f64; 3],
    pub two_over_pi: f64,
    /// The bits of 2/π in words as wide as the type, starting with its integer part, 0.
    pub two_over_pi_words: &'static [u64],
    /// Where `erf_near` ends and `erf_far` starts.
    pub erf_split: f64,
    /// From here on, erf rounds to 1.
    pub erf_limit: f64,
    /// The `c` of `erfc`.
    pub erfc_pole: f64,
    /// From here on, erfc rounds to 0.
    pub erfc_limit: f64,
    /// e^r = 1 + r P(r), for |r| ≤ ln(2)/2.
    pub exp: &'static [f64],
    /// 2^r = 1 + r P(r), for |r| ≤ 1/2.
    pub exp2: &'static [f64],
    /// e^r = 1 + r + r² P(r), for |r| ≤ ln(2)/2.
    pub expm1: &'static [f64],
    /// e^r = 1 + r + r²/2 + r³/6 + r⁴ P(r), for |r| ≤ ln(2)/2.
    pub exp_precise: &'static [f64],
    /// sinh x = x + x³ P(x²), for |x| ≤ 1.
    pub sinh: &'static [f64],
    /// tanh x = x + x³ P(x²), for |x| ≤ 3/4.
    pub tanh: &'static [f64],
    /// 2 atanh s = 2s + s³ P(s²), for |s| ≤ 3 - 2√2.
    pub log: &'static [f64],
    /// 2 atanh s = 2s + 2s³/3 + s⁵ P(s²), for |s| ≤ 3 - 2√2.
    pub log_precise: &'static [f64],
    /// sin r = r + r³ P(r²), for |r| ≤ π/4.
    pub sin: &'static [f64],
    /// cos r = 1 - r²/2 + r⁴ P(r²), for |r| ≤ π/4.
    pub cos: &'static [f64],
    /// asin x = x + x³ P(x²), for |x| ≤ 1/2.
    pub asin: &'static [f64],
    /// atan x = x + x³ P(x²), for |x| ≤ 1.
    pub atan: &'static [f64],
    /// erf x = x + x P(x²), for |x| ≤ `erf_split`.
    pub erf_near: &'static [f64],
    /// erf x = 1 - P(x - `erf_split`)⁴, from there to `erf_limit`.
    pub erf_far: &'static [f64],
    /// erfc x = e^(-x²) (1 + P((x - c) / (x + c))) / (1 + 2x), from 1/2 to `erfc_limit`.
    pub erfc: &'static [f64],
}
