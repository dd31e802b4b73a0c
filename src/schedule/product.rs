//! Computes matrix products a tile at a time, and what follows them from the finished tile.
//!
//! A tile takes its operands a block of the shared axis at a time: where they lie if their layout
//! suits, and otherwise from a panel that ordinary loops fill. Each element's chain keeps its order.

use cranelift_entity::{PrimaryMap, SecondaryMap};
use kfuse_ir::Dim;
use rustc_hash::FxHashMap;

use super::factors::{Factor, Product, find_products};
use crate::fuse::{Flow, Inst, Instance, Nest, Operation, Tile};
use crate::index::{Index, Var};
use crate::knobs::Knob;
use crate::machine::{Machine, Registers};

/// The lengths of a tile: its rows and columns, and the block of the shared axis.
#[derive(Clone, Copy)]
struct Sides {
    rows: usize,
    columns: usize,
    depth: usize,
}

/// Where a tile lies along one loop of the region.
#[derive(Clone)]
struct Window {
    var: Var,
    start: Index,
    end: Index,
    side: usize,
}

struct Tiler<'a> {
    nest: &'a mut Nest,
    machine: &'a Machine,
    sides: Sides,
    rows: Option<Window>,
    columns: Window,
    /// The loop over the blocks of a shared axis, by the axis's length and a block's.
    blocks: FxHashMap<(Dim, usize), Var>,
    /// Products that share an operand share its panel.
    panels: FxHashMap<(Inst, Var), (Inst, [Dim; 2])>,
}

pub(super) fn tile_products(nest: &mut Nest, flow: &Flow, machine: &Machine) {
    let Some((row, column, products)) = find_products(nest, flow, machine) else { return };
    let Some(sides) = choose_sides(nest, machine, row, column, &products) else { return };
    nest.parallel.retain(|&var| Some(var) != row && var != column);
    let rows = row.map(|var| window(nest, var, sides.rows));
    let columns = window(nest, column, sides.columns);
    for store in &mut nest.stores {
        // A CPU stores in the order of memory. A team's members hold their own parts of rows.
        store.vars.retain(|var| !nest.parallel.contains(var));
        if machine.group.is_some() {
            store.vars = row.into_iter().chain([column]).collect();
        }
        store.vars.splice(..0, nest.parallel.iter().copied());
    }
    let (blocks, panels) = Default::default();
    let mut tiler = Tiler { nest, machine, sides, rows, columns, blocks, panels };
    let fetches = products.iter().map(|product| (product.chain, tiler.tile(product))).collect();
    replace(nest, &fetches);
}

/// Confines a loop to one tile, and shares out the tiles.
fn window(nest: &mut Nest, var: Var, side: usize) -> Window {
    let (tile, start, end) = nest.tile_loop(var, side);
    nest.parallel.push(tile);
    Window { var, start, end, side }
}

fn choose_sides(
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
    let registers =
        products.iter().map(|product| machine.registers(nest.insts[product.chain].dtype));
    let (step, width) = (Registers::ROWS, registers.map(Registers::width).max()?);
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
    let batches = space.typical((&nest.parallel).into()) / typical(row) / typical(Some(column));
    let bytes = products.iter().map(|p| nest.insts[p.chain].dtype.bytes().max(4)).sum::<usize>();
    loop {
        let Sides { rows, columns, depth } = sides;
        let tiles =
            (typical(row) / rows as f64).ceil() * (typical(Some(column)) / columns as f64).ceil();
        let panels = usize::from(copies(|p| &p.left)) * (rows + PAD)
            + usize::from(copies(|p| &p.right)) * (columns + PAD);
        let fits = (rows * columns + panels * (depth + PAD)) * bytes <= machine.private_bytes;
        let shared = batches * tiles >= 2.0 * machine.cores as f64;
        match () {
            _ if !fits && panels > 0 && depth > 64 => sides.depth /= 2,
            _ if !(fits && shared) && columns > width && columns >= rows => {
                sides.columns = (columns / 2).next_multiple_of(width)
            }
            _ if !(fits && shared) && rows > 4 * step => {
                sides.rows = (rows / 2).next_multiple_of(step)
            }
            _ if !(fits && shared) && columns > width => sides.columns = width,
            _ => return fits.then_some(sides),
        }
    }
}

/// A panel's rows are this much longer than their contents, to spread them over the cache's sets.
const PAD: usize = 16;

impl Tiler<'_> {
    /// Adds the tile of a product, and returns the instance that fetches an element from it.
    fn tile(&mut self, product: &Product) -> Inst {
        let chain = self.nest.insts[product.chain].clone();
        let (space, depth) = (&self.nest.space, self.nest.space.volume(&product.depth));
        // Blocks end where the inner loops of a shared axis do, which keeps division out of indices.
        let inner = space.volume(&product.depth[1..]).as_constant().map(|inner| inner as usize);
        let unit = inner.filter(|&inner| inner <= self.sides.depth);
        let most = space.bounds.most(&depth) as usize;
        let even = most.div_ceil(most.div_ceil(self.sides.depth));
        let side = if depth.as_constant().is_some() { even } else { self.sides.depth.min(most) };
        let side = unit.map_or(side, |unit| (side / unit).max(1) * unit);
        let block = *self.blocks.entry((depth.clone(), side)).or_insert_with(|| {
            let block = self.nest.space.var(depth.ceil_div(side as i64));
            self.nest.turns = self.nest.turns | block;
            self.nest.spans.insert(block, 1.into());
            block
        });
        let start = if most <= side { Index::default() } else { Index::from(block) * side };
        let end = self.nest.space.min(start.clone() + side as i64, &depth);
        let shared = Window { var: block, start, end, side };

        let (rows, columns) = (self.rows.clone(), self.columns.clone());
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
            self.nest.windows.insert(var, (own.start.clone(), own.end.clone()));
            self.nest.sides.insert(var, own.side);
            moves.push((own.var, var.into()));
            within = Index::from(var) - &own.start;
        }
        let on_cpu = self.machine.group.is_none();
        let pad = if on_cpu { PAD } else { 4 };
        let keeps_rows =
            factor.along_depth && on_cpu && own.is_none_or(|own| own.var != self.columns.var);
        let (strides, length) = match keeps_rows {
            true => ([shared.side + pad, 1], side * (shared.side + pad)),
            false => ([1, side + pad], shared.side * (side + pad)),
        };
        let position = within * strides[0] + (depth - &shared.start) * strides[1];
        let across = Vec::from_iter(across);
        let vars = if factor.along_depth { [across, steps] } else { [steps, across] }.concat();
        let element = self.copy(factor, &moves);
        self.nest.private_bytes += length * inst.dtype.bytes().max(4);
        let op = Operation::Fill { vars, position, length, combine: None };
        let panel = (
            self.nest.insts.push(Instance { op, args: vec![element], ..inst }),
            strides.map(Dim::from),
        );
        self.panels.insert((factor.inst, shared.var), panel.clone());
        panel
    }

    /// An operand's instances, with other indices in the place of some loops.
    fn copy(&mut self, factor: &Factor, moves: &[(Var, Index)]) -> Inst {
        let mut copies = FxHashMap::default();
        for &id in &factor.behind {
            let (mut inst, space) = (self.nest.insts[id].clone(), &self.nest.space);
            inst.args.iter_mut().for_each(|arg| *arg = copies[arg]);
            for (var, value) in moves {
                inst.op.map_index(|index| space.substitute(index, *var, value));
            }
            copies.insert(id, self.nest.insts.push(inst));
        }
        copies[&factor.inst]
    }
}

/// Puts other instances in the place of some, and keeps only what the stores need, operands first.
fn replace(nest: &mut Nest, substitutes: &FxHashMap<Inst, Inst>) {
    let old = std::mem::replace(&mut nest.insts, PrimaryMap::new());
    let resolve = |id: Inst| substitutes.get(&id).copied().unwrap_or(id);
    let mut moved = SecondaryMap::<Inst, Option<Inst>>::new();
    let mut stack: Vec<(Inst, bool)> =
        nest.stores.iter().rev().map(|store| (resolve(store.inst), false)).collect();
    while let Some((id, ready)) = stack.pop() {
        let args = old[id].args.iter().map(|&arg| resolve(arg));
        if moved[id].is_some() {
            continue;
        } else if ready {
            let args = args.filter_map(|arg| moved[arg]).collect();
            moved[id] = Some(nest.insts.push(Instance { args, ..old[id].clone() }));
        } else {
            stack.push((id, true));
            stack.extend(args.rev().map(|arg| (arg, false)));
        }
    }
    for store in &mut nest.stores {
        store.inst = moved[resolve(store.inst)].expect("every store was visited");
    }
}
