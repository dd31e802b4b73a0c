//! Builds OpenCL C for a device, through the cache, and launches its kernels.

use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;
use std::{fmt, ptr};

use kfuse_ir::{Error, ErrorKind, Result};
use ocl::core::{self, Kernel, Program, ffi};

use super::claims::Claims;
use super::compile::{self, Code, Failure};
use super::dialect::Dialect;
use super::driver::{self, Fault, Handle, check, lock};
use super::isolate::{self, Waitable};
use super::queue::Queue;
use super::{Buffer, Cache, Device, DeviceInfo, Key, disk, pocl_binary};

/// PoCL opens a kernel's file at its first launch below this many work-items, and at its first
/// beyond. If it has the bitcode, it compiles the kernel then.
const LARGE_GRID: usize = 65_535;
/// With about this many kernels launched, it begins to close files, and opens them again at need.
const OPEN_KERNELS: usize = 100;
static LAUNCHED_KERNELS: AtomicUsize = AtomicUsize::new(0);

static HAS_COMPILED: AtomicBool = AtomicBool::new(false);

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
    claims: Vec<Claims>,
    /// It must outlive the kernels.
    _program: Handle<Program>,
    unpacked: Option<Unpacked>,
    /// That of its entry in a cache.
    pub key: Option<Key>,
    #[cfg(test)]
    pub was_cached: bool,
}

/// A binary that PoCL runs from files in its cache. If those have been deleted, it would abort.
struct Unpacked {
    binary: Vec<u8>,
    options: String,
    /// The file of each kernel.
    files: Vec<PathBuf>,
    /// The programs that have unpacked it again, with which PoCL may delete the files.
    again: Mutex<Vec<Handle<Program>>>,
}

struct Slot {
    kernel: Handle<Kernel>,
    /// Whether it has been launched on a small grid, and on a large one.
    launched: [bool; 2],
}

/// Builds for one device, through a cache if it has one.
pub(crate) struct Compiler<'a> {
    device: &'a Device,
    cache: Option<&'a Cache>,
    dialect: Dialect,
    pub(super) options: String,
}

impl Compiler<'_> {
    /// Whether this process has built from source.
    pub fn has_started() -> bool {
        HAS_COMPILED.load(Ordering::Relaxed)
    }

    /// Builds `source`, and stores its binary in the cache. Kernels are numbered as in
    /// `kernel_names`. The source is trusted: its kernels must stay within their buffers.
    pub fn build(&self, source: &str, kernel_names: &[String]) -> Result<Module> {
        let Compiler { device, cache, dialect, ref options } = *self;
        let entry = cache.map(|cache| (cache, key(device.info(), options, source)));
        let name = &device.info().name;
        match device.compile(&dialect.program(source), options, kernel_names, entry) {
            Ok(module) => Ok(module),
            Err(Failure::Driver(fault)) => Err(fault.during(format_args!("build for {name}"))),
            Err(Failure::Rejected(log)) => {
                let (kind, cause) = match device.info().blame() {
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

    /// The module that an earlier [`build`](Self::build) has left in the cache, if it is intact.
    pub fn find(&self, source: &str, kernel_names: &[String]) -> Option<Module> {
        self.load(key(self.device.info(), &self.options, source), kernel_names)
    }

    /// The same, by its key.
    pub fn load(&self, key: Key, kernel_names: &[String]) -> Option<Module> {
        let binary = self.cache?.load(&key)?;
        let module = Module::from_binary(self.device, binary, &self.options, kernel_names).ok()?;
        Some(Module {
            key: Some(key),
            #[cfg(test)]
            was_cached: true,
            ..module
        })
    }
}

impl Device {
    /// Builds `source`, and stores its binary as the `entry`.
    pub(super) fn compile(
        &self,
        source: &str,
        options: &str,
        names: &[String],
        entry: Option<(&Cache, Key)>,
    ) -> Result<Module, Failure> {
        let program = compile::program(self, Code::Source(source), options)?;
        HAS_COMPILED.store(true, Ordering::Relaxed);
        let is_wanted = entry.is_some() || self.info().is_pocl();
        let Some(mut binary) = is_wanted.then(|| compile::binary(&program)).flatten() else {
            return Module::new(self, program, names);
        };
        let runs_from_binary = pocl_binary::hide_bitcode(&mut binary);
        // A full or read-only disk costs the next process time, and nothing else.
        let key =
            entry.filter(|(cache, key)| cache.store(key, &binary).is_ok()).map(|entry| entry.1);
        let module = match runs_from_binary {
            true => Module::from_binary(self, binary, options, names)?,
            false => Module::new(self, program, names)?,
        };
        Ok(Module { key, ..module })
    }

    pub(crate) fn compiler<'a>(&'a self, cache: Option<&'a Cache>) -> Result<Compiler<'a>> {
        let dialect = self.verdict(cache)?.dialect;
        Ok(Compiler {
            device: self,
            cache,
            dialect,
            options: compile::options(self.info(), dialect),
        })
    }
}

impl Module {
    fn from_binary(
        device: &Device,
        mut binary: Vec<u8>,
        options: &str,
        names: &[String],
    ) -> Result<Module, Failure> {
        if *disk::POCL_DELETES {
            pocl_binary::unshare(&mut binary);
        }
        let program = compile::program(device, Code::Binary(&binary), options)?;
        let files = disk::folder_of(&binary).map(|folder| {
            Vec::from_iter(names.iter().map(|name| folder.join(format!("{name}/0-0-0/{name}.so"))))
        });
        // A build of PoCL may keep them elsewhere.
        let files = files.filter(|files| files.iter().all(|file| file.exists()));
        let unpacked = files.map(|files| Unpacked {
            binary,
            options: options.to_owned(),
            files,
            again: Mutex::default(),
        });
        Ok(Module { unpacked, ..Module::new(device, program, names)? })
    }

    fn new(device: &Device, program: Handle<Program>, names: &[String]) -> Result<Module, Failure> {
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
            claims: names.iter().map(|_| Claims::default()).collect(),
            _program: program,
            unpacked: None,
            key: None,
            #[cfg(test)]
            was_cached: false,
        })
    }

    /// The names of its kernels, in order.
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.kernels.iter().map(|kernel| &*kernel.0)
    }

    /// The arguments that follow all others in one launch of a kernel whose work-items take shares.
    pub(crate) fn claims(&self, kernel: usize) -> Result<Option<[Arg<'_>; 2]>> {
        self.claims[kernel].next(&self.device)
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
        let Slot { kernel: handle, launched } = &mut *lock(slot);
        let launched = &mut launched[usize::from(global >= LARGE_GRID)];
        let opens = !*launched || LAUNCHED_KERNELS.load(Ordering::Relaxed) >= OPEN_KERNELS;
        let ready = if opens { self.unpack_if_deleted(kernel) } else { Ok(()) };
        let result = ready.and_then(|()| match *launched {
            true => launch(handle, None),
            false => driver::refuse_if_forked()
                .and_then(|()| isolate::in_place(|| launch(handle, Waitable::new()))),
        });
        if result.is_ok() && !std::mem::replace(launched, true) {
            LAUNCHED_KERNELS.fetch_add(1, Ordering::Relaxed);
        }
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

    fn unpack_if_deleted(&self, kernel: usize) -> Result<(), Fault> {
        let gone = self.unpacked.as_ref().filter(|unpacked| !unpacked.files[kernel].exists());
        let Some(Unpacked { binary, options, again, .. }) = gone else { return Ok(()) };
        match compile::program(&self.device, Code::Binary(binary), options) {
            Ok(program) => {
                lock(again).push(program);
                Ok(())
            }
            Err(Failure::Driver(fault)) => Err(fault),
            Err(Failure::Rejected(log)) => Err(Fault::Other(log)),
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
