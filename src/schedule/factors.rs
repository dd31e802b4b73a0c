//! Recognises a region whose only inner loops are those of matrix products, and sees how their
//! operands lie in memory.

use kfuse_ir::Dim;
use kfuse_ir::op::BLOCK;

use super::Free;
use crate::fuse::{Flow, Inst, Nest, Operation};
use crate::index::{Index, Var, VarSet};
use crate::machine::Machine;

/// With fewer multiplications than this, plain loops are as fast and build sooner.
const TILED_STEPS: f64 = 2048.0;
/// Rows up to this many elements apart are as good as packed.
const NEAR: i64 = 128;
/// With up to this many rows on the left, copying the right operand costs more than it saves.
const FEW_ROWS: f64 = 24.0;

pub(super) struct Product {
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
    pub fn levels(&self, nest: &Nest) -> usize {
        let depth = nest.space.bounds.most(&nest.space.volume(&self.depth)) as usize;
        let chains =
            if nest.insts[self.chain].dtype.is_float() { depth.div_ceil(BLOCK) } else { 1 };
        chains.next_power_of_two().ilog2() as usize
    }
}

pub(super) struct Factor {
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

/// The loop over rows if there is one, and the products. Products of several widths share their
/// rows, and each has a loop over columns that is not among the region's parallel ones.
pub(super) fn find_products(
    nest: &Nest,
    flow: &Flow,
    machine: &Machine,
) -> Option<(Option<Var>, Vec<Product>)> {
    let looping = nest.insts.iter().filter(|(_, inst)| !inst.op.bound().is_empty());
    let chains: Vec<Inst> = looping.map(|(id, _)| id).collect();
    let operands = |chain: Inst| match nest.insts[chain].op {
        Operation::Chain { .. } => {
            nest.insts[nest.insts[chain].args[0]].args.first_chunk().copied()
        }
        _ => None,
    };
    let [a, b] = operands(*chains.first()?)?;
    let own_loops = nest.stores.first()?.vars.len() - nest.parallel.len();
    let plain = nest.blocking.is_none()
        && nest.scanned.is_empty()
        && own_loops <= 1
        && nest.stores.iter().all(|store| store.vars.len() == nest.parallel.len() + own_loops);
    let depth = nest.insts[chains[0]].op.bound();
    let steps = nest.space.typical(VarSet::from(&nest.stores[0].vars) | depth);
    let loops: usize = chains.iter().map(|&chain| 4 + 2 * nest.insts[chain].op.bound().len()).sum();
    if !plain || nest.space.count() + loops > 110 || !machine.dice.choose(steps >= TILED_STEPS, 3) {
        return None;
    }

    let free = Free::of(nest, VarSet::default());
    let only = |own: Inst, other: Inst| -> Vec<Var> {
        nest.parallel
            .iter()
            .copied()
            .filter(|&var| (free[own] - free[other]).contains(var))
            .collect()
    };
    let own: VarSet = nest.stores.iter().map(|store| &store.vars[nest.parallel.len()..]).collect();
    let (rows, columns) = match own.is_empty() {
        true => {
            let packed = flow[nest.insts[chains[0]].value].is_packed();
            let (rows, columns) = orient(nest, machine, [only(a, b), only(b, a)], packed);
            (rows, VarSet::from(*columns.last()?))
        }
        false if (free[a] & own).is_empty() => (only(a, b), own),
        false => (only(b, a), own),
    };
    let row = rows.into_iter().max_by_key(|&var| nest.space.typical(var.into()) as u64);

    let product = |&chain: &Inst| {
        let ([a, b], column) = (operands(chain)?, (free[chain] & columns).iter().next()?);
        let (left, right) = if free[a].contains(column) { (b, a) } else { (a, b) };
        let apart =
            (free[left] & columns).is_empty() && row.is_none_or(|row| !free[right].contains(row));
        let finder = Finder { nest, flow, machine, depth: nest.insts[chain].op.bound() };
        let left = finder.factor(left, row, |offset| finder.left_place(offset, row))?;
        let right = finder
            .factor(right, Some(column), |offset| finder.right_place(right, offset, row, column))?;
        apart.then(|| Product { chain, column, depth: finder.depth.to_vec(), left, right })
    };
    let products: Vec<Product> = chains.iter().map(product).collect::<Option<_>>()?;
    let fixed = own.iter().count() < 2
        || own.iter().all(|var| nest.space.extent(var).as_constant().is_some());
    let covered = products.iter().map(|product| product.column).collect::<VarSet>() == columns;
    (fixed && covered).then_some((row, products))
}

/// The loops of the two operands as rows and columns. Vectors should be full, and run along the
/// stores if that costs no packed operand its use.
fn orient(
    nest: &Nest,
    machine: &Machine,
    [a, b]: [Vec<Var>; 2],
    packed: bool,
) -> (Vec<Var>, Vec<Var>) {
    let length = |vars: &[Var]| vars.last().map_or(0.0, |&var| nest.space.typical(var.into()));
    let full = machine.lanes as f64;
    let along_stores = a.last() == nest.parallel.last() && length(&a) >= full && !packed;
    if along_stores || (length(&b) < full / 2.0 && length(&a) > length(&b)) {
        (b, a)
    } else {
        (a, b)
    }
}

struct Finder<'a> {
    nest: &'a Nest,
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
        let insts = &self.nest.insts;
        let (mut behind, mut stack) = (std::collections::BTreeSet::new(), vec![inst]);
        while let Some(id) = stack.pop() {
            stack.extend(insts[id].args.iter().filter(|_| !behind.contains(&id)));
            behind.insert(id);
        }
        let runs_along = |var: Var| {
            behind.iter().any(|&id| match &insts[id].op {
                Operation::Load(_, offset) => {
                    offset.stride(var).is_some_and(|stride| stride.is(1))
                        && offset.vars().contains(self.depth[self.depth.len() - 1])
                }
                _ => false,
            })
        };
        let along_depth =
            runs_along(self.depth[self.depth.len() - 1]) && !own.is_some_and(runs_along);
        let usable = self.machine.group.is_none()
            && insts[inst].dtype.bytes() >= 4
            && insts[inst].args.is_empty();
        let place = match &insts[inst].op {
            Operation::Load(_, offset) if usable && self.machine.dice.choose(true, 4) => {
                place(offset)
            }
            _ => None,
        };
        let flat = behind.iter().all(|&id| insts[id].op.bound().is_empty());
        flat.then(|| Factor { inst, behind: behind.into_iter().collect(), along_depth, place })
    }

    /// The distance between steps of the shared axis, if it is always the same.
    fn step(&self, offset: &Index) -> Option<Dim> {
        let step = offset.stride(*self.depth.last()?)?;
        let even = |level: usize| {
            offset.stride(self.depth[level])
                == Some(self.nest.space.volume(&self.depth[level + 1..]) * &step)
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
        let (inst, mut space) = (&self.nest.insts[inst], self.nest.space.clone());
        let (width, columns) =
            (self.machine.registers(inst.dtype).width(), space.extent(column).clone());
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
