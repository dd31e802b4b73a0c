//! Chooses the loops whose trips the host makes, and plans their steps.

use std::sync::Arc;

use kfuse_ir::bind::Sizes;
use kfuse_ir::graph::{Body, NodeId};
use kfuse_ir::phases::{HostLoop, Stride};
use kfuse_ir::{Error, ErrorKind, Graph, Result};

use super::classes::TYPICAL_FOUND;
use super::{Classes, Plan};
use crate::index::Bounds;
use crate::machine::Machine;
use crate::schedule::{fits_a_kernel, host_stride};

/// The plan of a loop's step in one of its trips.
pub(crate) struct PlannedLoop {
    pub name: String,
    /// The number of the phase that it follows.
    pub phase: usize,
    pub step: Arc<Plan>,
}

/// The loops of a graph that no single kernel runs at these sizes, nor at any others of their class.
pub(crate) fn hosted(sizes: &Sizes, machine: &Machine) -> Vec<(NodeId, Stride)> {
    let graph = sizes.graph();
    if Body::of(graph).loops().next().is_none() {
        return Vec::new();
    }
    let given = Bounds::new(graph.sizes(), &Classes::of_values(graph, sizes), &[]);
    let bounds =
        graph.found_sizes().fold(given, |all, size| all.with_found(size, TYPICAL_FOUND as i64));
    let each = Body::of(graph).loops().map(|(id, inner)| {
        Some((id, host_stride(inner, &bounds, machine, buffers(graph, machine))?))
    });
    each.flatten().collect()
}

/// The buffers that a loop's kernel may take, however its tensors lie. Each may have an offset, and
/// each axis of an input a stride.
fn buffers(graph: &Graph, machine: &Machine) -> usize {
    let sizes = graph.sizes().len() + graph.found_sizes().len();
    machine.arguments.saturating_sub(sizes + STRIDES + 2) / 2
}

/// The room that is left for the strides of inputs.
const STRIDES: usize = 8;

/// Fails if the strides of a call have left a loop too few buffers.
pub(super) fn check_fit(graph: &Graph, buffers: usize) -> Result<()> {
    let body = Body::of(graph);
    body.loops().find(|(_, inner)| !fits_a_kernel(inner, buffers)).map_or(Ok(()), |(id, _)| {
        let message = format!(
            "{} has too many tensors for a kernel that also takes the strides of inputs; pass dense ones",
            body.describe(id)
        );
        Err(Error::new(ErrorKind::Unsupported, message))
    })
}

impl Plan {
    /// Adds the plan that `step` makes of each loop, given its number and the sizes of a trip.
    pub(crate) fn with_loops(
        mut self,
        mut step: impl FnMut(usize, &HostLoop, Sizes) -> Result<Plan>,
    ) -> Result<Plan> {
        let Some(phased) = &self.phased else { return Ok(self) };
        let each = phased
            .phases
            .iter()
            .enumerate()
            .flat_map(|(phase, own)| own.loops.iter().map(move |own| (phase, own)));
        for (number, (phase, own)) in each.enumerate() {
            let trips = own.inner.trips(&phased.sizes);
            if trips > 0 {
                let plan = step(number, own, own.sizes(&phased.sizes, trips / 2))?;
                self.source += &format!("\n#if KF_LOOP == {}\n{}#endif\n", number + 1, plan.source);
                self.loops.push(PlannedLoop { name: own.name.clone(), phase, step: plan.into() });
            }
        }
        Ok(self)
    }

    /// Fails if [`launch_json`](Self::launch_json) cannot state it. That is so if the host makes the
    /// trips of one of its loops, or if a loop has a found size.
    pub fn check_launch_plan(&self) -> Result<()> {
        let Some(phased) = &self.phased else { return Ok(()) };
        let whole = Body::of(phased.sizes.graph());
        let has_found =
            whole.loops().any(|(id, _)| !whole.size_sources(whole.nodes[id].op.dims()).is_empty());
        if has_found || phased.phases.iter().any(|phase| !phase.loops.is_empty()) {
            let message = "a launch plan cannot state a loop that has a found size, or whose trips the host \
                makes; plan the loop's body as a graph of its own";
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        Ok(())
    }
}
