//! Graphs, and what can be done with one without a device.

use kfuse::{ErrorKind, Port};
use kfuse_ir::bind::bind;
use pyo3::prelude::*;

use crate::array::{Array, Results, results, sized, views};
use crate::device::{open, options};
use crate::dim::Length;
use crate::error::{raise, released};

#[pyclass(frozen, module = "kfuse._core")]
pub struct Graph(pub kfuse::Graph);

/// The name, type and shape of each port.
type Ports = Vec<(String, &'static str, Vec<Length>)>;

fn describe(ports: &[Port]) -> Ports {
    let shape = |port: &Port| port.shape().iter().cloned().map(Length::from).collect();
    ports.iter().map(|port| (port.name().into(), port.dtype().numpy_name(), shape(port))).collect()
}

#[pymethods]
impl Graph {
    #[staticmethod]
    fn parse(text: &str) -> PyResult<Graph> {
        kfuse::Graph::parse(text).map(Graph).map_err(raise)
    }

    #[getter]
    fn inputs(&self) -> Ports {
        describe(self.0.inputs())
    }

    #[getter]
    fn outputs(&self) -> Ports {
        describe(self.0.outputs())
    }

    #[getter]
    fn sizes(&self) -> Vec<String> {
        self.0.sizes().to_vec()
    }

    #[getter]
    fn found_sizes(&self) -> Vec<&str> {
        self.0.found_sizes().collect()
    }

    /// The value of each given size in a call with these inputs.
    fn solve_sizes(
        &self,
        inputs: Vec<(String, Array)>,
        sizes: Vec<(String, usize)>,
    ) -> PyResult<Vec<i64>> {
        let given = inputs.iter().map(|(name, array)| (name, array)).collect();
        Ok(bind::<&Array>(&self.0, sized(given, &sizes)).map_err(raise)?.1.values().to_vec())
    }

    /// The shape of each output in a call with these inputs.
    /// Fails if an output's shape depends on their elements.
    fn solve(
        &self,
        inputs: Vec<(String, Array)>,
        sizes: Vec<(String, usize)>,
    ) -> PyResult<Vec<Vec<usize>>> {
        let given = inputs.iter().map(|(name, array)| (name, array)).collect();
        let (_, sizes) = bind::<&Array>(&self.0, sized(given, &sizes)).map_err(raise)?;
        let is_open = |port: &&Port| port.shape().iter().any(|dim| sizes.try_eval(dim).is_none());
        if let Some(port) = self.0.outputs().iter().find(is_open) {
            let message =
                format!("the data gives the shape of `{}`, so it is not known ahead", port.name());
            return Err(raise(kfuse::Error::new(ErrorKind::Unsupported, message)));
        }
        let shapes = self.0.outputs().iter().map(|port| sizes.shape(port.shape()));
        Ok(shapes.collect())
    }

    fn interpret(
        &self,
        py: Python<'_>,
        inputs: Vec<(String, Array)>,
        sizes: Vec<(String, usize)>,
    ) -> PyResult<Results> {
        results(py, released(py, || kfuse::interpret(&self.0, views(&inputs, &sizes)?))?)
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }
}

#[pyclass(frozen, module = "kfuse._core")]
pub struct Plan(kfuse::Plan);

#[pymethods]
impl Plan {
    /// Plans for the device, or where the machine has none for a common CPU.
    #[new]
    fn new(
        py: Python<'_>,
        graph: &Graph,
        sizes: Vec<(String, usize)>,
        device: Option<&str>,
        target: Option<&str>,
        to_explain: bool,
    ) -> PyResult<Plan> {
        released(py, || {
            let opened = match open(device, &graph.0) {
                // A driver that cannot make its cache has no devices.
                Err(error)
                    if matches!(error.kind(), ErrorKind::NoDevice | ErrorKind::File)
                        && device.is_none() =>
                {
                    None
                }
                result => Some(result?),
            };
            let sizes: Vec<_> = sizes.iter().map(|(name, value)| (name.as_str(), *value)).collect();
            let info = opened.as_ref().map(kfuse::Device::info);
            let plan = if to_explain { kfuse::Plan::to_explain } else { kfuse::Plan::new };
            plan(&graph.0, &sizes, info, &options(target)).map(Plan)
        })
    }

    #[getter]
    fn source(&self) -> &str {
        self.0.source()
    }

    #[getter]
    fn explanation(&self) -> String {
        self.0.explain().to_string()
    }
}
