//! Runs stages: on a device, which compiles each once, or in the interpreter.

use std::sync::{Arc, Mutex, PoisonError};

use kfuse_ir::{Graph, Inputs, Result, Tensor, TensorView, interpret};

use super::conveyor::Conveyor;
use crate::runtime::Copier;
use crate::{Call, Device, DeviceTensor, Interrupt, Options, Program, Source, Target};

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

    /// There is none where kernels work on the host's memory, so that nothing is copied.
    pub fn conveyor(&self) -> Result<Option<Conveyor>> {
        match self {
            Engine::Device { device, options, .. }
                if options.family(Some(device.info())) != Target::Cpu =>
            {
                // One buffer may usually take a quarter of the device's memory.
                let most_bytes = options.machine(Some(device.info())).allocation_bytes / 2;
                Ok(Some(Conveyor::new(Copier::new(device)?, most_bytes)))
            }
            Engine::Device { .. } | Engine::Interpreter => Ok(None),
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
            Runner::Device(..) => self.call(arguments, sizes).run()?,
        };
        Ok(outputs.into_iter().map(|(_, tensor)| tensor).collect())
    }

    /// The same for an engine with a [conveyor](Engine::conveyor), but they stay on the device.
    pub fn run_on_device<'a>(
        &'a self,
        arguments: impl Iterator<Item = Argument<'a>>,
        sizes: &[(&str, usize)],
    ) -> Result<Vec<DeviceTensor>> {
        let outputs = self.call(arguments, sizes).run_on_device()?;
        Ok(outputs.into_iter().map(|(_, tensor)| tensor).collect())
    }

    fn call<'a>(
        &'a self,
        arguments: impl Iterator<Item = Argument<'a>>,
        sizes: &[(&str, usize)],
    ) -> Call<'a> {
        let Runner::Device(graph, program, interrupt) = self else {
            unreachable!("the interpreter has no device")
        };
        let sources = arguments.map(|argument| match argument {
            Argument::Host(view) => Source::from(view),
            Argument::Device(tensor) => Source::from(tensor),
        });
        program.call().inputs(named(graph, sources, sizes)).interrupt(interrupt)
    }
}

fn named<T>(graph: &Graph, tensors: impl Iterator<Item = T>, sizes: &[(&str, usize)]) -> Inputs<T> {
    let inputs = graph.inputs().iter().map(|port| port.name()).zip(tensors).collect();
    let sizes = sizes.iter().filter(|(name, _)| graph.sizes().iter().any(|size| size == name));
    sizes.fold(inputs, |inputs: Inputs<T>, &(name, value)| inputs.size(name, value))
}
