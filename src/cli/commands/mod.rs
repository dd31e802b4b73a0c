//! One function for each command. It prints its result and returns its failure.

mod batches;
mod bench;
mod build;
mod cache;
mod check;
mod completions;
mod devices;
mod plan;
mod profile;
mod run;
mod tune;

pub use bench::bench;
pub use build::build;
pub use cache::cache;
pub use check::check;
pub use completions::completions;
pub use devices::devices;
pub use plan::{emit, emit_stage, explain};
pub use profile::profile;
pub use run::run;
