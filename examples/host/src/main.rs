//! An engine written with `opencl3` runs a kfuse softmax between two kernels of its own: on its own
//! queue, in its own buffer, with no copy and one wait.

mod engine;
#[cfg(test)]
mod tests;

use engine::{COLUMNS, Engine, PITCH, ROWS, SCORES_AT, WEIGHTS_AT};
use kfuse::{DType, Device, Graph, Options, Program, Source};
use opencl3::memory::ClMem;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const SOFTMAX: &str = "input x: f32[n, 50]\noutput y = softmax(x)";

fn compile(engine: &Engine, options: &Options) -> Result<Program> {
    // SAFETY: the queue and its context are alive.
    let device = unsafe { Device::from_raw(engine.queue.get()) }?;
    Ok(Program::new(&Graph::parse(SOFTMAX)?, &device, options)?)
}

/// Enqueues the engine's kernel, kfuse's, and the engine's again.
fn enqueue_frame(engine: &Engine, softmax: &Program) -> Result<()> {
    let lend = |first: usize, shape: &[usize]| {
        let (arena, bytes) = (engine.arena.get(), first * size_of::<f32>());
        // SAFETY: the arena is alive, and everything that touches it is on the one queue.
        unsafe { softmax.device().tensor_from_raw(arena, bytes, DType::F32, shape) }
    };
    let (padded, mut weights) =
        (lend(SCORES_AT, &[ROWS, PITCH])?, lend(WEIGHTS_AT, &[ROWS, COLUMNS])?);
    let scores = Source::from(&padded).window(0, &[ROWS, COLUMNS], &[PITCH as isize, 1])?;

    engine.enqueue_scores()?;
    softmax.call().input("x", scores).output("y", &mut weights).enqueue(&[])?;
    engine.enqueue_picks()
}

fn main() -> Result<()> {
    let engine = Engine::new()?;
    enqueue_frame(&engine, &compile(&engine, &Options::new())?)?;
    let picks = engine.wait_for_picks()?;
    println!("the first rows' weights on their own column: {:?}", &picks[..4]);
    Ok(())
}
