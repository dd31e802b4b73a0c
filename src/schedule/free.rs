//! The loop variables that each instance depends on.

use cranelift_entity::SecondaryMap;

use super::{Operation, Schedule, Tiling};
use crate::index::{Index, VarSet};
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
        let mut free = inst.op.index().map(Index::vars).unwrap_or_default();
        if let Operation::Check(var) = inst.op {
            self.settled = self.settled | var;
        } else if let Operation::Scan(_, var) = inst.op {
            free = free | var;
        } else if let Operation::Extra(Tiling::Tile(tile)) = &inst.op {
            free = free | tile.rows.vars() | tile.columns.vars();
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
