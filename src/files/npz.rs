//! Named tensors in the `.npz` format: a zip archive of `.npy` files.
//!
//! The `zip` crate reads them. Writing is done here, because that crate takes one member after
//! another, and a stream fills all of them at once.

use std::fs::File;
use std::io::{self, BufReader, Read};

use crc32fast::Hasher;
use kfuse_ir::Tensor;
use zip::read::ZipFile;
use zip::{CompressionMethod, ZipArchive};

use super::header::{self, ALIGNMENT, Header};
use super::layout::{Entry, Piece};
use super::mapped::Mapping;
use super::{malformed, npy};

/// Deflate cannot expand data by more than this.
const MAX_EXPANSION: u64 = 1032;
/// An archive may expand to this many bytes, and to `FREE_EXPANSION` times its own size on top.
const FREE_BYTES: u64 = 4 << 30;
const FREE_EXPANSION: u64 = 100;
/// An archive this large gets 64-bit sizes. Some older readers know only the 32-bit ones.
const ZIP64_FROM: u64 = 1 << 31;

pub struct Members {
    zip: ZipArchive<BufReader<File>>,
    /// Each array's index in the archive.
    indices: Vec<usize>,
}

impl Members {
    /// The archive, and the names of its arrays.
    pub fn open(file: File) -> io::Result<(Members, Vec<String>)> {
        let mut unclaimed = file.metadata()?.len();
        let mut room = FREE_BYTES.saturating_add(unclaimed.saturating_mul(FREE_EXPANSION));
        let mut zip = ZipArchive::new(BufReader::new(file))
            .map_err(|cause| malformed(format!("it is not a complete .npz archive ({cause})")))?;
        let (mut indices, mut names) = (Vec::new(), Vec::new());
        for index in 0..zip.len() {
            let member = zip.by_index_raw(index)?;
            if member.is_dir() {
                continue;
            }
            let name = member.name()?;
            let name = name.strip_suffix(".npy").unwrap_or(&name).to_owned();
            let (size, stored) = (member.size(), member.compressed_size());
            let expansion = if is_stored(&member) { 1 } else { MAX_EXPANSION };
            if stored > unclaimed || size > stored.saturating_mul(expansion) {
                let claim = format!("it claims {size} bytes, more than the archive can hold");
                return Err(malformed(format!("array `{}`: {claim}", name.escape_debug())));
            }
            unclaimed -= stored;
            room = room.checked_sub(size).ok_or_else(|| {
                malformed(format!(
                    "it expands beyond the limit of {} GiB plus {FREE_EXPANSION} times its size; \
                     save it uncompressed, with numpy.savez",
                    FREE_BYTES >> 30
                ))
            })?;
            indices.push(index);
            names.push(name);
        }
        Ok((Members { zip, indices }, names))
    }

    pub fn read(&mut self, position: usize) -> io::Result<Tensor> {
        let mut member = self.zip.by_index(self.indices[position])?;
        let size = member.size();
        let tensor = npy::decode(&Header::read(&mut member)?, &mut member, size)?;
        // The checksum is verified on reaching the end.
        match member.read(&mut [0])? {
            0 => Ok(tensor),
            _ => Err(malformed("it is longer than the archive says")),
        }
    }

    /// The array in place, with its checksum verified, if it can be used so.
    ///
    /// # Safety
    /// `file`, which is this archive, must not change while the result lives.
    pub unsafe fn map(&mut self, position: usize, file: &File) -> io::Result<Option<Mapping>> {
        let mut member = self.zip.by_index(self.indices[position])?;
        let Some(start) = member.data_start().filter(|_| is_stored(&member)) else {
            return Ok(None);
        };
        let (header, raw) = Header::read_with_bytes(&mut member)?;
        npy::check_length(&header, member.size())?;
        if start.saturating_add(member.size()) > file.metadata()?.len() {
            return Err(malformed("it is cut short"));
        }
        // SAFETY: the caller vouches for the file.
        let Some(mapping) = (unsafe { Mapping::new(file, start + header.bytes, &header) }) else {
            return Ok(None);
        };
        let mut checksum = Hasher::new();
        checksum.update(&raw);
        mapping.walk(|_, chunk| checksum.update(chunk));
        match checksum.finalize() == member.crc32() {
            true => Ok(Some(mapping)),
            false => Err(malformed("its checksum is wrong")),
        }
    }
}

fn is_stored(member: &ZipFile<impl Read>) -> bool {
    member.compression() == CompressionMethod::Stored
}

/// An uncompressed archive in which each array's elements are aligned, so that they can be mapped.
pub fn layout(entries: &[Entry]) -> io::Result<Vec<Piece>> {
    // Headers take less than 2 KiB a member, beside its name.
    let most = entries.iter().map(|entry| entry.bytes + 2 * entry.name.len() as u64 + 2048);
    let wide = most.sum::<u64>() >= ZIP64_FROM || entries.len() >= 0xffff;
    // A 32-bit field that is all ones refers to a 64-bit one elsewhere.
    let narrow = |value: u64| (if wide { u64::MAX } else { value }, 4);
    let zip64 = |values: &[u64]| match wide {
        true => [fields(&[(1, 2), (8 * values.len() as u64, 2)]), longs(values)].concat(),
        false => Vec::new(),
    };
    let version = (if wide { 45 } else { 20 }, 2);
    let (mut pieces, mut directory, mut offset) = (Vec::new(), Vec::new(), 0);
    for (position, entry) in entries.iter().enumerate() {
        let name = format!("{}.npy", entry.name).into_bytes();
        if name.len() > 0xffff {
            return Err(malformed(format!("an array's name is {} bytes long", entry.name.len())));
        }
        let header = header::encode(entry.dtype, entry.shape);
        let size = header.len() as u64 + entry.bytes;
        let mut checksum = Hasher::new();
        checksum.update(&header);
        checksum.combine(&Hasher::new_with_initial_len(entry.checksum, entry.bytes));
        // The name is UTF-8, nothing is compressed, and the date is 1 January 1980.
        let mut facts = fields(&[version, (0x800, 2), (0, 2), (0, 2), (0x21, 2)]);
        facts.extend(fields(&[(checksum.finalize().into(), 4), narrow(size), narrow(size)]));
        facts.extend(fields(&[(name.len() as u64, 2)]));

        let mut extra = zip64(&[size, size]);
        let end = offset + (36 + name.len() + extra.len()) as u64;
        let spare = end.next_multiple_of(ALIGNMENT as u64) - end;
        extra.extend(fields(&[(0xd935, 2), (2 + spare, 2), (ALIGNMENT as u64, 2)]));
        extra.resize(extra.len() + spare as usize, 0);
        let length = fields(&[(extra.len() as u64, 2)]);
        let local = [b"PK\x03\x04", &facts[..], &length, &name, &extra, &header].concat();

        let extra = zip64(&[size, size, offset]);
        // No comment, the first disk, and an ordinary file of Unix: `unzip` would recode other names.
        let place = fields(&[(extra.len() as u64, 2), (0, 6), (0o100644 << 16, 4), narrow(offset)]);
        let maker = fields(&[(version.0, 1), (3, 1)]);
        directory.extend([b"PK\x01\x02", &maker[..], &facts, &place, &name, &extra].concat());
        offset += local.len() as u64 + entry.bytes;
        pieces.extend([Piece::Bytes(local), Piece::Elements(position)]);
    }
    let (count, length) = (entries.len() as u64, directory.len() as u64);
    if wide {
        let head = fields(&[(44, 8), version, version, (0, 8)]);
        directory
            .extend([b"PK\x06\x06", &head[..], &longs(&[count, count, length, offset])].concat());
        directory
            .extend([b"PK\x06\x07", &fields(&[(0, 4), (offset + length, 8), (1, 4)])[..]].concat());
    }
    let count = (count.min(0xffff), 2);
    let end = fields(&[(0, 4), count, count, narrow(length), narrow(offset), (0, 2)]);
    directory.extend([b"PK\x05\x06", &end[..]].concat());
    pieces.push(Piece::Bytes(directory));
    Ok(pieces)
}

/// Little-endian numbers, each given with its width in bytes.
fn fields(values: &[(u64, usize)]) -> Vec<u8> {
    values.iter().flat_map(|&(value, width)| value.to_le_bytes().into_iter().take(width)).collect()
}

fn longs(values: &[u64]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}
