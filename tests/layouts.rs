//! Ordinary graphs on every layout, at sizes that reach strips, spans and transposed reductions.
//!
//! They are those of `make cliffs`, made smaller. `KFUSE_CASES` multiplies their number, and
//! `KFUSE_SEED` draws others.

mod common;
#[path = "../benches/cliffs/draw.rs"]
mod draw;

use std::env;
use std::ops::Range;

use common::{agree, options, run, shape};
use kfuse::{Graph, Inputs, Options, Plan, Target, interpret};
use kfuse_ir::generate::{Mix, tensor};

/// Costs choose the schedules for memory from about this size on. Random plans do at any size.
const LARGE: usize = 3 << 19;
const SMALL: usize = 48 << 10;
const LARGE_SEEDS: Range<u64> = 0..40;
const SMALL_SEEDS: Range<u64> = 1000..1060;

fn setting(name: &str, usual: f64) -> f64 {
    env::var(name).map_or(usual, |text| text.parse().expect("a number"))
}

fn seeds(usual: Range<u64>) -> impl Iterator<Item = u64> {
    let count = (usual.end - usual.start) as f64 * setting("KFUSE_CASES", 1.0);
    (usual.start + 100_000 * setting("KFUSE_SEED", 0.0) as u64..).take(count.ceil() as usize)
}

fn graph(seed: u64, bytes: usize) -> Graph {
    Graph::parse(&draw::draw(seed, bytes).text).unwrap()
}

fn fault(graph: &Graph, seed: u64, options: &Options) -> Option<String> {
    let mix = [Mix::Ordinary, Mix::Ties, Mix::Sprinkled][seed as usize % 3];
    let tensors = graph.inputs().iter().zip(seed..).map(|(port, seed)| {
        let mix = port.range().map_or(mix, |(low, end)| Mix::Between(low as i64, end as i64 - 1));
        (port.name(), tensor(port.dtype(), &shape(port, 0), mix, seed))
    });
    let tensors: Vec<_> = tensors.collect();
    let inputs = || tensors.iter().map(|(name, t)| (name, t)).collect::<Inputs<_>>();
    let expected = interpret(graph, inputs());
    assert!(expected.is_ok(), "seed {seed}: {expected:?}");
    let fault = agree(&run(graph, options, inputs()), &expected).err()?;
    Some(format!("seed {seed}: {fault}\n{graph}"))
}

fn assert_none(faults: impl Iterator<Item = String>) {
    let faults: Vec<String> = faults.take(3).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn large_graphs_as_chosen() {
    let options = options(Target::Cpu);
    assert_none(seeds(LARGE_SEEDS).filter_map(|seed| fault(&graph(seed, LARGE), seed, &options)));
}

#[test]
fn small_graphs_scrambled() {
    let options = |seed| options(Target::Cpu).scramble(seed);
    assert_none(
        seeds(SMALL_SEEDS).filter_map(|seed| fault(&graph(seed, SMALL), seed, &options(seed))),
    );
}

#[test]
fn large_graphs_for_a_gpu() {
    let options = options(Target::Gpu);
    assert_none(seeds(2000..2008).filter_map(|seed| fault(&graph(seed, LARGE), seed, &options)));
}

#[test]
fn plans_pass_the_verifiers() {
    let plans = seeds(3000..3400).flat_map(|seed| {
        let (graph, plain) = (
            graph(seed, [SMALL, LARGE, 64 << 20][seed as usize % 3]),
            common::TARGETS.map(options),
        );
        let scrambled = plain.clone().map(|options| options.scramble(seed));
        plain.into_iter().chain(scrambled).filter_map(move |options| {
            let error = Plan::new(&graph, &[], None, &options).err()?;
            Some(format!("seed {seed}: {error}\n{options:?}\n{graph}"))
        })
    });
    assert_none(plans);
}

#[test]
fn the_device_meets_every_schedule_for_memory() {
    let chosen = LARGE_SEEDS.map(|seed| (graph(seed, LARGE), options(Target::Cpu)));
    let scrambled =
        SMALL_SEEDS.map(|seed| (graph(seed, SMALL), options(Target::Cpu).scramble(seed)));
    let source = |(graph, options): (Graph, Options)| {
        Plan::stage("source", &graph, &[], None, &options).unwrap()
    };
    let sources: String = chosen.chain(scrambled).map(source).collect();
    let marks = [
        "transpose_in",
        "transpose_out",
        "interleave",
        "_rows_anywhere",
        "read_every",
        "read_back",
        "].state",
        "_strip",
        "read_some",
        "read_mostly",
    ];
    let missing: Vec<&str> = marks.into_iter().filter(|mark| !sources.contains(mark)).collect();
    assert!(missing.is_empty(), "never drawn: {missing:?}");
}
