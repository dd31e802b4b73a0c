//! NumPy's rules for `start:stop:step`: which end a bound counts from, how it is clipped, and how
//! many elements lie between two.

use crate::limits::MAX_ELEMENTS;
use crate::{Dim, Error, Result};

/// Says whether the first dimension is less than the second.
type IsLess<'a> = &'a mut dyn FnMut(&Dim, &Dim) -> bool;

/// The number of elements in `range(start, stop, step)`, for a step other than 0. It is negative
/// for those values of the sizes, if there are only some, that put `stop` before `start`.
pub fn count(start: &Dim, stop: &Dim, step: i64) -> Dim {
    let span = (stop - start) * step.signum();
    if span.is_negative() { 0.into() } else { span.ceil_div(step.abs()) }
}

/// An axis, as a slice with this step walks it.
struct Walk<'a> {
    length: &'a Dim,
    step: i64,
    /// The least and the greatest place of a bound. A backward slice may stop at -1.
    low: Dim,
    high: Dim,
}

impl Walk<'_> {
    fn new(length: &Dim, step: i64) -> Result<Walk<'_>> {
        let (low, high) = match step {
            0 => return Err(Error::graph("a slice's step cannot be 0")),
            1.. => (0.into(), length.clone()),
            ..0 => ((-1).into(), length - 1),
        };
        Ok(Walk { length, step: step.clamp(-MAX_ELEMENTS, MAX_ELEMENTS), low, high })
    }

    /// The start and the stop of the whole axis.
    fn ends(&self) -> [&Dim; 2] {
        if self.step > 0 { [&self.low, &self.high] } else { [&self.high, &self.low] }
    }

    /// The places of a start and a stop, counted from the front.
    fn clip(&self, [start, stop]: [Option<&Dim>; 2], is_less: IsLess) -> [Dim; 2] {
        let mut place = |bound: &Dim| match bound.as_constant() {
            // No axis is that long.
            Some(n) if n <= -MAX_ELEMENTS => self.low.clone(),
            Some(n) if n >= MAX_ELEMENTS => self.high.clone(),
            _ if is_less(bound, &0.into()) => match bound + self.length {
                at if is_less(&at, &self.low) => self.low.clone(),
                at => at,
            },
            _ if is_less(&self.high, bound) => self.high.clone(),
            _ => bound.clone(),
        };
        let [first, last] = self.ends();
        [(start, first), (stop, last)]
            .map(|(bound, end)| bound.map_or_else(|| end.clone(), &mut place))
    }
}

/// The start and the stop of the same slice, inside the axis and counted from its front. They hold
/// for the sizes at which `is_less` gives the answers that it gave, and it is asked only what
/// depends on those.
pub fn clip(
    bounds: [Option<&Dim>; 2],
    step: i64,
    length: &Dim,
    is_less: IsLess,
) -> Result<[Option<Dim>; 2]> {
    let walk = Walk::new(length, step)?;
    if bounds == [None, None] {
        return Ok([None, None]);
    }
    let mut is_less = |a: &Dim, b: &Dim| match (a - b).bounds() {
        (_, ..0) => true,
        (0.., _) => false,
        _ => is_less(a, b),
    };
    let [start, stop] = walk.clip(bounds, &mut is_less);
    let has_elements = if step > 0 { is_less(&start, &stop) } else { is_less(&stop, &start) };
    Ok(match has_elements {
        true if step < 0 && is_less(&stop, &0.into()) => [Some(start), None],
        true => [Some(start), Some(stop)],
        false => [Some(0.into()), Some(0.into())],
    })
}

/// The fields of a [`View::Slice`](crate::op::View::Slice).
#[allow(missing_docs)]
pub struct Bounds {
    pub start: Dim,
    pub stop: Dim,
    pub step: i64,
    pub from_end: [bool; 2],
}

impl Bounds {
    /// `start:stop:step` of an axis with this length. A bound is clipped only where that is right
    /// for every value of the sizes.
    pub fn new(start: Option<Dim>, stop: Option<Dim>, step: i64, length: &Dim) -> Result<Bounds> {
        let walk = Walk::new(length, step)?;
        let given = [start.as_ref(), stop.as_ref()];
        let places = walk.clip(given, &mut |a, b| (a - b).is_negative());
        let (mut from_end, mut is_sure) = ([false; 2], true);
        for ((bound, at), from_end) in given.into_iter().zip(&places).zip(&mut from_end) {
            if let Some(bound) = bound.filter(|_| !walk.ends().contains(&at)) {
                let (is_negative, (least, most)) = (bound.is_negative(), bound.bounds());
                // With some sizes, NumPy would then count it from the other end.
                let may_change_sign = if is_negative { most >= 0 } else { least < 0 };
                *from_end = is_negative && (may_change_sign || at.as_constant().is_none());
                is_sure &= !may_change_sign;
            }
        }
        let ([start, stop], [first, last]) = (places, walk.ends());
        let span = (&stop - &start) * step.signum();
        match start == *last || stop == *first || is_sure && (span.is(0) || span.is_negative()) {
            true => Ok(Bounds::run(0.into(), &0.into())),
            false => Ok(Bounds { start, stop, step: walk.step, from_end }),
        }
    }

    /// `count` elements from `start`, all of which must be there.
    pub fn run(start: Dim, count: &Dim) -> Bounds {
        Bounds { stop: &start + count, start, step: 1, from_end: [false; 2] }
    }

    /// The number of its elements.
    pub fn length(&self) -> Dim {
        count(&self.start, &self.stop, self.step)
    }
}
