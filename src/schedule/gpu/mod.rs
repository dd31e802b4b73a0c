//! The GPU family: a thread group for each task, whose members read neighbouring addresses.

mod access;
mod chains;
mod cooperate;
mod demand;
mod product;
mod recompute;
mod transpose;
mod work_group;

use super::passes::{blocks, in_place, merge, scatter, unroll};
use super::{Context, LoopTree, Passes};
use crate::index::VarSet;

pub(super) const PASSES: Passes = Passes {
    on_region: &[("merge", merge::merge_loops)],
    to_schedule: ("blocks", blocks::split_into_blocks),
    on_schedule: &[
        ("recompute", recompute::recompute_rows),
        ("products", product::tile_products),
        ("transposes", transpose::tile_transposes),
    ],
    to_loops: ("distribute", work_group::distribute),
    on_loops: &[
        ("factors", chains::vectorize_chains),
        ("in-place", in_place::write_in_place),
        ("unroll", unroll_loops),
    ],
};

pub(super) const SCATTER_PASSES: Passes = Passes {
    to_schedule: ("scatter", scatter::share_scatter),
    on_schedule: &[],
    on_loops: &[("unroll", unroll_loops)],
    ..PASSES
};

fn unroll_loops(tree: &mut LoopTree, _: &Context) {
    // Parallel and cooperative loops are no loops in the kernel.
    let coop = tree.work_groups().into_iter().flat_map(|plan| &plan.cooperative);
    let divided: VarSet = coop.map(|coop| &coop.vars).chain([&tree.schedule.parallel]).collect();
    unroll::unroll(tree, |inner| match inner.trips {
        _ if divided.contains(inner.var) => 0.0,
        // Only unrolling keeps the 64 lanes of a sum in registers.
        ..=64.0 => 8.0 * unroll::ITEMS,
        _ => unroll::ITEMS,
    });
}
