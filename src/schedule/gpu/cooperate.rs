//! Sizes a thread group, and shares out the elements of its cooperative loops among the members.

use kfuse_ir::Dim;
use kfuse_ir::op::{BLOCK, LANES};

use super::access::{accesses, columns_in_a_sector, is_aligned, suits_stripes};
use super::demand::Demand;
use crate::index::{Index, Var};
use crate::knobs::Knob;
use crate::machine::Machine;
use crate::schedule::{
    Assignment, CooperativeLoop, Operation, Schedule, Tile, Tiling, WorkGroupPlan,
};

/// Peeling unrolls a loop's body, so it is for kernels of up to this many instances.
const PEELED: usize = 64;
/// The most steps of a round. They are unrolled, which lets rows stay in registers.
const STEPS: usize = 16;
/// A thread group that scans takes 64 elements at a time, 4 for each member.
const SCANNING_MEMBERS: usize = 16;

pub(super) fn first_tile(schedule: &Schedule) -> Option<&Tile> {
    schedule.insts.values().find_map(|inst| {
        if let Operation::Extra(Tiling::Tile(tile)) = &inst.op { Some(&**tile) } else { None }
    })
}

/// Smaller work-groups pack a compute unit's registers more tightly, and give them up sooner.
pub(super) fn usual_work_group(machine: &Machine) -> usize {
    machine.work_group.div_ceil(2)
}

/// The plan that meets the demands, if a work-group can.
pub(super) fn cooperate(
    schedule: &Schedule,
    demands: &[Demand],
    lanes: usize,
    machine: &Machine,
) -> Option<WorkGroupPlan> {
    let abreast = tasks_abreast(schedule, demands, machine);
    // Where members are too many to leave room for that, they lie side by side after all.
    let interleaved =
        abreast.and_then(|tasks| plan(schedule, demands, lanes, Some(tasks), machine));
    interleaved.or_else(|| plan(schedule, demands, lanes, None, machine))
}

/// The fewest tasks whose members should take turns in a work-group, if they go down columns.
fn tasks_abreast(schedule: &Schedule, demands: &[Demand], machine: &Machine) -> Option<usize> {
    if schedule.is_tiled() || !schedule.steps().is_empty() {
        return None;
    }
    let columns = |demand: &Demand| columns_in_a_sector(schedule, demand.innermost());
    let wanted = demands.iter().filter_map(columns).max();
    let tasks = schedule.space.typical((&schedule.parallel).into());
    // Half of each sector is better than idle compute units.
    let share = if tasks < (wanted.unwrap_or(1) * machine.cores) as f64 { 2 } else { 1 };
    let most = (machine.work_group / SCANNING_MEMBERS).max(2);
    machine.dice.choose(wanted.is_some(), 5).then(|| (wanted.unwrap_or(4) / share).min(most))
}

fn plan(
    schedule: &Schedule,
    demands: &[Demand],
    lanes: usize,
    abreast: Option<usize>,
    machine: &Machine,
) -> Option<WorkGroupPlan> {
    // Each member holds a part of a product's tile.
    let holders = |tile: &Tile| {
        Some(tile.height / tile.registers.rows * tile.pitch.fixed()? / tile.registers.width())
    };
    let room = machine.work_group / abreast.unwrap_or(1);
    let limit = first_tile(schedule).and_then(holders).unwrap_or(room);
    let scans = demands.iter().any(|demand| schedule.scanned.contains(demand.vars[0]));
    let barriers = scans || schedule.is_tiled() || demands.iter().any(|demand| demand.reduces);
    // Barriers need all of a work-group to take the same steps, so then it is one thread group.
    let in_steps = !schedule.is_tiled() && barriers && !schedule.steps().is_empty();
    let outlined = |demand: &Demand| match (scans, in_steps) {
        (true, _) => outline(schedule, demand, 4),
        (false, true) => outline_for_a_wavefront(schedule, demand, machine),
        (false, false) => outline(schedule, demand, lanes),
    };
    let mut cooperative: Vec<CooperativeLoop> = demands.iter().map(outlined).collect();
    let needs = cooperative.iter().zip(demands);
    let needs = needs.map(|(coop, demand)| members(schedule, coop, demand, limit, machine));
    let [least, wanted] = needs.fold([1, 1], |a, b| [a[0].max(b[0]), a[1].max(b[1])]);
    let thread_group = if scans { SCANNING_MEMBERS } else { wanted.min(limit) };
    if thread_group < least || thread_group > limit {
        return None;
    }
    for (coop, demand) in cooperative.iter_mut().zip(demands) {
        assign(schedule, coop, demand, thread_group);
        if (demand.accumulates && !coop.rounds.is(1)) || (scans && coop.lanes != 4) {
            return None;
        }
        let is_plain = !scans && !schedule.is_tiled();
        let stripes = match coop.assignment {
            Assignment::Plain => thread_group,
            Assignment::Blocks(block) => block,
            Assignment::Staged | Assignment::Pairs => 1,
        };
        if let [var] = coop.vars[..]
            && is_plain
            && coop.lanes > 1
            && machine.dice.choose(abreast.is_none(), 4)
            && suits_stripes(schedule, var, coop.lanes, machine)
        {
            coop.spacing = stripes;
        }
        // Rows are kept only along a whole loop of one round.
        let keeps_none = !coop.rounds.is(1) || coop.first != Index::default();
        coop.peeled = is_plain
            && keeps_none
            && coop.steps > 1
            && machine.dice.choose(schedule.insts.len() <= PEELED, 4);
    }
    let work_group = match in_steps || schedule.is_tiled() {
        true => thread_group,
        false => usual_work_group(machine).max(thread_group * abreast.unwrap_or(1)),
    };
    Some(WorkGroupPlan {
        work_group,
        thread_group,
        interleaved: abreast.is_some() && thread_group > 1,
        lanes: 1,
        striped: false,
        repeats: 1,
        cooperative,
        scans,
        barriers,
    })
}

/// The fewest members that can run an outlined loop, and how many it would like.
fn members(
    schedule: &Schedule,
    coop: &CooperativeLoop,
    demand: &Demand,
    limit: usize,
    machine: &Machine,
) -> [usize; 2] {
    let most = schedule.space.bounds.most(&coop.rounds) as usize;
    let members = |each: usize| most.div_ceil(each).min(limit.max(LANES)).next_power_of_two();
    let block = members(coop.lanes).min(LANES / coop.lanes);
    let vectors = machine.knobs.get(Knob::Vectors);
    match demand {
        _ if coop.assignment == Assignment::Staged => [LANES * members(BLOCK); 2],
        Demand { ordered: true, .. } => [block, block * members(BLOCK)],
        Demand { pairs: true, .. } | Demand { accumulates: true, .. } => [1, members(coop.lanes)],
        _ if schedule.is_tiled() => [1, members(coop.lanes)],
        _ => [1, members(vectors * coop.lanes).max(members(coop.lanes).min(32))],
    }
}

/// Gives an outlined loop its rounds and steps.
fn assign(schedule: &Schedule, coop: &mut CooperativeLoop, demand: &Demand, members: usize) {
    let most = schedule.space.bounds.most(&coop.rounds) as usize;
    let (block, step) = (members.min(LANES / coop.lanes), members * coop.lanes);
    let steps = |each: usize| most.div_ceil(each).min(STEPS);
    let in_order = demand.ordered || schedule.scanned.contains(coop.vars[0]);
    (coop.assignment, coop.steps, coop.round) = if demand.pairs {
        (Assignment::Pairs, 1, step)
    } else if in_order && coop.assignment != Assignment::Staged {
        (Assignment::Blocks(block), steps(LANES), members / block * BLOCK)
    } else {
        (coop.assignment, steps(step), steps(step) * step)
    };
    coop.rounds =
        if most <= coop.round { 1.into() } else { coop.rounds.ceil_div(coop.round as i64) };
}

/// The outline for a thread group that is alone in its work-group. It needs 64 members to fill a
/// wavefront, and to have room for their accumulators. So a sum's lanes are one to a member, and
/// what wider vectors load is staged.
fn outline_for_a_wavefront(
    schedule: &Schedule,
    demand: &Demand,
    machine: &Machine,
) -> CooperativeLoop {
    let most = schedule.space.bounds.most(&schedule.space.volume(&demand.vars)) as usize;
    let members = LANES * most.div_ceil(BLOCK).min(BLOCK).next_power_of_two();
    let held = |lanes: usize| most.div_ceil(members * lanes) * lanes;
    let widest = schedule.insts.values().map(|inst| inst.dtype.bytes()).max().unwrap_or(4).max(4);
    let suits = |&lanes: &usize| {
        let is_one_access = |(offset, bytes): (&Index, usize)| {
            is_aligned(offset, demand.innermost(), lanes) && lanes * bytes <= 16
        };
        let pays = accesses(schedule).all(is_one_access) && 3 * held(lanes) <= 4 * held(1);
        members <= machine.work_group
            && members * held(lanes) * widest <= machine.local_bytes / 2
            && machine.dice.choose(pays, 3)
    };
    let mut coop = outline(schedule, demand, [4, 2].into_iter().find(suits).unwrap_or(1));
    if demand.ordered && coop.lanes > 1 {
        coop.assignment = Assignment::Staged;
    }
    coop
}

/// A cooperative loop, with one element to a round until the thread group is known.
fn outline(schedule: &Schedule, demand: &Demand, lanes: usize) -> CooperativeLoop {
    let axis = |&var: &Var| match schedule.side(var) {
        Some(side) => (schedule.loop_bounds[&var].0.clone(), side.into()),
        None => (Index::default(), schedule.space.extent(var).clone()),
    };
    let axes: Vec<(Index, Dim)> = demand.vars.iter().map(axis).collect();
    let points = Dim::product(axes.iter().map(|axis| &axis.1));
    let (first, count, most) = match schedule.blocks() {
        Some((block, vars)) if vars == demand.vars => {
            let first = Index::from(block) * BLOCK;
            (
                first.clone(),
                schedule.space.min(Index::from(&points) - first, BLOCK as i64),
                BLOCK.into(),
            )
        }
        _ => (Index::default(), (&points).into(), points),
    };
    // A vector must not run from the end of one row into the next.
    let row = &axes[axes.len() - 1].1;
    let fits = |lanes: &usize| axes.len() == 1 || row.exact_div(&(*lanes).into()).is_some();
    let lanes = [lanes, lanes / 2].into_iter().filter(|&lanes| lanes > 0).find(fits).unwrap_or(1);
    CooperativeLoop {
        vars: demand.vars.clone(),
        axes,
        first,
        count,
        lanes,
        spacing: 1,
        steps: 1,
        peeled: false,
        round: 1,
        rounds: most,
        assignment: Assignment::Plain,
    }
}
