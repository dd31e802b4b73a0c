//! Built kernels, and small records about a device, on disk. No OpenCL.
//!
//! An entry is one file, `KEY.kfbin`: a BLAKE3 checksum of the key and the payload, then the
//! payload. It appears by rename, so processes share a folder without locks. Whatever is wrong with
//! an entry makes it a miss, since a driver may crash on a damaged binary. The probe's verdict on a
//! device is a file of the same form, `KEY.kfprobe`, which does not count as an entry.

#[cfg(feature = "testing")]
mod testing;

use std::env;
use std::fs::{self, DirBuilder, File, Metadata};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use etcetera::BaseStrategy;
use kfuse_ir::{Error, ErrorKind, Result};

use super::{DeviceInfo, environment};

/// Part of every key: change it when the layout of an entry changes, or what a key covers.
const FORMAT: &str = "kfuse cache format 2";
const ENTRY_SUFFIX: &str = ".kfbin";
const VERDICT_SUFFIX: &str = ".kfprobe";
const PARTIAL_SUFFIX: &str = ".kfpart";
const MAX_BYTES: u64 = 256 << 20;
/// A partial file this old was left by a process that died.
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);

/// A folder of built kernels, which spares later processes the build.
///
/// It holds at most 256 MiB, dropping the entries that were used longest ago. Any number of
/// processes may share it. One that is damaged or cannot be written only costs time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cache {
    dir: PathBuf,
    max_bytes: u64,
}

/// How much a [`Cache`] holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CacheUsage {
    /// The number of entries.
    pub entries: usize,
    /// Their total size.
    pub bytes: u64,
}

/// The name of a file, and its suffix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Key(blake3::Hash, &'static str);

impl Key {
    pub(super) fn new(parts: &[&str]) -> Key {
        let mut hasher = blake3::Hasher::new_derive_key(FORMAT);
        for part in parts {
            // The length keeps "ab", "c" apart from "a", "bc".
            hasher.update(&(part.len() as u64).to_le_bytes()).update(part.as_bytes());
        }
        Key(hasher.finalize(), ENTRY_SUFFIX)
    }

    /// The key of something that holds for one device, its driver and that driver's variables.
    pub(super) fn for_device(device: &DeviceInfo, parts: &[&str]) -> Key {
        // Virtual machines give one name to processors with different instruction sets.
        let width = device.vector_width.to_string();
        let variables = environment::fingerprint(&device.platform);
        Key::new(&[&device.identity()[..], &[&width, &variables], parts].concat())
    }

    /// An entry's key as text, which [`parse`](Key::parse) reads.
    pub(crate) fn text(&self) -> String {
        self.0.to_string()
    }

    pub(crate) fn parse(text: &str) -> Option<Key> {
        Some(Key(blake3::Hash::from_hex(text).ok()?, ENTRY_SUFFIX))
    }

    /// The same key, for a verdict.
    pub(super) fn verdict(self) -> Key {
        Key(self.0, VERDICT_SUFFIX)
    }

    fn checksum(&self, payload: &[u8]) -> blake3::Hash {
        blake3::keyed_hash(self.0.as_bytes(), payload)
    }
}

/// A file in the folder that the cache wrote.
struct OwnFile {
    path: PathBuf,
    bytes: u64,
    used: SystemTime,
    suffix: &'static str,
}

impl Cache {
    /// The cache in `dir`, which is created when it is first written to.
    pub fn at(dir: impl Into<PathBuf>) -> Cache {
        Cache { dir: dir.into(), max_bytes: MAX_BYTES }
    }

    /// The user's cache: `KFUSE_CACHE_DIR`, or else `kfuse` in the platform's folder for caches
    /// (on Linux, `$XDG_CACHE_HOME` or `~/.cache`). `None` for a user with no home.
    pub fn user() -> Option<Cache> {
        if let Some(dir) = env::var_os("KFUSE_CACHE_DIR").filter(|dir| !dir.is_empty()) {
            return Some(Cache::at(dir));
        }
        let folders = etcetera::base_strategy::choose_native_strategy().ok()?;
        Some(Cache::at(folders.cache_dir().join("kfuse")))
    }

    /// The folder.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// What it holds now.
    pub fn usage(&self) -> Result<CacheUsage> {
        Ok(usage_of(&self.own_files().map_err(|cause| self.error("read", cause))?))
    }

    /// Removes every entry, and returns what they came to. Devices are then tested again. Other
    /// files in the folder stay, and so do other users' entries.
    pub fn clear(&self) -> Result<CacheUsage> {
        let files = self.own_files().map_err(|cause| self.error("read", cause))?;
        for file in &files {
            remove(&file.path).map_err(|cause| self.error("clear", cause))?;
        }
        Ok(usage_of(&files))
    }

    /// The text that was stored under `key` for this device and driver, if it is there and intact.
    pub(crate) fn load_record(&self, device: &DeviceInfo, key: &str) -> Option<String> {
        String::from_utf8(self.load(&Key::for_device(device, &[key]))?).ok()
    }

    /// Stores a small text for this device and driver. It is an entry like any other.
    pub(crate) fn store_record(&self, device: &DeviceInfo, key: &str, text: &str) -> Result<()> {
        let key = Key::for_device(device, &[key]);
        self.store(&key, text.as_bytes()).map_err(|cause| self.error("write to", cause))
    }

    /// The payload that was stored under `key`, if it is there and intact.
    pub(super) fn load(&self, key: &Key) -> Option<Vec<u8>> {
        let mut options = File::options();
        // Opening a pipe of that name would wait for ever.
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::custom_flags(&mut options, libc::O_NONBLOCK);
        let mut file = options.read(true).open(self.path(key)).ok()?;
        let metadata = file.metadata().ok().filter(Metadata::is_file)?;
        if metadata.len() > self.max_bytes || !is_own(&metadata) || !is_private(&metadata) {
            return None;
        }
        let (mut checksum, mut payload) = ([0; blake3::OUT_LEN], Vec::new());
        file.read_exact(&mut checksum).ok()?;
        file.read_to_end(&mut payload).ok()?;
        // Marks it as used, for eviction. A read-only cache still serves.
        let _ = cfg_select! {
            // There it takes the right to write.
            windows => File::options().write(true).open(self.path(key)),
            _ => io::Result::Ok(file),
        }
        .and_then(|file| file.set_modified(SystemTime::now()));
        (key.checksum(&payload) == checksum).then_some(payload)
    }

    /// Stores `payload` under `key`, replacing what was there.
    pub(super) fn store(&self, key: &Key, payload: &[u8]) -> io::Result<()> {
        if (blake3::OUT_LEN + payload.len()) as u64 > self.max_bytes {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let mut folder = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
        folder.recursive(true).create(&self.dir)?;
        let mut file = tempfile::Builder::new()
            .prefix(&format!("{}.", key.0))
            .suffix(PARTIAL_SUFFIX)
            .tempfile_in(&self.dir)?;
        // There is no need to sync: the checksum catches what a power cut leaves.
        file.write_all(key.checksum(payload).as_bytes())?;
        file.write_all(payload)?;
        file.persist(self.path(key))?;
        self.evict();
        Ok(())
    }

    pub(super) fn path(&self, key: &Key) -> PathBuf {
        self.dir.join(format!("{}{}", key.0, key.1))
    }

    /// A file that cannot be removed stays, and others go in its place.
    fn evict(&self) {
        let mut files = self.own_files().unwrap_or_default();
        files.sort_by_key(|file| file.used);
        let mut bytes = usage_of(&files).bytes;
        for file in files {
            if file.suffix == PARTIAL_SUFFIX {
                if file.used.elapsed().is_ok_and(|age| age > ABANDONED_AFTER) {
                    let _ = remove(&file.path);
                }
            } else if file.suffix == ENTRY_SUFFIX
                && bytes > self.max_bytes
                && remove(&file.path).is_ok()
            {
                bytes -= file.bytes;
            }
        }
    }

    fn own_files(&self) -> io::Result<Vec<OwnFile>> {
        let listing = match fs::read_dir(&self.dir) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            listing => listing?,
        };
        listing.filter_map(|entry| entry.map(own_file).transpose()).collect()
    }

    fn error(&self, action: &str, cause: io::Error) -> Error {
        let message = format!("cannot {action} the cache in {}: {cause}", self.dir.display());
        Error::new(ErrorKind::File, message)
    }
}

/// `None` for another program's or another user's file, and for one that has gone since it was listed.
fn own_file(entry: fs::DirEntry) -> Option<OwnFile> {
    let name = entry.file_name();
    let (key, rest) = name.to_str()?.split_at_checked(2 * blake3::OUT_LEN)?;
    blake3::Hash::from_hex(key).ok()?;
    let suffix = match rest.ends_with(PARTIAL_SUFFIX) {
        true => PARTIAL_SUFFIX,
        false => [ENTRY_SUFFIX, VERDICT_SUFFIX].into_iter().find(|&suffix| rest == suffix)?,
    };
    let metadata = entry.metadata().ok().filter(|found| found.is_file() && is_own(found))?;
    let used = metadata.modified().ok()?;
    Some(OwnFile { path: entry.path(), bytes: metadata.len(), used, suffix })
}

fn usage_of(files: &[OwnFile]) -> CacheUsage {
    let entries = files.iter().filter(|file| file.suffix == ENTRY_SUFFIX);
    CacheUsage { entries: entries.clone().count(), bytes: entries.map(|file| file.bytes).sum() }
}

/// Another process may have removed it first.
fn remove(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result,
    }
}

/// Elsewhere, the user's folder for caches is private by its access list.
fn is_own(metadata: &Metadata) -> bool {
    cfg_select! {
        // SAFETY: `geteuid` takes nothing and cannot fail.
        unix => std::os::unix::fs::MetadataExt::uid(metadata) == unsafe { libc::geteuid() },
        _ => metadata.is_file(),
    }
}

/// An entry is machine code that this process will run, so nobody else may have written it.
fn is_private(metadata: &Metadata) -> bool {
    cfg_select! {
        unix => std::os::unix::fs::MetadataExt::mode(metadata) & 0o022 == 0,
        _ => metadata.is_file(),
    }
}

#[cfg(test)]
mod tests;
