//! Prints bitonic networks on an array `v` of vectors.
//!
//! A stage compares whole vectors. Where its pairs lie within one, two vectors are first shuffled into
//! the lower and the upper keys of their pairs. They stay so until the end, and are followed by rank.

use super::shuffle::picked;

struct Network<'a> {
    /// The type of a vector.
    spelt: &'a str,
    /// The name of each vector, and the rank that each of its lanes stands for.
    vectors: Vec<(String, Vec<usize>)>,
    lines: Vec<String>,
}

/// Sorts the keys in so many vectors.
pub(super) fn sorting(spelt: &str, lanes: usize, vectors: usize) -> String {
    // The keys have no order yet, so the ranks that are compared most can be in different vectors.
    let ranks = |vector| (0..lanes).map(|lane| lane * vectors + vector).collect();
    let stages = (1..=(lanes * vectors).ilog2()).flat_map(|level| merging_stages(1 << level));
    print(spelt, (0..vectors).map(ranks), stages.collect())
}

/// The same where each half is sorted.
pub(super) fn merging(spelt: &str, lanes: usize, vectors: usize) -> String {
    let ranks = |vector| (vector * lanes..(vector + 1) * lanes).collect();
    print(spelt, (0..vectors).map(ranks), merging_stages(lanes * vectors).collect())
}

/// For each stage, the bits in which the ranks of a pair differ.
fn merging_stages(keys: usize) -> impl Iterator<Item = usize> {
    [keys - 1].into_iter().chain((0..keys.ilog2() - 1).rev().map(|bit| 1 << bit))
}

fn highest(bits: usize) -> usize {
    1 << bits.ilog2()
}

fn print(spelt: &str, ranks: impl Iterator<Item = Vec<usize>>, stages: Vec<usize>) -> String {
    let vectors =
        ranks.enumerate().map(|(number, ranks)| (format!("v[{number}]"), ranks)).collect();
    let mut network = Network { spelt, vectors, lines: Vec::new() };
    for (done, &stage) in stages.iter().enumerate() {
        network.step(stage, true, &stages[done + 1..]);
    }
    let lanes = network.vectors[0].1.len();
    while let Some(&far) = network.vectors[network.holder(0)].1.iter().find(|&&rank| rank >= lanes)
    {
        network.step(far, false, &[]);
    }
    let results = (0..network.vectors.len()).map(|number| {
        let (holder, ranks) =
            (network.holder(number * lanes), Vec::from_iter(number * lanes..(number + 1) * lanes));
        format!("v[{number}] = {};", network.gathered([holder; 2], &ranks))
    });
    let results: Vec<_> = results.collect();
    [network.lines, results].concat().join("\n    ")
}

impl Network<'_> {
    fn holder(&self, rank: usize) -> usize {
        self.vectors
            .iter()
            .position(|vector| vector.1.contains(&rank))
            .expect("each rank has a lane")
    }

    fn define(&mut self, expression: String) -> String {
        let name = format!("v{}", self.lines.len());
        self.lines.push(format!("const {} {name} = {expression};", self.spelt));
        name
    }

    /// A vector with these ranks, which two others have.
    fn gathered(&mut self, pair: [usize; 2], ranks: &[usize]) -> String {
        let [(a, first), (b, second)] = pair.map(|number| &self.vectors[number]);
        if let Some((name, _)) = [(a, first), (b, second)].into_iter().find(|own| own.1 == ranks) {
            return name.clone();
        }
        let lane = |i: usize| first.iter().chain(second).position(|&rank| rank == ranks[i]);
        let [numbers, components] =
            picked(ranks.len(), [a, b], |i| lane(i).expect("one of them has it"));
        self.define(format!("KF_SHUFFLE({}, ({a}, {b}, {numbers}), ({components}))", self.spelt))
    }

    /// Parts the lower rank of each pair from the upper, and perhaps compares their keys.
    fn step(&mut self, differing: usize, compares: bool, later: &[usize]) {
        let (home, keys) = (self.holder(0), self.vectors.len() * self.vectors[0].1.len());
        // The bit that goes into the lanes is the one that is compared last, or else the lowest.
        let bits =
            (0..keys.ilog2()).rev().map(|bit| 1 << bit).filter(|&bit| self.holder(bit) != home);
        let spare = bits
            .max_by_key(|&bit| later.iter().take_while(|&&stage| highest(stage) != bit).count());
        let apart = if self.holder(differing) == home {
            spare.expect("there are several vectors")
        } else {
            differing
        };
        let pairs =
            (0..self.vectors.len()).map(|own| [own, self.holder(self.vectors[own].1[0] ^ apart)]);
        for pair in Vec::from_iter(pairs.filter(|pair| pair[0] < pair[1])) {
            let both = pair.iter().flat_map(|&number| self.vectors[number].1.clone());
            let mut lower: Vec<usize> =
                both.filter(|rank| rank & highest(differing) == 0).collect();
            if pair.iter().all(|&number| self.vectors[number].1 != lower) {
                lower.sort_unstable();
            }
            let mut upper: Vec<usize> = lower.iter().map(|rank| rank ^ differing).collect();
            if !compares {
                upper.sort_unstable();
            }
            let [mut a, mut b] = [&lower, &upper].map(|ranks| self.gathered(pair, ranks));
            if compares {
                [a, b] =
                    ["min", "max"].map(|function| self.define(format!("{function}({a}, {b})")));
            }
            (self.vectors[pair[0]], self.vectors[pair[1]]) = ((a, lower), (b, upper));
        }
    }
}
