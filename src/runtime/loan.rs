//! The host memory that a call lends to the driver, and the buffers over it.
//!
//! OpenCL leaves commands on buffers over the same host memory undefined. So tensors of a call that
//! overlap share one buffer, and calls that overlap run one by one, as their launches would anyway.

use std::ops::Range;
use std::sync::{Condvar, Mutex, PoisonError};

use super::buffer::{Provenance, Storage};
use super::driver::{Fault, lock};
use super::host_memory::Address;
use super::{Buffer, Device};

/// What the calls on one device have lent.
#[derive(Default)]
pub(super) struct Loans {
    entries: Mutex<Entries>,
    returned: Condvar,
}

#[derive(Default)]
struct Entries {
    /// In order and apart, each with its term.
    lent: Vec<(Range<usize>, Term)>,
    /// Waking nobody would cost a system call.
    waiting: usize,
}

/// For how long memory is lent.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Term {
    /// Until launches have ended, which another call can wait for.
    Short,
    /// While the caller's own code runs too, which may be what makes the other call.
    Open,
}

/// Addresses that one buffer covers.
pub(crate) struct Span {
    start: Address,
    bytes: usize,
    buffer: Option<Buffer>,
}

impl Span {
    fn range(&self) -> Range<usize> {
        self.start.0.addr()..self.start.0.addr() + self.bytes
    }
}

/// A place in a loan.
#[derive(Clone, Copy)]
pub(super) struct SpanOffset {
    span: usize,
    /// In bytes.
    pub offset: usize,
}

pub(super) struct Loan<'a> {
    device: &'a Device,
    /// In order and apart.
    spans: Vec<Span>,
    is_entered: bool,
}

impl<'a> Loan<'a> {
    /// Plans buffers for ranges that the device can share. `spans` is empty, and only saves
    /// allocating.
    pub fn new(
        device: &'a Device,
        ranges: impl Iterator<Item = (Address, usize)>,
        mut spans: Vec<Span>,
    ) -> Loan<'a> {
        spans.extend(ranges.map(|(start, bytes)| Span { start, bytes, buffer: None }));
        spans.sort_unstable_by_key(|span| span.range().start);
        spans.dedup_by(|next, span| {
            let joined = span.bytes.max(next.range().end - span.range().start);
            let overlaps = next.range().start < span.range().end;
            if overlaps && joined <= device.info().max_allocation_bytes {
                span.bytes = joined;
            }
            overlaps
        });
        Loan { device, spans, is_entered: false }
    }

    /// Where these bytes are, if a buffer covers them from a whole number of elements on.
    pub fn find(&self, start: Address, bytes: usize, element: usize) -> Option<SpanOffset> {
        let start = start.0.addr();
        let span = self.spans.partition_point(|span| span.range().start <= start).checked_sub(1)?;
        let offset = start - self.spans[span].range().start;
        (offset + bytes <= self.spans[span].bytes && offset.is_multiple_of(element))
            .then_some(SpanOffset { span, offset })
    }

    /// Waits until no other call has lent any of it. If that may never be, it lends nothing.
    pub fn begin(&mut self, term: Term) {
        if self.spans.is_empty() {
            return;
        }
        let Loans { entries, returned } = self.device.loans();
        let mut entries = lock(entries);
        while let Some(conflict) = self.spans.iter().find_map(|span| entries.conflict(span.range()))
        {
            if conflict == Term::Open {
                return self.spans.clear();
            }
            entries.waiting += 1;
            entries = returned.wait(entries).unwrap_or_else(PoisonError::into_inner);
            entries.waiting -= 1;
        }
        entries.lent.extend(self.spans.iter().map(|span| (span.range(), term)));
        entries.lent.sort_unstable_by_key(|(range, _)| range.start);
        self.is_entered = true;
    }

    /// Makes the buffer that has this position, unless it is there.
    ///
    /// # Safety
    /// The memory must stay valid, and the loan must not end, until the commands that use it have.
    pub unsafe fn open(&mut self, position: SpanOffset) -> Result<(), Fault> {
        let span = &mut self.spans[position.span];
        if span.buffer.is_none() {
            // SAFETY: the caller vouches for it. The driver works on the bytes themselves, and so
            // writes nothing back.
            let memory = unsafe { self.device.queue().create_buffer_in(span.start.0, span.bytes)? };
            let storage = Storage::Foreign(memory, Provenance::of_host(span.start));
            span.buffer = Some(Buffer::new(self.device, storage, span.bytes));
            #[cfg(all(feature = "testing", debug_assertions))]
            audit::created(span);
        }
        Ok(())
    }

    pub fn buffer(&self, position: SpanOffset) -> &Buffer {
        self.spans[position.span].buffer.as_ref().expect("the position was opened")
    }

    /// Releases the buffers, and gives back the room for spans.
    pub fn end(&mut self) -> Vec<Span> {
        for span in &mut self.spans {
            #[cfg(all(feature = "testing", debug_assertions))]
            audit::released(span);
            span.buffer = None;
        }
        if std::mem::take(&mut self.is_entered) {
            let Loans { entries, returned } = self.device.loans();
            let mut entries = lock(entries);
            let own = |start| self.spans.binary_search_by_key(&start, |span| span.range().start);
            entries.lent.retain(|(range, _)| own(range.start).is_err());
            if entries.waiting > 0 {
                returned.notify_all();
            }
        }
        self.spans.clear();
        std::mem::take(&mut self.spans)
    }
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        self.end();
    }
}

impl Entries {
    /// The term of a loan that has some of these addresses.
    fn conflict(&self, range: Range<usize>) -> Option<Term> {
        let next = self.lent.partition_point(|(lent, _)| lent.end <= range.start);
        self.lent.get(next).filter(|(lent, _)| lent.start < range.end).map(|&(_, term)| term)
    }
}

/// Asserts, apart from the list of loans, that no two live buffers of a device overlap.
#[cfg(all(feature = "testing", debug_assertions))]
mod audit {
    use super::*;

    /// Each with the address of its device's list of loans.
    static LIVE: Mutex<Vec<(usize, Range<usize>)>> = Mutex::new(Vec::new());

    fn entry(span: &Span) -> Option<(usize, Range<usize>)> {
        Some((std::ptr::from_ref(span.buffer.as_ref()?.device().loans()).addr(), span.range()))
    }

    pub fn created(span: &Span) {
        let (mut live, (device, new)) = (lock(&LIVE), entry(span).expect("it has a buffer"));
        for (_, old) in live.iter().filter(|entry| entry.0 == device) {
            assert!(old.end <= new.start || new.end <= old.start, "{old:x?} overlaps {new:x?}");
        }
        live.push((device, new));
    }

    pub fn released(span: &Span) {
        if let Some(gone) = entry(span) {
            lock(&LIVE).retain(|entry| *entry != gone);
        }
    }
}
