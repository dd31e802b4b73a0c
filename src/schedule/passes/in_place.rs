//! Proves where an output can be written over an input. What it cannot prove, it refuses.
//!
//! The kernel may read each element only in the work-item that overwrites it, and before it does.

use kfuse_ir::Dim;
use kfuse_ir::op::MapOp;
use rustc_hash::FxHashSet;

use crate::flow::ValueId;
use crate::index::Index;
use crate::region::Inst;
use crate::schedule::tree::{each_item, each_loop};
use crate::schedule::{Context, Item, Loop, LoopTree, Operation, Schedule, StoreMode};

pub(crate) fn write_in_place(tree: &mut LoopTree, cx: &Context) {
    for &(input, output) in cx.replaceable {
        if is_safe(tree, input, output) {
            tree.in_place.push((input, output));
            let is_read = tree.schedule.insts.values().any(|inst| inst.op.source() == Some(input));
            // An element that is computed again would be read after it was overwritten.
            each_loop(&mut tree.body, &mut |inner| inner.overlaps &= !is_read);
            each_item(&mut tree.body, &mut |item| {
                if let Item::Store { value, inst, offset, mode } = item
                    && *value == output
                {
                    if is_unchanged(&tree.schedule, *inst, input, offset) {
                        *mode = StoreMode::Skipped;
                    } else if changes(&tree.schedule, *inst, input, offset).is_some() {
                        *mode = StoreMode::Conditional;
                    } else if is_read {
                        // The load has just put the line in the cache.
                        *mode = StoreMode::Cached;
                    }
                }
            });
            drop_idle_hints(&mut tree.body);
        }
    }
}

/// A loop that stores nothing, or little, must not fetch what it passes over.
fn drop_idle_hints(items: &mut [Item]) {
    each_loop(items, &mut |inner| {
        let is_idle = |item: &Item| match item {
            Item::Store { mode, .. } => matches!(mode, StoreMode::Skipped | StoreMode::Conditional),
            Item::Compute(_) | Item::Prefetch { .. } => true,
            Item::Begin(_) | Item::Feed { .. } | Item::End(_) | Item::Loop(_) => false,
        };
        if inner.body.iter().all(is_idle) {
            inner.body.retain(|item| !matches!(item, Item::Prefetch { .. }));
        }
    });
}

/// The conditions under which an instance is not the input's element at `offset`, if they follow
/// from the position and from scalars.
pub(crate) fn changes(
    schedule: &Schedule,
    mut id: Inst,
    input: ValueId,
    offset: &Index,
) -> Option<Vec<Inst>> {
    let (insts, mut conditions) = (&schedule.insts, Vec::new());
    while let (Operation::Map(MapOp::Where), &[condition, _, no]) =
        (&insts[id].op, &insts[id].args[..])
    {
        conditions.push(condition);
        id = no;
    }
    let (mut stack, mut seen) = (conditions.clone(), FxHashSet::default());
    let mut suits = insts[id].op == Operation::Load(input, offset.clone());
    while let Some(id) = stack.pop().filter(|_| suits) {
        // A mask in memory would make the branch a guess.
        suits = !matches!(&insts[id].op, Operation::Load(_, at) if at.as_dim().is_none());
        stack.extend(insts[id].args.iter().filter(|&&arg| seen.insert(arg)));
    }
    (suits && !conditions.is_empty()).then_some(conditions)
}

/// Whether an instance is the input's element at `offset`, perhaps through choices whose condition
/// is a constant.
pub(crate) fn is_unchanged(
    schedule: &Schedule,
    mut id: Inst,
    input: ValueId,
    offset: &Index,
) -> bool {
    let insts = &schedule.insts;
    while let (Operation::Map(MapOp::Where), [condition, yes, no]) =
        (&insts[id].op, &insts[id].args[..])
        && let Operation::Constant(truth) = insts[*condition].op
    {
        id = if truth.bits() != 0 { *yes } else { *no };
    }
    insts[id].op == Operation::Load(input, offset.clone())
}

/// A load or a store, with the loops around it.
struct Touch<'a> {
    offset: &'a Index,
    loops: Vec<&'a Loop>,
    /// Its place in the order of the source text.
    rank: usize,
}

fn is_safe(tree: &LoopTree, input: ValueId, output: ValueId) -> bool {
    let (mut loads, mut stores, mut rank) = (Vec::new(), Vec::new(), 0);
    let (mut rests, mut loops) = (vec![tree.body.iter()], Vec::new());
    while let Some(rest) = rests.last_mut() {
        rank += 1;
        match rest.next() {
            None => _ = (rests.pop(), loops.pop()),
            Some(Item::Loop(inner)) => {
                rests.push(inner.body.iter());
                loops.push(inner);
            }
            Some(Item::Compute(id)) if tree.schedule.insts[*id].op.source() == Some(input) => {
                // Any other reader, such as a product, takes many elements at once.
                let Operation::Load(_, offset) = &tree.schedule.insts[*id].op else { return false };
                loads.push(Touch { offset, loops: loops.clone(), rank })
            }
            Some(Item::Store { value, offset, .. }) if *value == output => {
                stores.push(Touch { offset, loops: loops.clone(), rank })
            }
            Some(_) => {}
        }
    }
    loads.is_empty()
        || stores.iter().all(|store| {
            has_one_visitor(tree, store) && loads.iter().all(|load| precedes(load, store))
        })
}

/// Whether each point of the store's loops is visited by one work-item only, and once in a pass.
fn has_one_visitor(tree: &LoopTree, store: &Touch) -> bool {
    tree.work_groups().is_none_or(|plan| {
        // Outside a cooperative loop every member loads, and only one stores.
        let is_divided = |inner: &&Loop| plan.beginning_with(inner.var).is_some();
        // Spare members of a scan, and spare thread groups at a barrier, repeat the last one's loads.
        let has_spares = plan.scans || (plan.barriers && plan.work_group > plan.thread_group);
        !has_spares && (plan.thread_group == 1 || store.loops.iter().any(is_divided))
    })
}

/// Whether no element is loaded after it is stored. A store meets each element at one point of its
/// loops, so a load at the same offset in the same loops meets it at that point too.
fn precedes(load: &Touch, store: &Touch) -> bool {
    let pairs = || load.loops.iter().zip(&store.loops);
    // Two parts of a loop have no point in common.
    let apart = |(a, b): (&&Loop, &&Loop)| {
        let is_natural = |dim: Dim| dim.as_constant().is_some_and(|n| n >= 0);
        is_natural(&a.range.0 - &b.range.1) || is_natural(&b.range.0 - &a.range.1)
    };
    load.offset == store.offset
        && load.loops.len() == store.loops.len()
        && pairs().all(|(a, b)| a.var == b.var)
        && (load.rank < store.rank || pairs().any(apart))
}
