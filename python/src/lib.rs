//! `kfuse._core`: the Rust library as Python's private module, one class for one type.
//! `kfuse/_core.pyi` declares it. The GIL is released around whatever builds, runs or copies.

mod array;
mod builder;
mod constant;
mod device;
mod dim;
mod error;
mod float_mode;
mod graph;
mod loops;
mod model;
mod program;
mod replacement;
mod split;
mod steps;
mod stream;
mod ticket;

#[pyo3::pymodule]
mod _core {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        array::overlaps,
        builder::{Operand, build, clip_slice, einsum_destinations, infer},
        constant::Constant,
        device::{DeviceTensor, devices, empty_cache, set_fallback_driver, synchronize, upload},
        dim::Dim,
        float_mode::in_default_mode,
        graph::{Graph, Plan},
        model::Model,
        program::Program,
        replacement::Replacement,
        steps::Steps,
        stream::Stream,
        ticket::Ticket,
    };

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        module.add("__version__", env!("CARGO_PKG_VERSION"))
    }
}
