//! The builds of one graph: one for each class of sizes and layout of tensors that it has met.

use std::hash::BuildHasher;
use std::sync::Arc;

use kfuse_ir::bind::Sizes;
use kfuse_ir::graph::Body;
use kfuse_ir::op::Op;
use kfuse_ir::strided::StridePatterns;
use kfuse_ir::{Graph, Result};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::fitness;
use super::kernels::{BuiltKernel, Kernels};
use crate::flow::Step;
use crate::index::SizeClass;
use crate::knobs::Knobs;
use crate::plan::{Class, Classes, Code, Layout, Request};
use crate::runtime::{Buffer, Cache, Device};
use crate::stage::Listing;
use crate::{Options, Plan};

pub(super) struct Variants {
    graph: Graph,
    device: Device,
    options: Options,
    /// The graph as it reads each set of stride patterns.
    forms: FxHashMap<StridePatterns, Arc<(Graph, Classes)>>,
    variants: FxHashMap<(StridePatterns, Layout, Class, Knobs), Arc<Variant>>,
    kernels: Kernels,
    /// How many variants have needed kernels that no earlier one had.
    builds: usize,
    /// Names the graph in the cache's records. Those of another graph would only cost time.
    name: String,
    /// The settings that tuning found for each class, once they have been looked for.
    tuned: FxHashMap<SizeClass, Option<Knobs>>,
}

pub(super) struct Variant {
    /// The graph that was planned.
    pub graph: Graph,
    pub code: Arc<Code>,
    pub kernels: Vec<BuiltKernel>,
    pub arrays: Vec<Arc<Buffer>>,
}

impl Variant {
    pub fn plan(&self, sizes: Sizes) -> Plan {
        Plan { graph: self.graph.clone(), sizes, assumed: Vec::new(), code: self.code.clone() }
    }
}

impl Variants {
    pub fn new(graph: &Graph, device: &Device, options: &Options) -> Variants {
        let (body, family) = (Body::of(graph), options.family(Some(device.info())));
        let hash = FxBuildHasher.hash_one((&body.nodes, &body.results, options.fuse));
        let name = format!("{} {family:?} {hash:x}", env!("CARGO_PKG_VERSION"));
        Variants {
            kernels: Kernels::new(device, options, format!("modules {name}")),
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

    /// The settings for these sizes, if any were chosen.
    pub fn tuned(&mut self, sizes: &Sizes) -> Option<Knobs> {
        let class = SizeClass::of(sizes.values());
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
        let class = SizeClass::of(sizes.values());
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

    /// The variant for a call, and the sizes that its kernels take. `pinned` settings take the
    /// place of any that tuning found.
    pub fn get(
        &mut self,
        sizes: &Sizes,
        (patterns, strides): &(StridePatterns, Vec<i64>),
        layout: Layout,
        pinned: Option<Knobs>,
        may_build: impl FnOnce() -> Result<()>,
    ) -> Result<(Arc<Variant>, Sizes)> {
        let form = self.forms.entry(patterns.clone()).or_insert_with(|| {
            let graph =
                if patterns.is_empty() { self.graph.clone() } else { patterns.apply(&self.graph) };
            let classes = Classes::new(&graph, self.options.family(Some(self.device.info())));
            Arc::new((graph, classes))
        });
        let (graph, classes) = &*form.clone();
        let knobs = pinned.or_else(|| self.tuned(sizes)).unwrap_or_default();
        let sizes = if patterns.is_empty() {
            sizes.clone()
        } else {
            patterns.sizes(graph, sizes, strides)?
        };
        let key = (patterns.clone(), layout, classes.of(&sizes), knobs);
        if let Some(variant) = self.variants.get(&key) {
            return Ok((variant.clone(), sizes));
        }
        may_build()?;
        let known = self.kernels.count();
        let (code, kernels) =
            self.build(Request { graph, classes, class: &key.2, layout: &key.1 }, knobs)?;
        self.builds += usize::from(self.kernels.count() > known);
        let arrays = self.upload_arrays(&code)?;
        let variant =
            Arc::new(Variant { graph: graph.clone(), code: code.into(), kernels, arrays });
        self.variants.insert(key, variant.clone());
        Ok((variant, sizes))
    }

    fn build(&mut self, request: Request, knobs: Knobs) -> Result<(Code, Vec<BuiltKernel>)> {
        let Variants { device, options, .. } = self;
        let mut machine = options.clone().pinned(knobs).machine(Some(device.info()));
        loop {
            let mut code = Code::new(request, machine.clone(), &mut Listing::default())?;
            code.check_device(device.info())?;
            if let Some(edit) = options.tamper {
                code.source = edit(&code.source);
            }
            if !code.launches.is_empty() {
                fitness::check(request.graph, device, options)?;
            }
            let kernels = self.kernels.get(&code.parts)?;
            // Only a built kernel knows its registers, and so the largest group that it can have.
            let mut too_large = None;
            for launch in code.launches.iter().filter(|launch| launch.group_size() > 1) {
                let (module, kernel) = &kernels[launch.kernel];
                let limit = module.group_limit(*kernel)?.clamp(1, options.built_group);
                too_large = too_large.or((launch.group_size() > limit).then_some(limit));
            }
            match too_large {
                Some(limit) => machine.work_group = 1 << limit.ilog2(),
                None => return Ok((code, kernels)),
            }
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
