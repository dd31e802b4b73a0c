//! Replaces a file as a whole or not at all.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use kfuse_ir::Result;

use super::file_error;

/// Linux's own limit.
const MAX_LINKS: usize = 40;

/// Has `write` fill a temporary file, which takes the place of `path` only if that succeeds.
///
/// A new file gets ordinary permissions and a replaced one keeps its own. Symbolic links are
/// followed. What is not a regular file, such as `/dev/null` or a pipe, is written to directly.
pub fn write_atomically(
    path: impl AsRef<Path>,
    write: impl FnOnce(&mut File) -> io::Result<()>,
) -> Result<()> {
    let path = path.as_ref();
    replace(path, write).map_err(|cause| file_error("write", path, cause))
}

fn replace(path: &Path, write: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
    // Opening it also refuses a write-protected file, which a rename would replace regardless.
    let permissions = match File::options().write(true).open(path) {
        Ok(mut existing) => match existing.metadata()? {
            metadata if metadata.is_file() => Some(metadata.permissions()),
            _ => return write(&mut existing),
        },
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        Err(error) => return Err(error),
    };
    let target = follow_links(path);
    // `tempfile` would make the file private, and put its temporary name into errors.
    let mut file = tempfile::Builder::new()
        .prefix(".kfuse-")
        .make_in(folder_of(&target), |path| File::create_new(path))?;
    if let Some(permissions) = permissions {
        file.as_file().set_permissions(permissions)?;
    }
    write(file.as_file_mut())?;
    file.persist(target)?;
    Ok(())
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
