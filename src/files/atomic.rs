//! Replaces a file as a whole or not at all.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use kfuse_ir::Result;
use tempfile::NamedTempFile;

use super::file_error;

/// Linux's own limit.
const MAX_LINKS: usize = 40;

/// Has `write` fill a temporary file, which takes the place of `path` only if that succeeds.
/// It is for the `kfuse` command, and not a part of the stable surface.
///
/// On Linux's common file systems the temporary file has no name, so a killed process leaves nothing.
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

/// A file that is being written. Dropping it leaves its target as it was.
pub enum Replacement {
    /// The target itself, which is no regular file.
    Direct(File),
    Named(NamedTempFile, PathBuf),
    #[cfg(target_os = "linux")]
    Unnamed(File, PathBuf),
}

impl Replacement {
    pub fn begin(path: &Path) -> io::Result<Replacement> {
        // Opening it also refuses a write-protected file, which a rename would replace regardless.
        let permissions = match File::options().write(true).open(path) {
            Ok(existing) => match existing.metadata()? {
                metadata if metadata.is_file() => Some(metadata.permissions()),
                _ => return Ok(Replacement::Direct(existing)),
            },
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            Err(error) => return Err(error),
        };
        let mut replacement = Replacement::temporary(follow_links(path))?;
        if let Some(permissions) = permissions {
            replacement.file().set_permissions(permissions)?;
        }
        Ok(replacement)
    }

    fn temporary(target: PathBuf) -> io::Result<Replacement> {
        #[cfg(target_os = "linux")]
        if let Some(file) = unnamed::create(folder_of(&target)) {
            return Ok(Replacement::Unnamed(file, target));
        }
        Ok(Replacement::Named(beside(&target, |path| File::create_new(path))?, target))
    }

    pub fn file(&mut self) -> &mut File {
        match self {
            Replacement::Direct(file) => file,
            Replacement::Named(file, _) => file.as_file_mut(),
            #[cfg(target_os = "linux")]
            Replacement::Unnamed(file, _) => file,
        }
    }

    pub fn commit(self) -> io::Result<()> {
        match self {
            Replacement::Direct(_) => {}
            Replacement::Named(file, target) => drop(file.persist(target)?),
            // A link cannot replace a file, and a rename can.
            #[cfg(target_os = "linux")]
            Replacement::Unnamed(file, target) => {
                beside(&target, |path| unnamed::link(&file, path))?.persist(target)?;
            }
        }
        Ok(())
    }
}

/// Has `make` make a file with a new name. `tempfile`'s own would be private, and its errors would
/// show the temporary name.
fn beside<F>(
    target: &Path,
    make: impl FnMut(&Path) -> io::Result<F>,
) -> io::Result<NamedTempFile<F>> {
    tempfile::Builder::new().prefix(".kfuse-").make_in(folder_of(target), make)
}

#[cfg(target_os = "linux")]
mod unnamed {
    use std::fs::File;
    use std::io;
    use std::os::fd::AsRawFd;
    use std::path::{Path, PathBuf};

    use rustix::fs::{AtFlags, CWD, Mode, OFlags, linkat, open};

    /// A file that can be given a name in `folder` later, if the system allows that.
    pub fn create(folder: &Path) -> Option<File> {
        let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
        let file = File::from(open(folder, flags, Mode::from_raw_mode(0o666)).ok()?);
        alias(&file).exists().then_some(file)
    }

    pub fn link(file: &File, path: &Path) -> io::Result<()> {
        Ok(linkat(CWD, alias(file), CWD, path, AtFlags::SYMLINK_FOLLOW)?)
    }

    fn alias(file: &File) -> PathBuf {
        format!("/proc/self/fd/{}", file.as_raw_fd()).into()
    }
}

/// Unlike `canonicalize`, this also follows a link to a file that is not there yet.
fn follow_links(path: &Path) -> PathBuf {
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        match fs::read_link(&path) {
            Ok(target) => path = folder_of(&path).join(target),
            Err(_) => break,
        }
    }
    path
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
