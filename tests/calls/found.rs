//! Calls of graphs with sizes that the data gives.

use std::ops::ControlFlow;
use std::time::Duration;

use kfuse::{Destination, Inputs, Plan, Source, Steps, interpret};
use serde_json::Value;

use super::*;

const ABOVE: &str = "input x: f32[n]; input t: f32[]; size k = sum(x >= t)";

fn scalar(value: f32) -> Tensor {
    Tensor::new(&[], &[value]).unwrap()
}

/// Compares with the interpreter, where `k` of `n` elements pass. Gives the error that both have.
#[track_caller]
fn check(text: &str, program: &Program, n: usize, k: usize) -> Option<String> {
    let (x, t) = (counting(&[n]), scalar((n - k) as f32));
    let inputs = [("x", &x), ("t", &t)];
    match (program.run(inputs), interpret(&Graph::parse(text).unwrap(), inputs)) {
        (Err(got), Err(wanted)) if got.kind() == wanted.kind() => Some(got.to_string()),
        (got, wanted) => common::agree(&got, &wanted).map(|()| None).unwrap(),
    }
}

#[test]
fn a_new_length_builds_nothing_whatever_the_first_was() {
    let text = format!(
        "{ABOVE}; z = x[x >= t]; output y = (x * x)[x >= t]; output total = sum(z) + k
         output odd = z[z % 2 == 1]; output pairs = concat([z, x[:2]])[1:]"
    );
    for (target, first) in [(Target::Cpu, 0), (Target::Gpu, 300)] {
        let program = program(&text, target);
        assert_eq!(check(&text, &program, 9000, first), None);
        let built = program.builds();
        for k in [0, 1, 2, 15, 16, 256, 8193, 9000] {
            assert_eq!(check(&text, &program, 9000 + k, k), None);
        }
        assert_eq!(program.builds(), built);
    }
}

#[test]
fn building_ahead_covers_all_data() {
    let text = format!("{ABOVE}; output y = sum(x[:k]) + arange(k, dtype=f32)");
    let program = program(&text, Target::Cpu);
    program.build(&[("n", 0..=15)]).unwrap();
    let built = program.builds();
    for (n, k) in [(0, 0), (1, 0), (1, 1), (15, 15), (9, 3)] {
        assert_eq!(check(&text, &program, n, k), None);
    }
    assert_eq!(program.builds(), built);
    assert_refused(program.build(&[("n", 1..=2), ("k", 1..=2)]), "`k` is found from the data");
}

#[test]
fn data_that_the_graph_does_not_allow_is_an_error() {
    let text = format!(
        "{ABOVE}; size j = 6 - sum(x >= t); output y = max(x[:k]) + sum(x[:j]); output z = x[:k][:2].size"
    );
    let program = program(&text, Target::Cpu);
    for (k, words) in [
        (0, "k = 0, n = 9, max in `y` has no value for an empty axis"),
        (1, "a slice whose shape is used reads index 1"),
        (7, "the data makes size `j` -1"),
    ] {
        let error = check(&text, &program, 9, k).expect(words);
        assert!(error.contains(words), "{error}");
    }
    assert_eq!(check(&text, &program, 9, 6), None);
}

#[test]
fn every_way_to_call_works() {
    let text = format!("{ABOVE}; output y = x[:k] + 1; output new = x - f32(k)");
    for target in common::TARGETS {
        let (program, device, t) = (program(&text, target), common::device(), scalar(3.0));
        let (mut x, mut y, mut short) = (counting(&[5]), [9f32; 2], [9f32; 1]);
        let begin = || program.call().input("t", &t);

        let wrong = begin().output("y", Destination::new(&[1], &mut short).unwrap());
        assert_refused(
            wrong.replace("x", "new", &mut x).run(),
            "`y` is f32[2], but its destination",
        );
        assert_eq!((floats(&x), short), (floats(&counting(&[5])), [9.0]));
        assert_refused(begin().input("x", &x).size("k", 2).run(), "`k` is found from the data");

        let backward = Source::from(&x).window(4, &[5], &[-1]).unwrap();
        assert_eq!(floats(&begin().input("x", backward).run().unwrap()["y"]), [5.0, 4.0]);

        let held = [("x", &device.upload(&x).unwrap()), ("t", &device.upload(&t).unwrap())];
        let waited = program.run_on_device(held).unwrap();
        let queued = program.call().inputs(Inputs::<Source>::from(held)).enqueue(&[]).unwrap();
        for outputs in [waited, queued.outputs] {
            assert_eq!(floats(&outputs["y"].to_host().unwrap()), [1.0, 2.0]);
        }

        let right = begin().output("y", Destination::new(&[2], &mut y).unwrap());
        right.replace("x", "new", &mut x).run().unwrap();
        assert_eq!((floats(&x), y), (&[-2.0, -1.0, 0.0, 1.0, 2.0][..], [1.0, 2.0]));
    }
}

#[test]
fn profiles_and_tuning_cover_every_phase() {
    let program = program(&format!("{ABOVE}; output y = -x[:k]"), Target::Cpu);
    let (x, t) = (counting(&[10]), scalar(3.0));
    let inputs = Inputs::<Source>::from([("x", &x), ("t", &t)]);
    let profile: Value =
        serde_json::from_str(&program.profile(&inputs).unwrap().to_json()).unwrap();
    let kernels = profile["kernels"].as_array().unwrap().iter();
    let mut writes: Vec<_> = kernels.map(|k| format!("{} {}", k["index"], k["writes"])).collect();
    writes.sort();
    assert_eq!(writes, [r#"0 ["k"]"#, r#"1 ["y"]"#]);
    assert_eq!(profile["sizes"]["k"], 7);
    let tuning = program.tune(&inputs, Duration::ZERO, |_| ControlFlow::Continue(())).unwrap();
    assert_eq!(tuning.settings.split(", then ").count(), 2);
}

#[test]
fn steps_are_refused_by_name() {
    let text = format!("{ABOVE}; output y = x[:k]");
    let (x, t) = (counting(&[4]), scalar(1.0));
    let program = program(&text, Target::Cpu);
    let call = program.call().input("x", &x).input("t", &t);
    let stepped = call.run_steps(&Steps::new(2), |_| ControlFlow::Continue(())).map(drop);
    let error = stepped.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    assert!(error.message().contains("finds size `k` from its data"), "{error}");
}

#[test]
fn only_the_mask_is_kept_and_only_such_a_plan_has_version_2() {
    let plan = |text: &str| {
        let graph = Graph::parse(&format!("input x: f32[n]; input w: f32[n]; {text}")).unwrap();
        Plan::new(&graph, &[("n", 1000)], None, &common::options(Target::Cpu)).unwrap()
    };
    let json = |text: String| serde_json::from_str::<Value>(&text).unwrap();
    let masked = plan("m = x > 0.5; size k = sum(m); output y = (x * w)[m]");
    let (words, facts) = (masked.explain().to_string(), json(masked.explain().to_json()));
    assert!(words.contains("n = 1000, k = 500 (assumed)"), "{words}");
    assert!(words.contains("finds     size k"), "{words}");
    let kept = facts["cuts"].as_array().unwrap().iter().filter(|cut| cut["reason"] == "found_size");
    assert_eq!(Vec::from_iter(kept.map(|cut| &cut["value"])), ["m"]);
    assert_eq!(json(masked.launch_json())["version"], 2);
    assert_eq!(json(plan("y = x[x > 0]; output z = w").launch_json())["version"], 1);
}
