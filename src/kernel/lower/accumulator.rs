//! Lowers reductions and scans, and chooses the algorithm of each.

use kfuse_ir::op::{BLOCK, LANES, Reducer};
use kfuse_ir::{DType, Dim};

use super::Lowering;
use crate::index::{Index, Var};
use crate::kernel::{
    Accumulator, Algorithm, Count, Declaration, Expr, LaneOrder, Members, Statement, Type,
};
use crate::region::Inst;
use crate::schedule::{Assignment, Item, Operation, walk};

/// What a reduction has to do.
#[derive(Clone, Copy)]
pub(super) struct Reduction {
    pub reducer: Reducer,
    pub dtype: DType,
    /// The most elements in a row.
    pub most: usize,
    /// Whether every row has that many.
    pub is_exact: bool,
}

impl Reduction {
    fn is_ordered(self) -> bool {
        self.reducer.is_ordered(self.dtype)
    }

    /// The stack that folds the totals of blocks of this length as adjacent pairs.
    pub fn depth(self, block: usize) -> u32 {
        if self.is_ordered() && self.most > block {
            self.most.div_ceil(block).ilog2() + 1
        } else {
            0
        }
    }

    /// For one work-item that is fed `step` elements at a time, `chains` times in an iteration.
    pub fn alone(self, step: usize, chains: usize, misaligned: bool) -> Algorithm {
        // Lanes that stay empty change nothing, so a short row needs fewer.
        let slots = (self.most.min(LANES).next_power_of_two() / step).max(1);
        let (depth, room) = (self.depth(BLOCK), self.most.min(BLOCK).next_power_of_two());
        let is_narrow = self.dtype.is_integer() && self.dtype.bytes() < 4;
        match self.is_ordered() {
            true if misaligned => Algorithm::Staged { slots, depth, room },
            true if step == 1 && self.is_exact && self.most <= LANES => {
                Algorithm::Short { count: self.most }
            }
            true => Algorithm::Ordered { slots, depth },
            false if self.reducer.is_arg() => {
                Algorithm::Position { wide: self.most > i32::MAX as usize }
            }
            false if self.dtype.is_float() => Algorithm::Extreme,
            false => {
                let is_extreme = matches!(self.reducer, Reducer::Max | Reducer::Min);
                Algorithm::AnyOrder { chains, narrow: step > 1 && is_narrow && is_extreme }
            }
        }
    }
}

impl Lowering<'_> {
    /// Declares a reduction or a scan that the items `after` it feed.
    pub(super) fn begin_accumulator(&mut self, id: Inst, after: &[Item]) -> Statement {
        let schedule = &self.tree.schedule;
        let (inst, coop) = (&schedule.insts[id], self.cooperative_loop_of(id));
        let dtype = schedule.insts[inst.args[0]].dtype;
        let wanted = |reducer, count: &Dim| {
            let limit = if self.index.bytes() < 8 { i32::MAX.into() } else { i64::MAX };
            Reduction {
                reducer,
                dtype,
                most: self.space.bounds.most(count).clamp(1, limit) as usize,
                is_exact: count.as_constant().is_some(),
            }
        };
        let (reducer, algorithm, step) = match &inst.op {
            Operation::Chain { vars, .. } => {
                let own = vars.iter().filter(|&&var| schedule.points_of(var).is_none());
                let count = Dim::product(own.map(|&var| schedule.space.extent(var)));
                let depth = wanted(Reducer::Sum, &count).depth(BLOCK);
                (Reducer::Sum, Algorithm::Chain { depth }, feeding(id, after).0)
            }
            Operation::Scan(reducer, _) if self.variables.labels.flow[inst.value].is_running() => {
                (*reducer, Algorithm::Running, 1)
            }
            Operation::Scan(reducer, _) if let Some(coop) = coop => {
                (*reducer, Algorithm::GroupScan { members: self.members() }, coop.lanes)
            }
            Operation::Scan(reducer, _) => {
                // A scan may be computed again in a later pass, with other lanes.
                let own = after.iter().find(|item| item.as_loop().is_some());
                (*reducer, Algorithm::Scan, feeding(id, own.map_or(&[], std::slice::from_ref)).0)
            }
            Operation::Reduce { reducer, pairs, count, .. } => {
                let (algorithm, step) = self.reduction(id, wanted(*reducer, count), *pairs, after);
                (*reducer, algorithm, step)
            }
            Operation::Constant(_)
            | Operation::Index(_)
            | Operation::Load(..)
            | Operation::Map(_)
            | Operation::Choose(_)
            | Operation::Check(_)
            | Operation::Gathered
            | Operation::Search(..)
            | Operation::Factors
            | Operation::Fill { .. }
            | Operation::Fetch(_)
            | Operation::Extra(_) => unreachable!("it accumulates nothing"),
        };
        let of = Type { dtype, lanes: step.max(self.lanes_across(id)) };
        let accumulator = Accumulator { reducer, algorithm, of, along: step > 1 };
        let work_group = self.tree.work_groups().map_or(1, |plan| plan.work_group);
        let exchanges = accumulator.exchanges(self.index).into_iter();
        let swaps =
            exchanges.map(|of| self.variables.swap(of.dtype, of.lanes * work_group)).collect();
        let variable = self.variables.declare(
            inst.value,
            "state",
            Declaration::Accumulator(accumulator, swaps),
        );
        self.accumulators.insert(id, variable);
        Statement::Begin(variable)
    }

    /// The algorithm, and how many consecutive elements it is fed at a time.
    fn reduction(
        &self,
        id: Inst,
        wanted: Reduction,
        pairs: bool,
        after: &[Item],
    ) -> (Algorithm, usize) {
        let Some(coop) = self.cooperative_loop_of(id) else {
            let (step, chains) = feeding(id, after);
            return match pairs {
                true => (Algorithm::Pairs { depth: wanted.depth(1) }, step),
                false => (wanted.alone(step, chains, self.is_misaligned(id, step, after)), step),
            };
        };
        let members = self.members();
        let fold = |block: usize, lanes: LaneOrder| {
            let stacks = wanted.is_ordered() && !coop.rounds.is(1);
            let depth = if stacks { wanted.depth(coop.round).max(2) } else { 0 };
            Algorithm::GroupFold { members, block, lanes, depth }
        };
        let algorithm = match coop.assignment {
            _ if wanted.reducer.is_arg() => {
                Algorithm::GroupPosition { members, spacing: coop.spacing }
            }
            _ if !wanted.is_ordered() => fold(1, LaneOrder::Adjacent),
            Assignment::Blocks(block) if coop.spacing > 1 => fold(block, LaneOrder::Striped),
            Assignment::Blocks(block) => fold(block, LaneOrder::Adjacent),
            Assignment::Staged => {
                Algorithm::GroupStaged { members: members.count, steps: coop.steps }
            }
            Assignment::Pairs => fold(1, LaneOrder::Pairs),
            Assignment::Plain => unreachable!("a sum asks for its order"),
        };
        (algorithm, coop.lanes)
    }

    fn members(&self) -> Members {
        let plan = self.tree.work_groups().expect("a work-group kernel");
        Members { count: plan.thread_group, stride: plan.member_stride() }
    }

    /// What an accumulator is told of an element's place. Some need only the step.
    fn place(&self, accumulator: Accumulator, position: Index) -> Index {
        let by_steps = matches!(
            accumulator.algorithm,
            Algorithm::GroupScan { .. } | Algorithm::GroupStaged { .. }
        );
        self.counters.filter(|_| by_steps).map_or(position, |counters| counters.step.into())
    }

    /// Whether some loop feeds a reduction other than by vectors that begin at multiples of `lanes`.
    fn is_misaligned(&self, id: Inst, lanes: usize, after: &[Item]) -> bool {
        let mut found = false;
        walk(after, &mut |item| {
            let Item::Loop(inner) = item else { return };
            found |= inner.body.iter().any(|item| {
                let Item::Feed { into, position, .. } = item else { return false };
                let first = || self.space.substitute(position, inner.var, &inner.start);
                *into == id && (inner.lanes != lanes || !first().is_multiple(lanes))
            });
        });
        lanes > 1 && found
    }

    pub(super) fn accumulator(&self, id: Inst) -> Accumulator {
        let declaration = &self.variables.declarations[self.accumulators[&id]];
        declaration.as_accumulator().expect("it was declared as one").0
    }

    pub(super) fn accumulate(&self, id: Inst, element: Inst, position: &Index) -> Statement {
        let (into, accumulator) = (self.accumulators[&id], self.accumulator(id));
        let position = self.place(accumulator, position.clone());
        let value = |inst: Inst| self.value(inst).spread(accumulator.of.lanes);
        if let Algorithm::Chain { .. } = accumulator.algorithm {
            let factors = [0, 1].map(|side| value(self.tree.schedule.insts[element].args[side]));
            return Statement::FeedFactors { into, factors: Box::new(factors), position };
        }
        let count = match self.scope.vector {
            _ if !accumulator.along => Count::All,
            None => Count::First,
            Some(vector) if vector.partial => Count::Partial,
            Some(_) => Count::All,
        };
        Statement::Feed { into, element: value(element), position, count }
    }

    pub(super) fn finish(&mut self, id: Inst, out: &mut Vec<Statement>) {
        self.define(id, Expr::Finish(self.accumulators[&id], self.accumulator(id).result()), out);
    }

    /// The running result of a scan along `var`.
    pub(super) fn scan(&self, id: Inst, element: Expr, var: Var) -> Expr {
        let accumulator = self.accumulator(id);
        Expr::Scan(
            self.accumulators[&id],
            Box::new(element.spread(accumulator.of.lanes)),
            self.place(accumulator, var.into()),
        )
    }
}

/// The lanes of the loops that feed an accumulator directly, and how many vectors they group.
fn feeding(id: Inst, items: &[Item]) -> (usize, usize) {
    let feeds = |item: &Item| item.feeds(id) || matches!(item, Item::Compute(scan) if *scan == id);
    let mut most = (1, 1);
    walk(items, &mut |item| {
        if let Some(inner) = item.as_loop().filter(|inner| inner.body.iter().any(feeds)) {
            most = most.max((inner.lanes, inner.grouped));
        }
    });
    most
}
