//! Makes one loop of two that always nest directly and walk memory as one.

use kfuse_ir::Dim;

use crate::index::{Index, Var};
use crate::region::Region;
use crate::schedule::Context;

pub(crate) fn merge_loops(region: &mut Region, _: &Context) {
    while let Some((outer, inner)) = mergeable(region) {
        let extent = region.space.volume(&[outer, inner]);
        region.space.set_range(inner, (Dim::default(), extent));
        region.substitute(outer, &Index::default());
        region.loop_lists().for_each(|list| list.retain(|&var| var != outer));
    }
}

fn mergeable(region: &mut Region) -> Option<(Var, Var)> {
    let mut lists: Vec<Vec<Var>> = region.loop_lists().map(|list| list.clone()).collect();
    lists.sort_unstable();
    lists.dedup();
    let mut pairs = lists.iter().flat_map(|list| list.windows(2)).map(|pair| (pair[0], pair[1]));
    pairs.find(|&(outer, inner)| {
        let together = |list: &Vec<Var>| match list.iter().position(|&var| var == outer) {
            Some(place) => list.get(place + 1) == Some(&inner),
            None => !list.contains(&inner),
        };
        let mut indices = region
            .insts
            .values()
            .filter_map(|inst| inst.op.index())
            .chain(region.stores.iter().map(|store| &store.offset));
        (region.scanned & &[outer, inner][..]).is_empty()
            && lists.iter().all(together)
            && indices.all(|index| index.runs_through(outer, inner, region.space.extent(inner)))
    })
}
