//! Loop partitioning: cuts a loop where a concatenation changes operand or a padded index bends, so
//! that each part has one branch and plain contiguous loads.

use kfuse_ir::Dim;
use rustc_hash::FxHashMap;

use super::build::{Builder, Goal, Sink};
use super::{Distribution, Item};
use crate::index::{Index, Var, VarSet};
use crate::schedule::Operation;

/// A part costs at least this much of the allowance, for its loop and its tail.
const PART: usize = 12;
/// Fewer points than this fill no vector.
const SHORT: f64 = 16.0;

impl Builder<'_> {
    /// Adds the loops that together run through `var`.
    pub fn partition(&mut self, items: &mut Vec<Item>, open: VarSet, var: Var, goals: Vec<Goal>) {
        let whole = self.schedule.space.range_of(var).clone();
        let mut stack = vec![(whole.clone(), goals)];
        while let Some((range, mut goals)) = stack.pop() {
            let bounds = self.bounds(var, &range);
            if range != whole {
                self.schedule.space.set_range(var, range.clone());
                self.rebuild(&mut goals, var, FxHashMap::default());
            }
            match self.cut(var, &goals) {
                Some(point) => stack
                    .extend([((point.clone(), range.1), goals.clone()), ((range.0, point), goals)]),
                None => self.add_loop(items, open, var, goals, bounds),
            }
            self.schedule.space.set_range(var, whole.clone());
        }
    }

    fn bounds(&self, var: Var, (least, most): &(Dim, Dim)) -> (Index, Index) {
        let (space, whole) = (&self.schedule.space, self.schedule.space.range_of(var));
        match self.schedule.loop_bounds.get(&var).cloned() {
            None => (least.into(), most.into()),
            Some((start, end)) => (
                if *least == whole.0 { start } else { space.max(start, least) },
                if *most == whole.1 { end } else { space.min(end, most) },
            ),
        }
    }

    /// Whether the loops inside one over `var` are too short or too scattered to be the vectors.
    fn may_be_vector(&self, var: Var, goal: &Goal) -> bool {
        let inner = &goal.vars[1..];
        let has_choice = matches!(self.distribution, Distribution::Ranges(_));
        let is_short = self.schedule.space.typical(inner.into()) < SHORT;
        inner.is_empty()
            || (has_choice && (is_short || goal.position.stride(var).is_some_and(|s| s.is(1))))
    }

    fn cut(&mut self, var: Var, goals: &[Goal]) -> Option<Dim> {
        if self.schedule.scanned.contains(var) {
            return None;
        }
        // In an outer loop a bent index is one scalar for a whole row, and not worth a part.
        let innermost = goals.iter().all(|goal| self.may_be_vector(var, goal));
        // Nor is a choice, in the panel of a product.
        let fills = |goal: &Goal| matches!(goal.sink, Sink::Instance(id) if matches!(self.schedule.insts[id].op, Operation::Fill { combine: None, .. }));
        if !innermost && goals.iter().all(fills) {
            return None;
        }
        let (space, inside) =
            (&self.schedule.space, self.reach(goals, |inst| self.free[inst].contains(var)));
        let point = inside.iter().rev().find_map(|&id| {
            let op = &self.schedule.insts[id].op;
            if let Operation::Choose(index) = op {
                space.sign_change(index, var).or_else(|| space.bend(index, var))
            } else {
                space.bend(op.index().filter(|_| innermost)?, var)
            }
        })?;
        point.exact_div(&self.distribution.granule(self.schedule, var)?.into())?;
        // What comes after the last choice is in both parts.
        let shared = self
            .reach(goals, |inst| !matches!(self.schedule.insts[inst].op, Operation::Choose(_)))
            .len();
        self.allowance = self
            .allowance
            .checked_sub(PART + shared)
            .filter(|_| self.machine.dice.choose(true, 4))?;
        Some(point)
    }
}
