//! Computes matrix products a tile at a time, and what follows them from the finished tile.
//!
//! A tile takes its operands a block of the shared axis at a time: where they lie if their layout
//! suits, and otherwise from a panel that ordinary loops fill. Each element keeps its order.

use kfuse_ir::Dim;
use kfuse_ir::op::BLOCK;
use rustc_hash::FxHashMap;

use super::factors::{Factor, Product};
use super::flat::Products;
use crate::index::{Index, Var};
use crate::machine::Registers;
use crate::region::{Capacity, Inst};
use crate::schedule::edit::TileSide;
use crate::schedule::{Chains, Instance, Operation, Role, Schedule, Tile, Tiling};

/// What a family chooses about its tiles.
#[derive(Clone, Copy)]
pub(crate) struct TileShape {
    pub rows: usize,
    pub columns: usize,
    /// The steps in a block of the shared axis.
    pub depth: usize,
    /// How much longer than its contents each row of a panel is.
    pub padding: usize,
    /// Whether a left operand that lies along the shared axis does so in its panel too.
    pub keeps_left_rows: bool,
    /// Whether a narrower product has narrower tiles, so that each tile is as much work.
    pub narrows: bool,
    /// If present, the tiles divide the rows evenly, in groups of so many.
    pub even_rows: Option<usize>,
    /// Whether the tiles of one column follow one another, and not those of one row.
    pub by_columns: bool,
}

/// A block of an operand: an array or a corner, its strides along its own side and along the shared
/// axis, and where the block begins in an array.
#[derive(Clone)]
pub(in crate::schedule) struct Block {
    pub inst: Inst,
    pub strides: [Dim; 2],
    pub offset: Index,
}

/// The present block of a product's shared axis.
pub(in crate::schedule) struct Steps {
    pub side: TileSide,
    /// The lengths of inner loops at whose ends all blocks end, which keeps division out of indices.
    inner: Vec<Dim>,
}

pub(in crate::schedule) struct Tiler<'a> {
    pub schedule: &'a mut Schedule,
    shape: TileShape,
    rows: Option<TileSide>,
    /// The loop over the blocks of a shared axis, by the axis's length and a block's.
    blocks: FxHashMap<(Dim, usize), Var>,
    /// Products that share an operand share its panel.
    panels: FxHashMap<(Inst, Var), Block>,
}

/// Tiles the products, and returns the tile's side along their rows if they have several.
pub(in crate::schedule) fn tile(
    schedule: &mut Schedule,
    products: &Products,
    shape: TileShape,
) -> Option<TileSide> {
    let vars = products.columns();
    schedule.parallel.retain(|&var| Some(var) != products.row && !vars.contains(var));
    let rows = products.row.map(|var| {
        let tiles = schedule.tile_loop(var, shape.rows);
        schedule.parallel.push(tiles);
        match shape.even_rows {
            Some(unit) => schedule.even_side(var, tiles, shape.rows, unit),
            None => schedule.tile_side(var, tiles, shape.rows),
        }
    });
    let tiles = schedule.tile_loop(products.widest, shape.columns);
    let place = schedule.parallel.len() - usize::from(shape.by_columns && rows.is_some());
    schedule.parallel.insert(place, tiles);
    let column = |var: Var| {
        let length = |var| schedule.space.extent(var).as_constant().map(|length| length as usize);
        let own = products.each.iter().filter(|product| product.column == var);
        let unit = own.map(|product| product.registers.width()).max().filter(|_| shape.narrows);
        let narrower = || Some(length(var)?.div_ceil(length(tiles)?).next_multiple_of(unit?));
        let side = narrower().unwrap_or(shape.columns);
        let side = schedule.tile_side(var, tiles, side);
        if products.each.iter().all(|product| !product.shifts) {
            return side;
        }
        let length = side.length as i64;
        let start = schedule.space.min(side.start, schedule.space.extent(var) - length);
        TileSide { end: start.clone() + length, start, ..side }
    };
    let columns: Vec<TileSide> = vars.iter().map(column).collect();
    for store in &mut schedule.stores {
        store.vars.retain(|var| !schedule.parallel.contains(var));
        store.vars.splice(..0, schedule.parallel.iter().copied());
    }
    let mut tiler = Tiler::new(schedule, shape, rows.clone());
    let fetch = |product: &Product| {
        let columns = columns.iter().find(|side| side.var == product.column);
        let (columns, steps) = (columns.expect("a side for each"), tiler.steps(product));
        let blocks = [(&product.left, rows.as_ref()), (&product.right, Some(columns))]
            .map(|(factor, own)| tiler.block(factor, product, &steps, own));
        let pitch = Capacity::Fixed(columns.length);
        (product.chain, tiler.multiply(product, &steps, columns, pitch, blocks))
    };
    let fetches = products.each.iter().map(fetch).collect();
    schedule.replace(&fetches);
    rows
}

impl<'a> Tiler<'a> {
    pub fn new(schedule: &'a mut Schedule, shape: TileShape, rows: Option<TileSide>) -> Tiler<'a> {
        Tiler { schedule, shape, rows, blocks: FxHashMap::default(), panels: FxHashMap::default() }
    }

    /// Cuts the shared axis into blocks.
    pub fn steps(&mut self, product: &Product) -> Steps {
        let depth = self.schedule.space.volume(&product.depth);
        let most = self.schedule.space.bounds.most(&depth) as usize;
        let runs = product.run.map(|run| (run, vec![run]));
        let (length, inner) = runs.unwrap_or_else(|| self.block_length(product, &depth, most));
        let var = *self.blocks.entry((depth.clone(), length)).or_insert_with(|| {
            let block = self.schedule.space.var(depth.ceil_div(length as i64));
            self.schedule.roles.insert(block, Role::Steps(1.into()));
            block
        });
        let start = if most <= length { Index::default() } else { Index::from(var) * length };
        let end = self.schedule.space.min(start.clone() + length as i64, &depth);
        let inner = inner.into_iter().map(Dim::from).collect();
        Steps { side: TileSide { var, start, end, length }, inner }
    }

    /// The steps in a block, and the lengths of the inner loops that it takes whole.
    fn block_length(&self, product: &Product, depth: &Dim, most: usize) -> (usize, Vec<usize>) {
        let (space, longest) = (&self.schedule.space, self.shape.depth);
        // No block may run from one chain into the next.
        let is_chained = product.levels(self.schedule) > 0;
        let chained = 1 << longest.min(BLOCK).ilog2();
        let (mut inner, mut unit) = (Vec::new(), 1);
        for &var in product.depth[1..].iter().rev() {
            let Some(length) = space.extent(var).as_constant().map(|n| n as usize) else { break };
            let fits =
                if is_chained { chained % (unit * length) == 0 } else { unit * length <= longest };
            // Failing the whole loop, a block may take runs of it.
            let run = if fits { length } else { 1 << length.trailing_zeros().min(chained.ilog2()) };
            if fits || (inner.is_empty() && run > 1) {
                inner.insert(0, run);
                unit *= run;
            }
            if !fits {
                break;
            }
        }
        let even = most.div_ceil(most.div_ceil(longest));
        let side = if depth.as_constant().is_some() { even } else { longest.min(most) };
        (if is_chained { chained } else { (side / unit).max(1) * unit }, inner)
    }

    /// Adds the tile of a product, and returns the instance that fetches an element from it.
    pub fn multiply(
        &mut self,
        product: &Product,
        Steps { side: shared, .. }: &Steps,
        columns: &TileSide,
        pitch: Capacity,
        [left, right]: [Block; 2],
    ) -> Inst {
        let (chain, rows) = (self.schedule.insts[product.chain].clone(), self.rows.as_ref());
        let (levels, registers) = (product.levels(self.schedule), product.registers);
        let chains = (levels > 0).then(|| Chains {
            blocks_each: BLOCK / shared.length,
            blocks: self.schedule.space.extent(shared.var).clone(),
            levels,
        });
        let length = |side: &TileSide| side.end.clone() - &side.start;
        let within = |side: &TileSide| Index::from(side.var) - &side.start;
        let position = rows.map_or(Index::default(), within) * &pitch.dim() + within(columns);
        let [column_stride, right_step] = right.strides;
        let panel = if product.right.place.is_some() { 1 } else { registers.width() };
        let height = rows.map_or(1, |rows| rows.length);
        // Groups of equal height leave the fewest spare rows.
        let group = if self.shape.narrows {
            height.div_ceil(height.div_ceil(registers.rows))
        } else {
            registers.rows
        };
        let tile = Tile {
            blocks: shared.var,
            block: shared.var.into(),
            rows: rows.map_or(1.into(), length),
            columns: length(columns),
            depth: length(shared),
            height: height.next_multiple_of(group),
            pitch,
            left_offset: left.offset,
            left_strides: left.strides,
            right_strides: [column_stride * panel, right_step],
            registers: Registers { rows: group, ..registers },
            chains,
        };
        let mut add = |op, args| self.schedule.insts.push(Instance { op, args, ..chain });
        let factors = add(Operation::Factors, vec![left.inst, right.inst]);
        let tile = add(Operation::Extra(Tiling::Tile(Box::new(tile))), vec![factors]);
        add(Operation::Fetch(position), vec![tile])
    }

    /// The present block of an operand, where it lies or in a panel.
    pub fn block(
        &mut self,
        factor: &Factor,
        product: &Product,
        Steps { side: shared, inner }: &Steps,
        own: Option<&TileSide>,
    ) -> Block {
        let inst = self.schedule.insts[factor.inst].clone();
        if let (Some(strides), Operation::Load(value, offset)) = (&factor.place, &inst.op) {
            let space = &self.schedule.space;
            // The block of an operand in runs begins where one does.
            let is_run = product.run.is_some() && factor.inst == product.left.inst;
            let lengths =
                Vec::from_iter(product.depth.iter().map(|&var| space.extent(var).clone()));
            let (first, rest) = match is_run {
                true => (shared.start.clone(), Index::default()),
                false => (Index::default(), shared.start.clone() * &strides[1]),
            };
            let starts = product.depth.iter().copied().zip(space.unravel(first, &lengths));
            let starts = starts.chain(own.map(|own| (own.var, own.start.clone())));
            let corner = starts.fold(offset.clone(), |offset, (var, start)| {
                space.substitute(&offset, var, &start)
            });
            let op = Operation::Extra(Tiling::Corner(*value, corner + rest));
            let inst = self.schedule.insts.push(Instance { op, ..inst });
            return Block { inst, strides: strides.clone(), offset: Index::default() };
        }
        if let Some(known) = self.panels.get(&(factor.inst, shared.var)) {
            return known.clone();
        }
        // The panel has loops of its own. They run as its source lies in memory.
        let space = &mut self.schedule.space;
        let unit = Dim::product(inner).as_constant().expect("they are numbers") as usize;
        let lengths = [&[space.volume(&product.depth).floor_div(unit as i64)], &inner[..]].concat();
        let steps: Vec<Var> = lengths.iter().map(|length| space.var(length)).collect();
        let across = own.map(|own| space.var(space.extent(own.var).clone()));
        let (start, length) = (space.div(&shared.start, &unit.into()), shared.length / unit);
        let end = space.min(start.clone() + length as i64, &lengths[0]);
        self.schedule.run_along(steps[0], &TileSide { var: steps[0], start, end, length });
        let space = &self.schedule.space;
        let depth = space.position(&steps);
        let old: Vec<Dim> = product.depth.iter().map(|&var| space.extent(var).clone()).collect();
        let mut moves: Vec<(Var, Index)> =
            product.depth.iter().copied().zip(space.unravel(depth.clone(), &old)).collect();
        let side = own.map_or(1, |own| own.length);
        let mut within = Index::default();
        if let Some((own, var)) = own.zip(across) {
            self.schedule.run_along(var, own);
            moves.push((own.var, var.into()));
            within = Index::from(var) - &own.start;
        }
        let pad = self.shape.padding;
        let keeps_rows = factor.along_depth
            && self.shape.keeps_left_rows
            && own.is_none_or(|own| own.var != product.column);
        let (strides, length) = match keeps_rows {
            true => ([shared.length + pad, 1], side * (shared.length + pad)),
            false => ([1, side + pad], shared.length * (side + pad)),
        };
        let position = within * strides[0] + (depth - &shared.start) * strides[1];
        let across = Vec::from_iter(across);
        let vars = if factor.along_depth { [across, steps] } else { [steps, across] }.concat();
        let copies = self.schedule.copy(&factor.behind, &moves);
        let element = copies.get(&factor.inst).copied().unwrap_or(factor.inst);
        let op = Operation::Fill { vars, position, length: Capacity::Fixed(length), combine: None };
        let inst = self.schedule.insts.push(Instance { op, args: vec![element], ..inst });
        let panel = Block { inst, strides: strides.map(Dim::from), offset: Index::default() };
        self.panels.insert((factor.inst, shared.var), panel.clone());
        panel
    }
}
