//! Chooses the size of a matrix product's tiles, for the caches and for the cores to share.

use crate::index::{Index, Var, VarSet};
use crate::knobs::Knob;
use crate::machine::{CROWDED_BYTES, Machine, WAYS, held_bytes};
use crate::schedule::passes::factors::{FEW_ROWS, Factor, Product};
use crate::schedule::passes::flat::{Products, find_products};
use crate::schedule::passes::product::{TileShape, tile};
use crate::schedule::{Context, Schedule};

/// A panel's rows are this much longer than their contents, to spread them over the cache's sets.
pub(super) const PAD: usize = 16;

/// The part of the busiest core's work that the average one should have.
const BALANCE: f64 = 0.9;
/// Among more tiles than this, a short one matters little.
const FEW_TILES: usize = 64;
/// The most multiplications in a product that is better off without tiles.
const TINY: f64 = 256.0;

pub(super) fn tile_products(schedule: &mut Schedule, cx: &Context) {
    if let Some(products) = find_products(schedule, cx)
        && cx.machine.dice.choose(suits_tiles(schedule, cx.machine, &products), 3)
        && let Some(shape) = choose_shape(schedule, cx.machine, &products)
    {
        tile(schedule, &products, shape);
    }
}

/// Plain loops do better where no operand is used twice as it lies, or where the matrices are so small
/// that a vector can take one in each lane.
fn suits_tiles(schedule: &Schedule, machine: &Machine, found: &Products) -> bool {
    let (space, first, lanes) = (&schedule.space, &found.each[0], machine.lanes as f64);
    let sides = VarSet::from(&Vec::from_iter(found.row)) | found.widest;
    let is_tiny = space.typical(sides | &first.depth) <= TINY
        && space.typical(found.widest.into()) <= lanes / 2.0
        && space.typical(VarSet::from(&schedule.parallel) - sides) >= lanes;
    !is_tiny && (found.row.is_some() || first.right.place.is_some() || first.right.along_side)
}

/// Whether the right operand's rows crowd into a few sets of the first cache.
fn shares_sets(schedule: &Schedule, product: &Product) -> bool {
    let apart = CROWDED_BYTES / held_bytes(schedule.insts[product.chain].dtype);
    product.right.place.as_ref().is_some_and(|[_, step]| Index::from(step).is_multiple(apart))
}

fn choose_shape(schedule: &Schedule, machine: &Machine, found: &Products) -> Option<TileShape> {
    let Products { row, widest: column, each: ref products } = *found;
    let (space, bounds) = (&schedule.space, &schedule.space.bounds);
    // Tiles hold whole sets of registers of every product.
    let registers = products.iter().map(|product| product.registers);
    let widest = registers.max_by_key(|registers| registers.width())?;
    let (step, width) = (widest.rows, widest.width());
    let copies = |side: fn(&Product) -> &Factor| products.iter().any(|p| side(p).place.is_none());
    let spread = products.iter().any(|product| product.right.is_spread());
    let typical = |var: Option<Var>| var.map_or(1.0, |var| space.typical(var.into()));
    let is_few = typical(row) <= FEW_ROWS;
    // What is copied should serve many elements of the other operand.
    let (rows, columns, depth) = match (copies(|p| &p.left), copies(|p| &p.right)) {
        _ if spread => {
            let columns = ((8192.0 / typical(row)) as usize).clamp(1024, 4096);
            let is_crowded = row.is_none() || products.iter().any(|p| shares_sets(schedule, p));
            (24, columns, if is_crowded && typical(row) <= 8.0 { WAYS } else { 16 })
        }
        // Short blocks let the reading of one overlap the arithmetic of another.
        (false, true) if is_few && products[0].right.along_depth => (24, width, 2 * width),
        (_, true) if is_few => (24, 512, 16),
        (false, true) => (192, 64, 256),
        (true, true) => (96, 128, 256),
        (true, false) => (72, 256, 384),
        (false, false) => (48, 64, 384),
    };
    let [rows, columns] = [rows, columns].map(|side| machine.knobs.scale(Knob::Tile, side));
    let depth = machine.knobs.scale(Knob::Depth, depth);
    let fit = |var: Option<Var>, side: usize, unit: usize| {
        let length = var.map_or(1, |var| bounds.most(space.extent(var))) as usize;
        length.div_ceil(length.div_ceil(side)).next_multiple_of(unit)
    };
    let mut shape = TileShape {
        rows: fit(row, rows, step)
            .min(row.map_or(1, |row| bounds.most(space.extent(row))) as usize),
        columns: fit(Some(column), columns, width),
        depth,
        padding: PAD,
        keeps_left_rows: true,
        narrows: true,
        even_rows: None,
        // The larger operand is read once, and each core has its own part of it.
        by_columns: machine.dice.choose(typical(row) < typical(Some(column)), 3),
    };
    if let Some(roll) = machine.dice.roll(3) {
        (shape.rows, shape.columns, shape.depth) =
            (step << roll, width << (roll % 2), 5 << (2 * roll));
    }
    // The cores must have even shares at the small end of a class too.
    let small = |vars: VarSet| {
        let points = space.volume(&Vec::from_iter(vars.iter()));
        (bounds.least(&points) as f64).max(bounds.typical(&points) / 4.0)
    };
    let row_loop = VarSet::from(&Vec::from_iter(row));
    let batches = small(VarSet::from(&schedule.parallel) - column - row_loop);
    if products.iter().any(|product| product.shifts) {
        let least = bounds.least(space.extent(column)) as usize;
        shape.columns = shape.columns.min((least / 2).next_multiple_of(width));
    }
    let bytes = products.iter().map(|p| held_bytes(schedule.insts[p.chain].dtype)).sum::<usize>();
    let stacked = |p: &Product| p.levels(schedule) * held_bytes(schedule.insts[p.chain].dtype);
    let stacked = products.iter().map(stacked).sum::<usize>();
    loop {
        let TileShape { rows, columns, depth, .. } = shape;
        let across = (small(column.into()) / columns as f64).ceil();
        let each = batches * (small(row_loop) / rows as f64).ceil() * across / machine.cores as f64;
        let panels = usize::from(copies(|p| &p.left)) * (rows + PAD)
            + usize::from(copies(|p| &p.right)) * (columns + PAD);
        let fits = (rows * columns + panels * (depth + PAD)) * bytes <= machine.private_bytes;
        // The totals of earlier chains are seldom touched and need no room in the cache, so they
        // may take as much of the stack again.
        let stacks = rows * columns * stacked <= machine.private_bytes;
        let suits = fits && stacks && each >= BALANCE * each.ceil();
        match () {
            _ if !fits && panels > 0 && depth > 64 => shape.depth /= 2,
            _ if !suits && columns > width && columns >= rows => {
                shape.columns = (columns / 2).next_multiple_of(width)
            }
            _ if !suits && rows > 4 * step => shape.rows = (rows / 2).next_multiple_of(step),
            _ if !suits && columns > width => shape.columns = width,
            _ if !stacks && rows > step => shape.rows = (rows / 2).next_multiple_of(step),
            _ if fits && stacks => break,
            _ => return None,
        }
    }
    // Where a call decides the number of rows, a short last tile would leave one core with less to do.
    let is_open = row.is_some_and(|row| space.extent(row).as_constant().is_none());
    let is_divisible =
        shape.rows.is_multiple_of(step) && typical(row) <= (FEW_TILES * shape.rows) as f64;
    let is_even = is_open && is_divisible && machine.dice.choose(!is_few, 3);
    Some(TileShape { even_rows: is_even.then_some(step), ..shape })
}
