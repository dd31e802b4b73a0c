//! Prints loads and stores.

use super::Printer;
use super::helpers::Helpers;
use super::types::{held, stored};
use crate::index::Index;
use crate::kernel::{Access, Memory, Pattern, Turn, Type};

/// The lanes that take, in each run of four, two neighbours from `first` of `a` and `b` in turn.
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
        self.helpers.mover(component, access.of, access.memory, self.is_aligned(access))
    }

    /// Whether its vectors lie at multiples of their size, given where the caller's tensor starts.
    fn is_aligned(&self, access: &Access) -> bool {
        access.aligned && !self.unaligned.contains(&access.array.as_str())
    }

    /// The conversion from a buffer's form to a register's, or if `written` the other way.
    fn conversion(&self, buffer: &str, written: bool) -> fn(&mut Helpers, Type, &str) -> String {
        match (self.is_verbatim(buffer), written) {
            (false, false) => Helpers::unpack,
            (false, true) => Helpers::pack,
            (true, false) => Helpers::unpack_verbatim,
            (true, true) => Helpers::pack_verbatim,
        }
    }

    fn is_verbatim(&self, name: &str) -> bool {
        self.kernel.buffers.iter().any(|buffer| buffer.verbatim && buffer.name == name)
    }

    fn pointer(&mut self, access: &Access, offset: &Index) -> String {
        format!("&{}[{}]", access.array, self.index(offset))
    }

    fn real_lanes(&self, access: &Access) -> String {
        if access.partial { "count".into() } else { access.of.lanes.to_string() }
    }

    pub(super) fn load(&mut self, from: &Access) -> String {
        let lanes = from.of.lanes;
        let raw = match &from.pattern {
            Pattern::Strided(offset, _) if lanes == 1 => {
                format!("{}[{}]", from.array, self.index(offset))
            }
            Pattern::Strided(offset, _) if self.is_aligned(from) && !from.partial => format!(
                "(*(global const {}{lanes} *){})",
                stored(from.of.dtype),
                self.pointer(from, offset)
            ),
            Pattern::Strided(offset, stride) if stride.is(1) && !from.partial => {
                format!("{}({})", self.mover("read", from), self.pointer(from, offset))
            }
            Pattern::Strided(offset, stride) => {
                format!(
                    "{}({}, {}, {})",
                    self.mover("load", from),
                    self.pointer(from, offset),
                    self.dim(stride),
                    self.real_lanes(from)
                )
            }
            Pattern::Scattered(offsets) => {
                format!("{}({}, {})", self.mover("gather", from), from.array, self.lanes(offsets))
            }
        };
        if from.memory != Memory::Global {
            raw
        } else {
            self.conversion(&from.array, false)(self.helpers, from.of, &raw)
        }
    }

    pub(super) fn turn(&mut self, turn: &Turn) -> String {
        let (of, component) = (turn.of, if turn.written { "turn_out" } else { "turn_in" });
        let detail = if self.is_verbatim(&turn.buffer) { "_verbatim" } else { "" };
        let name = format!("{component}{detail}_{}", of.tag());
        let convert = self.conversion(&turn.buffer, turn.written);
        let name = self.helpers.define(component, name, of, |helpers, context| {
            let (one, four) = (Type { lanes: 1, ..of }, Type { lanes: 4, ..of });
            let mover = if turn.written { "write" } else { "read" };
            context.insert("mover", &helpers.mover(mover, four, Memory::Global, false));
            context.insert("convert", &convert(helpers, of, "x"));
            context.insert("convert_one", &convert(helpers, one, "x"));
            context.insert("E", stored(of.dtype));
            context.insert("low", &interleaving(of.lanes, 0));
            context.insert("high", &interleaving(of.lanes, 2));
        });
        let (offset, length) = (self.index(&turn.offset), self.index(&turn.length));
        let stride = self.dim(&turn.stride);
        format!("{name}({}, &{}[{offset}], {stride}, {length});", turn.array, turn.buffer)
    }

    pub(super) fn store(&mut self, to: &Access, element: &str, stream: bool) -> String {
        let packed = if to.memory != Memory::Global {
            element.to_owned()
        } else {
            self.conversion(&to.array, true)(self.helpers, to.of, element)
        };
        let (lanes, raw) = (to.of.lanes, super::statement::bare(&packed));
        match &to.pattern {
            Pattern::Strided(offset, _) if lanes == 1 => {
                format!("{}[{}] = {raw};", to.array, self.index(offset))
            }
            Pattern::Strided(offset, _) if stream => {
                format!("{}({raw}, {}, large);", self.mover("stream", to), self.pointer(to, offset))
            }
            Pattern::Strided(offset, _) if self.is_aligned(to) && !to.partial => format!(
                "*(global {}{lanes} *){} = {raw};",
                stored(to.of.dtype),
                self.pointer(to, offset)
            ),
            Pattern::Strided(offset, stride) if stride.is(1) && !to.partial => {
                format!("{}({raw}, {});", self.mover("write", to), self.pointer(to, offset))
            }
            Pattern::Strided(offset, stride) => {
                format!(
                    "{}({raw}, {}, {}, {});",
                    self.mover("store", to),
                    self.pointer(to, offset),
                    self.dim(stride),
                    self.real_lanes(to)
                )
            }
            Pattern::Scattered(offsets) => {
                format!(
                    "{}({raw}, {}, {}, {});",
                    self.mover("scatter", to),
                    to.array,
                    self.lanes(offsets),
                    self.real_lanes(to)
                )
            }
        }
    }
}
