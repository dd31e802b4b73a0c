//! Recognises a region whose only inner loops are those of matrix products, and sees how their
//! operands lie in memory.

use kfuse_ir::Dim;
use kfuse_ir::op::BLOCK;

use crate::flow::Flow;
use crate::index::{Index, Var, VarSet};
use crate::machine::Machine;
use crate::region::Inst;
use crate::schedule::{Context, Free, Instance, Operation, Schedule};

/// With fewer multiplications than this, plain loops are as fast and build sooner.
const TILED_STEPS: f64 = 2048.0;
/// Rows up to this many elements apart are as good as packed.
const NEAR: i64 = 128;
/// With up to this many rows on the left, copying the right operand costs more than it saves.
const FEW_ROWS: f64 = 24.0;

/// Products of several widths share their rows, and each has a loop over columns that is not among
/// the region's parallel ones.
pub(crate) struct Products {
    /// The loop over rows, if there are several.
    pub row: Option<Var>,
    /// The longest of the loops over columns.
    pub widest: Var,
    pub each: Vec<Product>,
}

impl Products {
    pub fn columns(&self) -> VarSet {
        self.each.iter().map(|product| product.column).collect()
    }
}

pub(crate) struct Product {
    pub chain: Inst,
    /// The loop over its columns.
    pub column: Var,
    /// The loops of the shared axis.
    pub depth: Vec<Var>,
    /// The operand that is the same for all columns, and the one that is the same for all rows.
    pub left: Factor,
    pub right: Factor,
}

impl Product {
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
    /// Whether its source is contiguous along the shared axis.
    pub along_depth: bool,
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

fn is_near(stride: &Dim) -> bool {
    stride.as_constant().is_some_and(|stride| stride.abs() <= NEAR)
}

/// The region's products, if they can run in tiles and gain by it.
pub(crate) fn find_products(schedule: &Schedule, cx: &Context) -> Option<Products> {
    let Context { flow, machine, .. } = *cx;
    let looping = schedule.insts.iter().filter(|(_, inst)| !inst.op.loops().is_empty());
    let chains: Vec<Inst> = looping.map(|(id, _)| id).collect();
    let operands = |chain: Inst| {
        let Instance { op: Operation::Chain { .. }, args, .. } = &schedule.insts[chain] else {
            return None;
        };
        schedule.insts[args[0]].args.first_chunk().copied()
    };
    let [a, b] = operands(*chains.first()?)?;
    let own_loops = schedule.stores.first()?.vars.len() - schedule.parallel.len();
    let plain = schedule.blocks().is_none()
        && schedule.scanned.is_empty()
        && own_loops <= 1
        && schedule
            .stores
            .iter()
            .all(|store| store.vars.len() == schedule.parallel.len() + own_loops);
    let depth = schedule.insts[chains[0]].op.loops();
    let steps = schedule.space.typical(VarSet::from(&schedule.stores[0].vars) | depth);
    let loops: usize =
        chains.iter().map(|&chain| 4 + 2 * schedule.insts[chain].op.loops().len()).sum();
    if !plain
        || schedule.space.count() + loops > 110
        || !machine.dice.choose(steps >= TILED_STEPS, 3)
    {
        return None;
    }

    let free = Free::of(schedule);
    let only = |own: Inst, other: Inst| -> Vec<Var> {
        schedule
            .parallel
            .iter()
            .copied()
            .filter(|&var| (free[own] - free[other]).contains(var))
            .collect()
    };
    let own: VarSet =
        schedule.stores.iter().map(|store| &store.vars[schedule.parallel.len()..]).collect();
    let (rows, columns) = match own.is_empty() {
        true => {
            let packed = flow[schedule.insts[chains[0]].value].is_packed();
            let (rows, columns) = orient(schedule, machine, [only(a, b), only(b, a)], packed);
            (rows, VarSet::from(*columns.last()?))
        }
        false if (free[a] & own).is_empty() => (only(a, b), own),
        false => (only(b, a), own),
    };
    let row = rows.into_iter().max_by_key(|&var| schedule.space.typical(var.into()) as u64);

    let product = |&chain: &Inst| {
        let ([a, b], column) = (operands(chain)?, (free[chain] & columns).iter().next()?);
        let (left, right) = if free[a].contains(column) { (b, a) } else { (a, b) };
        let apart =
            (free[left] & columns).is_empty() && row.is_none_or(|row| !free[right].contains(row));
        let finder = Finder { schedule, flow, machine, depth: schedule.insts[chain].op.loops() };
        let left = finder.factor(left, row, |offset| finder.left_place(offset, row))?;
        let right = finder
            .factor(right, Some(column), |offset| finder.right_place(right, offset, row, column))?;
        apart.then(|| Product { chain, column, depth: finder.depth.to_vec(), left, right })
    };
    let products: Vec<Product> = chains.iter().map(product).collect::<Option<_>>()?;
    let fixed = own.iter().count() < 2
        || own.iter().all(|var| schedule.space.extent(var).as_constant().is_some());
    let covered = products.iter().map(|product| product.column).collect::<VarSet>() == columns;
    let widest = columns.iter().max_by_key(|&var| schedule.space.typical(var.into()) as u64)?;
    (fixed && covered).then_some(Products { row, widest, each: products })
}

/// The loops of the two operands as rows and columns. Vectors should be full, and run along the
/// stores if that costs no packed operand its use.
fn orient(
    schedule: &Schedule,
    machine: &Machine,
    [a, b]: [Vec<Var>; 2],
    packed: bool,
) -> (Vec<Var>, Vec<Var>) {
    let length = |vars: &[Var]| vars.last().map_or(0.0, |&var| schedule.space.typical(var.into()));
    let full = machine.lanes as f64;
    let along_stores = a.last() == schedule.parallel.last() && length(&a) >= full && !packed;
    if along_stores || (length(&b) < full / 2.0 && length(&a) > length(&b)) {
        (b, a)
    } else {
        (a, b)
    }
}

struct Finder<'a> {
    schedule: &'a Schedule,
    flow: &'a Flow,
    machine: &'a Machine,
    depth: &'a [Var],
}

impl Finder<'_> {
    /// `None` for an operand with inner loops of its own.
    fn factor(
        &self,
        inst: Inst,
        own: Option<Var>,
        place: impl FnOnce(&Index) -> Option<[Dim; 2]>,
    ) -> Option<Factor> {
        let insts = &self.schedule.insts;
        let (mut behind, mut stack) = (std::collections::BTreeSet::new(), vec![inst]);
        while let Some(id) = stack.pop() {
            stack.extend(insts[id].args.iter().filter(|_| !behind.contains(&id)));
            behind.insert(id);
        }
        let runs_along = |var: Var| {
            behind.iter().any(|&id| {
                let Operation::Load(_, offset) = &insts[id].op else { return false };
                offset.stride(var).is_some_and(|stride| stride.is(1))
                    && offset.vars().contains(self.depth[self.depth.len() - 1])
            })
        };
        let along_depth =
            runs_along(self.depth[self.depth.len() - 1]) && !own.is_some_and(runs_along);
        let usable =
            self.machine.panel_width(insts[inst].dtype).is_some() && insts[inst].args.is_empty();
        let place = if let Operation::Load(_, offset) = &insts[inst].op
            && usable
            && self.machine.dice.choose(true, 4)
        {
            place(offset)
        } else {
            None
        };
        let flat = behind.iter().all(|&id| insts[id].op.loops().is_empty());
        flat.then(|| Factor { inst, behind: behind.into_iter().collect(), along_depth, place })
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

    fn left_place(&self, offset: &Index, row: Option<Var>) -> Option<[Dim; 2]> {
        Some([
            row.map_or(Some(Dim::default()), |row| offset.stride(row))?,
            self.step(offset).filter(is_near)?,
        ])
    }

    fn right_place(
        &self,
        inst: Inst,
        offset: &Index,
        row: Option<Var>,
        column: Var,
    ) -> Option<[Dim; 2]> {
        let (inst, mut space) = (&self.schedule.insts[inst], self.schedule.space.clone());
        let (width, columns) =
            (self.machine.panel_width(inst.dtype)?, space.extent(column).clone());
        let (panel, lane) = (space.var(columns.ceil_div(width as i64)), space.var(width));
        let offset = space.substitute(offset, column, &(Index::from(panel) * width + lane));
        // Whole panels are read, so the last must end inside the buffer.
        let whole = |count: &Dim| count.exact_div(&width.into()).is_some();
        let padded =
            whole(&self.flow[inst.value].count()) && (offset.clone() - lane).is_multiple(width);
        let step = self.step(&offset)?;
        let few = row.is_none_or(|row| space.typical(row.into()) <= FEW_ROWS);
        let suits =
            offset.stride(lane)?.is(1) && (whole(&columns) || padded) && (few || is_near(&step));
        suits.then_some([offset.stride(panel)?, step])
    }
}
