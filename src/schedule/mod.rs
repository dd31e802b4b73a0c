//! Gives a region its loops. The first passes tile it, as a [`Schedule`]. The later ones work on
//! its [`LoopTree`]. `cpu` and `gpu` each list their passes, and `passes` has those in common.

#![warn(clippy::wildcard_enum_match_arm)]

mod cpu;
mod edit;
mod free;
mod gpu;
mod loops;
mod passes;
mod pipeline;
mod routine;
mod text;
mod tile;
mod tree;
mod verify;

use cranelift_entity::PrimaryMap;
use kfuse_ir::Dim;
use rustc_hash::FxHashMap;

pub(crate) use free::Free;
pub(crate) use loops::{Axes, LoopPlan, effort as loop_effort, fits_a_kernel, host_stride, most};
pub(crate) use pipeline::{Context, Passes};
pub(crate) use routine::{Blocks, Method, RoutinePlan};
pub(crate) use tile::{Chains, Tile, Tiling};
pub(crate) use tree::{
    Assignment, CooperativeLoop, Distribution, Gathered, Item, Loop, LoopTree, Span, Spans,
    StoreMode, WorkGroupPlan, segments, walk,
};

use crate::index::{Index, Space, Var, VarSet};
use crate::machine::{Family, held_bytes};
use crate::region::{self, Capacity, Inst, Scatter, Store};

pub(crate) type Operation = region::Operation<Tiling>;
pub(crate) type Instance = region::Instance<Tiling>;

pub(crate) fn passes(family: Family) -> &'static Passes {
    match family {
        Family::Cpu => &cpu::PASSES,
        Family::Gpu => &gpu::PASSES,
    }
}

/// Those for the region of a scatter.
pub(crate) fn scatter_passes(family: Family) -> &'static Passes {
    match family {
        Family::Cpu => &cpu::SCATTER_PASSES,
        Family::Gpu => &gpu::SCATTER_PASSES,
    }
}

/// A region whose loops are cut into blocks and tiles. Its instances are not yet placed in them.
#[derive(Clone)]
pub(crate) struct Schedule {
    pub space: Space,
    /// Operands come first.
    pub insts: PrimaryMap<Inst, Instance>,
    pub stores: Vec<Store>,
    /// The outermost loops of every store. Each of their points is a task.
    pub parallel: Vec<Var>,
    /// The variables of scans.
    pub scanned: VarSet,
    /// The start and the end of each loop that covers only a part of its variable's extent.
    pub loop_bounds: FxHashMap<Var, (Index, Index)>,
    /// What each loop is for that tiling has made or confined.
    pub roles: FxHashMap<Var, Role>,
    pub scatter: Option<Scatter>,
}

#[derive(Clone)]
pub(crate) enum Role {
    /// It counts the tiles that cover other loops.
    Tiles,
    /// It runs along one side of a tile, which has this length unless it is the last.
    Side(usize),
    /// It counts the blocks of a reduction over these loops.
    Blocks(Vec<Var>),
    /// All who work on a task take its steps together and in order. With the loops of tiles and
    /// blocks around it, it stands for this many points of the region.
    Steps(Dim),
}

impl Schedule {
    /// The length of the tile's side that the loop runs along, if it does.
    pub fn side(&self, var: Var) -> Option<usize> {
        if let Role::Side(side) = self.roles.get(&var)? { Some(*side) } else { None }
    }

    /// Whether points of the loop may store to one element.
    pub fn collides(&self, var: Var) -> bool {
        self.scatter.as_ref().is_some_and(|scatter| scatter.along.contains(&var))
    }

    /// Whether the loop may run as vectors, as far as the order of a scatter goes.
    pub fn keeps_order_in_vectors(&self, var: Var) -> bool {
        !self.collides(var)
            || self.scatter.as_ref().and_then(|scatter| scatter.along.last()) == Some(&var)
    }

    pub fn is_tiled(&self) -> bool {
        self.roles.values().any(|role| matches!(role, Role::Side(_)))
    }

    /// The loop over the blocks of a reduction and the loops that it divides, if there is one.
    pub fn blocks(&self) -> Option<(Var, &[Var])> {
        self.roles.iter().find_map(|(&var, role)| {
            if let Role::Blocks(reduced) = role { Some((var, &reduced[..])) } else { None }
        })
    }

    /// The loops of [`Role::Steps`].
    pub fn steps(&self) -> VarSet {
        let steps = self.roles.iter().filter(|(_, role)| matches!(role, Role::Steps(_)));
        steps.map(|(&var, _)| var).collect()
    }

    /// How many points of the region a loop stands for, if that is not its own length.
    pub fn points_of(&self, var: Var) -> Option<Dim> {
        match self.roles.get(&var)? {
            Role::Tiles | Role::Blocks(_) => Some(1.into()),
            Role::Steps(points) => Some(points.clone()),
            Role::Side(_) => None,
        }
    }

    /// Whether it has no loops but its parallel ones.
    pub fn is_flat(&self) -> bool {
        self.stores.iter().all(|store| store.vars == self.parallel)
            && self.insts.values().all(|inst| inst.op.loops().is_empty())
    }

    /// Whether it has arrays in scratch.
    pub fn has_scratch(&self) -> bool {
        self.insts.values().any(|inst| {
            matches!(&inst.op, Operation::Extra(Tiling::Tile(tile)) if tile.pitch.fixed().is_none())
                || matches!(inst.op, Operation::Fill { length: Capacity::Scratch(_), .. })
        })
    }

    /// The bytes of the arrays that it fills in a kernel's own memory.
    pub fn array_bytes(&self) -> usize {
        let bytes = |inst: &Instance| {
            let Operation::Fill { length: Capacity::Fixed(length), .. } = inst.op else { return 0 };
            length * held_bytes(inst.dtype)
        };
        self.insts.values().map(bytes).sum()
    }
}
