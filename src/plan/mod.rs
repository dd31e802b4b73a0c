//! The pipeline from a graph to OpenCL C and its launches. Needs no driver.

mod classes;
mod in_place;
mod json;
mod layout;
mod slots;
mod summary;

use std::sync::Arc;

use kfuse_ir::bind::Sizes;
use kfuse_ir::float_mode::in_default_mode;
use kfuse_ir::graph::Body;
use kfuse_ir::op::Op;
use kfuse_ir::{DType, Dim, Error, ErrorKind, Graph, Result};
use rustc_hash::FxHashSet;

pub(crate) use classes::{Class, Classes};
use in_place::InPlace;
pub(crate) use layout::Layout;
pub(crate) use slots::{Place, Slots};
pub(crate) use summary::Summary;

use crate::Options;
use crate::emit::{Emitter, Passing};
use crate::fuse::{Cut, Flow, Fusion, Step, ValueId, fuse};
use crate::kernel::lower;
use crate::machine::{Group, Machine};
use crate::runtime::DeviceInfo;
use crate::schedule::{Sharing, schedule};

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
    pub layout: Layout,
    /// Those pairs of the layout whose output is written over its input.
    pub in_place: Vec<(usize, usize)>,
    work_items: usize,
}

/// Its arguments are the buffers, then the fault buffer if it checks, then the named sizes, then
/// the offset in bytes of each buffer that the layout shifts.
pub(crate) struct Launch {
    pub kernel: usize,
    pub reads: Vec<ValueId>,
    pub writes: Vec<ValueId>,
    pub checks: bool,
    pub grid: Grid,
    pub summary: Summary,
}

pub(crate) enum Grid {
    /// Work-items alone in their groups: at most `shares`, and fewer where the `effort` is small.
    Shares {
        shares: Dim,
        effort: Dim,
    },
    Groups {
        count: Dim,
        size: usize,
    },
}

impl Launch {
    pub fn group_size(&self) -> usize {
        if let Grid::Groups { size, .. } = self.grid { size } else { 1 }
    }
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
        Ok(Plan { assumed, ..Plan::of(graph, sizes, device, options)? })
    }

    pub(crate) fn of(
        graph: &Graph,
        sizes: Sizes,
        device: Option<&DeviceInfo>,
        options: &Options,
    ) -> Result<Plan> {
        let classes = Classes::new(graph, options.family(device));
        let (class, layout) = (classes.of(&sizes), Layout::default());
        let code = Code::new(graph, &classes, &class, &layout, options.machine(device))?;
        device.map_or(Ok(()), |device| code.check_device(device))?;
        Ok(Plan { graph: graph.clone(), sizes, assumed: Vec::new(), code: Arc::new(code) })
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

impl Code {
    pub fn new(
        graph: &Graph,
        classes: &Classes,
        class: &Class,
        layout: &Layout,
        machine: Machine,
    ) -> Result<Code> {
        // Folding and printing constants is arithmetic on the host.
        in_default_mode(|| Code::generate(graph, classes, class, layout, machine))
    }

    fn generate(
        graph: &Graph,
        classes: &Classes,
        class: &Class,
        layout: &Layout,
        mut machine: Machine,
    ) -> Result<Code> {
        // Every kernel takes the sizes, and may take the fault buffer.
        let (sizes, room) = (graph.sizes().len(), machine.arguments);
        let ports = graph.inputs().len() + graph.outputs().len();
        let buffers = room.checked_sub(sizes + 1).map(|left| layout.buffers(left, ports));
        machine.arguments = buffers.filter(|left| *left >= 8).ok_or_else(|| {
            Error::new(
                ErrorKind::Unsupported,
                format!(
                    "{sizes} named sizes leave too few of a kernel's {room} arguments for tensors"
                ),
            )
        })?;
        let (body, bounds) = (Body::of(graph), &classes.bounds(graph, class));
        let index = if class.narrow { DType::I32 } else { DType::I64 };
        let Fusion { flow, regions, cuts } = fuse(graph, bounds, &machine, &classes.packs)?;
        let (mut emitter, mut launches) = (Emitter::new(graph.sizes(), index), Vec::new());
        let mut limits = machine.clone();
        let mut in_place = InPlace::new(&flow, &regions, &layout.replaced);
        let outputs: FxHashSet<ValueId> = flow.outputs.iter().flatten().copied().collect();
        for nest in regions {
            let (reads, writes): (_, Vec<_>) = (nest.loaded(), nest.stored().collect());
            let mut summary = Summary::of(&flow, &nest);
            limits.group = machine.group;
            let (schedule, kernel, granted) = loop {
                let mut schedule = schedule(&flow, nest.clone(), &limits)?;
                let granted = in_place.decide(launches.len(), &mut schedule, &writes);
                let kernel = lower(&schedule, &flow, body, &reads, &writes, index);
                limits.group = match limits.group {
                    Some(group) if !kernel.fits(group.local_bytes) && group.size > 1 => {
                        Some(Group { size: group.size / 2, ..group })
                    }
                    _ => break (schedule, kernel, granted),
                };
            };
            let passing = |value| {
                let is_input = matches!(flow[value].step, Step::Op(Op::Input(_)));
                let aliased = granted.iter().any(|(_, pair)| pair.contains(&value));
                let is_port = is_input || outputs.contains(&value);
                if is_port { layout.passing(aliased) } else { Passing::default() }
            };
            let what = flow.name(writes[writes.len() - 1], body).unwrap_or("t");
            let number = emitter.add(&kernel, what, passing)?;
            in_place.granted.extend(granted.iter().map(|(ports, _)| ports));
            summary.add_schedule(&flow, &schedule);
            let grid = match &schedule.sharing {
                Sharing::Ranges(share) => Grid::Shares {
                    shares: share.points.ceil_div(share.grain as i64),
                    effort: summary.effort(&flow),
                },
                Sharing::Teams(crew) => Grid::Groups {
                    count: Dim::product(&crew.grid(&schedule.nest))
                        .ceil_div((crew.group / crew.team) as i64),
                    size: crew.group,
                },
            };
            launches.push(Launch {
                kernel: number,
                reads,
                writes,
                checks: kernel.checks,
                grid,
                summary,
            });
        }
        let (source, kernel_names, needs_f64) = emitter.finish()?;
        let slots = Slots::assign(&flow, &launches, bounds);

        Ok(Code {
            source,
            kernel_names,
            needs_f64,
            flow,
            cuts,
            launches,
            slots,
            layout: layout.clone(),
            in_place: in_place.granted,
            work_items: machine.work_items,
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
        match &launch.grid {
            Grid::Shares { shares, effort } => sizes
                .eval(shares)
                .min(sizes.eval(effort) / SHARE_BYTES)
                .clamp(1, self.work_items as i64)
                as usize,
            Grid::Groups { count, size } => sizes.eval(count) as usize * size,
        }
    }
}
