//! The builds of one graph: one for each class of sizes and layout of tensors that it has met.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::thread;

use kfuse_ir::bind::Sizes;
use kfuse_ir::graph::Body;
use kfuse_ir::op::Op;
use kfuse_ir::strided::StridePatterns;
use kfuse_ir::{ErrorKind, Graph, Result};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::fitness;
use super::kernels::{BuiltKernel, Kernels, Wanted};
use super::provisional::{FEW_KERNELS, Successor};
use crate::flow::Step;
use crate::index::SizeClass;
use crate::knobs::Knobs;
use crate::machine::Machine;
use crate::plan::{Class, Classes, Code, Layout, Request, SizedCode};
use crate::runtime::{Background, Buffer, Cache, Device};
use crate::stage::Listing;
use crate::{Options, Target};

/// How many of the classes that are built are tried for a provisional plan.
const LENDERS: usize = 3;
/// The most cases of a phase that are built together. Any more are built as calls meet them.
const CASES_AT_ONCE: usize = 16;

pub(super) struct Variants {
    graph: Graph,
    device: Device,
    options: Options,
    /// The graph as it reads each set of stride patterns.
    forms: FxHashMap<StridePatterns, Arc<Classes>>,
    variants: FxHashMap<Key, Arc<Variant>>,
    kernels: Arc<Kernels>,
    /// How many times kernels were waited for that no earlier variant had.
    builds: usize,
    /// Names the graph in the cache's records. Those of another graph would only cost time.
    name: String,
    /// The settings that tuning found for each class, once they have been looked for.
    tuned: FxHashMap<SizeClass, Option<Knobs>>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    patterns: StridePatterns,
    layout: Layout,
    class: Class,
    knobs: Knobs,
}

/// What a call asks for, beyond its sizes. The default is the final variant for dense tensors.
#[derive(Clone, Default)]
pub(super) struct Demand {
    pub patterns: StridePatterns,
    pub strides: Vec<i64>,
    pub layout: Layout,
    /// Settings that take the place of any that tuning found.
    pub pinned: Option<Knobs>,
    pub takes_provisional: bool,
}

pub(super) struct Variant {
    /// The graph that was planned.
    pub graph: Graph,
    pub code: Arc<Code>,
    pub kernels: Vec<BuiltKernel>,
    pub arrays: Vec<Arc<Buffer>>,
    /// Present if it is provisional.
    successor: Option<Successor>,
}

impl Variant {
    pub fn at(&self, sizes: Sizes) -> SizedCode {
        SizedCode { graph: self.graph.clone(), sizes, code: self.code.clone() }
    }

    /// Whether it is still the one for a further call. A provisional one has then been called twice,
    /// which makes its successor worth building.
    pub fn serves_again(&self, takes_provisional: bool) -> bool {
        let Some(successor) = &self.successor else { return true };
        let serves = takes_provisional && !successor.is_built();
        if serves {
            successor.start();
        }
        serves
    }
}

impl Variants {
    pub fn new(graph: &Graph, device: &Device, options: &Options) -> Variants {
        Background::watch_for_exit();
        let (body, family) = (Body::of(graph), options.family(Some(device.info())));
        let hash = FxBuildHasher.hash_one((&body.nodes, &body.results, options.fuse));
        let name = format!("{} {family:?} {hash:x}", env!("CARGO_PKG_VERSION"));
        Variants {
            kernels: Kernels::new(device, options, format!("modules {name}")).into(),
            builds: 0,
            name,
            graph: graph.clone(),
            device: device.clone(),
            options: options.clone(),
            forms: FxHashMap::default(),
            variants: FxHashMap::default(),
            tuned: FxHashMap::default(),
        }
    }

    pub fn builds(&self) -> usize {
        self.builds
    }

    pub fn provisional(&self) -> usize {
        self.variants.values().filter(|variant| variant.successor.is_some()).count()
    }

    /// The settings for these sizes, if any were chosen.
    pub fn tuned(&mut self, sizes: &Sizes) -> Option<Knobs> {
        let class = Classes::of_values(&self.graph, sizes);
        if let Some(&known) = self.tuned.get(&class) {
            return known;
        }
        let cache = self.options.cache.as_ref();
        let record =
            cache.and_then(|cache| cache.load_record(self.device.info(), &self.record(&class)));
        *self.tuned.entry(class).or_insert(record.and_then(|text| Knobs::parse(&text)))
    }

    /// Uses these settings for the class of these sizes. Returns whether the cache took them.
    pub fn adopt(&mut self, sizes: &Sizes, knobs: Knobs) -> bool {
        let class = Classes::of_values(&self.graph, sizes);
        let record = self.record(&class);
        self.tuned.insert(class, Some(knobs));
        let store =
            |cache: &Cache| cache.store_record(self.device.info(), &record, &knobs.to_string());
        self.options.cache.as_ref().is_some_and(|cache| store(cache).is_ok())
    }

    /// The name of the settings in the cache.
    fn record(&self, class: &SizeClass) -> String {
        format!("tuning {} {:x}", self.name, FxBuildHasher.hash_one(class))
    }

    /// The variant for a call, and the sizes that its kernels take.
    pub fn get(
        &mut self,
        sizes: &Sizes,
        demand: Demand,
        may_build: impl Fn() -> Result<()>,
    ) -> Result<(Arc<Variant>, Sizes)> {
        if Body::of(&self.graph).varying.is_empty() {
            return self.get_one(sizes, demand, may_build);
        }
        // Other data must find its kernels built, so none is provisional, and all cases come at once.
        let (demand, known) = (Demand { takes_provisional: false, ..demand }, self.variants.len());
        let own = self.get_one(sizes, demand.clone(), &may_build)?;
        if self.variants.len() > known && demand.pinned.is_none() {
            let cases = Classes::new(&self.graph, Target::Cpu).cases(sizes, CASES_AT_ONCE);
            for case in cases.into_iter().flatten() {
                // A call that needs it meets the failure again.
                let built = self.get_one(&case.sizes, demand.clone(), &may_build);
                debug_assert!(!built.is_err_and(|error| error.kind() == ErrorKind::Internal));
            }
        }
        Ok(own)
    }

    fn get_one(
        &mut self,
        sizes: &Sizes,
        Demand { patterns, strides, layout, pinned, takes_provisional }: Demand,
        may_build: impl Fn() -> Result<()>,
    ) -> Result<(Arc<Variant>, Sizes)> {
        let classes = self.forms.entry(patterns.clone()).or_insert_with(|| {
            let graph =
                if patterns.is_empty() { self.graph.clone() } else { patterns.apply(&self.graph) };
            Classes::new(&graph, self.options.family(Some(self.device.info()))).into()
        });
        let classes = &*classes.clone();
        let knobs = pinned.or_else(|| self.tuned(sizes)).unwrap_or_default();
        let sizes = if patterns.is_empty() {
            sizes.clone()
        } else {
            patterns.sizes(&classes.graph, sizes, &strides)?
        };
        let key = Key { patterns, layout, class: classes.of(&sizes), knobs };
        let variant = self.of_key(classes, key.clone(), &sizes, takes_provisional, &may_build)?;
        let room = self.machine(&key).allocation_bytes;
        if variant.code.slots.scratch.iter().all(|slot| slot.size(&sizes) <= room) {
            return Ok((variant, sizes));
        }
        // What typical sizes of the class may store, these cannot. A plan for them may do without.
        let key = Key { class: key.class.only(&sizes), ..key };
        Ok((self.of_key(classes, key, &sizes, false, &may_build)?, sizes))
    }

    fn of_key(
        &mut self,
        classes: &Classes,
        key: Key,
        sizes: &Sizes,
        takes_provisional: bool,
        may_build: impl Fn() -> Result<()>,
    ) -> Result<Arc<Variant>> {
        let known = self.variants.get(&key).cloned();
        let successor = known.as_ref().and_then(|variant| variant.successor.as_ref());
        if let Some(variant) = &known {
            let can_wait = successor.is_none_or(|next| next.can_wait(&variant.code, sizes));
            if variant.serves_again(takes_provisional && can_wait) {
                return Ok(variant.clone());
            }
        }
        may_build()?;
        let awaited = self.kernels.awaited();
        let variant = Arc::new(match successor {
            Some(successor) => {
                self.kernels.load(&successor.wanted)?;
                let variant = self.build(classes, &key, successor.wanted.clone())?;
                successor.set_built();
                variant
            }
            None => self.make(classes, &key, Some(sizes).filter(|_| takes_provisional))?,
        });
        self.builds += usize::from(self.kernels.awaited() > awaited);
        self.variants.insert(key, variant.clone());
        Ok(variant)
    }

    /// The first variant for a key. Given the sizes of a call, it may be a provisional one.
    fn make(&self, classes: &Classes, key: &Key, sizes: Option<&Sizes>) -> Result<Variant> {
        let Variants { device, options, .. } = self;
        let wanted = thread::scope(|scope| {
            // The device's test starts the driver's compiler, which takes as long as packing a
            // model's weights. `fitness` hears the verdict, or meets the failure again.
            if self.variants.is_empty() {
                let test = || _ = device.flaws(options.cache.as_ref());
                _ = thread::Builder::new().spawn_scoped(scope, test);
            }
            self.plan(classes, key, &key.class, self.machine(key))
        })?;
        if !wanted.code.launches.is_empty() {
            fitness::check(&classes.graph, device, options)?;
        }
        let lacking = self.kernels.load(&wanted)?;
        // A GPU that has the plan for other sizes may be nearly idle.
        let is_allowed = options.background_builds
            && options.tune.is_none()
            && options.family(Some(device.info())) == Target::Cpu;
        let is_slow = lacking > if options.always_provisional { 0 } else { FEW_KERNELS };
        if let Some(sizes) = sizes.filter(|_| is_allowed && is_slow)
            && let Some((stand_in, own)) = self.stand_in(classes, key)?
            && (3 * own <= 2 * lacking || options.always_provisional)
        {
            let successor =
                Successor::new(wanted.clone(), lacking.saturating_sub(own), &self.kernels);
            if successor.can_wait(&stand_in.code, sizes) {
                let variant = self.build(classes, key, stand_in)?;
                self.kernels.start_compiler(&wanted)?;
                // A process that makes one call would otherwise never fill the cache.
                if own == 0 && options.cache.is_some() {
                    successor.start();
                }
                return Ok(Variant { successor: Some(successor), ..variant });
            }
        }
        self.build(classes, key, wanted)
    }

    /// Of the plans for a key with the costs of a class that is built, the one that lacks the fewest
    /// kernels, and how many.
    fn stand_in(&self, classes: &Classes, key: &Key) -> Result<Option<(Wanted, usize)>> {
        let is_alike = |other: &Key| {
            (&other.patterns, &other.layout, other.knobs) == (&key.patterns, &key.layout, key.knobs)
        };
        let built = self.variants.iter().filter(|(_, variant)| variant.successor.is_none());
        let mut lenders: Vec<_> = built.map(|pair| pair.0).filter(|own| is_alike(own)).collect();
        lenders.sort_by_key(|lender| lender.class.distance(&key.class));
        let mut best: Option<(Wanted, usize)> = None;
        for lender in lenders.into_iter().take(LENDERS) {
            let class = key.class.widened_to(&lender.class);
            let planned = self.plan(classes, key, &class, self.machine(key));
            debug_assert!(
                !planned.as_ref().is_err_and(|error| error.kind() == ErrorKind::Internal)
            );
            // The final plan is there to fall back on.
            let Ok(wanted) = planned else { continue };
            let lacking = self.kernels.load(&wanted)?;
            if best.as_ref().is_none_or(|best| lacking < best.1) {
                best = Some((wanted, lacking));
            }
            if lacking == 0 {
                break;
            }
        }
        Ok(best)
    }

    fn machine(&self, key: &Key) -> Machine {
        self.options.clone().pinned(key.knobs).machine(Some(self.device.info()))
    }

    fn plan(
        &self,
        classes: &Classes,
        key: &Key,
        class: &Class,
        machine: Machine,
    ) -> Result<Wanted> {
        let request = Request { classes, class, layout: &key.layout };
        let code = Code::new(request, machine, &mut Listing::default())?;
        code.check_device(self.device.info())?;
        self.kernels.identify(code)
    }

    /// Builds what a plan lacks. It plans again if a kernel cannot have the groups that it needs.
    fn build(&self, classes: &Classes, key: &Key, mut wanted: Wanted) -> Result<Variant> {
        loop {
            let (kernels, code) = (self.kernels.build(&wanted)?, wanted.code);
            // Only a built kernel knows its registers, and so the largest group that it can have.
            let mut too_large = None;
            for launch in code.launches.iter().filter(|launch| launch.group_size() > 1) {
                let (module, kernel) = &kernels[launch.kernel];
                let limit = module.group_limit(*kernel)?.clamp(1, self.options.built_group);
                too_large = too_large.or((launch.group_size() > limit).then_some(limit));
            }
            let Some(limit) = too_large else {
                let (graph, arrays) = (classes.graph.clone(), self.upload_arrays(&code)?);
                return Ok(Variant { graph, code, kernels, arrays, successor: None });
            };
            let machine = Machine { work_group: 1 << limit.ilog2(), ..self.machine(key) };
            wanted = self.plan(classes, key, &key.class, machine)?;
            self.kernels.load(&wanted)?;
        }
    }

    /// The buffer of each array that the code reads.
    fn upload_arrays(&self, code: &Code) -> Result<Vec<Arc<Buffer>>> {
        let mut buffers = Vec::new();
        for &value in &code.slots.arrays {
            let Step::Op(Op::Array(array)) = &code.flow[value].step else { continue };
            buffers.push(self.device.constant(&array.0)?);
        }
        Ok(buffers)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_winner_is_remembered_for_its_graph_and_class_only() {
        let (folder, device) = (tempfile::tempdir().unwrap(), Device::open_default().unwrap());
        let options =
            Options::new().cache(Some(Cache::at(folder.path()))).target(crate::Target::Cpu);
        let source = |text: &str, n: i64, winner: Option<&str>| {
            let graph = Graph::parse(&format!("input x: f32[n]; output y = {text}")).unwrap();
            let (mut variants, sizes) =
                (Variants::new(&graph, &device, &options), Sizes::new(&graph, vec![n]).unwrap());
            assert!(winner.is_none_or(|text| variants.adopt(&sizes, Knobs::parse(text).unwrap())));
            let program = crate::Program::new(&graph, &device, &options).unwrap();
            program.plan(&[("n", n as usize)]).unwrap().source().to_owned()
        };
        let tuned = source("-x", 300, Some("lanes=2 double=0"));
        assert!(tuned.contains("float2 "));
        assert_eq!(source("-x", 400, None), tuned);
        assert!(![source("-x", 20, None), source("x * x", 300, None)].concat().contains("float2 "));
    }
}
