//! Prints a graph as any stage or pass of the compiler has it.

use kfuse_ir::{Error, ErrorKind, Graph, Port, Result};

use super::{Classes, Code, Layout, Plan, Request};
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
                let (graph, mut listing) = (&self.graph, Listing::of(name));
                let classes = &Classes::new(graph, options.family(device));
                // That pass does nothing unless a call asks for it.
                let replaced = if name == "in-place" { like_ports(graph) } else { Vec::new() };
                let layout = &Layout { replaced, ..Layout::default() };
                let request = Request { graph, classes, class: &classes.of(&self.sizes), layout };
                Code::new(request, options.machine(device), &mut listing)?;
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

/// Pairs each output with the first input of its type and shape that is not yet taken.
fn like_ports(graph: &Graph) -> Vec<(usize, usize)> {
    let mut free: Vec<_> = graph.inputs().iter().map(Some).collect();
    let pairs = graph.outputs().iter().enumerate().filter_map(|(output, port)| {
        let is_like = |input: &Port| (input.dtype(), input.shape()) == (port.dtype(), port.shape());
        let input = free.iter().position(|input| input.is_some_and(is_like))?;
        free[input] = None;
        Some((input, output))
    });
    pairs.collect()
}
