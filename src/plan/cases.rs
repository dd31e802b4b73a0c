//! The classes that a phase can meet as the data changes the sizes that earlier phases found.

use std::ops::RangeInclusive;

use kfuse_ir::Dim;
use kfuse_ir::bind::Sizes;
use kfuse_ir::graph::Body;

use super::Classes;

/// Cutting ranges in two takes up to about so many steps for each case.
const STEPS: usize = 64;

/// Calls of one class, which differ only in the sizes that vary.
pub(crate) struct Case {
    /// Sizes of that class. They need not be valid.
    pub sizes: Sizes,
    /// A call is valid and of this case if none of these is negative.
    pub conditions: Vec<Dim>,
}

impl Case {
    /// The case of these very sizes.
    pub fn only(sizes: &Sizes) -> Case {
        let ranges: Vec<_> = sizes.values().iter().map(|&n| n as usize..=n as usize).collect();
        Case { sizes: sizes.clone(), conditions: within(sizes, &ranges) }
    }
}

impl Classes {
    /// The cases of all valid calls that have the given ones of `sizes`, unless there are over `most`.
    pub fn cases(&self, sizes: &Sizes, most: usize) -> Option<Vec<Case>> {
        let mut ranges: Vec<_> = sizes.values().iter().map(|&n| n as usize..=n as usize).collect();
        for (size, _, greatest) in Classes::varying(&self.graph, sizes) {
            ranges[size] = 0..=greatest as usize;
        }
        let mut merged: Vec<Vec<RangeInclusive<usize>>> = Vec::new();
        for cell in self.cells(ranges, most * STEPS)? {
            let is_alike = |last: &&mut Vec<_>| {
                self.of(&self.first_in(last)) == self.of(&self.first_in(&cell.ranges))
            };
            if !merged.last_mut().filter(is_alike).is_some_and(|last| extend(last, &cell.ranges)) {
                merged.push(cell.ranges);
            }
        }
        let cases: Vec<_> = merged.iter().filter_map(|ranges| self.case(ranges)).collect();
        (cases.len() <= most).then_some(cases)
    }

    fn first_in(&self, ranges: &[RangeInclusive<usize>]) -> Sizes {
        Sizes::unchecked(&self.graph, ranges.iter().map(|range| *range.start() as i64).collect())
    }

    /// `None` if no call within the ranges is valid.
    fn case(&self, ranges: &[RangeInclusive<usize>]) -> Option<Case> {
        let sizes = self.first_in(ranges);
        let mut conditions = within(&sizes, ranges);
        if ranges.iter().all(|range| range.start() == range.end()) {
            return sizes.check().is_ok().then_some(Case { sizes, conditions });
        }
        let ends = |name: &str| {
            let range = &ranges[self.position(name)];
            (*range.start() as i64, *range.end() as i64)
        };
        for condition in sizes.conditions() {
            match condition.range(&ends) {
                (_, ..0) => return None,
                (0.., _) => {}
                _ => conditions.push(condition),
            }
        }
        Some(Case { sizes, conditions })
    }
}

/// The conditions that keep the varying sizes within their ranges.
fn within(sizes: &Sizes, ranges: &[RangeInclusive<usize>]) -> Vec<Dim> {
    let graph = sizes.graph();
    let named = graph.sizes().iter().zip(ranges);
    let varying = named.filter(|(name, _)| Body::of(graph).varying.contains_key(*name));
    let both = |(name, range): (&String, &RangeInclusive<usize>)| {
        [Dim::from(name.as_str()) - *range.start(), Dim::from(*range.end()) - name.as_str()]
    };
    varying.flat_map(both).collect()
}

/// Adds `next` to `cell`, if it goes on where that ends along one size and is alike in the others.
fn extend(cell: &mut [RangeInclusive<usize>], next: &[RangeInclusive<usize>]) -> bool {
    let differing: Vec<_> = (0..cell.len()).filter(|&size| cell[size] != next[size]).collect();
    let &[size] = &differing[..] else { return false };
    let goes_on = cell[size].end() + 1 == *next[size].start();
    if goes_on {
        cell[size] = *cell[size].start()..=*next[size].end();
    }
    goes_on
}

#[cfg(test)]
mod tests {
    use kfuse_ir::{Graph, phases};

    use super::*;
    use crate::Target;

    #[test]
    fn no_length_from_1_up_has_another_class() {
        let graph = Graph::parse("input x: f32[n]; output y = sort(x[x > 0])").unwrap();
        let graph = phases::split(&graph, &[]).pop().unwrap().graph;
        let classes = Classes::new(&graph, Target::Gpu);
        let class = |k| classes.of(&Sizes::new(&graph, vec![k, 1 << 30]).unwrap());
        assert!(class(1) == class(1 << 30) && class(1) != class(0));
    }

    #[test]
    fn each_valid_call_has_one_case_which_is_of_its_class() {
        for expression in [
            "concat([a, b])",
            "max(a) + sum(b)",
            "concat([a[1:] - a[:-1], b[::-1]])",
            "concat([a[:5], b[::2]])",
            "concat([x[k:], b[-2:]])",
            "concat([x[:-k], b])",
            "concat([x[-k:], b[-1:0:-1]])",
            "reshape(a, [j]) + b",
            "sum(reshape(a, [-1, 3])) + b",
            "sum(sliding_window_view(a, 3)) + b",
            "take(a, i64(b))",
            "concat([pad(a, 1, 'edge'), pad(b, k - 2)])",
            "b + a[:4].size",
        ] {
            let text = format!(
                "input x: f32[n]; size k = sum(x > 0); size j = sum(x < 0)
                 a = x[x > 0]; b = x[x < 0]; output y = {expression}"
            );
            let graph = phases::split(&Graph::parse(&text).unwrap(), &[]).pop().unwrap().graph;
            let (classes, sizes) =
                (Classes::new(&graph, Target::Cpu), |j, k| Sizes::unchecked(&graph, vec![j, k, 9]));
            let cases = classes.cases(&sizes(1, 1), 64).expect(expression);
            for call in (0..100).map(|both| sizes(both / 10, both % 10)) {
                let holds = |case: &&Case| case.conditions.iter().all(|dim| call.eval(dim) >= 0);
                let found = cases.iter().filter(holds).map(|case| classes.of(&case.sizes));
                let wanted = call.check().ok().map(|()| classes.of(&call));
                assert!(found.eq(wanted), "{expression} with {call}");
            }
        }
    }
}
