//! Cuts ranges of sizes into cells, in each of which all calls have the same class.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use kfuse_ir::Dim;

use super::Classes;
use crate::index::SizeClass;

pub(crate) struct Cell {
    /// In the order of the graph's sizes.
    pub ranges: Vec<RangeInclusive<usize>>,
    /// Whether its calls have an empty axis, so that it may be all of its class.
    pub has_empty: bool,
}

impl Classes {
    /// Cells that hold every valid call within the ranges, which are in the order of the graph's
    /// sizes. `None` if finding them takes more than `most` steps.
    pub fn cells(&self, ranges: Vec<RangeInclusive<usize>>, most: usize) -> Option<Vec<Cell>> {
        let (mut cells, mut open) = (Vec::new(), vec![ranges]);
        for _ in 0..most {
            let Some(ranges) = open.pop() else { return Some(cells) };
            match self.across_classes(&ranges).map_or_else(|| self.judge(&ranges), Verdict::Cut) {
                Verdict::Invalid => {}
                Verdict::Whole { has_empty } => cells.push(Cell { ranges, has_empty }),
                Verdict::Cut((size, last)) => {
                    let (mut low, mut high) = (ranges.clone(), ranges);
                    low[size] = *low[size].start()..=last;
                    high[size] = last + 1..=*high[size].end();
                    open.extend([high, low]);
                }
            }
        }
        None
    }

    /// A size whose range goes on beyond a class, and where that class ends.
    fn across_classes(&self, ranges: &[RangeInclusive<usize>]) -> Option<(usize, usize)> {
        ranges.iter().enumerate().find_map(|(size, range)| {
            let mut ends = SizeClass::ends().filter(|&end| end == 0 || !self.varies(size));
            Some((size, ends.find(|end| (range.start()..range.end()).contains(&end))?))
        })
    }

    /// Whether each length is 0 throughout the ranges or nowhere in them.
    fn judge(&self, ranges: &[RangeInclusive<usize>]) -> Verdict {
        let number = |name: &str| self.position(name);
        let width = |size: usize| ranges[size].end() - ranges[size].start();
        let (mut has_empty, mut unsure) = (false, Vec::new());
        for length in &self.lengths {
            // Counting each size from its first value gives tighter bounds.
            let shifted = length.substitute(&|name| {
                let first = Dim::from(*ranges[number(name)].start() as i64);
                if width(number(name)) == 0 { first } else { first + Dim::from(name) }
            });
            match shifted.range(&|name| (0, width(number(name)) as i64)) {
                _ if shifted.is(0) => has_empty = true,
                (_, ..0) => return Verdict::Invalid,
                (..=0, _) => {
                    let mut sizes = BTreeSet::new();
                    shifted.for_each_size(&mut |name| _ = sizes.insert(number(name)));
                    unsure.push(sizes);
                }
                _ => {}
            }
        }
        // The simplest length may decide the others, and so may one value of its narrowest size.
        match unsure
            .into_iter()
            .min_by_key(BTreeSet::len)
            .into_iter()
            .flatten()
            .min_by_key(|&size| width(size))
        {
            // Its range is wide, and mostly a small value is what empties an axis.
            Some(size) if self.varies(size) => {
                let first = *ranges[size].start();
                Verdict::Cut((size, first + (width(size) / 2).min(first - 1)))
            }
            Some(size) => Verdict::Cut((size, ranges[size].start() + width(size) / 2)),
            None => Verdict::Whole { has_empty },
        }
    }
}

enum Verdict {
    Invalid,
    Whole {
        has_empty: bool,
    },
    /// A size, and the last value of its first part.
    Cut((usize, usize)),
}
