//! Reads and writes tensors in NumPy's `.npy` and `.npz` formats and in safetensors. Knows nothing
//! about graphs.
//!
//! Every element type is supported, and in NumPy's formats either byte order and either axis
//! order. There `bf16` is a two-byte void (`V2`), as NumPy saves `ml_dtypes.bfloat16`. A file that
//! is damaged or holds anything else gives an [`ErrorKind::File`] that names it.
//!
//! A file that is written takes the place of its path only once it is complete, so a failure leaves an
//! existing file as it was. A new file gets ordinary permissions, and a replaced one keeps its own,
//! its owner and its hard links. Symbolic links are followed. What is not a regular file, such as a
//! pipe, is written to directly.
//!
//! For files larger than memory, [`map_npy`] and [`Archive::map`] read in place, and a [`Writer`]
//! takes tensors piece by piece.

mod archive;
mod format;
mod fortran;
mod header;
mod layout;
mod mapped;
mod npy;
mod npz;
mod safetensors;
mod writer;

use std::fs::File;
use std::io;
use std::path::Path;

use kfuse_ir::{Error, ErrorKind, Result};

pub use archive::{Archive, read_npz, read_safetensors};
pub use format::{Format, write_npy, write_npz, write_safetensors};
pub use mapped::MappedTensor;
pub use npy::{map_npy, read_npy};
pub use writer::Writer;

use crate::Replacement;

/// Has `write` fill a file, which takes the place of `path` only if that succeeds. It is for the
/// `kfuse` command, and not a part of the stable surface.
#[doc(hidden)]
pub fn write_atomically(
    path: impl AsRef<Path>,
    write: impl FnOnce(&mut File) -> io::Result<()>,
) -> Result<()> {
    let path = path.as_ref();
    let replaced = Replacement::begin(path).and_then(|mut replacement| {
        write(replacement.file())?;
        replacement.commit()
    });
    replaced.map_err(|cause| file_error("write", path, cause))
}

fn malformed(cause: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.into())
}

fn file_error(action: &str, path: &Path, cause: io::Error) -> Error {
    let kind = match cause.kind() {
        io::ErrorKind::OutOfMemory => ErrorKind::OutOfMemory,
        _ => ErrorKind::File,
    };
    Error::new(kind, format!("cannot {action} {}: {cause}", path.display()))
}
