//! Finds the loops that are short enough to unroll.

use crate::schedule::tree::each_loop;
use crate::schedule::{Item, Loop, LoopTree, StoreMode};

/// Unrolling may make this many items of a loop. Longer code can crash Intel's compiler.
pub(crate) const ITEMS: f64 = 128.0;

/// Marks each innermost loop of a fixed length that unrolled has at most `most` items.
pub(crate) fn unroll(tree: &mut LoopTree, most: impl Fn(&Loop) -> f64) {
    each_loop(&mut tree.body, &mut |inner| {
        let length = inner.end.clone() - &inner.start;
        let is_code = |item: &&Item| !matches!(item, Item::Store { mode: StoreMode::Skipped, .. });
        let (rounds, items) =
            (inner.trips / inner.lanes as f64, inner.body.iter().filter(is_code).count());
        inner.unrolled = length.as_dim().is_some_and(|length| length.as_constant().is_some())
            && inner.is_innermost()
            && !inner.encloses_strip
            && rounds * items as f64 <= most(inner)
            && (inner.lanes == 1 || rounds <= 4.0);
    });
}
