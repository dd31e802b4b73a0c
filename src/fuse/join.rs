//! Joins the region of a matrix product to the one that works on its whole rows: one that reduces
//! them, or multiplies them by another matrix. The product is then never in memory as a whole.
//!
//! A work-item that holds whole rows takes them a band at a time. Any other computes each element
//! again in every pass, which is worth it only to save much memory.

use cranelift_entity::SecondaryMap;
use kfuse_ir::Dim;
use rustc_hash::FxHashSet;

use super::Fusion;
use super::graft::grafted;
use crate::flow::{Flow, Step, ValueId};
use crate::index::{Var, VarSet};
use crate::machine::{BAND_ROWS, HUGE_SIDE, JAMMED_COLUMNS, Machine};
use crate::region::{Inst, Instance, Operation, Region, Store};

/// A smaller value stays in a near cache between two kernels.
const LARGE_BYTES: f64 = (512 << 10) as f64;
/// With a longer shared axis, storing the product costs little beside computing it.
const SHALLOW: f64 = 256.0;
/// A band of rows up to this long stays in a core's cache.
const CACHED_ROW: f64 = 16384.0;
/// These keep a build short.
const MOST_PRODUCTS: usize = 3;
const MOST_INSTANCES: usize = 400;

impl Fusion {
    pub(super) fn join_through_rows(&mut self, machine: &Machine) {
        let flow = &self.flow;
        if !flow.values.values().any(|value| matches!(value.step, Step::Product { .. })) {
            return;
        }
        let mut readers = SecondaryMap::<ValueId, usize>::new();
        let reads = self.regions.iter().flat_map(Region::loaded);
        reads.chain(flow.required()).for_each(|value| readers[value] += 1);
        let mut writers = SecondaryMap::<ValueId, Option<usize>>::new();
        // Each region, and those that it was joined from.
        let mut regions = Vec::<Option<(Region, Vec<Region>)>>::new();
        for mut region in std::mem::take(&mut self.regions) {
            let (loaded, mut parts) = (region.loaded(), Vec::new());
            for number in loaded.iter().filter_map(|&value| writers[value]) {
                let is_private = |value| readers[value] == 1 && loaded.contains(&value);
                let earlier = regions[number].as_ref().map(|own| &own.0).filter(|earlier| {
                    earlier.stored().all(is_private) && pays(flow, machine, earlier)
                });
                let both = earlier.and_then(|earlier| grafted(flow, earlier, &region));
                if let Some(both) = both.filter(|both| runs_well(flow, machine, both))
                    && let Some((earlier, its_parts)) = regions[number].take()
                {
                    let later = std::mem::replace(&mut region, both);
                    let or_itself =
                        |parts: Vec<_>, whole| if parts.is_empty() { vec![whole] } else { parts };
                    let later = or_itself(parts, later);
                    parts = or_itself(its_parts, earlier);
                    parts.extend(later);
                }
            }
            region.stored().for_each(|value| writers[value] = Some(regions.len()));
            regions.push(Some((region, parts)));
        }
        let mut gone = FxHashSet::default();
        for (region, parts) in regions.into_iter().flatten() {
            if parts.is_empty() || machine.holds_whole_rows() || saves_memory(machine, &region) {
                gone.extend(parts.iter().rev().skip(1).flat_map(Region::stored));
                self.regions.push(region);
            } else {
                self.regions.extend(parts);
            }
        }
        self.cuts.retain(|cut| !gone.contains(&cut.value));
    }
}

/// Whether a joined region stores far less than the rows that pass through it.
fn saves_memory(machine: &Machine, region: &Region) -> bool {
    let stored = |store: &Store| region.space.typical(VarSet::from(&store.vars) - &region.parallel);
    region.stores.iter().all(|store| 4.0 * stored(store) <= row_length(region))
        || machine.dice.roll(1).is_some()
}

fn chains(region: &Region) -> impl Iterator<Item = &Instance> {
    region.insts.values().filter(|inst| matches!(inst.op, Operation::Chain { .. }))
}

/// The typical length of the longest row that passes through an array.
fn row_length(region: &Region) -> f64 {
    let rows = region.insts.values().filter(|inst| matches!(inst.op, Operation::Fill { .. }));
    rows.map(|row| region.space.typical(row.op.loops().into())).fold(0.0, f64::max)
}

/// Whether the region has a product, and its values are better not stored.
fn pays(flow: &Flow, machine: &Machine, region: &Region) -> bool {
    let (space, bounds) = (&region.space, &region.space.bounds);
    let depths = chains(region).map(|chain| space.typical(chain.op.loops().into()));
    let Some(depth) = depths.reduce(|a, b| a + b) else { return false };
    let pays = region.stored().map(|value| &flow[value]).any(|value| {
        let Some((columns, rows)) = value.shape.split_last() else { return false };
        let (bytes, room) = (value.bytes(), machine.allocation_bytes as f64);
        if machine.holds_whole_rows() {
            let bytes = bounds.typical(&bytes);
            return (bytes >= LARGE_BYTES && depth <= SHALLOW) || bytes > room;
        }
        let side = bounds.least(columns).min(bounds.least(&Dim::product(rows)));
        (side > HUGE_SIDE && depth <= SHALLOW) || bounds.least(&bytes) as f64 > room
    });
    pays || machine.dice.roll(4).is_some_and(|roll| roll > 0)
}

fn runs_well(flow: &Flow, machine: &Machine, region: &Region) -> bool {
    chains(region).count() <= MOST_PRODUCTS
        && region.insts.len() <= MOST_INSTANCES
        // Scratch is one more.
        && region.loaded().len() + region.stored().count() < machine.arguments
        && match machine.holds_whole_rows() {
            true => suits_bands(flow, machine, region),
            false => suits_recomputing(flow, machine, region),
        }
}

/// Whether all its products can run in tiles, and all cores have bands of them.
fn suits_bands(flow: &Flow, machine: &Machine, region: &Region) -> bool {
    let (space, mut rows) = (&region.space, VarSet::from(&region.parallel));
    let is_tiled = chains(region).all(|chain| {
        let right = &region.insts[region.insts[chain.args[0]].args[1]];
        let Operation::Load(_, offset) = &right.op else { return false };
        let columns = offset.vars() - &region.parallel - chain.op.loops();
        rows = rows - offset.vars();
        let lies_in_panels = |column: Var| {
            let width =
                machine.panel_width(right.dtype, space.bounds.most(space.extent(column)))?;
            space.panels(offset, column, width).filter(|(_, first)| first.is_multiple(width))
        };
        flow[chain.value].is_packed()
            && right.args.is_empty()
            && columns.iter().count() == 1
            && columns.iter().all(|column| lies_in_panels(column).is_some())
    });
    let least = |var: Var| space.bounds.least(space.extent(var)) as f64;
    let is_ample = rows.iter().any(|row| {
        let others: f64 = (VarSet::from(&region.parallel) - row).iter().map(least).product();
        space.typical(row.into()) >= BAND_ROWS as f64
            && others * (least(row) / BAND_ROWS as f64).floor().max(1.0) >= machine.cores as f64
    });
    // Bands that leave the cache only save memory, and that only if most rows are not in one.
    let is_worth_it = row_length(region) <= CACHED_ROW
        || space.typical((&region.parallel).into()) >= (2 * machine.work_items * BAND_ROWS) as f64;
    is_tiled && ((is_ample && is_worth_it) || machine.dice.roll(1).is_some())
}

/// Whether elements can be computed in any order and only once in each pass. One product of the
/// rows takes them so, if it has few enough columns.
fn suits_recomputing(flow: &Flow, machine: &Machine, region: &Region) -> bool {
    let (space, length) = (&region.space, row_length(region));
    let mut follows_row = SecondaryMap::<Inst, bool>::new();
    let mut is_cheap = true;
    for (id, inst) in region.insts.iter() {
        follows_row[id] = inst.args.iter().any(|&arg| follows_row[arg]);
        if let Operation::Fetch(position) = &inst.op {
            follows_row[id] = true;
            is_cheap &= space.typical(position.vars() - &region.parallel) <= length;
        }
    }
    let later = Vec::from_iter(chains(region).filter(|chain| follows_row[chain.args[0]]));
    let is_narrow = |chain: &&Instance| {
        let columns = flow[chain.value].shape.last().and_then(Dim::as_constant);
        columns.is_some_and(|columns| columns <= JAMMED_COLUMNS)
    };
    region.scanned.is_empty()
        && region.insts.values().all(|inst| !matches!(inst.op, Operation::Check(_)))
        && later.iter().all(is_narrow)
        && ((is_cheap && later.len() <= 1) || machine.dice.roll(1).is_some())
}
