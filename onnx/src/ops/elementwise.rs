//! Arithmetic, comparison, logic and casts.

use kfuse_ir::{DType, Value};

use super::Role::{Data, Deciding, Pattern};
use super::{ANY, Operator, binary, many, one, pair, unary};
use crate::call::Call;
use crate::shapes::{broadcast, same_type, scalar, wide};
use crate::stop::{Step, invalid, unsupported};

pub const OPERATORS: &[Operator] = &[
    unary("Abs", 6, |x| x.abs()),
    unary("Acos", 7, |x| x.acos()),
    unary("Acosh", 9, |x| x.acosh()),
    unary("Asin", 7, |x| x.asin()),
    unary("Asinh", 9, |x| x.asinh()),
    unary("Atan", 7, |x| x.atan()),
    unary("Atanh", 9, |x| x.atanh()),
    unary("BitwiseNot", 18, |x| !x),
    unary("Ceil", 6, |x| x.ceil()),
    unary("Cos", 7, |x| x.cos()),
    unary("Cosh", 9, |x| x.cosh()),
    unary("Erf", 9, |x| as_float(x).erf().astype(x.dtype())),
    unary("Exp", 6, |x| x.exp()),
    unary("Expm1", 29, |x| x.expm1()),
    unary("Floor", 6, |x| x.floor()),
    unary("Identity", 1, |x| x),
    unary("IsNaN", 9, |x| x.isnan()),
    unary("Log", 6, |x| x.log()),
    unary("Log1p", 29, |x| x.log1p()),
    unary("Neg", 6, |x| -x),
    unary("Not", 1, |x| x.logical_not()),
    unary("Reciprocal", 6, |x| x.reciprocal()),
    unary("Round", 11, |x| x.round()),
    unary("Sign", 9, |x| x.sign()),
    unary("Sin", 7, |x| x.sin()),
    unary("Sinh", 9, |x| x.sinh()),
    unary("Sqrt", 6, |x| x.sqrt()),
    unary("Tan", 7, |x| x.tan()),
    unary("Tanh", 6, |x| x.tanh()),
    binary("Add", 7, |x, y| x + y),
    binary("And", 7, |x, y| x.logical_and(y)),
    binary("BitwiseAnd", 18, |x, y| x & y),
    binary("BitwiseOr", 18, |x, y| x | y),
    binary("BitwiseXor", 18, |x, y| x ^ y),
    binary("Div", 7, divide),
    binary("Equal", 7, |x, y| x.equal(y)),
    binary("Greater", 7, |x, y| x.greater(y)),
    binary("GreaterOrEqual", 12, |x, y| x.greater_equal(y)),
    binary("Less", 7, |x, y| x.less(y)),
    binary("LessOrEqual", 12, |x, y| x.less_equal(y)),
    binary("Mul", 7, |x, y| x * y),
    binary("Or", 7, |x, y| x.logical_or(y)),
    binary("Sub", 7, |x, y| x - y),
    binary("Xor", 7, |x, y| x.logical_xor(y)),
    one("BitCast", 26, 1, bitcast).with(&["to"]),
    one("BitShift", 11, 2, shift).with(&["direction"]),
    // The other attributes concern 8-bit floats only.
    one("Cast", 6, 1, |c| Ok(c.input(0)?.astype(c.dtype("to", None)?))).with(&[
        "to",
        "saturate",
        "round_mode",
    ]),
    one("CastLike", 15, 2, |c| Ok(c.input(0)?.astype(c.input(1)?.dtype())))
        .with(&["saturate", "round_mode"])
        .roles(&[Data, Pattern]),
    one("Clip", 6, 3, clip).with(&["min", "max"]),
    many("Dropout", 7, 3, dropout).with(&["ratio", "seed"]).roles(&[Data, Deciding, Deciding]),
    one("IsInf", 10, 1, is_infinite).with(&["detect_negative", "detect_positive"]),
    one("Max", 8, ANY, |c| combine(c, |x| x, |x, y| x.maximum(y))),
    one("Mean", 8, ANY, |c| Ok((total(c)? / c.inputs.len() as i64).astype(c.input(0)?.dtype()))),
    one("Min", 8, ANY, |c| combine(c, |x| x, |x, y| x.minimum(y))),
    one("Mod", 10, 2, modulo).with(&["fmod"]),
    one("Sum", 8, ANY, |c| Ok(total(c)?.astype(c.input(0)?.dtype()))),
    one("Where", 9, 3, select),
];

/// An integer as `f64`, and a 16-bit float as `f32`.
pub(super) fn as_float(x: Value) -> Value {
    if x.dtype().is_float() { wide(x) } else { x.astype(DType::F64) }
}

/// Integers truncate, where kfuse's own division floors.
pub(super) fn divide<'g>(x: Value<'g>, y: Value<'g>) -> Value<'g> {
    match x.dtype() {
        dtype if dtype.is_float() => x / y,
        dtype if dtype.is_unsigned() => x.floor_divide(y),
        _ => (x - x.fmod(y)).floor_divide(y),
    }
}

fn bitcast<'g>(c: &Call<'_, 'g>) -> Step<Value<'g>> {
    let (x, to) = (c.input(0)?, c.dtype("to", None)?);
    let byte = |dtype| if dtype == DType::Bool { DType::U8 } else { dtype };
    Ok(x.astype(byte(x.dtype())).bitcast(byte(to)).astype(to))
}

fn shift<'g>(c: &Call<'_, 'g>) -> Step<Value<'g>> {
    let (x, y) = pair(c)?;
    match c.text("direction")? {
        Some("LEFT") => Ok(x << y),
        Some("RIGHT") => Ok(x >> y),
        _ => invalid("attribute `direction` must be LEFT or RIGHT"),
    }
}

fn clip<'g>(c: &Call<'_, 'g>) -> Step<Value<'g>> {
    let x = c.input(0)?;
    let bound = |name: &str, position: usize, default: f32| match c.optional_alike(position)? {
        Some(bound) => scalar(bound).map(Some),
        None if c.opset >= 11 && c.attribute(name).is_none() => Ok(None),
        None => Ok(Some(c.g.constant(c.float(name, default)?, x.dtype()))),
    };
    let raised = bound("min", 1, f32::MIN)?.map_or(x, |low| x.maximum(low));
    Ok(bound("max", 2, f32::MAX)?.map_or(raised, |high| raised.minimum(high)))
}

fn dropout<'g>(c: &Call<'_, 'g>) -> Step<Vec<Value<'g>>> {
    let x = c.input(0)?;
    let is_zero = |position| c.number(position).map(|number| number.float() == 0.0);
    if c.optional(2).is_some() && !is_zero(2)? && (c.optional(1).is_none() || !is_zero(1)?) {
        return unsupported("training mode, which is random,");
    }
    let mask = if c.opset < 10 { x.dtype() } else { DType::Bool };
    Ok(vec![x, c.g.full(x.shape(), true, mask)])
}

fn is_infinite<'g>(c: &Call<'_, 'g>) -> Step<Value<'g>> {
    let x = c.input(0)?;
    Ok(match (c.flag("detect_negative", true)?, c.flag("detect_positive", true)?) {
        (true, true) => x.isinf(),
        (true, false) => x.equal(f64::NEG_INFINITY),
        (false, true) => x.equal(f64::INFINITY),
        (false, false) => c.g.full(x.shape(), false, DType::Bool),
    })
}

/// All the inputs, each prepared, joined from the left.
fn combine<'g>(
    c: &Call<'_, 'g>,
    prepare: fn(Value<'g>) -> Value<'g>,
    join: fn(Value<'g>, Value<'g>) -> Value<'g>,
) -> Step<Value<'g>> {
    let all = c.variadic()?;
    all.iter().try_fold(Vec::new(), |shape, x| broadcast(&shape, &x.shape()))?;
    Ok(all[1..].iter().fold(prepare(all[0]), |so_far, &x| join(so_far, prepare(x))))
}

fn total<'g>(c: &Call<'_, 'g>) -> Step<Value<'g>> {
    combine(c, wide, |x, y| x + y)
}

fn modulo<'g>(c: &Call<'_, 'g>) -> Step<Value<'g>> {
    let (x, y) = pair(c)?;
    Ok(if c.flag("fmod", false)? { x.fmod(y) } else { x % y })
}

fn select<'g>(c: &Call<'_, 'g>) -> Step<Value<'g>> {
    let (condition, yes) = (c.input(0)?, c.input(1)?);
    let no = same_type(yes, c.input(2)?)?;
    broadcast(&condition.shape(), &broadcast(&yes.shape(), &no.shape())?)?;
    Ok(condition.select(yes, no))
}
