//! A device's context and its one in-order queue: the commands, with no policy.
//!
//! There is one queue because PoCL 3.1 aborts when threads launch a kernel on several.

use std::ptr::{null, null_mut};

use ocl::core::{self, CommandQueue, Context, ContextProperties, DeviceId, Kernel, Mem, ffi};

use super::Arg;
use super::discover::Found;
use super::driver::{self, Fault, Handle, check};

pub struct Queue {
    pub device: DeviceId,
    pub context: Context,
    queue: CommandQueue,
}

impl Queue {
    pub fn new(found: &Found) -> Result<Queue, Fault> {
        let _permit = driver::enter()?;
        let properties = ContextProperties::new().platform(found.platform);
        let context = core::create_context(Some(&properties), &[found.id], None, None)?;
        let queue = core::create_command_queue(&context, found.id, None)?;
        Ok(Queue { device: found.id, context, queue })
    }

    /// A buffer of `bytes` bytes, which must not be 0, in the driver's own memory.
    pub fn create_buffer(&self, bytes: usize) -> Result<Handle<Mem>, Fault> {
        // SAFETY: no host memory is lent.
        unsafe { self.create_buffer_in(null_mut(), bytes) }
    }

    /// A buffer that lives in the memory at `host`, unless that is null.
    ///
    /// # Safety
    /// `bytes` bytes at `host` must be the driver's alone until it has destroyed the buffer.
    pub unsafe fn create_buffer_in(
        &self,
        host: *mut u8,
        bytes: usize,
    ) -> Result<Handle<Mem>, Fault> {
        let _permit = driver::enter()?;
        let lent = if host.is_null() { 0 } else { ffi::CL_MEM_USE_HOST_PTR };
        let (flags, mut status) = (ffi::CL_MEM_READ_WRITE | lent, 0);
        // SAFETY: the caller vouches for `host`. After success, `buffer` is a new reference.
        unsafe {
            let context = self.context.as_ptr();
            let buffer = ffi::clCreateBuffer(context, flags, bytes, host.cast(), &mut status);
            check("clCreateBuffer", status)?;
            Ok(Handle::new(Mem::from_raw_create_ptr(buffer)))
        }
    }

    /// Copies `bytes`, which must not be empty, to the start of `buffer`, and waits.
    pub fn write(&self, buffer: &Mem, bytes: &[u8]) -> Result<(), Fault> {
        let _permit = driver::enter()?;
        let (queue, buffer) = (self.queue.as_ptr(), buffer.as_ptr());
        let (size, host) = (bytes.len(), bytes.as_ptr().cast());
        // SAFETY: the call blocks, so `bytes` outlives it. The driver checks the buffer's size.
        check("clEnqueueWriteBuffer", unsafe {
            ffi::clEnqueueWriteBuffer(queue, buffer, BLOCK, 0, size, host, 0, null(), null_mut())
        })
    }

    /// Fills `bytes`, which must not be empty, from the start of `buffer`, and waits.
    pub fn read(&self, buffer: &Mem, bytes: &mut [u8]) -> Result<(), Fault> {
        let _permit = driver::enter()?;
        let (queue, buffer) = (self.queue.as_ptr(), buffer.as_ptr());
        let (size, host) = (bytes.len(), bytes.as_mut_ptr().cast());
        // SAFETY: the call blocks, so `bytes` outlives it. The driver checks the buffer's size.
        check("clEnqueueReadBuffer", unsafe {
            ffi::clEnqueueReadBuffer(queue, buffer, BLOCK, 0, size, host, 0, null(), null_mut())
        })
    }

    /// Sets the arguments and enqueues a one-dimensional launch, which takes a copy of them.
    pub fn launch(
        &self,
        kernel: &Kernel,
        args: &[Arg],
        global: usize,
        local: usize,
    ) -> Result<(), Fault> {
        let _permit = driver::enter()?;
        let (queue, kernel) = (self.queue.as_ptr(), kernel.as_ptr());
        for (index, arg) in (0..).zip(args) {
            match *arg {
                Arg::Buffer(buffer) => set_argument(kernel, index, buffer.memory().as_ptr())?,
                Arg::Long(value) => set_argument(kernel, index, value)?,
            }
        }
        let (offset, waits, event) = (null(), null(), null_mut());
        // SAFETY: the sizes are read during the call, and the driver keeps the buffers alive until
        // the launch ends. That the kernel stays within them is the contract of `Device::build`.
        check("clEnqueueNDRangeKernel", unsafe {
            ffi::clEnqueueNDRangeKernel(queue, kernel, 1, offset, &global, &local, 0, waits, event)
        })
    }

    /// Waits for everything that has been enqueued.
    pub fn finish(&self) -> Result<(), Fault> {
        let _permit = driver::enter()?;
        // SAFETY: `self` keeps the queue alive.
        check("clFinish", unsafe { ffi::clFinish(self.queue.as_ptr()) })
    }
}

const BLOCK: ffi::cl_bool = ffi::CL_TRUE;

fn set_argument<T>(kernel: ffi::cl_kernel, index: u32, value: T) -> Result<(), Fault> {
    // SAFETY: the driver copies `value` during the call. The kernel comes from a `&Kernel`, which
    // is not `Sync`, so no other thread is setting its arguments.
    check("clSetKernelArg", unsafe {
        ffi::clSetKernelArg(kernel, index, size_of::<T>(), (&raw const value).cast())
    })
}
