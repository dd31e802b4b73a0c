//! Python's arithmetic on plain numbers and sizes. A result still takes the type of a tensor beside it.

use std::cmp::Ordering;

use super::item::Item;
use crate::build::Literal;
use crate::math::Function;
use crate::{Builder, DType, Error, Inputs, Result, interpret};

/// `left SYMBOL right`, or `None` where that takes tensors.
pub(super) fn apply<'g>(symbol: &str, left: &Item, right: &Item) -> Result<Option<Item<'g>>> {
    if let (Item::Literal(Literal::Int(a)), Item::Literal(Literal::Int(b))) = (left, right) {
        if let Some(truth) = comparison(symbol, a.partial_cmp(b)) {
            return Ok(Some(Item::Literal(truth)));
        } else if let Some(result) = whole_arithmetic(symbol, *a, *b) {
            let overflow =
                || Error::graph(format!("{a} {symbol} {b} is too large for a whole number"));
            return Ok(Some(Item::Literal(Literal::Int(result.ok_or_else(overflow)?))));
        }
    }
    if let (Some(a), Some(b)) = (left.as_float(), right.as_float()) {
        let result = float_arithmetic(symbol, a, b)?.map(Literal::Float);
        return Ok(result.or(comparison(symbol, a.partial_cmp(&b))).map(Item::Literal));
    }
    match (left.as_dim(), right.as_dim()) {
        (Some(a), Some(b)) => Ok(a.combine(symbol, &b)?.map(Item::from_dim)),
        _ => Ok(None),
    }
}

fn comparison(symbol: &str, order: Option<Ordering>) -> Option<Literal> {
    Some(Literal::Bool(match symbol {
        "<" => order.is_some_and(Ordering::is_lt),
        "<=" => order.is_some_and(Ordering::is_le),
        ">" => order.is_some_and(Ordering::is_gt),
        ">=" => order.is_some_and(Ordering::is_ge),
        "==" => order.is_some_and(Ordering::is_eq),
        "!=" => order.is_none_or(Ordering::is_ne),
        _ => return None,
    }))
}

fn float_arithmetic(symbol: &str, a: f64, b: f64) -> Result<Option<f64>> {
    Ok(Some(match symbol {
        "+" => a + b,
        "-" => a - b,
        "*" => a * b,
        "/" => a / b,
        "**" => Function::Pow.eval_f64(&[a, b]),
        // These two have many steps, which the builder knows.
        "//" | "%" => {
            let g = Builder::new();
            let a = g.constant(a, DType::F64);
            g.output("y", if symbol == "%" { a % b } else { a.floor_divide(b) });
            interpret(&g.finish()?, Inputs::new())?["y"].as_slice()?[0]
        }
        _ => return Ok(None),
    }))
}

/// `None` where the result is no whole number, and `Some(None)` where it overflows.
fn whole_arithmetic(symbol: &str, a: i128, b: i128) -> Option<Option<i128>> {
    let quotient = || {
        if b == 0 {
            Some(0)
        } else {
            a.checked_mul(b.signum())?.checked_div_euclid(b.checked_abs()?)
        }
    };
    let power = |base: i128| base.checked_pow(b.try_into().ok()?);
    Some(match symbol {
        "+" => a.checked_add(b),
        "-" => a.checked_sub(b),
        "*" => a.checked_mul(b),
        "//" => quotient(),
        "%" if b == 0 => Some(0),
        "%" => quotient().and_then(|q| a.checked_sub(q.checked_mul(b)?)),
        "**" if b >= 0 => power(a),
        "<<" if b >= 0 => power(2).and_then(|scale| a.checked_mul(scale)),
        ">>" if b >= 0 => Some(a >> b.min(127)),
        "&" => Some(a & b),
        "|" => Some(a | b),
        "^" => Some(a ^ b),
        _ => return None,
    })
}
