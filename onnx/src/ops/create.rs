//! Operators that make a tensor from numbers and positions.

use kfuse_ir::{DType, Dim, MAX_ELEMENTS, Tensor, Value, position, slice};

use super::Role::{Data, Deciding, Pattern};
use super::{Operator, one};
use crate::call::Call;
use crate::node::Attribute;
use crate::shapes::{along, axis, fixed, scalar, shaped, wide};
use crate::stop::{Step, Stop, invalid};

pub const OPERATORS: &[Operator] = &[
    one("Constant", 1, 0, constant).with(&[
        "value",
        "value_float",
        "value_floats",
        "value_int",
        "value_ints",
    ]),
    one("ConstantOfShape", 9, 1, filled).with(&["value"]).roles(&[Deciding]),
    one("EyeLike", 9, 1, eye).with(&["dtype", "k"]).roles(&[Pattern]),
    one("OneHot", 9, 3, one_hot).with(&["axis"]).roles(&[Data, Deciding]),
    one("Range", 11, 3, range).with(&["stash_type"]).roles(&[Deciding; 3]),
    one("Trilu", 14, 2, triangle).with(&["upper"]),
];

fn constant<'g>(c: &Call<'_, 'g>) -> Step<Value<'g>> {
    Ok(match &c.node.attributes[..] {
        [(_, Attribute::Tensor(array))] => c.g.shared_array(array.clone()),
        [(_, Attribute::Float(x))] => c.g.constant(*x, DType::F32),
        [(_, Attribute::Int(n))] => c.g.constant(*n, DType::I64),
        [(_, Attribute::Floats(all))] => c.g.array(Tensor::new(&[all.len()], all)?),
        [(_, Attribute::Ints(all))] => c.g.array(Tensor::new(&[all.len()], all)?),
        _ => return invalid("it needs one value"),
    })
}

fn filled<'g>(c: &Call<'_, 'g>) -> Step<Value<'g>> {
    let value = match c.tensor("value")? {
        Some(array) => scalar(c.g.shared_array(array.clone()))?,
        None => c.g.constant(0, DType::F32),
    };
    Ok(value.broadcast_to(c.dims(0)?))
}

/// The diagonal that each element of the last two axes lies on.
fn diagonals<'g>(c: &Call<'_, 'g>, x: Value<'g>) -> Step<Value<'g>> {
    let (shape, rows) = (x.shape(), axis(x, -2)?);
    Ok(c.g.arange(&shape[rows + 1]) - c.g.arange(&shape[rows]).expand_dims(1))
}

fn eye<'g>(c: &Call<'_, 'g>) -> Step<Value<'g>> {
    let x = c.input(0)?;
    let ones = diagonals(c, x)?.equal(c.int("k", 0)?).astype(c.dtype("dtype", Some(x.dtype()))?);
    if x.rank() == 2 { Ok(ones) } else { invalid(format!("{x} must have two axes")) }
}

fn triangle<'g>(c: &Call<'_, 'g>) -> Step<Value<'g>> {
    let x = c.input(0)?;
    let k = scalar(c.optional(1).unwrap_or_else(|| c.g.constant(0, DType::I64)))?;
    let keep = match c.flag("upper", true)? {
        true => diagonals(c, x)?.greater_equal(k),
        false => diagonals(c, x)?.less_equal(k),
    };
    Ok(keep.select(x, c.g.constant(0, x.dtype())))
}

/// The only element of a value, if it is a whole number or an expression over sizes.
fn whole(x: Value) -> Option<Dim> {
    x.as_dims()?.pop()
}

fn one_hot<'g>(c: &Call<'_, 'g>) -> Step<Value<'g>> {
    let (mut indices, number) = (c.input(0)?.astype(DType::I64), c.int("axis", -1)?);
    let depth = whole(scalar(c.input(1)?)?.astype(DType::I64)).ok_or(Stop::NeedsSizes)?;
    let (values, rank) = (shaped(c.input(2)?, &[2.into()])?, indices.rank() + 1);
    let Some(at) = position(number, rank) else {
        return invalid(format!("{indices} has no place for a new axis {number}"));
    };
    if c.opset >= 11 && !c.input(0)?.dtype().is_unsigned() {
        indices = indices.less(0).select(indices + depth.clone(), indices);
    }
    let hot = indices.expand_dims(at as i64).equal(along(c.g.arange(depth), at, rank));
    Ok(hot.select(values.slice(0, 1), values.slice(0, 0)))
}

fn range<'g>(c: &Call<'_, 'g>) -> Step<Value<'g>> {
    let (start, limit, delta) = (scalar(c.input(0)?)?, scalar(c.alike(1)?)?, scalar(c.alike(2)?)?);
    if c.number(2)?.float() == 0.0 {
        return invalid("its delta cannot be 0");
    }
    let numbers = [start, limit, delta].map(|x| x.as_number().filter(|_| x.dtype().is_integer()));
    let length = if let [Some(start), Some(limit), Some(delta)] = numbers {
        // The bounds may be far beyond what a dimension or a float holds.
        let distance = ((limit.int() - start.int()) * delta.int().signum()).max(0) as u128;
        Dim::from(i64::try_from(distance.div_ceil(delta.int().unsigned_abs())).unwrap_or(i64::MAX))
    } else if let (Some(start), Some(limit), Some(delta)) =
        (whole(start), whole(limit), whole(delta))
    {
        slice::count(&start, &limit, fixed(&delta)?.clamp(-MAX_ELEMENTS, MAX_ELEMENTS))
    } else {
        let steps = (c.number(1)?.float() - c.number(0)?.float()) / c.number(2)?.float();
        if steps.is_nan() {
            return invalid("its length is not a number");
        }
        Dim::from(steps.ceil() as i64)
    };
    let steps = c.g.arange(if length.bounds().1 <= 0 { 0.into() } else { length.clone() });
    // ONNX makes a negative length 0, and a graph refuses it.
    if length.bounds().0 < 0 && length.bounds().1 > 0 {
        c.guards.borrow_mut().push(steps);
    }
    let stash = c.dtype("stash_type", Some(DType::F32))?;
    let computed = if wide(start).dtype() == start.dtype() { start.dtype() } else { stash };
    let is = |x: Value, number: i64| whole(x).is_some_and(|dim| dim.is(number));
    let steps = steps.astype(computed);
    let scaled = if is(delta, 1) { steps } else { steps * delta.astype(computed) };
    Ok(if is(start, 0) { scaled } else { scaled + start.astype(computed) }.astype(start.dtype()))
}
