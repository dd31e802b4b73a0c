//! A context and an in-order queue: the commands, with no policy.

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use ocl::core::{self, CommandQueue, Context, ContextProperties, DeviceId, Kernel, Mem, ffi};

use super::discover::Found;
use super::driver::{self, Fault, Handle, check};
use super::{Arg, Event};

pub struct Queue {
    pub device: DeviceId,
    queue: Handle<CommandQueue>,
    pub context: Handle<Context>,
}

impl Queue {
    /// A queue in a new context.
    pub fn new(found: &Found) -> Result<Queue, Fault> {
        let properties = ContextProperties::new().platform(found.platform);
        let context = {
            let _permit = driver::enter()?;
            Handle::new(core::create_context(Some(&properties), &[found.id], None, None)?)
        };
        Queue::create(found.id, context, 0)
    }

    /// Another queue for the same context and device.
    pub fn sibling(&self, properties: ffi::cl_command_queue_properties) -> Result<Queue, Fault> {
        // SAFETY: `self` keeps the context alive.
        Queue::create(self.device, unsafe { Handle::retain(self.context.as_ptr())? }, properties)
    }

    fn create(
        device: DeviceId,
        context: Handle<Context>,
        properties: ffi::cl_command_queue_properties,
    ) -> Result<Queue, Fault> {
        let (permit, mut status) = (driver::enter()?, 0);
        // SAFETY: the context is alive, and has the device.
        let queue = unsafe {
            ffi::clCreateCommandQueue(context.as_ptr(), device.as_raw(), properties, &mut status)
        };
        drop(permit);
        check("clCreateCommandQueue", status)?;
        // SAFETY: after success, `queue` is a new reference.
        let queue = Handle::new(unsafe { CommandQueue::from_raw_create_ptr(queue) });
        Ok(Queue { device, queue, context })
    }

    /// Shares a queue that someone else made. Also gives its properties.
    ///
    /// # Safety
    /// `queue` must be a live command queue of a live context.
    pub unsafe fn retain(
        queue: ffi::cl_command_queue,
    ) -> Result<(Queue, ffi::cl_command_queue_properties), Fault> {
        const CALL: &str = "clGetCommandQueueInfo";
        let query = ffi::clGetCommandQueueInfo;
        // SAFETY: the queue, its device and its context are alive. Each type is the one that its
        // query gives.
        unsafe {
            let device: usize = driver::ask(CALL, query, queue, ffi::CL_QUEUE_DEVICE)?;
            let context: usize = driver::ask(CALL, query, queue, ffi::CL_QUEUE_CONTEXT)?;
            let properties = driver::ask(CALL, query, queue, ffi::CL_QUEUE_PROPERTIES)?;
            let device = DeviceId::from_raw(device as *mut c_void);
            let context = Handle::retain(context as *mut c_void)?;
            Ok((Queue { device, queue: Handle::retain(queue)?, context }, properties))
        }
    }

    /// A buffer of `bytes` bytes, which must not be 0, in the driver's own memory.
    pub fn create_buffer(&self, bytes: usize) -> Result<Handle<Mem>, Fault> {
        // SAFETY: no host memory is given.
        unsafe { self.create_buffer_with(0, null_mut(), bytes) }
    }

    /// The same, with a copy of `bytes`. It waits for no command.
    pub fn create_buffer_from(&self, bytes: &[u8]) -> Result<Handle<Mem>, Fault> {
        let host = bytes.as_ptr().cast_mut();
        // SAFETY: the driver only reads them, and only during the call.
        unsafe { self.create_buffer_with(ffi::CL_MEM_COPY_HOST_PTR, host, bytes.len()) }
    }

    /// A buffer that lives in the memory at `host`.
    ///
    /// # Safety
    /// `bytes` bytes at `host` must stay valid until every command that uses the buffer has ended.
    pub unsafe fn create_buffer_in(
        &self,
        host: *mut u8,
        bytes: usize,
    ) -> Result<Handle<Mem>, Fault> {
        // SAFETY: the caller vouches for them.
        unsafe { self.create_buffer_with(ffi::CL_MEM_USE_HOST_PTR, host, bytes) }
    }

    /// # Safety
    /// `host` must be valid for what `flags` let the driver do with it.
    unsafe fn create_buffer_with(
        &self,
        flags: ffi::cl_mem_flags,
        host: *mut u8,
        bytes: usize,
    ) -> Result<Handle<Mem>, Fault> {
        let _permit = driver::enter()?;
        let (flags, mut status) = (ffi::CL_MEM_READ_WRITE | flags, 0);
        // SAFETY: the caller vouches for `host`. After success, `buffer` is a new reference.
        unsafe {
            let context = self.context.as_ptr();
            let buffer = ffi::clCreateBuffer(context, flags, bytes, host.cast(), &mut status);
            check("clCreateBuffer", status)?;
            Ok(Handle::new(Mem::from_raw_create_ptr(buffer)))
        }
    }

    /// Copies `bytes` to `offset` in `buffer`, and waits until the driver has taken them.
    pub fn write(&self, buffer: &Mem, offset: usize, bytes: &[u8]) -> Result<(), Fault> {
        // SAFETY: the call blocks, so `bytes` outlives it.
        unsafe { self.write_from(buffer, offset, bytes.as_ptr(), bytes.len(), true) }
    }

    /// Fills `bytes` from `offset` in `buffer`, and waits.
    pub fn read(&self, buffer: &Mem, offset: usize, bytes: &mut [u8]) -> Result<(), Fault> {
        // SAFETY: the call blocks, so `bytes` outlives it.
        unsafe { self.read_into(buffer, offset, bytes.as_mut_ptr(), bytes.len(), true) }
    }

    /// Enqueues a copy from the host.
    ///
    /// # Safety
    /// `size` bytes at `host` must be readable until the command has ended.
    pub unsafe fn write_from(
        &self,
        buffer: &Mem,
        offset: usize,
        host: *const u8,
        size: usize,
        waits: bool,
    ) -> Result<(), Fault> {
        let (buffer, host, waits) = (buffer.as_ptr(), host.cast(), waits.into());
        // SAFETY: the caller vouches for `host`. The driver checks the buffer's size.
        self.transfer("clEnqueueWriteBuffer", size, |queue| unsafe {
            ffi::clEnqueueWriteBuffer(queue, buffer, waits, offset, size, host, 0, null(), NO_EVENT)
        })
    }

    /// Enqueues a copy to the host.
    ///
    /// # Safety
    /// `size` bytes at `host` must be the driver's alone until the command has ended.
    pub unsafe fn read_into(
        &self,
        buffer: &Mem,
        offset: usize,
        host: *mut u8,
        size: usize,
        waits: bool,
    ) -> Result<(), Fault> {
        let (buffer, host, waits) = (buffer.as_ptr(), host.cast(), waits.into());
        // SAFETY: the caller vouches for `host`. The driver checks the buffer's size.
        self.transfer("clEnqueueReadBuffer", size, |queue| unsafe {
            ffi::clEnqueueReadBuffer(queue, buffer, waits, offset, size, host, 0, null(), NO_EVENT)
        })
    }

    /// Enqueues a copy between two places, each a buffer and an offset.
    pub fn copy(&self, from: (&Mem, usize), to: (&Mem, usize), size: usize) -> Result<(), Fault> {
        let (source, target) = (from.0.as_ptr(), to.0.as_ptr());
        // SAFETY: the driver checks the sizes, and keeps both alive until the command ends.
        self.transfer("clEnqueueCopyBuffer", size, |queue| unsafe {
            ffi::clEnqueueCopyBuffer(queue, source, target, from.1, to.1, size, 0, null(), NO_EVENT)
        })
    }

    /// Enqueues setting the first `size` bytes of `buffer`.
    pub fn fill(&self, buffer: &Mem, byte: u8, size: usize) -> Result<(), Fault> {
        let (buffer, pattern) = (buffer.as_ptr(), (&raw const byte).cast());
        // SAFETY: the driver copies the pattern during the call, and checks the size.
        self.transfer("clEnqueueFillBuffer", size, |queue| unsafe {
            ffi::clEnqueueFillBuffer(queue, buffer, pattern, 1, 0, size, 0, null(), NO_EVENT)
        })
    }

    /// Drivers refuse a command on no bytes.
    fn transfer(
        &self,
        call: &'static str,
        size: usize,
        command: impl FnOnce(ffi::cl_command_queue) -> i32,
    ) -> Result<(), Fault> {
        if size == 0 { Ok(()) } else { self.command(call, command) }
    }

    fn command(
        &self,
        call: &'static str,
        command: impl FnOnce(ffi::cl_command_queue) -> i32,
    ) -> Result<(), Fault> {
        let _permit = driver::enter()?;
        check(call, command(self.queue.as_ptr()))
    }

    /// Sets the arguments and enqueues a one-dimensional launch, which takes a copy of them.
    /// Gives its event if that is `wanted`.
    pub fn launch<'a>(
        &self,
        kernel: &Kernel,
        args: impl Iterator<Item = Arg<'a>>,
        [global, local]: [usize; 2],
        wanted: bool,
    ) -> Result<Option<Event>, Fault> {
        let _permit = driver::enter()?;
        let (queue, kernel) = (self.queue.as_ptr(), kernel.as_ptr());
        for (index, arg) in (0..).zip(args) {
            match arg {
                Arg::Buffer(buffer) => set_argument(kernel, index, buffer.memory().as_ptr())?,
                Arg::Long(value) => set_argument(kernel, index, value)?,
            }
        }
        let mut event = null_mut();
        let place = if wanted { &raw mut event } else { NO_EVENT };
        // SAFETY: the sizes are read during the call, and the driver keeps the buffers alive until
        // the launch ends. That the kernel stays within them is the contract of `Device::build`.
        check("clEnqueueNDRangeKernel", unsafe {
            ffi::clEnqueueNDRangeKernel(queue, kernel, 1, null(), &global, &local, 0, null(), place)
        })?;
        // SAFETY: after success, an event that was asked for is a new reference.
        Ok(wanted.then(|| unsafe { Event::adopt(event) }))
    }

    /// Holds back later commands until `event`, which is of this context, has happened.
    pub fn hold_until(&self, event: &Event) -> Result<(), Fault> {
        // SAFETY: the list of one live event is read during the call.
        self.command("clEnqueueBarrierWithWaitList", |queue| unsafe {
            ffi::clEnqueueBarrierWithWaitList(queue, 1, &event.as_raw(), NO_EVENT)
        })
    }

    /// Starts the commands so far, and gives the event of their end.
    pub fn mark(&self) -> Result<Event, Fault> {
        let mut event = null_mut();
        // SAFETY: the queue is alive. After success, `event` is a new reference.
        unsafe {
            self.command("clEnqueueMarkerWithWaitList", |queue| {
                ffi::clEnqueueMarkerWithWaitList(queue, 0, null(), &mut event)
            })?;
            let event = Event::adopt(event);
            self.command("clFlush", |queue| ffi::clFlush(queue)).map(|()| event)
        }
    }

    /// Waits for everything that has been enqueued.
    pub fn finish(&self) -> Result<(), Fault> {
        // SAFETY: `self` keeps the queue alive.
        self.command("clFinish", |queue| unsafe { ffi::clFinish(queue) })
    }
}

const NO_EVENT: *mut ffi::cl_event = null_mut();

fn set_argument<T>(kernel: ffi::cl_kernel, index: u32, value: T) -> Result<(), Fault> {
    // SAFETY: the driver copies `value` during the call. The kernel comes from a `&Kernel`, which
    // is not `Sync`, so no other thread is setting its arguments.
    check("clSetKernelArg", unsafe {
        ffi::clSetKernelArg(kernel, index, size_of::<T>(), (&raw const value).cast())
    })
}
