//! Lowers a loop tree to a kernel: its loops here, and each other topic in a file of its own.

mod access;
mod accumulator;
mod array;
mod loops;
mod overlap;
mod product;
mod routine;
mod strip;
mod transpose;
mod value;
mod variables;
mod verbatim;
mod work_group;
mod writer;

use std::collections::BTreeSet;

use kfuse_ir::op::MapOp;
use kfuse_ir::{DType, MAX_ELEMENTS};
use rustc_hash::FxHashMap;

use array::Array;
pub(crate) use loops::lower_loop;
pub(crate) use routine::lower_routine;
use strip::Strip;
use transpose::Transposed;
use value::Value;
pub(crate) use variables::Parameter;
use variables::Variables;

use super::uses::{Use, walk};
use super::{Counters, Expr, Kernel, Mapping, Names, Overlap, Statement, Variable, Vectors};
use crate::flow::Labels;
use crate::index::{Atom, Index, Space, Var, VarSet};
use crate::region::Inst;
use crate::schedule::{
    CooperativeLoop, Distribution, Item, Loop, LoopTree, Operation, StoreMode, Tiling,
    WorkGroupPlan,
};

struct Lowering<'a> {
    tree: &'a LoopTree,
    /// The tree's variables, and those of the kernel's own.
    space: Space,
    lane: Var,
    /// What counts the strips of a vector loop, and the vectors of one whose last overlaps.
    strip_number: Var,
    counter: Var,
    /// See [`Lowering::within_bounds`].
    own_bounds: [Var; 2],
    /// Present in a work-group kernel.
    counters: Option<Counters>,
    /// The type of indices.
    index: DType,
    variables: Variables<'a>,
    scope: Scope<'a>,
    /// What each instance has become.
    values: FxHashMap<Inst, Value>,
    accumulators: FxHashMap<Inst, Variable>,
    arrays: FxHashMap<Inst, Array>,
    /// Buffers, each with its writer.
    writers: Vec<(Variable, Variable)>,
}

/// What surrounds the item that is being lowered.
#[derive(Default)]
struct Scope<'a> {
    vector: Option<Vector>,
    /// Whether that is a CPU's loop over the whole extent of its variable.
    is_whole: bool,
    strip: Option<Strip<'a>>,
    /// The item itself.
    item: Option<&'a Item>,
    cooperative: Option<&'a CooperativeLoop>,
    /// Whether all of that loop's elements in the present step are known to exist.
    in_range: bool,
    transposed: Transposed<'a>,
    /// The variables of gathers that are vectors.
    varying: VarSet,
}

#[derive(Clone, Copy)]
struct Vector {
    var: Var,
    lanes: usize,
    /// Whether only some lanes may be real.
    partial: bool,
}

/// The kernel, and what its variables are called. `index` is the type of its indices.
pub(crate) fn lower(
    tree: &LoopTree,
    labels: Labels,
    parameters: &[Parameter],
    index: DType,
) -> (Kernel, Names) {
    let mut space = tree.schedule.space.clone();
    let lane = space.var(16);
    let (mapping, counters) = match &tree.distribution {
        Distribution::Ranges(share) => {
            let (first, last, grain) = (share.first, share.last, share.grain);
            let (points, streams) = (share.points.clone(), tree.streams.clone());
            (Mapping::Ranges { first, last, points, grain, streams }, None)
        }
        Distribution::WorkGroups(plan) => {
            let counters = work_group::counters(&mut space, plan);
            let &WorkGroupPlan { work_group, thread_group, interleaved, .. } = plan;
            (
                Mapping::WorkGroups { work_group, thread_group, interleaved, counters },
                Some(counters),
            )
        }
    };
    let [strip_number, counter, own_start, own_end] = [(); 4].map(|()| space.var(MAX_ELEMENTS));
    let variables =
        Variables::new(labels, parameters, verbatim::forms(&tree.schedule, labels.flow));
    let (scope, values, accumulators, arrays, writers) = Default::default();
    let mut lowering = Lowering {
        tree,
        space,
        lane,
        strip_number,
        counter,
        own_bounds: [own_start, own_end],
        counters,
        index,
        variables,
        scope,
        values,
        accumulators,
        arrays,
        writers,
    };
    let body = if counters.is_some() { lowering.work_item() } else { lowering.block(&tree.body) };
    let body = lowering.with_writers(body);

    let (mut checks, mut floored) = (false, BTreeSet::new());
    walk(&body, &mut |statement| {
        checks |= matches!(statement, Statement::Check { .. });
        statement.visit(&mut |part| {
            if let Use::Index(index) = part {
                find_floored(index, &lowering.space, &mut floored);
            }
        });
    });
    let Variables { declarations: variables, names, scratch, .. } = lowering.variables;
    let indices = Vec::new();
    (Kernel { variables, checks, scratch, mapping, index, lane, floored, indices, body }, names)
}

fn find_floored(index: &Index, space: &Space, floored: &mut BTreeSet<Atom>) {
    for (atom, _) in index.terms() {
        if let Atom::Div(x, by) | Atom::Mod(x, by) = atom
            && !(space.is_natural(x) && space.is_positive(by))
        {
            floored.insert(atom.clone());
        }
        atom.operands().iter().for_each(|operand| find_floored(operand, space, floored));
    }
}

impl<'a> Lowering<'a> {
    fn block(&mut self, items: &'a [Item]) -> Vec<Statement> {
        let (uses, mut out) = (self.uses(items), Vec::new());
        let spans = self.open_spans(items, &mut out);
        let is_first_part = |inner: &&Loop| inner.range.0.is(0);
        let alone = items.iter().filter_map(Item::as_loop).filter(is_first_part).count() == 1;
        let mut rest = items.iter().enumerate();
        while let Some((place, item)) = rest.next() {
            if let Item::Loop(inner) = item {
                let later = items[place + 1..].iter().map_while(Item::as_loop);
                let parts: Vec<&Loop> = [inner]
                    .into_iter()
                    .chain(later.take_while(|part| !is_first_part(part)))
                    .collect();
                if let Some(statements) = self.divided_loop(&parts, alone) {
                    out.extend(statements);
                    rest.by_ref().take(parts.len() - 1).for_each(drop);
                    continue;
                }
            }
            out.extend(self.transpositions(&spans, place, false));
            self.item(&items[place..], &uses, &mut out);
            out.extend(self.transpositions(&spans, place, true));
        }
        self.scope.transposed.open.truncate(spans.start);
        out
    }

    /// Lowers the first of the items. `uses` are those of its block.
    fn item(&mut self, items: &'a [Item], uses: &FxHashMap<Inst, usize>, out: &mut Vec<Statement>) {
        self.scope.item = items.first();
        match &items[0] {
            Item::Compute(id) => self.compute(*id, uses.get(id) == Some(&1), out),
            Item::Begin(id) => self.begin(*id, items, out),
            Item::Feed { into, inst, position } => self.feed(*into, *inst, position, out),
            Item::End(id) => self.finish(*id, out),
            Item::Store { mode: StoreMode::Skipped, .. } => {}
            Item::Store { value, inst, offset, .. }
                if let Some(scatter) = &self.tree.schedule.scatter =>
            {
                out.push(self.scatter(*value, *inst, offset, scatter.combine))
            }
            Item::Store { value, inst, offset, mode } => {
                let mut store = self.store(*value, *inst, offset, *mode);
                if *mode == StoreMode::Conditional {
                    let conditions = self.tree.changes(*value, *inst, offset).into_iter();
                    let either = |a, b| Expr::map(MapOp::Or, DType::Bool, vec![a, b]);
                    let any = conditions.map(|id| self.value(id)).reduce(either);
                    store = Statement::IfAny(any.expect("it has a condition"), vec![store]);
                }
                out.extend(self.guarded(store));
            }
            Item::Prefetch { value, offset, row } => {
                self.prefetch(*value, offset, row.as_ref(), out)
            }
            Item::Loop(inner) if inner.lanes > 1 => {
                out.push(self.within_bounds(inner, |this, start, end| match inner.strip {
                    1 => Statement::Vectors(
                        this.vector_loop(inner, start, end, |this| this.block(&inner.body)),
                    ),
                    _ => this.strips(inner, start, end),
                }))
            }
            Item::Loop(inner) => out.push(self.scalars(inner)),
        }
    }

    /// Declares what the items `after` it feed.
    fn begin(&mut self, id: Inst, after: &[Item], out: &mut Vec<Statement>) {
        let op = &self.tree.schedule.insts[id].op;
        if let Operation::Fill { length, combine, .. } = op {
            out.extend(self.begin_array(id, length, *combine, 1));
        } else if let Operation::Extra(Tiling::Tile(tile)) = op {
            self.begin_tile(id, tile, out);
        } else {
            out.push(self.begin_accumulator(id, after));
        }
    }

    fn feed(&self, into: Inst, element: Inst, position: &Index, out: &mut Vec<Statement>) {
        let op = &self.tree.schedule.insts[into].op;
        if let Operation::Fill { combine, .. } = *op {
            out.push(self.fill(into, element, position, combine));
        } else if let Operation::Extra(Tiling::Tile(tile)) = op {
            self.multiply(into, tile, element, position, out);
        } else {
            out.push(self.accumulate(into, element, position));
        }
    }

    /// The lanes of an instance that has another row in each, or else 1.
    fn lanes_across(&self, id: Inst) -> usize {
        let vector = self.scope.vector.filter(|vector| self.tree.free[id].contains(vector.var));
        vector.map_or(1, |vector| vector.lanes)
    }

    fn scalars(&mut self, inner: &'a Loop) -> Statement {
        // The tail of a vector loop runs once, and is not worth the code.
        let in_tail =
            self.counters.is_none() && self.scope.vector.is_some_and(|vector| vector.partial);
        let body = self.block(&inner.body);
        let (start, end) = (inner.start.clone(), inner.end.clone());
        Statement::Loop { var: inner.var, start, end, unrolled: inner.unrolled && !in_tail, body }
    }

    /// The part `start..end` of a vector loop, with the statements that `body` makes.
    fn vector_loop(
        &mut self,
        inner: &Loop,
        start: Index,
        end: Index,
        mut body: impl FnMut(&mut Self) -> Vec<Statement>,
    ) -> Vectors {
        let Loop { var, lanes, unrolled, grouped, overlaps, .. } = *inner;
        self.scope.is_whole = inner.start == 0.into() && inner.end == self.space.extent(var).into();
        let mut body = |partial| {
            self.scope.vector = Some(Vector { var, lanes, partial });
            body(self)
        };
        let has_tail = !overlaps && !(inner.end.clone() - &inner.start).is_multiple(lanes);
        let (whole, tail) = (body(false), if has_tail { body(true) } else { Vec::new() });
        self.scope.vector = None;
        let overlap = overlaps
            .then(|| Overlap { counter: self.counter, last: &inner.range.1 - lanes as i64 });
        Vectors { var, start, end, lanes, unrolled, grouped, whole, tail, overlap }
    }
}
