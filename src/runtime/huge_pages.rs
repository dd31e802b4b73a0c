//! Memory in Linux's transparent huge pages, for the large buffers of a CPU device.
//!
//! Drivers allocate in 4 KiB pages, each of which costs a fault when first written and a TLB miss
//! whenever it is streamed.

use std::ptr;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::driver::Fault;
use super::host_memory::{Address, OUT_OF_MEMORY};

const HUGE_PAGE: usize = 2 << 20;

/// The size from which a buffer is worth the rounding to whole huge pages.
pub const THRESHOLD: usize = HUGE_PAGE;

/// Successive buffers start this much further into their first page, so that the same element of
/// each does not compete for one cache set. A multiple of the 128 bytes that OpenCL aligns to.
const STAGGER: usize = 4096 + 5 * 128;
const STAGGER_STEPS: usize = 31;

/// Where the nth buffer starts in its first huge page. None starts a page of 4 KiB: `malloc` puts
/// a large array 16 bytes into one, and loads from that wait for the stores just behind them.
fn offset(nth: usize) -> usize {
    (1 + nth % STAGGER_STEPS) * STAGGER
}

/// Pages that are unmapped when it is dropped.
pub struct Mapping {
    start: Address,
    bytes: usize,
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the whole of a mapping that `self` owns, and that no buffer uses any more.
        unsafe { libc::munmap(self.start.0.cast(), self.bytes) };
    }
}

/// A mapping, and where in it `bytes` zeroed bytes start. Where the kernel has no huge pages to
/// give, it has ordinary ones.
pub fn map(bytes: usize) -> Result<(Mapping, Address), Fault> {
    static CREATED: AtomicUsize = AtomicUsize::new(0);
    let offset = offset(CREATED.fetch_add(1, Ordering::Relaxed));
    let mapped = HUGE_PAGE + offset + bytes;
    let access = libc::PROT_READ | libc::PROT_WRITE;
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: a new anonymous mapping, at an address of the kernel's choice, aliases nothing.
    let start = unsafe { libc::mmap(ptr::null_mut(), mapped, access, flags, -1, 0) };
    if start == libc::MAP_FAILED {
        return Err(OUT_OF_MEMORY);
    }
    let first_page = start.map_addr(|address| address.next_multiple_of(HUGE_PAGE));
    // SAFETY: the mapping has a huge page to spare, so `offset + bytes` from there lie in it.
    unsafe { libc::madvise(first_page, offset + bytes, libc::MADV_HUGEPAGE) };
    let mapping = Mapping { start: Address(start.cast()), bytes: mapped };
    Ok((mapping, Address(first_page.cast::<u8>().wrapping_add(offset))))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn buffers_take_every_aligned_place_in_a_page_but_its_start() {
        let places: BTreeSet<usize> = (0..100).map(|nth| offset(nth) % 4096).collect();
        assert_eq!(places, (128..4096).step_by(128).collect());
    }
}
