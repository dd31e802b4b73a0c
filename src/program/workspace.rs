//! The lists that a call fills. A program keeps them empty between calls, so that a repeated call
//! allocates nothing.

use super::access::Extent;
use super::call::Input;
use crate::runtime::{Binding, Buffer, Destination, DeviceTensor, FaultBuffer, Source, Span};

#[derive(Default)]
pub(super) struct Workspace {
    pub inputs: Vec<Input<'static>>,
    pub outputs: Vec<Option<Destination<'static>>>,
    pub sizes: Vec<(usize, usize)>,
    pub lists: JobLists,
    pub moved: Moved,
}

/// The results that take the place of their destination's memory, each with its output.
pub(super) type Moved = Vec<(usize, DeviceTensor)>;

/// The lists of a job.
#[derive(Default)]
pub(super) struct JobLists {
    pub sources: Vec<Source<'static>>,
    pub bindings: Vec<Binding<'static>>,
    pub spans: Vec<Span>,
    pub extents: Vec<Extent>,
    pub replaced: Vec<(usize, usize)>,
    pub key: Vec<i64>,
    pub scratch: Vec<Option<Buffer>>,
    /// One that holds no report.
    pub faults: Option<FaultBuffer>,
}

/// Empties a list, and gives its memory to elements that differ only in their lifetime.
pub(super) fn recycle<T, U>(mut list: Vec<T>) -> Vec<U> {
    list.clear();
    // Collecting a vector's own iterator keeps its allocation.
    list.into_iter().map(|_| unreachable!("the list is empty")).collect()
}
