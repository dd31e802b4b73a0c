//! Runs the calls in which a driver loads, starts threads or compiles, so that the driver and the
//! host's state do not disturb each other.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{panic, thread};

use kfuse_ir::float_mode::in_default_mode;

use super::driver::{self, Fault};
#[cfg(unix)]
pub use super::signals::Waitable;
#[cfg(unix)]
use super::signals::{Blocked, Handlers};
#[cfg(not(unix))]
pub use without_signals::Waitable;
#[cfg(not(unix))]
use without_signals::{Blocked, Handlers};

/// That of a usual main thread, which compilers count on.
const STACK_BYTES: usize = 8 << 20;
/// A driver's handler is in place for about this long, or an eighth of the time so far if longer.
const RESTORE_EVERY: Duration = Duration::from_millis(1);

/// Does `work` on a thread of its own, which takes no signals and has the default floating-point
/// mode. The driver's threads inherit both. The caller's thread goes on taking signals, and restores
/// the host's handlers as the work goes on.
pub fn on_own_thread<T: Send>(work: impl FnOnce() -> T + Send) -> Result<T, Fault> {
    driver::refuse_if_forked()?;
    let (_children, mut handlers) = (Waitable::new(), Handlers::save());
    let (working, ended) = mpsc::channel::<()>();
    thread::scope(|scope| {
        let builder = thread::Builder::new().name("opencl".to_owned()).stack_size(STACK_BYTES);
        let worker = builder.spawn_scoped(scope, move || {
            let (_working, _blocked) = (working, Blocked::new());
            in_default_mode(work)
        });
        let worker =
            worker.map_err(|cause| Fault::NoRoom(format!("no thread could start: {cause}")))?;
        let start = Instant::now();
        let pause = || RESTORE_EVERY.max(start.elapsed() / 8);
        while ended.recv_timeout(pause()) == Err(RecvTimeoutError::Timeout) {
            handlers.restore();
        }
        Ok(worker.join().unwrap_or_else(|payload| panic::resume_unwind(payload)))
    })
}

/// Does `work` on this thread, and holds its signals back until the end, when it restores the
/// handlers. It costs only microseconds, which suits the steps of a warm start.
pub fn in_place<T>(work: impl FnOnce() -> T) -> T {
    let _blocked = Blocked::new();
    // A forked child must take no lock, and its work will be refused.
    let _handlers = (!driver::is_forked()).then(Handlers::save);
    work()
}

#[cfg(not(unix))]
mod without_signals {
    pub struct Blocked;
    pub struct Handlers;
    pub struct Waitable;

    impl Blocked {
        pub fn new() -> Blocked {
            Blocked
        }
    }

    impl Handlers {
        pub fn save() -> Handlers {
            Handlers
        }

        pub fn restore(&mut self) {}
    }

    impl Waitable {
        pub fn new() -> Option<Waitable> {
            None
        }
    }
}
