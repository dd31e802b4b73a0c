//! The steps whose data says where elements go: scatters, sorts, searches and masks.

use super::Mix;
use super::compute::{factors, literal, within};
use super::pool::Pool;
use super::views::indices;
use crate::build::elementwise::Takes;
use crate::{Combine, DType, Dim, PadMode, Side, Subscript, Value};

/// Often `x` rounded, which has ties, and in floats both zeros.
fn tied<'g>(pool: &Pool<'g>, x: Value<'g>) -> Value<'g> {
    match x.dtype() {
        dtype if dtype.is_float() && pool.choices.chance(25) => x.trunc(),
        _ => x,
    }
}

/// The bin of each element of `x` among `bins`, as a histogram computes it.
fn binned<'g>(pool: &Pool<'g>, x: Value<'g>, bins: &Dim) -> Value<'g> {
    let scaled = within(pool, x, Takes::Floats) * pool.choices.pick(&[1.0, 30.0, 9000.0]);
    let whole = scaled.astype(pool.choices.pick(&[DType::I64, DType::I32]));
    if pool.choices.chance(50) { whole % bins.clone() } else { whole.maximum(0).minimum(bins - 1) }
}

/// Indices into an axis: any, a few that collide, or ones that come in runs.
fn places<'g>(pool: &Pool<'g>, shape: Vec<Dim>, dim: &Dim) -> Value<'g> {
    let last = pool.eval(dim) as i64 - 1;
    match pool.choices.below(10) {
        7 => pool.input_of(DType::I64, shape, Mix::Between(last, last)),
        8 => pool.input_of(DType::I32, shape, Mix::Between(-1, last.min(1))),
        9 if shape.len() == 1 => {
            let run: i64 = pool.choices.pick(&[1, 3, 100]);
            pool.builder.arange(&shape[0]).floor_divide(run) % dim.clone()
        }
        _ => indices(pool, shape, dim),
    }
}

/// The shape with 1 on some of the axes that a step may work along.
fn thinned(pool: &Pool, mut shape: Vec<Dim>, percent: usize) -> Vec<Dim> {
    for dim in shape.iter_mut().skip(pool.first_axis()) {
        if pool.choices.chance(percent) {
            *dim = 1.into();
        }
    }
    shape
}

/// A value that broadcasts to this shape.
fn filling<'g>(pool: &Pool<'g>, dtype: DType, shape: Vec<Dim>) -> Value<'g> {
    let earlier = match pool.choices.below(10) {
        0..3 => pool.earlier(|y| y.shape() == shape).map(|y| y.astype(dtype)),
        3 | 4 => Some(literal(pool, dtype)),
        _ => None,
    };
    earlier.unwrap_or_else(|| pool.input(dtype, thinned(pool, shape, 15)))
}

/// A scatter of either form, once its target, indices and values are known.
fn combined<'g>(
    pool: &Pool<'g>,
    along: bool,
    [target, indices, values]: [Value<'g>; 3],
    axis: usize,
) -> Value<'g> {
    use Combine::{Add, Max, Min, Multiply, Set};
    let (name, combine) = pool.choices.pick(&[
        ("scatter_add", Add),
        ("scatter_add", Add),
        ("scatter_add", Add),
        ("scatter_set", Set),
        ("scatter_set", Set),
        ("scatter_multiply", Multiply),
        ("scatter_min", Min),
        ("scatter_max", Max),
    ]);
    pool.draw(name);
    let values = if combine == Multiply { factors(pool, values) } else { values };
    match along {
        true => target.scatter_along_axis(indices, values, axis as i64, combine),
        false => target.scatter(indices, values, axis as i64, combine),
    }
}

/// `x` takes in contributions.
pub(super) fn scatter_into<'g>(pool: &Pool<'g>, x: Value<'g>) -> Option<Value<'g>> {
    let (axis, dim) = pool.axis(x).filter(|(_, dim)| pool.eval(dim) > 0)?;
    let (along, mut shape, mut own) = (pool.choices.chance(50), x.shape(), Vec::new());
    shape.remove(axis);
    for place in axis..axis + if along { 1 } else { pool.choices.pick(&[1, 1, 1, 2, 0]) } {
        own.push(pool.dim(&shape));
        shape.insert(place, own[place - axis].clone());
    }
    if !pool.fits(&shape) {
        return None;
    }
    let indices = places(pool, if along { thinned(pool, shape.clone(), 20) } else { own }, &dim);
    Some(combined(pool, along, [x, indices, filling(pool, x.dtype(), shape)], axis))
}

/// `x` gives the contributions, their indices, or both.
pub(super) fn scatter_from<'g>(pool: &Pool<'g>, x: Value<'g>) -> Option<Value<'g>> {
    let (choices, axis) = (&pool.choices, pool.axis(x)?.0);
    let along = choices.chance(40);
    let end = if !along && choices.chance(50) { x.rank() } else { axis + 1 };
    let axis = if !along && choices.chance(30) { pool.first_axis() } else { axis };
    let mut shape = x.shape();
    let own: Vec<Dim> = shape.drain(axis..end).collect();
    let bins = pool.dim(&shape);
    shape.insert(axis, bins.clone());
    if !pool.fits(&shape) || (pool.eval(&bins) == 0 && pool.count(&x.dims()) > 0) {
        return None;
    }
    let (indices, values) = match (along || own.len() == x.rank()) && choices.chance(50) {
        true if choices.chance(40) => (binned(pool, x, &bins), x),
        true => (binned(pool, x, &bins), filling(pool, pool.dtype(), x.shape())),
        false if along => (places(pool, thinned(pool, x.shape(), 20), &bins), x),
        false => (places(pool, own, &bins), x),
    };
    let dtype = values.dtype();
    let target = match choices.below(4) {
        0 => pool.builder.full(shape, 0, dtype),
        1 => pool.builder.full(shape, literal(pool, dtype), dtype),
        2 => filling(pool, dtype, shape.clone()).broadcast_to(shape),
        _ => pool.input(dtype, shape),
    };
    Some(combined(pool, along, [target, indices, values], axis))
}

/// What top-k, a median and a quantile take from a sorted axis.
fn selection<'g>(pool: &Pool<'g>, dim: &Dim) -> Subscript<'g> {
    let length = pool.eval(dim) as i64;
    let some = pool.choices.pick(&[1, 1, 2, 3, 5, 10, 16, 33, 100, 1000]).min(length);
    let (start, stop) = match pool.choices.below(8) {
        0..3 => (None, Some(some.into())),
        3 => (Some((-some).into()), None),
        4 => (Some((dim - 1).floor_div(2)), Some(dim.floor_div(2) + 1)),
        5 => (None, Some(dim.floor_div(2))),
        6 => return pool.choices.pick(&[0, -1, length / 2, length * 9 / 10]).into(),
        _ => {
            let start = pool.choices.below((length - some + 1) as usize) as i64;
            (Some(start.into()), Some((start + some).into()))
        }
    };
    Subscript::slice(start, stop, 1)
}

pub(super) fn sort<'g>(pool: &Pool<'g>, x: Value<'g>) -> Option<Value<'g>> {
    let (choices, (axis, mut dim), mut x) = (&pool.choices, pool.axis(x)?, x);
    if choices.chance(20) {
        // A row that fits in registers, or nearly.
        let mut shape = x.shape();
        dim = (2 + choices.below(33)).into();
        shape[axis] = dim.clone();
        x = pool.fits(&shape).then(|| pool.unrelated(x.dtype(), shape))?;
    }
    let (x, axis, descending) = (tied(pool, x), axis as i64, choices.chance(40));
    let selects = pool.eval(&dim) > 0 && choices.chance(50);
    let chosen = selects.then(|| selection(pool, &dim));
    let part = |sorted: Value<'g>| chosen.clone().map_or(sorted, |own| sorted.slice(axis, own));
    let (values, positions) = (|| x.sort(axis, descending), || x.argsort(axis, descending));
    if selects {
        pool.draw("selection");
    }
    Some(match choices.below(10) {
        0..4 => part(values()),
        4..7 => {
            pool.draw("argsort");
            part(positions())
        }
        7 => part(x.take_along_axis(positions(), axis)),
        8 => pool.builder.stack(&[part(values()), part(positions()).astype(x.dtype())], -1),
        _ if selects => {
            // Two selections from one sort.
            let some = |own: Subscript<'g>| match values().slice(axis, own) {
                one if one.rank() < x.rank() => one.expand_dims(axis),
                several => several,
            };
            pool.builder.concat(&[some(selection(pool, &dim)), some(selection(pool, &dim))], axis)
        }
        // Input that is in order already, or in the opposite one.
        _ => values().argsort(axis, choices.chance(50)),
    })
}

/// Looks for the elements of `x` in a new vector, or for new elements in `x`.
pub(super) fn search<'g>(pool: &Pool<'g>, x: Value<'g>) -> Option<Value<'g>> {
    let (choices, side) = (&pool.choices, pool.choices.pick(&[Side::Left, Side::Right]));
    let (vector, values) = match pool.first_axis() == 0 && x.rank() == 1 && choices.chance(50) {
        true if choices.chance(30) => (x, x),
        true => (x, pool.input(x.dtype(), pool.shape())),
        false => (pool.input(x.dtype(), vec![pool.dim(&[])]), x),
    };
    let (vector, values) = (tied(pool, vector), tied(pool, values));
    // A vector that is out of order has one result too.
    Some(if choices.chance(85) { vector.sort(0, false) } else { vector }.searchsorted(values, side))
}

/// Segments that follow one another, or that overlap.
pub(super) fn segments<'g>(pool: &Pool<'g>, x: Value<'g>) -> Option<Value<'g>> {
    let (choices, (axis, dim), mut shape) = (&pool.choices, pool.axis(x)?, x.shape());
    let rises = choices.chance(70);
    shape[axis] = if rises { pool.dim(&[]) } else { (1 + choices.below(5)).into() };
    (pool.eval(&dim) > 0 && pool.fits(&shape)).then(|| {
        let any = pool.input(DType::I32, vec![shape[axis].clone()]).astype(DType::I64);
        let starts = (any * 7919).remainder(dim);
        let starts = if rises { starts.sort(0, false) } else { starts };
        x.reduceat(starts, axis as i64, choices.pick(&Combine::ALL))
    })
}

/// A mask of `x`'s shape that chooses nearly all, half, or next to none.
fn mask<'g>(pool: &Pool<'g>, x: Value<'g>) -> Value<'g> {
    match x.dtype().is_float() {
        true => x.greater(pool.choices.pick(&[0.0, 0.0, -3.0, 2.0, 3.9])),
        false => x.astype(DType::Bool),
    }
}

pub(super) fn first_nonzero<'g>(pool: &Pool<'g>, x: Value<'g>) -> Option<Value<'g>> {
    let count = if pool.choices.chance(30) { Dim::product(&x.shape()) } else { pool.dim(&[]) };
    (pool.first_axis() == 0).then(|| mask(pool, x).first_nonzero(count))
}

/// Chooses by a mask. The later steps must know their lengths, so what has a found one becomes an
/// output, or is brought back to a length that is known.
pub(super) fn compress<'g>(pool: &Pool<'g>, x: Value<'g>) -> Option<Value<'g>> {
    let (choices, (axis, dim)) = (&pool.choices, pool.axis(x)?);
    let (source, axis) = if choices.chance(50) {
        (x, axis as i64)
    } else {
        (x.reshape([Dim::product(&x.shape())]), 0)
    };
    let decider = if source.rank() == 1 { source } else { pool.input(pool.dtype(), vec![dim]) };
    let positions = mask(pool, decider).flatnonzero();
    let chosen = source.take(positions, axis);
    let result = match choices.below(6) {
        0 => chosen.sort(axis, choices.chance(50)),
        1 => chosen.cumulative_max(axis),
        2 => chosen.flip(axis),
        // A second size, which only the first one's operations can find.
        3 => chosen.compress((positions % 3).equal(0), axis).pad(
            axis,
            1,
            0,
            PadMode::Constant(literal(pool, x.dtype()).into()),
        ),
        _ => chosen,
    };
    if choices.chance(50) {
        pool.output(result);
    }
    Some(match result.shape() == chosen.shape() && choices.chance(50) {
        true => source.scatter(positions, result, axis, Combine::Set).reshape(x.shape()),
        false => result.sum(axis),
    })
}
