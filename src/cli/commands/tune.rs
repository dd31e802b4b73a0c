//! `bench --tune`: finds a program's fastest schedule by measurement, and says what came of it.

use std::fmt;
use std::ops::ControlFlow;
use std::time::Duration;

use kfuse::words::milliseconds;
use kfuse::{DeviceTensor, Program, Result, Tuning};
use serde::Serialize;

use crate::console::{count, notice};
use crate::inputs::Call;
use crate::progress;

#[derive(Serialize)]
pub struct Outcome {
    settings: String,
    before_ms: f64,
    after_ms: f64,
    tried: usize,
    complete: bool,
    saved: bool,
}

/// Tunes `program` on the call's inputs for about `budget`.
pub fn tune(program: &Program, call: &Call<DeviceTensor>, budget: Duration) -> Result<Outcome> {
    let bar = progress::bar(1, "variants");
    let tuning = program.tune(&call.inputs::<&DeviceTensor>(), budget, |trial| {
        if trial.is_best {
            bar.set_message(format!("best {:.4} ms ", milliseconds(trial.time)));
        }
        bar.set_length(trial.total as u64);
        bar.set_position(trial.done as u64);
        ControlFlow::Continue(())
    });
    drop(bar);
    let Tuning { before, after, settings, tried, complete, saved, .. } = tuning?;
    if !complete {
        notice("the time ran out before every variant was tried; give --tune more seconds");
    }
    if !saved {
        notice("the cache cannot be written, so later runs will not use the tuned schedule");
    }
    let (before_ms, after_ms) = (milliseconds(before), milliseconds(after));
    Ok(Outcome { settings, before_ms, after_ms, tried, complete, saved })
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Outcome { settings, before_ms, after_ms, .. } = self;
        write!(f, "Tuning tried {}", count(self.tried, "variant", "variants"))?;
        match after_ms < before_ms {
            true => write!(f, ": `{settings}` takes {after_ms:.4} ms, from {before_ms:.4}."),
            false => write!(f, ", and kept the default."),
        }
    }
}
