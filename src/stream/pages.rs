//! Has the next batch of a mapped file read from its disk while this one is computed.

use std::hint::black_box;
use std::time::{Duration, Instant};

/// No machine's pages are smaller.
const PAGE_BYTES: usize = 4096;
/// Mapping a page that is in the system's cache takes less, and reading one from a disk more.
const DISK_TIME: Duration = Duration::from_micros(50);

/// Brings `bytes` into memory if their end is on a disk. Cached pages are left to the kernels,
/// which map them on all cores, where this thread would take a core from one that all wait for.
///
/// It goes by time because `mincore` reports every page of a file that the user may not write.
pub fn load(bytes: &[u8]) {
    let start = Instant::now();
    black_box(bytes.last().copied());
    if start.elapsed() > DISK_TIME {
        black_box(bytes.iter().step_by(PAGE_BYTES).fold(0, |all, byte| all | byte));
    }
}
