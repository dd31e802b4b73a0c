//! The whole pipeline: fuses a graph, then schedules, lowers and prints each region.

use std::collections::hash_map::Entry;

use kfuse_ir::float_mode::in_default_mode;
use kfuse_ir::graph::Body;
use kfuse_ir::op::Op;
use kfuse_ir::{DType, Dim, Error, ErrorKind, Result};
use rustc_hash::{FxHashMap, FxHashSet};

use super::form::Form;
use super::grid::effort;
use super::hosted::check_fit;
use super::in_place::Candidates;
use super::repeats::Repeats;
use super::{Class, Classes, Code, Grid, Launch, Layout, Slots, Summary};
use crate::emit::Emitter;
use crate::flow::{Labels, LoopCall, Step, ValueId};
use crate::fuse::{Fusion, fuse};
use crate::kernel::{Kernel, Mapping, Names, Parameter, Site, lower, lower_loop, lower_routine};
use crate::machine::Machine;
use crate::region::Region;
use crate::schedule::{Context, LoopPlan, RoutinePlan, passes, scatter_passes};
use crate::stage::{Listing, VERIFIES_EVERY_PASS, blame, require};

/// What to make code for.
#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub classes: &'a Classes,
    pub class: &'a Class,
    pub layout: &'a Layout,
}

impl Code {
    pub fn new(request: Request, machine: Machine, listing: &mut Listing) -> Result<Code> {
        // Folding and printing constants is arithmetic on the host.
        in_default_mode(|| generate(request, machine, listing))
    }
}

fn generate(request: Request, mut machine: Machine, listing: &mut Listing) -> Result<Code> {
    let Request { classes, class, layout } = request;
    let graph = &classes.graph;
    machine.arguments = buffer_arguments(request, machine.arguments)?;
    check_fit(graph, machine.arguments)?;
    let bounds = &classes.bounds(class);
    let replaced: Vec<usize> = layout.replaced.iter().map(|ports| ports.0).collect();
    let Fusion { flow, regions, cuts } = fuse(graph, bounds, &machine, &classes.packs, &replaced)?;
    let labels = Labels { flow: &flow, graph: Body::of(graph) };
    listing.offer(&["flow"], || labels.text());
    listing.end_part("flow");

    let index = if class.narrow { DType::I32 } else { DType::I64 };
    let mut outputs: FxHashSet<_> = flow.outputs.iter().flatten().copied().collect();
    let starts = flow.homes.iter().filter(|(_, home)| outputs.contains(home));
    outputs.extend(Vec::from_iter(starts.map(|(&start, _)| start)));
    let mut backend =
        Backend { labels, layout, outputs, index, machine, listing, sites: Vec::new() };
    let candidates = Candidates::new(&flow, &regions, &layout.replaced);
    let mut emitter = Emitter::new(graph.sizes(), index);
    // Layers and unrolled loops repeat a few kernels under other names, and each is built once.
    let mut twins = FxHashMap::<Kernel, usize>::default();
    let mut repeats = Repeats::default();
    let (mut launches, mut in_place) = (Vec::<Launch>::new(), Vec::new());
    for (number, region) in regions.into_iter().enumerate() {
        let replaceable = candidates.open_to(number, &region);
        let (reads, writes): (_, Vec<_>) = (region.loaded(), region.stored().collect());
        let effort = effort(&flow, &region);
        let form = (replaceable.is_empty() && !backend.listing.is_wanted())
            .then(|| Form::of(&region, labels, &backend.outputs))
            .flatten();
        let mut repeated = form.and_then(|form| repeats.find(form, (&flow, &region), &launches));
        // Test builds compile it all the same, to see that the form has left nothing out.
        let is_checked = VERIFIES_EVERY_PASS && backend.machine.dice.roll(1).is_none();
        if let Some((kernel, grid, scratch, summary)) = repeated.take_if(|_| !is_checked) {
            launches.push(Launch {
                kernel,
                reads,
                writes,
                scratch,
                checks: false,
                grid,
                effort,
                summary,
            });
            continue;
        }
        let Compiled { kernel, names, grid, summary, overwritten } = match region.routine {
            Some(value) if let Some(call) = flow.loop_call(value) => {
                backend.compile_loop(&region, value, call)?
            }
            Some(value) => backend.compile_routine(&region, value)?,
            None => backend.compile(&region, &replaceable)?,
        };
        backend.listing.end_part(format_args!("region {number}"));
        in_place.extend(overwritten.iter().map(|&(_, output)| candidates.ports(output)));
        let (checks, scratch) = (kernel.checks, kernel.scratch.clone());
        let kernel = match twins.entry(kernel) {
            Entry::Occupied(twin) => *twin.get(),
            Entry::Vacant(new) => {
                let what = labels.name(writes[writes.len() - 1]);
                let number = emitter.add(new.key(), &names, what)?;
                *new.insert(number)
            }
        };
        let agrees =
            repeated.is_none_or(|like| (like.0, &like.1, &like.3) == (kernel, &grid, &summary));
        require(agrees, || format!("region {number} is unlike the first of its form"))
            .map_err(blame("kernels"))?;
        launches.push(Launch { kernel, reads, writes, scratch, checks, grid, effort, summary });
    }
    let source = emitter.finish()?;
    let (slots, layout) =
        (Slots::assign(&flow, &launches, bounds, backend.machine.work_items), layout.clone());
    let (work_items, sites) = (backend.machine.work_items, backend.sites);
    let in_groups = |own: &(Kernel, usize)| matches!(own.0.mapping, Mapping::WorkGroups { .. });
    let kernels =
        twins.into_iter().filter(in_groups).map(|(kernel, number)| (number, kernel)).collect();
    Ok(Code { source, flow, sites, cuts, launches, kernels, slots, layout, in_place, work_items })
}

/// How many of a kernel's arguments are left for buffers.
fn buffer_arguments(Request { classes, layout, .. }: Request, room: usize) -> Result<usize> {
    let graph = &classes.graph;
    // Every kernel takes the sizes, and may take the fault buffer.
    let (sizes, ports) = (graph.sizes().len(), graph.inputs().len() + graph.outputs().len());
    let buffers = room.checked_sub(sizes + 1).map(|left| layout.buffers(left, ports));
    buffers.filter(|left| *left >= 8).ok_or_else(|| {
        let message =
            format!("{sizes} named sizes leave too few of a kernel's {room} arguments for tensors");
        Error::new(ErrorKind::Unsupported, message)
    })
}

/// Takes regions to kernels.
struct Backend<'a, 'b> {
    labels: Labels<'a>,
    layout: &'a Layout,
    /// The values that are stored in an output's memory.
    outputs: FxHashSet<ValueId>,
    /// The type of indices.
    index: DType,
    machine: Machine,
    listing: &'a mut Listing<'b>,
    sites: Vec<Site>,
}

struct Compiled {
    kernel: Kernel,
    names: Names,
    grid: Grid,
    summary: Summary,
    /// The inputs that it writes over, each with the output that does so.
    overwritten: Vec<(ValueId, ValueId)>,
}

impl Backend<'_, '_> {
    /// Schedules and lowers a region, with smaller work-groups until one fits the device.
    fn compile(&mut self, region: &Region, replaceable: &[(ValueId, ValueId)]) -> Result<Compiled> {
        let (labels, largest) = (self.labels, self.machine.work_group);
        self.listing.offer(&["regions"], || region.text(labels));
        loop {
            let cx = Context { flow: labels.flow, machine: &self.machine, region, replaceable };
            let passes = if region.scatter.is_some() { scatter_passes } else { passes };
            let tree = passes(self.machine.family).run(&cx, labels, self.listing)?;
            let (kernel, names) =
                lower(&tree, labels, &self.parameters(region, &tree.in_place), self.index);
            self.inspect(&kernel, &names)?;
            if self.machine.work_group == 1 || kernel.fits(self.machine.local_bytes) {
                self.machine.work_group = largest;
                let (grid, summary) = (Grid::of(&tree), Summary::of(labels.flow, region, &tree));
                return Ok(Compiled { kernel, names, grid, summary, overwritten: tree.in_place });
            }
            self.machine.work_group /= 2;
        }
    }

    fn compile_routine(&mut self, region: &Region, value: ValueId) -> Result<Compiled> {
        let (labels, bounds) = (self.labels, &region.space.bounds);
        self.listing.offer(&["regions"], || region.text(labels));
        let Step::Routine(routine) = &labels.flow[value].step else {
            unreachable!("the region is one's")
        };
        let plan = RoutinePlan::new(labels.flow, value, routine, bounds, &self.machine);
        let (kernel, names) = lower_routine(
            &plan,
            value,
            (labels, bounds),
            &self.parameters(region, &[]),
            self.index,
        );
        self.inspect(&kernel, &names)?;
        let (grid, summary) = (
            Grid::of_tasks(plan.tasks.clone(), plan.groups),
            Summary::of_routine(labels.flow, region, plan.describe()),
        );
        Ok(Compiled { kernel, names, grid, summary, overwritten: Vec::new() })
    }

    fn compile_loop(
        &mut self,
        region: &Region,
        value: ValueId,
        call: &LoopCall,
    ) -> Result<Compiled> {
        let (labels, bounds) = (self.labels, &region.space.bounds);
        self.listing.offer(&["regions"], || region.text(labels));
        let (mut plan, parameters) =
            (LoopPlan::new(&call.inner, bounds, &self.machine), self.parameters(region, &[]));
        loop {
            let (kernel, names) =
                lower_loop(&plan, (value, call), (labels, bounds), &parameters, &mut self.sites);
            if plan.work_group == Some(1) || kernel.fits(self.machine.local_bytes) {
                self.inspect(&kernel, &names)?;
                let grid = Grid::of_tasks(
                    Dim::product(&plan.grid()),
                    plan.work_group.map(|size| [size, 1]),
                );
                let summary = Summary::of_routine(labels.flow, region, plan.describe());
                return Ok(Compiled { kernel, names, grid, summary, overwritten: Vec::new() });
            }
            plan.work_group = plan.work_group.map(|size| size / 2);
        }
    }

    fn inspect(&mut self, kernel: &Kernel, names: &Names) -> Result<()> {
        self.listing.offer(&["kernels"], || kernel.text(names));
        if VERIFIES_EVERY_PASS { kernel.verify().map_err(blame("kernels")) } else { Ok(()) }
    }

    /// The buffers that a region reads, and then those that it writes.
    fn parameters(&self, region: &Region, in_place: &[(ValueId, ValueId)]) -> Vec<Parameter> {
        let parameter = |value, written| {
            let is_input = matches!(self.labels.flow[value].step, Step::Op(Op::Input(_)));
            let is_callers = is_input || self.outputs.contains(&value);
            Parameter {
                value,
                written,
                shifted: is_callers && self.layout.shifted,
                unaligned: is_callers && self.layout.unaligned,
                aliased: in_place.iter().any(|&(input, output)| value == input || value == output),
            }
        };
        let reads = region.loaded().into_iter().map(|value| parameter(value, false));
        reads.chain(region.stored().map(|value| parameter(value, true))).collect()
    }
}
