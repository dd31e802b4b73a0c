//! What the tests of each stage's verifier begin with.

use std::sync::Arc;

use kfuse_ir::Graph;
use kfuse_ir::graph::Body;

use super::{Fusion, fuse};
use crate::flow::Labels;
use crate::index::{Bounds, SizeClass};
use crate::machine::Machine;
use crate::schedule::Context;
use crate::{Options, Target};

pub(crate) struct Fused {
    graph: Graph,
    pub machine: Machine,
    pub fusion: Fusion,
}

impl Fused {
    /// The graph has no named sizes.
    pub fn new(text: &str, target: Target) -> Fused {
        let (graph, machine) =
            (Graph::parse(text).unwrap(), Options::new().target(target).machine(None));
        let bounds = Arc::new(Bounds::new(&[], &SizeClass::of(&[]), &[]));
        let fusion = fuse(&graph, &bounds, &machine, &Default::default(), &[]).unwrap();
        Fused { graph, machine, fusion }
    }

    pub fn labels(&self) -> Labels<'_> {
        Labels { flow: &self.fusion.flow, graph: Body::of(&self.graph) }
    }

    /// For scheduling its first region.
    pub fn context(&self) -> Context<'_> {
        let Fusion { flow, regions, .. } = &self.fusion;
        Context { flow, machine: &self.machine, region: &regions[0], replaceable: &[] }
    }
}
