//! Checks a loop tree against its schedule: each item has what it uses, and the loops bring every
//! store and every reduction each of its elements once.

use cranelift_entity::SecondaryMap;
use kfuse_ir::Dim;

use super::{Item, Loop, LoopTree, StoreMode, may_overlap, walk};
use crate::index::{Index, Space, Var, VarSet};
use crate::region::{Inst, Store};
use crate::schedule::Operation;
use crate::schedule::passes::in_place::is_unchanged;
use crate::stage::{Verdict, require};

/// What surrounds a list of items.
#[derive(Clone, Copy, Default)]
struct Scope {
    vars: VarSet,
    innermost: Option<Var>,
    in_vector: bool,
    /// Whether a loop here may enclose a strip.
    in_strip: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Progress {
    #[default]
    Absent,
    Begun,
    Ready,
}

impl LoopTree {
    pub fn verify(&self) -> Verdict {
        let scope = Scope { vars: self.distribution.given(), ..Scope::default() };
        self.verify_block(
            &self.body,
            scope,
            &mut self.schedule.space.clone(),
            &mut SecondaryMap::new(),
        )?;
        self.schedule.stores.iter().try_for_each(|store| {
            let stores =
                |item: &Item| matches!(item, Item::Store { value, .. } if *value == store.value);
            require(self.visits_once(&self.body, &store.vars, &stores), || {
                format!("the loops do not store each element of {} once", store.value)
            })
        })
    }

    /// In `space`, each open loop has the range of its present part.
    fn verify_block(
        &self,
        items: &[Item],
        mut scope: Scope,
        space: &mut Space,
        progress: &mut SecondaryMap<Inst, Progress>,
    ) -> Verdict {
        let insts = &self.schedule.insts;
        // What to restore at the end, and the arrays with the place of the last loop that fills each.
        let (mut outside, mut filling) = (Vec::new(), Vec::new());
        for (place, item) in items.iter().enumerate() {
            let is = |id: Inst, wanted: Progress| {
                require(progress[id] == wanted, || format!("{id} is used where it is not at hand"))
            };
            let in_scope = |index: &Index| {
                require(scope.vars.covers(index.vars()), || format!("{index} is outside its loops"))
            };
            let mut advance = None;
            match item {
                &Item::Compute(id) => {
                    insts[id].args.iter().try_for_each(|&arg| is(arg, Progress::Ready))?;
                    insts[id].op.index().map_or(Ok(()), in_scope)?;
                    require(insts[id].op.loops().is_empty(), || format!("nothing feeds {id}"))?;
                    if let Operation::Scan(_, var) = insts[id].op {
                        is(id, Progress::Begun)?;
                        require(scope.innermost == Some(var), || {
                            format!("the scan {id} is not right inside its loop")
                        })?;
                    } else if let Operation::Check(var) = insts[id].op {
                        // A second one would not compile, or would hide the first from its users.
                        require(!scope.vars.contains(var), || format!("{var} is declared twice"))?;
                        scope.vars = scope.vars | var;
                    }
                    advance = Some((id, Progress::Ready));
                }
                &Item::Begin(id) => {
                    let (later, loops) = (&items[place..], insts[id].op.loops());
                    let feeds = |item: &Item| item.feeds(id);
                    require(loops.is_empty() || self.visits_once(later, loops, &feeds), || {
                        format!("the loops do not feed {id} each element once")
                    })?;
                    require(!insts[id].op.is_reduction() || feeds_evenly(later, id), || {
                        format!("vectors of several widths feed {id}")
                    })?;
                    let last = later.iter().rposition(|item| contains(item, &feeds));
                    filling.extend(
                        last.filter(|_| !insts[id].op.is_reduction())
                            .map(|last| (id, place + last)),
                    );
                    advance = Some((id, Progress::Begun));
                }
                Item::Feed { into, inst, position } => is(*into, Progress::Begun)
                    .and(is(*inst, Progress::Ready))
                    .and(in_scope(position))?,
                &Item::End(id) => {
                    is(id, Progress::Begun)?;
                    advance = Some((id, Progress::Ready));
                }
                Item::Store { value, inst, offset, mode } => {
                    is(*inst, Progress::Ready).and(in_scope(offset))?;
                    let is_planned = |store: &Store| {
                        let planned = &insts[store.inst];
                        // Partitioning leaves a choice's operand in its place.
                        let same = planned.value == insts[*inst].value
                            || matches!(planned.op, Operation::Choose(_));
                        same && (store.value, &store.offset) == (*value, offset)
                    };
                    require(self.schedule.stores.iter().any(is_planned), || {
                        format!("the schedule does not store {inst} in {value} at {offset}")
                    })?;
                    let is_there = |&(input, output): &_| {
                        output == *value && is_unchanged(&self.schedule, *inst, input, offset)
                    };
                    require(
                        *mode != StoreMode::Skipped || self.in_place.iter().any(is_there),
                        || format!("a store of {value} is skipped that would change it"),
                    )?;
                    require(
                        *mode != StoreMode::Conditional
                            || !self.changes(*value, *inst, offset).is_empty(),
                        || format!("a store of {value} has no condition"),
                    )?;
                    require(
                        match mode {
                            StoreMode::Streamed => scope.in_vector && self.streams.is_some(),
                            StoreMode::Buffered => self.streams.is_some(),
                            StoreMode::Cached | StoreMode::Skipped | StoreMode::Conditional => true,
                        },
                        || format!("{value} cannot be streamed there"),
                    )?;
                }
                Item::Prefetch { offset, .. } => in_scope(offset)?,
                Item::Loop(inner @ Loop { var, start, end, lanes, body, range, .. }) => {
                    in_scope(start).and(in_scope(end))?;
                    // It would reuse what the outer loop computed for its own position.
                    require(!scope.vars.contains(*var), || {
                        format!("the loop {var} is inside itself")
                    })?;
                    require(*lanes == 1 || !scope.in_vector, || {
                        format!("the vector loop {var} is in another")
                    })?;
                    require(*lanes == 1 || self.schedule.keeps_order_in_vectors(*var), || {
                        format!("vectors of {var} would scatter in another order")
                    })?;
                    require(!inner.overlaps || self.is_repeatable(inner), || {
                        format!("the vectors of {var} must not overlap")
                    })?;
                    require(!inner.encloses_strip || scope.in_strip, || {
                        format!("the loop {var} has no strip to enclose")
                    })?;
                    let in_strip = inner.strip > 1 || inner.encloses_strip;
                    let in_vector = scope.in_vector || *lanes > 1;
                    let inside = Scope {
                        vars: scope.vars | *var,
                        innermost: Some(*var),
                        in_vector,
                        in_strip,
                    };
                    require(self.keeps_bounds(inner, space), || {
                        format!("the loop {var} does not meet each element of its range")
                    })?;
                    let whole = space.set_range(*var, range.clone());
                    self.verify_block(body, inside, space, progress)?;
                    space.set_range(*var, whole);
                }
            }
            let filled = filling
                .iter()
                .filter(|array| array.1 == place)
                .map(|array| (array.0, Progress::Ready));
            for (id, now) in advance.into_iter().chain(filled) {
                outside.push((id, std::mem::replace(&mut progress[id], now)));
            }
        }
        outside.into_iter().rev().for_each(|(id, before)| progress[id] = before);
        Ok(())
    }

    fn is_repeatable(&self, inner: &Loop) -> bool {
        let mut loaded = self.schedule.insts.values().filter_map(|inst| inst.op.source());
        let overwrites = loaded.any(|value| self.in_place.iter().any(|pair| pair.0 == value));
        inner.lanes > 1 && !overwrites && may_overlap(&self.schedule, inner, inner.lanes)
    }

    /// Whether a loop runs through just that part of its range which is within the schedule's bounds.
    fn keeps_bounds(
        &self,
        Loop { var, start, end, range: (least, most), .. }: &Loop,
        space: &Space,
    ) -> bool {
        let Some((first, last)) = self.schedule.loop_bounds.get(var).cloned() else {
            return (start, end) == (&least.into(), &most.into());
        };
        *start == if least.is(0) { first } else { space.max(first, least) }
            && *end == if most == space.extent(*var) { last } else { space.min(last, most) }
    }

    /// Whether one item that `is_wanted` runs at each point of the loops `vars`, and none elsewhere.
    fn visits_once(
        &self,
        items: &[Item],
        vars: &[Var],
        is_wanted: &impl Fn(&Item) -> bool,
    ) -> bool {
        let found: Vec<&Item> = items.iter().filter(|item| contains(item, is_wanted)).collect();
        let Some((&var, inner)) = vars.split_first() else {
            return matches!(found[..], [only] if is_wanted(only));
        };
        let mut reached = Dim::default();
        let each_follows = found.iter().all(|item| {
            let Item::Loop(part) = item else { return false };
            let (least, most) = &part.range;
            let follows = *least == std::mem::replace(&mut reached, most.clone());
            part.var == var && follows && self.visits_once(&part.body, inner, is_wanted)
        });
        each_follows && reached == *self.schedule.space.extent(var)
    }
}

/// Whether all the vector loops that feed a reduction have the same lanes.
fn feeds_evenly(items: &[Item], id: Inst) -> bool {
    let mut widths = Vec::new();
    walk(items, &mut |item| {
        let feeder = item.as_loop().filter(|inner| inner.body.iter().any(|item| item.feeds(id)));
        widths.extend(feeder.map(|inner| inner.lanes).filter(|&lanes| lanes > 1));
    });
    widths.windows(2).all(|pair| pair[0] == pair[1])
}

/// Whether the item, or one inside it, passes the test.
fn contains(item: &Item, test: &impl Fn(&Item) -> bool) -> bool {
    test(item)
        || item.as_loop().is_some_and(|inner| inner.body.iter().any(|item| contains(item, test)))
}
