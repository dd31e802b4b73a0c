//! Finds the inner loops that thread groups could run, and what each asks of them.

use kfuse_ir::op::LANES;

use super::access::{columns_in_a_sector, offsets};
use crate::index::{Index, Var, VarSet};
use crate::machine::Machine;
use crate::schedule::{Free, Operation, Schedule, Tiling};

/// With fewer tasks than this, thread groups are worth having even where their reads are strided.
const FEW_TASKS: f64 = 4096.0;
/// A column of this length is worth a thread group, where a work-item each would not fill the device.
const LONG_COLUMN: f64 = 256.0;

/// What the instances ask of one list of inner loops.
#[derive(Default)]
pub(super) struct Demand {
    pub vars: Vec<Var>,
    /// The reductions and the stores that run over them.
    pub passes: usize,
    pub reduces: bool,
    pub ordered: bool,
    pub pairs: bool,
    /// Whether accumulators must stay in registers from one row to the next.
    pub accumulates: bool,
}

impl Demand {
    /// The loop that vectors run along.
    pub fn innermost(&self) -> Var {
        self.vars[self.vars.len() - 1]
    }
}

/// The outermost lists of inner loops, if thread groups can run them and gain by it.
pub(super) fn demands(schedule: &Schedule, machine: &Machine) -> Option<Vec<Demand>> {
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
    let along = |demand: &Demand| {
        let mut strides = offsets(schedule).map(|offset| offset.stride(demand.innermost()));
        strides.any(|stride| stride.is_none_or(|stride| stride.is(1) || stride.is(-1)))
    };
    let is_long_column = |demand: &Demand| {
        schedule.space.typical((&demand.vars).into()) >= LONG_COLUMN
            && columns_in_a_sector(schedule, demand.innermost()).is_some()
    };
    let tasks = schedule.space.typical((&schedule.parallel).into());
    let pays = (demands.iter().any(along) && !has_windows(schedule, &demands))
        || tasks < FEW_TASKS
        || (tasks < machine.busy_work_items() as f64 && demands.iter().any(is_long_column));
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
