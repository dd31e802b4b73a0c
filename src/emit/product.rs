//! Prints matrix products: the sum of one element, and the step that adds a block to a tile.

use kfuse_ir::op::{BLOCK, MapOp, Reducer};

use super::Printer;
use super::accumulator::with_depth;
use super::helpers::Helpers;
use super::statement::bare;
use super::types::held;
use crate::kernel::{
    Ahead, Block, Declaration, FoldChains, GroupMultiply, Mapping, Multiply, Type,
};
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
        let name = format!("chain_{}{}", of.tag(), with_depth(depth));
        self.define("chain", name, of, |helpers, context| {
            context.insert("step", &helpers.chain_step(of));
            context.insert("identity", &of.splat(Reducer::Sum.identity(of.dtype)));
            context.insert("block", &BLOCK);
            context.insert("depth", &depth);
        })
    }

    /// The same, fed consecutive terms as vectors.
    pub fn chain_of_vectors(&mut self, of: Type, depth: u32) -> String {
        let inner = self.chain_state(Type { lanes: 1, ..of }, depth);
        let name = format!("{inner}_along{}", of.lanes);
        self.define("chain_of_vectors", name, of, |_, context| context.insert("inner", &inner))
    }
}

impl Printer<'_> {
    /// A block's address, and its two strides.
    fn operand(&mut self, block: &Block) -> [String; 3] {
        let [own, step] = block.strides.each_ref().map(|stride| self.dim(stride));
        [format!("&{}", self.element(block.array, &block.offset)), own, step]
    }

    pub(super) fn multiply(&mut self, multiply: &Multiply) -> String {
        let Multiply { tile, ahead, registers: Registers { rows, vectors, lanes }, .. } = *multiply;
        let (dtype, space) = self.kernel.variables[tile].storage();
        let of = Type { dtype, lanes };
        let [left, right] = multiply
            .operands
            .each_ref()
            .map(|block| self.kernel.variables[block.array].storage().1);
        let (ahead, hints) = match ahead {
            Ahead::Nothing => ("", 0),
            Ahead::Panel(hints) => ("panel", hints),
            Ahead::Row => ("row", vectors),
            Ahead::Tile => ("tile", vectors),
        };
        let spaces = [space, left, right].map(|space| space.name()).join("_");
        let name = format!("multiply_{}_{spaces}_{rows}x{vectors}_{ahead}{hints}", of.tag());
        let name = self.helpers.define("multiply", name, of, |helpers, context| {
            context.insert("space", space.name());
            context.insert("ahead", ahead);
            context.insert("hints", &hints);
            context.insert("step", &helpers.chain_step(of));
            context.insert("read", &helpers.mover("read", of, right, held(of.dtype), false));
            context.insert("identity", &of.splat(Reducer::Sum.identity(of.dtype)));
            context.insert("left", left.name());
            context.insert("right", right.name());
            context.insert("rows", &rows);
            context.insert("vectors", &vectors);
        });
        let Multiply { rows, columns, depth, block, operands, .. } = multiply;
        let lengths = [rows, columns, depth, block].map(|index| self.index(index)).join(", ");
        let [a, b] = operands.each_ref().map(|block| self.operand(block).join(", "));
        let (pitch, tile) = (self.dim(&multiply.pitch), &self.names[tile]);
        format!("{name}(\n    {tile}, {pitch}, {lengths} == 0,\n    {a},\n    {b});")
    }

    pub(super) fn group_multiply(&mut self, multiply: &GroupMultiply) -> String {
        let GroupMultiply { tile, shape: [height, width], registers, .. } = *multiply;
        let of = Type { dtype: self.kernel.variables[tile].storage().0, lanes: registers.lanes };
        let name = format!("multiply_{}_group{height}_{width}", of.tag());
        let name = self.helpers.define("group_multiply", name, of, |helpers, context| {
            context.insert("step", &helpers.chain_step(of));
            context.insert("rows", &registers.rows);
            context.insert("across", &(width / registers.width()));
            context.insert("apart", &(height / registers.rows));
        });
        let mut depth = self.index(&multiply.depth);
        if let Some(columns) = &multiply.columns {
            depth = format!("{} > 0 ? {depth} : 0", self.index(columns));
        }
        let [[a, _, left_step], [b, _, right_step]] =
            multiply.operands.each_ref().map(|block| self.operand(block));
        format!("{name}({}, {depth}, {a}, {left_step}, {b}, {right_step});", &self.names[tile])
    }

    fn fold_members_chains(&mut self, fold: &FoldChains) -> String {
        let [length, stacked] = [fold.tile, fold.stack].map(|array| {
            let Declaration::Array { length, .. } = self.kernel.variables[array] else {
                unreachable!("a work-group has no scratch")
            };
            length
        });
        let (of, each, levels) = (Type { lanes: 1, ..fold.of }, fold.blocks_each, stacked / length);
        let name = format!("end_chain_{}_{length}_{each}_levels{levels}", of.tag());
        let name = self.helpers.define("end_members_chain", name, of, |_, context| {
            context.insert("identity", &of.splat(Reducer::Sum.identity(of.dtype)));
            context.insert("each", &each);
            context.insert("length", &length);
            context.insert("levels", &levels);
        });
        let (block, blocks) = (self.index(&fold.block), self.dim(&fold.blocks));
        format!(
            "{name}({}, {}, {block}, {blocks});",
            &self.names[fold.tile], &self.names[fold.stack]
        )
    }

    pub(super) fn fold_chains(&mut self, fold: &FoldChains) -> String {
        if matches!(self.kernel.mapping, Mapping::WorkGroups { .. }) {
            return self.fold_members_chains(fold);
        }
        let FoldChains { tile, stack, of, blocks_each, .. } = *fold;
        let space = self.kernel.variables[tile].storage().1.name();
        let name = format!("end_chain_{}_{space}_{blocks_each}", of.tag());
        let name = self.helpers.define("end_chain", name, of, |_, context| {
            context.insert("identity", &of.splat(Reducer::Sum.identity(of.dtype)));
            context.insert("space", space);
            context.insert("each", &blocks_each);
        });
        let indices =
            [&fold.rows, &fold.columns, &fold.block].map(|index| self.index(index)).join(", ");
        let shape = fold.shape.each_ref().map(|length| self.dim(length)).join(", ");
        format!(
            "{name}({}, {}, {shape}, {indices}, {});",
            &self.names[tile],
            &self.names[stack],
            self.dim(&fold.blocks)
        )
    }
}
