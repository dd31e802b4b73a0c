//! A tensor whose elements stay in their file.

use std::fmt;
use std::fs::File;
use std::ops::Range;

use kfuse_ir::{DType, Result, Tensor, TensorView};
use memmap2::{Mmap, MmapOptions};

use super::header::Header;

/// A smaller tensor is read: that is as fast, and a process may have only so many mappings.
const LEAST_BYTES: u64 = 64 << 10;
/// How much of a file is in memory at a time while all of it is gone through.
const CHUNK_BYTES: usize = 4 << 20;

/// A tensor that is read from its file as it is used.
///
/// One that is small, compressed, in Fortran order or in the other byte order is in memory instead,
/// as is one that is made from a [`Tensor`].
pub struct MappedTensor(Elements);

enum Elements {
    Mapped(Mapping),
    Owned(Tensor),
}

/// Valid elements in a file.
pub(super) struct Mapping {
    dtype: DType,
    shape: Vec<usize>,
    map: Mmap,
}

impl MappedTensor {
    /// Borrows the elements.
    pub fn view(&self) -> TensorView<'_> {
        match &self.0 {
            Elements::Owned(tensor) => tensor.view(),
            Elements::Mapped(Mapping { dtype, shape, map }) => {
                TensorView::from_checked_bytes(*dtype, shape, map).expect("the map has that length")
            }
        }
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        match &self.0 {
            Elements::Owned(tensor) => tensor.dtype(),
            Elements::Mapped(mapping) => mapping.dtype,
        }
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        match &self.0 {
            Elements::Owned(tensor) => tensor.shape(),
            Elements::Mapped(mapping) => &mapping.shape,
        }
    }

    /// Whether the elements are in the file, and not in memory.
    pub fn is_mapped(&self) -> bool {
        matches!(self.0, Elements::Mapped(_))
    }

    /// Says that these positions on an axis will not be read soon, so that they need not count as
    /// this process's memory. They stay readable.
    pub fn release(&self, axis: usize, positions: Range<usize>) {
        let Elements::Mapped(mapping) = &self.0 else { return };
        let Some(&length) = mapping.shape.get(axis) else { return };
        let step = mapping.shape[axis + 1..].iter().product::<usize>() * mapping.dtype.bytes();
        let [start, end] = [positions.start, positions.end].map(|at| at.min(length) * step);
        // One span from the first run to the last: what lies between is cheap to map again.
        mapping.release(start..mapping.map.len() - length * step + end);
    }

    /// The elements in memory. The file's pages are let go of as they are copied.
    pub fn into_tensor(self) -> Result<Tensor> {
        match self.0 {
            Elements::Owned(tensor) => Ok(tensor),
            Elements::Mapped(mapping) => {
                Tensor::from_bytes_with(mapping.dtype, &mapping.shape, |bytes| {
                    mapping.walk(|at, chunk| bytes[at..][..chunk.len()].copy_from_slice(chunk));
                    Ok(())
                })
            }
        }
    }
}

impl Mapping {
    /// The elements that start at `offset`, if they can be used as they are. The file holds them all.
    ///
    /// # Safety
    /// The file must not change while the result lives.
    pub(super) unsafe fn new(file: &File, offset: u64, header: &Header) -> Option<Mapping> {
        let Header { dtype, shape, .. } = header;
        let transposed = header.fortran_order && shape.iter().filter(|&&n| n > 1).count() > 1;
        if header.swapped || transposed || header.data_bytes() < LEAST_BYTES {
            return None;
        }
        let length = usize::try_from(header.data_bytes()).ok()?;
        // SAFETY: the caller vouches for the file.
        let map = unsafe { MmapOptions::new().offset(offset).len(length).map(file) }.ok()?;
        // What is read from the disk then lands in huge pages, which cost a tenth as much to map.
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::HugePage);
        let mapping = Mapping { dtype: *dtype, shape: shape.clone(), map };
        let mut bits = 0;
        if *dtype == DType::Bool {
            mapping.walk(|_, chunk| bits = chunk.iter().fold(bits, |bits, byte| bits | byte));
        }
        (bits <= 1).then_some(mapping)
    }

    /// Calls `visit` with the offset and the bytes of each chunk in turn.
    pub(super) fn walk(&self, mut visit: impl FnMut(usize, &[u8])) {
        for (at, chunk) in (0..).step_by(CHUNK_BYTES).zip(self.map.chunks(CHUNK_BYTES)) {
            visit(at, chunk);
            self.release(at..at + chunk.len());
        }
    }

    #[cfg_attr(not(unix), allow(unused_variables))]
    fn release(&self, bytes: Range<usize>) {
        #[cfg(unix)]
        if !bytes.is_empty() {
            let advice = memmap2::UncheckedAdvice::DontNeed;
            // SAFETY: the mapping is shared and read-only, so a page that is read again comes from
            // the file with the same bytes. If the advice is refused, the pages only stay.
            _ = unsafe { self.map.unchecked_advise_range(advice, bytes.start, bytes.len()) };
        }
    }

    pub(super) fn into_mapped(self) -> MappedTensor {
        MappedTensor(Elements::Mapped(self))
    }
}

impl From<Tensor> for MappedTensor {
    fn from(tensor: Tensor) -> MappedTensor {
        MappedTensor(Elements::Owned(tensor))
    }
}

impl<'a> From<&'a MappedTensor> for TensorView<'a> {
    fn from(tensor: &'a MappedTensor) -> TensorView<'a> {
        tensor.view()
    }
}

impl fmt::Debug for MappedTensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.dtype(), self.shape())
    }
}
