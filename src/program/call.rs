//! The public face of one call: its tensors by name, and the ways to run it.

use std::mem::take;
use std::time::Duration;

use kfuse_ir::bind::{Sizes, Typed, arrange, missing_inputs, no_such};
use kfuse_ir::{Error, Inputs, Outputs, Result};

use super::job::{BindMode, Job, Parts};
use super::workspace::{Moved, Workspace, recycle};
use super::{Program, invalid};
use crate::plan::SizedCode;
use crate::runtime::{
    Destination, DeviceKind, DeviceTensor, Event, Interrupt, Source, Staging, interrupted, lock,
};

/// One call of a [`Program`], as its tensors are named. They may be on the host or on the device,
/// in any mix. A mistake is reported when the call is run, before anything is launched.
///
/// ```
/// use kfuse::{Destination, Graph, Source};
/// let graph = Graph::parse("input x: f32[n]\ninput total: f32[]\noutput y = 2 * x\n\
///                           output new_total = total + sum(x)")?;
/// let program = kfuse::compile(&graph)?;
/// let (x, mut y, mut total) = ([1.0f32, 2.0, 3.0, 4.0], [0.0f32; 2], [10.0f32]);
/// program
///     .call()
///     .input("x", Source::new(&[4], &x)?.window(1, &[2], &[2])?)
///     .output("y", Destination::new(&[2], &mut y)?)
///     .replace("total", "new_total", Destination::new(&[], &mut total)?)
///     .run()?;
/// assert_eq!((y, total), ([4.0, 8.0], [16.0]));
/// # Ok::<(), kfuse::Error>(())
/// ```
///
/// A repeated call that gives every output a destination allocates nothing, if no tensor has more
/// than six axes and the graph has no found size or loop. A call that fails for an index out of range leaves its destinations as they were.
/// After a lack of memory or a driver's failure, they hold unspecified elements.
#[must_use = "a call does nothing until it is run"]
pub struct Call<'a> {
    pub(super) program: &'a Program,
    inputs: Vec<Input<'a>>,
    outputs: Vec<Option<Destination<'a>>>,
    workspace: Workspace,
    error: Option<Error>,
    gate: Gate<'a>,
}

/// What a call is about to wait for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wait {
    /// Planning, and perhaps the driver's compiler.
    Build,
    /// Kernels that will soon be done.
    BriefKernels,
    /// Kernels with so much work that they may take a second or longer.
    LongKernels,
}

/// Says what a call may wait for, and what it must.
#[derive(Clone, Copy, Default)]
pub(super) struct Gate<'a> {
    pub allows: Option<&'a (dyn Fn(Wait) -> bool + Sync)>,
    pub interrupt: Option<&'a Interrupt>,
    /// Whether a provisional plan will not do.
    pub needs_final: bool,
    /// Whether nobody will look at the destinations if the call fails.
    pub may_spoil: bool,
}

impl Gate<'_> {
    pub fn pass(self, wait: Wait) -> Result<()> {
        match self.allows.is_none_or(|allows| allows(wait)) {
            _ if self.interrupt.is_some_and(Interrupt::is_set) => Err(interrupted()),
            true => Ok(()),
            false => Err(invalid("the call was given up".to_owned())),
        }
    }
}

pub(super) enum Input<'a> {
    Missing,
    Given(Source<'a>),
    /// It is in the destination of this output.
    Replaced(usize),
}

/// A call that is on the device's queue.
#[derive(Debug)]
#[non_exhaustive]
pub struct Enqueued {
    /// The outputs that were given no destination. Later calls may use them at once.
    pub outputs: Outputs<DeviceTensor>,
    /// Happens when every output is complete.
    pub event: Event,
}

impl<'a> Call<'a> {
    pub(super) fn new(program: &'a Program) -> Call<'a> {
        let error = program.device.check_process().err();
        let spare = if error.is_none() { lock(&program.workspaces).pop() } else { None };
        let mut workspace = spare.unwrap_or_default();
        let (mut inputs, mut outputs) = (take(&mut workspace.inputs), take(&mut workspace.outputs));
        inputs.resize_with(program.graph.inputs().len(), || Input::Missing);
        outputs.resize_with(program.graph.outputs().len(), || None);
        Call { program, inputs, outputs, workspace, error, gate: Gate::default() }
    }

    /// Gives an input.
    pub fn input(self, name: &str, source: impl Into<Source<'a>>) -> Self {
        self.attempt(|call| {
            let source = source.into();
            let position = call.vacant_input(name, &source)?;
            call.inputs[position] = Input::Given(source);
            Ok(())
        })
    }

    /// Gives several inputs, and their sizes.
    pub fn inputs<'s: 'a, T: Into<Source<'s>>>(self, inputs: Inputs<T>) -> Self {
        let (tensors, sizes) = inputs.into_parts();
        let call = tensors.into_iter().fold(self, |call, (name, x)| call.input(&name, x.into()));
        sizes.into_iter().fold(call, |call, (name, value)| call.size(&name, value))
    }

    /// Sets a named size that no input's shape gives.
    pub fn size(self, name: &str, value: usize) -> Self {
        self.attempt(|call| {
            let position = Sizes::position(&call.program.graph, name)?;
            call.workspace.sizes.push((position, value));
            Ok(())
        })
    }

    /// Has an output written into `destination`, and so left out of the results.
    ///
    /// Where unsafe code makes that exactly the memory of an input, it [replaces](Self::replace)
    /// the input. Any other overlap with another tensor of the call is an error.
    pub fn output(self, name: &str, destination: impl Into<Destination<'a>>) -> Self {
        self.attempt(|call| call.set_output(name, destination.into()).map(drop))
    }

    /// Reads `input` from `state`, and leaves `output` there.
    ///
    /// The kernels work in place where that provably changes no result. Otherwise the output is
    /// computed in a second buffer.
    pub fn replace(self, input: &str, output: &str, state: impl Into<Destination<'a>>) -> Self {
        self.attempt(|call| {
            let state = state.into();
            let position = call.vacant_input(input, &state.source())?;
            call.inputs[position] = Input::Replaced(call.set_output(output, state)?);
            Ok(())
        })
    }

    /// Runs it and waits. Gives the outputs that have no destination, in host memory.
    pub fn run(self) -> Result<Outputs> {
        self.with_job(|mut job, moved| {
            complete(&mut job, Job::launch)?;
            job.results(Staging::take_to_host, moved)
        })
    }

    /// Runs it and waits. Gives the outputs that have no destination, on the device.
    pub fn run_on_device(self) -> Result<Outputs<DeviceTensor>> {
        self.with_job(|mut job, moved| {
            complete(&mut job, Job::launch)?;
            job.results(Staging::take, moved)
        })
    }

    /// As [`enqueue`](Self::enqueue) where that hides nothing but the time: on a GPU, with all tensors
    /// on the device and no index to check. Any other call waits, as
    /// [`run_on_device`](Self::run_on_device) does.
    pub fn submit(self) -> Result<Outputs<DeviceTensor>> {
        self.with_last_phase(|parts, moved| {
            let is_apart =
                parts.program.device.info().kind != DeviceKind::Cpu && parts.is_on_device();
            let mut job = Job::new(parts, |_, _| Ok(()))?;
            if is_apart && !job.can_fault() {
                job.program.device.report_own()?;
                job.bind(BindMode { steps: false, undoable: false })?;
                job.detach()?;
            } else {
                complete(&mut job, Job::launch)?;
            }
            job.results(Staging::take, moved)
        })
    }

    /// Puts it on the device's queue, to start once the events `after` have happened, and does not
    /// wait. Every tensor must be on the device, and may be dropped at once.
    ///
    /// An index out of range is reported by the next wait: [`Device::wait`](crate::Device::wait), or
    /// on this thread a copy to the host or a call that waits. The destinations then hold unspecified
    /// elements.
    ///
    /// If the graph has [found sizes](crate::Graph::found_sizes), it does wait until the device has
    /// found them, and so for the events `after`. It waits likewise for a loop whose trips the host makes.
    pub fn enqueue(self, after: &[&Event]) -> Result<Enqueued> {
        self.with_parts(|parts, moved| {
            parts.check_on_device()?;
            let mut after = after;
            if parts.split()?.is_some() {
                parts.program.device.hold_until(take(&mut after))?;
            }
            last_phase(parts, |parts| {
                let mut job = Job::new(parts, |_, _| Ok(()))?;
                job.program.device.hold_until(after)?;
                job.bind(BindMode { steps: false, undoable: false })?;
                let event = job.detach()?;
                Ok(Enqueued { outputs: job.results(Staging::take, moved)?, event })
            })
        })
    }

    /// Asks `allows` before each wait. If it refuses, the call fails and has changed nothing.
    #[doc(hidden)]
    pub fn gate(self, allows: &'a (dyn Fn(Wait) -> bool + Sync)) -> Self {
        Call { gate: Gate { allows: Some(allows), ..self.gate }, ..self }
    }

    /// Lets another thread stop it, as a loop that does not end needs.
    pub fn interrupt(self, interrupt: &'a Interrupt) -> Self {
        Call { gate: Gate { interrupt: Some(interrupt), ..self.gate }, ..self }
    }

    pub(super) fn with_gate(self, gate: Gate<'a>) -> Self {
        Call { gate, ..self }
    }

    /// Has it wait for the final plan of its class.
    pub(super) fn with_final_plan(self) -> Self {
        Call { gate: Gate { needs_final: true, ..self.gate }, ..self }
    }

    /// Runs it one launch at a time, and gives the time of each by the device's clock.
    pub(super) fn time_launches(self) -> Result<Vec<Duration>> {
        self.with_final_plan().with_job(|mut job, moved| {
            let times = complete(&mut job, Job::time)?;
            job.results(Staging::take, moved).map(|_| times)
        })
    }

    /// Builds it, and gives the code that it would run.
    pub(super) fn code(self) -> Result<SizedCode> {
        self.with_final_plan()
            .with_job(|job, _| Ok(job.prepared.variant.at(job.prepared.sizes.clone())))
    }

    fn with_job<T>(self, work: impl FnOnce(Job, &mut Moved) -> Result<T>) -> Result<T> {
        self.with_last_phase(|parts, moved| work(Job::new(parts, |_, _| Ok(()))?, moved))
    }

    fn with_last_phase<T>(self, work: impl FnOnce(Parts, &mut Moved) -> Result<T>) -> Result<T> {
        self.with_parts(|parts, moved| last_phase(parts, |parts| work(parts, moved)))
    }

    /// Does `work` if the tensors are all there and fit together, and gives the workspace back to
    /// the program.
    pub(super) fn with_parts<T>(
        self,
        work: impl FnOnce(Parts, &mut Moved) -> Result<T>,
    ) -> Result<T> {
        let Call { program, inputs, mut outputs, mut workspace, error, gate } = self;
        error.map_or(Ok(()), Err)?;
        missing_inputs(&program.graph, inputs.iter().map(|input| matches!(input, Input::Missing)))?;
        let Workspace { sizes, lists, moved, .. } = &mut workspace;
        let mut sources: Vec<Source> = take(&mut lists.sources);
        sources.extend(inputs.iter().filter_map(|input| match input {
            Input::Missing => None,
            Input::Given(source) => Some(source.clone()),
            Input::Replaced(output) => outputs[*output].as_ref().map(Destination::source),
        }));
        let mut parts = Parts { program, sources, destinations: &outputs, sizes, lists, gate };
        parts.check_access()?;
        parts.find_replaced()?;
        let result = work(parts, moved)?;
        for (output, result) in moved.drain(..) {
            if let Some(destination) = &mut outputs[output] {
                destination.move_to(result);
            }
        }
        program.device.end_call();
        sizes.clear();
        (workspace.inputs, workspace.outputs) = (recycle(inputs), recycle(outputs));
        lock(&program.workspaces).push(workspace);
        Ok(result)
    }

    /// Makes a change unless an earlier one failed, and keeps its error.
    fn attempt(mut self, change: impl FnOnce(&mut Self) -> Result<()>) -> Self {
        if self.error.is_none() {
            self.error = change(&mut self).err();
        }
        self
    }

    /// The position of an input that has not been given, and that `source` has the type of.
    fn vacant_input(&self, name: &str, source: &Source) -> Result<usize> {
        let graph = &self.program.graph;
        match self.program.positions[0].get(name) {
            Some(&position) if graph.inputs()[position].dtype() == source.signature().0 => {
                match self.inputs[position] {
                    Input::Missing => Ok(position),
                    _ => Err(invalid(format!("input `{name}` is given twice"))),
                }
            }
            _ => Err(arrange(graph, vec![(name.to_owned(), source)])
                .expect_err("the name or the type is wrong")),
        }
    }

    fn set_output(&mut self, name: &str, destination: Destination<'a>) -> Result<usize> {
        let Program { positions, graph, .. } = self.program;
        let position =
            *positions[1].get(name).ok_or_else(|| no_such("output", name, graph.outputs()))?;
        match self.outputs[position].replace(destination) {
            None => Ok(position),
            Some(_) => Err(invalid(format!("output `{name}` is given two destinations"))),
        }
    }
}

/// Does `work` on the phase that has the outputs, once any earlier ones have run.
fn last_phase<T>(parts: Parts, work: impl FnOnce(Parts) -> Result<T>) -> Result<T> {
    match parts.split()? {
        Some((phased, sizes)) => {
            phased.run(parts, sizes, |_| Ok(()), work).map(|(result, _)| result)
        }
        None => work(parts),
    }
}

/// Binds the tensors, launches, delivers and waits.
pub(super) fn complete<'a, T>(
    job: &mut Job<'a>,
    launch: fn(&mut Job<'a>) -> Result<T>,
) -> Result<T> {
    // An earlier call's bad index ends this one before it has changed anything.
    job.program.device.report_own()?;
    let undoable = job.may_spoil_destinations();
    job.perform(BindMode { steps: false, undoable }, |job| {
        let launched = launch(job)?;
        if undoable && job.staging.has_write_backs() {
            job.wait()?;
        }
        job.staging.deliver()?;
        job.wait().map(|()| launched)
    })
}

impl std::fmt::Debug for Call<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Call").field("program", self.program).finish_non_exhaustive()
    }
}
