//! Loops and branches. The steps between the opening of one and its closing make its body.

use super::Mix;
use super::compute::{literal, partner};
use super::pool::Pool;
use crate::{DType, Dim, Subscript, Value};

/// A loop whose body is being drawn.
pub(super) struct Open<'g> {
    /// How many values the pool had before it.
    pub earlier: usize,
    pub state: Vec<Value<'g>>,
    control: Control<'g>,
}

enum Control<'g> {
    /// The index, and the number of trips.
    For(Dim, Dim),
    /// Each element of the counter rises to its own limit.
    While {
        counter: Value<'g>,
        limit: Value<'g>,
    },
    If(Value<'g>),
}

impl<'g> Open<'g> {
    /// A loop with `x` in its state, and perhaps another value.
    pub fn new(pool: &Pool<'g>, x: Value<'g>, earlier: usize) -> Open<'g> {
        let (g, choices) = (pool.builder, &pool.choices);
        let small = |shape: &[Dim]| pool.input_of(DType::I32, shape.to_vec(), Mix::Between(-1, 5));
        let (kind, own) = (choices.below(10), &x.shape()[..choices.below(x.rank() + 1)]);
        let has_rows = |y: Value| !(6..9).contains(&kind) || y.dims().starts_with(own);
        let first = [Some(x), choices.chance(60).then(|| pool.earlier(has_rows)).flatten()];
        let control = match kind {
            0..6 => {
                pool.draw("for");
                let length =
                    pool.axis(x).map(|axis| axis.1).filter(|length| pool.eval(length) <= 17);
                let count = length
                    .filter(|_| choices.chance(60))
                    .unwrap_or_else(|| choices.pick(&[3, 1, 2, 5, 9, 0]).into());
                Control::For(g.begin_for(None, count.clone()), count)
            }
            6..9 => {
                pool.draw(if own.is_empty() { "while" } else { "while_each" });
                let limit = small(own);
                let begins = limit.greater(0);
                g.begin_while();
                g.carry(begins);
                Control::While { counter: g.carry(g.full(own, 0, DType::I32)), limit }
            }
            _ => {
                pool.draw("if");
                let trip = pool.trips().map_or(0.into(), |own| own.0);
                let truth = ((small(&[]).astype(DType::I64) + trip) % 3).greater(0);
                g.begin_if();
                Control::If(g.carry(truth))
            }
        };
        Open { earlier, state: first.into_iter().flatten().map(|y| g.carry(y)).collect(), control }
    }

    /// Its index and its count, if it has those.
    pub fn trips(&self) -> Option<(Dim, Dim)> {
        if let Control::For(index, count) = &self.control {
            Some((index.clone(), count.clone()))
        } else {
            None
        }
    }

    /// The last state. `loose` are the values of the body that nothing uses yet.
    pub fn close(self, pool: &Pool<'g>, loose: &[Value<'g>]) -> Vec<Value<'g>> {
        let mut next = self.state.clone();
        let is_like = |a: &Value, b: &Value| (a.dtype(), a.dims()) == (b.dtype(), b.dims());
        if is_like(&next[0], &next[next.len() - 1]) && pool.choices.chance(30) {
            next.reverse();
        }
        for (number, &value) in loose.iter().rev().enumerate() {
            let like = next.iter().position(|part| part.dims() == value.dims());
            let part = &mut next[like.unwrap_or(number % self.state.len())];
            *part = if number == 0 && like.is_some() {
                value.astype(part.dtype())
            } else {
                absorbed(*part, value)
            };
        }
        let mut stack = None;
        if let (Some((index, count)), Some(&row)) = (self.trips(), loose.last())
            && let shape = [std::slice::from_ref(&count), &row.dims()[..]].concat()
            && pool.fits(&shape)
            && !count.is(0)
            && pool.choices.chance(40)
        {
            pool.draw("stacked");
            let at = if pool.choices.chance(30) { count - 1 - index } else { index };
            stack = Some(
                pool.builder
                    .carry(pool.builder.zeros(row, shape))
                    .update([Subscript::Index(at)], row),
            );
        }
        let control = match self.control {
            Control::For(..) => Vec::new(),
            Control::While { counter, limit } => vec![(counter + 1).less(limit), counter + 1],
            Control::If(truth) => vec![truth],
        };
        let last = pool.builder.end_loop(&[&control[..], &next, stack.as_slice()].concat());
        last[control.len()..].to_vec()
    }
}

/// A part of the state that depends on every element of a value, row by row where their axes agree.
fn absorbed<'g>(part: Value<'g>, value: Value<'g>) -> Value<'g> {
    let (own, other) = (part.shape(), value.shape());
    let mut shape = Vec::from_iter(
        own.iter().zip(&other).take_while(|(a, b)| a == b).map(|pair| pair.0.clone()),
    );
    let rest = Vec::from_iter(shape.len() as i64..other.len() as i64);
    let total = if rest.is_empty() { value } else { value.astype(DType::F32).sum(&rest[..]) };
    shape.resize(own.len(), 1.into());
    mixed(part, total.reshape(shape))
}

fn mixed<'g>(x: Value<'g>, y: Value<'g>) -> Value<'g> {
    let y = y.astype(x.dtype());
    if x.dtype() == DType::Bool { x ^ y } else { x - y }
}

/// Subscripts that choose along an axis by the trip: a position, or a part whose length changes.
fn by_trip<'g>(pool: &Pool<'g>, x: Value<'g>) -> Option<(usize, [Vec<Subscript<'g>>; 2])> {
    let ((axis, length), (index, count)) =
        (pool.axis(x)?, pool.trips().unwrap_or((0.into(), 1.into())));
    (pool.eval(&length) >= pool.eval(&count).max(1) && !length.is(1)).then_some(())?;
    let (back, slice) =
        (&length - 1 - &index, |start, stop, step| Subscript::Slice { start, stop, step });
    let computed = || {
        let most = pool.eval(&length) as i64 - i64::from(!pool.stray);
        let offset = pool.input_of(DType::I64, Vec::new(), Mix::Between(0, most));
        Subscript::Take(offset - index.clone())
    };
    let pair = match pool.choices.below(8) {
        0 | 1 => [index.clone(), back].map(Subscript::Index),
        2 => [back, index.clone()].map(Subscript::Index),
        3 => [computed(), computed()],
        4 => [slice(None, Some(index.clone()), 1), slice(Some(&length - &index), None, 1)],
        5 => [slice(Some(&index + 1), None, 1), slice(None, Some(back), 1)],
        6 => [slice(Some(index.clone()), None, -1), slice(None, Some(&index + 1), 1)],
        _ => [0, 0].map(|_| slice(Some(index.clone()), None, 2)),
    };
    Some((axis, pair.map(|own| [vec![Subscript::from(..); axis], vec![own]].concat())))
}

/// Reads a part that moves with the trips.
pub(super) fn read<'g>(pool: &Pool<'g>, x: Value<'g>) -> Option<Value<'g>> {
    let (axis, [first, second]) = by_trip(pool, x)?;
    let (a, b) = (x.at(first), x.at(second));
    if a.rank() < x.rank() {
        return Some(if pool.choices.chance(50) { a } else { mixed(a, b) });
    }
    let (a, b) = (a.astype(DType::F32), b.astype(DType::F32));
    let along = |x: Value<'g>, place| x.swapaxes(axis as i64, -1).expand_dims(place);
    Some(if pool.choices.chance(50) {
        (a * b).sum(axis as i64)
    } else {
        along(a, -2).matmul(along(b, -1))
    })
}

/// Changes a part that moves with the trips, by another part of the same tensor.
pub(super) fn write<'g>(pool: &Pool<'g>, x: Value<'g>) -> Option<Value<'g>> {
    let (_, [first, second]) = by_trip(pool, x)?;
    let (old, other) = (x.at(first.clone()), x.at(second));
    let part = match pool.choices.below(4) {
        0 => mixed(old, other),
        1 => other,
        2 if old.rank() < x.rank() => {
            Some(partner(pool, old)).filter(|y| y.dims() == old.dims()).map(|y| mixed(old, y))?
        }
        _ => mixed(old, literal(pool, x.dtype())),
    };
    Some(x.update(first, part))
}
