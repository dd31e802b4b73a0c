//! Works out how well a kernel's accesses coalesce on a GPU, from the addresses that one warp has in
//! the first step of each loop. Addresses that the data gives are left out, and so are routines.

use kfuse_ir::Dim;
use rustc_hash::{FxHashMap, FxHashSet};

use super::uses::Use;
use super::{Access, Kernel, Mapping, Memory, Pattern, Statement};
use crate::index::{Index, Var};
use crate::machine::SECTOR;

const WARP: usize = 32;
const LANES: usize = 16;

/// A number for each lane of each work-item.
type Values = Vec<i64>;

struct Warp<'a> {
    kernel: &'a Kernel,
    size: &'a dyn Fn(&Dim) -> i64,
    known: FxHashMap<Var, Values>,
    /// The sectors that would hold all accessed bytes, and those that the accesses touch.
    least: f64,
    touched: f64,
}

impl Kernel {
    /// The share of the sectors touched that the bytes would fill, in a launch of so many work-items.
    pub fn coalescing(&self, work_items: usize, size: &dyn Fn(&Dim) -> i64) -> Option<f64> {
        let Mapping::WorkGroups { work_group, thread_group, interleaved, counters } = self.mapping
        else {
            return None;
        };
        // The first and the last group may be at an edge.
        let first = work_items / work_group / 3 * work_group;
        let each = |value: &dyn Fn(usize, usize) -> usize| {
            (0..WARP * LANES).map(|i| value(first + i / LANES, i % LANES) as i64).collect()
        };
        let apart = if interleaved { work_group / thread_group } else { 1 };
        let known = FxHashMap::from_iter([
            (counters.task, each(&|item, _| item / (apart * thread_group) * apart + item % apart)),
            (counters.member, each(&|item, _| item / apart % thread_group)),
            (self.lane, each(&|_, lane| lane)),
        ]);
        let mut warp = Warp { kernel: self, size, known, least: 0.0, touched: 0.0 };
        warp.run(&self.body, &Vec::from_iter(0..WARP.min(work_group)), 1.0);
        (warp.touched > 0.0).then(|| warp.least / warp.touched)
    }
}

impl Warp<'_> {
    fn eval(&self, index: &Index) -> Option<Values> {
        let at = |i| index.eval(&self.size, &|var| self.known[&var][i]);
        let is_known = index.vars().iter().all(|var| self.known.contains_key(&var));
        is_known.then(|| (0..WARP * LANES).map(at).collect())
    }

    fn define(&mut self, var: Var, values: Option<Values>) {
        match values {
            Some(values) => self.known.insert(var, values),
            None => self.known.remove(&var),
        };
    }

    /// Those of the work-items for which `a < b`, if that is known.
    fn below(&self, items: &[usize], a: &Index, b: &Index) -> Vec<usize> {
        let gap = self.eval(&(b.clone() - a));
        let holds = |item: &usize| gap.as_ref().is_none_or(|gap| gap[item * LANES] > 0);
        items.iter().copied().filter(holds).collect()
    }

    /// The work-items `items` run the statements so many times.
    fn run(&mut self, statements: &[Statement], items: &[usize], times: f64) {
        for statement in statements.iter().filter(|_| !items.is_empty()) {
            statement.visit(&mut |part| {
                if let Use::Access(access) = part {
                    self.count(access, items, times);
                }
            });
            let (mut items, mut times) = (items.to_vec(), times);
            let mut enter = |this: &mut Self, var: Var, [start, end]: [&Index; 2], step: usize| {
                let trips =
                    this.eval(&(end.clone() - start)).map_or(1, |trips| trips[items[0] * LANES]);
                times *= (trips as f64 / step as f64).max(1.0);
                items = this.below(&items, start, end);
                this.define(var, this.eval(start));
            };
            if let Statement::Loop { var, start, end, .. } = statement {
                enter(self, *var, [start, end], 1);
            } else if let Statement::Vectors(own) = statement {
                enter(self, own.var, [&own.start, &own.end], own.lanes);
            } else if let Statement::When(pairs, _) = statement {
                items = pairs.iter().fold(items, |left, (a, b)| self.below(&left, a, b));
            } else if let Statement::Define(var, index) = statement {
                self.define(*var, self.eval(index));
            } else if let Statement::Check { var, .. } = statement {
                self.define(*var, None);
            }
            self.run(statement.bodies()[0], &items, times);
        }
    }

    fn count(&mut self, Access { array, of, pattern }: &Access, items: &[usize], times: f64) {
        let (dtype, memory) = self.kernel.variables[*array].storage();
        let Some(offsets) = self.eval(pattern.index()).filter(|_| memory == Memory::Global) else {
            return;
        };
        let stride = match pattern {
            Pattern::Mostly { .. } | Pattern::Scattered { .. } => None,
            Pattern::Element(_) => Some(0),
            Pattern::Shuffled { stride, .. } => Some(*stride),
            Pattern::Strided { stride, .. } => Some((self.size)(stride)),
            Pattern::Contiguous(_)
            | Pattern::Aligned(_)
            | Pattern::Streamed(_)
            | Pattern::Buffered { .. }
            | Pattern::Leading { .. } => Some(1),
        };
        let element = |item: usize, lane: usize| match stride {
            Some(stride) => offsets[item * LANES] + stride * lane as i64,
            None => offsets[item * LANES + lane],
        };
        let lanes = |&item: &usize| (0..of.lanes).map(move |lane| element(item, lane));
        let (elements, bytes) = (FxHashSet::from_iter(items.iter().flat_map(lanes)), dtype.bytes());
        let sectors =
            FxHashSet::from_iter(elements.iter().map(|at| at * bytes as i64 / SECTOR as i64));
        self.least += times * (elements.len() * bytes).div_ceil(SECTOR) as f64;
        self.touched += times * sectors.len() as f64;
    }
}
