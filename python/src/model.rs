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

#[pymethods]
impl Model {
    #[new]
    fn new(py: Python<'_>, origin: Origin) -> PyResult<Model> {
        released(py, || match &origin {
            Origin::Bytes(bytes) => kfuse::onnx::Model::from_bytes(bytes).map(Model),
            Origin::Path(path) => kfuse::onnx::Model::open(path).map(Model),
        })
    }

    /// Each input's name and type, and whether its values decide shapes.
    #[getter]
    fn inputs(&self) -> Vec<(&str, &'static str, bool)> {
        let inputs = self.0.inputs().iter();
        inputs.map(|x| (x.name(), x.dtype().numpy_name(), x.decides_shapes())).collect()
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
