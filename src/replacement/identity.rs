//! What a file has besides its contents: its names, its owner, and who may use it.

use std::fs::File;
use std::io;

/// Gives `new` all that `old` has. Fails if a rename of `new` over `old` would still lose something.
pub fn hand_over(old: &File, new: &File) -> io::Result<()> {
    let facts = old.metadata()?;
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        if facts.nlink() > 1 || !facts.is_file() {
            return Err(io::ErrorKind::Unsupported.into());
        }
        let own = new.metadata()?;
        if (own.uid(), own.gid()) != (facts.uid(), facts.gid()) {
            fchown(new, Some(facts.uid()), Some(facts.gid()))?;
        }
    }
    #[cfg(target_os = "linux")]
    extended::copy(old, new)?;
    new.set_permissions(facts.permissions())
}

/// Extended attributes, which hold access control lists too.
#[cfg(target_os = "linux")]
mod extended {
    use std::collections::BTreeMap;
    use std::fs::File;

    use rustix::fs::{XattrFlags, fgetxattr, flistxattr, fremovexattr, fsetxattr};
    use rustix::io::{Errno, Result};

    /// Linux's limit for a value, and for the list of names.
    const MAX_BYTES: usize = 64 << 10;

    pub fn copy(old: &File, new: &File) -> Result<()> {
        let (wanted, present) = (read(old)?, read(new)?);
        // A new file inherits its folder's list, which may let more users in.
        for name in present.keys().filter(|&name| !wanted.contains_key(name)) {
            fremovexattr(new, &name[..])?;
        }
        let mut lacking = wanted.iter().filter(|&(name, value)| present.get(name) != Some(value));
        lacking.try_for_each(|(name, value)| fsetxattr(new, &name[..], value, XattrFlags::empty()))
    }

    fn read(file: &File) -> Result<BTreeMap<Vec<u8>, Vec<u8>>> {
        let (mut names, mut value) = (vec![0; MAX_BYTES], vec![0; MAX_BYTES]);
        let length = match flistxattr(file, &mut names[..]) {
            Err(Errno::NOTSUP) => 0,
            listed => listed?,
        };
        let names = names[..length].split(|&byte| byte == 0).filter(|name| !name.is_empty());
        let entry = |name: &[u8]| {
            let length = fgetxattr(file, name, &mut value[..])?;
            Ok((name.to_vec(), value[..length].to_vec()))
        };
        names.map(entry).collect()
    }
}
