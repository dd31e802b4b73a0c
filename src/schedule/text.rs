//! The text form of a schedule: its loops, then its instances and stores as a region has them.

use super::{Role, Schedule};
use crate::flow::Labels;
use crate::index::{Var, VarSet};
use crate::stage::{indented, list};

impl Schedule {
    pub fn text(&self, labels: Labels) -> String {
        let inner = self.insts.values().map(|inst| inst.op.loops());
        let vars: VarSet = self.stores.iter().map(|store| &store.vars[..]).chain(inner).collect();
        let loops = vars.iter().map(|var| {
            let bounds = match self.loop_bounds.get(&var) {
                Some((start, end)) => format!("{start}..{end}"),
                None => format!("0..{}", self.space.extent(var)),
            };
            format!("loop {var} in {bounds}{}", self.remarks(var))
        });
        let insts = self.insts.iter().map(|(id, inst)| format!("{id}: {}", inst.text(labels)));
        let stores = self.stores.iter().map(|store| store.text(labels));
        indented(
            loops
                .chain(insts)
                .chain(stores)
                .chain(self.scatter.iter().map(|scatter| scatter.text())),
        )
    }

    /// What there is to say of a loop, each part after a comma.
    pub(super) fn remarks(&self, var: Var) -> String {
        let parallel = if self.parallel.contains(&var) { ", parallel" } else { "" };
        let role = self.roles.get(&var).map_or(String::new(), |role| match role {
            Role::Tiles => ", tiles".to_owned(),
            Role::Side(length) => format!(", side of {length}"),
            Role::Blocks(reduced) => format!(", blocks of {}", list(reduced)),
            Role::Steps(_) => ", steps".to_owned(),
        });
        format!("{parallel}{role}")
    }
}
