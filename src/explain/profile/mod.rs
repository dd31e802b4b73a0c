//! Where the work and the time of a call go, by operation and by kernel.

mod count;
mod text;

use std::time::Duration;

use kfuse_ir::Result;
use serde::Serialize;

use super::Subject;
use super::words::milliseconds;
use crate::plan::SizedCode;

/// A plan, and the time of each of its launches.
pub(crate) struct Timed {
    pub plan: SizedCode,
    pub times: Vec<Duration>,
}

/// What [`Program::profile`](crate::Program::profile) counted and measured, the slowest first. It
/// displays as text.
#[derive(Clone, Debug)]
pub struct Profile(Facts);

/// The fields of this and the types below are those of the JSON.
#[derive(Clone, Debug, Serialize)]
struct Facts {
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
    index: usize,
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

impl Profile {
    /// `copy_rate` gives the GB/s of a copy that moves so many bytes.
    pub(crate) fn new(
        device: &str,
        Timed { plan, times }: &Timed,
        unfused: Option<&Timed>,
        mut copy_rate: impl FnMut(u64) -> Result<f64>,
    ) -> Result<Profile> {
        let (explanation, subject) = (plan.facts(), Subject::new(plan));
        let mut kernels = Vec::new();
        for (index, (region, &time)) in explanation.kernels.into_iter().zip(times).enumerate() {
            let members = plan.code.launches[index].summary.members.iter();
            let cost = members.map(|&id| subject.cost(id)).fold(Cost::default(), Cost::plus);
            let gb_per_s = region.bytes as f64 / time.as_nanos() as f64;
            kernels.push(Kernel {
                index,
                name: region.name,
                writes: region.writes.into_iter().map(|tensor| tensor.name).collect(),
                cost: Cost { bytes: region.bytes, time_ms: Some(milliseconds(time)), ..cost },
                gb_per_s,
                bandwidth_share: gb_per_s / copy_rate(region.bytes)?,
            });
        }
        let operations = subject.operations(unfused);
        let work = operations.iter().map(|one| one.cost).fold(Cost::default(), Cost::plus);
        let time_ms = Some(milliseconds(times.iter().sum()));
        let total = Cost { bytes: explanation.bytes, time_ms, ..work };
        let (device, sizes) = (device.to_owned(), explanation.sizes);
        Ok(Profile(Facts { device, sizes, total, kernels, operations }).sorted())
    }

    /// With the profile of the next phase.
    pub(crate) fn followed_by(self, Profile(next): Profile) -> Profile {
        let (Profile(mut all), Facts { sizes, total, mut kernels, mut operations, .. }) =
            (self, next);
        let indices = operations.iter_mut().flat_map(|operation| &mut operation.kernels);
        let indices = indices.chain(kernels.iter_mut().map(|kernel| &mut kernel.index));
        indices.for_each(|index| *index += all.kernels.len());
        all.kernels.extend(kernels);
        all.operations.extend(operations);
        let time_ms = all.total.time_ms.zip(total.time_ms).map(|(a, b)| a + b);
        all.total = Cost { time_ms, ..all.total.plus(total) };
        for (name, value) in sizes.as_object().into_iter().flatten() {
            all.sizes[name] = value.clone();
        }
        Profile(all).sorted()
    }

    fn sorted(mut self) -> Profile {
        let order = |a: &Cost, b: &Cost| {
            let time = |cost: &Cost| cost.time_ms.unwrap_or(0.0);
            time(b).total_cmp(&time(a)).then((b.flops, b.bytes).cmp(&(a.flops, a.bytes)))
        };
        self.0.kernels.sort_by(|a, b| order(&a.cost, &b.cost));
        self.0.operations.sort_by(|a, b| order(&a.cost, &b.cost));
        self
    }

    /// The multiplications, each with its addition, in all matrix products and convolutions.
    pub fn macs(&self) -> u64 {
        self.0.total.macs
    }

    /// The floating-point operations. A math function counts as one.
    pub fn flops(&self) -> u64 {
        self.0.total.flops
    }

    /// The profile as JSON, with every row.
    pub fn to_json(&self) -> String {
        format!("{:#}", serde_json::json!(self.0))
    }
}
