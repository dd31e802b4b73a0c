//! What an elementwise operation costs, in additions.

#![warn(clippy::wildcard_enum_match_arm)]

use kfuse_ir::DType;
use kfuse_ir::op::MapOp;

pub(crate) fn op_cost(op: MapOp, dtype: DType) -> f64 {
    use MapOp::*;
    let plain = match op {
        Math(function) => function.cost().into(),
        PowBy(exponent) => exponent.cost().into(),
        Div | Sqrt => 6.0,
        Fmod if dtype.is_float() => 14.0,
        IntDiv | IntRem | IntPow | Fmod => 60.0,
        Round | Max | Min if dtype.is_float() => 3.0,
        Round | Max | Min | Floor | Ceil | Trunc | Cast | Bitcast | RawBits | Where => 1.0,
        Neg | Abs | Add | Sub | Mul | Fma | Not | And | Or | Xor | Shl | Shr => 1.0,
        Eq | Ne | Lt | Le | Gt | Ge => 1.0,
    };
    if dtype.bytes() == 8 { 2.0 * plain } else { plain }
}
