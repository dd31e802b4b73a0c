//! The language of kfuse: types, graphs, their text form and their meaning.
//! Knows nothing about OpenCL or files.
//!
//! Use it through the `kfuse` crate, which exports the part that is stable. The modules are open
//! for the compiler's sake, and change with it.
#![forbid(unsafe_code)]

mod array;
pub mod bind;
mod build;
mod dim;
mod dtype;
mod error;
#[cfg(feature = "generate")]
pub mod generate;
pub mod graph;
pub mod interpreter;
pub mod math;
mod name;
pub mod op;
pub mod scalar;
pub mod steps;
mod suggest;
mod tensor;
mod text;
mod validity;
pub mod window;

pub use bind::{Inputs, Outputs};
pub use build::elementwise::ELEMENTWISE;
pub use build::{Axes, Builder, Operand, PadMode, Subscript, Value, keepdims};
pub use dim::{Dim, IntoShape, MAX_ELEMENTS};
pub use dtype::{DType, Element};
pub use error::{Error, ErrorKind, Location, Result};
pub use graph::{Graph, Port};
pub use half::{bf16, f16};
pub use interpreter::interpret;
pub use steps::{Stepped, Steps, interpret_steps};
pub use tensor::{Memory, Tensor, TensorView, byte_count, check_length};
