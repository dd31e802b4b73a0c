//! One run of a stream: its passes over the rows, and then the outputs that are not batched.

use std::cell::OnceCell;
use std::ops::Range;
use std::vec::IntoIter;

use kfuse_ir::bind::Sizes;
use kfuse_ir::graph::{Body, NodeId};
use kfuse_ir::{Dim, Outputs, Result, Tensor, TensorView};
use rustc_hash::FxHashMap;

use super::Part;
use super::conveyor::{Conveyor, Load};
use super::engine::{Argument, Engine, Placed, Runner};
use super::fold::Fold;
use super::roles::Roles;
use super::rows::{Regrouper, Rows};
use super::stage::{Feed, SizedGraph, Stage, TOTAL, UNITS};
use crate::DeviceTensor;

pub struct Job<'a> {
    engine: &'a Engine,
    roles: &'a Roles,
    /// The other sizes, and the found ones that are known so far.
    sizes: Vec<(String, usize)>,
    /// What [`Feed::Whole`] stands for.
    whole: FxHashMap<NodeId, Placed>,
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
    /// The stage for most batches, and if its unit is not 1, one for the rows that are left.
    stages: Vec<(Stage, OnceCell<Runner>)>,
    /// Every batch but the last has a multiple of this many rows.
    unit: usize,
    regrouper: Regrouper,
    conveyor: Option<Conveyor>,
    /// The number of the next row to compute.
    rows_done: usize,
}

/// What a pass leaves.
pub struct Ended {
    pub number: usize,
    pub rows: usize,
    pub folds: Vec<Fold>,
}

impl<'a> Job<'a> {
    /// `shared` has the inputs that are not batched, each with its position.
    pub fn new(
        engine: &'a Engine,
        roles: &'a Roles,
        sizes: &[(String, usize)],
        shared: impl Iterator<Item = (usize, TensorView<'a>)>,
        total: Option<usize>,
    ) -> Result<Job<'a>> {
        let whole = shared
            .map(|(position, view)| Ok((NodeId::from_u32(position as u32), engine.place(view)?)));
        let (sizes, whole) = (sizes.to_vec(), whole.collect::<Result<_>>()?);
        let mut job = Job { engine, roles, sizes, whole, total };
        job.find_sizes(0).map(|()| job)
    }

    fn sized(&self) -> SizedGraph<'_> {
        SizedGraph { roles: self.roles, sizes: &self.sizes }
    }

    fn find_sizes(&mut self, passes: usize) -> Result<()> {
        for (id, name) in self.roles.found_after(passes) {
            let value = self.compute(&[id])?[0].as_slice::<i64>()?[0];
            self.sizes.push((name.to_owned(), Sizes::found_length(name, value)?));
        }
        Ok(())
    }

    /// All of a pass, from the first row.
    pub fn begin(&self, number: usize) -> Result<Pass<'_>> {
        let folds = self.folds(self.roles.folds(number), 0, true)?;
        self.begin_at(number, 0, folds, number == self.roles.output_pass)
    }

    /// Folds whose next row is `first`. Scatters start from their targets only `from_targets`.
    pub fn folds(
        &self,
        nodes: impl Iterator<Item = (NodeId, usize)>,
        first: usize,
        from_targets: bool,
    ) -> Result<Vec<Fold>> {
        let target = |id| from_targets.then(|| Ok(self.compute(&[id])?.remove(0))).transpose();
        nodes.map(|(id, axis)| Fold::new(self.sized(), id, axis, first, target)).collect()
    }

    /// Some of a pass's `folds` and perhaps its batched outputs, from row `first`.
    pub fn begin_at(
        &self,
        number: usize,
        first: usize,
        folds: Vec<Fold>,
        has_outputs: bool,
    ) -> Result<Pass<'_>> {
        let sized = self.sized();
        let (names, results) = self.outputs(|batched| batched && has_outputs);
        let unit = folds.iter().map(Fold::unit).max().unwrap_or(1);
        let by_blocks = folds.iter().filter(|fold| !fold.takes_subtrees());
        let mut units = vec![by_blocks.map(Fold::unit).max().unwrap_or(1), 1];
        units.dedup();
        let mut stages = Vec::new();
        for unit in units {
            stages.extend(sized.stage(&results, &folds, unit)?.map(|new| (new, OnceCell::new())));
        }
        let (regrouper, conveyor) = (Regrouper::new(unit), self.engine.conveyor()?);
        Ok(Pass {
            job: self,
            number,
            names,
            folds,
            stages,
            unit,
            regrouper,
            conveyor,
            rows_done: first,
        })
    }

    /// Keeps the results of a pass's folds for the stages that follow.
    pub fn keep(&mut self, Ended { number, rows, folds }: Ended) -> Result<()> {
        self.total = Some(rows);
        for fold in folds {
            self.whole.insert(fold.id, self.engine.place(fold.finish(rows)?.view())?);
        }
        self.find_sizes(number + 1)
    }

    /// The outputs that are not batched, once every pass has ended.
    pub fn finish(self) -> Result<Outputs> {
        let (names, results) = self.outputs(|batched| !batched);
        Ok(named(&names, self.compute(&results)?))
    }

    /// The values of nodes that are not batched, and need no further pass.
    fn compute(&self, results: &[NodeId]) -> Result<Vec<Tensor>> {
        let Some(stage) = self.sized().stage(results, &[], 1)? else { return Ok(Vec::new()) };
        let arguments = stage.feeds.iter().map(|feed| match feed {
            Feed::Whole(id) => self.whole[id].argument(),
            _ => unreachable!("a value that is not batched needs no rows"),
        });
        let sizes = [(TOTAL, self.total.unwrap_or(0))];
        self.engine.runner(&stage.graph)?.run(arguments, &sizes)
    }

    /// The names and nodes of the outputs that `wanted` takes, given whether each is batched.
    fn outputs(&self, wanted: impl Fn(bool) -> bool) -> (Vec<&'a str>, Vec<NodeId>) {
        let roles = self.roles;
        let outputs = roles.graph.outputs().iter().zip(&Body::of(&roles.graph).results);
        let outputs = outputs.filter(|(_, id)| wanted(roles.of(**id).axis().is_some()));
        outputs.map(|(port, &id)| (port.name(), id)).unzip()
    }
}

impl Pass<'_> {
    /// The most rows up to `limit`, or else the fewest, whose batches are computed as they are.
    fn batch_rows(&self, limit: usize) -> usize {
        let rows = (limit / self.unit).max(1) * self.unit;
        if self.folds.iter().any(Fold::takes_subtrees) { 1 << rows.ilog2() } else { rows }
    }

    /// Cuts its next `count` rows into batches of about `limit`, counted from the first of those.
    pub fn batches(
        &self,
        count: usize,
        limit: usize,
    ) -> impl Iterator<Item = Range<usize>> + use<> {
        let step = self.batch_rows(limit);
        // A subtree starts at a multiple of its length.
        let past =
            if self.folds.iter().any(Fold::takes_subtrees) { self.rows_done % step } else { 0 };
        let starts = (0..if count == 0 { 0 } else { past + count }).step_by(step);
        starts.map(move |at| at.saturating_sub(past)..count.min(at.saturating_add(step) - past))
    }

    /// Whether it reads rows of each of the graph's inputs.
    pub fn reads(&self) -> Vec<bool> {
        let mut reads = vec![false; self.job.roles.graph.inputs().len()];
        for feed in self.stages.iter().flat_map(|(stage, _)| &stage.feeds) {
            if let Feed::Rows(position) = *feed {
                reads[position] = true;
            }
        }
        reads
    }

    /// Takes in the next rows, and computes all that fill whole units.
    pub fn feed(&mut self, rows: &Rows) -> Result<Vec<Part>> {
        let Some(ready) = self.regrouper.push(rows)? else { return Ok(Vec::new()) };
        let (mut parts, mut first) = (Vec::new(), 0);
        while first < ready.count {
            let mut count = self.batch_rows(ready.count - first);
            if self.rows_done > 0 && self.folds.iter().any(Fold::takes_subtrees) {
                count = count.min(1 << self.rows_done.trailing_zeros());
            }
            self.compute(&ready.cut(first..first + count)?, &mut parts)?;
            first += count;
        }
        Ok(parts)
    }

    /// Computes the rows that are left.
    pub fn end(mut self) -> Result<(Vec<Part>, Ended)> {
        let mut parts = Vec::new();
        if let Some(rest) = self.regrouper.rest()? {
            self.compute(&rest, &mut parts)?;
        }
        self.drain(&mut parts)?;
        Ok((parts, Ended { number: self.number, rows: self.rows_done, folds: self.folds }))
    }

    /// Sets a batch on its way, and adds to `parts` those that are complete by then.
    fn compute(&mut self, batch: &Rows, parts: &mut Vec<Part>) -> Result<()> {
        let rows = self.rows_done..self.rows_done + batch.count;
        self.rows_done = rows.end;
        let Some((stage, _)) = self.stage(&rows) else {
            parts.push(self.part((rows, Vec::new())));
            return Ok(());
        };
        let views = stage.feeds.iter().filter_map(|feed| match *feed {
            Feed::Rows(position) => Some(batch.tensor(position).0),
            _ => None,
        });
        let views: Vec<_> = views.collect();
        let fits = |conveyor: &Conveyor| self.bytes(stage, &rows, &views) <= conveyor.most_bytes;
        if self.conveyor.as_ref().is_some_and(fits) {
            return self.advance(Some((rows, views)), parts);
        }
        self.drain(parts)?;
        let inputs = views.into_iter().map(Argument::Host);
        let mut outputs = self.run(&rows, inputs, |runner, all, sizes| runner.run(all, sizes))?;
        self.update(&rows, outputs.split_off(self.names.len()))?;
        parts.push(self.part((rows, outputs)));
        Ok(())
    }

    /// Moves each batch on the conveyor one step on.
    fn advance(&mut self, next: Option<Load<TensorView>>, parts: &mut Vec<Part>) -> Result<()> {
        let mut conveyor = self.conveyor.take().expect("the pass has a conveyor");
        let done = conveyor.advance(next, |rows, inputs| {
            let inputs = inputs.iter().map(Argument::Device);
            let mut outputs =
                self.run(rows, inputs, |runner, all, sizes| runner.run_on_device(all, sizes))?;
            // The next batch goes on from these, so they cannot wait for the conveyor.
            let states = outputs.split_off(self.names.len()).into_iter();
            self.update(rows, states.map(DeviceTensor::into_host).collect::<Result<_>>()?)?;
            Ok(outputs)
        });
        self.conveyor = Some(conveyor);
        parts.extend(done?.map(|load| self.part(load)));
        Ok(())
    }

    fn drain(&mut self, parts: &mut Vec<Part>) -> Result<()> {
        while self.conveyor.as_ref().is_some_and(|conveyor| !conveyor.is_empty()) {
            self.advance(None, parts)?;
        }
        Ok(())
    }

    fn stage(&self, rows: &Range<usize>) -> Option<&(Stage, OnceCell<Runner>)> {
        self.stages.iter().find(|(stage, _)| rows.len().is_multiple_of(stage.unit))
    }

    /// The size of a batch's inputs and batched outputs.
    fn bytes(&self, stage: &Stage, rows: &Range<usize>, inputs: &[TensorView]) -> usize {
        // Their shapes name no other size.
        let length = |dim: &Dim| dim.eval(&|_| (rows.len() / stage.unit) as i64) as usize;
        let outputs = stage.graph.outputs()[..self.names.len()].iter().map(|port| {
            port.shape().iter().map(length).fold(port.dtype().bytes(), usize::saturating_mul)
        });
        outputs.chain(inputs.iter().map(|x| x.as_bytes().len())).fold(0, usize::saturating_add)
    }

    /// Has `call` run the stage for these rows. `inputs` has one for each of its [`Feed::Rows`].
    fn run<'r, T>(
        &self,
        rows: &Range<usize>,
        mut inputs: impl Iterator<Item = Argument<'r>>,
        call: impl for<'c> FnOnce(&'c Runner, IntoIter<Argument<'c>>, &[(&str, usize)]) -> Result<T>,
    ) -> Result<T> {
        let Job { engine, whole, total, .. } = self.job;
        let (stage, runner) = self.stage(rows).expect("the pass computes something");
        let runner = match runner.get() {
            Some(runner) => runner,
            None => engine.runner(&stage.graph).map(|new| runner.get_or_init(|| new))?,
        };
        let first_row = Tensor::new(&[], &[rows.start as i64])?;
        let arguments = stage.feeds.iter().map(|&feed| match feed {
            Feed::Whole(id) => whole[&id].argument(),
            Feed::Rows(_) => inputs.next().expect("a batch has what its stage reads"),
            Feed::State { fold, slot } => Argument::Host(self.folds[fold].state()[slot].view()),
            Feed::FirstRow => Argument::Host(first_row.view()),
        });
        let sizes = [(UNITS, rows.len() / stage.unit), (TOTAL, total.unwrap_or(0))];
        call(runner, arguments.collect::<Vec<_>>().into_iter(), &sizes)
    }

    /// Gives the folds what a stage has computed for them.
    fn update(&mut self, rows: &Range<usize>, outputs: Vec<Tensor>) -> Result<()> {
        let mut outputs = outputs.into_iter();
        self.folds.iter_mut().try_for_each(|fold| fold.update(rows.len(), &mut outputs))
    }

    fn part(&self, (rows, outputs): Load<Tensor>) -> Part {
        Part { pass: self.number, rows, outputs: named(&self.names, outputs) }
    }
}

fn named(names: &[&str], tensors: impl IntoIterator<Item = Tensor>) -> Outputs {
    names.iter().map(|&name| name.to_owned()).zip(tensors).collect()
}
