//! Builds OpenCL C for a device, through the cache, and launches its kernels.

use std::sync::Mutex;
use std::time::Duration;
use std::{fmt, ptr};

use kfuse_ir::{Error, ErrorKind, Result};
use ocl::core::{self, Kernel, Program, ffi};

use super::cache::Key;
use super::compile::{self, Code, Failure};
use super::driver::{self, Fault, Handle, check, lock};
use super::isolate::{self, Waitable};
use super::queue::Queue;
use super::{Buffer, Cache, Device, DeviceInfo, Event, Flaw, disk};

/// PoCL compiles a kernel at its first launch below this many work-items, and at its first beyond.
const LARGE_GRID: usize = 65_535;

/// An argument of a kernel.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Arg<'a> {
    /// A `__global` pointer.
    Buffer(&'a Buffer),
    /// A `long`.
    Long(i64),
}

/// Built kernels. Any number of threads may launch them at once.
pub(crate) struct Module {
    device: Device,
    /// A kernel holds its arguments, so it is locked from setting them to enqueueing.
    kernels: Vec<(String, Mutex<Slot>)>,
    program: Handle<Program>,
    /// The room on disk that compiling takes, where the driver puts that off until a launch.
    room_to_launch: Option<usize>,
    #[cfg(test)]
    was_cached: bool,
    /// Where the binary goes, until it has been stored.
    unsaved: Mutex<Option<(Cache, Key)>>,
    /// The end of the first run, if that was not waited for.
    first_run: Mutex<Option<Event>>,
}

struct Slot {
    kernel: Handle<Kernel>,
    /// Whether it has been launched on a small grid, and on a large one.
    launched: [bool; 2],
}

impl Device {
    /// Builds `source`, or loads its binary from `cache`. Kernels are numbered as in
    /// `kernel_names`. The source is trusted: its kernels must stay within their buffers.
    pub(crate) fn build(
        &self,
        source: &str,
        kernel_names: &[String],
        cache: Option<&Cache>,
    ) -> Result<Module> {
        let options = self.build_options(cache)?;
        let entry = cache.map(|cache| (cache.clone(), key(self.info(), &options, source)));
        if let Some(binary) = entry.as_ref().and_then(|(cache, key)| cache.load(key))
            && let Ok(module) = Module::new(self, Code::Binary(&binary), &options, kernel_names)
        {
            return Ok(module);
        }
        let name = &self.info().name;
        match Module::new(self, Code::Source(source), &options, kernel_names) {
            Ok(module) => {
                *lock(&module.unsaved) = entry;
                Ok(module)
            }
            Err(Failure::Driver(fault)) => Err(fault.during(format_args!("build for {name}"))),
            Err(Failure::Rejected(log)) => {
                let (kind, cause) = match self.info().blame() {
                    blame if blame.is_empty() => {
                        (ErrorKind::Internal, ", which is a bug in kfuse".to_owned())
                    }
                    blame => (ErrorKind::Device, blame),
                };
                let message = format!(
                    "{name} rejected a generated kernel{cause}\n\n\
                    build log:\n{log}\n\nsource:\n{source}"
                );
                Err(Error::new(kind, message))
            }
        }
    }

    /// They lack the option for exact division only where that is a known flaw of the device.
    pub(super) fn build_options(&self, cache: Option<&Cache>) -> Result<String> {
        let takes_it =
            self.info().has_exact_division || !self.flaws(cache)?.contains(&Flaw::DivisionOption);
        Ok(compile::options(self.info(), takes_it))
    }
}

impl Module {
    pub(super) fn new(
        device: &Device,
        code: Code,
        options: &str,
        names: &[String],
    ) -> Result<Module, Failure> {
        let program = compile::program(device, code, options)?;
        let slot = |name: &String| {
            let _permit = driver::enter()?;
            match core::create_kernel(&program, name).map_err(Fault::from) {
                Ok(kernel) => Ok(Slot { kernel: Handle::new(kernel), launched: [false; 2] }),
                Err(Fault::Status(_, ffi::CL_INVALID_KERNEL_NAME)) => {
                    Err(Failure::Rejected(format!("there is no kernel `{name}`")))
                }
                Err(fault) => Err(fault.into()),
            }
        };
        let kernels = names.iter().map(|name| Ok((name.clone(), Mutex::new(slot(name)?))));
        Ok(Module {
            device: device.clone(),
            kernels: isolate::in_place(|| kernels.collect::<Result<_, Failure>>())?,
            program,
            room_to_launch: match code {
                Code::Source(text) if device.info().is_pocl() => Some(disk::to_compile(text.len())),
                _ => None,
            },
            #[cfg(test)]
            was_cached: matches!(code, Code::Binary(_)),
            unsaved: Mutex::default(),
            first_run: Mutex::default(),
        })
    }

    /// Enqueues a launch of `grid`, which is its work-items and the size of a group, without
    /// waiting or allocating. With no work-items it does nothing. The buffers are this device's.
    pub(crate) fn launch<'a>(
        &self,
        kernel: usize,
        args: impl Iterator<Item = Arg<'a>> + Clone,
        grid: [usize; 2],
    ) -> Result<()> {
        self.attempt(kernel, grid, |kernel, children| {
            let wanted = children.is_some();
            let launch = |queue: &Queue| queue.launch(kernel, args.clone(), grid, wanted);
            let end = self.device.with_queue(launch)?;
            end.map_or(Ok(()), |end| end.keep_until_then(children))
        })
    }

    /// Runs a launch by itself, after all earlier work, and gives its time by the device's clock.
    pub(crate) fn time<'a>(
        &self,
        kernel: usize,
        args: impl Iterator<Item = Arg<'a>>,
        grid: [usize; 2],
    ) -> Result<Duration> {
        // Profiling slows some drivers' launches, so it has a queue of its own. The kernel's lock
        // keeps it from running on both at once.
        self.attempt(kernel, grid, |kernel, _children| {
            let queue = self.device.queue().sibling(ffi::CL_QUEUE_PROFILING_ENABLE)?;
            self.device.queue().finish()?;
            let event = queue.launch(kernel, args, grid, true)?;
            queue.finish()?;
            event.map_or(Ok(Duration::ZERO), |event| event.duration())
        })
    }

    /// `launch` must keep what it is given until the kernel has run.
    fn attempt<T: Default>(
        &self,
        kernel: usize,
        [global, local]: [usize; 2],
        launch: impl FnOnce(&Kernel, Option<Waitable>) -> Result<T, Fault>,
    ) -> Result<T> {
        let (name, slot) = &self.kernels[kernel];
        if global == 0 {
            return Ok(T::default());
        }
        let Slot { kernel, launched } = &mut *lock(slot);
        let launched = &mut launched[usize::from(global >= LARGE_GRID)];
        let result = match *launched {
            true => launch(kernel, None),
            false => (driver::refuse_if_forked().and_then(|()| self.require_room()))
                .and_then(|()| isolate::in_place(|| launch(kernel, Waitable::new()))),
        };
        *launched |= result.is_ok();
        result.map_err(|fault| {
            let device = &self.device.info().name;
            fault.during(format_args!("launch {name} ({global} in groups of {local}) on {device}"))
        })
    }

    /// The largest work-group that a kernel can be launched with.
    pub(crate) fn group_limit(&self, kernel: usize) -> Result<usize> {
        let (name, slot) = &self.kernels[kernel];
        let ask = || -> Result<usize, Fault> {
            let (slot, _permit, mut limit) = (lock(slot), driver::enter()?, 0usize);
            // SAFETY: the kernel is live and built for this device;
            // `limit` is the `size_t` that this query writes.
            let status = unsafe {
                let (size, value) = (size_of::<usize>(), (&raw mut limit).cast());
                ffi::clGetKernelWorkGroupInfo(
                    slot.kernel.as_ptr(),
                    self.device.queue().device.as_raw(),
                    ffi::CL_KERNEL_WORK_GROUP_SIZE,
                    size,
                    value,
                    ptr::null_mut(),
                )
            };
            check("clGetKernelWorkGroupInfo", status).map(|()| limit)
        };
        ask().map_err(|fault| fault.during(format_args!("ask for the limits of {name}")))
    }

    /// Stores the binary in the cache, the first time only, and only if it was built from source.
    /// Call it after a finished run: PoCL compiles a kernel at its first launch, and leaves out of
    /// the binary whatever it compiles after being asked for one.
    pub(crate) fn persist(&self) {
        let unsaved = lock(&self.unsaved).take();
        if let Some((cache, key)) = unsaved
            && let Some(binary) = self.binary()
        {
            // A full or read-only disk costs the next process time, and nothing else.
            let _ = cache.store(&key, &binary);
        }
    }

    /// As [`persist`](Self::persist), for a run that `end` is the end of and that nobody may wait
    /// for. The binary is stored at a later run, or when the module is dropped.
    pub(crate) fn persist_after(&self, end: &Event) {
        if self.is_unsaved() && !self.persist_if_run() {
            let mut first_run = lock(&self.first_run);
            *first_run = first_run.take().or_else(|| end.share().ok());
        }
    }

    pub(crate) fn is_unsaved(&self) -> bool {
        lock(&self.unsaved).is_some()
    }

    fn persist_if_run(&self) -> bool {
        let has_run = lock(&self.first_run).take_if(|end| end.has_happened()).is_some();
        if has_run {
            self.persist();
        }
        has_run
    }

    /// Whether it was loaded from the cache rather than built from source.
    #[cfg(test)]
    pub(crate) fn was_cached(&self) -> bool {
        self.was_cached
    }

    pub(super) fn binary(&self) -> Option<Vec<u8>> {
        self.require_room().ok()?;
        compile::binary(&self.program)
    }

    fn require_room(&self) -> Result<(), Fault> {
        self.room_to_launch.map_or(Ok(()), disk::require_for_pocl)
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        if !driver::is_forked() {
            self.persist_if_run();
        }
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} kernels on {:?}", self.kernels.len(), self.device)
    }
}

/// Everything that a binary depends on.
pub(super) fn key(device: &DeviceInfo, options: &str, source: &str) -> Key {
    Key::for_device(device, &[options, source])
}
