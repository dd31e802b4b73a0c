//! Lowers spans: their arrays, the transpositions to and from them, and the accesses that they serve.

use std::ops::Range;

use kfuse_ir::Dim;

use super::access::Room;
use super::{Lowering, Vector};
use crate::index::Index;
use crate::kernel::{
    Access, Declaration, Memory, Rows, Statement, Transpose, Transposition, Type, Variable,
};
use crate::schedule::{Item, Role, Span, Spans};

/// The room for these arrays in one kernel, beyond what the schedule has given to its own.
const ROOM: usize = 128 << 10;
/// Shuffles are quickest within this many bytes.
const SHUFFLE_BYTES: usize = 16;
/// How far along its row each lane of a chain prefetches. In short rows, it prefetches the next one.
const AHEAD_BYTES: usize = 256;
const SHORT_BYTES: f64 = 2048.0;
/// The longest rows that are interleaved. That takes a shuffle for each pair of columns.
const INTERLEAVED: i64 = 5;

#[derive(Default)]
pub(super) struct Transposed<'a> {
    /// The spans of the blocks around.
    pub open: Vec<Open<'a>>,
    /// The bytes of all such arrays so far, but for those of strips.
    bytes: usize,
}

pub(super) struct Open<'a> {
    span: Span<'a>,
    array: Variable,
    /// The present vector's place in the array.
    position: Index,
    writer: Option<Variable>,
}

impl<'a> Lowering<'a> {
    /// Declares the arrays for a block's spans, and returns the numbers of those.
    pub(super) fn open_spans(
        &mut self,
        items: &'a [Item],
        out: &mut Vec<Statement>,
    ) -> Range<usize> {
        let (tree, outer) = (self.tree, self.scope.transposed.open.len());
        let Some(Vector { var, lanes: lanes @ 4.., partial: false }) =
            self.scope.vector.filter(|_| tree.transposes_rows)
        else {
            return outer..outer;
        };
        let (flow, open) = (self.variables.labels.flow, &self.scope.transposed.open);
        let is_served = |item: &Item| open.iter().any(|Open { span, .. }| span.serves(item));
        let spans = Spans { flow, schedule: &tree.schedule, free: &tree.free, across: var };
        let strip = self.scope.strip.clone().filter(|_| items.iter().any(Item::encloses_strip));
        for span in spans.of(items, &is_served) {
            let (dtype, mut length) = (flow[span.value].dtype, span.most * lanes);
            let mut position = Index::default();
            if let Some(strip) = &strip {
                let pitch = span.pitch(dtype.bytes());
                (length, position) = (pitch * lanes * strip.vectors, strip.column.clone() * pitch);
            } else if self.scope.transposed.bytes + length * dtype.bytes() <= ROOM {
                self.scope.transposed.bytes += length * dtype.bytes();
            } else {
                continue;
            }
            let buffer = self.variables.buffer(span.value).0;
            let (memory, form) = (Memory::Private, self.variables.declarations[buffer].form());
            let array = Declaration::Array { dtype, length, memory, form };
            let array = self.variables.declare_for(buffer, "rows", array);
            out.push(self.declare_array(array, length, None));
            let (run, bytes) = (span.most * lanes, &mut self.scope.transposed.bytes);
            let buffers = span.is_buffered() && *bytes + run * dtype.bytes() <= ROOM;
            *bytes += if buffers { run * dtype.bytes() } else { 0 };
            let writer = buffers.then(|| self.writer(span.value, run));
            self.scope.transposed.open.push(Open { span, array, position, writer });
        }
        outer..self.scope.transposed.open.len()
    }

    /// The transpositions among `spans` that go before the item at `place`, or if `written` after.
    pub(super) fn transpositions(
        &self,
        spans: &Range<usize>,
        place: usize,
        written: bool,
    ) -> Vec<Statement> {
        let Some(Vector { var, lanes, partial: false }) = self.scope.vector else {
            return Vec::new();
        };
        let due =
            self.scope.transposed.open[spans.clone()].iter().filter(|Open { span, .. }| {
                span.written == written && place == if written { span.last } else { span.first }
            });
        let transpose = |Open { span, array, position, writer }: &Open| {
            let dtype = self.variables.declarations[*array].storage().0;
            let length = span.end.clone() - &span.start;
            let gapless = span
                .stride
                .as_ref()
                .and_then(Dim::as_constant)
                .filter(|&stride| length == stride.into());
            let across = self.tree.shuffles_across;
            let columns =
                (SHUFFLE_BYTES / dtype.bytes()).max(if across { 4 } else { 2 }).min(lanes);
            // In the block of a chain, each lane's run goes on in the next block.
            let schedule = &self.tree.schedule;
            let goes_on = (span.start.vars() - &schedule.parallel).iter().any(|var| {
                matches!(schedule.roles.get(&var), Some(Role::Tiles | Role::Steps(_)))
                    && span.start.stride(var).is_some_and(|by| by.is(span.most as i64))
            });
            let method = match gapless {
                _ if goes_on && span.most >= lanes && across => Transposition::Blocks(lanes),
                Some(length @ ..=INTERLEAVED) if written => {
                    Transposition::Interleaved(length as usize)
                }
                _ => {
                    Transposition::Blocks(columns.min(1 << (span.typical as usize).max(2).ilog2()))
                }
            };
            let rows = match span.stride.clone() {
                Some(stride) => {
                    let later = if length == (&stride).into() { 1 } else { 2 };
                    let row_bytes = self.space.bounds.distance(&stride) * dtype.bytes() as f64;
                    let ahead = match goes_on {
                        true if row_bytes <= SHORT_BYTES => stride.clone() * lanes,
                        true => (AHEAD_BYTES / dtype.bytes()).into(),
                        false => stride.clone() * (later * lanes),
                    };
                    Rows::Even { first: span.start.clone(), stride, ahead }
                }
                None => {
                    let later = Index::from(var) + 2 * lanes as i64;
                    Rows::Anywhere {
                        starts: self.lanes(&span.start),
                        ahead: self.lanes(&self.space.substitute(&span.start, var, &later)),
                    }
                }
            };
            Statement::Transpose(Transpose {
                array: *array,
                position: position.clone(),
                buffer: self.variables.buffer(span.value).0,
                of: Type { dtype, lanes },
                rows,
                length,
                written,
                method,
                writer: *writer,
            })
        };
        due.map(transpose).collect()
    }

    /// The access to an array that stands in for the present item's to memory, if one does.
    pub(super) fn in_span(&self, offset: &Index) -> Option<Access> {
        let (item, vector) =
            (self.scope.item?, self.scope.vector.filter(|vector| !vector.partial)?);
        let Open { span, array, position, .. } =
            self.scope.transposed.open.iter().find(|Open { span, .. }| span.serves(item))?;
        let position = (offset.clone() - &span.start) * vector.lanes + position + self.lane;
        Some(self.access(*array, &position, Room::Unknown))
    }
}
