//! `cache`: shows or clears the user's cache of built kernels.

use kfuse::{Cache, Error, ErrorKind, Result};

use crate::console::{bytes, count, print};

/// Prints the folder, and what it holds or what was removed from it.
pub fn cache(clear: bool) -> Result<()> {
    let cache = Cache::user().ok_or_else(|| {
        Error::new(ErrorKind::File, "there is no home folder for a cache; set KFUSE_CACHE_DIR")
    })?;
    let (verb, usage) = if clear { ("removed ", cache.clear()?) } else { ("", cache.usage()?) };
    let entries = count(usage.entries, "entry", "entries");
    print(&format!("{}: {verb}{entries}, {}", cache.dir().display(), bytes(usage.bytes)))
}
