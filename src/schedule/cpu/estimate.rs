//! Estimates the instructions that items take, as scalars or as vectors.

use kfuse_ir::Dim;
use kfuse_ir::op::MapOp;

use crate::flow::Flow;
use crate::index::{Index, Var};
use crate::machine::{LINE, SHUFFLED_STRIDE, op_cost};
use crate::region::Inst;
use crate::schedule::{Free, Item, Loop, Operation, Schedule, Span, Spans};

/// A vector's share of transposing a span, and what any span costs.
const TRANSPOSE: f64 = 3.0;
const SPAN: f64 = 8.0;
/// Lanes this many elements apart lie in different pages.
const FAR: f64 = 1024.0;
/// What a line from memory costs, and how many bytes stay in a near cache.
const MISS: f64 = 12.0;
const CACHED_BYTES: f64 = (1 << 20) as f64;

pub(super) struct Estimate<'a> {
    pub flow: &'a Flow,
    pub schedule: &'a Schedule,
    pub free: &'a Free,
}

#[derive(Clone, Copy)]
pub(super) struct Vector {
    pub var: Var,
    pub lanes: usize,
    /// Whether only some lanes are real, so that each has an access of its own.
    pub partial: bool,
}

impl Estimate<'_> {
    /// The cost of items in a vector loop, within the blocks that have the `open` spans.
    pub fn block<'a>(&self, items: &'a [Item], vector: Vector, open: &mut Vec<Span<'a>>) -> f64 {
        let Estimate { flow, schedule, free } = *self;
        let outer = open.len();
        if !vector.partial {
            let is_served = |item: &Item| open.iter().any(|span| span.serves(item));
            open.extend(Spans { flow, schedule, free, across: vector.var }.of(items, &is_served));
        }
        let mut cost: f64 = open[outer..]
            .iter()
            .map(|span| {
                SPAN + TRANSPOSE
                    * span.typical
                    * span.stride.as_ref().map_or(1.5, |stride| self.scatter(stride))
                    + self.short_runs(span) * vector.lanes as f64
            })
            .sum();
        for item in items {
            cost += match item.as_loop() {
                Some(inner) => inner.trips * (1.0 + self.block(&inner.body, vector, open)),
                None if open.iter().any(|span| span.serves(item)) => 1.0,
                None => self.item(item, Some(vector)),
            };
        }
        open.truncate(outer);
        cost
    }

    /// What each lane of a span pays for a run that is too short to be fetched well, unless the runs
    /// of its neighbours follow.
    fn short_runs(&self, span: &Span) -> f64 {
        let (bounds, value) = (&self.schedule.space.bounds, &self.flow[span.value]);
        let is_far =
            span.stride.as_ref().is_some_and(|stride| bounds.distance(stride) > 4.0 * span.typical);
        let is_short = span.typical * (value.dtype.bytes() as f64) < LINE as f64;
        if is_far && is_short && bounds.typical(&value.bytes()) > CACHED_BYTES {
            MISS / 2.0
        } else {
            0.0
        }
    }

    /// What an iteration of an innermost loop pays for the lines that it fetches and uses little of. In a
    /// long one, they are gone when another pass wants the rest.
    pub fn waste(&self, inner: &Loop, lanes: usize) -> f64 {
        let accesses = inner.body.iter().filter_map(|item| item.access(self.schedule));
        let lines = accesses.filter_map(|(value, offset)| {
            let bytes = self.flow[value].dtype.bytes() as f64;
            let apart = self.schedule.space.bounds.distance(&offset.stride(inner.var)?) * bytes;
            let unused = (apart.min(LINE as f64) - bytes).max(0.0) * lanes as f64;
            (inner.is_innermost() && apart * inner.trips > CACHED_BYTES)
                .then_some(unused / LINE as f64)
        });
        MISS * lines.sum::<f64>()
    }

    /// How much more an access costs for the distance between its lanes. Each is a run for the
    /// hardware to follow, and those that are whole pages apart share their sets in the cache.
    fn scatter(&self, stride: &Dim) -> f64 {
        if self.schedule.space.bounds.distance(stride) >= FAR { 1.5 } else { 1.0 }
    }

    /// The cost of an item, without any that are inside it.
    pub fn item(&self, item: &Item, vector: Option<Vector>) -> f64 {
        let width = vector.map_or(1.0, |vector| vector.lanes as f64);
        let access = |index: &Index, checks: &[Inst], loads: bool| {
            let Some(Vector { var, partial, .. }) = vector else { return 1.0 };
            let gathers = checks.iter().any(|&check| self.free[check].contains(var));
            let Some(stride) = index.stride(var).filter(|_| !gathers) else {
                let is_mostly_whole =
                    loads && !gathers && !partial && (index.creeps(var) || index.lingers(var));
                return if is_mostly_whole { 4.0 } else { 5.0 * width };
            };
            match stride.as_constant() {
                Some(0) => 1.0,
                Some(1) if partial && loads => 2.0,
                Some(1) if partial => width / 2.0,
                Some(1) => 1.0,
                Some(stride) if loads && !partial && stride.abs() <= SHUFFLED_STRIDE => {
                    (1.5 * stride.abs() as f64).min(1.25 * width)
                }
                _ => 2.0 * width * self.scatter(&stride).powi(2),
            }
        };
        match item {
            // An element is loaded, combined and stored, and lanes that may meet go one by one.
            Item::Store { offset, .. } if self.schedule.scatter.is_some() => {
                let place = self.schedule.insts[self.schedule.stores[0].inst].args[1];
                match vector.is_some_and(|vector| self.schedule.collides(vector.var)) {
                    true => 3.0 * width,
                    false => 3.0 * access(offset, &[place], false),
                }
            }
            Item::Store { offset, .. } => access(offset, &[], false),
            Item::Feed { into, position, .. }
                if matches!(self.schedule.insts[*into].op, Operation::Fill { .. }) =>
            {
                access(position, &[], false)
            }
            Item::Feed { .. } => 2.0,
            Item::Begin(_) | Item::End(_) | Item::Prefetch { .. } | Item::Loop(_) => 1.0,
            Item::Compute(id) => {
                let inst = &self.schedule.insts[*id];
                match &inst.op {
                    Operation::Load(_, index) => access(index, &inst.args, true),
                    Operation::Fetch(index) => access(index, &inst.args[1..], true),
                    Operation::Map(MapOp::IntDiv | MapOp::IntRem | MapOp::Fmod)
                        if inst.dtype.is_integer() =>
                    {
                        let divisor = &self.schedule.insts[inst.args[1]].op;
                        let each =
                            if matches!(divisor, Operation::Constant(_)) { 6.0 } else { 15.0 };
                        // Only those of 64 bits go one lane at a time.
                        each * if inst.dtype.bytes() == 8 { width } else { width.min(2.0) }
                    }
                    Operation::Map(op) => op_cost(*op, inst.dtype),
                    Operation::Scan(_, along)
                        if vector.is_some_and(|vector| vector.var == *along) =>
                    {
                        10.0
                    }
                    Operation::Scan(..) => 5.0,
                    Operation::Search(..) => 100.0 + 30.0 * width,
                    Operation::Constant(_)
                    | Operation::Index(_)
                    | Operation::Choose(_)
                    | Operation::Check(_)
                    | Operation::Gathered
                    | Operation::Factors
                    | Operation::Extra(_) => 1.0,
                    Operation::Reduce { .. } | Operation::Chain { .. } | Operation::Fill { .. } => {
                        unreachable!("loops feed these")
                    }
                }
            }
        }
    }
}
