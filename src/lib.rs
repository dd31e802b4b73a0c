//! A kernel fusion compiler for OpenCL.

#[cfg(feature = "files")]
pub mod files;
mod runtime;

pub use kfuse_ir::{DType, Element, Error, ErrorKind, Result, Tensor, TensorView};
pub use runtime::{Cache, CacheUsage, Device, DeviceInfo, DeviceKind, DeviceTensor};
