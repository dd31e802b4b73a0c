//! Lowers the loops of a work-group schedule: a task's position, and a team's sweeps.

use kfuse_ir::op::{BLOCK, LANES};
use kfuse_ir::{Dim, MAX_ELEMENTS};

use super::lower::{Lowering, Vector};
use super::{Form, Memory, Statement};
use crate::fuse::{Inst, Operation};
use crate::index::{Index, Space, Var};
use crate::schedule::{Crew, Item, Layout, Loop, Sweep, walk};

/// The variables of a work-group kernel.
#[derive(Clone, Copy)]
pub(crate) struct Counters {
    /// The team's task. The last group may have teams beyond the last task.
    pub task: Var,
    /// The work-item's place in its team.
    pub member: Var,
    pub round: Var,
    pub step: Var,
    /// A position within a sweep.
    pub at: Var,
}

impl Counters {
    pub(super) fn new(space: &mut Space, crew: &Crew) -> Counters {
        let member = space.var(crew.team);
        let [task, round, step, at] = [(); 4].map(|()| space.var(2 * MAX_ELEMENTS));
        Counters { task, member, round, step, at }
    }
}

/// Wraps the statements in a condition, unless there is none.
fn when(conditions: Vec<(Index, Index)>, body: Vec<Statement>) -> Vec<Statement> {
    if conditions.is_empty() { body } else { vec![Statement::When(conditions, body)] }
}

impl<'a> Lowering<'a> {
    fn crew(&self) -> (&'a Crew, Counters) {
        self.schedule.crew().zip(self.counters).expect("a work-group schedule")
    }

    fn tasks(&self) -> Index {
        Dim::product(&self.crew().0.grid(&self.schedule.nest)).into()
    }

    /// Whether some teams have no task, and must still meet the barriers.
    fn has_spare_teams(&self) -> bool {
        let (crew, _) = self.crew();
        crew.barriers && !self.tasks().is_multiple(crew.group / crew.team)
    }

    pub fn task(&mut self) -> Vec<Statement> {
        let ((crew, counters), nest) = (self.crew(), &self.schedule.nest);
        let task = Index::from(counters.task);
        // A spare team repeats the last task, and stores nothing.
        let clamped = if self.has_spare_teams() {
            self.space.min(task.clone(), self.tasks() - 1)
        } else {
            task.clone()
        };
        let mut at = self.space.unravel(clamped, &crew.grid(nest));
        if let Some(last) = at.last_mut() {
            *last = last.clone() * crew.lanes;
        }
        let mut body: Vec<Statement> = nest
            .parallel
            .iter()
            .zip(at)
            .map(|(&var, index)| Statement::Define(var, index))
            .collect();
        body.extend(self.block(&self.schedule.body));
        when(Vec::from_iter((!crew.barriers).then(|| (task, self.tasks()))), body)
    }

    /// A store that only one member of a team with a task makes, unless each has its own part.
    pub fn guarded(&self, store: Statement) -> Vec<Statement> {
        let Some(counters) = self.counters else { return vec![store] };
        let one_member = (self.crew().0.team > 1 && self.sweep.is_none())
            .then(|| (counters.member.into(), 1.into()));
        let has_task = self.has_spare_teams().then(|| (counters.task.into(), self.tasks()));
        when(has_task.into_iter().chain(one_member).collect(), vec![store])
    }

    /// The sweep whose elements a reduction, scan or array takes in.
    pub fn sweep_of(&self, id: Inst) -> Option<&'a Sweep> {
        let nest = &self.schedule.nest;
        let vars: Vec<Var> = match &nest.insts[id].op {
            Operation::Scan(_, var) => vec![*var],
            op => op.bound().iter().copied().filter(|&var| !nest.turns.contains(var)).collect(),
        };
        self.schedule.crew()?.sweep(&vars)
    }

    /// The statements for the pieces of one loop, if the schedule does not run it as a plain loop.
    pub fn shared_loop(&mut self, pieces: &[&'a Loop], alone: bool) -> Option<Vec<Statement>> {
        let (crew, var, nest) = (self.schedule.crew()?, pieces[0].var, &self.schedule.nest);
        let body = match self.sweep {
            Some(sweep) if sweep.vars.contains(&var) => self.swept(sweep, pieces),
            None if nest.parallel.last() == Some(&var) && crew.lanes > 1 => self.vector_of(
                pieces,
                crew.lanes,
                Index::from(nest.space.extent(var)) - var,
                nest.space.extent(var).into(),
            ),
            None if nest.parallel.contains(&var) => self.once(pieces),
            None => {
                return crew
                    .sweeps
                    .iter()
                    .find(|sweep| sweep.vars[0] == var)
                    .map(|sweep| self.run_sweep(sweep, pieces));
            }
            Some(_) => return None,
        };
        // Two passes may each define the same variable.
        Some(if alone { body } else { vec![Statement::When(Vec::new(), body)] })
    }

    /// The pieces' bodies, for a variable that already has its value.
    fn once(&mut self, pieces: &[&'a Loop]) -> Vec<Statement> {
        let piece = |(i, piece): (usize, &&'a Loop)| {
            let (var, (start, end)) = (Index::from(piece.var), &piece.range);
            let above = (i > 0).then(|| ((start - 1).into(), var.clone()));
            let below = (i + 1 < pieces.len()).then(|| (var, end.into()));
            when(above.into_iter().chain(below).collect(), self.block(&piece.body))
        };
        pieces.iter().enumerate().flat_map(piece).collect()
    }

    /// The same, as one vector of a loop that has `left` of its `length` elements to go.
    fn vector_of(
        &mut self,
        pieces: &[&'a Loop],
        lanes: usize,
        left: Index,
        length: Index,
    ) -> Vec<Statement> {
        let scans = self.crew().0.scans;
        let partial = scans || !length.is_multiple(lanes);
        self.vector = Some(Vector { var: pieces[0].var, lanes, partial });
        let body = self.once(pieces);
        self.vector = None;
        let count =
            self.space.min(if scans { self.space.max(left, 0) } else { left }, lanes as i64);
        if partial { vec![Statement::Partial(count, body)] } else { body }
    }

    fn swept(&mut self, sweep: &'a Sweep, pieces: &[&'a Loop]) -> Vec<Statement> {
        let var = pieces[0].var;
        if sweep.lanes == 1 || sweep.vars.last() != Some(&var) {
            self.once(pieces)
        } else if self.schedule.nest.is_tiled() {
            let extent = Index::from(self.space.extent(var));
            self.vector_of(pieces, sweep.lanes, extent.clone() - var, extent)
        } else {
            self.vector_of(
                pieces,
                sweep.lanes,
                sweep.count.clone() - self.crew().1.at,
                sweep.count.clone(),
            )
        }
    }

    fn run_sweep(&mut self, sweep: &'a Sweep, pieces: &[&'a Loop]) -> Vec<Statement> {
        let (crew, Counters { member, round, step, at, .. }) = self.crew();
        let (member, lanes) =
            (if crew.team > 1 { member.into() } else { Index::default() }, sweep.lanes);
        let within = match sweep.layout {
            Layout::Plain | Layout::Pairs => {
                Index::from(step) * (crew.team * lanes) + member * lanes
            }
            Layout::Blocks(block) => {
                let (which, lane) = (
                    self.space.div(&member, &block.into()),
                    self.space.rem(&member, &block.into()),
                );
                which * BLOCK + Index::from(step) * LANES + lane * lanes
            }
        };
        let several = !sweep.rounds.is(1);
        let position = if several { within + Index::from(round) * sweep.round } else { within };
        let reach = crew.team * sweep.steps * lanes;
        let gapless = reach == sweep.round || sweep.round == BLOCK;
        let exact = !several && gapless && sweep.count == Index::from(reach as i64);

        // Members past the end of a scan take its last element again, and count no lanes.
        let point =
            if crew.scans { self.space.min(at.into(), sweep.count.clone() - 1) } else { at.into() };
        let sides: Vec<_> = sweep.axes.iter().map(|axis| axis.1.clone()).collect();
        let parts = self.space.unravel(point + &sweep.first, &sides).into_iter().zip(&sweep.axes);
        let mut body: Vec<Statement> = parts
            .zip(&sweep.vars)
            .map(|((part, axis), &var)| Statement::Define(var, part + &axis.0))
            .collect();
        let ragged = sweep.vars.iter().zip(&sweep.axes).filter(|&(&var, (start, side))| {
            let spare = Index::from(self.space.extent(var)) - start - side;
            self.schedule.nest.is_tiled() && !self.space.is_natural(&spare)
        });
        let in_tile = ragged.map(|(&var, _)| (var.into(), self.space.extent(var).into())).collect();
        self.sweep = Some(sweep);
        body.extend(when(in_tile, self.swept(sweep, pieces)));
        self.sweep = None;

        let in_sweep = (!crew.scans && !exact).then(|| (at.into(), sweep.count.clone()));
        let body: Vec<Statement> = [Statement::Define(at, position)]
            .into_iter()
            .chain(when(Vec::from_iter(in_sweep), body))
            .collect();
        let mut fed = Vec::new();
        for piece in pieces {
            walk(&piece.body, &mut |item| {
                fed.extend(if let Item::Feed { into, .. } = item { Some(*into) } else { None })
            });
        }
        fed.sort_unstable();
        fed.dedup();
        // Unrolled, the steps of a single round index their rows with constants.
        let steps = match sweep.steps as i64 {
            1 => Statement::When(
                Vec::new(),
                [Statement::Define(step, 0.into())].into_iter().chain(body).collect(),
            ),
            steps => Statement::Loop {
                var: step,
                start: 0.into(),
                end: steps.into(),
                unroll: !several,
                body,
            },
        };
        let mut out = vec![steps];
        if several {
            let states = fed.iter().filter_map(|id| self.states.get(id));
            let ordered = states
                .filter(|state| matches!(state.kind.form, Form::Team(team) if team.rounds > 1));
            out.extend(ordered.map(|state| Statement::EndRound(state.clone())));
            out = vec![Statement::Loop {
                var: round,
                start: 0.into(),
                end: (&sweep.rounds).into(),
                unroll: false,
                body: out,
            }];
        }
        out.extend(
            fed.iter()
                .any(|id| self.arrays.get(id).is_some_and(|array| array.memory == Memory::Local))
                .then_some(Statement::Barrier),
        );
        out
    }
}
