//! A call at work: a binding for each tensor, the launches in order, and the results.
//!
//! The outputs have the first bindings of the staging, and the inputs follow.

use std::mem::take;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use kfuse_ir::{DType, Outputs, Result, byte_count};

use super::call::Gate;
use super::prepare::{Prepared, Request};
use super::workspace::{JobLists, Moved, recycle};
use super::{Program, guard};
use crate::plan::Place;
use crate::runtime::{Arg, Buffer, Destination, Event, FaultBuffer, Source, Staging, Term};

/// From this size, what a first call is done with is given back to the system.
const LARGE_BYTES: usize = 1 << 20;

/// What a call has gathered and checked, in the order of the graph's ports.
pub(super) struct Parts<'a> {
    pub program: &'a Program,
    pub sources: Vec<Source<'a>>,
    pub destinations: &'a [Option<Destination<'a>>],
    pub sizes: &'a [(usize, usize)],
    pub lists: &'a mut JobLists,
    pub gate: Gate<'a>,
}

pub(super) struct Job<'a> {
    pub program: &'a Program,
    pub prepared: Arc<Prepared>,
    pub staging: Staging<'a>,
    sources: Vec<Source<'a>>,
    destinations: &'a [Option<Destination<'a>>],
    lists: &'a mut JobLists,
    gate: Gate<'a>,
}

/// How the destinations are written.
#[derive(Clone, Copy)]
pub(super) struct BindMode {
    /// Whether a replaced input can be written too, as it will swap places with its output.
    pub steps: bool,
    /// Whether what the destinations hold must outlast a bad index.
    pub undoable: bool,
}

/// How a launch is made.
enum LaunchMode<'t> {
    /// With no wait, not even in a test build.
    Detached,
    Awaited,
    Timed(&'t mut Vec<Duration>),
}

/// Takes a result from its binding.
pub(super) type Take<'a, T> = fn(&mut Staging<'a>, usize, DType, &[usize]) -> Result<T>;

impl<'a> Job<'a> {
    /// Builds what is needed, unless `check` refuses the shapes of the outputs. Enqueues nothing.
    pub fn new(
        Parts { program, sources, destinations, sizes, lists, gate }: Parts<'a>,
        check: impl Fn(&Request, &[Vec<usize>]) -> Result<()>,
    ) -> Result<Job<'a>> {
        let JobLists { bindings, spans, replaced, key, .. } = lists;
        replaced.sort_unstable();
        let written = destinations.iter().flatten().map(Destination::source);
        let tensors = sources.iter().cloned().chain(written);
        let staging =
            Staging::new(&program.device, program.route, tensors, (take(bindings), take(spans)));
        let request =
            Request { sources: &sources, destinations, sizes, replaced, staging: &staging, gate };
        let prepared = program.prepare(&request, key, |shapes| check(&request, shapes))?;
        gate.pass(prepared.wait)?;
        Ok(Job { program, prepared, staging, sources, destinations, lists, gate })
    }

    pub fn input_binding(&self, input: usize) -> usize {
        self.destinations.len() + input
    }

    pub fn output_bytes(&self, output: usize) -> Result<usize> {
        byte_count(self.program.graph.outputs()[output].dtype(), &self.prepared.shapes[output])
    }

    /// Whether a launch checks indices.
    pub fn can_fault(&self) -> bool {
        self.prepared.decoder.is_some()
    }

    /// Whether a bad index may be met after a destination has been written.
    pub fn may_spoil_destinations(&self) -> bool {
        if !self.can_fault() || self.gate.may_spoil || self.destinations.iter().all(Option::is_none)
        {
            return false;
        }
        let outputs = 0..self.destinations.len();
        let backed_up = outputs.filter_map(|output| self.direct(output, true));
        let bytes = backed_up.map(|destination| destination.byte_range().extent().1.len()).sum();
        !self.program.precheck_passes(&self.prepared, &self.sources, bytes)
    }

    /// An output's destination, if the kernels are to write there themselves.
    fn direct(&self, output: usize, undoable: bool) -> Option<&'a Destination<'a>> {
        let destination = self.destinations[output].as_ref()?;
        let must_detour = match self.prepared.replaces[output] {
            Some(input) => self.prepared.overwritten_by[input].is_none(),
            // Giving it other memory at the end is cheaper than a backup.
            None => undoable && destination.can_move(),
        };
        (!must_detour && self.staging.reaches(&destination.source())).then_some(destination)
    }

    /// Gives each tensor its binding, and enqueues the copies that fill those of the inputs.
    pub fn bind(&mut self, BindMode { steps, undoable }: BindMode) -> Result<()> {
        let (prepared, device) = (&*self.prepared, &self.program.device);
        self.staging.begin(if steps { Term::Open } else { Term::Short });
        for (output, destination) in self.destinations.iter().enumerate() {
            match self.direct(output, undoable) {
                Some(direct) => self.staging.add_destination(direct, undoable)?,
                None => {
                    let write_back =
                        destination.as_ref().filter(|write_back| steps || !write_back.can_move());
                    self.staging.add_buffer(
                        guard::allocate(device, self.output_bytes(output)?)?,
                        write_back,
                    )
                }
            }
        }
        let mut replaced = self.lists.replaced.iter().peekable();
        for (input, source) in self.sources.iter().enumerate() {
            let carried = replaced.next_if(|pair| pair.0 == input).filter(|_| steps);
            match (prepared.overwritten_by[input], carried) {
                (Some(output), _) => {
                    self.staging.load(output, source)?;
                    self.staging.add_same(output);
                }
                (None, Some(&(_, output))) => {
                    match &self.destinations[output] {
                        Some(direct) if self.staging.reaches(&direct.source()) => {
                            self.staging.add_destination(direct, undoable)?
                        }
                        _ => (self.staging)
                            .add_buffer(guard::allocate(device, self.output_bytes(output)?)?, None),
                    }
                    self.staging.load(self.destinations.len() + input, source)?;
                }
                (None, None) => self.staging.add_source(source)?,
            }
        }
        Ok(())
    }

    /// Enqueues the launches, which a [`wait`](Self::wait) will follow.
    pub fn launch(&mut self) -> Result<()> {
        self.launch_awaited(LaunchMode::Awaited)
    }

    /// Runs the launches one at a time, and gives the time of each.
    pub fn time(&mut self) -> Result<Vec<Duration>> {
        let mut times = Vec::new();
        self.launch_awaited(LaunchMode::Timed(&mut times)).map(|()| times)
    }

    fn launch_awaited(&mut self, mode: LaunchMode) -> Result<()> {
        let faults = match self.lists.faults.take() {
            None if self.prepared.decoder.is_some() => {
                Some(FaultBuffer::new(&self.program.device)?)
            }
            faults => faults,
        };
        if let Some((faults, interrupt)) = faults.as_ref().zip(self.gate.interrupt)
            && self.program.has_loops
        {
            faults.watch(interrupt)?;
        }
        self.launch_all(faults.as_ref(), mode)?;
        self.lists.faults = faults;
        Ok(())
    }

    /// Enqueues the launches and the copies to the destinations, and gives the event of their end.
    pub fn detach(&mut self) -> Result<Event> {
        let (device, prepared) = (&self.program.device, self.prepared.clone());
        match &prepared.decoder {
            Some(decoder) => device.with_fault_buffer(decoder, |faults| {
                self.launch_all(Some(faults), LaunchMode::Detached)
            })?,
            None => self.launch_all(None, LaunchMode::Detached)?,
        }
        self.staging.deliver()?;
        device.mark()
    }

    fn launch_all(&mut self, faults: Option<&FaultBuffer>, mut mode: LaunchMode) -> Result<()> {
        let Prepared { variant, sizes, grids, scratch: bytes, .. } = &*self.prepared;
        let code = &variant.code;
        let (staging, scratch, inputs) =
            (&self.staging, &mut self.lists.scratch, self.destinations.len());
        scratch.resize_with(bytes.len(), || None);
        // A program that runs once should hold only what is live. One that runs again should find
        // its memory in the pool.
        let is_first = !self.program.has_run.swap(true, Ordering::Relaxed);
        for (number, (launch, &grid)) in code.launches.iter().zip(grids).enumerate() {
            let places = code.slots.of(number, launch);
            let slots = places.clone().filter_map(|place| {
                if let Place::Scratch(slot) = place { Some(slot) } else { None }
            });
            for slot in slots.clone() {
                if scratch[slot].is_none() {
                    scratch[slot] = Some(guard::allocate(&self.program.device, bytes[slot])?);
                }
            }
            let locate = |place| -> (&Buffer, usize) {
                match place {
                    Place::Input(i) => staging.locate(inputs + i),
                    Place::Output(i) => staging.locate(i),
                    Place::Array(i) => (&variant.arrays[i], 0),
                    Place::Scratch(i) => (scratch[i].as_ref().expect("allocated above"), 0),
                }
            };
            let buffers = places.clone().map(|place| locate(place).0);
            let buffers = buffers.chain(faults.filter(|_| launch.checks).map(FaultBuffer::buffer));
            let shifted = places.filter(|&place| code.layout.shifts(place));
            let numbers = sizes.values().iter().copied();
            let numbers = numbers.chain(shifted.map(|place| locate(place).1 as i64));
            let (module, kernel) = &variant.kernels[launch.kernel];
            let claims = if launch.has_shares() { module.claims(*kernel)? } else { None };
            let args = buffers.map(Arg::Buffer).chain(numbers.map(Arg::Long));
            let args = args.chain(claims.into_iter().flatten());
            match &mut mode {
                LaunchMode::Timed(times) => times.push(module.time(*kernel, args, grid)?),
                _ => module.launch(*kernel, args, grid)?,
            }
            for slot in slots.filter(|&slot| code.slots.scratch[slot].last == number) {
                let Some(buffer) = scratch[slot].take() else { continue };
                if !matches!(mode, LaunchMode::Detached) {
                    guard::check(&buffer, bytes[slot])?;
                }
                if is_first && bytes[slot] >= LARGE_BYTES && number + 1 < grids.len() {
                    buffer.discard();
                }
            }
        }
        Ok(())
    }

    /// Waits for the device, and fails if a launch met a bad index.
    pub fn wait(&mut self) -> Result<()> {
        match self.lists.faults.as_ref().zip(self.prepared.decoder.as_ref()) {
            Some((faults, decoder)) => self.staging.wait_for(faults, decoder)?,
            None => self.staging.wait()?,
        }
        for output in 0..self.destinations.len() {
            if let Some(buffer) = self.staging.own_buffer(output) {
                guard::check(buffer, self.output_bytes(output)?)?;
            }
        }
        Ok(())
    }

    /// Binds the tensors and does `work`, which waits. If that fails, the backups are put back.
    pub fn perform<T>(
        &mut self,
        mode: BindMode,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let result = self.bind(mode).and_then(|()| work(self));
        if result.is_err() && mode.undoable {
            self.staging.restore()?;
        }
        result
    }

    /// Ends it. Gives the outputs that have no destination, and adds to `moved` those that are to
    /// take the place of their destination's memory.
    pub fn results<T>(mut self, take: Take<'a, T>, moved: &mut Moved) -> Result<Outputs<T>> {
        let mut results = Vec::new();
        for (output, port) in self.program.graph.outputs().iter().enumerate() {
            let (dtype, shape) = (port.dtype(), &self.prepared.shapes[output]);
            if self.destinations[output].is_none() {
                results
                    .push((port.name().to_owned(), take(&mut self.staging, output, dtype, shape)?));
            } else if self.staging.keeps_contents(output) {
                moved.push((output, self.staging.take(output, dtype, shape)?));
            }
        }
        let (bindings, spans) = self.staging.into_lists();
        (self.lists.bindings, self.lists.spans) = (recycle(bindings), spans);
        self.lists.sources = recycle(self.sources);
        Ok(results.into_iter().collect())
    }
}
