//! In test builds, fills each buffer that kernels write with junk and checks that they stayed
//! inside it. Otherwise it only allocates.

use kfuse_ir::{Error, ErrorKind, Result};

use crate::runtime::{Buffer, Device};

const GUARDED: bool = cfg!(all(feature = "testing", debug_assertions));
const GUARD_BYTES: usize = 256;
const JUNK: u8 = 0xa5;

pub(super) fn allocate(device: &Device, bytes: usize) -> Result<Buffer> {
    if !GUARDED {
        return device.allocate(bytes);
    }
    let buffer = device.allocate(bytes + GUARD_BYTES)?;
    buffer.fill(JUNK).map(|()| buffer)
}

/// Waits for the device, in test builds.
pub(super) fn check(buffer: &Buffer, bytes: usize) -> Result<()> {
    if GUARDED {
        let mut guard = [0; GUARD_BYTES];
        buffer.read(bytes, &mut guard)?;
        if guard != [JUNK; GUARD_BYTES] {
            return Err(Error::new(
                ErrorKind::Internal,
                format!("a kernel wrote past the end of {bytes} bytes"),
            ));
        }
    }
    Ok(())
}
