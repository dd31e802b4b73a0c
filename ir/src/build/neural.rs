//! Activations and norms, as compositions that stay accurate in the tails.

use super::elementwise::Takes;
use super::{Axes, Value};
use crate::DType;

pub(super) fn sigmoid(x: Value) -> Value {
    let small = (-x.abs()).exp();
    x.less(0).select(small, 1) / (1 + small)
}

pub(super) fn silu(x: Value) -> Value {
    // Where exp(x) would lose digits as a denormal, a factor of exp(-40) is taken out until last.
    let deep = x.less(-80);
    let (shift, factor) = (deep.select(x.number(40.0), 0), x.number(4.248354255291589e-18));
    // Far enough down that the result is 0, which keeps -inf from making NaN.
    x.maximum(-1000) * sigmoid(x + shift) * deep.select(factor, 1)
}

pub(super) fn gelu(x: Value) -> Value {
    const SCALE: f64 = std::f64::consts::FRAC_1_SQRT_2;
    let scale_error = match x.dtype() {
        DType::F64 => -4.833646656726457e-17,
        _ => SCALE - f64::from(SCALE as f32),
    };
    // In the lower tail erfc magnifies the rounding of its argument z by 2 z^2, so that is undone.
    let depth = (-x).clip(-40, 40);
    let z = depth * SCALE;
    let lost = depth.fma(scale_error, depth.fma(SCALE, -z));
    let tail = z.erfc();
    0.5 * x.maximum(-40) * (-2 * z.maximum(0) * lost).fma(tail, tail)
}

pub(super) fn softplus(x: Value) -> Value {
    x.maximum(0) + (-x.abs()).exp().log1p()
}

impl<'g> Value<'g> {
    /// Applies `compute` to the floats, widened, with the reduced axes to be kept.
    fn normalise(
        self,
        function: &str,
        axes: Axes,
        compute: impl FnOnce(Value<'g>, Axes) -> Value<'g>,
    ) -> Value<'g> {
        self.attempt(|| {
            Takes::Floats.check(function, self)?;
            axes.resolve(function, self)?;
            Ok(compute(self.astype(self.dtype().computed()), axes.keep()).astype(self.dtype()))
        })
    }

    /// `exp(x) / sum(exp(x))` over the axes, without overflow.
    pub fn softmax(self, axes: impl Into<Axes>) -> Value<'g> {
        self.normalise("softmax", axes.into(), |x, axes| {
            let e = (x - x.max_or_lowest(axes.clone())).exp();
            e / e.sum(axes)
        })
    }

    /// The logarithm of [`softmax`](Value::softmax), without underflow.
    pub fn log_softmax(self, axes: impl Into<Axes>) -> Value<'g> {
        self.normalise("log_softmax", axes.into(), |x, axes| {
            let shifted = x - x.max_or_lowest(axes.clone());
            shifted - shifted.exp().sum(axes).log()
        })
    }

    /// `(x - mean) / sqrt(var + eps) * weight + bias` over the axes.
    pub fn layer_norm(
        self,
        weight: Option<Value<'g>>,
        bias: Option<Value<'g>>,
        axes: impl Into<Axes>,
        eps: f64,
    ) -> Value<'g> {
        self.normalise("layer_norm", axes.into(), |x, axes| {
            let (guess, error, variance) = x.corrected_moments(axes);
            ((x - guess - error) * (variance + eps).rsqrt()).affine(weight, bias)
        })
    }

    /// The mean and the variance over the axes, which are kept, for a norm to divide by. Those of
    /// equal elements are exactly that element and 0. The 16-bit floats give `f32`.
    #[doc(hidden)]
    pub fn moments(self, axes: impl Into<Axes>) -> (Value<'g>, Value<'g>) {
        let wide = self.astype(self.dtype().computed());
        let (guess, error, variance) = wide.corrected_moments(axes.into().keep());
        (guess + error, variance)
    }

    /// The mean as a first guess and that guess's error, and the variance. Where the elements are
    /// nearly equal, a norm would magnify the guess's rounding to the size of its results.
    fn corrected_moments(self, axes: Axes) -> (Value<'g>, Value<'g>, Value<'g>) {
        // The square of even one unit in the last place can overflow, so equal elements need 0.
        let (low, high) = (self.min_or_highest(axes.clone()), self.max_or_lowest(axes.clone()));
        let guess = self.mean(axes.clone()).clip(low, high);
        let distance = self - guess;
        let error = distance.mean(axes.clone());
        (guess, error, (distance.square().mean(axes) - error.square()).maximum(0))
    }

    /// `x / sqrt(mean(x * x) + eps) * weight` over the axes.
    pub fn rms_norm(self, weight: Option<Value<'g>>, axes: impl Into<Axes>, eps: f64) -> Value<'g> {
        self.normalise("rms_norm", axes.into(), |x, axes| {
            (x * (x.square().mean(axes) + eps).rsqrt()).affine(weight, None)
        })
    }

    fn affine(self, weight: Option<Value<'g>>, bias: Option<Value<'g>>) -> Value<'g> {
        let scaled = weight.map_or(self, |weight| self * weight);
        bias.map_or(scaled, |bias| scaled + bias)
    }
}
