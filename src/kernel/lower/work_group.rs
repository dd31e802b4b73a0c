//! Lowers the loops of a work-group plan: a task's position, and the cooperative loops.

use std::collections::BTreeSet;

use kfuse_ir::op::{BLOCK, LANES};
use kfuse_ir::{Dim, MAX_ELEMENTS};

use super::{Lowering, Vector};
use crate::index::{Index, Space};
use crate::kernel::{Algorithm, Counters, Memory, Statement};
use crate::region::Inst;
use crate::schedule::{Assignment, CooperativeLoop, Item, Loop, Operation, WorkGroupPlan, walk};

pub(super) fn counters(space: &mut Space, plan: &WorkGroupPlan) -> Counters {
    let member = space.var(plan.thread_group);
    let [task, round, step, at] = [(); 4].map(|()| space.var(2 * MAX_ELEMENTS));
    Counters { task, member, round, step, at }
}

/// Wraps the statements in a condition, unless there is none.
fn when(conditions: Vec<(Index, Index)>, body: Vec<Statement>) -> Vec<Statement> {
    if conditions.is_empty() { body } else { vec![Statement::When(conditions, body)] }
}

/// `whole` if something that reaches up to `end` lies within `count`, and else `rest`.
fn either(end: Index, count: Index, whole: Vec<Statement>, rest: Vec<Statement>) -> Vec<Statement> {
    let (fits, passes) = ((end.clone() - 1, count.clone()), (count, end));
    vec![Statement::When(vec![fits], whole), Statement::When(vec![passes], rest)]
}

fn scope(body: Vec<Statement>) -> Statement {
    Statement::When(Vec::new(), body)
}

impl<'a> Lowering<'a> {
    fn plan(&self) -> (&'a WorkGroupPlan, Counters) {
        self.tree.work_groups().zip(self.counters).expect("a work-group kernel")
    }

    fn tasks(&self) -> Index {
        Dim::product(&self.plan().0.grid(&self.tree.schedule)).into()
    }

    /// Whether some thread groups have no task, and must still meet the barriers.
    fn has_spare_groups(&self) -> bool {
        let (plan, _) = self.plan();
        plan.barriers && !self.tasks().is_multiple(plan.tasks_per_work_group())
    }

    /// The distance between the lanes of the present vector, in points of its loop.
    pub(super) fn spacing(&self) -> Dim {
        match (self.scope.cooperative, self.tree.work_groups()) {
            (Some(coop), _) => coop.spacing.into(),
            (None, Some(plan)) if plan.striped => {
                plan.grid(&self.tree.schedule).pop().expect("it has a vector")
            }
            (None, _) => 1.into(),
        }
    }

    /// All that one work-item does.
    pub(super) fn work_item(&mut self) -> Vec<Statement> {
        let ((plan, Counters { task, step, .. }), tasks) = (self.plan(), self.tasks());
        let task = Index::from(task);
        if plan.repeats == 1 {
            // A spare thread group repeats the last task, and stores nothing.
            let clamped = if self.has_spare_groups() {
                self.space.min(task.clone(), tasks.clone() - 1)
            } else {
                task.clone()
            };
            let tests = !plan.barriers && !tasks.is_multiple(plan.tasks_per_work_group());
            return when(Vec::from_iter(tests.then_some((task, tasks))), self.task(clamped));
        }
        let size = Dim::from(plan.work_group);
        let first = self.space.div(&task, &size) * plan.tasks_per_work_group();
        let own =
            first.clone() + self.space.rem(&task, &size) + Index::from(step) * plan.work_group;
        let each = |unrolled, body| {
            let end = (plan.repeats as i64).into();
            vec![Statement::Loop { var: step, start: 0.into(), end, unrolled, body }]
        };
        let whole = each(true, self.task(own.clone()));
        if tasks.is_multiple(plan.tasks_per_work_group()) {
            return whole;
        }
        let rest = each(false, when(vec![(own.clone(), tasks.clone())], self.task(own)));
        either(first + plan.tasks_per_work_group() as i64, tasks, whole, rest)
    }

    fn task(&mut self, number: Index) -> Vec<Statement> {
        let (plan, schedule) = (self.plan().0, &self.tree.schedule);
        let mut at = self.space.unravel(number, &plan.grid(schedule));
        if let Some(last) = at.last_mut().filter(|_| !plan.striped) {
            *last = last.clone() * plan.lanes;
        }
        let mut body: Vec<Statement> = schedule
            .parallel
            .iter()
            .zip(at)
            .map(|(&var, index)| Statement::Define(var, index))
            .collect();
        body.extend(self.block(&self.tree.body));
        body
    }

    /// A store that only one member of a thread group with a task makes, unless each has its own part.
    pub(super) fn guarded(&self, store: Statement) -> Vec<Statement> {
        let Some(counters) = self.counters else { return vec![store] };
        let one_member = (self.plan().0.thread_group > 1 && self.scope.cooperative.is_none())
            .then(|| (counters.member.into(), 1.into()));
        let has_task = self.has_spare_groups().then(|| (counters.task.into(), self.tasks()));
        when(has_task.into_iter().chain(one_member).collect(), vec![store])
    }

    /// The cooperative loop whose elements a reduction, scan or array takes in.
    pub(super) fn cooperative_loop_of(&self, id: Inst) -> Option<&'a CooperativeLoop> {
        let (plan, schedule) = (self.tree.work_groups()?, &self.tree.schedule);
        if let Operation::Scan(_, var) = schedule.insts[id].op {
            return plan.running(&[var]);
        }
        let (loops, steps) = (schedule.insts[id].op.loops().iter().copied(), schedule.steps());
        plan.running(&loops.filter(|&var| !steps.contains(var)).collect::<Vec<_>>())
    }

    /// The statements for the parts of one loop, if work-items divide it among them.
    pub(super) fn divided_loop(
        &mut self,
        parts: &[&'a Loop],
        alone: bool,
    ) -> Option<Vec<Statement>> {
        let (plan, var, schedule) = (self.tree.work_groups()?, parts[0].var, &self.tree.schedule);
        let body = match self.scope.cooperative {
            Some(coop) if coop.vars.contains(&var) => self.within(coop, parts),
            None if schedule.parallel.last() == Some(&var) && plan.lanes > 1 => {
                self.vector_in_loop(parts, plan.lanes)
            }
            None if schedule.parallel.contains(&var) => self.once(parts),
            None => return plan.beginning_with(var).map(|coop| self.cooperate(coop, parts)),
            Some(_) => return None,
        };
        // Two passes may each define the same variable.
        Some(if alone { body } else { vec![scope(body)] })
    }

    /// The parts' bodies, for a variable that already has its value.
    fn once(&mut self, parts: &[&'a Loop]) -> Vec<Statement> {
        let part = |(i, part): (usize, &&'a Loop)| {
            let (var, (start, end)) = (Index::from(part.var), &part.range);
            let above = (i > 0).then(|| ((start - 1).into(), var.clone()));
            let below = (i + 1 < parts.len()).then(|| (var, end.into()));
            when(above.into_iter().chain(below).collect(), self.block(&part.body))
        };
        parts.iter().enumerate().flat_map(part).collect()
    }

    /// The same as one vector, which may be partial if its loop has only `left` elements to go.
    fn vector_of(
        &mut self,
        parts: &[&'a Loop],
        lanes: usize,
        left: Option<Index>,
    ) -> Vec<Statement> {
        self.scope.vector = Some(Vector { var: parts[0].var, lanes, partial: left.is_some() });
        let body = self.once(parts);
        self.scope.vector = None;
        let Some(left) = left else { return body };
        let spacing = self.spacing();
        let reached = self.space.div(&(left + (&spacing - 1)), &spacing);
        vec![Statement::Partial(self.space.min(reached, lanes as i64), body)]
    }

    /// A vector that only the end of its own loop can cut short.
    fn vector_in_loop(&mut self, parts: &[&'a Loop], lanes: usize) -> Vec<Statement> {
        let extent = Index::from(self.space.extent(parts[0].var));
        let left = (!extent.is_multiple(lanes)).then(|| extent - parts[0].var);
        self.vector_of(parts, lanes, left)
    }

    fn within(&mut self, coop: &'a CooperativeLoop, parts: &[&'a Loop]) -> Vec<Statement> {
        let (plan, Counters { at, .. }) = self.plan();
        let left = coop.count.clone() - at;
        if coop.lanes == 1 || coop.vars.last() != Some(&parts[0].var) {
            self.once(parts)
        } else if self.tree.schedule.is_tiled() {
            self.vector_in_loop(parts, coop.lanes)
        } else if plan.scans && !self.scope.in_range {
            self.vector_of(parts, coop.lanes, Some(self.space.max(left, 0)))
        } else {
            let whole = self.scope.in_range || coop.count.is_multiple(coop.lanes * coop.spacing);
            self.vector_of(parts, coop.lanes, (!whole).then_some(left))
        }
    }

    /// A member's steps in one round. Where all of them are known to be in range they test nothing,
    /// so that their loads can be in flight together.
    fn steps(&mut self, coop: &'a CooperativeLoop, parts: &[&'a Loop]) -> Vec<Statement> {
        let (plan, Counters { step, .. }) = self.plan();
        let mut run = |whole: bool, unrolled: bool| {
            self.scope.in_range = whole;
            let body = self.step(coop, parts);
            self.scope.in_range = false;
            vec![match coop.steps as i64 {
                1 => scope([Statement::Define(step, 0.into())].into_iter().chain(body).collect()),
                end => {
                    Statement::Loop { var: step, start: 0.into(), end: end.into(), unrolled, body }
                }
            }]
        };
        // Unrolled, the steps of a single round index their rows with constants.
        let (single, reach) = (coop.rounds.is(1), plan.thread_group * coop.steps * coop.lanes);
        let gapless = reach == coop.round || coop.round == BLOCK;
        if single && gapless && coop.count == Index::from(reach as i64) {
            return run(true, true);
        } else if !coop.peeled {
            return run(false, single);
        }
        let (whole, rest) = (run(true, true), run(false, false));
        let end =
            self.space.substitute(&self.position(coop, false), step, &(coop.steps as i64).into());
        either(end, coop.count.clone(), whole, rest)
    }

    fn cooperate(&mut self, coop: &'a CooperativeLoop, parts: &[&'a Loop]) -> Vec<Statement> {
        let (Counters { round, .. }, several) = (self.plan().1, !coop.rounds.is(1));
        let mut out = self.steps(coop, parts);
        let mut fed = BTreeSet::new();
        for part in parts {
            walk(&part.body, &mut |item| {
                if let Item::Feed { into, .. } = item {
                    fed.insert(*into);
                }
            });
        }
        if several {
            for (&id, &variable) in fed.iter().filter_map(|id| self.accumulators.get_key_value(id))
            {
                if let Algorithm::GroupFold { depth: 1.., .. } = self.accumulator(id).algorithm {
                    out.push(Statement::EndRound(variable));
                }
            }
            let (start, end) = (0.into(), (&coop.rounds).into());
            out = vec![Statement::Loop { var: round, start, end, unrolled: false, body: out }];
        }
        let mut arrays = fed.iter().filter_map(|id| self.arrays.get(id));
        if arrays
            .any(|array| self.variables.declarations[array.variable].storage().1 == Memory::Local)
        {
            out.push(Statement::Barrier);
        }
        out
    }

    /// Where the present step of the present round begins: for this member if `own`, and else for
    /// the first of those that share its elements.
    fn position(&self, coop: &CooperativeLoop, own: bool) -> Index {
        let (plan, Counters { member, round, step, .. }) = self.plan();
        let member = if plan.thread_group > 1 { member.into() } else { Index::default() };
        let (start, place) = match coop.assignment {
            Assignment::Plain | Assignment::Staged | Assignment::Pairs => {
                (Index::from(step) * (plan.thread_group * coop.lanes), member)
            }
            Assignment::Blocks(block) => (
                self.space.div(&member, &block.into()) * BLOCK + Index::from(step) * LANES,
                self.space.rem(&member, &block.into()),
            ),
        };
        let apart = if coop.spacing > 1 { 1 } else { coop.lanes };
        let within = if own { start + place * apart } else { start };
        if coop.rounds.is(1) { within } else { within + Index::from(round) * coop.round }
    }

    /// What a member does in one step.
    fn step(&mut self, coop: &'a CooperativeLoop, parts: &[&'a Loop]) -> Vec<Statement> {
        let (plan, Counters { at, .. }) = self.plan();
        // Members past the end of a scan take its last element again, and count no lanes.
        let point =
            if plan.scans { self.space.min(at.into(), coop.count.clone() - 1) } else { at.into() };
        let sides: Vec<_> = coop.axes.iter().map(|axis| axis.1.clone()).collect();
        let places = self.space.unravel(point + &coop.first, &sides).into_iter().zip(&coop.axes);
        let mut body: Vec<Statement> = places
            .zip(&coop.vars)
            .map(|((place, axis), &var)| Statement::Define(var, place + &axis.0))
            .collect();
        let ragged = coop.vars.iter().zip(&coop.axes).filter(|&(&var, (start, side))| {
            let spare = Index::from(self.space.extent(var)) - start - side;
            self.tree.schedule.is_tiled() && !self.space.is_natural(&spare)
        });
        let in_tile = ragged.map(|(&var, _)| (var.into(), self.space.extent(var).into())).collect();
        self.scope.cooperative = Some(coop);
        body.extend(when(in_tile, self.within(coop, parts)));
        self.scope.cooperative = None;

        let in_range =
            (!plan.scans && !self.scope.in_range).then(|| (at.into(), coop.count.clone()));
        let guarded = when(Vec::from_iter(in_range), body);
        [Statement::Define(at, self.position(coop, true))].into_iter().chain(guarded).collect()
    }
}
