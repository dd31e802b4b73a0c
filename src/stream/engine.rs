//! Runs stages: on a device, which compiles each once, or in the interpreter.

use std::sync::{Arc, Mutex, PoisonError};

use kfuse_ir::{Graph, Inputs, Result, Tensor, TensorView, interpret};

use crate::{Device, DeviceTensor, Interrupt, Options, Program, Source};

/// Each value of the other sizes has programs of its own. The ones used longest ago give way.
const MAX_PROGRAMS: usize = 64;

type Programs = Mutex<Vec<(Graph, Arc<Program>)>>;

/// Its clones share their programs.
#[derive(Clone)]
pub enum Engine {
    Interpreter,
    Device { device: Device, options: Box<Options>, programs: Arc<Programs>, interrupt: Interrupt },
}

/// A tensor that many batches read, where the engine wants it.
pub enum Placed {
    Host(Tensor),
    Device(DeviceTensor),
}

/// An input of one call.
pub enum Argument<'a> {
    Host(TensorView<'a>),
    Device(&'a DeviceTensor),
}

impl Placed {
    pub fn argument(&self) -> Argument<'_> {
        match self {
            Placed::Host(tensor) => Argument::Host(tensor.view()),
            Placed::Device(tensor) => Argument::Device(tensor),
        }
    }
}

/// A graph that is ready to run.
pub enum Runner {
    Interpreter(Graph),
    Device(Graph, Arc<Program>, Interrupt),
}

impl Engine {
    /// Takes a copy, so that all batches meet the same elements.
    pub fn place(&self, tensor: TensorView) -> Result<Placed> {
        match self {
            Engine::Interpreter => Ok(Placed::Host(tensor.to_tensor()?)),
            Engine::Device { device, .. } => Ok(Placed::Device(device.upload(tensor)?)),
        }
    }

    pub fn runner(&self, graph: &Graph) -> Result<Runner> {
        let Engine::Device { device, options, programs, interrupt } = self else {
            return Ok(Runner::Interpreter(graph.clone()));
        };
        let mut programs = programs.lock().unwrap_or_else(PoisonError::into_inner);
        let program = match programs.iter().position(|(known, _)| known == graph) {
            Some(place) => programs.remove(place).1,
            None => Arc::new(Program::new(graph, device, options)?),
        };
        if programs.len() == MAX_PROGRAMS {
            programs.remove(0);
        }
        programs.push((graph.clone(), program.clone()));
        Ok(Runner::Device(graph.clone(), program, interrupt.clone()))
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
            Runner::Device(graph, program, interrupt) => {
                let sources = arguments.map(|argument| match argument {
                    Argument::Host(view) => Source::from(view),
                    Argument::Device(tensor) => Source::from(tensor),
                });
                program.call().inputs(named(graph, sources, sizes)).interrupt(interrupt).run()?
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
