//! Makes the trips of a loop from the host, each as a call that replaces the state.

use kfuse_ir::bind::Sizes;
use kfuse_ir::limits::MAX_FOUND;
use kfuse_ir::phases::HostLoop;
use kfuse_ir::{Error, ErrorKind, Result};

use super::Program;
use super::call::Gate;
use crate::runtime::{DeviceTensor, Source};

/// A GPU is given at most so many trips between two waits, so that an interrupt is soon noticed.
const AHEAD: i64 = 64;

impl Program {
    /// Runs a loop of which this is the step. `begins` is its first condition, if it has one.
    pub(super) fn repeat(
        &self,
        (own, sizes): (&HostLoop, &Sizes),
        (state, others): (&mut [DeviceTensor], &[Source]),
        begins: Option<DeviceTensor>,
        gate: Gate,
    ) -> Result<()> {
        let (graph, trips, mut goes_on) = (&self.graph, own.inner.trips(sizes), begins);
        if trips > MAX_FOUND && graph.sizes().iter().any(|size| own.inner.has_index(size)) {
            let message = format!("{} has {trips} trips, and the limit is 2^31 - 1", own.name);
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        let replaced = own.replaced();
        for trip in 0..trips {
            if let Some(truth) = goes_on.take()
                && truth.into_host()?.as_bytes() == [0]
            {
                break;
            }
            let mut call = self.call().with_gate(Gate { may_spoil: true, ..gate });
            let (fixed, changed) = state.split_at_mut(state.len() - replaced.len());
            for (&(input, output), tensor) in replaced.iter().zip(changed) {
                call = call.replace(
                    graph.inputs()[input].name(),
                    graph.outputs()[output].name(),
                    tensor,
                );
            }
            let ports =
                graph.inputs()[..fixed.len()].iter().chain(&graph.inputs()[own.state.len()..]);
            for (port, source) in
                ports.zip(fixed.iter().map(Source::from).chain(others.iter().cloned()))
            {
                call = call.input(port.name(), source);
            }
            for (size, value) in own.sizes(sizes, trip).named() {
                call = call.size(size, value as usize);
            }
            goes_on = call.submit()?.into_iter().next().map(|output| output.1);
            if (trip + 1) % AHEAD == 0 {
                self.device.finish()?;
            }
        }
        Ok(())
    }

    /// Builds what the trips of a loop need, of which this is the step. An axis can be empty only near an end.
    pub(super) fn build_trips(&self, own: &HostLoop, sizes: &Sizes) -> Result<()> {
        let trips = own.inner.trips(sizes).min(MAX_FOUND);
        let mut each = [0, trips / 2, trips - 1].into_iter().filter(|_| trips > 0);
        each.try_for_each(|trip| self.build_for(&own.sizes(sizes, trip)))
    }
}
