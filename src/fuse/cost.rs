//! Estimates. The unit is one simple operation on one element, with all cores and lanes busy.

use std::hash::BuildHasher;

use cranelift_entity::SecondaryMap;
use kfuse_ir::op::{BLOCK, Op, View};
use rustc_hash::{FxBuildHasher, FxHashSet};

use super::Reason;
use super::builder::RegionBuilder;
use super::rewrite::{first_column, moves_last};
use crate::flow::{Flow, Step, Value, ValueId};
use crate::index::{Bounds, VarSet};
use crate::machine::{LAUNCH, Machine, op_cost};

/// Moving one byte to or from memory.
pub(super) const BYTE: f64 = 3.0;
/// Operations per element that hide behind a kernel's memory traffic.
const HIDDEN: f64 = 4.0;
/// What a region spends on each point of its domain, at a guess.
const POINT: f64 = 16.0;
/// A deep graph is stored every so often anyway, so no element has more than this behind it.
const DEEPEST: f64 = 256.0;
/// Each layer of products multiplies what is behind an element, which must not reach infinity.
const HEAVIEST: f64 = 1e30;
/// From this many multiplications on, tiles save a product more than a launch costs.
const LARGE_PRODUCT: f64 = 32_768.0;
/// Values in flight beyond this many spill from registers, at this cost for each evaluation.
const REGISTERS: usize = 32;
const SPILL: f64 = 2.0;
/// One halving of a search, which loads each lane's element on its own.
const SEARCH_STEP: f64 = 24.0;
/// The most that a random plan may waste, so that tests end.
pub(super) const BEARABLE: f64 = 1e8;

/// What lies behind one element of a value. A shared operand counts toward each user in part.
#[derive(Clone, Copy, Default)]
pub(super) struct Weight {
    pub work: f64,
    /// The bytes that computing it reads.
    pub bytes: f64,
    /// Whether it is a reduction's result, or follows from one element for element.
    pub reduced: bool,
    /// A bit for each large input behind it, modulo 64. Values that share one gain from one kernel.
    pub sources: u64,
    /// The rank and a hash of the axes that the nearest reduction behind it folds.
    pub rows: Option<(usize, u64)>,
    /// How many columns that reduction keeps side by side.
    pub columns: f64,
    /// Whether it is a large matrix product, or an elementwise end of one.
    pub product: bool,
    /// For a product with a vector, whether its matrix lies side by side along the shared axis.
    pub along_depth: Option<bool>,
}

fn along_depth(flow: &Flow, product: &Value) -> Option<bool> {
    let sides = &product.shape[product.shape.len() - 2..];
    let side = (sides[0].is(1) != sides[1].is(1)).then(|| usize::from(sides[0].is(1)))?;
    let matrix = &flow[product.args[side]];
    let is_transposed = matches!(&matrix.step, Step::Op(Op::View(View::Transpose(axes)))
        if moves_last(axes, &matrix.shape));
    Some(is_transposed == (side == 1))
}

pub(super) fn weigh(
    flow: &Flow,
    bounds: &Bounds,
    machine: &Machine,
) -> SecondaryMap<ValueId, Weight> {
    let mut users = SecondaryMap::<ValueId, f64>::new();
    let required: FxHashSet<ValueId> = flow.required().collect();
    for (id, value) in flow.values.iter().rev() {
        // Rewriting leaves some values unused.
        if users[id] > 0.0 || required.contains(&id) {
            value.args.iter().for_each(|&arg| users[arg] += 1.0);
        }
    }
    let mut folded = SecondaryMap::<ValueId, bool>::new();
    let folds = flow.values.values().filter(|value| !value.folded_axes().is_empty());
    folds.flat_map(|value| &value.args).for_each(|&arg| folded[arg] = true);
    let mut elements = SecondaryMap::<ValueId, f64>::new();
    let mut weights = SecondaryMap::<ValueId, Weight>::new();
    for (id, value) in flow.values.iter() {
        elements[id] = bounds.elements(value.shape.iter());
        let folds = !value.folded_axes().is_empty();
        let largest = value.args.iter().map(|&arg| elements[arg]).fold(0.0, f64::max);
        let product_depth = if let Step::Product { axis, .. } = value.step {
            Some(bounds.typical(&flow[value.args[0]].shape[axis]))
        } else {
            None
        };
        let mut weight = Weight::default();
        for &arg in &value.args {
            let ratio = product_depth.unwrap_or(elements[arg] / elements[id]);
            let behind = weights[arg];
            let share = if folds { ratio } else { ratio.min(1.0) } / users[arg].max(1.0);
            let work = if behind.reduced { behind.work } else { behind.work.min(DEEPEST) };
            weight.work += work * share + if folds { 2.0 * ratio } else { 0.0 };
            weight.bytes +=
                if behind.reduced { behind.bytes } else { behind.bytes.min(DEEPEST) } * share;
            weight.reduced |= behind.reduced && ratio >= 1.0;
            weight.sources |= if elements[arg] * 16.0 >= largest { behind.sources } else { 0 };
            if weight.rows.is_none() {
                (weight.rows, weight.columns) = (behind.rows, behind.columns);
            }
            weight.product |= match product_depth {
                Some(depth) => machine.dice.choose(elements[id] * depth >= LARGE_PRODUCT, 4),
                None => behind.product && !folded[arg] && ratio == 1.0,
            };
        }
        (weight.work, weight.bytes) = (weight.work.min(HEAVIEST), weight.bytes.min(HEAVIEST));
        weight.product &= !flow.copies.contains(&id);
        weight.along_depth = match product_depth {
            _ if !weight.product => None,
            Some(_) => along_depth(flow, value),
            None => value.args.iter().find_map(|&arg| weights[arg].along_depth),
        };
        let loaded = Weight {
            work: 1.0,
            bytes: value.dtype.bytes() as f64,
            sources: weight.sources,
            ..Weight::default()
        };
        weights[id] = match &value.step {
            Step::Op(Op::Input(position)) => Weight { sources: 1 << (position % 64), ..loaded },
            Step::Op(Op::Array(_))
            | Step::Blocks { .. }
            | Step::Scatter { .. }
            | Step::Routine(_) => loaded,
            Step::Op(Op::Search(_)) => {
                let (values, steps) =
                    (weights[value.args[1]], elements[value.args[0]].log2() + 1.0);
                Weight { work: values.work + SEARCH_STEP * steps, product: false, ..values }
            }
            // A product that is cut into parts is stored whole.
            Step::Op(Op::View(View::Slice { .. }))
                if weights[value.args[0]].product && users[value.args[0]] > 1.0 =>
            {
                loaded
            }
            Step::Op(Op::Map(op)) => {
                Weight { work: weight.work + op_cost(*op, value.dtype), ..weight }
            }
            Step::Op(Op::View(View::Broadcast | View::Window { .. }) | Op::Gather(..)) => {
                Weight { reduced: false, ..weight }
            }
            Step::Op(Op::Reduce(_) | Op::Scan(..) | Op::Matmul)
            | Step::Pairs { .. }
            | Step::Running { .. }
            | Step::Product { .. } => {
                let (shape, axes) = (&flow[value.args[0]].shape, value.folded_axes());
                let rows = Some((shape.len(), FxBuildHasher.hash_one(axes)));
                let columns = bounds.elements(&shape[first_column(shape, axes)..]);
                Weight { reduced: value.scanned_axis().is_none(), rows, columns, ..weight }
            }
            Step::Op(
                Op::Constant(_)
                | Op::Size(_)
                | Op::Arange
                | Op::View(_)
                | Op::Concat(_)
                | Op::Scatter(..)
                | Op::Sort(_)
                | Op::Segments(..)
                | Op::Nonzero
                | Op::Update(_)
                | Op::Loop(..)
                | Op::Result(_),
            ) => weight,
        };
    }
    weights
}

/// One way to compute an instance in a region.
#[derive(Clone, Copy)]
pub(super) struct Placement {
    pub evaluations: f64,
    /// What the rest of the region loses by it.
    pub penalty: f64,
    /// What the penalty, or the evaluations beyond one, come from.
    pub blame: Option<Reason>,
    /// The loops that must become outermost.
    pub leads: Option<VarSet>,
    /// The loops that work-items may still share out.
    pub shared: VarSet,
}

impl RegionBuilder {
    /// How many times longer work takes when only these loops are shared out.
    pub fn slowdown(&self, shared: VarSet, machine: &Machine) -> f64 {
        (machine.cores as f64 / self.space().typical(shared)).max(1.0)
    }

    /// What the region loses if only these loops stay shared out.
    pub fn narrowing(&self, shared: VarSet, machine: &Machine) -> f64 {
        let slower = if self.scans_blocks {
            self.space().typical(self.shared - shared) - 1.0
        } else {
            self.slowdown(shared, machine) - self.slowdown(self.shared, machine)
        };
        slower * POINT * self.space().typical((&self.order.domain).into())
    }

    /// How often something that needs these loops is evaluated, with the loops nested as they are.
    fn evaluations(&self, inside: VarSet) -> f64 {
        let plain = self.space().typical(inside);
        match &self.region.blocking {
            Some(_) if inside.covers(self.shared) => plain,
            Some(blocking) if blocking.classes.is_some() => {
                self.space().typical(inside | self.shared)
            }
            Some(_) => plain + self.space().typical(self.shared | inside) / BLOCK as f64,
            None => plain,
        }
    }

    /// Where an ordinary instance lands: as far out as the present order lets it.
    pub fn place(&self, needs: VarSet) -> Placement {
        let evaluations = self.evaluations(self.order.enclosing(needs));
        let spills = self.pending.len() > REGISTERS;
        Placement {
            evaluations,
            penalty: if spills { SPILL * evaluations } else { 0.0 },
            blame: None,
            leads: None,
            shared: self.shared,
        }
    }

    /// The cheapest place for a whole pass, of `work` each time, that needs these loops.
    pub fn place_pass(&self, needs: VarSet, work: f64, machine: &Machine) -> Placement {
        let points = self.space().typical((&self.order.domain).into());
        let mut placements = Vec::new();
        for inside in [needs, self.order.enclosing(needs)] {
            if !self.order.can_lead(inside) {
                continue;
            }
            let evaluations = self.evaluations(inside);
            let innermost = self.order.domain.last().is_some_and(|&var| inside.contains(var));
            // Walking the domain against its layout is no loss if the pass must do that anyway.
            let strided =
                innermost && inside != self.order.enclosing(needs) && evaluations * work < points;
            let (penalty, blame) = (
                if strided { POINT * points } else { 0.0 },
                (strided || inside != needs).then_some(Reason::LoopOrder),
            );
            let placement =
                Placement { evaluations, penalty, blame, leads: Some(inside), shared: self.shared };
            // Without hoisting, each point of the shared loops makes the pass for itself.
            let (hoists, unshared) =
                (machine.hoists_out_of_tasks(), self.space().typical(inside | self.shared));
            if self.region.blocking.is_some() {
                let evaluations = if hoists { evaluations } else { unshared };
                placements.push(Placement { evaluations, ..placement });
                continue;
            }
            let shared = self.shared & inside;
            let (slowdown, narrowing) =
                (self.slowdown(shared, machine), self.narrowing(shared, machine));
            let blame = if slowdown > 1.0 { blame.or(Some(Reason::Parallelism)) } else { blame };
            placements.push(Placement {
                evaluations: evaluations * slowdown,
                penalty: penalty + narrowing,
                blame,
                shared,
                ..placement
            });
            if narrowing > 0.0 {
                // Or every work-item makes the pass for itself.
                let evaluations =
                    if hoists { evaluations + machine.work_items as f64 } else { unshared };
                placements.push(Placement { evaluations, blame, ..placement });
            }
        }
        let cost = |placement: &Placement| placement.evaluations * work + placement.penalty;
        let pick = machine
            .dice
            .roll(4)
            .filter(|&i| placements.get(i).is_some_and(|placement| cost(placement) < BEARABLE));
        pick.map_or_else(
            || placements.iter().min_by(|a, b| cost(a).total_cmp(&cost(b))).copied(),
            |i| Some(placements[i]),
        )
        .expect("the present order is possible")
    }
}

/// The cost of evaluating something `surplus` more times than it has elements.
/// The elements of a `pass` of its own have no other work to hide behind.
pub(super) fn recomputation(weight: &Weight, surplus: f64, pass: bool) -> f64 {
    surplus.max(0.0) * (weight.work - if pass { 0.0 } else { HIDDEN }).max(0.0)
}

/// Whether `repeated` work and a placement's `penalty` cost less than a launch and its `traffic`. A kernel
/// that is as short as a launch does not fill a large card, which so repeats work no faster than a small one.
pub(super) fn is_affordable(machine: &Machine, repeated: f64, penalty: f64, traffic: f64) -> bool {
    repeated <= LAUNCH + traffic && repeated + penalty <= machine.launch_cost() + traffic
}
