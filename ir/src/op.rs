//! The primitive operations. Everything else in the language is composed from these.

use std::sync::Arc;

pub use crate::array::Array;
use crate::loops::Loop;
use crate::math::{Exponent, Function};
use crate::scalar::Scalar;
use crate::{DType, Dim};

/// Reduced elements, and the terms of a matrix product, are summed in blocks of this many.
pub const BLOCK: usize = 1024;
/// Within a block, element `i` goes to lane `i % LANES`.
pub const LANES: usize = 64;
/// A scan builds a tree over groups of this many elements.
pub const SCAN_GROUP: usize = 16;

/// What a node computes. Its type and shape are the node's own.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// The graph's input with this position.
    Input(usize),
    /// A scalar.
    Constant(Scalar),
    /// An array literal.
    Array(Array),
    /// A dimension as an `i64` scalar.
    Size(Dim),
    /// 0, 1, 2, ... in `i64`.
    Arange,
    /// An elementwise operation on operands that broadcast.
    Map(MapOp),
    /// Each element is one of the operand's.
    View(View),
    /// The operands, end to end along an axis.
    Concat(usize),
    /// Elements of the first operand, chosen along an axis by the second.
    Gather(Gather, usize),
    /// Many elements to one.
    Reduce(Reduce),
    /// Running sums, products or extremes along an axis.
    Scan(Reducer, usize),
    /// Products of the matrices in the last two axes of two operands, whose other axes broadcast.
    Matmul,
    /// The first operand, having taken in each element of the third, in order. That has the same
    /// axes but this one, along which the second says where. The second broadcasts to the third.
    /// Floats are combined in the type of the third, which may be wider, and rounded each time.
    Scatter(Combine, usize),
    /// A stable sort.
    Sort(Sort),
    /// Where each element of the second operand would go in the first, a sorted vector.
    Search(Side),
    /// Along an axis, combines the first operand's elements from each `i64` position in the second up
    /// to the next, in order. The positions are clipped to the axis, and each takes at least its own element.
    Segments(Combine, usize),
    /// The positions of the first true elements of a vector, and then zeros.
    Nonzero,
    /// The first operand with the second in a part of it, at a place on each axis. Further operands are
    /// the integer scalars that say where. Only a loop's body has it: elsewhere it is a composition.
    Update(Vec<Place>),
    /// Runs a loop, which has these named sizes from around it. It has no elements of its own.
    Loop(Arc<Loop>, Vec<Dim>),
    /// A part of the last state of the loop that is its operand.
    Result(usize),
}

/// Where the new part of an update lies along one axis.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Place {
    pub start: Dim,
    pub step: i64,
    /// Whether the next operand is the start instead. That is checked as a gather's index is.
    pub is_computed: bool,
}

/// How an element takes in what is scattered to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Combine {
    Set,
    Add,
    Multiply,
    Min,
    Max,
}

/// A sort along an axis, which gives the elements or else their `positions`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Sort {
    pub axis: usize,
    pub descending: bool,
    pub positions: bool,
}

/// Whether a search ends before the elements that equal its value, or after them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Side {
    Left,
    Right,
}

/// A rearrangement of one operand.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum View {
    Reshape,
    Broadcast,
    /// Axis `i` of the result is axis `self[i]` of the operand.
    Transpose(Vec<usize>),
    /// `start` and `stop` count from the front, and a backward slice may stop at -1.
    Slice {
        axis: usize,
        start: Dim,
        stop: Dim,
        step: i64,
        /// Whether `start` and `stop` were written from the end, where a call's sizes can make that
        /// matter. It only decides which calls are valid.
        from_end: [bool; 2],
    },
    Pad {
        axis: usize,
        before: Dim,
        after: Dim,
        fill: Fill,
    },
    Roll {
        axis: usize,
        shift: Dim,
    },
    /// `axis` counts windows, and a new last axis runs within one. Element `j` of window `i` is
    /// element `i * step + j * dilation` of the operand's axis.
    Window {
        axis: usize,
        step: i64,
        dilation: i64,
    },
    /// Element `[i, j, ...]` is element `start + i * strides[0] + j * strides[1] + ...` of a flat
    /// input. No builder makes it: see [`strided`](crate::strided).
    Strided {
        start: Dim,
        strides: Vec<Dim>,
    },
}

/// Where padding copies from. Padding with a constant is a concatenation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Fill {
    Edge,
    Reflect,
    Wrap,
}

/// How indices choose.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Gather {
    /// The indices' axes replace the axis.
    Take,
    /// The indices have the operand's rank, and broadcast with its other axes.
    Along,
}

/// A reduction over a sorted, non-empty set of axes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Reduce {
    pub reducer: Reducer,
    pub axes: Vec<usize>,
    pub keepdims: bool,
    /// Whether reducing nothing is an error.
    pub needs_elements: bool,
}

/// How elements combine. Sums and products take 64-bit integers, `f32` and `f64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[allow(missing_docs)]
pub enum Reducer {
    Sum,
    Prod,
    Max,
    Min,
    ArgMax,
    ArgMin,
}

macro_rules! map_ops {
    ($($(#[$doc:meta])* $variant:ident $name:literal $symbol:expr,)*) => {
        /// An elementwise operation. Operands have one type, but for the condition of `Where`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[allow(missing_docs)]
        pub enum MapOp {
            $($(#[$doc])* $variant,)*
            Math(Function),
            /// `pow` of one operand. No builder makes it: the compiler does, of a constant exponent.
            PowBy(Exponent),
        }

        impl MapOp {
            /// Every operation that a builder makes.
            pub fn all() -> impl Iterator<Item = MapOp> {
                [$(MapOp::$variant),*].into_iter().chain(Function::ALL.iter().map(|&f| MapOp::Math(f)))
            }

            /// The function's name in the language.
            pub fn name(self) -> &'static str {
                match self {
                    $(MapOp::$variant => $name,)*
                    MapOp::Math(function) => function.name(),
                    MapOp::PowBy(_) => Function::Pow.name(),
                }
            }

            /// The operator that spells it, if one does.
            pub fn symbol(self) -> Option<&'static str> {
                match self {
                    $(MapOp::$variant => $symbol,)*
                    MapOp::Math(_) | MapOp::PowBy(_) => None,
                }
            }
        }
    };
}

map_ops! {
    Cast "astype" None,
    Bitcast "bitcast" None,
    /// A `Bitcast` of a float that keeps the pattern of a NaN. Its operand must be an input or a
    /// literal, as the pattern of a computed NaN differs between devices.
    RawBits "bitcast" None,
    Neg "negative" Some("-"),
    Not "bitwise_invert" Some("~"),
    Abs "abs" None,
    Sqrt "sqrt" None,
    Floor "floor" None,
    Ceil "ceil" None,
    Trunc "trunc" None,
    Round "round" None,
    Add "add" Some("+"),
    Sub "subtract" Some("-"),
    Mul "multiply" Some("*"),
    Div "divide" Some("/"),
    IntDiv "floor_divide" Some("//"),
    IntRem "remainder" Some("%"),
    IntPow "pow" None,
    Fmod "fmod" None,
    Max "maximum" None,
    Min "minimum" None,
    And "bitwise_and" Some("&"),
    Or "bitwise_or" Some("|"),
    Xor "bitwise_xor" Some("^"),
    Shl "bitwise_left_shift" Some("<<"),
    Shr "bitwise_right_shift" Some(">>"),
    Eq "equal" Some("=="),
    Ne "not_equal" Some("!="),
    Lt "less" Some("<"),
    Le "less_equal" Some("<="),
    Gt "greater" Some(">"),
    Ge "greater_equal" Some(">="),
    Where "where" None,
    Fma "fma" None,
}

impl MapOp {
    /// Whether it compares two operands.
    pub fn is_comparison(self) -> bool {
        matches!(self, MapOp::Eq | MapOp::Ne | MapOp::Lt | MapOp::Le | MapOp::Gt | MapOp::Ge)
    }
}

impl Reducer {
    /// The function's name in the language.
    pub fn name(self) -> &'static str {
        match self {
            Reducer::Sum => "sum",
            Reducer::Prod => "prod",
            Reducer::Max => "max",
            Reducer::Min => "min",
            Reducer::ArgMax => "argmax",
            Reducer::ArgMin => "argmin",
        }
    }

    /// The operation that combines two values.
    pub fn combine(self) -> MapOp {
        match self {
            Reducer::Sum => MapOp::Add,
            Reducer::Prod => MapOp::Mul,
            Reducer::Max | Reducer::ArgMax => MapOp::Max,
            Reducer::Min | Reducer::ArgMin => MapOp::Min,
        }
    }

    /// The value that changes nothing when it is combined with another.
    pub fn identity(self, dtype: DType) -> Scalar {
        match self {
            Reducer::Sum => Scalar::from_float(dtype, -0.0),
            Reducer::Prod => Scalar::from_int(dtype, 1),
            Reducer::Max | Reducer::ArgMax => Scalar::lowest(dtype),
            Reducer::Min | Reducer::ArgMin => Scalar::highest(dtype),
        }
    }

    /// The result of reducing nothing.
    pub fn of_nothing(self, dtype: DType) -> Scalar {
        if self == Reducer::Sum { Scalar::from_int(dtype, 0) } else { self.identity(dtype) }
    }

    /// Whether the result is a position.
    pub fn is_arg(self) -> bool {
        matches!(self, Reducer::ArgMax | Reducer::ArgMin)
    }

    /// Whether the result depends on the order of combining.
    pub fn is_ordered(self, dtype: DType) -> bool {
        matches!(self, Reducer::Sum | Reducer::Prod) && dtype.is_float()
    }
}

#[doc(hidden)]
impl Combine {
    pub const ALL: [Combine; 5] =
        [Combine::Set, Combine::Add, Combine::Multiply, Combine::Min, Combine::Max];

    /// Its name in the language.
    pub fn name(self) -> &'static str {
        match self {
            Combine::Set => "set",
            Combine::Add => "add",
            Combine::Multiply => "multiply",
            Combine::Min => "min",
            Combine::Max => "max",
        }
    }

    /// The reduction that takes in elements as it does, unless it assigns.
    pub fn reducer(self) -> Option<Reducer> {
        match self {
            Combine::Set => None,
            Combine::Add => Some(Reducer::Sum),
            Combine::Multiply => Some(Reducer::Prod),
            Combine::Min => Some(Reducer::Min),
            Combine::Max => Some(Reducer::Max),
        }
    }

    /// The type in which it takes in a segment of elements.
    pub fn accumulator(self, dtype: DType) -> DType {
        match (self, dtype) {
            (Combine::Add | Combine::Multiply, DType::F32) => DType::F64,
            _ => dtype.computed(),
        }
    }

    /// Sums and products of bools are their maxima and minima.
    pub(crate) fn of(self, dtype: DType) -> Combine {
        match (self, dtype) {
            (Combine::Add, DType::Bool) => Combine::Max,
            (Combine::Multiply, DType::Bool) => Combine::Min,
            _ => self,
        }
    }

    /// The operation on the old element and the new one, unless it assigns.
    pub fn op(self) -> Option<MapOp> {
        self.reducer().map(Reducer::combine)
    }
}

#[doc(hidden)]
impl Side {
    /// Its name in the language.
    pub fn name(self) -> &'static str {
        match self {
            Side::Left => "left",
            Side::Right => "right",
        }
    }
}

impl Fill {
    /// The mode's name in the language.
    pub fn name(self) -> &'static str {
        match self {
            Fill::Edge => "edge",
            Fill::Reflect => "reflect",
            Fill::Wrap => "wrap",
        }
    }
}

/// The dimensions in an operation, by shared or by mutable reference as `$op` is.
macro_rules! dims_in {
    ($op:expr) => {{
        let mut places = None;
        let (pair, list) = match $op {
            Op::Update(own) => {
                places = Some(own);
                ([None, None], None)
            }
            Op::Loop(_, sizes) => ([None, None], Some(sizes)),
            Op::Size(a) | Op::View(View::Roll { shift: a, .. }) => ([Some(a), None], None),
            Op::View(
                View::Slice { start: a, stop: b, .. } | View::Pad { before: a, after: b, .. },
            ) => ([Some(a), Some(b)], None),
            Op::View(View::Strided { start, strides }) => ([Some(start), None], Some(strides)),
            Op::Input(_)
            | Op::Constant(_)
            | Op::Array(_)
            | Op::Arange
            | Op::Map(_)
            | Op::View(
                View::Reshape | View::Broadcast | View::Transpose(_) | View::Window { .. },
            )
            | Op::Concat(_)
            | Op::Gather(..)
            | Op::Reduce(_)
            | Op::Scan(..)
            | Op::Matmul
            | Op::Scatter(..)
            | Op::Sort(_)
            | Op::Search(_)
            | Op::Segments(..)
            | Op::Nonzero
            | Op::Result(_) => ([None, None], None),
        };
        let starts = places.into_iter().flatten().map(|Place { start, .. }| start);
        pair.into_iter().flatten().chain(list.into_iter().flatten()).chain(starts)
    }};
}

impl Op {
    /// The dimensions that are its parameters, such as a slice's bounds.
    pub fn dims(&self) -> impl Iterator<Item = &Dim> {
        dims_in!(self)
    }

    /// The same operation, with `change` applied to each of its [dimensions](Op::dims).
    pub fn map_dims(&self, change: impl Fn(&Dim) -> Dim) -> Op {
        if let Op::Loop(inner, sizes) = self
            && let pairs = Vec::from_iter(sizes.iter().map(|size| (size.clone(), change(size))))
            && pairs.iter().any(|(old, new)| old != new)
        {
            return inner.substituted(&pairs).into_op();
        }
        let mut op = self.clone();
        dims_in!(&mut op).for_each(|dim| *dim = change(dim));
        op
    }

    /// The function's name in the language.
    pub fn name(&self) -> &'static str {
        match self {
            Op::Input(_) => "input",
            Op::Constant(_) | Op::Array(_) | Op::Size(_) => "asarray",
            Op::Arange => "arange",
            Op::Map(op) => op.name(),
            Op::View(View::Reshape) => "reshape",
            Op::View(View::Broadcast) => "broadcast_to",
            Op::View(View::Transpose(_)) => "permute_dims",
            Op::View(View::Slice { .. }) => "slice",
            Op::View(View::Pad { .. }) => "pad",
            Op::View(View::Roll { .. }) => "roll",
            Op::View(View::Window { .. }) => "sliding_window_view",
            Op::View(View::Strided { .. }) => "as_strided",
            Op::Concat(_) => "concat",
            Op::Gather(Gather::Take, _) => "take",
            Op::Gather(Gather::Along, _) => "take_along_axis",
            Op::Reduce(reduce) => reduce.reducer.name(),
            Op::Scan(Reducer::Sum, _) => "cumulative_sum",
            Op::Scan(Reducer::Prod, _) => "cumulative_prod",
            Op::Scan(Reducer::Max | Reducer::ArgMax, _) => "cumulative_max",
            Op::Scan(Reducer::Min | Reducer::ArgMin, _) => "cumulative_min",
            Op::Scatter(..) => "scatter",
            Op::Sort(Sort { positions: false, .. }) => "sort",
            Op::Sort(Sort { positions: true, .. }) => "argsort",
            Op::Search(_) => "searchsorted",
            Op::Segments(..) => "reduceat",
            Op::Nonzero => "flatnonzero",
            Op::Matmul => "matmul",
            Op::Update(_) => "update_slice",
            Op::Loop(..) | Op::Result(_) => "loop",
        }
    }
}
