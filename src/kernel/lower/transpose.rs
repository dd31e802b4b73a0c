//! Where each lane of a vector walks a short row of its own, moves those rows between memory and
//! a private array in one transposition, which spares a separate access for each element.

use super::{Lowering, Vector};
use crate::flow::ValueId;
use crate::index::{Index, Var, VarSet};
use crate::kernel::{Declaration, Memory, Statement, Transpose, Type, Variable};
use crate::machine::held_bytes;
use crate::schedule::{Instance, Item, Loop, Operation, StoreMode};

/// The room for these arrays in one kernel, beyond what the schedule has given to its own.
const ROOM: usize = 128 << 10;

#[derive(Default)]
pub(super) struct Transposed {
    /// The rows that are in an array for now.
    pub rows: Vec<(Rows, Variable)>,
    /// The bytes of all such arrays so far.
    bytes: usize,
}

/// The elements of a value at `offset`, in the loop over `var` from `start` to `end`.
#[derive(PartialEq)]
pub(super) struct Rows {
    value: ValueId,
    offset: Index,
    var: Var,
    start: Index,
    end: Index,
}

impl Rows {
    fn new(value: ValueId, offset: &Index, inner: &Loop) -> Rows {
        let (start, end) = (inner.start.clone(), inner.end.clone());
        Rows { value, offset: offset.clone(), var: inner.var, start, end }
    }
}

impl Transposed {
    fn array(&self, rows: &Rows) -> Option<Variable> {
        self.rows.iter().find(|known| known.0 == *rows).map(|known| known.1)
    }
}

impl Lowering<'_> {
    /// The array and the position that stand in for an access in the present loop, if any do.
    pub(super) fn transposed(&self, value: ValueId, offset: &Index) -> Option<(Variable, Index)> {
        let inner = self.scope.plain_loop.filter(|_| !self.scope.transposed.rows.is_empty())?;
        let array = self.scope.transposed.array(&Rows::new(value, offset, inner))?;
        Some((array, Index::from(inner.var) - &inner.start))
    }

    /// Adds what must come before a plain loop to `before`, and returns what must follow it.
    pub(super) fn transpose_rows(
        &mut self,
        outer: &Loop,
        before: &mut Vec<Statement>,
    ) -> Vec<Statement> {
        let mut after = Vec::new();
        if let Some(vector @ Vector { lanes: 4.., partial: false, .. }) = self.scope.vector
            && self.tree.transposes_rows
        {
            self.transpose_loop(outer, vector, VarSet::default(), [before, &mut after]);
        }
        after
    }

    /// `between` are the loops that the statements are outside of, and `inner` inside.
    fn transpose_loop(
        &mut self,
        inner: &Loop,
        vector: Vector,
        between: VarSet,
        [before, after]: [&mut Vec<Statement>; 2],
    ) {
        let schedule = &self.tree.schedule;
        for item in &inner.body {
            let (value, offset, written) = match item {
                Item::Compute(id) => match &schedule.insts[*id] {
                    Instance { op: Operation::Load(value, offset), args, .. }
                        if args.is_empty() =>
                    {
                        (*value, offset, false)
                    }
                    Instance { .. } => continue,
                },
                Item::Store { value, offset, mode, .. }
                    if between.is_empty() && *mode != StoreMode::Skipped =>
                {
                    (*value, offset, true)
                }
                Item::Loop(deeper) => {
                    self.transpose_loop(deeper, vector, between | inner.var, [before, after]);
                    continue;
                }
                Item::Store { .. }
                | Item::Begin(_)
                | Item::Feed { .. }
                | Item::End(_)
                | Item::Prefetch { .. } => continue,
            };
            let Some((stride, most)) = inner.short_row(offset, vector.var, schedule) else {
                continue;
            };
            let moves =
                !((offset.vars() | inner.start.vars() | inner.end.vars()) & between).is_empty();
            let (buffer, rows) = (self.variables.buffer(value).0, Rows::new(value, offset, inner));
            let (dtype, length) =
                (self.variables.declarations[buffer].storage().0, most * vector.lanes);
            let bytes = self.scope.transposed.bytes + length * held_bytes(dtype);
            if moves || bytes > ROOM || self.scope.transposed.array(&rows).is_some() {
                continue;
            }
            let array = self.variables.declare_for(
                buffer,
                "rows",
                Declaration::Array { dtype, length, memory: Memory::Private },
            );
            before.push(self.declare_array(array, length, None));
            if written { &mut *after } else { &mut *before }.push(Statement::Transpose(
                Transpose {
                    array,
                    buffer,
                    of: Type { dtype, lanes: vector.lanes },
                    offset: self.space.substitute(offset, inner.var, &inner.start),
                    stride,
                    length: inner.end.clone() - &inner.start,
                    written,
                },
            ));
            self.scope.transposed.bytes = bytes;
            self.scope.transposed.rows.push((rows, array));
        }
    }
}
