//! Opens a model's external data, and no file outside its folder.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Component, Path, PathBuf};

use kfuse_ir::{Error, Result};
use rustc_hash::FxHashMap;

use super::malformed;
use crate::node::quoted;
use crate::proto::Entry;

/// Tensors may share bytes, but a small file must not fill memory by it.
const MAX_REUSE: u64 = 8;

/// The folder of a model.
pub(super) struct Folder<'a> {
    model: Option<&'a Path>,
    /// How many bytes were taken from each file.
    taken: FxHashMap<PathBuf, u64>,
}

/// A file, at the start of a tensor.
pub(super) struct Source {
    file: File,
    location: String,
}

impl<'a> Folder<'a> {
    pub fn of(model: Option<&'a Path>) -> Folder<'a> {
        Folder { model, taken: FxHashMap::default() }
    }

    /// Finds a tensor of so many bytes, and checks that its file has them.
    pub fn open(&mut self, entries: &[Entry], bytes: u64) -> Result<Source> {
        let entry = |key: &str| entries.iter().find(|e| e.key == key).map(|e| e.value.as_str());
        let number = |key: &str, default: u64| {
            let wrong =
                |text| malformed(format!("its external {key}, {}, is no number", quoted(text)));
            entry(key).map_or(Ok(default), |text| text.parse().map_err(|_| wrong(text)))
        };
        let (offset, length) = (number("offset", 0)?, number("length", bytes)?);
        if length != bytes {
            return Err(malformed(format!(
                "it needs {bytes} bytes, and its external data has {length}"
            )));
        }
        let location = entry("location").unwrap_or_default();
        let file =
            self.seek(location, offset, bytes).map_err(|cause| unreadable(location, cause))?;
        Ok(Source { file, location: location.to_owned() })
    }

    fn seek(&mut self, location: &str, offset: u64, bytes: u64) -> io::Result<File> {
        let path = self.resolve(Path::new(location))?;
        // Before it is opened, which would wait for ever on a pipe.
        let facts = fs::metadata(&path)?;
        let (size, end) = (facts.len(), offset.saturating_add(bytes));
        let taken = self.taken.entry(path.clone()).or_default();
        *taken = taken.saturating_add(bytes);
        if !facts.is_file() {
            return Err(io::Error::other("it is not a file"));
        } else if end > size {
            return Err(io::Error::other(format!(
                "it has {size} bytes, and the tensor ends at {end}"
            )));
        } else if *taken > size.saturating_mul(MAX_REUSE) {
            return Err(io::Error::other(format!(
                "its tensors overlap more than {MAX_REUSE} times"
            )));
        }
        let mut file = File::open(path)?;
        file.seek(SeekFrom::Start(offset))?;
        Ok(file)
    }

    fn resolve(&self, location: &Path) -> io::Result<PathBuf> {
        let model = self.model.ok_or_else(|| io::Error::other("open the model by its path"))?;
        let outside = || io::Error::other("it is outside the model's folder");
        if !location.components().all(|c| matches!(c, Component::Normal(_) | Component::CurDir)) {
            return Err(outside());
        }
        let mut folder = std::path::absolute(model)?;
        folder.pop();
        let path = folder.join(location).canonicalize()?;
        // A download cache holds the model and its data as links into one other folder.
        let beside_the_real_model = path.parent() == model.canonicalize()?.parent();
        match beside_the_real_model || path.starts_with(folder.canonicalize()?) {
            true => Ok(path),
            false => Err(outside()),
        }
    }
}

impl Source {
    pub fn read(&mut self, bytes: &mut [u8]) -> Result<()> {
        self.file.read_exact(bytes).map_err(|cause| unreadable(&self.location, cause))
    }
}

fn unreadable(location: &str, cause: io::Error) -> Error {
    malformed(format!("cannot read external data {}: {cause}", quoted(location)))
}
