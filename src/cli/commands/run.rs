//! `run`: computes a graph's outputs, and saves or summarises them.

use std::path::Path;

use kfuse::files::{write_npy, write_npz};
use kfuse::{Device, Error, ErrorKind, Graph, Options, Outputs, Program, Result, interpret};

use crate::args::{Run, has_extension};
use crate::console::{names, notice, print};
use crate::destination::check_writable;
use crate::inputs::Given;
use crate::source::read_graph;
use crate::summary::summary;
use crate::{device, sizes};

/// Runs on a device, or in the interpreter where that is asked for or there is no device at all.
pub fn run(Run { job, output, interpret: interpreted, random }: &Run) -> Result<()> {
    let graph = read_graph(&job.graph)?;
    if let Some(path) = output {
        check_destination(path, &graph)?;
    }
    let given = Given::read(job, &graph)?;
    if !random {
        given.require_all()?;
    }
    let device = if *interpreted { None } else { device::open_if_any(job.device.as_deref())? };
    let outputs = match device {
        Some(device) => run_on(&device, &graph, given, &job.options())?,
        None => {
            if !interpreted {
                notice(
                    "no OpenCL device was found, so the interpreter runs the graph: the same \
                     results, far more slowly (`kfuse devices` says what to install)",
                );
            }
            interpret(&graph, given.complete(sizes::SMALL, Ok)?.inputs())?
        }
    };
    match output {
        Some(path) => save(path, &outputs),
        None => outputs.iter().try_for_each(|(name, tensor)| print(&summary(name, tensor))),
    }
}

fn run_on(device: &Device, graph: &Graph, given: Given, options: &Options) -> Result<Outputs> {
    let call = given.upload(sizes::SMALL, device)?;
    let outputs = Program::new(graph, device, options)?.run_on_device(call.inputs())?;
    drop(call);
    outputs.into_iter().map(|(name, tensor)| Ok((name, tensor.to_host()?))).collect()
}

fn check_destination(path: &Path, graph: &Graph) -> Result<()> {
    if has_extension(path, "npy") && graph.outputs().len() > 1 {
        let outputs = names(graph.outputs().iter().map(|port| port.name()));
        let message = format!(
            "cannot write {}: an .npy file holds one array, and the outputs are {outputs}; \
             use an .npz file",
            path.display()
        );
        return Err(Error::new(ErrorKind::File, message));
    }
    check_writable(path)
}

fn save(path: &Path, outputs: &Outputs) -> Result<()> {
    match outputs.iter().next() {
        Some((_, only)) if has_extension(path, "npy") => write_npy(path, only),
        _ => write_npz(path, outputs.iter().map(|(name, tensor)| (name, tensor.view()))),
    }
}
