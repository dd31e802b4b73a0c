//! Activations. Each computes a 16-bit float in `f32`, and rounds once.

use kfuse_ir::{DType, Value};

use super::elementwise::as_float;
use super::{Operator, one, unary};
use crate::call::Call;
use crate::shapes::{shaped, wide, within};
use crate::stop::Step;

pub const OPERATORS: &[Operator] = &[
    one("Celu", 12, 1, |c| {
        let alpha = c.float("alpha", 1.0)?;
        rounded(c, |x| Ok(x.maximum(0) + (alpha * (x / alpha).expm1()).minimum(0)))
    })
    .with(&["alpha"]),
    one("Elu", 6, 1, |c| rounded(c, |x| Ok(elu(x, c.float("alpha", 1.0)?)))).with(&["alpha"]),
    one("GeGLU", 29, 2, |c| gated(c, gelu)).with(&["approximate"]),
    one("Gelu", 20, 1, |c| rounded(c, |x| gelu(c, x))).with(&["approximate"]),
    one("HardSigmoid", 6, 1, |c| {
        rounded(c, |x| Ok(hard_sigmoid(x, c.float("alpha", 0.2)?, c.float("beta", 0.5)?)))
    })
    .with(&["alpha", "beta"]),
    one("HardSwish", 14, 1, |c| rounded(c, |x| Ok(x * hard_sigmoid(x, 1.0 / 6.0, 0.5)))),
    one("LeakyRelu", 6, 1, |c| {
        rounded(c, |x| Ok(x.less(0).select(x * c.float("alpha", 0.01)?, x)))
    })
    .with(&["alpha"]),
    one("Mish", 18, 1, |c| rounded(c, |x| Ok(x * x.softplus().tanh()))),
    one("PRelu", 7, 2, |c| {
        let x = c.input(0)?;
        Ok(x.less(0).select(x * within(c.alike(1)?, &x.shape())?, x))
    }),
    unary("Relu", 6, |x| x.relu()),
    one("Selu", 6, 1, |c| {
        rounded(c, |x| Ok(elu(x, c.float("alpha", 1.673_263_2)?) * c.float("gamma", 1.050_701)?))
    })
    .with(&["alpha", "gamma"]),
    one("Shrink", 9, 1, shrink).with(&["bias", "lambd"]),
    unary("Sigmoid", 6, |x| x.sigmoid()),
    unary("Softplus", 1, |x| x.softplus()),
    one("Softsign", 1, 1, |c| rounded(c, |x| Ok(x / (x.abs() + 1)))),
    one("SwiGLU", 28, 2, |c| gated(c, swish)).with(&["alpha"]),
    one("Swish", 24, 1, |c| rounded(c, |x| swish(c, x))).with(&["alpha"]),
    one("ThresholdedRelu", 10, 1, |c| {
        rounded(c, |x| Ok(x.greater(c.float("alpha", 1.0)?).select(x, 0)))
    })
    .with(&["alpha"]),
];

fn rounded<'g>(c: &Call<'_, 'g>, f: impl FnOnce(Value<'g>) -> Step<Value<'g>>) -> Step<Value<'g>> {
    let x = c.input(0)?;
    Ok(f(wide(x))?.astype(x.dtype()))
}

/// The second input, times an activation of the first.
fn gated<'g>(
    c: &Call<'_, 'g>,
    gate: fn(&Call<'_, 'g>, Value<'g>) -> Step<Value<'g>>,
) -> Step<Value<'g>> {
    let linear = shaped(c.alike(1)?, &c.input(0)?.shape())?;
    rounded(c, |x| Ok(gate(c, x)? * wide(linear)))
}

fn elu(x: Value, alpha: f64) -> Value {
    x.less(0).select(alpha * x.expm1(), x)
}

fn gelu<'g>(c: &Call<'_, 'g>, x: Value<'g>) -> Step<Value<'g>> {
    let scale = (2.0 / std::f64::consts::PI).sqrt();
    Ok(match c.choice("approximate", &["none", "tanh"])? {
        "none" => x.gelu(),
        // The same as (1 + tanh(z)) / 2, which cancels in the lower tail.
        _ => x * (2.0 * scale * (x + 0.044715 * (x * x * x))).sigmoid(),
    })
}

fn hard_sigmoid(x: Value, alpha: f64, beta: f64) -> Value {
    (x * alpha + beta).clip(0, 1)
}

fn shrink<'g>(c: &Call<'_, 'g>) -> Step<Value<'g>> {
    let (bias, edge, input) = (c.float("bias", 0.0)?, c.float("lambd", 0.5)?, c.input(0)?);
    let x = as_float(input);
    // `f64` would round an integer of 64 bits.
    let exact = matches!(input.dtype(), DType::I64 | DType::U64) && bias.fract() == 0.0;
    let moved = |by: f64| match exact {
        true => input + c.g.constant(by, DType::I64).astype(input.dtype()),
        false => (x + by).astype(input.dtype()),
    };
    Ok(x.less(-edge).select(moved(bias), x.greater(edge).select(moved(-bias), 0)))
}

fn swish<'g>(c: &Call<'_, 'g>, x: Value<'g>) -> Step<Value<'g>> {
    let alpha = c.float("alpha", 1.0)?;
    Ok(if alpha == 1.0 { x.silu() } else { x * (x * alpha).sigmoid() })
}
