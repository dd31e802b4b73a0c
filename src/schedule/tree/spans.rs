//! Finds spans. Where each lane of a vector works within a short run of memory of its own, one
//! transposition moves those runs to or from a private array, which spares an access for each lane.

use kfuse_ir::Dim;

use super::{Item, Loop, StoreMode};
use crate::flow::{Flow, ValueId};
use crate::index::{Atom, Index, Var, VarSet};
use crate::region::Inst;
use crate::schedule::{Free, Operation, Schedule};

/// The most elements in a span.
pub(crate) const LONGEST: usize = 512;
/// Moving an element that no access needs is worth it up to so many for each that one does.
const SPARSEST: f64 = 4.0;
/// Up to this distance between lanes, a shuffled load for each access is cheaper than a span.
const CLOSE: i64 = 4;

pub(crate) struct Span<'a> {
    pub value: ValueId,
    pub written: bool,
    /// The first lane's run. Where a loop may be empty, the end may come before the start.
    pub start: Index,
    pub end: Index,
    /// Its greatest length, and a typical one.
    pub most: usize,
    pub typical: f64,
    /// The distance between the lanes' runs, if it is always the same.
    pub stride: Option<Dim>,
    /// The places in its block of the first and the last item that needs it.
    pub first: usize,
    pub last: usize,
    /// The loads or stores that it serves, and how often they typically run.
    accesses: Vec<&'a Item>,
    served: f64,
    may_be_empty: bool,
}

/// What finds the spans in one vector loop.
#[derive(Clone, Copy)]
pub(crate) struct Spans<'a> {
    pub flow: &'a Flow,
    pub schedule: &'a Schedule,
    pub free: &'a Free,
    /// The vector loop.
    pub across: Var,
}

/// A load or a store, and what lies between it and the block that is searched.
struct Access<'a, 'b> {
    item: &'a Item,
    place: usize,
    loops: &'b [&'a Loop],
    /// The variables of those loops, and of the gathers in them.
    inner: VarSet,
}

impl Span<'_> {
    /// Whether the lanes' runs lie end to end, and are to be stored through a buffer.
    pub fn is_buffered(&self) -> bool {
        self.stride.as_ref().is_some_and(|stride| self.end.clone() - &self.start == stride.into())
            && matches!(self.accesses[0], Item::Store { mode: StoreMode::Buffered, .. })
    }

    /// The room for one lane's run in a strip, with elements of so many bytes. Runs of a round length
    /// get a little more, or all vectors of the strip would share their sets in the cache.
    pub fn pitch(&self, bytes: usize) -> usize {
        self.most + if (self.most * bytes).is_multiple_of(16) { 4_usize.div_ceil(bytes) } else { 0 }
    }

    pub fn serves(&self, item: &Item) -> bool {
        self.accesses.iter().any(|&access| std::ptr::eq(access, item))
    }
}

impl Spans<'_> {
    /// The spans that serve a whole block, for accesses that none of the `outer` ones serve.
    pub fn of<'a>(&self, items: &'a [Item], outer: &impl Fn(&Item) -> bool) -> Vec<Span<'a>> {
        let (mut spans, mut refused) = (Vec::<Span>::new(), Vec::new());
        for (place, item) in items.iter().enumerate() {
            self.each_access(item, place, &mut Vec::new(), VarSet::default(), &mut |access| {
                match self.span(&access).filter(|_| !outer(access.item)) {
                    Some(span) if !spans.iter_mut().any(|known| self.join(known, &span)) => {
                        spans.push(span)
                    }
                    Some(_) => {}
                    None => refused.extend(stored(access.item)),
                }
            });
        }
        spans.retain(|span| {
            let is_close = span
                .stride
                .as_ref()
                .and_then(Dim::as_constant)
                .is_some_and(|stride| stride.abs() <= CLOSE);
            // A span is written whole, so it must stand for every part of the store's loops.
            let suits = if span.written { !refused.contains(&span.value) } else { !is_close };
            suits
                && span.most > if span.stride.is_some() { 1 } else { 3 }
                && span.served * SPARSEST >= span.typical
        });
        spans
    }

    fn each_access<'a>(
        &self,
        item: &'a Item,
        place: usize,
        loops: &mut Vec<&'a Loop>,
        mut inner: VarSet,
        visit: &mut impl FnMut(Access<'a, '_>),
    ) {
        let Item::Loop(deeper) = item else { return visit(Access { item, place, loops, inner }) };
        loops.push(deeper);
        inner = inner | deeper.var;
        for item in &deeper.body {
            if let Item::Compute(id) = item
                && let Operation::Check(var) = self.schedule.insts[*id].op
            {
                inner = inner | var;
            }
            self.each_access(item, place, loops, inner, visit);
        }
        loops.pop();
    }

    /// The span of one access alone.
    fn span<'a>(&self, access: &Access<'a, '_>) -> Option<Span<'a>> {
        let (value, offset) = self.target(access.item)?;
        let (space, written) = (&self.schedule.space, stored(access.item).is_some());
        let stride = offset.stride(self.across);
        if stride.as_ref().map_or(offset.creeps(self.across), |stride| stride.is(0) || stride.is(1))
        {
            return None;
        }
        let (mut start, mut last) = (offset.clone(), offset.clone());
        let (mut most, mut typical, mut exact, mut counts) = (1_i64, 1.0, true, Vec::new());
        for (atom, scale) in offset.terms() {
            let term = Index::from(atom.clone());
            if (term.vars() & access.inner).is_empty() {
                continue;
            }
            let own = access.loops.iter().find(|inner| *atom == Atom::Var(inner.var));
            let (low, high) = match own {
                Some(inner) if written => self.whole(inner.var),
                Some(inner) => (inner.start.clone(), inner.end.clone() - 1),
                None if written || !access.inner.covers(term.vars()) => return None,
                None => (space.bound(&term, false)?.into(), space.bound(&term, true)?.into()),
            };
            let side = own.and_then(|inner| self.schedule.side(inner.var));
            let steps = match (high.clone() - &low).as_dim() {
                Some(steps) => steps.clone(),
                None => {
                    counts.extend((!written).then(|| high.clone() - &low + 1));
                    (side? - 1).into()
                }
            };
            let rises = space.bounds.is_natural(scale);
            let size = Some(if rises { scale.clone() } else { -scale })
                .filter(|size| space.bounds.is_natural(size))?;
            let (from, to) = if rises { (low, high) } else { (high, low) };
            (start, last) = (start + (from - &term) * scale, last + (to - &term) * scale);
            most = most.saturating_add(space.bounds.most(&(&steps * &size)));
            typical += (space.bounds.typical(&(steps + 1)) - 1.0) * space.bounds.typical(&size);
            exact &= own.is_some();
        }
        let is_inside = || {
            space.is_natural(&start)
                && space.is_negative(&(last.clone() - self.flow[value].count()))
        };
        let is_whole = !written || self.is_gapless(offset, access.inner);
        let moves = !((start.vars() | last.vars()) & access.inner).is_empty();
        if most > LONGEST as i64 || moves || !is_whole || !(exact || is_inside()) {
            return None;
        }
        // Only a part of a tile's side can be empty. A count of 0 or less then makes the length so too.
        let is_part = |inner: &&Loop| inner.range != (0.into(), space.extent(inner.var).clone());
        let may_be_empty = !counts.is_empty() && access.loops.iter().any(is_part);
        let shortened = |length, count| space.min(length, count * most);
        let length = counts.into_iter().filter(|_| may_be_empty).fold(last + 1 - &start, shortened);
        Some(Span {
            value,
            written,
            end: length + &start,
            start,
            most: most as usize,
            typical,
            stride,
            first: access.place,
            last: access.place,
            accesses: vec![access.item],
            served: access.loops.iter().map(|inner| inner.trips).product(),
            may_be_empty,
        })
    }

    /// The buffer and the offset, unless each lane gathers from a place of its own or may store nothing.
    fn target<'a>(&'a self, item: &'a Item) -> Option<(ValueId, &'a Index)> {
        let varies = |check: &Inst| self.free[*check].contains(self.across);
        let gathers =
            matches!(item, Item::Compute(id) if self.schedule.insts[*id].args.iter().any(varies));
        let is_conditional = matches!(item, Item::Store { mode: StoreMode::Conditional, .. });
        item.access(self.schedule).filter(|_| !gathers && !is_conditional)
    }

    /// The first and the last value of a variable, over all parts of its loop.
    fn whole(&self, var: Var) -> (Index, Index) {
        let all = || (0.into(), self.schedule.space.extent(var).into());
        let (start, end) = self.schedule.loop_bounds.get(&var).cloned().unwrap_or_else(all);
        (start, end - 1)
    }

    /// Whether the variables move an offset over consecutive elements.
    fn is_gapless(&self, offset: &Index, vars: VarSet) -> bool {
        let (mut left, mut stride) = (offset.vars() & vars, Dim::from(1));
        while let Some(var) = left.iter().find(|&var| offset.stride(var).as_ref() == Some(&stride))
        {
            (left, stride) = (left - var, stride * self.schedule.space.extent(var));
            if self.schedule.loop_bounds.contains_key(&var) {
                break;
            }
        }
        left.is_empty()
    }

    /// Makes `known` serve what `new` does too, if the two touch.
    fn join<'a>(&self, known: &mut Span<'a>, new: &Span<'a>) -> bool {
        let space = &self.schedule.space;
        let shift = (new.start.clone() - &known.start).as_dim().and_then(Dim::as_constant);
        let Some(shift) =
            shift.filter(|shift| (-(new.most as i64)..=known.most as i64).contains(shift))
        else {
            return false;
        };
        let most = (known.most as i64).max(shift + new.most as i64) - shift.min(0);
        let is_same = (&known.start, &known.end) == (&new.start, &new.end);
        let joins = (known.value, known.written, &known.stride)
            == (new.value, new.written, &new.stride)
            && (is_same || !(known.may_be_empty || new.may_be_empty))
            && most <= LONGEST as i64;
        if joins {
            known.typical = known.typical.max(shift as f64 + new.typical) - shift.min(0) as f64;
            known.start = known.start.clone() + shift.min(0);
            known.end = space.max(known.end.clone(), &new.end);
            (known.most, known.last) = (most as usize, new.last);
            known.accesses.extend(&new.accesses);
            known.served += new.served;
        }
        joins
    }
}

fn stored(item: &Item) -> Option<ValueId> {
    if let Item::Store { value, .. } = item { Some(*value) } else { None }
}
