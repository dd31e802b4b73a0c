//! A host's own queue and buffers. Each is retained, and checked as far as OpenCL can tell.

use std::ffi::c_void;

use kfuse_ir::{DType, Error, ErrorKind, Result};
use ocl::core::ffi;

use super::buffer::{Provenance, Storage};
use super::driver::{self, Fault, Handle};
use super::queue::Queue;
use super::{Buffer, Device, DeviceTensor, discover};

impl Device {
    /// A device that puts its work on a host's `cl_command_queue`, and so is in that queue's
    /// context. The queue must run its commands in order.
    ///
    /// The host keeps its own reference. Each call of this makes a device of its own, whose
    /// programs and tensors do not mix with another's.
    ///
    /// # Safety
    /// `queue` must be null, which is an error, or a live command queue whose context the host still
    /// holds.
    pub unsafe fn from_raw(queue: *mut c_void) -> Result<Device> {
        driver::require_handle(queue, "queue")?;
        let failed = |fault: Fault| fault.during("use the host's queue");
        // SAFETY: the caller vouches for it.
        let (queue, properties) = unsafe { Queue::retain(queue) }.map_err(failed)?;
        if properties & ffi::CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE != 0 {
            let message = "the host's queue runs commands out of order; lend an in-order queue \
                of the same context, and join the two with events";
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        Ok(Device::new(discover::info_of(queue.device).map_err(failed)?, queue))
    }

    /// The dense tensor that starts `byte_offset` bytes into a host's `cl_mem`, with no copy. It
    /// serves as an input, whole or through a [window](crate::Source::window), and as an output.
    ///
    /// The host keeps its own reference. Fails if the buffer is of another context or too small, or
    /// if the offset is not a multiple of an element's size.
    ///
    /// # Safety
    /// `buffer` must be null, which is an error, or a live memory object. Host memory behind it must
    /// outlive the work that uses the tensor. Whatever else touches its bytes must be ordered with
    /// that work, by the queue or by events.
    pub unsafe fn tensor_from_raw(
        &self,
        buffer: *mut c_void,
        byte_offset: usize,
        dtype: DType,
        shape: &[usize],
    ) -> Result<DeviceTensor> {
        driver::require_handle(buffer, "buffer")?;
        let failed = |fault: Fault| fault.during("use the host's buffer");
        let needed = kfuse_ir::byte_count(dtype, shape)?;
        // SAFETY: the caller vouches for it.
        let facts = unsafe { Facts::of(buffer) }.map_err(failed)?;
        let (size, element) = (facts.size, dtype.bytes());
        let problem = if facts.context != self.queue().context.as_ptr().addr() {
            format!("is of another context than {self:?}")
        } else if facts.kind != ffi::CL_MEM_OBJECT_BUFFER {
            "is an image or a pipe".to_owned()
        } else if byte_offset.checked_add(needed).is_none_or(|end| end > size) {
            format!(
                "is too small: it has {size} bytes, and {dtype}{shape:?} needs {needed} from \
                 offset {byte_offset}"
            )
        } else if !facts.provenance.start.is_multiple_of(element)
            || !byte_offset.is_multiple_of(element)
        {
            format!("is not aligned for {dtype} at offset {byte_offset}")
        } else {
            // SAFETY: as above.
            let memory = unsafe { Handle::retain(buffer) }.map_err(failed)?;
            let buffer = Buffer::new(self, Storage::Foreign(memory, facts.provenance), size);
            return Ok(DeviceTensor::at(dtype, shape.into(), buffer, byte_offset));
        };
        Err(Error::new(ErrorKind::InvalidInput, format!("the host's buffer {problem}")))
    }
}

struct Facts {
    context: usize,
    kind: ffi::cl_mem_object_type,
    size: usize,
    provenance: Provenance,
}

impl Facts {
    /// # Safety
    /// `buffer` must be a live memory object.
    unsafe fn of(buffer: ffi::cl_mem) -> Result<Facts, Fault> {
        const CALL: &str = "clGetMemObjectInfo";
        let query = ffi::clGetMemObjectInfo;
        // SAFETY: the buffer is alive, and keeps its parent so. Each type is the one that its query
        // gives, a handle or an address being as large as a `usize`.
        unsafe {
            let word = |of, name| driver::ask::<usize>(CALL, query, of, name);
            let flags: ffi::cl_mem_flags = driver::ask(CALL, query, buffer, ffi::CL_MEM_FLAGS)?;
            // Two handles can name the same bytes: as parts of one buffer, or of the host's memory.
            let (whole, offset) = match word(buffer, ffi::CL_MEM_ASSOCIATED_MEMOBJECT)? {
                0 => (buffer, 0),
                parent => (parent as ffi::cl_mem, word(buffer, ffi::CL_MEM_OFFSET)?),
            };
            let (space, start) = match word(whole, ffi::CL_MEM_HOST_PTR)? {
                host if flags & ffi::CL_MEM_USE_HOST_PTR != 0 => (0, host + offset),
                _ => (whole.addr(), offset),
            };
            let readable = flags & ffi::CL_MEM_WRITE_ONLY == 0;
            let writable = flags & ffi::CL_MEM_READ_ONLY == 0;
            Ok(Facts {
                context: word(buffer, ffi::CL_MEM_CONTEXT)?,
                kind: driver::ask(CALL, query, buffer, ffi::CL_MEM_TYPE)?,
                size: word(buffer, ffi::CL_MEM_SIZE)?,
                provenance: Provenance { space, start, readable, writable },
            })
        }
    }
}
