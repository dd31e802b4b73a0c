//! Gives each tile of a matrix product to a whole work-group, whose members hold it in registers.

use rustc_hash::FxHashMap;

use crate::index::{Var, VarSet};
use crate::knobs::Knob;
use crate::machine::Registers;
use crate::region::Inst;
use crate::schedule::edit::TileSide;
use crate::schedule::passes::factors::Product;
use crate::schedule::passes::flat::{Products, find_products};
use crate::schedule::passes::product::{TileShape, tile};
use crate::schedule::{Context, Schedule};

/// The members of a work-group whose tiles would otherwise be too few.
const FEW_MEMBERS: usize = 64;

pub(super) fn tile_products(schedule: &mut Schedule, cx: &Context) {
    let (machine, most) = (cx.machine, cx.machine.work_group);
    if most < 4 || cx.region.has_rows_of_products() {
        return;
    }
    let Some(mut products) = find_products(schedule, cx) else { return };
    let (members, across, depth) = if products.row.is_some() {
        let Registers { rows, lanes, .. } = products.each[0].registers;
        let results = schedule.space.typical(VarSet::from(&schedule.parallel) | products.widest);
        let is_few = results < (machine.cores * most * rows * lanes) as f64;
        let members = if machine.dice.choose(is_few, 4) { most.min(FEW_MEMBERS) } else { most };
        (members, 1 << members.ilog2().div_ceil(2), 16)
    } else if machine.dice.choose(is_strided(schedule, &products), 4) {
        // Each member sums one result, and the tile only serves to read the matrix along its rows.
        let one = Registers { rows: 1, vectors: 1, lanes: 1 };
        products.each.iter_mut().for_each(|product| product.registers = one);
        (most.min(FEW_MEMBERS), most.min(FEW_MEMBERS), 32)
    } else {
        return;
    };
    let registers = products.each[0].registers;
    let shape = TileShape {
        rows: registers.rows * members / across,
        columns: registers.width() * across,
        depth: machine.knobs.scale(Knob::Depth, depth),
        // Rows of a panel still begin at whole vectors.
        padding: registers.lanes,
        keeps_left_rows: false,
        narrows: false,
        even_rows: None,
        by_columns: false,
    };
    let Some(rows) = tile(schedule, &products, shape) else { return };
    // Members hold parts of rows, whichever way the stores lie in memory.
    for store in &mut schedule.stores {
        store.vars[schedule.parallel.len()..].sort_by_key(|&var| var != rows.var);
    }
    products.columns().iter().skip(1).for_each(|column| separate(schedule, &rows, column));
    schedule.replace(&FxHashMap::default());
}

/// Whether a product with a vector would have neighbouring work-items read rows that lie far apart.
fn is_strided(schedule: &Schedule, products: &Products) -> bool {
    let is_long = |vars: VarSet| schedule.space.typical(vars) >= 16.0;
    let is_strided = |own: &Product| own.right.along_depth && is_long((&own.depth).into());
    is_long(products.widest.into()) && products.each.iter().any(is_strided)
}

/// Gives the stores that have this loop over columns their own loop over rows, so that the two can
/// be a cooperative loop.
fn separate(schedule: &mut Schedule, rows: &TileSide, column: Var) {
    let own = schedule.space.var(schedule.space.extent(rows.var).clone());
    schedule.run_along(own, rows);
    let all: Vec<Inst> = schedule.insts.keys().collect();
    let copies = schedule.copy(&all, &[(rows.var, own.into())]);
    for store in schedule.stores.iter_mut().filter(|store| store.vars.contains(&column)) {
        store.inst = copies.get(&store.inst).copied().unwrap_or(store.inst);
        store.offset = schedule.space.substitute(&store.offset, rows.var, &own.into());
        store.vars.iter_mut().filter(|var| **var == rows.var).for_each(|var| *var = own);
    }
}
