//! The host: a context, a queue, one arena for its tensors, and two kernels. It knows no kfuse.

use std::ptr::null_mut;

use opencl3::command_queue::CommandQueue;
use opencl3::context::Context;
use opencl3::device::{CL_DEVICE_TYPE_ALL, Device, get_all_devices};
use opencl3::kernel::{ExecuteKernel, Kernel};
use opencl3::memory::{Buffer, CL_MEM_HOST_NO_ACCESS, CL_MEM_READ_WRITE};
use opencl3::program::Program;
use opencl3::types::CL_BLOCKING;

use crate::Result;

pub const ROWS: usize = 6000;
pub const COLUMNS: usize = 50;
/// Rows of scores are padded to this many elements.
pub const PITCH: usize = 64;
/// Where the two tensors start in the arena, in elements.
pub const SCORES_AT: usize = 3;
pub const WEIGHTS_AT: usize = SCORES_AT + ROWS * PITCH;

const SOURCE: &str = "
    kernel void score(global float *arena) {
        int row = get_global_id(0);
        for (int i = 0; i < PITCH; i++)
            arena[SCORES_AT + row * PITCH + i] = i < COLUMNS ? (row + 3 * i) % 7 : NAN;
    }
    kernel void pick(global const float *arena, global float *picks) {
        int row = get_global_id(0);
        picks[row] = arena[WEIGHTS_AT + row * COLUMNS + row % COLUMNS];
    }";

pub struct Engine {
    /// Some drivers refuse a context that only its queue keeps alive.
    _context: Context,
    pub queue: CommandQueue,
    pub arena: Buffer<f32>,
    picks: Buffer<f32>,
    kernels: [Kernel; 2],
}

/// A new context for the first device.
pub fn context() -> Result<Context> {
    let devices = get_all_devices(CL_DEVICE_TYPE_ALL)?;
    Ok(Context::from_device(&Device::new(*devices.first().ok_or("there is no OpenCL device")?))?)
}

pub fn buffer(context: &Context, flags: u64, elements: usize) -> Result<Buffer<f32>> {
    // SAFETY: no host memory is given.
    Ok(unsafe { Buffer::create(context, flags, elements, null_mut()) }?)
}

impl Engine {
    pub fn new() -> Result<Engine> {
        let context = context()?;
        let options = format!(
            "-DCOLUMNS={COLUMNS} -DPITCH={PITCH} -DSCORES_AT={SCORES_AT} -DWEIGHTS_AT={WEIGHTS_AT}"
        );
        let program = Program::create_and_build_from_source(&context, SOURCE, &options)?;
        let on_device = CL_MEM_READ_WRITE | CL_MEM_HOST_NO_ACCESS;
        Ok(Engine {
            queue: CommandQueue::create_default(&context, 0)?,
            arena: buffer(&context, on_device, WEIGHTS_AT + ROWS * COLUMNS)?,
            picks: buffer(&context, CL_MEM_READ_WRITE, ROWS)?,
            kernels: [Kernel::create(&program, "score")?, Kernel::create(&program, "pick")?],
            _context: context,
        })
    }

    pub fn enqueue_scores(&self) -> Result<()> {
        self.launch(&self.kernels[0], &[&self.arena])
    }

    pub fn enqueue_picks(&self) -> Result<()> {
        self.launch(&self.kernels[1], &[&self.arena, &self.picks])
    }

    fn launch(&self, kernel: &Kernel, buffers: &[&Buffer<f32>]) -> Result<()> {
        let mut launch = ExecuteKernel::new(kernel);
        // SAFETY: these are the kernel's arguments, and it stays inside them.
        unsafe {
            buffers.iter().for_each(|&buffer| _ = launch.set_arg(buffer));
            launch.set_global_work_size(ROWS).enqueue_nd_range(&self.queue)?;
        }
        Ok(())
    }

    pub fn wait_for_picks(&self) -> Result<Vec<f32>> {
        let mut picks = vec![0.0; ROWS];
        // SAFETY: the read blocks, so `picks` outlives it.
        unsafe { self.queue.enqueue_read_buffer(&self.picks, CL_BLOCKING, 0, &mut picks, &[]) }?;
        Ok(picks)
    }
}
