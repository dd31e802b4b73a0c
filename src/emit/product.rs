//! Prints matrix products: the sum of one element, and the step that adds a block to a tile.

use kfuse_ir::op::{BLOCK, MapOp, Reducer};

use super::Printer;
use super::helpers::Helpers;
use super::statement::bare;
use crate::fuse::Chains;
use crate::kernel::{Memory, Multiply, Place, Type};
use crate::machine::Registers;

impl Helpers {
    /// `a * b + c`, as a matrix product takes it.
    fn chain_step(&mut self, of: Type) -> String {
        let [a, b, c] = ["a", "b", "c"].map(String::from);
        if of.dtype.is_float() {
            return self.operation(MapOp::Fma, of, of, &[a, b, c]);
        }
        let product = self.operation(MapOp::Mul, of, of, &[a, b]);
        bare(&self.operation(MapOp::Add, of, of, &[product, c])).to_owned()
    }

    /// The state of one element's sum, with a stack of `depth` totals of earlier chains.
    pub fn chain_state(&mut self, of: Type, depth: u32) -> String {
        let name = format!("chain_{}_depth{depth}", of.tag()).replace("_depth0", "");
        self.define("chain", name, of, |helpers, context| {
            context.insert("step", &helpers.chain_step(of));
            context.insert("identity", &of.splat(Reducer::Sum.identity(of.dtype)));
            context.insert("block", &BLOCK);
            context.insert("depth", &depth);
        })
    }
}

impl Printer<'_> {
    pub(super) fn multiply(&mut self, multiply: &Multiply) -> String {
        let block = self.add_block(multiply);
        match &multiply.tile.chains {
            Some(chains) => format!("{block}\n{}", self.end_chain(multiply, chains)),
            None => block,
        }
    }

    /// The call that folds a tile with the earlier chains' totals, if its block ends a chain.
    fn end_chain(&mut self, multiply: &Multiply, chains: &Chains) -> String {
        let Multiply { array, stack, tile, .. } = multiply;
        let (lanes, height, pitch, rows, columns) = match multiply.left.memory {
            Memory::Local => (4, 4, 4, "4".to_owned(), "4".to_owned()),
            _ => {
                let [rows, columns] = [&tile.rows, &tile.columns].map(|index| self.index(index));
                (tile.registers.lanes, tile.height, tile.pitch, rows, columns)
            }
        };
        let (of, each) = (Type { dtype: multiply.dtype, lanes }, chains.blocks_each);
        let name = format!("end_chain_{}_{height}_{pitch}_{each}", of.tag());
        let name = self.helpers.define("end_chain", name, of, |_, context| {
            context.insert("identity", &of.splat(Reducer::Sum.identity(of.dtype)));
            context.insert("height", &height);
            context.insert("pitch", &(pitch / lanes));
            context.insert("each", &each);
        });
        let (block, blocks) = (self.index(&multiply.block), self.dim(&chains.blocks));
        format!("{name}({array}, {stack}, {rows}, {columns}, {block}, {blocks});")
    }

    fn add_block(&mut self, multiply: &Multiply) -> String {
        let Multiply { array, tile, left, right, .. } = multiply;
        let depth = self.index(&tile.depth);
        let [row_stride, left_step] = tile.left_strides.each_ref().map(|stride| self.dim(stride));
        let [panel_stride, right_step] =
            tile.right_strides.each_ref().map(|stride| self.dim(stride));
        let [a, b] = [left, right]
            .map(|place: &Place| format!("&{}[{}]", place.array, self.index(&place.offset)));
        if left.memory == Memory::Local {
            let name = self.team_multiplier(multiply);
            // Beside a wider product, a narrower one has empty tiles.
            let depth = match self.kernel.space.is_natural(&(tile.columns.clone() - 1)) {
                true => depth,
                false => format!("{} > 0 ? {depth} : 0", self.index(&tile.columns)),
            };
            return format!("{name}({array}, {depth}, {a}, {left_step}, {b}, {right_step});");
        }
        let name = self.multiplier(multiply);
        let [rows, columns, block] =
            [&tile.rows, &tile.columns, &multiply.block].map(|index| self.index(index));
        format!(
            "{name}(\n    {array}, {rows}, {columns}, {depth}, {block} == 0,\n    \
             {a}, {row_stride}, {left_step},\n    {b}, {panel_stride}, {right_step});"
        )
    }

    fn multiplier(&mut self, Multiply { dtype, tile, left, right, .. }: &Multiply) -> String {
        let Registers { lanes, vectors } = tile.registers;
        let (of, rows) = (Type { dtype: *dtype, lanes }, tile.height.min(Registers::ROWS));
        let [a, b] = [left, right].map(|place| place.memory.name());
        let name = format!("multiply_{}_{a}_{b}_{rows}_{}", of.tag(), tile.pitch);
        self.helpers.define("multiply", name, of, |helpers, context| {
            context.insert("step", &helpers.chain_step(of));
            context.insert("read", &helpers.mover("read", of, right.memory, false));
            context.insert("identity", &of.splat(Reducer::Sum.identity(of.dtype)));
            context.insert("left", a);
            context.insert("right", b);
            context.insert("rows", &rows);
            context.insert("vectors", &vectors);
            context.insert("pitch", &tile.pitch);
        })
    }

    fn team_multiplier(&mut self, Multiply { dtype, tile, .. }: &Multiply) -> String {
        let of = Type { dtype: *dtype, lanes: 4 };
        let name = format!("multiply_{}_team{}_{}", of.tag(), tile.height, tile.pitch);
        self.helpers.define("team_multiply", name, of, |helpers, context| {
            context.insert("step", &helpers.chain_step(of));
            context.insert("across", &(tile.pitch / 4));
            context.insert("apart", &(tile.height / 4));
        })
    }
}
