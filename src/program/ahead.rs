//! Builds ahead for ranges of sizes, so that no call within them has to.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use kfuse_ir::bind::Sizes;
use kfuse_ir::{Graph, Result};
use rustc_hash::FxHashSet;

use super::{Program, invalid};
use crate::index::SizeClass;

/// A slice such as `x[2:]` can be empty at the first few values of a size.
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
            self.final_variant(sizes)?;
        }
        Ok(())
    }
}

/// Valid sizes at the corners of every class that the ranges reach.
fn samples(graph: &Graph, ranges: &[(&str, RangeInclusive<usize>)]) -> Result<Vec<Sizes>> {
    let mut corners = vec![Vec::new()];
    for (name, range) in ranges {
        Sizes::position(graph, name)?;
        if range.is_empty() {
            let (first, last) = (range.start(), range.end());
            return Err(invalid(format!("size `{name}` has no value from {first} to {last}")));
        }
        let ends = SizeClass::ends().chain(0..=SMALL).chain([*range.start(), *range.end()]);
        let values: BTreeSet<usize> = ends.filter(|value| range.contains(value)).collect();
        if corners.len() * values.len() > MOST_COMBINATIONS {
            return Err(invalid(format!("with size `{name}`, the ranges have too many classes")));
        }
        let longer = |corner: &Vec<usize>| {
            values.iter().map(|&value| [corner, &[value][..]].concat()).collect::<Vec<_>>()
        };
        corners = corners.iter().flat_map(longer).collect();
    }
    let solve = |values: &[usize]| {
        let given = ranges.iter().zip(values).map(|(range, &value)| (range.0.to_owned(), value));
        Sizes::solve(graph, &given.collect::<Vec<_>>(), &[], None)
    };
    let class = |values: &[usize]| SizeClass::of(&Vec::from_iter(values.iter().map(|&n| n as i64)));
    let (mut found, mut met, mut refused) = (Vec::new(), FxHashSet::default(), Vec::new());
    for corner in &corners {
        match solve(corner) {
            Ok(sizes) => {
                met.insert(class(corner));
                found.push(sizes);
            }
            Err(_) => refused.push(corner),
        }
    }
    // A class with no valid corner may have valid sizes within.
    for corner in refused.into_iter().filter(|corner| met.insert(class(corner))) {
        let moved = |size: usize, value| [&corner[..size], &[value], &corner[size + 1..]].concat();
        let within = |size: usize| {
            let range = &ranges[size].1;
            above(corner[size])
                .filter(|value| range.contains(value))
                .map(move |value| moved(size, value))
        };
        let each = (0..corner.len()).flat_map(within);
        let all = (0..above(0).count()).map(|nth| {
            let own = |size: usize| within(size).nth(nth).map_or(corner[size], |moved| moved[size]);
            (0..corner.len()).map(own).collect()
        });
        found.extend(each.chain(all).find_map(|values: Vec<usize>| solve(&values).ok()));
    }
    if found.is_empty() { solve(&corners[0]).map(|sizes| vec![sizes]) } else { Ok(found) }
}

/// The values to try in the place of one that the graph does not allow.
fn above(value: usize) -> impl Iterator<Item = usize> {
    let round = (2..=12).flat_map(|power| [2 << power, 3 << power]);
    let multiples = round.filter_map(move |unit| value.checked_next_multiple_of(unit));
    (1..=SEARCH).filter_map(move |by| value.checked_add(by)).chain(multiples)
}
