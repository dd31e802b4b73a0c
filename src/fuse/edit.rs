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
        let roots = self.stores.iter().map(|store| resolve(store.inst));
        let operands = |id: Inst| old[id].args.iter().map(|&arg| resolve(arg)).collect();
        let moved = renumber(roots, operands, |id, args| {
            self.insts.push(Instance { args, ..old[id].clone() })
        });
        for store in &mut self.stores {
            store.inst = moved[resolve(store.inst)].expect("every store was visited");
        }
    }
}

/// Visits what the roots need, operands first. `add` takes an instance and the new numbers of its
/// operands, and gives its own new number.
pub(super) fn renumber(
    roots: impl DoubleEndedIterator<Item = Inst>,
    operands: impl Fn(Inst) -> Vec<Inst>,
    mut add: impl FnMut(Inst, Vec<Inst>) -> Inst,
) -> SecondaryMap<Inst, Option<Inst>> {
    let mut moved = SecondaryMap::<Inst, Option<Inst>>::new();
    let mut stack: Vec<(Inst, bool)> = roots.rev().map(|root| (root, false)).collect();
    while let Some((id, ready)) = stack.pop() {
        if moved[id].is_some() {
            continue;
        } else if ready {
            let args = operands(id).into_iter().filter_map(|arg| moved[arg]).collect();
            moved[id] = Some(add(id, args));
        } else {
            stack.push((id, true));
            stack.extend(operands(id).into_iter().rev().map(|arg| (arg, false)));
        }
    }
    moved
}
