//! An open device. Each physical device is opened once and stays open, so that every [`Device`]
//! for it shares one context, queue and pool.
//!
//! There is one queue because PoCL 3.1 aborts when threads launch a kernel on several.

use std::sync::{Arc, Mutex};
use std::{env, fmt};

use kfuse_ir::Result;

use super::buffer::Allocation;
use super::constants::Constants;
use super::driver::{self, Fault, lock};
use super::fault_buffer::PendingCheck;
use super::loan::Loans;
use super::pool::Pool;
use super::queue::Queue;
use super::select::{self, Needs};
use super::{Cache, DeviceInfo, DeviceKind, discover, host_memory, isolate};

static OPEN: Mutex<Vec<Device>> = Mutex::new(Vec::new());

/// An OpenCL device that is ready to run programs. Cheap to clone, and to share between threads.
#[derive(Clone)]
pub struct Device(Arc<Shared>);

struct Shared {
    info: DeviceInfo,
    pool: Mutex<Pool<Allocation>>,
    constants: Constants,
    loans: Loans,
    pending_checks: Mutex<Vec<PendingCheck>>,
    shared_alignment: Option<usize>,
    queue: Queue,
}

impl Device {
    /// The devices on this machine. Empty where there is no OpenCL.
    pub fn list() -> Result<Vec<DeviceInfo>> {
        Ok(discover::devices()?.iter().map(|found| found.info.clone()).collect())
    }

    /// Opens the device that `KFUSE_DEVICE` selects (see [`Device::open`]), or else the first GPU,
    /// or else the first device. Of several, it passes over those with
    /// [caveats](DeviceInfo::caveats). Fails with [`NoDevice`](crate::ErrorKind::NoDevice) only if
    /// there is none at all.
    pub fn open_default() -> Result<Device> {
        Device::open_meeting(&Needs::default())
    }

    /// The same, for work with these needs.
    pub(crate) fn open_meeting(needs: &Needs) -> Result<Device> {
        if let Some(selector) = selector_variable() {
            return Device::open(&selector);
        }
        let cache = Cache::user();
        Device::open_index(select::best(&Device::list()?, needs, |info| {
            info.flaws(cache.as_ref())
        })?)
    }

    /// Opens the first device that `selector` matches: an index into [`Device::list`], `cpu`,
    /// `gpu`, or a part of the device's or its platform's name, in any case.
    pub fn open(selector: &str) -> Result<Device> {
        Device::open_index(select::named(&Device::list()?, selector)?)
    }

    /// What the device says about itself.
    pub fn info(&self) -> &DeviceInfo {
        &self.0.info
    }

    /// What a user should hear on getting this device for `selector`: its flaws, and those of the
    /// devices that were passed over for it.
    #[doc(hidden)]
    pub fn notices(&self, selector: Option<&str>) -> Vec<String> {
        let (own, cache) = (self.info(), Cache::user());
        let is_named = selector.is_some() || selector_variable().is_some();
        let others = if is_named { Vec::new() } else { Device::list().unwrap_or_default() };
        let earlier = select::preferred(&others).take_while(|other| other.index != own.index);
        let mut notices = Vec::new();
        for other in earlier {
            let reason = match other.flaws(cache.as_ref()) {
                Ok(flaws) if flaws.is_empty() => continue,
                Ok(flaws) => other.failure(&flaws),
                Err(error) => error.message().lines().next().unwrap_or_default().to_owned(),
            };
            notices.push(format!("{reason}, so {} is used", own.name));
        }
        // If it cannot be tried, the build says why.
        let flaws = self.flaws(cache.as_ref()).unwrap_or_default();
        if !flaws.is_empty() {
            notices.push(format!("{}, so it is not exact for every graph", own.failure(&flaws)));
        }
        notices
    }

    /// The devices that this process has opened, for the Python package.
    #[doc(hidden)]
    pub fn opened() -> Vec<Device> {
        // A forked child has none of its own, and may have inherited the lock.
        if driver::is_forked() { Vec::new() } else { lock(&OPEN).clone() }
    }

    pub(super) fn open_index(index: usize) -> Result<Device> {
        let found = &discover::devices()?[index];
        let failed = |fault: Fault| fault.during(format_args!("open {}", found.info.name));
        // A forked child should hear now that the device it inherited is of no use to it.
        driver::enter().map_err(failed)?;
        let mut open = lock(&OPEN);
        if let Some(device) = open.iter().find(|device| device.info().index == index) {
            return Ok(device.clone());
        }
        let start = || Queue::new(found).map(|queue| Device::new(found.info.clone(), queue));
        let device = isolate::in_place(start).map_err(failed)?;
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
            constants: Constants::default(),
            loans: Loans::default(),
            pending_checks: Mutex::default(),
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

    pub(super) fn constants(&self) -> &Constants {
        &self.0.constants
    }

    pub(super) fn loans(&self) -> &Loans {
        &self.0.loans
    }

    pub(super) fn pending_checks(&self) -> &Mutex<Vec<PendingCheck>> {
        &self.0.pending_checks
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

fn selector_variable() -> Option<String> {
    let selector = env::var_os("KFUSE_DEVICE").filter(|selector| !selector.is_empty());
    selector.map(|selector| selector.to_string_lossy().into_owned())
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "device {} ({})", self.info().index, self.info().name)
    }
}
