//! Turns a region into loops: which are shared among work-items, which are vectors, and what is
//! kept in private arrays. Goes by plain facts about the device, and knows nothing about OpenCL.

mod blocks;
mod check;
mod crew;
mod factors;
mod free;
mod merge;
mod pieces;
mod prefetch;
mod product;
mod rows;
mod share;
mod sides;
mod tile;
mod traffic;
mod tree;
mod vector;

use kfuse_ir::{Dim, Result};

pub(crate) use crew::{Crew, Layout, Sweep};
use free::Free;

use crate::fuse::{Flow, Inst, Nest, ValueId};
use crate::index::{Index, Var};
use crate::machine::Machine;

/// The most elements in a row that is transposed as a whole.
const TURNED_ROW: usize = 256;

pub(crate) struct Schedule {
    pub nest: Nest,
    pub body: Vec<Item>,
    /// The loop variables that each instance depends on.
    pub free: Free,
    pub sharing: Sharing,
    /// Stores marked `stream` pass the cache when this is at least 0.
    pub streams: Option<Dim>,
    /// Whether short rows that run across the lanes are transposed as a whole.
    pub turns_rows: bool,
}

/// How the work is divided.
#[derive(Clone)]
pub(crate) enum Sharing {
    Ranges(Share),
    Teams(Crew),
}

impl Schedule {
    pub fn crew(&self) -> Option<&Crew> {
        if let Sharing::Teams(crew) = &self.sharing { Some(crew) } else { None }
    }
}

/// Each work-item takes the points `first..last` of the shared loops, in row-major order.
#[derive(Clone)]
pub(crate) struct Share {
    pub first: Var,
    pub last: Var,
    pub points: Dim,
    /// Shares begin at multiples of this.
    pub grain: usize,
}

#[derive(Clone)]
pub(crate) enum Item {
    Compute(Inst),
    /// Sets up a reduction, a scan or an array.
    Begin(Inst),
    /// Gives an element to a reduction or an array.
    Feed {
        into: Inst,
        inst: Inst,
        position: Index,
    },
    /// A reduction has all its elements.
    End(Inst),
    Store {
        value: ValueId,
        inst: Inst,
        offset: Index,
        stream: bool,
    },
    /// A hint, whose offset may lie outside the buffer.
    Prefetch {
        value: ValueId,
        offset: Index,
    },
    Loop(Loop),
}

#[derive(Clone)]
pub(crate) struct Loop {
    pub var: Var,
    pub start: Index,
    pub end: Index,
    /// The part of the variable's extent that it is for. The pieces of a loop follow one another.
    pub range: (Dim, Dim),
    /// How many iterations run as one vector. Loops inside a vector loop have 1.
    pub lanes: usize,
    /// The typical number of iterations.
    pub trips: f64,
    pub body: Vec<Item>,
}

impl Loop {
    /// Whether this loop walks a short row at `offset`, with another row for each value of `across`.
    /// Gives the distance between the rows, and their greatest length.
    pub fn turnable(&self, offset: &Index, across: Var, nest: &Nest) -> Option<(Dim, usize)> {
        let stride = offset.stride(across).filter(|stride| !stride.is(0) && !stride.is(1))?;
        let whole = nest.space.bounds.most(&(&self.range.1 - &self.range.0)) as usize;
        let most = nest.sides.get(&self.var).map_or(whole, |&side| side.min(whole));
        (offset.stride(self.var)?.is(1) && (4..=TURNED_ROW).contains(&most))
            .then_some((stride, most))
    }
}

pub(crate) fn schedule(flow: &Flow, mut nest: Nest, machine: &Machine) -> Result<Schedule> {
    merge::merge_loops(&mut nest);
    blocks::expand_partials(&mut nest);
    product::tile_products(&mut nest, flow, machine);
    tile::tile_transposes(&mut nest, machine);
    let sharing = match machine.group {
        None => Sharing::Ranges(share::share_out(&mut nest, machine)),
        Some(limit) => Sharing::Teams(crew::organise(&mut nest, flow, machine, limit)),
    };
    let (body, free) = tree::build(&mut nest, &sharing, machine);
    let turns_rows = machine.group.is_none() && machine.dice.choose(true, 4);
    let mut schedule = Schedule { nest, body, free, sharing, streams: None, turns_rows };
    if machine.group.is_none() {
        vector::vectorise(&mut schedule, machine);
        traffic::stream_stores(&mut schedule, flow, machine);
        prefetch::prefetch(&mut schedule, flow, machine);
    }
    check::check(&schedule)?;
    Ok(schedule)
}

/// Calls `visit` with every item at every depth, outer ones first.
pub(crate) fn walk<'a>(items: &'a [Item], visit: &mut impl FnMut(&'a Item)) {
    for item in items {
        visit(item);
        if let Item::Loop(inner) = item {
            walk(&inner.body, visit);
        }
    }
}

fn loops_mut(items: &mut [Item]) -> impl Iterator<Item = &mut Loop> {
    items
        .iter_mut()
        .filter_map(|item| if let Item::Loop(inner) = item { Some(inner) } else { None })
}
