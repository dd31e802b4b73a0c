//! A borrowed range of bytes, in the host's memory or in a buffer.

use std::ops::Range;

use smallvec::SmallVec;

use super::buffer::Provenance;
use super::host_memory::Address;
use super::{Buffer, Device};

/// A number for each axis. Common ranks need no allocation.
pub(crate) type Axes<T> = SmallVec<[T; 6]>;

/// Bytes that stay valid for `'a`.
#[derive(Clone, Copy)]
pub(crate) struct ByteRange<'a> {
    pub(super) base: Base<'a>,
    pub(super) bytes: usize,
}

#[derive(Clone, Copy)]
pub(super) enum Base<'a> {
    Host(Address),
    /// A buffer, and an offset in bytes.
    Device(&'a Buffer, usize),
}

impl<'a> ByteRange<'a> {
    pub(super) fn on_device(buffer: &'a Buffer, offset: usize, bytes: usize) -> ByteRange<'a> {
        ByteRange { base: Base::Device(buffer, offset), bytes }
    }

    /// # Safety
    /// The bytes must be valid for `'a`, for all that the range is used for.
    pub(super) unsafe fn on_host(start: *mut u8, bytes: usize) -> ByteRange<'a> {
        ByteRange { base: Base::Host(Address(start)), bytes }
    }

    /// Some of its bytes, if it has them.
    pub(super) fn part(self, offset: usize, bytes: usize) -> Option<ByteRange<'a>> {
        offset.checked_add(bytes).filter(|&end| end <= self.bytes)?;
        let base = match self.base {
            Base::Host(start) => Base::Host(Address(start.0.wrapping_add(offset))),
            Base::Device(buffer, start) => Base::Device(buffer, start + offset),
        };
        Some(ByteRange { base, bytes })
    }

    /// The device that holds it, or `None` for the host.
    pub fn device(&self) -> Option<&'a Device> {
        if let Base::Device(buffer, _) = self.base { Some(buffer.device()) } else { None }
    }

    /// How far into its buffer it starts. Host memory gets a buffer that starts with it.
    pub fn offset(&self) -> usize {
        if let Base::Device(_, offset) = self.base { offset } else { 0 }
    }

    /// Where it starts, and what kernels may do with it.
    pub fn provenance(&self) -> Provenance {
        match self.base {
            Base::Host(start) => Provenance::of_host(start),
            Base::Device(buffer, offset) => {
                let whole = buffer.provenance();
                Provenance { start: whole.start + offset, ..whole }
            }
        }
    }

    /// Its address space and its addresses. Two ranges share bytes only if these overlap.
    pub fn extent(&self) -> (usize, Range<usize>) {
        let Provenance { space, start, .. } = self.provenance();
        (space, start..start + self.bytes)
    }
}
