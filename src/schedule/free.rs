//! The loop variables that each instance depends on.

use cranelift_entity::SecondaryMap;

use super::{Schedule, Tiling};
use crate::index::VarSet;
use crate::region::Inst;

pub(crate) struct Free {
    sets: SecondaryMap<Inst, VarSet>,
    /// The variables that are no loops.
    settled: VarSet,
}

impl Free {
    pub(super) fn of(schedule: &Schedule) -> Free {
        Free::given(schedule, VarSet::default())
    }

    /// The same where some variables are no loops, and have their values from the start.
    pub(super) fn given(schedule: &Schedule, settled: VarSet) -> Free {
        let mut free = Free { sets: SecondaryMap::new(), settled };
        schedule.insts.keys().for_each(|id| free.note(schedule, id));
        free
    }

    /// Takes in an instance whose operands are known.
    pub(super) fn note(&mut self, schedule: &Schedule, id: Inst) {
        let inst = &schedule.insts[id];
        let mut free = inst.op.index().map(|index| index.vars()).unwrap_or_default();
        use crate::region::Operation::*;
        match &inst.op {
            Check(var) => self.settled = self.settled | *var,
            Scan(_, var) => free = free | *var,
            Extra(Tiling::Tile(tile)) => free = free | tile.rows.vars() | tile.columns.vars(),
            Constant(_) | Index(_) | Load(..) | Map(_) | Choose(_) | Gathered | Search(..)
            | Factors => {}
            Reduce { .. } | Chain { .. } | Fill { .. } | Fetch(_) | Extra(Tiling::Corner(..)) => {}
        }
        for (start, end) in inst.op.loops().iter().filter_map(|var| schedule.loop_bounds.get(var)) {
            free = free | start.vars() | end.vars();
        }
        self.sets[id] = inst.args.iter().fold(free, |free, &arg| free | self.sets[arg])
            - inst.op.loops()
            - self.settled;
    }
}

impl std::ops::Index<Inst> for Free {
    type Output = VarSet;
    fn index(&self, id: Inst) -> &VarSet {
        &self.sets[id]
    }
}
