//! Makes a schedule of a region. One with partial reductions gets its loop over blocks, and they
//! become ordinary stores.

use kfuse_ir::op::{BLOCK, LANES};
use kfuse_ir::{DType, Dim};

use crate::flow::{Flow, Step};
use crate::index::{Index, Space, Var};
use crate::machine::Machine;
use crate::region::{Blocking, Capacity, Inst, Partial, Region, Store};
use crate::schedule::{Context, Instance, Operation, Role, Schedule};

/// In a row of more columns, a partial vector matters little, and room is scarce.
const NARROW: i64 = 256;

pub(crate) fn split_into_blocks(region: Region, cx: &Context) -> Schedule {
    let Region { space, insts, stores, partials, blocking, parallel, scanned, scatter, .. } =
        region;
    let insts = insts.into_iter().map(|(_, inst)| {
        let Ok(op) = inst.op.restage();
        Instance { op, args: inst.args, dtype: inst.dtype, value: inst.value }
    });
    let (insts, loop_bounds, roles) = (insts.collect(), Default::default(), Default::default());
    let mut schedule =
        Schedule { space, insts, stores, parallel, scanned, loop_bounds, roles, scatter };
    if let Some(blocking) = blocking {
        let count = schedule.space.volume(&blocking.reduced);
        let block = schedule.space.var(count.ceil_div(BLOCK as i64));
        schedule.roles.insert(block, Role::Blocks(blocking.reduced.clone()));
        match blocking.classes {
            None => {
                let inner = interleaved(&blocking, &partials, cx.flow, &schedule);
                runs(&mut schedule, &blocking, &partials, cx.flow, block, inner)
            }
            Some(classes) => {
                columns(&mut schedule, &blocking, &partials, block, classes, cx.machine)
            }
        }
    }
    schedule
}

/// Puts `loops` in the place of the reduced ones, in the stores that the region has so far.
fn replace_reduced(schedule: &mut Schedule, blocking: &Blocking, loops: &[Var]) {
    let reduced = blocking.kept.len()..blocking.kept.len() + blocking.reduced.len();
    schedule
        .stores
        .iter_mut()
        .for_each(|store| drop(store.vars.splice(reduced.clone(), loops.iter().copied())));
}

fn add(schedule: &mut Schedule, partial: &Partial, op: Operation, args: Vec<Inst>) -> Inst {
    let dtype =
        if partial.reducer.is_arg() { DType::I64 } else { schedule.insts[partial.operand].dtype };
    schedule.insts.push(Instance { op, args, dtype, value: partial.value })
}

/// How many of the last kept loops are columns, whose elements lie between those that are reduced.
fn interleaved(
    blocking: &Blocking,
    partials: &[Partial],
    flow: &Flow,
    schedule: &Schedule,
) -> usize {
    let value = &flow[partials[0].value];
    let after = value.folded_axes().last().map_or(0, |axis| axis + 1);
    let width = Dim::product(&flow[value.args[0]].shape[after..]);
    let spans = |count: &usize| {
        schedule.space.volume(&blocking.kept[blocking.kept.len() - count..]) == width
    };
    (0..=blocking.kept.len()).find(spans).unwrap_or(0)
}

/// A block is a run of consecutive points of the reduced loops. The last `inner` of the kept loops
/// go inside the loop over blocks.
fn runs(
    schedule: &mut Schedule,
    blocking: &Blocking,
    partials: &[Partial],
    flow: &Flow,
    block: Var,
    inner: usize,
) {
    let start = Index::from(block) * BLOCK;
    schedule.confine(&blocking.reduced, &start, &(start.clone() + BLOCK as i64));
    let (outer, columns) = blocking.kept.split_at(blocking.kept.len() - inner);
    schedule.parallel = [outer, &[block], columns].concat();
    for store in &mut schedule.stores {
        store.vars.splice(..blocking.kept.len(), schedule.parallel.iter().copied());
    }
    for partial in partials {
        let (vars, position) =
            (blocking.reduced.clone(), schedule.space.position(&blocking.reduced) - &start);
        let op = Operation::Reduce {
            reducer: partial.reducer,
            pairs: matches!(flow[partial.value].step, Step::Blocks { pairs: true, .. }),
            vars,
            position,
            count: BLOCK.into(),
        };
        let inst = add(schedule, partial, op, vec![partial.operand]);
        let offset = schedule.space.position(&[&blocking.kept[..], &[block]].concat());
        let vars = schedule.parallel.clone();
        schedule.stores.push(Store { value: partial.value, vars, offset, inst });
    }
}

/// A task takes one class of a block's rows, and adds each row to the accumulators of its lane.
fn columns(
    schedule: &mut Schedule,
    blocking: &Blocking,
    partials: &[Partial],
    block: Var,
    classes: usize,
    machine: &Machine,
) {
    let (class, step) = (schedule.space.var(classes), schedule.space.var(BLOCK / classes));
    let rows = schedule.space.volume(&blocking.reduced);
    schedule.roles.extend([(class, Role::Tiles), (step, Role::Steps(rows.clone()))]);
    let first_row = Index::from(block) * BLOCK + class;
    let left = Index::from(rows) - &first_row;
    let steps = schedule.space.min(
        schedule.space.div(&(left + (classes as i64 - 1)), &classes.into()),
        schedule.space.extent(step),
    );
    schedule.loop_bounds.insert(step, (Index::default(), steps));

    let lengths: Vec<Dim> =
        blocking.reduced.iter().map(|&var| schedule.space.extent(var).clone()).collect();
    let row = schedule.space.unravel(first_row + Index::from(step) * classes, &lengths);
    blocking.reduced.iter().zip(&row).for_each(|(&var, index)| schedule.substitute(var, index));
    replace_reduced(schedule, blocking, &[block, class, step]);
    schedule.parallel = [&blocking.kept[..], &[block, class]].concat();

    let grain = machine.accumulator_grain();
    let (width, column) = padded_row(&schedule.space, &blocking.columns, grain);
    for partial in partials {
        let (reducer, dtype) = (partial.reducer, schedule.insts[partial.operand].dtype);
        let lanes = if reducer.is_ordered(dtype) { LANES / classes } else { 1 };
        let fill = |schedule: &mut Schedule, rows: usize, element: Inst| {
            let position = schedule.space.rem(&step.into(), &rows.into()) * &width + &column;
            let vars = [&[step], &blocking.columns[..]].concat();
            let length = Capacity::Fixed(rows * schedule.space.bounds.most(&width) as usize);
            let op = Operation::Fill { vars, position, length, combine: Some(reducer) };
            add(schedule, partial, op, vec![element])
        };
        let fetch = |schedule: &mut Schedule, totals: Inst, row: usize| {
            let op = Operation::Fetch(column.clone() + &width * row as i64);
            add(schedule, partial, op, vec![totals])
        };
        let mut level: Vec<Inst> = if lanes == 1 || machine.indexes_accumulators() {
            let totals = fill(schedule, lanes, partial.operand);
            (0..lanes).map(|lane| fetch(schedule, totals, lane)).collect()
        } else {
            // Each lane takes in every row, and the identity in place of those of the others.
            let identity = Operation::Constant(reducer.identity(dtype));
            let identity = add(schedule, partial, identity, Vec::new());
            let own_total = |lane: usize| {
                let since = Index::from(step) + (lanes - lane) as i64;
                let is_own = Operation::Choose(schedule.space.rem(&since, &lanes.into()) - 1);
                let element = add(schedule, partial, is_own, vec![partial.operand, identity]);
                let totals = fill(schedule, 1, element);
                fetch(schedule, totals, 0)
            };
            (0..lanes).map(own_total).collect()
        };
        while level.len() > 1 {
            let (low, high) = level.split_at(level.len() / 2);
            level = low
                .iter()
                .zip(high)
                .map(|(&a, &b)| {
                    add(schedule, partial, Operation::Map(reducer.combine()), vec![a, b])
                })
                .collect();
        }
        let vars = [&schedule.parallel[..], &blocking.columns].concat();
        schedule.stores.push(Store {
            value: partial.value,
            offset: schedule.space.position(&vars),
            vars,
            inst: level[0],
        });
    }
}

/// The length of a row of accumulators, and a column's place in it. A narrow row is padded along
/// its last loop.
fn padded_row(space: &Space, columns: &[Var], grain: usize) -> (Dim, Index) {
    let plain = (space.volume(columns), space.position(columns));
    let Some((&last, outer)) = columns.split_last() else { return plain };
    let pitch = space.extent(last).ceil_div(grain as i64) * grain;
    let width = space.volume(outer) * &pitch;
    if space.bounds.most(&width) > NARROW {
        plain
    } else {
        (width, space.position(outer) * pitch + last)
    }
}
