//! The pipeline from a graph to OpenCL C and its launches. Needs no driver.

mod json;
mod slots;
mod summary;

use std::rc::Rc;
use std::sync::Arc;

use kfuse_ir::bind::Sizes;
use kfuse_ir::graph::Body;
use kfuse_ir::{Dim, Error, ErrorKind, Graph, Result};

pub(crate) use slots::{Place, Slots};
pub(crate) use summary::Summary;

use crate::Options;
use crate::emit::Emitter;
use crate::fuse::{Cut, Flow, Fusion, ValueId, fuse};
use crate::index::{Bounds, SizeClass};
use crate::kernel::lower;
use crate::machine::Machine;
use crate::runtime::DeviceInfo;
use crate::schedule::schedule;

/// The value of a named size that a plan is not given.
const USUAL_SIZE: usize = 4096;
/// Below this many bytes for each, more work-items cost more than they gain.
const SHARE_BYTES: i64 = 16 << 10;

/// The kernels and launches for a graph at given sizes. Making one needs no device or driver.
pub struct Plan {
    pub(crate) graph: Graph,
    pub(crate) sizes: Sizes,
    /// The sizes that were not given.
    pub(crate) assumed: Vec<String>,
    pub(crate) code: Arc<Code>,
}

/// What serves every call of one class of sizes.
pub(crate) struct Code {
    pub source: String,
    pub kernel_names: Vec<String>,
    pub needs_f64: bool,
    pub flow: Flow,
    pub cuts: Vec<Cut>,
    pub launches: Vec<Launch>,
    pub slots: Slots,
    work_items: usize,
    pub group_size: usize,
}

/// Its arguments are the buffers, then the fault buffer if it checks, then the named sizes.
pub(crate) struct Launch {
    pub kernel: usize,
    pub reads: Vec<ValueId>,
    pub writes: Vec<ValueId>,
    pub checks: bool,
    /// The most shares that its work divides into.
    shares: Dim,
    /// The bytes that it would move with nothing kept in registers or cache.
    effort: Dim,
    pub summary: Summary,
}

impl Plan {
    /// Plans for `device`, or without one for a common CPU. A size that is left out is 4096.
    pub fn new(
        graph: &Graph,
        sizes: &[(&str, usize)],
        device: Option<&DeviceInfo>,
        options: &Options,
    ) -> Result<Plan> {
        let given: Vec<(String, usize)> =
            sizes.iter().map(|&(name, value)| (name.to_owned(), value)).collect();
        let assumed = graph
            .sizes()
            .iter()
            .filter(|name| sizes.iter().all(|size| size.0 != *name))
            .cloned()
            .collect();
        let sizes = Sizes::solve(graph, &given, &[], Some(USUAL_SIZE))?;
        let classes = Classes::new(graph);
        let code =
            Code::new(graph, &classes.bounds(graph, &classes.of(&sizes)), options.machine(device))?;
        device.map_or(Ok(()), |device| code.check_device(device))?;
        Ok(Plan { graph: graph.clone(), sizes, assumed, code: Arc::new(code) })
    }

    /// The OpenCL C of all its kernels.
    pub fn source(&self) -> &str {
        &self.code.source
    }

    /// How many kernel launches one call makes.
    pub fn launches(&self) -> usize {
        self.code.launches.len()
    }
}

impl std::fmt::Debug for Plan {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Plan").field("launches", &self.launches()).finish_non_exhaustive()
    }
}

/// Sorts the calls of one graph into classes of sizes.
pub(crate) struct Classes {
    /// Every distinct length of an axis that has a named size in it.
    lengths: Vec<Dim>,
}

impl Classes {
    pub fn new(graph: &Graph) -> Classes {
        let lengths = Body::of(graph).nodes.values().flat_map(|node| node.shape.iter());
        let named: std::collections::BTreeSet<&Dim> =
            lengths.filter(|length| length.as_constant().is_none()).collect();
        Classes { lengths: named.into_iter().cloned().collect() }
    }

    /// Kernels assume that no axis is empty, so a call with an empty one is planned by itself.
    pub fn of(&self, sizes: &Sizes) -> SizeClass {
        match self.lengths.iter().any(|length| sizes.eval(length) == 0) {
            true => SizeClass::exactly(sizes.values()),
            false => SizeClass::of(sizes.values()),
        }
    }

    pub fn bounds(&self, graph: &Graph, class: &SizeClass) -> Rc<Bounds> {
        Rc::new(Bounds::new(graph.sizes(), class, &self.lengths))
    }
}

impl Code {
    pub fn new(graph: &Graph, bounds: &Rc<Bounds>, mut machine: Machine) -> Result<Code> {
        // Every kernel takes the sizes, and may take the fault buffer.
        let (sizes, room) = (graph.sizes().len(), machine.arguments);
        machine.arguments = room.checked_sub(sizes + 1).filter(|left| *left >= 8).ok_or_else(|| {
            Error::new(ErrorKind::Unsupported, format!("{sizes} named sizes leave too few of a kernel's {room} arguments for tensors"))
        })?;
        let body = Body::of(graph);
        let Fusion { flow, regions, cuts } = fuse(graph, bounds, &machine)?;
        let (mut emitter, mut launches) = (Emitter::new(graph.sizes()), Vec::new());
        for nest in regions {
            let (reads, writes): (_, Vec<_>) = (nest.loaded(), nest.stored().collect());
            let mut summary = Summary::of(&flow, &nest);
            let schedule = schedule(&flow, nest, &machine);
            let kernel = lower(&schedule, &flow, body, &reads, &writes);
            let number =
                emitter.add(&kernel, flow.name(writes[writes.len() - 1], body).unwrap_or("t"))?;
            summary.add_schedule(&schedule);
            let shares = schedule.share.points.ceil_div(schedule.share.grain as i64);
            let effort = summary.effort(&flow);
            launches.push(Launch {
                kernel: number,
                reads,
                writes,
                checks: kernel.checks,
                shares,
                effort,
                summary,
            });
        }
        let (source, kernel_names, needs_f64) = emitter.finish()?;
        let slots = Slots::assign(&flow, &launches, bounds);
        let Machine { work_items, group_size, .. } = machine;
        Ok(Code {
            source,
            kernel_names,
            needs_f64,
            flow,
            cuts,
            launches,
            slots,
            work_items,
            group_size,
        })
    }

    pub fn check_device(&self, device: &DeviceInfo) -> Result<()> {
        if self.needs_f64 && !device.has_f64 {
            let message = format!(
                "the graph computes in f64, which {} lacks (cl_khr_fp64); use f32, or another device",
                device.name
            );
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        Ok(())
    }

    /// The global size of a launch.
    pub fn work_items(&self, launch: &Launch, sizes: &Sizes) -> usize {
        let worthwhile =
            if self.group_size == 1 { sizes.eval(&launch.effort) / SHARE_BYTES } else { i64::MAX };
        let useful = sizes.eval(&launch.shares).min(worthwhile).clamp(1, self.work_items as i64);
        (useful as usize).next_multiple_of(self.group_size)
    }
}
