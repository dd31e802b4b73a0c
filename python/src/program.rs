//! Compiled graphs, and calls of them.

use pyo3::prelude::*;

use crate::array::{Array, Results, results};
use crate::device::{DeviceTensor, open_to_run, options};
use crate::error::released;
use crate::graph::Graph;

#[pyclass(frozen, module = "kfuse._core")]
pub struct Program(kfuse::Program);

#[derive(FromPyObject)]
enum Input {
    Host(Array),
    Device(Py<DeviceTensor>),
}

#[pymethods]
impl Program {
    #[new]
    fn new(
        py: Python<'_>,
        graph: &Graph,
        device: Option<&str>,
        target: Option<&str>,
    ) -> PyResult<Program> {
        let device = open_to_run(py, device, &graph.0)?;
        released(py, || kfuse::Program::new(&graph.0, &device, &options(target))).map(Program)
    }

    #[getter]
    fn builds(&self, py: Python<'_>) -> usize {
        py.detach(|| self.0.builds())
    }

    /// The outputs that `outs` has no place for.
    fn run(
        &self,
        py: Python<'_>,
        inputs: Vec<(String, Input)>,
        sizes: Vec<(String, usize)>,
        outs: Vec<(String, Array)>,
        on_device: bool,
    ) -> PyResult<Results> {
        let call = || {
            let mut call = self.0.call();
            for (name, input) in &inputs {
                call = match input {
                    Input::Host(array) => call.input(name, array.source()?),
                    Input::Device(tensor) => call.input(name, &tensor.get().0),
                };
            }
            for (name, out) in &outs {
                call = call.output(name, out.destination()?);
            }
            kfuse::Result::Ok(sizes.iter().fold(call, |call, (name, n)| call.size(name, *n)))
        };
        if !on_device {
            return results(py, released(py, || call()?.run())?);
        }
        let outputs = released(py, || call()?.run_on_device())?.into_iter();
        outputs.map(|(name, x)| Ok((name, Py::new(py, DeviceTensor(x))?.into_any()))).collect()
    }
}
