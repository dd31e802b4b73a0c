//! Runs stages: on a device, which compiles each once, or in the interpreter.

use std::sync::{Arc, Mutex, PoisonError};

use kfuse_ir::{Graph, Inputs, Result, Tensor, TensorView, interpret};

use super::rows::Held;
use crate::{Device, DeviceTensor, Options, Program, Source};

pub enum Engine {
    Interpreter,
    Device { device: Device, options: Options, programs: Mutex<Vec<(Graph, Arc<Program>)>> },
}

/// A tensor that many batches read, where the engine wants it.
pub enum Placed<'a> {
    Host(Held<'a>),
    Device(DeviceTensor),
}

/// An input of one call.
pub enum Argument<'a> {
    Host(TensorView<'a>),
    Device(&'a DeviceTensor),
}

impl Placed<'_> {
    pub fn argument(&self) -> Argument<'_> {
        match self {
            Placed::Host(held) => Argument::Host(held.view()),
            Placed::Device(tensor) => Argument::Device(tensor),
        }
    }
}

/// A graph that is ready to run.
pub enum Runner {
    Interpreter(Graph),
    Device(Graph, Arc<Program>),
}

impl Engine {
    pub fn place<'a>(&self, tensor: Held<'a>) -> Result<Placed<'a>> {
        match self {
            Engine::Interpreter => Ok(Placed::Host(tensor)),
            Engine::Device { device, .. } => Ok(Placed::Device(device.upload(tensor.view())?)),
        }
    }

    pub fn runner(&self, graph: &Graph) -> Result<Runner> {
        let Engine::Device { device, options, programs } = self else {
            return Ok(Runner::Interpreter(graph.clone()));
        };
        let mut programs = programs.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, program)) = programs.iter().find(|(known, _)| known == graph) {
            return Ok(Runner::Device(graph.clone(), program.clone()));
        }
        let program = Arc::new(Program::new(graph, device, options)?);
        programs.push((graph.clone(), program.clone()));
        Ok(Runner::Device(graph.clone(), program))
    }
}

impl Runner {
    /// The outputs, from the inputs in order. Sizes that the graph lacks are left out.
    pub fn run<'a>(
        &'a self,
        arguments: impl Iterator<Item = Argument<'a>>,
        sizes: &[(&str, usize)],
    ) -> Result<Vec<Tensor>> {
        let outputs = match self {
            Runner::Interpreter(graph) => {
                let views = arguments.map(|argument| match argument {
                    Argument::Host(view) => view,
                    Argument::Device(_) => unreachable!("the interpreter places nothing there"),
                });
                interpret(graph, named(graph, views, sizes))?
            }
            Runner::Device(graph, program) => {
                let sources = arguments.map(|argument| match argument {
                    Argument::Host(view) => Source::from(view),
                    Argument::Device(tensor) => Source::from(tensor),
                });
                program.call().inputs(named(graph, sources, sizes)).run()?
            }
        };
        Ok(outputs.into_iter().map(|(_, tensor)| tensor).collect())
    }
}

fn named<T>(graph: &Graph, tensors: impl Iterator<Item = T>, sizes: &[(&str, usize)]) -> Inputs<T> {
    let inputs = graph.inputs().iter().map(|port| port.name()).zip(tensors).collect();
    let sizes = sizes.iter().filter(|(name, _)| graph.sizes().iter().any(|size| size == name));
    sizes.fold(inputs, |inputs: Inputs<T>, &(name, value)| inputs.size(name, value))
}
