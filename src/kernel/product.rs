//! Lowers the tile of a matrix product.

use kfuse_ir::op::Reducer;

use super::lower::Lowering;
use super::{Memory, Multiply, Place, Statement};
use crate::fuse::{Inst, Operation, Tile};
use crate::index::Index;

impl Lowering<'_> {
    pub fn begin_tile(&mut self, id: Inst, tile: &Tile) -> Statement {
        let name = self.name(id, "tile");
        match self.counters {
            // A member holds one vector for each step of the sweep that stores the tile.
            Some(_) => self.private_array(id, name, (4, true), 16, Some(Reducer::Sum)),
            None => self.private_array(id, name, (1, false), tile.height * tile.pitch, None),
        }
    }

    /// Adds one block of the shared axis to a tile.
    pub fn multiply(&self, id: Inst, tile: &Tile, factors: Inst, block: &Index) -> Statement {
        let insts = &self.schedule.nest.insts;
        let place = |side: usize| match &insts[insts[factors].args[side]].op {
            Operation::Corner(value, offset) => Place {
                array: self.buffer(*value).name.clone(),
                memory: Memory::Global,
                offset: offset.clone(),
            },
            _ => {
                let panel = &self.arrays[&insts[factors].args[side]];
                Place { array: panel.name.clone(), memory: panel.memory, offset: Index::default() }
            }
        };
        Statement::Multiply(Box::new(Multiply {
            array: self.arrays[&id].name.clone(),
            dtype: insts[id].dtype,
            tile: tile.clone(),
            block: block.clone(),
            left: place(0),
            right: place(1),
        }))
    }
}
