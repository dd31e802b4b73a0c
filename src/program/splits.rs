//! Finds the phases that a call runs as, where its graph has found sizes or loops.

use std::sync::{Arc, Mutex};

use kfuse_ir::bind::{Sizes, Typed};
use kfuse_ir::graph::{Body, NodeId};
use kfuse_ir::phases::Stride;
use kfuse_ir::{Graph, Inputs, Result};
use rustc_hash::FxHashMap;

use super::Program;
use super::job::Parts;
use super::phased::Phased;
use crate::plan::hosted;
use crate::runtime::{Source, lock};

/// The loops whose trips the host makes.
type Hosted = Vec<(NodeId, Stride)>;

/// A program that has met more distinct calls than this forgets them. It keeps their phases.
const REMEMBERED: usize = 256;

/// The phases of a call, and its sizes.
pub(super) type Split = (Arc<Phased>, Sizes);

#[derive(Default)]
pub(super) struct Splits {
    /// By the loops that the host runs, which the class of the sizes decides.
    phases: Mutex<FxHashMap<Hosted, Arc<Phased>>>,
    /// By the shapes and the sizes of a call, as checking the trips of its loops takes a while.
    calls: Mutex<FxHashMap<Vec<usize>, Option<Split>>>,
}

impl Splits {
    /// `None` for a graph that is always one list of launches.
    pub fn of(graph: &Graph) -> Option<Splits> {
        (graph.found_sizes().len() > 0 || Body::of(graph).loops().next().is_some())
            .then(Splits::default)
    }
}

impl Program {
    /// `None` if it is one list of launches at these sizes.
    pub(super) fn phases_at(&self, sizes: &Sizes) -> Option<Arc<Phased>> {
        let splits = self.splits.as_ref()?;
        let loops = hosted(sizes, &self.options.machine(Some(self.device.info())));
        (self.graph.found_sizes().len() > 0 || !loops.is_empty()).then(|| {
            let make = |loops: &Vec<_>| Arc::new(Phased::new(self, loops));
            lock(&splits.phases).entry(loops).or_insert_with_key(make).clone()
        })
    }

    pub(super) fn split_for<'a, T: Into<Source<'a>> + Clone>(
        &self,
        inputs: &Inputs<T>,
    ) -> Result<Option<Arc<Phased>>> {
        self.call()
            .inputs(inputs.clone())
            .with_parts(|parts, _| Ok(parts.split()?.map(|split| split.0)))
    }

    /// The total of `count` over the programs of its phases and of its loops' steps.
    pub(super) fn in_phases(&self, count: fn(&Program) -> usize) -> usize {
        let Some(splits) = &self.splits else { return 0 };
        let all = Vec::from_iter(lock(&splits.phases).values().cloned());
        all.iter().flat_map(|phased| phased.programs.iter().chain(&phased.steps)).map(count).sum()
    }
}

impl Parts<'_> {
    pub(super) fn split(&self) -> Result<Option<Split>> {
        let (Parts { program, sources, sizes, .. }, graph) = (self, &self.program.graph);
        let Some(splits) = &program.splits else { return Ok(None) };
        let shapes = || sources.iter().map(|source| source.signature().1);
        let lengths = shapes().flat_map(|shape| shape.iter().copied().chain([usize::MAX]));
        let key =
            Vec::from_iter(lengths.chain(sizes.iter().flat_map(|&(size, value)| [size, value])));
        if let Some(known) = lock(&splits.calls).get(&key) {
            return Ok(known.clone());
        }
        let given = Vec::from_iter(sizes.iter().map(|&(at, n)| (graph.sizes()[at].clone(), n)));
        let sizes = Sizes::solve(graph, &given, &Vec::from_iter(shapes().map(Some)), None)?;
        let split = program.phases_at(&sizes).map(|phased| (phased, sizes));
        let mut calls = lock(&splits.calls);
        if calls.len() >= REMEMBERED {
            calls.clear();
        }
        calls.insert(key, split.clone());
        Ok(split)
    }
}
