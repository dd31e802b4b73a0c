//! Imports ONNX models as kfuse graphs. **Use it through `kfuse::onnx`**, which is what is stable.
//!
//! `read` turns a file into a checked `program`, `sizes` unifies the named dimensions, and `import`
//! makes a graph of the program, with `ops` composing each operator from kfuse's own.
#![forbid(unsafe_code)]

mod call;
mod import;
mod model;
mod node;
mod ops;
mod program;
mod proto;
mod read;
mod shapes;
mod sizes;
mod stop;
mod types;

pub use model::{Model, load};
pub use program::Input;
