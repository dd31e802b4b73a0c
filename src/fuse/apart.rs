//! Opens the regions of scatters and routines. Each stores its own values, and no others.

use kfuse_ir::op::Combine;

use super::planner::{Planner, RegionId};
use crate::flow::{Routine, Step, ValueId};

impl Planner<'_> {
    pub(super) fn store_scatter(&mut self, id: ValueId, combine: Combine, axis: usize) -> RegionId {
        let (owner, loops) = self.open(&self.flow[self.flow[id].args[2]].shape);
        self.regions[owner].scatter(self.flow, id, combine, axis, &loops);
        self.note_operands(owner);
        owner
    }

    pub(super) fn store_routine(&mut self, id: ValueId) -> RegionId {
        let id = if self.flow[id].step == Step::Routine(Routine::Result) {
            self.flow[id].args[0]
        } else {
            id
        };
        if let Some(&owner) = self.loops.get(&id) {
            return owner;
        }
        let (owner, _) = self.open(&[]);
        let builder = &mut self.regions[owner];
        if let Some(call) = self.flow.loop_call(id) {
            let further = 1..call.results.len() as u32;
            builder.region.results = further.map(|k| ValueId::from_u32(id.as_u32() + k)).collect();
            self.loops.insert(id, owner);
        }
        self.flow[id].args.iter().for_each(|&arg| builder.await_stored(self.flow, arg));
        builder.region.routine = Some(id);
        builder.region.members.push(id);
        self.note_operands(owner);
        owner
    }
}
