//! The transcendental functions, each defined once for the interpreter and the kernels.
//!
//! A definition is generic over a machine of exactly rounded operations. One machine computes on
//! the host; another records a [`routine::Routine`] for a back end to print. Both therefore give
//! the same bits, any NaN counting as any other. `docs/numerics.md` lists the error bounds.

mod arc;
mod binary;
mod coefficients;
mod constants;
mod erf;
mod exponential;
mod host;
mod hyperbolic;
mod logarithm;
mod machine;
mod pair;
mod power;
mod quadrant;
pub mod routine;
mod trace;
mod trigonometric;
mod value;

use std::sync::OnceLock;

use crate::DType;
use machine::Machine;
pub use power::Exponent;
use routine::Routine;
use trace::{Tracer, trace};
use value::Real;

macro_rules! functions {
    ($($variant:ident $module:ident::$name:ident($($argument:ident),*) $doc:literal,)*) => {
        /// A transcendental function of `f32` or `f64`, with the special values of C99.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum Function {
            $(#[doc = $doc] $variant,)*
        }

        impl Function {
            /// Every function.
            pub const ALL: &[Function] = &[$(Function::$variant),*];

            /// The name in a graph file, such as `log1p`.
            pub fn name(self) -> &'static str {
                match self {
                    $(Function::$variant => stringify!($name),)*
                }
            }

            /// The names of the arguments, in order.
            pub fn parameters(self) -> &'static [&'static str] {
                match self {
                    $(Function::$variant => &[$(stringify!($argument)),*],)*
                }
            }

            #[inline(always)]
            fn apply<M: Machine>(self, arguments: &[M::Real]) -> M::Real {
                match (self, arguments) {
                    $((Function::$variant, &[$($argument),*]) => {
                        $module::$name::<M>($(Real($argument)),*).0
                    })*
                    _ => panic!("{} takes {} arguments", self.name(), self.arity()),
                }
            }

            /// Chooses the function outside the loop, which can then be vectorised.
            fn map<M: Machine>(self, arguments: &[&[M::Real]], results: &mut [M::Real]) {
                assert!(arguments.iter().all(|argument| argument.len() == results.len()));
                match (self, arguments) {
                    $((Function::$variant, &[$($argument),*]) => {
                        $(let $argument = &$argument[..results.len()];)*
                        for (i, result) in results.iter_mut().enumerate() {
                            *result = $module::$name::<M>($(Real($argument[i])),*).0;
                        }
                    })*
                    _ => panic!("{} takes {} arguments", self.name(), self.arity()),
                }
            }
        }
    };
}

functions! {
    Exp exponential::exp(x) "e^x.",
    Exp2 exponential::exp2(x) "2^x.",
    Expm1 exponential::expm1(x) "e^x - 1.",
    Log logarithm::log(x) "The natural logarithm.",
    Log2 logarithm::log2(x) "The logarithm to base 2.",
    Log10 logarithm::log10(x) "The logarithm to base 10.",
    Log1p logarithm::log1p(x) "ln(1 + x).",
    Sin trigonometric::sin(x) "The sine.",
    Cos trigonometric::cos(x) "The cosine.",
    Tan trigonometric::tan(x) "The tangent.",
    Asin arc::asin(x) "The inverse sine.",
    Acos arc::acos(x) "The inverse cosine.",
    Atan arc::atan(x) "The inverse tangent.",
    Sinh hyperbolic::sinh(x) "The hyperbolic sine.",
    Cosh hyperbolic::cosh(x) "The hyperbolic cosine.",
    Tanh hyperbolic::tanh(x) "The hyperbolic tangent.",
    Asinh hyperbolic::asinh(x) "The inverse hyperbolic sine.",
    Acosh hyperbolic::acosh(x) "The inverse hyperbolic cosine.",
    Atanh hyperbolic::atanh(x) "The inverse hyperbolic tangent.",
    Erf erf::erf(x) "The error function.",
    Erfc erf::erfc(x) "1 - erf(x).",
    Pow power::pow(x, y) "x^y.",
    Atan2 arc::atan2(y, x) "The angle of the point (x, y), given y first.",
    Hypot binary::hypot(x, y) "√(x² + y²).",
    LogAddExp binary::logaddexp(x, y) "ln(e^x + e^y).",
}

impl Function {
    /// The number of arguments.
    pub fn arity(self) -> usize {
        self.parameters().len()
    }

    /// About how many vector operations the function takes in `f32`, on usual arguments.
    pub fn cost(self) -> u32 {
        // The first of the paths of `pow` is the usual one, through the logarithm.
        let cost = |&f: &Function| f.routine(DType::F32).cost(usize::from(f == Function::Pow));
        static COSTS: OnceLock<Vec<u32>> = OnceLock::new();
        COSTS.get_or_init(|| Function::ALL.iter().map(cost).collect())[self as usize]
    }

    /// The value in `f32`.
    ///
    /// # Panics
    /// If the number of arguments is not [`Function::arity`].
    pub fn eval_f32(self, args: &[f32]) -> f32 {
        self.apply::<f32>(args)
    }

    /// The value in `f64`.
    ///
    /// # Panics
    /// If the number of arguments is not [`Function::arity`].
    pub fn eval_f64(self, args: &[f64]) -> f64 {
        self.apply::<f64>(args)
    }

    /// [`Function::eval_f32`] of each element, given a slice per argument.
    ///
    /// # Panics
    /// If the number of slices is not [`Function::arity`], or one is not as long as `results`.
    pub fn map_f32(self, args: &[&[f32]], results: &mut [f32]) {
        self.map::<f32>(args, results);
    }

    /// The operations that `eval_f32` or `eval_f64` carries out.
    ///
    /// # Panics
    /// If `dtype` is neither `F32` nor `F64`.
    pub fn routine(self, dtype: DType) -> Routine {
        match dtype {
            DType::F32 => trace(self.arity(), |x| self.apply::<Tracer<32>>(x)),
            DType::F64 => trace(self.arity(), |x| self.apply::<Tracer<64>>(x)),
            _ => panic!("{} is defined on f32 and f64, not on {}", self.name(), dtype.name()),
        }
    }
}

impl Exponent {
    /// Its value.
    pub fn value(self) -> f64 {
        if let Exponent::Whole(n) = self { n.into() } else { 0.5 }
    }

    /// As [`Function::cost`], for `pow` with this exponent.
    pub fn cost(self) -> u32 {
        self.routine(DType::F32).cost(0)
    }

    /// `x` to this power in `f32`.
    pub fn raise_f32(self, x: f32) -> f32 {
        self.raise::<f32>(Real(x)).0
    }

    /// `x` to this power in `f64`.
    pub fn raise_f64(self, x: f64) -> f64 {
        self.raise::<f64>(Real(x)).0
    }

    /// The operations that `raise_f64` carries out for `F64`, and otherwise those of `raise_f32`.
    pub fn routine(self, dtype: DType) -> Routine {
        match dtype {
            DType::F64 => trace(1, |x| self.raise::<Tracer<64>>(Real(x[0])).0),
            _ => trace(1, |x| self.raise::<Tracer<32>>(Real(x[0])).0),
        }
    }
}
