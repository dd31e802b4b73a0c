//! Prints what a writer does.

use kfuse_ir::Result;
use tera::context;

use super::memory::real_lanes;
use super::types::stored;
use super::{Printer, templates};
use crate::index::Index;
use crate::kernel::{Access, Declaration, Memory, Type, Variable, Writer};
use crate::machine::LINE;

impl Printer<'_> {
    /// The name of the writer's type, and what it is.
    fn writer(&mut self, writer: Variable) -> (String, Writer) {
        let Declaration::Writer(own @ Writer { dtype, .. }) = self.kernel.variables[writer] else {
            unreachable!("it was declared as one")
        };
        let (element, of) = (stored(dtype), Type { dtype, lanes: 1 });
        let kind = self.helpers.define("writer", format!("writer_{element}"), of, |_, context| {
            context.insert("E", element);
            context.insert("line", &(LINE / dtype.bytes()));
            context.insert("capacity", &(Writer::BYTES / dtype.bytes()));
            context.insert("kept", &Writer::KEPT);
            context.insert("carried", &Writer::CARRIED);
        });
        (kind, own)
    }

    /// The arguments that every function of a writer begins with.
    fn writing(&self, writer: Variable, buffer: Variable) -> String {
        format!("&{0}, lines_{0}, {1}, large", &self.names[writer], &self.names[buffer])
    }

    pub(super) fn open_writer(&mut self, writer: Variable) -> Result<String> {
        let ((kind, own), name) = (self.writer(writer), &self.names[writer]);
        let length = own.length();
        let context =
            context! { name => name, kind => &kind, E => stored(own.dtype), length => &length };
        templates::render("open_writer", &context)
    }

    pub(super) fn flush(&mut self, writer: Variable, buffer: Variable) -> String {
        let kind = self.writer(writer).0;
        format!("{kind}_flush({}, {}.end);", self.writing(writer, buffer), &self.names[writer])
    }

    /// Where to put `count` elements that belong in the buffer from `first` on.
    pub(super) fn place(
        &mut self,
        writer: Variable,
        buffer: Variable,
        first: &Index,
        count: &str,
    ) -> String {
        let (kind, first) = (self.writer(writer).0, self.index(first));
        format!("{kind}_place({}, {first}, {count})", self.writing(writer, buffer))
    }

    pub(super) fn put(
        &mut self,
        writer: Variable,
        to: &Access,
        first: &Index,
        raw: &str,
    ) -> String {
        let (kind, of) = (self.writer(writer).0, to.of);
        let name = self.helpers.define(
            "put",
            format!("{kind}_put{}", of.lanes),
            of,
            |helpers, context| {
                let mut mover = |component, memory| match of.lanes {
                    1 => String::new(),
                    _ => helpers.mover(component, of, memory, stored(of.dtype), false),
                };
                context.insert("write", &mover("write", Memory::Private));
                context.insert("direct", &mover("write", Memory::Global));
                context.insert("kind", &kind);
                context.insert("E", stored(of.dtype));
            },
        );
        let (writing, first) = (self.writing(writer, to.array), self.index(first));
        format!("{name}({writing}, {first}, {raw}, {});", real_lanes(to))
    }
}
