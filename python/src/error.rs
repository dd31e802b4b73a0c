//! The library's errors as the exceptions of `kfuse._errors`.

use kfuse::ErrorKind;
use kfuse_ir::Fault;
use pyo3::import_exception;
use pyo3::prelude::*;

import_exception!(kfuse._errors, DeviceError);
import_exception!(kfuse._errors, Error);
import_exception!(kfuse._errors, FileError);
import_exception!(kfuse._errors, GraphError);
import_exception!(kfuse._errors, InputError);
import_exception!(kfuse._errors, OutOfMemoryError);
import_exception!(kfuse._errors, OutOfRangeError);
import_exception!(kfuse._errors, UnsupportedError);

/// The platforms are those of the extra's markers in `pyproject.toml`.
const HAS_CPU_EXTRA: bool =
    cfg!(all(target_arch = "x86_64", any(windows, all(target_os = "linux", target_env = "gnu"))));

pub fn raise(error: kfuse::Error) -> PyErr {
    let message = error.to_string();
    match error.kind() {
        ErrorKind::InvalidGraph => GraphError::new_err(message),
        ErrorKind::InvalidInput => InputError::new_err(message),
        ErrorKind::IndexOutOfRange if Fault::is_in(&message) => InputError::new_err(message),
        ErrorKind::IndexOutOfRange => OutOfRangeError::new_err(message),
        ErrorKind::Unsupported => UnsupportedError::new_err(message),
        ErrorKind::NoDevice if HAS_CPU_EXTRA => DeviceError::new_err(format!(
            "{message}. Or `pip install \"kfuse[cpu]\"`, which brings a driver for the CPU and \
            needs no root, and start Python again"
        )),
        ErrorKind::NoDevice | ErrorKind::Device => DeviceError::new_err(message),
        ErrorKind::OutOfMemory => OutOfMemoryError::new_err(message),
        ErrorKind::File => FileError::new_err(message),
        _ => Error::new_err(message),
    }
}

/// Runs `work` with the GIL released.
pub fn released<T: Send>(
    py: Python<'_>,
    work: impl FnOnce() -> kfuse::Result<T> + Send,
) -> PyResult<T> {
    py.detach(work).map_err(raise)
}

pub fn invalid(message: impl Into<String>) -> kfuse::Error {
    kfuse::Error::new(ErrorKind::InvalidInput, message)
}
