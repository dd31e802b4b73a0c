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
use crate::machine::{BAND_ROWS, JAMMED_COLUMNS, Machine};
use crate::region::{Inst, Instance, Operation, Region};

/// A smaller value stays in a near cache between two kernels.
const LARGE_BYTES: f64 = (512 << 10) as f64;
/// With a longer shared axis, storing the product costs little beside computing it.
const SHALLOW: f64 = 256.0;
/// A matrix with more rows and more columns than this is worth computing again.
const HUGE_SIDE: i64 = 8192;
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
        let (mut regions, mut gone) = (Vec::<Option<Region>>::new(), FxHashSet::default());
        for mut region in std::mem::take(&mut self.regions) {
            let loaded = region.loaded();
            for number in loaded.iter().filter_map(|&value| writers[value]) {
                let is_private = |value| readers[value] == 1 && loaded.contains(&value);
                let earlier = regions[number].as_ref().filter(|earlier| {
                    earlier.stored().all(is_private) && pays(flow, machine, earlier)
                });
                let both = earlier.and_then(|earlier| grafted(flow, earlier, &region));
                if let Some(both) = both.filter(|both| runs_well(flow, machine, both)) {
                    gone.extend(regions[number].take().iter().flat_map(Region::stored));
                    region = both;
                }
            }
            region.stored().for_each(|value| writers[value] = Some(regions.len()));
            regions.push(Some(region));
        }
        self.regions = regions.into_iter().flatten().collect();
        self.cuts.retain(|cut| !gone.contains(&cut.value));
    }
}

fn chains(region: &Region) -> impl Iterator<Item = &Instance> {
    region.insts.values().filter(|inst| matches!(inst.op, Operation::Chain { .. }))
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
        bounds.least(columns).min(bounds.least(&Dim::product(rows))) > HUGE_SIDE
            || bounds.least(&bytes) as f64 > room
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
            false => suits_recomputing(flow, region),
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
        flow[chain.value].is_packed() && right.args.is_empty() && columns.iter().count() == 1
    });
    let least = |var: Var| space.bounds.least(space.extent(var)) as f64;
    let is_ample = rows.iter().any(|row| {
        let others: f64 = (VarSet::from(&region.parallel) - row).iter().map(least).product();
        space.typical(row.into()) >= BAND_ROWS as f64
            && others * (least(row) / BAND_ROWS as f64).floor().max(1.0) >= machine.cores as f64
    });
    is_tiled && (is_ample || machine.dice.roll(1).is_some())
}

/// Whether elements can be computed in any order, and a product of the rows has few enough columns
/// to take each element only once.
fn suits_recomputing(flow: &Flow, region: &Region) -> bool {
    let mut follows_row = SecondaryMap::<Inst, bool>::new();
    for (id, inst) in region.insts.iter() {
        follows_row[id] =
            matches!(inst.op, Operation::Fetch(_)) || inst.args.iter().any(|&arg| follows_row[arg]);
    }
    let suits = |chain: &Instance| {
        let columns = flow[chain.value].shape.last().and_then(Dim::as_constant);
        !follows_row[chain.args[0]] || columns.is_some_and(|columns| columns <= JAMMED_COLUMNS)
    };
    region.scanned.is_empty()
        && region.insts.values().all(|inst| !matches!(inst.op, Operation::Check(_)))
        && chains(region).all(suits)
}
