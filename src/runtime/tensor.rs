//! Dense row-major tensors in a device's memory.

use std::fmt;

use kfuse_ir::{DType, Error, ErrorKind, Result, Tensor, TensorView};

use super::{Buffer, Device};

/// A dense row-major tensor that stays on a device. Dropping it frees its memory for reuse.
pub struct DeviceTensor {
    dtype: DType,
    shape: Vec<usize>,
    buffer: Buffer,
}

impl Device {
    /// Copies a tensor to the device.
    pub fn upload<'a>(&self, tensor: impl Into<TensorView<'a>>) -> Result<DeviceTensor> {
        let view = tensor.into();
        let tensor = self.tensor(view.dtype(), view.shape())?;
        self.write(&tensor.buffer, view.as_bytes())?;
        Ok(tensor)
    }

    /// A tensor with unspecified contents.
    pub(crate) fn tensor(&self, dtype: DType, shape: &[usize]) -> Result<DeviceTensor> {
        let bytes = match shape.contains(&0) {
            true => Some(0),
            false => shape.iter().try_fold(dtype.bytes(), |bytes, &n| bytes.checked_mul(n)),
        };
        let bytes = bytes.ok_or_else(|| {
            Error::new(ErrorKind::InvalidInput, format!("{dtype}{shape:?} is too large to address"))
        })?;
        Ok(DeviceTensor { dtype, shape: shape.to_vec(), buffer: self.allocate(bytes)? })
    }
}

impl DeviceTensor {
    /// `buffer` holds at least the bytes of the shape.
    pub(crate) fn new(dtype: DType, shape: Vec<usize>, buffer: Buffer) -> DeviceTensor {
        DeviceTensor { dtype, shape, buffer }
    }

    /// Copies the tensor to the host, once the work that computes it is done.
    pub fn to_host(&self) -> Result<Tensor> {
        Tensor::from_bytes_with(self.dtype, &self.shape, |bytes| {
            self.device().read(&self.buffer, bytes)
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
}

impl fmt::Debug for DeviceTensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?} on {:?}", self.dtype, self.shape, self.device())
    }
}
