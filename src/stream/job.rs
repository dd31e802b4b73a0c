//! One run of a stream: its passes over the rows, and then the outputs that are not batched.

use std::cell::OnceCell;

use kfuse_ir::graph::NodeId;
use kfuse_ir::{Outputs, Result, Tensor};
use rustc_hash::FxHashMap;

use super::Part;
use super::engine::{Argument, Engine, Placed, Runner};
use super::fold::Fold;
use super::rows::{Held, Regrouper, Rows};
use super::stage::{Feed, Problem, Stage, TOTAL, UNITS};

pub struct Job<'a> {
    engine: &'a Engine,
    problem: Problem<'a>,
    /// What [`Feed::Whole`] stands for.
    whole: FxHashMap<NodeId, Placed<'a>>,
    /// The number of all the rows. It is known before any stage needs it.
    total: Option<usize>,
}

/// A pass that is under way.
pub struct Pass<'a> {
    job: &'a Job<'a>,
    number: usize,
    /// The names of the batched outputs that it computes.
    names: Vec<&'a str>,
    folds: Vec<Fold>,
    /// For whole units of rows, and for the rows that are left at the end.
    stages: [Option<(Stage, OnceCell<Runner>)>; 2],
    regrouper: Regrouper,
    rows_done: usize,
}

/// What a pass leaves.
pub struct Ended {
    pub rows: usize,
    folds: Vec<Fold>,
}

impl<'a> Job<'a> {
    /// `shared` has the inputs that are not batched, each with its position.
    pub fn new(
        engine: &'a Engine,
        problem: Problem<'a>,
        shared: impl Iterator<Item = (usize, Held<'a>)>,
        total: Option<usize>,
    ) -> Result<Job<'a>> {
        let whole = shared
            .map(|(position, held)| Ok((NodeId::from_u32(position as u32), engine.place(held)?)));
        Ok(Job { engine, problem, whole: whole.collect::<Result<_>>()?, total })
    }

    pub fn begin(&self, number: usize) -> Result<Pass<'_>> {
        let (problem, roles) = (self.problem, self.problem.roles);
        let folds = roles.folds(number).map(|(id, axis)| Fold::new(problem, id, axis));
        let folds = folds.collect::<Result<Vec<_>>>()?;
        let (names, results) = self.outputs(|batched| batched && number == roles.output_pass);
        let unit = folds.iter().map(Fold::unit).max().unwrap_or(1);
        let stage = |unit| -> Result<_> {
            Ok(problem.stage(&results, &folds, unit)?.map(|stage| (stage, OnceCell::new())))
        };
        let stages = [stage(unit)?, if unit > 1 { stage(1)? } else { None }];
        let regrouper = Regrouper::new(unit);
        Ok(Pass { job: self, number, names, folds, stages, regrouper, rows_done: 0 })
    }

    /// Keeps the results of a pass's folds for the stages that follow.
    pub fn keep(&mut self, Ended { rows, folds }: Ended) -> Result<()> {
        self.total = Some(rows);
        for fold in folds {
            self.whole.insert(fold.id, self.engine.place(Held::Owned(fold.finish(rows)?))?);
        }
        Ok(())
    }

    /// The outputs that are not batched, once every pass has ended.
    pub fn finish(self) -> Result<Outputs> {
        let (names, results) = self.outputs(|batched| !batched);
        let Some(stage) = self.problem.stage(&results, &[], 1)? else { return Ok(named(&[], [])) };
        let arguments = stage.feeds.iter().map(|feed| match feed {
            Feed::Whole(id) => self.whole[id].argument(),
            _ => unreachable!("a value that is not batched needs no rows"),
        });
        let sizes = [(TOTAL, self.total.unwrap_or(0))];
        let outputs = self.engine.runner(&stage.graph)?.run(arguments, &sizes)?;
        Ok(named(&names, outputs))
    }

    /// The names and nodes of the outputs that `wanted` takes, given whether each is batched.
    fn outputs(&self, wanted: impl Fn(bool) -> bool) -> (Vec<&'a str>, Vec<NodeId>) {
        let roles = self.problem.roles;
        let outputs = roles.graph.outputs().iter().zip(&self.problem.body().results);
        let outputs = outputs.filter(|(_, id)| wanted(roles.of(**id).axis().is_some()));
        outputs.map(|(port, &id)| (port.name(), id)).unzip()
    }
}

impl Pass<'_> {
    /// Batches that are multiples of this many rows need no regrouping.
    pub fn unit(&self) -> usize {
        self.stages[0].as_ref().map_or(1, |(stage, _)| stage.unit)
    }

    /// Whether it reads rows of each of the graph's inputs.
    pub fn reads(&self) -> Vec<bool> {
        let mut reads = vec![false; self.job.problem.roles.graph.inputs().len()];
        for feed in self.stages[0].iter().flat_map(|(stage, _)| &stage.feeds) {
            if let Feed::Rows(position) = *feed {
                reads[position] = true;
            }
        }
        reads
    }

    /// Takes in the next rows, and computes all that fill whole units.
    pub fn feed(&mut self, rows: &Rows) -> Result<Option<Part>> {
        self.regrouper.push(rows)?.map(|ready| self.compute(0, &ready)).transpose()
    }

    /// Computes the rows that are left.
    pub fn end(mut self) -> Result<(Option<Part>, Ended)> {
        let last = self.regrouper.rest()?.map(|rest| self.compute(1, &rest)).transpose()?;
        Ok((last, Ended { rows: self.rows_done, folds: self.folds }))
    }

    fn compute(&mut self, stage: usize, rows: &Rows) -> Result<Part> {
        let mut outputs = match &self.stages[stage] {
            Some((stage, runner)) => self.run(stage, runner, rows)?.into_iter(),
            None => Vec::new().into_iter(),
        };
        let batched = named(&self.names, outputs.by_ref().take(self.names.len()));
        self.folds.iter_mut().try_for_each(|fold| fold.update(&mut outputs))?;
        let first = self.rows_done;
        self.rows_done += rows.count;
        Ok(Part { pass: self.number, rows: first..self.rows_done, outputs: batched })
    }

    fn run(&self, stage: &Stage, runner: &OnceCell<Runner>, rows: &Rows) -> Result<Vec<Tensor>> {
        let Job { engine, whole, total, .. } = self.job;
        let runner = match runner.get() {
            Some(runner) => runner,
            None => engine.runner(&stage.graph).map(|new| runner.get_or_init(|| new))?,
        };
        let first_row = Tensor::new(&[], &[self.rows_done as i64])?;
        let arguments = stage.feeds.iter().map(|&feed| match feed {
            Feed::Whole(id) => whole[&id].argument(),
            Feed::Rows(position) => Argument::Host(rows.tensor(position).0),
            Feed::State { fold, slot } => Argument::Host(self.folds[fold].state()[slot].view()),
            Feed::FirstRow => Argument::Host(first_row.view()),
        });
        runner.run(arguments, &[(UNITS, rows.count / stage.unit), (TOTAL, total.unwrap_or(0))])
    }
}

fn named(names: &[&str], tensors: impl IntoIterator<Item = Tensor>) -> Outputs {
    names.iter().map(|&name| name.to_owned()).zip(tensors).collect()
}
