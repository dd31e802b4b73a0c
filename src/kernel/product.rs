//! Lowers the tile of a matrix product.

use kfuse_ir::op::Reducer;

use super::lower::Lowering;
use super::{Memory, Multiply, Place, Statement};
use crate::fuse::{Inst, Operation, Tile};
use crate::index::Index;

impl Lowering<'_> {
    /// Declares a tile's array, and the stack for the totals of its earlier chains.
    pub fn begin_tile(&mut self, id: Inst, tile: &Tile) -> Vec<Statement> {
        let (name, dtype) = (self.name(id, "tile"), self.schedule.nest.insts[id].dtype);
        let (layout, length, initial) = match self.counters {
            // A member holds one vector for each step of the sweep that stores the tile.
            Some(_) => ((4, true), 16, Some(Reducer::Sum)),
            None => ((1, false), tile.height * tile.pitch, None),
        };
        let stack = tile.chains.as_ref().map(|chains| {
            let length = length * chains.levels;
            self.private_bytes += length * dtype.bytes();
            Statement::Array { name: stack_of(&name), dtype, length, initial: None }
        });
        [self.private_array(id, name, layout, length, initial)].into_iter().chain(stack).collect()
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
            stack: stack_of(&self.arrays[&id].name),
            dtype: insts[id].dtype,
            tile: tile.clone(),
            block: block.clone(),
            left: place(0),
            right: place(1),
        }))
    }
}

fn stack_of(tile: &str) -> String {
    format!("{tile}_stack")
}
