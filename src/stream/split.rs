//! A run whose rows are computed in stretches, in any order and in any process, as Dask's are.
//! Not part of kfuse's public surface.
//!
//! A stretch gives a [`Partial`] for each [`Group`] of folds, and those of neighbouring rows merge.
//! The one for all rows has *ended*, and later passes start from it. The steps share nothing else.

use std::ops::Range;

use kfuse_ir::graph::{Body, NodeId};
use kfuse_ir::{Inputs, Outputs, Result, TensorView};

use super::fold::{Fold, Saved, is_chained, unit_ahead};
use super::job::{Ended, Job, Pass};
use super::roles::Roles;
use super::signature::{Signature, invalid};
use super::stage::SizedGraph;
use super::{Part, Stream, complete};

/// Those folds of a pass that are chained, or the others.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Group {
    pub pass: usize,
    /// Whether each stretch must go on from the partial result of all the rows before it.
    pub is_chained: bool,
}

/// What some rows leave in a group's folds.
#[derive(Clone, Debug)]
pub struct Partial {
    pub group: Group,
    pub rows: Range<usize>,
    pub states: Vec<Vec<Saved>>,
}

/// Some rows of each batched input.
pub struct Stretch<'a> {
    /// Counted from the start of the data.
    pub rows: Range<usize>,
    pub inputs: Vec<(&'a str, TensorView<'a>)>,
    /// How many are computed at a time, as in [`Stream::run`].
    pub batch_rows: usize,
}

/// A run in which some passes have ended.
pub struct Split<'a> {
    roles: &'a Roles,
    signature: Signature<'a>,
    job: Job<'a>,
    total: usize,
    /// The groups that have not ended.
    open: Vec<Group>,
}

impl Group {
    fn folds(self, roles: &Roles) -> impl Iterator<Item = (NodeId, usize)> {
        let body = Body::of(&roles.graph);
        roles.folds(self.pass).filter(move |&(id, _)| is_chained(body, id) == self.is_chained)
    }
}

#[doc(hidden)]
impl Stream {
    /// The groups that have folds, in the order of their passes.
    pub fn groups(&self) -> Vec<Group> {
        let both = |pass| [false, true].map(|is_chained| Group { pass, is_chained });
        let all = (0..self.roles.passes).flat_map(both);
        all.filter(|group| group.folds(&self.roles).next().is_some()).collect()
    }

    /// A group's stretches must start at multiples of this many rows, given the graph's sizes.
    pub fn unit(&self, group: Group, sizes: &[(String, usize)]) -> usize {
        let others = sizes.iter().filter(|size| size.0 != self.roles.size);
        let sized = SizedGraph { roles: &self.roles, sizes: &others.cloned().collect::<Vec<_>>() };
        group.folds(&self.roles).map(|(id, axis)| unit_ahead(sized, id, axis)).max().unwrap_or(1)
    }

    /// How many passes must have ended before the batched outputs can be computed.
    pub fn output_pass(&self) -> usize {
        self.roles.output_pass
    }

    /// `shared` has the inputs that are not batched, and every size. `ended` has a partial result
    /// of all the rows for each group of the first few passes, in order.
    pub fn split<'a>(
        &'a self,
        shared: Inputs<TensorView<'a>>,
        ended: &[Partial],
    ) -> Result<Split<'a>> {
        let roles = &self.roles;
        let mut signature = Signature::new(roles, shared)?;
        let Some(total) = signature.total else {
            return Err(invalid(format!("a split run needs the value of `{}`", roles.size)));
        };
        signature.solve_sizes(None)?;
        let job = self.job(&signature.shared, &signature.sizes, Some(total))?;
        let mut split = Split { roles, signature, job, total, open: self.groups() };
        for partials in ended.chunk_by(|a, b| a.group.pass == b.group.pass) {
            split.end(partials)?;
        }
        Ok(split)
    }
}

impl Split<'_> {
    /// The partial result for the rows of the `earlier` ones and of the `next` stretch, which all
    /// lie end to end.
    pub fn fold(
        &self,
        group: Group,
        earlier: &[Partial],
        next: Option<Stretch>,
    ) -> Result<Partial> {
        self.check_ended(group.pass)?;
        let ranges = earlier.iter().map(|x| &x.rows).chain(next.as_ref().map(|next| &next.rows));
        let rows = self.joined(ranges.clone())?;
        let mut folds = self.absorbed(group, rows.start, earlier)?;
        let unit = folds.iter().map(Fold::unit).max().unwrap_or(1);
        if let Some(odd) = ranges.into_iter().find(|rows| !rows.start.is_multiple_of(unit)) {
            return Err(invalid(format!("rows {odd:?} do not start at a multiple of {unit}")));
        }
        if let Some(next) = next {
            let pass = self.job.begin_at(group.pass, next.rows.start, folds, false)?;
            folds = self.complete(pass, next, |_| Ok(()))?.folds;
        }
        let states = folds.into_iter().map(Fold::save).collect::<Result<_>>()?;
        Ok(Partial { group, rows, states })
    }

    /// Gives `sink` a stretch of the batched outputs, in parts.
    pub fn map(&self, stretch: Stretch, sink: impl FnMut(Part) -> Result<()>) -> Result<()> {
        let number = self.roles.output_pass;
        self.check_ended(number)?;
        let first = self.joined([&stretch.rows].into_iter())?.start;
        self.complete(self.job.begin_at(number, first, Vec::new(), true)?, stretch, sink).map(drop)
    }

    /// The outputs that are not batched.
    pub fn finish(self) -> Result<Outputs> {
        self.check_ended(self.roles.passes)?;
        self.job.finish()
    }

    /// Ends the next pass.
    fn end(&mut self, partials: &[Partial]) -> Result<()> {
        let number = self.open.first().map_or(0, |group| group.pass);
        let wanted = self.open.iter().take_while(|group| group.pass == number);
        let given = partials.iter().map(|partial| (partial.group, partial.rows.clone()));
        if !given.eq(wanted.map(|&group| (group, 0..self.total))) {
            return Err(invalid(format!("pass {number} ends with all the rows of each group")));
        }
        let mut folds = Vec::new();
        for partial in partials {
            folds.extend(self.absorbed(partial.group, 0, std::slice::from_ref(partial))?);
        }
        self.open.drain(..partials.len());
        self.job.keep(Ended { number, rows: self.total, folds })
    }

    fn check_ended(&self, passes: usize) -> Result<()> {
        match self.open.first().filter(|group| group.pass < passes) {
            Some(group) => Err(invalid(format!("pass {} has not ended", group.pass))),
            None => Ok(()),
        }
    }

    /// The rows of all `ranges`. Only a run without rows has an empty one, so that one alone is at
    /// the start, where scatters take in their targets.
    fn joined<'r>(&self, ranges: impl Iterator<Item = &'r Range<usize>>) -> Result<Range<usize>> {
        let ranges: Vec<_> = ranges.collect();
        let has_rows = |rows: &&Range<usize>| !rows.is_empty() && rows.end <= self.total;
        match ranges[..] {
            [Range { start: 0, end: 0 }] if self.total == 0 => Ok(0..0),
            [first, ..]
                if ranges.iter().all(has_rows) && ranges.is_sorted_by(|a, b| a.end == b.start) =>
            {
                Ok(first.start..ranges[ranges.len() - 1].end)
            }
            _ => Err(invalid(format!("rows {ranges:?} are no stretch of {} rows", self.total))),
        }
    }

    /// A group's folds from row `first`, once they have taken in the `partials` that start there.
    fn absorbed(&self, group: Group, first: usize, partials: &[Partial]) -> Result<Vec<Fold>> {
        if group.is_chained && (first > 0 || partials.len() > 1) {
            return Err(invalid("a scatter in order goes on from all earlier rows at once".into()));
        }
        let from_targets = first == 0 && partials.is_empty();
        let mut folds = self.job.folds(group.folds(self.roles), first, from_targets)?;
        for (place, partial) in partials.iter().enumerate() {
            if (partial.group, partial.states.len()) != (group, folds.len()) {
                return Err(invalid("a partial result is of other folds".into()));
            }
            let mut pairs = folds.iter_mut().zip(&partial.states);
            pairs.try_for_each(|(fold, state)| fold.absorb(state, place == 0))?;
        }
        Ok(folds)
    }

    fn complete(
        &self,
        pass: Pass,
        Stretch { rows, inputs, batch_rows }: Stretch,
        mut sink: impl FnMut(Part) -> Result<()>,
    ) -> Result<Ended> {
        let given = self.signature.counted(inputs, rows.len())?;
        let all = given.only(&pass.reads());
        let batches = pass.batches(rows.len(), batch_rows).map(|rows| all.cut(rows));
        complete(pass, batches, |pass, batch| pass.feed(batch), &mut sink)
    }
}
