//! The work-group schedule. Each point of the shared loops is a task. A team of neighbouring
//! work-items takes one task and sweeps its inner loops together, so that they read neighbouring
//! addresses. A group holds as many teams as fit.

use kfuse_ir::Dim;
use kfuse_ir::op::{BLOCK, LANES};

use super::free::Free;
use crate::fuse::{Flow, Nest, Operation};
use crate::index::{Index, Var, VarSet};
use crate::knobs::Knob;
use crate::machine::{Group, Machine};

/// With fewer tasks than this, teams are worth having even where their reads are strided.
const FEW_TASKS: f64 = 4096.0;
/// The most steps of a round. They are unrolled, which lets rows stay in registers.
const STEPS: usize = 16;
/// A team that scans takes 64 elements at a time, 4 for each member.
const SCANNING_TEAM: usize = 16;

#[derive(Clone)]
pub(crate) struct Crew {
    pub group: usize,
    pub team: usize,
    /// With no sweeps, the points of the innermost shared loop that make one task.
    pub lanes: usize,
    pub sweeps: Vec<Sweep>,
    /// Whether a sweep scans. Its barriers then need every member in every step.
    pub scans: bool,
    /// Whether members exchange values.
    pub barriers: bool,
}

/// Nested loops that a team runs as one: in rounds of steps, each member a vector at each step.
#[derive(Clone)]
pub(crate) struct Sweep {
    pub vars: Vec<Var>,
    /// For each variable, where it starts and how many values it takes.
    pub axes: Vec<(Index, Dim)>,
    /// The sweep covers `count` row-major points of those axes from `first`.
    pub first: Index,
    pub count: Index,
    pub lanes: usize,
    pub steps: usize,
    /// The elements in a round, and the rounds.
    pub round: usize,
    pub rounds: Dim,
    pub layout: Layout,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Layout {
    /// Each step takes the next elements.
    Plain,
    /// As a sum's order wants: this many members hold the 64 lanes of one block.
    Blocks(usize),
    /// One element for each member in each round, to be folded as pairs.
    Pairs,
}

impl Crew {
    /// The sweep that runs exactly these loops.
    pub fn sweep(&self, vars: &[Var]) -> Option<&Sweep> {
        self.sweeps.iter().find(|sweep| sweep.vars == vars)
    }

    /// The lengths of the grid of tasks.
    pub fn grid(&self, nest: &Nest) -> Vec<Dim> {
        let mut lengths: Vec<Dim> =
            nest.parallel.iter().map(|&var| nest.space.extent(var).clone()).collect();
        if let Some(last) = lengths.last_mut() {
            *last = last.ceil_div(self.lanes as i64);
        }
        lengths
    }

    /// What a point where a loop is cut must be a multiple of, if it may be cut at all.
    pub fn granule(&self, nest: &Nest, var: Var) -> Option<usize> {
        if self.barriers && self.sweeps.iter().all(|sweep| !sweep.vars.contains(&var)) {
            return None;
        }
        let vectors = self
            .sweeps
            .iter()
            .filter(|sweep| sweep.vars.last() == Some(&var))
            .map(|sweep| sweep.lanes);
        vectors.chain([if nest.parallel.last() == Some(&var) { self.lanes } else { 1 }]).max()
    }
}

/// What the instances ask of one list of inner loops.
#[derive(Default)]
struct Demand {
    vars: Vec<Var>,
    reduces: bool,
    ordered: bool,
    pairs: bool,
    /// Whether accumulators must stay in registers from one row to the next.
    accumulates: bool,
}

pub(super) fn organise(nest: &mut Nest, flow: &Flow, machine: &Machine, limit: Group) -> Crew {
    // Sixteen bytes to an access.
    let narrow =
        nest.loaded().into_iter().chain(nest.stored()).all(|value| flow[value].dtype.bytes() <= 2);
    let products = nest.insts.values().any(|inst| matches!(inst.op, Operation::Tile { .. }));
    let lanes = match machine.knobs.get(Knob::Lanes) {
        _ if products => 4,
        0 if machine.dice.choose(narrow, 4) => 8,
        0 => 4,
        lanes => lanes,
    };
    let crew = demands(nest, machine).and_then(|demands| {
        teams(nest, &demands, [lanes, machine.knobs.get(Knob::Vectors)], limit.size)
    });
    if let Some(crew) = crew {
        crew.sweeps
            .iter()
            .flat_map(|sweep| &sweep.vars)
            .for_each(|var| drop(nest.windows.remove(var)));
        return crew;
    }
    let flat = nest.stores.iter().all(|store| store.vars == nest.parallel)
        && nest.insts.values().all(|inst| inst.op.bound().is_empty());
    let vector = nest.parallel.last().is_some_and(|&var| {
        let near = |stride: Dim| stride.as_constant().is_some_and(|stride| stride.abs() <= 1);
        flat && nest.space.typical(var.into()) >= lanes as f64
            && offsets(nest).all(|offset| offset.stride(var).is_none_or(near))
    });
    Crew {
        group: limit.size,
        team: 1,
        lanes: if vector { lanes } else { 1 },
        sweeps: Vec::new(),
        scans: false,
        barriers: false,
    }
}

fn offsets(nest: &Nest) -> impl Iterator<Item = &Index> {
    let loads = nest.insts.values().filter_map(|inst| {
        if let Operation::Load(_, offset) = &inst.op { Some(offset) } else { None }
    });
    loads.chain(nest.stores.iter().map(|store| &store.offset))
}

/// The outermost lists of inner loops, if teams can sweep them and gain by it.
fn demands(nest: &Nest, machine: &Machine) -> Option<Vec<Demand>> {
    let tiled = nest.is_tiled();
    let (free, outer) =
        (Free::of(nest, VarSet::default()), VarSet::from(&nest.parallel) | nest.turns);
    let (mut demands, mut nested) = (Vec::<Demand>::new(), VarSet::default());
    let mut demand = |vars: &[Var], change: &dyn Fn(&mut Demand)| {
        let vars: Vec<Var> = vars.iter().copied().filter(|&var| !outer.contains(var)).collect();
        if !vars.is_empty() && demands.iter().all(|demand| demand.vars != vars) {
            demands.push(Demand { vars: vars.clone(), ..Demand::default() });
        }
        demands.iter_mut().filter(|demand| demand.vars == vars).for_each(change);
    };
    nest.stores.iter().for_each(|store| demand(&store.vars, &|_| {}));
    for (id, inst) in nest.insts.iter() {
        match &inst.op {
            op if !outer.covers(free[id]) => nested = nested | op.bound(),
            Operation::Chain { vars, .. } => nested = nested | vars,
            Operation::Reduce { reducer, pairs, vars, .. } => demand(vars, &|demand| {
                demand.reduces = true;
                demand.pairs |= pairs;
                demand.ordered |= !pairs && reducer.is_ordered(inst.dtype);
            }),
            Operation::Fill { vars, combine, .. } => {
                demand(vars, &|demand| demand.accumulates |= combine.is_some())
            }
            _ => {}
        }
    }
    let sets = demands.iter().map(|demand| VarSet::from(&demand.vars));
    let apart = sets.clone().enumerate().all(|(i, set)| {
        (set & nested).is_empty()
            && (tiled || sets.clone().take(i).all(|other| (set & other).is_empty()))
    });
    let simple = demands.iter().all(|d| {
        !(d.pairs && d.ordered) && (d.vars.len() == 1 || (nest.scanned & &d.vars).is_empty())
    });
    let along = |var: &Var| {
        offsets(nest)
            .any(|offset| offset.stride(*var).is_none_or(|stride| stride.is(1) || stride.is(-1)))
    };
    let pays = demands.iter().any(|demand| demand.vars.last().is_some_and(along))
        || nest.space.typical((&nest.parallel).into()) < FEW_TASKS;
    (!demands.is_empty() && apart && simple && (tiled || machine.dice.choose(pays, 5)))
        .then_some(demands)
}

fn teams(
    nest: &Nest,
    demands: &[Demand],
    [lanes, vectors]: [usize; 2],
    limit: usize,
) -> Option<Crew> {
    let scans = demands.iter().any(|demand| nest.scanned.contains(demand.vars[0]));
    let barriers = scans || nest.is_tiled() || demands.iter().any(|demand| demand.reduces);
    // Barriers need all of a group to take the same turns, so then a group is one team. With one
    // element each, the 64 lanes of a sum make that team as wide as a wavefront.
    let alone = nest.is_tiled() || (barriers && !nest.turns.is_empty());
    let lanes = if scans {
        4
    } else if alone && !nest.is_tiled() {
        1
    } else {
        lanes
    };

    let mut sweeps: Vec<Sweep> =
        demands.iter().map(|demand| outline(nest, demand, lanes)).collect();
    let (mut least, mut wanted) = (1, 1);
    for (sweep, demand) in sweeps.iter().zip(demands) {
        let most = nest.space.bounds.most(&sweep.rounds) as usize;
        let members = |each: usize| most.div_ceil(each).min(limit.max(LANES)).next_power_of_two();
        let block = members(sweep.lanes).min(LANES / sweep.lanes);
        least = least.max(if demand.ordered { block } else { 1 });
        wanted = wanted.max(match demand {
            Demand { ordered: true, .. } => block * members(BLOCK),
            Demand { pairs: true, .. } | Demand { accumulates: true, .. } => members(sweep.lanes),
            _ if nest.is_tiled() => members(sweep.lanes),
            _ => members(vectors * sweep.lanes).max(members(sweep.lanes).min(32)),
        });
    }
    let team = if scans { SCANNING_TEAM } else { wanted.min(limit) };
    if team < least || team > limit {
        return None;
    }
    for (sweep, demand) in sweeps.iter_mut().zip(demands) {
        let (most, block) =
            (nest.space.bounds.most(&sweep.rounds) as usize, team.min(LANES / sweep.lanes));
        let steps = |each: usize| most.div_ceil(each).min(STEPS);
        (sweep.layout, sweep.steps, sweep.round) = if demand.pairs {
            (Layout::Pairs, 1, team)
        } else if demand.ordered || nest.scanned.contains(sweep.vars[0]) {
            (Layout::Blocks(block), steps(LANES), team / block * BLOCK)
        } else {
            (
                Layout::Plain,
                steps(team * sweep.lanes),
                steps(team * sweep.lanes) * team * sweep.lanes,
            )
        };
        sweep.rounds =
            if most <= sweep.round { 1.into() } else { sweep.rounds.ceil_div(sweep.round as i64) };
        if (demand.accumulates && !sweep.rounds.is(1)) || (scans && sweep.lanes != lanes) {
            return None;
        }
    }
    Some(Crew { group: if alone { team } else { limit }, team, lanes: 1, sweeps, scans, barriers })
}

/// A sweep's geometry, with one element to a round until the team is known.
fn outline(nest: &Nest, demand: &Demand, lanes: usize) -> Sweep {
    let axis = |&var: &Var| match nest.sides.get(&var) {
        Some(&side) => (nest.windows[&var].0.clone(), side.into()),
        None => (Index::default(), nest.space.extent(var).clone()),
    };
    let axes: Vec<(Index, Dim)> = demand.vars.iter().map(axis).collect();
    let points = Dim::product(axes.iter().map(|axis| &axis.1));
    let (first, count, most) = match &nest.block {
        Some((block, vars)) if *vars == demand.vars => {
            let first = Index::from(*block) * BLOCK;
            (
                first.clone(),
                nest.space.min(Index::from(&points) - first, BLOCK as i64),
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
    Sweep {
        vars: demand.vars.clone(),
        axes,
        first,
        count,
        lanes,
        steps: 1,
        round: 1,
        rounds: most,
        layout: Layout::Plain,
    }
}
