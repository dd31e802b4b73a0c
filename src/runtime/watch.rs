//! Where kernels report a bad index, and the reports of calls that have not been waited for.

use std::sync::Arc;
use std::thread::{self, ThreadId};

use kfuse_ir::{Error, Result};

use super::buffer::Storage;
use super::driver::lock;
use super::{Buffer, Device};

/// What a kernel writes. It is all zeros while nothing is wrong.
pub(crate) type Report = [u8; 16];

/// Puts a report that is not all zeros into words.
pub(crate) type Reader = Arc<dyn Fn(&Report) -> Error + Send + Sync>;

/// A buffer that holds one report.
pub(crate) struct Alarm(Buffer);

/// An alarm that enqueued work may yet set off.
pub(super) struct Watch {
    storage: Storage,
    reader: Reader,
    thread: ThreadId,
}

impl Alarm {
    pub fn new(device: &Device) -> Result<Alarm> {
        let buffer = device.allocate(size_of::<Report>())?;
        buffer.fill(0).map(|()| Alarm(buffer))
    }

    pub fn buffer(&self) -> &Buffer {
        &self.0
    }

    /// Waits for all earlier work, and fails if that set it off. It is then of no more use.
    pub fn check(&self, reader: &Reader) -> Result<()> {
        let mut report = Report::default();
        self.0.read(0, &mut report)?;
        if report == Report::default() { Ok(()) } else { Err(reader(&report)) }
    }
}

impl Device {
    /// Waits for everything that has been enqueued on the device, by any thread. Fails with
    /// [`ErrorKind::IndexOutOfRange`](crate::ErrorKind::IndexOutOfRange) if a call of
    /// [`enqueue`](crate::Call::enqueue) met a bad index that no wait has reported yet.
    pub fn wait(&self) -> Result<()> {
        self.finish()?;
        self.report(|_| true)
    }

    /// Reports the bad indices that were met by the work that this thread has enqueued.
    pub(crate) fn report_own(&self) -> Result<()> {
        self.report(|watch| watch.thread == thread::current().id())
    }

    /// Clears the chosen watches, and gives the first one's error.
    fn report(&self, chosen: impl Fn(&Watch) -> bool) -> Result<()> {
        let mut result = Ok(());
        while let Some((alarm, reader)) = self.take_watch(&chosen) {
            result = result.and_then(|()| alarm.check(&reader));
        }
        result
    }

    fn take_watch(&self, chosen: impl Fn(&Watch) -> bool) -> Option<(Alarm, Reader)> {
        let mut watches = lock(self.watches());
        let place = watches.iter().position(chosen)?;
        let Watch { storage, reader, .. } = watches.remove(place);
        Some((Alarm(Buffer::new(self, storage, size_of::<Report>())), reader))
    }

    /// Runs `enqueue` with an alarm that the next wait checks. Calls with one reader share an
    /// alarm, so that a loop that never waits does not pile them up.
    pub(crate) fn watch(
        &self,
        reader: &Reader,
        enqueue: impl FnOnce(&Alarm) -> Result<()>,
    ) -> Result<()> {
        let thread = thread::current().id();
        let same = |watch: &Watch| watch.thread == thread && Arc::ptr_eq(&watch.reader, reader);
        let alarm = self.take_watch(same).map_or_else(|| Alarm::new(self), |watch| Ok(watch.0))?;
        let result = enqueue(&alarm);
        let watch = Watch { storage: alarm.0.into_storage(), reader: reader.clone(), thread };
        lock(self.watches()).push(watch);
        result
    }
}
