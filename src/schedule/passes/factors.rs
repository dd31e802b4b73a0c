//! Sees how the operands of a matrix product lie in memory.

use kfuse_ir::Dim;
use kfuse_ir::op::BLOCK;

use crate::flow::Flow;
use crate::index::{Index, Var, VarSet};
use crate::machine::{Machine, Registers, is_near};
use crate::region::Inst;
use crate::schedule::{Context, Free, Instance, Operation, Schedule};

/// In a shorter block, loading and storing the totals would take as long as the arithmetic.
const SHORTEST_RUN: i64 = 8;
/// With up to this many rows on the left, copying the right operand costs more than it saves.
pub(crate) const FEW_ROWS: f64 = 24.0;

pub(crate) struct Product {
    pub chain: Inst,
    /// The loop over its columns.
    pub column: Var,
    /// The loops of the shared axis.
    pub depth: Vec<Var>,
    /// The operand that is the same for all columns, and the one that is the same for all rows.
    pub left: Factor,
    pub right: Factor,
    pub registers: Registers,
    /// Whether the last tile moves back over the one before, as the right operand is read where it
    /// lies and has no whole panel there.
    pub shifts: bool,
    /// Present if the left operand is read where it lies, and is even only within runs of this length,
    /// as windows are. Each run is then a block.
    pub run: Option<usize>,
}

/// The two operands of an instance that is a chain.
pub(crate) fn factors_of(schedule: &Schedule, chain: Inst) -> Option<[Inst; 2]> {
    let Instance { op: Operation::Chain { .. }, args, .. } = &schedule.insts[chain] else {
        return None;
    };
    schedule.insts[args[0]].args.first_chunk().copied()
}

/// The longest parallel loop that no product's right operand depends on.
pub(crate) fn row_loop(schedule: &Schedule) -> Option<Var> {
    let free = Free::of(schedule);
    let factors = schedule.insts.keys().filter_map(|id| factors_of(schedule, id));
    let right: VarSet = factors.map(|[_, right]| free[right]).collect();
    let rows = VarSet::from(&schedule.parallel) - right;
    rows.iter().max_by_key(|&var| schedule.space.typical(var.into()) as u64)
}

impl Product {
    /// A chain as a product, if one operand has only the loop `row` and the other only one of `columns`.
    /// `is_alone` says that its tiles need not be those of any other.
    pub fn of(
        schedule: &Schedule,
        &Context { flow, machine, .. }: &Context,
        free: &Free,
        chain: Inst,
        row: Option<Var>,
        columns: VarSet,
        is_alone: bool,
    ) -> Option<Product> {
        let ([a, b], column) =
            (factors_of(schedule, chain)?, (free[chain] & columns).iter().next()?);
        let (left, right) = if free[a].contains(column) { (b, a) } else { (a, b) };
        if !(free[left] & columns).is_empty() || row.is_some_and(|row| free[right].contains(row)) {
            return None;
        }
        let (space, inst) = (&schedule.space, &schedule.insts[chain]);
        let (depth, width) = (inst.op.loops(), space.bounds.most(space.extent(column)));
        let is_few = row.is_none_or(|row| space.typical(row.into()) <= FEW_ROWS);
        let mut registers = machine.registers(inst.dtype, width);
        let is_ragged = |unit: usize| !Index::from(space.extent(column)).is_multiple(unit);
        let may_shift =
            |unit: usize| is_alone && space.bounds.least(space.extent(column)) >= 2 * unit as i64;
        let lies_along = matches!(&schedule.insts[right].op, Operation::Load(_, offset)
            if offset.stride(column).is_some_and(|stride| stride.is(1)));
        if row.is_none() && is_alone && lies_along {
            let fits = |wide: &Registers| !is_ragged(wide.width()) || may_shift(wide.width());
            registers = machine.registers_of_one_row(inst.dtype).filter(fits).unwrap_or(registers);
        }
        let (is_ragged, may_shift) = (is_ragged(registers.width()), may_shift(registers.width()));
        let (finder, mut shifts) = (Finder { schedule, flow, machine, depth, width }, false);
        let mut run = None;
        let left = finder.factor(left, row, |offset| {
            let down = row.map_or(Some(Dim::default()), |row| offset.stride(row))?;
            let step = finder.step(offset).filter(is_near).or_else(|| {
                run = Some(finder.run(offset)?);
                Some(1.into())
            })?;
            Some([down, step])
        });
        let right = finder.factor(right, Some(column), |offset| {
            let (strides, is_padded) =
                finder.right_place(right, offset, column, registers.width())?;
            let overhangs = is_ragged && !is_padded;
            let suits = (is_few || is_near(&strides[1]))
                && (!overhangs || is_few && may_shift && offset.stride(column).is_some());
            shifts = suits && overhangs;
            suits.then_some(strides)
        });
        if is_few && right.along_depth && right.place.is_none() {
            // Each column is a run of memory to follow, so few go at a time.
            registers = machine.registers(inst.dtype, width.min(registers.lanes as i64));
        }
        Some(Product { chain, column, depth: depth.to_vec(), left, right, registers, shifts, run })
    }

    /// How many totals of earlier chains an element may have to hold: one for each binary digit of
    /// the last chain's number. Integers add in any order, and are one chain.
    pub fn levels(&self, schedule: &Schedule) -> usize {
        let depth = schedule.space.bounds.most(&schedule.space.volume(&self.depth)) as usize;
        let chains =
            if schedule.insts[self.chain].dtype.is_float() { depth.div_ceil(BLOCK) } else { 1 };
        chains.next_power_of_two().ilog2() as usize
    }
}

pub(crate) struct Factor {
    pub inst: Inst,
    /// It and the instances that it needs, operands first.
    pub behind: Vec<Inst>,
    /// Whether its source is contiguous along the shared axis, and not along its own side.
    pub along_depth: bool,
    pub along_side: bool,
    /// If it can be read where it lies: the distance between rows on the left or between panels of
    /// columns on the right, and that between steps of the shared axis.
    pub place: Option<[Dim; 2]>,
}

impl Factor {
    /// Whether it is read where it lies, in steps that are far apart.
    pub fn is_spread(&self) -> bool {
        self.place.as_ref().is_some_and(|[_, step]| !is_near(step))
    }
}

struct Finder<'a> {
    schedule: &'a Schedule,
    flow: &'a Flow,
    machine: &'a Machine,
    depth: &'a [Var],
    /// The most columns.
    width: i64,
}

impl Finder<'_> {
    fn factor(
        &self,
        inst: Inst,
        own: Option<Var>,
        place: impl FnOnce(&Index) -> Option<[Dim; 2]>,
    ) -> Factor {
        let (insts, behind) = (&self.schedule.insts, self.schedule.behind(inst));
        let runs_along = |var: Var| {
            behind.iter().any(|&id| {
                let Operation::Load(_, offset) = &insts[id].op else { return false };
                offset.stride(var).is_some_and(|stride| stride.is(1))
                    && offset.vars().contains(self.depth[self.depth.len() - 1])
            })
        };
        let along_side = own.is_some_and(runs_along);
        let along_depth = runs_along(self.depth[self.depth.len() - 1]) && !along_side;
        let usable = self.machine.panel_width(insts[inst].dtype, self.width).is_some()
            && insts[inst].args.is_empty();
        let place = if let Operation::Load(_, offset) = &insts[inst].op
            && usable
            && self.machine.dice.choose(true, 4)
        {
            place(offset)
        } else {
            None
        };
        Factor { inst, behind, along_depth, along_side, place }
    }

    /// The distance between steps of the shared axis, if it is always the same.
    fn step(&self, offset: &Index) -> Option<Dim> {
        let step = offset.stride(*self.depth.last()?)?;
        let even = |level: usize| {
            offset.stride(self.depth[level])
                == Some(self.schedule.space.volume(&self.depth[level + 1..]) * &step)
        };
        (0..self.depth.len()).all(even).then_some(step)
    }

    /// The length of the innermost loop of the shared axis, if its elements lie side by side and
    /// make a block of their own.
    fn run(&self, offset: &Index) -> Option<usize> {
        let (space, (&last, _)) = (&self.schedule.space, self.depth.split_last()?);
        let length = space.extent(last).as_constant()?;
        let suits = offset.stride(last)?.is(1)
            && length >= SHORTEST_RUN
            && self.width <= self.machine.few_product_columns()
            && space.bounds.most(&space.volume(self.depth)) <= BLOCK as i64;
        suits.then_some(length as usize)
    }

    /// With whether the last panel of `width` is whole in the buffer even if it has fewer columns.
    fn right_place(
        &self,
        inst: Inst,
        offset: &Index,
        column: Var,
        width: usize,
    ) -> Option<([Dim; 2], bool)> {
        let inst = &self.schedule.insts[inst];
        let (distance, first) = self.schedule.space.panels(offset, column, width)?;
        let step = self.step(&first)?;
        let parts = [self.flow[inst.value].count().into(), distance.clone().into(), first];
        Some(([distance, step], parts.iter().all(|part: &Index| part.is_multiple(width))))
    }
}
