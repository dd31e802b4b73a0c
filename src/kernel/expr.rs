//! The expressions of a kernel, and the ways to make and take apart simple ones.

use kfuse_ir::op::{MapOp, Side};
use kfuse_ir::scalar::Scalar;
use kfuse_ir::{DType, Dim};

use super::Variable;
use crate::index::{Index, VarSet};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Type {
    pub dtype: DType,
    pub lanes: usize,
}

/// Operands have the lanes of the result.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Expr {
    Constant(Scalar),
    Value(Variable, Type),
    Splat(Box<Expr>, usize),
    Map(MapOp, Type, Vec<Expr>),
    /// The greater of a float and a bound that is no NaN, or else the lesser, in one comparison.
    Bounded {
        x: Box<Expr>,
        bound: Scalar,
        greater: bool,
    },
    Index(Lanes),
    /// Whether an index is negative, as a bool.
    Negative(Lanes),
    Load(Access),
    /// Where a value would go in a sorted buffer of this length.
    Search {
        sorted: Variable,
        length: Dim,
        side: Side,
        value: Box<Expr>,
    },
    /// The result of an accumulator.
    Finish(Variable, Type),
    /// Feeds a scan its element at a position, and gives the running result.
    Scan(Variable, Box<Expr>, Index),
}

/// An index in which the variables `varying` are vectors.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Lanes {
    pub index: Index,
    pub varying: VarSet,
    pub lanes: usize,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Access {
    /// A buffer or an array.
    pub array: Variable,
    pub of: Type,
    pub pattern: Pattern,
}

/// Where the lanes lie. If `partial`, only the first lanes are real, and loads repeat the last.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Pattern {
    Element(Index),
    /// Side by side, from an offset.
    Contiguous(Index),
    /// The same, from a multiple of the vector's size.
    Aligned(Index),
    /// The same, stored past the cache.
    Streamed(Index),
    /// One element or several side by side, which a writer stores past the cache.
    Buffered {
        writer: Variable,
        first: Index,
        partial: bool,
    },
    /// Side by side, and partial. The spare lanes get what follows, if the array's `length` has it.
    Leading {
        first: Index,
        length: Dim,
    },
    /// Side by side from `first`, or if `level` all there, where `last` shows that this holds for the
    /// last lane. Otherwise scattered.
    Mostly {
        level: bool,
        first: Index,
        last: Index,
        offsets: Lanes,
    },
    /// So near one another that they are picked out of the whole vectors which cover them.
    Shuffled {
        first: Index,
        stride: i64,
    },
    /// If `aligned`, a whole vector with a stride of 1 is.
    Strided {
        first: Index,
        stride: Dim,
        aligned: bool,
        partial: bool,
    },
    Scattered {
        offsets: Lanes,
        partial: bool,
    },
}

impl Type {
    /// As in `f32x8`.
    pub fn tag(self) -> String {
        if self.lanes == 1 {
            self.dtype.to_string()
        } else {
            format!("{}x{}", self.dtype, self.lanes)
        }
    }
}

impl Lanes {
    pub fn scalar(index: Index) -> Lanes {
        Lanes { index, varying: VarSet::default(), lanes: 1 }
    }
}

impl Pattern {
    pub fn index(&self) -> &Index {
        use Pattern::*;
        match self {
            Element(first) | Contiguous(first) | Aligned(first) | Streamed(first) => first,
            Buffered { first, .. }
            | Leading { first, .. }
            | Shuffled { first, .. }
            | Strided { first, .. } => first,
            Mostly { offsets, .. } | Scattered { offsets, .. } => &offsets.index,
        }
    }

    pub fn is_partial(&self) -> bool {
        matches!(
            self,
            Pattern::Leading { .. }
                | Pattern::Buffered { partial: true, .. }
                | Pattern::Strided { partial: true, .. }
                | Pattern::Scattered { partial: true, .. }
        )
    }
}

impl Expr {
    pub fn of(&self) -> Type {
        match self {
            Expr::Constant(value) => Type { dtype: value.dtype(), lanes: 1 },
            Expr::Value(_, of) | Expr::Map(_, of, _) | Expr::Finish(_, of) => *of,
            Expr::Load(access) => access.of,
            Expr::Splat(scalar, lanes) => Type { lanes: *lanes, ..scalar.of() },
            Expr::Bounded { x, .. } | Expr::Scan(_, x, _) => x.of(),
            Expr::Search { value, .. } => Type { dtype: DType::I64, ..value.of() },
            Expr::Index(index) => Type { dtype: DType::I64, lanes: index.lanes },
            Expr::Negative(index) => Type { dtype: DType::Bool, lanes: index.lanes },
        }
    }

    /// The constant that it has in every lane, if it is one.
    fn constant(&self) -> Option<Scalar> {
        let scalar = if let Expr::Splat(scalar, _) = self { scalar } else { self };
        if let Expr::Constant(value) = scalar { Some(*value) } else { None }
    }

    /// The `f32` result of an operation on 16-bit floats, which then only needs rounding.
    pub(super) fn before_rounding(&self) -> Option<Expr> {
        let Expr::Map(op, of @ Type { dtype: DType::F16 | DType::BF16, .. }, args) = self else {
            return None;
        };
        let wide = Type { dtype: DType::F32, ..*of };
        if *op == MapOp::Cast && args[0].of() == wide {
            return Some(args[0].clone());
        }
        matches!(op, MapOp::Add | MapOp::Sub | MapOp::Mul | MapOp::Div)
            .then(|| Expr::Map(*op, wide, args.clone()))
    }

    pub(super) fn spread(self, lanes: usize) -> Expr {
        if self.of().lanes == lanes { self } else { Expr::Splat(Box::new(self), lanes) }
    }

    /// An operation on operands of any lanes.
    pub(super) fn map(op: MapOp, dtype: DType, args: Vec<Expr>) -> Expr {
        let lanes = args.iter().map(|arg| arg.of().lanes).max().unwrap_or(1);
        let mut args: Vec<Expr> = args.into_iter().map(|arg| arg.spread(lanes)).collect();
        // A piece of a loop decides many selects. LLVM takes exponential time over a chain of those.
        if op == MapOp::Where
            && let Some(condition) = args[0].constant()
        {
            return args.swap_remove(if condition == true.into() { 1 } else { 2 });
        }
        if matches!(op, MapOp::Max | MapOp::Min)
            && let Some(bound) =
                args[1].constant().filter(|bound| dtype.is_float() && !bound.is_nan())
        {
            return Expr::Bounded {
                x: Box::new(args.swap_remove(0)),
                bound,
                greater: op == MapOp::Max,
            };
        }
        Expr::Map(op, Type { dtype, lanes }, args)
    }
}
