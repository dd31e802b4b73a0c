//! Reads and writes tensors in NumPy's `.npy` and `.npz` formats. Knows nothing about graphs.
//!
//! Every element type is supported, in either byte order and either axis order. `bf16` is a
//! two-byte void (`V2`), as NumPy saves `ml_dtypes.bfloat16`. A file that is damaged or holds
//! anything else gives an [`ErrorKind::File`] that names it, and a write that fails leaves an
//! existing file as it was.

mod atomic;
mod fortran;
mod header;
mod npy;
mod npz;

use std::io;
use std::path::Path;

use kfuse_ir::{Error, ErrorKind};

pub use atomic::write_atomically;
pub use npy::{read_npy, write_npy};
pub use npz::{read_npz, write_npz};

fn malformed(cause: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.into())
}

fn file_error(action: &str, path: &Path, cause: io::Error) -> Error {
    Error::new(ErrorKind::File, format!("cannot {action} {}: {cause}", path.display()))
}
