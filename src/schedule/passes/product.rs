//! Computes matrix products a tile at a time, and what follows them from the finished tile.
//!
//! A tile takes its operands a block of the shared axis at a time: where they lie if their layout
//! suits, and otherwise from a panel that ordinary loops fill. Each element keeps its order.

use kfuse_ir::Dim;
use kfuse_ir::op::BLOCK;
use rustc_hash::FxHashMap;

use super::factors::{Factor, Product, Products};
use crate::index::{Index, Var};
use crate::machine::Machine;
use crate::region::Inst;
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
    /// If present, a narrower product has narrower tiles, of a multiple of this many columns, so
    /// that each tile is as much work.
    pub column_unit: Option<usize>,
}

struct Tiler<'a> {
    schedule: &'a mut Schedule,
    machine: &'a Machine,
    shape: TileShape,
    rows: Option<TileSide>,
    columns: Vec<TileSide>,
    /// The loop over the blocks of a shared axis, by the axis's length and a block's.
    blocks: FxHashMap<(Dim, usize), Var>,
    /// Products that share an operand share its panel.
    panels: FxHashMap<(Inst, Var), (Inst, [Dim; 2])>,
}

/// Tiles the products, and returns the tile's side along their rows if they have several.
pub(in crate::schedule) fn tile(
    schedule: &mut Schedule,
    machine: &Machine,
    products: &Products,
    shape: TileShape,
) -> Option<TileSide> {
    let vars = products.columns();
    schedule.parallel.retain(|&var| Some(var) != products.row && !vars.contains(var));
    let rows = products.row.map(|var| {
        let tiles = schedule.tile_loop(var, shape.rows);
        schedule.parallel.push(tiles);
        schedule.tile_side(var, tiles, shape.rows)
    });
    let tiles = schedule.tile_loop(products.widest, shape.columns);
    schedule.parallel.push(tiles);
    let column = |var: Var| {
        let length = |var| schedule.space.extent(var).as_constant().map(|length| length as usize);
        let narrower =
            || Some(length(var)?.div_ceil(length(tiles)?).next_multiple_of(shape.column_unit?));
        let side = narrower().unwrap_or(shape.columns);
        schedule.tile_side(var, tiles, side)
    };
    let columns = vars.iter().map(column).collect();
    for store in &mut schedule.stores {
        store.vars.retain(|var| !schedule.parallel.contains(var));
        store.vars.splice(..0, schedule.parallel.iter().copied());
    }
    let (blocks, panels) = Default::default();
    let mut tiler = Tiler { schedule, machine, shape, rows, columns, blocks, panels };
    let fetches =
        products.each.iter().map(|product| (product.chain, tiler.tile(product))).collect();
    tiler.schedule.replace(&fetches);
    tiler.rows
}

impl Tiler<'_> {
    /// Adds the tile of a product, and returns the instance that fetches an element from it.
    fn tile(&mut self, product: &Product) -> Inst {
        let chain = self.schedule.insts[product.chain].clone();
        let depth = self.schedule.space.volume(&product.depth);
        let most = self.schedule.space.bounds.most(&depth) as usize;
        let (side, unit) = self.block_length(product, &depth, most);
        let levels = product.levels(self.schedule);
        let chains = (levels > 0).then(|| Chains {
            blocks_each: BLOCK / side,
            blocks: depth.ceil_div(side as i64),
            levels,
        });
        let block = *self.blocks.entry((depth.clone(), side)).or_insert_with(|| {
            let block = self.schedule.space.var(depth.ceil_div(side as i64));
            self.schedule.roles.insert(block, Role::Steps(1.into()));
            block
        });
        let start = if most <= side { Index::default() } else { Index::from(block) * side };
        let end = self.schedule.space.min(start.clone() + side as i64, &depth);
        let shared = TileSide { var: block, start, end, length: side };

        let columns = self.columns.iter().find(|columns| columns.var == product.column);
        let (rows, columns) = (self.rows.clone(), columns.expect("a side for each").clone());
        let registers = self.machine.registers(chain.dtype);
        let (left, [row_stride, left_step]) =
            self.operand(&product.left, product, &shared, unit, rows.as_ref());
        let (right, [column_stride, right_step]) =
            self.operand(&product.right, product, &shared, unit, Some(&columns));
        let length = |side: &TileSide| side.end.clone() - &side.start;
        let within = |side: &TileSide| Index::from(side.var) - &side.start;
        let tile = Tile {
            blocks: block,
            block: block.into(),
            rows: rows.as_ref().map_or(1.into(), length),
            columns: length(&columns),
            depth: length(&shared),
            height: rows.as_ref().map_or(1, |rows| rows.length),
            pitch: columns.length,
            left_strides: [row_stride, left_step],
            right_strides: [
                if product.right.place.is_some() {
                    column_stride
                } else {
                    column_stride * registers.width()
                },
                right_step,
            ],
            registers,
            chains,
        };
        let position =
            rows.as_ref().map_or(Index::default(), within) * tile.pitch + within(&columns);
        let mut add = |op, args| self.schedule.insts.push(Instance { op, args, ..chain });
        let factors = add(Operation::Factors, vec![left, right]);
        let tile = add(Operation::Extra(Tiling::Tile(Box::new(tile))), vec![factors]);
        add(Operation::Fetch(position), vec![tile])
    }

    /// The steps in a block of the shared axis, and those in the axis's inner loops if blocks end
    /// where they do, which keeps division out of indices.
    fn block_length(&self, product: &Product, depth: &Dim, most: usize) -> (usize, Option<usize>) {
        let inner = self.schedule.space.volume(&product.depth[1..]).as_constant();
        let (inner, longest) = (inner.map(|inner| inner as usize), self.shape.depth);
        if product.levels(self.schedule) > 0 {
            // No block may run from one chain into the next.
            let side = 1 << longest.min(BLOCK).ilog2();
            return (side, inner.filter(|inner| side % inner == 0));
        }
        let unit = inner.filter(|&inner| inner <= longest);
        let even = most.div_ceil(most.div_ceil(longest));
        let side = if depth.as_constant().is_some() { even } else { longest.min(most) };
        (unit.map_or(side, |unit| (side / unit).max(1) * unit), unit)
    }

    /// A block of an operand, and its strides along its own side and along the shared axis.
    fn operand(
        &mut self,
        factor: &Factor,
        product: &Product,
        shared: &TileSide,
        unit: Option<usize>,
        own: Option<&TileSide>,
    ) -> (Inst, [Dim; 2]) {
        let inst = self.schedule.insts[factor.inst].clone();
        let lengths: Vec<Dim> =
            product.depth.iter().map(|&var| self.schedule.space.extent(var).clone()).collect();
        if let (Some(strides), Operation::Load(value, offset)) = (&factor.place, &inst.op) {
            let space = &self.schedule.space;
            let starts = product.depth.iter().map(|&var| (var, Index::default()));
            let starts = starts.chain(own.map(|own| (own.var, own.start.clone())));
            let corner = starts.fold(offset.clone(), |offset, (var, start)| {
                space.substitute(&offset, var, &start)
            });
            let op = Operation::Extra(Tiling::Corner(
                *value,
                corner + shared.start.clone() * &strides[1],
            ));
            return (self.schedule.insts.push(Instance { op, ..inst }), strides.clone());
        }
        if let Some(known) = self.panels.get(&(factor.inst, shared.var)) {
            return known.clone();
        }
        // The panel has loops of its own. They run as its source lies in memory.
        let space = &mut self.schedule.space;
        let (lengths, unit) = match unit {
            Some(unit) => (lengths, unit),
            None => (vec![Dim::product(&lengths)], 1),
        };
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
        let op = Operation::Fill { vars, position, length, combine: None };
        let panel = (
            self.schedule.insts.push(Instance { op, args: vec![element], ..inst }),
            strides.map(Dim::from),
        );
        self.panels.insert((factor.inst, shared.var), panel.clone());
        panel
    }
}
