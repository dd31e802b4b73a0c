//! Readies the file that results go to, before the work that would fill it.

use std::io;
use std::path::{self, Path};

use kfuse::files::write_atomically;
use kfuse::{Error, ErrorKind, Result};

/// Fails as writing `path` would, and changes nothing.
pub fn check_writable(path: &Path) -> Result<()> {
    if path.to_string_lossy().ends_with(path::is_separator) {
        let message = format!("cannot write {}: it names a folder", path.display());
        return Err(Error::new(ErrorKind::File, message));
    }
    // Opening a pipe and closing it again would end its reader's input.
    if path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir()) {
        return Ok(());
    }
    // A write that fails leaves no trace, so one is begun and made to fail.
    let mut begun = false;
    let abandoned = write_atomically(path, |_| {
        begun = true;
        Err(io::ErrorKind::Other.into())
    });
    if begun { Ok(()) } else { abandoned }
}

/// If `path` is a pipe, has the process end without a word when its reader goes, as `cat` does.
#[cfg_attr(not(unix), allow(unused_variables))]
pub fn end_with_reader_of(path: &Path) {
    #[cfg(unix)]
    #[allow(unsafe_code)]
    if path
        .metadata()
        .is_ok_and(|found| std::os::unix::fs::FileTypeExt::is_fifo(&found.file_type()))
    {
        // SAFETY: the default action runs no code of ours.
        unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
    }
}
