//! Lowers buffered stores. Each such output has a writer, which lasts as long as the work-item.

use super::Lowering;
use crate::flow::ValueId;
use crate::kernel::{Access, Declaration, Pattern, Statement, Variable, Writer};

impl Lowering<'_> {
    /// The writer of a value, with room to take at least so many elements at once.
    pub(super) fn writer(&mut self, value: ValueId, elements: usize) -> Variable {
        let (buffer, dtype) =
            (self.variables.buffer(value).0, self.variables.labels.flow[value].dtype);
        let known = self.writers.iter().find(|known| known.0 == buffer).map(|known| known.1);
        let writer = known.unwrap_or_else(|| {
            let writer = Declaration::Writer(Writer { dtype, room: 0 });
            self.writers.push((buffer, self.variables.declare_for(buffer, "writer", writer)));
            self.writers[self.writers.len() - 1].1
        });
        if let Declaration::Writer(Writer { room, .. }) = &mut self.variables.declarations[writer] {
            *room = elements.max(*room);
        }
        writer
    }

    /// Sends a store through its value's writer, if its lanes lie side by side in memory.
    pub(super) fn buffer(&mut self, value: ValueId, to: &mut Access) {
        let is_run = matches!(&to.pattern, Pattern::Element(_) | Pattern::Contiguous(_))
            || matches!(&to.pattern, Pattern::Strided { stride, .. } if stride.is(1));
        if is_run && to.array == self.variables.buffer(value).0 {
            let (first, partial) = (to.pattern.index().clone(), to.pattern.is_partial());
            to.pattern =
                Pattern::Buffered { writer: self.writer(value, to.of.lanes), first, partial };
        }
    }

    /// The kernel's statements, between those that open and flush the writers.
    pub(super) fn with_writers(&self, body: Vec<Statement>) -> Vec<Statement> {
        let open = self.writers.iter().map(|&(_, writer)| Statement::Writer(writer));
        let flush =
            self.writers.iter().map(|&(buffer, writer)| Statement::Flush { writer, buffer });
        open.chain(body).chain(flush).collect()
    }
}
