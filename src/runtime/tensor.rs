//! Dense row-major tensors in a device's memory.

use std::fmt;

use kfuse_ir::{DType, Result, Tensor, TensorView, byte_count};

use super::byte_range::{Axes, ByteRange};
use super::{Buffer, Device};

/// A dense row-major tensor that stays on a device. Dropping it frees its memory for reuse.
pub struct DeviceTensor {
    dtype: DType,
    shape: Axes<usize>,
    buffer: Buffer,
    /// In bytes. Only in a host's buffer is it not 0.
    offset: usize,
}

impl Device {
    /// Copies a tensor to the device.
    pub fn upload<'a>(&self, tensor: impl Into<TensorView<'a>>) -> Result<DeviceTensor> {
        let view = tensor.into();
        let tensor = self.tensor(view.dtype(), view.shape())?;
        tensor.buffer.write(view.as_bytes())?;
        Ok(tensor)
    }

    /// A tensor of zeros on the device.
    pub fn zeros(&self, dtype: DType, shape: &[usize]) -> Result<DeviceTensor> {
        let tensor = self.tensor(dtype, shape)?;
        tensor.buffer.fill(0)?;
        Ok(tensor)
    }

    /// A tensor with unspecified contents.
    pub(crate) fn tensor(&self, dtype: DType, shape: &[usize]) -> Result<DeviceTensor> {
        Ok(DeviceTensor::new(dtype, shape, self.allocate(byte_count(dtype, shape)?)?))
    }
}

impl DeviceTensor {
    /// `buffer` holds at least the bytes of the shape.
    pub(crate) fn new(dtype: DType, shape: &[usize], buffer: Buffer) -> DeviceTensor {
        DeviceTensor::at(dtype, shape.into(), buffer, 0)
    }

    pub(super) fn at(dtype: DType, shape: Axes<usize>, buffer: Buffer, offset: usize) -> Self {
        DeviceTensor { dtype, shape, buffer, offset }
    }

    /// Copies the tensor to the host, once the work that computes it is done.
    pub fn to_host(&self) -> Result<Tensor> {
        let tensor = self.copied_to_host()?;
        self.device().report_own().map(|()| tensor)
    }

    /// As [`to_host`](Self::to_host), but with no copy on a device that shares the host's memory.
    /// That memory is reused once the result is dropped.
    pub fn into_host(self) -> Result<Tensor> {
        self.device().finish()?;
        self.device().report_own()?;
        // SAFETY: the work has ended, and nothing else refers to the tensor to enqueue more.
        unsafe { self.into_host_at_rest() }
    }

    /// # Safety
    /// All work that uses it must have ended.
    pub(super) unsafe fn into_host_at_rest(self) -> Result<Tensor> {
        // SAFETY: the caller vouches for it.
        match unsafe { self.buffer.into_host() } {
            Ok(bytes) => Tensor::from_memory(self.dtype, &self.shape, Box::new(bytes)),
            Err(buffer) => DeviceTensor { buffer, ..self }.copied_to_host(),
        }
    }

    fn copied_to_host(&self) -> Result<Tensor> {
        self.device().check_process()?;
        Tensor::from_bytes_with(self.dtype, &self.shape, |bytes| {
            self.buffer.read(self.offset, bytes)
        })
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The device that holds it.
    pub fn device(&self) -> &Device {
        self.buffer.device()
    }

    pub(crate) fn buffer(&self) -> &Buffer {
        &self.buffer
    }

    pub(super) fn byte_range(&self) -> ByteRange<'_> {
        let bytes = byte_count(self.dtype, &self.shape).expect("its bytes were counted before");
        ByteRange::on_device(&self.buffer, self.offset, bytes)
    }
}

impl fmt::Debug for DeviceTensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?} on {:?}", self.dtype, self.shape, self.device())
    }
}
