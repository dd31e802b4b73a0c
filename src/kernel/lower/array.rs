//! Lowers the arrays that hold rows, tiles and panels.

use kfuse_ir::op::Reducer;

use super::access::Room;
use super::{Lowering, Vector};
use crate::index::Index;
use crate::kernel::{Access, Declaration, Expr, Memory, Statement, Variable};
use crate::region::{Capacity, Inst};

/// The loop that sets an array of up to this many elements is unrolled, so it can be in registers.
const UNROLLED: usize = 128;

#[derive(Clone, Copy)]
pub(super) struct Array {
    pub variable: Variable,
    /// With several, each element is a vector.
    pub lanes: usize,
    /// With several, each element has so many vectors, one for each of a strip.
    pub vectors: usize,
    /// Whether each member holds only its own elements, one for each step of a cooperative loop.
    pub by_step: bool,
    /// For the tile of a product, the totals of its earlier chains.
    pub stack: Option<Variable>,
}

impl Lowering<'_> {
    /// The statement that declares it, unless it is local or in scratch, and so comes before all statements.
    pub(super) fn begin_array(
        &mut self,
        id: Inst,
        capacity: &Capacity,
        combine: Option<Reducer>,
        vectors: usize,
    ) -> Option<Statement> {
        let inst = &self.tree.schedule.insts[id];
        let Capacity::Fixed(length) = *capacity else {
            let array = self.variables.own_array(inst.dtype, capacity);
            let variable = self.variables.declare(inst.value, "row", array);
            self.arrays
                .insert(id, Array { variable, lanes: 1, vectors, by_step: false, stack: None });
            return None;
        };
        let (memory, lanes, by_step, length) = match self.cooperative_loop_of(id) {
            Some(_) if self.tree.schedule.is_tiled() => (Memory::Local, 1, false, length),
            Some(coop) => (Memory::Private, coop.lanes, true, coop.steps * coop.lanes),
            None => (
                Memory::Private,
                self.lanes_across(id),
                false,
                length * self.lanes_across(id) * vectors,
            ),
        };
        let variable = self.variables.declare(
            inst.value,
            "row",
            Declaration::Array { dtype: inst.dtype, length, memory, form: None },
        );
        self.arrays.insert(id, Array { variable, lanes, vectors, by_step, stack: None });
        (memory == Memory::Private).then(|| self.declare_array(variable, length, combine))
    }

    /// An array that accumulates begins with its reducer's identity.
    pub(super) fn declare_array(
        &self,
        array: Variable,
        length: usize,
        combine: Option<Reducer>,
    ) -> Statement {
        let dtype = self.variables.declarations[array].storage().0;
        let initial = combine.map(|reducer| reducer.identity(dtype));
        Statement::Array { array, initial, unrolled: length <= UNROLLED }
    }

    pub(super) fn in_array(&self, id: Inst, position: &Index) -> Access {
        let Array { variable, lanes, vectors, by_step, .. } = self.arrays[&id];
        let step = self.counters.filter(|_| by_step).map(|counters| Index::from(counters.step));
        let position = step.as_ref().unwrap_or(position);
        let strip = self.scope.strip.as_ref().filter(|_| vectors > 1);
        let column = strip.map_or(Index::default(), |strip| strip.column.clone()) + self.lane;
        match lanes {
            1 if self.is_padded(variable, position) => {
                self.access(variable, position, Room::Padded)
            }
            1 => self.access(variable, position, Room::Unknown),
            _ => self.access(
                variable,
                &(position.clone() * (lanes * vectors) + column),
                Room::Padded,
            ),
        }
    }

    /// Whether the spare lanes of a loop's last vector fall between the rows of an array.
    fn is_padded(&self, array: Variable, position: &Index) -> bool {
        let Some(Vector { var, lanes, .. }) = self.scope.vector.filter(|_| self.scope.is_whole)
        else {
            return false;
        };
        let declaration = &self.variables.declarations[array];
        (matches!(declaration, Declaration::Array { length, .. } if length % lanes == 0)
            || matches!(declaration, Declaration::Scratch { .. }))
            && position.stride(var).is_some_and(|stride| stride.is(1))
            && (position.clone() - var).is_multiple(lanes)
    }

    pub(super) fn fill(
        &self,
        into: Inst,
        element: Inst,
        position: &Index,
        combine: Option<Reducer>,
    ) -> Statement {
        let (to, mut element) = (self.in_array(into, position), self.value(element));
        if let Some(reducer) = combine {
            element =
                Expr::map(reducer.combine(), to.of.dtype, vec![Expr::Load(to.clone()), element]);
        }
        Statement::Store { element: element.spread(to.of.lanes), to }
    }
}
