//! Whether a driver has room for its files. No OpenCL.
//!
//! PoCL compiles through files in its cache. If a write fails, it aborts or reports a fault in the
//! source, so the room is tried beforehand.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{env, fs};

use super::driver::Fault;
use super::pocl_binary;

/// Covers a preprocessed source with PoCL's headers, which is the largest file of a small build.
const BUILD_BYTES: usize = 2 << 20;
/// What a build writes for each byte of its source.
const BYTES_PER_SOURCE_BYTE: usize = 32;
/// Covers the folders and the partly filled blocks of an unpacked binary.
const UNPACKING_BYTES: usize = 64 << 10;
/// The most that a binary is taken to hold beside its files.
const HEADER_BYTES: u64 = 4 << 10;

/// Whether PoCL's cache is turned off, so that it deletes a program's folder with the program.
pub static POCL_DELETES: LazyLock<bool> = LazyLock::new(|| {
    env::var_os("POCL_KERNEL_CACHE")
        .is_some_and(|value| !value.as_encoded_bytes().starts_with(b"1"))
});

/// PoCL reads its variables once.
static POCL_FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let in_home = |name, caches| variable(name).map(|home| home.join(caches));
    variable("POCL_CACHE_DIR").unwrap_or_else(|| {
        if cfg!(windows) {
            return variable("LOCALAPPDATA").unwrap_or_else(env::temp_dir).join("pocl");
        }
        let caches = variable("XDG_CACHE_HOME").or_else(|| in_home("HOME", ".cache"));
        caches.unwrap_or_else(|| "/tmp".into()).join(if *POCL_DELETES {
            "pocl/uncached"
        } else {
            "pocl/kcache"
        })
    })
});

/// Fixes PoCL's folder. Call it when PoCL does, as the devices are listed.
pub fn locate() {
    LazyLock::force(&POCL_DELETES);
    LazyLock::force(&POCL_FOLDER);
}

/// The room that compiling a source of this length takes.
pub fn to_compile(source_bytes: usize) -> usize {
    BUILD_BYTES + BYTES_PER_SOURCE_BYTE * source_bytes
}

/// Fails unless PoCL can write this much.
pub fn require_for_pocl(bytes: usize) -> Result<(), Fault> {
    require(&POCL_FOLDER, bytes, "the driver's cache", "POCL_CACHE_DIR")
}

/// Fails unless PoCL can unpack this binary, or has done so before.
pub fn require_to_load(binary: &[u8]) -> Result<(), Fault> {
    require_for_pocl(UNPACKING_BYTES + 2 * binary.len())
        .or_else(|fault| if is_unpacked(binary) { Ok(()) } else { Err(fault) })
}

/// Fails unless the temporary folder, through which other drivers compile, takes this much.
pub fn require_temporary(bytes: usize) -> Result<(), Fault> {
    let variable = if cfg!(windows) { "TMP" } else { "TMPDIR" };
    require(&env::temp_dir(), bytes, "the temporary folder", variable)
}

fn require(folder: &Path, bytes: usize, role: &str, variable: &str) -> Result<(), Fault> {
    try_writing(folder, bytes as u64).map_err(|cause| {
        use io::ErrorKind::{QuotaExceeded, StorageFull};
        let (state, advice) = match cause.kind() {
            StorageFull | QuotaExceeded => ("is on a full disk", "free some space, or "),
            _ => ("cannot be written", ""),
        };
        Fault::Disk(format!(
            "{role}, {}, {state}: {cause}. The driver needs {} KiB there; {advice}set {variable} \
            to another folder",
            folder.display(),
            bytes.div_ceil(1024),
        ))
    })
}

/// Only a write meets quotas, permissions and a lack of inodes alike.
fn try_writing(folder: &Path, bytes: u64) -> io::Result<()> {
    // Passing this limit would raise a signal.
    #[cfg(unix)]
    {
        let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
        // SAFETY: it writes only the structure that it is given.
        unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
        if limit.rlim_cur < bytes as libc::rlim_t {
            return Err(io::Error::from_raw_os_error(libc::EFBIG));
        }
    }
    fs::create_dir_all(folder)?;
    let mut file = io::BufWriter::with_capacity(256 << 10, tempfile::tempfile_in(folder)?);
    io::copy(&mut io::repeat(0).take(bytes), &mut file)?;
    io::Write::flush(&mut file)
}

/// Where PoCL unpacks a binary.
pub fn folder_of(binary: &[u8]) -> Option<PathBuf> {
    pocl_binary::folder(binary).map(|name| POCL_FOLDER.join(name))
}

/// Whether PoCL's cache has the program's folder, with all of the binary's bytes in it.
fn is_unpacked(binary: &[u8]) -> bool {
    folder_of(binary)
        .and_then(|folder| bytes_under(&folder).ok())
        .is_some_and(|bytes| bytes + HEADER_BYTES >= binary.len() as u64)
}

fn bytes_under(path: &Path) -> io::Result<u64> {
    if path.is_dir() {
        fs::read_dir(path)?.map(|entry| bytes_under(&entry?.path())).sum()
    } else {
        Ok(path.metadata()?.len())
    }
}
