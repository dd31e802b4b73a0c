//! A kernel fusion compiler for OpenCL. It fuses a graph of elementwise operations, views,
//! reductions, scans and matrix products into few kernels, and **fusion never changes the
//! answer**: compiled results equal those of [`interpret`] bit for bit.
//!
//! ```
//! use kfuse::{Builder, DType, TensorView, keepdims};
//! let g = Builder::new();
//! let x = g.input("x", DType::F32, ("n", 2));
//! let e = (x - x.max(keepdims(-1))).exp();
//! g.output("y", e / e.sum(keepdims(-1)));
//! let program = kfuse::compile(&g.finish()?)?;
//! let out = program.run([("x", TensorView::new(&[1, 2], &[3.0f32, 3.0])?)])?;
//! assert_eq!(out["y"].as_slice::<f32>()?, [0.5, 0.5]);
//! # Ok::<(), kfuse::Error>(())
//! ```
//!
//! - Make a [`Graph`] with a [`Builder`], or read one with [`Graph::parse`].
//! - [`compile`] it, or use [`Program::new`] to choose the [`Device`] and the [`Options`].
//! - [`Program::run`] takes slices; [`Program::run_on_device`] takes [`DeviceTensor`]s.
//! - A [`Call`] also takes strided windows and destinations, updates state in place, enqueues
//!   without waiting, and runs [`Steps`]. [`Device::from_raw`] puts it on a host's own queue.
//! - A [`Plan`] gives the OpenCL C and an [`Explanation`], with no device or driver.
//!
//! The library prints nothing. Its Cargo features, all on by default, are `cli` (the `kfuse`
//! command), `files` (`.npy`, `.npz` and safetensors), `onnx`, and `loader` (opens OpenCL at run
//! time; turn it off in a host that links OpenCL itself).
//!
//! What these pages show keeps working in later releases. Hidden items, the `testing` feature and
//! the crates `kfuse-ir` and `kfuse-onnx` are kfuse's own, and may change.

mod emit;
mod explain;
#[cfg(feature = "files")]
pub mod files;
mod flow;
mod fuse;
mod index;
mod kernel;
mod knobs;
mod machine;
#[cfg(feature = "onnx")]
pub mod onnx;
mod options;
mod plan;
mod program;
mod region;
mod replacement;
mod runtime;
mod schedule;
mod stage;
pub mod stream;

pub use explain::{Explanation, Profile};
pub use kfuse_ir::{
    Axes, Beyond, Bins, Builder, Combine, ConvOptions, DType, Dim, Element, Error, ErrorKind,
    Graph, Inputs, IntoShape, Location, Operand, Outputs, PadMode, PoolOptions, Port,
    QuantileMethod, QuantileOptions, Result, Side, Stepped, Steps, Subscript, Tensor, TensorView,
    Unique, Value, bf16, f16, interpret, interpret_steps, keepdims,
};
pub use options::{BuildProgress, Options, Target};
pub use plan::Plan;
pub use program::{Call, Enqueued, Program, Trial, Tuning, compile};
pub use runtime::{
    Cache, CacheUsage, Destination, Device, DeviceInfo, DeviceKind, DeviceTensor, Event, Interrupt,
    Source,
};

// The command shares these with the library. They are not part of the public surface.
#[cfg(feature = "cli")]
#[doc(hidden)]
pub use explain::words;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub use program::timing;
// And the Python package these.
#[doc(hidden)]
pub use program::Wait;
#[doc(hidden)]
pub use replacement::Replacement;
#[cfg(feature = "loader")]
#[doc(hidden)]
pub use runtime::set_fallback_driver;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
