//! Where a format puts each tensor's elements, and what it puts around them.

use kfuse_ir::DType;

/// A tensor that a file is to hold.
pub struct Entry<'a> {
    pub name: &'a str,
    pub dtype: DType,
    pub shape: &'a [usize],
    pub bytes: u64,
    /// The CRC-32 of its elements, if the format has use for it. It never changes a length.
    pub checksum: u32,
}

/// One stretch of a file.
pub enum Piece {
    Bytes(Vec<u8>),
    /// The elements of the entry with this position.
    Elements(usize),
}
