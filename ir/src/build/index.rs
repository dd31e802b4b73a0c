//! Subscripts and gathers.

use std::ops::{Range, RangeFrom, RangeFull, RangeTo};

use super::Value;
use super::advanced::is_advanced;
use super::elementwise::Takes;
use crate::op::{Gather, Op};
use crate::slice::Bounds;
use crate::{DType, Dim, Error, Result, broadcast_shapes, position};

/// One entry between the brackets of `x[...]`. Numbers, Rust's ranges and values convert to it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Subscript<'g> {
    /// One position, which removes the axis.
    Index(Dim),
    /// `start:stop:step`.
    ///
    /// It gives NumPy's elements or an error. Its length is one expression of the sizes, so `x[:5]`
    /// fails in a call whose named axis is shorter, and `x[-m:]` in a call where `m` is 0.
    #[allow(missing_docs)]
    Slice { start: Option<Dim>, stop: Option<Dim>, step: i64 },
    /// The positions in an integer tensor, or those at which a `bool` tensor is true. Such a mask
    /// stands for as many axes as it has.
    Take(Value<'g>),
    /// `None`: a new axis of length 1.
    NewAxis,
    /// `...`: all the axes that the other entries leave.
    Ellipsis,
}

impl Subscript<'_> {
    pub(crate) fn slice(start: Option<Dim>, stop: Option<Dim>, step: i64) -> Self {
        Subscript::Slice { start, stop, step }
    }

    /// How many axes of the tensor it names.
    pub(super) fn axes(&self) -> usize {
        match self {
            Subscript::NewAxis | Subscript::Ellipsis => 0,
            Subscript::Take(mask) if mask.dtype() == DType::Bool => mask.rank(),
            Subscript::Index(_) | Subscript::Slice { .. } | Subscript::Take(_) => 1,
        }
    }
}

macro_rules! subscripts {
    ($($from:ty, $x:pat => $make:expr;)*) => {$(
        impl<'g> From<$from> for Subscript<'g> {
            fn from($x: $from) -> Self {
                $make
            }
        }
    )*};
}

subscripts! {
    i64, index => Subscript::Index(index.into());
    Value<'g>, indices => Subscript::Take(indices);
    RangeFull, _ => Subscript::slice(None, None, 1);
    Range<i64>, range => Subscript::slice(Some(range.start.into()), Some(range.end.into()), 1);
    RangeFrom<i64>, range => Subscript::slice(Some(range.start.into()), None, 1);
    RangeTo<i64>, range => Subscript::slice(None, Some(range.end.into()), 1);
}

impl<'g> Value<'g> {
    /// NumPy's `x[a, b, ...]`.
    pub fn at(self, subscripts: impl IntoIterator<Item = impl Into<Subscript<'g>>>) -> Value<'g> {
        self.attempt(|| {
            let subscripts = self.builder.guarded(subscripts);
            let skipped = self.skipped_by(&subscripts)?;
            let takes = subscripts.iter().filter(|s| matches!(s, Subscript::Take(_))).count();
            let runs = subscripts.split(|s| !is_advanced(s)).filter(|run| !run.is_empty());
            if takes > 1 || (takes == 1 && runs.count() > 1) {
                return self.gathered(subscripts);
            }
            let (mut x, mut axis, mut shape, mut take) = (self, 0, Vec::new(), None);
            for subscript in subscripts {
                match subscript {
                    Subscript::NewAxis => shape.push(1.into()),
                    Subscript::Ellipsis => {
                        shape.extend_from_slice(&x.dims()[axis..axis + skipped]);
                        axis += skipped;
                    }
                    Subscript::Index(index) => {
                        let start = x.place_of(axis, index)?;
                        (x, axis) = (x.sliced(axis, Bounds::run(start, &1.into()))?, axis + 1);
                    }
                    Subscript::Slice { start, stop, step } => {
                        x = x.sliced(axis, Bounds::new(start, stop, step, &x.dims()[axis])?)?;
                        shape.push(x.dims()[axis].clone());
                        axis += 1;
                    }
                    Subscript::Take(mask) if mask.dtype() == DType::Bool => {
                        take = Some((mask.flatnonzero(), shape.len() as i64));
                        shape.push(x.covered_by(mask, axis)?);
                        axis += mask.rank();
                    }
                    Subscript::Take(indices) => {
                        take = Some((indices, shape.len() as i64));
                        shape.push(x.dims()[axis].clone());
                        axis += 1;
                    }
                }
            }
            shape.extend_from_slice(&x.dims()[axis..]);
            let x = x.reshape(shape);
            Ok(take.map_or(x, |(indices, axis)| x.take(indices, axis)))
        })
    }

    /// Subscripts one axis, and leaves the others whole.
    pub fn slice(self, axis: i64, subscript: impl Into<Subscript<'g>>) -> Value<'g> {
        self.attempt(|| {
            let whole = (0..self.axis("slice", axis)?).map(|_| Subscript::from(..));
            Ok(self.at(whole.chain([subscript.into()])))
        })
    }

    /// The position that an index means, counted from the front.
    pub(super) fn place_of(self, axis: usize, index: Dim) -> Result<Dim> {
        let length = self.dims()[axis].clone();
        let outside =
            || Error::graph(format!("index {index} is out of range for axis {axis} of {self}"));
        if let (Some(index), Some(length)) = (index.as_constant(), length.as_constant()) {
            position(index, length as usize).ok_or_else(outside)?;
        }
        let start = if index.is_negative() { &index + &length } else { index.clone() };
        if start.is_negative() || !index.is_tame() {
            return Err(outside());
        }
        Ok(start)
    }

    /// The elements at `indices` along an axis, whose place the indices' axes take.
    pub fn take(self, indices: Value<'g>, axis: i64) -> Value<'g> {
        self.gather(Gather::Take, indices, axis, |axis| {
            let mut shape = self.shape();
            shape.splice(axis..=axis, indices.shape());
            Some(shape)
        })
    }

    /// For each position of `indices`, the element that it names along an axis.
    pub fn take_along_axis(self, indices: Value<'g>, axis: i64) -> Value<'g> {
        self.gather(Gather::Along, indices, axis, |axis| {
            let mut shape = self.shape();
            shape[axis] = 1.into();
            let shape = broadcast_shapes(&shape.into(), &indices.dims()).ok()?;
            (indices.rank() == self.rank()).then(|| shape.to_vec())
        })
    }

    fn gather(
        self,
        gather: Gather,
        indices: Value<'g>,
        axis: i64,
        shape: impl FnOnce(usize) -> Option<Vec<Dim>>,
    ) -> Value<'g> {
        self.attempt(|| {
            let name = Op::Gather(gather, 0).name();
            let (indices, axis) = (self.builder.to_tensor(indices.into())?, self.axis(name, axis)?);
            Takes::Integers.check(&format!("the index of {name}"), indices)?;
            let shape = shape(axis).ok_or_else(|| {
                Error::graph(format!("{name}: {self} and {indices} must have one rank, and broadcast on every axis but {axis}"))
            })?;
            self.builder.add(Op::Gather(gather, axis), &[self, indices], self.dtype(), shape)
        })
    }
}
