//! Shares the regions or the launches of a very large plan among the cores.

use std::ops::Range;
use std::thread;

/// Fewer are done before a thread has started.
const LEAST: usize = 4096;

/// What `work` gives for each of some ranges that cover `0..count`, in order.
pub(crate) fn on_all_cores<T: Send>(
    count: usize,
    work: impl Fn(Range<usize>) -> T + Sync,
) -> Vec<T> {
    if count <= LEAST {
        return vec![work(0..count)];
    }
    let length = count.div_ceil(thread::available_parallelism().map_or(1, usize::from)).max(LEAST);
    thread::scope(|scope| {
        let begin = |start: usize| {
            let work = &work;
            let own = move || work(start..count.min(start + length));
            (thread::Builder::new().spawn_scoped(scope, own), own)
        };
        let begun = Vec::from_iter((0..count).step_by(length).map(begin));
        let results = begun.into_iter().map(|(thread, own)| match thread {
            Ok(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            Err(_) => own(),
        });
        results.collect()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ranges_cover_all_in_order() {
        for count in [0, 1, LEAST, LEAST + 1, 5 * LEAST + 3] {
            assert!(on_all_cores(count, |own| own).into_iter().flatten().eq(0..count));
        }
    }
}
