//! Explains a plan under the user's names: its regions, their traffic, and each cut.

mod cuts;
mod dot;
mod phased;
mod profile;
mod regions;
mod text;
mod traffic;
pub mod words;

use kfuse_ir::graph::Body;
use kfuse_ir::op::Op;
use rustc_hash::FxHashMap;
use serde::Serialize;

pub use profile::Profile;
pub(crate) use profile::Timed;

use crate::flow::{Flow, Step, ValueId};
use crate::plan::{Plan, SizedCode};
use crate::stage::on_all_cores;

/// What a [`Plan`] fuses, and why not more. It displays as text.
///
/// Bytes are counted with each buffer read or written once by each kernel that uses it.
#[derive(Clone, Debug)]
pub struct Explanation(Facts);

/// The fields of this and the types below are those of the JSON.
#[derive(Clone, Debug, Serialize)]
struct Facts {
    sizes: serde_json::Value,
    assumed_sizes: Vec<String>,
    kernels: Vec<Region>,
    cuts: Vec<Cut>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    loops: Vec<HostLoop>,
    bytes: u64,
    unfused_bytes: u64,
    least_bytes: u64,
}

/// A loop whose trips the host makes.
#[derive(Clone, Debug, Serialize)]
struct HostLoop {
    name: String,
    /// How many kernels run before it.
    after: usize,
    trip: Facts,
}

#[derive(Clone, Debug, Serialize)]
struct Region {
    name: String,
    patterns: Vec<&'static str>,
    operations: Vec<Statement>,
    reads: Vec<Tensor>,
    writes: Vec<Tensor>,
    /// The found sizes among those.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    finds: Vec<String>,
    schedule: String,
    work_items: usize,
    group_size: usize,
    /// On a GPU, how much of the sectors that its accesses touch they use.
    coalescing: Option<f64>,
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
    id: ValueId,
    name: String,
    role: Role,
    dtype: &'static str,
    shape: Vec<usize>,
    bytes: u64,
    /// How many times over a kernel loads it, rounded up.
    #[serde(skip_serializing_if = "Option::is_none")]
    passes: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Role {
    Input,
    Constant,
    Intermediate,
    Output,
}

impl Role {
    /// Whether it is in memory before any kernel runs.
    fn is_given(self) -> bool {
        matches!(self, Role::Input | Role::Constant)
    }
}

#[derive(Clone, Debug, Serialize)]
struct Cut {
    #[serde(skip)]
    id: ValueId,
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
        self.0.bytes
    }

    /// The bytes that any plan must move: the inputs that are used and the outputs, once each.
    pub fn least_bytes(&self) -> u64 {
        self.0.least_bytes
    }

    /// The explanation as JSON.
    pub fn to_json(&self) -> String {
        format!("{:#}", serde_json::json!(self.0))
    }
}

impl Plan {
    /// Says what was fused, and for each cut why and at what cost.
    pub fn explain(&self) -> Explanation {
        let facts = match &self.phased {
            None => self.codes[0].facts(),
            Some(phased) => phased::explain(phased, &self.codes),
        };
        let loops = self.loops.iter().map(|own| HostLoop {
            name: own.name.clone(),
            after: self.codes[..=own.phase].iter().map(|code| code.code.launches.len()).sum(),
            trip: own.step.explain().0,
        });
        Explanation(Facts { assumed_sizes: self.assumed.clone(), loops: loops.collect(), ..facts })
    }
}

impl SizedCode {
    fn facts(&self) -> Facts {
        let subject = Subject::new(self);
        let launches = &self.code.launches;
        let parts = on_all_cores(launches.len(), |own| {
            Vec::from_iter(launches[own].iter().map(|launch| subject.region(launch)))
        });
        let kernels = Vec::from_iter(parts.into_iter().flatten());
        Facts {
            sizes: self.sizes.named().map(|(name, value)| (name.to_owned(), value)).collect(),
            assumed_sizes: Vec::new(),
            loops: Vec::new(),
            cuts: cuts::of(&self.code.cuts, &[], &kernels),
            bytes: total(kernels.iter().map(|region| region.bytes)),
            unfused_bytes: subject.all_unfused_bytes(),
            least_bytes: subject.least_bytes(&kernels),
            kernels,
        }
    }
}

/// A plan, with what it takes to speak of its values.
struct Subject<'a> {
    plan: &'a SizedCode,
    flow: &'a Flow,
    body: &'a Body,
    outputs: FxHashMap<ValueId, &'a str>,
}

impl<'a> Subject<'a> {
    fn new(plan: &'a SizedCode) -> Subject<'a> {
        let flow = &plan.code.flow;
        let outputs = flow.outputs.iter().zip(plan.graph.outputs());
        let outputs = outputs.filter_map(|(value, port)| Some(((*value)?, port.name()))).collect();
        Subject { plan, flow, body: Body::of(&plan.graph), outputs }
    }

    /// The user's name for a value, or for what it is a step toward.
    fn owner(&self, id: ValueId) -> &'a str {
        self.flow.name(id, self.body).unwrap_or("a result")
    }

    /// The position of the input that a value is.
    fn input(&self, id: ValueId) -> Option<usize> {
        if let Step::Op(Op::Input(position)) = self.flow[id].step { Some(position) } else { None }
    }

    fn count(&self, id: ValueId) -> u64 {
        self.flow[id]
            .shape
            .iter()
            .map(|dim| self.plan.sizes.eval(dim) as u64)
            .fold(1, u64::saturating_mul)
    }
}

fn total(amounts: impl Iterator<Item = u64>) -> u64 {
    amounts.fold(0, u64::saturating_add)
}
