//! A loop: a graph that runs again and again on its own results.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use crate::Dim;
use crate::bind::Sizes;
use crate::graph::{Body, Graph, Node};
use crate::op::{Op, View};

/// The operands of its node are the first values of the state, and then what the body only reads.
#[derive(Clone, Debug, PartialEq)]
pub struct Loop {
    /// Its inputs are those operands, and its outputs the next state. It has the sizes of the graph
    /// around it, and the index.
    pub body: Graph,
    /// Without one, only the condition ends the loop.
    pub range: Option<Range>,
    /// Whether the state begins with bools, and the loop ends when none is true. Where one is false,
    /// the body leaves all the state as it is.
    pub is_conditional: bool,
}

/// A size that counts the trips from 0.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Range {
    /// The size's name. It is empty if the body has no use for one.
    pub index: String,
    /// A negative count is no trips.
    pub count: Dim,
}

impl Eq for Loop {}

impl Hash for Loop {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.range.hash(state);
        Body::of(&self.body).nodes.values().for_each(|node| node.hash(state));
    }
}

impl Loop {
    /// How many tensors the state has.
    pub fn carried(&self) -> usize {
        self.body.outputs().len()
    }

    /// Whether it is an `if`, whose body runs once or never.
    pub fn is_branch(&self) -> bool {
        self.is_conditional && self.range.as_ref().is_some_and(|range| range.count.is(1))
    }

    /// Whether this is the name of its index.
    pub fn has_index(&self, size: &str) -> bool {
        self.range.as_ref().is_some_and(|range| range.index == size)
    }

    /// The operation that runs it.
    pub fn into_op(self) -> Op {
        let mut free =
            Vec::from_iter(self.body.sizes().iter().filter(|size| !self.has_index(size)).cloned());
        if let Some(range) = &self.range {
            range.count.for_each_size(&mut |size| free.push(size.to_owned()));
        }
        free.sort_unstable();
        free.dedup();
        Op::Loop(Arc::new(self), free.iter().map(|size| size.as_str().into()).collect())
    }

    /// The same loop, with the second of each pair for the size that is the first.
    pub(crate) fn substituted(&self, pairs: &[(Dim, Dim)]) -> Loop {
        let size = |name: &str| {
            let own = Dim::from(name);
            pairs.iter().find(|pair| pair.0 == own).map_or(own, |pair| pair.1.clone())
        };
        let change = |dim: &Dim| dim.substitute(&size);
        let mut body = Body::of(&self.body).clone();
        body.map_dims(&change);
        let mut sizes = Vec::new();
        for name in &body.sizes {
            size(name).for_each_size(&mut |name| sizes.push(name.to_owned()));
        }
        sizes.sort_unstable();
        sizes.dedup();
        body.sizes = sizes;
        let range = self.range.clone().map(|range| Range { count: change(&range.count), ..range });
        Loop { body: Graph(body.into()), range, ..*self }
    }

    /// The most trips that it makes.
    pub fn trips(&self, outer: &Sizes) -> i64 {
        self.range.as_ref().map_or(i64::MAX, |range| outer.eval(&range.count).max(0))
    }

    /// The sizes of its body in one trip.
    pub fn sizes(&self, outer: &Sizes, trip: i64) -> Sizes {
        let value = |size: &String| match self.has_index(size) {
            true => trip,
            false => outer.known(size).expect("the graph around it has that size"),
        };
        Sizes::unchecked(&self.body, self.body.sizes().iter().map(value).collect())
    }

    /// Whether it, or a loop in it, has a node that passes the test.
    pub fn any(&self, test: &dyn Fn(&Node) -> bool) -> bool {
        Body::of(&self.body).any(test)
    }

    /// Whether an index in it can be out of range.
    pub fn can_fault(&self) -> bool {
        self.any(&|node| match &node.op {
            Op::Update(places) => places.iter().any(|place| place.is_computed),
            op => matches!(op, Op::Gather(..) | Op::Scatter(..)),
        })
    }

    /// What makes one of its trips invalid.
    pub(crate) fn problem(&self, outer: &Sizes) -> Option<String> {
        let trips = self.trips(outer);
        let index = self.body.sizes().iter().find(|size| self.has_index(size));
        let Some(index) = index else {
            return (trips > 0).then(|| self.sizes(outer, 0).problem()).flatten();
        };
        // A linear length that is valid is 0 only at an end, where it hides its slice's bounds.
        let ends = if self.is_linear_in(index) { 2.min(trips) } else { trips };
        (0..ends).chain(ends.max(trips - ends)..trips).find_map(|trip| {
            let problem = self.sizes(outer, trip).problem()?;
            Some(format!("in trip {trip} of the loop over `{index}`, counted from 0, {problem}"))
        })
    }

    /// Whether the trips that are valid must lie together.
    fn is_linear_in(&self, index: &str) -> bool {
        let body = Body::of(&self.body);
        let keeps_count = |node: &Node| {
            Dim::product(node.shape.iter()) == Dim::product(body.nodes[node.args[0]].shape.iter())
        };
        let nodes = body.conditional.iter().map(|&id| &body.nodes[id]);
        nodes.chain(body.measured.iter().map(|slice| &slice.0)).all(|node| match &node.op {
            Op::Loop(_, free) => !free.contains(&index.into()),
            Op::View(View::Reshape) if !keeps_count(node) => {
                !node.dims().any(|dim| dim.has_size(index))
            }
            _ => node.dims().all(|dim| dim.slope(index).is_some()),
        })
    }
}
