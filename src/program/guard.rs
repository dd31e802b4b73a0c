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
    device.write(&buffer, &vec![JUNK; bytes + GUARD_BYTES])?;
    Ok(buffer)
}

pub(super) fn check(device: &Device, buffer: &Buffer, bytes: usize) -> Result<()> {
    if GUARDED {
        let mut contents = vec![0; bytes + GUARD_BYTES];
        device.read(buffer, &mut contents)?;
        if contents[bytes..].iter().any(|&byte| byte != JUNK) {
            return Err(Error::new(
                ErrorKind::Internal,
                format!("a kernel wrote past the end of {bytes} bytes"),
            ));
        }
    }
    Ok(())
}
