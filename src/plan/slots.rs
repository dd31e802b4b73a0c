//! Says where each stored value lives. Intermediates that are never live together share memory.

use cranelift_entity::SecondaryMap;
use kfuse_ir::Dim;
use kfuse_ir::op::Op;
use rustc_hash::FxHashMap;

use super::formula::Formula;
use super::{Grid, Launch};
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

#[derive(Default)]
pub(crate) struct Slots {
    places: FxHashMap<ValueId, Place>,
    /// The slot of each launch that has scratch of its own.
    own: FxHashMap<usize, usize>,
    pub arrays: Vec<ValueId>,
    pub scratch: Vec<Slot>,
}

pub(crate) struct Slot {
    /// It must be as large as the largest of these.
    needs: Vec<Need>,
    /// The last launch that uses it.
    pub last: usize,
}

/// So many bytes for each of some work-items, but for no more than `most` of them.
#[derive(PartialEq)]
struct Need {
    bytes: Dim,
    shares: Dim,
    most: usize,
}

impl Need {
    fn typical(&self, bounds: &Bounds) -> f64 {
        bounds.typical(&self.bytes) * bounds.typical(&self.shares).min(self.most as f64)
    }
}

impl Slots {
    /// A launch has up to so many `work_items`.
    pub fn assign(flow: &Flow, launches: &[Launch], bounds: &Bounds, work_items: usize) -> Slots {
        let mut slots = Slots::default();
        slots.places.extend(
            flow.outputs
                .iter()
                .enumerate()
                .filter_map(|(i, value)| Some(((*value)?, Place::Output(i)))),
        );
        let mut last_use = SecondaryMap::<ValueId, usize>::new();
        for (number, launch) in launches.iter().enumerate() {
            launch
                .reads
                .iter()
                .chain(&launch.writes)
                .for_each(|&value| last_use[flow.home(value)] = number);
        }
        let mut free = Vec::new();
        for (number, launch) in launches.iter().enumerate() {
            let used = launch.reads.iter().chain(&launch.writes).copied();
            for value in used.clone() {
                let home = flow.home(value);
                let known = slots.places.get(&home).copied();
                let place = known.unwrap_or_else(|| slots.place_new(home, flow, bounds, &mut free));
                slots.places.extend([(home, place), (value, place)]);
            }
            if let Some(bytes) = launch.scratch.clone() {
                let need = match &launch.grid {
                    Grid::Shares(shares) => {
                        Need { bytes, shares: shares.clone(), most: work_items }
                    }
                    Grid::Groups { count, tasks, .. } => {
                        Need { bytes, shares: count.clone() * *tasks, most: usize::MAX }
                    }
                };
                let slot = slots.take(need, bounds, &mut free);
                slots.own.insert(number, slot);
                slots.scratch[slot].last = number;
                free.push(slot);
            }
            for value in
                used.filter(|&value| last_use[value] == number && flow.home(value) == value)
            {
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
        let need = Need { bytes: flow[value].bytes(), shares: 1.into(), most: 1 };
        Place::Scratch(self.take(need, bounds, free))
    }

    /// A slot that is free, or else a new one.
    fn take(&mut self, need: Need, bounds: &Bounds, free: &mut Vec<usize>) -> usize {
        // A small value in a large slot would keep that memory from being given back.
        let fits = |slot: usize| {
            (0.25..=4.0)
                .contains(&(self.scratch[slot].needs[0].typical(bounds) / need.typical(bounds)))
        };
        let slot = match (0..free.len()).rev().take(CANDIDATES).find(|&i| fits(free[i])) {
            Some(i) => free.remove(i),
            None => {
                self.scratch.push(Slot { needs: Vec::new(), last: 0 });
                self.scratch.len() - 1
            }
        };
        if !self.scratch[slot].needs.contains(&need) {
            self.scratch[slot].needs.push(need);
        }
        slot
    }

    /// The buffers of the launch with this number, in the order of its arguments.
    pub fn of(&self, number: usize, launch: &Launch) -> impl Iterator<Item = Place> + Clone {
        let values = launch.reads.iter().chain(&launch.writes).map(|value| self.places[value]);
        values.chain(launch.scratch.as_ref().map(|_| Place::Scratch(self.own[&number])))
    }
}

impl Slot {
    pub fn size(&self, sizes: &kfuse_ir::bind::Sizes) -> usize {
        let bytes = |Need { bytes, shares, most }: &Need| {
            (sizes.eval(bytes) as usize).saturating_mul((sizes.eval(shares) as usize).min(*most))
        };
        self.needs.iter().map(bytes).max().unwrap_or(0)
    }

    /// The same, for all values of the sizes that vary.
    pub(super) fn formula(&self, sizes: &kfuse_ir::bind::Sizes) -> Formula {
        let bytes = |Need { bytes, shares, most }: &Need| {
            let shares = Formula::of(shares, sizes).apply("min", (*most).into());
            Formula::of(bytes, sizes).apply("*", shares)
        };
        self.needs.iter().map(bytes).reduce(|a, b| a.apply("max", b)).unwrap_or(0.into())
    }
}
