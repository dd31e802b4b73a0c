//! Lowers a schedule to a kernel.

use std::iter::repeat;

use kfuse_ir::DType;
use kfuse_ir::graph::Body;

use rustc_hash::FxHashMap;

use super::names::{Names, identifier};
use super::state::Array;
use super::turn::Turned;
use super::verbatim::verbatim_buffers;
use super::{Buffer, Counters, Expr, Kernel, Memory, State, Statement, Type, Vectors};
use crate::fuse::{Flow, Inst, Operation, ValueId};
use crate::index::{Space, Var, VarSet};
use crate::schedule::{Item, Loop, Schedule, Sweep};

/// A loop is unrolled if that makes at most this many items. A GPU allows more, as only unrolling
/// keeps the 64 lanes of a sum in registers there. Longer unrolled loops can crash Intel's compiler.
const UNROLLED: f64 = 128.0;

#[derive(Clone, Copy)]
pub(super) struct Vector {
    pub var: Var,
    pub lanes: usize,
    pub partial: bool,
}

pub(super) struct Lowering<'a> {
    pub schedule: &'a Schedule,
    pub flow: &'a Flow,
    pub graph: &'a Body,
    pub space: Space,
    pub lane: Var,
    buffers: Vec<Buffer>,
    pub names: Names,
    /// The enclosing vector loop.
    pub vector: Option<Vector>,
    /// The innermost enclosing loop that is no vector loop.
    pub plain_loop: Option<&'a Loop>,
    pub turned: Vec<Turned>,
    pub turned_bytes: usize,
    /// The gathers' variables that are in scope, and those that are vectors.
    pub gathered: VarSet,
    pub varying: VarSet,
    /// Each instance's expression, and the operations in it.
    pub values: FxHashMap<Inst, (Expr, usize)>,
    /// The 16-bit floats as they were in `f32`, before rounding.
    pub wide_values: FxHashMap<Inst, Expr>,
    pub states: FxHashMap<Inst, State>,
    pub arrays: FxHashMap<Inst, Array>,
    pub index: DType,
    pub counters: Option<Counters>,
    /// The enclosing sweep.
    pub sweep: Option<&'a Sweep>,
    pub locals: Vec<(String, DType, usize)>,
    pub swaps: Vec<Type>,
    pub private_bytes: usize,
    pub checks: bool,
}

pub(crate) fn lower(
    schedule: &Schedule,
    flow: &Flow,
    graph: &Body,
    reads: &[ValueId],
    writes: &[ValueId],
    index: DType,
) -> Kernel {
    let mut space = schedule.nest.space.clone();
    let lane = space.var(16);
    let counters = schedule.crew().map(|crew| Counters::new(&mut space, crew));
    let (names, varying, values, states, arrays) = Default::default();
    let mut lowering = Lowering {
        schedule,
        flow,
        graph,
        space,
        lane,
        buffers: Vec::new(),
        names,
        vector: None,
        plain_loop: None,
        turned: Vec::new(),
        turned_bytes: 0,
        gathered: VarSet::default(),
        varying,
        values,
        wide_values: FxHashMap::default(),
        states,
        arrays,
        checks: false,
        index,
        counters,
        sweep: None,
        locals: Vec::new(),
        swaps: Vec::new(),
        private_bytes: 0,
    };
    let verbatim = verbatim_buffers(&schedule.nest);
    for (&value, written) in reads.iter().zip(repeat(false)).chain(writes.iter().zip(repeat(true)))
    {
        let name = lowering
            .names
            .prefixed(if written { "out" } else { "in" }, flow.name(value, graph).unwrap_or("t"));
        let dtype = flow[value].dtype;
        let verbatim = matches!(dtype, DType::F16 | DType::BF16) && verbatim.contains(&value);
        lowering.buffers.push(Buffer { value, name, dtype, written, verbatim });
    }
    let body = if counters.is_some() { lowering.task() } else { lowering.block(&schedule.body) };
    let Lowering { buffers, checks, space, locals, swaps, private_bytes, names, .. } = lowering;
    Kernel {
        buffers,
        checks,
        space,
        sharing: schedule.sharing.clone(),
        counters,
        index,
        locals,
        swaps,
        private_bytes,
        streams: schedule.streams.clone(),
        lane,
        names,
        body,
    }
}

/// Whether a loop is innermost and has a fixed length, and makes at most that many items unrolled.
fn is_unrolled(inner: &Loop, most: f64) -> bool {
    let length = inner.end.clone() - &inner.start;
    length.as_dim().is_some_and(|length| length.as_constant().is_some())
        && !inner.body.iter().any(|item| matches!(item, Item::Loop(_)))
        && inner.trips / inner.lanes as f64 * inner.body.len() as f64 <= most
        && (inner.lanes == 1 || inner.trips <= 4.0 * inner.lanes as f64)
}

impl<'a> Lowering<'a> {
    pub fn buffer(&self, value: ValueId) -> &Buffer {
        self.buffers
            .iter()
            .find(|buffer| buffer.value == value)
            .expect("every buffer is a parameter")
    }

    pub fn name(&mut self, id: Inst, suffix: &str) -> String {
        let value = self.schedule.nest.insts[id].value;
        let name = identifier(self.flow.name(value, self.graph).unwrap_or("t"));
        let step =
            if self.flow.is_named(value, self.graph) { "" } else { self.flow[value].function() };
        self.names.numbered(&format!("{name}_{step}_{suffix}"))
    }

    pub fn block(&mut self, items: &'a [Item]) -> Vec<Statement> {
        let (uses, turned, mut out) = (self.uses(items), self.turned.len(), Vec::new());
        let gathered = self.gathered;
        let loops = |items: &'a [Item]| {
            items
                .iter()
                .map_while(|item| if let Item::Loop(inner) = item { Some(inner) } else { None })
        };
        let passes = items
            .iter()
            .filter(|item| matches!(item, Item::Loop(inner) if inner.range.0.is(0)))
            .count();
        let mut rest = items.iter().enumerate();
        while let Some((place, item)) = rest.next() {
            if let Item::Loop(first) = item {
                let pieces: Vec<&Loop> = [first]
                    .into_iter()
                    .chain(loops(&items[place + 1..]).take_while(|piece| !piece.range.0.is(0)))
                    .collect();
                if let Some(statements) = self.shared_loop(&pieces, passes == 1) {
                    out.extend(statements);
                    rest.by_ref().take(pieces.len() - 1).for_each(drop);
                    continue;
                }
            }
            match item {
                Item::Compute(id) => self.compute(*id, uses.get(id) == Some(&1), &mut out),
                Item::Begin(id) => out.extend(self.begin(*id, &items[place..])),
                Item::Feed { into, inst, position }
                    if let Operation::Tile { tile, .. } = &self.schedule.nest.insts[*into].op =>
                {
                    out.push(self.multiply(*into, tile, *inst, position))
                }
                Item::Feed { into, inst, position } => {
                    out.push(self.feed(*into, self.value(*inst), position))
                }
                Item::End(id) => self.define(*id, Expr::Finish(self.states[id].clone()), &mut out),
                Item::Store { value, inst, offset, stream } => {
                    let to = self.in_memory(*value, offset);
                    let element = if to.memory == Memory::Global {
                        self.unrounded(*inst)
                    } else {
                        self.value(*inst)
                    };
                    out.extend(self.guarded(Statement::Store {
                        element: element.spread(to.of.lanes),
                        stream: *stream && !to.partial,
                        to,
                    }));
                }
                Item::Prefetch { value, offset } => {
                    out.push(Statement::Prefetch(self.buffer(*value).name.clone(), offset.clone()))
                }
                Item::Loop(inner) if inner.lanes > 1 => {
                    out.push(Statement::Vectors(self.vectors(inner)))
                }
                Item::Loop(inner) => {
                    let after = self.turn_rows(inner, &mut out);
                    out.push(self.scalars(inner));
                    out.extend(after);
                }
            }
        }
        self.turned.truncate(turned);
        self.gathered = gathered;
        out
    }

    fn scalars(&mut self, inner: &'a Loop) -> Statement {
        let in_registers = self.counters.is_some() && inner.trips <= 64.0;
        let once = self.counters.is_none() && self.vector.is_some_and(|vector| vector.partial);
        let unroll =
            !once && is_unrolled(inner, if in_registers { 8.0 * UNROLLED } else { UNROLLED });
        let outer = self.plain_loop.replace(inner);
        let body = self.block(&inner.body);
        self.plain_loop = outer;
        let (start, end) = (inner.start.clone(), inner.end.clone());
        Statement::Loop { var: inner.var, start, end, unroll, body }
    }

    fn vectors(&mut self, inner: &'a Loop) -> Vectors {
        let Loop { var, lanes, .. } = *inner;
        let has_tail = !(inner.end.clone() - &inner.start).is_multiple(lanes);
        let mut body = |partial| {
            self.vector = Some(Vector { var, lanes, partial });
            self.block(&inner.body)
        };
        let (whole, partial) = (body(false), has_tail.then(|| body(true)));
        self.vector = None;
        Vectors {
            var,
            start: inner.start.clone(),
            end: inner.end.clone(),
            lanes,
            whole,
            partial,
            unroll: is_unrolled(inner, UNROLLED),
        }
    }
}
