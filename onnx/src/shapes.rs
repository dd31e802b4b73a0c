//! What definitions ask of types, shapes and axes. A check that depends on the sizes stops the import
//! with what it needs, where the builder would only refuse.

use kfuse_ir::{Dim, Value, broadcast_shapes};

use crate::stop::{Step, Stop, invalid};

pub fn same_type<'g>(first: Value<'g>, second: Value<'g>) -> Step<Value<'g>> {
    match first.dtype() == second.dtype() {
        true => Ok(second),
        false => invalid(format!("{first} and {second} must have one type")),
    }
}

/// A tensor of one element, without its axes.
pub fn scalar(x: Value) -> Step<Value> {
    shaped(x, &vec![1.into(); x.rank()])?;
    Ok(x.reshape(()))
}

pub fn fixed(dim: &Dim) -> Step<i64> {
    dim.as_constant().ok_or(Stop::NeedsSizes)
}

pub fn axis(x: Value, number: i64) -> Step<usize> {
    Ok(x.resolve_axis(number)?)
}

/// The axes that the numbers mean, none of them twice.
pub fn axes(x: Value, numbers: &[i64]) -> Step<Vec<usize>> {
    Ok(x.resolve_axes(numbers)?)
}

/// The axes of `x` from `first` on.
pub fn axes_from(x: Value, first: usize) -> Vec<i64> {
    (first as i64..x.rank() as i64).collect()
}

/// Requires two dimensions to be equal. `clash` words the fault if they can never be.
pub fn equate(a: &Dim, b: &Dim, clash: impl FnOnce() -> String) -> Step<()> {
    if a == b { Ok(()) } else { unequal(a, b, clash) }
}

fn unequal<T>(a: &Dim, b: &Dim, clash: impl FnOnce() -> String) -> Step<T> {
    match (a - b).as_constant() {
        Some(_) => invalid(clash()),
        None => Err(Stop::NeedsEqual(a.clone(), b.clone())),
    }
}

/// Requires `x` to have a shape.
pub fn shaped<'g>(x: Value<'g>, shape: &[Dim]) -> Step<Value<'g>> {
    let clash = || format!("{x} must have the shape {shape:?}");
    if x.rank() != shape.len() {
        return invalid(clash());
    }
    x.shape().iter().zip(shape).try_for_each(|(a, b)| equate(a, b, clash)).map(|()| x)
}

/// The shape that two shapes broadcast to.
pub fn broadcast(a: &[Dim], b: &[Dim]) -> Step<Vec<Dim>> {
    broadcast_or(a, b, || format!("the shapes {a:?} and {b:?} do not broadcast"))
}

fn broadcast_or(a: &[Dim], b: &[Dim], clash: impl FnOnce() -> String) -> Step<Vec<Dim>> {
    match broadcast_shapes(&a.into(), &b.into()) {
        Ok(shape) => Ok(shape.to_vec()),
        Err([a, b]) => unequal(&a, &b, clash),
    }
}

/// Requires `x` to broadcast to a shape without changing it.
pub fn within<'g>(x: Value<'g>, shape: &[Dim]) -> Step<Value<'g>> {
    let clash = || format!("{x} does not broadcast to {shape:?}");
    if x.rank() > shape.len() {
        return invalid(clash());
    }
    let both = broadcast_or(shape, &x.shape(), clash)?;
    both.iter().zip(shape).try_for_each(|(a, b)| equate(a, b, clash)).map(|()| x)
}

/// In `f32` if it is a 16-bit float, so that an operator of several steps rounds once.
pub fn wide(x: Value) -> Value {
    x.astype(x.dtype().computed())
}

/// A vector, shaped to broadcast along one of `rank` axes.
pub fn along(vector: Value, axis: usize, rank: usize) -> Value {
    (axis + 1..rank).fold(vector, |x, _| x.expand_dims(-1))
}
