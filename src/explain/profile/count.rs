//! Counts the arithmetic and the traffic of operations.

use std::collections::BTreeMap;

use kfuse_ir::graph::NodeId;
use kfuse_ir::op::{MapOp, Op};

use super::{Cost, Operation, Timed};
use crate::explain::Subject;
use crate::explain::words::milliseconds;
use crate::flow::{Routine, Step, ValueId};

impl Cost {
    /// Adds all but the time.
    pub(super) fn plus(self, other: Cost) -> Cost {
        Cost {
            macs: self.macs.saturating_add(other.macs),
            flops: self.flops.saturating_add(other.flops),
            bytes: self.bytes.saturating_add(other.bytes),
            time_ms: self.time_ms,
        }
    }
}

impl Subject<'_> {
    /// The cost of a value as a kernel of its own.
    pub(super) fn cost(&self, id: ValueId) -> Cost {
        let (flow, count) = (self.flow, self.count(id));
        let (value, node) = (&flow[id], flow.origins[id].0);
        let (macs, steps) = match &value.step {
            Step::Product { axis, .. } => {
                let depth = self.plan.sizes.eval(&flow[value.args[0]].shape[*axis]);
                let macs = count.saturating_mul(depth as u64);
                (macs, macs.saturating_mul(2))
            }
            Step::Op(Op::Map(_)) if self.body.nodes[node].op == Op::Matmul => (count, 2 * count),
            Step::Op(Op::Map(MapOp::Cast | MapOp::Bitcast | MapOp::RawBits | MapOp::Where)) => {
                (0, 0)
            }
            Step::Op(Op::Map(op)) => (0, count * if *op == MapOp::Fma { 2 } else { 1 }),
            Step::Op(Op::Input(_) | Op::Constant(_) | Op::Array(_) | Op::Size(_) | Op::Arange)
            | Step::Op(
                Op::View(_)
                | Op::Concat(_)
                | Op::Gather(..)
                | Op::Scatter(..)
                | Op::Sort(_)
                | Op::Search(_)
                | Op::Segments(..)
                | Op::Nonzero
                | Op::Update(_)
                | Op::Loop(..)
                | Op::Result(_),
            ) => (0, 0),
            Step::Scatter { combine, .. } | Step::Routine(Routine::Scatter { combine, .. }) => {
                let values =
                    value.args[if matches!(value.step, Step::Scatter { .. }) { 2 } else { 1 }];
                (0, combine.op().map_or(0, |_| self.count(values)))
            }
            Step::Routine(Routine::Segments { .. }) => (0, self.count(value.args[0])),
            Step::Routine(_) => (0, 0),
            // Partial results are counted with the elements that they come from.
            _ if flow.origins[value.args[0]].0 == node => (0, 0),
            Step::Op(Op::Reduce(_) | Op::Scan(..) | Op::Matmul)
            | Step::Blocks { .. }
            | Step::Running { .. }
            | Step::Pairs { .. } => (0, self.count(value.args[0])),
        };
        let on_floats = value.args.first().is_some_and(|&arg| flow[arg].dtype.is_float());
        let flops = if on_floats { steps } else { 0 };
        Cost { macs, flops, bytes: self.unfused_bytes(&[id]), time_ms: None }
    }

    /// Each node of the graph that does work or moves bytes, with its time in the `unfused` plan.
    pub(super) fn operations(&self, unfused: Option<&Timed>) -> Vec<Operation> {
        let mut launches = BTreeMap::<ValueId, Vec<usize>>::new();
        for (index, launch) in self.plan.code.launches.iter().enumerate() {
            launch
                .summary
                .members
                .iter()
                .for_each(|&id| launches.entry(id).or_default().push(index));
        }
        let mut nodes = BTreeMap::<NodeId, Operation>::new();
        for (id, kernels) in launches {
            let operation =
                nodes.entry(self.flow.origins[id].0).or_insert_with(|| self.operation(id));
            operation.cost = operation.cost.plus(self.cost(id));
            operation.kernels.extend(kernels);
            operation.kernels.sort_unstable();
            operation.kernels.dedup();
        }
        if let Some(Timed { plan, times }) = unfused {
            for (launch, &time) in plan.code.launches.iter().zip(times) {
                if let Some(operation) = nodes.get_mut(&plan.code.flow.origins[launch.writes[0]].0)
                {
                    *operation.cost.time_ms.get_or_insert(0.0) += milliseconds(time);
                }
            }
        }
        nodes.into_values().filter(|operation| operation.cost.bytes > 0).collect()
    }

    /// The node that a value comes from, at no cost yet.
    fn operation(&self, id: ValueId) -> Operation {
        let node = &self.body.nodes[self.flow.origins[id].0];
        Operation {
            name: self.outputs.get(&id).copied().unwrap_or(self.owner(id)).to_owned(),
            function: if matches!(node.op, Op::Input(_)) { "copy" } else { node.op.name() },
            shape: self.plan.sizes.shape(&node.shape),
            kernels: Vec::new(),
            cost: Cost::default(),
        }
    }
}
