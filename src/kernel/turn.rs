//! Where each lane of a vector walks a short row of its own, moves those rows between memory and
//! a private array in one transposition, which spares a separate access for each element.

use super::lower::Lowering;
use super::{Statement, Turn, Type};
use crate::fuse::{Operation, ValueId};
use crate::index::{Index, Var, VarSet};
use crate::machine::held_bytes;
use crate::schedule::{Item, Loop};

/// The room for these arrays in one kernel, beyond what the schedule has given to its own.
const TURNED_BYTES: usize = 128 << 10;

/// Rows that are in a private array for now.
pub(super) struct Turned {
    value: ValueId,
    /// The offset in memory of an element, in the loop over `var` from `start` to `end`.
    offset: Index,
    var: Var,
    start: Index,
    end: Index,
    array: String,
}

impl Lowering<'_> {
    /// The array and the position that stand in for an access in the present loop, if any do.
    pub fn turned(&self, value: ValueId, offset: &Index) -> Option<(&str, Index)> {
        let inner = self.plain_loop?;
        Some((self.rows(value, offset, inner)?, Index::from(inner.var) - &inner.start))
    }

    fn rows(&self, value: ValueId, offset: &Index, inner: &Loop) -> Option<&str> {
        let mut rows = self.turned.iter().filter(|row| (row.value, &row.offset) == (value, offset));
        rows.find(|row| (row.var, &row.start, &row.end) == (inner.var, &inner.start, &inner.end))
            .map(|row| row.array.as_str())
    }

    /// Adds what must come before a plain loop to `out`, and returns what must follow it.
    pub fn turn_rows(&mut self, outer: &Loop, out: &mut Vec<Statement>) -> Vec<Statement> {
        let mut after = Vec::new();
        if self.schedule.turns_rows && self.vector.is_some_and(|vector| !vector.partial) {
            self.turn_loop(outer, VarSet::default(), out, &mut after);
        }
        after
    }

    /// `between` are the loops that `out` is outside of, and `inner` inside.
    fn turn_loop(
        &mut self,
        inner: &Loop,
        between: VarSet,
        out: &mut Vec<Statement>,
        after: &mut Vec<Statement>,
    ) {
        let (schedule, Some(vector)) = (self.schedule, self.vector) else { return };
        for item in &inner.body {
            let (value, offset, written) = match item {
                Item::Compute(id) => match &schedule.nest.insts[*id] {
                    inst if !inst.args.is_empty() => continue,
                    inst if let Operation::Load(value, offset) = &inst.op => {
                        (*value, offset, false)
                    }
                    _ => continue,
                },
                Item::Store { value, offset, .. } if between.is_empty() => (*value, offset, true),
                Item::Loop(deeper) => {
                    self.turn_loop(deeper, between | inner.var, out, after);
                    continue;
                }
                _ => continue,
            };
            let depends = offset.vars() | inner.start.vars() | inner.end.vars();
            let free = (depends & between).is_empty();
            let Some((stride, most)) = inner.turnable(offset, vector.var, &schedule.nest) else {
                continue;
            };
            let dtype = self.buffer(value).dtype;
            let bytes = most * vector.lanes * held_bytes(dtype);
            let fits = self.turned_bytes + bytes <= TURNED_BYTES;
            if !free || !fits || vector.lanes < 4 || self.rows(value, offset, inner).is_some() {
                continue;
            }
            self.turned_bytes += bytes;
            let buffer = self.buffer(value).name.clone();
            let array = self.names.numbered(&format!("{buffer}_rows"));
            let length = most * vector.lanes;
            out.push(Statement::Array { name: array.clone(), dtype, length, initial: None });
            let turn = Statement::Turn(Turn {
                array: array.clone(),
                buffer,
                of: Type { dtype, lanes: vector.lanes },
                offset: self.space.substitute(offset, inner.var, &inner.start),
                stride,
                length: inner.end.clone() - &inner.start,
                written,
            });
            if written { &mut *after } else { &mut *out }.push(turn);
            let (start, end) = (inner.start.clone(), inner.end.clone());
            self.turned.push(Turned {
                value,
                offset: offset.clone(),
                var: inner.var,
                start,
                end,
                array,
            });
        }
    }
}
