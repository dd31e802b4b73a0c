//! Runs the `kfuse` binary as a user would, in a folder and with a cache of its own.

#[path = "cli/batches.rs"]
mod batches;
#[path = "cli/builds.rs"]
mod builds;
#[path = "cli/found.rs"]
mod found;
#[path = "cli/models.rs"]
mod models;
#[cfg(unix)]
#[path = "cli/reports.rs"]
mod reports;
#[path = "cli/steps.rs"]
mod steps;
#[path = "cli/surface.rs"]
mod surface;
#[cfg(target_os = "linux")]
#[path = "cli/terminal.rs"]
mod terminal;
#[path = "cli/timing.rs"]
mod timing;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use kfuse::files::{read_npy, read_npz, write_npy, write_npz};
use kfuse::{Element, Tensor};
use serde_json::Value;
use tempfile::TempDir;

const GRAPH: &str = "input a: f32[n]\ninput b: f32[n]\noutput c = (a + b) * 2\n";

/// A working folder that holds `GRAPH` as `g.kf`, and inputs for it as `in.npz`.
struct Folder {
    dir: TempDir,
    env: Vec<(&'static str, &'static str)>,
}

impl Folder {
    fn new() -> Folder {
        let folder = Folder { dir: TempDir::new().unwrap(), env: Vec::new() };
        folder.write("g.kf", GRAPH);
        folder.archive("in.npz", &[("a", &[1f32, 2., 3.]), ("b", &[10., 20., 30.])]);
        folder
    }

    fn without_device() -> Folder {
        let env =
            vec![("OCL_ICD_VENDORS", "./none"), ("OCL_ICD_FILENAMES", ""), ("KFUSE_DEVICE", "")];
        let folder = Folder { env, ..Folder::new() };
        fs::create_dir(folder.path("none")).unwrap();
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    fn archive<T: Element>(&self, name: &str, arrays: &[(&str, &[T])]) {
        let views =
            arrays.iter().map(|(name, v)| (*name, kfuse::TensorView::new(&[v.len()], v).unwrap()));
        write_npz(self.path(name), views).unwrap();
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_kfuse"));
        command.args(line.split_whitespace()).current_dir(&self.dir);
        // On a busy machine, any build may be slow enough for a notice.
        command.env("KFUSE_SLOW_BUILD", "1000");
        command.env("KFUSE_CACHE_DIR", "cache").envs(self.env.iter().copied());
        command
    }

    /// Stdout and stderr of a command that must end with `status`.
    #[track_caller]
    fn run(&self, line: &str, status: i32) -> (String, String) {
        let output = self.command(line).output().unwrap();
        let [out, err] =
            [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
        assert_eq!(output.status.code(), Some(status), "kfuse {line}\n{out}{err}");
        (out, err)
    }

    #[track_caller]
    fn stdout(&self, line: &str) -> String {
        self.run(line, 0).0
    }

    #[track_caller]
    fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.stdout(line)).unwrap()
    }

    #[track_caller]
    fn fails(&self, line: &str, message: &str) {
        let (out, err) = self.run(line, 1);
        assert_eq!(out, "");
        assert_has(&err, message);
    }

    /// The values that `run --random` makes for an input, as `f64`.
    fn made_up(&self, declarations: &str, flags: &str) -> Vec<f64> {
        self.write("r.kf", format!("{declarations}\noutput y = astype(x, f64)"));
        self.stdout(&format!("run r.kf --random --interpret --output r.npy {flags}"));
        read_npy(self.path("r.npy")).unwrap().as_slice().unwrap().to_vec()
    }
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "`{part}` is not in:\n{text}");
}

#[test]
fn run_saves_or_summarises_its_outputs() {
    let folder = Folder::new();
    for flags in ["", "--interpret", "--target gpu"] {
        assert_eq!(folder.stdout(&format!("run g.kf --input in.npz --output o.npz {flags}")), "");
        let saved = read_npz(folder.path("o.npz")).unwrap();
        assert_eq!((&*saved[0].0, saved[0].1.as_slice().unwrap()), ("c", &[22f32, 44., 66.][..]));
        fs::remove_file(folder.path("o.npz")).unwrap();
    }
    folder.stdout("run g.kf --input in.npz --output c.npy");
    folder.stdout("run g.kf --input in.npz --output o.safetensors");
    folder.write("c.kf", "input c: f32[n]\noutput c");
    assert_eq!(folder.stdout("run c.kf --input o.safetensors"), "c: f32[3] = [22.0, 44.0, 66.0]\n");
    let again = folder.stdout("run g.kf --input a=c.npy --input b=c.npy");
    assert_eq!(again, "c: f32[3] = [88.0, 176.0, 264.0]\n");

    folder
        .write("s.kf", "size m\nx = arange(m, dtype=f32)\noutput y = x * x / x\noutput s = sum(x)");
    let expected = "y: f32[10] = [nan, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, ...]
    min 1.0, max 9.0, mean 5.0, leaving out 1 NaN\ns: f32[] = 45.0\n";
    assert_eq!(folder.stdout("run s.kf --size m=10"), expected);
    folder.fails("run s.kf", "pass --size m=N");
}

#[test]
fn emit_and_explain_show_the_plan_with_or_without_a_device() {
    for folder in [Folder::new(), Folder::without_device()] {
        let source = folder.stdout("emit g.kf --input in.npz");
        assert_has(&source, "kernel void");
        assert_eq!(folder.stdout("emit g.kf --size n=3 --out deep/er"), "");
        let read = |name| fs::read_to_string(folder.path("deep/er").join(name)).unwrap();
        assert_eq!(read("kernels.cl").trim_end(), source.trim_end());
        assert!(serde_json::from_str::<Value>(&read("plan.json")).unwrap().is_object());
        assert_eq!(folder.json("explain g.kf --json")["kernels"].as_array().unwrap().len(), 1);
        assert_has(&folder.stdout("explain g.kf --dot"), "digraph");
        assert_has(&folder.stdout("explain g.kf --size n=12345"), "12345");
        folder.write("short.kf", "input table: f32[512]\nsize t\noutput y = table[:t] * 2");
        assert_has(&folder.stdout("explain short.kf"), "t = 512");
        folder.fails("explain g.kf --size m=3", "no size `m`");
        folder.fails("emit g.kf --out g.kf", "cannot make the folder g.kf");
        folder.fails("emit g.kf --device abacus", "no OpenCL device");
    }
}

#[test]
fn check_gives_a_verdict_on_each_output() {
    let folder = Folder::new();
    folder.write("two.kf", format!("{GRAPH}output d = log(a)"));
    let (out, err) = folder.run("check two.kf", 0);
    let verdict = "f32[131072] equals the interpreter bit for bit";
    assert_eq!(out, format!("c: {verdict}\nd: {verdict}\n"));
    assert_has(&err, "using n = 131072");
}

#[test]
fn devices_are_listed_and_can_be_chosen() {
    let folder = Folder::new();
    let name = folder.json("devices --json")["devices"][0]["name"].as_str().unwrap().to_owned();
    assert_has(&folder.stdout("devices"), &format!("0: {name}"));
    folder.fails("run g.kf --random --device abacus", &name);

    let folder = Folder { env: vec![("KFUSE_DEVICE", "abacus")], ..folder };
    folder.fails("check g.kf", "no OpenCL device matches `abacus`");
    assert_has(&folder.stdout("devices"), &name);
    assert_has(&folder.stdout("explain g.kf --device 0 --dot"), "digraph");
}

#[test]
fn with_no_device_run_interprets_and_the_rest_say_what_to_install() {
    let folder = Folder::without_device();
    let (out, err) = folder.run("run g.kf --input in.npz", 0);
    assert_eq!(out, "c: f32[3] = [22.0, 44.0, 66.0]\n");
    assert_has(&err, "the interpreter runs the graph");
    assert_eq!(folder.run("emit g.kf", 0).1, "");
    // The absent file shows that the device is missed before any input is read.
    for line in ["check g.kf --input absent.npz", "bench g.kf --input absent.npz", "devices"] {
        folder.fails(line, "install");
    }
    folder.fails("run g.kf --input in.npz --device gpu", "install");
}

#[cfg(unix)]
#[test]
fn a_second_process_uses_the_cache_until_it_is_cleared() {
    use std::os::unix::fs::MetadataExt;
    let folder = Folder::new();
    // An entry is stored by a rename, so a second build would show as another inode.
    let entries = || -> Vec<u64> {
        let files = fs::read_dir(folder.path("cache")).unwrap();
        files.map(|file| file.unwrap().metadata().unwrap().ino()).collect()
    };
    assert_eq!(folder.stdout("cache"), "cache: 0 entries, 0 B\n");
    for clear in ["cache clear", "cache --clear"] {
        let (first, stored) = (folder.stdout("run g.kf --input in.npz"), entries());
        assert_has(&folder.stdout("cache"), "1 entry");
        assert_eq!((folder.stdout("run g.kf --input in.npz"), entries()), (first, stored));
        folder.write("cache/mine.kfbin", "precious");
        assert_has(&folder.stdout(clear), "removed 1 entry");
        fs::remove_file(folder.path("cache/mine.kfbin")).unwrap();
        assert!(entries().is_empty());
    }
}

#[test]
fn a_failed_run_gives_one_message_and_keeps_the_output_file() {
    let folder = Folder::new();
    folder.write("o.npz", "precious");
    folder.archive("short.npz", &[("a", &[1f32, 2.]), ("b", &[1.])]);
    folder.archive("wide.npz", &[("a", &[1f64]), ("b", &[1.])]);
    folder.archive("a.npz", &[("a", &[1f32])]);
    write_npy(folder.path("x.npy"), &Tensor::new(&[1], &[1f32]).unwrap()).unwrap();
    folder.write("take.kf", "input a: f32[n]\ninput i: i32[1]  # in 7..8\noutput y = a[i]");
    folder.write("empty.kf", "");
    folder.write("sized.kf", "size rows\noutput y = arange(rows)");
    for (line, message) in [
        ("absent.kf", "cannot read absent.kf"),
        ("empty.kf", "empty.kf: the graph has no output"),
        ("absent.onnx", "absent.onnx"),
        ("in.npz", "pass tensor files with --input"),
        ("g.kf --input a.npz", "missing input `b`"),
        ("g.kf --input absent.npz", "cannot read absent.npz"),
        ("g.kf --input g.kf", "not a complete .npz"),
        ("g.kf --input short.npz", "input `b` has shape [1], not [n] with n = 2"),
        ("g.kf --input wide.npz", "holds f64, but the graph declares f32"),
        ("g.kf --input wide.npz", "in NumPy, `a.astype(\"float32\")`"),
        ("g.kf --input in.npz --size nn=3", "no size `nn`; did you mean `n`?"),
        ("sized.kf --size rws=3", "no size `rws`; did you mean `rows`?"),
        ("sized.kf --size rows=100_000_000_000_000 --interpret", "out of memory"),
        ("g.kf --input in.npz --input a=x.npy", "`a` is given twice"),
        ("g.kf --input aa=x.npy", "did you mean `a`?"),
        ("g.kf --input in.npz --size n=4", "with n = 4"),
        ("g.kf --random --size n=1000000000000000", "beyond the limit"),
        ("take.kf --input a.npz --random", "index 7 is out of range"),
    ] {
        let (out, err) = folder.run(&format!("run {line} --output o.npz"), 1);
        assert_has(err.lines().last().unwrap(), message);
        assert!(out.is_empty() && err.matches("error:").count() <= 1, "{out}{err}");
        assert_eq!(fs::read(folder.path("o.npz")).unwrap(), b"precious");
    }
}

#[test]
fn a_bad_output_path_is_noticed_before_the_inputs_are_read() {
    let folder = Folder::new();
    fs::create_dir(folder.path("folder")).unwrap();
    for path in ["absent/o.npz", "folder", "absent/", "g.kf/o.npz"] {
        folder.fails(&format!("run g.kf --output {path}"), &format!("cannot write {path}"));
    }
    folder.write("two.kf", format!("{GRAPH}output a"));
    folder.fails("run two.kf --output o.npy", "the outputs are `c`, `a`");
    folder.fails("run g.kf --output new.npz", "missing input");
    assert_eq!(fs::read_dir(&folder.dir).unwrap().count(), 4, "a file was left behind");
}

#[test]
fn wrong_usage_has_status_2() {
    let folder = Folder::new();
    for (line, message) in [
        ("", "Usage"),
        ("explian g.kf", "'explain'"),
        ("run", "<GRAPH>"),
        ("run g.kf --size n=-1", "as in n=512"),
        ("run g.kf --input x.npy", "NAME=FILE.npy"),
        ("run g.kf --output o.csv", ".npz or .npy"),
        ("run g.kf --batch n=0", "at least one row"),
        ("emit g.kf --target tpu", "cpu, gpu"),
        ("explain g.kf --json --dot", "cannot be used with"),
    ] {
        assert_has(&folder.run(line, 2).1, message);
    }
}

#[test]
fn a_fault_in_a_graph_is_shown_in_its_line() {
    let folder = Folder::new();
    folder.write("bad.kf", "\u{feff}input 値: f32[n]\r\n\toutput y = 値 + exq(値) # \x1b[2J\r\n");
    let expected = "bad.kf:2:17: there is no function `exq`; did you mean `exp`?
  |
2 |     output y = 値 + exq(値) # ␛[2J
  |                     ^\n";
    assert_eq!(folder.run("emit bad.kf", 1).1, expected);

    let terms = "a + ".repeat(500);
    folder.write("long.kf", format!("{GRAPH}output y = {terms}$ {terms}"));
    let (_, err) = folder.run("emit long.kf", 1);
    let lines: Vec<_> = err.lines().collect();
    assert!(lines[0].starts_with("long.kf:4:2012: ") && lines[2].len() < 140, "{err}");
    assert_eq!(lines[2].find('$'), lines[3].find('^'));
}

#[test]
fn utf16_is_read_and_other_encodings_are_named() {
    let folder = Folder::new();
    let marked = format!("\u{feff}{GRAPH}");
    for unit in [u16::to_le_bytes, u16::to_be_bytes] {
        let bytes: Vec<u8> = marked.encode_utf16().flat_map(unit).collect();
        folder.write("wide.kf", &bytes);
        assert_has(&folder.stdout("run wide.kf --input in.npz --interpret"), "[22.0, 44.0, 66.0]");
        for damaged in [&bytes[2..], &bytes[..bytes.len() - 1]] {
            folder.write("wide.kf", damaged);
            folder.fails("emit wide.kf", "save the graph as UTF-8");
        }
    }
    folder.write("latin.kf", b"input x: f32[n]\n# caf\xe9\noutput x");
    folder.fails("emit latin.kf", "latin.kf:2:6: this is not UTF-8");
}

#[test]
fn a_closed_pipe_ends_every_command_quietly() {
    let folder = Folder::new();
    let closed = |line: &str| {
        let (_, writer) = std::io::pipe().unwrap();
        folder.command(line).stdout(writer).output().unwrap()
    };
    let on_graph = ["emit", "explain", "run", "check", "bench --only-fused", "profile"];
    let on_graph = on_graph.map(|command| format!("{command} g.kf --input in.npz"));
    let others = ["devices", "cache", "completions zsh", "--help", "--version"].map(String::from);
    for line in on_graph.iter().chain(&others) {
        let output = closed(line);
        assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()), "{line}");
    }
    #[cfg(unix)]
    {
        use std::os::unix::process::ExitStatusExt;
        let output = closed("run g.kf --input in.npz --interpret --output /dev/stdout");
        assert_eq!((output.status.signal(), output.stderr), (Some(libc::SIGPIPE), Vec::new()));
    }
    let (_, writer) = std::io::pipe().unwrap();
    assert_eq!(folder.command("emit absent.kf").stderr(writer).status().unwrap().code(), Some(1));
}

#[test]
fn paths_may_have_spaces() {
    let folder = Folder::new();
    fs::create_dir(folder.path("my data")).unwrap();
    fs::rename(folder.path("g.kf"), folder.path("my data/the graph.kf")).unwrap();
    fs::rename(folder.path("in.npz"), folder.path("my data/a and b.npz")).unwrap();
    let run = |line: &str| {
        let mut command = folder.command("");
        let output = command.args(line.split('|')).env("KFUSE_CACHE_DIR", "my cache").output();
        let output = output.unwrap();
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    run("run|my data/the graph.kf|--input|my data/a and b.npz|--output|my data/c 1.npy");
    let out = run("run|my data/the graph.kf|--input|a=my data/c 1.npy|--input=b=my data/c 1.npy");
    assert_eq!(out, "c: f32[3] = [88.0, 176.0, 264.0]\n");
    run("emit|my data/the graph.kf|--out|my plan");
    assert!(folder.path("my plan/plan.json").exists());
    assert_has(&run("cache"), "my cache: 1 entry");
}

#[test]
fn a_misspelt_array_gets_a_suggestion_if_its_input_is_missing() {
    let folder = Folder::new();
    folder.archive("aa.npz", &[("aa", &[1f32]), ("b", &[1.])]);
    let notice = "ignoring `aa` in aa.npz, which the graph does not take";
    folder.fails("run g.kf --input aa.npz", &format!("{notice}; did you mean `a`?"));
    folder.archive("a.npz", &[("a", &[1f32])]);
    let (_, err) = folder.run("run g.kf --input aa.npz --input a.npz --interpret", 0);
    assert_eq!(err, format!("kfuse: {notice}\n"));
}

#[test]
fn given_and_made_up_inputs_mix_and_extra_arrays_are_ignored() {
    let folder = Folder::new();
    folder.write("mix.kf", "input a: f32[n]\ninput k: f32[n]  # in 5..5\noutput y = a * k");
    fs::rename(folder.path("in.npz"), folder.path("n=3.npz")).unwrap();
    let (out, err) = folder.run("run mix.kf --input n=3.npz --random --interpret", 0);
    assert_eq!(out, "y: f32[3] = [5.0, 10.0, 15.0]\n");
    assert_has(&err, "ignoring `b` in n=3.npz");
    assert_has(&err, "making up `k`");
}

#[test]
fn made_up_values_keep_to_their_range() {
    let folder = Folder::new();
    for (declaration, least, greatest) in [
        ("bool[9999]", 0.0, 1.0),
        ("u64[9999]", 0.0, 1.0),
        ("i32[9999]  # in -3..4", -3.0, 3.0),
        ("u8[9999]  # in -5..1000", 0.0, 255.0),
        // The nearest bf16 values to these bounds lie outside them.
        ("bf16[9999]  # in 0.7..0.8", 0.703125, 0.796875),
        ("bf16[9999]  # in -0.8..-0.7", -0.796875, -0.703125),
    ] {
        let mut values = folder.made_up(&format!("input x: {declaration}"), "");
        values.sort_by(f64::total_cmp);
        assert_eq!((values[0], values[9998]), (least, greatest), "{declaration}");
    }
    let normal = folder.made_up("input x: f32[100000]", "");
    let moment = |power| normal.iter().map(|x| x.powi(power)).sum::<f64>() / 1e5;
    for (power, wanted) in [(1, 0.0), (2, 1.0), (4, 3.0)] {
        assert!((moment(power) - wanted).abs() < 0.1, "moment {power} is {}", moment(power));
    }
}

#[test]
fn made_up_values_depend_on_seed_and_name_only() {
    let folder = Folder::new();
    let plain = folder.made_up("input x: f32[9]", "");
    assert_eq!(folder.made_up("input w: f32[5]\ninput x: f32[9]", "--seed 0"), plain);
    assert_ne!(folder.made_up("input x: f32[9]", "--seed 1"), plain);
    assert_ne!(folder.made_up("input w: f32[9]\nx = w", ""), plain);
}

#[test]
fn a_default_size_suits_the_graph() {
    let folder = Folder::new();
    for (value, n) in
        [("reshape(a, [-1, 3])", 196608), ("a[5000]", 262144), ("a[:, None] * a", 2048)]
    {
        folder.write("d.kf", format!("input a: f32[n]\noutput y = sum({value})"));
        assert_has(&folder.run("run d.kf --random --interpret", 0).1, &format!("n = {n};"));
    }
}
