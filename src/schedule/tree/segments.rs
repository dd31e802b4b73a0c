//! In a strip, the loops down the rows run outside the loop over its vectors. What lies between
//! them is a segment, which has a vector loop of its own.

use super::{Item, LoopTree, StoreMode, walk};
use crate::index::Var;
use crate::region::Inst;
use crate::schedule::Operation;

/// What a segment leaves for later ones, once for each vector of the strip.
#[derive(Default)]
pub(crate) struct Carried {
    /// Reductions, scans and arrays.
    pub states: Vec<Inst>,
    pub values: Vec<Inst>,
}

impl Item {
    pub fn encloses_strip(&self) -> bool {
        self.as_loop().is_some_and(|inner| inner.encloses_strip)
    }
}

impl LoopTree {
    /// What a segment of a strip along `var` carries to the items `after` it.
    pub fn carried(&self, var: Var, segment: &[Item], after: &[Item]) -> Carried {
        let (insts, mut fed, mut read) = (&self.schedule.insts, Vec::new(), Vec::new());
        walk(after, &mut |item| match item {
            Item::Compute(id) => {
                fed.push(*id);
                read.extend(&insts[*id].args);
            }
            Item::Feed { into, inst, .. } => {
                fed.push(*into);
                read.push(*inst);
            }
            Item::Store { value, inst, offset, mode } => {
                read.push(*inst);
                if *mode == StoreMode::Conditional {
                    read.extend(self.changes(*value, *inst, offset));
                }
            }
            Item::Begin(_) | Item::End(_) | Item::Prefetch { .. } | Item::Loop(_) => {}
        });
        let mut carried = Carried::default();
        for item in segment {
            match *item {
                Item::Begin(id) => {
                    let is_fetched =
                        matches!(insts[id].op, Operation::Fill { .. }) && read.contains(&id);
                    carried.states.extend((fed.contains(&id) || is_fetched).then_some(id));
                }
                Item::Compute(id) | Item::End(id) => carried
                    .values
                    .extend((self.free[id].contains(var) && read.contains(&id)).then_some(id)),
                Item::Feed { .. } | Item::Store { .. } | Item::Prefetch { .. } | Item::Loop(_) => {}
            }
        }
        carried
    }
}

/// Each segment of a block with its first place. A loop around the strip follows all but the last.
pub(crate) fn segments(items: &[Item]) -> impl Iterator<Item = (usize, &[Item])> {
    items.split(Item::encloses_strip).scan(0, |place, segment| {
        Some((std::mem::replace(place, *place + segment.len() + 1), segment))
    })
}
