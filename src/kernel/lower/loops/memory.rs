//! Where the values of a loop lie, and the loops that run through their elements.

use kfuse_ir::graph::NodeId;
use kfuse_ir::{DType, Dim};

use super::Lowering;
use super::trip::Frame;
use crate::index::Index;
use crate::kernel::lower::access::{Room, pattern, widened};
use crate::kernel::lower::find_floored;
use crate::kernel::{Access, Declaration, Expr, Lanes, Statement, Type, Variable, Vectors};
use crate::machine::held_bytes;
use crate::region::Capacity;
use crate::schedule::most;

/// An array of up to so many elements for each lane is private, and may end up in registers.
const SMALL: i64 = 64;
/// All of those together take at most this much.
const PRIVATE_BYTES: usize = 16 << 10;
/// A loop of up to this length is unrolled.
const UNROLLED: i64 = 4;

#[derive(Clone)]
pub(super) enum Storage {
    /// The value at every position.
    Register(Expr),
    Array(Array),
}

#[derive(Clone)]
pub(super) struct Array {
    pub variable: Variable,
    strides: Vec<Dim>,
    /// Whether it is the task's own, with the lanes of each element side by side.
    has_lanes: bool,
    pub is_writable: bool,
}

impl Storage {
    pub fn is(&self, array: &Array) -> bool {
        matches!(self, Storage::Array(own) if own.variable == array.variable)
    }
}

impl Array {
    /// A buffer of this shape, broadcast to a rank.
    pub fn dense(variable: Variable, shape: &[Dim], rank: usize, is_writable: bool) -> Array {
        let mut strides = vec![Dim::default(); rank - shape.len()];
        strides.extend(strides_of(shape, 1.into()));
        Array { variable, strides, has_lanes: false, is_writable }
    }

    /// A matrix of this shape, whose columns lie one after another in a buffer.
    pub fn by_columns(variable: Variable, shape: &[Dim]) -> Array {
        let mut array = Array::dense(variable, &[shape[1].clone(), shape[0].clone()], 2, false);
        array.strides.reverse();
        array
    }

    pub fn runs_along(&self, axis: usize) -> bool {
        self.strides.get(axis).is_some_and(|stride| stride.is(1))
    }

    pub fn read_only(self) -> Array {
        Array { is_writable: false, ..self }
    }
}

/// An axis of length 1 gets none, so that any position on it will do.
fn strides_of(shape: &[Dim], last: Dim) -> impl Iterator<Item = Dim> {
    (0..shape.len()).map(move |axis| match shape[axis].is(1) {
        true => Dim::default(),
        false => Dim::product(&shape[axis + 1..]) * &last,
    })
}

impl Lowering<'_> {
    /// The most elements of a value that one lane holds.
    fn capacity(&self, frame: &Frame, id: NodeId) -> Dim {
        frame.lengths(id).iter().fold(1.into(), |all, length| all * most(length, &self.counts))
    }

    pub(super) fn is_small(&self, frame: &Frame, id: NodeId) -> bool {
        self.capacity(frame, id).as_constant().is_some_and(|count| count <= SMALL)
    }

    /// The type of a value in a register.
    pub(super) fn type_of(&self, frame: &Frame, id: NodeId) -> Type {
        let has_lanes = self.plan.lanes > 1 && frame.has(id, self.plan.batch.len() - 1);
        Type {
            dtype: frame.body.nodes[id].dtype,
            lanes: if has_lanes { self.plan.lanes } else { 1 },
        }
    }

    /// An array of the task's own for a value.
    pub(super) fn allocate(&mut self, frame: &Frame, id: NodeId) -> Array {
        let (Type { dtype, lanes }, count) = (self.type_of(frame, id), self.capacity(frame, id));
        let private = count
            .as_constant()
            .filter(|&count| count <= SMALL)
            .map(|count| count.max(1) as usize * lanes);
        let private = private
            .filter(|length| self.private_bytes + length * held_bytes(dtype) <= PRIVATE_BYTES);
        self.private_bytes += private.unwrap_or(0) * held_bytes(dtype);
        let capacity = private.map_or(Capacity::Scratch(count * lanes), Capacity::Fixed);
        let declaration = self.variables.own_array(dtype, &capacity);
        let variable = self.variables.declare_named(&frame.name(id), declaration);
        self.out.extend(private.map(|_| Statement::Array {
            array: variable,
            initial: None,
            unrolled: false,
        }));
        let strides = strides_of(&frame.lengths(id), lanes.into()).collect();
        Array { variable, strides, has_lanes: lanes > 1, is_writable: true }
    }

    /// An index, as the present vector has it.
    pub(super) fn across(&mut self, index: Index) -> Lanes {
        find_floored(&index, &self.space, &mut self.floored);
        let varying = index.vars() & (self.varying | self.lane);
        Lanes { lanes: if varying.is_empty() { 1 } else { self.lanes }, index, varying }
    }

    pub(super) fn access(&mut self, array: &Array, at: &[Index]) -> Access {
        let first = if array.has_lanes { self.lane.into() } else { Index::default() };
        let offset =
            at.iter().zip(&array.strides).fold(first, |sum, (i, stride)| sum + i.clone() * stride);
        let offsets = self.across(self.space.rejoin(offset));
        let of = Type {
            dtype: self.variables.declarations[array.variable].storage().0,
            lanes: offsets.lanes,
        };
        let room = if array.has_lanes { Room::Padded } else { Room::Unknown };
        Access {
            array: array.variable,
            of,
            pattern: pattern(offsets, self.lane, room, self.partial),
        }
    }

    pub(super) fn read(&mut self, from: &Storage, at: &[Index]) -> Expr {
        let array = match from {
            Storage::Register(value) => return value.clone(),
            Storage::Array(array) => array,
        };
        self.reads.push((array.clone(), at.to_vec()));
        let access = self.access(array, at);
        // Another task may be writing the elements between the lanes.
        let buffer = self.variables.declarations[array.variable].as_buffer();
        let is_shared = buffer.is_some_and(|buffer| buffer.written) && !self.plan.batch.is_empty();
        Expr::Load(widened(&self.space, self.lane, access, None, is_shared))
    }

    pub(super) fn write(&mut self, to: &Array, at: &[Index], element: Expr) {
        let to = self.access(to, at);
        self.out.push(Statement::Store { element: element.spread(to.of.lanes), to });
    }

    /// Names a value, so that it is computed here and once.
    pub(super) fn define(&mut self, name: &str, value: Expr) -> Expr {
        let of = value.of();
        let variable = self.variables.declare_named(name, Declaration::Value(of));
        self.out.push(Statement::Let(variable, value));
        Expr::Value(variable, of)
    }

    /// Writes all of the task's elements of a value.
    pub(super) fn fill(
        &mut self,
        frame: &Frame,
        id: NodeId,
        to: &Array,
        mut element: impl FnMut(&mut Self, &[Index]) -> Expr,
    ) {
        let (shape, lanes) =
            (&frame.body.nodes[id].shape, self.lanes_along(frame.body.nodes[id].dtype));
        self.for_each(frame, id, shape, lanes, &mut |this, at| {
            let element = element(this, at);
            this.write(to, at, element);
        });
    }

    /// The lanes of a vector along a row of this type, or 1 if lanes are in use.
    pub(super) fn lanes_along(&self, dtype: DType) -> usize {
        if self.lanes > 1 { 1 } else { (self.plan.vector_bytes / held_bytes(dtype)).max(1) }
    }

    /// The task's position in a value, at 0 on the axes that are not the batch's.
    pub(super) fn origin(&self, frame: &Frame, id: NodeId) -> Vec<Index> {
        let own = |axis| frame.axes.get(id, axis).map(|own| self.position[own].clone());
        (0..frame.body.nodes[id].shape.len()).map(|axis| own(axis).unwrap_or_default()).collect()
    }

    /// Runs through the task's positions in a shape that has the batch where the value `like` does.
    pub(super) fn for_each(
        &mut self,
        frame: &Frame,
        like: NodeId,
        shape: &[Dim],
        lanes: usize,
        visit: &mut dyn FnMut(&mut Self, &[Index]),
    ) {
        let axes = shape
            .iter()
            .cloned()
            .enumerate()
            .filter(|(axis, _)| frame.axes.get(like, *axis).is_none());
        self.nest(self.origin(frame, like), &Vec::from_iter(axes), (lanes, false), visit);
    }

    /// Loops over some axes of a position. The last has vectors of so many lanes, and then either a
    /// `partial` one or single elements.
    pub(super) fn nest(
        &mut self,
        mut at: Vec<Index>,
        axes: &[(usize, Dim)],
        (lanes, partial): (usize, bool),
        visit: &mut dyn FnMut(&mut Self, &[Index]),
    ) {
        let Some(first) = axes.iter().position(|axis| !axis.1.is(1)) else {
            return visit(self, &at);
        };
        let (&(axis, ref length), rest) = (&axes[first], &axes[first + 1..]);
        if axes.iter().any(|axis| axis.1.is(0)) {
            return;
        }
        let statements = self.block(|this| {
            let (var, mut start) = (this.var(length), Index::default());
            let is_last = rest.iter().all(|axis| axis.1.is(1));
            if is_last && lanes > 1 && (partial || this.space.bounds.most(length) >= lanes as i64) {
                at[axis] = Index::from(var) + this.lane;
                let has_tail = !Index::from(length).is_multiple(lanes);
                this.lanes = lanes;
                let whole = this.block(|this| visit(this, &at));
                this.partial = true;
                let tail = this.block(|this| {
                    if partial && has_tail {
                        visit(this, &at)
                    }
                });
                (this.lanes, this.partial) = (1, false);
                let (unrolled, grouped, overlap, end) = (false, 1, None, length.into());
                let vectors =
                    Vectors { var, start, end, lanes, unrolled, grouped, whole, tail, overlap };
                this.out.push(Statement::Vectors(vectors));
                if partial || !has_tail {
                    return;
                }
                start = (length.floor_div(lanes as i64) * lanes).into();
            }
            at[axis] = var.into();
            let body = this.block(|this| this.nest(at, rest, (lanes, partial), visit));
            let unrolled = is_last && length.as_constant().is_some_and(|length| length <= UNROLLED);
            this.out.push(Statement::Loop { var, start, end: length.into(), unrolled, body });
        });
        self.out.extend(statements);
    }
}
