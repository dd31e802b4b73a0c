//! Tries whether a device's work-items can exchange values within a sub-group.

use kfuse_ir::{DType, Result};

use crate::runtime::dialect::Dialect;
use crate::runtime::{Arg, Device, compile};

const GROUP: usize = 64;
const ITEMS: usize = 4 * GROUP;

const SOURCE: &str = "
kernel void kfuse_shuffles(global uint *is_right) {
    const uint own = get_global_id(0);
    uint so_far = KF_SUB_GROUP > 1;
    for (int mask = 1; mask < KF_SUB_GROUP; mask *= 2) so_far &= KF_EXCHANGE(own, mask) == (own ^ mask);
    is_right[own] = so_far;
}
";

/// A compiler without such functions rejects the kernel, and then there is local memory.
pub fn work(device: &Device, dialect: Dialect) -> bool {
    let (info, dialect) = (device.info(), Dialect { shuffles: true, ..dialect });
    // These are known to have none, and a first call would wait for the build.
    if info.is_pocl() || info.is_oclgrind() || info.max_group_size < GROUP {
        return false;
    }
    let (options, names) = (compile::options(info, dialect), ["kfuse_shuffles".to_owned()]);
    let Ok(module) = device.compile(&dialect.program(SOURCE), &options, &names, None) else {
        return false;
    };
    let run = || -> Result<bool> {
        let answers = device.tensor(DType::U32, &[ITEMS])?;
        answers.buffer().fill(0)?;
        module.launch(0, [Arg::Buffer(answers.buffer())].into_iter(), [ITEMS, GROUP])?;
        Ok(answers.to_host()?.as_slice::<u32>()? == [1; ITEMS])
    };
    run().unwrap_or(false)
}
