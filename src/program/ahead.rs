//! Builds ahead for ranges of sizes, so that no call within them has to.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use kfuse_ir::bind::Sizes;
use kfuse_ir::{Graph, MAX_ELEMENTS, Result};
use rustc_hash::FxHashSet;

use super::{Program, invalid};
use crate::Target;
use crate::index::SizeClass;
use crate::plan::Classes;

/// A condition on several sizes is often met by values up to this.
const SMALL: usize = 4;
/// To meet a condition, a value moves by up to so much, or to a multiple of a round number.
const SEARCH: usize = 64;
const MOST_COMBINATIONS: usize = 100_000;

impl Program {
    /// Builds now what calls on dense tensors will need for sizes within these ranges, and puts it
    /// in the cache. Each named size needs a range. Combinations that the graph
    /// does not allow are left out.
    ///
    /// ```
    /// let graph = kfuse::Graph::parse("input x: f32[n, 8]; output y = softmax(x)")?;
    /// let program = kfuse::compile(&graph)?;
    /// program.build(&[("n", 1..=200)])?;
    /// let built = program.builds();
    /// program.run([("x", &kfuse::Tensor::new(&[77, 8], &[0.5f32; 77 * 8])?)])?;
    /// assert_eq!(program.builds(), built);
    /// # Ok::<(), kfuse::Error>(())
    /// ```
    pub fn build(&self, ranges: &[(&str, RangeInclusive<usize>)]) -> Result<()> {
        self.build_while(ranges, || true)
    }

    /// The same, for as long as `goes_on` says.
    #[doc(hidden)]
    pub fn build_while(
        &self,
        ranges: &[(&str, RangeInclusive<usize>)],
        goes_on: impl Fn() -> bool,
    ) -> Result<()> {
        self.device.check_process()?;
        for sizes in samples(&self.graph, ranges)?.iter().take_while(|_| goes_on()) {
            self.build_for(sizes)?;
        }
        Ok(())
    }
}

/// Valid sizes at the corners of every class that the ranges reach.
fn samples(graph: &Graph, ranges: &[(&str, RangeInclusive<usize>)]) -> Result<Vec<Sizes>> {
    let ordered = in_order(graph, ranges)?;
    let too_many = || invalid("the ranges have too many classes; narrow them".to_owned());
    let cells = Classes::new(graph, Target::Cpu).cells(ordered.clone(), MOST_COMBINATIONS);
    let signed = |values: &[usize]| Vec::from_iter(values.iter().map(|&n| n as i64));
    let solve = |values: &[usize]| Sizes::new(graph, signed(values));
    let (mut found, mut met, mut room) = (Vec::new(), FxHashSet::default(), MOST_COMBINATIONS);
    for cell in cells.ok_or_else(too_many)? {
        let corners = corners(&cell.ranges, room).ok_or_else(too_many)?;
        room -= corners.len();
        let (earlier, class) = (found.len(), SizeClass::of(&signed(&corners[0])));
        found.extend(corners.iter().filter_map(|corner| solve(corner).ok()));
        // A cell with no valid corner may have valid sizes within.
        if found.len() == earlier && (cell.has_empty || !met.contains(&class)) {
            found.extend(near(&corners[0], &cell.ranges).find_map(|values| solve(&values).ok()));
        }
        met.extend((found.len() > earlier && !cell.has_empty).then_some(class));
    }
    let first: Vec<_> = ordered.iter().map(|range| *range.start()).collect();
    if found.is_empty() { solve(&first).map(|sizes| vec![sizes]) } else { Ok(found) }
}

/// The range of each of the graph's sizes, as far as a size can go.
fn in_order(
    graph: &Graph,
    ranges: &[(&str, RangeInclusive<usize>)],
) -> Result<Vec<RangeInclusive<usize>>> {
    let mut ordered = vec![None; graph.sizes().len()];
    for (name, range) in ranges {
        let (first, last, limit) = (*range.start(), *range.end(), MAX_ELEMENTS as usize);
        let slot = &mut ordered[Sizes::position(graph, name)?];
        if range.is_empty() || first > limit {
            return Err(invalid(format!("size `{name}` has no value from {first} to {last}")));
        } else if slot.replace(first..=last.min(limit)).is_some() {
            return Err(invalid(format!("size `{name}` is given two ranges")));
        }
    }
    let given = |(name, range): (&String, Option<_>)| {
        range.ok_or_else(|| invalid(format!("size `{name}` needs a range")))
    };
    graph.sizes().iter().zip(ordered).map(given).collect()
}

/// All combinations of the ends and the small values of the ranges, unless there are over `most`.
fn corners(ranges: &[RangeInclusive<usize>], most: usize) -> Option<Vec<Vec<usize>>> {
    ranges.iter().try_fold(vec![Vec::new()], |corners, range| {
        let ends = (0..=SMALL).chain([*range.start(), *range.end()]);
        let values: BTreeSet<usize> = ends.filter(|value| range.contains(value)).collect();
        let longer = |corner: &Vec<usize>| {
            values.iter().map(|&value| [corner, &[value][..]].concat()).collect::<Vec<_>>()
        };
        (corners.len() * values.len() <= most).then(|| corners.iter().flat_map(longer).collect())
    })
}

/// The corner with one size moved within its range, and then with all of them moved.
fn near(corner: &[usize], ranges: &[RangeInclusive<usize>]) -> impl Iterator<Item = Vec<usize>> {
    let within = move |size: usize| above(corner[size]).filter(move |n| ranges[size].contains(n));
    let each = (0..corner.len()).flat_map(move |size| {
        within(size).map(move |value| [&corner[..size], &[value], &corner[size + 1..]].concat())
    });
    let longest = (0..corner.len()).map(|size| within(size).count()).max().unwrap_or(0);
    each.chain((0..longest).map(move |nth| {
        (0..corner.len()).map(|size| within(size).nth(nth).unwrap_or(corner[size])).collect()
    }))
}

/// The values to try in the place of one that the graph does not allow.
fn above(value: usize) -> impl Iterator<Item = usize> {
    let round = (2..=12).flat_map(|power| [2 << power, 3 << power]);
    let multiples = round.filter_map(move |unit| value.checked_next_multiple_of(unit));
    (1..=SEARCH).filter_map(move |by| value.checked_add(by)).chain(multiples)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_samples_have_the_class_of_every_valid_call() {
        for expression in [
            "x[8:]",
            "x[20:-3, 17:]",
            "x[m:]",
            "x[n // 7 * 7:]",
            "x[:n // 10]",
            "reshape(x[5:], [-1])",
            "reshape(x, [-1])[36:]",
            "concat([x[:, 0], x[0]])[19:]",
            "reshape(x[9:], [-1, 3, m])[2:]",
        ] {
            let graph = Graph::parse(&format!("input x: f32[n, m]; output y = {expression}"));
            let graph = &graph.unwrap();
            let classes = Classes::new(graph, Target::Cpu);
            let sampled = samples(graph, &[("n", 0..=40), ("m", 0..=30)]).unwrap();
            let sampled: FxHashSet<_> = sampled.iter().map(|sizes| classes.of(sizes)).collect();
            let all = (0..=30).flat_map(|m| (0..=40).map(move |n| Sizes::new(graph, vec![m, n])));
            let all: FxHashSet<_> = all.flatten().map(|sizes| classes.of(&sizes)).collect();
            assert!(sampled == all, "{expression}: {} of {}", sampled.len(), all.len());
        }
    }

    #[test]
    fn wide_ranges_are_refused_only_if_their_classes_are_many() {
        let wide = |expression: &str| {
            let graph = Graph::parse(&format!("input x: f32[n, m]; output y = {expression}"));
            samples(&graph.unwrap(), &[("n", 0..=usize::MAX), ("m", 0..=1 << 20)]).map(drop)
        };
        assert_eq!(wide("reshape(x[1000:], [-1])"), Ok(()));
        assert!(wide("x[m:]").unwrap_err().message().contains("too many classes"));
    }
}
