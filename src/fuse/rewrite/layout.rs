//! Follows how values lie in memory, so that no reduction or scan reads a transposed tensor against
//! memory's order. Either its axes are reordered, or the tensor is first stored in their order.

use cranelift_entity::SecondaryMap;
use kfuse_ir::graph::{Body, NodeId};
use kfuse_ir::op::{Gather, MapOp, Op, Reduce, View};
use kfuse_ir::{DType, Dim};

use super::Rewriter;
use crate::flow::{Step, Value, ValueId};
use crate::index::Bounds;

/// A tensor with fewer elements stays in the cache, in any order.
const LARGE: f64 = (1 << 17) as f64;
/// So many elements side by side make a run that is worth reading.
const RUN: f64 = 16.0;
/// This few elements are transposed as they are read.
const SHORT: f64 = 512.0;

/// Where the largest tensor that a value comes from has that value's elements.
#[derive(Clone, Default)]
pub(super) struct Layout {
    /// The typical distance along each axis.
    strides: Vec<f64>,
    /// The elements of that tensor.
    elements: f64,
    /// Whether another that is as large lies in another order.
    mixed: bool,
}

impl Layout {
    /// The axes from the slowest in memory to the fastest. Those that move nowhere keep their places.
    fn order(&self) -> Vec<usize> {
        let moves = |axis: &usize| self.strides[*axis] > 0.0;
        let mut moving: Vec<usize> = (0..self.strides.len()).filter(moves).collect();
        moving.sort_by(|&a, &b| self.strides[a].total_cmp(&self.strides[b]).then(b.cmp(&a)));
        (0..self.strides.len())
            .map(|axis| moving.pop_if(|_| moves(&axis)).unwrap_or(axis))
            .collect()
    }
}

impl Rewriter<'_> {
    /// The layout of a value whose operands have theirs. `None` for a small or an unknown one.
    pub(super) fn layout_of(&self, value: &Value) -> Option<Layout> {
        let (bounds, rank) = (self.bounds, value.shape.len());
        let of = |arg: ValueId| match self.flow.laid_out.contains(&arg) {
            true => self.row_major(&self.flow[arg].shape),
            false => self.layouts[arg].clone(),
        };
        let widened = |arg: ValueId| {
            let mut layout = of(arg)?;
            layout.strides.splice(..0, vec![0.0; rank - layout.strides.len()]);
            Some(layout)
        };
        let Step::Op(op) = &value.step else { return self.row_major(&value.shape) };
        let mut layout = match op {
            Op::Constant(_) | Op::Size(_) | Op::Arange => return None,
            Op::Input(_)
            | Op::Array(_)
            | Op::Reduce(_)
            | Op::Scan(..)
            | Op::Matmul
            | Op::Scatter(..)
            | Op::Sort(_)
            | Op::Search(_)
            | Op::Segments(..)
            | Op::Nonzero
            | Op::Update(_)
            | Op::Loop(..)
            | Op::Result(_) => {
                return self.row_major(&value.shape);
            }
            Op::Map(_) | Op::Concat(_) | Op::View(View::Broadcast) => {
                value.args.iter().filter_map(|&arg| widened(arg)).reduce(larger)?
            }
            Op::View(_) | Op::Gather(..) => of(value.args[0])?,
        };
        let (strides, from) = (&mut layout.strides, &self.flow[value.args[0]].shape);
        match op {
            Op::View(View::Transpose(axes)) => {
                *strides = axes.iter().map(|&axis| strides[axis]).collect()
            }
            Op::View(View::Strided { strides: given, .. }) => {
                *strides = given.iter().map(|stride| bounds.distance(stride)).collect()
            }
            Op::View(View::Window { axis, step, dilation }) => {
                strides.push(strides[*axis] * *dilation as f64);
                strides[*axis] *= *step as f64;
            }
            Op::View(View::Reshape) => *strides = self.reshaped(strides, from, &value.shape)?,
            Op::Gather(Gather::Take, axis) => {
                drop(strides.splice(axis..=axis, vec![strides[*axis]; rank + 1 - from.len()]))
            }
            Op::View(
                View::Broadcast | View::Slice { .. } | View::Pad { .. } | View::Roll { .. },
            )
            | Op::Gather(Gather::Along, _)
            | Op::Input(_)
            | Op::Constant(_)
            | Op::Array(_)
            | Op::Size(_)
            | Op::Arange
            | Op::Map(_)
            | Op::Concat(_)
            | Op::Reduce(_)
            | Op::Scan(..)
            | Op::Matmul
            | Op::Scatter(..)
            | Op::Sort(_)
            | Op::Search(_)
            | Op::Segments(..)
            | Op::Nonzero
            | Op::Update(_)
            | Op::Loop(..)
            | Op::Result(_) => {}
        }
        strides
            .iter_mut()
            .zip(value.shape.iter())
            .filter(|(_, n)| n.is(1))
            .for_each(|(by, _)| *by = 0.0);
        Some(layout)
    }

    fn row_major(&self, shape: &[Dim]) -> Option<Layout> {
        let stride = |axis: usize| match shape[axis].is(1) {
            true => 0.0,
            false => self.bounds.elements(&shape[axis + 1..]),
        };
        let elements = self.bounds.elements(shape);
        (self.machine.dice.choose(elements >= LARGE, 2)).then(|| Layout {
            strides: (0..shape.len()).map(stride).collect(),
            elements,
            mixed: false,
        })
    }

    /// Each new axis moves as the old one that it ends in.
    fn reshaped(&self, strides: &[f64], from: &[Dim], to: &[Dim]) -> Option<Vec<f64>> {
        let after = |shape: &[Dim], axis: usize| self.bounds.elements(&shape[axis + 1..]);
        let stride = |axis| {
            let old = (0..from.len()).find(|&old| after(from, old) <= after(to, axis))?;
            Some(strides[old] * after(to, axis) / after(from, old))
        };
        (0..to.len()).map(stride).collect()
    }

    /// The order of a tensor's axes in memory, if reading it in their own would be slow.
    pub(super) fn awkward_order(&self, id: ValueId) -> Option<Vec<usize>> {
        let layout = self.layouts[id].as_ref().filter(|_| !self.flow.laid_out.contains(&id))?;
        let order = layout.order();
        let shared = order.iter().enumerate().rposition(|(place, &axis)| place != axis);
        let is_short = shared.is_some_and(|place| self.elements(id, &order[place + 1..]) < RUN);
        (self.is_large(id) && (is_short || layout.mixed)).then_some(order)
    }

    fn elements(&self, id: ValueId, axes: &[usize]) -> f64 {
        self.bounds.elements(axes.iter().map(|&axis| &self.flow[id].shape[axis]))
    }

    /// Whether a tensor is large, and has no more elements than what it comes from.
    pub(super) fn is_large(&self, id: ValueId) -> bool {
        let elements = self.bounds.elements(self.flow[id].shape.iter());
        // Elements that are read many times come from the cache.
        self.machine.fuse
            && self.layouts[id].as_ref().is_some_and(|layout| elements <= 2.0 * layout.elements)
    }

    /// Whether a copy of a tensor would be large, and several times what it comes from, as that of
    /// windows or of a broadcast is.
    pub(super) fn repeats(&self, id: ValueId) -> bool {
        let source = self.layouts[id].as_ref().map_or(LARGE, |layout| layout.elements.max(LARGE));
        self.bounds.elements(self.flow[id].shape.iter()) > 4.0 * source
    }

    /// Has a tensor stored in the order of its axes, before any cast that widens it.
    pub(super) fn lay_out(&mut self, id: ValueId) {
        let mut narrowest = id;
        while let Value { step: Step::Op(Op::Map(MapOp::Cast)), args, dtype, .. } =
            &self.flow[narrowest]
            && self.flow[args[0]].dtype.bytes() <= dtype.bytes()
        {
            narrowest = args[0];
        }
        if self.bounds.typical(&self.flow[narrowest].bytes())
            <= self.machine.allocation_bytes as f64
        {
            self.flow.laid_out.insert(narrowest);
            self.layouts[id] = self.row_major(&self.flow[id].shape);
            self.runs[id] = self.bounds.elements(self.flow[id].shape.iter());
        }
    }

    /// A gather along the axis that is fastest in memory would fetch a line for each element. If it
    /// takes many, the tensor is laid out, and whole rows are taken.
    pub(super) fn lay_out_for_gather(&mut self, source: ValueId, axis: usize, result: &[Dim]) {
        let is_fastest =
            self.awkward_order(source).is_some_and(|order| order.last() == Some(&axis));
        let shape = &self.flow[source].shape;
        if is_fastest
            && self.machine.needs_long_runs()
            && self.bounds.elements(&shape[axis + 1..]) >= RUN
            && 4.0 * self.bounds.elements(result) >= self.bounds.elements(shape.iter())
        {
            self.lay_out(source);
        }
    }

    /// A reduction that runs in memory's order, with its axes kept. Where the order of its elements
    /// forbids that, or it `spreads` to an output that must be transposed anyway, there is none,
    /// and the operand is laid out instead.
    pub(super) fn reduce_as_laid(
        &mut self,
        reduce: &Reduce,
        operand: ValueId,
        dtype: DType,
        spreads: bool,
    ) -> Option<ValueId> {
        let physical = self.awkward_order(operand)?;
        let (mut order, is_reduced) = (physical.clone(), |axis: &usize| reduce.axes.contains(axis));
        if reduce.reducer.is_arg() || reduce.reducer.is_ordered(dtype) {
            let places = order.iter_mut().filter(|axis| is_reduced(axis));
            places.zip(&reduce.axes).for_each(|(place, &axis)| *place = axis);
        }
        let differs = |place: &usize| order[*place] != physical[*place];
        let is_scattered = (0..order.len())
            .find(differs)
            .zip((0..order.len()).rfind(differs))
            .is_some_and(|(first, last)| {
                self.elements(operand, &order[first..]) > SHORT
                    && self.elements(operand, &order[last + 1..]) < RUN
            });
        if spreads || is_scattered || self.layouts[operand].as_ref()?.mixed {
            self.lay_out(operand);
            return None;
        }
        let operand = self.transpose(operand, &order);
        self.runs[operand] = self.runs[operand].max(self.gapless_run(operand));
        let axes = Vec::from_iter((0..order.len()).filter(|&at| is_reduced(&order[at])));
        let mut shape = self.flow[operand].shape.to_vec();
        axes.iter().for_each(|&axis| shape[axis] = 1.into());
        let kept = order.iter().zip(&shape).filter(|(_, length)| !length.is(1));
        let keeps_order = kept.map(|(axis, _)| axis).is_sorted();
        let result = self.reduce(
            &Reduce { axes, keepdims: true, ..reduce.clone() },
            operand,
            dtype,
            shape.into(),
        );
        if keeps_order {
            return Some(result);
        }
        self.flow.reordered.insert(result);
        let mut back = Vec::from_iter(0..order.len());
        back.sort_by_key(|&place| order[place]);
        Some(self.transpose(result, &back))
    }

    /// How many of a value's last elements lie side by side in what it comes from.
    fn gapless_run(&self, id: ValueId) -> f64 {
        let strides = self.layouts[id].iter().flat_map(|layout| layout.strides.iter().rev());
        let axes = strides.zip(self.flow[id].shape.iter().rev()).filter(|axis| !axis.1.is(1));
        let grow = |run: &mut f64, (&stride, length): (&f64, &Dim)| {
            (stride == *run).then(|| *run *= self.bounds.typical(length)).map(|()| *run)
        };
        axes.scan(1.0, grow).last().unwrap_or(1.0)
    }
}

/// For each node, the elements of the largest output that it reaches through no reduction.
pub(super) fn spreads(body: &Body, bounds: &Bounds) -> SecondaryMap<NodeId, f64> {
    let mut reach = SecondaryMap::<NodeId, f64>::new();
    body.results.iter().for_each(|&id| reach[id] = bounds.elements(body.nodes[id].shape.iter()));
    for (id, node) in body.nodes.iter().rev().filter(|(_, node)| !matches!(node.op, Op::Reduce(_)))
    {
        node.args.iter().for_each(|&arg| reach[arg] = reach[arg].max(reach[id]));
    }
    reach
}

fn larger(a: Layout, b: Layout) -> Layout {
    let (a, b) = if b.elements > a.elements { (b, a) } else { (a, b) };
    let fastest =
        |layout: &Layout| layout.order().into_iter().rfind(|&axis| layout.strides[axis] > 0.0);
    let mixed =
        a.mixed || (2.0 * b.elements > a.elements && (b.mixed || fastest(&a) != fastest(&b)));
    Layout { mixed, ..a }
}
