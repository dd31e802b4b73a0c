//! Dense row-major tensors in host memory.

use std::convert::Infallible;
use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};

use crate::{DType, Element, Error, ErrorKind, Result};

/// From this size a tensor starts at a multiple of `ALIGNMENT`, so that a device can read it where
/// it is as fast as its own buffers.
const ALIGNED_FROM: usize = 4096;
const ALIGNMENT: usize = 128;

/// A dense row-major tensor that owns its elements.
pub struct Tensor {
    dtype: DType,
    shape: Vec<usize>,
    storage: Storage,
    bytes: usize,
}

enum Storage {
    /// Words, so that the bytes are aligned for every element type, and how many are skipped.
    Words(Vec<u64>, usize),
    Foreign(Box<dyn Memory>),
}

/// Memory of another origin that a tensor can own. It stays where it is, and is aligned for every
/// element type.
pub trait Memory: Send + Sync + UnwindSafe + RefUnwindSafe {
    /// Its bytes.
    fn bytes(&self) -> &[u8];
    /// Its bytes, to change.
    fn bytes_mut(&mut self) -> &mut [u8];
}

impl Storage {
    /// Zeroed room for `bytes` bytes, in the words that `allocate` gives.
    fn new<E>(
        bytes: usize,
        allocate: impl FnOnce(usize) -> Result<Vec<u64>, E>,
    ) -> Result<Storage, E> {
        let spare = if bytes < ALIGNED_FROM { 0 } else { ALIGNMENT / 8 };
        let words = allocate(bytes.div_ceil(8) + spare)?;
        let skipped = words.as_ptr().align_offset(ALIGNMENT).min(spare);
        Ok(Storage::Words(words, skipped))
    }
}

impl Clone for Tensor {
    fn clone(&self) -> Tensor {
        let Ok(storage) = Storage::new(self.bytes, |words| Ok::<_, Infallible>(vec![0; words]));
        let mut copy = Tensor { shape: self.shape.clone(), storage, ..*self };
        copy.bytes_mut().copy_from_slice(self.as_bytes());
        copy
    }
}

/// A dense row-major tensor that borrows its elements.
#[derive(Clone)]
pub struct TensorView<'a> {
    dtype: DType,
    shape: Vec<usize>,
    bytes: &'a [u8],
}

/// The bytes of a dense tensor. Fails if they are too many to address.
pub fn byte_count(dtype: DType, shape: &[usize]) -> Result<usize> {
    if shape.contains(&0) {
        return Ok(0);
    }
    let product = (shape.iter()).try_fold(dtype.bytes(), |total, &n| total.checked_mul(n));
    product.ok_or_else(|| Error::input(format!("{dtype}{shape:?} is too large to address")))
}

/// Fails unless a shape holds exactly `length` elements.
pub fn check_length(dtype: DType, shape: &[usize], length: usize) -> Result<()> {
    match byte_count(dtype, shape)? / dtype.bytes() {
        needed if needed == length => Ok(()),
        needed => Err(Error::input(format!(
            "shape {shape:?} holds {needed} elements, but {length} were given"
        ))),
    }
}

impl Tensor {
    /// A copy of `elements` with the given shape.
    pub fn new<T: Element>(shape: &[usize], elements: &[T]) -> Result<Tensor> {
        TensorView::new(shape, elements)?.to_tensor()
    }

    /// A tensor of zeros. Fails where memory is short.
    pub fn zeros(dtype: DType, shape: &[usize]) -> Result<Tensor> {
        let bytes = byte_count(dtype, shape)?;
        let storage = Storage::new(bytes, bytemuck::allocation::try_zeroed_vec).map_err(|()| {
            let message = format!("out of memory: {dtype}{shape:?} needs {bytes} bytes");
            Error::new(ErrorKind::OutOfMemory, message)
        })?;
        let shape = shape.to_vec();
        Ok(Tensor { dtype, shape, storage, bytes })
    }

    /// The tensor whose valid elements `memory` begins with. Not part of kfuse's public surface.
    #[doc(hidden)]
    pub fn from_memory(dtype: DType, shape: &[usize], memory: Box<dyn Memory>) -> Result<Tensor> {
        let bytes = byte_count(dtype, shape)?;
        assert!(bytes <= memory.bytes().len(), "the memory holds the tensor");
        Ok(Tensor { dtype, shape: shape.to_vec(), storage: Storage::Foreign(memory), bytes })
    }

    /// A tensor whose bytes, in the machine's byte order, are written by `fill`.
    /// For `bool`, any byte other than 0 is true.
    pub fn from_bytes_with(
        dtype: DType,
        shape: &[usize],
        fill: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<Tensor> {
        let mut tensor = Tensor::zeros(dtype, shape)?;
        fill(tensor.bytes_mut())?;
        if dtype == DType::Bool {
            tensor.bytes_mut().iter_mut().for_each(|b| *b = u8::from(*b != 0));
        }
        Ok(tensor)
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.bytes / self.dtype.bytes()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.bytes == 0
    }

    /// The elements' bytes, in the machine's byte order.
    pub fn as_bytes(&self) -> &[u8] {
        let all = match &self.storage {
            Storage::Words(words, skipped) => bytemuck::cast_slice(&words[*skipped..]),
            Storage::Foreign(memory) => memory.bytes(),
        };
        &all[..self.bytes]
    }

    /// The elements. Fails if `T` is not their type.
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        self.expect(T::DTYPE)?;
        Ok(bytemuck::checked::cast_slice(self.as_bytes()))
    }

    /// The elements, to change. Fails if `T` is not their type.
    pub fn as_mut_slice<T: Element>(&mut self) -> Result<&mut [T]> {
        self.expect(T::DTYPE)?;
        Ok(bytemuck::checked::cast_slice_mut(self.bytes_mut()))
    }

    /// The address of the first element, which stays the same when the tensor is moved. Whoever
    /// writes a `bool` through it must write 0 or 1.
    pub fn as_mut_ptr(&mut self) -> *mut u8 {
        self.bytes_mut().as_mut_ptr()
    }

    /// Borrows the tensor.
    pub fn view(&self) -> TensorView<'_> {
        TensorView { dtype: self.dtype, shape: self.shape.clone(), bytes: self.as_bytes() }
    }

    pub(crate) fn bytes_mut(&mut self) -> &mut [u8] {
        let all = match &mut self.storage {
            Storage::Words(words, skipped) => bytemuck::cast_slice_mut(&mut words[*skipped..]),
            Storage::Foreign(memory) => memory.bytes_mut(),
        };
        &mut all[..self.bytes]
    }

    fn expect(&self, dtype: DType) -> Result<()> {
        match self.dtype == dtype {
            true => Ok(()),
            false => Err(Error::input(format!("the tensor holds {}, not {dtype}", self.dtype))),
        }
    }
}

impl<'a> TensorView<'a> {
    /// Borrows `elements` as a tensor of the given shape.
    pub fn new<T: Element>(shape: &[usize], elements: &'a [T]) -> Result<TensorView<'a>> {
        check_length(T::DTYPE, shape, elements.len())?;
        let bytes = bytemuck::cast_slice(elements);
        Ok(TensorView { dtype: T::DTYPE, shape: shape.to_vec(), bytes })
    }

    /// Borrows `bytes`, in the machine's byte order and at any alignment, as a tensor.
    /// For `bool`, each byte must be 0 or 1.
    pub fn from_bytes(dtype: DType, shape: &[usize], bytes: &'a [u8]) -> Result<TensorView<'a>> {
        let view = TensorView::from_checked_bytes(dtype, shape, bytes)?;
        if dtype == DType::Bool && bytes.iter().fold(0, |bits, byte| bits | byte) > 1 {
            return Err(Error::input("a bool is stored as a byte that is neither 0 nor 1"));
        }
        Ok(view)
    }

    /// As [`TensorView::from_bytes`], for bytes that are known to be valid. It reads none of them.
    #[doc(hidden)]
    pub fn from_checked_bytes(dtype: DType, shape: &[usize], bytes: &'a [u8]) -> Result<Self> {
        let (needed, given) = (byte_count(dtype, shape)?, bytes.len());
        if needed != given {
            let message = format!("{dtype}{shape:?} takes {needed} bytes, but {given} were given");
            return Err(Error::input(message));
        }
        Ok(TensorView { dtype, shape: shape.to_vec(), bytes })
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The elements' bytes, in the machine's byte order.
    pub fn as_bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// Copies the elements. Fails where memory is short.
    pub fn to_tensor(&self) -> Result<Tensor> {
        let mut tensor = Tensor::zeros(self.dtype, &self.shape)?;
        tensor.bytes_mut().copy_from_slice(self.bytes);
        Ok(tensor)
    }
}

impl<'a> From<&'a Tensor> for TensorView<'a> {
    fn from(tensor: &'a Tensor) -> Self {
        tensor.view()
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.view().fmt(f)
    }
}

impl fmt::Debug for TensorView<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.dtype, self.shape)
    }
}
