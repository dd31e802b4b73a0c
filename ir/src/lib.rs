//! The language of kfuse: types, graphs, their text form and their meaning.
//! Knows nothing about OpenCL or files.
#![forbid(unsafe_code)]

mod dtype;
mod error;
pub mod math;
mod tensor;

pub use dtype::{DType, Element};
pub use error::{Error, ErrorKind, Location, Result};
pub use half::{bf16, f16};
pub use tensor::{Tensor, TensorView};
