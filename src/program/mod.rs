//! A graph compiled for a device, and calls of it.
//!
//! A [`Call`] gathers tensors. `prepare` finds what follows from their shapes and layout, once for
//! each distinct call, with the help of `variants`, which builds. A `Job` then launches. A graph
//! with found sizes, or with a loop that the host runs, is a program for each of its phases. `splits`
//! finds those, and `phased` runs them in turn.

mod access;
mod ahead;
mod call;
mod fitness;
mod guard;
mod host_loop;
mod job;
mod kernels;
mod phased;
mod precheck;
mod prepare;
mod profile;
mod progress;
mod provisional;
mod splits;
mod stepping;
pub mod timing;
mod tuning;
mod variants;
mod workspace;

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use kfuse_ir::bind::Sizes;
use kfuse_ir::graph::Body;
use kfuse_ir::{Error, ErrorKind, Graph, Inputs, Outputs, Port, Result, TensorView};
use rustc_hash::FxHashMap;

pub use call::{Call, Enqueued, Wait};
use precheck::Precheck;
use prepare::Prepared;
use splits::Splits;
pub use tuning::{Trial, Tuning};
use variants::{Demand, Variants};
use workspace::Workspace;

use crate::knobs::Knobs;
use crate::plan::{Layout, SizedCode};
use crate::runtime::{Device, DeviceTensor, Route, Source, lock};
use crate::{Options, Plan, Target};

/// A graph, fused and compiled for one device. Threads may share it.
///
/// Named sizes are arguments of its kernels. The driver builds once for each class of sizes
/// (up to 15, up to 255, up to 8192, and larger), at the first call in that class, or
/// [ahead](Program::build). Classes share the kernels that they have in common. Where a new
/// class lacks many, its calls may run a [provisional plan](Options::background_builds) at first.
/// A size that the data gives has no classes, so a new value of it builds nothing.
pub struct Program {
    graph: Graph,
    device: Device,
    options: Options,
    /// In a contestant of tuning, the settings that it stands for.
    pinned: Option<Knobs>,
    route: Route,
    /// The position of each input and of each output.
    positions: [FxHashMap<String, usize>; 2],
    /// Locked for the length of an awaited build. The contestants of one tuning share theirs.
    variants: Arc<Mutex<Variants>>,
    prepared: Mutex<FxHashMap<Box<[i64]>, Arc<Prepared>>>,
    precheck: Precheck,
    workspaces: Mutex<Vec<Workspace>>,
    has_run: AtomicBool,
    has_loops: bool,
    /// Present if a call may run as phases. Their programs then do all the building and launching.
    splits: Option<Splits>,
    /// In the step of a loop, each input that every call replaces, with its output.
    replaced: Vec<(usize, usize)>,
}

/// Compiles a graph for [its default device](Device::open_for), with the default options.
pub fn compile(graph: &Graph) -> Result<Program> {
    Program::new(graph, &Device::open_for(graph)?, &Options::new())
}

impl Program {
    /// Compiles a graph for a device. One without named sizes is built at once.
    pub fn new(graph: &Graph, device: &Device, options: &Options) -> Result<Program> {
        let program = Program::lazy(graph, device, options);
        if graph.sizes().is_empty() {
            device.check_process()?;
            program.build_for(&Sizes::new(graph, Vec::new())?)?;
        }
        Ok(program)
    }

    /// The same, with nothing built before a call.
    #[doc(hidden)]
    pub fn lazy(graph: &Graph, device: &Device, options: &Options) -> Program {
        let variants = Mutex::new(Variants::new(graph, device, options));
        Program::unbuilt(graph, device, options, variants.into())
    }

    fn unbuilt(
        graph: &Graph,
        device: &Device,
        options: &Options,
        variants: Arc<Mutex<Variants>>,
    ) -> Program {
        let positions = |ports: &[Port]| {
            ports.iter().enumerate().map(|(i, port)| (port.name().to_owned(), i)).collect()
        };
        // Work-group schedules rely on an alignment that the host's memory need not have.
        let on_cpu = options.family(Some(device.info())) == Target::Cpu;
        Program {
            graph: graph.clone(),
            device: device.clone(),
            options: options.clone(),
            pinned: None,
            route: if on_cpu { Route::Shared } else { Route::Copied },
            positions: [graph.inputs(), graph.outputs()].map(positions),
            variants,
            prepared: Mutex::default(),
            precheck: Precheck::default(),
            workspaces: Mutex::default(),
            has_run: false.into(),
            has_loops: Body::of(graph).loops().next().is_some(),
            splits: Splits::of(graph),
            replaced: Vec::new(),
        }
    }

    /// The device that it runs on.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Runs it on tensors in host memory, and waits for the results. A device that shares the
    /// host's memory copies nothing.
    pub fn run<'a>(&self, inputs: impl Into<Inputs<TensorView<'a>>>) -> Result<Outputs> {
        self.call().inputs(inputs.into()).run()
    }

    /// Runs it on tensors that are on its device, and waits until the results are there too.
    pub fn run_on_device<'a>(
        &self,
        inputs: impl Into<Inputs<&'a DeviceTensor>>,
    ) -> Result<Outputs<DeviceTensor>> {
        self.call().inputs(inputs.into()).run_on_device()
    }

    /// Begins a call, for all that [`run`](Self::run) cannot say.
    pub fn call(&self) -> Call<'_> {
        Call::new(self)
    }

    /// The plan that it runs for dense tensors at these sizes, which must be all of the graph's.
    /// Unlike [`Plan::new`], it follows what [tuning](Self::tune) found. It builds the kernels, so
    /// the first call in that class of sizes need not.
    pub fn plan(&self, sizes: &[(&str, usize)]) -> Result<Plan> {
        self.device.check_process()?;
        let given: Vec<_> = sizes.iter().map(|&(name, value)| (name.to_owned(), value)).collect();
        self.plan_at(Sizes::solve(&self.graph, &given, &[], None)?)
    }

    fn plan_at(&self, sizes: Sizes) -> Result<Plan> {
        match self.phases_at(&sizes) {
            Some(phased) => phased.plan(sizes),
            None => Plan::with_code(self.final_code(&sizes)?),
        }
    }

    /// The plan that a call with these inputs runs, at the sizes that it finds.
    #[doc(hidden)]
    pub fn plan_for<'a, T: Into<Source<'a>> + Clone>(&self, inputs: &Inputs<T>) -> Result<Plan> {
        match self.split_for(inputs)? {
            Some(phased) => phased.plan_for(self, inputs),
            None => Plan::with_code(self.call().inputs(inputs.clone()).code()?),
        }
    }

    fn build_for(&self, sizes: &Sizes) -> Result<()> {
        match self.phases_at(sizes) {
            Some(phased) => phased.build(sizes),
            None => self.final_code(sizes).map(drop),
        }
    }

    fn final_code(&self, sizes: &Sizes) -> Result<SizedCode> {
        let layout = Layout { replaced: self.replaced.clone(), ..Layout::default() };
        let demand = Demand { pinned: self.pinned, layout, ..Demand::default() };
        let (variant, sizes) = lock(&self.variants).get(sizes, demand, || Ok(()))?;
        Ok(variant.at(sizes))
    }

    /// How many of its classes have a provisional plan.
    #[doc(hidden)]
    pub fn provisional(&self) -> usize {
        lock(&self.variants).provisional() + self.in_phases(Program::provisional)
    }

    /// How many times it has waited for the driver to build or load new kernels. Builds in the
    /// background do not count.
    pub fn builds(&self) -> usize {
        lock(&self.variants).builds() + self.precheck.builds() + self.in_phases(Program::builds)
    }
}

impl std::fmt::Debug for Program {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Program").field("device", &self.device).finish_non_exhaustive()
    }
}

fn invalid(message: String) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}
