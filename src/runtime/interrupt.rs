//! Lets one thread stop the loops of a call that another is waiting for.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};

use kfuse_ir::{Error, ErrorKind};

use super::driver::lock;
use super::host_memory::Address;

/// What a fault buffer begins with when its kernels are to stop. No gather has this number.
pub(crate) const STOP: u32 = u32::MAX;

/// Stops the [calls](crate::Call::interrupt) that it is given to, from any thread. Its clones are
/// the same interrupt.
///
/// A loop stops within a few trips, and other kernels run to their end. The call then fails with
/// [`ErrorKind::Interrupted`], and leaves its destinations as they were.
#[derive(Clone, Debug, Default)]
pub struct Interrupt(Arc<Mutex<State>>);

#[derive(Debug, Default)]
struct State {
    is_set: bool,
    /// The fault buffers of the kernels that are running.
    watched: Vec<usize>,
}

/// Keeps a fault buffer within an interrupt's reach, and must be dropped before it.
pub(super) struct Watch(Interrupt, Address);

impl Interrupt {
    /// One that is not set.
    pub fn new() -> Interrupt {
        Interrupt::default()
    }

    /// Stops the calls that have it now, and all that get it later.
    pub fn set(&self) {
        let mut state = lock(&self.0);
        state.is_set = true;
        for &address in &state.watched {
            // SAFETY: a `Watch` keeps the address listed only while it is that of a live fault buffer,
            // which is aligned. Kernels change that word only atomically, and the host reads it later.
            let word =
                unsafe { AtomicU32::from_ptr(std::ptr::with_exposed_provenance_mut(address)) };
            _ = word.compare_exchange(0, STOP, Ordering::Relaxed, Ordering::Relaxed);
        }
    }

    /// Whether it has been set.
    pub fn is_set(&self) -> bool {
        lock(&self.0).is_set
    }

    /// No earlier work may still use the memory.
    pub(super) fn watch(&self, faults: Address) -> Watch {
        lock(&self.0).watched.push(faults.0.expose_provenance());
        if self.is_set() {
            self.set();
        }
        Watch(self.clone(), faults)
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        lock(&self.0.0).watched.retain(|&address| address != self.1.0.addr());
    }
}

pub(crate) fn interrupted() -> Error {
    Error::new(ErrorKind::Interrupted, "the call was interrupted")
}
