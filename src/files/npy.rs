//! One tensor in the `.npy` format. Elements move in bulk, straight to and from the tensor.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use kfuse_ir::{Error, ErrorKind, Result, Tensor, TensorView};

use super::header::{self, Header};
use super::{file_error, fortran, malformed, write_atomically};

/// Reads a tensor that `numpy.save` or [`write_npy`] wrote.
pub fn read_npy(path: impl AsRef<Path>) -> Result<Tensor> {
    let path = path.as_ref();
    read_file(path).map_err(|cause| file_error("read", path, cause))
}

/// Writes a tensor for `numpy.load`, by way of [`write_atomically`].
pub fn write_npy<'a>(path: impl AsRef<Path>, tensor: impl Into<TensorView<'a>>) -> Result<()> {
    write_atomically(path, |file| encode(file, &tensor.into()))
}

fn read_file(path: &Path) -> io::Result<Tensor> {
    let mut file = File::open(path)?;
    let metadata = file.metadata()?;
    let header = Header::read(&mut file)?;
    if metadata.is_file() {
        return decode(&header, &mut file, metadata.len());
    }
    // A pipe has no length to check the header against until it has been read.
    let mut data = Vec::new();
    file.take(header.data_bytes() + 1).read_to_end(&mut data)?;
    decode(&header, &mut &data[..], header.bytes + data.len() as u64)
}

/// Reads the elements that follow `header`, in a file of `file_bytes` bytes in all.
pub(super) fn decode(
    header: &Header,
    reader: &mut impl Read,
    file_bytes: u64,
) -> io::Result<Tensor> {
    let Header { dtype, shape, .. } = header;
    let (needed, present) = (header.data_bytes(), file_bytes.saturating_sub(header.bytes));
    if needed != present {
        let fault = if present < needed { "it is cut short" } else { "it has data left over" };
        return Err(malformed(format!(
            "{fault}: {dtype}{shape:?} takes {needed} bytes, and {present} follow the header"
        )));
    }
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
    let stored = stored.map_err(io::Error::other)?;
    if !header.fortran_order {
        return Ok(stored);
    }
    let reordered = Tensor::from_bytes_with(*dtype, shape, |bytes| {
        fortran::to_row_major(shape, dtype.bytes(), stored.as_bytes(), bytes);
        Ok(())
    });
    reordered.map_err(io::Error::other)
}

pub(super) fn encode(writer: &mut impl Write, tensor: &TensorView) -> io::Result<()> {
    writer.write_all(&header::encode(tensor.dtype(), tensor.shape())?)?;
    writer.write_all(tensor.as_bytes())
}

fn swap_bytes<const N: usize>(bytes: &mut [u8]) {
    bytes.as_chunks_mut::<N>().0.iter_mut().for_each(|element| element.reverse());
}
