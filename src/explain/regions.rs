//! Describes one launch: its operations, and the tensors that it reads and writes.

use kfuse_ir::Dim;
use kfuse_ir::op::Op;

use super::{Region, Role, Statement, Subject, Tensor, total};
use crate::flow::{Step, ValueId};
use crate::plan::Launch;

/// How many statements back an operation looks for the one that it belongs to.
const REACH: usize = 8;

impl Subject<'_> {
    pub(super) fn region(&self, launch: &Launch) -> Region {
        let (code, summary) = (&self.plan.code, &launch.summary);
        let reads: Vec<_> = launch.reads.iter().map(|&id| self.read(id, launch)).collect();
        let writes: Vec<_> = launch.writes.iter().map(|&id| self.tensor(id)).collect();
        let given = reads.iter().filter(|tensor| tensor.role.is_given());
        let needed = given.chain(writes.iter().filter(|tensor| tensor.role == Role::Output));
        let (sizes, work_items) = (&self.plan.sizes, code.work_items(launch, &self.plan.sizes));
        // The index of a loop is that of its first trip.
        let size = |dim: &Dim| dim.eval(&|name| sizes.known(name).unwrap_or(0));
        let kernel = code.kernels.get(&launch.kernel);
        Region {
            name: code.source.kernels[launch.kernel].name.clone(),
            patterns: summary.patterns.clone(),
            operations: self.statements(&summary.members),
            schedule: summary.schedule.join(", "),
            work_items,
            group_size: launch.group_size(),
            coalescing: kernel.and_then(|kernel| kernel.coalescing(work_items, &size)),
            bytes: total(reads.iter().chain(&writes).map(|tensor| tensor.bytes)),
            unfused_bytes: self.unfused_bytes(&summary.members),
            least_bytes: total(needed.map(|tensor| tensor.bytes)),
            reads,
            writes,
            finds: Vec::new(),
        }
    }

    /// A statement comes where its last operation does.
    fn statements(&self, members: &[ValueId]) -> Vec<Statement> {
        let mut statements: Vec<Statement> = Vec::new();
        for &member in members {
            if matches!(self.flow[member].step, Step::Op(Op::Constant(_) | Op::Size(_))) {
                continue;
            }
            let name = self.owner(member);
            let begun =
                (0..statements.len()).rev().take(REACH).find(|&i| statements[i].name == name);
            let mut functions = begun.map_or(Vec::new(), |i| statements.remove(i).functions);
            functions.push(self.flow[member].function());
            statements.push(Statement { name: name.to_owned(), functions });
        }
        statements
    }

    fn read(&self, id: ValueId, Launch { summary, .. }: &Launch) -> Tensor {
        let loads = summary.traffic.iter().filter(|load| load.0 == id);
        let loaded = total(loads.map(|load| self.plan.sizes.eval(&load.1).max(0) as u64));
        let passes = Some(loaded.div_ceil(self.count(id)));
        let mut tensor = Tensor { passes, bytes: self.bytes_within(id, loaded), ..self.tensor(id) };
        let mut members = summary.members.iter().map(|&member| &self.flow[member]);
        // The user knows the matrix, and not the panels that it has been cut into.
        if tensor.role == Role::Constant
            && let Some(product) = members.find(|value| value.is_packed() && value.args[1] == id)
        {
            let columns = self.plan.sizes.eval(&product.shape[product.shape.len() - 1]);
            tensor.name.insert_str(0, "packed ");
            tensor.shape.remove(tensor.shape.len() - 3);
            tensor.shape.splice(tensor.shape.len() - 1.., [columns as usize]);
        }
        tensor
    }

    fn tensor(&self, id: ValueId) -> Tensor {
        let (value, owner) = (&self.flow[id], self.owner(id));
        let (name, role) = match &value.step {
            _ if let Some(&name) = self.outputs.get(&id) => (name.to_owned(), Role::Output),
            Step::Op(Op::Input(position)) => {
                (self.plan.graph.inputs()[*position].name().to_owned(), Role::Input)
            }
            Step::Op(Op::Array(_)) => (format!("array in {owner}"), Role::Constant),
            Step::Blocks { .. } => {
                (format!("partial {} in {owner}", value.function()), Role::Intermediate)
            }
            _ if self.flow.is_named(id, self.body) => (owner.to_owned(), Role::Intermediate),
            // Whatever computes it, it goes by its function.
            Step::Op(_)
            | Step::Pairs { .. }
            | Step::Running { .. }
            | Step::Product { .. }
            | Step::Scatter { .. }
            | Step::Routine(_) => (format!("{} in {owner}", value.function()), Role::Intermediate),
        };
        let (dtype, shape) = (value.dtype.name(), self.plan.sizes.shape(&value.shape));
        Tensor { id, name, role, dtype, shape, bytes: self.bytes(id), passes: None }
    }
}
