//! The steps that move elements: views, joins and gathers.

use super::Mix;
use super::compute::literal;
use super::pool::Pool;
use crate::scalar::Scalar;
use crate::{Axes, DType, Dim, PadMode, Subscript, Value};

/// Splits an axis in two. A named one that nothing divides is first cut to a multiple.
pub(super) fn split<'g>(pool: &Pool<'g>, x: Value<'g>) -> Option<Value<'g>> {
    let (axis, dim) = pool.axis(x)?;
    let numbers = [2, 3, 4, 5, 7, 8, 16, 32, 64, 1024].map(Dim::from).into_iter();
    let divisors = numbers.chain(["n", "m", "t"].map(Dim::from));
    let exact = divisors.filter_map(|by| Some([dim.exact_div(&by)?, by]));
    let (x, mut parts) = match pool.choices.pick_any(exact) {
        Some(parts) => (x, parts),
        None => {
            let by = pool
                .choices
                .pick_any([2, 3, 16].into_iter().filter(|&by| by <= pool.eval(&dim)))?;
            let whole = dim.floor_div(by as i64);
            let cut = Subscript::slice(None, Some(&whole * by as i64), 1);
            (x.slice(axis as i64, cut), [whole, by.into()])
        }
    };
    pool.choices.shuffle(&mut parts);
    let mut shape = x.shape();
    shape.splice(axis..=axis, parts);
    Some(x.reshape(shape))
}

pub(super) fn merge<'g>(pool: &Pool<'g>, x: Value<'g>) -> Option<Value<'g>> {
    let first = pool.choices.pick_any(pool.first_axis()..x.rank().saturating_sub(1))?;
    let (last, mut shape) = (pool.choices.pick_any(first + 1..x.rank())?, x.shape());
    let merged = Dim::product(&shape[first..=last]);
    shape.splice(first..=last, [merged]);
    Some(x.reshape(shape))
}

/// A reshape that neither splits nor merges: the same lengths in another order.
pub(super) fn regroup<'g>(pool: &Pool<'g>, x: Value<'g>) -> Option<Value<'g>> {
    let mut shape = x.shape();
    shape[pool.first_axis()..].reverse();
    (shape != x.shape()).then(|| x.reshape(shape))
}

pub(super) fn transpose<'g>(pool: &Pool<'g>, x: Value<'g>) -> Option<Value<'g>> {
    let mut axes: Vec<i64> = (0..x.rank() as i64).collect();
    pool.choices.shuffle(&mut axes[pool.first_axis()..]);
    if axes.is_sorted() {
        axes[pool.first_axis()..].reverse();
    }
    (!axes.is_sorted()).then(|| x.permute_dims(&axes[..]))
}

fn new_axis(pool: &Pool, x: Value) -> usize {
    pool.first_axis() + pool.choices.below(x.rank() + 1 - pool.first_axis())
}

pub(super) fn expand<'g>(pool: &Pool<'g>, x: Value<'g>) -> Option<Value<'g>> {
    Some(x.expand_dims(new_axis(pool, x) as i64))
}

pub(super) fn broadcast<'g>(pool: &Pool<'g>, x: Value<'g>) -> Option<Value<'g>> {
    let (axis, mut shape) = (new_axis(pool, x), x.shape());
    let dim = pool.dim(&shape);
    shape.insert(axis, if dim.is(1) { 3.into() } else { dim });
    Some(x.expand_dims(axis as i64).broadcast_to(shape))
}

pub(super) fn slice<'g>(pool: &Pool<'g>, x: Value<'g>) -> Option<Value<'g>> {
    let (axis, dim) = pool.axis(x)?;
    let step: i64 = pool.choices.pick(&[1, 1, 1, 1, 2, 2, 3, 16, -1, -1, -2, -5]);
    let mut spare = pool.eval(&dim).saturating_sub(usize::from(!pool.empty)) as i64;
    let mut cut = || {
        let cut = pool.choices.pick(&[0, 0, 1, 1, 2, 3, 16, 64, spare / 2, spare]).min(spare);
        spare -= cut;
        cut
    };
    // The elements left out at the front and at the back.
    let (front, back) = (cut(), cut());
    let (start, stop) = match step > 0 {
        true => (Some(front), (back > 0).then_some(-back)),
        false => (Some(-back - 1), (front > 0).then_some(front - 1)),
    };
    let (start, stop) = (start.map(Dim::from), stop.map(Dim::from));
    let half = Some(dim.floor_div(2));
    let subscript = match pool.choices.below(10) {
        8 if pool.eval(&dim) > 1 => Subscript::slice(None, half, step.abs()),
        9 => Subscript::slice(half, None, step.abs()),
        _ => Subscript::slice(start, stop, step),
    };
    Some(x.slice(axis as i64, subscript))
}

pub(super) fn index<'g>(pool: &Pool<'g>, x: Value<'g>) -> Option<Value<'g>> {
    let (axis, dim) = pool.axis(x).filter(|(_, dim)| pool.eval(dim) > 0)?;
    let length = pool.eval(&dim) as i64;
    Some(x.slice(axis as i64, pool.choices.pick(&[0, -1, length / 2, -length])))
}

/// One value read at two offsets.
pub(super) fn stencil<'g>(pool: &Pool<'g>, x: Value<'g>) -> Option<Value<'g>> {
    let by = pool.choices.pick(&[1, 1, 2, 16]);
    let (axis, _) = pool.axis(x).filter(|(_, dim)| pool.eval(dim) as i64 > by)?;
    let (ahead, behind) = (x.slice(axis as i64, by..), x.slice(axis as i64, ..-by));
    Some(if x.dtype() == DType::Bool { ahead ^ behind } else { ahead - behind })
}

pub(super) fn flip<'g>(pool: &Pool<'g>, x: Value<'g>) -> Option<Value<'g>> {
    Some(x.flip(&pool.axes(x)?[..]))
}

pub(super) fn roll<'g>(pool: &Pool<'g>, x: Value<'g>) -> Option<Value<'g>> {
    let (axis, dim) = pool.axis(x)?;
    let number = pool.choices.pick(&[1, -1, 3, 16, -17, 1000, 0]).into();
    let shift =
        pool.choices.pick(&[&number, &number, &number, &dim.floor_div(2), &pool.size()]).clone();
    Some(x.roll(shift, axis as i64))
}

pub(super) fn pad<'g>(pool: &Pool<'g>, x: Value<'g>) -> Option<Value<'g>> {
    let (axis, dim) = pool.axis(x)?;
    let (name, mode) = match pool.choices.below(4) {
        _ if pool.eval(&dim) == 0 => {
            ("constant", PadMode::Constant(literal(pool, x.dtype()).into()))
        }
        0 => ("constant", PadMode::Constant(literal(pool, x.dtype()).into())),
        1 => ("edge", PadMode::Edge),
        2 => ("reflect", PadMode::Reflect),
        _ => ("wrap", PadMode::Wrap),
    };
    let width = || match pool.choices.below(10) {
        8 => pool.size(),
        9 => &dim * 2 + 1,
        _ => pool.choices.pick(&[1, 0, 1, 2, 3, 16, 21]).into(),
    };
    pool.draw(name);
    Some(x.pad(axis as i64, width(), width(), mode))
}

fn copies(pool: &Pool) -> Dim {
    if pool.choices.chance(15) { pool.size() } else { pool.choices.pick(&[2, 2, 3, 16]).into() }
}

pub(super) fn tile<'g>(pool: &Pool<'g>, x: Value<'g>) -> Option<Value<'g>> {
    let mut repetitions = vec![Dim::from(1); x.rank()];
    repetitions[pool.axis(x)?.0] = copies(pool);
    Some(x.tile(repetitions))
}

pub(super) fn repeat<'g>(pool: &Pool<'g>, x: Value<'g>) -> Option<Value<'g>> {
    Some(x.repeat(copies(pool), pool.axis(x)?.0 as i64))
}

/// `x` and one to three more values, which may differ from it along an axis.
fn parts<'g>(pool: &Pool<'g>, x: Value<'g>, free: Option<usize>) -> Vec<Value<'g>> {
    let fixed = |value: Value| {
        let dims = value.shape().into_iter().enumerate();
        dims.map(|(axis, dim)| if Some(axis) == free { 1.into() } else { dim }).collect::<Vec<_>>()
    };
    let mut parts = vec![x];
    for _ in 0..pool.choices.pick(&[1, 1, 1, 2, 3]) {
        let mut shape = fixed(x);
        let earlier =
            pool.choices.chance(60).then(|| pool.earlier(|y| fixed(y) == shape)).flatten();
        parts.push(earlier.map(|y| y.astype(x.dtype())).unwrap_or_else(|| {
            if let Some(axis) = free {
                shape[axis] = pool.dim(&shape);
            }
            pool.input(x.dtype(), shape)
        }));
    }
    pool.choices.shuffle(&mut parts);
    parts
}

pub(super) fn concat<'g>(pool: &Pool<'g>, x: Value<'g>) -> Option<Value<'g>> {
    let axis = pool.axis(x)?.0;
    Some(pool.builder.concat(&parts(pool, x, Some(axis)), axis as i64))
}

pub(super) fn stack<'g>(pool: &Pool<'g>, x: Value<'g>) -> Option<Value<'g>> {
    let axis = new_axis(pool, x) as i64;
    Some(pool.builder.stack(&parts(pool, x, None), axis))
}

pub(super) fn triangle<'g>(pool: &Pool<'g>, x: Value<'g>) -> Option<Value<'g>> {
    let (upper, k) = (pool.choices.chance(50), pool.choices.pick(&[0, 0, 1, -1, 5, -20]));
    pool.draw(if upper { "triu" } else { "tril" });
    (x.rank() >= 2 + pool.first_axis()).then(|| if upper { x.triu(k) } else { x.tril(k) })
}

/// Indices into an axis: an input, or one that is brought into range in the graph.
pub(super) fn indices<'g>(pool: &Pool<'g>, shape: Vec<Dim>, dim: &Dim) -> Value<'g> {
    let integers = DType::ALL.iter().copied().filter(|dtype| dtype.is_integer());
    let dtype = pool.choices.pick_any([DType::I64; 4].into_iter().chain(integers)).expect("a type");
    if pool.choices.chance(20) {
        return pool.input(DType::I64, shape) % dim.clone();
    }
    let length = pool.eval(dim) as i64;
    let held = |n: i64| Scalar::from_float(dtype, n as f64).int() as i64;
    let (low, high) = (if pool.choices.chance(60) { held(-length) } else { 0 }, held(length - 1));
    let mix = match pool.stray && pool.choices.chance(60) {
        true => Mix::Stray(low, high, pool.choices.pick(&[length, -length - 1, 1 << 32, i64::MIN])),
        false => Mix::Between(low, high),
    };
    pool.input_of(dtype, shape, mix)
}

pub(super) fn take<'g>(pool: &Pool<'g>, x: Value<'g>) -> Option<Value<'g>> {
    let (axis, dim) = pool.axis(x).filter(|(_, dim)| pool.eval(dim) > 0)?;
    let (mut result, mut shape) = (x.shape(), Vec::new());
    result.remove(axis);
    for _ in 0..pool.choices.pick(&[1, 1, 1, 2, 0]) {
        result.push(pool.dim(&result));
        shape.extend(result.last().cloned());
    }
    Some(x.take(indices(pool, shape, &dim), axis as i64))
}

pub(super) fn take_along_axis<'g>(pool: &Pool<'g>, x: Value<'g>) -> Option<Value<'g>> {
    let (axis, dim) = pool.axis(x).filter(|(_, dim)| pool.eval(dim) > 0)?;
    if pool.choices.chance(20) {
        return Some(x.take_along_axis(x.argmax(Axes::from(axis as i64).keep()), axis as i64));
    }
    let mut shape = x.shape();
    shape[axis] = 1.into();
    if pool.choices.chance(70) {
        shape[axis] = pool.dim(&shape);
    }
    if pool.choices.chance(25) {
        shape[pool.choices.below(x.rank())] = 1.into();
    }
    Some(x.take_along_axis(indices(pool, shape, &dim), axis as i64))
}
