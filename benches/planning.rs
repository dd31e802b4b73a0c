//! How the time to plan and emit, and the length of the source, grow with the graph.

use std::time::Instant;

use kfuse::{Builder, DType, Graph, Options, Plan, Value, keepdims};
use kfuse_ir::graph::Body;

type Step = for<'g> fn(Value<'g>, f64) -> Value<'g>;

/// Each step takes a number of its own, so that no two kernels are the same text.
const FAMILIES: [(&str, Step); 4] = [
    ("chain", |x, k| x * 0.5 + k),
    ("diamonds", |x, k| (x + k) * (x - 1.0) / (x * x + 2.0)),
    ("norms", |x, k| (x - x.mean(keepdims(-1))) * k / (x.abs().max(keepdims(-1)) + 1.0)),
    ("stencils", |x, k| (x.roll(1, 0) + x.roll(-1, 0) + x.roll(1, 1) + x.roll(-1, 1)) * k - x),
];

fn graph(step: Step, steps: usize) -> kfuse::Result<Graph> {
    let g = Builder::new();
    let x = g.input("x", DType::F32, ("n", 256));
    g.output("y", (0..steps).fold(x, |x, i| step(x, 3.5 + i as f64)));
    g.finish()
}

fn nodes(graph: &Graph) -> usize {
    Body::of(graph).nodes.len()
}

fn main() -> kfuse::Result<()> {
    println!(
        "{:10}{:>8}{:>10}{:>9}{:>14}{:>8}",
        "graph", "nodes", "ms", "kernels", "source bytes", "growth"
    );
    for (name, step) in FAMILIES {
        let per_step = nodes(&graph(step, 11)?) - nodes(&graph(step, 10)?);
        let mut before = None;
        for size in [10_000, 100_000] {
            let graph = graph(step, size / per_step)?;
            let plan = || Plan::new(&graph, &[("n", 4096)], None, &Options::new());
            let mut best = f64::INFINITY;
            for _ in 0..3 {
                let start = Instant::now();
                plan()?;
                best = best.min(start.elapsed().as_secs_f64() * 1e3);
            }
            let growth = before
                .replace(best)
                .map_or(String::new(), |before| format!("{:.1}x", best / before));
            let plan = plan()?;
            println!(
                "{name:10}{:8}{best:10.0}{:9}{:14}{growth:>8}",
                nodes(&graph),
                plan.launches(),
                plan.source().len()
            );
        }
    }
    Ok(())
}
