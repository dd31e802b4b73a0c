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

/// A graph, and the value of its one named size if it has one.
struct Case {
    graph: Graph,
    n: usize,
    seed: u64,
}

impl Case {
    /// Every other graph has a named size for one of its lengths.
    fn new(seed: u64, bytes: usize) -> Case {
        let text = draw::draw(seed, bytes).text;
        let graph = Graph::parse(&text).unwrap();
        let lengths = shape(&graph.inputs()[0], 0);
        let n = lengths[seed as usize / 2 % lengths.len()];
        let name = |line: &str| match line.split_once('[').filter(|_| line.starts_with("input")) {
            Some((head, rest)) => {
                let (lengths, tail) = rest.split_once(']').unwrap();
                let named = lengths
                    .split(", ")
                    .map(|length| if length == n.to_string() { "n" } else { length });
                format!("{head}[{}]{tail}\n", named.collect::<Vec<_>>().join(", "))
            }
            None => format!("{line}\n"),
        };
        // An input that is added after a slice has a length of its own, which then does not fit.
        let named = Graph::parse(&text.lines().map(name).collect::<String>()).ok();
        Case { graph: named.filter(|_| seed % 2 == 1).unwrap_or(graph), n, seed }
    }

    fn sizes(&self) -> Vec<(&str, usize)> {
        self.graph.sizes().iter().map(|name| (name.as_str(), self.n)).collect()
    }
}

fn fault(&Case { ref graph, n, seed }: &Case, options: &Options) -> Option<String> {
    let mix = [Mix::Ordinary, Mix::Ties, Mix::Sprinkled][seed as usize % 3];
    let tensors = graph.inputs().iter().zip(seed..).map(|(port, seed)| {
        let mix = port.range().map_or(mix, |(low, end)| Mix::Between(low as i64, end as i64 - 1));
        (port.name(), tensor(port.dtype(), &shape(port, n), mix, seed))
    });
    let tensors: Vec<_> = tensors.collect();
    let inputs = || tensors.iter().map(|(name, t)| (name, t)).collect::<Inputs<_>>();
    let expected = interpret(graph, inputs());
    assert!(expected.is_ok(), "seed {seed}: {expected:?}");
    let fault = agree(&run(graph, options, inputs()), &expected).err()?;
    Some(format!("seed {seed}, n = {n}: {fault}\n{graph}"))
}

fn assert_none(faults: impl Iterator<Item = String>) {
    let faults: Vec<String> = faults.take(3).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

/// Large outputs pass the cache, which takes sizes beyond those of a test unless it is asked for.
fn streaming() -> Options {
    options(Target::Cpu).knobs("stream=2")
}

fn chosen(seeds: impl Iterator<Item = u64>) -> impl Iterator<Item = (Case, Options)> {
    seeds.map(|seed| {
        (Case::new(seed, LARGE), if seed % 4 < 2 { streaming() } else { options(Target::Cpu) })
    })
}

fn scrambled(seeds: impl Iterator<Item = u64>) -> impl Iterator<Item = (Case, Options)> {
    seeds.map(|seed| (Case::new(seed, SMALL), options(Target::Cpu).scramble(seed)))
}

#[test]
fn large_graphs_as_chosen() {
    assert_none(chosen(seeds(LARGE_SEEDS)).filter_map(|(case, options)| fault(&case, &options)));
}

#[test]
fn small_graphs_scrambled() {
    assert_none(scrambled(seeds(SMALL_SEEDS)).filter_map(|(case, options)| fault(&case, &options)));
}

#[test]
fn large_graphs_for_a_gpu() {
    let options = |seed| if seed % 4 < 2 { large_gpu() } else { options(Target::Gpu) };
    assert_none(
        seeds(2000..2012).filter_map(|seed| fault(&Case::new(seed, LARGE), &options(seed))),
    );
}

#[test]
fn small_graphs_scrambled_for_a_gpu() {
    let options = |seed| options(Target::Gpu).scramble(seed);
    assert_none(
        seeds(4000..4030).filter_map(|seed| fault(&Case::new(seed, SMALL), &options(seed))),
    );
}

fn large_gpu() -> Options {
    options(Target::Gpu).cores(132)
}

/// Graphs with their `n`, and a stage whose text shows the schedule that each is meant to reach.
const FOR_A_GPU: [(&str, usize, &str, &str); 24] = [
    ("input x: f32[n]\noutput y = sum(x)", 3 << 20 | 5, "flow", ", pairs"),
    ("input x: f32[n]\noutput y = argmax(x)", 2 << 20 | 5, "flow", "argmax_blocks(@1"),
    ("input x: f32[n]\noutput y = cumsum(x)", 70_001, "flow", "_running"),
    (
        "input x: f32[140, n]\noutput y = cumsum(x / sum(x, axis=1, keepdims=true), axis=1)",
        9001,
        "kernels",
        "GroupScan",
    ),
    ("input x: f64[2, n, 3]\noutput y = cumprod(x, axis=1)", 9001, "flow", "_running"),
    (
        "input x: f32[n, 100]\noutput y = sum(x, axis=0)\noutput z = min(x, axis=0)",
        9001,
        "flow",
        "classes=16",
    ),
    ("input x: f32[n, 100]\noutput y = argmin(x, axis=0)", 9001, "flow", "argmin_blocks"),
    ("input x: f32[n, 49]\noutput y = softmax(x)", 301, "loops", "lanes 8 8 apart"),
    (
        "input x: f32[n, 20011]\noutput y = softmax(x)\noutput z = argmax(x, axis=1)",
        5,
        "loops",
        "peeled",
    ),
    ("input x: f64[30, n]\noutput y = x[1:, 1:] - x[:-1, :-1]", 303, "loops", "striped"),
    ("input x: f32[n, 3]\ninput w: f32[3]\noutput y = x * w", 9001, "loops", "4 tasks each"),
    (
        "input x: f32[n, 3, 40, 3]\noutput y = sum(x, axis=[1, 3])",
        301,
        "loops",
        "thread groups of 1,",
    ),
    ("input x: f16[n, 64]\noutput y = x * x", 301, "source", "as_ushort8("),
    ("input x: i64[n]\noutput y = sum(x[::200000])", 400_003, "source", "(int)floor_div_i64"),
    ("input x: f32[n, 21]\noutput y = cumsum(x, axis=0)", 1203, "loops", "interleaved"),
    ("input x: u8[n, 70]\noutput y = argmax(x, axis=0)", 3001, "loops", "interleaved"),
    ("input x: f64[n, 9]\noutput y = sum(x, axis=0)", 400_001, "source", "_every2_pairs1"),
    (
        "input x: f32[n, 300]\ninput z: f32[300, n]\noutput y = softmax(x) + z.T",
        301,
        "loops",
        "interleaved",
    ),
    (
        "input x: f32[n, 700]\noutput y = x / sum(x, axis=1, keepdims=true)\noutput z = sum(x, axis=0)",
        1100,
        "source",
        "_staged3x4",
    ),
    (
        "input x: f16[n, 2500]\noutput y = sum(x * x, axis=1)\noutput z = max(x, axis=0)",
        300,
        "source",
        "group256_block64_staged3x4",
    ),
    (
        "input x: f64[n, 130]\noutput y = sum(x, axis=1)\noutput z = sum(x, axis=0)",
        1100,
        "source",
        "_staged2x2",
    ),
    ("input a: f32[n]\ninput b: f32[n]\noutput y = a @ b", 100_003, "source", "_along8"),
    ("input a: f64[n, 1, 2052]\noutput y = a @ swapaxes(a, 1, 2)", 5, "source", "_along4"),
    ("input a: i32[n, 6, 6]\ninput b: i32[n, 6, 1]\noutput y = a @ b", 999, "source", "_along2"),
];

#[test]
fn each_schedule_for_a_large_gpu() {
    assert_none(FOR_A_GPU.iter().zip(0..).filter_map(|(&(text, n, stage, mark), seed)| {
        let case = Case { graph: Graph::parse(text).unwrap(), n, seed: 3 * seed };
        let shown = Plan::stage(stage, &case.graph, &case.sizes(), None, &large_gpu()).unwrap();
        assert!(shown.contains(mark), "no `{mark}` in\n{shown}");
        fault(&case, &large_gpu())
    }));
}

/// PoCL 7.1 gets this wrong if it can see that all of a work-group take the loops alike.
#[test]
fn loops_that_a_whole_work_group_takes_alike() {
    let text = "input x: f32[256, n]
        t = x - f32(min(x < 3.7, axis=1, keepdims=true))
        output y = t * t
        output z = sum(t.T, axis=1)";
    let case = Case { graph: Graph::parse(text).unwrap(), n: 64, seed: 0 };
    assert_eq!(fault(&case, &options(Target::Gpu).limits(1, 1024, 256, 1)), None);
}

/// What the drawn graphs seldom reach.
const RARE: [&str; 18] = [
    "input x: u8[3, 421, 212, 2]\noutput y = transpose(x)",
    "input x: f64[1050001]\noutput y = cumsum(x * x)",
    "input a: u32[4099]\ninput b: u32[4099]\noutput y = a // (b >> (a & 31))\noutput z = i16(a) % i16(b)",
    "input x: i8[2, 4099]\noutput y = x[0] * x[1]",
    "input x: bf16[600, 4, 19, 5, 3]\noutput y = var(x, axis=[0, 1, 3])",
    "input x: u8[50, 2, 700, 2, 2]\noutput y = sum(x, axis=[0, 2, 4], keepdims=true)\noutput z = argmax(x, axis=[0, 2, 4])",
    "input x: f16[301, 70]\noutput y = pad(transpose(x), [[1, 2], [0, 0]])",
    "input x: f32[13]\noutput y = max(sin(roll(x, 5)))",
    "input a: f32[2, 8]\ninput b: f32[2, 5]\noutput y = softmax(concat([tanh(a), tanh(b)], axis=1))",
    "input a: f32[8]\ninput b: f32[5]\noutput y = argmax(concat([exp(a), exp(b)]))",
    "input a: f32[4]\ninput b: f32[3]\noutput y = max(concat([sin(a), sin(b)]))",
    "input x: f64[2003, 19]\noutput y_writer_1_lines = max(x, axis=1)\noutput y = x - y_writer_1_lines[:, None]",
    "input x: f32[5003]\noutput y = cumsum(roll(x, 21))",
    "input x: f32[9, 1001]\noutput y = cumsum(pad(x, [[0, 0], [19, 3]], mode=\"edge\"), axis=1)",
    "input x: f32[2000, 100]\ninput at: i32[70, 11]  # in 0..2000\noutput y = sum(take(x, at, axis=0), axis=1)",
    "input x: f64[9000]\ninput w: f64[33]\noutput y = sum(take(x, arange(8968)[:, None] + arange(33), axis=0) * w, axis=1)",
    "input x: u8[3, 70001]\noutput y = transpose(x)",
    "input x: i16[300, 1003]\noutput y = max(x, axis=1)\noutput z = sum(x, axis=0)",
];

fn rare() -> impl Iterator<Item = (Case, Options)> {
    RARE.iter().map(|text| {
        (Case { graph: Graph::parse(text).unwrap(), n: 0, seed: 0 }, streaming().cores(8))
    })
}

#[test]
fn rare_graphs() {
    assert_none(rare().filter_map(|(case, options)| fault(&case, &options)));
}

#[test]
fn plans_pass_the_verifiers() {
    let plans = seeds(3000..3400).flat_map(|seed| {
        let case = Case::new(seed, [SMALL, LARGE, 64 << 20][seed as usize % 3]);
        let plain = [options(Target::Cpu), options(Target::Gpu), large_gpu()];
        let scrambled = plain.clone().map(|options| options.scramble(seed));
        plain.into_iter().chain(scrambled).filter_map(move |options| {
            let error = Plan::new(&case.graph, &case.sizes(), None, &options).err()?;
            Some(format!("seed {seed}: {error}\n{options:?}\n{}", case.graph))
        })
    });
    assert_none(plans);
}

#[test]
fn the_device_meets_every_schedule_for_memory() {
    let source = |(case, options): (Case, Options)| {
        Plan::stage("source", &case.graph, &case.sizes(), None, &options).unwrap()
    };
    let sources: String =
        chosen(LARGE_SEEDS).chain(scrambled(SMALL_SEEDS)).chain(rare()).map(source).collect();
    let marks = [
        "transpose_in",
        "transpose_out",
        "interleave",
        "_rows_anywhere",
        "_buffered",
        "_put16",
        "read_every",
        "read_back",
        "read_some",
        "read_mostly",
        "read_level",
        "].state",
        "_strip",
        "max_i16x16_along_chains4",
        "_running",
        "__builtin_constant_p",
        "_along_pairs",
        "+ (ulong)",
    ];
    let missing: Vec<&str> = marks.into_iter().filter(|mark| !sources.contains(mark)).collect();
    assert!(missing.is_empty(), "never drawn: {missing:?}");
}
