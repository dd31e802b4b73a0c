//! Devices, the options for them, and the tensors that stay on them.

use kfuse::{Device, Options, Target};
use pyo3::prelude::*;

use crate::array::{Array, to_numpy};
use crate::error::released;

pub fn open(selector: Option<&str>) -> kfuse::Result<Device> {
    selector.map_or_else(Device::open_default, Device::open)
}

pub fn options(target: Option<&str>) -> Options {
    match target {
        Some("cpu") => Options::new().target(Target::Cpu),
        Some("gpu") => Options::new().target(Target::Gpu),
        _ => Options::new(),
    }
}

/// A device's index, name, platform, kind and caveats.
type Facts = (usize, String, String, String, Vec<&'static str>);

#[pyfunction]
pub fn devices(py: Python<'_>) -> PyResult<Vec<Facts>> {
    let facts = released(py, Device::list)?.into_iter().map(|info| {
        let caveats = info.caveats();
        (info.index, info.name, info.platform, info.kind.to_string(), caveats)
    });
    Ok(facts.collect())
}

#[pyclass(frozen, module = "kfuse._core")]
pub struct DeviceTensor(pub kfuse::DeviceTensor);

#[pyfunction]
pub fn upload(py: Python<'_>, array: Array, device: Option<&str>) -> PyResult<DeviceTensor> {
    released(py, || open(device)?.upload(array.view()?)).map(DeviceTensor)
}

#[pymethods]
impl DeviceTensor {
    #[getter]
    fn dtype(&self) -> &'static str {
        self.0.dtype().numpy_name()
    }

    #[getter]
    fn shape(&self) -> Vec<usize> {
        self.0.shape().to_vec()
    }

    fn to_host(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        to_numpy(py, released(py, || self.0.to_host())?)
    }
}
