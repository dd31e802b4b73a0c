//! How a schedule's loads and stores lie along its loops.

use crate::index::{Index, Var};
use crate::machine::{Machine, SECTOR};
use crate::schedule::{Operation, Schedule};

/// Each access, with the bytes of its elements.
pub(super) fn accesses(schedule: &Schedule) -> impl Iterator<Item = (&Index, usize)> {
    let loads = schedule.insts.values().filter_map(|inst| {
        let Operation::Load(_, offset) = &inst.op else { return None };
        Some((offset, inst.dtype.bytes()))
    });
    let stores = schedule.stores.iter();
    loads.chain(stores.map(|store| (&store.offset, schedule.insts[store.inst].dtype.bytes())))
}

pub(super) fn offsets(schedule: &Schedule) -> impl Iterator<Item = &Index> {
    accesses(schedule).map(|access| access.0)
}

/// Whether a vector along `var` is one aligned access, or one element.
pub(super) fn is_aligned(offset: &Index, var: Var, lanes: usize) -> bool {
    offset.stride(var).is_some_and(|stride| {
        stride.is(0) || (stride.is(1) && (offset.clone() - var).is_multiple(lanes))
    })
}

/// A vector that is not aligned is moved an element at a time, and then neighbouring work-items
/// should have neighbouring elements. But only a loop of plain vectors can be partitioned.
pub(super) fn suits_stripes(
    schedule: &Schedule,
    var: Var,
    lanes: usize,
    machine: &Machine,
) -> bool {
    let is_even = offsets(schedule).all(|offset| offset.stride(var).is_some());
    let aligned = offsets(schedule).all(|offset| is_aligned(offset, var, lanes));
    machine.dice.choose(is_even && !aligned, 4)
}

/// If the loop `var` goes down a column, whose neighbours are those of the next tasks: how many
/// columns fill a sector.
pub(super) fn columns_in_a_sector(schedule: &Schedule, var: Var) -> Option<usize> {
    let &across = schedule.parallel.last()?;
    let columns = accesses(schedule).filter_map(|(offset, bytes)| {
        let (beside, below) = (offset.stride(across)?, offset.stride(var)?);
        let is_far = schedule.space.bounds.distance(&below) * bytes as f64 >= SECTOR as f64;
        ((beside.is(1) || beside.is(-1)) && is_far).then_some(SECTOR / bytes)
    });
    columns.max().filter(|_| schedule.space.typical(across.into()) >= 4.0)
}
