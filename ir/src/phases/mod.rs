//! Splits a graph where the host must act into phases: ordinary graphs that run in turn.
//!
//! Each phase but the last computes sizes, which later phases take as named ones, or the operands of
//! loops that the host then runs. Only the last has
//! the graph's outputs, so a call that fails earlier has changed nothing. A phase keeps for later
//! ones what is dear to compute again. They repeat its elementwise work, and so can fuse that.

mod host_loop;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use cranelift_entity::SecondaryMap;
use rustc_hash::{FxHashMap, FxHashSet};

pub use host_loop::{HostLoop, Stride};

use crate::bind::Sizes;
use crate::graph::{Body, Graph, Node, NodeId};
use crate::limits::MAX_FOUND;
use crate::loops::Loop;
use crate::op::{MapOp, Op, Reducer, View};
use crate::{Builder, DType, Dim, Value};

/// One of the graphs that a whole one runs as.
pub struct Phase {
    /// Unless it is the last, its outputs are the sizes that it finds and then the values that it keeps.
    pub graph: Graph,
    /// Where each of its inputs comes from.
    pub inputs: Vec<Origin>,
    /// Each size that it finds, and a dimension of given sizes that this cannot exceed.
    pub finds: Vec<(String, Dim)>,
    /// The loops that run after it. Their states are the last values that it keeps.
    pub loops: Vec<HostLoop>,
    /// The kept values that no later phase reads.
    pub releases: Vec<usize>,
}

/// Where the input of a phase comes from.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Origin {
    /// The whole graph's input with this position.
    Input(usize),
    /// A kept value. They are numbered through all phases.
    Kept(usize),
}

impl Phase {
    /// Its sizes, [unchecked](Sizes::unchecked), from those of the whole graph.
    pub fn sizes(&self, whole: &Sizes) -> Sizes {
        let value = |name: &String| whole.known(name).expect("an earlier phase has found it");
        Sizes::unchecked(&self.graph, self.graph.sizes().iter().map(value).collect())
    }
}

/// The nodes of the whole graph that a phase is made of.
#[derive(Default)]
struct Outline {
    /// The sizes that it finds.
    finds: Vec<(NodeId, String)>,
    /// The values that it takes from the call or from an earlier phase.
    reads: BTreeSet<NodeId>,
    computes: BTreeSet<NodeId>,
    keeps: BTreeSet<NodeId>,
    loops: Vec<(NodeId, Stride)>,
}

/// The phases of a graph, in which the host runs the `hosted` loops.
pub fn split(graph: &Graph, hosted: &[(NodeId, Stride)]) -> Vec<Phase> {
    let body = Body::of(graph);
    let outlines = outlines(body, hosted);
    let mut taken: FxHashSet<String> =
        graph.inputs().iter().chain(graph.outputs()).map(|port| port.name.clone()).collect();
    taken.extend(body.sizes.iter().chain(body.found.keys()).cloned());
    reserve_indices(body, &mut taken);
    let mut whole =
        Whole { graph, kept: FxHashMap::default(), names: Vec::new(), most: limits(body) };
    outlines.iter().for_each(|outline| whole.number_kept(outline, &mut taken));

    let last = outlines.len() - 1;
    let each = outlines.iter().enumerate();
    let mut phases: Vec<_> = each.map(|(n, outline)| whole.phase(outline, n == last)).collect();
    let mut is_read_later = FxHashSet::default();
    for Phase { inputs, loops, releases, .. } in phases.iter_mut().rev() {
        for &origin in inputs.iter().chain(loops.iter().flat_map(|own| &own.others)) {
            if let Origin::Kept(number) = origin
                && is_read_later.insert(number)
            {
                releases.push(number);
            }
        }
    }
    phases
}

/// A size is found and a hosted loop runs as early as it can. All else is computed as late as it can be.
fn outlines(body: &Body, hosted: &[(NodeId, Stride)]) -> Vec<Outline> {
    let follows_host = |node: &Node| {
        matches!(node.op, Op::Result(_)) && hosted.iter().any(|own| own.0 == node.args[0])
    };
    let mut earliest = SecondaryMap::<NodeId, usize>::new();
    for (id, node) in body.nodes.iter() {
        let after_sizes = body.size_sources(node.dims()).into_iter().map(|id| earliest[id] + 1);
        earliest[id] =
            node.args.iter().map(|&arg| earliest[arg]).chain(after_sizes).fold(0, usize::max);
        earliest[id] += usize::from(follows_host(node));
    }
    let waits = body.found.values().chain(hosted.iter().map(|own| &own.0));
    let last = waits.map(|&id| earliest[id] + 1).fold(0, usize::max);
    let mut outlines: Vec<_> = (0..=last).map(|_| Outline::default()).collect();
    body.found.iter().for_each(|(name, &id)| outlines[earliest[id]].finds.push((id, name.clone())));
    hosted.iter().for_each(|&own| outlines[earliest[own.0]].loops.push(own));

    let (dear, sources) = (worth_keeping(body), FxHashSet::from_iter(body.found.values()));
    let mut computed_in = FxHashMap::<NodeId, usize>::default();
    for number in 0..=last {
        let mut stack: Vec<_> = outlines[number].finds.iter().map(|found| found.0).collect();
        stack.extend(body.results.iter().filter(|_| number == last));
        let loops = outlines[number].loops.clone();
        stack.extend(loops.iter().flat_map(|own| &body.nodes[own.0].args));
        while let Some(id) = stack.pop() {
            let node = &body.nodes[id];
            // All of a loop's results come from one run of it.
            let maker = if matches!(node.op, Op::Result(_)) { node.args[0] } else { id };
            let home = *computed_in.entry(maker).or_insert(number);
            if matches!(node.op, Op::Input(_)) || follows_host(node) {
                outlines[number].reads.insert(id);
            } else if home < number && sources.contains(&id) {
                // The size itself stands for it.
            } else if home < number && dear[id] {
                outlines[number].reads.insert(id);
                outlines[home].computes.insert(id);
                outlines[home].keeps.insert(id);
            } else if outlines[number].computes.insert(id) {
                stack.extend(&node.args);
            }
        }
        for &id in loops.iter().flat_map(|own| operands(body, own.0).1) {
            let is_kept = outlines.iter().any(|outline| outline.keeps.contains(&id));
            if !is_kept && !outlines[number].reads.contains(&id) {
                outlines[number].keeps.insert(id);
            }
        }
    }
    outlines
}

/// The first state of a loop, and its other operands.
fn operands(body: &Body, id: NodeId) -> (&[NodeId], &[NodeId]) {
    body.nodes[id].args.split_at(inner(body, id).carried())
}

fn inner(body: &Body, id: NodeId) -> &Arc<Loop> {
    let Op::Loop(inner, _) = &body.nodes[id].op else { unreachable!("the node is a loop") };
    inner
}

/// Keeps tensors from taking the names of loops' indices.
fn reserve_indices(body: &Body, taken: &mut FxHashSet<String>) {
    for (_, inner) in body.loops() {
        taken.extend(inner.range.iter().map(|range| range.index.clone()));
        reserve_indices(Body::of(&inner.body), taken);
    }
}

fn worth_keeping(body: &Body) -> SecondaryMap<NodeId, bool> {
    let mut dear = SecondaryMap::new();
    for (id, node) in body.nodes.iter() {
        dear[id] = match node.op {
            Op::Reduce(_) | Op::Scan(..) | Op::Matmul => true,
            Op::Update(_) | Op::Loop(..) | Op::Result(_) => true,
            Op::Scatter(..) | Op::Sort(_) | Op::Search(_) | Op::Segments(..) | Op::Nonzero => true,
            // Or else each of a chain of masks would gather through all those before it.
            Op::Gather(..) => !body.size_sources(node.dims()).is_empty(),
            // Keeping the whole sort would lose the selection.
            Op::View(View::Slice { axis, .. }) => {
                matches!(body.nodes[node.args[0]].op, Op::Sort(sort) if sort.axis == axis)
                    && node.shape[axis].as_constant().is_some()
            }
            Op::Input(_) | Op::Constant(_) | Op::Array(_) | Op::Size(_) | Op::Arange => false,
            Op::Map(_) | Op::View(_) | Op::Concat(_) => false,
        };
        if node.op == Op::Nonzero {
            // A mask is a byte for each element, and all of it is read again.
            let mut mask = node.args[0];
            while matches!(body.nodes[mask].op, Op::View(View::Reshape)) {
                mask = body.nodes[mask].args[0];
            }
            dear[mask] |=
                matches!(body.nodes[mask].op, Op::Map(_) | Op::Concat(_) | Op::Gather(..));
        }
    }
    dear
}

fn kept_name(body: &Body, id: NodeId, taken: &mut FxHashSet<String>) -> String {
    let op = body.nodes[id].op.name();
    let own = match body.labels[id].as_ref().filter(|label| !label.name.is_empty()) {
        Some(label) if label.exact => label.name.to_string(),
        Some(label) => format!("{op} in {}", label.name),
        None => op.to_owned(),
    };
    unused_name(if taken.contains(&own) { format!("{own} ({id})") } else { own }, taken)
}

fn unused_name(name: String, taken: &mut FxHashSet<String>) -> String {
    let mut names = (0..).map(|count| name.clone() + &"'".repeat(count));
    names.find(|name| taken.insert(name.clone())).expect("names do not run out")
}

/// For each found size, a dimension of given sizes that it cannot exceed.
fn limits(body: &Body) -> BTreeMap<String, Dim> {
    let mut limits = body.varying.clone();
    for (id, name) in body.found_in_order() {
        let limit = counted_mask(body, id).and_then(|shape| {
            shape.iter().try_fold(Dim::from(1), |count, length| {
                Some(count * at_most(length, &limits)?).filter(Dim::is_tame)
            })
        });
        limits.insert(name.to_owned(), limit.unwrap_or(MAX_FOUND.into()));
    }
    limits
}

/// The shape of the mask whose true elements a node counts, if it does.
fn counted_mask(body: &Body, id: NodeId) -> Option<&[Dim]> {
    let node = &body.nodes[id];
    let terms = &body.nodes[*node.args.first()?];
    let is_count = matches!(&node.op, Op::Reduce(reduce) if reduce.reducer == Reducer::Sum)
        && terms.op == Op::Map(MapOp::Cast)
        && body.nodes[terms.args[0]].dtype == DType::Bool;
    is_count.then_some(&terms.shape)
}

/// `length` with each found size at its limit, if it is known to grow with each.
fn at_most(length: &Dim, limits: &BTreeMap<String, Dim>) -> Option<Dim> {
    let mut grows = true;
    length.for_each_size(&mut |size| {
        let next = length.substitute(&|name| Dim::from(name) + i64::from(name == size));
        grows &= !limits.contains_key(size) || (&next - length).bounds().0 >= 0;
    });
    let limit = |name: &str| limits.get(name).cloned().unwrap_or_else(|| name.into());
    length.substitute_while(&limit, Dim::is_tame).filter(|_| grows)
}

struct Whole<'a> {
    graph: &'a Graph,
    /// The number of each kept value. That of a hosted loop is the first of its state's.
    kept: FxHashMap<NodeId, usize>,
    /// The name of each, by its number.
    names: Vec<String>,
    most: BTreeMap<String, Dim>,
}

impl Whole<'_> {
    /// Numbers what a phase keeps, after that of the earlier ones.
    fn number_kept(&mut self, outline: &Outline, taken: &mut FxHashSet<String>) {
        let body = Body::of(self.graph);
        for &id in &outline.keeps {
            self.kept.insert(id, self.names.len());
            self.names.push(kept_name(body, id, taken));
        }
        for &(id, _) in &outline.loops {
            let (inner, own) = (inner(body, id), Body::of(&inner(body, id).body));
            self.kept.insert(id, self.names.len());
            self.names.extend(
                own.nodes.keys().take(inner.carried()).map(|part| kept_name(own, part, taken)),
            );
            self.names.extend(inner.is_conditional.then(|| unused_name("begins".into(), taken)));
        }
    }

    fn origin(&self, id: NodeId) -> Origin {
        let node = &Body::of(self.graph).nodes[id];
        match (&node.op, self.kept.get(&id)) {
            (&Op::Input(position), _) => Origin::Input(position),
            (&Op::Result(part), None) => Origin::Kept(self.kept[&node.args[0]] + part),
            _ => Origin::Kept(self.kept[&id]),
        }
    }

    fn host_loop(&self, id: NodeId, stride: Stride) -> HostLoop {
        let (body, first) = (Body::of(self.graph), self.kept[&id]);
        let (inner, state) = (inner(body, id).clone(), first..first + inner(body, id).carried());
        HostLoop {
            name: body.describe(id),
            step: host_loop::step(&inner, stride, |size| self.most.get(size).cloned()),
            begins: inner.is_conditional.then_some(state.end),
            others: operands(body, id).1.iter().map(|&arg| self.origin(arg)).collect(),
            inner,
            state,
        }
    }

    fn phase(&self, outline: &Outline, is_last: bool) -> Phase {
        let (body, g) = (Body::of(self.graph), Builder::new());
        body.sizes.iter().for_each(|size| g.declare_size(size));
        let (mut values, mut inputs) = (FxHashMap::<NodeId, Value>::default(), Vec::new());
        for &id in &outline.reads {
            let (node, origin) = (&body.nodes[id], self.origin(id));
            let name = match origin {
                Origin::Input(position) => &body.inputs[position].name,
                Origin::Kept(number) => &self.names[number],
            };
            inputs.push(origin);
            values.insert(id, g.input(name, node.dtype, &node.shape[..]));
        }
        let sizes: FxHashMap<_, _> = body.found_in_order().into_iter().collect();
        let value = |values: &FxHashMap<_, _>, id: NodeId| match values.get(&id) {
            Some(&value) => value,
            None => g.constant(Dim::from(sizes[&id]), DType::I64),
        };
        for &id in &outline.computes {
            let node = &body.nodes[id];
            let args: Vec<_> = node.args.iter().map(|&arg| value(&values, arg)).collect();
            values.insert(id, g.replay(body, id, &args, node.shape.to_vec(), &Dim::clone));
        }
        outline.finds.iter().for_each(|(id, name)| g.output(name, values[id]));
        outline
            .keeps
            .iter()
            .for_each(|&id| g.output(&self.names[self.kept[&id]], value(&values, id)));
        for &(id, _) in &outline.loops {
            let state = Vec::from_iter(operands(body, id).0.iter().map(|&arg| value(&values, arg)));
            let begins = inner(body, id).is_conditional.then(|| state[0].any(..));
            let names = self.names[self.kept[&id]..].iter();
            state
                .into_iter()
                .chain(begins)
                .zip(names)
                .for_each(|(value, name)| g.output(name, value));
        }
        let measured = if is_last { &body.measured[..] } else { &[] };
        for (slice, length) in measured {
            slice
                .dims()
                .chain([length])
                .for_each(|dim| dim.for_each_size(&mut |s| g.declare_size(s)));
        }
        for (port, &id) in body.outputs.iter().zip(&body.results).filter(|_| is_last) {
            g.output(&port.name, value(&values, id));
        }

        let mut own = Arc::unwrap_or_clone(g.finish().expect("a part of a valid graph is valid").0);
        let limit = |name: &String| Some((name.clone(), self.most.get(name)?.clone()));
        (own.varying, own.measured) =
            (own.sizes.iter().filter_map(limit).collect(), measured.into());
        let finds = outline.finds.iter().filter_map(|(_, name)| limit(name)).collect();
        let loops = outline.loops.iter().map(|&(id, stride)| self.host_loop(id, stride)).collect();
        Phase { graph: Graph(own.into()), inputs, finds, loops, releases: Vec::new() }
    }
}
