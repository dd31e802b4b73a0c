//! Lets one thread give up a call that another is making.

use std::sync::atomic::{AtomicU8, Ordering};

use kfuse::{Interrupt, Wait};
use pyo3::prelude::*;

const OPEN: u8 = 0;
const LAUNCHED: u8 = 1;
const CANCELLED: u8 = 2;

#[pyclass(frozen, module = "kfuse._core")]
pub struct Ticket(AtomicU8, pub Interrupt);

impl Ticket {
    pub fn allows(&self, wait: Wait) -> bool {
        let next = if wait == Wait::Build { OPEN } else { LAUNCHED };
        self.leave_open(next) != CANCELLED
    }

    /// Goes from open to `next`, and gives the state before.
    fn leave_open(&self, next: u8) -> u8 {
        let (Ok(before) | Err(before)) =
            self.0.compare_exchange(OPEN, next, Ordering::SeqCst, Ordering::SeqCst);
        before
    }
}

#[pymethods]
impl Ticket {
    #[new]
    fn new() -> Ticket {
        Ticket(OPEN.into(), Interrupt::new())
    }

    /// Stops the call's loops. Returns whether it was in time for the call to launch nothing.
    fn cancel(&self) -> bool {
        let is_in_time = self.leave_open(CANCELLED) != LAUNCHED;
        self.1.set();
        is_in_time
    }
}
