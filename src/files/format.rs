//! The formats that tensors are saved in, and saving whole tensors.

use std::collections::HashSet;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use kfuse_ir::{Result, TensorView};

use super::layout::{Entry, Piece};
use super::{header, malformed, npy, npz, safetensors, write_atomically};

/// A kind of file that tensors can be saved in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// One tensor, whose name is not kept.
    Npy,
    /// Named tensors, uncompressed.
    Npz,
    /// Named tensors.
    Safetensors,
}

impl Format {
    pub(super) fn layout(self, entries: &[Entry]) -> io::Result<Vec<Piece>> {
        let mut names = HashSet::new();
        if let Some(twin) = entries.iter().find(|entry| !names.insert(entry.name)) {
            return Err(malformed(format!("two arrays are named `{}`", twin.name)));
        }
        entries.iter().try_for_each(|entry| header::check_shape(entry.shape))?;
        match self {
            Format::Npy => npy::layout(entries),
            Format::Npz => npz::layout(entries),
            Format::Safetensors => safetensors::layout(entries),
        }
    }

    /// Writes whole tensors.
    pub fn write<'a>(
        self,
        path: impl AsRef<Path>,
        tensors: impl IntoIterator<Item = (&'a str, impl Into<TensorView<'a>>)>,
    ) -> Result<()> {
        let tensors: Vec<(_, TensorView)> =
            tensors.into_iter().map(|(n, t)| (n, t.into())).collect();
        let entries = tensors.iter().map(|(name, tensor)| {
            let (dtype, shape, bytes) = (tensor.dtype(), tensor.shape(), tensor.as_bytes());
            let checksum = if self == Format::Npz { crc32fast::hash(bytes) } else { 0 };
            Entry { name, dtype, shape, bytes: bytes.len() as u64, checksum }
        });
        write_atomically(path, |file| {
            let mut output = BufWriter::new(file);
            for piece in self.layout(&entries.collect::<Vec<_>>())? {
                output.write_all(match &piece {
                    Piece::Bytes(bytes) => bytes,
                    Piece::Elements(position) => tensors[*position].1.as_bytes(),
                })?;
            }
            output.flush()
        })
    }
}

/// Writes a tensor for `numpy.load`.
pub fn write_npy<'a>(path: impl AsRef<Path>, tensor: impl Into<TensorView<'a>>) -> Result<()> {
    Format::Npy.write(path, [("", tensor)])
}

/// Writes named tensors for `numpy.load`, uncompressed.
pub fn write_npz<'a>(
    path: impl AsRef<Path>,
    tensors: impl IntoIterator<Item = (&'a str, impl Into<TensorView<'a>>)>,
) -> Result<()> {
    Format::Npz.write(path, tensors)
}

/// Writes named tensors as a safetensors file.
pub fn write_safetensors<'a>(
    path: impl AsRef<Path>,
    tensors: impl IntoIterator<Item = (&'a str, impl Into<TensorView<'a>>)>,
) -> Result<()> {
    Format::Safetensors.write(path, tensors)
}
