//! Builds OpenCL C for a device, through the cache, and launches its kernels.

use std::ffi::CString;
use std::sync::Mutex;
use std::time::Duration;
use std::{fmt, ptr};

use kfuse_ir::{Error, ErrorKind, Result};
use ocl::core::{self, Kernel, Program, ProgramBuildInfo, ProgramInfo, ProgramInfoResult, ffi};

use super::cache::Key;
use super::driver::{self, Fault, Handle, check, lock};
use super::queue::Queue;
use super::{Buffer, Cache, Device, DeviceInfo, Event};

/// What a build needs for exact results.
pub(crate) const BUILD_OPTIONS: &str = "-cl-fp32-correctly-rounded-divide-sqrt";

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
    kernels: Vec<(String, Mutex<Handle<Kernel>>)>,
    program: Handle<Program>,
    #[cfg(test)]
    was_cached: bool,
    /// Where the binary goes, until it has been stored.
    unsaved: Mutex<Option<(Cache, Key)>>,
    /// The end of the first run, if that was not waited for.
    first_run: Mutex<Option<Event>>,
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
        let options = option_sets(self.info());
        let entry = cache.map(|cache| (cache.clone(), key(self.info(), &options, source)));
        if let Some(binary) = entry.as_ref().and_then(|(cache, key)| cache.load(key))
            && let Ok(module) = self.build_code(Code::Binary(&binary), &options, kernel_names)
        {
            return Ok(module);
        }
        let name = &self.info().name;
        match self.build_code(Code::Source(source), &options, kernel_names) {
            Ok(module) => {
                *lock(&module.unsaved) = entry;
                Ok(module)
            }
            Err(Failure::Driver(fault)) => Err(fault.during(format_args!("build for {name}"))),
            Err(Failure::Rejected(log)) => Err(Error::new(
                ErrorKind::Internal,
                format!(
                    "{name} rejected a generated kernel, which is a bug in kfuse\n\n\
                    build log:\n{log}\n\nsource:\n{source}"
                ),
            )),
        }
    }

    fn build_code(
        &self,
        code: Code,
        options: &[String],
        names: &[String],
    ) -> Result<Module, Failure> {
        let mut program = compile(self.queue(), code, &options[0]);
        for fallback in &options[1..] {
            program = program.or_else(|_| compile(self.queue(), code, fallback));
        }
        let program = program?;
        let kernels = names.iter().map(|name| {
            let _permit = driver::enter()?;
            match core::create_kernel(&program, name).map_err(Fault::from) {
                Ok(kernel) => Ok((name.clone(), Mutex::new(Handle::new(kernel)))),
                Err(Fault::Status(_, ffi::CL_INVALID_KERNEL_NAME)) => {
                    Err(Failure::Rejected(format!("there is no kernel `{name}`")))
                }
                Err(fault) => Err(fault.into()),
            }
        });
        Ok(Module {
            device: self.clone(),
            kernels: kernels.collect::<Result<_, _>>()?,
            program,
            #[cfg(test)]
            was_cached: matches!(code, Code::Binary(_)),
            unsaved: Mutex::default(),
            first_run: Mutex::default(),
        })
    }
}

impl Module {
    /// Enqueues a launch of `grid`, which is its work-items and the size of a group, without
    /// waiting or allocating. With no work-items it does nothing. The buffers are this device's.
    pub(crate) fn launch<'a>(
        &self,
        kernel: usize,
        args: impl Iterator<Item = Arg<'a>> + Clone,
        grid: [usize; 2],
    ) -> Result<()> {
        self.attempt(kernel, grid, |kernel| {
            let launch = |queue: &Queue| queue.launch(kernel, args.clone(), grid, false);
            self.device.with_queue(launch).map(drop)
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
        self.attempt(kernel, grid, |kernel| {
            let queue = self.device.queue().sibling(ffi::CL_QUEUE_PROFILING_ENABLE)?;
            self.device.queue().finish()?;
            let event = queue.launch(kernel, args, grid, true)?;
            queue.finish()?;
            event.map_or(Ok(Duration::ZERO), |event| event.duration())
        })
    }

    fn attempt<T: Default>(
        &self,
        kernel: usize,
        [global, local]: [usize; 2],
        launch: impl FnOnce(&Kernel) -> Result<T, Fault>,
    ) -> Result<T> {
        let (name, kernel) = &self.kernels[kernel];
        if global == 0 {
            return Ok(T::default());
        }
        launch(&lock(kernel)).map_err(|fault| {
            let device = &self.device.info().name;
            fault.during(format_args!("launch {name} ({global} in groups of {local}) on {device}"))
        })
    }

    /// The largest work-group that a kernel can be launched with.
    pub(crate) fn group_limit(&self, kernel: usize) -> Result<usize> {
        let (name, kernel) = &self.kernels[kernel];
        let ask = || -> Result<usize, Fault> {
            let (_permit, kernel, mut limit) = (driver::enter()?, lock(kernel), 0usize);
            // SAFETY: the kernel is live and built for this device;
            // `limit` is the `size_t` that this query writes.
            let status = unsafe {
                let (size, value) = (size_of::<usize>(), (&raw mut limit).cast());
                ffi::clGetKernelWorkGroupInfo(
                    kernel.as_ptr(),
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
        if lock(&self.unsaved).is_some() && !self.persist_if_run() {
            let mut first_run = lock(&self.first_run);
            *first_run = first_run.take().or_else(|| end.share().ok());
        }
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
        let _permit = driver::enter().ok()?;
        match core::get_program_info(&self.program, ProgramInfo::Binaries) {
            Ok(ProgramInfoResult::Binaries(all)) => all.into_iter().find(|one| !one.is_empty()),
            _ => None,
        }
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

/// The build options to try, best first. Never empty.
pub(super) fn option_sets(device: &DeviceInfo) -> Vec<String> {
    // Without `-w`, PoCL prints a count of its warnings.
    let mut plain = "-w -cl-std=CL1.2".to_owned();
    if device.is_oclgrind() {
        // It runs optimised vector code wrongly.
        plain += " -cl-opt-disable";
    }
    let exact = format!("{plain} {BUILD_OPTIONS}");
    // Some drivers honour that option without advertising it; the others refuse it.
    if device.has_exact_division { vec![exact] } else { vec![exact, plain] }
}

/// Everything that a binary depends on.
pub(super) fn key(device: &DeviceInfo, options: &[String], source: &str) -> Key {
    Key::for_device(device, &[&options.join("\n"), source])
}

#[derive(Clone, Copy)]
enum Code<'a> {
    Source(&'a str),
    Binary(&'a [u8]),
}

enum Failure {
    /// The code is at fault, and this is the build log.
    Rejected(String),
    Driver(Fault),
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Failure {
        Failure::Driver(fault)
    }
}

fn compile(queue: &Queue, code: Code, options: &str) -> Result<Handle<Program>, Failure> {
    let c_string = |text| CString::new(text).map_err(|error| Failure::Rejected(error.to_string()));
    let options = c_string(options)?;
    let program = {
        let _permit = driver::enter()?;
        let (context, device) = (&*queue.context, queue.device);
        let program = match code {
            Code::Source(source) => core::create_program_with_source(context, &[c_string(source)?]),
            Code::Binary(binary) => core::create_program_with_binary(context, &[device], &[binary]),
        };
        Handle::new(program.map_err(Fault::from)?)
    };
    let _permit = driver::enter()?;
    // `ocl`'s wrapper reports success for a failed build with an empty log.
    // SAFETY: the options are a C string, and with no callback the call returns when it is done.
    let status = unsafe {
        let device = queue.device.as_raw();
        ffi::clBuildProgram(program.as_ptr(), 1, &device, options.as_ptr(), None, ptr::null_mut())
    };
    if status == ffi::CL_BUILD_PROGRAM_FAILURE {
        let log = core::get_program_build_info(&program, queue.device, ProgramBuildInfo::BuildLog);
        return Err(Failure::Rejected(log.map(|log| log.to_string()).unwrap_or_default()));
    }
    check("clBuildProgram", status)?;
    Ok(program)
}
