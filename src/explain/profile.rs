//! Where the work and the time of a call go, by operation and by kernel.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use kfuse_ir::Result;
use kfuse_ir::graph::{Body, NodeId};
use kfuse_ir::op::{MapOp, Op};
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::text::{printable, size};
use super::total;
use crate::fuse::{Step, ValueId};
use crate::plan::Plan;

/// The rows that each table shows as text.
const SHOWN: usize = 40;

/// A plan, and the time of each of its launches.
pub(crate) struct Timed {
    pub plan: Plan,
    pub times: Vec<Duration>,
}

/// What [`Program::profile`](crate::Program::profile) counted and measured, the slowest first. It
/// displays as text.
#[derive(Clone, Debug, Serialize)]
pub struct Profile {
    device: String,
    sizes: serde_json::Value,
    #[serde(flatten)]
    total: Cost,
    kernels: Vec<Kernel>,
    operations: Vec<Operation>,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
struct Cost {
    macs: u64,
    flops: u64,
    bytes: u64,
    time_ms: Option<f64>,
}

#[derive(Clone, Debug, Serialize)]
struct Kernel {
    /// Its place in the order of launches.
    number: usize,
    name: String,
    writes: Vec<String>,
    #[serde(flatten)]
    cost: Cost,
    gb_per_s: f64,
    /// Its speed over that of a copy that moves about as many bytes.
    bandwidth_share: f64,
}

#[derive(Clone, Debug, Serialize)]
struct Operation {
    name: String,
    function: &'static str,
    shape: Vec<usize>,
    /// The launches that compute it.
    kernels: Vec<usize>,
    #[serde(flatten)]
    cost: Cost,
}

impl std::ops::AddAssign for Cost {
    fn add_assign(&mut self, other: Cost) {
        self.macs = self.macs.saturating_add(other.macs);
        self.flops = self.flops.saturating_add(other.flops);
        self.bytes = self.bytes.saturating_add(other.bytes);
    }
}

fn milliseconds(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}

impl Plan {
    /// The arithmetic and the traffic of a value as a kernel of its own.
    fn cost(&self, id: ValueId, outputs: &FxHashMap<ValueId, &str>) -> Cost {
        let (flow, body) = (&self.code.flow, Body::of(&self.graph));
        let (value, count) = (&flow[id], |id: ValueId| self.sizes.eval(&flow[id].count()) as u64);
        let (macs, steps) = match &value.step {
            Step::Product { axis, .. } => {
                let macs = count(id)
                    .saturating_mul(self.sizes.eval(&flow[value.args[0]].shape[*axis]) as u64);
                (macs, macs.saturating_mul(2))
            }
            Step::Op(Op::Map(_)) if body.nodes[flow.origins[id].0].op == Op::Matmul => {
                (count(id), 2 * count(id))
            }
            Step::Op(Op::Map(MapOp::Cast | MapOp::Bitcast | MapOp::Where)) => (0, 0),
            Step::Op(Op::Map(op)) => (0, count(id) * if *op == MapOp::Fma { 2 } else { 1 }),
            // Partial results are counted with the elements that they come from.
            _ if value.folded_axes().is_empty()
                || flow.origins[value.args[0]].0 == flow.origins[id].0 =>
            {
                (0, 0)
            }
            _ => (0, count(value.args[0])),
        };
        let on_floats = value.args.first().is_some_and(|&arg| flow[arg].dtype.is_float());
        let flops = if on_floats { steps } else { 0 };
        Cost { macs, flops, bytes: self.unfused_bytes(&[id], outputs), time_ms: None }
    }
}

impl Profile {
    /// `copy_rate` gives the GB/s of a copy that moves so many bytes.
    pub(crate) fn new(
        device: &str,
        Timed { plan, times }: &Timed,
        unfused: Option<&Timed>,
        mut copy_rate: impl FnMut(u64) -> Result<f64>,
    ) -> Result<Profile> {
        let (explanation, outputs) = (plan.explain(), plan.output_names());
        let mut kernels = Vec::new();
        for (number, (region, &time)) in explanation.kernels.into_iter().zip(times).enumerate() {
            let mut cost = Cost::default();
            plan.code.launches[number]
                .summary
                .members
                .iter()
                .for_each(|&id| cost += plan.cost(id, &outputs));
            let gb_per_s = region.bytes as f64 / time.as_nanos().max(1) as f64;
            kernels.push(Kernel {
                number,
                name: region.name,
                writes: region.writes.into_iter().map(|tensor| tensor.name).collect(),
                cost: Cost { bytes: region.bytes, time_ms: Some(milliseconds(time)), ..cost },
                gb_per_s,
                bandwidth_share: gb_per_s / copy_rate(region.bytes)?,
            });
        }
        let mut operations = operations(plan, unfused, &outputs);
        let order = |a: &Cost, b: &Cost| {
            let time = |cost: &Cost| cost.time_ms.unwrap_or(0.0);
            time(b).total_cmp(&time(a)).then((b.flops, b.bytes).cmp(&(a.flops, a.bytes)))
        };
        kernels.sort_by(|a, b| order(&a.cost, &b.cost));
        operations.sort_by(|a, b| order(&a.cost, &b.cost));
        let total = Cost {
            macs: total(operations.iter().map(|operation| operation.cost.macs)),
            flops: total(operations.iter().map(|operation| operation.cost.flops)),
            bytes: explanation.bytes,
            time_ms: Some(milliseconds(times.iter().sum())),
        };
        Ok(Profile {
            device: device.to_owned(),
            sizes: explanation.sizes,
            total,
            kernels,
            operations,
        })
    }

    /// The multiplications, each with its addition, in all matrix products.
    pub fn macs(&self) -> u64 {
        self.total.macs
    }

    /// The floating-point operations. A math function counts as one.
    pub fn flops(&self) -> u64 {
        self.total.flops
    }

    /// The profile as JSON, with every row.
    pub fn to_json(&self) -> String {
        format!("{:#}", serde_json::json!(self))
    }
}

/// Each node of the graph that does work or moves bytes.
fn operations(
    plan: &Plan,
    unfused: Option<&Timed>,
    outputs: &FxHashMap<ValueId, &str>,
) -> Vec<Operation> {
    let (flow, body) = (&plan.code.flow, Body::of(&plan.graph));
    let mut launches = BTreeMap::<ValueId, Vec<usize>>::new();
    for (number, launch) in plan.code.launches.iter().enumerate() {
        launch.summary.members.iter().for_each(|&id| launches.entry(id).or_default().push(number));
    }
    let mut nodes = BTreeMap::<NodeId, Operation>::new();
    for (id, numbers) in launches {
        let node = flow.origins[id].0;
        let operation = nodes.entry(node).or_insert_with(|| Operation {
            name: outputs
                .get(&id)
                .copied()
                .or(flow.name(id, body))
                .unwrap_or("a result")
                .to_owned(),
            function: if matches!(body.nodes[node].op, Op::Input(_)) {
                "copy"
            } else {
                body.nodes[node].op.name()
            },
            shape: plan.sizes.shape(&body.nodes[node].shape),
            kernels: Vec::new(),
            cost: Cost::default(),
        });
        operation.cost += plan.cost(id, outputs);
        operation.kernels.extend(numbers);
        operation.kernels.sort_unstable();
        operation.kernels.dedup();
    }
    for Timed { plan: Plan { code, .. }, times } in unfused.into_iter() {
        for (launch, &time) in code.launches.iter().zip(times) {
            if let Some(operation) = nodes.get_mut(&code.flow.origins[launch.writes[0]].0) {
                *operation.cost.time_ms.get_or_insert(0.0) += milliseconds(time);
            }
        }
    }
    nodes.into_values().filter(|operation| operation.cost.bytes > 0).collect()
}

/// A large count as people write it.
fn count(number: u64) -> String {
    match (number.max(1).ilog10() / 3).min(4) {
        0 => number.to_string(),
        power => format!(
            "{:.1} {}",
            number as f64 / 1e3f64.powi(power as i32),
            ["k", "M", "G", "T"][power as usize - 1]
        ),
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = self.time_ms.map_or("-".to_owned(), |time| format!("{time:.3}"));
        write!(
            f,
            "{time:>10}{:>9}{:>9}{:>11}",
            count(self.macs),
            count(self.flops),
            size(self.bytes)
        )
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let columns = format!("{:>10}{:>9}{:>9}{:>11}", "ms", "MACs", "FLOPs", "bytes");
        let rest = |f: &mut fmt::Formatter<'_>, rows: usize| match rows.saturating_sub(SHOWN) {
            0 => Ok(()),
            more => writeln!(f, "{:>10}  and {more} more, which the JSON lists", ""),
        };
        write!(f, "{}", self.device)?;
        for (name, value) in self.sizes.as_object().into_iter().flatten() {
            write!(f, ", {} = {value}", printable(name))?;
        }
        writeln!(f, "\n\n{columns}{:>8}{:>9}  kernel", "GB/s", "of copy")?;
        for Kernel { number, writes, cost, gb_per_s, bandwidth_share, .. } in
            self.kernels.iter().take(SHOWN)
        {
            let (share, writes) = (100.0 * bandwidth_share, writes.join(", "));
            writeln!(f, "{cost}{gb_per_s:8.1}{share:8.0}%  {number}: {}", printable(&writes))?;
        }
        rest(f, self.kernels.len())?;
        writeln!(f, "{}{:17}  total\n\n{columns}  operation, unfused", self.total, "")?;
        for Operation { name, function, shape, cost, .. } in self.operations.iter().take(SHOWN) {
            writeln!(f, "{cost}  {function} {shape:?} in {}", printable(name))?;
        }
        rest(f, self.operations.len())
    }
}
