//! Tiles the products of a region that works on their whole rows. A task takes a band of rows through
//! each product in turn, and what lies between the products a row at a time.

use kfuse_ir::Dim;
use rustc_hash::FxHashMap;

use super::product::PAD;
use crate::index::{Index, Var, VarSet};
use crate::knobs::Knob;
use crate::machine::{BAND_ROWS, Machine};
use crate::region::{Capacity, Inst};
use crate::schedule::edit::TileSide;
use crate::schedule::passes::factors::{Product, factors_of, row_loop};
use crate::schedule::passes::product::{Block, Steps, TileShape, Tiler};
use crate::schedule::{Context, Free, Instance, Operation, Schedule};

const DEPTH: usize = 256;

pub(super) fn tile_bands(schedule: &mut Schedule, cx: &Context) {
    let Some(row) = cx.region.has_rows_of_products().then(|| row_loop(schedule)).flatten() else {
        return;
    };
    let shape = choose_shape(schedule, cx.machine, row);
    let bands = schedule.tile_loop(row, shape.rows);
    let rows = schedule.tile_side(row, bands, shape.rows);
    schedule.parallel.retain(|&var| var != row);
    schedule.parallel.push(bands);
    for store in &mut schedule.stores {
        store
            .vars
            .splice(..schedule.parallel.len(), schedule.parallel.iter().copied().chain([row]));
    }
    // Earlier products go first, as a later one copies what it needs of them.
    while let Some(product) = next_product(schedule, cx, row) {
        let mut tiler = Tiler::new(schedule, shape, Some(rows.clone()));
        let (column, steps) = (product.column, tiler.steps(&product));
        let width = tiler.schedule.space.extent(column).clone();
        let pitch = pitch(&width, product.registers.width());
        let columns =
            TileSide { var: column, start: Index::default(), end: width.into(), length: 0 };
        let left = match product.left.place {
            Some(_) => tiler.block(&product.left, &product, &steps, Some(&rows)),
            None => whole_panel(tiler.schedule, &product, &steps, &rows),
        };
        let right = tiler.block(&product.right, &product, &steps, Some(&columns));
        let fetch =
            tiler.multiply(&product, &steps, &columns, Capacity::Scratch(pitch), [left, right]);
        schedule.replace(&FxHashMap::from_iter([(product.chain, fetch)]));
    }
}

fn choose_shape(schedule: &Schedule, machine: &Machine, row: Var) -> TileShape {
    let (rows, depth) =
        (machine.knobs.scale(Knob::Tile, BAND_ROWS), machine.knobs.scale(Knob::Depth, DEPTH));
    let most = schedule.space.bounds.most(schedule.space.extent(row)) as usize;
    TileShape {
        rows: machine.dice.pick(rows, &[2, 7, BAND_ROWS]).min(most),
        columns: 0,
        depth: machine.dice.pick(depth, &[5, 32, DEPTH]),
        padding: PAD,
        keeps_left_rows: true,
        narrows: true,
        even_rows: None,
        by_columns: false,
    }
}

/// The first chain that is a product of the band's rows, with a right operand that is read where it lies.
fn next_product(schedule: &Schedule, cx: &Context, row: Var) -> Option<Product> {
    let free = Free::of(schedule);
    let outer = VarSet::from(&schedule.parallel) | row;
    schedule.insts.keys().find_map(|chain| {
        let columns = free[chain] - outer;
        let [left, _] = factors_of(schedule, chain)?;
        let suits =
            columns.iter().count() == 1 && free[left].contains(row) && schedule.space.count() < 100;
        let product =
            suits.then(|| Product::of(schedule, cx, &free, chain, Some(row), columns, false))??;
        product.right.place.is_some().then_some(product)
    })
}

/// Rows of whole panels, and a little more to spread them over the cache's sets.
fn pitch(length: &Dim, unit: usize) -> Dim {
    let unit = unit.max(PAD);
    length.ceil_div(unit as i64) * unit + PAD as i64
}

/// The left operand for the whole shared axis, so that the reductions behind each row run once.
fn whole_panel(
    schedule: &mut Schedule,
    product: &Product,
    steps: &Steps,
    rows: &TileSide,
) -> Block {
    let (left, space) = (schedule.insts[product.left.inst].clone(), &mut schedule.space);
    let (own, depth) = (space.var(space.extent(rows.var).clone()), space.volume(&product.depth));
    let mut moves = vec![(rows.var, own.into())];
    // A row that is taken as it is goes straight into the panel.
    let row = left.args.first().map(|&row| &schedule.insts[row]).filter(|row| {
        left.op == Operation::Fetch(space.position(&product.depth))
            && matches!(&row.op, Operation::Fill { length: Capacity::Scratch(length), .. } if *length == depth)
    });
    let (element, along): (Inst, Vec<Var>) = match row {
        Some(row) => (row.args[0], row.op.loops().to_vec()),
        None => {
            let fresh = |&var: &Var| space.var(space.extent(var).clone());
            let along: Vec<Var> = product.depth.iter().map(fresh).collect();
            moves.extend(product.depth.iter().zip(&along).map(|(&old, &new)| (old, new.into())));
            (product.left.inst, along)
        }
    };
    schedule.run_along(own, rows);
    let element =
        schedule.copy(&schedule.behind(element), &moves).get(&element).copied().unwrap_or(element);
    let pitch = pitch(&depth, 1);
    let position = (Index::from(own) - &rows.start) * &pitch + schedule.space.position(&along);
    let (vars, length) =
        ([&[own], &along[..]].concat(), Capacity::Scratch(pitch.clone() * rows.length));
    let op = Operation::Fill { vars, position, length, combine: None };
    let inst = schedule.insts.push(Instance { op, args: vec![element], ..left });
    Block { inst, strides: [pitch, 1.into()], offset: steps.side.start.clone() }
}
