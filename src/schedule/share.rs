//! Shares the outer loops among work-items, each taking one contiguous range of their points.

use super::Share;
use crate::fuse::Nest;
use crate::index::{Index, Var};
use crate::machine::Machine;

pub(super) fn share_out(nest: &mut Nest, machine: &Machine) -> Share {
    // Loops that are left whole have plain bounds, so share no more than balance needs.
    let enough = |count: &usize| {
        nest.space.bounds.least(&nest.space.volume(&nest.parallel[..*count]))
            >= 8 * machine.work_items as i64
    };
    let count = (1..nest.parallel.len()).find(enough).filter(|_| nest.blocking.is_none());
    nest.parallel.truncate(count.unwrap_or(nest.parallel.len()));

    let (vars, points) = (nest.parallel.clone(), nest.space.volume(&nest.parallel));
    let (first, last) = (nest.space.var(&points + 1), nest.space.var(&points + 1));
    confine(nest, &vars, &first.into(), &last.into());
    Share { first, last, points, grain: 1 }
}

/// Makes nested loops visit only the points whose row-major position is in `start..end`.
pub(super) fn confine(nest: &mut Nest, vars: &[Var], start: &Index, end: &Index) {
    let space = &nest.space;
    for (level, &var) in vars.iter().enumerate() {
        let stride = space.volume(&vars[level + 1..]);
        let passed = space.position(&vars[..level]) * space.volume(&vars[level..]);
        let from = space.div(&space.max(start.clone() - &passed, 0), &stride);
        let to = space.div(&(end.clone() - &passed + (&stride - 1)), &stride);
        nest.windows.insert(var, (from, space.min(to, space.extent(var))));
    }
}
