//! Large buffers of a CPU device, in Linux's transparent huge pages.
//!
//! Drivers allocate in 4 KiB pages, each of which costs a fault when first written and a TLB miss
//! whenever it is streamed. The memory made here belongs to the driver's buffer, and is unmapped
//! only when the driver says that it has destroyed that.

use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::{AtomicUsize, Ordering};

use ocl::core::{Mem, ffi};

use super::driver::{self, Fault, Handle, check};
use super::queue::Queue;

const HUGE_PAGE: usize = 2 << 20;

/// The size from which a buffer is worth the rounding to whole huge pages.
pub const THRESHOLD: usize = HUGE_PAGE;

/// Successive buffers start this much further into their first page, so that the same element of
/// each does not compete for one cache set. A multiple of the 128 bytes that OpenCL aligns to.
const STAGGER: usize = 4096 + 5 * 128;
const STAGGER_STEPS: usize = 32;

struct Mapping {
    start: *mut c_void,
    bytes: usize,
}

impl Mapping {
    fn new(bytes: usize) -> Result<Mapping, Fault> {
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        // SAFETY: a new anonymous mapping, at an address of the kernel's choice, aliases nothing.
        match unsafe { libc::mmap(ptr::null_mut(), bytes, access, flags, -1, 0) } {
            libc::MAP_FAILED => Err(Fault::Status("mmap", ffi::CL_OUT_OF_HOST_MEMORY)),
            start => Ok(Mapping { start, bytes }),
        }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the whole of a mapping that `self` owns, and that no buffer uses any more.
        unsafe { libc::munmap(self.start, self.bytes) };
    }
}

extern "C" fn unmap(_buffer: ffi::cl_mem, mapping: *mut c_void) {
    // SAFETY: `create_buffer` leaked this box for the callback, which the driver calls once.
    drop(unsafe { Box::from_raw(mapping.cast::<Mapping>()) });
}

/// A buffer of `bytes` bytes. Where the kernel has no huge pages to give, it has ordinary ones.
pub fn create_buffer(queue: &Queue, bytes: usize) -> Result<Handle<Mem>, Fault> {
    static CREATED: AtomicUsize = AtomicUsize::new(0);
    let offset = CREATED.fetch_add(1, Ordering::Relaxed) % STAGGER_STEPS * STAGGER;
    let mapping = Mapping::new(HUGE_PAGE + offset + bytes)?;
    let first_page = mapping.start.map_addr(|address| address.next_multiple_of(HUGE_PAGE));
    // SAFETY: the mapping has a huge page to spare, so `offset + bytes` from `first_page` lie in
    // it. It outlives the buffer, as it is freed only by the callback or if there is no buffer.
    let buffer = unsafe {
        libc::madvise(first_page, offset + bytes, libc::MADV_HUGEPAGE);
        queue.create_buffer_in(first_page.cast::<u8>().add(offset), bytes)?
    };
    // If the callback is refused, the mapping leaks, untouched: nothing says when it is free.
    let mapping = Box::into_raw(Box::new(mapping));
    let _permit = driver::enter()?;
    // SAFETY: the buffer is alive, and `unmap` expects exactly this pointer.
    check("clSetMemObjectDestructorCallback", unsafe {
        ffi::clSetMemObjectDestructorCallback(buffer.as_ptr(), Some(unmap), mapping.cast())
    })?;
    Ok(buffer)
}
