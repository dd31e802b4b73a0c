//! `bench` and `profile`.

use super::*;

#[test]
fn bench_measures_fused_unfused_and_a_copy() {
    let folder = Folder::new();
    let report = folder.json("bench g.kf --size n=1000 --json");
    assert_eq!(report["sizes"]["n"], 1000);
    surface::assert_fields(&report, surface::BENCH);
    for (part, kernels) in [(&report, 1), (&report["unfused"], 2), (&report["copy"], 1)] {
        assert_eq!((&part["launches"], &part["least_bytes"]), (&kernels.into(), &12000.into()));
        assert!(part["median_ms"].is_f64() && part["calls"].as_u64() >= Some(5), "{report}");
    }
    let table = folder.stdout("bench g.kf --input in.npz");
    ["n = 3", "\nfused", "\nunfused", "\ncopy", "GB/s"].iter().for_each(|s| assert_has(&table, s));
    let alone = folder.json("bench g.kf --input in.npz --only-fused --json");
    assert!(alone["median_ms"].is_f64() && alone["unfused"].is_null() && alone["copy"].is_null());
}

#[test]
fn bench_goes_on_where_unfused_does_not_fit() {
    // PoCL can be given less memory than the 1.1 GB product. Other devices may well hold it.
    let folder = Folder { env: vec![("POCL_MEMORY_LIMIT", "1")], ..Folder::new() };
    folder.write("outer.kf", "input a: f32[17000]\noutput y = sum(a[:, None] * a, axis=1)");
    let report = folder.json("bench outer.kf --device 0 --json");
    assert!(report["median_ms"].is_f64() && report["copy"].is_object(), "{report}");
    assert_eq!(report["unfused"].is_null(), report["unfused_error"].is_string(), "{report}");
    if folder.json("devices --json")["devices"][0]["memory_bytes"].as_u64() <= Some(1 << 30) {
        assert_has(report["unfused_error"].as_str().unwrap(), "cannot allocate");
    }
}

#[test]
fn tuning_tries_variants_and_keeps_the_winner() {
    let folder = Folder::new();
    let report = folder.json("bench --tune g.kf --size n=3 --only-fused --json");
    let tuning = &report["tuning"];
    surface::assert_fields(tuning, surface::TUNING);
    // Most settings change nothing in so small a kernel, and are skipped.
    assert!(tuning["complete"] == true && (1..12).contains(&tuning["tried"].as_u64().unwrap()));
    assert!(tuning["saved"] == true && tuning["settings"].is_string(), "{report}");
    assert!(tuning["after_ms"].as_f64().unwrap() <= tuning["before_ms"].as_f64().unwrap());
    assert_has(&folder.stdout("check g.kf --size n=3"), "equals the interpreter");
    let (out, err) = folder.run("bench g.kf --size n=3 --only-fused --tune 1e-9", 0);
    assert_has(&out, "Tuning tried 0 variants");
    assert_has(&err, "give --tune more seconds");
    assert_has(&folder.run("bench g.kf --tune soon", 2).1, "number of seconds");
    assert!(folder.json("bench g.kf --size n=3 --only-fused --json")["tuning"].is_null());
}

#[test]
fn profile_counts_and_times_kernels_and_operations() {
    let folder = Folder::new();
    folder.write("p.kf", "input x: f32[n, 8]\ninput w: f32[8, 3]\nh = x @ w\noutput y = h + 1");
    let report = folder.json("profile p.kf --size n=5 --json");
    surface::assert_fields(&report, surface::PROFILE);
    assert_eq!(report["macs"], 5 * 8 * 3);
    assert!(report["kernels"][0]["time_ms"].is_f64(), "{report}");
    assert!(report["operations"].as_array().unwrap().iter().any(|op| op["function"] == "matmul"));
    assert_has(&folder.stdout("profile p.kf --size n=5"), "matmul");
}
