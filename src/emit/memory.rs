//! Prints loads and stores.

use super::Printer;
use super::helpers::Helpers;
use super::types::{held, stored};
use crate::index::Index;
use crate::kernel::{Access, Memory, Pattern, Transpose, Type, Variable};

/// The lanes that take, in each run of four, two neighbours from `first` of `a` and `b`, interleaved.
fn interleaving(lanes: usize, first: usize) -> String {
    let lane = |i: usize| format!("{}.s{:x}", ["a", "b"][i % 2], i / 4 * 4 + first + i % 4 / 2);
    (0..lanes).map(lane).collect::<Vec<_>>().join(", ")
}

impl Helpers {
    /// A helper that moves vectors of a type, whatever their elements mean.
    pub fn mover(&mut self, component: &str, of: Type, memory: Memory, aligned: bool) -> String {
        let element = if memory == Memory::Global { stored(of.dtype) } else { held(of.dtype) };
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
    fn mover(&mut self, component: &str, access: &Access) -> String {
        let memory = self.kernel.variables[access.array].storage().1;
        let aligned = matches!(access.pattern, Pattern::Strided { aligned: true, .. });
        self.helpers.mover(component, access.of, memory, aligned)
    }

    /// The conversion from an array's form to a register's, or if `written` the other way.
    fn conversion(&self, array: Variable, written: bool) -> fn(&mut Helpers, Type, &str) -> String {
        match (self.kernel.variables[array].as_buffer().map(|buffer| buffer.verbatim), written) {
            (None, _) => |_, _, same| same.to_owned(),
            (Some(false), false) => Helpers::unpack,
            (Some(false), true) => Helpers::pack,
            (Some(true), false) => Helpers::unpack_verbatim,
            (Some(true), true) => Helpers::pack_verbatim,
        }
    }

    pub(super) fn element(&mut self, array: Variable, offset: &Index) -> String {
        format!("{}[{}]", &self.names[array], self.index(offset))
    }

    pub(super) fn load(&mut self, from: &Access) -> String {
        let (array, lanes) = (from.array, from.of.lanes);
        let raw = match &from.pattern {
            Pattern::Element(offset) => self.element(array, offset),
            Pattern::Aligned(first) => {
                format!(
                    "(*(global const {}{lanes} *)&{})",
                    stored(from.of.dtype),
                    self.element(array, first)
                )
            }
            Pattern::Contiguous(first) | Pattern::Streamed(first) => {
                format!("{}(&{})", self.mover("read", from), self.element(array, first))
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
                format!(
                    "*(global {}{lanes} *)&{} = {raw};",
                    stored(to.of.dtype),
                    self.element(array, first)
                )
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

    pub(super) fn transpose(&mut self, rows: &Transpose) -> String {
        let (of, component) =
            (rows.of, if rows.written { "transpose_out" } else { "transpose_in" });
        let verbatim =
            self.kernel.variables[rows.buffer].as_buffer().is_some_and(|buffer| buffer.verbatim);
        let name = format!("{component}{}_{}", if verbatim { "_verbatim" } else { "" }, of.tag());
        let convert = self.conversion(rows.buffer, rows.written);
        let name = self.helpers.define(component, name, of, |helpers, context| {
            let (one, four) = (Type { lanes: 1, ..of }, Type { lanes: 4, ..of });
            let mover = if rows.written { "write" } else { "read" };
            context.insert("mover", &helpers.mover(mover, four, Memory::Global, false));
            context.insert("convert", &convert(helpers, of, "x"));
            context.insert("convert_one", &convert(helpers, one, "x"));
            context.insert("E", stored(of.dtype));
            context.insert("low", &interleaving(of.lanes, 0));
            context.insert("high", &interleaving(of.lanes, 2));
        });
        let (first, length) = (self.element(rows.buffer, &rows.offset), self.index(&rows.length));
        format!(
            "{name}({}, &{first}, {}, {length});",
            &self.names[rows.array],
            self.dim(&rows.stride)
        )
    }
}

fn real_lanes(access: &Access) -> String {
    if access.pattern.is_partial() { "count".into() } else { access.of.lanes.to_string() }
}
