//! Counts the bytes of values, and those that other plans would move.

use rustc_hash::FxHashMap;

use super::{Region, Subject, total};
use crate::flow::ValueId;

impl Subject<'_> {
    pub(super) fn bytes(&self, id: ValueId) -> u64 {
        self.bytes_within(id, u64::MAX)
    }

    /// The bytes of at most so many of its elements.
    pub(super) fn bytes_within(&self, id: ValueId, elements: u64) -> u64 {
        self.count(id).min(elements).saturating_mul(self.flow[id].dtype.bytes() as u64)
    }

    /// With a kernel for each of these values. Views are free unless they are outputs.
    pub(super) fn unfused_bytes(&self, members: &[ValueId]) -> u64 {
        let flow = self.flow;
        let is_free = |id: ValueId| flow[id].is_view() || flow[id].is_generated();
        let kernels = members.iter().filter(|&id| self.outputs.contains_key(id) || !is_free(*id));
        total(kernels.flat_map(|&id| {
            let read = flow[id].args.iter().copied().filter(|&arg| !flow[arg].is_generated());
            let mut touched: Vec<_> = read.chain([id]).collect();
            touched.sort_unstable();
            touched.dedup();
            // A gather or a slice reads no more than it writes.
            let most = if flow[id].folded_axes().is_empty() && !flow[id].stands_apart() {
                self.count(id)
            } else {
                u64::MAX
            };
            touched.into_iter().map(move |value| self.bytes_within(value, most))
        }))
    }

    pub(super) fn all_unfused_bytes(&self) -> u64 {
        let launches = self.plan.code.launches.iter();
        let mut members: Vec<_> = launches.flat_map(|l| l.summary.members.clone()).collect();
        members.sort_unstable();
        members.dedup();
        self.unfused_bytes(&members)
    }

    /// The outputs, and the most that any one kernel reads of each input and constant.
    pub(super) fn least_bytes(&self, kernels: &[Region]) -> u64 {
        total(self.outputs.keys().map(|&id| self.bytes(id)).chain([given_bytes(kernels)]))
    }
}

pub(super) fn given_bytes(kernels: &[Region]) -> u64 {
    let mut given = FxHashMap::<ValueId, u64>::default();
    for read in kernels.iter().flat_map(|region| &region.reads).filter(|r| r.role.is_given()) {
        let most = given.entry(read.id).or_default();
        *most = read.bytes.max(*most);
    }
    total(given.into_values())
}
