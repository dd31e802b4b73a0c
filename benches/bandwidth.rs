//! How near each example workload comes to the limit of memory, on 192 MiB of inputs.
//!
//! The limit is the speed of a kernel that only streams, with the same mix of reads and writes.
//! Only the inputs and outputs count, once each. The two take turns, and so meet the same noise.

mod common;

use std::time::Instant;

use common::{Data, bytes, workloads};
use kfuse::{Device, Graph, Result};

const CALLS: usize = 15;

/// The fewest equal streams in and out that make about this share of writes.
fn mix(read: usize, written: usize) -> (usize, usize) {
    let error = |&(reads, writes): &(usize, usize)| {
        let share = |read: usize, written: usize| written as f64 / (read + written) as f64;
        ((share(reads, writes) - share(read, written)).abs() * 25.0).round() as u64
    };
    // A single stream cannot keep a core's loads in flight.
    let mixes = (2..=5).flat_map(|reads| (0..=reads).map(move |writes| (reads, writes)));
    mixes.min_by_key(error).expect("some mix")
}

fn streams(reads: usize, writes: usize) -> Result<Graph> {
    let inputs: String = (0..reads).map(|i| format!("input x{i}: i32[n, 16384]\n")).collect();
    let all = (0..reads).map(|i| format!("x{i}")).collect::<Vec<_>>().join(" ^ ");
    let outputs: String = match writes {
        0 => "output y = max(x, axis=1)".into(),
        _ => (0..writes).map(|i| format!("output y{i} = x + {i}\n")).collect(),
    };
    Graph::parse(&format!("{inputs}x = {all}\n{outputs}"))
}

fn main() -> Result<()> {
    let device = Device::open_default()?;
    println!("{:21}{:>8}{:>7}{:>8}{:>7}", "workload", "GB/s", "mix", "limit", "share");
    for workload in workloads() {
        let (graph, n) = (&workload.graph, workload.size_for(192 << 20));
        let read = bytes(graph.inputs(), n);
        let (reads, writes) = mix(read, bytes(graph.outputs(), n));
        let mut contestants = Vec::new();
        for (graph, n) in [(graph, n), (&streams(reads, writes)?, read / reads / 65_536)] {
            let (program, data) = (kfuse::compile(graph)?, Data::new(graph, n, &device)?);
            data.run(&program)?;
            contestants.push((program, data, bytes(graph.inputs(), n) + bytes(graph.outputs(), n)));
        }
        let mut rates = [Vec::new(), Vec::new()];
        for _ in 0..CALLS {
            for ((program, data, moved), rates) in contestants.iter().zip(&mut rates) {
                let start = Instant::now();
                data.run(program)?;
                rates.push(*moved as f64 / start.elapsed().as_nanos() as f64);
            }
        }
        let [own, limit] = rates.map(|mut rates| {
            rates.sort_by(f64::total_cmp);
            rates[CALLS / 2]
        });
        let (name, share) = (&workload.name, 100.0 * own / limit);
        println!("{name:21}{own:8.1}{reads:5}:{writes}{limit:8.1}{share:6.0}%");
    }
    Ok(())
}
