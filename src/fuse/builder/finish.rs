//! Finishes a region: operands first, equal instances once, views gone.

use cranelift_entity::PrimaryMap;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Open, Operation, RegionBuilder};
use crate::index::{Index, Var};
use crate::region::{Inst, Instance, Region, renumber};

impl RegionBuilder {
    pub fn finish(self) -> Region {
        let Region {
            space,
            insts: old,
            mut stores,
            mut partials,
            blocking,
            scanned,
            mut members,
            scatter,
            routine,
            results,
            ..
        } = self.region;
        let checks = old.iter().filter_map(|(id, inst)| {
            if let Operation::Check(var) = inst.op { Some((var, id)) } else { None }
        });
        let checks: FxHashMap<Var, Inst> = checks.collect();
        let operands = |id: Inst| -> Vec<Inst> {
            let vars = old[id].op.index().map(Index::vars).unwrap_or_default();
            let checks = vars.iter().filter_map(|var| checks.get(&var));
            old[id].args.iter().chain(checks).copied().collect()
        };
        // The flow's last value was planned first.
        stores.reverse();
        partials.reverse();
        members.reverse();

        let mut insts = PrimaryMap::with_capacity(old.len());
        let mut known = FxHashMap::with_capacity_and_hasher(old.len(), Default::default());
        let roots = stores.iter().map(|store| store.inst);
        let roots = roots.chain(partials.iter().map(|partial| partial.operand));
        let roots = roots.chain(old.keys().filter(|_| routine.is_some()));
        let moved = renumber(roots, operands, |id, args| {
            let Instance { ref op, dtype, value, .. } = old[id];
            if *op == Operation::Extra(Open::Alias) {
                return args[0];
            }
            *known.entry((op, value, SmallVec::<[Inst; 4]>::from(&args[..]))).or_insert_with(|| {
                let op = op.clone().restage().ok().expect("the planner has decided every value");
                insts.push(Instance { op, args, dtype, value })
            })
        });
        let root = |inst: Inst| moved[inst].expect("every root was visited");
        for store in &mut stores {
            store.inst = root(store.inst);
            store.vars = self.order.nesting((&store.vars).into());
        }
        partials.iter_mut().for_each(|partial| partial.operand = root(partial.operand));
        let parallel = self.order.nesting(self.shared);
        Region {
            space,
            insts,
            stores,
            partials,
            blocking,
            parallel,
            scanned,
            members,
            scatter,
            routine,
            results,
        }
    }
}
