//! The statements of a kernel.

use kfuse_ir::Dim;
use kfuse_ir::op::Combine;
use kfuse_ir::scalar::Scalar;

use super::{Access, Expr, Lanes, Type, Variable};
use crate::index::{Index, Var};
use crate::machine::Registers;
use crate::schedule::Method;

#[derive(PartialEq, Eq, Hash)]
pub(crate) enum Statement {
    Let(Variable, Expr),
    /// Declares a value that may be assigned to.
    Mutable(Variable, Expr),
    Assign(Variable, Expr),
    Define(Var, Index),
    /// Defines a variable as a gather's position within `length`. `site` names the gather in the
    /// fault buffer.
    Check {
        var: Var,
        index: Expr,
        length: Dim,
        site: u32,
    },
    /// Declares a private array, and perhaps sets its elements, in a loop that may be unrolled.
    Array {
        array: Variable,
        initial: Option<Scalar>,
        unrolled: bool,
    },
    /// Declares the accumulators of a strip.
    Accumulators(Variable),
    /// Empties an accumulator, and declares one that is of no strip.
    Begin(Variable),
    Feed {
        into: Variable,
        element: Expr,
        position: Index,
        count: Count,
    },
    /// Adds the product of two factors to a chain.
    FeedFactors {
        into: Variable,
        factors: Box<[Expr; 2]>,
        position: Index,
    },
    /// A thread group has fed an accumulator one round of elements.
    EndRound(Variable),
    Store {
        to: Access,
        element: Expr,
    },
    /// Combines the lanes of a vector with the elements of a buffer, one lane after another.
    Scatter {
        buffer: Variable,
        offsets: Lanes,
        combine: Combine,
        element: Expr,
    },
    Call(Box<Call>),
    /// With `row`, the offset moves by that gathered index times that stride.
    Prefetch {
        buffer: Variable,
        offset: Index,
        row: Option<(Expr, Dim)>,
    },
    /// Declares a writer, which is empty.
    Writer(Variable),
    /// Stores all that a writer still holds.
    Flush {
        writer: Variable,
        buffer: Variable,
    },
    Transpose(Transpose),
    Multiply(Box<Multiply>),
    GroupMultiply(Box<GroupMultiply>),
    FoldChains(Box<FoldChains>),
    Loop {
        var: Var,
        start: Index,
        end: Index,
        unrolled: bool,
        body: Vec<Statement>,
    },
    Vectors(Vectors),
    Repeat(Box<Repeat>),
    /// Runs if, in each pair, the first is less than the second.
    When(Vec<(Index, Index)>, Vec<Statement>),
    /// Runs if the bool is true in any lane.
    IfAny(Expr, Vec<Statement>),
    /// Statements on vectors of which only so many lanes are real.
    Partial(Index, Vec<Statement>),
    Barrier,
}

/// The trips of one of the graph's loops.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Repeat {
    /// The size that counts them, and how many there are at most.
    pub range: Option<(String, Dim)>,
    /// They go on while this is true in any lane.
    pub condition: Option<Expr>,
    /// Whether they also end once the fault buffer has a report.
    pub can_stop: bool,
    pub body: Vec<Statement>,
}

/// One task of a routine.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Call {
    pub method: Method,
    /// The operands, and then the result.
    pub buffers: Vec<Variable>,
    pub scratch: Option<Variable>,
    pub task: Var,
    pub numbers: Vec<Dim>,
}

/// How many lanes of a vector are real.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Count {
    All,
    Partial,
    First,
}

/// A loop that steps by whole vectors.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Vectors {
    pub var: Var,
    pub start: Index,
    pub end: Index,
    pub lanes: usize,
    pub unrolled: bool,
    /// How many iterations the compiler should join in one, if it is not unrolled.
    pub grouped: usize,
    pub whole: Vec<Statement>,
    /// The same work for the elements that fill no vector. Empty if there are never any.
    pub tail: Vec<Statement>,
    /// Present in the place of a tail.
    pub overlap: Option<Overlap>,
}

/// The loop steps `counter`, and its own variable follows that up to `last`.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Overlap {
    pub counter: Var,
    pub last: Dim,
}

/// Copies a row of a buffer for each lane to an array of vectors, or if `written` from it.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Transpose {
    pub array: Variable,
    /// Where in the array the first vector is.
    pub position: Index,
    pub buffer: Variable,
    pub of: Type,
    pub rows: Rows,
    pub length: Index,
    pub written: bool,
    pub method: Transposition,
    /// Present if the rows lie end to end, and go to the buffer through this writer.
    pub writer: Option<Variable>,
}

/// Where the rows begin.
#[derive(PartialEq, Eq, Hash)]
pub(crate) enum Rows {
    /// What is needed later lies so far `ahead`.
    Even { first: Index, stride: Dim, ahead: Dim },
    /// Those of a later vector begin at `ahead`.
    Anywhere { starts: Lanes, ahead: Lanes },
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Transposition {
    /// So many columns at a time, in square blocks.
    Blocks(usize),
    /// Rows of this length that lie end to end are written as whole vectors.
    Interleaved(usize),
}

/// A block of an operand of a matrix product.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Block {
    pub array: Variable,
    pub offset: Index,
    /// The distance between rows on the left or between panels of columns on the right, and that
    /// between steps of the shared axis.
    pub strides: [Dim; 2],
}

/// One work-item adds the product of two blocks to a tile, which block 0 sets.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Multiply {
    pub tile: Variable,
    /// The distance between the rows of the tile.
    pub pitch: Dim,
    pub registers: Registers,
    pub ahead: Ahead,
    pub rows: Index,
    pub columns: Index,
    pub depth: Index,
    pub block: Index,
    pub operands: [Block; 2],
}

/// What a product prefetches of its right operand at each step.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Ahead {
    Nothing,
    /// So many vectors of the panel or the block that it takes next.
    Panel(usize),
    /// What follows in memory, where rows lie close together.
    Row,
    /// The same row of a later panel. After the tile's last panel come those of its next block.
    Tile,
}

/// A work-group adds the product of two blocks in local memory to a tile that its members hold.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct GroupMultiply {
    /// This member's part.
    pub tile: Variable,
    /// The rows and the columns of the whole.
    pub shape: [usize; 2],
    pub registers: Registers,
    pub depth: Index,
    /// If present, the tile is empty unless this is positive.
    pub columns: Option<Index>,
    pub operands: [Block; 2],
}

/// If `block` ends a chain, folds a tile with the totals of earlier chains on a stack of tiles.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct FoldChains {
    pub tile: Variable,
    pub stack: Variable,
    pub of: Type,
    /// The rows and the columns of the tile's array, and how many of them are real.
    pub shape: [Dim; 2],
    pub rows: Index,
    pub columns: Index,
    pub block: Index,
    /// The blocks in a chain, and in all.
    pub blocks_each: usize,
    pub blocks: Dim,
}
