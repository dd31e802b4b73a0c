//! `build`: fills the cache for ranges of sizes, so that no later run has to build.

use kfuse::{Error, ErrorKind, Program, Result};

use crate::args::Build;
use crate::device;
use crate::source::Source;

/// Prints the cache's folder, and what it then holds.
pub fn build(build: &Build) -> Result<()> {
    let graph = match Source::read(&build.graph)? {
        Source::Graph(graph) => graph,
        Source::Model(model) => model.graph()?,
    };
    let ranges: Vec<_> = build.sizes.iter().map(|(name, range)| (&**name, range.clone())).collect();
    if let Some(size) = graph.sizes().iter().find(|size| ranges.iter().all(|own| own.0 != *size)) {
        let message = format!("size `{size}` needs a range; pass --size {size}=FIRST-LAST");
        return Err(Error::new(ErrorKind::InvalidInput, message));
    }
    let device = device::open(build.device.as_deref(), &graph)?;
    Program::new(&graph, &device, &build.options())?.build(&ranges)?;
    super::cache(false)
}
