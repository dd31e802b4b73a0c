//! Shares out a scatter's work along all that keeps work-items apart: its other axes, and copies of
//! its target.

use kfuse_ir::Dim;

use super::blocks::split_into_blocks;
use crate::index::Index;
use crate::region::Region;
use crate::schedule::{Context, Schedule};

pub(crate) fn share_scatter(region: Region, cx: &Context) -> Schedule {
    let (mut schedule, machine) = (split_into_blocks(region, cx), cx.machine);
    let scatter = schedule.scatter.clone().expect("these passes are for a scatter");
    let mut inner =
        schedule.stores[0].vars[schedule.parallel.len() + scatter.along.len()..].to_vec();
    if scatter.parts > 1 {
        let (part, all) =
            (schedule.space.var(scatter.parts), schedule.space.volume(&scatter.along));
        let each = all.ceil_div(scatter.parts as i64);
        let edge = |part: Index| schedule.space.min(part * &each, &all);
        let (start, end) = (edge(part.into()), edge(Index::from(part) + 1));
        schedule.confine(&scatter.along, &start, &end);
        let store = &mut schedule.stores[0];
        let copy = Dim::product(&cx.flow[store.value].shape[1..]);
        store.offset = store.offset.clone() + Index::from(part) * &copy;
        schedule.parallel.push(part);
    }
    while let Some(&var) = inner.first() {
        let tasks = schedule.space.typical((&schedule.parallel).into());
        let wanted = (machine.cores as f64 / tasks).ceil();
        if !machine.dice.choose(wanted > 1.0 || !machine.holds_whole_rows(), 4) {
            break;
        } else if inner.len() > 1 || !machine.holds_whole_rows() {
            schedule.parallel.push(inner.remove(0));
            continue;
        }
        let least = machine.scattered_columns(schedule.insts[schedule.stores[0].inst].dtype);
        let columns = schedule.space.typical(var.into());
        let side = ((columns / wanted) as usize).max(1).next_multiple_of(least);
        let side = machine.dice.pick(side, &[3, 16, side]);
        if (side as f64) < columns {
            let tiles = schedule.tile_loop(var, side);
            schedule.tile_side(var, tiles, side);
            schedule.parallel.push(tiles);
        }
        break;
    }
    schedule.stores[0].vars = [&schedule.parallel[..], &scatter.along, &inner].concat();
    schedule
}
