//! Streams a 4 GiB file from the page cache, as `kfuse run --batch` does, in turns with one call of
//! the same graph on the same data in memory. Arguments choose among the graphs.

use std::path::Path;
use std::time::Instant;
use std::{env, fs};

use kfuse::files::{Format, MappedTensor, Writer, map_npy};
use kfuse::stream::Stream;
use kfuse::{DType, Device, Graph, Options, Outputs, Program, Result, Tensor};

const ROWS: usize = 1 << 20;
const COLUMNS: usize = 1024;
const BATCH: usize = 4096;
const ROUNDS: usize = 5;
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

fn map(path: &Path) -> Result<MappedTensor> {
    // SAFETY: the file is in a folder of this process's own, and is complete.
    unsafe { map_npy(path) }
}

/// Maps the file, streams it and unmaps it. Batched outputs reach the host and are dropped.
fn stream_once(stream: &Stream, path: &Path) -> Result<Outputs> {
    let x = map(path)?;
    stream.run([("x", &x)], BATCH, |part| {
        x.release(0, part.rows);
        Ok(())
    })
}

/// The GB/s of input of one call. Its result is dropped afterwards.
fn speed<T>(call: impl FnOnce() -> Result<T>) -> Result<f64> {
    let start = Instant::now();
    let _result = call()?;
    Ok((ROWS * COLUMNS * 4) as f64 / 1e9 / start.elapsed().as_secs_f64())
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// A figure that Linux keeps in a file under `/proc`.
fn figure(file: &str, key: &str) -> Option<u64> {
    let text = fs::read_to_string(Path::new("/proc").join(file)).ok()?;
    text.lines().find_map(|line| line.strip_prefix(key))?.split_whitespace().next()?.parse().ok()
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
            streamed.push((name, graph, stream_once(&stream, &path)?, stream));
        }
    }
    if let Some(peak) = figure("self/status", "VmHWM:").map(|kib| kib >> 10) {
        println!("peak memory while streaming, mapped pages and the driver included: {peak} MiB");
    }

    let x = map(&path)?.into_tensor()?;
    for (name, graph, totals, stream) in streamed {
        let program = Program::new(&graph, &device, &options)?;
        let outputs = program.run([("x", &x)])?;
        assert!(totals.iter().all(|(name, total)| total.as_bytes() == outputs[name].as_bytes()));
        drop(outputs);
        // The system may have dropped some of the file from its cache by now.
        stream_once(&stream, &path)?;
        let from_disk = || figure("self/io", "read_bytes:").unwrap_or(0) >> 20;
        let before = from_disk();
        let round =
            |_| Ok((speed(|| stream_once(&stream, &path))?, speed(|| program.run([("x", &x)]))?));
        let rounds = (0..ROUNDS).map(round).collect::<Result<Vec<_>>>()?;
        let (rate, whole) =
            (median(rounds.iter().map(|r| r.0)), median(rounds.iter().map(|r| r.1)));
        let share = 100.0 * median(rounds.iter().map(|(rate, whole)| rate / whole));
        println!("{name:12} streamed {rate:5.1} GB/s, in memory {whole:5.1} GB/s: {share:3.0}%");
        // The system decides both, and the speed depends on them.
        if let Some(huge) = figure("meminfo", "FileHugePages:") {
            let (huge, missed) = (huge >> 10, from_disk() - before);
            println!(
                "{:12} cached in huge pages: {huge} MiB; read from the disk: {missed} MiB",
                ""
            );
        }
    }
    Ok(())
}
