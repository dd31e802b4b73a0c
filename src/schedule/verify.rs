//! Checks that a schedule still stores what its region does, each element once.
//!
//! Tiles make the bounds of loops depend on one another, so the loops are also run, on numbers, at
//! sample sizes. That takes a few steps for each loop, however long it is.

use cranelift_entity::SecondaryMap;
use kfuse_ir::{Dim, MAX_ELEMENTS};

use super::tree::Share;
use super::{Context, Free, Operation, Schedule, Tiling};
use crate::index::{Atom, Index, Space, Var, VarSet};
use crate::region::{Store, is_dense};
use crate::stage::{Verdict, require};

/// Up to so many points of a loop are each run.
const FEW: i64 = 64;

impl Schedule {
    /// The part that is cheap enough for every build.
    pub(super) fn verify_outputs(&self, cx: &Context) -> Verdict {
        for value in cx.region.stored() {
            let times = self.stores.iter().filter(|store| store.value == value).count();
            require(times == 1, || format!("{value} has {times} stores"))?;
        }
        require(self.stores.len() == cx.region.stored().count(), || {
            "it stores what the region does not".to_owned()
        })
    }

    /// `share` is how work-items divide the parallel loops, if they do so by ranges.
    pub(super) fn verify(&self, cx: &Context, share: Option<&Share>) -> Verdict {
        self.verify_outputs(cx)?;
        let loaded = cx.region.loaded();
        for (id, inst) in self.insts.iter() {
            require(inst.args.iter().all(|&arg| arg < id), || {
                format!("{id} comes before an operand")
            })?;
            require(inst.op.source().is_none_or(|value| loaded.contains(&value)), || {
                format!("{id} reads what the region does not")
            })?;
            let is_array = |op: &Operation| {
                matches!(op, Operation::Fill { .. } | Operation::Extra(Tiling::Tile(_)))
            };
            require(
                !matches!(inst.op, Operation::Fetch(_)) || is_array(&self.insts[inst.args[0]].op),
                || format!("{id} fetches from no array"),
            )?;
            // Once they are shared out, the loops of tiles and blocks are no longer whole.
            require(share.is_some() || self.is_fed_whole(&inst.op), || {
                format!("the loops do not feed {id} each element once")
            })?;
        }
        let given = share.map_or(VarSet::default(), |share| VarSet::from(share.first) | share.last);
        let free = Free::given(self, given);
        self.stores.iter().try_for_each(|store| {
            let (value, count) = (store.value, cx.flow[store.value].count());
            require(VarSet::from(&store.vars).covers(free[store.inst]), || {
                format!("{value} depends on a loop that it is not in")
            })?;
            require(store.vars.starts_with(&self.parallel), || {
                format!("several work-items would store {value}")
            })?;
            require(self.insts[store.inst].dtype == cx.flow.incoming_type(value), || {
                format!("{value} is stored from another type")
            })?;
            if let Some(scatter) = &self.scatter {
                let (count, along) = (cx.flow[cx.flow[value].args[2]].count(), &scatter.along);
                let is_serial = store.vars[self.parallel.len()..]
                    .iter()
                    .filter(|&&var| self.collides(var))
                    .eq(along);
                let is_whole = self.run(store, &count, share).is_none_or(|run| run.0);
                return require(is_serial && is_whole, || {
                    format!("the loops do not meet the contributions to {value} once and in order")
                });
            }
            require(
                self.has_dense_strides(store, &count) && self.visits_all(store, &count, share),
                || format!("the loops do not meet each element of {value} once"),
            )
        })
    }

    fn has_dense_strides(&self, store: &Store, count: &Dim) -> bool {
        // A step down the rows of several axes has no one stride.
        if !(self.steps() & &store.vars).is_empty() {
            return true;
        }
        // A loop that was fused is taken apart again.
        let (mut space, mut offset) = (self.space.clone(), store.offset.clone());
        let mut loops = VarSet::from(&store.vars);
        while let Some((var, outer, inner)) = divided_loop(&space, &offset) {
            let part = space.var(&inner);
            space.set_range(var, (Dim::default(), outer));
            offset = space.substitute(&offset, var, &(Index::from(var) * &inner + part));
            loops = loops | part;
        }
        is_dense(&space, &Vec::from_iter((offset.vars() & loops).iter()), &offset, count)
    }

    /// Whether, over all tiles and blocks, a reduction or an array is fed each of its elements.
    fn is_fed_whole(&self, op: &Operation) -> bool {
        let (loops, Some(position)) = (op.loops(), op.index()) else { return true };
        let bounds = loops.iter().filter_map(|var| self.loop_bounds.get(var));
        let mentioned = bounds.map(|(start, end)| start.vars() | end.vars()).collect::<VarSet>()
            | position.vars();
        // Steps go through their rows together with all the tiles and blocks around them.
        let stepped = !(self.steps() & loops).is_empty();
        let mentioned = if stepped { mentioned | &self.parallel } else { mentioned };
        let dividers = (mentioned - loops).iter().filter(|&var| self.points_of(var).is_some());
        let vars: Vec<Var> = dividers.chain(loops.iter().copied()).collect();
        let lengths =
            vars.iter().map(|&var| self.points_of(var).unwrap_or(self.space.extent(var).clone()));
        let count = Dim::product(&lengths.collect::<Vec<_>>());
        // A product's tile takes in whole blocks.
        let takes_elements = matches!(op, Operation::Reduce { .. } | Operation::Fill { .. });
        let run = Run::new(self, position, &vars, &count).filter(|_| takes_elements);
        run.is_none_or(|mut run| run.points(&vars) == self.space.bounds.sample(&count).into())
    }

    /// Whether the loops have as many points as the value has elements, from its first to its last.
    fn visits_all(&self, store: &Store, count: &Dim, share: Option<&Share>) -> bool {
        self.run(store, count, share)
            .is_none_or(|run| run == (true, (0, self.space.bounds.sample(count) - 1)))
    }

    /// Whether a store's loops have `count` points at the sample sizes, and its least and greatest offset.
    fn run(&self, store: &Store, count: &Dim, share: Option<&Share>) -> Option<(bool, (i64, i64))> {
        let sample = |dim: &Dim| self.space.bounds.sample(dim);
        let mut run = Run::new(self, &store.offset, &store.vars, count)?;
        let points = match share {
            None => run.points(&store.vars),
            Some(share) => {
                let all = sample(&share.points);
                let ranges = [(0, all / 3), (all / 3, all)].into_iter();
                let each = ranges.filter(|(first, last)| first < last).map(|(first, last)| {
                    (run.corners[share.first], run.corners[share.last]) = ([first; 2], [last; 2]);
                    run.points(&store.vars)
                });
                each.sum()
            }
        };
        Some((points == sample(count).into(), run.offsets))
    }
}

/// A variable that an index divides by a factor of its extent, with the other factor and that one.
fn divided_loop(space: &Space, index: &Index) -> Option<(Var, Dim, Dim)> {
    index.terms().iter().find_map(|(atom, _)| {
        let (Atom::Div(x, by) | Atom::Mod(x, by)) = atom else { return None };
        let own = || Some((x.as_var()?, space.extent(x.as_var()?).exact_div(by)?, by.clone()));
        own().or_else(|| divided_loop(space, x))
    })
}

/// Runs nested loops.
struct Run<'a> {
    schedule: &'a Schedule,
    offset: &'a Index,
    /// The least and the greatest value of each open loop. They are equal where the bounds of an
    /// inner loop depend on it.
    corners: SecondaryMap<Var, [i64; 2]>,
    /// The least and the greatest offset so far.
    offsets: (i64, i64),
}

impl<'a> Run<'a> {
    /// `None` if no call has the sample sizes, as where one size must exceed another.
    fn new(
        schedule: &'a Schedule,
        offset: &'a Index,
        vars: &[Var],
        count: &Dim,
    ) -> Option<Run<'a>> {
        let mut lengths = vars.iter().map(|&var| schedule.space.extent(var)).chain([count]);
        let possible = lengths
            .all(|length| (1..=MAX_ELEMENTS).contains(&schedule.space.bounds.sample(length)));
        possible.then(|| Run {
            schedule,
            offset,
            corners: SecondaryMap::new(),
            offsets: (i64::MAX, i64::MIN),
        })
    }

    fn eval(&self, index: &Index, corner: usize) -> i64 {
        index.eval(&|dim| self.schedule.space.bounds.sample(dim), &|var| self.corners[var][corner])
    }

    /// How many points the loops have.
    fn points(&mut self, vars: &[Var]) -> i128 {
        let Some((&var, inner)) = vars.split_first() else {
            let [low, high] = [0, 1].map(|corner| self.eval(self.offset, corner));
            self.offsets = (self.offsets.0.min(low), self.offsets.1.max(high));
            return 1;
        };
        let Schedule { loop_bounds, space, .. } = self.schedule;
        let (first, last) = match loop_bounds.get(&var) {
            Some((start, end)) => (self.eval(start, 0), self.eval(end, 0) - 1),
            None => (0, space.bounds.sample(space.extent(var)) - 1),
        };
        let mut inner_bounds = inner.iter().filter_map(|var| loop_bounds.get(var));
        if last < first {
            0
        } else if inner_bounds.any(|(start, end)| (start.vars() | end.vars()).contains(var)) {
            // Either end may be cut short. Between them, the inner loops only ever get shorter, unless
            // there are few.
            let parts = [(first, first), (first + 1, last - 1), (last.max(first + 1), last)];
            parts.into_iter().map(|part| self.sum(var, inner, part)).sum()
        } else {
            self.corners[var] = [first, last];
            self.points(inner).saturating_mul((last - first + 1).into())
        }
    }

    /// The points of `inner` for all values of `var` in a range over which their number never grows.
    fn sum(&mut self, var: Var, inner: &[Var], (first, last): (i64, i64)) -> i128 {
        if last < first {
            return 0;
        }
        let mut at = |value| {
            self.corners[var] = [value; 2];
            self.points(inner)
        };
        let (each, middle) = (at(first), first.midpoint(last));
        if first == last || (last - first > FEW && at(last) == each) {
            each.saturating_mul((last - first + 1).into())
        } else {
            self.sum(var, inner, (first, middle)) + self.sum(var, inner, (middle + 1, last))
        }
    }
}
