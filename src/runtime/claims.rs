//! Keeps each share of a CPU's kernels on one core, so that a kernel finds in that core's cache what the
//! one before it left there. PoCL gives the first work-items to whichever thread comes first.
//!
//! So a work-item asks which core it is on, and claims the first of that core's shares that is free, or
//! else another's. It does so by writing the launch's number into the share's line of a buffer.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicI64, Ordering};

use kfuse_ir::Result;

use super::buffer::{Buffer, Provenance, Storage};
use super::host_memory::Address;
use super::{Arg, Device, DeviceInfo, DeviceKind};

/// A launch with more shares for each core claims none. `KF_MOST_SHARES` tells the kernel.
const SHARES_EACH: usize = 16;
const LINE_BYTES: usize = 64;

/// The marks of one kernel, whose launches never overlap.
#[derive(Default)]
pub(super) struct Claims {
    marks: OnceLock<Buffer>,
    launches: AtomicI64,
}

impl Claims {
    /// The last arguments of a launch, if the device's kernels take any.
    pub fn next(&self, device: &Device) -> Result<Option<[Arg<'_>; 2]>> {
        let Some(cores) = cores(device.info()) else { return Ok(None) };
        let marks = match self.marks.get() {
            Some(marks) => marks,
            None => {
                let zeros = vec![0; cores * SHARES_EACH * LINE_BYTES];
                let memory = device.with_queue(|queue| queue.create_buffer_from(&zeros));
                let memory =
                    memory.map_err(|f| f.during(format_args!("allocate on {device:?}")))?;
                let storage =
                    Storage::Foreign(memory, Provenance::of_host(Address(std::ptr::null_mut())));
                self.marks.get_or_init(|| Buffer::new(device, storage, zeros.len()))
            }
        };
        let number = self.launches.fetch_add(1, Ordering::Relaxed) + 1;
        Ok(Some([Arg::Buffer(marks), Arg::Long(number)]))
    }
}

/// The build options that give kernels those arguments.
pub(super) fn options(device: &DeviceInfo) -> String {
    let define = |cores| format!(" -DKF_CORES={cores} -DKF_MOST_SHARES={}", cores * SHARES_EACH);
    cores(device).map(define).unwrap_or_default()
}

fn cores(device: &DeviceInfo) -> Option<usize> {
    static KNOWS_ITS_CORE: OnceLock<bool> = OnceLock::new();
    let suits = device.kind == DeviceKind::Cpu && device.compute_units > 1 && device.is_pocl();
    (suits && *KNOWS_ITS_CORE.get_or_init(has_rdtscp)).then_some(device.compute_units)
}

/// Linux has that instruction give the core's number. Some virtual machines lack it.
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn has_rdtscp() -> bool {
    std::arch::x86_64::__cpuid(0x8000_0001).edx >> 27 & 1 == 1
}

#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
fn has_rdtscp() -> bool {
    false
}
