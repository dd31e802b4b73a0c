//! Puts one region inside another that reads its values a row at a time. Each row passes through an array.

use cranelift_entity::{PrimaryMap, SecondaryMap};
use kfuse_ir::Dim;
use rustc_hash::FxHashMap;

use crate::flow::Flow;
use crate::index::{Atom, Index, Space, Var, VarSet};
use crate::region::{Capacity, Inst, Instance, Operation, Region, Store, is_dense};

/// The later region with the earlier one inside it, if the values of that have one shape, and the later
/// one takes each row of them in one point of some parallel loops.
pub(super) fn grafted(flow: &Flow, earlier: &Region, later: &Region) -> Option<Region> {
    let store = earlier.stores.first()?;
    let (length, outer) = flow[store.value].shape.split_last()?;
    let is_plain = earlier.blocking.is_none()
        && later.blocking.is_none()
        && !later.stands_apart()
        && later.insts.values().all(|inst| !matches!(inst.op, Operation::Search(..)))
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
