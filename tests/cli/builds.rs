//! Building ahead, and what is said of a slow build.

use super::*;

#[test]
fn a_shipped_cache_serves_every_size_in_its_range() {
    let folder = Folder::new();
    folder.write("rows.kf", "input x: f32[n, 8]\noutput y = softmax(x)\noutput z = sum(x, axis=0)");
    assert_has(&folder.stdout("build rows.kf --size n=1-300"), "entries");
    fs::rename(folder.path("cache"), folder.path("shipped")).unwrap();
    let folder = Folder { env: vec![("KFUSE_CACHE_DIR", "shipped")], ..folder };
    let before = folder.stdout("cache");
    for n in [300, 100, 7] {
        folder.stdout(&format!("check rows.kf --size n={n}"));
    }
    assert_eq!(folder.stdout("cache"), before);
}

#[test]
fn build_names_what_is_wrong_with_its_sizes() {
    let folder = Folder::new();
    folder.fails("build g.kf", "size `n` needs a range; pass --size n=FIRST-LAST");
    folder.fails("build g.kf --size n=9-3", "size `n` has no value from 9 to 3");
    folder.fails("build g.kf --size n=3 --size m=3", "the graph has no size `m`");
    assert_has(&folder.run("build g.kf --size n=1-x", 2).1, "as in n=512 or n=1-512");
}

#[test]
fn a_slow_build_is_told_of() {
    let slow = || Folder { env: vec![("KFUSE_SLOW_BUILD", "0")], ..Folder::new() };
    let (_, notices) = slow().run("run g.kf --input in.npz", 0);
    assert!(notices.starts_with("kfuse: building 1 kernel took ") && notices.lines().count() == 1);
    #[cfg(target_os = "linux")]
    {
        let folder = slow();
        let mut child = folder.watch("run g.kf --input in.npz", "building 1 kernel has taken");
        assert!(child.wait().unwrap().success());
    }
}

#[test]
fn explain_assumes_sizes_that_could_run() {
    let folder = Folder::without_device();
    let sizes = |text: &str| {
        folder.write("e.kf", text);
        folder.json("explain e.kf --json")["sizes"].to_string()
    };
    assert_eq!(sizes("input x: f32[m, n]\noutput y = x * x"), r#"{"m":4096,"n":4096}"#);
    assert_eq!(sizes("input x: f32[k, m, n]\noutput y = x * x"), r#"{"k":256,"m":256,"n":256}"#);
    let model = "input x: f32[batch, t, 2]\nq = x * [1, 2]\noutput y = q @ transpose(x, [0, 2, 1])";
    assert_eq!(sizes(model), r#"{"batch":1,"t":4096}"#);
}
