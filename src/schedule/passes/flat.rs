//! Recognises a region whose only inner loops are those of matrix products, and finds the loops
//! over their rows and their columns.

use super::factors::{FEW_ROWS, Product, factors_of};
use crate::index::{Var, VarSet};
use crate::machine::Machine;
use crate::region::{Inst, Store};
use crate::schedule::{Context, Free, Schedule};

/// With fewer multiplications than this, plain loops are as fast and build sooner.
const TILED_STEPS: f64 = 2048.0;
/// Along a loop of so many rows, few tiles are cut short.
const AMPLE_ROWS: f64 = 384.0;

/// Products of several widths share their rows, and each has a loop over columns that is not among
/// the region's parallel ones.
pub(crate) struct Products {
    /// The loop over rows, if there are several.
    pub row: Option<Var>,
    /// The longest of the loops over columns.
    pub widest: Var,
    pub each: Vec<Product>,
}

impl Products {
    pub fn columns(&self) -> VarSet {
        self.each.iter().map(|product| product.column).collect()
    }
}

/// The region's products, if they can run in tiles and gain by it. Short loops over their rows, as
/// those over an image are, become one.
pub(crate) fn find_products(schedule: &mut Schedule, cx: &Context) -> Option<Products> {
    let Context { flow, machine, .. } = *cx;
    let looping = schedule.insts.iter().filter(|(_, inst)| !inst.op.loops().is_empty());
    let chains: Vec<Inst> = looping.map(|(id, _)| id).collect();
    let pairs: Vec<[Inst; 2]> =
        chains.iter().map(|&chain| factors_of(schedule, chain)).collect::<Option<_>>()?;
    let [a, b] = *pairs.first()?;
    let own_loops = schedule.stores.first()?.vars.len() - schedule.parallel.len();
    let is_flat = |&factor: &Inst| schedule.behind(factor).iter().all(|id| !chains.contains(id));
    let plain = schedule.blocks().is_none()
        && schedule.scanned.is_empty()
        && own_loops <= 1
        && schedule
            .stores
            .iter()
            .all(|store| store.vars.len() == schedule.parallel.len() + own_loops)
        && pairs.as_flattened().iter().all(is_flat);
    let depth = schedule.insts[chains[0]].op.loops();
    let steps = schedule.space.typical(VarSet::from(&schedule.stores[0].vars) | depth);
    let loops: usize =
        chains.iter().map(|&chain| 4 + 2 * schedule.insts[chain].op.loops().len()).sum();
    if !plain
        || schedule.space.count() + loops > 110
        || !machine.dice.choose(steps >= TILED_STEPS, 3)
    {
        return None;
    }

    let free = Free::of(schedule);
    let only = |own: Inst, other: Inst| -> Vec<Var> {
        schedule
            .parallel
            .iter()
            .copied()
            .filter(|&var| (free[own] - free[other]).contains(var))
            .collect()
    };
    let own: VarSet =
        schedule.stores.iter().map(|store| &store.vars[schedule.parallel.len()..]).collect();
    let (mut rows, columns) = match own.is_empty() {
        true => {
            let packed = flow[schedule.insts[chains[0]].value].is_packed();
            let (rows, columns) = orient(schedule, machine, [only(a, b), only(b, a)], packed);
            (rows, VarSet::from(*columns.last()?))
        }
        false if (free[a] & own).is_empty() => (only(a, b), own),
        false => (only(b, a), own),
    };
    let right = pairs.as_flattened().iter().map(|&factor| free[factor]);
    let right: VarSet = right.filter(|vars| !(*vars & columns).is_empty()).collect();
    rows.retain(|&var| !right.contains(var));
    // Windows that are read where they lie are even only along one loop.
    let is_in_runs = |&row: &Var| {
        let product = Product::of(schedule, cx, &free, chains[0], Some(row), columns, false);
        schedule.space.typical(row.into()) >= FEW_ROWS
            && product.is_some_and(|own| own.run.is_some())
    };
    if rows.last().is_some_and(is_in_runs) {
        rows.drain(..rows.len() - 1);
    }
    fuse_rows(schedule, machine, &mut rows, columns);
    let row = rows.into_iter().max_by_key(|&var| schedule.space.typical(var.into()) as u64);

    let free = Free::of(schedule);
    let products = chains
        .iter()
        .map(|&chain| Product::of(schedule, cx, &free, chain, row, columns, chains.len() == 1));
    let products: Vec<Product> = products.collect::<Option<_>>()?;
    let fixed = own.iter().count() < 2
        || own.iter().all(|var| schedule.space.extent(var).as_constant().is_some());
    let covered = products.iter().map(|product| product.column).collect::<VarSet>() == columns;
    let widest = columns.iter().max_by_key(|&var| schedule.space.typical(var.into()) as u64)?;
    (fixed && covered).then_some(Products { row, widest, each: products })
}

/// Makes one loop of the last few over rows, for as long as stores keep their runs.
fn fuse_rows(schedule: &mut Schedule, machine: &Machine, rows: &mut Vec<Var>, columns: VarSet) {
    while let [.., outer, inner] = rows[..] {
        let space = &schedule.space;
        let keeps_runs = |Store { offset, .. }: &Store| {
            offset.runs_through(outer, inner, space.extent(inner))
                || columns.iter().any(|column| offset.stride(column).is_some_and(|by| by.is(1)))
        };
        let is_short = rows.iter().all(|&var| space.typical(var.into()) < AMPLE_ROWS);
        let is_possible = space.is_positive(space.extent(inner))
            && schedule.stores.iter().all(keeps_runs)
            && space.volume(&[outer, inner]).is_tame();
        if !(is_possible && machine.dice.choose(is_short, 4)) {
            return;
        }
        schedule.fuse(outer, inner);
        let stores = schedule.stores.iter_mut().map(|store| &mut store.vars);
        for list in stores.chain([&mut schedule.parallel, &mut *rows]) {
            list.retain(|&var| var != outer);
        }
    }
}

/// The loops of the two operands as rows and columns. Vectors should be full, and run along the
/// stores if that costs no packed operand its use.
fn orient(
    schedule: &Schedule,
    machine: &Machine,
    [a, b]: [Vec<Var>; 2],
    packed: bool,
) -> (Vec<Var>, Vec<Var>) {
    let length = |vars: &[Var]| vars.last().map_or(0.0, |&var| schedule.space.typical(var.into()));
    let full = machine.lanes as f64;
    let along_stores = a.last() == schedule.parallel.last() && length(&a) >= full && !packed;
    if along_stores || (length(&b) < full / 2.0 && length(&a) > length(&b)) {
        (b, a)
    } else {
        (a, b)
    }
}
