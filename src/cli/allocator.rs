//! The command's allocator. Planning a large graph is mostly small allocations, at which the
//! system's is slow. Large ones stay with the system, which takes a tensor's pages back at once.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::Once;

use mimalloc::sys::{mi_option_allow_thp, mi_option_arena_reserve};
use mimalloc::{MiMalloc, option_set};

const LARGE_BYTES: usize = 128 << 10;

#[global_allocator]
static ALLOCATOR: BySize = BySize;

struct BySize;

fn is_large(bytes: usize) -> bool {
    bytes >= LARGE_BYTES
}

/// `main` would be too late to set the options, as Rust allocates before it.
fn small() -> MiMalloc {
    static CONFIGURED: Once = Once::new();
    CONFIGURED.call_once(|| {
        // In KiB. Under `ulimit -v`, the usual gibibyte would leave no room for the driver.
        option_set(mi_option_arena_reserve, 32 << 10);
        // Fresh huge pages can take a virtual machine seconds. The device's pool still gets them.
        option_set(mi_option_allow_thp, 0);
    });
    MiMalloc
}

// SAFETY: a block's size decides its allocator, and callers give that size back with the block.
unsafe impl GlobalAlloc for BySize {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: both ask what this method asks.
        unsafe {
            if is_large(layout.size()) { System.alloc(layout) } else { small().alloc(layout) }
        }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: both ask what this method asks.
        unsafe {
            match is_large(layout.size()) {
                true => System.alloc_zeroed(layout),
                false => small().alloc_zeroed(layout),
            }
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the block goes back to the allocator that gave it.
        unsafe {
            match is_large(layout.size()) {
                true => System.dealloc(block, layout),
                false => MiMalloc.dealloc(block, layout),
            }
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        // SAFETY: the caller vouches for the block, and that `bytes` makes a layout. A block that
        // changes allocators is copied as far as both reach.
        unsafe {
            match (is_large(layout.size()), is_large(bytes)) {
                (true, true) => System.realloc(block, layout, bytes),
                (false, false) => MiMalloc.realloc(block, layout, bytes),
                _ => {
                    let new = self.alloc(Layout::from_size_align_unchecked(bytes, layout.align()));
                    if !new.is_null() {
                        new.copy_from_nonoverlapping(block, bytes.min(layout.size()));
                        self.dealloc(block, layout);
                    }
                    new
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_keeps_its_contents_as_it_changes_allocators() {
        let mut numbers = Vec::new();
        (0..LARGE_BYTES).for_each(|n| numbers.push(n));
        assert!(numbers.iter().copied().eq(0..LARGE_BYTES));
        numbers.truncate(100);
        numbers.shrink_to_fit();
        assert!(numbers.into_iter().eq(0..100));
    }
}
