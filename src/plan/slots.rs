//! Says where each stored value lives. Intermediates that are never live together share memory.

use cranelift_entity::SecondaryMap;
use kfuse_ir::Dim;
use kfuse_ir::op::Op;
use rustc_hash::FxHashMap;

use super::Launch;
use crate::flow::{Flow, Step, ValueId};
use crate::index::Bounds;

/// How many of the slots that were freed last are looked at for a fit.
const CANDIDATES: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Place {
    Input(usize),
    Output(usize),
    /// An array literal, by its place in [`Slots::arrays`].
    Array(usize),
    Scratch(usize),
}

pub(crate) struct Slots {
    places: FxHashMap<ValueId, Place>,
    pub arrays: Vec<ValueId>,
    pub scratch: Vec<Slot>,
}

pub(crate) struct Slot {
    /// It must be as large as the largest of these.
    pub bytes: Vec<Dim>,
    /// The last launch that uses it.
    pub last: usize,
}

impl Slots {
    pub fn assign(flow: &Flow, launches: &[Launch], bounds: &Bounds) -> Slots {
        let mut slots =
            Slots { places: FxHashMap::default(), arrays: Vec::new(), scratch: Vec::new() };
        slots.places.extend(
            flow.outputs
                .iter()
                .enumerate()
                .filter_map(|(i, value)| Some(((*value)?, Place::Output(i)))),
        );
        let mut last_use = SecondaryMap::<ValueId, usize>::new();
        for (number, launch) in launches.iter().enumerate() {
            launch.reads.iter().chain(&launch.writes).for_each(|&value| last_use[value] = number);
        }
        let mut free = Vec::new();
        for (number, launch) in launches.iter().enumerate() {
            let used = launch.reads.iter().chain(&launch.writes).copied();
            for value in used.clone() {
                if !slots.places.contains_key(&value) {
                    let place = slots.place_new(value, flow, bounds, &mut free);
                    slots.places.insert(value, place);
                }
            }
            for value in used.filter(|&value| last_use[value] == number) {
                if let Place::Scratch(slot) = slots.places[&value] {
                    slots.scratch[slot].last = number;
                    free.push(slot);
                }
            }
        }
        slots
    }

    fn place_new(
        &mut self,
        value: ValueId,
        flow: &Flow,
        bounds: &Bounds,
        free: &mut Vec<usize>,
    ) -> Place {
        if let Step::Op(Op::Input(position)) = flow[value].step {
            return Place::Input(position);
        } else if flow[value].is_given() {
            self.arrays.push(value);
            return Place::Array(self.arrays.len() - 1);
        }
        // A small value in a large slot would keep that memory from being given back.
        let bytes = flow[value].bytes();
        let fits = |slot: usize| {
            (0.25..=4.0)
                .contains(&(bounds.typical(&self.scratch[slot].bytes[0]) / bounds.typical(&bytes)))
        };
        let slot = match (0..free.len()).rev().take(CANDIDATES).find(|&i| fits(free[i])) {
            Some(i) => free.remove(i),
            None => {
                self.scratch.push(Slot { bytes: Vec::new(), last: 0 });
                self.scratch.len() - 1
            }
        };
        if !self.scratch[slot].bytes.contains(&bytes) {
            self.scratch[slot].bytes.push(bytes);
        }
        Place::Scratch(slot)
    }

    pub fn place(&self, value: ValueId) -> Place {
        self.places[&value]
    }
}

impl Slot {
    pub fn size(&self, sizes: &kfuse_ir::bind::Sizes) -> usize {
        self.bytes.iter().map(|bytes| sizes.eval(bytes) as usize).max().unwrap_or(0)
    }
}
