//! Named tensors in the `.npz` format: a zip archive of `.npy` files.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};
use std::path::Path;

use kfuse_ir::{Result, Tensor, TensorView};
use zip::read::ZipFile;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::header::Header;
use super::{file_error, malformed, npy, write_atomically};

/// Deflate cannot expand data by more than this.
const MAX_EXPANSION: u64 = 1032;
/// Members this large get 64-bit sizes. Some older readers know only the 32-bit ones.
const ZIP64_FROM: usize = 1 << 31;

/// Reads the tensors, in order, that `numpy.savez`, `numpy.savez_compressed` or [`write_npz`] wrote.
pub fn read_npz(path: impl AsRef<Path>) -> Result<Vec<(String, Tensor)>> {
    let path = path.as_ref();
    read_archive(path).map_err(|cause| file_error("read", path, cause))
}

/// Writes named tensors for `numpy.load`, uncompressed, by way of [`write_atomically`].
pub fn write_npz<'a>(
    path: impl AsRef<Path>,
    tensors: impl IntoIterator<Item = (&'a str, TensorView<'a>)>,
) -> Result<()> {
    write_atomically(path, |file| {
        let can_seek = file.metadata()?.is_file();
        let mut output = DeferErrors { file, position: 0, end: 0, result: Ok(()) };
        let written = match can_seek {
            true => write_members(ZipWriter::new(&mut output), tensors),
            false => write_members(ZipWriter::new_stream(&mut output), tensors),
        };
        output.result.and(written)
    })
}

fn read_archive(path: &Path) -> io::Result<Vec<(String, Tensor)>> {
    let file = File::open(path)?;
    let mut unclaimed = file.metadata()?.len();
    let mut archive = ZipArchive::new(BufReader::new(file))
        .map_err(|cause| malformed(format!("it is not a complete .npz archive ({cause})")))?;
    let mut tensors = Vec::new();
    for index in 0..archive.len() {
        let mut member = archive.by_index(index)?;
        if member.is_dir() {
            continue;
        }
        let name = member.name()?;
        let name = name.strip_suffix(".npy").unwrap_or(&name).to_owned();
        let tensor = read_member(&mut member, &mut unclaimed)
            .map_err(|cause| malformed(format!("array `{name}`: {cause}")))?;
        tensors.push((name, tensor));
    }
    Ok(tensors)
}

/// `unclaimed` is the part of the archive's size that earlier members have not accounted for.
fn read_member(member: &mut ZipFile<impl Read>, unclaimed: &mut u64) -> io::Result<Tensor> {
    let (size, stored) = (member.size(), member.compressed_size());
    let expansion =
        if member.compression() == CompressionMethod::Stored { 1 } else { MAX_EXPANSION };
    if stored > *unclaimed || size > stored.saturating_mul(expansion) {
        return Err(malformed(format!("it claims {size} bytes, more than the archive can hold")));
    }
    *unclaimed -= stored;
    let tensor = npy::decode(&Header::read(member)?, member, size)?;
    // The checksum is verified on reaching the end.
    match member.read(&mut [0])? {
        0 => Ok(tensor),
        _ => Err(malformed("it is longer than the archive says")),
    }
}

fn write_members<'a>(
    mut archive: ZipWriter<impl Write + Seek>,
    tensors: impl IntoIterator<Item = (&'a str, TensorView<'a>)>,
) -> io::Result<()> {
    let mut names = HashSet::new();
    for (name, tensor) in tensors {
        if !names.insert(name) {
            return Err(malformed(format!("two arrays are named `{name}`")));
        }
        let options = SimpleFileOptions::default()
            .compression_method(CompressionMethod::Stored)
            .large_file(tensor.as_bytes().len() >= ZIP64_FROM);
        archive.start_file(format!("{name}.npy"), options)?;
        npy::encode(&mut archive, &tensor)?;
    }
    archive.finish()?;
    Ok(())
}

/// Keeps the first error and ignores all output after it. A `ZipWriter` that meets one itself
/// tries again when dropped, and prints to stderr.
struct DeferErrors<'a> {
    file: &'a mut File,
    position: u64,
    end: u64,
    result: io::Result<()>,
}

impl Write for DeferErrors<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.result.is_ok() {
            self.result = self.file.write_all(bytes);
        }
        self.position += bytes.len() as u64;
        self.end = self.end.max(self.position);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Seek for DeferErrors<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.position = match to {
            SeekFrom::Start(position) => position,
            SeekFrom::Current(offset) => self.position.saturating_add_signed(offset),
            SeekFrom::End(offset) => self.end.saturating_add_signed(offset),
        };
        if self.result.is_ok() {
            self.result = self.file.seek(SeekFrom::Start(self.position)).map(drop);
        }
        Ok(self.position)
    }
}
