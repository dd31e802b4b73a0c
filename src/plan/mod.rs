//! The pipeline from a graph to OpenCL C and its launches. Needs no driver.

#![warn(clippy::wildcard_enum_match_arm)]

pub(crate) mod assumed;
mod cases;
mod cells;
mod classes;
mod form;
mod formula;
mod generate;
mod grid;
mod hosted;
mod in_place;
mod json;
mod layout;
mod phased;
mod repeats;
mod slots;
mod stages;
mod summary;

use std::sync::Arc;

use kfuse_ir::bind::Sizes;
use kfuse_ir::phases::split;
use kfuse_ir::{Dim, Error, ErrorKind, Graph, Result};
use rustc_hash::FxHashMap;

pub(crate) use classes::{Class, Classes};
pub(crate) use generate::Request;
use grid::Grid;
pub(crate) use hosted::{PlannedLoop, hosted};
pub(crate) use layout::Layout;
pub(crate) use phased::Phased;
pub(crate) use slots::{Place, Slots};
pub(crate) use summary::Summary;

use crate::Options;
use crate::emit::Source;
use crate::flow::{Flow, ValueId};
use crate::fuse::Cut;
use crate::kernel::{Kernel, Site};
use crate::runtime::DeviceInfo;
use crate::stage::Listing;

/// The value of a named size that a plan is not given.
const USUAL_SIZE: usize = 4096;

/// The kernels and launches for a graph at given sizes. Making one needs no device or driver.
pub struct Plan {
    /// That of each phase. Most graphs have one.
    pub(crate) codes: Vec<SizedCode>,
    pub(crate) phased: Option<Phased>,
    /// The loops whose trips the host makes.
    pub(crate) loops: Vec<PlannedLoop>,
    /// The sizes that were not given.
    pub(crate) assumed: Vec<String>,
    source: String,
}

/// The code of one phase, at some sizes of its class.
#[derive(Clone)]
pub(crate) struct SizedCode {
    pub graph: Graph,
    pub sizes: Sizes,
    pub code: Arc<Code>,
}

/// What serves every call of one class of sizes.
pub(crate) struct Code {
    pub source: Source,
    pub flow: Flow,
    /// What checks indices within loops.
    pub sites: Vec<Site>,
    pub cuts: Vec<Cut>,
    pub launches: Vec<Launch>,
    /// Those that run in work-groups, by their numbers, to explain their accesses.
    pub kernels: FxHashMap<usize, Kernel>,
    pub slots: Slots,
    pub layout: Layout,
    /// Those pairs of the layout whose output is written over its input.
    pub in_place: Vec<(usize, usize)>,
    work_items: usize,
}

/// Its arguments are the buffers, then its scratch if it has any, then the fault buffer if it checks, then the named sizes, then
/// the offset in bytes of each buffer that the layout shifts. The runtime may add two, with which
/// work-items claim their shares.
pub(crate) struct Launch {
    pub kernel: usize,
    pub reads: Vec<ValueId>,
    pub writes: Vec<ValueId>,
    /// The bytes of scratch that each work-item needs, or in work-groups each task.
    pub scratch: Option<Dim>,
    pub checks: bool,
    pub grid: Grid,
    /// A measure of its work, in bytes of plain copying.
    pub effort: Dim,
    pub summary: Summary,
}

impl Launch {
    pub fn has_shares(&self) -> bool {
        matches!(self.grid, Grid::Shares(_))
    }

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
        Ok(Plan::of(solve(graph, sizes)?, true, &[], device, options)?.given(graph, sizes))
    }

    /// As [`new`](Self::new), for a plan that is only to be explained. Where 4096 would make a tensor
    /// of over 2^30 elements, the sizes that are left out are smaller, and a model's batch is 1.
    pub fn to_explain(
        graph: &Graph,
        sizes: &[(&str, usize)],
        device: Option<&DeviceInfo>,
        options: &Options,
    ) -> Result<Plan> {
        Ok(Plan::of(assumed::sensible(graph, sizes)?, false, &[], device, options)?
            .given(graph, sizes))
    }

    /// Notes which of its sizes were not given.
    fn given(mut self, graph: &Graph, sizes: &[(&str, usize)]) -> Plan {
        let is_assumed = |name: &&String| sizes.iter().all(|size| size.0 != *name);
        self.assumed.splice(..0, graph.sizes().iter().filter(is_assumed).cloned());
        self
    }

    /// `replaced` has each input that an output takes the place of, with that output.
    fn of(
        sizes: Sizes,
        is_complete: bool,
        replaced: &[(usize, usize)],
        device: Option<&DeviceInfo>,
        options: &Options,
    ) -> Result<Plan> {
        let classes = |graph: &Graph| Classes::new(graph, options.family(device));
        let code = |classes: &Classes, sizes: &Sizes, replaced: &[_]| {
            let (class, layout) =
                (&classes.of(sizes), &Layout { replaced: replaced.into(), ..Layout::default() });
            let request = Request { classes, class, layout };
            let code = Code::new(request, options.machine(device), &mut Listing::default())?;
            device.map_or(Ok(()), |device| code.check_device(device))?;
            Ok(SizedCode { graph: classes.graph.clone(), sizes: sizes.clone(), code: code.into() })
        };
        let loops = hosted(&sizes, &options.machine(device));
        if sizes.graph().found_sizes().len() == 0 && loops.is_empty() {
            return Plan::with_code(code(&classes(sizes.graph()), &sizes, replaced)?);
        }
        let phases: Arc<[_]> = split(sizes.graph(), &loops).into();
        let classes: Vec<_> = phases.iter().map(|phase| classes(&phase.graph)).collect();
        Plan::of_phases(&phases, sizes, is_complete, |phase, sizes| {
            code(&classes[phase], sizes, &[])
        })?
        .with_loops(|_, own, sizes| Plan::of(sizes, false, &own.replaced(), device, options))
    }

    pub(crate) fn with_code(code: SizedCode) -> Result<Plan> {
        let source = code.code.text()?;
        Ok(Plan { codes: vec![code], phased: None, loops: Vec::new(), assumed: Vec::new(), source })
    }

    /// The OpenCL C of all its kernels. For a graph with found sizes it has several parts, among
    /// which the build options in [`launch_json`](Self::launch_json) choose.
    pub fn source(&self) -> &str {
        &self.source
    }

    /// How many kernel launches one call makes. A loop whose trips the host makes counts for one trip.
    pub fn launches(&self) -> usize {
        let steps = self.loops.iter().map(|own| own.step.launches());
        self.codes.iter().map(|code| code.code.launches.len()).chain(steps).sum()
    }
}

/// A value for each of the graph's sizes, given some.
fn solve(graph: &Graph, sizes: &[(&str, usize)]) -> Result<Sizes> {
    let given: Vec<_> = sizes.iter().map(|&(name, value)| (name.to_owned(), value)).collect();
    Sizes::solve(graph, &given, &[], Some(USUAL_SIZE))
}

impl std::fmt::Debug for Plan {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Plan").field("launches", &self.launches()).finish_non_exhaustive()
    }
}

impl Code {
    pub fn check_device(&self, device: &DeviceInfo) -> Result<()> {
        if self.source.doubles && !device.has_f64 {
            let message = format!(
                "the graph computes in f64, which {} lacks (cl_khr_fp64); use f32, or another device",
                device.name
            );
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        Ok(())
    }

    /// The OpenCL C of all its kernels.
    pub fn text(&self) -> Result<String> {
        self.source.text(0..self.source.kernels.len())
    }

    /// That of all its launches.
    pub fn effort(&self, sizes: &Sizes) -> f64 {
        self.launches.iter().map(|launch| sizes.eval(&launch.effort) as f64).sum()
    }

    /// The global size of a launch.
    pub fn work_items(&self, launch: &Launch, sizes: &Sizes) -> usize {
        launch.grid.work_items(&launch.effort, sizes, self.work_items)
    }
}
