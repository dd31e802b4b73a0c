//! Has PoCL compile each kernel once. No OpenCL.
//!
//! Asked for a binary, PoCL compiles each kernel for groups of any size. At a launch it compiles the
//! kernel again for that launch's size, unless the program has no bitcode to compile from. So kfuse
//! runs programs from binaries whose bitcode PoCL cannot find.

use std::hash::{BuildHasher, RandomState};
use std::ops::Range;

const MAGIC: &[u8] = b"poclbin\0";
/// The header's format, and those that have been tried: PoCL 3.1 has the first, and 7.1 the last.
const VERSION: usize = 16;
const VERSIONS: std::ops::RangeInclusive<u8> = 9..=11;
/// The name of the folder in PoCL's cache that the files are unpacked to.
const FOLDER: Range<usize> = 36..76;
/// The first file's name after its length, which comes within so many bytes.
const BITCODE: &[u8] = b"\x0b\0\0\0/program.bc";
const HEADER_BYTES: usize = 128;

fn header(binary: &[u8]) -> Option<&[u8]> {
    let header = binary.get(..HEADER_BYTES)?;
    (header.starts_with(MAGIC) && VERSIONS.contains(&header[VERSION])).then_some(header)
}

/// Renames the bitcode, and the folder, which has the bitcode already. Returns whether it did.
pub fn hide_bitcode(binary: &mut [u8]) -> bool {
    let find = |header: &[u8]| header.windows(BITCODE.len()).position(|name| name == BITCODE);
    let Some(name) = header(binary).and_then(find) else { return false };
    binary[name + BITCODE.len() - 1] = b'_';
    name_folder(binary, blake3::hash(binary));
    true
}

/// Gives such a binary a folder that no other program has.
pub fn unshare(binary: &mut [u8]) {
    if folder(binary).is_some() {
        let random = RandomState::new().hash_one(std::process::id());
        name_folder(binary, blake3::hash(&random.to_le_bytes()));
    }
}

fn name_folder(binary: &mut [u8], hash: blake3::Hash) {
    // PoCL's own folders have no lower-case letters.
    binary[FOLDER].copy_from_slice(&format!("kf/{hash}").as_bytes()[..FOLDER.len()]);
}

/// The folder of a binary that [`hide_bitcode`] has changed.
pub fn folder(binary: &[u8]) -> Option<&str> {
    str::from_utf8(&header(binary)?[FOLDER]).ok().filter(|name| name.starts_with("kf/"))
}
