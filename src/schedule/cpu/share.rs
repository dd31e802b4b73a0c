//! Shares the outer loops among work-items, each taking one contiguous range of their points.

use crate::schedule::tree::Share;
use crate::schedule::{Context, Distribution, LoopTree, Schedule};

pub(super) fn distribute(mut schedule: Schedule, cx: &Context) -> LoopTree {
    // Loops that are left whole have plain bounds, so share no more than balance needs.
    let (space, parallel) = (&schedule.space, &schedule.parallel);
    let enough = |count: &usize| {
        space.bounds.least(&space.volume(&parallel[..*count])) >= 8 * cx.machine.work_items as i64
    };
    if let Some(count) = (1..parallel.len()).find(enough).filter(|_| schedule.blocks().is_none()) {
        schedule.parallel.truncate(count);
    }
    let (vars, points) = (schedule.parallel.clone(), schedule.space.volume(&schedule.parallel));
    let [first, last] = [(); 2].map(|()| schedule.space.var(&points + 1));
    schedule.confine(&vars, &first.into(), &last.into());
    let share = Share { first, last, points, grain: 1 };
    LoopTree::build(schedule, Distribution::Ranges(share), cx.machine)
}
