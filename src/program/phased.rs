//! Runs a graph with found sizes, as one program for each of its phases.

use std::mem::take;
use std::sync::Arc;

use kfuse_ir::bind::{Sizes, Typed};
use kfuse_ir::phases::{Origin, Phase, split};
use kfuse_ir::{ErrorKind, Graph, Inputs, Result};

use super::Program;
use super::call::complete;
use super::job::{Job, Parts};
use super::workspace::recycle;
use crate::plan::assumed;
use crate::runtime::{Device, DeviceTensor, Route, Source, Staging};
use crate::{Options, Plan};

pub(super) struct Phased {
    phases: Arc<[Phase]>,
    pub programs: Vec<Program>,
    /// The inputs that several phases read.
    shared: Vec<usize>,
}

impl Phased {
    /// `None` for a graph without found sizes.
    pub fn of(graph: &Graph, device: &Device, options: &Options) -> Option<Phased> {
        graph.found_sizes().next()?;
        let phases: Arc<[Phase]> = split(graph).into();
        let programs = phases.iter().map(|phase| Program::lazy(&phase.graph, device, options));
        let mut readers = vec![0; graph.inputs().len()];
        for origin in phases.iter().flat_map(|phase| &phase.inputs) {
            if let Origin::Input(input) = *origin {
                readers[input] += 1;
            }
        }
        let shared = (0..readers.len()).filter(|&input| readers[input] > 1).collect();
        Some(Phased { programs: programs.collect(), phases, shared })
    }

    /// Runs all phases but the last, and gives that to `last`. `visit` sees each phase beforehand.
    /// Also gives the sizes of the call.
    pub fn run<T>(
        &self,
        Parts { program, sources, destinations, sizes, lists, gate }: Parts,
        mut visit: impl FnMut(&Parts) -> Result<()>,
        last: impl FnOnce(Parts) -> Result<T>,
    ) -> Result<(T, Sizes)> {
        let graph = &program.graph;
        let given: Vec<_> = sizes.iter().map(|&(at, n)| (graph.sizes()[at].clone(), n)).collect();
        let shapes: Vec<_> = sources.iter().map(|source| Some(source.signature().1)).collect();
        let mut sizes = Sizes::solve(graph, &given, &shapes, None)?;
        let uploaded = self.upload(program, &sources)?;
        let mut kept: Vec<Option<DeviceTensor>> = Vec::new();
        for (number, (phase, program)) in self.phases.iter().zip(&self.programs).enumerate() {
            let source = |origin: &Origin| match *origin {
                Origin::Kept(value) => kept[value].as_ref().expect("it is still read").into(),
                Origin::Input(input) => match uploaded.iter().find(|copy| copy.0 == input) {
                    Some((_, copy)) => copy.into(),
                    None => sources[input].clone(),
                },
            };
            let mut own: Vec<Source> = take(&mut lists.sources);
            own.extend(phase.inputs.iter().map(source));
            let values = phase.sizes(&sizes);
            let values: Vec<_> = values.values().iter().map(|&n| n as usize).enumerate().collect();
            let is_last = number + 1 == self.phases.len();
            let none: Vec<_> = phase.graph.outputs().iter().map(|_| None).collect();
            let destinations = if is_last { destinations } else { &none };
            let mut parts =
                Parts { program, sources: own, destinations, sizes: &values, lists, gate };
            parts.find_replaced()?;
            visit(&parts)?;
            if is_last {
                let result = last(parts)?;
                lists.sources = recycle(sources);
                return Ok((result, sizes));
            }
            let mut job = Job::new(parts, |_, _| Ok(()))?;
            complete(&mut job, Job::launch)?;
            let mut results = job.results(Staging::take, &mut Vec::new())?.into_iter();
            for ((size, _), (_, value)) in phase.finds.iter().zip(&mut results) {
                sizes.find(size, value.into_host()?.as_slice()?[0])?;
            }
            kept.extend(results.map(|(_, value)| Some(value)));
            phase.releases.iter().for_each(|&value| kept[value] = None);
        }
        unreachable!("there is a last phase")
    }

    /// Copies to the device once what several phases would each copy.
    fn upload(&self, program: &Program, sources: &[Source]) -> Result<Vec<(usize, DeviceTensor)>> {
        let copied = self.shared.iter().filter(|_| program.route == Route::Copied);
        let views = copied.filter_map(|&input| Some((input, sources[input].on_host()?)));
        views.map(|(input, view)| Ok((input, program.device.upload(view)?))).collect()
    }

    /// What `work` makes of each phase's program and its inputs in a call of `whole`.
    pub fn each<'a, T: Into<Source<'a>> + Clone, U>(
        &self,
        whole: &Program,
        inputs: &Inputs<T>,
        mut work: impl FnMut(&Program, &Inputs<Source>) -> Result<U>,
    ) -> Result<(Vec<U>, Sizes)> {
        let mut results = Vec::new();
        let visit = |Parts { program, sources, sizes, .. }: &Parts| {
            let names = program.graph.inputs().iter().map(|port| port.name());
            let inputs: Inputs<Source> = names.zip(sources.iter().cloned()).collect();
            let name = |size: usize| &program.graph.sizes()[size];
            let inputs = sizes.iter().fold(inputs, |all, &(size, n)| all.size(name(size), n));
            work(program, &inputs).map(|result| results.push(result))
        };
        let call = whole.call().inputs(inputs.clone());
        let ((), sizes) = call.with_parts(|parts, _| self.run(parts, visit, |_| Ok(())))?;
        Ok((results, sizes))
    }

    /// Builds what any data needs at these sizes, unless no call with them is valid.
    pub fn build(&self, sizes: &Sizes) -> Result<()> {
        let sizes = match assumed::with_found(&self.phases, sizes.clone()) {
            Err(error) if error.kind() == ErrorKind::InvalidInput => return Ok(()),
            sizes => sizes?,
        };
        let mut each = self.phases.iter().zip(&self.programs);
        each.try_for_each(|(phase, program)| program.build_for(&phase.sizes(&sizes)))
    }

    pub fn plan(&self, sizes: Sizes) -> Result<Plan> {
        let code = |phase: usize, sizes: &Sizes| self.programs[phase].final_code(sizes);
        Plan::of_phases(&self.phases, sizes, true, code)
    }

    pub fn plan_for<'a, T: Into<Source<'a>> + Clone>(
        &self,
        whole: &Program,
        inputs: &Inputs<T>,
    ) -> Result<Plan> {
        let (codes, sizes) =
            self.each(whole, inputs, |phase, inputs| phase.call().inputs(inputs.clone()).code())?;
        Plan::of_call(&self.phases, sizes, codes)
    }
}
