//! Joins the region of a matrix product to the one that works on its whole rows: one that reduces
//! them, or multiplies them by another matrix. Each row then passes through an array, and the
//! product is never in memory as a whole. The schedule takes such rows a band at a time.

use cranelift_entity::{PrimaryMap, SecondaryMap};
use kfuse_ir::Dim;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Fusion;
use crate::flow::{Flow, ValueId};
use crate::index::{Atom, Index, Space, Var, VarSet};
use crate::machine::Machine;
use crate::region::{Capacity, Inst, Instance, Operation, Region, Store, is_dense};

/// A smaller value stays in a near cache between two kernels.
const LARGE_BYTES: f64 = (512 << 10) as f64;
/// The rows that share the right operands must fill a band.
const BAND_ROWS: f64 = 24.0;
/// With a longer shared axis, storing the product costs little beside computing it.
const SHALLOW: f64 = 256.0;
/// These keep a build short.
const MOST_PRODUCTS: usize = 3;
const MOST_INSTANCES: usize = 400;

impl Fusion {
    pub(super) fn join_through_rows(&mut self, machine: &Machine) {
        let flow = &self.flow;
        if !flow.values.values().any(|value| value.is_packed()) {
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
                let both = earlier.and_then(|earlier| joined(flow, earlier, &region));
                if let Some(both) = both.filter(|both| suits_bands(flow, machine, both)) {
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

/// Whether the region has a product, and storing its values is much of its work or would not fit.
fn pays(flow: &Flow, machine: &Machine, region: &Region) -> bool {
    let space = &region.space;
    let depths = chains(region).map(|chain| space.typical(chain.op.loops().into()));
    let Some(depth) = depths.reduce(|a, b| a + b) else { return false };
    let bytes: f64 = region.stored().map(|value| space.bounds.typical(&flow[value].bytes())).sum();
    let pays =
        (bytes >= LARGE_BYTES && depth <= SHALLOW) || bytes > machine.allocation_bytes as f64;
    pays || machine.dice.roll(4).is_some_and(|roll| roll > 0)
}

/// Whether all its products can run in tiles, within the limits of a kernel.
fn suits_bands(flow: &Flow, machine: &Machine, region: &Region) -> bool {
    let mut rows = VarSet::from(&region.parallel);
    let is_tiled = chains(region).all(|chain| {
        let right = &region.insts[region.insts[chain.args[0]].args[1]];
        let Operation::Load(_, offset) = &right.op else { return false };
        let columns = offset.vars() - &region.parallel - chain.op.loops();
        rows = rows - offset.vars();
        flow[chain.value].is_packed() && right.args.is_empty() && columns.iter().count() == 1
    });
    // Bands are all that cores can share, so each must get one even at the least sizes.
    let space = &region.space;
    let least = |var: Var| space.bounds.least(space.extent(var)) as f64;
    let is_ample = rows.iter().any(|row| {
        let others: f64 = (VarSet::from(&region.parallel) - row).iter().map(least).product();
        space.typical(row.into()) >= BAND_ROWS
            && others * (least(row) / BAND_ROWS).floor().max(1.0) >= machine.cores as f64
    });
    is_tiled
        && (is_ample || machine.dice.roll(1).is_some())
        && chains(region).count() <= MOST_PRODUCTS
        && region.insts.len() <= MOST_INSTANCES
        // Scratch is one more.
        && region.loaded().len() + region.stored().count() < machine.arguments
}

/// The later region with the earlier one inside it, if the values of that have one shape, and the later
/// one takes each row of them in one point of some parallel loops.
fn joined(flow: &Flow, earlier: &Region, later: &Region) -> Option<Region> {
    let store = earlier.stores.first()?;
    let (length, outer) = flow[store.value].shape.split_last()?;
    let is_plain = earlier.blocking.is_none()
        && later.blocking.is_none()
        && earlier.stores.iter().all(|other| other.offset == store.offset)
        && earlier.space.count() + later.space.count() <= Space::CROWDED;
    let is_column = |&var: &Var| store.offset.stride(var).is_some_and(|stride| stride.is(1));
    let column = store.vars.iter().copied().find(is_column).filter(|_| is_plain)?;
    let own_rows = VarSet::from(&store.vars) - column;
    let row = row_taken(later, earlier, length)?;
    let rows =
        Vec::from_iter(later.parallel.iter().copied().filter(|&var| row.vars().contains(var)));
    let fits = earlier.space.extent(column) == length
        && VarSet::from(&earlier.parallel).covers(own_rows)
        && is_dense(&later.space, &rows, &row, &Dim::product(outer))
        && later.parallel.len() <= rows.len() + 1;
    if !fits {
        return None;
    }

    let mut both = Region { insts: PrimaryMap::new(), parallel: rows, ..later.clone() };
    let renaming = Renaming::new(&mut both.space, earlier, store, own_rows, &row, length)?;
    for inst in earlier.insts.values() {
        both.insts.push(Instance { op: renaming.operation(&both.space, &inst.op), ..inst.clone() });
    }
    both.scanned =
        earlier.scanned.iter().map(|var| renaming.var(var)).collect::<VarSet>() | later.scanned;
    let (column, capacity) = (renaming.var(column), Capacity::Scratch(length.clone()));
    let op = Operation::Fill {
        vars: vec![column],
        position: column.into(),
        length: capacity,
        combine: None,
    };
    let mut arrays = FxHashMap::default();
    for &Store { value, inst, .. } in &earlier.stores {
        let array = Instance { op: op.clone(), args: vec![inst], dtype: flow[value].dtype, value };
        arrays.insert(value, both.insts.push(array));
    }
    let first = both.insts.len() as u32;
    let moved = |id: Inst| Inst::from_u32(first + id.as_u32());
    for inst in later.insts.values() {
        let mut inst =
            Instance { args: inst.args.iter().map(|&arg| moved(arg)).collect(), ..inst.clone() };
        if let Operation::Load(value, offset) = &inst.op
            && let Some(&array) = arrays.get(value)
        {
            inst.op = Operation::Fetch(offset.clone() - row.clone() * length);
            inst.args.insert(0, array);
        }
        both.insts.push(inst);
    }
    for store in &mut both.stores {
        store.inst = moved(store.inst);
        store.vars.sort_by_key(|var| !both.parallel.contains(var));
    }
    both.members.extend(&earlier.members);
    both.members.sort_unstable();
    both.members.dedup();
    Some(both)
}

/// The number of the row that `later` takes in all its loads of what `earlier` stores.
fn row_taken(later: &Region, earlier: &Region, length: &Dim) -> Option<Index> {
    let loads = later
        .insts
        .values()
        .filter(|inst| earlier.stored().any(|own| inst.op.source() == Some(own)));
    let mut rows = loads.filter_map(|load| Some(later.space.div(load.op.index()?, length)));
    let first = rows.next()?;
    rows.all(|row| row == first).then_some(first)
}

/// What each variable of the earlier region is in the later one's space.
struct Renaming(SecondaryMap<Var, Index>);

impl Renaming {
    /// Its loops over rows become parts of `row`, and the others new loops. `None` if that takes division.
    fn new(
        space: &mut Space,
        earlier: &Region,
        store: &Store,
        rows: VarSet,
        row: &Index,
        length: &Dim,
    ) -> Option<Renaming> {
        let mut names = SecondaryMap::new();
        for var in earlier.space.vars() {
            let extent = earlier.space.extent(var);
            names[var] = if rows.contains(var) {
                let stride = store.offset.stride(var)?.exact_div(length)?;
                let index = space.rem(&space.div(row, &stride), extent);
                index.terms().iter().all(|term| matches!(term.0, Atom::Var(_))).then_some(index)?
            } else {
                space.var(extent).into()
            };
        }
        Some(Renaming(names))
    }

    fn var(&self, var: Var) -> Var {
        self.0[var].as_var().expect("only the loops over rows are no loops now")
    }

    fn operation(&self, space: &Space, op: &Operation) -> Operation {
        let mut op = op.clone();
        op.map_index(|index| space.replace(index, index.vars(), &|var| self.0[var].clone()));
        op.vars_mut().iter_mut().for_each(|var| *var = self.var(*var));
        op
    }
}
