//! Widens a vector loop whose inner loops walk down many rows. One vector would take a single line
//! from each row, which memory serves slowly. A strip of vectors takes a long run.

use kfuse_ir::op::{BLOCK, LANES};

use crate::index::{Index, Var, VarSet};
use crate::knobs::Knob;
use crate::machine::held_bytes;
use crate::region::Inst;
use crate::schedule::tree::{each_loop, loops_mut};
use crate::schedule::{
    Context, Distribution, Item, Loop, LoopTree, Operation, Span, Spans, segments, walk,
};

/// The hardware follows this many runs at once by itself.
const STREAMS: f64 = 8.0;
/// A buffer smaller than this stays in a near cache, and rows nearer than this are one run.
const LARGE_BYTES: f64 = (256 << 10) as f64;
const FAR_BYTES: f64 = 128.0;
/// Lanes up to this many elements apart still take one run together.
const NEAR: f64 = 16.0;
/// The run that a strip should take from each row.
const RUN_BYTES: usize = 4096;
/// The room for what the segments of one kernel's strips carry.
const ROOM: usize = 144 << 10;
/// How much a strip may read if a later pass is to find it in the cache.
const REREAD_BYTES: f64 = (256 << 10) as f64;

pub(super) fn widen_to_strips(tree: &mut LoopTree, cx: &Context) {
    let (mut body, mut room) = (std::mem::take(&mut tree.body), ROOM);
    let mut shared_width = None;
    each_loop(&mut body, &mut |inner| {
        if inner.lanes > 1 && !inner.is_innermost() {
            Strip { tree, cx, var: inner.var }.widen(inner, &mut room);
            if inner.strip > 1 && tree.schedule.parallel.last() == Some(&inner.var) {
                shared_width = shared_width.max(Some(inner.strip * inner.lanes));
            }
        }
    });
    tree.body = body;
    if let (Some(width), Distribution::Ranges(share)) = (shared_width, &mut tree.distribution) {
        // Shares narrower than a strip would shorten its runs, so each core then gets just one.
        let points = tree.schedule.space.bounds.least(&share.points).max(0) as usize;
        if (1..width * cx.machine.work_items).contains(&points) {
            let shares = (points / (width * cx.machine.cores)).max(1) * cx.machine.cores;
            share.grain = points.div_ceil(shares).next_multiple_of(share.grain);
        }
    }
}

struct Strip<'a> {
    tree: &'a LoopTree,
    cx: &'a Context<'a>,
    /// The vector loop.
    var: Var,
}

impl Strip<'_> {
    fn widen(&self, columns: &mut Loop, room: &mut usize) {
        let mut narrowest = usize::MAX;
        let rows = self.mark(&mut columns.body, &mut narrowest);
        let bytes = self.carried_bytes(&columns.body, &mut Vec::new()).map(|b| b * columns.lanes);
        let passes = loops_mut(&mut columns.body)
            .filter(|inner| inner.encloses_strip && inner.range.0.is(0))
            .count();
        if let Some(bytes) = bytes.filter(|_| columns.body.iter().any(Item::encloses_strip)) {
            let most =
                if passes > 1 { (REREAD_BYTES / rows).max(1024.0) as usize } else { usize::MAX };
            let run = self.cx.machine.knobs.scale(Knob::Tile, RUN_BYTES).min(most);
            let needed = (columns.trips / columns.lanes as f64).ceil() as usize;
            let wanted = (run / narrowest / columns.lanes).min(needed);
            let widest = self.cx.machine.dice.pick(wanted, &[2, 3, 8]).min(*room / bytes.max(1));
            // Strips of equal width leave no narrow one at the end.
            columns.strip = needed.div_ceil(needed.div_ceil(widest.max(1)).max(1)).max(1);
            *room -= if columns.strip > 1 { columns.strip * bytes } else { 0 };
        }
        if columns.strip == 1 {
            each_loop(&mut columns.body, &mut |inner| inner.encloses_strip = false);
        }
    }

    /// Marks the loops that should run outside the strip, and returns how many rows the items
    /// reach. `narrowest` gets the fewest bytes that a lane takes of such a row.
    fn mark(&self, items: &mut [Item], narrowest: &mut usize) -> f64 {
        loops_mut(items).fold(1.0, |most, inner| {
            let (within, bytes) = (self.mark(&mut inner.body, narrowest), self.far_element(inner));
            let rows = within * bytes.map_or(1.0, |_| inner.trips);
            inner.encloses_strip = inner.body.iter().any(Item::encloses_strip)
                || self.cx.machine.dice.choose(rows > STREAMS, 2);
            *narrowest = bytes.unwrap_or(usize::MAX).min(*narrowest);
            rows.max(most)
        })
    }

    /// The fewest bytes that a lane takes of a row, if the loop moves on to other rows.
    fn far_element(&self, inner: &Loop) -> Option<usize> {
        let (schedule, mut gathered, mut sizes) =
            (&self.tree.schedule, VarSet::default(), Vec::new());
        let bounds = &schedule.space.bounds;
        let size = |offset: &Index, var| offset.stride(var).map(|stride| bounds.distance(&stride));
        walk(&inner.body, &mut |item| {
            if let Item::Compute(id) = *item
                && let Operation::Check(var) = schedule.insts[id].op
                && self.tree.free[id].contains(inner.var)
            {
                gathered = gathered | var;
            }
            let Some((value, offset)) = item.access(schedule) else { return };
            let (value, vars) = (&self.cx.flow[value], offset.vars());
            let bytes = value.dtype.bytes();
            let apart = size(offset, self.var).filter(|apart| (1.0..=NEAR).contains(apart));
            let is_far = size(offset, inner.var).is_none_or(|row| row * bytes as f64 >= FAR_BYTES)
                || !(vars & gathered).is_empty();
            // The few rows of a window were in the one before it too.
            let is_window = inner.trips <= 2.0 * STREAMS
                && schedule.space.typical(vars) >= 2.0 * bounds.typical(&value.count());
            if is_far && !is_window && bounds.typical(&value.bytes()) >= LARGE_BYTES {
                sizes.extend(apart.map(|apart| bytes * apart as usize));
            }
        });
        sizes.into_iter().min()
    }

    /// What the segments among the items carry for each lane. `None` if they cannot.
    fn carried_bytes<'a>(&self, items: &'a [Item], open: &mut Vec<Span<'a>>) -> Option<usize> {
        let (tree, outer, mut bytes) = (self.tree, open.len(), 0);
        let varies = |id: Inst| tree.free[id].contains(self.var);
        if items.iter().any(|item| matches!(*item, Item::Begin(id) if !varies(id))) {
            return None;
        } else if !items.iter().any(Item::encloses_strip) {
            return Some(0);
        }
        let is_served = |item: &Item| open.iter().any(|span| span.serves(item));
        let (flow, schedule, free) = (self.cx.flow, &tree.schedule, &tree.free);
        open.extend(Spans { flow, schedule, free, across: self.var }.of(items, &is_served));
        let sizes = open[outer..].iter().map(|span| (span, flow[span.value].dtype.bytes()));
        bytes += sizes.map(|(span, size)| span.pitch(size) * size).sum::<usize>();
        for (place, segment) in segments(items) {
            let after = &items[place + segment.len()..];
            let carried = tree.carried(self.var, segment, after);
            for id in carried.values {
                let inst = &schedule.insts[id];
                if matches!(inst.op, Operation::Check(_) | Operation::Factors) {
                    return None;
                }
                bytes += held_bytes(inst.dtype);
            }
            bytes += carried.states.into_iter().map(|id| self.state_bytes(id)).sum::<usize>();
            if let Some(rows) = after.first().and_then(Item::as_loop) {
                bytes += self.carried_bytes(&rows.body, open)?;
            }
        }
        open.truncate(outer);
        Some(bytes)
    }

    /// A bound on what one lane holds of a reduction, a scan or an array.
    fn state_bytes(&self, id: Inst) -> usize {
        let schedule = &self.tree.schedule;
        let inst = &schedule.insts[id];
        let dtype = schedule.insts[inst.args[0]].dtype;
        let most = schedule.space.bounds.most(&schedule.space.volume(inst.op.loops())) as usize;
        let stack = |block: usize| 3 + most.div_ceil(block).max(1).ilog2() as usize;
        let elements = if let Operation::Fill { length, .. } = &inst.op {
            length.fixed().expect("no vector loop has an array in scratch")
        } else if let Operation::Reduce { reducer, pairs, .. } = inst.op {
            match reducer.is_ordered(dtype) {
                true if pairs => stack(1),
                true => most.min(LANES).next_power_of_two() + stack(BLOCK),
                false => 3,
            }
        } else {
            stack(BLOCK).max(6)
        };
        elements * held_bytes(dtype)
    }
}
