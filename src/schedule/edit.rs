//! The changes that passes make to a schedule's loops and instances.

use std::collections::BTreeSet;

use kfuse_ir::Dim;
use rustc_hash::FxHashMap;

use super::{Free, Instance, Role, Schedule};
use crate::index::{Index, Var};
use crate::region::{Inst, renumber};

/// Where a tile lies along one loop.
#[derive(Clone)]
pub(in crate::schedule) struct TileSide {
    pub var: Var,
    pub start: Index,
    pub end: Index,
    pub length: usize,
}

impl Schedule {
    /// A new loop, over the tiles that cover `var`.
    pub(super) fn tile_loop(&mut self, var: Var, side: usize) -> Var {
        let tiles = self.space.var(self.space.extent(var).ceil_div(side as i64));
        self.roles.insert(tiles, Role::Tiles);
        tiles
    }

    /// Confines `var` to the tile that the loop `tiles` is at.
    pub(super) fn tile_side(&mut self, var: Var, tiles: Var, length: usize) -> TileSide {
        let start = Index::from(tiles) * length;
        let end = self.space.min(start.clone() + length as i64, self.space.extent(var));
        let side = TileSide { var, start, end, length };
        self.run_along(var, &side);
        side
    }

    /// The same where the tiles divide the loop evenly, in whole units, and so may all be shorter.
    pub(super) fn even_side(
        &mut self,
        var: Var,
        tiles: Var,
        length: usize,
        unit: usize,
    ) -> TileSide {
        let (space, extent) = (&self.space, self.space.extent(var));
        let units = extent.ceil_div(unit as i64);
        let edge = |tile: Index| space.div(&(tile * &units), space.extent(tiles)) * unit;
        let (start, end) = (edge(tiles.into()), space.min(edge(Index::from(tiles) + 1), extent));
        let side = TileSide { var, start, end, length };
        self.run_along(var, &side);
        side
    }

    /// Makes a loop run along a tile's side.
    pub(super) fn run_along(&mut self, var: Var, side: &TileSide) {
        self.roles.insert(var, Role::Side(side.length));
        self.loop_bounds.insert(var, (side.start.clone(), side.end.clone()));
    }

    /// Makes nested loops visit only the points whose row-major position is in `start..end`.
    pub(super) fn confine(&mut self, vars: &[Var], start: &Index, end: &Index) {
        let space = &self.space;
        for (level, &var) in vars.iter().enumerate() {
            let stride = space.volume(&vars[level + 1..]);
            let passed = space.position(&vars[..level]) * space.volume(&vars[level..]);
            let from = space.div(&space.max(start.clone() - &passed, 0), &stride);
            let to = space.div(&(end.clone() - &passed + (&stride - 1)), &stride);
            self.loop_bounds.insert(var, (from, space.min(to, space.extent(var))));
        }
    }

    /// Puts `value` for `var` in every index.
    pub(super) fn substitute(&mut self, var: Var, value: &Index) {
        let change = |index: &Index| self.space.substitute(index, var, value);
        self.insts.values_mut().for_each(|inst| inst.op.map_index(change));
        self.stores.iter_mut().for_each(|store| store.offset = change(&store.offset));
    }

    /// Makes `inner` run through both loops. The caller takes `outer` out of the lists of loops.
    pub(super) fn fuse(&mut self, outer: Var, inner: Var) {
        let (length, both) = (self.space.extent(inner).clone(), self.space.volume(&[outer, inner]));
        self.space.set_range(inner, (Dim::default(), both));
        let space = &self.space;
        let [quotient, rest] =
            [space.div(&inner.into(), &length), space.rem(&inner.into(), &length)];
        let change = |index: &Index| {
            space.rejoin(space.substitute(&space.substitute(index, inner, &rest), outer, &quotient))
        };
        self.insts.values_mut().for_each(|inst| inst.op.map_index(change));
        self.stores.iter_mut().for_each(|store| store.offset = change(&store.offset));
    }

    /// The instances that one needs, and itself, operands first.
    pub(super) fn behind(&self, inst: Inst) -> Vec<Inst> {
        let (mut behind, mut stack) = (BTreeSet::new(), vec![inst]);
        while let Some(id) = stack.pop() {
            if behind.insert(id) {
                stack.extend(&self.insts[id].args);
            }
        }
        behind.into_iter().collect()
    }

    /// Copies instances, which are in order, with other indices in the place of some loops. Those
    /// that depend on none of the loops are shared: a copy would be in the scope of its original,
    /// where a gather's variable cannot be declared again.
    pub(super) fn copy(
        &mut self,
        originals: &[Inst],
        moves: &[(Var, Index)],
    ) -> FxHashMap<Inst, Inst> {
        let (free, mut copies) = (Free::of(self), FxHashMap::default());
        let is_moved = |id: &&Inst| moves.iter().any(|(var, _)| free[**id].contains(*var));
        for &id in originals.iter().filter(is_moved) {
            let mut inst = self.insts[id].clone();
            inst.args.iter_mut().for_each(|arg| *arg = copies.get(arg).copied().unwrap_or(*arg));
            for (var, value) in moves {
                inst.op.map_index(|index| self.space.substitute(index, *var, value));
            }
            copies.insert(id, self.insts.push(inst));
        }
        copies
    }

    /// Puts other instances in the place of some, and keeps only what the stores need, in order.
    pub(super) fn replace(&mut self, substitutes: &FxHashMap<Inst, Inst>) {
        let old = std::mem::take(&mut self.insts);
        let resolve = |id: Inst| substitutes.get(&id).copied().unwrap_or(id);
        let roots = self.stores.iter().map(|store| resolve(store.inst));
        let operands = |id: Inst| old[id].args.iter().map(|&arg| resolve(arg)).collect();
        let moved = renumber(roots, operands, |id, args| {
            self.insts.push(Instance { args, ..old[id].clone() })
        });
        for store in &mut self.stores {
            store.inst = moved[resolve(store.inst)].expect("every store was visited");
        }
    }
}
