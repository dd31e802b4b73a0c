//! Keeps released allocations for reuse, and counts the memory that a device holds. No OpenCL.
//!
//! A fresh allocation costs page faults on a CPU and a slow driver call on a GPU, so a repeated
//! call should make none. Yet idle memory is lost to the host, so it follows recent use: a block
//! serves smaller requests too, gives way to a larger one, and is freed when calls do without it.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

const SMALLEST_CLASS: usize = 256;
const CLASSES_PER_DOUBLING: usize = 16;
const MAX_IDLE_BLOCKS: usize = 1024;
/// A block serves requests down to this many times smaller.
const LOOSEST_FIT: usize = 2;
/// What the pool may hold beyond twice the peak of use, so that small work never waits for it.
const SLACK_BYTES: usize = 32 << 20;
/// An idle block is freed after this many calls. One step of training can take hundreds.
const MANY_CALLS: u64 = 1024;
/// Or after this many, if they take so long that allocating anew costs little beside them.
const FEW_CALLS: u64 = 16;
const LONG_TIME: Duration = Duration::from_secs(5);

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

struct Idle<T> {
    block: Block<T>,
    /// When it came back, by the count of calls and by the clock.
    call: u64,
    time: Instant,
}

pub struct Pool<T> {
    /// The longest idle first.
    idle: VecDeque<Idle<T>>,
    idle_bytes: usize,
    used_bytes: usize,
    /// Of the blocks that the host holds as results.
    given_bytes: usize,
    /// The most that was used and given at one time, lately.
    peak_bytes: usize,
    device_bytes: usize,
    calls: u64,
}

impl<T> Pool<T> {
    /// A pool for a device with this much memory, of which it keeps at most a quarter idle.
    pub fn new(device_bytes: usize) -> Pool<T> {
        Pool {
            idle: VecDeque::new(),
            idle_bytes: 0,
            used_bytes: 0,
            given_bytes: 0,
            peak_bytes: 0,
            device_bytes,
            calls: 0,
        }
    }

    /// The bytes of the blocks that are handed out.
    pub fn used_bytes(&self) -> usize {
        self.used_bytes
    }

    /// The smallest idle block that serves this capacity. Among equals it is the one that was used
    /// last, and so is likeliest to be in cache.
    pub fn take(&mut self, capacity: usize) -> Option<Block<T>> {
        let exact = self.idle.iter().rposition(|idle| idle.block.capacity == capacity);
        let loose = || {
            // A device that is filling up has no room to waste.
            let spare = (self.device_bytes / 2).saturating_sub(self.used_bytes);
            let fits = capacity..=capacity.saturating_mul(LOOSEST_FIT).min(spare);
            let fitting = self.capacities().rev().filter(|(size, _)| fits.contains(size));
            fitting.min_by_key(|&(size, _)| size).map(|(_, index)| index)
        };
        let block = self.remove(exact.or_else(loose)?)?;
        self.count(block.capacity);
        Some(block)
    }

    /// Makes room for a new block and counts it as used, or returns false if it cannot fit.
    /// A CPU's driver would hand it out regardless, and leave the process to be killed.
    pub fn reserve(&mut self, capacity: usize) -> bool {
        // Reusing an adopted block can take the count beyond the device's memory.
        let free = self.device_bytes.saturating_sub(self.used_bytes);
        let Some(spare) = free.checked_sub(capacity) else { return false };
        self.count(capacity);
        // The new block can do the work of one that is a little smaller.
        let served = capacity.div_ceil(LOOSEST_FIT)..capacity;
        if let Some((_, index)) = self.capacities().filter(|(size, _)| served.contains(size)).max()
        {
            self.remove(index);
        }
        self.shrink(spare);
        // What this call or the last has used stays, so that a repeated call finds all it needs.
        let limit = self.peak_bytes.saturating_mul(2).saturating_add(SLACK_BYTES);
        while self.held_bytes() > limit && self.oldest_has_missed(2) {
            self.remove(0);
        }
        true
    }

    /// Stops counting a block: its allocation failed, or it is freed.
    pub fn cancel(&mut self, capacity: usize) {
        self.used_bytes -= capacity;
    }

    /// Takes back a block that was reserved or taken.
    pub fn put(&mut self, block: Block<T>) {
        self.used_bytes -= block.capacity;
        self.keep(block);
    }

    /// Leaves a block to the host. It no longer counts against the device's memory.
    pub fn give(&mut self, capacity: usize) {
        self.used_bytes -= capacity;
        self.given_bytes += capacity;
    }

    /// Takes back a block that was given.
    pub fn adopt(&mut self, block: Block<T>) {
        self.given_bytes -= block.capacity;
        self.keep(block);
    }

    /// Counts a call, and frees the blocks that recent ones have done without.
    pub fn end_call(&mut self, now: impl Fn() -> Instant) {
        self.calls += 1;
        while self.oldest_has_missed(FEW_CALLS)
            && (self.oldest_has_missed(MANY_CALLS) || now() - self.idle[0].time >= LONG_TIME)
        {
            self.remove(0);
        }
        self.peak_bytes = self.peak_bytes.min(self.held_bytes());
    }

    /// Frees the longest idle blocks until at most `idle_bytes` are left.
    pub fn shrink(&mut self, idle_bytes: usize) {
        while self.idle_bytes > idle_bytes || self.idle.len() > MAX_IDLE_BLOCKS {
            self.remove(0);
        }
    }

    fn held_bytes(&self) -> usize {
        self.used_bytes + self.given_bytes + self.idle_bytes
    }

    /// The capacity and the index of each idle block.
    fn capacities(&self) -> impl DoubleEndedIterator<Item = (usize, usize)> {
        self.idle.iter().enumerate().map(|(index, idle)| (idle.block.capacity, index))
    }

    fn oldest_has_missed(&self, calls: u64) -> bool {
        self.idle.front().is_some_and(|idle| self.calls - idle.call >= calls)
    }

    fn count(&mut self, capacity: usize) {
        self.used_bytes += capacity;
        self.peak_bytes = self.peak_bytes.max(self.used_bytes + self.given_bytes);
    }

    fn keep(&mut self, block: Block<T>) {
        self.idle_bytes += block.capacity;
        self.idle.push_back(Idle { block, call: self.calls, time: Instant::now() });
        self.shrink(self.device_bytes / 4);
    }

    fn remove(&mut self, index: usize) -> Option<Block<T>> {
        let Idle { block, .. } = self.idle.remove(index)?;
        self.idle_bytes -= block.capacity;
        Some(block)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;

    fn pool_with(device_bytes: usize, capacities: &[usize]) -> Pool<usize> {
        let mut pool = Pool::new(device_bytes);
        capacities.iter().for_each(|&capacity| assert!(pool.reserve(capacity)));
        (0..).zip(capacities).for_each(|(memory, &capacity)| pool.put(Block { memory, capacity }));
        pool
    }

    fn idle(pool: &Pool<usize>) -> Vec<usize> {
        pool.idle.iter().map(|idle| idle.block.memory).collect()
    }

    /// A call whose phases each hold some blocks of one size. Gives how many it had to allocate.
    fn call(pool: &mut Pool<usize>, phases: &[(usize, usize)]) -> usize {
        let mut fresh = 0;
        for &(count, capacity) in phases {
            let block = |_| {
                pool.take(capacity).unwrap_or_else(|| {
                    assert!(pool.reserve(capacity));
                    fresh += 1;
                    Block { memory: 0, capacity }
                })
            };
            let blocks: Vec<_> = (0..count).map(block).collect();
            blocks.into_iter().for_each(|block| pool.put(block));
        }
        pool.end_call(Instant::now);
        fresh
    }

    #[test]
    fn classes_hold_the_request_and_waste_little() {
        assert_eq!([0, 1, 256, 257, 1 << 27].map(size_class), [256, 256, 256, 512, 1 << 27]);
        for bytes in [4097, 100_000, (1 << 27) + 1, usize::MAX] {
            assert!(size_class(bytes) - bytes <= bytes / 16, "{bytes}");
        }
    }

    #[test]
    fn the_latest_of_the_smallest_blocks_that_fit_is_reused() {
        let mut pool = pool_with(1000, &[10, 20, 15, 10, 15, 21]);
        let taken = [10; 6].map(|capacity| pool.take(capacity).map(|block| block.memory));
        assert_eq!(taken, [Some(3), Some(0), Some(4), Some(2), Some(1), None]);
        assert_eq!(pool.used_bytes(), 70);
    }

    #[test]
    fn growing_sizes_leave_only_the_latest_blocks() {
        let mut pool = Pool::new(usize::MAX);
        for size in 1..100 {
            call(&mut pool, &[(3, size * MIB)]);
            assert_eq!(pool.idle_bytes, 3 * size * MIB);
        }
    }

    #[test]
    fn unlike_calls_leave_little_more_than_their_peak() {
        let mut pool = Pool::new(usize::MAX);
        for count in [1, 3, 9, 27, 81, 243] {
            call(&mut pool, &[(count, 729 * MIB / count)]);
            assert!(pool.idle_bytes <= 2 * 729 * MIB + SLACK_BYTES);
        }
    }

    #[test]
    fn repeated_calls_allocate_nothing() {
        let mut pool = Pool::new(usize::MAX);
        let phases = [1, 3, 9, 27].map(|count| (count, 729 * MIB / count));
        assert_eq!([(); 3].map(|()| call(&mut pool, &phases)), [40, 0, 0]);

        let mut pool = Pool::new(usize::MAX);
        let mut round = || [60, 70, 80, 90, 100].map(|size| call(&mut pool, &[(1, size * MIB)]));
        assert_eq!([round(), round()], [[1; 5], [0; 5]]);
    }

    #[test]
    fn blocks_that_calls_do_without_are_freed() {
        let mut pool = pool_with(usize::MAX, &[MIB]);
        let start = pool.idle[0].time;
        (1..MANY_CALLS).for_each(|_| pool.end_call(|| start));
        assert_eq!(pool.idle_bytes, MIB);
        pool.end_call(|| start);
        assert_eq!(pool.idle_bytes, 0);

        let (mut pool, later) = (pool_with(usize::MAX, &[MIB]), || Instant::now() + LONG_TIME);
        (1..FEW_CALLS).for_each(|_| pool.end_call(later));
        assert_eq!(pool.idle_bytes, MIB);
        pool.end_call(later);
        assert_eq!((pool.idle_bytes, pool.peak_bytes), (0, 0));
    }

    #[test]
    fn idle_bytes_and_blocks_are_bounded() {
        assert_eq!(idle(&pool_with(400, &[40, 50, 50])), [1, 2]);
        assert_eq!(idle(&pool_with(1 << 20, &[1; 2000])).len(), MAX_IDLE_BLOCKS);
    }

    #[test]
    fn an_adopted_block_does_not_lift_the_limit() {
        let mut pool = pool_with(400, &[]);
        assert!(pool.reserve(50));
        pool.give(50);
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
