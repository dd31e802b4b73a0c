//! Sorts the calls of one graph into the classes that each have a program.

use std::collections::BTreeSet;
use std::sync::Arc;

use kfuse_ir::bind::Sizes;
use kfuse_ir::graph::Body;
use kfuse_ir::limits::{MAX_FOUND, MAX_SORTED};
use kfuse_ir::op::{Op, View};
use kfuse_ir::{Dim, Graph};

use crate::Target;
use crate::fuse::Packs;
use crate::index::{Bounds, SHORT_SORT, SizeClass};

/// With every tensor and every offset of a view below this, sums of indices fit in 32 bits.
const NARROW: u64 = 1 << 29;
/// The value that costs are estimated with, for a size that the data gives.
pub(super) const TYPICAL_FOUND: f64 = 65536.0;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Class {
    sizes: SizeClass,
    /// Whether indices have 32 bits.
    pub narrow: bool,
    short_sorts: bool,
    short_scatters: bool,
}

impl Class {
    /// See [`SizeClass::widened_to`].
    pub fn widened_to(&self, other: &Class) -> Class {
        Class { sizes: self.sizes.widened_to(&other.sizes), ..self.clone() }
    }

    /// The class of these sizes alone.
    pub fn only(mut self, sizes: &Sizes) -> Class {
        sizes.values().iter().enumerate().for_each(|(size, &value)| self.sizes.fix(size, value));
        self
    }

    pub fn distance(&self, other: &Class) -> u32 {
        self.sizes.distance(&other.sizes)
    }
}

pub(crate) struct Classes {
    pub graph: Graph,
    /// Every distinct length of an axis that has a named size in it.
    pub(super) lengths: Vec<Dim>,
    /// Every distinct number that indices are made of. A CPU has no use for narrow ones, and a loop has none.
    magnitudes: Option<Vec<Dim>>,
    /// The length of each axis along which narrow floats are sorted.
    sorted: Vec<Dim>,
    /// The elements of each scatter's target and of its contributions, on a GPU, which may sort them.
    scattered: Vec<Dim>,
    /// What the programs of all classes share.
    pub packs: Packs,
}

impl Classes {
    pub fn new(graph: &Graph, target: Target) -> Classes {
        let nodes = || Body::of(graph).nodes.values();
        let lengths: BTreeSet<&Dim> = nodes()
            .flat_map(|node| node.shape.iter())
            .filter(|length| length.as_constant().is_none())
            .filter(|length| Body::of(graph).size_sources([*length]).is_empty())
            .collect();
        let magnitudes = || -> BTreeSet<Dim> {
            let shapes: BTreeSet<_> = nodes().map(|node| &node.shape).collect();
            let parameters = nodes().flat_map(|node| node.op.dims().cloned());
            let steps = nodes().filter_map(|node| {
                let step = if let Op::View(View::Window { step, dilation, .. }) = node.op {
                    step.max(dilation)
                } else {
                    let Op::View(View::Slice { step, .. }) = node.op else { return None };
                    step
                };
                Some(Dim::product(Body::of(graph).nodes[node.args[0]].shape.iter().skip(1)) * step)
            });
            let sizes = graph.sizes().iter().map(|name| name.as_str().into());
            shapes
                .into_iter()
                .map(|shape| Dim::product(shape.iter()))
                .chain(parameters)
                .chain(steps)
                .chain(sizes)
                .collect()
        };
        let sorted = nodes().filter(|node| node.dtype.is_float() && node.dtype.bytes() < 8);
        let sorted = sorted.filter_map(|node| {
            if let Op::Sort(sort) = node.op { Some(node.shape[sort.axis].clone()) } else { None }
        });
        let scatters =
            nodes().filter(|node| target == Target::Gpu && matches!(node.op, Op::Scatter(..)));
        let operands = scatters.flat_map(|node| &node.args).map(|&arg| &Body::of(graph).nodes[arg]);
        Classes {
            scattered: operands.map(|operand| Dim::product(operand.shape.iter())).collect(),
            sorted: sorted.collect(),
            graph: graph.clone(),
            lengths: lengths.into_iter().cloned().collect(),
            packs: Packs::default(),
            magnitudes: (target == Target::Gpu && Body::of(graph).loops().next().is_none())
                .then(|| magnitudes().into_iter().collect()),
        }
    }

    pub fn of(&self, sizes: &Sizes) -> Class {
        let ends = |name: &str| match Body::of(&self.graph).varying.get(name) {
            Some(limit) => (0, sizes.eval(limit)),
            None => sizes.known(name).map(|value| (value, value)).expect("a size of this graph"),
        };
        let is_narrow = |dim: &Dim| {
            let (least, most) = dim.range(&ends);
            least.unsigned_abs().max(most.unsigned_abs()) < NARROW
        };
        let narrow = self.magnitudes.as_ref().is_some_and(|all| all.iter().all(is_narrow));
        // Kernels assume that no axis is empty, so a class fixes the sizes that make one so.
        let mut class = Classes::of_values(&self.graph, sizes);
        for length in self.lengths.iter().filter(|length| sizes.eval(length) == 0) {
            for size in self.emptying(length, sizes.values()) {
                class.fix(size, sizes.values()[size]);
            }
        }
        let short_sorts = self.sorted.iter().all(|length| length.range(&ends).1 <= SHORT_SORT);
        let short_scatters = self.scattered.iter().all(|count| count.range(&ends).1 <= MAX_SORTED);
        Class { sizes: class, narrow, short_sorts, short_scatters }
    }

    /// The class of each size by itself. One that varies with the data has a single class from 1 up.
    pub fn of_values(graph: &Graph, sizes: &Sizes) -> SizeClass {
        let mut class = SizeClass::of(sizes.values());
        for (size, typical, most) in Classes::varying(graph, sizes) {
            if sizes.values()[size] > 0 {
                class.open(size, typical, most.max(1));
            }
        }
        class
    }

    /// The position of each size that varies, with its typical and its greatest value in the class
    /// of the other sizes.
    pub(super) fn varying(graph: &Graph, sizes: &Sizes) -> Vec<(usize, i64, i64)> {
        let varying = &Body::of(graph).varying;
        if varying.is_empty() {
            return Vec::new();
        }
        let bounds = Bounds::new(graph.sizes(), &SizeClass::of(sizes.values()), &[]);
        let each = graph.sizes().iter().enumerate().filter_map(|(size, name)| {
            let limit = varying.get(name)?;
            let typical = bounds.typical(limit).min(TYPICAL_FOUND) as i64;
            Some((size, typical, bounds.most(limit).clamp(0, MAX_FOUND)))
        });
        each.collect()
    }

    pub(super) fn varies(&self, size: usize) -> bool {
        Body::of(&self.graph).varying.contains_key(&self.graph.sizes()[size])
    }

    /// Sizes whose values make a length 0 whatever the others are, with none to spare.
    fn emptying(&self, length: &Dim, values: &[i64]) -> BTreeSet<usize> {
        let mut fixed = BTreeSet::new();
        length.for_each_size(&mut |name| _ = fixed.insert(self.position(name)));
        // A size of 0 has a class of its own anyway.
        for size in fixed.clone().into_iter().filter(|&size| values[size] > 0) {
            let settled = length.substitute(&|name| match self.position(name) {
                other if other != size && fixed.contains(&other) => values[other].into(),
                _ => name.into(),
            });
            if settled.is(0) {
                fixed.remove(&size);
            }
        }
        fixed
    }

    pub(super) fn position(&self, name: &str) -> usize {
        Sizes::position(&self.graph, name).expect("a size of this graph")
    }

    pub fn bounds(&self, class: &Class) -> Arc<Bounds> {
        let mut bounds = Bounds::new(self.graph.sizes(), &class.sizes, &self.lengths);
        (bounds.has_short_scatters, bounds.has_short_sorts) =
            (class.short_scatters, class.short_sorts);
        Arc::new(bounds)
    }
}
