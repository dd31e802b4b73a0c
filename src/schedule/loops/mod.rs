//! Decides whether one kernel runs a loop, and how its tasks divide the state.
//!
//! Axes along which the body never mixes elements are the loop's *batch*. A task takes one position on
//! them, or a vector of positions, through all the trips. A loop without a batch is a single task.

#![allow(
    clippy::wildcard_enum_match_arm,
    reason = "an operation that is not named is taken to be awkward"
)]

mod axes;
mod cost;

use kfuse_ir::graph::{Body, Node};
use kfuse_ir::loops::Loop;
use kfuse_ir::op::Op;
use kfuse_ir::phases::Stride;
use kfuse_ir::{DType, Dim};

pub(crate) use axes::Axes;
pub(crate) use cost::{effort, most};

use crate::index::Bounds;
use crate::machine::Machine;

/// These keep a kernel's build short, and its index variables few.
const MOST_NODES: usize = 2000;
const MOST_INDICES: usize = 32;
/// A body of up to so many nodes waits for its own results, unless a task has other vectors to work on.
const SHORT_BODY: usize = 64;

pub(crate) struct LoopPlan {
    pub axes: Axes,
    /// The length of each axis of the batch.
    pub batch: Vec<Dim>,
    /// How many positions on its last axis a vector holds.
    pub lanes: usize,
    /// How many vectors a task takes through the trips together.
    pub vectors: usize,
    /// The bytes in a vector along another axis, if the batch leaves the lanes free.
    pub vector_bytes: usize,
    /// The size of a work-group, unless each work-item takes a range of tasks.
    pub work_group: Option<usize>,
}

/// What the host launches again and again, unless one kernel with so many buffers is to run the loop.
pub(crate) fn host_stride(
    inner: &Loop,
    bounds: &Bounds,
    machine: &Machine,
    buffers: usize,
) -> Option<Stride> {
    let is_endless = |node: &Node| matches!(&node.op, Op::Loop(inner, _) if inner.range.is_none());
    if !fits_a_kernel(inner, buffers)
        || (!machine.stops_kernels() && inner.any(&is_endless))
        || !machine.dice.choose(machine.fuse && cost::suits_a_kernel(inner, bounds, machine), 4)
    {
        return Some(Stride::Trip);
    }
    (inner.range.is_none() && !machine.stops_kernels()).then_some(Stride::Burst)
}

/// Whether a kernel with so many buffers can run it.
pub(crate) fn fits_a_kernel(inner: &Loop, buffers: usize) -> bool {
    let (mut bodies, mut nodes, mut indices) = (vec![Body::of(&inner.body)], 0, 0);
    // An error names the length that an index was out of, so that must be the same in each trip.
    let is_steady = |length: &Dim| {
        let mut is_steady = true;
        length.for_each_size(&mut |size| {
            is_steady &= !inner.has_index(size) && inner.body.sizes().iter().any(|own| own == size)
        });
        is_steady
    };
    while let Some(body) = bodies.pop() {
        nodes += body.nodes.len();
        for node in body.nodes.values() {
            let lengths = match &node.op {
                Op::Sort(_) | Op::Search(_) | Op::Segments(..) | Op::Nonzero => return false,
                Op::Gather(_, axis) | Op::Scatter(_, axis) => {
                    vec![&body.nodes[node.args[0]].shape[*axis]]
                }
                Op::Update(places) => node
                    .shape
                    .iter()
                    .zip(places)
                    .filter(|pair| pair.1.is_computed)
                    .map(|pair| pair.0)
                    .collect(),
                _ => Vec::new(),
            };
            indices += lengths.len();
            if !lengths.into_iter().all(is_steady) || !body.found.is_empty() {
                return false;
            }
        }
        bodies.extend(body.loops().map(|(_, inner)| Body::of(&inner.body)));
    }
    nodes <= MOST_NODES
        && indices <= MOST_INDICES
        && inner.body.inputs().len() + inner.carried() <= buffers
}

impl LoopPlan {
    pub fn new(inner: &Loop, bounds: &Bounds, machine: &Machine) -> LoopPlan {
        let (classes, body) = (axes::Classes::of(inner), Body::of(&inner.body));
        let has_vectors = machine.needs_long_runs();
        let alone = cost::elements(inner, &classes.batch(&[]), bounds);
        // Each task repeats what lacks one of the batch's axes.
        let mut chosen = Vec::new();
        for (class, length) in classes.independent() {
            chosen.push((class, length));
            let tasks = bounds.elements(chosen.iter().map(|axis| &axis.1));
            let each = cost::elements(inner, &classes.batch(&chosen), bounds);
            let pays = (each.all - each.scalars) * tasks <= 2.0 * alone.all;
            if !machine.dice.choose(pays, 8) {
                chosen.pop();
            }
        }
        let is_wide = body.any(&|node| node.dtype == DType::F64);
        let lanes = (machine.lanes / if is_wide { 2 } else { 1 }).max(2);
        let length = |axis: &(usize, Dim)| bounds.typical(&axis.1);
        if chosen.last().is_some_and(|last| length(last) < lanes as f64) {
            chosen.sort_by(|a, b| length(a).total_cmp(&length(b)));
        }
        let axes = classes.batch(&chosen);
        let (last, each) =
            (chosen.last().map_or(0.0, length), cost::elements(inner, &axes, bounds));
        let across = last >= 3.0 && 2.0 * each.in_long_rows <= each.all;
        let lanes =
            if has_vectors && last > 0.0 && machine.dice.choose(across, 4) { lanes } else { 1 };
        let is_short = body.nodes.len() <= SHORT_BODY && body.loops().next().is_none();
        let jams = is_short && last >= (8 * lanes) as f64 && each.all <= 2.0 * SHORT_BODY as f64;
        LoopPlan {
            axes,
            batch: chosen.into_iter().map(|axis| axis.1).collect(),
            lanes,
            vectors: if lanes > 1 {
                machine.dice.pick(if jams { 4 } else { 1 }, &[1, 1, 2])
            } else {
                1
            },
            vector_bytes: if has_vectors && lanes == 1 { 4 * machine.lanes } else { 0 },
            work_group: (!has_vectors).then(|| machine.work_group.div_ceil(2)),
        }
    }

    /// How many tasks there are along each axis of the batch.
    pub fn grid(&self) -> Vec<Dim> {
        let mut grid = self.batch.clone();
        grid.last_mut()
            .into_iter()
            .for_each(|last| *last = last.ceil_div((self.lanes * self.vectors) as i64));
        grid
    }

    /// The schedule in words.
    pub fn describe(&self) -> Vec<String> {
        let tasks = match (&self.batch[..], self.work_group) {
            ([], _) => "one work-item makes all the trips".to_owned(),
            (batch, None) => {
                format!("work-items share {batch:?}, and take each through all the trips")
            }
            (batch, Some(_)) => {
                format!("a work-item takes each of {batch:?} through all the trips")
            }
        };
        let vectors = (self.lanes > 1).then(|| format!("vectors of {} across rows", self.lanes));
        let together = (self.vectors > 1).then(|| format!("{} vectors at a time", self.vectors));
        [tasks].into_iter().chain(vectors).chain(together).collect()
    }
}
