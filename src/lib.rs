//! A kernel fusion compiler for OpenCL.

pub use kfuse_ir::{DType, Element, Error, ErrorKind, Result, Tensor, TensorView};
