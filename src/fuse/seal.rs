//! Turns a finished draft into a nest: operands first, equal instances once, views gone.

use cranelift_entity::PrimaryMap;
use rustc_hash::FxHashMap;

use super::draft::Draft;
use super::edit::renumber;
use super::nest::{Inst, Instance, Nest, Operation};
use crate::index::Var;

impl Draft {
    pub fn seal(&mut self) -> Nest {
        let old = std::mem::take(&mut self.nest.insts);
        let mut nest = self.nest.clone();
        let checks: FxHashMap<Var, Inst> =
            old.iter()
                .filter_map(|(id, inst)| {
                    if let Operation::Check(var) = inst.op { Some((var, id)) } else { None }
                })
                .collect();
        let operands = |id: Inst| -> Vec<Inst> {
            let inst = &old[id];
            let vars = inst.op.index().map(|index| index.vars()).unwrap_or_default();
            inst.args
                .iter()
                .copied()
                .chain(vars.iter().filter_map(|var| checks.get(&var).copied()))
                .collect()
        };
        // The flow's last value was planned first.
        nest.stores.reverse();
        nest.partials.reverse();
        nest.members.reverse();

        let (mut insts, mut known) = (PrimaryMap::new(), FxHashMap::default());

        let roots = nest
            .stores
            .iter()
            .map(|store| store.inst)
            .chain(nest.partials.iter().map(|partial| partial.operand));
        let moved = renumber(roots, operands, |id, args| match (&old[id].op, &args[..]) {
            (Operation::First, &[only]) => only,
            _ => *known
                .entry(Instance { args, ..old[id].clone() })
                .or_insert_with_key(|inst| insts.push(inst.clone())),
        });
        let root = |inst: Inst| moved[inst].expect("every root was visited");
        for store in &mut nest.stores {
            store.inst = root(store.inst);
            store.vars = self.order.nesting((&store.vars).into());
        }
        nest.partials.iter_mut().for_each(|partial| partial.operand = root(partial.operand));
        nest.parallel = self.order.nesting(self.shared);
        Nest { insts, ..nest }
    }
}
