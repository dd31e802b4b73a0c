//! Lowers the tile of a matrix product.

use kfuse_ir::op::Reducer;

use super::Lowering;
use super::array::Array;
use crate::index::Index;
use crate::kernel::{
    Block, Declaration, FoldChains, GroupMultiply, Memory, Multiply, Statement, Type,
};
use crate::machine::Registers;
use crate::region::Inst;
use crate::schedule::{Operation, Tile, Tiling};

impl Lowering<'_> {
    /// The rows and the columns that one work-item holds of a tile.
    fn held_shape(&self, tile: &Tile) -> [usize; 2] {
        match self.counters {
            Some(_) => [tile.registers.rows, tile.registers.width()],
            None => [tile.height, tile.pitch],
        }
    }

    /// Declares a tile's array, and the stack for the totals of its earlier chains.
    pub(super) fn begin_tile(&mut self, id: Inst, tile: &Tile, out: &mut Vec<Statement>) {
        let (inst, length) =
            (&self.tree.schedule.insts[id], self.held_shape(tile).iter().product());
        let array = |length| Declaration::Array {
            dtype: inst.dtype,
            length,
            memory: Memory::Private,
            form: None,
        };
        let variable = self.variables.declare(inst.value, "tile", array(length));
        // A member holds one vector for each step of the cooperative loop that stores the tile.
        let by_step = self.counters.is_some();
        out.push(self.declare_array(variable, length, by_step.then_some(Reducer::Sum)));
        let stack = tile.chains.as_ref().map(|chains| {
            let stack =
                self.variables.declare_for(variable, "stack", array(length * chains.levels));
            out.push(self.declare_array(stack, length * chains.levels, None));
            stack
        });
        let lanes = if by_step { tile.registers.lanes } else { 1 };
        self.arrays.insert(id, Array { variable, lanes, vectors: 1, by_step, stack });
    }

    /// Adds one block of the shared axis to a tile.
    pub(super) fn multiply(
        &self,
        id: Inst,
        tile: &Tile,
        factors: Inst,
        block: &Index,
        out: &mut Vec<Statement>,
    ) {
        let (insts, Array { variable, stack, .. }) = (&self.tree.schedule.insts, self.arrays[&id]);
        let operands =
            [(0, &tile.left_strides), (1, &tile.right_strides)].map(|(side, strides)| {
                let (operand, strides) = (insts[factors].args[side], strides.clone());
                if let Operation::Extra(Tiling::Corner(value, offset)) = &insts[operand].op {
                    Block {
                        array: self.variables.buffer(*value).0,
                        offset: offset.clone(),
                        strides,
                    }
                } else {
                    Block {
                        array: self.arrays[&operand].variable,
                        offset: Index::default(),
                        strides,
                    }
                }
            });
        let (shape, registers, depth) = (self.held_shape(tile), tile.registers, tile.depth.clone());
        let [rows, columns] = match self.counters {
            Some(_) => shape.map(|length| Index::from(length as i64)),
            None => [tile.rows.clone(), tile.columns.clone()],
        };
        out.push(match self.counters {
            Some(_) => Statement::GroupMultiply(Box::new(GroupMultiply {
                tile: variable,
                shape: [tile.height, tile.pitch],
                registers,
                depth,
                // Beside a wider product, a narrower one has empty tiles.
                columns: Some(tile.columns.clone())
                    .filter(|columns| !self.space.is_natural(&(columns.clone() - 1))),
                operands,
            })),
            None => Statement::Multiply(Box::new(Multiply {
                tile: variable,
                pitch: tile.pitch,
                registers: Registers { rows: registers.rows.min(tile.height), ..registers },
                rows: rows.clone(),
                columns: columns.clone(),
                depth,
                block: block.clone(),
                operands,
            })),
        });
        out.extend(tile.chains.as_ref().zip(stack).map(|(chains, stack)| {
            Statement::FoldChains(Box::new(FoldChains {
                tile: variable,
                stack,
                of: Type { dtype: insts[id].dtype, lanes: registers.lanes },
                shape,
                rows,
                columns,
                block: block.clone(),
                blocks_each: chains.blocks_each,
                blocks: chains.blocks.clone(),
            }))
        }));
    }
}
