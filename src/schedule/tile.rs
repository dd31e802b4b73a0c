//! The operations that scheduling adds to a region's: those of a matrix product in tiles.

use kfuse_ir::Dim;

use crate::flow::{Labels, ValueId};
use crate::index::{Index, Var};
use crate::machine::Registers;
use crate::region::{Capacity, Extra};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Tiling {
    /// An array with a tile of a product. For each block of the shared axis it takes in the
    /// operand, a `Factors` of two blocks. A block is a `Fill` or a `Corner`.
    Tile(Box<Tile>),
    /// A block of an operand that is read where it lies, from this offset on.
    Corner(ValueId, Index),
}

/// The geometry of a tile of a matrix product, and of one block of each operand.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Tile {
    /// The loop over the blocks of the shared axis, and the present block's number.
    pub blocks: Var,
    pub block: Index,
    /// Its real lengths, which are less at the edges.
    pub rows: Index,
    pub columns: Index,
    pub depth: Index,
    /// The rows and the columns of its array.
    pub height: usize,
    pub pitch: Capacity,
    /// Where the block begins in a panel on the left.
    pub left_offset: Index,
    /// The distance between rows on the left and between panels of columns on the right, each
    /// followed by that between steps of the shared axis.
    pub left_strides: [Dim; 2],
    pub right_strides: [Dim; 2],
    pub registers: Registers,
    /// Present where the shared axis may be longer than one chain of `fma`.
    pub chains: Option<Chains>,
}

/// How the blocks of a tile make up chains, whose totals fold as adjacent pairs.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Chains {
    /// The blocks in a chain, and in the whole shared axis.
    pub blocks_each: usize,
    pub blocks: Dim,
    /// The most totals that wait for their pair, each a whole tile.
    pub levels: usize,
}

impl Extra for Tiling {
    fn index(&self) -> Option<&Index> {
        Some(match self {
            Tiling::Tile(tile) => &tile.block,
            Tiling::Corner(_, offset) => offset,
        })
    }

    fn index_mut(&mut self) -> Option<&mut Index> {
        Some(match self {
            Tiling::Tile(tile) => &mut tile.block,
            Tiling::Corner(_, offset) => offset,
        })
    }

    fn loops(&self) -> &[Var] {
        match self {
            Tiling::Tile(tile) => std::slice::from_ref(&tile.blocks),
            Tiling::Corner(..) => &[],
        }
    }

    fn source(&self) -> Option<ValueId> {
        match self {
            Tiling::Tile(_) => None,
            Tiling::Corner(value, _) => Some(*value),
        }
    }

    fn text(&self, labels: Labels, args: &str) -> String {
        match self {
            Tiling::Tile(tile) => {
                let Tile { height, pitch, blocks, registers, .. } = &**tile;
                let chains = tile.chains.as_ref().map_or(String::new(), |chains| {
                    format!(", {} blocks to a chain", chains.blocks_each)
                });
                let (rows, columns) = (registers.rows, registers.width());
                format!(
                    "tile[{height}, {pitch}]({args}) over {blocks}, {rows} by {columns} in registers{chains}"
                )
            }
            Tiling::Corner(value, offset) => format!("&{}[{offset}]", labels.value(*value)),
        }
    }
}
