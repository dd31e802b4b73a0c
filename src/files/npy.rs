//! One tensor in the `.npy` format. Elements move in bulk, straight to and from the tensor.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use kfuse_ir::{Error, ErrorKind, Result, Tensor};

use super::header::{self, Header};
use super::layout::{Entry, Piece};
use super::mapped::{MappedTensor, Mapping};
use super::{file_error, fortran, malformed};

/// Reads a tensor that `numpy.save` or [`write_npy`](super::write_npy) wrote.
pub fn read_npy(path: impl AsRef<Path>) -> Result<Tensor> {
    let path = path.as_ref();
    let read = open(path).and_then(|(file, header)| read_elements(file, &header));
    read.map_err(|cause| file_error("read", path, cause))
}

/// As [`read_npy`], but the elements stay in the file where they can.
///
/// # Safety
/// Nothing may write to the file or shorten it while the result lives. Replacing it by a rename, as
/// this module's functions do, is harmless.
pub unsafe fn map_npy(path: impl AsRef<Path>) -> Result<MappedTensor> {
    let path = path.as_ref();
    let mapped = open(path).and_then(|(file, header)| {
        let metadata = file.metadata()?;
        if metadata.is_file() {
            check_length(&header, metadata.len())?;
            // SAFETY: the caller vouches for the file.
            if let Some(mapping) = unsafe { Mapping::new(&file, header.bytes, &header) } {
                return Ok(mapping.into_mapped());
            }
        }
        read_elements(file, &header).map(MappedTensor::from)
    });
    mapped.map_err(|cause| file_error("read", path, cause))
}

fn open(path: &Path) -> io::Result<(File, Header)> {
    let mut file = File::open(path)?;
    let header = Header::read(&mut file)?;
    Ok((file, header))
}

fn read_elements(mut file: File, header: &Header) -> io::Result<Tensor> {
    let metadata = file.metadata()?;
    if metadata.is_file() {
        return decode(header, &mut file, metadata.len());
    }
    // A pipe has no length to check the header against until it has been read.
    let mut data = Vec::new();
    file.take(header.data_bytes() + 1).read_to_end(&mut data)?;
    decode(header, &mut &data[..], header.bytes + data.len() as u64)
}

/// Fails unless the header and its elements take `file_bytes` bytes in all.
pub(super) fn check_length(header: &Header, file_bytes: u64) -> io::Result<()> {
    let Header { dtype, shape, .. } = header;
    let (needed, present) = (header.data_bytes(), file_bytes.saturating_sub(header.bytes));
    if needed == present {
        return Ok(());
    }
    let fault = if present < needed { "it is cut short" } else { "it has data left over" };
    Err(malformed(format!(
        "{fault}: {dtype}{shape:?} takes {needed} bytes, and {present} follow the header"
    )))
}

/// Reads the elements that follow `header`, in a file of `file_bytes` bytes in all.
pub(super) fn decode(
    header: &Header,
    reader: &mut impl Read,
    file_bytes: u64,
) -> io::Result<Tensor> {
    let Header { dtype, shape, .. } = header;
    check_length(header, file_bytes)?;
    let stored = Tensor::from_bytes_with(*dtype, shape, |bytes| {
        reader.read_exact(bytes).map_err(|cause| Error::new(ErrorKind::File, cause.to_string()))?;
        match (header.swapped, dtype.bytes()) {
            (true, 2) => swap_bytes::<2>(bytes),
            (true, 4) => swap_bytes::<4>(bytes),
            (true, 8) => swap_bytes::<8>(bytes),
            _ => {}
        }
        Ok(())
    });
    let stored = stored.map_err(as_io)?;
    if !header.fortran_order {
        return Ok(stored);
    }
    let reordered = Tensor::from_bytes_with(*dtype, shape, |bytes| {
        fortran::to_row_major(shape, dtype.bytes(), stored.as_bytes(), bytes);
        Ok(())
    });
    reordered.map_err(as_io)
}

pub(super) fn layout(entries: &[Entry]) -> io::Result<Vec<Piece>> {
    match entries {
        [only] => {
            Ok(vec![Piece::Bytes(header::encode(only.dtype, only.shape)), Piece::Elements(0)])
        }
        _ => Err(malformed(format!("an .npy file holds one array, not {}", entries.len()))),
    }
}

fn as_io(error: Error) -> io::Error {
    match error.kind() {
        ErrorKind::OutOfMemory => io::Error::new(io::ErrorKind::OutOfMemory, error),
        _ => io::Error::other(error),
    }
}

fn swap_bytes<const N: usize>(bytes: &mut [u8]) {
    bytes.as_chunks_mut::<N>().0.iter_mut().for_each(|element| element.reverse());
}
