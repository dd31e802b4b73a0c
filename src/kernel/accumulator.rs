//! A reduction or a scan in progress, and the algorithms that keep the language's order.

use kfuse_ir::DType;
use kfuse_ir::op::{Reducer, SCAN_GROUP};

use super::Type;
use crate::machine::held_bytes;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Accumulator {
    pub reducer: Reducer,
    pub algorithm: Algorithm,
    /// What it is fed.
    pub of: Type,
    /// Whether the lanes hold consecutive elements of one row, and not one row each.
    pub along: bool,
}

/// A `depth` is that of the stack on which totals wait for their pair, or 0 if none ever does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Algorithm {
    /// The order of a sum, with a block's lanes in so many vectors.
    Ordered {
        slots: usize,
        depth: u32,
    },
    /// The same for a row of just so many elements, each of which has a lane to itself.
    Short {
        count: usize,
    },
    /// The same for vectors that begin anywhere, whose elements wait in an array with this `room`.
    Staged {
        slots: usize,
        depth: u32,
        room: usize,
    },
    /// Adjacent pairs, as the totals of blocks fold.
    Pairs {
        depth: u32,
    },
    /// So many totals that take turns, where every order gives the same. If `narrow`, they are
    /// extremes of integers, kept as narrow as they are in memory.
    AnyOrder {
        chains: usize,
        narrow: bool,
    },
    /// The greatest or least float, by the integer extremes of its bits.
    Extreme,
    /// The position of an extreme, which if `wide` may need more than 31 bits.
    Position {
        wide: bool,
    },
    /// The sum of a matrix product, which takes in two factors at a time.
    Chain {
        depth: u32,
    },
    Scan,
    /// A scan that takes in one element after another.
    Running,
    /// A reduction by a thread group, of whose members `block` hold the lanes of one block.
    GroupFold {
        members: Members,
        block: usize,
        lanes: LaneOrder,
        depth: u32,
    },
    /// A sum by a whole work-group, whose members keep the vectors of so many steps. Those then pass
    /// through local memory, to one member for each lane of a block.
    GroupStaged {
        members: usize,
        steps: usize,
    },
    GroupPosition {
        members: Members,
        /// The distance between a member's lanes.
        spacing: usize,
    },
    GroupScan {
        members: Members,
    },
}

/// The work-items of a thread group: so many, so far apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Members {
    pub count: usize,
    pub stride: usize,
}

/// What the lanes of a member's vector are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum LaneOrder {
    /// Neighbouring lanes of a block.
    Adjacent,
    /// Lanes of a block that lie as far apart as it has members.
    Striped,
    /// Totals that fold as adjacent pairs.
    Pairs,
}

impl Accumulator {
    /// The consecutive elements of a row that one vector holds.
    pub fn step(self) -> usize {
        if self.along { self.of.lanes } else { 1 }
    }

    /// The type of a finished reduction.
    pub fn result(self) -> Type {
        let dtype = if self.reducer.is_arg() { DType::I64 } else { self.of.dtype };
        Type { dtype, lanes: if self.along { 1 } else { self.of.lanes } }
    }

    /// What each member exchanges through local memory, given the type of indices.
    pub(super) fn exchanges(self, index: DType) -> Vec<Type> {
        use Algorithm::*;
        let one = Type { lanes: 1, ..self.of };
        match self.algorithm {
            Ordered { .. } | Staged { .. } | Pairs { .. } | AnyOrder { .. } => Vec::new(),
            Short { .. } | Extreme | Position { .. } | Chain { .. } | Scan | Running => Vec::new(),
            GroupPosition { .. } => vec![one, Type { dtype: index, lanes: 1 }],
            GroupFold { block: 2.., lanes: LaneOrder::Adjacent, .. } => vec![self.of],
            GroupStaged { steps, .. } => vec![Type { lanes: steps * self.of.lanes, ..one }],
            GroupFold { .. } | GroupScan { .. } => vec![one],
        }
    }

    /// About how much one work-item holds of it.
    pub(super) fn bytes(self) -> usize {
        use Algorithm::*;
        let lanes = self.of.lanes;
        let elements = match self.algorithm {
            Ordered { slots, depth } => (slots + depth as usize) * lanes,
            Short { count } => count * lanes,
            Staged { slots, depth, room } => (slots + depth as usize) * lanes + room,
            Pairs { depth } | Chain { depth } => (1 + depth as usize) * lanes,
            GroupFold { depth, .. } => lanes + depth as usize,
            GroupStaged { steps, .. } => steps * lanes,
            Running => lanes,
            Scan => (2 + SCAN_GROUP.ilog2() as usize) * lanes,
            AnyOrder { chains, .. } => chains * lanes,
            Extreme | Position { .. } | GroupPosition { .. } | GroupScan { .. } => 3 * lanes,
        };
        elements * held_bytes(self.of.dtype)
    }
}
