//! Runs a graph as one program for each of its phases, and one for the step of each loop between them.

use std::mem::take;
use std::sync::Arc;

use kfuse_ir::bind::Sizes;
use kfuse_ir::graph::NodeId;
use kfuse_ir::phases::{Origin, Phase, Stride, split};
use kfuse_ir::{ErrorKind, Graph, Inputs, Result};

use super::Program;
use super::call::{Wait, complete};
use super::job::{Job, Parts};
use super::workspace::recycle;
use crate::plan::assumed;
use crate::runtime::{Device, DeviceTensor, Route, Source, Staging};
use crate::{Options, Plan};

pub(super) struct Phased {
    phases: Arc<[Phase]>,
    pub programs: Vec<Program>,
    pub steps: Vec<Program>,
    /// The inputs that are read by several phases, or by the trips of a loop.
    shared: Vec<usize>,
}

impl Program {
    /// One that runs all its loops in kernels.
    pub(super) fn phase(graph: &Graph, device: &Device, options: &Options) -> Program {
        Program { splits: None, ..Program::lazy(graph, device, options) }
    }
}

impl Phased {
    pub fn new(
        Program { graph, device, options, replaced, .. }: &Program,
        hosted: &[(NodeId, Stride)],
    ) -> Phased {
        let phases: Arc<[Phase]> = split(graph, hosted).into();
        let mut programs = Vec::from_iter(
            phases.iter().map(|phase| Program::phase(&phase.graph, device, options)),
        );
        let (last, inputs) = (programs.len() - 1, &phases[programs.len() - 1].inputs);
        let own = |&(input, output): &(usize, usize)| {
            Some((inputs.iter().position(|&own| own == Origin::Input(input))?, output))
        };
        programs[last].replaced = replaced.iter().filter_map(own).collect();
        let loops = || phases.iter().flat_map(|phase| &phase.loops);
        let steps = loops().map(|own| Program {
            replaced: own.replaced(),
            ..Program::lazy(&own.step, device, options)
        });
        let mut readers = vec![0; graph.inputs().len()];
        let in_loops = loops().flat_map(|own| own.others.iter().chain(&own.others));
        for origin in phases.iter().flat_map(|phase| &phase.inputs).chain(in_loops) {
            if let Origin::Input(input) = *origin {
                readers[input] += 1;
            }
        }
        let shared = (0..readers.len()).filter(|&input| readers[input] > 1).collect();
        Phased { programs, steps: steps.collect(), phases, shared }
    }

    /// Runs all phases but the last, and gives that to `last`. `visit` sees each phase beforehand.
    /// Also gives the sizes of the call.
    pub fn run<T>(
        &self,
        Parts { program, sources, destinations, lists, gate, .. }: Parts,
        mut sizes: Sizes,
        mut visit: impl FnMut(&Parts) -> Result<()>,
        last: impl FnOnce(Parts) -> Result<T>,
    ) -> Result<(T, Sizes)> {
        let mut steps = self.steps.iter();
        if !self.steps.is_empty() {
            gate.pass(Wait::LongKernels)?;
        }
        let uploaded = self.upload(program, &sources)?;
        let mut kept: Vec<Option<DeviceTensor>> = Vec::new();
        for (number, (phase, program)) in self.phases.iter().zip(&self.programs).enumerate() {
            let given = |input: usize| match uploaded.iter().find(|copy| copy.0 == input) {
                Some((_, copy)) => copy.into(),
                None => sources[input].clone(),
            };
            let mut own: Vec<Source> = take(&mut lists.sources);
            own.extend(phase.inputs.iter().map(|&origin| source(origin, &kept, given)));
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
            for (own, step) in phase.loops.iter().zip(&mut steps) {
                let mut state =
                    Vec::from_iter(kept[own.state.clone()].iter_mut().filter_map(Option::take));
                let begins = own.begins.and_then(|value| kept[value].take());
                let others =
                    Vec::from_iter(own.others.iter().map(|&origin| source(origin, &kept, given)));
                step.repeat((own, &sizes), (&mut state, &others), begins, gate)?;
                drop(others);
                kept.splice(own.state.clone(), state.into_iter().map(Some));
            }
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
        let ((), sizes) = call.with_parts(|parts, _| {
            let (_, sizes) = parts.split()?.expect("the call has these phases");
            self.run(parts, sizes, visit, |_| Ok(()))
        })?;
        Ok((results, sizes))
    }

    /// Builds what any data needs at these sizes, unless no call with them is valid.
    pub fn build(&self, sizes: &Sizes) -> Result<()> {
        let sizes = match assumed::with_found(&self.phases, sizes.clone()) {
            Err(error) if error.kind() == ErrorKind::InvalidInput => return Ok(()),
            sizes => sizes?,
        };
        let mut each = self.phases.iter().zip(&self.programs);
        each.try_for_each(|(phase, program)| program.build_for(&phase.sizes(&sizes)))?;
        let mut loops = self.phases.iter().flat_map(|phase| &phase.loops).zip(&self.steps);
        loops.try_for_each(|(own, step)| step.build_trips(own, &sizes))
    }

    pub fn plan(&self, sizes: Sizes) -> Result<Plan> {
        let code = |phase: usize, sizes: &Sizes| self.programs[phase].final_code(sizes);
        Plan::of_phases(&self.phases, sizes, true, code)?
            .with_loops(|own, _, sizes| self.steps[own].plan_at(sizes))
    }

    pub fn plan_for<'a, T: Into<Source<'a>> + Clone>(
        &self,
        whole: &Program,
        inputs: &Inputs<T>,
    ) -> Result<Plan> {
        let (codes, sizes) =
            self.each(whole, inputs, |phase, inputs| phase.call().inputs(inputs.clone()).code())?;
        Plan::of_call(&self.phases, sizes, codes)?
            .with_loops(|own, _, sizes| self.steps[own].plan_at(sizes))
    }
}

/// `given` has the inputs of the whole graph.
fn source<'a, 'b: 'a>(
    origin: Origin,
    kept: &'a [Option<DeviceTensor>],
    given: impl Fn(usize) -> Source<'b>,
) -> Source<'a> {
    match origin {
        Origin::Kept(value) => kept[value].as_ref().expect("it is still read").into(),
        Origin::Input(input) => given(input),
    }
}
