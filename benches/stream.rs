//! Streams a 4 GiB file from the page cache, as `kfuse run --batch` does, and then runs the same
//! graphs in one call on the same data in memory. Arguments choose among the graphs.

use std::path::Path;
use std::time::Instant;
use std::{env, fs};

use kfuse::files::{Format, Writer, map_npy, read_npy};
use kfuse::stream::Stream;
use kfuse::{DType, Device, Graph, Options, Outputs, Program, Result, Tensor};

const ROWS: usize = 1 << 20;
const COLUMNS: usize = 1024;
const BATCH: usize = 4096;
const ROUNDS: usize = 3;
const GRAPHS: [(&str, &str); 4] = [
    ("row_norms", "output y = sqrt(sum(x * x, axis=1))"),
    ("total", "output s = sum(x)"),
    ("column_stats", "output m = mean(x, axis=0)\noutput top = max(x, axis=0)"),
    ("softmax", "output y = softmax(x, axis=1)"),
];

fn write_input(path: &Path) -> Result<()> {
    let mut writer = Writer::create(path, Format::Npy, [("x", DType::F32, vec![ROWS, COLUMNS])])?;
    let mut piece = Tensor::zeros(DType::F32, &[BATCH, COLUMNS])?;
    for first in (0..ROWS * COLUMNS).step_by(piece.len()) {
        for (index, element) in (first as u32..).zip(piece.as_mut_slice::<f32>()?) {
            *element = index.wrapping_mul(0x9e37_79b9) as i32 as f32 / 1e9;
        }
        writer.append("x", 0, &piece)?;
    }
    writer.finish()
}

/// Maps the file, streams it and unmaps it. Batched outputs reach the host and are dropped.
fn stream_once(stream: &Stream, path: &Path) -> Result<Outputs> {
    // SAFETY: the file is in a folder of this process's own, and is complete.
    let x = unsafe { map_npy(path) }?;
    stream.run([("x", &x)], BATCH, |part| {
        x.release(0, part.rows);
        Ok(())
    })
}

/// The median GB/s of input, after one call to build, and the last result.
fn speed<T>(mut call: impl FnMut() -> Result<T>) -> Result<(f64, T)> {
    let (mut last, mut seconds) = (call()?, Vec::new());
    for _ in 0..ROUNDS {
        drop(last);
        let start = Instant::now();
        last = call()?;
        seconds.push(start.elapsed().as_secs_f64());
    }
    seconds.sort_by(f64::total_cmp);
    Ok(((ROWS * COLUMNS * 4) as f64 / 1e9 / seconds[ROUNDS / 2], last))
}

/// The most memory that this process has had, mapped files and the driver included.
fn peak_memory() -> Option<String> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(format!("{} MiB", line.trim_end_matches("kB").trim().parse::<u64>().ok()? >> 10))
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let chosen: Vec<_> = env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let (device, options) = (Device::open_default()?, Options::new());
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let path = folder.path().join("x.npy");
    write_input(&path)?;
    // Writing back in the background would take a share of the cores.
    fs::File::open(&path)?.sync_all()?;

    let mut streamed = Vec::new();
    for (name, text) in GRAPHS {
        if chosen.is_empty() || chosen.iter().any(|word| word == name) {
            let graph = Graph::parse(&format!("input x: f32[n, {COLUMNS}]\n{text}"))?;
            let stream = Stream::new(&graph, "n", &device, &options)?;
            streamed.push((name, graph, speed(|| stream_once(&stream, &path))?));
        }
    }
    println!("peak memory while streaming: {}", peak_memory().unwrap_or("not known".into()));

    let x = read_npy(&path)?;
    for (name, graph, (rate, totals)) in streamed {
        let program = Program::new(&graph, &device, &options)?;
        let (whole, outputs) = speed(|| program.run([("x", &x)]))?;
        assert!(totals.iter().all(|(name, total)| total.as_bytes() == outputs[name].as_bytes()));
        let share = 100.0 * rate / whole;
        println!("{name:12} streamed {rate:5.1} GB/s, in memory {whole:5.1} GB/s: {share:3.0}%");
    }
    Ok(())
}
