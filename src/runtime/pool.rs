//! Keeps released allocations for reuse, and counts the memory that a device holds. No OpenCL.
//!
//! A fresh allocation costs page faults on a CPU and a slow driver call on a GPU, so a repeated
//! call should make none.

use std::collections::VecDeque;

const SMALLEST_CLASS: usize = 256;
const CLASSES_PER_DOUBLING: usize = 16;
const MAX_IDLE_BLOCKS: usize = 1024;

/// The capacity that serves a request: never 0, and at most a sixteenth more, small sizes aside.
pub fn size_class(bytes: usize) -> usize {
    let step = (1 << bytes.max(1).ilog2()) / CLASSES_PER_DOUBLING;
    bytes.max(1).checked_next_multiple_of(step.max(SMALLEST_CLASS)).unwrap_or(bytes)
}

/// An allocation and its size.
pub struct Block<T> {
    pub memory: T,
    pub capacity: usize,
}

pub struct Pool<T> {
    /// The longest idle first.
    idle: VecDeque<Block<T>>,
    idle_bytes: usize,
    used_bytes: usize,
    device_bytes: usize,
}

impl<T> Pool<T> {
    /// A pool for a device with this much memory, of which it keeps at most a quarter idle.
    pub fn new(device_bytes: usize) -> Pool<T> {
        Pool { idle: VecDeque::new(), idle_bytes: 0, used_bytes: 0, device_bytes }
    }

    /// The bytes of the blocks that are handed out.
    pub fn used_bytes(&self) -> usize {
        self.used_bytes
    }

    /// The idle block of this capacity that was used last, and so is likeliest to be in cache.
    pub fn take(&mut self, capacity: usize) -> Option<Block<T>> {
        let index = self.idle.iter().rposition(|block| block.capacity == capacity)?;
        self.idle_bytes -= capacity;
        self.used_bytes += capacity;
        self.idle.remove(index)
    }

    /// Makes room for a new block and counts it as used, or returns false if it cannot fit.
    /// A CPU's driver would hand it out regardless, and leave the process to be killed.
    pub fn reserve(&mut self, capacity: usize) -> bool {
        // Reusing an adopted block can take the count beyond the device's memory.
        let free = self.device_bytes.saturating_sub(self.used_bytes);
        let Some(spare) = free.checked_sub(capacity) else { return false };
        self.shrink(spare);
        self.used_bytes += capacity;
        true
    }

    /// Stops counting a block: its allocation failed, or it is freed or given away.
    pub fn cancel(&mut self, capacity: usize) {
        self.used_bytes -= capacity;
    }

    /// Takes back a block that was reserved or taken.
    pub fn put(&mut self, block: Block<T>) {
        self.used_bytes -= block.capacity;
        self.adopt(block);
    }

    /// Takes in a block that it no longer counted.
    pub fn adopt(&mut self, block: Block<T>) {
        self.idle_bytes += block.capacity;
        self.idle.push_back(block);
        self.shrink(self.device_bytes / 4);
    }

    /// Frees the longest idle blocks until at most `idle_bytes` are left.
    pub fn shrink(&mut self, idle_bytes: usize) {
        while (self.idle_bytes > idle_bytes || self.idle.len() > MAX_IDLE_BLOCKS)
            && let Some(block) = self.idle.pop_front()
        {
            self.idle_bytes -= block.capacity;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pool_with(device_bytes: usize, capacities: &[usize]) -> Pool<usize> {
        let mut pool = Pool::new(device_bytes);
        for (memory, &capacity) in capacities.iter().enumerate() {
            assert!(pool.reserve(capacity));
            pool.put(Block { memory, capacity });
        }
        pool
    }

    fn idle(pool: &Pool<usize>) -> Vec<usize> {
        pool.idle.iter().map(|block| block.memory).collect()
    }

    #[test]
    fn classes_hold_the_request_and_waste_little() {
        assert_eq!([0, 1, 256, 257, 1 << 27].map(size_class), [256, 256, 256, 512, 1 << 27]);
        for bytes in [4097, 100_000, (1 << 27) + 1, usize::MAX] {
            assert!(size_class(bytes) - bytes <= bytes / 16, "{bytes}");
        }
    }

    #[test]
    fn the_latest_block_of_the_class_is_reused() {
        let mut pool = pool_with(1000, &[10, 10, 20]);
        let taken = [10, 10, 10].map(|capacity| pool.take(capacity).map(|block| block.memory));
        assert_eq!(taken, [Some(1), Some(0), None]);
        assert_eq!(pool.used_bytes(), 20);
    }

    #[test]
    fn idle_bytes_and_blocks_are_bounded() {
        assert_eq!(idle(&pool_with(400, &[40, 50, 50])), [1, 2]);
        assert_eq!(idle(&pool_with(1 << 20, &[1; 2000])).len(), MAX_IDLE_BLOCKS);
    }

    #[test]
    fn an_adopted_block_does_not_lift_the_limit() {
        let mut pool = pool_with(400, &[]);
        assert!(pool.reserve(390));
        pool.adopt(Block { memory: 0, capacity: 50 });
        assert!(pool.take(50).is_some() && !pool.reserve(1));
    }

    #[test]
    fn idle_blocks_give_way_and_used_ones_do_not() {
        let mut pool = pool_with(400, &[50, 50]);
        assert!(pool.reserve(350));
        assert_eq!(idle(&pool), [1]);
        assert!(!pool.reserve(51));
        pool.cancel(350);
        assert!(pool.reserve(400));
    }
}
