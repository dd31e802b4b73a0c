//! Keeps each thread of PoCL on a core of its own. Left free, two often wake on one core,
//! and a call of under a millisecond then takes up to twice as long.

use std::fs;

use rustix::thread::{CpuSet, Pid, gettid, sched_getaffinity, sched_setaffinity};

/// The other threads that have this one's name, as those that it has started do.
pub fn namesakes() -> Vec<Pid> {
    let name =
        |thread: Pid| fs::read(format!("/proc/self/task/{}/comm", thread.as_raw_nonzero())).ok();
    let (own, entries) = (name(gettid()), fs::read_dir("/proc/self/task").into_iter().flatten());
    let threads =
        entries.filter_map(|entry| Pid::from_raw(entry.ok()?.file_name().to_str()?.parse().ok()?));
    threads.filter(|&thread| thread != gettid() && name(thread) == own).collect()
}

/// Pins the threads that this one has started since it saw `earlier`, if there is one for each core
/// that it may use. A user who sets `POCL_AFFINITY` has made the choice.
pub fn pin_new_threads(earlier: &[Pid]) {
    let Ok(allowed) = sched_getaffinity(None) else { return };
    let threads: Vec<Pid> =
        namesakes().into_iter().filter(|thread| !earlier.contains(thread)).collect();
    // Under a quota, other processes have a claim to the same cores.
    let has_all = std::thread::available_parallelism().is_ok_and(|own| own.get() == threads.len());
    if !has_all
        || threads.len() != allowed.count() as usize
        || std::env::var_os("POCL_AFFINITY").is_some()
    {
        return;
    }
    for (thread, core) in
        threads.into_iter().zip((0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core)))
    {
        let mut only = CpuSet::new();
        only.set(core);
        // A thread that stays free is only slower.
        _ = sched_setaffinity(Some(thread), &only);
    }
}
