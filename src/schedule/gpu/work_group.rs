//! Plans the work-groups. A thread group takes one task and runs its inner loops together, as
//! cooperative loops. Where that does not suit, each work-item takes a task of its own.

use kfuse_ir::Dim;
use kfuse_ir::op::{BLOCK, LANES};

use super::access::{columns_in_a_sector, offsets, suits_stripes};
use super::cooperate::{cooperate, first_tile, usual_work_group};
use super::demand::{Demand, demands};
use crate::index::{Index, VarSet};
use crate::knobs::Knob;
use crate::machine::Machine;
use crate::schedule::{Context, Distribution, LoopTree, Schedule, WorkGroupPlan};

/// So many tasks fill a large GPU even if each work-item takes several.
const MANY_TASKS: f64 = (1 << 20) as f64;
/// A task of one element and so few instances is over before its work-item has paid for its start.
const LIGHT: usize = 32;

pub(super) fn distribute(schedule: Schedule, cx: &Context) -> LoopTree {
    let is_serial = schedule.scatter.is_some()
        || cx.region.members.iter().any(|&value| cx.flow[value].is_running());
    let plan = demands(&schedule, cx.machine)
        .filter(|_| !is_serial && !cx.region.has_rows_of_products())
        .and_then(|demands| {
            cooperate(&schedule, &demands, lanes(&schedule, &demands, cx), cx.machine)
        })
        .unwrap_or_else(|| work_alone(&schedule, lanes(&schedule, &[], cx), cx.machine));
    LoopTree::build(schedule, Distribution::WorkGroups(plan), cx.machine)
}

/// The elements in a member's vector.
fn lanes(schedule: &Schedule, demands: &[Demand], cx: &Context) -> usize {
    let &Context { flow, machine, region, .. } = cx;
    if let Some(tile) = first_tile(schedule) {
        return tile.registers.lanes;
    }
    let values = region.loaded().into_iter().chain(region.stored());
    let widest = values.map(|value| flow[value].dtype.bytes()).max().unwrap_or(0);
    let length = |demand: &Demand| schedule.space.bounds.most(&schedule.space.volume(&demand.vars));
    let shared: VarSet = demands.iter().map(|demand| &demand.vars).collect();
    let is_nested = schedule.insts.values().any(|inst| !shared.covers(inst.op.loops().into()));
    let is_column = |demand: &Demand| columns_in_a_sector(schedule, demand.innermost()).is_some();
    let usual = match demands {
        // Down a column a vector is several loads, and the inner loops of several elements would spill.
        _ if is_nested && demands.iter().any(is_column) => 1,
        // The totals of blocks are few, and a member should have many loads in flight.
        [totals] if totals.pairs && length(totals) > LANES as i64 => 32 / widest.max(4),
        // A member holds 16 vectors of a row that is summed and used again. Wider ones take so many
        // registers that few rows are in flight.
        [row] if row.ordered && row.passes > 1 && length(row) > BLOCK as i64 / 2 => 2,
        // Fewer members spend less on folding a short row, and on what follows from its total.
        [row] if row.reduces && widest <= 4 && (32..=LANES as i64).contains(&length(row)) => 8,
        // Sixteen bytes to an access.
        _ if widest <= 2 => 8,
        _ => 4,
    };
    match machine.knobs.get(Knob::Lanes) {
        0 => machine.dice.pick(usual, &[2, 4, 8, usual, usual]),
        lanes => lanes,
    }
}

/// A work-item for each task, or for each vector of tasks.
fn work_alone(schedule: &Schedule, lanes: usize, machine: &Machine) -> WorkGroupPlan {
    let vector = schedule.parallel.last().filter(|&&var| {
        let near = |stride: Dim| stride.as_constant().is_some_and(|stride| stride.abs() <= 1);
        let (length, extent) = (schedule.space.typical(var.into()), schedule.space.extent(var));
        let fills = length >= 3.0 * lanes as f64 || Index::from(extent).is_multiple(lanes);
        schedule.is_flat()
            && machine.dice.choose(fills, 3)
            && offsets(schedule).all(|offset| offset.stride(var).is_none_or(near))
    });
    let striped = vector.is_some_and(|&var| suits_stripes(schedule, var, lanes, machine));
    let lanes = if vector.is_some() { lanes } else { 1 };
    let stored = schedule.stores.iter().map(|store| &store.vars[..]);
    let all: VarSet = schedule.insts.values().map(|inst| inst.op.loops()).chain(stored).collect();
    let tasks = schedule.space.typical((&schedule.parallel).into());
    let elements = schedule.space.typical(all) / tasks * lanes as f64;
    let is_light = elements < 4.0 && schedule.insts.len() <= LIGHT && tasks >= MANY_TASKS;
    WorkGroupPlan {
        work_group: usual_work_group(machine),
        thread_group: 1,
        interleaved: false,
        lanes,
        striped,
        repeats: if machine.dice.choose(is_light, 6) { 4 } else { 1 },
        cooperative: Vec::new(),
        scans: false,
        barriers: false,
    }
}
