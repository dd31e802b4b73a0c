//! How the tasks of a schedule, the points of its parallel loops, are divided among work-items.

use kfuse_ir::Dim;

use crate::index::{Index, Var, VarSet};
use crate::schedule::Schedule;

pub(crate) enum Distribution {
    Ranges(Share),
    WorkGroups(WorkGroupPlan),
}

/// Each work-item takes the tasks `first..last`, in row-major order.
pub(crate) struct Share {
    pub first: Var,
    pub last: Var,
    pub points: Dim,
    /// Shares begin at multiples of this.
    pub grain: usize,
}

/// A thread group of work-items, its members, takes one task. A work-group holds as many thread
/// groups as fit.
pub(crate) struct WorkGroupPlan {
    /// The work-items in each. Both are powers of two.
    pub work_group: usize,
    pub thread_group: usize,
    /// Whether neighbouring work-items have neighbouring tasks, and not the same one.
    pub interleaved: bool,
    /// With no cooperative loops, the points of the innermost parallel loop that make one task.
    pub lanes: usize,
    /// Whether those lie as far apart as that loop has tasks, and not side by side.
    pub striped: bool,
    /// With no cooperative loops, how many tasks a work-item takes. They lie a work-group apart.
    pub repeats: usize,
    pub cooperative: Vec<CooperativeLoop>,
    /// Whether one of those scans. Its barriers then need every member in every step.
    pub scans: bool,
    /// Whether members exchange values.
    pub barriers: bool,
}

/// Nested loops that a thread group runs as one: in rounds of steps, each member a vector at each
/// step.
pub(crate) struct CooperativeLoop {
    pub vars: Vec<Var>,
    /// For each variable, where it starts and how many values it takes.
    pub axes: Vec<(Index, Dim)>,
    /// It covers `count` row-major points of those axes from `first`.
    pub first: Index,
    pub count: Index,
    pub lanes: usize,
    /// The distance between a vector's lanes. Above 1 it is *striped*: neighbouring members have
    /// neighbouring elements.
    pub spacing: usize,
    pub steps: usize,
    /// Whether steps that are all in range have code of their own.
    pub peeled: bool,
    /// The elements in a round, and the rounds.
    pub round: usize,
    pub rounds: Dim,
    pub assignment: Assignment,
}

/// Which elements of a round each member takes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Assignment {
    /// Each step takes the next elements.
    Plain,
    /// As a sum's order wants: this many members hold the 64 lanes of one block.
    Blocks(usize),
    /// As `Plain`, in one round. A sum's terms then pass through local memory, to one member for each lane.
    Staged,
    /// One vector for each member in each round, to be folded as pairs.
    Pairs,
}

impl Distribution {
    /// The variables that have their values before any loop begins.
    pub(super) fn given(&self) -> VarSet {
        match self {
            Distribution::Ranges(share) => VarSet::from(share.first) | share.last,
            Distribution::WorkGroups(_) => VarSet::default(),
        }
    }

    /// What a point where a loop is partitioned must be a multiple of, if it may be at all.
    pub(super) fn granule(&self, schedule: &Schedule, var: Var) -> Option<usize> {
        let Distribution::WorkGroups(plan) = self else { return Some(1) };
        if plan.barriers && plan.cooperative.iter().all(|coop| !coop.vars.contains(&var)) {
            return None;
        }
        let ending = plan.cooperative.iter().filter(|coop| coop.vars.last() == Some(&var));
        let own = if schedule.parallel.last() == Some(&var) { plan.lanes } else { 1 };
        if (own > 1 && plan.striped) || ending.clone().any(|coop| coop.spacing > 1) {
            return None;
        }
        ending.map(|coop| coop.lanes).chain([own]).max()
    }
}

impl WorkGroupPlan {
    /// The cooperative loop that runs exactly these loops.
    pub fn running(&self, vars: &[Var]) -> Option<&CooperativeLoop> {
        self.cooperative.iter().find(|coop| coop.vars == vars)
    }

    /// The one whose outermost loop this is.
    pub fn beginning_with(&self, var: Var) -> Option<&CooperativeLoop> {
        self.cooperative.iter().find(|coop| coop.vars[0] == var)
    }

    /// The lengths of the grid of tasks.
    pub fn grid(&self, schedule: &Schedule) -> Vec<Dim> {
        let mut lengths: Vec<Dim> =
            schedule.parallel.iter().map(|&var| schedule.space.extent(var).clone()).collect();
        if let Some(last) = lengths.last_mut() {
            *last = last.ceil_div(self.lanes as i64);
        }
        lengths
    }

    /// The distance between the members of a thread group, in work-items.
    pub fn member_stride(&self) -> usize {
        if self.interleaved { self.work_group / self.thread_group } else { 1 }
    }

    pub fn tasks_per_work_group(&self) -> usize {
        self.work_group / self.thread_group * self.repeats
    }
}
