//! Rewrites a graph exactly, and cuts the flow into regions, one for each kernel.

#![warn(clippy::wildcard_enum_match_arm)]

mod apart;
mod builder;
mod cost;
mod cut;
mod graft;
mod join;
mod owner;
mod planner;
mod rewrite;
mod verify;

use std::sync::Arc;

use kfuse_ir::{Graph, Result};

pub(crate) use rewrite::Packs;

use crate::flow::{Flow, ValueId};
use crate::index::Bounds;
use crate::machine::Machine;
use crate::region::Region;
use crate::stage::{VERIFIES_EVERY_PASS, blame};

/// A graph as regions in the order that they run.
pub(crate) struct Fusion {
    pub flow: Flow,
    pub regions: Vec<Region>,
    pub cuts: Vec<Cut>,
}

/// A value that one region stores for others to read.
#[derive(Clone, Debug)]
pub(crate) struct Cut {
    pub value: ValueId,
    pub reason: Reason,
}

/// Why a value is read from memory, and not computed where it is used.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Reason {
    /// Each element would be computed about this many times.
    Recomputation(f64),
    /// The kernel would have work for too few cores.
    Parallelism,
    /// Its loops would have to nest against the layout of the data, or against another reduction.
    LoopOrder,
    /// It is computed in the order that its operands lie in, or stored in the order of its users.
    Layout,
    /// It is a copy of an operand of a matrix product, in the order that the product reads it.
    Packing,
    /// It holds the partial results of a reduction that is shared among cores.
    Partial,
    /// It is an output, so it is in memory anyway.
    Output,
    /// A matrix product runs in tiles, which its user's loops do not suit.
    Product,
    /// It is the result of a scatter or a routine, or a reduction that a scatter uses.
    Irregular,
    KernelSize,
    Arguments,
    PrivateMemory,
    Indexing,
    /// Fusion is off, or the plan is random.
    Asked,
}

/// `replaced` has the positions of the inputs that an output may be written over.
pub(crate) fn fuse(
    graph: &Graph,
    bounds: &Arc<Bounds>,
    machine: &Machine,
    packs: &Packs,
    replaced: &[usize],
) -> Result<Fusion> {
    let flow = rewrite::rewrite(graph, bounds, machine, packs, replaced);
    if VERIFIES_EVERY_PASS {
        flow.verify().map_err(blame("flow"))?;
    }
    let (regions, cuts) = planner::plan(&flow, bounds, machine)?;
    let mut fusion = Fusion { flow, regions, cuts };
    if machine.fuse {
        fusion.join_through_rows(machine);
    }
    fusion.verify(machine).map_err(blame("regions"))?;
    Ok(fusion)
}

#[cfg(test)]
pub(crate) mod tests;
