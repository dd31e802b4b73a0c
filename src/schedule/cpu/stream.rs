//! Stores large outputs past the cache, which spares reading each line before it is written. A line
//! that is streamed only in part costs more than it saves.

use kfuse_ir::Dim;

use crate::flow::{Step, ValueId};
use crate::index::Index;
use crate::machine::LINE;
use crate::schedule::tree::each_item;
use crate::schedule::tree::spans::LONGEST;
use crate::schedule::{Context, Item, Loop, LoopTree, Schedule, StoreMode};

/// A run of this many bytes is long enough that the partial lines at its ends matter little.
const LONG_RUN: f64 = 8192.0;
/// Each buffer takes room on the stack, and each part of a loop that stores to it takes code.
const MOST_BUFFERED: usize = 8;
const MOST_PARTS: usize = 9;

/// A store and the loops around it, outermost first.
struct Site<'a> {
    value: ValueId,
    offset: &'a Index,
    loops: Vec<&'a Loop>,
}

pub(super) fn stream_stores(tree: &mut LoopTree, cx: &Context) {
    let (schedule, Context { flow, machine, region, .. }) = (&tree.schedule, cx);
    let buffers = region.loaded().into_iter().chain(region.stored());
    let moved = buffers.fold(Dim::default(), |sum, value| sum + flow[value].bytes());
    let excess = machine.streaming_bytes.map(|least| moved - least);
    let Some(excess) = excess.filter(|excess| schedule.space.bounds.likely_most(excess) >= 0)
    else {
        return;
    };

    let (mut sites, mut buffered) = (Vec::new(), Vec::new());
    find_sites(&tree.body, &mut Vec::new(), &mut sites);
    let bytes = |site: &Site| flow[site.value].dtype.bytes();
    // The partial results of a reduction are read again at once.
    let is_final = |value: &ValueId| !matches!(flow[*value].step, Step::Blocks { .. });
    for value in region.stored().filter(is_final) {
        let own = || sites.iter().filter(|site| site.value == value);
        let is_long = own().any(|site| site.run(schedule) * bytes(site) as f64 >= LONG_RUN);
        if !own().all(|site| site.fills_lines(schedule, bytes(site)))
            && own().count() <= MOST_PARTS
            && buffered.len() < MOST_BUFFERED
            && machine.dice.choose(is_long, 2)
        {
            buffered.push(value);
        }
    }
    let mode = |site: &Site| match site.fills_lines(schedule, bytes(site)) {
        _ if buffered.contains(&site.value) => StoreMode::Buffered,
        true if is_final(&site.value) => StoreMode::Streamed,
        _ => StoreMode::Cached,
    };
    let modes: Vec<StoreMode> = sites.iter().map(mode).collect();
    tree.streams = Some(excess).filter(|_| modes.iter().any(|mode| *mode != StoreMode::Cached));
    let mut modes = modes.into_iter();
    each_item(&mut tree.body, &mut |item| {
        if let Item::Store { mode, .. } = item {
            *mode = modes.next().expect("each store is a site");
        }
    });
}

fn find_sites<'a>(items: &'a [Item], loops: &mut Vec<&'a Loop>, sites: &mut Vec<Site<'a>>) {
    for item in items {
        if let Item::Loop(inner) = item {
            loops.push(inner);
            find_sites(&inner.body, loops, sites);
            loops.pop();
        } else if let Item::Store { value, offset, .. } = item {
            sites.push(Site { value: *value, offset, loops: loops.clone() });
        }
    }
}

impl Site<'_> {
    fn vector_loop(&self) -> Option<usize> {
        self.loops.iter().position(|inner| inner.lanes > 1)
    }

    /// Whether its vectors are aligned, and whole lines are written at a time.
    fn fills_lines(&self, schedule: &Schedule, bytes: usize) -> bool {
        let Some(place) = self.vector_loop() else { return false };
        let Loop { var, lanes, ref start, strip, trips, .. } = *self.loops[place];
        // Work-items begin their shares at multiples of a vector.
        let is_shared = schedule.parallel.last() == Some(&var) && self.loops[place].range.0.is(0);
        let first = if is_shared { Index::default() } else { start.clone() };
        let (first, vector) = (schedule.space.substitute(self.offset, var, &first), lanes * bytes);
        let is_innermost = place + 1 == self.loops.len();
        let run = if is_innermost { trips } else { (strip * lanes) as f64 } * bytes as f64;
        self.offset.stride(var).is_some_and(|stride| stride.is(1))
            && vector >= 16
            && first.is_multiple(lanes.min(LINE / bytes))
            && (vector >= LINE || run >= 1024.0 || self.run(schedule) * bytes as f64 >= 1024.0)
    }

    /// How many consecutive elements it typically writes before it goes elsewhere.
    fn run(&self, schedule: &Schedule) -> f64 {
        let Some(place) = self.vector_loop() else { return 1.0 };
        let (columns, mut order) = (self.loops[place], self.loops.clone());
        let around =
            self.loops[place + 1..].iter().take_while(|inner| inner.encloses_strip).count();
        order[place..=place + around].rotate_left(1);
        let (mut run, mut stride, mut is_outside) = (1.0, Dim::from(1), false);
        for inner in order.into_iter().rev() {
            let is_columns = inner.var == columns.var;
            // What lies inside the vectors is a span, or else scattered.
            if self.offset.stride(inner.var) != Some(stride.clone())
                || (is_columns && run > LONGEST as f64)
            {
                break;
            }
            is_outside |= is_columns;
            let whole = schedule.space.typical(inner.var.into());
            let width = (columns.strip * columns.lanes) as f64;
            let part = match schedule.side(inner.var) {
                _ if is_columns && around > 0 => width,
                Some(side) => side as f64,
                None => whole,
            };
            (run, stride) = (run * part.min(whole), stride * schedule.space.extent(inner.var));
            if part < whole {
                break;
            }
        }
        if is_outside { run } else { 1.0 }
    }
}
