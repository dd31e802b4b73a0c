//! Tells of a build that takes long.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use crate::Options;
use crate::options::BuildProgress;

const EVERY: Duration = Duration::from_millis(250);

/// Does `build`, which is of so many kernels, while another thread reports how long it has taken.
pub(super) fn reporting<T>(options: &Options, kernels: usize, build: impl FnOnce() -> T) -> T {
    let (start, (building, ended)) = (Instant::now(), mpsc::channel::<()>());
    let report = move |finished| {
        let progress = BuildProgress { kernels, elapsed: start.elapsed(), finished };
        match &options.on_slow_build {
            Some(observer) => observer.0(progress),
            None if finished => log::info!(target: "kfuse", "{progress}"),
            None => {}
        }
    };
    let watch = move || {
        let goes_on = |wait| ended.recv_timeout(wait) == Err(RecvTimeoutError::Timeout);
        if goes_on(options.slow_build) {
            report(false);
            while goes_on(EVERY) {
                report(false);
            }
            report(true);
        }
    };
    thread::scope(|scope| {
        // Without that thread, the build only goes unreported.
        let _ = thread::Builder::new().spawn_scoped(scope, watch);
        let _building = building;
        build()
    })
}
