//! The library's routine for output files, for results that Python writes through a mapping.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use pyo3::exceptions::PyOSError;
use pyo3::prelude::*;

#[pyclass(frozen, module = "kfuse._core")]
pub struct Replacement {
    path: PathBuf,
    /// Empty once it is committed or closed.
    open: Mutex<Option<kfuse::Replacement>>,
}

#[pymethods]
impl Replacement {
    #[new]
    fn new(py: Python<'_>, path: PathBuf) -> PyResult<Replacement> {
        let begun = py.detach(|| kfuse::Replacement::begin_seekable(&path));
        Ok(Replacement { open: Mutex::new(Some(begun.map_err(|e| os_error(e, &path))?)), path })
    }

    /// The descriptor of the temporary file, which stays this object's.
    #[cfg(unix)]
    fn fileno(&self) -> Option<i32> {
        let mut open = self.open.lock().ok()?;
        Some(std::os::fd::AsRawFd::as_raw_fd(open.as_mut()?.file()))
    }

    fn commit(&self, py: Python<'_>) -> PyResult<()> {
        py.detach(|| self.take().map_or(Ok(()), kfuse::Replacement::commit))
            .map_err(|error| os_error(error, &self.path))
    }

    /// Leaves the path as it was, unless the temporary file has been committed.
    fn close(&self) {
        self.take();
    }
}

impl Replacement {
    fn take(&self) -> Option<kfuse::Replacement> {
        self.open.lock().ok()?.take()
    }
}

/// What Python's own `open` raises, whose class follows from the error's number.
fn os_error(error: io::Error, path: &Path) -> PyErr {
    PyOSError::new_err((error.raw_os_error(), error.to_string(), path.as_os_str().to_owned()))
}
