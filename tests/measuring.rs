//! Tuning and profiling: what they count, what they remember, and that they change no result.

mod common;

use std::ops::ControlFlow;
use std::time::Duration;

use common::{TARGETS, agree, device, options};
use kfuse::{
    Cache, DType, ErrorKind, Graph, Inputs, Program, Target, Tensor, TensorView, interpret,
};
use kfuse_ir::generate::{Mix, tensor};
use serde_json::Value;

const LONG: Duration = Duration::from_secs(3600);

#[test]
fn tuning_tries_distinct_schedules_and_keeps_the_bits() {
    let graph =
        Graph::parse("input x: f32[n, 64]; output y = x / sum(x, axis=1, keepdims=true)").unwrap();
    let x = tensor(DType::F32, &[100, 64], Mix::Ordinary, 1);
    let inputs = Inputs::<TensorView>::from([("x", &x)]);
    for target in TARGETS {
        let program = Program::new(&graph, device(), &options(target)).unwrap();
        let mut trials = Vec::new();
        let tuning = program.tune(&inputs, LONG, |trial| {
            trials.push(trial.clone());
            if trials.len() < 4 { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        let tuning = tuning.unwrap();
        assert!(!tuning.complete && !tuning.saved && tuning.after <= tuning.before, "{tuning:?}");
        assert!(tuning.tried == 4 && trials.is_sorted_by(|a, b| a.done < b.done), "{trials:?}");
        let last_best = trials.iter().rfind(|trial| trial.is_best).map(|trial| &trial.settings);
        assert!(tuning.settings == "default" || Some(&tuning.settings) == last_best);
        agree(&program.run(inputs.clone()), &interpret(&graph, inputs.clone())).unwrap();
    }
}

#[test]
fn the_option_tunes_once_for_a_cache() {
    let graph = Graph::parse("input x: f32[n]; output y = x + 1").unwrap();
    let folder = tempfile::tempdir().unwrap();
    let cache = Cache::at(folder.path());
    let tuned = options(Target::Cpu).cache(Some(cache.clone())).tune(Duration::ZERO);
    let entries_after = |n: usize| {
        let x = tensor(DType::F32, &[n], Mix::Ordinary, 1);
        let program = Program::new(&graph, device(), &tuned).unwrap();
        agree(&program.run([("x", &x)]), &interpret(&graph, [("x", &x)])).unwrap();
        cache.usage().unwrap().entries
    };
    // A binary and the record of its class.
    assert_eq!([entries_after(300), entries_after(400)], [2, 2]);
    assert!(entries_after(20) > 2);
}

#[test]
fn tuning_does_not_hide_an_earlier_bad_index() {
    let graph = Graph::parse("input x: f32[4]; input i: i32[]; output y = x[i]").unwrap();
    let x = device().zeros(DType::F32, &[4]).unwrap();
    let [good, bad] = [2, 7].map(|i| device().upload(&Tensor::new(&[], &[i]).unwrap()).unwrap());
    let [plain, tuned] = [options(Target::Cpu), options(Target::Cpu).tune(Duration::ZERO)]
        .map(|options| Program::new(&graph, device(), &options).unwrap());
    plain.call().input("x", &x).input("i", &bad).enqueue(&[]).unwrap();
    let call = || tuned.run_on_device([("x", &x), ("i", &good)]).map(drop).map_err(|e| e.kind());
    assert_eq!([call(), call()], [Err(ErrorKind::IndexOutOfRange), Ok(())]);
}

#[test]
fn a_profile_counts_as_stated_and_is_sorted() {
    let text = "input a: f32[2, n, 30]; input b: f32[30, 50]; input v: f32[50]; input i: i32[4, 1]
        h = exp(a @ b + v); output y = h @ v; output total = sum(h); output outer = i @ i.T";
    let graph = Graph::parse(text).unwrap();
    let shapes: [&[usize]; 4] = [&[2, 40, 30], &[30, 50], &[50], &[4, 1]];
    let ports = graph.inputs().iter().zip(shapes);
    let tensors: Vec<_> = ports
        .map(|(port, shape)| (port.name(), tensor(port.dtype(), shape, Mix::Ordinary, 1)))
        .collect();
    let inputs: Inputs<TensorView> = tensors.iter().map(|(name, tensor)| (name, tensor)).collect();
    let program = Program::new(&graph, device(), &options(Target::Cpu)).unwrap();
    let profile = program.profile(&inputs).unwrap();
    let (elements, float_macs) = (2 * 40 * 50, 2 * 40 * 50 * 30 + 2 * 40 * 50);
    assert_eq!((profile.macs(), profile.flops()), (float_macs + 16, 2 * float_macs + 3 * elements));

    let report: Value = serde_json::from_str(&profile.to_json()).unwrap();
    assert_eq!(report["macs"], profile.macs());
    for table in ["kernels", "operations"] {
        let rows = report[table].as_array().unwrap();
        assert!(
            rows.iter().map(|row| row["time_ms"].as_f64().unwrap()).is_sorted_by(|a, b| a >= b)
        );
        assert_eq!(
            rows.iter().map(|row| row["macs"].as_u64().unwrap()).sum::<u64>(),
            profile.macs()
        );
    }
    let exp = report["operations"].as_array().unwrap().iter().find(|row| row["function"] == "exp");
    assert_eq!([&exp.unwrap()["flops"], &exp.unwrap()["bytes"]], [elements, 8 * elements]);
    assert!(profile.to_string().contains("exp [2, 40, 50] in h"), "{profile}");
}

#[test]
fn a_convolution_counts_a_mac_for_each_result_and_tap() {
    for (call, shape, macs) in [
        ("conv(x, w, stride=2, padding=1)", [6, 8, 3, 3], 2 * 6 * 25 * 8 * 9),
        ("conv(x, w, groups=2)", [6, 4, 3, 3], 2 * 6 * 64 * 4 * 9),
        ("conv(x, w, groups=8, padding=1)", [8, 1, 3, 3], 2 * 8 * 100 * 9),
        // Under the stride, each result has one of the four taps.
        ("conv_transpose(x, w, stride=2)", [8, 6, 2, 2], 2 * 6 * 400 * 8),
    ] {
        let text = format!("input x: f32[2, 8, 10, 10]; input w: f32{shape:?}; output y = {call}");
        let program =
            Program::new(&text.parse().unwrap(), device(), &options(Target::Cpu)).unwrap();
        let [x, w] =
            [[2, 8, 10, 10], shape].map(|shape| Tensor::zeros(DType::F32, &shape).unwrap());
        let inputs: Inputs<TensorView> = [("x", &x), ("w", &w)].into_iter().collect();
        assert_eq!(program.profile(&inputs).unwrap().macs(), macs, "{call}");
    }
}
