//! The CPU family: a few work-items, each with a range of the tasks and with vector loops.

mod prefetch;
mod product;
mod share;
mod stream;
mod vectorize;

use super::passes::transpose::{self, Square};
use super::passes::{blocks, in_place, merge, unroll};
use super::{Context, LoopTree, Passes, Schedule};

pub(super) const PASSES: Passes = Passes {
    on_region: &[("merge", merge::merge_loops)],
    to_schedule: ("blocks", blocks::split_into_blocks),
    on_schedule: &[("products", product::tile_products), ("transposes", tile_transposes)],
    to_loops: ("distribute", share::distribute),
    on_loops: &[
        ("vectorize", vectorize::vectorize),
        ("stream", stream::stream_stores),
        ("prefetch", prefetch::prefetch),
        ("in-place", in_place::write_in_place),
        ("unroll", unroll_loops),
    ],
};

fn tile_transposes(schedule: &mut Schedule, cx: &Context) {
    let room = cx.machine.private_bytes;
    let square = Square { side: 64, padding: 0, room, transposes_on_fill: true };
    transpose::tile(schedule, cx.machine, square);
}

fn unroll_loops(tree: &mut LoopTree, _: &Context) {
    unroll::unroll(tree, |_| unroll::ITEMS);
}
