//! Builds the body of a loop among the other nodes, and then lifts it out into a graph of its own.
//!
//! What the body computes alike in every trip stays outside, unless it can fail or lies in a branch.
//! Views and constants go inside wherever they were made, so that no copy of them is stored.

use std::collections::BTreeMap;

use cranelift_entity::EntityRef;
use rustc_hash::FxHashSet;

use super::finish::extract;
use super::{Builder, Operand, State, Subscript, Value};
use crate::graph::{Body, Graph, Node, NodeId, Port};
use crate::limits::MAX_LOOP_DEPTH;
use crate::loops::{Loop, Range};
use crate::op::{MapOp, Op};
use crate::{DType, Dim, Error, Result};

/// The state within a body is an input with a position from this on.
pub(super) const STATE: usize = usize::MAX / 2;

/// A loop whose body is being built.
pub(super) struct Scope {
    /// The first node that was made in it.
    first: NodeId,
    range: Option<Range>,
    is_conditional: bool,
    /// Each part of the state within the body, and its first value.
    state: Vec<[NodeId; 2]>,
    /// Earlier nodes that it has made again, as they must run inside it.
    hidden: Vec<NodeId>,
    /// How many values had been measured before it.
    measured: usize,
}

impl Scope {
    fn is_branch(&self) -> bool {
        self.is_conditional && self.range.is_some()
    }
}

/// Whether it can fail or run for ever, and so must run just where it is written.
fn has_effects(node: &Node) -> bool {
    matches!(node.op, Op::Gather(..) | Op::Scatter(..) | Op::Update(_) | Op::Loop(..))
}

/// Whether it is in memory before any loop runs, or keeps the NaN patterns of what is.
fn is_given(node: &Node) -> bool {
    matches!(node.op, Op::Input(_) | Op::Array(_) | Op::Map(MapOp::RawBits))
}

/// Whether it costs less to compute than to load.
fn is_free(body: &Body, node: &Node) -> bool {
    let is_number = |&arg: &NodeId| matches!(body.nodes[arg].op, Op::Constant(_) | Op::Size(_));
    match node.op {
        Op::Map(_) => node.args.iter().all(is_number),
        _ => matches!(node.op, Op::View(_) | Op::Constant(_) | Op::Size(_) | Op::Arange),
    }
}

impl State {
    /// The node that is equal to this one, if that will do where the builder now is.
    pub(super) fn equal_to(&mut self, node: &Node) -> Option<NodeId> {
        let id = *self.known.get(node)?;
        let is_work = || !is_given(node) && !is_free(&self.body, node);
        let mut scopes = self.scopes.iter_mut().rev();
        let own = scopes.find(|scope| has_effects(node) || (scope.is_branch() && is_work()));
        match own.filter(|scope| id < scope.first) {
            Some(scope) => {
                scope.hidden.push(id);
                None
            }
            None => Some(id),
        }
    }

    /// The nodes that cannot leave the scope.
    fn inside(&self, scope: &Scope) -> FxHashSet<NodeId> {
        let mut inside = FxHashSet::from_iter(scope.state.iter().map(|part| part[0]));
        let index = scope.range.as_ref().map_or("", |range| &range.index);
        for id in (scope.first.index()..self.body.nodes.len()).map(NodeId::new) {
            let node = &self.body.nodes[id];
            let sources = self.body.size_sources(node.dims());
            if has_effects(node)
                || (scope.is_branch() && !is_given(node) && !is_free(&self.body, node))
                || node.args.iter().chain(&sources).any(|arg| inside.contains(arg))
                || node.dims().any(|dim| dim.has_size(index))
                || (!self.scopes.is_empty()
                    && node.args.iter().any(|&arg| self.moves_with_trips(arg)))
            {
                inside.insert(id);
            }
        }
        inside
    }

    /// Whether it is a view that the index of an open loop moves. It may be valid only in those trips
    /// in which an inner loop runs.
    fn moves_with_trips(&self, id: NodeId) -> bool {
        let is_view = |node: &&Node| matches!(node.op, Op::View(_));
        let first = Some(&self.body.nodes[id]).filter(is_view);
        let views = std::iter::successors(first, |view| {
            Some(&self.body.nodes[view.args[0]]).filter(is_view)
        });
        let ranges = || self.scopes.iter().filter_map(|scope| scope.range.as_ref());
        views.flat_map(Node::dims).any(|dim| ranges().any(|range| dim.has_size(&range.index)))
    }

    /// The loop, and its operands.
    fn lift(&mut self, scope: Scope, next: &[NodeId]) -> Result<(Loop, Vec<NodeId>)> {
        let inside = self.inside(&scope);
        if scope.state.iter().any(|part| inside.contains(&part[1])) {
            return Err(Error::graph("a loop's state cannot begin as a value of its own body"));
        }
        let is_own = |source: &NodeId| inside.contains(source);
        let found: BTreeMap<_, _> = self.body.found.extract_if(.., |_, id| is_own(id)).collect();
        let measured = Vec::from_iter(self.measured.drain(scope.measured..));
        let old = &self.body;
        let is_outside = |id: NodeId| !is_own(&id) && !is_free(old, &old.nodes[id]);
        let state = Vec::from_iter(scope.state.iter().map(|part| part[0]));

        let (mut inputs, mut seen) = (state.clone(), FxHashSet::from_iter(state));
        let mut stack = Vec::from_iter(found.values().chain(next.iter().rev()).copied());
        while let Some(id) = stack.pop() {
            match (seen.insert(id), is_outside(id)) {
                (true, true) => inputs.push(id),
                (true, false) => stack.extend(old.nodes[id].args.iter().rev()),
                (false, _) => {}
            }
        }
        let port = |(position, &id): (usize, &NodeId)| {
            let Node { dtype, shape, .. } = old.nodes[id].clone();
            Port { name: position.to_string(), dtype, shape, range: None }
        };
        let mut body = extract(old, &found, [&inputs, next, &measured], &[]);
        body.inputs = inputs.iter().enumerate().map(port).collect();
        body.outputs = next.iter().enumerate().map(port).collect();

        for id in &inside {
            self.known.remove(&old.nodes[*id]);
        }
        self.known.extend(scope.hidden.iter().map(|&id| (old.nodes[id].clone(), id)));
        self.patterns.forget(&inside);
        inputs.splice(..next.len(), scope.state.iter().map(|part| part[1]));
        let Scope { range, is_conditional, .. } = scope;
        Ok((Loop { body: Graph(body.into()), range, is_conditional }, inputs))
    }
}

/// For front ends. Between the beginning of a loop and its end, operations make its body.
#[doc(hidden)]
impl Builder {
    /// Begins a loop of so many trips, and gives the size that counts them.
    pub fn begin_for(&self, index: Option<&str>, count: Dim) -> Dim {
        let state = self.0.borrow();
        let mut open = state.scopes.iter().filter_map(|scope| scope.range.as_ref());
        let index = index.map_or_else(|| format!("trip{}", state.scopes.len() + 1), str::to_owned);
        let is_taken = open.any(|range| range.index == index) || count.has_size(&index);
        drop(state);
        self.attempt(|| match is_taken {
            true => Err(Error::graph(format!("`{index}` is already the name of a size"))),
            false => crate::name::check(&index).map(|()| self.placeholder()),
        });
        // The one position from the end of an axis would be `-index`, which counts from the other end.
        let trip = if count.is(1) { Dim::default() } else { index.as_str().into() };
        self.begin(Some(Range { index, count }), false);
        trip
    }

    /// Begins a loop that goes on while the first part of its state has a true element.
    pub fn begin_while(&self) {
        self.begin(None, true);
    }

    /// Begins a body that runs once if the first part of its state, a scalar, is true.
    pub fn begin_if(&self) {
        self.begin(Some(Range { index: String::new(), count: 1.into() }), true);
    }

    fn begin(&self, range: Option<Range>, is_conditional: bool) {
        self.attempt(|| match self.0.borrow().scopes.len() < MAX_LOOP_DEPTH {
            true => Ok(self.placeholder()),
            false => {
                Err(Error::graph(format!("loops and branches may nest {MAX_LOOP_DEPTH} deep")))
            }
        });
        let state = &mut *self.0.borrow_mut();
        let (first, measured) = (state.body.nodes.next_key(), state.measured.len());
        let (own, hidden) = Default::default();
        state.scopes.push(Scope { first, range, is_conditional, state: own, hidden, measured });
    }

    /// Adds a part to the state of the innermost loop, and gives that part as each trip finds it.
    pub fn carry<'g>(&'g self, first: impl Into<Operand<'g>>) -> Value<'g> {
        self.attempt(|| {
            let first = self.to_tensor(first.into())?;
            let state = &mut *self.0.borrow_mut();
            let (op, from) =
                (Op::Input(STATE + state.body.nodes.len()), &state.body.nodes[first.id]);
            let node = Node { op, args: Vec::new(), dtype: from.dtype, shape: from.shape.clone() };
            let id = state.body.nodes.push(node);
            state.scopes.last_mut().ok_or_else(no_loop)?.state.push([id, first.id]);
            Ok(Value { builder: self, id })
        })
    }

    /// Ends the innermost loop, given the state after a trip. Gives the state after the last.
    pub fn end_loop<'g>(&'g self, next: &[Value<'g>]) -> Vec<Value<'g>> {
        let mut last = Vec::new();
        self.attempt(|| {
            let own = self.0.borrow().scopes.last().ok_or_else(no_loop)?.state.clone();
            let state = Vec::from_iter(own.iter().map(|part| Value { builder: self, id: part[0] }));
            let next = self.next_state(&state, next)?;
            self.fault().map_or(Ok(()), Err)?;
            let scope = self.0.borrow_mut().scopes.pop().ok_or_else(no_loop)?;
            let (whole, operands) = self.0.borrow_mut().lift(scope, &next)?;
            let operands =
                Vec::from_iter(operands.into_iter().map(|id| Value { builder: self, id }));
            last = self.run_loop(whole, &operands);
            Ok(self.placeholder())
        });
        last.resize(next.len(), self.placeholder());
        last
    }

    /// The last state of a finished loop on these operands.
    pub(crate) fn run_loop<'g>(&'g self, whole: Loop, operands: &[Value<'g>]) -> Vec<Value<'g>> {
        let state = operands[..whole.carried()].iter().enumerate();
        let whole = self.attempt(|| self.insert(whole.into_op(), operands, DType::Bool, []));
        let result = |(part, first): (usize, &Value)| {
            self.attempt(|| self.insert(Op::Result(part), &[whole], first.dtype(), first.dims()))
        };
        state.map(result).collect()
    }

    /// Checks the next state, and holds the elements whose condition is false.
    fn next_state<'g>(&'g self, state: &[Value<'g>], next: &[Value<'g>]) -> Result<Vec<NodeId>> {
        if state.len() != next.len() || next.is_empty() {
            return Err(Error::graph("a loop needs state, and a next value for each part of it"));
        }
        let [is_conditional, is_branch] =
            self.0.borrow().scopes.last().map_or([false; 2], |s| [s.is_conditional, s.is_branch()]);
        let condition = state[0];
        if is_conditional && condition.dtype() != DType::Bool {
            return Err(Error::graph(format!("a condition must be bool, not {condition}")));
        } else if is_branch && condition.rank() > 0 {
            return Err(Error::graph(format!(
                "a branch needs a scalar condition, not {condition}; where(condition, a, b) chooses by element"
            )));
        }
        let each = state.iter().zip(next).map(|(&old, &new)| {
            let new = self.to_tensor(new.into())?;
            if (old.dtype(), old.dims()) != (new.dtype(), new.dims()) {
                let (dtype, shape) = (new.dtype(), new.dims());
                return Err(Error::graph(format!(
                    "{old} becomes {dtype}{shape:?} in a loop or a branch; give it that type and shape beforehand"
                )));
            }
            Ok(if is_conditional && condition.rank() > 0 { condition.holding(old, new)? } else { new }.id)
        });
        each.collect()
    }

    /// Sizes are checked for all trips before the first. So an index that moves with a loop becomes a
    /// tensor where a branch may skip some trips, and is checked only if it is met.
    pub(super) fn guarded<'g>(
        &'g self,
        subscripts: impl IntoIterator<Item = impl Into<Subscript<'g>>>,
    ) -> Vec<Subscript<'g>> {
        let is_guarded = |index: &Dim| {
            let scopes = &self.0.borrow().scopes;
            let around = &scopes[..scopes.iter().rposition(Scope::is_branch).unwrap_or(0)];
            around.iter().flat_map(|scope| &scope.range).any(|range| index.has_size(&range.index))
        };
        let each = subscripts.into_iter().map(|subscript| match subscript.into() {
            Subscript::Index(index) if is_guarded(&index) => {
                Subscript::Take(self.constant(index, DType::I64))
            }
            other => other,
        });
        each.collect()
    }

    /// Whether the builder is in the body of a loop.
    pub(super) fn is_in_loop(&self) -> bool {
        !self.0.borrow().scopes.is_empty()
    }
}

impl<'g> Value<'g> {
    /// `new` where this condition is true, and `old` elsewhere.
    fn holding(self, old: Value<'g>, new: Value<'g>) -> Result<Value<'g>> {
        let mut shape = self.shape();
        if !old.dims().starts_with(&shape) {
            return Err(Error::graph(format!(
                "each element of a condition of shape {shape:?} ends its own loop, so the shape of \
                 {old} must begin with that; broadcast it, or make one condition with any(...)"
            )));
        }
        shape.resize(old.rank(), 1.into());
        let mask = self.reshape(shape).id;
        let is_held = new.read(|node| {
            node.op == Op::Map(MapOp::Where) && [node.args[0], node.args[2]] == [mask, old.id]
        });
        Ok(if is_held { new } else { Value { id: mask, ..self }.select(new, old) })
    }
}

fn no_loop() -> Error {
    Error::graph("no loop has begun")
}
