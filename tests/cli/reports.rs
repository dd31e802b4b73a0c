//! What `check` makes of a planted miscompile.

use kfuse::Graph;

use super::*;

fn tampered(rule: &'static str, graph: &str) -> Folder {
    let folder = Folder { env: vec![("KFUSE_TEST_TAMPER", rule)], ..Folder::new() };
    folder.write("t.kf", graph);
    folder
}

impl Folder {
    /// The status of the command that ends `text`, in a shell, with the fault and without it.
    fn replay(&self, text: &str) -> [Option<i32>; 2] {
        let line = text.lines().last().unwrap().trim().strip_prefix("kfuse").unwrap();
        [&self.env[..], &[]].map(|env| {
            let mut shell = Command::new("sh");
            shell.args(["-c", &format!("\"$0\"{line}"), env!("CARGO_BIN_EXE_kfuse")]);
            shell.current_dir(&self.dir).env("KFUSE_CACHE_DIR", "cache").envs(env.iter().copied());
            shell.output().unwrap().status.code()
        })
    }

    #[track_caller]
    fn assert_reported(&self, folder: &str, graph: &str) -> String {
        let text = fs::read_to_string(self.path(folder).join("graph.kf")).unwrap();
        assert_eq!(Graph::parse(&text).unwrap(), Graph::parse(graph).unwrap(), "{text}");
        text
    }
}

#[test]
fn the_first_wrong_operation_is_named_and_saved_by_itself() {
    let graph = "input a: f32[n]\nr = sqrt(a * a + 4)\noutput fine = -a\noutput y = sqrt(r - 1)";
    let folder = tampered("|sqrt(|fabs(", graph);
    fs::create_dir_all(folder.path("it's here/kfuse-report")).unwrap();
    folder.write("it's here/kfuse-report/graph.kf", "precious");
    let mut check = folder.command("check t.kf --size n=9 --target cpu --report");
    let output = check.arg("it's here").output().unwrap();
    let out = String::from_utf8(output.stdout).unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert_has(&out, "The first operation that differs is sqrt in `r`. By itself:");
    assert_has(&out, "inputs.npz\" --size 'n=1' --target cpu");
    let minimal = "input r_1: f32[n]\noutput r = sqrt(r_1)";
    let text = folder.assert_reported("it's here/kfuse-report-2", minimal);
    let device = kfuse::Device::open_default().unwrap();
    for fact in [&device.info().name, &device.info().driver, env!("CARGO_PKG_VERSION")] {
        assert_has(&text, fact);
    }
    assert_eq!(fs::read(folder.path("it's here/kfuse-report/graph.kf")).unwrap(), b"precious");
    assert_eq!(folder.replay(&out), [Some(1), Some(0)]);
    assert!(!folder.path("kfuse-report").exists());
}

#[test]
fn a_fault_that_needs_two_operations_keeps_both() {
    let graph = "input a: f32[8]  # in 2..9\nr = sqrt(ceil(a))\noutput y = r + 1";
    let folder = tampered("ceil(|sqrt(|fabs(", graph);
    let (out, _) = folder.run("check t.kf", 1);
    assert_has(&out, "differs is sqrt in `r`, but not by itself. In a graph of 2 operations:");
    folder.assert_reported("kfuse-report", "input a: f32[8]\noutput r = sqrt(ceil(a))");

    let (out, _) = folder.run("check t.kf --shrink 1e-9", 1);
    assert_has(&out, "cut short (see --shrink). The first operation that differs is add in `y` or");
    assert_eq!(folder.replay(&out)[0], Some(1));
}

#[test]
fn a_kernel_that_the_driver_rejects_is_shrunk_too() {
    let folder = tampered("|sqrt(|nowhere(", "input a: f32[8]\nr = sqrt(a)\noutput y = -r");
    let (out, err) = folder.run("check t.kf", 1);
    assert_has(&out, "The first operation that fails is sqrt in `r`. By itself:");
    assert_has(&err, "build log");
    folder.assert_reported("kfuse-report", "input a: f32[8]\noutput r = sqrt(a)");
}

#[test]
fn of_many_steps_the_first_wrong_one_is_saved() {
    let folder =
        tampered("|77|78", "input a: i32[8]\ninput step: i32[]\noutput next = a + step * 77");
    let job = "check t.kf --steps 5 --carry a=next --record next";
    assert_has(&folder.run(job, 1).0, "differs is multiply in `next`, in step 2. By itself:");
    let saved = read_npz(folder.path("kfuse-report/inputs.npz")).unwrap();
    assert_eq!((&*saved[0].0, saved[0].1.as_slice().unwrap()), ("step", &[1][..]));

    // The first step is right, and there is no time for more.
    let (out, _) = folder.run(&format!("{job} --shrink 1e-9"), 1);
    assert_has(&out, "this is the whole graph");
    assert_eq!(folder.replay(&out), [Some(1), Some(0)]);
}
