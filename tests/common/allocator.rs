//! An allocator that notes what each thread asks for. On a CPU device, kfuse's buffers of less than
//! 2 MiB come from it too.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

/// How many allocations some work made, and the bytes of the largest.
#[derive(Clone, Copy, Debug)]
pub struct Asked {
    pub count: usize,
    pub largest: usize,
}

const NOTHING: Asked = Asked { count: 0, largest: 0 };

thread_local!(static ASKED: Cell<Asked> = const { Cell::new(NOTHING) });

/// Does `work`, and gives its result and what it asked for on this thread.
pub fn watch<T>(work: impl FnOnce() -> T) -> (T, Asked) {
    ASKED.set(NOTHING);
    (work(), ASKED.get())
}

struct Watched;

// SAFETY: it passes every request on to the system's allocator.
unsafe impl GlobalAlloc for Watched {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let Asked { count, largest } = ASKED.get();
        ASKED.set(Asked { count: count + 1, largest: largest.max(layout.size()) });
        // SAFETY: the caller's promises hold for the system's allocator too.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(start, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Watched = Watched;
