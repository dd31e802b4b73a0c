//! Matrix products.

use kfuse_ir::Value;

use super::elementwise::as_float;
use super::{Operator, one};
use crate::call::Call;
use crate::shapes::{axis, broadcast, equate, wide, within};
use crate::stop::{Step, invalid};

pub const OPERATORS: &[Operator] = &[
    one("Gemm", 7, 3, gemm).with(&["alpha", "beta", "transA", "transB"]),
    one("MatMul", 1, 2, |c| matmul(c.input(0)?, c.alike(1)?)),
];

/// The product, once the shapes are known to agree.
pub(super) fn matmul<'g>(x: Value<'g>, y: Value<'g>) -> Step<Value<'g>> {
    let (left, right) = (x.shape(), y.shape());
    let (columns, rows) = (axis(x, -1)?, axis(y, -1)?.saturating_sub(1));
    equate(&left[columns], &right[rows], || format!("{x} cannot be multiplied by {y}"))?;
    broadcast(&left[..columns.saturating_sub(1)], &right[..rows])?;
    Ok(x.matmul(y))
}

fn gemm<'g>(c: &Call<'_, 'g>) -> Step<Value<'g>> {
    let (a, b) = (c.input(0)?, c.alike(1)?);
    if b.rank() != 2 || (a.rank() != 2 && c.opset < 29) {
        return invalid(format!("{a} and {b} must be matrices"));
    }
    let transposed = |x: Value<'g>, flag: &str| -> Step<Value<'g>> {
        Ok(if c.flag(flag, false)? && x.rank() > 1 { x.swapaxes(-1, -2) } else { x })
    };
    let (alpha, beta) = (c.float("alpha", 1.0)?, c.float("beta", 1.0)?);
    // Integers stay exact unless a factor is a fraction.
    let exact = !a.dtype().is_float() && alpha.fract() == 0.0 && beta.fract() == 0.0;
    let times = |x: Value<'g>, factor: f64| {
        let x = if exact { x } else { as_float(x) };
        if factor == 1.0 { x } else { x * c.g.constant(factor, x.dtype()) }
    };
    let product = matmul(wide(transposed(a, "transA")?), wide(transposed(b, "transB")?))?;
    let mut y = times(product, alpha);
    if let Some(bias) = c.optional_alike(2)?.filter(|_| beta != 0.0) {
        y = y + times(within(bias, &product.shape())?, beta);
    }
    Ok(y.astype(a.dtype()))
}
