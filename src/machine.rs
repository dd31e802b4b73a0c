//! The plain facts about a device that planning goes by, and the source of random plans.

use std::cell::Cell;

use kfuse_ir::DType;

use crate::knobs::Knobs;

/// What fusing and scheduling know of a device.
#[derive(Clone, Debug)]
pub(crate) struct Machine {
    /// Elements in a vector of the CPU schedule.
    pub lanes: usize,
    /// How many work-items make progress at once.
    pub cores: usize,
    /// The most work-items in a launch.
    pub work_items: usize,
    /// Present for the work-group schedules.
    pub group: Option<Group>,
    /// The most arguments of a kernel, at 8 bytes each.
    pub arguments: usize,
    pub allocation_bytes: usize,
    /// The room for one work-item's arrays.
    pub private_bytes: usize,
    /// A kernel that moves at least this much stores past the cache.
    pub streaming_bytes: Option<usize>,
    /// Off, each operation is a kernel of its own.
    pub fuse: bool,
    pub knobs: Knobs,
    pub dice: Dice,
}

/// The part of a matrix product that a core holds in registers: some vectors of each of its rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Registers {
    pub lanes: usize,
    pub vectors: usize,
}

impl Registers {
    pub const ROWS: usize = 6;

    /// The columns that it spans.
    pub fn width(self) -> usize {
        self.lanes * self.vectors
    }
}

impl Machine {
    pub fn registers(&self, dtype: DType) -> Registers {
        // AVX2 has 16 registers. AVX-512 and NEON have 32.
        let vectors = if self.lanes == 8 { 2 } else { 4 };
        Registers { lanes: (self.lanes * 4 / held_bytes(dtype)).max(2), vectors }
    }
}

/// The bytes of an element in a register, or in a private or local array.
pub(crate) fn held_bytes(dtype: DType) -> usize {
    dtype.bytes().max(4)
}

/// The limits of a work-group.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Group {
    /// A power of two.
    pub size: usize,
    pub local_bytes: usize,
}

/// Overrules choices at random, so that tests reach the legal plans that costs never pick.
#[derive(Clone, Debug, Default)]
pub(crate) struct Dice(Option<Cell<u64>>);

impl Dice {
    pub fn new(seed: Option<u64>) -> Dice {
        Dice(seed.map(Cell::new))
    }

    /// A number below `sides`, if plans are to be random.
    pub fn roll(&self, sides: usize) -> Option<usize> {
        let state = self.0.as_ref()?;
        state.set(state.get().wrapping_add(0x9e37_79b9_7f4a_7c15));
        let mixed = (state.get() ^ state.get() >> 31).wrapping_mul(0xd6e8_feb8_6659_fd93);
        Some((mixed >> 32) as usize % sides)
    }

    /// `wise`, but in random plans the opposite one time in `odds`.
    pub fn choose(&self, wise: bool, odds: usize) -> bool {
        wise != (self.roll(odds) == Some(0))
    }
}
