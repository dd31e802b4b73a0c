//! Lowers loads and stores, by how an index moves across the lanes of a vector.

use kfuse_ir::Dim;
use kfuse_ir::op::{Combine, MapOp};

use super::Lowering;
use crate::flow::ValueId;
use crate::index::{Index, Space, Var, VarSet};
use crate::kernel::{Access, Expr, Lanes, Pattern, Statement, Type, Variable};
use crate::machine::{LINE, SHUFFLED_STRIDE};
use crate::region::Inst;
use crate::schedule::{Gathered, StoreMode};

/// What is known of the memory around a vector.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Room {
    Unknown,
    /// If its lanes lie side by side, they begin at a multiple of its size.
    Aligned,
    /// If its lanes lie side by side, the spare ones have a place too.
    Padded,
}

/// Where the lanes lie at these offsets.
pub(super) fn pattern(offsets: Lanes, lane: Var, room: Room, partial: bool) -> Pattern {
    let stride = offsets.index.stride(lane).filter(|_| VarSet::from(lane).covers(offsets.varying));
    let Some(stride) = stride else { return Pattern::Scattered { offsets, partial } };
    let (first, aligned) = (offsets.index - Index::from(lane) * &stride, room == Room::Aligned);
    match stride.is(1) && (!partial || room == Room::Padded) {
        _ if offsets.lanes == 1 => Pattern::Element(first),
        true if aligned => Pattern::Aligned(first),
        true => Pattern::Contiguous(first),
        false => Pattern::Strided { first, stride, aligned, partial },
    }
}

/// The same load by whole vectors, where it can be. If the array `is_shared`, another work-item may
/// be writing the elements that no lane needs.
pub(super) fn widened(
    space: &Space,
    lane: Var,
    mut from: Access,
    length: Option<Dim>,
    is_shared: bool,
) -> Access {
    let lanes = from.of.lanes as i64;
    if let Pattern::Strided { first, stride, partial, .. } = &from.pattern
        && let Some(stride) = stride.as_constant().filter(|_| !is_shared)
    {
        let first = first.clone();
        let length = length.filter(|length| space.bounds.most(length) >= lanes);
        if let Some(length) = length.filter(|_| *partial && stride == 1) {
            from.pattern = Pattern::Leading { first, length };
        } else if !partial && stride.abs() <= SHUFFLED_STRIDE.min(lanes / 2) {
            from.pattern = Pattern::Shuffled { first, stride };
        }
    } else if let Pattern::Scattered { offsets, partial: false } = &from.pattern
        && offsets.varying == lane.into()
        && let level = offsets.index.lingers(lane)
        && (level || offsets.index.creeps(lane))
    {
        let at = |number: i64| space.substitute(&offsets.index, lane, &number.into());
        from.pattern =
            Pattern::Mostly { level, first: at(0), last: at(lanes - 1), offsets: offsets.clone() };
    }
    from
}

impl Lowering<'_> {
    pub(super) fn lanes(&self, index: &Index) -> Lanes {
        let Some(vector) = self.scope.vector else {
            return Lanes::scalar(index.clone());
        };
        let lane = Index::from(self.lane) * &self.spacing();
        let index = self.space.substitute(index, vector.var, &(lane + vector.var));
        let varying = index.vars() & (self.scope.varying | self.lane);
        Lanes { lanes: if varying.is_empty() { 1 } else { vector.lanes }, index, varying }
    }

    pub(super) fn access(&self, array: Variable, offset: &Index, room: Room) -> Access {
        let offsets = self.lanes(offset);
        let of =
            Type { dtype: self.variables.declarations[array].storage().0, lanes: offsets.lanes };
        let partial = self.scope.vector.is_some_and(|vector| vector.partial);
        Access { array, of, pattern: pattern(offsets, self.lane, room, partial) }
    }

    /// A load, which on a CPU takes whole vectors where it can. Given the array's `length`, a partial
    /// vector may read on to its end.
    pub(super) fn load(&self, from: Access, length: Option<Dim>) -> Expr {
        if self.counters.is_some() {
            return Expr::Load(from);
        }
        let buffer = self.variables.declarations[from.array].as_buffer();
        Expr::Load(widened(
            &self.space,
            self.lane,
            from,
            length,
            buffer.is_some_and(|buffer| buffer.aliased),
        ))
    }

    pub(super) fn in_memory(&self, value: ValueId, offset: &Index) -> Access {
        if let Some(access) = self.in_span(offset) {
            return access;
        }
        let (buffer, parameter) = self.variables.buffer(value);
        // In a work-group, each whole vector begins at a multiple of its lanes.
        let aligned = self.counters.is_some()
            && !parameter.unaligned
            && self.spacing().is(1)
            && self.scope.vector.is_some_and(|vector| {
                offset.stride(vector.var).is_some_and(|stride| stride.is(1))
                    && (offset.clone() - vector.var).is_multiple(vector.lanes)
            });
        self.access(buffer, offset, if aligned { Room::Aligned } else { Room::Unknown })
    }

    /// A hint for each line that a vector takes.
    pub(super) fn prefetch(
        &self,
        value: ValueId,
        offset: &Index,
        row: Option<&Gathered>,
        out: &mut Vec<Statement>,
    ) {
        let row = row.map(|Gathered { indices, at, stride }| {
            (Expr::Load(self.in_memory(*indices, at)), stride.clone())
        });
        let buffer = self.variables.buffer(value).0;
        let line = LINE / self.variables.labels.flow[value].dtype.bytes();
        for lane in (0..self.scope.vector.map_or(1, |vector| vector.lanes)).step_by(line) {
            out.push(Statement::Prefetch {
                buffer,
                offset: offset.clone() + lane as i64,
                row: row.clone(),
            });
        }
    }

    /// A store that combines with what is there.
    pub(super) fn scatter(
        &self,
        value: ValueId,
        inst: Inst,
        offset: &Index,
        combine: Combine,
    ) -> Statement {
        let element = self.value(inst);
        if let Some(vector) =
            self.scope.vector.filter(|vector| self.tree.schedule.collides(vector.var))
        {
            let offsets = Lanes { lanes: vector.lanes, ..self.lanes(offset) };
            let (buffer, element) = (self.variables.buffer(value).0, element.spread(vector.lanes));
            return Statement::Scatter { buffer, offsets, combine, element };
        }
        let to = self.in_memory(value, offset);
        let element = match combine.op() {
            Some(op) => {
                let cast = |x: Expr, dtype| {
                    if x.of().dtype == dtype { x } else { Expr::map(MapOp::Cast, dtype, vec![x]) }
                };
                let wide = element.of().dtype;
                cast(
                    Expr::map(op, wide, vec![cast(Expr::Load(to.clone()), wide), element]),
                    to.of.dtype,
                )
            }
            None => element.spread(to.of.lanes),
        };
        Statement::Store { to, element }
    }

    pub(super) fn store(
        &mut self,
        value: ValueId,
        inst: Inst,
        offset: &Index,
        mode: StoreMode,
    ) -> Statement {
        let mut to = self.in_memory(value, offset);
        if mode == StoreMode::Buffered {
            self.buffer(value, &mut to);
        } else if mode == StoreMode::Streamed
            && let Pattern::Contiguous(first) = to.pattern
        {
            to.pattern = Pattern::Streamed(first);
        }
        let rounds = self.variables.declarations[to.array].form().is_some();
        let element = if rounds { self.unrounded(inst) } else { self.value(inst) };
        Statement::Store { element: element.spread(to.of.lanes), to }
    }
}
