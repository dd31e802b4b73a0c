//! The language of kfuse: types, graphs, their text form and their meaning.
//! Knows nothing about OpenCL or files.
//!
//! **Use it through the `kfuse` crate.** Only what that exports and documents is stable. The hidden
//! modules and items here are open for the compiler's sake, and may change in any release.
#![deny(unsafe_code)]

mod array;
#[doc(hidden)]
pub mod bind;
mod build;
mod dim;
mod dtype;
#[doc(hidden)]
pub mod equation;
mod error;
mod fault;
#[doc(hidden)]
pub mod float_mode;
#[cfg(feature = "generate")]
#[doc(hidden)]
pub mod generate;
#[doc(hidden)]
pub mod graph;
#[doc(hidden)]
pub mod interpreter;
#[doc(hidden)]
pub mod limits;
#[doc(hidden)]
pub mod loops;
#[doc(hidden)]
pub mod math;
mod name;
#[doc(hidden)]
pub mod op;
#[doc(hidden)]
pub mod phases;
#[doc(hidden)]
pub mod scalar;
mod shape;
#[doc(hidden)]
pub mod slice;
#[doc(hidden)]
pub mod steps;
#[doc(hidden)]
pub mod strided;
mod suggest;
mod tensor;
mod text;
mod validity;

pub use build::{
    Axes, Beyond, Bins, Builder, ConvOptions, Operand, PadMode, PoolOptions, QuantileMethod,
    QuantileOptions, Subscript, Unique, Value, keepdims,
};
pub use dim::Dim;
pub use dtype::{DType, Element};
pub use error::{Error, ErrorKind, Location, Result};
pub use half::{bf16, f16};
pub use shape::IntoShape;
pub use tensor::{Tensor, TensorView};
#[doc(inline)]
pub use {
    bind::{Inputs, Outputs},
    graph::{Graph, Port},
    interpreter::interpret,
    op::{Combine, Side},
    steps::{Stepped, Steps, interpret_steps},
};
#[doc(hidden)]
pub use {
    build::{Literal, OperandForm, elementwise::ELEMENTWISE},
    fault::Fault,
    limits::MAX_ELEMENTS,
    shape::{broadcast_shapes, checked_product, infer_length, position},
    suggest::did_you_mean,
    tensor::{Memory, byte_count, check_length},
    text::Item,
};
