//! A loop whose trips the host makes, by calling an ordinary graph again and again.

use std::sync::Arc;

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashSet;

use super::{Origin, kept_name};
use crate::bind::Sizes;
use crate::graph::{Body, Graph, NodeId};
use crate::limits::MAX_FOUND;
use crate::loops::{Loop, Range};
use crate::op::Op;
use crate::{Builder, Dim, Value};

/// The most trips in a burst.
const BURST: i64 = 4096;

/// What the host launches each time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Stride {
    /// The body.
    Trip,
    /// A loop of a bounded number of trips, where the whole has no range.
    Burst,
}

/// It runs after a phase.
pub struct HostLoop {
    /// The loop.
    pub inner: Arc<Loop>,
    /// What it is called in errors and explanations.
    pub name: String,
    /// Its inputs are the loop's operands. Its outputs are the next state, and then whether a `while`
    /// goes on. A branch's condition is none of them. In it, the index counts from 1.
    pub step: Graph,
    /// The kept values that are its state, and that it changes.
    pub state: std::ops::Range<usize>,
    /// The kept scalar that says whether it makes any trip, if it has a condition.
    pub begins: Option<usize>,
    /// Where each of its other operands comes from.
    pub others: Vec<Origin>,
}

impl HostLoop {
    /// The sizes of its step in one trip.
    pub fn sizes(&self, outer: &Sizes, trip: i64) -> Sizes {
        let value = |size: &String| match self.inner.has_index(size) {
            true => trip + 1,
            false => outer.known(size).expect("the graph around it has that size"),
        };
        Sizes::unchecked(&self.step, self.step.sizes().iter().map(value).collect())
    }

    /// Each input of its step that an output takes the place of, with that output.
    pub fn replaced(&self) -> Vec<(usize, usize)> {
        (usize::from(self.inner.is_branch())..self.state.len()).zip(0..).collect()
    }
}

/// `limit` gives a dimension that a size cannot exceed, if that size varies within a call.
pub(super) fn step(inner: &Loop, stride: Stride, limit: impl Fn(&str) -> Option<Dim>) -> Graph {
    // A size of 0 would have a class, and so a build, of its own.
    let from_one = |name: &str| Dim::from(name) - i64::from(inner.has_index(name));
    let (g, mut body) = (Builder::new(), Body::of(&inner.body).clone());
    body.map_dims(&|dim| dim.substitute(&from_one));
    body.sizes.iter().for_each(|size| g.declare_size(size));
    let mut taken = FxHashSet::from_iter(body.sizes.iter().chain(body.found.keys()).cloned());
    super::reserve_indices(&body, &mut taken);
    let names = Vec::from_iter(
        body.nodes.keys().take(body.inputs.len()).map(|id| kept_name(&body, id, &mut taken)),
    );
    let ports = names.iter().zip(&body.inputs);
    let inputs =
        Vec::from_iter(ports.map(|(name, port)| g.input(name, port.dtype, &port.shape[..])));
    let next = match stride {
        Stride::Trip => replayed(&g, &body, &inputs),
        Stride::Burst => {
            let range = Some(Range { index: String::new(), count: BURST.into() });
            g.run_loop(Loop { range, ..inner.clone() }, &inputs)
        }
    };
    let state = names.iter().zip(&next).skip(usize::from(inner.is_branch()));
    state.for_each(|(name, &value)| g.output(name, value));
    if inner.is_conditional && !inner.is_branch() {
        g.output(&super::unused_name("goes on".into(), &mut taken), next[0].any(..));
    }

    let mut own = Arc::unwrap_or_clone(g.finish().expect("the body of a valid loop is valid").0);
    let trips =
        inner.range.as_ref().and_then(|range| range.count.as_constant()).unwrap_or(MAX_FOUND);
    // A limit may name sizes that the body lacks.
    let most = |size: &str| match inner.has_index(size) {
        true => Some(Dim::from(trips)),
        false => limit(size).map(|most| most.as_constant().unwrap_or(MAX_FOUND).into()),
    };
    own.varying = own.sizes.iter().filter_map(|size| Some((size.clone(), most(size)?))).collect();
    if !body.found.is_empty() && own.found.len() == body.found.len() {
        own.measured = body.measured;
    }
    Graph(own.into())
}

/// The results of a body on these inputs.
fn replayed<'g>(g: &'g Builder, body: &Body, inputs: &[Value<'g>]) -> Vec<Value<'g>> {
    let (mut values, found) = (SecondaryMap::<NodeId, Option<Value>>::new(), body.found_in_order());
    for (id, node) in body.nodes.iter() {
        let args = Vec::from_iter(node.args.iter().filter_map(|&arg| values[arg]));
        let value = match node.op {
            Op::Input(position) => inputs[position],
            _ => g.replay(body, id, &args, node.shape.to_vec(), &Dim::clone),
        };
        found.iter().filter(|size| size.0 == id).for_each(|size| _ = value.as_size_named(size.1));
        values[id] = Some(value);
    }
    body.results.iter().filter_map(|&id| values[id]).collect()
}
