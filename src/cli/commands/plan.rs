//! `emit` and `explain`: two views of the plan that `run` would follow. Neither needs a driver.

use std::fs;
use std::io::Write;
use std::path::Path;

use kfuse::files::write_atomically;
use kfuse::{DeviceInfo, Error, ErrorKind, Graph, Options, Plan, Result};

use crate::args::Job;
use crate::console::{notice, print};
use crate::destination::check_writable;
use crate::device;
use crate::inputs::Given;
use crate::source::Source;

/// Prints the kernels, or writes them and their launches into the folder `out`.
pub fn emit(job: &Job, out: Option<&Path>) -> Result<()> {
    let plan = plan(job, Plan::new)?;
    let Some(folder) = out else { return print(plan.source()) };
    plan.check_launch_plan()?;
    fs::create_dir_all(folder).map_err(|cause| {
        Error::new(ErrorKind::File, format!("cannot make the folder {}: {cause}", folder.display()))
    })?;
    let (kernels, launches) = (folder.join("kernels.cl"), folder.join("plan.json"));
    // The two belong together, so neither is replaced unless both can be.
    check_writable(&launches)?;
    write_atomically(&kernels, |file| file.write_all(plan.source().as_bytes()))?;
    write_atomically(&launches, |file| writeln!(file, "{}", plan.launch_json().trim_end()))?;
    notice(format!("wrote {} and {}", kernels.display(), launches.display()));
    Ok(())
}

/// Prints the graph as one stage or pass of the compiler has it.
pub fn emit_stage(job: &Job, name: &str) -> Result<()> {
    print(&plan(job, |graph, sizes, device, options| {
        Plan::stage(name, graph, sizes, device, options)
    })?)
}

/// Prints the regions and the cuts between them.
pub fn explain(job: &Job, json: bool, dot: bool) -> Result<()> {
    let plan = plan(job, Plan::to_explain)?;
    let explanation = plan.explain();
    let text = match (json, dot) {
        (true, _) => explanation.to_json(),
        (_, true) => explanation.to_dot(),
        _ => explanation.to_string(),
    };
    // The process is about to end, and freeing a large plan piece by piece takes a while.
    std::mem::forget((plan, explanation));
    print(&text)
}

/// Calls `make` as [`Plan::new`] must be called for the job.
fn plan<T>(
    job: &Job,
    make: impl Fn(&Graph, &[(&str, usize)], Option<&DeviceInfo>, &Options) -> Result<T>,
) -> Result<T> {
    let source = Source::read(&job.graph)?;
    let given = Given::read(job, source)?;
    let device = device::info_to_plan_for(job.device.as_deref(), &given.graph)?;
    given.plan(|sizes| make(&given.graph, sizes, device.as_ref(), &job.options()))
}
