//! Lowers the trips of a loop: stores what must be stored, and changes arrays in place.

use std::sync::Arc;

use cranelift_entity::SecondaryMap;
use kfuse_ir::graph::{Body, Node, NodeId};
use kfuse_ir::loops::Loop;
use kfuse_ir::op::{Combine, MapOp, Op, Place, Reducer};
use kfuse_ir::scalar::Scalar;
use kfuse_ir::{DType, Dim};
use rustc_hash::FxHashMap;

use super::memory::{Array, Storage};
use super::{Lowering, order};
use crate::index::Index;
use crate::kernel::{
    Accumulator, Algorithm, Declaration, Expr, Repeat, Statement, Type, Variable, identifier,
};
use crate::schedule::{Axes, most};

/// A loop of up to so many trips ends soon enough without looking for a reason to.
const FEW_TRIPS: i64 = 64;

/// One position of the batch, and where each input of a body lies for it.
pub(super) struct Task {
    pub position: Vec<Index>,
    pub storage: Vec<Storage>,
}

/// The values of one trip, as far as it has come.
pub(super) struct Frame<'a> {
    pub body: &'a Body,
    pub axes: &'a Axes,
    /// A value that has none is computed where it is used.
    pub storage: SecondaryMap<NodeId, Option<Storage>>,
    /// The uses that are still to come.
    uses: SecondaryMap<NodeId, usize>,
    /// The values so far that are in no register.
    live: Vec<NodeId>,
    /// The last state of each loop.
    results: FxHashMap<NodeId, Vec<Storage>>,
}

impl<'a> Frame<'a> {
    pub fn new(inner: &'a Loop, axes: &'a Axes) -> Frame<'a> {
        let (body, (storage, live, results)) = (Body::of(&inner.body), Default::default());
        Frame { body, axes, storage, uses: order::uses(body), live, results }
    }

    /// Whether a value has this axis of the batch.
    pub fn has(&self, id: NodeId, own: usize) -> bool {
        (0..self.body.nodes[id].shape.len()).any(|axis| self.axes.get(id, axis) == Some(own))
    }

    /// The shape of the part of a value that one lane has.
    pub fn lengths(&self, id: NodeId) -> Vec<Dim> {
        let length = |(axis, length): (usize, &Dim)| {
            self.axes.get(id, axis).map_or(length.clone(), |_| 1.into())
        };
        self.body.nodes[id].shape.iter().enumerate().map(length).collect()
    }

    pub fn name(&self, id: NodeId) -> String {
        let (label, function) = (self.body.labels[id].as_ref(), self.body.nodes[id].op.name());
        let step = if label.is_some_and(|label| label.exact) { "" } else { function };
        format!("{}_{step}", identifier(label.map_or("", |label| &label.name)))
    }

    fn is_scalar(&self, id: NodeId) -> bool {
        self.lengths(id).iter().all(|length| length.is(1))
    }

    fn is_empty(&self, id: NodeId) -> bool {
        self.body.nodes[id].shape.iter().any(|length| length.is(0))
    }

    /// Whether getting a value's elements reads an array.
    fn reads(&self, id: NodeId, array: &Array) -> bool {
        match &self.storage[id] {
            Some(storage) => storage.is(array),
            None => self.body.nodes[id].args.iter().any(|&arg| self.reads(arg, array)),
        }
    }
}

impl Lowering<'_> {
    /// A place for an input of a body that is a part of the state, holding its first elements.
    pub(super) fn begin_state(
        &mut self,
        frame: &Frame,
        input: NodeId,
        place: Option<Array>,
        mut first: impl FnMut(&mut Self, &[Index]) -> Expr,
    ) -> Storage {
        if frame.is_scalar(input) {
            let (of, at) = (self.type_of(frame, input), self.origin(frame, input));
            let first = first(self, &at).spread(of.lanes);
            return Storage::Register(Expr::Value(self.mutable(&frame.name(input), first), of));
        }
        let array = place.unwrap_or_else(|| self.allocate(frame, input));
        self.fill(frame, input, &array, first);
        Storage::Array(array)
    }

    fn mutable(&mut self, name: &str, first: Expr) -> Variable {
        let variable = self.variables.declare_named(name, Declaration::Value(first.of()));
        self.out.push(Statement::Mutable(variable, first));
        variable
    }

    /// All the trips, for each of the tasks in turn within a trip.
    pub(super) fn repeat(&mut self, inner: &Loop, axes: &Axes, tasks: &[Task]) {
        let (outer, frame) = (self.space.bounds.clone(), Frame::new(inner, axes));
        let goes_on = inner.is_conditional.then(|| {
            let of = self.type_of(&frame, NodeId::from_u32(0));
            (self.mutable("goes_on", Expr::Constant(false.into()).spread(of.lanes)), of)
        });
        goes_on.inspect(|&goes_on| self.test(&frame, tasks, goes_on));
        let range = inner.range.as_ref().map(|range| {
            self.counts.push((range.index.clone(), most(&range.count, &self.counts)));
            self.indices
                .extend((!self.indices.contains(&range.index)).then(|| range.index.clone()));
            (range.index.clone(), range.count.clone())
        });
        self.space.bounds = Arc::new(outer.within(inner));
        let body = self.block(|this| {
            for Task { position, storage } in tasks {
                this.position = position.clone();
                let trip = this.block(|this| this.trip(Frame::new(inner, axes), storage));
                this.out.push(Statement::When(Vec::new(), trip));
            }
            goes_on
                .filter(|_| !inner.is_branch())
                .inspect(|&goes_on| this.test(&frame, tasks, goes_on));
        });
        self.counts.truncate(self.counts.len() - usize::from(range.is_some()));
        let can_stop = range.as_ref().is_none_or(|range| outer.most(&range.1) > FEW_TRIPS);
        self.space.bounds = outer;
        let condition = goes_on.map(|(variable, of)| Expr::Value(variable, of));
        self.out.push(Statement::Repeat(Repeat { range, condition, can_stop, body }.into()));
    }

    /// Sets each lane of a variable to whether any of its conditions is true.
    fn test(&mut self, frame: &Frame, tasks: &[Task], (variable, of): (Variable, Type)) {
        let (input, so_far) = (NodeId::from_u32(0), Expr::Value(variable, of));
        self.out.push(Statement::Assign(variable, Expr::Constant(false.into()).spread(of.lanes)));
        for Task { position, storage } in tasks {
            self.position = position.clone();
            self.for_each(frame, input, &frame.body.nodes[input].shape, 1, &mut |this, at| {
                let own = this.read(&storage[0], at);
                this.out.push(Statement::Assign(
                    variable,
                    Expr::map(MapOp::Or, DType::Bool, vec![so_far.clone(), own]),
                ));
            });
        }
    }

    fn trip(&mut self, mut frame: Frame, inputs: &[Storage]) {
        let (body, inlined) = (frame.body, order::inlined(frame.body));
        for id in order::sequence(body) {
            let node = &body.nodes[id];
            // A loop takes its operands one by one.
            if !matches!(node.op, Op::Loop(..)) {
                node.args.iter().for_each(|&arg| frame.uses[arg] -= 1);
            }
            frame.storage[id] = match &node.op {
                Op::Input(position) => Some(inputs[*position].clone()),
                Op::Result(part) => Some(frame.results[&node.args[0]][*part].clone()),
                Op::Loop(nested, _) => {
                    self.nested(&mut frame, id, nested);
                    continue;
                }
                Op::Update(places) => Some(self.update(&mut frame, id, places)),
                _ if frame.is_empty(id) => {
                    Some(Storage::Register(Expr::Constant(Scalar::from_int(node.dtype, 0))))
                }
                Op::Constant(_) | Op::Size(_) | Op::Arange => None,
                Op::Concat(axis) => Some(self.concat(&frame, id, *axis)),
                Op::Scan(reducer, axis) => Some(self.scan(&frame, id, *reducer, *axis)),
                Op::Scatter(combine, axis) => Some(self.scatter(&mut frame, id, *combine, *axis)),
                Op::Gather(_, axis) if inlined[id] && !frame.is_scalar(id) => {
                    let check = self.block(|this| {
                        let index = this.element(&frame, node.args[1], &[]);
                        this.checked(&frame, id, index, &body.nodes[node.args[0]].shape[*axis]);
                    });
                    let count = Dim::product(node.shape.iter());
                    self.out.push(Statement::When(vec![(0.into(), count.into())], check));
                    None
                }
                _ if inlined[id] && !frame.is_scalar(id) => None,
                _ => Some(self.store(&frame, id)),
            };
            frame
                .live
                .extend((!matches!(frame.storage[id], Some(Storage::Register(_)))).then_some(id));
        }
        self.hand_on(frame, inputs);
    }

    /// Makes the results of a trip the state of the next.
    fn hand_on(&mut self, mut frame: Frame, inputs: &[Storage]) {
        let (body, mut registers) = (frame.body, Vec::new());
        let state = || body.nodes.keys().zip(inputs).zip(body.results.iter().copied());
        for ((input, storage), next) in state() {
            if let Storage::Register(Expr::Value(variable, of)) = *storage {
                let value =
                    self.element(&frame, next, &self.origin(&frame, input)).spread(of.lanes);
                registers.push(Statement::Assign(variable, self.define(&frame.name(input), value)));
                frame.uses[next] -= 1;
            }
        }
        for ((input, storage), next) in state() {
            let Storage::Array(array) = storage else { continue };
            frame.uses[next] -= 1;
            if !frame.storage[next].as_ref().is_some_and(|own| own.is(array)) {
                self.vacate(&mut frame, array);
                self.overwrite(&mut frame, (array, input), next, &|at| at.to_vec());
            }
        }
        self.out.extend(registers);
    }

    /// Computes all of a value now.
    fn store(&mut self, frame: &Frame, id: NodeId) -> Storage {
        let get = if frame.storage[id].is_some() { Self::element } else { Self::compute };
        if frame.is_scalar(id) {
            let value = get(self, frame, id, &self.origin(frame, id));
            let is_own = matches!(frame.body.nodes[id].op, Op::Map(_) | Op::Reduce(_) | Op::Matmul);
            return Storage::Register(if is_own && frame.storage[id].is_none() {
                value
            } else {
                self.define(&frame.name(id), value)
            });
        }
        let (array, node) = (self.allocate(frame, id), &frame.body.nodes[id]);
        if let Some(axis) = self.long_side(frame, id).filter(|_| frame.storage[id].is_none()) {
            self.store_product(frame, id, axis, &array);
            return Storage::Array(array);
        }
        let lanes = if self.folds_long_rows(frame, id) { 1 } else { self.lanes_along(node.dtype) };
        self.for_each(frame, id, &node.shape, lanes, &mut |this, at| {
            let element = get(this, frame, id, at);
            this.write(&array, at, element);
        });
        Storage::Array(array)
    }

    /// Stores elsewhere all that is still needed of an array, which is about to change.
    fn vacate(&mut self, frame: &mut Frame, array: &Array) {
        frame.live.retain(|&id| frame.uses[id] > 0);
        for id in frame.live.clone() {
            if frame.reads(id, array) {
                frame.storage[id] = Some(self.store(frame, id));
            }
        }
    }

    /// The array of an operand, if nothing needs that any longer.
    fn take_over(&mut self, frame: &mut Frame, operand: NodeId) -> Option<Array> {
        let Some(Storage::Array(array)) = frame.storage[operand].clone() else { return None };
        array.is_writable.then(|| self.vacate(frame, &array))?;
        Some(array)
    }

    /// An array for a value that begins as its first operand.
    fn changeable(&mut self, frame: &mut Frame, id: NodeId) -> Array {
        let target = frame.body.nodes[id].args[0];
        self.take_over(frame, target).unwrap_or_else(|| {
            let array = self.allocate(frame, id);
            self.fill(frame, id, &array, |this, at| this.element(frame, target, at));
            array
        })
    }

    /// Writes a value into the array of the value `like`, each element at `place` of its position. If it
    /// could read what it has written, it is stored first.
    fn overwrite(
        &mut self,
        frame: &mut Frame,
        (array, like): (&Array, NodeId),
        part: NodeId,
        place: &dyn Fn(&[Index]) -> Vec<Index>,
    ) {
        let Node { dtype, shape, .. } = &frame.body.nodes[part];
        let (lanes, mut clashes) = (self.lanes_along(*dtype), false);
        let write = |this: &mut Self, frame: &Frame, clashes: &mut bool| {
            this.for_each(frame, like, shape, lanes, &mut |this, at| {
                this.reads.clear();
                let (element, to) = (this.element(frame, part, at), place(at));
                let is_apart = |(read, written): (&Index, &Index)| {
                    let distance = read.clone() - written;
                    written.vars().is_empty()
                        && distance.as_dim().and_then(Dim::as_constant).is_some_and(|n| n != 0)
                };
                let mut own = this.reads.iter().filter(|read| read.0.variable == array.variable);
                *clashes |= own.any(|(_, from)| *from != to && !from.iter().zip(&to).any(is_apart));
                this.write(array, &to, element);
            })
        };
        let direct = self.block(|this| write(this, frame, &mut clashes));
        if !clashes {
            return self.out.push(Statement::When(Vec::new(), direct));
        }
        frame.storage[part] = Some(self.store(frame, part));
        write(self, frame, &mut clashes);
    }

    fn update(&mut self, frame: &mut Frame, id: NodeId, places: &[Place]) -> Storage {
        let Node { args, shape, .. } = &frame.body.nodes[id];
        let (array, mut computed, mut starts) =
            (self.changeable(frame, id), args[2..].iter(), Vec::new());
        for ((place, length), count) in
            places.iter().zip(shape.iter()).zip(frame.body.nodes[args[1]].shape.iter())
        {
            let Some(&start) = place.is_computed.then(|| computed.next()).flatten() else {
                starts.push(Index::from(&place.start));
                continue;
            };
            let index = self.element(frame, start, &[]);
            let first = self.checked(frame, id, index, length);
            starts.push(if count.is(1) {
                first
            } else {
                let last = Expr::Index(self.across(first + (count - 1)));
                let last = self.checked(frame, id, last, length);
                self.space.max(last - (count - 1), 0)
            });
        }
        let place = |at: &[Index]| {
            at.iter()
                .zip(&starts)
                .zip(places)
                .map(|((i, start), place)| i.clone() * place.step + start)
                .collect()
        };
        self.overwrite(frame, (&array, id), args[1], &place);
        Storage::Array(array)
    }

    fn concat(&mut self, frame: &Frame, id: NodeId, axis: usize) -> Storage {
        let (array, mut start) = (self.allocate(frame, id), Dim::default());
        for &part in &frame.body.nodes[id].args {
            let Node { dtype, shape, .. } = &frame.body.nodes[part];
            self.for_each(frame, id, shape, self.lanes_along(*dtype), &mut |this, at| {
                let (element, mut to) = (this.element(frame, part, at), at.to_vec());
                to[axis] = at[axis].clone() + &start;
                this.write(&array, &to, element);
            });
            start = start + &shape[axis];
        }
        Storage::Array(array)
    }

    fn scan(&mut self, frame: &Frame, id: NodeId, reducer: Reducer, axis: usize) -> Storage {
        let (array, Node { args, dtype, shape, .. }) =
            (self.allocate(frame, id), &frame.body.nodes[id]);
        let mut rows = shape.to_vec();
        rows[axis] = 1.into();
        self.for_each(frame, id, &rows, 1, &mut |this, at| {
            let of = Type { dtype: *dtype, lanes: this.lanes_at(at) };
            let state = this.begin(
                &frame.name(id),
                Accumulator { reducer, algorithm: Algorithm::Scan, of, along: false },
            );
            this.nest(at.to_vec(), &[(axis, shape[axis].clone())], (1, false), &mut |this, at| {
                let element = this.element(frame, args[0], at).spread(of.lanes);
                this.write(&array, at, Expr::Scan(state, element.into(), at[axis].clone()));
            });
        });
        Storage::Array(array)
    }

    fn scatter(&mut self, frame: &mut Frame, id: NodeId, combine: Combine, axis: usize) -> Storage {
        let Node { args, dtype, shape, .. } = &frame.body.nodes[id];
        // Its other operands must not see its first contributions.
        args[1..].iter().for_each(|&arg| frame.uses[arg] += 1);
        let array = self.changeable(frame, id);
        args[1..].iter().for_each(|&arg| frame.uses[arg] -= 1);
        let cast = |x: Expr, dtype| {
            if x.of().dtype == dtype { x } else { Expr::map(MapOp::Cast, dtype, vec![x]) }
        };
        self.for_each(frame, id, &frame.body.nodes[args[2]].shape, 1, &mut |this, at| {
            let (index, mut new) =
                (this.element(frame, args[1], at), this.element(frame, args[2], at));
            let (mut to, wide) = (at.to_vec(), new.of().dtype);
            to[axis] = this.checked(frame, id, index, &shape[axis]);
            if let Some(op) = combine.op() {
                let old = cast(this.read(&Storage::Array(array.clone()), &to), wide);
                new = cast(Expr::map(op, wide, vec![old, new]), *dtype);
            }
            this.write(&array, &to, new);
        });
        Storage::Array(array)
    }

    fn nested(&mut self, frame: &mut Frame, id: NodeId, inner: &Loop) {
        let (own, mut storage) = (Frame::new(inner, frame.axes.inside(id)), Vec::new());
        let (first, others) = frame.body.nodes[id].args.split_at(inner.carried());
        for (input, &arg) in own.body.nodes.keys().zip(first) {
            frame.uses[arg] -= 1;
            let array = (!own.is_scalar(input)).then(|| self.take_over(frame, arg)).flatten();
            storage.push(match array {
                Some(array) => Storage::Array(array),
                None => {
                    self.begin_state(&own, input, None, |this, at| this.element(frame, arg, at))
                }
            });
        }
        for &arg in others {
            frame.uses[arg] -= 1;
            storage.push(
                match frame.storage[arg].clone().unwrap_or_else(|| self.store(frame, arg)) {
                    Storage::Array(array) => Storage::Array(array.read_only()),
                    register @ Storage::Register(_) => register,
                },
            );
        }
        let task = [Task { position: self.position.clone(), storage }];
        self.repeat(inner, own.axes, &task);
        let [Task { storage, .. }] = task;
        frame.results.insert(id, storage);
    }
}
