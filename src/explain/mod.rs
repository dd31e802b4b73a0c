//! Explains a plan under the user's names: its regions, their traffic, and each cut.

mod dot;
mod profile;
mod text;

use kfuse_ir::graph::Body;
use kfuse_ir::op::Op;
use rustc_hash::FxHashMap;
use serde::Serialize;

pub use profile::Profile;
pub(crate) use profile::Timed;

use crate::fuse::{Reason, Step, ValueId};
use crate::plan::{Launch, Plan};

/// What a [`Plan`] fuses, and why not more. It displays as text.
///
/// Bytes are counted with each buffer read or written once by each kernel that uses it.
#[derive(Clone, Debug, Serialize)]
pub struct Explanation {
    sizes: serde_json::Value,
    assumed_sizes: Vec<String>,
    kernels: Vec<Region>,
    cuts: Vec<CutReport>,
    bytes: u64,
    unfused_bytes: u64,
    least_bytes: u64,
}

#[derive(Clone, Debug, Serialize)]
struct Region {
    name: String,
    patterns: Vec<&'static str>,
    operations: Vec<Statement>,
    reads: Vec<Tensor>,
    writes: Vec<Tensor>,
    schedule: String,
    work_items: usize,
    bytes: u64,
    unfused_bytes: u64,
    /// Without the intermediates that it reads or writes.
    least_bytes: u64,
}

/// The operations of a region that go toward one of the user's names.
#[derive(Clone, Debug, Serialize)]
struct Statement {
    name: String,
    functions: Vec<&'static str>,
}

#[derive(Clone, Debug, Serialize)]
struct Tensor {
    #[serde(skip)]
    value: ValueId,
    name: String,
    role: &'static str,
    dtype: &'static str,
    shape: Vec<usize>,
    bytes: u64,
    /// How many times over a kernel loads it, rounded up.
    #[serde(skip_serializing_if = "Option::is_none")]
    passes: Option<u64>,
}

#[derive(Clone, Debug, Serialize)]
struct CutReport {
    value: String,
    from: usize,
    to: Vec<usize>,
    reason: &'static str,
    detail: String,
    /// The traffic that the cut adds.
    bytes: u64,
}

impl Explanation {
    /// The bytes that the plan moves.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// The bytes that any plan must move: the inputs that are used and the outputs, once each.
    pub fn least_bytes(&self) -> u64 {
        self.least_bytes
    }

    /// The explanation as JSON.
    pub fn to_json(&self) -> String {
        format!("{:#}", serde_json::json!(self))
    }
}

fn total(bytes: impl Iterator<Item = u64>) -> u64 {
    bytes.fold(0, u64::saturating_add)
}

impl Plan {
    /// Says what was fused, and for each cut why and at what cost.
    pub fn explain(&self) -> Explanation {
        let outputs = self.output_names();
        let kernels: Vec<Region> =
            self.code.launches.iter().map(|launch| self.region(launch, &outputs)).collect();

        let (mut writers, mut readers) =
            (FxHashMap::default(), FxHashMap::<ValueId, Vec<_>>::default());
        for (number, region) in kernels.iter().enumerate() {
            writers.extend(region.writes.iter().map(|tensor| (tensor.value, (number, tensor))));
            region
                .reads
                .iter()
                .for_each(|tensor| readers.entry(tensor.value).or_default().push((number, tensor)));
        }
        let cuts = self.code.cuts.iter().filter_map(|cut| {
            let ((from, stored), reads) = (writers.get(&cut.value)?, readers.get(&cut.value)?);
            let (reason, detail) = describe(cut.reason);
            let written = if stored.role == "output" { 0 } else { stored.bytes };
            let bytes = total(reads.iter().map(|read| read.1.bytes).chain([written]));
            Some(CutReport {
                value: stored.name.clone(),
                from: *from,
                to: reads.iter().map(|read| read.0).collect(),
                reason,
                detail,
                bytes,
            })
        });
        // Kernels that share an input have nothing stored between them, and still cost a read each.
        let firsts = kernels
            .iter()
            .enumerate()
            .flat_map(|(number, region)| region.reads.iter().map(move |tensor| (number, tensor)));
        let rereads = firsts.filter(|(_, tensor)| tensor.role == "input").filter_map(|(from, tensor)| {
let later = readers[&tensor.value].split_first().filter(|(first, later)| first.0 == from && !later.is_empty())?.1;
Some(CutReport { value: tensor.name.clone(), from, to: later.iter().map(|read| read.0).collect(), reason: "shared_input",
detail: "these kernels read it again, as they need other loops or an earlier kernel's results".into(), bytes: total(later.iter().map(|read| read.1.bytes)) })
});
        let inputs = readers
            .values()
            .filter(|reads| reads[0].1.role == "input")
            .filter_map(|reads| reads.iter().map(|read| read.1.bytes).max());
        let mut members: Vec<ValueId> =
            self.code.launches.iter().flat_map(|launch| launch.summary.members.clone()).collect();
        members.sort_unstable();
        members.dedup();
        Explanation {
            sizes: self.sizes_json(),
            assumed_sizes: self.assumed.clone(),
            cuts: cuts.chain(rereads).collect(),
            bytes: total(kernels.iter().map(|region| region.bytes)),
            unfused_bytes: self.unfused_bytes(&members, &outputs),
            least_bytes: total(inputs.chain(outputs.keys().map(|&value| self.bytes(value)))),
            kernels,
        }
    }

    fn output_names(&self) -> FxHashMap<ValueId, &str> {
        let outputs = self.code.flow.outputs.iter().zip(self.graph.outputs());
        outputs.filter_map(|(value, port)| Some(((*value)?, port.name()))).collect()
    }

    fn bytes(&self, value: ValueId) -> u64 {
        self.sizes.eval(&self.code.flow[value].bytes()) as u64
    }

    /// With a kernel for each operation. Views are free unless they are outputs.
    fn unfused_bytes(&self, members: &[ValueId], outputs: &FxHashMap<ValueId, &str>) -> u64 {
        let flow = &self.code.flow;
        let kernels = members.iter().filter(|&id| {
            outputs.contains_key(id) || !(flow[*id].is_view() || flow[*id].is_generated())
        });
        total(kernels.flat_map(|&id| {
            let mut touched: Vec<ValueId> = flow[id]
                .args
                .iter()
                .copied()
                .filter(|&arg| !flow[arg].is_generated())
                .chain([id])
                .collect();
            touched.dedup();
            // A gather or a slice reads no more than it writes.
            let most = if flow[id].folded_axes().is_empty() {
                self.sizes.eval(&flow[id].count()) as u64
            } else {
                u64::MAX
            };
            touched.into_iter().map(move |value| {
                self.bytes(value).min(most.saturating_mul(flow[value].dtype.bytes() as u64))
            })
        }))
    }

    fn tensor(&self, id: ValueId, outputs: &FxHashMap<ValueId, &str>) -> Tensor {
        let (flow, body) = (&self.code.flow, Body::of(&self.graph));
        let (value, owner) = (&flow[id], flow.name(id, body).unwrap_or("a result"));
        let (name, role) = match &value.step {
            _ if let Some(name) = outputs.get(&id) => ((*name).to_owned(), "output"),
            Step::Op(Op::Input(position)) => {
                (self.graph.inputs()[*position].name().to_owned(), "input")
            }
            Step::Op(Op::Array(_)) => (format!("array in {owner}"), "input"),
            Step::Blocks { .. } => {
                (format!("partial {} in {owner}", value.function()), "intermediate")
            }
            _ if flow.is_named(id, body) => (owner.to_owned(), "intermediate"),
            _ => (format!("{} in {owner}", value.function()), "intermediate"),
        };
        Tensor {
            value: id,
            name,
            role,
            dtype: value.dtype.name(),
            shape: self.sizes.shape(&value.shape),
            bytes: self.bytes(id),
            passes: None,
        }
    }

    fn region(&self, launch: &Launch, outputs: &FxHashMap<ValueId, &str>) -> Region {
        let (flow, summary) = (&self.code.flow, &launch.summary);
        let mut operations: Vec<Statement> = Vec::new();
        for &member in summary.members.iter().filter(|&&member| {
            !matches!(flow[member].step, Step::Op(Op::Constant(_) | Op::Size(_)))
        }) {
            let name = flow.name(member, Body::of(&self.graph)).unwrap_or("a result");
            // A statement comes where its last operation does.
            let begun = (0..operations.len()).rev().take(8).find(|&i| operations[i].name == name);
            let mut functions = begun.map_or(Vec::new(), |i| operations.remove(i).functions);
            functions.push(flow[member].function());
            operations.push(Statement { name: name.to_owned(), functions });
        }
        let read = |&value: &ValueId| {
            let loaded = total(
                summary
                    .traffic
                    .iter()
                    .filter(|load| load.0 == value)
                    .map(|load| self.sizes.eval(&load.1).max(0) as u64),
            );
            let whole = self.tensor(value, outputs);
            Tensor {
                passes: Some(loaded.div_ceil(self.sizes.eval(&flow[value].count()) as u64)),
                bytes: whole.bytes.min(loaded.saturating_mul(flow[value].dtype.bytes() as u64)),
                ..whole
            }
        };
        let reads: Vec<Tensor> = launch.reads.iter().map(read).collect();
        let writes: Vec<Tensor> =
            launch.writes.iter().map(|&value| self.tensor(value, outputs)).collect();
        let needed = reads
            .iter()
            .filter(|tensor| tensor.role == "input")
            .chain(writes.iter().filter(|tensor| tensor.role == "output"));
        Region {
            name: self.code.kernel_names[launch.kernel].clone(),
            patterns: summary.patterns.clone(),
            operations,
            schedule: summary.schedule.join(", "),
            work_items: self.code.work_items(launch, &self.sizes),
            bytes: total(reads.iter().chain(&writes).map(|tensor| tensor.bytes)),
            unfused_bytes: self.unfused_bytes(&summary.members, outputs),
            least_bytes: total(needed.map(|tensor| tensor.bytes)),
            reads,
            writes,
        }
    }
}

/// The reason's name in JSON, and its words.
fn describe(reason: Reason) -> (&'static str, String) {
    let (name, words) = match reason {
        Reason::Recomputation(times) => {
            let times = if times < 100.0 {
                format!("about {times:.0} times")
            } else {
                "many times".to_owned()
            };
            return (
                "recomputation",
                format!(
                    "fused, each element would be computed {times}, which costs more than storing it"
                ),
            );
        }
        Reason::Parallelism => {
            ("parallelism", "fused, the kernel would have work for too few cores")
        }
        Reason::LoopOrder => {
            ("loop_order", "its reduction needs another order of loops than its user has")
        }
        Reason::Partial => (
            "split_reduction",
            "the reduction is shared among cores, and a later kernel folds their results",
        ),
        Reason::Output => {
            ("output", "it is an output, and this user cannot be in the kernel that writes it")
        }
        Reason::Product => {
            ("product", "a matrix product runs in tiles, in a kernel with only its elementwise end")
        }
        Reason::KernelSize => {
            ("kernel_size", "the kernel is as long as a driver builds in good time")
        }
        Reason::Arguments => ("arguments", "the kernel has as many buffers as the device allows"),
        Reason::PrivateMemory => {
            ("private_memory", "the scan is read out of order, and its row cannot be kept")
        }
        Reason::Indexing => ("indexing", "the index arithmetic would grow too large"),
        Reason::Asked => ("unfused", "fusion is turned off"),
    };
    (name, words.to_owned())
}
