//! An open device and its buffers. Each physical device is opened once and stays open, so that
//! every [`Device`] for it shares one context, queue and pool.

use std::sync::{Arc, Mutex};
use std::{env, fmt};

use kfuse_ir::{Error, ErrorKind, Result};
use ocl::core::Mem;

use super::driver::{self, Fault, Handle, lock};
use super::pool::{Block, Pool, size_class};
use super::queue::Queue;
use super::select::select;
use super::{DeviceInfo, discover};

/// An OpenCL device that is ready to run programs. Cheap to clone, and to share between threads.
#[derive(Clone)]
pub struct Device(Arc<Shared>);

struct Shared {
    info: DeviceInfo,
    queue: Queue,
    pool: Mutex<Pool<Handle<Mem>>>,
}

impl Device {
    /// The devices on this machine. Empty where there is no OpenCL.
    pub fn list() -> Result<Vec<DeviceInfo>> {
        Ok(discover::devices()?.iter().map(|found| found.info.clone()).collect())
    }

    /// Opens the device that `KFUSE_DEVICE` selects (see [`Device::open`]), or else the first GPU,
    /// or else the first device. Fails with [`ErrorKind::NoDevice`] only if there is none at all.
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
        if found.info.is_oclgrind() {
            driver::serialize_calls();
        }
        let device = Device(Arc::new(Shared {
            info: found.info.clone(),
            queue: Queue::new(found).map_err(failed)?,
            pool: Mutex::new(Pool::new(found.info.memory_bytes)),
        }));
        open.push(device.clone());
        Ok(device)
    }

    /// Whether both are the same physical device, and so can share buffers.
    pub(crate) fn same(&self, other: &Device) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// A buffer of `bytes` bytes with unspecified contents, aligned to at least 64 bytes.
    /// An empty one is still a valid kernel argument.
    pub(crate) fn allocate(&self, bytes: usize) -> Result<Buffer> {
        let DeviceInfo { name, max_allocation_bytes: limit, .. } = self.info();
        if bytes > *limit {
            let message =
                format!("cannot allocate {bytes} bytes: a buffer on {name} holds at most {limit}");
            return Err(Error::new(ErrorKind::Device, message));
        }
        let capacity = size_class(bytes).min(*limit);
        let reused = lock(&self.0.pool).take(capacity);
        let block = reused.map_or_else(|| self.new_block(capacity), Ok);
        let block =
            block.map_err(|f| f.during(format_args!("allocate {bytes} bytes on {name}")))?;
        Ok(Buffer { device: self.clone(), block: Some(block), bytes })
    }

    fn new_block(&self, capacity: usize) -> Result<Block<Handle<Mem>>, Fault> {
        let mut pool = lock(&self.0.pool);
        if !pool.reserve(capacity) {
            let (used, total) = (pool.used_bytes(), self.info().memory_bytes);
            return Err(Fault::Other(format!(
                "out of memory, with {used} of {total} bytes in use"
            )));
        }
        drop(pool);
        let memory = self.with_queue(|queue| {
            #[cfg(target_os = "linux")]
            if self.info().kind == super::DeviceKind::Cpu
                && capacity >= super::huge_pages::THRESHOLD
            {
                return super::huge_pages::create_buffer(queue, capacity);
            }
            queue.create_buffer(capacity)
        });
        let memory = memory.inspect_err(|_| lock(&self.0.pool).cancel(capacity))?;
        Ok(Block { memory, capacity })
    }

    /// Copies `bytes` to the start of `buffer`, after all earlier work, and waits.
    pub(crate) fn write(&self, buffer: &Buffer, bytes: &[u8]) -> Result<()> {
        self.check_buffer(buffer, bytes.len())?;
        if bytes.is_empty() {
            return Ok(());
        }
        (self.with_queue(|queue| queue.write(buffer.memory(), bytes)))
            .map_err(|fault| fault.during(format_args!("copy to {}", self.info().name)))
    }

    /// Fills `bytes` from the start of `buffer`, after all earlier work, and waits.
    pub(crate) fn read(&self, buffer: &Buffer, bytes: &mut [u8]) -> Result<()> {
        self.check_buffer(buffer, bytes.len())?;
        if bytes.is_empty() {
            return Ok(());
        }
        (self.with_queue(|queue| queue.read(buffer.memory(), bytes)))
            .map_err(|fault| fault.during(format_args!("copy from {}", self.info().name)))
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

    /// Fails unless `buffer` is on this device and holds at least `bytes` bytes.
    pub(super) fn check_buffer(&self, buffer: &Buffer, bytes: usize) -> Result<()> {
        let message = if !self.same(&buffer.device) {
            format!("a buffer of {:?} was used on {self:?}", buffer.device)
        } else if bytes > buffer.bytes {
            format!("{bytes} bytes do not fit a buffer of {}", buffer.bytes)
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorKind::Internal, message))
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "device {} ({})", self.info().index, self.info().name)
    }
}

/// Memory on a device. It returns to the pool when dropped, which is safe as soon as the last
/// launch that uses it is enqueued.
pub(crate) struct Buffer {
    device: Device,
    /// Empty only while being dropped.
    block: Option<Block<Handle<Mem>>>,
    bytes: usize,
}

impl Buffer {
    pub(super) fn device(&self) -> &Device {
        &self.device
    }

    pub(super) fn memory(&self) -> &Mem {
        &self.block.as_ref().expect("a live buffer has its block").memory
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Some(block) = self.block.take() {
            lock(&self.device.0.pool).put(block);
        }
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes on {:?}", self.bytes, self.device)
    }
}
