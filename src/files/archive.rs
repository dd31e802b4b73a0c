//! A file of named tensors, whichever its format. Each tensor is read only when it is asked for.

use std::collections::HashMap;
use std::fmt;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};

use kfuse_ir::{Error, Result, Tensor};

use super::mapped::MappedTensor;
use super::npz::Members;
use super::safetensors::Table;
use super::{file_error, malformed};

/// Reads the tensors, in order, that `numpy.savez`, `numpy.savez_compressed` or
/// [`write_npz`](super::write_npz) wrote.
pub fn read_npz(path: impl AsRef<Path>) -> Result<Vec<(String, Tensor)>> {
    Archive::open_as(path.as_ref(), |_| Ok(false))?.read_all()
}

/// Reads the tensors of a safetensors file, in the order of their elements.
pub fn read_safetensors(path: impl AsRef<Path>) -> Result<Vec<(String, Tensor)>> {
    Archive::open_as(path.as_ref(), |_| Ok(true))?.read_all()
}

/// An open `.npz` or safetensors file.
pub struct Archive {
    path: PathBuf,
    file: File,
    contents: Contents,
    names: Vec<String>,
    positions: HashMap<String, usize>,
}

enum Contents {
    Npz(Members),
    Safetensors(Table),
}

impl Archive {
    /// Reads the table of contents. The file's first bytes tell its format.
    pub fn open(path: impl AsRef<Path>) -> Result<Archive> {
        let path = path.as_ref();
        Archive::open_as(path, |mut file| {
            let mut start = Vec::new();
            file.take(9).read_to_end(&mut start)?;
            file.rewind()?;
            Ok(match start[..] {
                [b'P', b'K', 3 | 5, 4 | 6, ..] => false,
                [_, _, _, _, 0, 0, 0, 0, b'{'] => true,
                // It is neither, and its name says which complaint will make sense.
                _ => path.extension().is_some_and(|e| e.eq_ignore_ascii_case("safetensors")),
            })
        })
    }

    fn open_as(
        path: &Path,
        is_safetensors: impl FnOnce(&File) -> io::Result<bool>,
    ) -> Result<Archive> {
        let opened = File::open(path).and_then(|file| {
            let (contents, names) = match is_safetensors(&file)? {
                true => {
                    Table::open(&file).map(|(all, names)| (Contents::Safetensors(all), names))?
                }
                false => Members::open(file.try_clone()?)
                    .map(|(all, names)| (Contents::Npz(all), names))?,
            };
            let mut positions = HashMap::new();
            for (position, name) in names.iter().enumerate() {
                if positions.insert(name.clone(), position).is_some() {
                    return Err(malformed(format!(
                        "two arrays are named `{}`",
                        name.escape_debug()
                    )));
                }
            }
            Ok(Archive { path: path.to_owned(), file, contents, names, positions })
        });
        opened.map_err(|cause| file_error("read", path, cause))
    }

    /// The names of the tensors, in the file's order.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// Reads one tensor.
    pub fn read(&mut self, name: &str) -> Result<Tensor> {
        let position = self.position(name)?;
        let read = match &mut self.contents {
            Contents::Npz(members) => members.read(position),
            Contents::Safetensors(table) => table.read(position, &self.file),
        };
        read.map_err(|cause| self.error(name, cause))
    }

    /// As [`Archive::read`], but the elements stay in the file where they can. Those of an `.npz`
    /// are gone through once, for their checksum.
    ///
    /// # Safety
    /// As for [`map_npy`](super::map_npy).
    pub unsafe fn map(&mut self, name: &str) -> Result<MappedTensor> {
        let position = self.position(name)?;
        // SAFETY: the caller vouches for the file.
        let mapping = unsafe {
            match &mut self.contents {
                Contents::Npz(members) => members.map(position, &self.file),
                Contents::Safetensors(table) => table.map(position, &self.file),
            }
        };
        match mapping.map_err(|cause| self.error(name, cause))? {
            Some(mapping) => Ok(mapping.into_mapped()),
            None => self.read(name).map(MappedTensor::from),
        }
    }

    fn read_all(mut self) -> Result<Vec<(String, Tensor)>> {
        let names = std::mem::take(&mut self.names);
        names.into_iter().map(|name| self.read(&name).map(|tensor| (name, tensor))).collect()
    }

    fn position(&self, name: &str) -> Result<usize> {
        let position = self.positions.get(name).copied();
        position.ok_or_else(|| self.error(name, malformed("there is none of that name")))
    }

    fn error(&self, name: &str, cause: io::Error) -> Error {
        let within = format!("array `{}`: {cause}", name.escape_debug());
        file_error("read", &self.path, io::Error::new(cause.kind(), within))
    }
}

impl fmt::Debug for Archive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Archive").field("path", &self.path).finish_non_exhaustive()
    }
}
