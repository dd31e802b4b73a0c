//! What is measured, and the error it may have.

use kfuse_ir::math::Function;

/// A function whose accuracy is documented.
#[derive(Clone, Copy, PartialEq)]
pub enum Subject {
    Math(Function),
    /// `1 / sqrt(x)`, with both operations rounded.
    Rsqrt,
}

impl Subject {
    pub fn all() -> impl Iterator<Item = Subject> {
        Function::ALL.iter().copied().map(Subject::Math).chain([Subject::Rsqrt])
    }

    pub fn name(self) -> &'static str {
        match self {
            Subject::Math(function) => function.name(),
            Subject::Rsqrt => "rsqrt",
        }
    }

    pub fn arity(self) -> usize {
        match self {
            Subject::Math(function) => function.arity(),
            Subject::Rsqrt => 1,
        }
    }

    /// The greatest error allowed, in ULP.
    pub fn bound(self) -> f64 {
        match self {
            Subject::Math(Function::Pow | Function::Erfc) => 4.0,
            _ => 2.0,
        }
    }

    /// Errors count in ULP of the exact result, or of this if it is greater.
    pub fn least_scale(self, [x, y]: [f64; 2]) -> f64 {
        match self {
            Subject::Math(Function::LogAddExp) => x.max(y).abs() / 256.0,
            _ => 0.0,
        }
    }

    /// A unary function of each input.
    pub fn map_f32(self, inputs: &[f32], results: &mut [f32]) {
        match self {
            Subject::Math(function) => function.map_f32(&[inputs], results),
            Subject::Rsqrt => results.iter_mut().zip(inputs).for_each(|(y, x)| *y = 1.0 / x.sqrt()),
        }
    }

    pub fn eval_f32(self, args: [f32; 2]) -> f32 {
        match self {
            Subject::Math(function) => function.eval_f32(&args[..function.arity()]),
            Subject::Rsqrt => 1.0 / args[0].sqrt(),
        }
    }

    pub fn eval_f64(self, args: [f64; 2]) -> f64 {
        match self {
            Subject::Math(function) => function.eval_f64(&args[..function.arity()]),
            Subject::Rsqrt => 1.0 / args[0].sqrt(),
        }
    }
}
