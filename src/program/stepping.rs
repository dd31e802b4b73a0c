//! Runs a program step after step. The state stays on the device, and many steps are enqueued
//! between two waits.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use kfuse_ir::bind::Typed;
use kfuse_ir::scalar::Scalar;
use kfuse_ir::steps::{Course, Records};
use kfuse_ir::{DType, Error, ErrorKind, Graph, Result, Stepped, Steps, Tensor};

use super::call::Call;
use super::job::{BindMode, Job};
use super::prepare::Request;
use super::{Program, invalid};
use crate::runtime::{ALIGNMENT, Destination, DeviceTensor, Source, Staging};

/// The most steps between two waits, which bounds what the driver holds.
const LONGEST_BURST: u64 = 512;
/// Bursts grow while they take less than this, so that progress is heard of often.
const BURST_TIME: Duration = Duration::from_millis(20);

impl<'a> Call<'a> {
    /// Runs it again and again, each carried output becoming its input for the next step. Gives
    /// the last step's outputs that have no destination, and the records, in host memory.
    ///
    /// The inputs are left as they are, but for those that the call [replaces](Self::replace),
    /// which are carried too. `progress` hears how many steps are done, many times a second if
    /// steps are short, and may stop the run there. After an index out of range, the destinations
    /// are as they were before the first step.
    pub fn run_steps(
        self,
        steps: &Steps,
        progress: impl FnMut(u64) -> ControlFlow<()>,
    ) -> Result<Stepped> {
        self.step(steps, progress, |staging, binding, dtype, shape| {
            staging.take_to_host(binding, dtype, shape)
        })
    }

    /// As [`run_steps`](Self::run_steps), but the last step's outputs stay on the device.
    pub fn run_steps_on_device(
        self,
        steps: &Steps,
        progress: impl FnMut(u64) -> ControlFlow<()>,
    ) -> Result<Stepped<DeviceTensor>> {
        self.step(steps, progress, |staging, binding, dtype, shape| {
            staging.take(binding, dtype, shape)
        })
    }

    fn step<T>(
        self,
        steps: &Steps,
        progress: impl FnMut(u64) -> ControlFlow<()>,
        take: fn(&mut Staging, usize, DType, &[usize]) -> Result<T>,
    ) -> Result<Stepped<T>> {
        let program = self.program;
        let (graph, course) = (&program.graph, &steps.resolve(&program.graph)?);
        let numbers = course.number.map(|(input, _)| Numbers::new(program, input)).transpose()?;
        // All the steps run one plan.
        let mut call: Call = self.with_final_plan();
        if let Some(numbers) = &numbers {
            call = call.input(graph.inputs()[numbers.input].name(), numbers.source()?);
        }
        call.with_parts(|parts, moved| {
            // Declared before the job, which has the device write them.
            let (mut records, destinations): (Records, Vec<Destination>);
            if parts.split()?.is_some() {
                let message = "the host makes the trips of a loop in this graph, which it cannot do within \
                    steps; write the steps as a loop around that one";
                return Err(Error::new(ErrorKind::Unsupported, message));
            }
            course.add_carries(graph, &mut parts.lists.replaced)?;
            let mut job = Job::new(parts, |request, shapes| check_carries(graph, request, shapes))?;
            records = course.records(graph, &job.prepared.shapes)?;
            destinations = records.tensors().map(Destination::from).collect();
            program.device.report_own()?;
            let mode = BindMode { steps: true, undoable: job.can_fault() };
            let done = job
                .perform(mode, |job| run(job, course, numbers.as_ref(), &destinations, progress))?;
            let outputs = job.results(take, moved)?;
            drop(destinations);
            Ok(Stepped::new(done, outputs, records.finish(done)?))
        })
    }
}

fn check_carries(graph: &Graph, request: &Request, shapes: &[Vec<usize>]) -> Result<()> {
    for &(input, output) in request.replaced {
        let source = &request.sources[input];
        Course::check_carry(graph, (input, source.signature().1), (output, &shapes[output]))?;
        if source.strides().is_some() && source.byte_range().device().is_some() {
            let name = graph.inputs()[input].name();
            return Err(invalid(format!("`{name}` is carried, so on the device it must be dense")));
        }
    }
    Ok(())
}

/// Gives the number of steps that were done.
fn run<'a>(
    job: &mut Job<'a>,
    course: &Course,
    numbers: Option<&'a Numbers>,
    records: &'a [Destination],
    mut progress: impl FnMut(u64) -> ControlFlow<()>,
) -> Result<u64> {
    let prepared = job.prepared.clone();
    let pairs = prepared.variant.code.layout.replaced.iter().copied();
    let swapped: Vec<_> = pairs.filter(|pair| prepared.overwritten_by[pair.0].is_none()).collect();
    let (mut done, mut burst) = (0, 1);
    while done < course.count {
        let (start, end) = (Instant::now(), course.count.min(done.saturating_add(burst)));
        numbers.map_or(Ok(()), |numbers| numbers.write(course, done..end))?;
        for step in done..end {
            for &(input, output) in swapped.iter().filter(|_| step > 0) {
                job.staging.swap(job.input_binding(input), output);
            }
            if let Some(Numbers { input, table }) = numbers {
                job.staging.move_within(
                    job.input_binding(*input),
                    table,
                    Numbers::offset(step - done),
                );
            }
            job.launch()?;
            for (record, output, index) in course.recorded_at(step) {
                job.staging.save(output, &records[record], index, job.output_bytes(output)?)?;
            }
        }
        job.wait().map_err(|error| course.failed_in(error, done..end))?;
        done = end;
        if start.elapsed() < BURST_TIME {
            burst = LONGEST_BURST.min(2 * burst);
        }
        if progress(done).is_break() {
            break;
        }
    }
    job.staging.deliver()?;
    job.wait().map(|()| done)
}

/// The numbers of a burst's steps on the device. Each step's launches read their own.
struct Numbers {
    input: usize,
    table: DeviceTensor,
}

impl Numbers {
    fn new(program: &Program, input: usize) -> Result<Numbers> {
        let dtype = program.graph.inputs()[input].dtype();
        let length = Numbers::offset(LONGEST_BURST) / dtype.bytes();
        Ok(Numbers { input, table: program.device.tensor(dtype, &[length])? })
    }

    /// Never 0 and always aligned, so that every step has the same layout.
    fn offset(place: u64) -> usize {
        (place as usize + 1) * ALIGNMENT
    }

    fn source(&self) -> Result<Source<'_>> {
        Source::from(&self.table).window(Numbers::offset(0) / self.table.dtype().bytes(), &[], &[])
    }

    fn write(&self, course: &Course, steps: std::ops::Range<u64>) -> Result<()> {
        let dtype = self.table.dtype();
        let place = |step| Numbers::offset(step - steps.start) / dtype.bytes();
        let mut numbers = Tensor::zeros(dtype, &[place(steps.end)])?;
        for step in steps.clone() {
            Scalar::from_int(dtype, course.number_of(step)).write(&mut numbers, place(step));
        }
        self.table.buffer().write(numbers.as_bytes())
    }
}
