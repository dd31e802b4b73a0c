//! ONNX models.

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::array::{Array, views};
use crate::error::released;
use crate::graph::Graph;

#[pyclass(frozen, module = "kfuse._core")]
pub struct Model(kfuse::onnx::Model);

#[derive(FromPyObject)]
enum Origin {
    Bytes(PyBackedBytes),
    Path(PathBuf),
}

/// An input's name and type, and whether its values decide shapes.
type Facts<'a> = (&'a str, &'static str, bool);

fn facts(input: &kfuse::onnx::Input) -> Facts<'_> {
    (input.name(), input.dtype().numpy_name(), input.decides_shapes())
}

#[pymethods]
impl Model {
    #[new]
    fn new(py: Python<'_>, origin: Origin) -> PyResult<Model> {
        released(py, || match &origin {
            Origin::Bytes(bytes) => kfuse::onnx::Model::from_bytes(bytes).map(Model),
            Origin::Path(path) => kfuse::onnx::Model::open(path).map(Model),
        })
    }

    #[getter]
    fn inputs(&self) -> Vec<Facts<'_>> {
        self.0.inputs().iter().map(facts).collect()
    }

    #[getter]
    fn optional_inputs(&self) -> Vec<Facts<'_>> {
        self.0.optional_inputs().iter().map(facts).collect()
    }

    fn overriding(&self, py: Python<'_>, names: Vec<String>) -> PyResult<Model> {
        let names: Vec<&str> = names.iter().map(String::as_str).collect();
        released(py, || self.0.overriding(&names)).map(Model)
    }

    fn graph(&self, py: Python<'_>) -> PyResult<Graph> {
        released(py, || self.0.graph()).map(Graph)
    }

    fn graph_for(
        &self,
        py: Python<'_>,
        inputs: Vec<(String, Array)>,
        sizes: Vec<(String, usize)>,
    ) -> PyResult<Graph> {
        released(py, || self.0.graph_for(views(&inputs, &sizes)?)).map(Graph)
    }
}
