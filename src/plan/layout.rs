//! How a call's inputs and outputs lie in their buffers, as far as kernels must know.

use super::Place;

/// By default each has a buffer to itself, which it starts at and which is well aligned.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Layout {
    /// Whether one starts further into its buffer. Kernels then take an offset for each, so that
    /// one program serves all such calls.
    pub shifted: bool,
    /// Whether one is aligned only for its elements.
    pub unaligned: bool,
    /// The inputs whose place an output may take, each with that output.
    pub replaced: Vec<(usize, usize)>,
}

impl Layout {
    /// Whether a launch takes an offset for a buffer in this place.
    pub fn shifts(&self, place: Place) -> bool {
        self.shifted && matches!(place, Place::Input(_) | Place::Output(_))
    }

    /// How many buffers fit in `room` arguments, in a graph with this many inputs and outputs.
    pub(super) fn buffers(&self, room: usize, ports: usize) -> usize {
        if self.shifted { room - ports.min(room.div_ceil(2)) } else { room }
    }
}
