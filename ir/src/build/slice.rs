//! Slices of one axis. The length of one is a single expression of the sizes, and each call checks
//! that this gives NumPy's elements.

use rustc_hash::FxHashSet;

use super::Value;
use crate::graph::{Body, Node, NodeId};
use crate::limits::MAX_ELEMENTS;
use crate::op::{Op, View};
use crate::{DType, Dim, Error, Result};

/// The fields of a [`View::Slice`].
pub(super) struct Bounds {
    pub start: Dim,
    stop: Dim,
    pub step: i64,
    from_end: [bool; 2],
}

/// One bound of a slice.
struct End {
    /// Counted from the front.
    at: Dim,
    from_end: bool,
    /// Whether some sizes may have NumPy count it from the other end.
    may_turn: bool,
}

impl End {
    fn plain(at: &Dim) -> End {
        End { at: at.clone(), from_end: false, may_turn: false }
    }

    /// It moves into `low..=high` only where that is right for every size.
    fn new(bound: Dim, length: &Dim, [low, high]: [&Dim; 2]) -> End {
        let (from_end, (least, most)) = (bound.is_negative(), bound.bounds());
        let at = if from_end { bound + length } else { bound };
        if most <= -MAX_ELEMENTS && least == most || is_never_positive(&(&at - low)) {
            End::plain(low)
        } else if least >= MAX_ELEMENTS && least == most || is_never_positive(&(high - &at)) {
            End::plain(high)
        } else {
            let may_turn = if from_end { most >= 0 } else { least < 0 };
            let is_settled = !may_turn && at.as_constant().is_some();
            End { at, from_end: from_end && !is_settled, may_turn }
        }
    }
}

fn is_never_positive(dim: &Dim) -> bool {
    dim.is(0) || dim.is_negative()
}

impl Bounds {
    /// `start:stop:step` of an axis with this length.
    pub fn new(start: Option<Dim>, stop: Option<Dim>, step: i64, length: &Dim) -> Result<Bounds> {
        if step == 0 {
            return Err(Error::graph("a slice's step cannot be 0"));
        }
        let step = step.clamp(-MAX_ELEMENTS, MAX_ELEMENTS);
        let (low, high) =
            if step > 0 { (0.into(), length.clone()) } else { ((-1).into(), length - 1) };
        let (first, last) = if step > 0 { (&low, &high) } else { (&high, &low) };
        let end = |bound: Option<Dim>, usual| {
            bound.map_or(End::plain(usual), |bound| End::new(bound, length, [&low, &high]))
        };
        let (start, stop) = (end(start, first), end(stop, last));
        let is_sure = !start.may_turn && !stop.may_turn;
        let from_end = [start.from_end, stop.from_end];
        let bounds = Bounds { start: start.at, stop: stop.at, step, from_end };
        let is_empty = bounds.start == *last || bounds.stop == *first;
        match is_empty || is_sure && is_never_positive(&bounds.span()) {
            true => Ok(Bounds::run(0.into(), &0.into())),
            false => Ok(bounds),
        }
    }

    /// `count` elements from `start`, all of which must be there.
    pub fn run(start: Dim, count: &Dim) -> Bounds {
        Bounds { stop: &start + count, start, step: 1, from_end: [false; 2] }
    }

    pub fn length(&self) -> Dim {
        let span = self.span();
        if span.is_negative() { 0.into() } else { span.ceil_div(self.step.abs()) }
    }

    fn span(&self) -> Dim {
        (&self.stop - &self.start) * self.step.signum()
    }
}

impl<'g> Value<'g> {
    pub(super) fn sliced(self, axis: usize, bounds: Bounds) -> Result<Value<'g>> {
        let mut shape = self.shape();
        let length = std::mem::replace(&mut shape[axis], bounds.length());
        let Bounds { start, stop, step, from_end } = bounds;
        if start.is(0) && step == 1 && stop == length {
            return Ok(self);
        }
        self.view(View::Slice { axis, start, stop, step, from_end }, shape)
    }

    /// Its shape, for a use that does not read its elements. Calls still check the slices before it.
    pub(crate) fn measure(self) -> Vec<Dim> {
        self.builder.0.borrow_mut().measured.push(self.id);
        self.shape()
    }
}

/// The slices that the `measured` values of `draft` come from, and that `finished` does not check.
pub(super) fn only_measured(
    draft: &Body,
    measured: &[NodeId],
    finished: &Body,
) -> Vec<(Node, Dim)> {
    let reached = draft.needed_by(measured);
    let mut checked: FxHashSet<_> =
        finished.conditional.iter().filter_map(|&id| of_a_vector(finished, id)).collect();
    let slices = draft.nodes.keys().filter(|&id| reached[id]);
    let slices = slices.filter_map(|id| of_a_vector(draft, id));
    slices.filter(|slice| checked.insert(slice.clone())).collect()
}

/// The same slice of a vector, and that vector's length, if the node is a slice with named sizes.
fn of_a_vector(body: &Body, id: NodeId) -> Option<(Node, Dim)> {
    let node = &body.nodes[id];
    let mut op = matches!(node.op, Op::View(_)).then(|| node.op.clone())?;
    let Op::View(View::Slice { axis, .. }) = &mut op else { return None };
    let axis = std::mem::take(axis);
    let (length, shape) = (&body.source_shape(node)?[axis], [node.shape[axis].clone()].into());
    let slice = Node { op, args: Vec::new(), dtype: DType::I64, shape };
    let is_named = slice.dims().chain([length]).any(|dim| dim.as_constant().is_none());
    is_named.then(|| (slice, length.clone()))
}
