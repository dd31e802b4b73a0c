//! Copies and replaces the instances of a finished region.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use super::nest::{Inst, Instance, Nest};
use crate::index::{Index, Var};

impl Nest {
    /// Copies instances, which are in order, with other indices in the place of some loops.
    pub fn copy(&mut self, originals: &[Inst], moves: &[(Var, Index)]) -> FxHashMap<Inst, Inst> {
        let mut copies = FxHashMap::default();
        for &id in originals {
            let mut inst = self.insts[id].clone();
            inst.args.iter_mut().for_each(|arg| *arg = copies.get(arg).copied().unwrap_or(*arg));
            for (var, value) in moves {
                inst.op.map_index(|index| self.space.substitute(index, *var, value));
            }
            copies.insert(id, self.insts.push(inst));
        }
        copies
    }

    /// Puts other instances in the place of some, and keeps only what the stores need, in order.
    pub fn replace(&mut self, substitutes: &FxHashMap<Inst, Inst>) {
        let old = std::mem::take(&mut self.insts);
        let resolve = |id: Inst| substitutes.get(&id).copied().unwrap_or(id);
        let mut moved = SecondaryMap::<Inst, Option<Inst>>::new();
        let roots = self.stores.iter().rev().map(|store| (resolve(store.inst), false));
        let mut stack: Vec<(Inst, bool)> = roots.collect();
        while let Some((id, ready)) = stack.pop() {
            let args = old[id].args.iter().map(|&arg| resolve(arg));
            if moved[id].is_some() {
                continue;
            } else if ready {
                let args = args.filter_map(|arg| moved[arg]).collect();
                moved[id] = Some(self.insts.push(Instance { args, ..old[id].clone() }));
            } else {
                stack.push((id, true));
                stack.extend(args.rev().map(|arg| (arg, false)));
            }
        }
        for store in &mut self.stores {
            store.inst = moved[resolve(store.inst)].expect("every store was visited");
        }
    }
}
