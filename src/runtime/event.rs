//! OpenCL events, by which calls that do not wait are ordered with a host's own commands.

use std::ffi::c_void;
use std::fmt;
use std::time::Duration;

use kfuse_ir::{Error, ErrorKind, Result};
use ocl::core::{self, ffi};

use super::Device;
use super::driver::{self, EventPointer, Fault, Handle};

/// A reference to an OpenCL event: the end of some work on a device.
pub struct Event(Handle<core::Event>);

impl Event {
    /// Shares a host's `cl_event`. The host keeps its own reference, and may release it at once.
    ///
    /// # Safety
    /// `event` must be null, which is an error, or a live event.
    pub unsafe fn from_raw(event: *mut c_void) -> Result<Event> {
        driver::require_handle(event, "event")?;
        // SAFETY: the caller vouches for it.
        unsafe { Handle::retain(event) }.map(Event).map_err(|fault| fault.during("share an event"))
    }

    /// The `cl_event`, which is valid while `self` lives. Retain it to keep it longer.
    pub fn as_raw(&self) -> *mut c_void {
        self.0.as_ptr()
    }

    /// # Safety
    /// `event` must be a new reference to an event.
    pub(super) unsafe fn adopt(event: ffi::cl_event) -> Event {
        // SAFETY: the caller gives up its reference.
        Event(Handle::new(unsafe { core::Event::from_raw_create_ptr(event) }))
    }

    /// Drops `value` when it has happened, on a thread of the driver's. If the driver refuses that,
    /// the value leaks.
    pub(super) fn keep_until_then<T: Send + 'static>(&self, value: T) -> Result<(), Fault> {
        extern "C" fn release<T>(_event: ffi::cl_event, _status: i32, value: *mut c_void) {
            // SAFETY: this box was leaked for the callback, which the driver calls once.
            drop(unsafe { Box::from_raw(value.cast::<T>()) });
        }
        let (_permit, value) = (driver::enter()?, Box::into_raw(Box::new(value)).cast());
        // SAFETY: the event is alive, and the callback expects exactly this pointer.
        driver::check("clSetEventCallback", unsafe {
            ffi::clSetEventCallback(self.as_raw(), ffi::CL_COMPLETE, Some(release::<T>), value)
        })
    }

    /// How long its command ran. It must have ended, on a queue that profiles.
    pub(super) fn duration(&self) -> Result<Duration, Fault> {
        // SAFETY: the event is alive, and these queries give a `ulong`.
        let time = |name| unsafe {
            let query = ffi::clGetEventProfilingInfo;
            driver::ask::<u64>("clGetEventProfilingInfo", query, self.as_raw(), name)
        };
        let (start, end) =
            (time(ffi::CL_PROFILING_COMMAND_START)?, time(ffi::CL_PROFILING_COMMAND_END)?);
        Ok(Duration::from_nanos(end.saturating_sub(start)))
    }
}

impl Device {
    /// Holds back later work until the events have happened. If one is of another context, it
    /// fails and holds back nothing.
    pub(crate) fn hold_until(&self, events: &[&Event]) -> Result<()> {
        let failed = |fault: Fault| fault.during("wait for an event");
        for (number, event) in events.iter().enumerate() {
            let (query, name) = (ffi::clGetEventInfo, ffi::CL_EVENT_CONTEXT);
            // SAFETY: the event is alive, and this query gives a handle.
            let context =
                unsafe { driver::ask::<usize>("clGetEventInfo", query, event.as_raw(), name) };
            if self.queue().context.as_ptr().addr() != context.map_err(failed)? {
                let message = format!("event {number} is of another context than {self:?}");
                return Err(Error::new(ErrorKind::InvalidInput, message));
            }
        }
        events.iter().try_for_each(|event| self.queue().hold_until(event)).map_err(failed)
    }

    /// Starts the work so far, and gives the event of its end.
    pub(crate) fn mark(&self) -> Result<Event> {
        let name = &self.info().name;
        self.queue().mark().map_err(|fault| fault.during(format_args!("start the work on {name}")))
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "event {:?}", self.as_raw())
    }
}
