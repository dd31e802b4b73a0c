//! `run --batch`.

use super::*;

const STATISTICS: &str = "input x: f32[n, 24]\ninput w: f32[24]
output y = x * w\noutput t = x.T\noutput m = mean(x, axis=0)\noutput best = argmax(x)";

/// A folder with `s.kf`, and `n` rows for it in a file of each format.
fn with_rows(n: usize) -> Folder {
    let folder = Folder::new();
    folder.write("s.kf", STATISTICS);
    folder.write("both.kf", "input x: f32[n, 24]\ninput w: f32[24]\noutput x\noutput w");
    folder.write("x.kf", "input x: f32[n, 24]\noutput x");
    for (graph, file) in [("both", "s.npz"), ("both", "s.safetensors"), ("x", "x.npy")] {
        folder.stdout(&format!("run {graph}.kf --random --size n={n} --interpret --output {file}"));
    }
    folder
}

#[test]
fn batches_write_the_file_of_a_whole_run() {
    let folder = with_rows(3000);
    for (inputs, format, flags) in [
        ("s.npz", "npz", "--batch n=1024"),
        ("s.safetensors", "safetensors", "--batch n=7 --interpret"),
        ("x=x.npy --random", "npz", "--batch n=1_000_000_000_000 --interpret"),
    ] {
        let line = format!("run s.kf --input {inputs}");
        folder.stdout(&format!("{line} --interpret --output whole.{format}"));
        let (out, err) = folder.run(&format!("{line} {flags} --output parts.{format}"), 0);
        assert!(out.is_empty() && !err.contains("rows"), "{out}{err}");
        let read = |name| fs::read(folder.path(&format!("{name}.{format}"))).unwrap();
        assert!(read("whole") == read("parts"), "{line} {flags}");
    }
}

#[test]
fn a_histogram_of_a_file_is_that_of_a_whole_run() {
    let folder = with_rows(300);
    for bins in ["size bins = i64(64)", "size bins = max(bin) + 1"] {
        let text = format!(
            "input x: f32[n, 24]; bin = i64(abs(x) * 8); {bins}
             output h = scatter(zeros([bins]), bin, x, combine=\"add\")"
        );
        folder.write("h.kf", &text);
        let line = "run h.kf --input x=x.npy --interpret";
        folder.stdout(&format!("{line} --output whole.npy"));
        folder.stdout(&format!("{line} --batch n=7 --output parts.npy"));
        let read = |name| fs::read(folder.path(name)).unwrap();
        assert!(read("whole.npy") == read("parts.npy"), "{text}");
    }
}

#[test]
fn batches_print_the_summaries_of_a_whole_run() {
    for n in [0, 1, 5, 40] {
        let folder = with_rows(n);
        folder.write(
            "p.kf",
            "input x: f32[n, 24]\noutput t = x.T\noutput y = x > 0\noutput s = sum(x > 0)",
        );
        let line = "run p.kf --input x=x.npy --interpret";
        assert_eq!(folder.stdout(&format!("{line} --batch n=3")), folder.stdout(line));
    }
}

#[test]
fn an_output_may_replace_its_mapped_input() {
    let folder = with_rows(3000);
    folder.write("c.kf", "input x: f32[n, 24]\noutput y = x - mean(x, axis=0)");
    folder.stdout("run c.kf --input x=x.npy --interpret --output whole.npy");
    folder.stdout("run c.kf --input x=x.npy --interpret --batch n=1024 --output x.npy");
    assert!(fs::read(folder.path("x.npy")).unwrap() == fs::read(folder.path("whole.npy")).unwrap());
}

#[test]
fn a_refused_or_failed_stream_leaves_the_folder_as_it_was() {
    let folder = Folder::new();
    folder.write("o.npz", "precious");
    folder.write("scan.kf", "input a: f32[n]\nrunning = cumsum(a)\noutput y = running * 2");
    folder.write("late.kf", "input a: f32[3]\nsize m\noutput y = a[arange(m)]");
    for (line, message) in [
        ("scan.kf --batch n=2", "cumulative_sum in `running` runs along that axis"),
        ("g.kf --batch m=2", "no size `m` to run in batches along; it has `n`"),
        ("late.kf --size m=9 --batch m=1", "take in `y`: index 3 is out of range"),
    ] {
        folder.fails(&format!("run {line} --input in.npz --interpret --output o.npz"), message);
        assert_eq!(fs::read(folder.path("o.npz")).unwrap(), b"precious");
        assert_eq!(fs::read_dir(&folder.dir).unwrap().count(), 5);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_terminal_shows_progress_and_an_interruption_leaves_nothing() {
    let folder = Folder::new();
    folder.write("long.kf", "size n\noutput y = arange(n)");
    let line = "run long.kf --size n=1_000_000_000 --batch n=10 --interpret --output o.npy";
    for signal in [libc::SIGINT, libc::SIGKILL] {
        let mut child = folder.watch(line, "0/1,000,000,000 rows");
        // SAFETY: this takes no pointer, and the child has not been waited for.
        assert_eq!(unsafe { libc::kill(child.id() as i32, signal) }, 0);
        assert!(!child.wait().unwrap().success());
        assert_eq!(fs::read_dir(&folder.dir).unwrap().count(), 3);
    }
}
