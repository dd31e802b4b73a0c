//! `profile`: counts and times each kernel and each operation.

use kfuse::{DeviceTensor, Program, Result};

use crate::args::Job;
use crate::console::print;
use crate::{device, sizes};

/// Prints the profile as tables or as JSON.
pub fn profile(job: &Job, json: bool) -> Result<()> {
    let (given, device) = device::read_and_open(job)?;
    let call = given.upload(sizes::LARGE, &device)?;
    let program = Program::new(&call.graph, &device, &job.options())?;
    let profile = program.profile(&call.inputs::<&DeviceTensor>())?;
    print(&if json { profile.to_json() } else { profile.to_string() })
}
