//! Prints a graph as any stage or pass of the compiler has it.

use kfuse_ir::bind::Sizes;
use kfuse_ir::phases::{Phase, split};
use kfuse_ir::{Error, ErrorKind, Graph, Port, Result};

use super::{Classes, Code, Layout, Plan, Request, assumed, hosted, solve};
use crate::Options;
use crate::runtime::DeviceInfo;
use crate::schedule::{passes, scatter_passes};
use crate::stage::Listing;

impl Plan {
    /// The names that [`Plan::stage`] takes, in the order of the pipeline.
    #[doc(hidden)]
    pub fn stages(device: Option<&DeviceInfo>, options: &Options) -> Vec<&'static str> {
        let family = options.machine(device).family;
        let mut own = passes(family).names();
        for (place, name) in scatter_passes(family).names().into_iter().enumerate() {
            if !own.contains(&name) {
                own.insert(place + 1, name);
            }
        }
        [&["graph", "flow", "regions"], &own[..], &["kernels", "source"]].concat()
    }

    /// The text of a stage of what [`Plan::new`] would plan, or what a pass leaves. The texts may
    /// change. If a verifier stops the compiler, the error ends with the text so far.
    #[doc(hidden)]
    pub fn stage(
        name: &str,
        graph: &Graph,
        sizes: &[(&str, usize)],
        device: Option<&DeviceInfo>,
        options: &Options,
    ) -> Result<String> {
        let names = Plan::stages(device, options);
        if !names.contains(&name) {
            let (name, names) = (name.escape_debug(), names.join(", "));
            let message = format!("this target has no stage or pass `{name}`; it has {names}");
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        Plan::of_each_phase(name, solve(graph, sizes)?, device, options)
    }

    fn of_each_phase(
        name: &str,
        sizes: Sizes,
        device: Option<&DeviceInfo>,
        options: &Options,
    ) -> Result<String> {
        let (graph, loops) = (sizes.graph(), hosted(&sizes, &options.machine(device)));
        match name {
            _ if graph.found_sizes().len() == 0 && loops.is_empty() => {
                Plan::listing(name, &sizes, device, options)
            }
            "graph" => Ok(graph.to_string()),
            "source" => Ok(Plan::of(sizes, true, &[], device, options)?.source),
            _ => {
                let phases = split(graph, &loops);
                let sizes = assumed::with_found(&phases, sizes)?;
                let text = |(number, phase): (usize, &Phase)| {
                    let mut text = Plan::listing(name, &phase.sizes(&sizes), device, options)?;
                    for own in phase.loops.iter().filter(|own| own.inner.trips(&sizes) > 0) {
                        let sizes = own.sizes(&sizes, own.inner.trips(&sizes) / 2);
                        text += &format!(
                            "\nstep of {}\n{}",
                            own.name,
                            Plan::of_each_phase(name, sizes, device, options)?
                        );
                    }
                    Ok(format!("phase {number}\n{text}"))
                };
                Ok(phases.iter().enumerate().map(text).collect::<Result<Vec<_>>>()?.join("\n"))
            }
        }
    }

    fn listing(
        name: &str,
        sizes: &Sizes,
        device: Option<&DeviceInfo>,
        options: &Options,
    ) -> Result<String> {
        let graph = sizes.graph();
        let classes = &Classes::new(graph, options.family(device));
        let class = &classes.of(sizes);
        // That pass does nothing unless a call asks for it.
        let replaced = if name == "in-place" { like_ports(graph) } else { Vec::new() };
        let request = Request { classes, class, layout: &Layout { replaced, ..Layout::default() } };
        let mut listing = Listing::of(name);
        match (name, Code::new(request, options.machine(device), &mut listing)) {
            ("graph", _) => Ok(graph.to_string()),
            ("source", Ok(code)) => code.text(),
            (_, Ok(_)) => Ok(listing.text()),
            (_, Err(error)) if error.kind() == ErrorKind::Internal => {
                Err(Error::new(error.kind(), format!("{}\n{}", error.message(), listing.text())))
            }
            (_, Err(error)) => Err(error),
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
