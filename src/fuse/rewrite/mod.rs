//! Makes the flow from a graph, by rewrites that hold for every input: constants fold through the
//! interpreter, `pow` drops the work that a constant exponent never needs, equal values become one,
//! and empty tensors go.

mod compose;
mod counting;
mod gathers;
mod keys;
mod layout;
mod loops;
mod pack;
mod product;
mod ranks;
mod reduce;
mod runs;
mod scan;
mod scatter;
mod sink;
mod sort;
mod split;
mod update;

use std::sync::Arc;

use cranelift_entity::SecondaryMap;
use kfuse_ir::graph::{Body, Node, NodeId};
use kfuse_ir::interpreter::apply;
use kfuse_ir::math::{Exponent, Function};
use kfuse_ir::op::{MapOp, Op, View};
use kfuse_ir::scalar::Scalar;
use kfuse_ir::{DType, Dim, Graph};
use rustc_hash::{FxHashMap, FxHashSet};

use layout::Layout;
pub(crate) use pack::Packs;
pub(super) use product::moves_last;
use ranks::SortedPart;
pub(super) use split::{accumulator_bytes, first_column};

use crate::flow::{Flow, Step, Value, ValueId};
use crate::index::Bounds;
use crate::machine::Machine;

struct Rewriter<'a> {
    pub flow: Flow,
    pub bounds: &'a Bounds,
    pub machine: &'a Machine,
    pub packs: &'a Packs,
    replaced: &'a [usize],
    known: FxHashMap<Value, ValueId>,
    layouts: SecondaryMap<ValueId, Option<Layout>>,
    runs: SecondaryMap<ValueId, f64>,
    /// See [`layout::spreads`].
    spreads: SecondaryMap<NodeId, f64>,
    reduced: split::ReducedShapes,
    /// Whether a matrix product is among what a value comes from.
    follows_product: SecondaryMap<ValueId, bool>,
    /// The transpositions that [`sink`] moves on.
    sinking: FxHashSet<ValueId>,
    origin: NodeId,
}

pub(super) fn rewrite(
    graph: &Graph,
    bounds: &Bounds,
    machine: &Machine,
    packs: &Packs,
    replaced: &[usize],
) -> Flow {
    let body = Body::of(graph);
    let mut rewriter = Rewriter {
        flow: Flow::default(),
        bounds,
        machine,
        packs,
        replaced,
        known: FxHashMap::default(),
        layouts: SecondaryMap::new(),
        runs: SecondaryMap::new(),
        spreads: layout::spreads(body, bounds),
        reduced: split::ReducedShapes::of(body),
        follows_product: SecondaryMap::new(),
        sinking: FxHashSet::default(),
        origin: NodeId::from_u32(0),
    };
    // An empty node has no value.
    let mut values = SecondaryMap::<NodeId, Option<ValueId>>::new();
    let has_sorts = body.nodes.values().any(|node| matches!(node.op, Op::Sort(_)));
    let sliced = if has_sorts { ranks::slices(body) } else { SecondaryMap::new() };
    // Nor has a sort of which only slices are used.
    let mut parts = FxHashMap::<NodeId, SortedPart>::default();
    let mut states = FxHashMap::default();
    for (id, node) in body.nodes.iter() {
        rewriter.origin = id;
        let (op, shape) = settle(node, bounds);
        if let Op::Loop(inner, _) = &op {
            let operands = Vec::from_iter(node.args.iter().map(|&arg| values[arg]));
            states.insert(id, rewriter.repeat(inner, &operands));
            continue;
        } else if let Op::Result(part) = op {
            values[id] = states[&node.args[0]][part];
            values[id].inspect(|&value| rewriter.flow.origins[value] = (id, true));
            continue;
        }
        if shape.iter().any(|length| length.is(0)) {
            continue;
        }
        let args: Vec<ValueId> = node.args.iter().filter_map(|&arg| values[arg]).collect();
        let part = if let Op::Sort(sort) = op {
            Some(SortedPart::whole(sort, args[0], &shape))
        } else {
            node.args.first().and_then(|arg| parts.get(arg)?.sliced(&op, &shape))
        };
        let value = match part {
            Some(part) if part.is_left_to(sliced[id], &rewriter.flow) => {
                parts.insert(id, part);
                continue;
            }
            Some(part) => rewriter.sorted_part(&part),
            None => (rewriter.sink(&op, &args, node.dtype, &shape))
                .unwrap_or_else(|| rewriter.node(op, args, node.dtype, shape)),
        };
        rewriter.flow.origins[value].1 |= rewriter.flow.origins[value].0 == id;
        values[id] = Some(value);
    }
    let mut flow = rewriter.flow;
    let mut taken = FxHashSet::default();
    for &result in &body.results {
        let output = values[result].map(|id| {
            // What has a kernel to itself writes the output's elements, whatever their shape.
            let source = flow.beneath_reshapes(id);
            let id = if flow[source].stands_apart() { source } else { id };
            match flow[id].is_given() || flow[id].is_generated() || !taken.insert(id) {
                true => flow.push(
                    Value {
                        step: Step::Op(Op::View(View::Reshape)),
                        args: vec![id],
                        ..flow[id].clone()
                    },
                    (result, false),
                ),
                false => id,
            }
        });
        flow.outputs.push(output);
    }
    gathers::add_checks(&mut flow);
    flow
}

/// A node's operation and shape, with numbers for the sizes that the class fixes.
fn settle(node: &Node, bounds: &Bounds) -> (Op, Arc<[Dim]>) {
    if !bounds.fixes_a_size() {
        return (node.op.clone(), node.shape.clone());
    }
    let settle = |dim: &Dim| bounds.settle(dim);
    (node.op.map_dims(settle), node.shape.iter().map(settle).collect())
}

impl Rewriter<'_> {
    pub fn add(
        &mut self,
        step: Step,
        args: &[ValueId],
        dtype: DType,
        shape: impl Into<Arc<[Dim]>>,
    ) -> ValueId {
        let value = Value { step, args: args.to_vec(), dtype, shape: shape.into() };
        if let Some(&id) = self.known.get(&value) {
            return id;
        }
        let id = self.push(value.clone());
        self.known.insert(value, id);
        id
    }

    /// Adds a value even if there is an equal one.
    fn push(&mut self, value: Value) -> ValueId {
        let (layout, run) = (self.layout_of(&value), self.run_of(&value));
        let follows = matches!(value.step, Step::Product { .. })
            || value.args.iter().any(|&arg| self.follows_product[arg]);
        let id = self.flow.push(value, (self.origin, false));
        (self.layouts[id], self.runs[id], self.follows_product[id]) = (layout, run, follows);
        id
    }

    pub fn op(
        &mut self,
        op: Op,
        args: &[ValueId],
        dtype: DType,
        shape: impl Into<Arc<[Dim]>>,
    ) -> ValueId {
        self.add(Step::Op(op), args, dtype, shape)
    }

    /// A view that changes the shape, or else nothing.
    pub fn view(&mut self, view: View, id: ValueId, shape: Arc<[Dim]>) -> ValueId {
        if self.flow[id].shape == shape {
            id
        } else {
            self.op(Op::View(view), &[id], self.flow[id].dtype, shape)
        }
    }

    pub fn reshape(&mut self, id: ValueId, shape: Arc<[Dim]>) -> ValueId {
        self.view(View::Reshape, id, shape)
    }

    pub fn broadcast(&mut self, id: ValueId, shape: Arc<[Dim]>) -> ValueId {
        self.view(View::Broadcast, id, shape)
    }

    pub fn constant(&mut self, value: Scalar, shape: &[Dim]) -> ValueId {
        let scalar = self.op(Op::Constant(value.canonical()), &[], value.dtype(), []);
        if shape.is_empty() {
            scalar
        } else {
            self.op(Op::View(View::Broadcast), &[scalar], value.dtype(), shape)
        }
    }

    /// The value of a node that has elements. `args` lacks the operands that have none.
    fn node(&mut self, op: Op, args: Vec<ValueId>, dtype: DType, shape: Arc<[Dim]>) -> ValueId {
        let constant = |id: &ValueId| {
            if let Step::Op(Op::Constant(value)) = self.flow[*id].step { Some(value) } else { None }
        };
        match &op {
            Op::Size(dim) if let Some(size) = dim.as_constant() => {
                self.constant(Scalar::from_int(dtype, size.into()), &[])
            }
            Op::Map(op)
                if let Some(operands) = args.iter().map(constant).collect::<Option<Vec<_>>>()
                    && let result = apply(*op, dtype, &operands)
                    // A constant cannot hold the pattern of a NaN.
                    && !(*op == MapOp::Bitcast && result.is_nan()) =>
            {
                self.constant(result, &[])
            }
            Op::Map(MapOp::Math(Function::Pow))
                if let Some(exponent) =
                    constant(&args[1]).and_then(|y| Exponent::of(y.float())) =>
            {
                self.op(Op::Map(MapOp::PowBy(exponent)), &args[..1], dtype, shape)
            }
            Op::Map(MapOp::Where) => {
                self.compute_part_ahead(args[0], args[1], args[2]);
                self.op(op, &args, dtype, shape)
            }
            Op::Reduce(reduce) if args.is_empty() => {
                self.constant(reduce.reducer.of_nothing(dtype), &shape)
            }
            Op::Reduce(reduce)
                if reduce.axes.iter().all(|&axis| self.flow[args[0]].shape[axis].is(1)) =>
            {
                if reduce.reducer.is_arg() {
                    self.constant(Scalar::from_int(dtype, 0), &shape)
                } else {
                    self.reshape(args[0], shape)
                }
            }
            Op::Reduce(reduce) => self.reduction(reduce, args[0], dtype, shape),
            Op::Matmul if args.len() < 2 => self.constant(Scalar::from_int(dtype, 0), &shape),
            Op::Matmul => self.product(args[0], args[1], shape),
            Op::Scan(_, axis) if shape[*axis].is(1) => args[0],
            Op::Scan(reducer, axis) => self.scan(*reducer, args[0], *axis),
            Op::Gather(_, axis) => {
                self.lay_out_for_gather(args[0], *axis, &shape);
                self.op(op, &args, dtype, shape)
            }
            Op::Concat(axis) => self.joined(args, *axis),
            Op::Scatter(combine, axis) => self.scatter(*combine, *axis, &args),
            Op::Sort(_) => unreachable!("it is a sorted part"),
            Op::Update(_) | Op::Loop(..) | Op::Result(_) => unreachable!("it belongs to a loop"),
            Op::Search(_) => self.search(op, &args, &shape),
            Op::Segments(combine, axis) => self.segments(*combine, *axis, &args, shape),
            Op::Nonzero => self.nonzero(&args, &shape),
            Op::Input(_)
            | Op::Constant(_)
            | Op::Array(_)
            | Op::Size(_)
            | Op::Arange
            | Op::Map(_)
            | Op::View(_) => self.op(op, &args, dtype, shape),
        }
    }

    pub fn transpose(&mut self, id: ValueId, axes: &[usize]) -> ValueId {
        let shape: Arc<[Dim]> =
            axes.iter().map(|&axis| self.flow[id].shape[axis].clone()).collect();
        self.op(Op::View(View::Transpose(axes.to_vec())), &[id], self.flow[id].dtype, shape)
    }

    /// A concatenation of any number of parts.
    fn joined(&mut self, mut parts: Vec<ValueId>, axis: usize) -> ValueId {
        // No operation may need more buffers than a kernel can take.
        let most = (self.machine.arguments / 4).clamp(2, 32);
        while parts.len() > 1 {
            parts = parts.chunks(most).map(|parts| self.concat(parts, axis)).collect();
        }
        parts[0]
    }

    fn concat(&mut self, parts: &[ValueId], axis: usize) -> ValueId {
        let first = &self.flow[parts[0]];
        let mut shape = first.shape.to_vec();
        shape[axis] =
            parts.iter().fold(Dim::default(), |sum, &part| sum + &self.flow[part].shape[axis]);
        if parts.len() == 1 {
            parts[0]
        } else {
            self.op(Op::Concat(axis), parts, first.dtype, shape)
        }
    }
}
