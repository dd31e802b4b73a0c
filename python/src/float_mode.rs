//! The default floating-point mode, for the numbers that Python code converts and computes.

use pyo3::prelude::*;

/// Calls `function` with one argument, whatever the thread's mode is.
#[pyfunction]
pub fn in_default_mode<'py>(
    function: &Bound<'py, PyAny>,
    argument: &Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyAny>> {
    kfuse_ir::float_mode::in_default_mode(|| function.call1((argument,)))
}
