//! Opens the regions of scatters and routines. Each stores its one value, and no other.

use kfuse_ir::op::Combine;

use super::planner::{Planner, RegionId};
use crate::flow::ValueId;

impl Planner<'_> {
    pub(super) fn store_scatter(&mut self, id: ValueId, combine: Combine, axis: usize) -> RegionId {
        let (owner, loops) = self.open(&self.flow[self.flow[id].args[2]].shape);
        self.regions[owner].scatter(self.flow, id, combine, axis, &loops);
        self.note_operands(owner);
        owner
    }

    pub(super) fn store_routine(&mut self, id: ValueId) -> RegionId {
        let (owner, _) = self.open(&[]);
        let builder = &mut self.regions[owner];
        self.flow[id].args.iter().for_each(|&arg| builder.await_stored(self.flow, arg));
        builder.region.routine = Some(id);
        builder.region.members.push(id);
        self.note_operands(owner);
        owner
    }
}
