//! A temporary file in the folder of the file that it is to become.
//!
//! On Linux's common file systems it has no name, so a killed process leaves nothing.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use tempfile::{NamedTempFile, TempPath};

use super::folder_of;

pub struct Draft {
    file: File,
    name: Option<TempPath>,
    target: PathBuf,
}

impl Draft {
    /// One that is not `private` gets the permissions of any new file.
    #[cfg_attr(not(unix), allow(unused_variables))]
    pub fn new(target: PathBuf, private: bool) -> io::Result<Draft> {
        let mode = if private { 0o600 } else { 0o666 };
        #[cfg(target_os = "linux")]
        if let Some(file) = unnamed::create(folder_of(&target), mode) {
            return Ok(Draft { file, name: None, target });
        }
        let mut options = File::options();
        options.read(true).write(true).create_new(true);
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, mode);
        let (file, name) = beside(&target, |path| options.open(path))?.into_parts();
        Ok(Draft { file, name: Some(name), target })
    }

    pub fn file(&mut self) -> &mut File {
        &mut self.file
    }

    /// Gives it the name of its target.
    pub fn rename(self) -> io::Result<()> {
        let Draft { name, target, .. } = self;
        // A link cannot replace a file, and a rename can.
        #[cfg(target_os = "linux")]
        let name = match name {
            None => Some(beside(&target, |path| unnamed::link(&self.file, path))?.into_temp_path()),
            named => named,
        };
        name.expect("only Linux has drafts with no name").persist(&target)?;
        // The file is in place, whether or not its folder can be opened and synced.
        _ = File::open(folder_of(&target)).and_then(|folder| folder.sync_all());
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
    pub fn create(folder: &Path, mode: u32) -> Option<File> {
        let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
        let file = File::from(open(folder, flags, Mode::from_raw_mode(mode)).ok()?);
        alias(&file).exists().then_some(file)
    }

    pub fn link(file: &File, path: &Path) -> io::Result<()> {
        Ok(linkat(CWD, alias(file), CWD, path, AtFlags::SYMLINK_FOLLOW)?)
    }

    fn alias(file: &File) -> PathBuf {
        format!("/proc/self/fd/{}", file.as_raw_fd()).into()
    }
}
