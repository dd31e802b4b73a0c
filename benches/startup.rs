//! A whole `kfuse run`, first with an empty cache and then with the cache that it left.
//! The driver's own cache is empty each time.

use std::process::{Command, Stdio};
use std::time::Instant;

fn run(graph: &str, cache: &std::path::Path) -> std::io::Result<f64> {
    let drivers = tempfile::tempdir()?;
    let start = Instant::now();
    let status = Command::new(env!("CARGO_BIN_EXE_kfuse"))
        .args(["run", graph, "--random", "--size", "n=64"])
        .env("KFUSE_CACHE_DIR", cache)
        .env("POCL_CACHE_DIR", drivers.path())
        .stdout(Stdio::null())
        .status()?;
    assert!(status.success(), "kfuse run failed");
    Ok(start.elapsed().as_secs_f64() * 1e3)
}

fn main() -> std::io::Result<()> {
    for name in ["scaled_sum", "softmax", "layer_norm", "adam"] {
        let graph = format!("{}/examples/workloads/{name}.kf", env!("CARGO_MANIFEST_DIR"));
        let cache = tempfile::tempdir()?;
        let (first, second) = (run(&graph, cache.path())?, run(&graph, cache.path())?);
        println!(
            "{name:12} first {first:5.0} ms, second {second:4.0} ms: {:.0} times sooner",
            first / second
        );
    }
    Ok(())
}
