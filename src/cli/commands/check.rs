//! `check`: compares the fused kernels' outputs with the interpreter's, bit for bit, and saves a
//! small case of any difference.

use kfuse::files::MappedTensor;
use kfuse::{Device, Error, ErrorKind, Options, Outputs, Program, Result};

use crate::args::{Check, Job};
use crate::console::{count, names, notice, print, printable};
use crate::difference::difference;
use crate::inputs::Call;
use crate::report::Report;
use crate::shrink::{Case, Shrunk, Symptom, shrink};
use crate::steps::Course;
use crate::{device, sizes, steps};

/// Prints a verdict on each output, and fails if any differs.
pub fn check(check: &Check) -> Result<()> {
    let Check { job, stepping, .. } = check;
    let (mut given, device) = device::read_and_open(job)?;
    let course = steps::choose(stepping, &mut given)?;
    let call = given.complete(sizes::SMALL, Ok)?;
    let interpreted = || steps::compute(None, &call, course.as_ref());
    let fused = Program::new(&call.graph, &device, &options(job))
        .and_then(|program| steps::compute(Some(&program), &call, course.as_ref()));
    let failure = match fused {
        Err(error) if Symptom::could_be(&error) && interpreted().is_ok() => error,
        Err(error) => return Err(error),
        Ok(fused) => {
            let wanted = interpreted().map_err(|error| {
                let message = format!("the kernels ran, but the interpreter failed: {error}");
                Error::new(error.kind(), message)
            })?;
            let differing = print_verdicts(&fused, &wanted)?;
            if differing.is_empty() {
                return Ok(());
            }
            let (outputs, name) = (names(differing), &device.info().name);
            let message = format!("the kernels on {name} differ from the interpreter in {outputs}");
            Error::new(ErrorKind::Internal, message)
        }
    };
    if !check.no_report
        && let Err(error) = report(check, &call, course.as_ref(), &device)
    {
        notice(format!("no report was saved: {error}"));
    }
    Err(failure)
}

/// Checking shows what an inexact device does to a graph.
fn options(job: &Job) -> Options {
    job.options().allow_inexact(true)
}

/// Gives the names of the outputs that differ.
fn print_verdicts<'a>(fused: &Outputs, interpreted: &'a Outputs) -> Result<Vec<&'a str>> {
    let mut differing = Vec::new();
    for ((name, wanted), (_, got)) in interpreted.iter().zip(fused.iter()) {
        let difference = difference(got, wanted);
        let verdict = difference.as_deref().unwrap_or("equals the interpreter bit for bit");
        print(&format!("{}: {wanted:?} {verdict}", printable(name)))?;
        differing.extend(difference.map(|_| name));
    }
    Ok(differing)
}

fn report(
    check: &Check,
    call: &Call<MappedTensor>,
    course: Option<&Course>,
    device: &Device,
) -> Result<()> {
    let (whole, job) = (Case::of(call)?, &check.job);
    notice(format!("looking for a smaller case, for up to {} s", check.shrink.as_secs_f64()));
    let shrunk = shrink(&whole, course, device, options(job), check.shrink)?;
    let mut flags = job.target_flag();
    if device::is_asked_for(job.device.as_deref()) {
        flags.extend(["--device".to_owned(), device.info().index.to_string()]);
    }
    let (case, finding) = match &shrunk {
        Some(shrunk) => (&shrunk.case, finding(shrunk)),
        None => {
            flags.extend(course.iter().flat_map(|course| course.flags()));
            (&whole, why_unshrunk(course.is_some()))
        }
    };
    print(&format!("\n{finding}"))?;
    let report = Report { case, device: device.info(), finding: &finding, flags };
    let folder = report.save(check.report.as_deref())?;
    let (name, command) = (printable(&folder.display().to_string()), report.command(&folder));
    print(&format!("The folder {name} is ready for a bug report. To replay it:\n    {command}"))
}

fn finding(Shrunk { symptom, culprit, operations, step, is_minimal, .. }: &Shrunk) -> String {
    let (verb, culprit) =
        (if symptom.is_error() { "fails" } else { "differs" }, printable(culprit));
    let when = step.map_or(String::new(), |step| format!(", in step {step}"));
    let graph = format!("a graph of {}", count(*operations, "operation", "operations"));
    let summary = match (is_minimal, operations) {
        (true, ..=1) => format!("The first operation that {verb} is {culprit}{when}. By itself:"),
        (true, _) => format!(
            "The first operation that {verb} is {culprit}{when}, but not by itself. In {graph}:"
        ),
        (false, _) => format!(
            "The search was cut short (see --shrink). The first operation that {verb} is \
             {culprit} or an earlier one{when}. In {graph}:"
        ),
    };
    symptom.words.lines().fold(summary, |text, line| text + "\n    " + &printable(line))
}

fn why_unshrunk(has_steps: bool) -> String {
    let steps = if has_steps { "needs several steps or more time (see --shrink), " } else { "" };
    format!(
        "No single call went wrong when it was built afresh, so this is the whole graph. The fault \
         {steps}comes and goes, or lies in a tuned schedule or a binary in the cache."
    )
}
