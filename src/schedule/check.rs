//! Checks how the loops of a finished schedule nest, since C would compile a wrong nesting too.

use kfuse_ir::{Error, ErrorKind, Result};

use super::{Item, Schedule};
use crate::fuse::{Nest, Operation};
use crate::index::Var;

pub(super) fn check(schedule: &Schedule) -> Result<()> {
    check_block(&schedule.nest, &schedule.body, &[]).map_err(|fault| {
        Error::new(ErrorKind::Internal, format!("a bug in kfuse made an invalid schedule: {fault}"))
    })
}

/// `open` has the loops around the items, outermost first.
fn check_block(nest: &Nest, items: &[Item], open: &[Var]) -> Result<(), &'static str> {
    items.iter().try_for_each(|item| match item {
        // It would reuse what the outer loop computed for its own position.
        Item::Loop(inner) if open.contains(&inner.var) => Err("a loop is inside itself"),
        Item::Loop(inner) => check_block(nest, &inner.body, &[open, &[inner.var]].concat()),
        Item::Compute(id) => match nest.insts[*id].op {
            Operation::Scan(_, var) if open.last() != Some(&var) => {
                Err("a scan is not right inside its loop")
            }
            _ => Ok(()),
        },
        _ => Ok(()),
    })
}
