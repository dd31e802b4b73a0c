//! Prints a graph as any stage or pass of the compiler has it.

use kfuse_ir::{Error, ErrorKind, Result};

use super::{Code, Plan};
use crate::Options;
use crate::runtime::DeviceInfo;
use crate::schedule::passes;
use crate::stage::Listing;

impl Plan {
    /// The names that [`Plan::stage`] takes, in the order of the pipeline.
    #[doc(hidden)]
    pub fn stages(device: Option<&DeviceInfo>, options: &Options) -> Vec<&'static str> {
        let own = passes(options.machine(device).family).names();
        [&["graph", "flow", "regions"], &own[..], &["kernels", "source"]].concat()
    }

    /// Plans again, and gives the text of a stage, or what a pass leaves. The texts may change.
    #[doc(hidden)]
    pub fn stage(
        &self,
        name: &str,
        device: Option<&DeviceInfo>,
        options: &Options,
    ) -> Result<String> {
        let names = Plan::stages(device, options);
        match name {
            "graph" => Ok(self.graph.to_string()),
            "source" => Ok(self.source().to_owned()),
            _ if names.contains(&name) => {
                let mut listing = Listing::of(name);
                Code::dense(&self.graph, &self.sizes, device, options, &mut listing)?;
                Ok(listing.text())
            }
            _ => {
                let (name, names) = (name.escape_debug(), names.join(", "));
                let message = format!("this target has no stage or pass `{name}`; it has {names}");
                Err(Error::new(ErrorKind::InvalidInput, message))
            }
        }
    }
}
