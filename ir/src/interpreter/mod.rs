//! The meaning of a graph: one operation at a time, one element at a time, with nothing fused.

mod fold;
mod loops;
mod map;
mod order;
mod product;
mod scatter;
mod view;

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

pub use map::apply;

use crate::bind::{Inputs, Outputs, Sizes, bind, out_of_range};
use crate::float_mode::in_default_mode;
use crate::graph::{Body, Graph, NodeId};
use crate::op::{Gather, Op};
use crate::scalar::Scalar;
use crate::{DType, Result, Tensor, TensorView};

/// Runs `graph` on the host with no fusion and no OpenCL. Compiled programs give the same bits.
pub fn interpret<'a>(graph: &Graph, inputs: impl Into<Inputs<TensorView<'a>>>) -> Result<Outputs> {
    let (inputs, sizes) = bind(graph, inputs.into())?;
    interpret_bound(graph, &inputs, &sizes)
}

/// The same, for inputs that are in the graph's order and have the shapes that `sizes` give.
pub(crate) fn interpret_bound(
    graph: &Graph,
    inputs: &[TensorView],
    sizes: &Sizes,
) -> Result<Outputs> {
    let names = graph.outputs().iter().map(|port| port.name().to_owned());
    Ok(names.zip(run(Body::of(graph), Vec::new(), inputs, sizes)?).collect())
}

/// The first inputs are those in `own`, which an update may then change in place.
fn run(body: &Body, own: Vec<Tensor>, inputs: &[TensorView], sizes: &Sizes) -> Result<Vec<Tensor>> {
    let mut uses = SecondaryMap::<NodeId, usize>::new();
    let args = body.nodes.values().flat_map(|node| &node.args);
    for &id in args.chain(&body.results).chain(body.found.values()) {
        uses[id] += 1;
    }
    let (mut found, mut sizes) = (body.found_in_order().into_iter().peekable(), sizes.clone());
    let mut values = SecondaryMap::<NodeId, Option<Tensor>>::new();
    body.nodes.keys().zip(own).for_each(|(id, tensor)| values[id] = Some(tensor));
    let mut states = FxHashMap::<NodeId, Vec<Option<Tensor>>>::default();
    for (id, node) in body.nodes.iter() {
        if !body.found.is_empty() {
            sizes.check_node(id)?;
        }
        let changed = match &node.op {
            Op::Update(_) => 1,
            Op::Loop(inner, _) => inner.carried(),
            _ => 0,
        };
        let (changed, read) = node.args.split_at(changed);
        let copy = |&arg: &NodeId| match values[arg].take_if(|_| uses[arg] == 1) {
            Some(tensor) => Ok(tensor),
            None => value(body, inputs, &values, arg).to_tensor(),
        };
        let mut changed = changed.iter().map(copy).collect::<Result<Vec<_>>>()?;
        let args = || Vec::from_iter(read.iter().map(|&arg| value(body, inputs, &values, arg)));
        match &node.op {
            Op::Input(_) => {}
            Op::Update(places) => {
                loops::update(&mut changed[0], places, &args(), &sizes, || body.describe(id))?;
                values[id] = changed.pop();
            }
            Op::Loop(inner, _) => {
                let last = loops::repeat(inner, changed, &args(), &sizes)?;
                states.insert(id, last.into_iter().map(Some).collect());
            }
            Op::Result(part) => {
                values[id] = states.get_mut(&read[0]).and_then(|state| state[*part].take())
            }
            _ => values[id] = Some(in_default_mode(|| evaluate(body, id, &args(), &sizes))?),
        }
        while let Some((_, size)) = found.next_if(|&(source, _)| source == id) {
            sizes.find(size, element(&value(body, inputs, &values, id), &[]).int() as i64)?;
            if found.peek().is_none() {
                // This covers the slices of which only the shape is used.
                sizes.check()?;
            }
        }
        for &arg in &node.args {
            uses[arg] -= 1;
            if uses[arg] == 0 {
                values[arg] = None;
            }
        }
    }
    let results = body.results.iter().map(|&id| {
        uses[id] -= 1;
        match values[id].take_if(|_| uses[id] == 0) {
            Some(tensor) => Ok(tensor),
            None => value(body, inputs, &values, id).to_tensor(),
        }
    });
    results.collect()
}

/// `inputs` lacks the first ones, which are among the `values`.
fn value<'a>(
    body: &Body,
    inputs: &[TensorView<'a>],
    values: &'a SecondaryMap<NodeId, Option<Tensor>>,
    id: NodeId,
) -> TensorView<'a> {
    if let (Op::Input(position), None) = (&body.nodes[id].op, &values[id]) {
        return inputs[position + inputs.len() - body.inputs.len()].clone();
    }
    values[id].as_ref().expect("a value lives until its last use").view()
}

fn evaluate(body: &Body, id: NodeId, args: &[TensorView], sizes: &Sizes) -> Result<Tensor> {
    let node = &body.nodes[id];
    let (dtype, shape) = (node.dtype, &sizes.shape(&node.shape)[..]);
    match &node.op {
        Op::Input(_) | Op::Update(_) | Op::Loop(..) | Op::Result(_) => {
            unreachable!("these are given, or change their operands")
        }
        Op::Constant(value) => tabulate(dtype, shape, |_| Ok(*value)),
        Op::Array(array) => array.0.view().to_tensor(),
        Op::Size(dim) => {
            tabulate(dtype, shape, |_| Ok(Scalar::from_int(dtype, sizes.eval(dim).into())))
        }
        Op::Arange => tabulate(dtype, shape, |at| Ok(Scalar::from_int(dtype, at[0] as i128))),
        Op::Map(op) => tabulate(dtype, shape, |at| {
            let mut operands = [Scalar::from(false); 3];
            for (operand, arg) in operands.iter_mut().zip(args) {
                *operand = element(arg, at);
            }
            Ok(apply(*op, dtype, &operands[..args.len()]))
        }),
        Op::View(view) => view::rearrange(view, &args[0], shape, sizes),
        Op::Concat(axis) => view::concat(args, *axis, shape),
        Op::Gather(gather, axis) => {
            let (source, indices, axis) = (&args[0], &args[1], *axis);
            let length = source.shape()[axis] as i128;
            let mut from = Vec::new();
            tabulate(dtype, shape, |at| {
                let (chooser, after) = match gather {
                    Gather::Take => at[axis..].split_at(indices.shape().len()),
                    Gather::Along => (at, &at[axis + 1..]),
                };
                let index = element(indices, chooser).int();
                if !(-length..length).contains(&index) {
                    return Err(out_of_range(&body.describe(id), index, length as i64));
                }
                from.clear();
                from.extend(
                    at[..axis].iter().chain([&(index.rem_euclid(length) as usize)]).chain(after),
                );
                Ok(element(source, &from))
            })
        }
        Op::Reduce(reduce) => fold::reduce(reduce, &args[0], dtype, shape),
        Op::Matmul => product::matmul(&args[0], &args[1], shape),
        Op::Scan(reducer, axis) => fold::scan(*reducer, &args[0], *axis),
        Op::Scatter(combine, axis) => {
            let outside = |index, length| out_of_range(&body.describe(id), index, length);
            scatter::scatter(*combine, *axis, [&args[0], &args[1], &args[2]], outside)
        }
        Op::Sort(sort) => order::sort(*sort, &args[0], dtype),
        Op::Search(side) => order::search(*side, &args[0], &args[1]),
        Op::Segments(combine, axis) => {
            scatter::segments(*combine, *axis, [&args[0], &args[1]], shape)
        }
        Op::Nonzero => scatter::nonzero(&args[0], shape[0]),
    }
}

/// The tensor with `element(at)` at each position, visited in row-major order.
fn tabulate(
    dtype: DType,
    shape: &[usize],
    mut element: impl FnMut(&[usize]) -> Result<Scalar>,
) -> Result<Tensor> {
    let mut tensor = Tensor::zeros(dtype, shape)?;
    let mut at = vec![0; shape.len()];
    for offset in 0..tensor.len() {
        element(&at)?.write(&mut tensor, offset);
        advance(&mut at, shape);
    }
    Ok(tensor)
}

/// Moves on to the next position in row-major order.
#[inline]
fn advance(at: &mut [usize], shape: &[usize]) {
    for (i, &length) in at.iter_mut().zip(shape).rev() {
        *i += 1;
        if *i < length {
            break;
        }
        *i = 0;
    }
}

/// The element at a position, with broadcasting.
#[inline]
fn element(tensor: &TensorView, at: &[usize]) -> Scalar {
    let axes = tensor.shape().iter().zip(&at[at.len() - tensor.shape().len()..]);
    let offset = axes
        .fold(0, |offset, (&length, &i)| if length == 1 { offset } else { offset * length + i });
    Scalar::read(tensor.dtype(), tensor.as_bytes(), offset)
}
