//! Lowers the tile of a matrix product.

use kfuse_ir::op::Reducer;

use super::Lowering;
use super::array::Array;
use crate::index::Index;
use crate::kernel::{Ahead, Block, FoldChains, GroupMultiply, Multiply, Statement, Type};
use crate::machine::{Registers, is_near};
use crate::region::{Capacity, Inst};
use crate::schedule::{Operation, Tile, Tiling};

impl Lowering<'_> {
    /// The rows and the columns that one work-item holds of a tile.
    fn held_shape(&self, tile: &Tile) -> (usize, Capacity) {
        match self.counters {
            Some(_) => (tile.registers.rows, Capacity::Fixed(tile.registers.width())),
            None => (tile.height, tile.pitch.clone()),
        }
    }

    /// Declares a tile's array, and the stack for the totals of its earlier chains.
    pub(super) fn begin_tile(&mut self, id: Inst, tile: &Tile, out: &mut Vec<Statement>) {
        let (inst, (height, pitch)) = (&self.tree.schedule.insts[id], self.held_shape(tile));
        let length = pitch.times(height);
        let array = self.variables.own_array(inst.dtype, &length);
        let variable = self.variables.declare(inst.value, "tile", array);
        // A member holds one vector for each step of the cooperative loop that stores the tile.
        let by_step = self.counters.is_some();
        let combine = by_step.then_some(Reducer::Sum);
        out.extend(length.fixed().map(|length| self.declare_array(variable, length, combine)));
        let stack = tile.chains.as_ref().map(|chains| {
            let length = length.times(chains.levels);
            let array = self.variables.own_array(inst.dtype, &length);
            let stack = self.variables.declare_for(variable, "stack", array);
            out.extend(length.fixed().map(|length| self.declare_array(stack, length, None)));
            stack
        });
        let lanes = if by_step { tile.registers.lanes } else { 1 };
        self.arrays.insert(id, Array { variable, lanes, vectors: 1, by_step, stack });
    }

    fn ahead(&self, tile: &Tile, right: Inst) -> Ahead {
        let Registers { rows, vectors, .. } = tile.registers;
        if self.tree.schedule.insts[right].op.source().is_none() {
            Ahead::Nothing
        } else if tile.right_strides[1].is(tile.registers.width() as i64) {
            // Each group of rows asks for its part.
            Ahead::Panel(if tile.height > rows * vectors { 1 } else { vectors })
        } else if is_near(&tile.right_strides[1]) {
            Ahead::Row
        } else if tile.height > 1 {
            Ahead::Tile
        } else {
            // One row has no arithmetic to hide fetches behind, and the hardware follows its runs.
            Ahead::Nothing
        }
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
                        offset: if side == 0 { tile.left_offset.clone() } else { Index::default() },
                        strides,
                    }
                }
            });
        let ((height, pitch), registers) = (self.held_shape(tile), tile.registers);
        let (shape, depth) = ([height.into(), pitch.dim()], tile.depth.clone());
        let [rows, columns] = match self.counters {
            Some(_) => shape.each_ref().map(Index::from),
            None => [tile.rows.clone(), tile.columns.clone()],
        };
        out.push(match self.counters {
            Some(_) => Statement::GroupMultiply(Box::new(GroupMultiply {
                tile: variable,
                shape: [tile.height, tile.pitch.fixed().expect("a work-group has no scratch")],
                registers,
                depth,
                // Beside a wider product, a narrower one has empty tiles.
                columns: Some(tile.columns.clone())
                    .filter(|columns| !self.space.is_natural(&(columns.clone() - 1))),
                operands,
            })),
            None => Statement::Multiply(Box::new(Multiply {
                tile: variable,
                pitch: pitch.dim(),
                ahead: self.ahead(tile, insts[factors].args[1]),
                registers,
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
