//! Finds a small case on which the kernels still depart from the interpreter.
//!
//! Storing an intermediate changes the plan, which can hide a fault or move it. So nothing is
//! inferred from the whole graph: each candidate is built and run, and kept only if it shows the
//! symptom. Later operations are dropped first, so of several faults the first is left.

mod case;
mod excerpt;

use std::ops::Range;
use std::time::{Duration, Instant};

pub use case::{Case, Symptom};
use excerpt::Excerpt;
use kfuse::{Device, Graph, Options, Program, Result, Tensor, interpret};
use kfuse_ir::graph::NodeId;
use kfuse_ir::scalar::Scalar;
use rustc_hash::FxHashSet;

use crate::steps::Course;

/// The smallest case that was found.
pub struct Shrunk {
    pub case: Case,
    pub symptom: Symptom,
    /// Its first output that differs, as errors name that operation of the whole graph.
    pub culprit: String,
    pub operations: usize,
    /// The step that it is taken from, counted from 1.
    pub step: Option<u64>,
    /// Whether every smaller candidate was tried.
    pub is_minimal: bool,
}

/// Starts no new candidate after `budget`. Gives `None` if no single call, built afresh, shows a
/// symptom.
pub fn shrink(
    case: &Case,
    course: Option<&Course>,
    device: &Device,
    options: Options,
    budget: Duration,
) -> Result<Option<Shrunk>> {
    let options = options.cache(None);
    let mut bench = Bench { device, options, start: Instant::now(), budget, built: None };
    let Some((case, step, symptom)) = bench.first_bad_call(case.clone(), course)? else {
        return Ok(None);
    };
    let (best, tried) = (Excerpt::all_of(&case), FxHashSet::default());
    let mut search = Search { bench, best, case, symptom, tried };
    let is_minimal = search.run().is_ok();
    let Search { best, case, symptom, .. } = &search;
    let last = || best.outputs.iter().copied().max().expect("a graph has an output");
    Ok(Some(Shrunk {
        culprit: best.body().describe(first_differing(best, symptom).unwrap_or_else(last)),
        operations: best.operations.iter().filter(|&&id| !best.is_array(id)).count(),
        case: case.clone(),
        symptom: search.symptom,
        step: course.map(|_| step + 1),
        is_minimal,
    }))
}

fn first_differing(excerpt: &Excerpt, symptom: &Symptom) -> Option<NodeId> {
    symptom.differing.iter().map(|&position| excerpt.outputs[position]).min()
}

/// Builds and runs cases.
struct Bench<'a> {
    device: &'a Device,
    options: Options,
    start: Instant,
    budget: Duration,
    /// The last build, which serves other steps and other sizes.
    built: Option<(Graph, Result<Program>)>,
}

impl Bench<'_> {
    fn program(&mut self, graph: &Graph) -> &Result<Program> {
        self.built.take_if(|built| built.0 != *graph);
        let build = || (graph.clone(), Program::new(graph, self.device, &self.options));
        &self.built.get_or_insert_with(build).1
    }

    fn has_time(&self) -> bool {
        self.start.elapsed() < self.budget
    }

    /// The first step that goes wrong as a call by itself, from the interpreter's state.
    fn first_bad_call(
        &mut self,
        mut case: Case,
        course: Option<&Course>,
    ) -> Result<Option<(Case, u64, Symptom)>> {
        for step in 0..course.map_or(1, |course| course.count) {
            if let Some((name, first)) = course.and_then(|course| course.number.as_ref()) {
                let port = case.graph.inputs().iter().find(|port| port.name() == name);
                let mut number =
                    Tensor::zeros(port.expect("the steps suit the graph").dtype(), &[])?;
                let value = i128::from(*first) + i128::from(step);
                Scalar::from_int(number.dtype(), value).write(&mut number, 0);
                case.set(name, number);
            }
            let wanted = interpret(&case.graph, case.inputs())?;
            if let Some(symptom) = case.symptom(self.program(&case.graph), &wanted)? {
                return Ok(Some((case, step, symptom)));
            } else if !self.has_time() {
                break;
            }
            for (input, output) in course.iter().flat_map(|course| &course.carries) {
                case.set(input, wanted[output].view().to_tensor()?);
            }
        }
        Ok(None)
    }
}

/// The time is over, or the device can no longer be asked.
struct Stopped;

struct Search<'a> {
    bench: Bench<'a>,
    best: Excerpt,
    case: Case,
    symptom: Symptom,
    /// The operations and the outputs of each candidate so far.
    tried: FxHashSet<[Vec<NodeId>; 2]>,
}

impl Search<'_> {
    fn run(&mut self) -> Result<(), Stopped> {
        self.keep_one_output()?;
        // Weights are slow to build with and long as text, and seldom matter.
        let arrays = self.best.operations.iter().copied().filter(|&id| self.best.is_array(id));
        let arrays: Vec<_> = arrays.collect();
        if !arrays.is_empty() {
            self.attempt(|best| best.without_operations(&arrays).ok())?;
        }
        loop {
            let before = self.tried.len();
            self.drop_runs(
                |best| best.operations.len(),
                |best, run| best.without_operations(&best.operations[run]).ok(),
            )?;
            self.drop_runs(|best| best.outputs.len(), |best, run| Some(best.without_outputs(run)))?;
            if self.tried.len() == before {
                return self.lower_sizes();
            }
        }
    }

    fn keep_one_output(&mut self) -> Result<(), Stopped> {
        match first_differing(&self.best, &self.symptom) {
            Some(first) if self.best.outputs.len() > 1 => {
                self.attempt(|best| Some(best.with_outputs(vec![first]))).map(drop)
            }
            _ => Ok(()),
        }
    }

    /// Tries to drop each half of a list, then each quarter, and so on, from its end.
    fn drop_runs(
        &mut self,
        length: fn(&Excerpt) -> usize,
        without: fn(&Excerpt, Range<usize>) -> Option<Excerpt>,
    ) -> Result<(), Stopped> {
        let mut run = usize::MAX;
        while run > 1 {
            let mut end = length(&self.best);
            run = run.min(end).div_ceil(2);
            while end > 0 {
                let start = end.saturating_sub(run);
                let leaves_some = end - start < length(&self.best);
                if leaves_some && self.attempt(|best| without(best, start..end))? {
                    self.keep_one_output()?;
                }
                end = start.min(length(&self.best));
            }
        }
        Ok(())
    }

    /// Gives each size the least power of two that will do.
    fn lower_sizes(&mut self) -> Result<(), Stopped> {
        for (name, value) in self.case.sizes.clone() {
            for lower in (0..).map(|power| 1 << power).take_while(|&lower| lower < value) {
                self.check_time()?;
                let candidate = self.best.with_size(&self.case.graph, &name, lower);
                if candidate.map_or(Ok(false), |candidate| self.adopt_if_bad(candidate))? {
                    break;
                }
            }
        }
        Ok(())
    }

    fn attempt(&mut self, make: impl FnOnce(&Excerpt) -> Option<Excerpt>) -> Result<bool, Stopped> {
        self.check_time()?;
        match make(&self.best) {
            Some(new) if self.tried.insert([new.operations.clone(), new.outputs.clone()]) => {
                self.adopt_if_bad(new)
            }
            _ => Ok(false),
        }
    }

    fn adopt_if_bad(&mut self, candidate: Excerpt) -> Result<bool, Stopped> {
        let Ok(case) = candidate.case() else { return Ok(false) };
        // Smaller sizes can leave an index out of range.
        let Ok(wanted) = interpret(&case.graph, case.inputs()) else { return Ok(false) };
        match case.symptom(self.bench.program(&case.graph), &wanted).map_err(|_| Stopped)? {
            Some(symptom) if symptom.is_error() == self.symptom.is_error() => {
                (self.best, self.case, self.symptom) = (candidate, case, symptom);
                Ok(true)
            }
            _ => Ok(false),
        }
    }

    fn check_time(&self) -> Result<(), Stopped> {
        self.bench.has_time().then_some(()).ok_or(Stopped)
    }
}
