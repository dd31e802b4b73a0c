//! Cuts a loop where a concatenation changes part or a padded index bends, so that each piece has
//! one branch and plain contiguous loads.

use kfuse_ir::Dim;
use rustc_hash::FxHashMap;

use super::Item;
use super::tree::{Goal, Tree};
use crate::fuse::Operation;
use crate::index::{Index, Var, VarSet};

/// A piece costs at least this much of the allowance, for its loop and its tail.
const PIECE: usize = 12;

impl Tree<'_> {
    /// Adds the loops that together run through `var`.
    pub fn pieces(&mut self, items: &mut Vec<Item>, open: VarSet, var: Var, goals: Vec<Goal>) {
        let whole = self.nest.space.range_of(var).clone();
        let mut stack = vec![(whole.clone(), goals)];
        while let Some((range, mut goals)) = stack.pop() {
            let window = self.window(var, &range);
            if range != whole {
                self.nest.space.set_range(var, range.clone());
                self.rebuild(&mut goals, var, FxHashMap::default());
            }
            match self.cut(var, &goals) {
                Some(point) => stack
                    .extend([((point.clone(), range.1), goals.clone()), ((range.0, point), goals)]),
                None => self.add_loop(items, open, var, goals, window),
            }
            self.nest.space.set_range(var, whole.clone());
        }
    }

    fn window(&self, var: Var, (least, most): &(Dim, Dim)) -> (Index, Index) {
        let (space, whole) = (&self.nest.space, self.nest.space.range_of(var));
        match self.nest.windows.get(&var).cloned() {
            None => (least.into(), most.into()),
            Some((start, end)) => (
                if *least == whole.0 { start } else { space.max(start, least) },
                if *most == whole.1 { end } else { space.min(end, most) },
            ),
        }
    }

    fn cut(&mut self, var: Var, goals: &[Goal]) -> Option<Dim> {
        if self.nest.scanned.contains(var) {
            return None;
        }
        // In an outer loop a bent index is one scalar for a whole row, and not worth a piece.
        let innermost = goals.iter().all(|goal| goal.vars.len() == 1);
        let (space, inside) =
            (&self.nest.space, self.reach(goals, |inst| self.free[inst].contains(var)));
        let point = inside.iter().rev().find_map(|&id| match &self.nest.insts[id].op {
            Operation::Choose(index) => {
                space.sign_change(index, var).or_else(|| space.bend(index, var))
            }
            op => space.bend(op.index().filter(|_| innermost)?, var),
        })?;
        point.exact_div(&self.crew.map_or(Some(1), |crew| crew.granule(self.nest, var))?.into())?;
        // What comes after the last choice is in both pieces.
        let shared = self
            .reach(goals, |inst| !matches!(self.nest.insts[inst].op, Operation::Choose(_)))
            .len();
        self.allowance = self
            .allowance
            .checked_sub(PIECE + shared)
            .filter(|_| self.machine.dice.choose(true, 4))?;
        Some(point)
    }
}
