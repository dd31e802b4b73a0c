//! Finds which axes a reshape makes of which.

use std::ops::Range;

use kfuse_ir::Dim;

/// Pairs runs of axes of two shapes with equal counts, as finely as can be shown.
pub(crate) fn reshaped_groups(to: &[Dim], from: &[Dim]) -> Vec<(Range<usize>, Range<usize>)> {
    let (mut groups, mut start) = (Vec::new(), (0, 0));
    for end in 1..=to.len() {
        let count = Dim::product(&to[start.0..end]);
        if let Some(source) =
            (start.1..=from.len()).find(|&source| Dim::product(&from[start.1..source]) == count)
        {
            groups.push((start.0..end, start.1..source));
            start = (end, source);
        }
    }
    groups.push((start.0..to.len(), start.1..from.len()));
    groups
}
