//! Gives each tile of a matrix product to a whole work-group, whose members hold it in registers.

use rustc_hash::FxHashMap;

use crate::index::Var;
use crate::knobs::Knob;
use crate::region::Inst;
use crate::schedule::edit::TileSide;
use crate::schedule::passes::flat::find_products;
use crate::schedule::passes::product::{TileShape, tile};
use crate::schedule::{Context, Schedule};

pub(super) fn tile_products(schedule: &mut Schedule, cx: &Context) {
    let (machine, members) = (cx.machine, cx.machine.work_group);
    if members < 4 || cx.region.has_rows_of_products() {
        return;
    }
    let found = find_products(schedule, cx);
    let Some(products) = found.filter(|products| products.row.is_some()) else {
        return;
    };
    let registers = products.each[0].registers;
    let across = 1 << members.ilog2().div_ceil(2);
    let shape = TileShape {
        rows: registers.rows * members / across,
        columns: registers.width() * across,
        depth: machine.knobs.scale(Knob::Depth, 16),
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
