//! The loop variables that each instance depends on.

use cranelift_entity::SecondaryMap;

use crate::fuse::{Inst, Nest, Operation};
use crate::index::{Index, VarSet};

pub(crate) struct Free {
    sets: SecondaryMap<Inst, VarSet>,
    /// The variables that are no loops.
    settled: VarSet,
}

impl Free {
    pub(super) fn of(nest: &Nest, settled: VarSet) -> Free {
        let mut free = Free { sets: SecondaryMap::new(), settled };
        nest.insts.keys().for_each(|id| free.note(nest, id));
        free
    }

    /// Takes in an instance whose operands are known.
    pub(super) fn note(&mut self, nest: &Nest, id: Inst) {
        let inst = &nest.insts[id];
        let mut free = inst.op.index().map(Index::vars).unwrap_or_default();
        match inst.op {
            Operation::Check(var) => self.settled = self.settled | var,
            Operation::Tile { ref tile, .. } => {
                free = free | tile.rows.vars() | tile.columns.vars()
            }
            Operation::Scan(_, var) => free = free | var,
            _ => {}
        }
        for (start, end) in inst.op.bound().iter().filter_map(|var| nest.windows.get(var)) {
            free = free | start.vars() | end.vars();
        }
        self.sets[id] = inst.args.iter().fold(free, |free, &arg| free | self.sets[arg])
            - inst.op.bound()
            - self.settled;
    }
}

impl std::ops::Index<Inst> for Free {
    type Output = VarSet;
    fn index(&self, id: Inst) -> &VarSet {
        &self.sets[id]
    }
}
