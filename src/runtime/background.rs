//! Threads that build while calls go on.
//!
//! Their work comes in short steps, one at a time in the process, as PoCL holds up every launch
//! while it compiles a kernel. For the same reason they have the usual priority. No step begins
//! while a call waits for a build, and the process does not exit during one.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread::{self, JoinHandle};

use super::driver::{is_forked, lock};

struct State {
    /// How many builds are being waited for.
    awaited: usize,
    is_stepping: bool,
    is_exiting: bool,
}

static STATE: Mutex<State> =
    Mutex::new(State { awaited: 0, is_stepping: false, is_exiting: false });
static CHANGED: Condvar = Condvar::new();

fn change(edit: impl FnOnce(&mut State)) {
    edit(&mut lock(&STATE));
    CHANGED.notify_all();
}

/// Makes a change when it is dropped, so after a panic too.
struct Finally(fn(&mut State));

impl Drop for Finally {
    fn drop(&mut self) {
        change(self.0);
    }
}

/// Dropping it ends the work, after any step that has begun.
pub(crate) struct Background {
    is_dropped: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Background {
    /// Calls `step` until it returns false. If no thread can start, nothing is done.
    pub fn start(mut step: impl FnMut() -> bool + Send + 'static) -> Background {
        Background::watch_for_exit();
        let is_dropped = Arc::new(AtomicBool::new(false));
        let stop = is_dropped.clone();
        let work = move || {
            while let Some(_turn) = take_turn(&stop) {
                if !step() {
                    break;
                }
            }
        };
        let thread = thread::Builder::new().name("kfuse-build".to_owned()).spawn(work).ok();
        Background { is_dropped, thread }
    }

    /// Does a build that someone waits for. No step begins meanwhile.
    pub fn give_way_to<T>(build: impl FnOnce() -> T) -> T {
        change(|state| state.awaited += 1);
        let _end = Finally(|state| state.awaited -= 1);
        build()
    }

    /// On the main thread, has its exit wait for a step before anything else is destroyed.
    pub fn watch_for_exit() {
        #[cfg(target_os = "linux")]
        {
            struct Watch;
            impl Drop for Watch {
                fn drop(&mut self) {
                    before_exit();
                }
            }
            thread_local!(static WATCH: Watch = const { Watch });
            if rustix::thread::gettid().as_raw_nonzero().get() as u32 == std::process::id() {
                _ = WATCH.try_with(|_| ());
            }
        }
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let Some(thread) = self.thread.take() else { return };
        // A forked child lacks the thread, and may have inherited the lock.
        if is_forked() {
            return std::mem::forget(thread);
        }
        change(|_| self.is_dropped.store(true, Ordering::Relaxed));
        _ = thread.join();
    }
}

fn take_turn(is_dropped: &AtomicBool) -> Option<Finally> {
    let has_ended = |state: &State| state.is_exiting || is_dropped.load(Ordering::Relaxed);
    let must_wait =
        |state: &mut State| !has_ended(state) && (state.awaited > 0 || state.is_stepping);
    let mut state =
        CHANGED.wait_while(lock(&STATE), must_wait).unwrap_or_else(PoisonError::into_inner);
    if has_ended(&state) {
        return None;
    }
    // For an exit from any other thread. The latest handler runs first, so this one comes before
    // the destructors of all that the driver's compiler has set up so far.
    // SAFETY: the handler takes no arguments, and never unwinds.
    #[cfg(unix)]
    unsafe {
        libc::atexit(before_exit)
    };
    state.is_stepping = true;
    Some(Finally(|state| state.is_stepping = false))
}

#[cfg(unix)]
extern "C" fn before_exit() {
    if !is_forked() {
        change(|state| state.is_exiting = true);
        drop(CHANGED.wait_while(lock(&STATE), |state| state.is_stepping));
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::channel;

    use super::*;

    #[test]
    fn no_step_begins_while_a_build_is_awaited_and_a_drop_waits_for_no_turn() {
        let (stepped, steps) = channel();
        let start = |name| {
            let stepped = stepped.clone();
            Background::start(move || stepped.send(name).is_err())
        };
        let _kept = Background::give_way_to(|| {
            let kept = start("kept");
            drop(start("dropped"));
            stepped.send("awaited").unwrap();
            kept
        });
        drop(stepped);
        assert_eq!(Vec::from_iter(steps), ["awaited", "kept"]);
    }
}
