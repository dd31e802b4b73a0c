//! The types of expressions, and the ways to make and take apart simple ones.

use kfuse_ir::DType;
use kfuse_ir::op::MapOp;
use kfuse_ir::scalar::Scalar;

use super::{Access, Expr, State, Type};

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

    /// The constant that it has in every lane, if it is one.
    pub fn constant(&self) -> Option<Scalar> {
        match self {
            Expr::Constant(value) => Some(*value),
            Expr::Splat(scalar, _) => scalar.constant(),
            _ => None,
        }
    }

    /// The `f32` result of an operation on 16-bit floats, which then only needs rounding.
    pub(super) fn before_rounding(&self) -> Option<Expr> {
        let Expr::Map(op, of, args) = self else { return None };
        let wide = Type { dtype: DType::F32, ..*of };
        match op {
            _ if !matches!(of.dtype, DType::F16 | DType::BF16) => None,
            MapOp::Cast if args[0].of() == wide => Some(args[0].clone()),
            MapOp::Add | MapOp::Sub | MapOp::Mul | MapOp::Div => {
                Some(Expr::Map(*op, wide, args.clone()))
            }
            _ => None,
        }
    }

    pub(super) fn spread(self, lanes: usize) -> Expr {
        if self.of().lanes == lanes { self } else { Expr::Splat(Box::new(self), lanes) }
    }

    /// An operation on operands of any lanes.
    pub(super) fn map(op: MapOp, dtype: DType, args: Vec<Expr>) -> Expr {
        let lanes = args.iter().map(|arg| arg.of().lanes).max().unwrap_or(1);
        Expr::Map(
            op,
            Type { dtype, lanes },
            args.into_iter().map(|arg| arg.spread(lanes)).collect(),
        )
    }
}
