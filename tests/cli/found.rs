//! The commands on a graph with a size that the data gives.

use super::*;

#[test]
fn every_command_takes_a_mask() {
    let folder = Folder::new();
    folder.write(
        "g.kf",
        "input a: f32[n]; input b: f32[n]; size k = sum(a > 1); output c = b[a > 1]",
    );
    assert_eq!(folder.stdout("run g.kf --input in.npz"), "c: f32[2] = [20.0, 30.0]\n");
    assert_has(&folder.stdout("check g.kf --size n=9"), "equals the interpreter");
    assert_eq!(folder.json("profile g.kf --input in.npz --json")["sizes"]["k"], 2);
    // All of `a`, and two elements each of `b` and `c`.
    assert_eq!(folder.json("bench g.kf --input in.npz --json")["least_bytes"], 28);
    folder.stdout("build g.kf --size n=1-9");

    assert_eq!(folder.json("explain g.kf --size n=8 --json")["assumed_sizes"][0], "k");
    assert_has(&folder.stdout("explain g.kf --dot"), "cut: found size");
    assert_has(&folder.stdout("emit g.kf"), "#if KF_PART == 1");
    assert_has(&folder.stdout("emit g.kf --stage flow"), "phase 1");
    folder.fails("run g.kf --input in.npz --size k=2", "size `k` is found from the data");
    folder.fails("run g.kf --input in.npz --batch n=2", "flatnonzero in `c` moves or drops rows");
}
