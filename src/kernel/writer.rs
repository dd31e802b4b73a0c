//! A writer, which collects a run of stores into whole lines and streams those.

use kfuse_ir::DType;

use crate::machine::LINE;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Writer {
    pub dtype: DType,
    /// The most elements that it takes at once.
    pub room: usize,
}

impl Writer {
    /// How much it collects before it streams.
    pub const BYTES: usize = 1024;
    /// The latest elements that it then keeps, as an overlapping vector may come back to them.
    pub const KEPT: usize = 16;
    /// The lines that those can lie in, which it carries to the start of its array.
    pub const CARRIED: usize = 3;

    /// The length of its array.
    pub fn length(self) -> usize {
        (Writer::BYTES + Writer::CARRIED * LINE) / self.dtype.bytes() + Writer::KEPT + self.room
    }
}
