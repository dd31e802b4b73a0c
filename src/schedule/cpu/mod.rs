//! The CPU family: a few work-items, each with a range of the tasks and with vector loops.

mod band;
mod chains;
mod estimate;
mod group;
mod prefetch;
mod product;
mod share;
mod stream;
mod strips;
mod transpose;
mod vectorize;

use kfuse_ir::op::MapOp;

use super::passes::{blocks, in_place, merge, scatter, unroll};
use super::{Context, Item, LoopTree, Operation, Passes, Tiling};
use crate::region::Inst;

/// A math function is one item, and the code of so many.
const MATH_ITEMS: f64 = 24.0;

pub(super) const PASSES: Passes = Passes {
    on_region: &[("merge", merge::merge_loops)],
    to_schedule: ("blocks", blocks::split_into_blocks),
    on_schedule: &[
        ("bands", band::tile_bands),
        ("products", product::tile_products),
        ("chains", chains::block_chains),
        ("transposes", transpose::tile_transposes),
    ],
    to_loops: ("distribute", share::distribute),
    on_loops: &[
        ("vectorize", vectorize::vectorize),
        ("strips", strips::widen_to_strips),
        ("stream", stream::stream_stores),
        ("prefetch", prefetch::prefetch),
        ("in-place", in_place::write_in_place),
        ("unroll", unroll_loops),
    ],
};

pub(super) const SCATTER_PASSES: Passes = Passes {
    to_schedule: ("scatter", scatter::share_scatter),
    on_schedule: &[],
    on_loops: &[
        ("vectorize", vectorize::vectorize),
        ("prefetch", prefetch::prefetch),
        ("unroll", unroll_loops),
    ],
    ..PASSES
};

fn unroll_loops(tree: &mut LoopTree, cx: &Context) {
    let insts = tree.schedule.insts.clone();
    let is_math = |item: &&Item| matches!(item, Item::Compute(id) if matches!(insts[*id].op, Operation::Map(MapOp::Math(_))));
    let is_tile = |id: Inst| matches!(insts[id].op, Operation::Extra(Tiling::Tile(_)));
    unroll::unroll(tree, |inner| {
        if inner.body.iter().any(|item| matches!(item, Item::Feed { into, .. } if is_tile(*into))) {
            return 0.0;
        }
        let (items, math) =
            (inner.body.len() as f64, inner.body.iter().filter(is_math).count() as f64);
        unroll::ITEMS * items / (items + MATH_ITEMS * math)
    });
    group::group_light_loops(tree, cx);
}
