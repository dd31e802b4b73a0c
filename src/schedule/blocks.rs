//! Gives a region with partial reductions its loop over blocks, and makes them ordinary stores.

use kfuse_ir::DType;
use kfuse_ir::Dim;
use kfuse_ir::op::{BLOCK, LANES, Reducer};

use super::share::confine;
use crate::fuse::{Blocking, Inst, Instance, Nest, Operation, Partial, Store};
use crate::index::{Index, Var};

pub(super) fn expand_partials(nest: &mut Nest) {
    let Some(blocking) = nest.blocking.clone() else { return };
    let count = nest.space.volume(&blocking.reduced);
    let block = nest.space.var(count.ceil_div(BLOCK as i64));
    nest.spans.insert(block, 1.into());
    match blocking.classes {
        None => runs(nest, &blocking, block),
        Some(classes) => columns(nest, &blocking, block, classes),
    }
}

/// Puts `loops` in the place of the reduced ones, in the stores that the region has so far.
fn renest(nest: &mut Nest, blocking: &Blocking, loops: &[Var]) {
    let reduced = blocking.kept.len()..blocking.kept.len() + blocking.reduced.len();
    nest.stores
        .iter_mut()
        .for_each(|store| drop(store.vars.splice(reduced.clone(), loops.iter().copied())));
}

fn add(nest: &mut Nest, partial: &Partial, op: Operation, args: Vec<Inst>) -> Inst {
    let dtype =
        if partial.reducer.is_arg() { DType::I64 } else { nest.insts[partial.operand].dtype };
    nest.insts.push(Instance { op, args, dtype, value: partial.value })
}

/// A block is a run of consecutive points of the reduced loops.
fn runs(nest: &mut Nest, blocking: &Blocking, block: Var) {
    let start = Index::from(block) * BLOCK;
    nest.block = Some((block, blocking.reduced.clone()));
    confine(nest, &blocking.reduced, &start, &(start.clone() + BLOCK as i64));
    renest(nest, blocking, &[&[block], &blocking.reduced[..]].concat());
    nest.parallel = [&blocking.kept[..], &[block]].concat();
    for partial in std::mem::take(&mut nest.partials) {
        let (vars, position) =
            (blocking.reduced.clone(), nest.space.position(&blocking.reduced) - &start);
        let op = Operation::Reduce {
            reducer: partial.reducer,
            pairs: false,
            vars,
            position,
            count: BLOCK.into(),
        };
        let inst = add(nest, &partial, op, vec![partial.operand]);
        let (vars, offset) = (nest.parallel.clone(), nest.space.position(&nest.parallel));
        nest.stores.push(Store { value: partial.value, vars, offset, inst });
    }
}

/// A task takes one class of a block's rows, and adds each row to the accumulators of its lane.
fn columns(nest: &mut Nest, blocking: &Blocking, block: Var, classes: usize) {
    let (class, turn) = (nest.space.var(classes), nest.space.var(BLOCK / classes));
    nest.turns = turn.into();
    nest.spans.extend([(class, 1.into()), (turn, nest.space.volume(&blocking.reduced))]);
    let first_row = Index::from(block) * BLOCK + class;
    let left = Index::from(nest.space.volume(&blocking.reduced)) - &first_row;
    let turns = nest.space.min(
        nest.space.div(&(left + (classes as i64 - 1)), &classes.into()),
        nest.space.extent(turn),
    );
    nest.windows.insert(turn, (Index::default(), turns));

    let lengths: Vec<Dim> =
        blocking.reduced.iter().map(|&var| nest.space.extent(var).clone()).collect();
    let row = nest.space.unravel(first_row + Index::from(turn) * classes, &lengths);
    blocking.reduced.iter().zip(&row).for_each(|(&var, index)| nest.substitute(var, index));
    renest(nest, blocking, &[block, class, turn]);
    nest.parallel = [&blocking.kept[..], &[block, class]].concat();

    let (width, column) =
        (nest.space.volume(&blocking.columns), nest.space.position(&blocking.columns));
    for partial in std::mem::take(&mut nest.partials) {
        let reducer: Reducer = partial.reducer;
        let lanes =
            if reducer.is_ordered(nest.insts[partial.operand].dtype) { LANES / classes } else { 1 };
        let position = nest.space.rem(&turn.into(), &lanes.into()) * &width + &column;
        let (vars, length) = (
            [&[turn], &blocking.columns[..]].concat(),
            lanes * nest.space.bounds.most(&width) as usize,
        );
        let totals = add(
            nest,
            &partial,
            Operation::Fill { vars, position, length, combine: Some(reducer) },
            vec![partial.operand],
        );
        let fetch = |lane| {
            add(
                nest,
                &partial,
                Operation::Fetch(column.clone() + &width * lane as i64),
                vec![totals],
            )
        };
        let mut level: Vec<Inst> = (0..lanes).map(fetch).collect();
        while level.len() > 1 {
            let (low, high) = level.split_at(level.len() / 2);
            level = low
                .iter()
                .zip(high)
                .map(|(&a, &b)| add(nest, &partial, Operation::Map(reducer.combine()), vec![a, b]))
                .collect();
        }
        let vars = [&nest.parallel[..], &blocking.columns].concat();
        nest.stores.push(Store {
            value: partial.value,
            offset: nest.space.position(&vars),
            vars,
            inst: level[0],
        });
    }
}
