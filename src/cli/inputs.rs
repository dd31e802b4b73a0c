//! The inputs of a job: those that files give, checked against the graph, and made-up ones for
//! the rest.

use std::collections::HashSet;

use kfuse::files::MappedTensor;
use kfuse::onnx::{Input, Model};
use kfuse::{DType, Device, DeviceTensor, Error, ErrorKind, Graph, Inputs, Result};
use kfuse_ir::bind::{Sizes, Typed, arrange};

use crate::args::Job;
use crate::console::{names, notice};
use crate::source::Source;
use crate::{input_files, random, sizes};

/// What `--input` and `--size` gave.
pub struct Given<'a> {
    job: &'a Job,
    pub graph: Graph,
    sizes: Vec<(String, usize)>,
    /// In the order of the graph's inputs.
    tensors: Vec<Option<MappedTensor>>,
    /// The position of the input that gets the step's number, and so needs no tensor.
    numbered: Option<usize>,
}

/// The tensors and sizes of a call.
pub struct Call<T> {
    pub graph: Graph,
    tensors: Vec<(String, T)>,
    pub sizes: Sizes,
}

/// Lets [`arrange`] move a tensor without copying it.
struct Owned(MappedTensor);

impl Typed for Owned {
    fn signature(&self) -> (DType, &[usize]) {
        (self.0.dtype(), self.0.shape())
    }
}

impl<'a> Given<'a> {
    /// Reads the job's files, and checks the names and types of what they hold.
    pub fn read(job: &'a Job, source: Source) -> Result<Given<'a>> {
        let wanted = match &source {
            Source::Graph(graph) => graph.inputs().iter().map(|port| port.name()).collect(),
            Source::Model(model) => all_inputs(model).map(Input::name).collect(),
        };
        let mut named = input_files::open(&job.inputs, &wanted)?;
        let mut sizes = job.sizes.clone();
        let graph = match source {
            Source::Graph(graph) => graph,
            Source::Model(model) => import(&model, &mut named, &mut sizes).map_err(|error| {
                Error::new(error.kind(), format!("{}: {error}", job.graph.display()))
            })?,
        };
        sizes.iter().try_for_each(|(name, _)| Sizes::position(&graph, name).map(drop))?;
        let named = named.into_iter().map(|(name, tensor)| (name, Owned(tensor))).collect();
        let tensors = arrange(&graph, named)?.into_iter().map(|slot| slot.map(|t| t.0)).collect();
        Ok(Given { job, graph, sizes, tensors, numbered: None })
    }

    /// Leaves the input with this name to the step's number, unless a file gives it.
    pub fn leave_to_steps(&mut self, name: &str) -> bool {
        let position = self.graph.inputs().iter().position(|port| port.name() == name);
        self.numbered = position.filter(|&position| self.tensors[position].is_none());
        self.numbered.is_some()
    }

    /// Sizes that no flag or shape settles are left to the plan, unless the graph cannot have the
    /// value that it assumes.
    pub fn plan<T>(&self, plan: impl Fn(&[(&str, usize)]) -> Result<T>) -> Result<T> {
        let open = self.open_sizes();
        let values = self.solve(&open, sizes::LARGE)?;
        let all: Vec<_> = sizes::named(&self.graph, &values).collect();
        let settled: Vec<_> = all.iter().copied().filter(|size| !open.contains(&size.0)).collect();
        match plan(&settled) {
            Err(error) if error.kind() == ErrorKind::InvalidInput => plan(&all),
            result => result,
        }
    }

    /// Fails unless every input and every size is given.
    pub fn require_all(&self) -> Result<()> {
        let missing: Vec<_> = self.missing().collect();
        let message = if let Some(first) = missing.first() {
            format!(
                "missing input {}; pass --input FILE.npz or --input {first}=FILE.npy, \
                 or --random to make up what is missing",
                names(missing.iter().copied())
            )
        } else if let Some(size) = self.open_sizes().first() {
            format!("no input's shape gives size `{size}`; pass --size {size}=N")
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorKind::InvalidInput, message))
    }

    /// Makes up what is missing, choosing sizes that bring about `elements` elements. Each tensor
    /// goes through `place` before the next is made, so that the host need not hold them all.
    pub fn complete<T>(
        self,
        elements: u64,
        place: impl Fn(MappedTensor) -> Result<T>,
    ) -> Result<Call<T>> {
        let (open, seed) = (self.open_sizes(), self.job.seed);
        let sizes = self.solve(&open, elements)?;
        if let Some(first) = open.first() {
            let chosen = sizes::named(&self.graph, &sizes).filter(|(name, _)| open.contains(name));
            let chosen: Vec<_> = chosen.map(|(name, n)| format!("{name} = {n}")).collect();
            notice(format!("using {}; choose with --size {first}=N", chosen.join(", ")));
        }
        if !self.job.inputs.is_empty() && self.missing().next().is_some() {
            notice(format!("making up {}, which no file gives", names(self.missing())));
        }
        let ports = self.graph.inputs().iter().zip(self.tensors).enumerate();
        let ports = ports.filter(|(position, _)| Some(*position) != self.numbered);
        let tensors = ports.map(|(_, (port, given))| {
            let tensor = match given {
                Some(tensor) => tensor,
                None => random::tensor(port, &sizes.shape(port.shape()), seed)?.into(),
            };
            Ok((port.name().to_owned(), place(tensor)?))
        });
        Ok(Call { graph: self.graph.clone(), tensors: tensors.collect::<Result<_>>()?, sizes })
    }

    /// As [`Given::complete`], with each tensor moved to `device`.
    pub fn upload(self, elements: u64, device: &Device) -> Result<Call<DeviceTensor>> {
        self.complete(elements, |tensor| device.upload(&tensor))
    }

    fn missing(&self) -> impl Iterator<Item = &str> {
        let is_missing = |&at: &usize| self.tensors[at].is_none() && Some(at) != self.numbered;
        (0..self.tensors.len()).filter(is_missing).map(|at| self.graph.inputs()[at].name())
    }

    /// The sizes that no flag sets and no given tensor's shape involves.
    fn open_sizes(&self) -> Vec<&str> {
        let mut open: Vec<&str> = self.graph.sizes().iter().map(String::as_str).collect();
        open.retain(|size| self.sizes.iter().all(|(name, _)| name != size));
        let ports = self.graph.inputs().iter().zip(&self.tensors);
        for dim in ports.filter(|(_, given)| given.is_some()).flat_map(|(port, _)| port.shape()) {
            dim.for_each_size(&mut |name| open.retain(|size| *size != name));
        }
        open
    }

    fn shapes(&self) -> Vec<Option<&[usize]>> {
        self.tensors.iter().map(|given| given.as_ref().map(MappedTensor::shape)).collect()
    }

    fn solve(&self, open: &[&str], elements: u64) -> Result<Sizes> {
        let shapes = self.shapes();
        let solve = |fallback| Sizes::solve(&self.graph, &self.sizes, &shapes, fallback);
        match open.is_empty() {
            true => solve(None),
            false => sizes::choose(&self.graph, elements, |n| solve(Some(n))),
        }
    }
}

fn all_inputs(model: &Model) -> impl Iterator<Item = &Input> {
    model.inputs().iter().chain(model.optional_inputs())
}

/// The model's graph for these tensors and sizes, which lose those that it has built in.
fn import(
    model: &Model,
    tensors: &mut Vec<(String, MappedTensor)>,
    sizes: &mut Vec<(String, usize)>,
) -> Result<Graph> {
    let inputs: Inputs<_> = tensors.iter().map(|(name, tensor)| (name, tensor.view())).collect();
    let graph = model.graph_for(sizes.iter().fold(inputs, |all, (name, n)| all.size(name, *n)))?;
    let built_in = all_inputs(model).filter(|input| input.decides_shapes());
    let built_in: HashSet<_> = built_in.map(|input| input.name()).collect();
    tensors.retain(|(name, _)| !built_in.contains(name.as_str()));
    sizes.retain(|(name, _)| graph.sizes().contains(name));
    Ok(graph)
}

impl<T> Call<T> {
    /// A call that has every input of `graph`.
    pub fn new(graph: Graph, tensors: Vec<(String, T)>, sizes: Sizes) -> Call<T> {
        Call { graph, tensors, sizes }
    }

    /// Each input with its name.
    pub fn tensors(&self) -> impl Iterator<Item = (&str, &T)> {
        self.tensors.iter().map(|(name, tensor)| (name.as_str(), tensor))
    }

    /// The call as the library takes it.
    pub fn inputs<'a, U: From<&'a T>>(&'a self) -> Inputs<U> {
        let sizes = sizes::named(&self.graph, &self.sizes);
        sizes.fold(self.tensors().collect(), |inputs, (name, value)| inputs.size(name, value))
    }
}
