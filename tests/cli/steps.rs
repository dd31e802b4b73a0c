//! `--steps` and its flags.

use super::*;

fn with_counter() -> Folder {
    let folder = Folder::new();
    let text = "input a: f32[n]\ninput step: i32[]
output next = a + astype(step, f32)\noutput total = sum(a)\noutput short = a[1:]";
    folder.write("s.kf", text);
    folder.archive("a.npz", &[("a", &[1f32, 2.])]);
    write_npy(folder.path("seven.npy"), &Tensor::new(&[], &[7]).unwrap()).unwrap();
    folder
}

const JOB: &str = "s.kf --input a.npz --steps 5 --carry a=next";

#[test]
fn state_is_carried_numbered_and_recorded() {
    let folder = with_counter();
    let expected = "next: f32[2] = [11.0, 12.0]\ntotal: f32[] = 15.0\nshort: f32[1] = [8.0]
next.history: f32[2, 2] = [2.0, 3.0, 7.0, 8.0]
total.history: f32[5] = [3.0, 3.0, 5.0, 9.0, 15.0]\n";
    for flags in ["", "--interpret"] {
        let said = folder.run(&format!("run {JOB} --record next=2 --record total {flags}"), 0);
        assert_eq!(said, (expected.into(), String::new()));
    }
    for (flags, next) in [("--step-number step=10", 61), ("--input step=seven.npy", 36)] {
        let out = folder.stdout(&format!("run {JOB} --interpret {flags}"));
        assert_has(&out, &format!("next: f32[2] = [{next}.0, "));
    }
    folder.stdout(&format!("run {JOB} --interpret --record total=5 --output o.npz"));
    let (name, record) = read_npz(folder.path("o.npz")).unwrap().pop().unwrap();
    assert_eq!((&*name, record.as_slice().unwrap()), ("total.history", &[15f32][..]));

    let verdicts = folder.stdout(&format!("check {JOB} --record total"));
    assert_has(&verdicts, "total.history: f32[5] equals the interpreter");
    let report = folder.json(&format!("bench {JOB} --only-fused --json"));
    assert!(report["steps"] == 5 && report["median_ms"].is_f64(), "{report}");
}

#[test]
fn wrong_steps_are_refused() {
    let folder = with_counter();
    for (flags, message) in [
        ("--carry a=nxt", "did you mean `next`?"),
        ("--carry a=short", "cannot carry `short` into `a`: it has shape [1], not [2]"),
        ("--record a", "no output `a`"),
        ("--step-number a", "must be a scalar"),
        ("--step-number step --input step=seven.npy", "no file may give it"),
    ] {
        folder.fails(&format!("run s.kf --input a.npz --interpret --steps 2 {flags}"), message);
    }
    folder.fails("run g.kf --steps 2 --record c --output o.npy", "are `c`, `c.history`");
    for (flags, message) in [
        ("--carry a=next", "--steps <N>"),
        ("--steps 0", "above 0"),
        ("--steps 2 --record next=0", "above 0"),
        ("--steps 2 --carry a", "as in u=u_next"),
        ("--steps 2 --batch n=1", "cannot be used with"),
    ] {
        assert_has(&folder.run(&format!("run s.kf {flags}"), 2).1, message);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_terminal_shows_the_steps() {
    let folder = with_counter();
    let line = "run s.kf --input a.npz --interpret --steps 1_000_000_000";
    let mut child = folder.watch(line, "/1,000,000,000 steps");
    child.kill().unwrap();
    child.wait().unwrap();
}
