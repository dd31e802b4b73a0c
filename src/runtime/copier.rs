//! Copies to and from a device while its kernels run.
//!
//! Each direction has a queue and a thread of its own. No kernel is launched there, and those queues
//! touch only buffers that no work on the device's queue uses.

use std::{panic, thread};

use kfuse_ir::{Error, ErrorKind, Result, Tensor, TensorView};

use super::byte_range::Base;
use super::driver::Fault;
use super::queue::Queue;
use super::{Device, DeviceTensor, isolate};

pub(crate) struct Copier {
    device: Device,
    up: Queue,
    down: Queue,
}

impl Copier {
    pub fn new(device: &Device) -> Result<Copier> {
        let queue = || {
            isolate::in_place(|| device.queue().sibling(0))
                .map_err(|fault| fault.during(format_args!("open {}", device.info().name)))
        };
        Ok(Copier { device: device.clone(), up: queue()?, down: queue()? })
    }

    /// Copies `uploads` to the device and `downloads` to the host, while this thread does `work`.
    pub fn beside<T>(
        &self,
        uploads: &[TensorView],
        downloads: Vec<DeviceTensor>,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<(Vec<DeviceTensor>, Vec<Tensor>, T)> {
        let places = uploads.iter().map(|view| self.device.tensor(view.dtype(), view.shape()));
        let places = places.collect::<Result<Vec<_>>>()?;
        // The pool may give out a buffer whose last launch is still to run.
        self.device.finish()?;
        let (downloaded, result) = thread::scope(|scope| {
            let write = || uploads.iter().zip(&places).try_for_each(|(x, to)| self.write(x, to));
            let read = || downloads.iter().map(|from| self.read(from)).collect::<Result<Vec<_>>>();
            let (writer, reader) = (start(scope, uploads, write)?, start(scope, &downloads, read)?);
            let result = work()?;
            join(writer).transpose()?;
            Ok::<_, Error>((join(reader).transpose()?.unwrap_or_default(), result))
        })?;
        Ok((places, downloaded, result))
    }

    fn write(&self, from: &TensorView, to: &DeviceTensor) -> Result<()> {
        let written = self.device.with_queue(|_| {
            self.up.write(to.buffer().memory(), 0, from.as_bytes())?;
            // A write may return before the bytes are where another queue can see them.
            self.up.finish()
        });
        written.map_err(|fault| self.failed(fault, "to"))
    }

    fn read(&self, from: &DeviceTensor) -> Result<Tensor> {
        let Base::Device(buffer, offset) = from.byte_range().base else {
            unreachable!("the tensor is on the device")
        };
        Tensor::from_bytes_with(from.dtype(), from.shape(), |bytes| {
            let read = self.device.with_queue(|_| self.down.read(buffer.memory(), offset, bytes));
            read.map_err(|fault| self.failed(fault, "from"))
        })
    }

    fn failed(&self, fault: Fault, direction: &str) -> Error {
        fault.during(format_args!("copy {direction} {}", self.device.info().name))
    }
}

/// A thread that does `copy`, unless there are no `tensors`.
fn start<'scope, T: Send + 'scope>(
    scope: &'scope thread::Scope<'scope, '_>,
    tensors: &[impl Sized],
    copy: impl FnOnce() -> T + Send + 'scope,
) -> Result<Option<thread::ScopedJoinHandle<'scope, T>>> {
    let started = (!tensors.is_empty()).then(|| thread::Builder::new().spawn_scoped(scope, copy));
    let failed = |cause| Error::new(ErrorKind::Device, format!("cannot start a thread: {cause}"));
    started.transpose().map_err(failed)
}

fn join<T>(thread: Option<thread::ScopedJoinHandle<T>>) -> Option<T> {
    thread.map(|thread| thread.join().unwrap_or_else(|payload| panic::resume_unwind(payload)))
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::channel;
    use std::time::Duration;

    use ocl::core::ffi;

    use super::super::Event;
    use super::*;

    #[test]
    fn copies_do_not_wait_for_the_devices_queue() {
        let shared = Device::open_default().unwrap();
        let device = Device::new(shared.info().clone(), shared.queue().sibling(0).unwrap());
        let (copier, x) = (Copier::new(&device).unwrap(), Tensor::new(&[3], &[1, 2, 3]).unwrap());
        let place = device.tensor(x.dtype(), x.shape()).unwrap();
        let mut status = 0;
        // SAFETY: the context is alive.
        let gate = unsafe { ffi::clCreateUserEvent(device.queue().context.as_ptr(), &mut status) };
        assert_eq!(status, 0);
        // SAFETY: it is a new reference.
        let gate = unsafe { Event::adopt(gate) };
        device.hold_until(&[&gate]).unwrap();
        let (done, copied) = channel();
        let back = thread::scope(|scope| {
            let copy = || copier.write(&x.view(), &place).and_then(|()| copier.read(&place));
            scope.spawn(move || done.send(copy()));
            // The limit only turns a hang into a failure.
            let back = copied.recv_timeout(Duration::from_secs(60));
            // SAFETY: the event is alive, and is a user's.
            assert_eq!(unsafe { ffi::clSetUserEventStatus(gate.as_raw(), ffi::CL_COMPLETE) }, 0);
            back
        });
        device.finish().unwrap();
        assert_eq!(back.unwrap().unwrap().as_bytes(), x.as_bytes());
    }
}
