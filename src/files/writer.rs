//! Writes tensors piece by piece, each piece straight to its place in the file.

use std::collections::HashMap;
use std::fmt;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use crc32fast::Hasher;
use kfuse_ir::{DType, Result, TensorView};

use super::format::Format;
use super::header::check_shape;
use super::layout::{Entry, Piece};
use super::{file_error, malformed};
use crate::Replacement;

/// A file whose tensors come in pieces. It takes the place of its path only at [`Writer::finish`],
/// so one that is dropped before leaves the path as it was.
pub struct Writer {
    path: PathBuf,
    format: Format,
    replacement: Replacement,
    slots: Vec<Slot>,
    positions: HashMap<String, usize>,
}

struct Slot {
    name: String,
    dtype: DType,
    shape: Vec<usize>,
    bytes: u64,
    offset: u64,
    /// The axis that its pieces follow, and how many of its bytes they have filled.
    axis: usize,
    filled: u64,
    /// Of its first `summed` bytes, which came in order.
    checksum: Hasher,
    summed: u64,
}

impl Writer {
    /// Begins a file with tensors of these names, types and shapes.
    pub fn create<'a>(
        path: impl AsRef<Path>,
        format: Format,
        tensors: impl IntoIterator<Item = (&'a str, DType, Vec<usize>)>,
    ) -> Result<Writer> {
        let path = path.as_ref();
        let slots = tensors.into_iter().map(|(name, dtype, shape)| Slot::new(name, dtype, shape));
        let created = slots.collect::<io::Result<Vec<_>>>().and_then(|slots| {
            let replacement = Replacement::begin_seekable(path)?;
            let positions = slots.iter().map(|slot| slot.name.clone()).zip(0..).collect();
            let path = path.to_owned();
            let mut writer = Writer { path, format, replacement, slots, positions };
            writer.write_layout()?;
            Ok(writer)
        });
        created.map_err(|cause| file_error("write", path, cause))
    }

    /// Adds the next piece of a tensor along `axis`. On the other axes it has the whole length.
    /// A whole tensor, even a scalar, is a piece along axis 0.
    pub fn append<'a>(
        &mut self,
        name: &str,
        axis: usize,
        piece: impl Into<TensorView<'a>>,
    ) -> Result<()> {
        let file = self.replacement.file();
        let appended = match self.positions.get(name) {
            Some(&at) => self.slots[at].append(file, axis, &piece.into(), self.format),
            None => Err(malformed(format!("it has no array `{name}`"))),
        };
        appended.map_err(|cause| file_error("write", &self.path, cause))
    }

    /// Puts the file in place. Fails if a tensor is not complete.
    pub fn finish(mut self) -> Result<()> {
        let finished = self.complete().and_then(|()| self.replacement.commit());
        finished.map_err(|cause| file_error("write", &self.path, cause))
    }

    fn complete(&mut self) -> io::Result<()> {
        if let Some(slot) = self.slots.iter().find(|slot| slot.filled < slot.bytes) {
            return Err(malformed(format!("array `{}` is not complete", slot.name)));
        }
        if self.format == Format::Npz {
            let file = self.replacement.file();
            self.slots.iter_mut().try_for_each(|slot| slot.sum_the_rest(file))?;
            self.write_layout()?;
        }
        Ok(())
    }

    /// Writes everything but the elements, and notes where those go.
    fn write_layout(&mut self) -> io::Result<()> {
        let entries =
            self.slots.iter().map(|Slot { name, dtype, shape, bytes, checksum, .. }| Entry {
                name,
                dtype: *dtype,
                shape,
                bytes: *bytes,
                checksum: checksum.clone().finalize(),
            });
        let file = self.replacement.file();
        let mut offset = 0;
        for piece in self.format.layout(&entries.collect::<Vec<_>>())? {
            offset += match piece {
                Piece::Bytes(bytes) => {
                    write_at(file, offset, &bytes).map(|()| bytes.len() as u64)?
                }
                Piece::Elements(position) => {
                    self.slots[position].offset = offset;
                    self.slots[position].bytes
                }
            };
        }
        Ok(())
    }
}

impl Slot {
    fn new(name: &str, dtype: DType, shape: Vec<usize>) -> io::Result<Slot> {
        check_shape(&shape).map_err(|cause| {
            malformed(format!("array `{name}` has an impossible shape, as {cause}"))
        })?;
        let bytes = (shape.iter().product::<usize>() * dtype.bytes()) as u64;
        let (name, checksum) = (name.to_owned(), Hasher::new());
        Ok(Slot { name, dtype, shape, bytes, offset: 0, axis: 0, filled: 0, checksum, summed: 0 })
    }

    fn append(
        &mut self,
        file: &mut File,
        axis: usize,
        piece: &TensorView,
        format: Format,
    ) -> io::Result<()> {
        let (bytes, rank) = (piece.as_bytes(), self.shape.len());
        let fits = (piece.dtype(), piece.shape().len()) == (self.dtype, rank)
            && axis < rank.max(1)
            && (self.filled == 0 || axis == self.axis)
            && (0..rank).all(|other| other == axis || piece.shape()[other] == self.shape[other])
            && self.filled + bytes.len() as u64 <= self.bytes;
        if !fits {
            let Slot { name, dtype, shape, .. } = self;
            return Err(malformed(format!(
                "{piece:?} does not continue array `{name}` ({dtype}{shape:?}) along axis {axis}"
            )));
        } else if bytes.is_empty() {
            return Ok(());
        }
        let runs: usize = self.shape[..axis].iter().product();
        for (run, bytes) in (0..).zip(bytes.chunks(bytes.len() / runs)) {
            let at = self.bytes / runs as u64 * run + self.filled / runs as u64;
            write_at(file, self.offset + at, bytes)?;
            if format == Format::Npz && at == self.summed {
                self.checksum.update(bytes);
                self.summed += bytes.len() as u64;
            }
        }
        (self.axis, self.filled) = (axis, self.filled + bytes.len() as u64);
        Ok(())
    }

    /// Reads back what came out of order, for the checksum.
    fn sum_the_rest(&mut self, file: &mut File) -> io::Result<()> {
        file.seek(SeekFrom::Start(self.offset + self.summed))?;
        while self.summed < self.bytes {
            let mut chunk = vec![0; (self.bytes - self.summed).min(64 << 10) as usize];
            file.read_exact(&mut chunk)?;
            self.checksum.update(&chunk);
            self.summed += chunk.len() as u64;
        }
        Ok(())
    }
}

fn write_at(file: &mut File, offset: u64, bytes: &[u8]) -> io::Result<()> {
    file.seek(SeekFrom::Start(offset))?;
    file.write_all(bytes)
}

impl fmt::Debug for Writer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Writer").field("path", &self.path).finish_non_exhaustive()
    }
}
