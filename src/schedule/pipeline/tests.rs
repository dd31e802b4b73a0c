//! A faulty pass must be caught, and named, with no device.

use super::*;
use crate::Target;
use crate::fuse::tests::Fused;
use crate::index::{Index, Var};
use crate::schedule::tree::{each_item, each_loop};
use crate::schedule::{Item, Loop, Role, StoreMode, passes};

const SOFTMAX: &str = "input x: f32[300, 500]; output y = softmax(x)";
const CONCAT: &str = "input x: f32[300, 64]; output y = concat([x, -x], axis=1)";
const PRODUCT: &str = "input a: f32[290, 70]; input b: f32[70, 200]; output y = a @ b";
const TRANSPOSE: &str = "input x: f32[256, 512]; output y = transpose(x) + 1";
const COLUMNS: &str = "input x: f32[3000, 100]; output s = sum(x, axis=0); output y = -x";
const TOTAL: &str =
    "input x: f32[999, 333]; output s = sum(transpose(x)); output y = -transpose(x)";

/// Asserts that both families, with their passes changed, stop with this fault after `faulty`.
fn assert_caught(text: &str, change: impl Fn(Passes) -> Passes, fault: &str) {
    for target in [Target::Cpu, Target::Gpu] {
        let fused = Fused::new(text, target);
        let run =
            |passes: Passes| passes.run(&fused.context(), fused.labels(), &mut Listing::default());
        let sound = *passes(fused.machine.family);
        run(sound).unwrap();
        let error = run(change(sound))
            .err()
            .unwrap_or_else(|| panic!("{target:?} misses `{fault}` in {text}"));
        let message = error.message();
        assert!(
            message.contains("after `faulty`") && message.contains(fault),
            "{target:?}, {text}: {message}"
        );
    }
}

fn after_tiling(text: &str, pass: fn(&mut Schedule, &Context), fault: &str) {
    let with = |passes: Passes| [passes.on_schedule, &[("faulty", pass)]].concat().leak();
    assert_caught(text, |passes| Passes { on_schedule: with(passes), ..passes }, fault);
}

fn at_the_end(text: &str, pass: fn(&mut LoopTree, &Context), fault: &str) {
    let with = |passes: Passes| [passes.on_loops, &[("faulty", pass)]].concat().leak();
    assert_caught(text, |passes| Passes { on_loops: with(passes), ..passes }, fault);
}

/// The first of the last store's loops that has such a role.
fn loop_with(schedule: &Schedule, test: fn(&Role) -> bool) -> Var {
    let mut vars = schedule.stores.last().unwrap().vars.iter().copied();
    vars.find(|var| schedule.roles.get(var).is_some_and(test)).unwrap()
}

/// Changes each loop that holds a store itself.
fn storing_loops(tree: &mut LoopTree, change: fn(&mut Loop, usize)) {
    each_loop(&mut tree.body, &mut |inner| {
        if let Some(place) = inner.body.iter().position(|item| matches!(item, Item::Store { .. })) {
            change(inner, place);
        }
    });
}

#[test]
fn a_store_that_tiling_loses_or_doubles_is_caught() {
    for text in [PRODUCT, TRANSPOSE, COLUMNS, TOTAL] {
        after_tiling(text, |schedule, _| drop(schedule.stores.pop()), "has 0 stores");
        after_tiling(
            text,
            |schedule, _| schedule.stores.push(schedule.stores[0].clone()),
            "has 2 stores",
        );
    }
}

#[test]
fn tiles_and_blocks_that_miss_or_repeat_elements_are_caught() {
    let one_too_few = |schedule: &mut Schedule, _: &Context| {
        let tiles = loop_with(schedule, |role| matches!(role, Role::Tiles | Role::Blocks(_)));
        schedule.space.set_range(tiles, (0.into(), schedule.space.extent(tiles) - 1));
    };
    let unconfined = |schedule: &mut Schedule, _: &Context| schedule.loop_bounds.clear();
    let overlapping = |schedule: &mut Schedule, _: &Context| {
        let side = loop_with(schedule, |role| matches!(role, Role::Side(_)));
        let (start, end) = schedule.loop_bounds[&side].clone();
        let tiles = start.vars().iter().next().unwrap();
        let length = schedule.side(side).unwrap() as i64;
        let start = Index::from(tiles) * (length - 1);
        schedule.loop_bounds.insert(side, (start.clone(), schedule.space.min(start + length, end)));
    };
    for text in [PRODUCT, TRANSPOSE, COLUMNS, TOTAL] {
        after_tiling(text, one_too_few, "each element");
        after_tiling(text, unconfined, "each element");
    }
    after_tiling(PRODUCT, overlapping, "each element");
    after_tiling(TRANSPOSE, overlapping, "each element");
}

#[test]
fn a_store_that_a_late_pass_loses_doubles_or_moves_is_caught() {
    for text in [SOFTMAX, CONCAT, PRODUCT, TRANSPOSE, COLUMNS] {
        at_the_end(
            text,
            |tree, _| storing_loops(tree, |inner, at| drop(inner.body.remove(at))),
            "each element",
        );
        at_the_end(
            text,
            |tree, _| storing_loops(tree, |inner, at| inner.body.push(inner.body[at].clone())),
            "each element",
        );
        at_the_end(
            text,
            |tree, _| storing_loops(tree, |inner, _| inner.end = inner.end.clone() - 1),
            "each element",
        );
    }
    let skip = |tree: &mut LoopTree, _: &Context| {
        each_item(&mut tree.body, &mut |item| {
            if let Item::Store { mode, .. } = item {
                *mode = StoreMode::Skipped;
            }
        })
    };
    at_the_end(SOFTMAX, skip, "would change it");
    let shift = |tree: &mut LoopTree, _: &Context| {
        each_item(&mut tree.body, &mut |item| {
            if let Item::Store { offset, .. } = item {
                *offset = offset.clone() + 1;
            }
        })
    };
    at_the_end(SOFTMAX, shift, "does not store");
}

#[test]
fn a_lost_part_of_a_partitioned_loop_is_caught() {
    let lose = |tree: &mut LoopTree, _: &Context| {
        each_loop(&mut tree.body, &mut |outer| {
            outer.body.retain(|item| item.as_loop().is_none_or(|part| part.range.0.is(0)))
        })
    };
    at_the_end(CONCAT, lose, "each element");
}

#[test]
fn a_reduction_that_is_starved_or_read_too_soon_is_caught() {
    let starve = |tree: &mut LoopTree, _: &Context| {
        each_loop(&mut tree.body, &mut |inner| {
            inner.body.retain(|item| !matches!(item, Item::Feed { .. }))
        })
    };
    at_the_end(SOFTMAX, starve, "do not feed");
    let unfinished = |tree: &mut LoopTree, _: &Context| {
        each_loop(&mut tree.body, &mut |inner| {
            inner.body.retain(|item| !matches!(item, Item::End(_)))
        })
    };
    at_the_end(SOFTMAX, unfinished, "not at hand");
    at_the_end(
        SOFTMAX,
        |tree, _| each_loop(&mut tree.body, &mut |inner| inner.lanes = 4),
        "is in another",
    );
}

#[test]
fn a_reduction_or_a_panel_that_outruns_its_block_is_caught() {
    let unconfined = |schedule: &mut Schedule, _: &Context| {
        let fed = schedule.insts.values().flat_map(|inst| inst.op.loops());
        fed.for_each(|var| drop(schedule.loop_bounds.remove(var)));
    };
    for text in ["input x: f32[300000]; output s = sum(x)", COLUMNS, PRODUCT] {
        after_tiling(text, unconfined, "do not feed");
    }
}

#[test]
fn a_strip_or_an_overlap_that_would_change_the_result_is_caught() {
    let overlapping = |tree: &mut LoopTree, _: &Context| {
        each_loop(&mut tree.body, &mut |inner| inner.overlaps = true)
    };
    at_the_end(SOFTMAX, overlapping, "must not overlap");
    let enclosing = |tree: &mut LoopTree, _: &Context| {
        each_loop(&mut tree.body, &mut |inner| inner.encloses_strip = true)
    };
    at_the_end(SOFTMAX, enclosing, "has no strip");
}
