//! Schedules a region that works on whole rows of a product, with no room for them. A work-item takes
//! a row, and computes its elements again in each pass. Its neighbours have the neighbouring rows, so
//! all read the same element of a right operand at once.

use rustc_hash::FxHashMap;

use crate::index::{Index, Var, VarSet};
use crate::machine::JAMMED_COLUMNS;
use crate::region::Inst;
use crate::schedule::passes::factors::{factors_of, row_loop};
use crate::schedule::{Context, Free, Instance, Operation, Schedule};

pub(super) fn recompute_rows(schedule: &mut Schedule, cx: &Context) {
    if !cx.region.has_rows_of_products() {
        return;
    }
    if let Some(row) = row_loop(schedule) {
        schedule.parallel.sort_by_key(|&var| var == row);
        for store in &mut schedule.stores {
            store.vars[..schedule.parallel.len()].copy_from_slice(&schedule.parallel);
        }
    }
    while let Some(fetch) = schedule.insts.keys().find(|&id| is_fetch(&schedule.insts[id])) {
        let element = inlined(schedule, fetch);
        schedule.replace(&FxHashMap::from_iter([(fetch, element)]));
    }
    if let Some((chain, column)) = last_product(schedule) {
        let element = jammed(schedule, chain, column);
        schedule.replace(&FxHashMap::from_iter([(chain, element)]));
    }
}

fn is_fetch(inst: &Instance) -> bool {
    matches!(inst.op, Operation::Fetch(_))
}

/// The element of a row, computed where it is fetched.
fn inlined(schedule: &mut Schedule, fetch: Inst) -> Inst {
    let Instance { op, args, .. } = &schedule.insts[fetch];
    let (row, position) = (&schedule.insts[args[0]], op.index().expect("it has a position"));
    at(schedule, row.args[0], row.op.loops()[0], position.clone())
}

fn at(schedule: &mut Schedule, inst: Inst, var: Var, value: Index) -> Inst {
    schedule.copy(&schedule.behind(inst), &[(var, value)]).get(&inst).copied().unwrap_or(inst)
}

/// The last product of another's rows, and its loop over columns.
fn last_product(schedule: &Schedule) -> Option<(Inst, Var)> {
    let free = Free::of(schedule);
    schedule.insts.keys().rev().find_map(|chain| {
        let [left, _] = factors_of(schedule, chain)?;
        let columns = free[chain] - free[left] - VarSet::from(&schedule.parallel);
        let column = columns.iter().find(|&var| {
            schedule.space.extent(var).as_constant().is_some_and(|count| count <= JAMMED_COLUMNS)
        })?;
        let follows = schedule.behind(left).iter().any(|&id| factors_of(schedule, id).is_some());
        follows.then_some((chain, column))
    })
}

/// Unroll and jam: a chain for each column, all in one loop, and the choice among their results.
fn jammed(schedule: &mut Schedule, chain: Inst, column: Var) -> Inst {
    let count = schedule.space.bounds.most(schedule.space.extent(column));
    let each: Vec<Inst> = (0..count).map(|own| at(schedule, chain, column, own.into())).collect();
    let model = schedule.insts[chain].clone();
    let choose = |later, (own, &chain): (usize, &Inst)| {
        let op = Operation::Choose(Index::from(column) - (own as i64 + 1));
        schedule.insts.push(Instance { op, args: vec![chain, later], ..model })
    };
    let (&last, rest) = each.split_last().expect("no loop is empty");
    rest.iter().enumerate().rfold(last, choose)
}
