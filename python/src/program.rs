//! Compiled graphs, and calls of them.

use pyo3::prelude::*;

use crate::array::{Array, Results, results};
use crate::device::{DeviceTensor, open_to_run, options};
use crate::error::released;
use crate::graph::Graph;

#[pyclass(frozen, module = "kfuse._core")]
pub struct Program {
    program: kfuse::Program,
    /// Whether the caller chose its device.
    is_placed: bool,
}

#[derive(FromPyObject)]
enum Input {
    Host(Array),
    Device(Py<DeviceTensor>),
}

impl Program {
    /// The default device depends on the graph, so an array that is on another follows it there.
    fn fetch(&self, py: Python<'_>, input: &mut Input) -> PyResult<()> {
        let Input::Device(tensor) = input else { return Ok(()) };
        let (held, device) = (&tensor.get().0, self.program.device());
        if !self.is_placed && held.device().info().index != device.info().index {
            let copy = released(py, || device.upload(&held.to_host()?))?;
            *tensor = Py::new(py, DeviceTensor(copy))?;
        }
        Ok(())
    }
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
        let opened = open_to_run(py, device, &graph.0)?;
        let program = released(py, || kfuse::Program::new(&graph.0, &opened, &options(target)))?;
        Ok(Program { program, is_placed: device.is_some() })
    }

    #[getter]
    fn builds(&self, py: Python<'_>) -> usize {
        py.detach(|| self.program.builds())
    }

    /// The outputs that `outs` has no place for.
    fn run(
        &self,
        py: Python<'_>,
        mut inputs: Vec<(String, Input)>,
        sizes: Vec<(String, usize)>,
        outs: Vec<(String, Array)>,
        on_device: bool,
    ) -> PyResult<Results> {
        inputs.iter_mut().try_for_each(|(_, input)| self.fetch(py, input))?;
        let call = || {
            let mut call = self.program.call();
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
        let outputs = released(py, || call()?.submit())?.into_iter();
        outputs.map(|(name, x)| Ok((name, Py::new(py, DeviceTensor(x))?.into_any()))).collect()
    }
}
