//! Shapes: the Rust values that spell one, its axes, and its count of elements.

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
