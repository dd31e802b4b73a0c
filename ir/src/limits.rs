//! The limits on a graph, which `docs/limits.md` states. They keep a small text from taking much
//! time or memory. One may be raised, and never lowered.

/// The most elements that a tensor may have. Index arithmetic then stays far inside 64 bits.
pub const MAX_ELEMENTS: i64 = 1 << 48;
/// The longest axis that may be sorted. A position then fits in 32 bits beside its key.
pub const MAX_SORTED: i64 = (1 << 31) - 1;
/// The greatest size that the data may give. A scatter into so many bins can still be sorted by them.
pub const MAX_FOUND: i64 = MAX_SORTED;
/// The most axes that a tensor may have.
pub const MAX_RANK: usize = 16;
/// The most primitive operations that a builder takes, dead ones included.
pub const MAX_NODES: usize = 1 << 20;
/// The most named sizes in a graph.
pub const MAX_SIZES: usize = 4096;
/// The longest name of an input, an output or a size.
pub const MAX_NAME_BYTES: usize = 1024;
/// The most numbers and sizes in one dimension, multiplied out.
pub const MAX_DIM_PARTS: usize = 256;
/// The most terms that multiplying a tensor's dimensions may make, as planning does.
pub const MAX_COUNT_TERMS: usize = 4096;
/// The greatest stride or dilation of a window.
pub const MAX_WINDOW_STEP: i64 = 1 << 31;
/// The most products and runs of zeros that a transposed convolution may be made of.
pub const MAX_PHASES: usize = 4096;
/// How deep an expression may nest. Each level takes stack.
pub const MAX_NESTING: usize = 100;
/// How deep loops and branches may nest.
pub const MAX_LOOP_DEPTH: usize = 16;
/// How many items the uses of named lists may come to, beyond one for each byte of the text.
pub const MAX_COPIED_ITEMS: usize = 1 << 22;
/// How many numbers and sizes an importer's arithmetic of shapes may make in all.
pub const MAX_FOLDED_PARTS: usize = 1 << 22;
