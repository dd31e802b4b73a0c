//! Random valid graphs with their sizes and inputs, for property tests and fuzzing.
//!
//! A [`Recipe`] is a tape of words, and every tape makes a valid [`Case`]. Fewer steps and smaller
//! words make a simpler one, so any part of a tape may be dropped or lowered in shrinking.

mod choices;
mod compute;
mod elements;
mod irregular;
mod loops;
mod pool;
mod products;
mod steps;
mod views;

use std::collections::BTreeSet;

use proptest::collection::vec;
use proptest::prelude::{Strategy, any};

pub use elements::{Mix, special_values, tensor};
pub use steps::vocabulary;

use crate::{Builder, Graph, Inputs, Tensor, TensorView};
use choices::Choices;
use pool::Pool;

/// The words that the header, and each step, take from a tape.
const WORDS: usize = 24;

/// What a graph concentrates on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Profile {
    /// Views, gathers, reductions, scans and broadcasting, mostly in `f32` with cheap arithmetic.
    Structure,
    /// As `Structure`, with reductions in most steps.
    Reductions,
    /// Every function and type.
    Vocabulary,
    /// The first axis of every output is the size `n`, and nothing crosses from row to row.
    Rows,
    /// Matrix products, convolutions and pools, with what follows them in a model.
    Products,
    /// Scatters, sorts, searches and masks, with what computes their operands and what follows.
    Irregular,
    /// Loops and branches around the steps of `Structure`, and parts that move with the trips.
    Loops,
}

impl Profile {
    /// Every profile.
    pub const ALL: [Profile; 7] = [
        Profile::Structure,
        Profile::Reductions,
        Profile::Vocabulary,
        Profile::Rows,
        Profile::Products,
        Profile::Irregular,
        Profile::Loops,
    ];

    fn lengths(self) -> std::ops::RangeInclusive<usize> {
        match self {
            Profile::Vocabulary => 1..=48,
            Profile::Products | Profile::Irregular => 1..=7,
            Profile::Loops => 2..=12,
            Profile::Structure | Profile::Reductions | Profile::Rows => 1..=14,
        }
    }
}

/// The choices that make a [`Case`].
#[derive(Clone, Debug)]
pub struct Recipe {
    profile: Profile,
    header: Vec<u16>,
    steps: Vec<Vec<u16>>,
}

/// Recipes that shrink to their shortest failing prefix first, then step by step, and only then
/// word by word: each try may cost a build.
pub fn recipes(profile: Profile) -> impl Strategy<Value = Recipe> {
    let (words, most) = (vec(any::<u16>(), WORDS), *profile.lengths().end());
    let kept = vec(proptest::bool::weighted(0.95), most);
    (profile.lengths(), kept, words.clone(), vec(words, most)).prop_map(
        move |(length, kept, header, steps)| {
            let steps = steps.into_iter().zip(kept).take(length);
            Recipe { profile, header, steps: steps.filter(|s| s.1).map(|s| s.0).collect() }
        },
    )
}

impl Recipe {
    /// The recipe that any bytes spell, for a fuzzer.
    pub fn from_bytes(bytes: &[u8]) -> Recipe {
        let (first, rest) = bytes.split_first().unwrap_or((&0, &[]));
        let profile = Profile::ALL[usize::from(*first) % Profile::ALL.len()];
        let mut chunks =
            rest.chunks(WORDS).map(|chunk| chunk.iter().map(|&b| u16::from(b) * 257).collect());
        let header = chunks.next().unwrap_or_default();
        Recipe { profile, header, steps: chunks.take(*profile.lengths().end()).collect() }
    }

    /// Builds the graph.
    ///
    /// # Panics
    /// If the builder refuses a step, which is a bug in one of the two.
    pub fn case(&self) -> Case {
        let builder = Builder::new();
        let mut pool = Pool::new(&builder, self.profile, Choices::new(&self.header));
        for words in &self.steps {
            pool.step(Choices::new(words));
        }
        pool.finish()
    }
}

/// A graph, and sizes and inputs under which it is valid. An index may be out of range.
#[derive(Clone, Debug, PartialEq)]
pub struct Case {
    /// The graph.
    pub graph: Graph,
    /// The value of each of the graph's sizes.
    pub sizes: Vec<(&'static str, usize)>,
    /// The words of the [`vocabulary`] that made at least one element.
    pub drawn: BTreeSet<&'static str>,
    /// The shape, mix and seed of each input.
    inputs: Vec<(Vec<usize>, Mix, u64)>,
}

impl Case {
    /// Makes the inputs, in the graph's order.
    pub fn tensors(&self) -> Vec<Tensor> {
        let inputs = self.graph.inputs().iter().zip(&self.inputs);
        inputs.map(|(port, (shape, mix, seed))| tensor(port.dtype(), shape, *mix, *seed)).collect()
    }

    /// The sizes together with the result of [`Case::tensors`], as a call takes them.
    pub fn inputs<'a>(&self, tensors: &'a [Tensor]) -> Inputs<TensorView<'a>> {
        let named = self.graph.inputs().iter().map(|port| port.name()).zip(tensors).collect();
        self.sizes.iter().fold(named, |inputs: Inputs<_>, (name, n)| inputs.size(name, *n))
    }
}
