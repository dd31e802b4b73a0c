//! An open device. Each physical device is opened once and stays open, so that every [`Device`]
//! for it shares one context, queue and pool.
//!
//! There is one queue because PoCL 3.1 aborts when threads launch a kernel on several.

use std::sync::{Arc, Mutex};
use std::{env, fmt};

use kfuse_ir::Result;

use super::buffer::Allocation;
use super::driver::{self, Fault, lock};
use super::pool::Pool;
use super::queue::Queue;
use super::select::select;
use super::watch::Watch;
use super::{DeviceInfo, DeviceKind, discover, host_memory};

/// An OpenCL device that is ready to run programs. Cheap to clone, and to share between threads.
#[derive(Clone)]
pub struct Device(Arc<Shared>);

struct Shared {
    info: DeviceInfo,
    pool: Mutex<Pool<Allocation>>,
    watches: Mutex<Vec<Watch>>,
    shared_alignment: Option<usize>,
    queue: Queue,
}

impl Device {
    /// The devices on this machine. Empty where there is no OpenCL.
    pub fn list() -> Result<Vec<DeviceInfo>> {
        Ok(discover::devices()?.iter().map(|found| found.info.clone()).collect())
    }

    /// Opens the device that `KFUSE_DEVICE` selects (see [`Device::open`]), or else the first GPU,
    /// or else the first device. Fails with [`NoDevice`](crate::ErrorKind::NoDevice) only if there
    /// is none at all.
    pub fn open_default() -> Result<Device> {
        let selector = env::var_os("KFUSE_DEVICE").filter(|selector| !selector.is_empty());
        let selector = selector.as_ref().map(|selector| selector.to_string_lossy());
        Device::open_index(select(&Device::list()?, selector.as_deref())?)
    }

    /// Opens the first device that `selector` matches: an index into [`Device::list`], `cpu`,
    /// `gpu`, or a part of the device's or its platform's name, in any case.
    pub fn open(selector: &str) -> Result<Device> {
        Device::open_index(select(&Device::list()?, Some(selector))?)
    }

    /// What the device says about itself.
    pub fn info(&self) -> &DeviceInfo {
        &self.0.info
    }

    fn open_index(index: usize) -> Result<Device> {
        static OPEN: Mutex<Vec<Device>> = Mutex::new(Vec::new());
        let found = &discover::devices()?[index];
        let failed = |fault: Fault| fault.during(format_args!("open {}", found.info.name));
        // A forked child should hear now that the device it inherited is of no use to it.
        driver::enter().map_err(failed)?;
        let mut open = lock(&OPEN);
        if let Some(device) = open.iter().find(|device| device.info().index == index) {
            return Ok(device.clone());
        }
        let device = Device::new(found.info.clone(), Queue::new(found).map_err(failed)?);
        open.push(device.clone());
        Ok(device)
    }

    pub(super) fn new(info: DeviceInfo, queue: Queue) -> Device {
        if info.is_oclgrind() {
            driver::serialize_calls();
        }
        // On a queue of its own, as a host's may be waiting for the host.
        let trial = (info.kind == DeviceKind::Cpu).then(|| queue.sibling(0).ok()).flatten();
        Device(Arc::new(Shared {
            pool: Mutex::new(Pool::new(info.memory_bytes)),
            watches: Mutex::default(),
            shared_alignment: trial.as_ref().and_then(host_memory::least_shared_alignment),
            info,
            queue,
        }))
    }

    /// Whether both have the same queue, and so can share buffers.
    pub(crate) fn same(&self, other: &Device) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Fails in a child of `fork`. Call it before taking a lock that the parent may have held.
    pub(crate) fn check_process(&self) -> Result<()> {
        driver::refuse_if_forked().map_err(|fault| fault.during(format_args!("use {self:?}")))
    }

    /// The alignment from which its kernels work on the host's memory directly, if they ever do.
    pub(super) fn shared_alignment(&self) -> Option<usize> {
        self.0.shared_alignment
    }

    pub(super) fn pool(&self) -> &Mutex<Pool<Allocation>> {
        &self.0.pool
    }

    pub(super) fn watches(&self) -> &Mutex<Vec<Watch>> {
        &self.0.watches
    }

    /// Waits for everything that any thread has launched.
    pub(crate) fn finish(&self) -> Result<()> {
        (self.queue().finish())
            .map_err(|fault| fault.during(format_args!("finish the work on {}", self.info().name)))
    }

    pub(super) fn queue(&self) -> &Queue {
        &self.0.queue
    }

    /// Runs `command`, and if memory is short, frees the pool and runs it once more. Any command
    /// can run short, as GPUs put off allocating a buffer until its first use.
    pub(super) fn with_queue<T>(
        &self,
        mut command: impl FnMut(&Queue) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        match command(self.queue()) {
            Err(fault) if fault.is_out_of_memory() => {
                lock(&self.0.pool).shrink(0);
                // A released buffer is freed only once the launches that use it are done.
                self.queue().finish()?;
                command(self.queue())
            }
            result => result,
        }
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "device {} ({})", self.info().index, self.info().name)
    }
}
