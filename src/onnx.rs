//! Imports ONNX models as graphs. `docs/onnx.md` lists the operators and the limits.
//!
//! ```no_run
//! use kfuse::TensorView;
//! let program = kfuse::compile(&kfuse::onnx::load("model.onnx")?)?;
//! let out = program.run([("input.1", TensorView::new(&[1, 2], &[3.0f32, 4.0])?)])?;
//! # Ok::<(), kfuse::Error>(())
//! ```
//!
//! Inputs, outputs and named dimensions keep the model's names. Where a graph depends on the data
//! of a call, as when an input holds the shape of a `Reshape`, use [`Model::graph_for`].

pub use kfuse_onnx::{Input, Model, load};
