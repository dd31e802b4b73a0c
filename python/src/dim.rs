//! Lengths that depend on named sizes. One that does not is a plain `int` in Python.

use std::collections::BTreeSet;

use pyo3::prelude::*;

#[pyclass(frozen, eq, hash, from_py_object, module = "kfuse._core")]
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Dim(pub kfuse::Dim);

#[derive(FromPyObject, IntoPyObject)]
pub enum Length {
    // The common one is first, as each that does not fit costs an exception.
    Fixed(i64),
    Named(Dim),
}

impl From<kfuse::Dim> for Length {
    fn from(dim: kfuse::Dim) -> Length {
        dim.as_constant().map_or(Length::Named(Dim(dim)), Length::Fixed)
    }
}

impl From<Length> for kfuse::Dim {
    fn from(length: Length) -> kfuse::Dim {
        match length {
            Length::Named(dim) => dim.0,
            Length::Fixed(value) => value.into(),
        }
    }
}

#[pymethods]
impl Dim {
    #[new]
    fn new(name: &str) -> Dim {
        Dim(name.into())
    }

    /// `a symbol b`, or `None` where that is no length of the language.
    #[staticmethod]
    fn combine(symbol: &str, a: Length, b: Length) -> Option<Length> {
        kfuse::Dim::from(a).combine(symbol, &b.into()).ok().flatten().map(Length::from)
    }

    /// Its named sizes, in alphabetical order.
    #[getter]
    fn sizes(&self) -> Vec<String> {
        let mut names = BTreeSet::new();
        self.0.for_each_size(&mut |name| _ = names.insert(name.to_owned()));
        names.into_iter().collect()
    }

    /// The least and the greatest value that it may have.
    #[getter]
    fn bounds(&self) -> (i64, i64) {
        self.0.bounds()
    }

    /// Its value, given that of each of `sizes`.
    #[pyo3(signature = (*values))]
    fn evaluate(&self, values: Vec<i64>) -> i64 {
        let sizes: Vec<_> = self.sizes().into_iter().zip(values).collect();
        self.0.eval(&|name| sizes.iter().find(|size| size.0 == name).map_or(0, |size| size.1))
    }

    fn __repr__(&self) -> String {
        self.0.to_string()
    }
}
