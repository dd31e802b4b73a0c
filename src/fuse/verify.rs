//! Checks that the regions together compute the flow. It shares no code with the planner.

use rustc_hash::FxHashSet;

use super::Fusion;
use crate::machine::Machine;
use crate::stage::{Verdict, on_all_cores, require};

impl Fusion {
    pub(super) fn verify(&self, machine: &Machine) -> Verdict {
        let (flow, mut in_memory) = (&self.flow, FxHashSet::default());
        for (number, region) in self.regions.iter().enumerate() {
            let loaded = region.loaded();
            let scatter = region.stored().filter(|_| region.scatter.is_some());
            for value in loaded.iter().copied().chain(scatter.map(|value| flow[value].args[0])) {
                require(flow[value].is_given() || in_memory.contains(&value), || {
                    format!("region {number} reads {value} before it is stored")
                })?;
            }
            for value in region.stored() {
                require(!flow[value].is_given() && in_memory.insert(value), || {
                    format!("{value} is stored twice")
                })?;
            }
            require(loaded.len() + region.stored().count() <= machine.arguments, || {
                format!("region {number} takes too many buffers")
            })?;
        }
        let each = |number: usize| {
            self.regions[number]
                .verify(flow)
                .map_err(|fault| format!("in region {number}, {fault}"))
        };
        let verdicts = on_all_cores(self.regions.len(), |mut own| own.try_for_each(each));
        verdicts.into_iter().collect::<Verdict>()?;
        flow.required().try_for_each(|value| {
            require(in_memory.contains(&value), || format!("{value} is never stored"))
        })
    }
}

#[cfg(test)]
mod tests;
