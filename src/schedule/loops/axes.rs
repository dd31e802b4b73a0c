//! Finds the axes along which a loop treats each position on its own.
//!
//! Each operation joins the axes of its operands and its result that run together into one class. It
//! ties a class if it moves or combines elements along it. A class that is not tied is independent.

use cranelift_entity::SecondaryMap;
use kfuse_ir::Dim;
use kfuse_ir::graph::{Body, Node, NodeId};
use kfuse_ir::loops::Loop;
use kfuse_ir::op::{Gather, Op, View};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::index::reshaped_groups;

/// A number for some axes of the values of a body, and of the bodies in it.
#[derive(Clone, Default)]
pub(crate) struct Axes {
    /// A value that can be read anywhere, as a view of an operand can, has an empty list.
    of: SecondaryMap<NodeId, Vec<Option<usize>>>,
    inner: FxHashMap<NodeId, Axes>,
}

impl Axes {
    pub fn get(&self, id: NodeId, axis: usize) -> Option<usize> {
        self.of[id].get(axis).copied().flatten()
    }

    /// Those of the body of a loop.
    pub fn inside(&self, id: NodeId) -> &Axes {
        &self.inner[&id]
    }

    fn renumbered(&self, number: &dyn Fn(usize) -> Option<usize>) -> Axes {
        let mut of = self.of.clone();
        of.values_mut().flatten().for_each(|class| *class = class.and_then(number));
        Axes {
            of,
            inner: self.inner.iter().map(|(&id, axes)| (id, axes.renumbered(number))).collect(),
        }
    }

    fn each(&self, visit: &mut dyn FnMut(&[Option<usize>])) {
        self.of.values().for_each(|classes| visit(classes));
        self.inner.values().for_each(|axes| axes.each(visit));
    }
}

/// The class of each axis that is longer than 1.
#[derive(Default)]
pub(super) struct Classes {
    axes: Axes,
    /// An earlier class that each is one with, or else itself.
    parents: Vec<usize>,
    tied: Vec<usize>,
    /// Those of the state, each with its length.
    state: Vec<(usize, Dim)>,
}

type Own = Vec<Option<usize>>;

impl Classes {
    pub fn of(inner: &Loop) -> Classes {
        let mut classes = Classes::default();
        let mut ports = Vec::from_iter(inner.body.inputs()[..inner.carried()].iter().enumerate());
        let state = Vec::from_iter(ports.iter().map(|(_, port)| classes.fresh(port.shape())));
        classes.axes = classes.through(inner, &state);
        ports.sort_by_key(|(_, port)| std::cmp::Reverse(port.shape().len()));
        for (part, port) in ports {
            let own = state[part].iter().zip(port.shape());
            classes.state.extend(own.filter_map(|(&class, length)| Some((class?, length.clone()))));
        }
        classes
    }

    /// The independent classes of the state, outermost first.
    pub fn independent(&self) -> Vec<(usize, Dim)> {
        let mut taken = FxHashSet::from_iter(self.tied.iter().map(|&class| self.root(class)));
        // A value with one class twice pairs each position with the others.
        self.axes.each(&mut |classes| {
            let mut seen = FxHashSet::default();
            taken.extend(
                classes
                    .iter()
                    .flatten()
                    .map(|&class| self.root(class))
                    .filter(|&class| !seen.insert(class)),
            );
        });
        let roots = self.state.iter().map(|(class, length)| (self.root(*class), length.clone()));
        roots.filter(|(class, length)| !length.is(0) && taken.insert(*class)).collect()
    }

    /// Numbers the axes of these classes by their places in the list.
    pub fn batch(&self, chosen: &[(usize, Dim)]) -> Axes {
        self.axes.renumbered(&|class| chosen.iter().position(|axis| axis.0 == self.root(class)))
    }

    fn root(&self, mut class: usize) -> usize {
        while self.parents[class] != class {
            class = self.parents[class];
        }
        class
    }

    fn fresh(&mut self, shape: &[Dim]) -> Own {
        let first = self.parents.len();
        self.parents.extend(first..first + shape.len());
        (first..).zip(shape).map(|(class, length)| (!length.is(1)).then_some(class)).collect()
    }

    /// Joins the axes of two lists, from the last.
    fn join(&mut self, a: &[Option<usize>], b: &[Option<usize>]) {
        for (a, b) in a.iter().rev().zip(b.iter().rev()).filter_map(|(a, b)| a.zip(*b)) {
            let (a, b) = (self.root(a), self.root(b));
            self.parents[a.max(b)] = a.min(b);
        }
    }

    fn tie(&mut self, classes: &[Option<usize>]) {
        self.tied.extend(classes.iter().flatten());
    }

    /// Joins the axes of an operand to those of the result that `destination` gives, and ties its others.
    fn carry(&mut self, from: &Own, to: &Own, destination: impl Fn(usize) -> Option<usize>) {
        for (axis, &class) in from.iter().enumerate() {
            match destination(axis) {
                Some(axis) => self.join(&[class], &[to[axis]]),
                None => self.tie(&[class]),
            }
        }
    }

    fn through(&mut self, inner: &Loop, inputs: &[Own]) -> Axes {
        let (body, mut axes) = (Body::of(&inner.body), Axes::default());
        for (id, node) in body.nodes.iter() {
            let args = Vec::from_iter(node.args.iter().map(|&arg| axes.of[arg].clone()));
            axes.of[id] = match &node.op {
                Op::Input(position) => inputs.get(*position).cloned().unwrap_or_default(),
                Op::Arange | Op::Array(_) => continue,
                Op::View(_) if args[0].is_empty() => continue,
                Op::Loop(nested, _) => {
                    let mut own = args;
                    for (first, port) in own.iter_mut().zip(nested.body.outputs()) {
                        let state = self.fresh(port.shape());
                        self.join(first, &state);
                        *first = state;
                    }
                    axes.inner.insert(id, self.through(nested, &own));
                    continue;
                }
                Op::Result(part) => {
                    axes.inner[&node.args[0]].of[NodeId::from_u32(*part as u32)].clone()
                }
                _ => {
                    let own = self.fresh(&node.shape);
                    self.relate(body, node, &args, &own);
                    own
                }
            };
        }
        for (state, &next) in inputs.iter().zip(&body.results) {
            self.join(state, &axes.of[next]);
        }
        // An element that has stopped meets its indices for as long as any other goes on.
        if inner.is_conditional && inner.can_fault() {
            self.tie(&inputs[0]);
        }
        axes
    }

    fn relate(&mut self, body: &Body, node: &Node, args: &[Own], own: &Own) {
        let shape = |arg: usize| &body.nodes[node.args[arg]].shape;
        let except = |axis: usize| move |other: usize| (other != axis).then_some(other);
        match &node.op {
            Op::Map(_) | Op::View(View::Broadcast) => {
                args.iter().for_each(|arg| self.join(arg, own))
            }
            Op::View(View::Transpose(axes)) => {
                self.carry(&args[0], own, |axis| axes.iter().position(|&from| from == axis))
            }
            Op::View(View::Reshape) => {
                for (to, from) in reshaped_groups(&node.shape, shape(0)) {
                    let [to, from]: [Own; 2] = [&own[to], &args[0][from]]
                        .map(|group| group.iter().copied().filter(Option::is_some).collect());
                    match (to.len(), from.len()) {
                        (1, 1) => self.join(&to, &from),
                        _ => self.tie(&from),
                    }
                }
            }
            Op::View(
                View::Slice { axis, .. }
                | View::Pad { axis, .. }
                | View::Roll { axis, .. }
                | View::Window { axis, .. },
            ) => self.carry(&args[0], own, except(*axis)),
            Op::Concat(axis) | Op::Scan(_, axis) => {
                args.iter().for_each(|arg| self.carry(arg, own, except(*axis)));
                self.tie(&[own[*axis]]);
            }
            Op::Gather(Gather::Take, along) => {
                let added = shape(1).len();
                self.carry(&args[0], own, |axis| {
                    except(*along)(axis)
                        .map(|_| if axis < *along { axis } else { axis + added - 1 })
                });
                self.join(&args[1], &own[..along + added]);
            }
            Op::Gather(Gather::Along, axis) => {
                self.carry(&args[0], own, except(*axis));
                self.join(&args[1], own);
            }
            Op::Reduce(reduce) => self.carry(&args[0], own, |axis| {
                let before = reduce.axes.binary_search(&axis).err()?;
                Some(if reduce.keepdims { axis } else { axis - before })
            }),
            Op::Matmul => {
                for (arg, from_end) in [(0, 1), (1, 2)] {
                    let (rank, added) = (shape(arg).len(), own.len() - shape(arg).len());
                    self.carry(&args[arg], own, |axis| {
                        (axis + from_end != rank).then_some(axis + added)
                    });
                }
            }
            Op::Update(places) => {
                self.join(&args[0], own);
                let is_whole = |axis: usize| {
                    let place = &places[axis];
                    place.start.is(0)
                        && place.step == 1
                        && !place.is_computed
                        && shape(1)[axis] == node.shape[axis]
                };
                self.carry(&args[1], own, |axis| is_whole(axis).then_some(axis));
                (0..own.len())
                    .filter(|&axis| !is_whole(axis))
                    .for_each(|axis| self.tie(&[own[axis]]));
            }
            _ => args.iter().chain([own]).for_each(|classes| self.tie(classes)),
        }
    }
}
