//! The library's routine for output files, for results that Python writes through a mapping.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use pyo3::exceptions::{PyOSError, PyValueError};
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

    /// A new descriptor of the temporary file, or on Windows a handle, for the caller to close.
    fn duplicate(&self) -> PyResult<isize> {
        let mut open = self.open.lock().unwrap_or_else(PoisonError::into_inner);
        let open = open.as_mut().ok_or_else(|| PyValueError::new_err("the file is closed"))?;
        let file = open.file().try_clone().map_err(|error| os_error(error, &self.path))?;
        Ok(cfg_select! {
            windows => std::os::windows::io::IntoRawHandle::into_raw_handle(file) as isize,
            _ => std::os::fd::IntoRawFd::into_raw_fd(file) as isize,
        })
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
    let (number, text, path) =
        (error.raw_os_error(), error.to_string(), path.as_os_str().to_owned());
    match cfg!(windows) {
        // Its numbers are not those of `errno`, and Python translates them.
        true => PyOSError::new_err((number, text, path, number)),
        false => PyOSError::new_err((number, text, path)),
    }
}
