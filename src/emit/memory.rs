//! Prints loads and stores.

use super::Printer;
use super::types::{held, stored};
use crate::index::Index;
use crate::kernel::{Access, Memory, Pattern};

impl Printer<'_> {
    /// A helper that moves the elements of this access, whatever they mean.
    fn mover(&mut self, component: &str, access: &Access) -> String {
        let (space, element) = match access.memory {
            Memory::Private => ("private", held(access.of.dtype)),
            Memory::Local => ("local", held(access.of.dtype)),
            Memory::Global => ("global", stored(access.of.dtype)),
        };
        let is_aligned = self.is_aligned(access);
        let aligned = if is_aligned { "_aligned" } else { "" };
        let name = format!("{component}{aligned}_{space}_{element}{}", access.of.lanes);
        self.helpers.define(component, name, access.of, |_, context| {
            context.insert("space", space);
            context.insert("aligned", &is_aligned);
            context.insert("E", element);
        })
    }

    /// Whether its vectors lie at multiples of their size, given where the caller's tensor starts.
    fn is_aligned(&self, access: &Access) -> bool {
        access.aligned && !self.unaligned.contains(&access.array.as_str())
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
                format!("vload{lanes}(0, {})", self.pointer(from, offset))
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
        if from.memory != Memory::Global { raw } else { self.helpers.unpack(from.of, &raw) }
    }

    pub(super) fn store(&mut self, to: &Access, element: &str, stream: bool) -> String {
        let packed = if to.memory != Memory::Global {
            element.to_owned()
        } else {
            self.helpers.pack(to.of, element)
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
                format!("vstore{lanes}({raw}, 0, {});", self.pointer(to, offset))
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
