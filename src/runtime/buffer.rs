//! Memory that kernels can be given: from a device's pool, or someone else's.

use std::fmt;
use std::time::Instant;

use kfuse_ir::{Error, ErrorKind, Result};
use ocl::core::Mem;

use super::driver::{self, Fault, Handle, lock};
use super::host_memory::{self, Address};
use super::pool::{Block, size_class};
use super::{Device, DeviceInfo};

/// The alignment of every buffer from the pool, which work-group schedules rely on.
pub(crate) const ALIGNMENT: usize = 64;

/// Memory on a device. It may be dropped as soon as the last command that uses it is enqueued.
pub(crate) struct Buffer {
    device: Device,
    /// Empty only while being dropped.
    storage: Option<Storage>,
    bytes: usize,
}

/// A buffer without its device, which the device itself can hold.
pub(super) enum Storage {
    Pooled(Block<Allocation>),
    Foreign(Handle<Mem>, Provenance),
}

/// What the pool keeps.
pub(super) struct Allocation {
    memory: Handle<Mem>,
    /// Where it lies, on a device that shares the host's memory.
    host: Option<Address>,
}

/// Where a buffer's bytes really are, and what kernels may do with them.
#[derive(Clone, Copy)]
pub(crate) struct Provenance {
    /// The handle of the buffer that it is a part of, or 0 for the host's memory.
    pub space: usize,
    pub start: usize,
    pub readable: bool,
    pub writable: bool,
}

impl Provenance {
    pub(super) fn of_host(start: Address) -> Provenance {
        Provenance { space: 0, start: start.0.addr(), readable: true, writable: true }
    }
}

impl Device {
    /// A buffer of `bytes` bytes with unspecified contents. An empty one is still a valid kernel
    /// argument.
    pub(crate) fn allocate(&self, bytes: usize) -> Result<Buffer> {
        let DeviceInfo { name, max_allocation_bytes: limit, .. } = self.info();
        self.check_size(bytes)?;
        self.check_process()?;
        let capacity = size_class(bytes).min(*limit);
        let reused = lock(self.pool()).take(capacity);
        let block = reused.map_or_else(|| self.new_block(capacity), Ok);
        let block =
            block.map_err(|f| f.during(format_args!("allocate {bytes} bytes on {name}")))?;
        Ok(Buffer::new(self, Storage::Pooled(block), bytes))
    }

    fn new_block(&self, capacity: usize) -> Result<Block<Allocation>, Fault> {
        let mut pool = lock(self.pool());
        if !pool.reserve(capacity) {
            let (used, total) = (pool.used_bytes(), self.info().memory_bytes);
            return Err(Fault::NoRoom(format!(
                "out of memory, with {used} of {total} bytes in use"
            )));
        }
        drop(pool);
        let memory = self.with_queue(|queue| match self.shared_alignment() {
            Some(_) => host_memory::create_buffer(queue, capacity)
                .map(|(memory, start)| Allocation { memory, host: Some(start) }),
            None => queue.create_buffer(capacity).map(|memory| Allocation { memory, host: None }),
        });
        let memory = memory.inspect_err(|_| lock(self.pool()).cancel(capacity))?;
        Ok(Block { memory, capacity })
    }

    /// Whether kernels can work on these bytes of the host's memory where they are.
    pub(super) fn can_share(&self, start: Address, bytes: usize, alignment: usize) -> bool {
        (1..=self.info().max_allocation_bytes).contains(&bytes)
            && (self.shared_alignment())
                .is_some_and(|least| start.0.addr().is_multiple_of(least.max(alignment)))
    }

    /// Frees the memory that the device keeps for reuse, and waits for the work that uses it.
    /// Tensors and programs stay valid, and later calls allocate anew.
    pub fn empty_cache(&self) -> Result<()> {
        self.check_process()?;
        lock(self.pool()).shrink(0);
        self.finish()?;
        // Small blocks are on the C library's heap, which would keep their pages.
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        // SAFETY: it only gives free pages back to the system.
        unsafe {
            libc::malloc_trim(0);
        }
        Ok(())
    }

    /// Tells the pool that a call has ended, which is how it sees that use has fallen.
    pub(crate) fn end_call(&self) {
        lock(self.pool()).end_call(Instant::now);
    }

    pub(super) fn check_size(&self, bytes: usize) -> Result<()> {
        let DeviceInfo { name, max_allocation_bytes: limit, .. } = self.info();
        if bytes <= *limit {
            return Ok(());
        }
        let message =
            format!("cannot allocate {bytes} bytes: a buffer on {name} holds at most {limit}");
        Err(Error::new(ErrorKind::OutOfMemory, message))
    }
}

impl Buffer {
    pub(super) fn new(device: &Device, storage: Storage, bytes: usize) -> Buffer {
        Buffer { device: device.clone(), storage: Some(storage), bytes }
    }

    pub(super) fn into_storage(mut self) -> Storage {
        self.storage.take().expect("a live buffer has its storage")
    }

    fn storage(&self) -> &Storage {
        self.storage.as_ref().expect("a live buffer has its storage")
    }

    pub fn device(&self) -> &Device {
        &self.device
    }

    pub(super) fn memory(&self) -> &Mem {
        match self.storage() {
            Storage::Pooled(block) => &block.memory.memory,
            Storage::Foreign(memory, _) => memory,
        }
    }

    pub fn is_pooled(&self) -> bool {
        matches!(self.storage(), Storage::Pooled(_))
    }

    pub(super) fn provenance(&self) -> Provenance {
        match self.storage() {
            Storage::Pooled(_) => {
                let space = self.memory().as_ptr().addr();
                Provenance { space, start: 0, readable: true, writable: true }
            }
            Storage::Foreign(_, provenance) => *provenance,
        }
    }

    pub(super) fn host_address(&self) -> Option<Address> {
        if let Storage::Pooled(block) = self.storage() { block.memory.host } else { None }
    }

    /// Copies `bytes` to its start, after all earlier work and before all later work.
    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        self.check_range(0, bytes.len())?;
        (self.device.with_queue(|queue| queue.write(self.memory(), 0, bytes)))
            .map_err(|fault| fault.during(format_args!("copy to {}", self.device.info().name)))
    }

    /// Fills `bytes` from `offset`, after all earlier work, and waits.
    pub fn read(&self, offset: usize, bytes: &mut [u8]) -> Result<()> {
        self.check_range(offset, bytes.len())?;
        if let Some(start) = self.host_address() {
            self.device.finish()?;
            // SAFETY: the range is in the block. The work that writes it has ended, and more is
            // enqueued only by whoever has it alone.
            unsafe { start.0.add(offset).copy_to_nonoverlapping(bytes.as_mut_ptr(), bytes.len()) };
            return Ok(());
        }
        (self.device.with_queue(|queue| queue.read(self.memory(), offset, bytes)))
            .map_err(|fault| fault.during(format_args!("copy from {}", self.device.info().name)))
    }

    /// Enqueues setting each of its bytes.
    pub fn fill(&self, byte: u8) -> Result<()> {
        (self.device.with_queue(|queue| queue.fill(self.memory(), byte, self.bytes)))
            .map_err(|fault| fault.during(format_args!("fill {self:?}")))
    }

    pub(super) fn check_range(&self, offset: usize, bytes: usize) -> Result<()> {
        if offset.checked_add(bytes).is_some_and(|end| end <= self.bytes) {
            return Ok(());
        }
        let message = format!("{bytes} bytes at {offset} do not fit a buffer of {}", self.bytes);
        Err(Error::new(ErrorKind::Internal, message))
    }

    /// Frees its memory once the work that uses it has ended, where dropping it keeps it for reuse.
    pub fn discard(mut self) {
        if let Some(Storage::Pooled(block)) = self.storage.take() {
            lock(self.device.pool()).cancel(block.capacity);
        }
    }

    /// Its bytes as the host's own memory, if they lie there. Otherwise gives it back.
    ///
    /// # Safety
    /// All work that uses it must have ended.
    pub(super) unsafe fn into_host(self) -> Result<HostBytes, Buffer> {
        let (Some(start), Storage::Pooled(block)) = (self.host_address(), self.storage()) else {
            return Err(self);
        };
        lock(self.device.pool()).give(block.capacity);
        Ok(HostBytes { buffer: self, start })
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // In a forked child, the pool may be locked by a thread that is not there.
        if let Some(Storage::Pooled(block)) = self.storage.take()
            && !driver::is_forked()
        {
            lock(self.device.pool()).put(block);
        }
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes on {:?}", self.bytes, self.device)
    }
}

/// A block of the pool that the host has to itself, and that goes back when it is dropped.
pub(super) struct HostBytes {
    buffer: Buffer,
    start: Address,
}

impl kfuse_ir::Memory for HostBytes {
    fn bytes(&self) -> &[u8] {
        // SAFETY: the buffer keeps these initialised bytes alive, and no command uses them.
        unsafe { std::slice::from_raw_parts(self.start.0, self.buffer.bytes) }
    }

    fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: as above, and nothing else refers to the block.
        unsafe { std::slice::from_raw_parts_mut(self.start.0, self.buffer.bytes) }
    }
}

impl Drop for HostBytes {
    fn drop(&mut self) {
        if let Some(Storage::Pooled(block)) = self.buffer.storage.take()
            && !driver::is_forked()
        {
            lock(self.buffer.device.pool()).adopt(block);
        }
    }
}
