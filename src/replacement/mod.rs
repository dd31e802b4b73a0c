//! Writes an output file as a whole or not at all. Every file that a user asks for goes through it.
//!
//! The contents go to a draft, which is synced and then renamed. Where a rename would lose something
//! of the old file, such as its other names or its owner, the finished draft is copied into it.

mod draft;
mod identity;

use std::fs::{self, File};
use std::io::{self, Seek};
use std::path::{Path, PathBuf};

use draft::Draft;

/// Linux's own limit.
const MAX_LINKS: usize = 40;

/// A file that is being written. Dropping it leaves its path as it was, unless that is a pipe or a
/// device. It is for kfuse's own command and Python package, and no part of the stable surface.
pub struct Replacement {
    path: PathBuf,
    way: Way,
}

enum Way {
    /// The path is no regular file.
    Direct(File),
    /// The same, for a writer that goes back and forth.
    Spooled { spool: File, sink: File },
    /// The draft is beside the file that the path leads to.
    Beside(Draft),
    /// No draft can be there, so it is in the folder for temporary files.
    Apart(File),
}

impl Replacement {
    /// Fails where opening `path` for writing would.
    pub fn begin(path: &Path) -> io::Result<Replacement> {
        let existing = open_existing(path)?;
        let exists = existing.is_some();
        let way = match existing {
            Some(file) if !file.metadata()?.is_file() => Way::Direct(file),
            _ => match follow_links(path).and_then(|target| Draft::new(target, exists)) {
                Ok(draft) => Way::Beside(draft),
                Err(_) if exists => Way::Apart(tempfile::tempfile()?),
                Err(error) => return Err(error),
            },
        };
        Ok(Replacement { path: std::path::absolute(path)?, way })
    }

    /// As [`begin`](Self::begin), and the file can be read, sought in and mapped even for a pipe.
    pub fn begin_seekable(path: &Path) -> io::Result<Replacement> {
        let Replacement { path, way } = Replacement::begin(path)?;
        let way = match way {
            Way::Direct(sink) => Way::Spooled { spool: tempfile::tempfile()?, sink },
            other => other,
        };
        Ok(Replacement { path, way })
    }

    /// What the contents are written to.
    pub fn file(&mut self) -> &mut File {
        match &mut self.way {
            Way::Direct(file) | Way::Spooled { spool: file, .. } | Way::Apart(file) => file,
            Way::Beside(draft) => draft.file(),
        }
    }

    /// Puts the contents at the path.
    pub fn commit(self) -> io::Result<()> {
        match self.way {
            Way::Direct(_) => Ok(()),
            Way::Spooled { mut spool, mut sink } => copy_all(&mut spool, &mut sink),
            Way::Apart(mut draft) => overwrite(&self.path, &mut draft),
            Way::Beside(mut draft) => {
                let old = open_existing(&self.path)?;
                // This also closes it, since Windows replaces no file that is open.
                let can_stand_in = |old: File| identity::hand_over(&old, draft.file()).is_ok();
                if !old.is_none_or(can_stand_in) {
                    return overwrite(&self.path, draft.file());
                }
                draft.file().sync_all()?;
                let mut contents = draft.file().try_clone()?;
                match draft.rename() {
                    // The file is a mount point, as one that is shared with a container is.
                    Err(error) if error.kind() == io::ErrorKind::ResourceBusy => {
                        overwrite(&self.path, &mut contents)
                    }
                    renamed => renamed,
                }
            }
        }
    }
}

/// Opening also refuses a write-protected file, which a rename would replace regardless.
fn open_existing(path: &Path) -> io::Result<Option<File>> {
    match File::options().write(true).open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        opened => opened.map(Some),
    }
}

fn overwrite(path: &Path, draft: &mut File) -> io::Result<()> {
    let mut file = File::options().write(true).create(true).truncate(false).open(path)?;
    let length = draft.metadata()?.len();
    // A full disk is then met while the old contents are whole.
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{FallocateFlags, fallocate};
        use rustix::io::Errno;
        let reserved = fallocate(&file, FallocateFlags::KEEP_SIZE, 0, length);
        if let Err(full @ (Errno::NOSPC | Errno::DQUOT)) = reserved {
            return Err(full.into());
        }
    }
    copy_all(draft, &mut file)?;
    file.set_len(length)?;
    file.sync_all()
}

fn copy_all(from: &mut File, to: &mut File) -> io::Result<()> {
    from.rewind()?;
    io::copy(from, to).map(drop)
}

/// Unlike `canonicalize`, this also follows a link to a file that is not there yet.
fn follow_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = std::path::absolute(path)?;
    for _ in 0..MAX_LINKS {
        let Ok(target) = fs::read_link(&path) else { break };
        let folder = folder_of(&path).canonicalize()?;
        // Such a link, where `/dev/stdout` leads, stands for an open file and not for its name.
        if folder.starts_with("/proc") {
            return Err(io::ErrorKind::Unsupported.into());
        }
        path = folder.join(target);
    }
    Ok(path)
}

/// `path` is absolute.
fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}
