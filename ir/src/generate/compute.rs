//! The steps that compute: elementwise functions, reductions and scans.

use super::pool::Pool;
use super::{Profile, special_values, tensor};
use crate::broadcast_shapes;
use crate::build::elementwise::Takes;
use crate::scalar::Scalar;
use crate::{Axes, DType, Dim, ELEMENTWISE, Value};

pub(super) fn literal<'g>(pool: &Pool<'g>, dtype: DType) -> Value<'g> {
    let plain = pool.choices.pick(&[1.0, 2.0, 3.0, 0.3, -1.0, -1.7, 0.5, 0.0, -0.0]);
    pool.builder.scalar(match pool.wild && pool.choices.chance(40) {
        true => pool.choices.pick(&special_values(dtype)),
        false => Scalar::from_float(dtype, plain),
    })
}

/// A value of `x`'s type that broadcasts with it, to a shape that fits.
pub(super) fn partner<'g>(pool: &Pool<'g>, x: Value<'g>) -> Value<'g> {
    let (choices, dtype, mut shape) = (&pool.choices, x.dtype(), x.shape());
    let along = |value: Value<'g>, axis| (axis + 1..x.rank()).fold(value, |v, _| v.expand_dims(1));
    let found = match choices.below(20) {
        0..2 => Some(literal(pool, dtype)),
        2..10 => pool.earlier(|y| {
            (pool.profile != Profile::Rows || y.rank() == x.rank())
                && broadcast_shapes(&x.dims(), &y.dims()).is_ok_and(|both| pool.fits(&both))
        }),
        10 => pool.axis(x).map(|(axis, dim)| {
            pool.draw("arange");
            along(pool.builder.arange(dim), axis)
        }),
        11 => pool.axis(x).filter(|(_, dim)| matches!(dim.as_constant(), Some(..70))).map(
            |(axis, dim)| {
                pool.draw("array");
                let elements = tensor(dtype, &[pool.eval(&dim)], pool.mix(), choices.word().into());
                along(pool.builder.array(elements), axis)
            },
        ),
        12 if choices.chance(50) => {
            pool.draw("full");
            Some(pool.builder.full(x.shape(), literal(pool, dtype), dtype))
        }
        12 => {
            pool.draw("size");
            Some(pool.builder.constant(pool.size(), dtype))
        }
        13 => pool.axis(x).zip(pool.axis(x)).map(|((a, first), (b, second))| {
            if a != b && first == second {
                x.swapaxes(a as i64, b as i64)
            } else {
                x.flip(a as i64)
            }
        }),
        _ => None,
    };
    found.map(|value| value.astype(dtype)).unwrap_or_else(|| {
        for axis in 0..shape.len() {
            if shape[axis].is(1) && choices.chance(30) {
                // Both operands broadcast, as in an outer product.
                let mut both =
                    broadcast_shapes(&x.dims(), &shape[..].into()).expect("so far").to_vec();
                both[axis] = pool.dim(&both);
                shape[axis] = if pool.fits(&both) { both.remove(axis) } else { 1.into() };
            } else if choices.chance(30) {
                shape[axis] = 1.into();
            }
        }
        let dropped = if choices.chance(30) { choices.below(shape.len() + 1) } else { 0 };
        pool.input(dtype, shape.split_off(dropped))
    })
}

/// Two partners of `x` that also broadcast with each other.
fn partners<'g>(pool: &Pool<'g>, x: Value<'g>) -> [Value<'g>; 2] {
    let y = partner(pool, x);
    let both = broadcast_shapes(&x.dims(), &y.dims()).expect("a partner broadcasts");
    [y, partner(pool, x.broadcast_to(&both[..]))]
}

/// `x`, converted if it is not of the family.
pub(super) fn within<'g>(pool: &Pool<'g>, x: Value<'g>, family: Takes) -> Value<'g> {
    let types = DType::ALL.iter().copied().filter(|&dtype| family.allows(dtype));
    let target = match pool.profile != Profile::Vocabulary && family.allows(DType::F32) {
        true => DType::F32,
        false => pool.choices.pick_any(types).expect("a family has types"),
    };
    match x.dtype() {
        dtype if family.allows(dtype) => x,
        dtype if dtype.is_float() && target == DType::Bool => x.greater(0),
        // Or most elements would truncate to 0.
        dtype if dtype.is_float() => (x * 20).astype(target),
        _ => x.astype(target),
    }
}

pub(super) fn arithmetic<'g>(pool: &Pool<'g>, x: Value<'g>) -> Option<Value<'g>> {
    let (choice, x) = (pool.choices.below(12), within(pool, x, Takes::Numbers));
    let y = partner(pool, x);
    Some(match choice {
        0..4 => x + y,
        4..6 => y - x,
        6..10 => x * y,
        10 if x.dtype().is_float() => x / (y.abs() + 1),
        _ => x.maximum(y),
    })
}

pub(super) fn function<'g>(pool: &Pool<'g>, x: Value<'g>) -> Option<Value<'g>> {
    let function = &ELEMENTWISE[pool.choices.below(ELEMENTWISE.len())];
    pool.draw(function.names[0]);
    // A long chain ends up all NaN or all true, so fresh elements come in.
    let fresh = pool.choices.chance(if x.dtype() == DType::Bool { 70 } else { 25 });
    let x = within(pool, if fresh { pool.instead_of(x) } else { x }, function.takes);
    let mut operands = vec![x];
    match function.arity {
        1 => {}
        2 if function.names[0] == "pow" && x.dtype().is_float() && pool.choices.chance(50) => {
            return Some(x.pow(pool.choices.pick(&[0.0, 0.5, 1.0, -1.0, 3.0, -6.0, 13.0])));
        }
        2 => operands.push(partner(pool, x)),
        _ => operands.extend(partners(pool, x)),
    }
    pool.choices.shuffle(&mut operands);
    Some(pool.builder.call(function, operands.into_iter().map(Into::into).collect()))
}

pub(super) fn select<'g>(pool: &Pool<'g>, x: Value<'g>) -> Option<Value<'g>> {
    let [y, z] = partners(pool, x);
    Some(match x.dtype() {
        DType::Bool => {
            let dtype = pool.dtype();
            x.select(pool.input(dtype, y.shape()), z.astype(dtype))
        }
        _ if pool.choices.chance(40) => pool.input(DType::Bool, y.shape()).select(x, z),
        _ => x.less(y).select(z, x),
    })
}

pub(super) fn cast<'g>(pool: &Pool<'g>, x: Value<'g>) -> Option<Value<'g>> {
    Some(x.astype(pool.choices.pick(DType::ALL)))
}

pub(super) fn bitcast<'g>(pool: &Pool<'g>, x: Value<'g>) -> Option<Value<'g>> {
    // The bits of an input's floats are read by another operation than those of computed ones.
    let x = if pool.choices.chance(25) { pool.input(DType::F32, x.dims().to_vec()) } else { x };
    let x = within(pool, x, Takes::Numbers);
    let fits = |dtype: &DType| *dtype != DType::Bool && dtype.bytes() == x.dtype().bytes();
    Some(x.bitcast(pool.choices.pick_any(DType::ALL.iter().copied().filter(fits))?))
}

/// Floats near 1, whose long products neither overflow nor vanish.
pub(super) fn factors<'g>(pool: &Pool<'g>, x: Value<'g>) -> Value<'g> {
    if x.dtype().is_float() && pool.choices.chance(80) { x * 0.01 + 1 } else { x }
}

fn reduce<'g>(pool: &Pool<'g>, x: Value<'g>, keep: bool) -> Option<Value<'g>> {
    let numbers = pool.axes(x)?;
    let empty = numbers.iter().any(|&axis| pool.eval(&x.dims()[axis as usize]) == 0);
    let axes = Axes::of(Some(numbers), keep);
    let (name, value) = match pool.choices.below(14) {
        5 | 6 => ("prod", factors(pool, x).prod(axes)),
        7 | 8 if !empty => ("max", x.max(axes)),
        9 if !empty => ("min", x.min(axes)),
        10 if !empty => ("argmax", x.argmax(axes)),
        11 if !empty => ("argmin", x.argmin(axes)),
        12 => ("any", within(pool, x, Takes::Floats).greater(3.7).any(axes)),
        13 => ("all", within(pool, x, Takes::Floats).less(3.7).all(axes)),
        _ => ("sum", x.sum(axes)),
    };
    pool.draw(name);
    Some(value)
}

pub(super) fn reduction<'g>(pool: &Pool<'g>, x: Value<'g>) -> Option<Value<'g>> {
    reduce(pool, x, pool.choices.chance(50))
}

/// A reduction whose result meets the elements that it came from.
pub(super) fn centring<'g>(pool: &Pool<'g>, x: Value<'g>) -> Option<Value<'g>> {
    let x = within(pool, x, Takes::Numbers);
    Some(x - reduce(pool, x, true)?.astype(x.dtype()))
}

pub(super) fn statistic<'g>(pool: &Pool<'g>, x: Value<'g>) -> Option<Value<'g>> {
    let axes = Axes::of(Some(pool.axes(x)?), pool.choices.chance(50));
    let (x, correction) = (within(pool, x, Takes::Floats), pool.choices.pick(&[0.0, 1.0]));
    let (name, value) = match pool.choices.below(4) {
        0 => ("mean", x.mean(axes)),
        1 => ("var", x.var(axes, correction)),
        2 => ("std", x.std(axes, correction)),
        _ => ("logsumexp", x.logsumexp(axes)),
    };
    pool.draw(name);
    Some(value)
}

pub(super) fn norm<'g>(pool: &Pool<'g>, x: Value<'g>) -> Option<Value<'g>> {
    let (axes, x) = (&pool.axes(x)?[..], within(pool, x, Takes::Floats));
    let last: Vec<Dim> = x.shape().split_off(x.rank() - 1);
    let factor = || pool.choices.chance(50).then(|| pool.input(x.dtype(), last.clone()));
    let (name, value) = match pool.choices.below(4) {
        0 => ("rms_norm", x.rms_norm(factor(), axes, 1e-6)),
        1 => ("layer_norm", x.layer_norm(factor(), factor(), axes, 1e-5)),
        2 => ("softmax", x.softmax(axes)),
        _ => ("log_softmax", x.log_softmax(axes)),
    };
    pool.draw(name);
    Some(value)
}

pub(super) fn scan<'g>(pool: &Pool<'g>, x: Value<'g>) -> Option<Value<'g>> {
    let axis = pool.axis(x)?.0 as i64;
    let (name, value) =
        match pool.choices.below(if pool.profile == Profile::Irregular { 30 } else { 12 }) {
            0..7 => ("cumulative_sum", x.cumulative_sum(axis)),
            7..10 => ("cumulative_prod", factors(pool, x).cumulative_prod(axis)),
            even if even % 2 == 0 => ("cumulative_max", x.cumulative_max(axis)),
            _ => ("cumulative_min", x.cumulative_min(axis)),
        };
    pool.draw(name);
    Some(value)
}

/// A product with a new matrix, a constant one, or the value's own transpose, on either side.
pub(super) fn matmul<'g>(pool: &Pool<'g>, x: Value<'g>) -> Option<Value<'g>> {
    let (x, choices, first) = (within(pool, x, Takes::Numbers), &pool.choices, pool.first_axis());
    let mut shape = x.shape();
    let depth = shape.pop().filter(|_| x.rank() > first)?;
    let columns = pool.dim(&shape);
    let matrices = &shape[..shape.len().saturating_sub(1)];
    let some = |dim: &Dim| if choices.chance(25) { 1.into() } else { dim.clone() };
    let batched = first == 0 && choices.chance(40);
    let batch: Vec<Dim> = matrices.iter().filter(|_| batched).map(some).collect();
    let other = [&batch[..], &[depth.clone(), columns.clone()]].concat();
    let steps = pool.count(&x.dims()).saturating_mul(pool.eval(&columns));
    if !pool.fits(&other) || steps > 1 << 21 {
        return None;
    }
    let fixed = other.iter().all(|dim| dim.as_constant().is_some());
    let y = match choices.below(6) {
        0 | 1 if fixed => {
            let lengths: Vec<usize> = other.iter().map(|dim| pool.eval(dim)).collect();
            pool.builder.array(tensor(x.dtype(), &lengths, pool.mix(), choices.word().into()))
        }
        2 if x.rank() > first + 1 => {
            let rows = &shape[shape.len() - 1];
            let small = pool.count(&x.dims()).saturating_mul(pool.eval(rows)) <= 1 << 21;
            let fits = small && pool.fits(&[&shape[..], std::slice::from_ref(rows)].concat());
            return fits.then(|| x.matmul(x.swapaxes(-1, -2)));
        }
        3 => pool.input(x.dtype(), [&batch[..], &[columns, depth]].concat()).swapaxes(-1, -2),
        4 if choices.chance(30) => pool.input(x.dtype(), vec![depth]),
        _ => pool.input(x.dtype(), other),
    };
    let mirrored = x.rank() > 1 && y.rank() > 1 && choices.chance(25);
    Some(match mirrored {
        true => y.swapaxes(-1, -2).matmul(x.swapaxes(-1, -2)).swapaxes(-1, -2),
        false => x.matmul(y),
    })
}
