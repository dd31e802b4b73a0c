//! The dense tensors that a call writes, on the host or on a device.

use std::fmt;

use kfuse_ir::{DType, Element, Result, Tensor, byte_count};

use super::byte_range::{Axes, ByteRange};
use super::{DeviceTensor, Source};

/// A borrowed dense tensor for a [`Call`](crate::Call) to write.
///
/// A `&mut `[`Tensor`] and a `&mut `[`DeviceTensor`] convert to it.
pub struct Destination<'a>(Kind<'a>);

enum Kind<'a> {
    Host(DType, Axes<usize>, ByteRange<'a>),
    Device(&'a mut DeviceTensor),
}

impl<'a> Destination<'a> {
    /// Borrows `elements` as a tensor of the given shape.
    pub fn new<T: Element>(shape: &[usize], elements: &'a mut [T]) -> Result<Destination<'a>> {
        kfuse_ir::check_length(T::DTYPE, shape, elements.len())?;
        // SAFETY: they are borrowed alone for `'a`, and kernels write only valid elements.
        unsafe { Destination::from_raw(T::DTYPE, elements.as_mut_ptr().cast(), shape) }
    }

    /// The tensor in host memory that starts at `first`.
    ///
    /// # Safety
    /// Its bytes must stay writable for `'a`, and nothing but the call may touch them in that time.
    /// The call's other tensors may overlap them: the call notices.
    pub unsafe fn from_raw(
        dtype: DType,
        first: *mut u8,
        shape: &[usize],
    ) -> Result<Destination<'a>> {
        // SAFETY: the caller vouches for them.
        let byte_range = unsafe { ByteRange::on_host(first, byte_count(dtype, shape)?) };
        Ok(Destination(Kind::Host(dtype, shape.into(), byte_range)))
    }

    /// Its present contents.
    pub(crate) fn source(&self) -> Source<'_> {
        match &self.0 {
            Kind::Host(dtype, shape, byte_range) => Source::dense(*dtype, shape, *byte_range),
            Kind::Device(tensor) => Source::from(&**tensor),
        }
    }

    pub(crate) fn byte_range(&self) -> ByteRange<'_> {
        match &self.0 {
            Kind::Host(.., byte_range) => *byte_range,
            Kind::Device(tensor) => tensor.byte_range(),
        }
    }

    /// Whether nobody can tell if it is given other memory, which saves copying a result into it.
    pub(crate) fn can_move(&self) -> bool {
        matches!(&self.0, Kind::Device(tensor) if tensor.buffer().is_pooled())
    }

    /// Gives one that [can move](Self::can_move) the memory of `result`.
    pub(crate) fn move_to(&mut self, result: DeviceTensor) {
        if let Kind::Device(tensor) = &mut self.0 {
            **tensor = result;
        }
    }
}

impl<'a> From<&'a mut Tensor> for Destination<'a> {
    fn from(tensor: &'a mut Tensor) -> Self {
        let (dtype, shape, bytes) =
            (tensor.dtype(), tensor.shape().into(), tensor.as_bytes().len());
        // SAFETY: it is borrowed alone for `'a`, and kernels write only valid elements.
        Destination(Kind::Host(dtype, shape, unsafe {
            ByteRange::on_host(tensor.as_mut_ptr(), bytes)
        }))
    }
}

impl<'a> From<&'a mut DeviceTensor> for Destination<'a> {
    fn from(tensor: &'a mut DeviceTensor) -> Self {
        Destination(Kind::Device(tensor))
    }
}

impl fmt::Debug for Destination<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.source().fmt(f)
    }
}
