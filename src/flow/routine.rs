//! The steps that are a launch of their own, from whole operands in memory to a whole result.

use std::sync::Arc;

use kfuse_ir::Dim;
use kfuse_ir::op::Combine;

use super::LoopCall;

/// Only the order of an operand's elements counts, and not its shape. Those that sort take keys, which
/// are `i32` or `i64`, in rows of length `row`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Routine {
    /// Sorts each of a row's runs. The last may be short or empty.
    Sort { row: Dim, run: Dim, runs: usize },
    /// Merges each two of a row's sorted runs.
    Merge { row: Dim, run: Dim, runs: usize },
    /// Gives the keys -1 and 0 of the first operand's sorted rows the order that they have in the
    /// second's. They are the two zeros of floats. It works in the first operand's memory.
    Zeros { row: Dim },
    /// The elements that each sorted row would have from `first` on, as far as the result's last axis goes.
    Select { row: Dim, first: Dim },
    /// Combines the rows between each two starts, in so many `matrices` of `length` rows of `width` elements.
    Segments { combine: Combine, matrices: Dim, length: Dim, width: Dim },
    /// Counts the true elements in each block of a mask.
    Count { block: usize },
    /// The positions of a mask's first true elements, given the running total of its blocks' counts.
    Positions { block: usize },
    /// A target whose rows have taken in rows of values, all of length `width`. The third operand is
    /// sorted, and has the number of a target's row in each upper half and of a value's in the lower.
    Scatter { combine: Combine, width: Dim },
    /// All the trips of a loop.
    Loop(Arc<LoopCall>),
    /// A further result of the loop that is its operand, which that launch stores too.
    Result,
}

impl Routine {
    pub fn name(&self) -> &'static str {
        match self {
            Routine::Sort { .. } => "sort",
            Routine::Merge { .. } => "merge",
            Routine::Zeros { .. } => "order_zeros",
            Routine::Select { .. } => "select",
            Routine::Count { .. } => "count_nonzero",
            Routine::Positions { .. } => "flatnonzero",
            Routine::Scatter { .. } => "scatter",
            Routine::Segments { .. } => "reduceat",
            Routine::Loop(_) | Routine::Result => "loop",
        }
    }

    /// Its parameters, for a text form.
    pub fn details(&self) -> String {
        match self {
            Routine::Sort { run, .. } | Routine::Merge { run, .. } => format!("run={run}"),
            Routine::Loop(call) => match &call.inner.range {
                Some(range) => format!("trips={}", range.count),
                None => "while".to_owned(),
            },
            Routine::Result => "result".to_owned(),
            Routine::Zeros { row } => format!("row={row}"),
            Routine::Select { first, .. } => format!("first={first}"),
            Routine::Count { block } | Routine::Positions { block } => format!("block={block}"),
            Routine::Scatter { combine, .. } | Routine::Segments { combine, .. } => {
                combine.name().to_owned()
            }
        }
    }
}
