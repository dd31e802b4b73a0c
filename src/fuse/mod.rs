//! Rewrites a graph exactly and cuts it into regions, one for each kernel. Knows nothing about
//! OpenCL.

mod access;
mod check;
mod cost;
mod draft;
mod edit;
mod flow;
mod gathers;
mod host;
mod nest;
mod objection;
mod order;
mod planner;
mod product;
mod rewrite;
mod seal;
mod split;

use std::rc::Rc;

use kfuse_ir::{Graph, Result};

pub(crate) use cost::op_cost;
pub(crate) use flow::{Flow, Step, ValueId};
pub(crate) use nest::{Blocking, Chains, Inst, Instance, Nest, Operation, Partial, Store, Tile};
pub(crate) use product::Packs;

use crate::index::Bounds;
use crate::machine::Machine;

/// A graph as regions in the order that they run.
pub(crate) struct Fusion {
    pub flow: Flow,
    pub regions: Vec<Nest>,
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
    /// It holds the partial results of a reduction that is shared among cores.
    Partial,
    /// It is an output, so it is in memory anyway.
    Output,
    /// A matrix product has a kernel to itself and its elementwise end, so that it runs in tiles.
    Product,
    KernelSize,
    Arguments,
    PrivateMemory,
    Indexing,
    /// Fusion is off, or the plan is random.
    Asked,
}

pub(crate) fn fuse(
    graph: &Graph,
    bounds: &Rc<Bounds>,
    machine: &Machine,
    packs: &Packs,
) -> Result<Fusion> {
    let flow = rewrite::rewrite(graph, bounds, machine, packs);
    let (regions, cuts) = planner::plan(&flow, bounds, machine)?;
    let fusion = Fusion { flow, regions, cuts };
    check::check(&fusion, machine)?;
    Ok(fusion)
}
