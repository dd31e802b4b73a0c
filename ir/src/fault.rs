//! The errors that only a tensor's elements can cause, other than a bad index.
//!
//! A bad index is the one error that a kernel can report. So a graph signals each of these by an
//! index that no axis is long enough for, and the error is worded from that index.

use crate::Error;

macro_rules! faults {
    ($($name:ident $message:literal)*) => {
        /// What is wrong with the elements that a function was given.
        #[derive(Clone, Copy)]
        #[allow(missing_docs)]
        pub enum Fault { $($name),* }

        const MESSAGES: &[&str] = &[$($message),*];
    };
}

// Printed graphs hold the indices, so a new fault goes at the end.
faults! {
    NegativeBin "bincount takes no negative number"
    NegativeCount "repeat takes no negative count"
    NegativeStart "reduceat takes no negative index"
    BadRange "the range of a histogram must be finite, and must not fall"
    NarrowBins "a histogram has too many bins for its range"
    FallingEdges "the edges of a histogram must not fall"
    UnorderedBins "the bins of digitize must all rise or all fall"
    BadQuantile "a quantile must be from 0 to 1, and a percentile from 0 to 100"
    ZeroPeriod "the period of interp must not be 0"
    NoBins "a histogram needs at least one bin"
}

const FIRST: i64 = -(1 << 62) - 1000;

impl Fault {
    /// The index that stands for it.
    pub(crate) fn index(self) -> i64 {
        FIRST - self as i64
    }

    /// The error for it, where it is known as the graph is built.
    pub(crate) fn error(self) -> Error {
        Error::graph(MESSAGES[self as usize])
    }

    /// The message of the fault that an index stands for.
    pub(crate) fn message_for(index: i128) -> Option<&'static str> {
        MESSAGES.get(usize::try_from(i128::from(FIRST) - index).ok()?).copied()
    }

    /// Whether an error with this message is about a bad value, and not about an index.
    pub fn is_in(message: &str) -> bool {
        let index = MESSAGES[Fault::NegativeStart as usize];
        MESSAGES.iter().any(|own| *own != index && message.contains(own))
    }
}
