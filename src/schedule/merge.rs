//! Makes one loop of two that always nest directly and walk memory as one.

use kfuse_ir::Dim;

use crate::fuse::Nest;
use crate::index::{Index, Var};

pub(super) fn merge_loops(nest: &mut Nest) {
    while let Some((outer, inner)) = mergeable(nest) {
        let extent = nest.space.volume(&[outer, inner]);
        nest.space.set_range(inner, (Dim::default(), extent));
        nest.substitute(outer, &Index::default());
        nest.loop_lists().for_each(|list| list.retain(|&var| var != outer));
    }
}

fn mergeable(nest: &mut Nest) -> Option<(Var, Var)> {
    let mut lists: Vec<Vec<Var>> = nest.loop_lists().map(|list| list.clone()).collect();
    lists.sort_unstable();
    lists.dedup();
    let mut pairs = lists.iter().flat_map(|list| list.windows(2)).map(|pair| (pair[0], pair[1]));
    pairs.find(|&(outer, inner)| {
        let together = |list: &Vec<Var>| match list.iter().position(|&var| var == outer) {
            Some(place) => list.get(place + 1) == Some(&inner),
            None => !list.contains(&inner),
        };
        let mut indices = nest
            .insts
            .values()
            .filter_map(|inst| inst.op.index())
            .chain(nest.stores.iter().map(|store| &store.offset));
        (nest.scanned & &[outer, inner][..]).is_empty()
            && lists.iter().all(together)
            && indices.all(|index| index.runs_through(outer, inner, nest.space.extent(inner)))
    })
}
