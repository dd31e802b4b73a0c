//! A small typed loop language, one step from source text. Every decision has been made: each
//! value has its lanes and each access its pattern.

mod access;
mod expr;
mod lower;
mod names;
mod product;
mod state;
mod team;
mod turn;
mod value;
mod verbatim;

use kfuse_ir::op::{MapOp, Reducer};
use kfuse_ir::scalar::Scalar;
use kfuse_ir::{DType, Dim};

pub(crate) use lower::lower;
pub(crate) use names::identifier;
pub(crate) use team::Counters;

use crate::fuse::{Tile, ValueId};
use crate::index::{Index, Space, Var, VarSet};
use crate::machine::held_bytes;
use crate::schedule::Sharing;

pub(crate) struct Kernel {
    /// The buffers that it reads, and then those that it writes.
    pub buffers: Vec<Buffer>,
    /// Whether it checks indices, and so takes the buffer in which the first bad one is reported.
    pub checks: bool,
    pub space: Space,
    pub sharing: Sharing,
    pub counters: Option<Counters>,
    /// The type of indices.
    pub index: DType,
    /// The arrays in local memory, with their types and lengths.
    pub locals: Vec<(String, DType, usize)>,
    /// The room for each work-item to exchange values through, in local memory.
    pub swaps: Vec<Type>,
    /// About how much one work-item holds in arrays and reductions.
    pub private_bytes: usize,
    pub streams: Option<Dim>,
    /// In an index, the lane's number within its vector.
    pub lane: Var,
    pub names: names::Names,
    pub body: Vec<Statement>,
}

pub(crate) struct Buffer {
    pub value: ValueId,
    pub name: String,
    pub dtype: DType,
    pub written: bool,
    /// Whether a NaN must keep its pattern on the way to or from a register.
    pub verbatim: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Type {
    pub dtype: DType,
    pub lanes: usize,
}

/// Operands have the lanes of the result.
#[derive(Clone)]
pub(crate) enum Expr {
    Constant(Scalar),
    Name(String, Type),
    Splat(Box<Expr>, usize),
    Map(MapOp, Type, Vec<Expr>),
    Index(Lanes),
    /// Whether an index is negative, as a bool.
    Negative(Lanes),
    Load(Access),
    Finish(State),
    /// Feeds a scan its element at a position, and gives the running result.
    Scan(State, Box<Expr>, Index),
}

/// An index in which the variables `varying` are vectors.
#[derive(Clone)]
pub(crate) struct Lanes {
    pub index: Index,
    pub varying: VarSet,
    pub lanes: usize,
}

#[derive(Clone)]
pub(crate) struct Access {
    pub array: String,
    pub memory: Memory,
    /// Whether a whole vector is known to lie at a multiple of its size.
    pub aligned: bool,
    pub of: Type,
    pub pattern: Pattern,
    /// Whether only the first lanes are real, as in the tail of a loop. Loads repeat the last.
    pub partial: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Memory {
    Global,
    Local,
    Private,
}

impl Memory {
    /// Its address space.
    pub fn name(self) -> &'static str {
        match self {
            Memory::Global => "global",
            Memory::Local => "local",
            Memory::Private => "private",
        }
    }
}

#[derive(Clone)]
pub(crate) enum Pattern {
    /// The first lane's offset, and the distance between lanes.
    Strided(Index, Dim),
    Scattered(Lanes),
}

/// A reduction or scan in progress.
#[derive(Clone)]
pub(crate) struct State {
    pub name: String,
    pub kind: StateKind,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct StateKind {
    pub reducer: Reducer,
    pub form: Form,
    pub of: Type,
    /// Whether the lanes hold consecutive elements of one row, and not one row each.
    pub along: bool,
    /// The most elements in a row.
    pub most: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Form {
    Reduce,
    /// An ordered reduction whose vectors do not all begin where its lanes do.
    Staged,
    Pairs,
    /// The sum of a matrix product, which takes in two factors at a time.
    Chain,
    Scan,
    /// A reduction that a team makes together.
    Team(Team),
    TeamScan,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Team {
    pub size: usize,
    /// How many members hold the lanes of one block; 1 where there are no blocks.
    pub block: usize,
    /// The most rounds whose results must be folded in order.
    pub rounds: usize,
}

impl StateKind {
    /// What members exchange, given the type of indices.
    pub fn swaps(self, index: DType) -> Vec<Type> {
        let one = Type { lanes: 1, ..self.of };
        match self.form {
            Form::Reduce | Form::Staged | Form::Pairs | Form::Chain | Form::Scan => Vec::new(),
            Form::Team(_) if self.reducer.is_arg() => vec![one, Type { dtype: index, lanes: 1 }],
            Form::Team(team) if team.block > 1 => vec![self.of],
            Form::Team(_) | Form::TeamScan => vec![one],
        }
    }
}

impl Kernel {
    /// Whether a group of this kernel fits in that much local memory, and on the stack of a
    /// driver that runs a whole group on one thread.
    pub fn fits(&self, local_bytes: usize) -> bool {
        let Sharing::Teams(crew) = &self.sharing else { return true };
        let arrays = self.locals.iter().map(|&(_, dtype, length)| (dtype, length));
        let swaps = self.swaps.iter().map(|of| (of.dtype, of.lanes * crew.group));
        let local: usize =
            arrays.chain(swaps).map(|(dtype, length)| length * held_bytes(dtype)).sum();
        local <= local_bytes && self.private_bytes * crew.group <= 512 << 10
    }
}

/// How many lanes of a vector are real.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Count {
    All,
    Tail,
    First,
}

pub(crate) enum Statement {
    Let(String, Expr),
    Array {
        name: String,
        dtype: DType,
        length: usize,
        initial: Option<Scalar>,
    },
    Begin(State),
    Feed {
        state: State,
        element: Expr,
        position: Index,
        count: Count,
    },
    Store {
        to: Access,
        element: Expr,
        stream: bool,
    },
    /// Defines a variable as a gather's position within its extent. `site` names the gather.
    Check {
        var: Var,
        index: Expr,
        site: ValueId,
    },
    Prefetch(String, Index),
    Turn(Turn),
    Multiply(Box<Multiply>),
    Loop {
        var: Var,
        start: Index,
        end: Index,
        unroll: bool,
        body: Vec<Statement>,
    },
    Vectors(Vectors),
    Define(Var, Index),
    /// Runs if, in each pair, the first is less than the second.
    When(Vec<(Index, Index)>, Vec<Statement>),
    /// Statements on vectors of which only so many lanes are real.
    Partial(Index, Vec<Statement>),
    /// A team has fed a reduction one round of elements.
    EndRound(State),
    Barrier,
}

/// Adds the product of two blocks to a tile's array, which block 0 sets.
pub(crate) struct Multiply {
    pub array: String,
    /// The array for the totals of earlier chains, if the tile has chains.
    pub stack: String,
    pub dtype: DType,
    pub tile: Tile,
    pub block: Index,
    pub left: Place,
    pub right: Place,
}

/// Where a block begins.
pub(crate) struct Place {
    pub array: String,
    pub memory: Memory,
    pub offset: Index,
}

/// Copies a row of a buffer for each lane to an array of vectors, or if `written` from it.
pub(crate) struct Turn {
    pub array: String,
    pub buffer: String,
    pub of: Type,
    /// Where the first row begins, and how far apart the rows are.
    pub offset: Index,
    pub stride: Dim,
    pub length: Index,
    pub written: bool,
}

/// A loop that steps by whole vectors.
pub(crate) struct Vectors {
    pub var: Var,
    pub start: Index,
    pub end: Index,
    pub lanes: usize,
    pub whole: Vec<Statement>,
    /// The same work for fewer elements than a vector holds.
    pub partial: Option<Vec<Statement>>,
    pub unroll: bool,
}
