//! Prints loads and stores.

use kfuse_ir::DType;

use super::Printer;
use super::helpers::Helpers;
use super::types::{held, stored};
use crate::index::Index;
use crate::kernel::{Access, Form, Memory, Pattern, Type, Variable};

impl Helpers {
    /// The conversion from an array's form to a register's, or if `written` the other way.
    pub fn conversion(form: Option<Form>, written: bool) -> fn(&mut Helpers, Type, &str) -> String {
        match (form, written) {
            (None, _) => |_, _, same| same.to_owned(),
            (Some(Form::Number), false) => Helpers::unpack,
            (Some(Form::Number), true) => Helpers::pack,
            (Some(Form::Verbatim), false) => Helpers::unpack_verbatim,
            (Some(Form::Verbatim), true) => Helpers::pack_verbatim,
            (Some(Form::Bits), false) => {
                |helpers, of, raw| helpers.unpack(of.with(DType::BF16), raw)
            }
            (Some(Form::Bits), true) => {
                |_, of, x| format!("convert_ushort{0}(as_uint{0}({x}) >> 16)", of.width())
            }
        }
    }

    /// A helper that moves vectors with elements of this type, whatever they mean.
    pub fn mover(
        &mut self,
        component: &str,
        of: Type,
        memory: Memory,
        element: &str,
        aligned: bool,
    ) -> String {
        let space = memory.name();
        let detail = if aligned { "_aligned" } else { "" };
        let name = format!("{component}{detail}_{space}_{element}{}", of.lanes);
        self.define(component, name, of, |_, context| {
            context.insert("space", space);
            context.insert("aligned", &aligned);
            context.insert("E", element);
        })
    }
}

impl Printer<'_> {
    /// The type of the elements of a buffer or an array.
    pub(super) fn element_type(&self, array: Variable) -> &'static str {
        let declaration = &self.kernel.variables[array];
        let dtype = declaration.storage().0;
        if declaration.form().is_some() { stored(dtype) } else { held(dtype) }
    }

    fn mover(&mut self, component: &str, access: &Access) -> String {
        let memory = self.kernel.variables[access.array].storage().1;
        let aligned = matches!(access.pattern, Pattern::Strided { aligned: true, .. });
        self.helpers.mover(component, access.of, memory, self.element_type(access.array), aligned)
    }

    /// A helper that reads a whole vector where it can, and else calls the `other` component.
    fn chooser(&mut self, component: &str, other: &str, from: &Access) -> String {
        let is_level = matches!(from.pattern, Pattern::Mostly { level: true, .. });
        let (read, other) = (self.mover("read", from), self.mover(other, from));
        let (memory, element) =
            (self.kernel.variables[from.array].storage().1, self.element_type(from.array));
        self.helpers.define(
            component,
            read.replacen("read", if is_level { "read_level" } else { component }, 1),
            from.of,
            |_, context| {
                context.insert("read", &read);
                context.insert("reach", &if is_level { 0 } else { from.of.lanes - 1 });
                context.insert("other", &other);
                context.insert("space", memory.name());
                context.insert("E", element);
            },
        )
    }

    fn conversion(&self, array: Variable, written: bool) -> fn(&mut Helpers, Type, &str) -> String {
        Helpers::conversion(self.kernel.variables[array].form(), written)
    }

    pub(super) fn element(&mut self, array: Variable, offset: &Index) -> String {
        format!("{}[{}]", &self.names[array], self.index(offset))
    }

    pub(super) fn load(&mut self, from: &Access) -> String {
        let (array, lanes) = (from.array, from.of.lanes);
        let raw = match &from.pattern {
            Pattern::Element(offset) => self.element(array, offset),
            Pattern::Aligned(first) => {
                let (own, at) = (stored(from.of.dtype), self.element(array, first));
                match as_words(from.of) {
                    Some(words) => format!("as_{own}{lanes}(*(global const {words} *)&{at})"),
                    None => format!("(*(global const {own}{lanes} *)&{at})"),
                }
            }
            Pattern::Contiguous(first) | Pattern::Streamed(first) => {
                format!("{}(&{})", self.mover("read", from), self.element(array, first))
            }
            Pattern::Buffered { .. } => unreachable!("only stores are buffered"),
            Pattern::Leading { first, length } => {
                let room = self.index(&(Index::from(length) - first));
                let load = self.chooser("read_some", "load", from);
                format!("{load}(&{}, count, {room})", self.element(array, first))
            }
            Pattern::Mostly { first, last, offsets, .. } => {
                let load = self.chooser("read_mostly", "gather", from);
                let [first, last] = [first, last].map(|end| self.index(end));
                format!("{load}({}, {first}, {last}, {})", &self.names[array], self.lanes(offsets))
            }
            Pattern::Shuffled { first, stride } => {
                let memory = self.kernel.variables[array].storage().1;
                let load =
                    self.helpers.shuffled(from.of, memory, self.element_type(array), *stride);
                format!("{load}(&{})", self.element(array, first))
            }
            Pattern::Strided { first, stride, .. } => {
                let (load, first) = (self.mover("load", from), self.element(array, first));
                format!("{load}(&{first}, {}, {})", self.dim(stride), real_lanes(from))
            }
            Pattern::Scattered { offsets, .. } => {
                format!(
                    "{}({}, {})",
                    self.mover("gather", from),
                    &self.names[array],
                    self.lanes(offsets)
                )
            }
        };
        self.conversion(array, false)(self.helpers, from.of, &raw)
    }

    pub(super) fn store(&mut self, to: &Access, element: &str) -> String {
        let packed = self.conversion(to.array, true)(self.helpers, to.of, element);
        let (array, lanes, raw) = (to.array, to.of.lanes, super::statement::bare(&packed));
        match &to.pattern {
            Pattern::Element(offset) => format!("{} = {raw};", self.element(array, offset)),
            Pattern::Aligned(first) => {
                let (own, at) = (stored(to.of.dtype), self.element(array, first));
                match as_words(to.of) {
                    Some(words) => format!("*(global {words} *)&{at} = as_{words}({raw});"),
                    None => format!("*(global {own}{lanes} *)&{at} = {raw};"),
                }
            }
            Pattern::Contiguous(first) => {
                format!("{}({raw}, &{});", self.mover("write", to), self.element(array, first))
            }
            Pattern::Streamed(first) => {
                format!(
                    "{}({raw}, &{}, large);",
                    self.mover("stream", to),
                    self.element(array, first)
                )
            }
            Pattern::Buffered { writer, first, .. } => self.put(*writer, to, first, raw),
            Pattern::Leading { .. } | Pattern::Mostly { .. } | Pattern::Shuffled { .. } => {
                unreachable!("only loads touch elements that no lane has")
            }
            Pattern::Strided { first, stride, .. } => {
                let (store, first) = (self.mover("store", to), self.element(array, first));
                format!("{store}({raw}, &{first}, {}, {});", self.dim(stride), real_lanes(to))
            }
            Pattern::Scattered { offsets, .. } => {
                let (scatter, offsets) = (self.mover("scatter", to), self.lanes(offsets));
                format!("{scatter}({raw}, {}, {offsets}, {});", &self.names[array], real_lanes(to))
            }
        }
    }
}

/// NVIDIA moves at most four elements at once, so more narrow ones travel as 32-bit words.
fn as_words(of: Type) -> Option<String> {
    (of.dtype.bytes() < 4 && of.lanes > 4)
        .then(|| format!("uint{}", of.lanes * of.dtype.bytes() / 4))
}

pub(super) fn real_lanes(access: &Access) -> String {
    if access.pattern.is_partial() { "count".into() } else { access.of.lanes.to_string() }
}
