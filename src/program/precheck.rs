//! Checks a call's indices ahead of it, with a program that computes nothing else.
//!
//! Kernels meet a bad index while they write, so a call that must leave its destinations alone
//! backs them up. Where they are large and the indices are cheap, as when a key-value cache is
//! updated at one position, it costs far less to see first that no index is bad.

use std::sync::OnceLock;

use cranelift_entity::SecondaryMap;
use kfuse_ir::bind::Sizes;
use kfuse_ir::graph::{Body, NodeId};
use kfuse_ir::op::Op;
use kfuse_ir::{Builder, DType, Dim, Graph, Result, Value};

use super::Program;
use super::prepare::Prepared;
use crate::runtime::Source;

/// A launch and a wait cost about as much as copying this many bytes.
const CALL_BYTES: usize = 512 << 10;
/// And an operation on one element as much as this many.
const OPERATION_BYTES: usize = 4;
/// The operations for each element of a sort or a search, at a guess.
const SORT_STEPS: usize = 20;

/// The program that checks a graph's indices, once a call has needed it.
#[derive(Default)]
pub(super) struct Precheck(OnceLock<Result<Checker>>);

struct Checker {
    program: Box<Program>,
    /// For each of its inputs, the position of that input in the whole graph.
    inputs: Vec<usize>,
}

/// What follows from the sizes of a call.
pub(super) struct PrecheckPlan {
    /// In bytes of a backup.
    cost: usize,
    /// The value of each of the whole graph's sizes.
    sizes: Vec<usize>,
}

impl Precheck {
    pub fn builds(&self) -> usize {
        self.0.get().into_iter().flatten().map(|checker| checker.program.builds()).sum()
    }
}

impl Program {
    /// Whether no index is bad, if finding that out is cheaper than a backup of so many bytes.
    /// Whatever goes wrong here is left to the call itself to report.
    pub(super) fn precheck_passes(
        &self,
        prepared: &Prepared,
        sources: &[Source],
        backup: usize,
    ) -> bool {
        let precheck =
            || prepared.precheck.get_or_init(|| PrecheckPlan::new(&self.graph, &prepared.sizes));
        // The checker would be built when the data makes a destination large, which is too late.
        let varies = !Body::of(&self.graph).varying.is_empty();
        if varies || self.has_loops || backup < CALL_BYTES || backup < precheck().cost {
            return false;
        }
        let Ok(Checker { program, inputs }) = self.precheck.0.get_or_init(|| Checker::new(self))
        else {
            return false;
        };
        let Ok(mut total) = self.device.tensor(DType::I64, &[]) else { return false };
        let mut call = program.call().output(program.graph.outputs()[0].name(), &mut total);
        for (port, &position) in program.graph.inputs().iter().zip(inputs) {
            call = call.input(port.name(), sources[position].clone());
        }
        for (name, &value) in self.graph.sizes().iter().zip(&precheck().sizes) {
            if program.graph.sizes().contains(name) {
                call = call.size(name, value);
            }
        }
        call.run().is_ok()
    }
}

impl Checker {
    /// Its one output is the sum of all positions that the graph gathers from.
    fn new(whole: &Program) -> Result<Checker> {
        let (body, g, mut inputs) = (Body::of(&whole.graph), Builder::new(), Vec::new());
        let mut values = SecondaryMap::<NodeId, Option<Value>>::new();
        for id in behind_indices(body) {
            let node = &body.nodes[id];
            values[id] = Some(if let Op::Input(position) = node.op {
                inputs.push(position);
                g.input(whole.graph.inputs()[position].name(), node.dtype, &node.shape[..])
            } else {
                let args: Vec<_> = node.args.iter().filter_map(|&arg| values[arg]).collect();
                g.replay(body, id, &args, node.shape.to_vec(), &Dim::clone)
            });
        }
        let total = gathers(body).fold(g.constant(0, DType::I64), |total, (indices, length)| {
            total + g.arange(length).take(values[indices].expect("it was copied"), 0).sum(..)
        });
        g.output(whole.graph.outputs()[0].name(), total);
        let program = Program::new(&g.finish()?, &whole.device, &whole.options.clone().untuned())?;
        Ok(Checker { program: program.into(), inputs })
    }
}

impl PrecheckPlan {
    fn new(graph: &Graph, sizes: &Sizes) -> PrecheckPlan {
        let body = Body::of(graph);
        let count = |id: NodeId| sizes.shape(&body.nodes[id].shape).iter().product::<usize>();
        let computed = behind_indices(body).map(|id| {
            let node = &body.nodes[id];
            match node.op {
                Op::Input(_) | Op::Array(_) | Op::Arange | Op::View(_) => 0,
                Op::Update(_) | Op::Loop(..) | Op::Result(_) => usize::MAX,
                Op::Reduce(_) | Op::Segments(..) | Op::Nonzero => count(node.args[0]),
                Op::Scatter(..) => count(id).saturating_add(count(node.args[2])),
                Op::Sort(_) | Op::Search(_) => count(id).saturating_mul(SORT_STEPS),
                Op::Matmul => {
                    let depth = body.nodes[node.args[0]].shape.last();
                    count(id).saturating_mul(depth.map_or(1, |dim| sizes.eval(dim) as usize))
                }
                Op::Constant(_)
                | Op::Size(_)
                | Op::Map(_)
                | Op::Concat(_)
                | Op::Gather(..)
                | Op::Scan(..) => count(id),
            }
        });
        let checked = gathers(body).map(|(indices, _)| count(indices));
        let operations = computed.chain(checked).fold(0, usize::saturating_add);
        let value = |name: &String| sizes.eval(&name.as_str().into()) as usize;
        PrecheckPlan {
            cost: operations.saturating_mul(OPERATION_BYTES).saturating_add(CALL_BYTES),
            sizes: graph.sizes().iter().map(value).collect(),
        }
    }
}

/// The indices of each gather and scatter, and the length of the axis that they choose along.
fn gathers(body: &Body) -> impl Iterator<Item = (NodeId, &Dim)> {
    body.nodes.values().filter_map(|node| match node.op {
        Op::Gather(_, axis) | Op::Scatter(_, axis) => {
            Some((node.args[1], &body.nodes[node.args[0]].shape[axis]))
        }
        Op::Input(_)
        | Op::Constant(_)
        | Op::Array(_)
        | Op::Size(_)
        | Op::Arange
        | Op::Map(_)
        | Op::View(_)
        | Op::Concat(_)
        | Op::Reduce(_)
        | Op::Scan(..)
        | Op::Matmul
        | Op::Sort(_)
        | Op::Search(_)
        | Op::Segments(..)
        | Op::Nonzero
        | Op::Update(_)
        | Op::Loop(..)
        | Op::Result(_) => None,
    })
}

/// In order, the indices of all gathers and what they are computed from.
fn behind_indices(body: &Body) -> impl Iterator<Item = NodeId> {
    let indices: Vec<_> = gathers(body).map(|(indices, _)| indices).collect();
    let needed = body.needed_by(&indices);
    body.nodes.keys().filter(move |&id| needed[id])
}
