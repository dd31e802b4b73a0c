//! Runs a family's passes over a region, printing and verifying between them.

use kfuse_ir::Result;

use super::{LoopTree, Schedule};
use crate::flow::{Flow, Labels, ValueId};
use crate::machine::Machine;
use crate::region::Region;
use crate::stage::{Listing, VERIFIES_EVERY_PASS, Verdict, blame};

/// What a pass may look at.
pub(crate) struct Context<'a> {
    pub flow: &'a Flow,
    pub machine: &'a Machine,
    /// The region as fusion made it.
    pub region: &'a Region,
    /// Inputs that no later kernel reads, each with an output that the caller would have in its place.
    pub replaceable: &'a [(ValueId, ValueId)],
}

/// A pass within a stage, with the name that `kfuse emit --stage` knows it by.
type Pass<T> = (&'static str, fn(&mut T, &Context));
/// A pass from one stage to the next.
type Lowering<From, To> = (&'static str, fn(From, &Context) -> To);

/// All that one family does to a region, in order.
#[derive(Clone, Copy)]
pub(crate) struct Passes {
    pub(super) on_region: &'static [Pass<Region>],
    pub(super) to_schedule: Lowering<Region, Schedule>,
    pub(super) on_schedule: &'static [Pass<Schedule>],
    pub(super) to_loops: Lowering<Schedule, LoopTree>,
    pub(super) on_loops: &'static [Pass<LoopTree>],
}

trait Stage {
    /// The name for its last form.
    const NAME: Option<&'static str>;

    fn print(&self, labels: Labels) -> String;
    fn check(&self, cx: &Context) -> Verdict;
}

impl Stage for Region {
    // `regions` names them as fusion made them.
    const NAME: Option<&'static str> = None;

    fn print(&self, labels: Labels) -> String {
        self.text(labels)
    }

    fn check(&self, cx: &Context) -> Verdict {
        self.verify(cx.flow)
    }
}

impl Stage for Schedule {
    const NAME: Option<&'static str> = Some("schedule");

    fn print(&self, labels: Labels) -> String {
        self.text(labels)
    }

    fn check(&self, cx: &Context) -> Verdict {
        self.verify(cx, None)
    }
}

impl Stage for LoopTree {
    const NAME: Option<&'static str> = Some("loops");

    fn print(&self, labels: Labels) -> String {
        self.text(labels)
    }

    fn check(&self, cx: &Context) -> Verdict {
        self.schedule.verify(cx, self.share())?;
        self.verify()
    }
}

impl Passes {
    /// The names of its passes and stages, in order.
    pub fn names(&self) -> Vec<&'static str> {
        let names = self.on_region.iter().map(|pass| pass.0).chain([self.to_schedule.0]);
        let names = names.chain(self.on_schedule.iter().map(|pass| pass.0)).chain(Schedule::NAME);
        let names = names.chain([self.to_loops.0]).chain(self.on_loops.iter().map(|pass| pass.0));
        names.chain(LoopTree::NAME).collect()
    }

    pub fn run(&self, cx: &Context, labels: Labels, listing: &mut Listing) -> Result<LoopTree> {
        let mut runner = Runner { cx, labels, listing };
        let region = runner.each(self.on_region, cx.region.clone())?;
        let schedule = runner.lower(self.to_schedule, region)?;
        let schedule = runner.each(self.on_schedule, schedule)?;
        let tree = runner.lower(self.to_loops, schedule)?;
        let tree = runner.each(self.on_loops, tree)?;
        if !VERIFIES_EVERY_PASS {
            // C would compile a wrong nesting too.
            tree.schedule
                .verify_outputs(cx)
                .and_then(|()| tree.verify())
                .map_err(blame("loops"))?;
        }
        Ok(tree)
    }
}

struct Runner<'a, 'b> {
    cx: &'a Context<'a>,
    labels: Labels<'a>,
    listing: &'a mut Listing<'b>,
}

impl Runner<'_, '_> {
    fn each<T: Stage>(&mut self, passes: &[Pass<T>], mut program: T) -> Result<T> {
        for (name, pass) in passes {
            pass(&mut program, self.cx);
            self.after(name, &program)?;
        }
        Ok(program)
    }

    fn lower<From, To: Stage>(
        &mut self,
        (name, pass): Lowering<From, To>,
        from: From,
    ) -> Result<To> {
        let program = pass(from, self.cx);
        self.after(name, &program)?;
        Ok(program)
    }

    fn after<T: Stage>(&mut self, pass: &str, program: &T) -> Result<()> {
        self.listing.offer(&[pass, T::NAME.unwrap_or(pass)], || program.print(self.labels));
        if VERIFIES_EVERY_PASS {
            program.check(self.cx).map_err(blame(pass))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests;
