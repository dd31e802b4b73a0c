//! Devices, the options for them, and the tensors that stay on them.

use std::ffi::CString;
use std::path::PathBuf;

use kfuse::{BuildProgress, Device, DeviceInfo, Graph, Options, Target};
use pyo3::exceptions::PyRuntimeWarning;
use pyo3::prelude::*;

use crate::array::{Array, to_numpy};
use crate::error::released;

/// The device that `selector` names, or the default one for the graph.
pub fn open(selector: Option<&str>, graph: &Graph) -> kfuse::Result<Device> {
    selector.map_or_else(|| Device::open_for(graph), Device::open)
}

/// The same, with a warning for each of the command's notices.
pub fn open_to_run(py: Python<'_>, selector: Option<&str>, graph: &Graph) -> PyResult<Device> {
    let device = released(py, || open(selector, graph))?;
    warn_of(py, &device, selector).map(|()| device)
}

pub fn warn_of(py: Python<'_>, device: &Device, selector: Option<&str>) -> PyResult<()> {
    for notice in py.detach(|| device.notices(selector)) {
        PyErr::warn(py, &py.get_type::<PyRuntimeWarning>(), &CString::new(notice)?, 1)?;
    }
    Ok(())
}

pub fn options(target: Option<&str>) -> Options {
    let options = Options::new().on_slow_build(show_build);
    match target {
        Some("cpu") => options.target(Target::Cpu),
        Some("gpu") => options.target(Target::Gpu),
        _ => options,
    }
}

fn show_build(progress: BuildProgress) {
    // A daemon thread may still be building when the interpreter has gone.
    Python::try_attach(|py| {
        let show = py.import("kfuse._progress").and_then(|module| module.getattr("show"));
        if let Err(error) =
            show.and_then(|show| show.call1((progress.to_string(), progress.finished)))
        {
            error.write_unraisable(py, None);
        }
    });
}

/// A device's index, name, platform, kind and caveats.
type Facts = (usize, String, String, String, Vec<&'static str>);

#[pyfunction]
pub fn devices(py: Python<'_>) -> PyResult<Vec<Facts>> {
    let facts = |info: DeviceInfo| {
        let caveats = info.caveats();
        (info.index, info.name, info.platform, info.kind.to_string(), caveats)
    };
    released(py, || Ok(Device::list()?.into_iter().map(facts).collect()))
}

#[pyfunction]
pub fn set_fallback_driver(driver: PathBuf, dependencies: Vec<PathBuf>) {
    kfuse::set_fallback_driver(driver, dependencies);
}

#[pyfunction]
pub fn empty_cache(py: Python<'_>) -> PyResult<()> {
    released(py, || Device::opened().iter().try_for_each(Device::empty_cache))
}

#[pyfunction]
pub fn synchronize(py: Python<'_>) -> PyResult<()> {
    released(py, || Device::opened().iter().try_for_each(Device::wait))
}

#[pyclass(frozen, module = "kfuse._core")]
pub struct DeviceTensor(pub kfuse::DeviceTensor);

#[pyfunction]
pub fn upload(py: Python<'_>, array: Array, device: Option<&str>) -> PyResult<DeviceTensor> {
    released(py, || {
        let view = array.view()?;
        let device = device.map_or_else(|| Device::open_to_hold(view.dtype()), Device::open)?;
        device.upload(view).map(DeviceTensor)
    })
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
