//! Compiled graphs, and calls of them.

use std::sync::atomic::{AtomicBool, Ordering};

use kfuse::{Call, Outputs, Wait};
use pyo3::prelude::*;

use crate::array::{Array, Results, results};
use crate::device::{DeviceTensor, open, options, warn_of};
use crate::error::released;
use crate::graph::Graph;
use crate::ticket::Ticket;

#[pyclass(frozen, module = "kfuse._core")]
pub struct Program {
    program: kfuse::Program,
    /// Whether the caller chose its device.
    is_placed: bool,
}

#[derive(FromPyObject)]
enum Input {
    Host(Array),
    Device(Py<DeviceTensor>),
}

/// A call's inputs, its sizes, and the places for some of its outputs.
#[derive(FromPyObject)]
pub struct Arguments(Vec<(String, Input)>, Vec<(String, usize)>, Vec<(String, Array)>);

impl Program {
    /// The default device depends on the graph, so an array that is on another follows it there.
    pub fn fetch(&self, py: Python<'_>, Arguments(inputs, ..): &mut Arguments) -> PyResult<()> {
        for (_, input) in inputs {
            let Input::Device(tensor) = input else { continue };
            let (held, device) = (&tensor.get().0, self.program.device());
            if !self.is_placed && held.device().info().index != device.info().index {
                let copy = released(py, || device.upload(&held.to_host()?))?;
                *tensor = Py::new(py, DeviceTensor(copy))?;
            }
        }
        Ok(())
    }

    pub fn call<'a>(
        &'a self,
        Arguments(inputs, sizes, outs): &'a Arguments,
        allows: &'a (dyn Fn(Wait) -> bool + Sync),
    ) -> kfuse::Result<Call<'a>> {
        let mut call = self.program.call().gate(allows);
        for (name, input) in inputs {
            call = match input {
                Input::Host(array) => call.input(name, array.source()?),
                Input::Device(tensor) => call.input(name, &tensor.get().0),
            };
        }
        for (name, out) in outs {
            call = call.output(name, out.destination()?);
        }
        Ok(sizes.iter().fold(call, |call, (name, n)| call.size(name, *n)))
    }
}

/// Outputs that stay on the device, as Python gets them.
pub fn held(py: Python<'_>, outputs: Outputs<kfuse::DeviceTensor>) -> PyResult<Results> {
    let held = |(name, x)| Ok((name, Py::new(py, DeviceTensor(x))?.into_any()));
    outputs.into_iter().map(held).collect()
}

#[pymethods]
impl Program {
    #[new]
    fn new(
        py: Python<'_>,
        graph: &Graph,
        device: Option<&str>,
        target: Option<&str>,
    ) -> PyResult<Program> {
        let opened = released(py, || open(device, &graph.0))?;
        let program = py.detach(|| kfuse::Program::lazy(&graph.0, &opened, &options(target)));
        Ok(Program { program, is_placed: device.is_some() })
    }

    /// Warns of its device's flaws. That waits for the device's test, which a first build has run.
    fn warn(&self, py: Python<'_>, selector: Option<&str>) -> PyResult<()> {
        warn_of(py, self.program.device(), selector)
    }

    #[getter]
    fn builds(&self, py: Python<'_>) -> usize {
        py.detach(|| self.program.builds())
    }

    /// Builds for each size's first to last value, until the ticket is cancelled.
    fn build(
        &self,
        py: Python<'_>,
        ranges: Vec<(String, usize, usize)>,
        ticket: &Ticket,
    ) -> PyResult<()> {
        let ranges: Vec<_> =
            ranges.iter().map(|(name, first, last)| (&**name, *first..=*last)).collect();
        released(py, || self.program.build_while(&ranges, || ticket.allows(Wait::Build)))
    }

    /// The outputs that `outs` has no place for. Without a ticket, it does only a call that will be
    /// brief, and otherwise returns `None`.
    fn run(
        &self,
        py: Python<'_>,
        inputs: Vec<(String, Input)>,
        sizes: Vec<(String, usize)>,
        outs: Vec<(String, Array)>,
        on_device: bool,
        ticket: Option<&Ticket>,
    ) -> PyResult<Option<Results>> {
        let mut arguments = Arguments(inputs, sizes, outs);
        self.fetch(py, &mut arguments)?;
        let is_lengthy = AtomicBool::new(false);
        let allows = |wait| match ticket {
            Some(ticket) => ticket.allows(wait),
            None => {
                is_lengthy.store(wait != Wait::BriefKernels, Ordering::Relaxed);
                wait == Wait::BriefKernels
            }
        };
        let call = || {
            let call = self.call(&arguments, &allows)?;
            kfuse::Result::Ok(ticket.iter().fold(call, |call, ticket| call.interrupt(&ticket.1)))
        };
        let outputs = match on_device {
            false => released(py, || call()?.run()).and_then(|outputs| results(py, outputs)),
            true => released(py, || call()?.submit()).and_then(|outputs| held(py, outputs)),
        };
        if is_lengthy.into_inner() { Ok(None) } else { outputs.map(Some) }
    }
}
