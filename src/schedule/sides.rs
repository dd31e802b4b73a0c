//! Chooses the size of a matrix product's tiles, for the caches and for the cores to share.

use super::factors::{Factor, Product};
use crate::fuse::Nest;
use crate::index::{Var, VarSet};
use crate::knobs::Knob;
use crate::machine::{Machine, Registers, held_bytes};

/// A panel's rows are this much longer than their contents, to spread them over the cache's sets.
pub(super) const PAD: usize = 16;

/// The lengths of a tile: its rows and columns, and the block of the shared axis.
#[derive(Clone, Copy)]
pub(super) struct Sides {
    pub rows: usize,
    pub columns: usize,
    pub depth: usize,
}

/// A number of columns that holds whole panels of every product.
pub(super) fn panel_width(nest: &Nest, machine: &Machine, products: &[Product]) -> usize {
    let width = |product: &Product| machine.registers(nest.insts[product.chain].dtype).width();
    products.iter().map(width).max().unwrap_or(1)
}

pub(super) fn choose_sides(
    nest: &Nest,
    machine: &Machine,
    row: Option<Var>,
    column: Var,
    products: &[Product],
) -> Option<Sides> {
    if let Some(group) = machine.group {
        // Each member holds 4 by 4 elements.
        let across = 1 << group.size.ilog2().div_ceil(2);
        let sides = Sides {
            rows: 4 * group.size / across,
            columns: 4 * across,
            depth: machine.knobs.scale(Knob::Depth, 16),
        };
        return (row.is_some() && group.size >= 4).then_some(sides);
    }
    let (space, bounds) = (&nest.space, &nest.space.bounds);
    let (step, width) = (Registers::ROWS, panel_width(nest, machine, products));
    let copies = |side: fn(&Product) -> &Factor| products.iter().any(|p| side(p).place.is_none());
    let streams = products.iter().any(|product| product.right.is_spread());
    // What is copied should serve many elements of the other operand.
    let (rows, columns, depth) = match (copies(|p| &p.left), copies(|p| &p.right)) {
        _ if streams => (24, 512, 32),
        (false, true) => (192, 64, 256),
        (true, true) => (96, 128, 256),
        (_, false) => (48, 128, 384),
    };
    let [rows, columns] = [rows, columns].map(|side| machine.knobs.scale(Knob::Tile, side));
    let depth = machine.knobs.scale(Knob::Depth, depth);
    let fit = |var: Option<Var>, side: usize, unit: usize| {
        let length = var.map_or(1, |var| bounds.most(space.extent(var))) as usize;
        length.div_ceil(length.div_ceil(side)).next_multiple_of(unit)
    };
    let mut sides =
        Sides { rows: fit(row, rows, step), columns: fit(Some(column), columns, width), depth };
    if let Some(roll) = machine.dice.roll(3) {
        sides = Sides { rows: step << roll, columns: width << (roll % 2), depth: 5 << (2 * roll) };
    }
    let typical = |var: Option<Var>| var.map_or(1.0, |var| space.typical(var.into()));
    let batches = space.typical(VarSet::from(&nest.parallel) - column) / typical(row);
    let bytes = products.iter().map(|p| held_bytes(nest.insts[p.chain].dtype)).sum::<usize>();
    let stacked = |p: &Product| p.levels(nest) * held_bytes(nest.insts[p.chain].dtype);
    let stacked = products.iter().map(stacked).sum::<usize>();
    loop {
        let Sides { rows, columns, depth } = sides;
        let tiles =
            (typical(row) / rows as f64).ceil() * (typical(Some(column)) / columns as f64).ceil();
        let panels = usize::from(copies(|p| &p.left)) * (rows + PAD)
            + usize::from(copies(|p| &p.right)) * (columns + PAD);
        let fits = (rows * columns + panels * (depth + PAD)) * bytes <= machine.private_bytes;
        // The totals of earlier chains are seldom touched and need no room in the cache, so they
        // may take as much of the stack again.
        let stacks = rows * columns * stacked <= machine.private_bytes;
        let suits = fits && stacks && batches * tiles >= 2.0 * machine.cores as f64;
        match () {
            _ if !fits && panels > 0 && depth > 64 => sides.depth /= 2,
            _ if !suits && columns > width && columns >= rows => {
                sides.columns = (columns / 2).next_multiple_of(width)
            }
            _ if !suits && rows > 4 * step => sides.rows = (rows / 2).next_multiple_of(step),
            _ if !suits && columns > width => sides.columns = width,
            _ if !stacks && rows > step => sides.rows = (rows / 2).next_multiple_of(step),
            _ => return (fits && stacks).then_some(sides),
        }
    }
}
