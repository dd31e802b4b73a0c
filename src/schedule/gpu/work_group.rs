//! Plans the work-groups. A thread group takes one task and runs its inner loops together, as
//! cooperative loops. Where that does not suit, each work-item takes a task of its own.

use kfuse_ir::Dim;
use kfuse_ir::op::{BLOCK, LANES};

use crate::index::{Index, Var, VarSet};
use crate::knobs::Knob;
use crate::machine::Machine;
use crate::schedule::{
    Assignment, Context, CooperativeLoop, Distribution, Free, LoopTree, Operation, Schedule, Tile,
    Tiling, WorkGroupPlan,
};

/// With fewer tasks than this, thread groups are worth having even where their reads are strided.
const FEW_TASKS: f64 = 4096.0;
/// So many tasks fill a large GPU even if each work-item takes several.
const MANY_TASKS: f64 = (1 << 20) as f64;
/// A task of one element and so few instances is over before its work-item has paid for its start.
const LIGHT: usize = 32;
/// Peeling unrolls a loop's body, so it is for kernels of up to this many instances.
const PEELED: usize = 64;
/// The most steps of a round. They are unrolled, which lets rows stay in registers.
const STEPS: usize = 16;
/// A thread group that scans takes 64 elements at a time, 4 for each member.
const SCANNING_MEMBERS: usize = 16;

/// What the instances ask of one list of inner loops.
#[derive(Default)]
struct Demand {
    vars: Vec<Var>,
    /// The reductions and the stores that run over them.
    passes: usize,
    reduces: bool,
    ordered: bool,
    pairs: bool,
    /// Whether accumulators must stay in registers from one row to the next.
    accumulates: bool,
}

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

fn first_tile(schedule: &Schedule) -> Option<&Tile> {
    schedule.insts.values().find_map(|inst| {
        if let Operation::Extra(Tiling::Tile(tile)) = &inst.op { Some(&**tile) } else { None }
    })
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
    let usual = match demands {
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

/// Smaller work-groups pack a compute unit's registers more tightly, and give them up sooner.
fn usual_work_group(machine: &Machine) -> usize {
    machine.work_group.div_ceil(2)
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
        lanes,
        striped,
        repeats: if machine.dice.choose(is_light, 6) { 4 } else { 1 },
        cooperative: Vec::new(),
        scans: false,
        barriers: false,
    }
}

/// A vector that is not aligned is moved an element at a time, and then neighbouring work-items
/// should have neighbouring elements. But only a loop of plain vectors can be partitioned.
fn suits_stripes(schedule: &Schedule, var: Var, lanes: usize, machine: &Machine) -> bool {
    let is_aligned = |offset: &Index| {
        offset.stride(var).is_some_and(|stride| {
            stride.is(0) || (stride.is(1) && (offset.clone() - var).is_multiple(lanes))
        })
    };
    let is_even = offsets(schedule).all(|offset| offset.stride(var).is_some());
    machine.dice.choose(is_even && !offsets(schedule).all(is_aligned), 4)
}

fn offsets(schedule: &Schedule) -> impl Iterator<Item = &Index> {
    let loads = schedule.insts.values().filter_map(|inst| {
        if let Operation::Load(_, offset) = &inst.op { Some(offset) } else { None }
    });
    loads.chain(schedule.stores.iter().map(|store| &store.offset))
}

/// The outermost lists of inner loops, if thread groups can run them and gain by it.
fn demands(schedule: &Schedule, machine: &Machine) -> Option<Vec<Demand>> {
    let tiled = schedule.is_tiled();
    let (free, outer) = (Free::of(schedule), VarSet::from(&schedule.parallel) | schedule.steps());
    let (mut demands, mut nested) = (Vec::<Demand>::new(), VarSet::default());
    let mut demand = |vars: &[Var], change: &dyn Fn(&mut Demand)| {
        let vars: Vec<Var> = vars.iter().copied().filter(|&var| !outer.contains(var)).collect();
        if !vars.is_empty() && demands.iter().all(|demand| demand.vars != vars) {
            demands.push(Demand { vars: vars.clone(), ..Demand::default() });
        }
        demands.iter_mut().filter(|demand| demand.vars == vars).for_each(change);
    };
    schedule.stores.iter().for_each(|store| demand(&store.vars, &|demand| demand.passes += 1));
    for (id, inst) in schedule.insts.iter() {
        match &inst.op {
            op if !outer.covers(free[id]) => nested = nested | op.loops(),
            Operation::Chain { vars, .. } => nested = nested | vars,
            Operation::Reduce { reducer, pairs, vars, .. } => demand(vars, &|demand| {
                demand.passes += 1;
                demand.reduces = true;
                demand.pairs |= pairs;
                demand.ordered |= !pairs && reducer.is_ordered(inst.dtype);
            }),
            Operation::Fill { vars, combine, .. } => {
                demand(vars, &|demand| demand.accumulates |= combine.is_some())
            }
            // Its only loop is one of steps.
            Operation::Extra(Tiling::Tile(_)) => {}
            Operation::Constant(_)
            | Operation::Index(_)
            | Operation::Load(..)
            | Operation::Map(_)
            | Operation::Choose(_)
            | Operation::Check(_)
            | Operation::Gathered
            | Operation::Search(..)
            | Operation::Factors
            | Operation::Scan(..)
            | Operation::Fetch(_)
            | Operation::Extra(Tiling::Corner(..)) => {}
        }
    }
    let sets = demands.iter().map(|demand| VarSet::from(&demand.vars));
    let apart = sets.clone().enumerate().all(|(i, set)| {
        (set & nested).is_empty()
            && (tiled || sets.clone().take(i).all(|other| (set & other).is_empty()))
    });
    let simple = demands.iter().all(|d| {
        !(d.pairs && d.ordered) && (d.vars.len() == 1 || (schedule.scanned & &d.vars).is_empty())
    });
    let along = |var: &Var| {
        offsets(schedule)
            .any(|offset| offset.stride(*var).is_none_or(|stride| stride.is(1) || stride.is(-1)))
    };
    let pays = (demands.iter().any(|demand| demand.vars.last().is_some_and(along))
        && !has_windows(schedule, &demands))
        || schedule.space.typical((&schedule.parallel).into()) < FEW_TASKS;
    (!demands.is_empty() && apart && simple && (tiled || machine.dice.choose(pays, 5)))
        .then_some(demands)
}

/// Whether the inner loops are short, and neighbouring tasks read neighbouring elements in them.
fn has_windows(schedule: &Schedule, demands: &[Demand]) -> bool {
    let is_short = |demand: &Demand| {
        schedule
            .space
            .volume(&demand.vars)
            .as_constant()
            .is_some_and(|n| (3..=LANES as i64).contains(&n))
    };
    let is_near = |offset: &Index, var: Var| match offset.stride(var) {
        Some(stride) => stride.as_constant().is_some_and(|stride| stride.abs() <= 3),
        None => offset.creeps(var),
    };
    let last = schedule.parallel.last();
    demands.iter().all(is_short)
        && last.is_some_and(|&var| offsets(schedule).all(|offset| is_near(offset, var)))
}

/// The plan that meets the demands, if a work-group can.
fn cooperate(
    schedule: &Schedule,
    demands: &[Demand],
    lanes: usize,
    machine: &Machine,
) -> Option<WorkGroupPlan> {
    // Each member holds a part of a product's tile.
    let holders = |tile: &Tile| {
        Some(tile.height / tile.registers.rows * tile.pitch.fixed()? / tile.registers.width())
    };
    let limit = first_tile(schedule).and_then(holders).unwrap_or(machine.work_group);
    let vectors = machine.knobs.get(Knob::Vectors);
    let scans = demands.iter().any(|demand| schedule.scanned.contains(demand.vars[0]));
    let barriers = scans || schedule.is_tiled() || demands.iter().any(|demand| demand.reduces);
    // Barriers need all of a work-group to take the same steps, so then it is one thread group. With
    // one element each, the 64 lanes of a sum make that as wide as a wavefront.
    let alone = schedule.is_tiled() || (barriers && !schedule.steps().is_empty());
    let lanes = if scans {
        4
    } else if alone && !schedule.is_tiled() {
        1
    } else {
        lanes
    };

    let mut cooperative: Vec<CooperativeLoop> =
        demands.iter().map(|demand| outline(schedule, demand, lanes)).collect();
    let (mut least, mut wanted) = (1, 1);
    for (coop, demand) in cooperative.iter().zip(demands) {
        let most = schedule.space.bounds.most(&coop.rounds) as usize;
        let members = |each: usize| most.div_ceil(each).min(limit.max(LANES)).next_power_of_two();
        let block = members(coop.lanes).min(LANES / coop.lanes);
        least = least.max(if demand.ordered { block } else { 1 });
        wanted = wanted.max(match demand {
            Demand { ordered: true, .. } => block * members(BLOCK),
            Demand { pairs: true, .. } | Demand { accumulates: true, .. } => members(coop.lanes),
            _ if schedule.is_tiled() => members(coop.lanes),
            _ => members(vectors * coop.lanes).max(members(coop.lanes).min(32)),
        });
    }
    let thread_group = if scans { SCANNING_MEMBERS } else { wanted.min(limit) };
    if thread_group < least || thread_group > limit {
        return None;
    }
    for (coop, demand) in cooperative.iter_mut().zip(demands) {
        let (most, block) = (
            schedule.space.bounds.most(&coop.rounds) as usize,
            thread_group.min(LANES / coop.lanes),
        );
        let steps = |each: usize| most.div_ceil(each).min(STEPS);
        (coop.assignment, coop.steps, coop.round) = if demand.pairs {
            (Assignment::Pairs, 1, thread_group)
        } else if demand.ordered || schedule.scanned.contains(coop.vars[0]) {
            (Assignment::Blocks(block), steps(LANES), thread_group / block * BLOCK)
        } else {
            (
                Assignment::Plain,
                steps(thread_group * coop.lanes),
                steps(thread_group * coop.lanes) * thread_group * coop.lanes,
            )
        };
        coop.rounds =
            if most <= coop.round { 1.into() } else { coop.rounds.ceil_div(coop.round as i64) };
        if (demand.accumulates && !coop.rounds.is(1)) || (scans && coop.lanes != lanes) {
            return None;
        }
        let is_plain = !scans && !schedule.is_tiled();
        if let [var] = coop.vars[..]
            && is_plain
            && coop.lanes > 1
            && suits_stripes(schedule, var, coop.lanes, machine)
        {
            coop.spacing = if demand.ordered { block } else { thread_group };
        }
        // Rows are kept only along a whole loop of one round.
        let keeps_none = !coop.rounds.is(1) || coop.first != Index::default();
        coop.peeled = is_plain
            && keeps_none
            && coop.steps > 1
            && machine.dice.choose(schedule.insts.len() <= PEELED, 4);
    }
    let work_group = if alone { thread_group } else { usual_work_group(machine).max(thread_group) };
    Some(WorkGroupPlan {
        work_group,
        thread_group,
        lanes: 1,
        striped: false,
        repeats: 1,
        cooperative,
        scans,
        barriers,
    })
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
    let lanes = [lanes, lanes / 2, 1]
        .into_iter()
        .filter(|&lanes| lanes > 0 && !demand.pairs)
        .find(fits)
        .unwrap_or(1);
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
