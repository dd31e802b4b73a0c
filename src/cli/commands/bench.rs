//! `bench`: times a graph fused and unfused, and a plain copy of as many bytes as it must move.
//! A time runs from the start of a call until the device has finished, with the data on the device.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use kfuse::timing::{Sampling, copy_graph, copy_input, lacks_room};
use kfuse::words::milliseconds;
use kfuse::{Device, DeviceTensor, Options, Program, Result};
use kfuse_ir::bind::Sizes;
use serde::Serialize;

use super::tune::{self, Outcome};
use crate::args::Bench;
use crate::console::{bytes, print, print_json, printable};
use crate::inputs::Call;
use crate::steps::Course;
use crate::{device, sizes, steps};

/// The first call builds, and the next ones settle the pool and the caches.
const SAMPLING: Sampling = Sampling { warm_up: 3, rounds: 5, time: Duration::from_millis(300) };

#[derive(Serialize)]
struct Report<'a> {
    #[serde(flatten)]
    fused: Measurement,
    device: &'a str,
    sizes: BTreeMap<&'a str, usize>,
    steps: Option<u64>,
    tuning: Option<Outcome>,
    unfused: Option<Measurement>,
    unfused_error: Option<String>,
    copy: Option<Measurement>,
}

#[derive(Serialize)]
struct Measurement {
    median_ms: f64,
    calls: usize,
    launches: usize,
    bytes: u64,
    least_bytes: u64,
    /// Of `least_bytes`, so that a plan gets no credit for traffic that it could have spared.
    gb_per_s: f64,
}

/// Prints the three measurements as a table or as JSON.
pub fn bench(Bench { job, json, only_fused, tune, stepping }: &Bench) -> Result<()> {
    let (mut given, device) = device::read_and_open(job)?;
    let steps = steps::choose(stepping, &mut given)?;
    let call = given.upload(sizes::LARGE, &device)?;
    let graph = call.graph.clone();
    let program = Program::new(&graph, &device, &job.options())?;
    let tuning = tune.map(|budget| tune::tune(&program, &call, budget)).transpose()?;
    // The fused graph goes first, before the others have disturbed the device's memory.
    let fused = measure(program, &call, steps.as_ref())?;
    let mut report = Report {
        fused,
        device: &device.info().name,
        sizes: sizes::named(&graph, &call.sizes).collect(),
        steps: stepping.steps,
        tuning,
        unfused: None,
        unfused_error: None,
        copy: None,
    };
    if !only_fused {
        let program = Program::new(&graph, &device, &job.options().fuse(false));
        match program.and_then(|program| measure(program, &call, steps.as_ref())) {
            Ok(measurement) => report.unfused = Some(measurement),
            Err(error) if lacks_room(&error) => report.unfused_error = Some(error.to_string()),
            Err(error) => return Err(error),
        }
        drop(call);
        report.copy = Some(measure_copy(report.fused.least_bytes, &device, &job.options())?);
    }
    if *json { print_json(&report) } else { print(&report.table()) }
}

/// With a `course`, the time is that of one step among them all.
fn measure(
    program: Program,
    call: &Call<DeviceTensor>,
    course: Option<&Course>,
) -> Result<Measurement> {
    let sizes: Vec<_> = sizes::named(&call.graph, &call.sizes).collect();
    let begin = || {
        let given = call.tensors().fold(program.call(), |all, (name, x)| all.input(name, x));
        sizes.iter().fold(given, |all, &(name, value)| all.size(name, value))
    };
    let steps = course.map(Course::steps);
    // Each call writes where the first did, so that none allocates.
    let mut outputs: Vec<_> = match steps {
        None => begin().run_on_device()?.into_iter().collect(),
        Some(_) => Vec::new(),
    };
    let (times, calls) = SAMPLING.medians(|| {
        let start = Instant::now();
        let call = outputs.iter_mut().fold(begin(), |all, (name, y)| all.output(name, y));
        match &steps {
            None => drop(call.run_on_device()?),
            Some(steps) => drop(call.run_steps_on_device(steps, |_| ControlFlow::Continue(()))?),
        }
        Ok([start.elapsed()])
    })?;
    let median_ms = milliseconds(times[0]) / course.map_or(1, |course| course.count) as f64;
    let plan = match call.graph.found_sizes().len() {
        0 => program.plan(&sizes)?,
        _ => program.plan_for(&call.inputs::<&DeviceTensor>())?,
    };
    let explanation = plan.explain();
    Ok(Measurement {
        median_ms,
        calls,
        launches: plan.launches(),
        bytes: explanation.bytes(),
        least_bytes: explanation.least_bytes(),
        gb_per_s: explanation.least_bytes() as f64 / (median_ms * 1e6),
    })
}

fn measure_copy(bytes: u64, device: &Device, options: &Options) -> Result<Measurement> {
    let (graph, x) = (copy_graph(), copy_input(device, bytes)?);
    let sizes = Sizes::solve(&graph, &[], &[Some(x.shape())], None)?;
    let program = Program::new(&graph, device, options)?;
    measure(program, &Call::new(graph, vec![("x".to_owned(), x)], sizes), None)
}

impl Report<'_> {
    fn table(&self) -> String {
        let sizes: String = self.sizes.iter().map(|(name, n)| format!(", {name} = {n}")).collect();
        let row = |name: &str, m: &Measurement| {
            let (ms, launches, moved, rate) = (m.median_ms, m.launches, bytes(m.bytes), m.gb_per_s);
            format!("{name:8}{ms:12.4}{launches:10}{moved:>12}{rate:9.2}")
        };
        let steps = self.steps.map_or(String::new(), |count| format!(", one step of {count}"));
        let mut lines = vec![
            printable(&format!("{}{sizes}{steps}", self.device)),
            format!("{:8}{:>12}{:>10}{:>12}{:>9}", "", "median ms", "launches", "moves", "GB/s"),
            row("fused", &self.fused),
        ];
        lines.extend(self.unfused.iter().map(|unfused| row("unfused", unfused)));
        lines.extend(self.unfused_error.iter().map(|why| format!("unfused   did not run: {why}")));
        lines.extend(self.copy.iter().map(|copy| row("copy", copy)));
        let least = bytes(self.fused.least_bytes);
        lines.push(format!("GB/s counts the inputs and outputs once: {least}."));
        if let Some(copy) = &self.copy {
            let gain = self.unfused.as_ref().map_or(String::new(), |unfused| {
                let ratio = unfused.median_ms / self.fused.median_ms;
                format!("{ratio:.2} times the speed of unfused, and ")
            });
            let share = 100.0 * self.fused.gb_per_s / copy.gb_per_s;
            lines.push(format!("Fused runs at {gain}{share:.0}% of the copy's bandwidth."));
        }
        lines.extend(self.tuning.iter().map(Outcome::to_string));
        lines.join("\n")
    }
}
