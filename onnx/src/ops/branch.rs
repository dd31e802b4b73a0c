//! `If`, with a condition that is known at import. Reading makes it three parts: a gate, the nodes
//! of both branches, which run only behind an open gate, and a node that takes their results.

use kfuse_ir::DType;

use super::Role::Deciding;
use super::{Operator, many};
use crate::stop::invalid;

/// Its inputs are the results of one branch and then of the other, of which half have values.
pub const OPERATORS: &[Operator] =
    &[many("If", 1, 1, |c| Ok(c.inputs.iter().flatten().copied().collect())).with(&BRANCHES)];

pub const BRANCHES: [&str; 2] = ["then_branch", "else_branch"];

/// For each branch, whether it is taken.
pub static GATE: Operator = many("If", 1, 1, |c| {
    let condition = c.input(0)?;
    if condition.dtype() != DType::Bool {
        return invalid(format!("its condition {condition} must be a bool"));
    }
    let holds = c.number(0)?.int() != 0;
    Ok([holds, !holds].map(|taken| c.g.constant(taken, DType::Bool)).into())
})
.roles(&[Deciding]);
