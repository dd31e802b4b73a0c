//! `run`: computes a graph's outputs, and saves or summarises them.

use kfuse::files::Format;
use kfuse::stream::Stream;
use kfuse::{Device, Error, ErrorKind, Graph, Outputs, Program, Result};

use super::batches;
use crate::args::Run;
use crate::console::{names, notice, print};
use crate::destination::{check_writable, end_with_reader_of};
use crate::inputs::Given;
use crate::source::Source;
use crate::summary::Summary;
use crate::values::OutputFile;
use crate::{device, input_files, sizes, steps};

/// Runs on a device, or in the interpreter where that is asked for or there is no device at all.
pub fn run(run: &Run) -> Result<()> {
    let Run { job, output, batch, random, stepping, .. } = run;
    let source = Source::read(&job.graph)?;
    if let Some(OutputFile { path, .. }) = output {
        check_writable(path)?;
        end_with_reader_of(path);
    }
    let mut given = Given::read(job, source)?;
    let graph = given.graph.clone();
    let steps = steps::choose(stepping, &mut given)?;
    let saved = steps::output_names(stepping, &graph)?;
    output.iter().try_for_each(|file| check_format(file, &saved))?;
    if !random {
        given.require_all()?;
    }
    let device = choose_device(run, &graph)?;
    if let Some(batch @ (size, _)) = batch {
        let stream = match &device {
            Some(device) => Stream::new(&graph, size, device, &job.options())?,
            None => Stream::interpreted(&graph, size)?,
        };
        let call = given.complete(sizes::SMALL, Ok)?;
        return batches::run(&stream, &call, batch, output.as_ref());
    }
    let call = given.complete(sizes::SMALL, input_files::aligned)?;
    let program = device.map(|device| Program::new(&graph, &device, &job.options())).transpose()?;
    let outputs = steps::compute(program.as_ref(), &call, steps.as_ref())?;
    // Saving fills the system's cache of files, which can use the room.
    drop(call);
    deliver(&outputs, output.as_ref())
}

/// The device, or `None` for the interpreter.
fn choose_device(run: &Run, graph: &Graph) -> Result<Option<Device>> {
    if run.interpret {
        return Ok(None);
    }
    let device = device::open_if_any(run.job.device.as_deref(), graph)?;
    if device.is_none() {
        notice(
            "no OpenCL device was found, so the interpreter runs the graph: the same results, far \
             more slowly (`kfuse devices` says what to install)",
        );
    }
    Ok(device)
}

fn check_format(OutputFile { path, format }: &OutputFile, saved: &[String]) -> Result<()> {
    if *format == Format::Npy && saved.len() > 1 {
        let outputs = names(saved.iter().map(String::as_str));
        let message = format!(
            "cannot write {}: an .npy file holds one array, and the outputs are {outputs}; \
             use an .npz file",
            path.display()
        );
        return Err(Error::new(ErrorKind::File, message));
    }
    Ok(())
}

fn deliver(outputs: &Outputs, file: Option<&OutputFile>) -> Result<()> {
    let mut outputs = outputs.iter();
    match file {
        Some(file) => file.format.write(&file.path, outputs.map(|(name, t)| (name, t.view()))),
        None => outputs.try_for_each(|(name, t)| print(&Summary::of(name, t).to_string())),
    }
}
