//! Arrays that are parts of graphs, as a model's weights are.

use pyo3::prelude::*;

use crate::array::Array;
use crate::error::released;

/// A copy of a dense array, which any number of graphs share.
#[pyclass(frozen, module = "kfuse._core")]
pub struct Constant(pub kfuse_ir::op::Array);

#[pymethods]
impl Constant {
    #[new]
    fn new(py: Python<'_>, array: Array) -> PyResult<Constant> {
        released(py, || Ok(Constant(kfuse_ir::op::Array::new(array.view()?.to_tensor()?))))
    }

    /// Whether it has the array's bytes. It keeps no pattern of a NaN but the language's own.
    fn holds(&self, py: Python<'_>, array: Array) -> PyResult<bool> {
        released(py, || Ok(self.0.0.as_bytes() == array.view()?.as_bytes()))
    }
}
