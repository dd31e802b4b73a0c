//! Shapes: the Rust values that spell one, and NumPy's rules for axes, broadcasting and -1.

use std::sync::Arc;

use crate::{Dim, Error, Result};

/// A shape: an array or slice of numbers or names, or a tuple that mixes them, as `("n", 768)`.
pub trait IntoShape {
    /// The dimensions, outermost first.
    fn into_shape(self) -> Vec<Dim>;
}

impl<T: Into<Dim>, const N: usize> IntoShape for [T; N] {
    fn into_shape(self) -> Vec<Dim> {
        self.into_iter().map(Into::into).collect()
    }
}

impl<T: Into<Dim> + Clone> IntoShape for &[T] {
    fn into_shape(self) -> Vec<Dim> {
        self.to_vec().into_shape()
    }
}

impl<T: Into<Dim>> IntoShape for Vec<T> {
    fn into_shape(self) -> Vec<Dim> {
        self.into_iter().map(Into::into).collect()
    }
}

macro_rules! tuple_shapes {
    ($(($($field:tt $kind:ident)*))*) => {$(
        impl<$($kind: Into<Dim>),*> IntoShape for ($($kind,)*) {
            fn into_shape(self) -> Vec<Dim> {
                vec![$(self.$field.into()),*]
            }
        }
    )*};
}

tuple_shapes! {
    () (0 A) (0 A 1 B) (0 A 1 B 2 C) (0 A 1 B 2 C 3 D) (0 A 1 B 2 C 3 D 4 E)
    (0 A 1 B 2 C 3 D 4 E 5 F)
}

/// The place among `count` that a possibly negative number means.
pub fn position(number: i64, count: usize) -> Option<usize> {
    let count = count as i64;
    (-count..count).contains(&number).then(|| number.rem_euclid(count) as usize)
}

/// The number of elements in a shape, unless that is beyond the limits on a dimension.
pub fn checked_product(dims: &[Dim]) -> Result<Dim> {
    dims.iter().try_fold(Dim::from(1), |total, dim| {
        let total = total * dim;
        match total.excess() {
            Some(excess) => Err(Error::graph(format!("the product of {dims:?} is {excess}"))),
            None => Ok(total),
        }
    })
}

/// The shape that two broadcast to, or else the last two of their dimensions that differ.
pub fn broadcast_shapes(a: &Arc<[Dim]>, b: &Arc<[Dim]>) -> Result<Arc<[Dim]>, [Dim; 2]> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    if long.ends_with(short) {
        return Ok(long.clone());
    }
    let mut shape = long.to_vec();
    for (dim, other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        *dim = broadcast_dims(dim, other).ok_or_else(|| [dim.clone(), other.clone()])?.clone();
    }
    Ok(shape.into())
}

/// The length that two broadcast to. A named size is never taken for 1.
pub(crate) fn broadcast_dims<'a>(a: &'a Dim, b: &'a Dim) -> Option<&'a Dim> {
    if a.is(1) { Some(b) } else { (a == b || b.is(1)).then_some(a) }
}

/// `shape` with the length that gives it `count` elements in the place of its -1, if it has one.
/// Where that length was rounded, the caller must check the count.
pub fn infer_length(shape: &[Dim], count: &Dim) -> Result<Option<Vec<Dim>>> {
    let mut shape = shape.to_vec();
    if let Some(free) = shape.iter().position(|dim| dim.is(-1)) {
        shape[free] = 1.into();
        let Some(length) = count.quotient_if_whole(&checked_product(&shape)?) else {
            return Ok(None);
        };
        shape[free] = length;
    }
    Ok(Some(shape))
}
