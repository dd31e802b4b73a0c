//! Buffers that live in host memory, for a device that works on that memory directly.
//!
//! Memory that is made here belongs to its buffer, and is freed only when the driver says that it
//! has destroyed that.

use std::alloc::{self, Layout};
use std::ffi::c_void;
use std::ptr::NonNull;

use ocl::core::{Mem, ffi};

use super::driver::{self, Fault, Handle, check};
use super::queue::Queue;

/// What OpenCL aligns buffers to.
const ALIGNMENT: usize = 128;

pub const OUT_OF_MEMORY: Fault = Fault::Status("the allocator", ffi::CL_OUT_OF_HOST_MEMORY);

/// An address in the host's memory.
#[derive(Clone, Copy, Debug)]
pub struct Address(pub *mut u8);

// SAFETY: an address is only a number. Whoever reads or writes through it says why that is sound.
unsafe impl Send for Address {}
// SAFETY: as above.
unsafe impl Sync for Address {}

/// A buffer of `bytes` bytes, which must not be 0, and the address at which they lie.
pub fn create_buffer(queue: &Queue, bytes: usize) -> Result<(Handle<Mem>, Address), Fault> {
    #[cfg(target_os = "linux")]
    if bytes >= super::huge_pages::THRESHOLD {
        let (mapping, start) = super::huge_pages::map(bytes)?;
        // SAFETY: the bytes lie in the mapping.
        return Ok((unsafe { buffer_owning(queue, start, bytes, mapping)? }, start));
    }
    let heap = Heap::new(bytes)?;
    let start = Address(heap.start.as_ptr());
    // SAFETY: the bytes are those of the allocation.
    Ok((unsafe { buffer_owning(queue, start, bytes, heap)? }, start))
}

/// A buffer in the memory at `start`, which keeps `owner` for as long as the driver may use it.
///
/// # Safety
/// `bytes` bytes at `start` must stay where they are until `owner` is dropped.
pub unsafe fn buffer_owning<T: Send + 'static>(
    queue: &Queue,
    start: Address,
    bytes: usize,
    owner: T,
) -> Result<Handle<Mem>, Fault> {
    extern "C" fn release<T>(_buffer: ffi::cl_mem, owner: *mut c_void) {
        // SAFETY: this box was leaked for the callback, which the driver calls once.
        drop(unsafe { Box::from_raw(owner.cast::<T>()) });
    }
    // SAFETY: the owner is dropped only by the callback, or if there is no buffer.
    let buffer = unsafe { queue.create_buffer_in(start.0, bytes)? };
    // If the callback is refused, the owner leaks: nothing says when it is free.
    let owner = Box::into_raw(Box::new(owner));
    let _permit = driver::enter()?;
    // SAFETY: the buffer is alive, and the callback expects exactly this pointer.
    check("clSetMemObjectDestructorCallback", unsafe {
        ffi::clSetMemObjectDestructorCallback(buffer.as_ptr(), Some(release::<T>), owner.cast())
    })?;
    Ok(buffer)
}

/// The alignment from which the driver works on lent memory itself, if it ever does. OpenCL lets
/// it keep a copy, and has no query for whether it will, so this tries it.
pub fn least_shared_alignment(queue: &Queue) -> Option<usize> {
    let is_shared = |alignment: usize| -> Result<bool, Fault> {
        let heap = Heap::new(4 * ALIGNMENT)?;
        let odd = (heap.start.addr().get() + ALIGNMENT).next_multiple_of(2 * ALIGNMENT) + alignment;
        let start = heap.start.as_ptr().with_addr(odd);
        let mut seen = [0];
        // SAFETY: `odd` is at most three alignments into the allocation, which the buffer keeps
        // alive. Each command has finished before the host touches the byte.
        unsafe {
            let buffer = buffer_owning(queue, Address(start), 1, heap)?;
            queue.write(&buffer, 0, &[1])?;
            // A blocking write may return once it has taken its bytes, as Intel's does.
            queue.finish()?;
            let written = start.read_volatile();
            start.write_volatile(2);
            queue.read(&buffer, 0, &mut seen)?;
            Ok((written, seen) == (1, [2]))
        }
    };
    [1, ALIGNMENT].into_iter().find(|&alignment| is_shared(alignment).unwrap_or(false))
}

/// Zeroed memory from the allocator.
struct Heap {
    start: NonNull<u8>,
    layout: Layout,
}

// SAFETY: it owns its memory, which any thread may free.
unsafe impl Send for Heap {}

impl Heap {
    fn new(bytes: usize) -> Result<Heap, Fault> {
        let heap = Layout::from_size_align(bytes.max(1), ALIGNMENT).ok().and_then(|layout| {
            // SAFETY: the size is not 0.
            Some(Heap { start: NonNull::new(unsafe { alloc::alloc_zeroed(layout) })?, layout })
        });
        heap.ok_or(OUT_OF_MEMORY)
    }
}

impl Drop for Heap {
    fn drop(&mut self) {
        // SAFETY: it was allocated with this layout, and no buffer uses it any more.
        unsafe { alloc::dealloc(self.start.as_ptr(), self.layout) };
    }
}
