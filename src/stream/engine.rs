//! Runs stages: on a device, which compiles each once, or in the interpreter.

use std::sync::{Arc, Mutex, PoisonError};

use kfuse_ir::{Graph, Inputs, Result, Tensor, TensorView, interpret};

use super::rows::Held;
use crate::{Device, DeviceTensor, Options, Program};

pub enum Engine {
    Interpreter,
    Device { device: Device, options: Options, programs: Mutex<Vec<(Graph, Arc<Program>)>> },
}

/// A tensor where an engine reads it.
pub enum Placed<'a> {
    Host(Held<'a>),
    Device(DeviceTensor),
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
    pub fn run(&self, tensors: &[&Placed], sizes: &[(&str, usize)]) -> Result<Vec<Tensor>> {
        match self {
            Runner::Interpreter(graph) => {
                let views = tensors.iter().filter_map(|tensor| match tensor {
                    Placed::Host(held) => Some(held.view()),
                    Placed::Device(_) => None,
                });
                let outputs = interpret(graph, named::<TensorView>(graph, views, sizes))?;
                Ok(outputs.into_iter().map(|(_, tensor)| tensor).collect())
            }
            Runner::Device(graph, program) => {
                let tensors = tensors.iter().filter_map(|tensor| match tensor {
                    Placed::Device(tensor) => Some(tensor),
                    Placed::Host(_) => None,
                });
                let outputs = program.run_on_device(named(graph, tensors, sizes))?;
                outputs.iter().map(|(_, tensor)| tensor.to_host()).collect()
            }
        }
    }
}

fn named<T>(graph: &Graph, tensors: impl Iterator<Item = T>, sizes: &[(&str, usize)]) -> Inputs<T> {
    let inputs = graph.inputs().iter().map(|port| port.name()).zip(tensors).collect();
    let sizes = sizes.iter().filter(|(name, _)| graph.sizes().iter().any(|size| size == name));
    sizes.fold(inputs, |inputs: Inputs<T>, &(name, value)| inputs.size(name, value))
}
