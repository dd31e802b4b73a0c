//! Lowers loads and stores, by how an index moves across the lanes of a vector.

use super::Lowering;
use crate::flow::ValueId;
use crate::index::{Index, VarSet};
use crate::kernel::{Access, Lanes, Memory, Pattern, Statement, Type, Variable};
use crate::region::Inst;

/// What is known of the memory around a vector.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Room {
    Unknown,
    /// If its lanes lie side by side, they begin at a multiple of its size.
    Aligned,
    /// If its lanes lie side by side, the spare ones have a place too.
    Padded,
}

impl Lowering<'_> {
    pub(super) fn lanes(&self, index: &Index) -> Lanes {
        let Some(vector) = self.scope.vector else {
            return Lanes { index: index.clone(), varying: VarSet::default(), lanes: 1 };
        };
        let index =
            self.space.substitute(index, vector.var, &(Index::from(vector.var) + self.lane));
        let varying = index.vars() & (self.scope.varying | self.lane);
        Lanes { lanes: if varying.is_empty() { 1 } else { vector.lanes }, index, varying }
    }

    pub(super) fn access(&self, array: Variable, offset: &Index, room: Room) -> Access {
        let offsets = self.lanes(offset);
        let of =
            Type { dtype: self.variables.declarations[array].storage().0, lanes: offsets.lanes };
        let (aligned, partial) =
            (room == Room::Aligned, self.scope.vector.is_some_and(|vector| vector.partial));
        let stride = offsets
            .index
            .stride(self.lane)
            .filter(|_| VarSet::from(self.lane).covers(offsets.varying));
        let pattern = match stride {
            None => Pattern::Scattered { offsets, partial },
            Some(stride) => {
                let first = offsets.index - Index::from(self.lane) * &stride;
                match stride.is(1) && (!partial || room == Room::Padded) {
                    _ if of.lanes == 1 => Pattern::Element(first),
                    true if aligned => Pattern::Aligned(first),
                    true => Pattern::Contiguous(first),
                    false => Pattern::Strided { first, stride, aligned, partial },
                }
            }
        };
        Access { array, of, pattern }
    }

    pub(super) fn in_memory(&self, value: ValueId, offset: &Index) -> Access {
        if let Some(((array, position), vector)) =
            self.transposed(value, offset).zip(self.scope.vector)
        {
            return self.access(array, &(position * vector.lanes + self.lane), Room::Unknown);
        }
        let (buffer, parameter) = self.variables.buffer(value);
        // In a work-group, each whole vector begins at a multiple of its lanes.
        let aligned = self.counters.is_some()
            && !parameter.unaligned
            && self.scope.vector.is_some_and(|vector| {
                offset.stride(vector.var).is_some_and(|stride| stride.is(1))
                    && (offset.clone() - vector.var).is_multiple(vector.lanes)
            });
        self.access(buffer, offset, if aligned { Room::Aligned } else { Room::Unknown })
    }

    pub(super) fn store(
        &self,
        value: ValueId,
        inst: Inst,
        offset: &Index,
        streamed: bool,
    ) -> Statement {
        let mut to = self.in_memory(value, offset);
        if streamed && let Pattern::Contiguous(first) = to.pattern {
            to.pattern = Pattern::Streamed(first);
        }
        let in_buffer = self.variables.declarations[to.array].storage().1 == Memory::Global;
        let element = if in_buffer { self.unrounded(inst) } else { self.value(inst) };
        Statement::Store { element: element.spread(to.of.lanes), to }
    }
}
