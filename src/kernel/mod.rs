//! A small typed loop language, one step from source text. Every decision has been made: each
//! value has its lanes and each access its pattern.

mod access;
mod lower;
mod names;

use kfuse_ir::op::{MapOp, Reducer};
use kfuse_ir::scalar::Scalar;
use kfuse_ir::{DType, Dim};

pub(crate) use lower::lower;
pub(crate) use names::identifier;

use crate::fuse::ValueId;
use crate::index::{Index, Space, Var, VarSet};
use crate::schedule::Share;

pub(crate) struct Kernel {
    /// The buffers that it reads, and then those that it writes.
    pub buffers: Vec<Buffer>,
    /// Whether it checks indices, and so takes the buffer in which the first bad one is reported.
    pub checks: bool,
    pub space: Space,
    pub share: Share,
    pub streams: Option<Dim>,
    /// In an index, the lane's number within its vector.
    pub lane: Var,
    pub body: Vec<Statement>,
}

pub(crate) struct Buffer {
    pub value: ValueId,
    pub name: String,
    pub dtype: DType,
    pub written: bool,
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
    pub private: bool,
    pub of: Type,
    pub pattern: Pattern,
    /// Whether only the first lanes are real, as in the tail of a loop. Loads repeat the last.
    pub partial: bool,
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
    Pairs,
    Scan,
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
    Loop {
        var: Var,
        start: Index,
        end: Index,
        unroll: bool,
        body: Vec<Statement>,
    },
    Vectors(Vectors),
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
    /// A position that each whole vector must begin at a multiple of its lanes.
    pub anchor: Option<Index>,
}

impl Expr {
    pub fn of(&self) -> Type {
        match self {
            Expr::Constant(value) => Type { dtype: value.dtype(), lanes: 1 },
            Expr::Name(_, of) | Expr::Map(_, of, _) | Expr::Load(Access { of, .. }) => *of,
            Expr::Splat(scalar, lanes) => Type { lanes: *lanes, ..scalar.of() },
            Expr::Index(index) => Type { dtype: DType::I64, lanes: index.lanes },
            Expr::Negative(index) => Type { dtype: DType::Bool, lanes: index.lanes },
            Expr::Scan(state, ..) => state.kind.of,
            Expr::Finish(State { kind, .. }) => Type {
                dtype: if kind.reducer.is_arg() { DType::I64 } else { kind.of.dtype },
                lanes: if kind.along { 1 } else { kind.of.lanes },
            },
        }
    }

    fn spread(self, lanes: usize) -> Expr {
        if self.of().lanes == lanes { self } else { Expr::Splat(Box::new(self), lanes) }
    }

    /// An operation on operands of any lanes.
    fn map(op: MapOp, dtype: DType, args: Vec<Expr>) -> Expr {
        let lanes = args.iter().map(|arg| arg.of().lanes).max().unwrap_or(1);
        Expr::Map(
            op,
            Type { dtype, lanes },
            args.into_iter().map(|arg| arg.spread(lanes)).collect(),
        )
    }
}
