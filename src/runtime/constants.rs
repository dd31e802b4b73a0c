//! The buffers of constant arrays. A device has one for each array, whichever programs read it.

use std::sync::{Arc, Mutex, Weak};

use kfuse_ir::{Result, Tensor};
use rustc_hash::FxHashMap;

use super::buffer::{ALIGNMENT, Provenance, Storage};
use super::driver::lock;
use super::host_memory::{self, Address};
use super::{Buffer, Device};

/// By the address of the tensor.
#[derive(Default)]
pub(super) struct Constants(Mutex<FxHashMap<usize, Constant>>);

struct Constant {
    /// Keeps another tensor from taking the address.
    _tensor: Weak<Tensor>,
    buffer: Weak<Buffer>,
}

impl Device {
    /// A buffer with the elements of a constant, for kernels only to read. It is the constant's
    /// own memory where the device can share that. It does not wait, as a host's queue may be held.
    pub(crate) fn constant(&self, tensor: &Arc<Tensor>) -> Result<Arc<Buffer>> {
        let (mut known, key) = (lock(&self.constants().0), Arc::as_ptr(tensor).addr());
        if let Some(buffer) = known.get(&key).and_then(|constant| constant.buffer.upgrade()) {
            return Ok(buffer);
        }
        let buffer = Arc::new(self.new_constant(tensor)?);
        if known.len() == known.capacity() {
            known.retain(|_, constant| constant.buffer.strong_count() > 0);
        }
        let constant =
            Constant { _tensor: Arc::downgrade(tensor), buffer: Arc::downgrade(&buffer) };
        known.insert(key, constant);
        Ok(buffer)
    }

    fn new_constant(&self, tensor: &Arc<Tensor>) -> Result<Buffer> {
        let (bytes, size) = (tensor.as_bytes(), tensor.as_bytes().len());
        let start = Address(bytes.as_ptr().cast_mut());
        self.check_size(size)?;
        let memory = self.with_queue(|queue| match self.can_share(start, size, ALIGNMENT) {
            // SAFETY: the elements of a shared tensor neither move nor change.
            true => unsafe { host_memory::buffer_owning(queue, start, size, tensor.clone()) },
            false => queue.create_buffer_from(bytes),
        });
        let memory = memory.map_err(|f| f.during(format_args!("put {tensor:?} on {self:?}")))?;
        Ok(Buffer::new(self, Storage::Foreign(memory, Provenance::of_host(start)), size))
    }
}
