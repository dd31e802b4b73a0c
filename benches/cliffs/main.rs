//! Looks for slow kernels: times ordinary graphs drawn from a seed, each beside its limit.
//!
//! The limit is the longer of two times: that of reading the inputs and writing the outputs once,
//! and that of the arithmetic. The rates of reading, writing and adding are measured between the
//! graphs, and so meet the same noise. Each graph is saved in `target/tmp/cliffs`.
//!
//! The arguments are the first seed and the number of graphs.

#[path = "../common/mod.rs"]
#[expect(dead_code, reason = "the example workloads are not drawn")]
mod common;
mod draw;

use std::error::Error;
use std::path::Path;
use std::time::Instant;
use std::{env, fs};

use common::{Data, bytes};
use kfuse::{Device, Graph, Program, Result};

/// About how large each first input is. It is beyond the caches of most machines.
const INPUT_BYTES: usize = 64 << 20;
const CALLS: usize = 5;
/// The elements that the graphs which give the rates work on.
const ELEMENTS: usize = 16 << 20;
/// How many multiplications and additions one of those does for each element.
const OPERATIONS: usize = 64;

struct Timed {
    program: Program,
    data: Data,
}

impl Timed {
    fn new(graph: &Graph, device: &Device) -> Result<Timed> {
        let timed = Timed { program: kfuse::compile(graph)?, data: Data::new(graph, 0, device)? };
        timed.data.run(&timed.program)?;
        Ok(timed)
    }

    /// The seconds of its fastest call.
    fn seconds(&self) -> Result<f64> {
        (0..CALLS).try_fold(f64::INFINITY, |least, _| {
            let start = Instant::now();
            self.data.run(&self.program)?;
            Ok(least.min(start.elapsed().as_secs_f64()))
        })
    }
}

/// A graph that reads, one that copies, and one that computes in four independent chains.
fn yardsticks(device: &Device) -> Result<Vec<Timed>> {
    let input = format!("input x: f32[2, {}, 8192]\n", ELEMENTS / 2 / 8192);
    let steps =
        "a = a * x + x; b = b * x + x; c = c * x + x; d = d * x + x\n".repeat(OPERATIONS / 8);
    let chains =
        format!("a = x + 1; b = x + 2; c = x + 3; d = x + 4\n{steps}output y = (a + b) + (c + d)");
    let bodies = ["output y = sum(x[0] + x[1], axis=1)", "output y = x", &chains];
    bodies
        .iter()
        .map(|body| Timed::new(&Graph::parse(&format!("{input}{body}"))?, device))
        .collect()
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut numbers =
        env::args().skip(1).filter(|word| word != "--bench").map(|word| word.parse::<u64>());
    let (first, count) = (numbers.next().unwrap_or(Ok(0))?, numbers.next().unwrap_or(Ok(200))?);
    let (device, folder) =
        (Device::open_default()?, Path::new(env!("CARGO_TARGET_TMPDIR")).join("cliffs"));
    let yardsticks = yardsticks(&device)?;
    fs::create_dir_all(&folder)?;
    println!("{:>6}{:>7}{:>9}{:>9}  graph", "seed", "share", "ms", "limit");
    let mut rows = Vec::new();
    for seed in (first..).take(count as usize) {
        let case = draw::draw(seed, INPUT_BYTES);
        fs::write(folder.join(format!("{seed}.kf")), &case.text)?;
        let graph = Graph::parse(&case.text)?;
        let seconds = Timed::new(&graph, &device)?.seconds()?;
        let each =
            |yardstick: usize| yardsticks[yardstick].seconds().map(|all| all / ELEMENTS as f64);
        let (read, copy, operation) =
            (each(0)? / 4.0, each(1)? / 4.0, each(2)? / (OPERATIONS + 7) as f64);
        let [inputs, outputs] =
            [graph.inputs(), graph.outputs()].map(|ports| bytes(ports, 0) as f64);
        // Bytes that go both ways cost a copy. Any more cost what reading does.
        let memory = inputs.min(outputs) * copy + (inputs - outputs).abs() * read;
        let limit = memory.max(case.work * operation);
        let (share, words) = (100.0 * limit / seconds, case.words.join(", "));
        let row = format!("{seed:6}{share:6.0}%{:9.2}{:9.2}  {words}", 1e3 * seconds, 1e3 * limit);
        println!("{row}");
        rows.push((share, row));
    }
    rows.sort_by(|a, b| a.0.total_cmp(&b.0));
    println!("\nThe worst:");
    rows.iter().take(20).for_each(|row| println!("{}", row.1));
    // A graph that beats its limit makes up for no other.
    let mean = rows.iter().map(|row| row.0.min(100.0).ln()).sum::<f64>() / rows.len() as f64;
    let slow = rows.iter().filter(|row| row.0 < 20.0).count();
    println!(
        "\nThe geometric mean is {:.0}% of the limit, and {slow} of {count} are under 20%.",
        mean.exp()
    );
    Ok(())
}
