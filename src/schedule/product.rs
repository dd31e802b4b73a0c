//! Computes matrix products a tile at a time, and what follows them from the finished tile.
//!
//! A tile takes its operands a block of the shared axis at a time: where they lie if their layout
//! suits, and otherwise from a panel that ordinary loops fill. Each element keeps its order.

use kfuse_ir::Dim;
use kfuse_ir::op::BLOCK;
use rustc_hash::FxHashMap;

use super::Free;
use super::factors::{Factor, Product, find_products};
use super::sides::{PAD, Sides, choose_sides, panel_width};
use super::tile::Window;
use crate::fuse::{Chains, Flow, Inst, Instance, Nest, Operation, Tile};
use crate::index::{Index, Var, VarSet};
use crate::machine::{Machine, held_bytes};

struct Tiler<'a> {
    nest: &'a mut Nest,
    machine: &'a Machine,
    sides: Sides,
    rows: Option<Window>,
    columns: Vec<Window>,
    /// The loop over the blocks of a shared axis, by the axis's length and a block's.
    blocks: FxHashMap<(Dim, usize), Var>,
    /// Products that share an operand share its panel.
    panels: FxHashMap<(Inst, Var), (Inst, [Dim; 2])>,
}

pub(super) fn tile_products(nest: &mut Nest, flow: &Flow, machine: &Machine) {
    let Some((row, products)) = find_products(nest, flow, machine) else { return };
    let vars: VarSet = products.iter().map(|product| product.column).collect();
    let widest = vars.iter().max_by_key(|&var| nest.space.typical(var.into()) as u64);
    let Some(widest) = widest else { return };
    let Some(sides) = choose_sides(nest, machine, row, widest, &products) else { return };
    nest.parallel.retain(|&var| Some(var) != row && !vars.contains(var));
    let rows = row.map(|var| {
        let tile = nest.tile_loop(var, sides.rows);
        nest.parallel.push(tile);
        Window::new(nest, var, tile, sides.rows)
    });
    let tile = nest.tile_loop(widest, sides.columns);
    nest.parallel.push(tile);
    let column = |var: Var| {
        // On a CPU a narrower product has narrower tiles, so that each tile is as much work.
        let share = nest.space.extent(var).as_constant().zip(nest.space.extent(tile).as_constant());
        let share = share.filter(|_| machine.group.is_none());
        let share = share.map(|(columns, tiles)| (columns as usize).div_ceil(tiles as usize));
        let side = share.map_or(sides.columns, |share| {
            share.next_multiple_of(panel_width(nest, machine, &products))
        });
        Window::new(nest, var, tile, side)
    };
    let columns: Vec<Window> = vars.iter().map(column).collect();
    for store in &mut nest.stores {
        // A CPU stores in the order of memory. A team's members hold their own parts of rows.
        store.vars.retain(|var| !nest.parallel.contains(var));
        store.vars.sort_by_key(|&var| machine.group.is_some() && Some(var) != row);
        store.vars.splice(..0, nest.parallel.iter().copied());
    }
    let (blocks, panels) = Default::default();
    let mut tiler = Tiler { nest, machine, sides, rows, columns, blocks, panels };
    let fetches = products.iter().map(|product| (product.chain, tiler.tile(product))).collect();
    let rows = tiler.rows.filter(|_| machine.group.is_some());
    nest.replace(&fetches);
    if let Some(rows) = rows {
        vars.iter().skip(1).for_each(|column| separate(nest, &rows, column));
        nest.replace(&FxHashMap::default());
    }
}

/// Gives the stores that have this loop over columns their own loop over rows, for a team to sweep.
fn separate(nest: &mut Nest, rows: &Window, column: Var) {
    let own = nest.space.var(nest.space.extent(rows.var).clone());
    rows.confine(nest, own);
    let all: Vec<Inst> = nest.insts.keys().collect();
    let copies = copy_into(nest, &all, &[(rows.var, own.into())]);
    for store in nest.stores.iter_mut().filter(|store| store.vars.contains(&column)) {
        store.inst = copies.get(&store.inst).copied().unwrap_or(store.inst);
        store.offset = nest.space.substitute(&store.offset, rows.var, &own.into());
        store.vars.iter_mut().filter(|var| **var == rows.var).for_each(|var| *var = own);
    }
}

/// Copies those of the instances that depend on a moved loop. The rest are shared: a copy would be
/// in the scope of its original, where a gather's variable cannot be declared again.
fn copy_into(nest: &mut Nest, insts: &[Inst], moves: &[(Var, Index)]) -> FxHashMap<Inst, Inst> {
    let free = Free::of(nest, VarSet::default());
    let is_moved = |id: &Inst| moves.iter().any(|(var, _)| free[*id].contains(*var));
    nest.copy(&insts.iter().copied().filter(is_moved).collect::<Vec<_>>(), moves)
}

impl Tiler<'_> {
    /// Adds the tile of a product, and returns the instance that fetches an element from it.
    fn tile(&mut self, product: &Product) -> Inst {
        let chain = self.nest.insts[product.chain].clone();
        let depth = self.nest.space.volume(&product.depth);
        let most = self.nest.space.bounds.most(&depth) as usize;
        let (side, unit) = self.block_length(product, &depth, most);
        let levels = product.levels(self.nest);
        let chains = (levels > 0).then(|| Chains {
            blocks_each: BLOCK / side,
            blocks: depth.ceil_div(side as i64),
            levels,
        });
        let block = *self.blocks.entry((depth.clone(), side)).or_insert_with(|| {
            let block = self.nest.space.var(depth.ceil_div(side as i64));
            self.nest.turns = self.nest.turns | block;
            self.nest.spans.insert(block, 1.into());
            block
        });
        let start = if most <= side { Index::default() } else { Index::from(block) * side };
        let end = self.nest.space.min(start.clone() + side as i64, &depth);
        let shared = Window { var: block, start, end, side };

        let columns = self.columns.iter().find(|columns| columns.var == product.column);
        let (rows, columns) = (self.rows.clone(), columns.expect("a window for each").clone());
        let registers = self.machine.registers(chain.dtype);
        let (left, [row_stride, left_step]) =
            self.operand(&product.left, product, &shared, unit, rows.as_ref());
        let (right, [column_stride, right_step]) =
            self.operand(&product.right, product, &shared, unit, Some(&columns));
        let length = |window: &Window| window.end.clone() - &window.start;
        let within = |window: &Window| Index::from(window.var) - &window.start;
        let tile = Tile {
            rows: rows.as_ref().map_or(1.into(), length),
            columns: length(&columns),
            depth: length(&shared),
            height: rows.as_ref().map_or(1, |rows| rows.side),
            pitch: columns.side,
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
        let mut add = |op, args| self.nest.insts.push(Instance { op, args, ..chain });
        let factors = add(Operation::Factors, vec![left, right]);
        let op =
            Operation::Tile { vars: vec![block], position: block.into(), tile: Box::new(tile) };
        let tile = add(op, vec![factors]);
        add(Operation::Fetch(position), vec![tile])
    }

    /// The steps in a block of the shared axis, and those in the axis's inner loops if blocks end
    /// where they do, which keeps division out of indices.
    fn block_length(&self, product: &Product, depth: &Dim, most: usize) -> (usize, Option<usize>) {
        let inner = self.nest.space.volume(&product.depth[1..]).as_constant();
        let (inner, longest) = (inner.map(|inner| inner as usize), self.sides.depth);
        if product.levels(self.nest) > 0 {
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
        shared: &Window,
        unit: Option<usize>,
        own: Option<&Window>,
    ) -> (Inst, [Dim; 2]) {
        let inst = self.nest.insts[factor.inst].clone();
        let lengths: Vec<Dim> =
            product.depth.iter().map(|&var| self.nest.space.extent(var).clone()).collect();
        if let (Some(strides), Operation::Load(value, offset)) = (&factor.place, &inst.op) {
            let space = &self.nest.space;
            let starts = product.depth.iter().map(|&var| (var, Index::default()));
            let starts = starts.chain(own.map(|own| (own.var, own.start.clone())));
            let corner = starts.fold(offset.clone(), |offset, (var, start)| {
                space.substitute(&offset, var, &start)
            });
            let op = Operation::Corner(*value, corner + shared.start.clone() * &strides[1]);
            return (self.nest.insts.push(Instance { op, ..inst }), strides.clone());
        }
        if let Some(known) = self.panels.get(&(factor.inst, shared.var)) {
            return known.clone();
        }
        // The panel has loops of its own. They run as its source lies in memory.
        let space = &mut self.nest.space;
        let (lengths, unit) = match unit {
            Some(unit) => (lengths, unit),
            None => (vec![Dim::product(&lengths)], 1),
        };
        let steps: Vec<Var> = lengths.iter().map(|length| space.var(length)).collect();
        let across = own.map(|own| space.var(space.extent(own.var).clone()));
        let (first, last) = (space.div(&shared.start, &unit.into()), shared.side / unit);
        let last = (space.min(first.clone() + last as i64, &lengths[0]), last);
        self.nest.windows.insert(steps[0], (first, last.0));
        self.nest.sides.insert(steps[0], last.1);
        let space = &self.nest.space;
        let depth = space.position(&steps);
        let old: Vec<Dim> = product.depth.iter().map(|&var| space.extent(var).clone()).collect();
        let mut moves: Vec<(Var, Index)> =
            product.depth.iter().copied().zip(space.unravel(depth.clone(), &old)).collect();
        let side = own.map_or(1, |own| own.side);
        let mut within = Index::default();
        if let Some((own, var)) = own.zip(across) {
            own.confine(self.nest, var);
            moves.push((own.var, var.into()));
            within = Index::from(var) - &own.start;
        }
        let on_cpu = self.machine.group.is_none();
        let pad = if on_cpu { PAD } else { 4 };
        let keeps_rows =
            factor.along_depth && on_cpu && own.is_none_or(|own| own.var != product.column);
        let (strides, length) = match keeps_rows {
            true => ([shared.side + pad, 1], side * (shared.side + pad)),
            false => ([1, side + pad], shared.side * (side + pad)),
        };
        let position = within * strides[0] + (depth - &shared.start) * strides[1];
        let across = Vec::from_iter(across);
        let vars = if factor.along_depth { [across, steps] } else { [steps, across] }.concat();
        let copies = copy_into(self.nest, &factor.behind, &moves);
        let element = copies.get(&factor.inst).copied().unwrap_or(factor.inst);
        self.nest.private_bytes += length * held_bytes(inst.dtype);
        let op = Operation::Fill { vars, position, length, combine: None };
        let panel = (
            self.nest.insts.push(Instance { op, args: vec![element], ..inst }),
            strides.map(Dim::from),
        );
        self.panels.insert((factor.inst, shared.var), panel.clone());
        panel
    }
}
