//! Where kernels report a bad index, and the reports of calls that have not been waited for.

use std::cell::Cell;
use std::sync::Arc;
use std::thread::{self, ThreadId};

use kfuse_ir::{Error, Result};

use super::buffer::Storage;
use super::driver::lock;
use super::interrupt::Watch;
use super::{Buffer, Device, Interrupt};

/// What a kernel writes. It is all zeros while nothing is wrong.
pub(crate) type Report = [u8; 16];

/// Puts a report that is not all zeros into words.
pub(crate) type FaultDecoder = Arc<dyn Fn(&Report) -> Error + Send + Sync>;

/// A buffer that holds one report.
pub(crate) struct FaultBuffer {
    /// It is dropped before the buffer.
    watch: Cell<Option<Watch>>,
    buffer: Buffer,
}

/// A fault buffer that enqueued work may yet write to.
pub(super) struct PendingCheck {
    storage: Storage,
    decoder: FaultDecoder,
    thread: ThreadId,
}

impl FaultBuffer {
    pub fn new(device: &Device) -> Result<FaultBuffer> {
        let buffer = device.allocate(size_of::<Report>())?;
        buffer.fill(0).map(|()| FaultBuffer::of(buffer))
    }

    fn of(buffer: Buffer) -> FaultBuffer {
        FaultBuffer { watch: Cell::default(), buffer }
    }

    /// Lets an interrupt write a report until the next check, if the buffer is in the host's memory.
    pub fn watch(&self, interrupt: &Interrupt) -> Result<()> {
        let mut watch = self.watch.take();
        if let (None, Some(address)) = (&watch, self.buffer.host_address()) {
            self.buffer.device().finish()?;
            watch = Some(interrupt.watch(address));
        }
        self.watch.set(watch);
        Ok(())
    }

    pub fn buffer(&self) -> &Buffer {
        &self.buffer
    }

    /// Waits for all earlier work, and fails if that wrote a report. It is then of no more use.
    pub fn check(&self, decoder: &FaultDecoder) -> Result<()> {
        let mut report = Report::default();
        if let Some(_until_done) = self.watch.take() {
            self.buffer.device().finish()?;
        }
        self.buffer.read(0, &mut report)?;
        if report == Report::default() { Ok(()) } else { Err(decoder(&report)) }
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
        self.report(|pending| pending.thread == thread::current().id())
    }

    /// Clears the chosen pending checks, and gives the first one's error.
    fn report(&self, chosen: impl Fn(&PendingCheck) -> bool) -> Result<()> {
        let mut result = Ok(());
        while let Some((faults, decoder)) = self.take_pending(&chosen) {
            result = result.and_then(|()| faults.check(&decoder));
        }
        result
    }

    fn take_pending(
        &self,
        chosen: impl Fn(&PendingCheck) -> bool,
    ) -> Option<(FaultBuffer, FaultDecoder)> {
        let mut pending_checks = lock(self.pending_checks());
        let place = pending_checks.iter().position(chosen)?;
        let PendingCheck { storage, decoder, .. } = pending_checks.remove(place);
        Some((FaultBuffer::of(Buffer::new(self, storage, size_of::<Report>())), decoder))
    }

    /// Runs `enqueue` with a fault buffer that the next wait checks. Calls with one decoder share a
    /// fault buffer, so that a loop that never waits does not pile them up.
    pub(crate) fn with_fault_buffer(
        &self,
        decoder: &FaultDecoder,
        enqueue: impl FnOnce(&FaultBuffer) -> Result<()>,
    ) -> Result<()> {
        let thread = thread::current().id();
        let same = |pending: &PendingCheck| {
            pending.thread == thread && Arc::ptr_eq(&pending.decoder, decoder)
        };
        let faults = self
            .take_pending(same)
            .map_or_else(|| FaultBuffer::new(self), |pending| Ok(pending.0))?;
        let result = enqueue(&faults);
        let pending = PendingCheck {
            storage: faults.buffer.into_storage(),
            decoder: decoder.clone(),
            thread,
        };
        lock(self.pending_checks()).push(pending);
        result
    }
}
