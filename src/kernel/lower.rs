//! Lowers a schedule to a kernel.

use std::iter::repeat;

use kfuse_ir::graph::Body;
use kfuse_ir::op::MapOp;
use rustc_hash::FxHashMap;

use super::names::{Names, identifier};
use super::{Buffer, Count, Expr, Form, Kernel, State, StateKind, Statement, Type, Vectors};
use crate::fuse::{Flow, Inst, Operation, ValueId};
use crate::index::{Index, Space, Var, VarSet};
use crate::schedule::{Item, Loop, Schedule, walk};

/// A loop is unrolled if that makes at most this many items.
const UNROLLED: f64 = 128.0;
/// A value with one use is written in place while its expression has at most this many operations.
const INLINED: usize = 3;

#[derive(Clone, Copy)]
pub(super) struct Vector {
    pub var: Var,
    pub lanes: usize,
    pub partial: bool,
}

pub(super) struct Lowering<'a> {
    pub schedule: &'a Schedule,
    flow: &'a Flow,
    graph: &'a Body,
    pub space: Space,
    pub lane: Var,
    buffers: Vec<Buffer>,
    names: Names,
    /// The enclosing vector loop.
    pub vector: Option<Vector>,
    /// The gathers' variables that are vectors.
    pub varying: VarSet,
    /// Each instance's expression, and the operations in it.
    values: FxHashMap<Inst, (Expr, usize)>,
    states: FxHashMap<Inst, State>,
    /// Each private array's name and lanes.
    pub arrays: FxHashMap<Inst, (String, usize)>,
    checks: bool,
}

pub(crate) fn lower(
    schedule: &Schedule,
    flow: &Flow,
    graph: &Body,
    reads: &[ValueId],
    writes: &[ValueId],
) -> Kernel {
    let mut space = schedule.nest.space.clone();
    let lane = space.var(16);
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
        varying,
        values,
        states,
        arrays,
        checks: false,
    };
    for (&value, written) in reads.iter().zip(repeat(false)).chain(writes.iter().zip(repeat(true)))
    {
        let name = lowering
            .names
            .prefixed(if written { "out" } else { "in" }, flow.name(value, graph).unwrap_or("t"));
        lowering.buffers.push(Buffer { value, name, dtype: flow[value].dtype, written });
    }
    let body = lowering.block(&schedule.body);
    let Lowering { buffers, checks, space, .. } = lowering;
    Kernel {
        buffers,
        checks,
        space,
        share: schedule.share.clone(),
        streams: schedule.streams.clone(),
        lane,
        body,
    }
}

impl Lowering<'_> {
    pub fn buffer(&self, value: ValueId) -> &Buffer {
        self.buffers
            .iter()
            .find(|buffer| buffer.value == value)
            .expect("every buffer is a parameter")
    }

    fn name(&mut self, id: Inst, suffix: &str) -> String {
        let value = self.schedule.nest.insts[id].value;
        let name = identifier(self.flow.name(value, self.graph).unwrap_or("t"));
        let step =
            if self.flow.is_named(value, self.graph) { "" } else { self.flow[value].function() };
        self.names.numbered(&format!("{name}_{step}_{suffix}"))
    }

    fn value(&self, id: Inst) -> Expr {
        self.values[&id].0.clone()
    }

    /// How often each instance is used by the items; a use in an inner loop counts twice.
    fn uses(&self, items: &[Item]) -> FxHashMap<Inst, usize> {
        let mut uses = FxHashMap::default();
        for outer in items {
            let times = if matches!(outer, Item::Loop(_)) { 2 } else { 1 };
            walk(std::slice::from_ref(outer), &mut |item| {
                let operands = match item {
                    Item::Compute(id) => &self.schedule.nest.insts[*id].args[..],
                    Item::Feed { inst, .. } | Item::Store { inst, .. } => {
                        std::slice::from_ref(inst)
                    }
                    _ => &[],
                };
                operands.iter().for_each(|&operand| *uses.entry(operand).or_default() += times);
            });
        }
        uses
    }

    fn block(&mut self, items: &[Item]) -> Vec<Statement> {
        let (uses, mut out) = (self.uses(items), Vec::new());
        for (place, item) in items.iter().enumerate() {
            match item {
                Item::Compute(id) => self.compute(*id, uses.get(id) == Some(&1), &mut out),
                Item::Begin(id) => out.push(self.begin(*id, &items[place..])),
                Item::Feed { into, inst, position } => {
                    out.push(self.feed(*into, self.value(*inst), position))
                }
                Item::End(id) => self.define(*id, Expr::Finish(self.states[id].clone()), &mut out),
                Item::Store { value, inst, offset, stream } => {
                    let to = self.in_memory(*value, offset);
                    out.push(Statement::Store {
                        element: self.value(*inst).spread(to.of.lanes),
                        stream: *stream && !to.partial,
                        to,
                    });
                }
                Item::Prefetch { value, offset } => {
                    out.push(Statement::Prefetch(self.buffer(*value).name.clone(), offset.clone()))
                }
                Item::Loop(inner) if inner.lanes > 1 => {
                    out.push(Statement::Vectors(self.vectors(inner)))
                }
                Item::Loop(inner) => {
                    let (start, end) = (inner.start.clone(), inner.end.clone());
                    let fixed = (end.clone() - &start)
                        .as_dim()
                        .is_some_and(|trips| trips.as_constant().is_some());
                    let flat = !inner.body.iter().any(|item| matches!(item, Item::Loop(_)));
                    let unroll = fixed && flat && inner.trips * inner.body.len() as f64 <= UNROLLED;
                    out.push(Statement::Loop {
                        var: inner.var,
                        start,
                        end,
                        unroll,
                        body: self.block(&inner.body),
                    });
                }
            }
        }
        out
    }

    fn vectors(&mut self, inner: &Loop) -> Vectors {
        let Loop { var, lanes, .. } = *inner;
        let anchor = inner.body.iter().find_map(|item| {
            let Item::Feed { into, position, .. } = item else { return None };
            let kind = self.states.get(into)?.kind;
            let aligned = self.space.substitute(position, var, &inner.start).is_multiple(lanes);
            (kind.reducer.is_ordered(kind.of.dtype) && !aligned).then(|| position.clone())
        });
        let has_tail = anchor.is_some() || !(inner.end.clone() - &inner.start).is_multiple(lanes);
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
            anchor,
        }
    }

    fn define(&mut self, id: Inst, expr: Expr, out: &mut Vec<Statement>) {
        let name = self.name(id, "");
        self.values.insert(id, (Expr::Name(name.clone(), expr.of()), 0));
        out.push(Statement::Let(name, expr));
    }

    fn compute(&mut self, id: Inst, once: bool, out: &mut Vec<Statement>) {
        let inst = &self.schedule.nest.insts[id];
        let arg = |i: usize| self.value(inst.args[i]);
        let expr = match &inst.op {
            Operation::Constant(value) => {
                return drop(self.values.insert(id, (Expr::Constant(*value), 0)));
            }
            Operation::Index(index) => Expr::Index(self.lanes(index)),
            Operation::Load(value, offset) => Expr::Load(self.in_memory(*value, offset)),
            Operation::Fetch(position) => Expr::Load(self.in_array(inst.args[0], position)),
            Operation::Map(op) => {
                Expr::map(*op, inst.dtype, (0..inst.args.len()).map(arg).collect())
            }
            Operation::Choose(index) => Expr::map(
                MapOp::Where,
                inst.dtype,
                vec![Expr::Negative(self.lanes(index)), arg(0), arg(1)],
            ),
            Operation::First => arg(0),
            Operation::Check(var) => {
                let index = arg(0);
                self.varying =
                    if index.of().lanes > 1 { self.varying | *var } else { self.varying - *var };
                self.checks = true;
                return out.push(Statement::Check { var: *var, index, site: inst.value });
            }
            Operation::Scan(_, var) => {
                let state = self.states[&id].clone();
                let element = arg(0).spread(state.kind.of.lanes);
                Expr::Scan(state, Box::new(element), (*var).into())
            }
            Operation::Reduce { .. } | Operation::Fill { .. } => unreachable!("passes feed these"),
        };
        let size = 1 + inst
            .args
            .iter()
            .filter_map(|arg| self.values.get(arg))
            .map(|value| value.1)
            .sum::<usize>();
        if once
            && size <= INLINED
            && matches!(inst.op, Operation::Map(_))
            && !self.flow.is_named(inst.value, self.graph)
        {
            self.values.insert(id, (expr, size));
        } else {
            self.define(id, expr, out);
        }
    }

    /// Declares a reduction, scan or array that the items after it feed.
    fn begin(&mut self, id: Inst, after: &[Item]) -> Statement {
        let inst = &self.schedule.nest.insts[id];
        let across = self
            .vector
            .filter(|vector| self.schedule.free[id].contains(vector.var))
            .map_or(1, |vector| vector.lanes);
        let (reducer, form, count) = match &inst.op {
            Operation::Fill { length, combine, .. } => {
                let name = self.name(id, "row");
                self.arrays.insert(id, (name.clone(), across));
                return Statement::Array {
                    name,
                    dtype: inst.dtype,
                    length: length * across,
                    initial: combine.map(|reducer| reducer.identity(inst.dtype)),
                };
            }
            Operation::Reduce { reducer, pairs, count, .. } => {
                (*reducer, if *pairs { Form::Pairs } else { Form::Reduce }, count)
            }
            Operation::Scan(reducer, var) => {
                (*reducer, Form::Scan, self.schedule.nest.space.extent(*var))
            }
            _ => unreachable!("nothing else has a beginning"),
        };
        let mut along = 1;
        // A scan may be computed again in a later pass, with other lanes.
        let first_loop = after
            .iter()
            .position(|item| matches!(item, Item::Loop(_)))
            .filter(|_| form == Form::Scan);
        walk(&after[..first_loop.map_or(after.len(), |place| place + 1)], &mut |item| {
            let feeds = |item: &Item| matches!(item, Item::Feed { into: fed, .. } | Item::Compute(fed) if *fed == id);
            match item {
                Item::Loop(inner) if inner.body.iter().any(feeds) => along = along.max(inner.lanes),
                _ => {}
            }
        });
        let of =
            Type { dtype: self.schedule.nest.insts[inst.args[0]].dtype, lanes: along.max(across) };
        let kind = StateKind {
            reducer,
            form,
            of,
            along: along > 1,
            most: self.space.bounds.most(count) as usize,
        };
        let state = State { name: self.name(id, "state"), kind };
        self.states.insert(id, state.clone());
        Statement::Begin(state)
    }

    fn feed(&self, into: Inst, element: Expr, position: &Index) -> Statement {
        let inst = &self.schedule.nest.insts[into];
        if let Operation::Fill { combine, .. } = inst.op {
            let to = self.in_array(into, position);
            let element = match combine {
                Some(reducer) => {
                    Expr::map(reducer.combine(), inst.dtype, vec![Expr::Load(to.clone()), element])
                }
                None => element,
            };
            return Statement::Store { element: element.spread(to.of.lanes), to, stream: false };
        }
        let state = self.states[&into].clone();
        let count = match self.vector {
            _ if !state.kind.along => Count::All,
            None => Count::First,
            Some(vector) if vector.partial => Count::Tail,
            Some(_) => Count::All,
        };
        Statement::Feed {
            element: element.spread(state.kind.of.lanes),
            state,
            position: position.clone(),
            count,
        }
    }
}
