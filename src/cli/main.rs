//! The `kfuse` command. Results go to stdout, and notices and failures to stderr. The exit status
//! is 0 for success, 1 for a job that failed, and 2 for wrong usage.
#![deny(unsafe_code)]

mod allocator;
mod args;
mod commands;
mod console;
mod destination;
mod device;
mod difference;
mod input_files;
mod inputs;
mod progress;
mod random;
mod report;
mod shrink;
mod sizes;
mod source;
mod steps;
mod summary;
#[cfg(feature = "testing")]
mod tamper;
mod values;

use std::process::ExitCode;

use args::Command;

fn main() -> ExitCode {
    let result = match Command::from_arguments() {
        Command::Emit { job, stage: Some(name), .. } => commands::emit_stage(&job, &name),
        Command::Emit { job, out, .. } => commands::emit(&job, out.as_deref()),
        Command::Explain { job, json, dot } => commands::explain(&job, json, dot),
        Command::Run(run) => commands::run(&run),
        Command::Build(build) => commands::build(&build),
        Command::Check(check) => commands::check(&check),
        Command::Bench(bench) => commands::bench(&bench),
        Command::Profile { job, json } => commands::profile(&job, json),
        Command::Devices { json } => commands::devices(json),
        Command::Cache { action, clear } => commands::cache(clear || action.is_some()),
        Command::Completions { shell } => commands::completions(shell),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            console::failure(&error);
            ExitCode::FAILURE
        }
    }
}
