//! Tensors with a part replaced.
//!
//! An update chooses, element by element, between the tensor and the new part padded to its shape.
//! The tensor is so read only at the position being computed, which lets a program that replaces
//! it work in place, and leave alone the pieces of its loops that lie outside the part.
//! In the body of a loop it is a primitive instead, which touches only the part.

use super::elementwise::Takes;
use super::{Operand, PadMode, Subscript, Value};
use crate::op::{Combine, Op, Place};
use crate::slice::Bounds;
use crate::{DType, Dim, Error, MAX_ELEMENTS, Result};

/// Where a part lies along one axis.
#[derive(Clone)]
enum Span<'g> {
    Slice {
        start: Dim,
        step: i64,
    },
    /// From a position that is an integer scalar.
    From(Value<'g>),
}

impl<'g> Value<'g> {
    /// A copy in which `self.at(subscripts)` is `value`, as after NumPy's `x[a, b, ...] = value`.
    /// Where tensors among the subscripts choose an element twice, the last value wins.
    pub fn update(
        self,
        subscripts: impl IntoIterator<Item = impl Into<Subscript<'g>>>,
        value: impl Into<Operand<'g>>,
    ) -> Value<'g> {
        self.attempt(|| {
            let subscripts = self.builder.guarded(subscripts);
            let is_mask = |index: &Value| index.dtype() == DType::Bool;
            let is_many = |index: &Value| index.rank() > 0 || is_mask(index);
            if subscripts.iter().any(|s| matches!(s, Subscript::Take(index) if is_many(index))) {
                let part = self.part(value.into())?;
                return match &subscripts[..] {
                    [Subscript::Take(mask)]
                        if is_mask(mask) && mask.rank() + part.rank() <= self.rank() =>
                    {
                        self.filled(*mask, part)
                    }
                    _ => Ok(self.scatter_at(subscripts, part, Combine::Set)),
                };
            }
            let fixed = subscripts.iter().map(|subscript| match subscript {
                Subscript::Take(_) => Subscript::from(0),
                other => other.clone(),
            });
            // Reading the part checks the subscripts now, and reading the mask does in each call.
            self.at(fixed.clone());
            let inside = self.builder.full(self.shape(), true, DType::Bool).at(fixed);
            self.builder.take_error().map_or(Ok(()), Err)?;

            let skipped = self.skipped_by(&subscripts)?;
            let (mut spans, mut shape) = (Vec::new(), self.shape());
            let whole = Span::Slice { start: 0.into(), step: 1 };
            for subscript in subscripts {
                let axis = spans.len();
                let (span, length) = match subscript {
                    Subscript::NewAxis => continue,
                    Subscript::Ellipsis => {
                        spans.resize(axis + skipped, whole.clone());
                        continue;
                    }
                    Subscript::Index(index) => {
                        (Span::Slice { start: self.place_of(axis, index)?, step: 1 }, 1.into())
                    }
                    Subscript::Slice { start, stop, step } => {
                        let slice = Bounds::new(start, stop, step, &self.dims()[axis])?;
                        let length = slice.length();
                        // An update alone would not notice a bound that changes its sign.
                        if self.builder.is_in_loop() && (slice.from_end != [false; 2] || step < 0) {
                            inside.checked_shape();
                        }
                        (Span::Slice { start: slice.start, step: slice.step }, length)
                    }
                    Subscript::Take(index) => (index.as_span()?, 1.into()),
                };
                shape[axis] = length;
                spans.push(span);
            }
            let part = self.part(value.into())?.broadcast_to(inside.shape());
            Ok(self.merge([inside, part].map(|x| x.reshape(&shape[..])), &shape, &spans))
        })
    }

    /// A copy in which the elements from `start` along `axis` are those of `part`, whose other axes
    /// broadcast. `start` is a number, a size or an integer scalar, and may count from the end.
    pub fn update_slice(
        self,
        part: Value<'g>,
        start: impl Into<Operand<'g>>,
        axis: i64,
    ) -> Value<'g> {
        self.attempt(|| {
            let (axis, part) = (self.axis("update_slice", axis)?, self.part(part.into())?);
            if part.rank() != self.rank() {
                return Err(Error::graph(format!(
                    "update_slice: {self} and {part} must have one rank"
                )));
            }
            let (start, mut shape) = (start.into(), self.shape());
            shape[axis] = part.dims()[axis].clone();
            let mut spans = vec![Span::Slice { start: 0.into(), step: 1 }; axis];
            let truth = |shape: Vec<Dim>| self.builder.full(shape, true, DType::Bool);
            let inside = match start.as_dim() {
                Some(start) => {
                    let start =
                        if start.is_negative() { start + &self.dims()[axis] } else { start };
                    spans.push(Span::Slice { start: start.clone(), step: 1 });
                    let stop = &start + &shape[axis];
                    let bounds = Bounds::new(Some(start.clone()), Some(stop), 1, &self.dims()[axis])?;
                    if start.is_negative() || bounds.length() != shape[axis] {
                        return Err(Error::graph(format!(
                            "update_slice: {part} does not fit in {self} from {start} on axis {axis}"
                        )));
                    }
                    truth(self.shape()).sliced(axis, bounds)?
                }
                None => {
                    spans.push(self.builder.to_tensor(start)?.as_span()?);
                    truth(shape.clone())
                }
            };
            Ok(self.merge([inside, part.broadcast_to(&shape[..])], &shape, &spans))
        })
    }

    /// A copy with `part`, which has the same rank, at a start and a step on each axis. A start is a
    /// number or a size, or with a step of 1 an integer scalar.
    pub(crate) fn update_part(self, part: Value<'g>, places: Vec<(Operand<'g>, i64)>) -> Value<'g> {
        self.attempt(|| {
            let part = self.part(part.into())?;
            if [part.rank(), places.len()] != [self.rank(); 2] {
                return Err(Error::graph(format!(
                    "update_slice: {self} needs a part of its rank, and a start and a step for each axis"
                )));
            }
            let span = |(axis, (start, step)): (usize, (Operand<'g>, i64))| match start.as_dim() {
                Some(start) if (1..=MAX_ELEMENTS).contains(&step.saturating_abs()) => {
                    let back = if start.is_negative() { self.dims()[axis].clone() } else { 0.into() };
                    Ok(Span::Slice { start: start + back, step })
                }
                None if step == 1 => self.builder.to_tensor(start)?.as_span(),
                _ => Err(Error::graph(format!("update_slice cannot have a step of {step} on axis {axis}"))),
            };
            let spans = places.into_iter().enumerate().map(span).collect::<Result<Vec<_>>>()?;
            let inside = self.builder.full(part.shape(), true, DType::Bool);
            Ok(self.merge([inside, part], &part.dims(), &spans))
        })
    }

    /// The operand as a tensor of this one's type.
    fn part(self, value: Operand<'g>) -> Result<Value<'g>> {
        let part = self.builder.promote("update", vec![self.into(), value], false)?[1];
        match (self.dtype(), part.dtype()) {
            (own, wider) if own != wider => Err(Error::graph(format!(
                "{self} cannot hold {wider}; convert the new part, with astype(..., {own})"
            ))),
            _ => Ok(part),
        }
    }

    fn as_span(self) -> Result<Span<'g>> {
        Takes::Integers.check("the index of take", self)?;
        match self.rank() {
            0 => Ok(Span::From(self)),
            _ => Err(Error::graph(format!(
                "a tensor that says where to update must be a scalar, not {self}"
            ))),
        }
    }

    /// The first of `length` positions from `start`. A gather checks each end, and counts from the back.
    fn checked_start(self, axis: usize, start: Value<'g>, length: &Dim) -> Value<'g> {
        let positions = self.builder.arange(&self.dims()[axis]);
        let first = positions.take(start, 0);
        match length - 1 {
            rest if rest.is(0) => first,
            rest => positions.take(first + rest.clone(), 0) - rest,
        }
    }

    /// The primitive.
    fn with_part(self, part: Value<'g>, spans: &[Span<'g>]) -> Value<'g> {
        let whole = Place { start: 0.into(), step: 1, is_computed: false };
        let (mut places, mut args) = (vec![whole.clone(); self.rank()], vec![self, part]);
        for (place, span) in places.iter_mut().zip(spans) {
            match span {
                Span::Slice { start, step } => (place.start, place.step) = (start.clone(), *step),
                Span::From(start) => {
                    place.is_computed = true;
                    args.push(*start);
                }
            }
        }
        if part.dims() == self.dims() && places.iter().all(|place| *place == whole) {
            return part;
        }
        self.attempt(|| self.builder.add(Op::Update(places), &args, self.dtype(), self.dims()))
    }

    /// `inside` is true, and it and `part` have `shape`. Axes after the last span are whole.
    fn merge(
        self,
        [mut inside, mut part]: [Value<'g>; 2],
        shape: &[Dim],
        spans: &[Span<'g>],
    ) -> Value<'g> {
        if shape.iter().any(|length| length.is(0)) {
            // Nothing reads the mask, which still has to be empty in each call.
            inside.checked_shape();
            return self;
        } else if self.builder.is_in_loop() {
            return self.with_part(part, spans);
        }
        let dims = self.dims();
        for (axis, span) in spans.iter().enumerate() {
            if let Span::Slice { start, step } = span {
                let place = |x: Value<'g>| x.attempt(|| x.embed(axis, start, *step, &dims[axis]));
                (inside, part) = (place(inside), place(part));
            }
        }
        for (axis, span) in spans.iter().enumerate() {
            if let Span::From(start) = span {
                let length = shape[axis].clone();
                let within =
                    self.builder.arange(&dims[axis]) - self.checked_start(axis, *start, &length);
                let mut along = vec![Dim::from(1); dims.len()];
                along[axis] = dims[axis].clone();
                let hit = (within.greater_equal(0) & within.less(length.clone())).reshape(along);
                inside = inside.slice(axis as i64, 0..1) & hit;
                if !length.is(1) {
                    part = part.take(within.maximum(0).minimum(length - 1), axis as i64);
                }
            }
        }
        inside.select(part, self)
    }

    /// Zeros of `length` along an axis, with this at the positions `start`, `start + step`, ...
    fn embed(self, axis: usize, start: &Dim, step: i64, length: &Dim) -> Result<Value<'g>> {
        let zero = || PadMode::Constant(self.builder.constant(0, self.dtype()).into());
        let (count, along) = (self.dims()[axis].clone(), axis as i64);
        let step = if count.is(1) { 1 } else { step };
        let (mut x, mut start, gap) = (self, start.clone(), step.abs() - 1);
        if step < 0 {
            (x, start) = (x.flip(along), start + (&count - 1) * step);
        }
        if gap > 0 {
            let mut shape = self.shape();
            shape[axis] = &count * step.abs();
            x = x.expand_dims(along + 1).pad(along + 1, 0, gap, zero()).reshape(shape);
        }
        // The gap after the last element may reach past the end.
        let after = length + gap - &start - count * step.abs();
        let padded = x.pad(along, start, after, zero());
        Ok(self.attempt(|| padded.sliced(axis, Bounds::run(0.into(), length))))
    }
}
