//! Scatters, sorts, searches and masks at sizes that reach each of their schedules.

mod common;

use common::{TARGETS, agree, check, device, options, run};
use kfuse::{
    DType, Destination, ErrorKind, Graph, Inputs, Options, Plan, Program, Target, Tensor,
    TensorView, interpret,
};
use serde_json::Value;

fn plan(text: &str, target: Target) -> Plan {
    Plan::new(&Graph::parse(text).unwrap(), &[], None, &options(target).cores(4)).unwrap()
}

fn patterns(text: &str, target: Target) -> Vec<String> {
    let report: Value = serde_json::from_str(&plan(text, target).explain().to_json()).unwrap();
    let each = report["kernels"].as_array().unwrap().iter();
    let all = each.flat_map(|kernel| kernel["patterns"].as_array().unwrap());
    all.map(|pattern| pattern.as_str().unwrap().to_owned()).collect()
}

fn scratch_bytes(text: &str, target: Target) -> u64 {
    let plan: Value = serde_json::from_str(&plan(text, target).launch_json()).unwrap();
    let scratch = plan["buffers"].as_array().unwrap().iter().filter(|b| b["role"] == "scratch");
    scratch.map(|buffer| buffer["bytes"].as_u64().unwrap()).sum()
}

/// Rows that are random, full of ties and special values, rising, falling, all equal, and periodic.
fn rows(length: usize) -> Vec<Vec<f32>> {
    let random =
        |i: usize| (i as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(23) % 1_000_003;
    let special = [0.0, -0.0, f32::NAN, -f32::NAN, f32::INFINITY, f32::NEG_INFINITY, 1e-45, -1.0];
    let kinds: [&dyn Fn(usize) -> f32; 6] = [
        &|i| random(i) as f32 - 5e5,
        &|i| special[random(i) as usize % special.len()],
        &|i| i as f32,
        &|i| -(i as f32),
        &|_| 7.0,
        &|i| (i % 64) as f32,
    ];
    kinds.map(|kind| (0..length).map(kind).collect()).into()
}

/// One program serves each kind of row.
fn check_rows(text: &str, length: usize, options: &Options) {
    let graph = Graph::parse(&format!("input x: f32[{length}]; {text}")).unwrap();
    let program = Program::new(&graph, device(), options).unwrap();
    for (kind, row) in rows(length).iter().enumerate() {
        let inputs = || [("x", TensorView::new(&[length], row).unwrap())];
        let verdict = agree(&program.run(inputs()), &interpret(&graph, inputs()));
        assert_eq!(verdict, Ok(()), "row {kind} of {length}: {text}");
    }
}

#[test]
fn long_sorts_equal_the_interpreter() {
    let text = "output y = sort(x); output z = argsort(f64(x), descending=true)";
    check_rows(text, 70_001, &options(Target::Cpu).cores(4));
    check_rows(text, 4_100, &options(Target::Gpu));
}

#[test]
fn counted_sorts_and_masks_equal_the_interpreter() {
    let text = "output y = sort(i8(x)); output z = sort(x > 0, descending=true)
        output few = flatnonzero(i32(x) % 97 == 5, size=150); output many = flatnonzero(x, size=9000)";
    TARGETS.into_iter().for_each(|target| check_rows(text, 10_007, &options(target)));
    let graph = Graph::parse("input x: i16[600000]; output y = sort(x, descending=true)").unwrap();
    check(&graph, 0, &options(Target::Cpu));
}

#[test]
fn selections_equal_the_interpreter() {
    let text = "s = sort(x); output top = s[-10:]; output middle = s[9000:9002]
        output low = argsort(x)[3:7]; output best = argsort(x, descending=true)[::-1][-5:]";
    check_rows(text, 20_011, &options(Target::Cpu));
    check_rows("output y = sort(x)[:3]; output z = argsort(x)[-2:]", 3_000, &options(Target::Gpu));
}

/// The keys of such a row have no room for the positions of its zeros.
#[test]
fn a_very_long_row_keeps_the_order_of_its_zeros() {
    let graph = Graph::parse("input x: f32[n]; output y = sort(x)").unwrap();
    let mut x = vec![1.0f32; (1 << 23) + 5];
    let zeros = [-0.0, 0.0, 0.0, -0.0, -0.0, 0.0, -0.0f32];
    x.iter_mut().step_by(1_300_000).zip(zeros).for_each(|(element, zero)| *element = zero);
    x[77] = -1.0;
    let inputs = Inputs::from([("x", TensorView::new(&[x.len()], &x).unwrap())]);
    let outputs = run(&graph, &options(Target::Cpu), inputs).unwrap();
    let y = outputs["y"].as_slice::<f32>().unwrap();
    let expected = [-1.0].into_iter().chain(zeros).chain([1.0]).map(f32::to_bits);
    assert_eq!(Vec::from_iter(y[..9].iter().map(|x| x.to_bits())), Vec::from_iter(expected));
    assert!(y.is_sorted());
}

#[test]
fn one_class_of_lengths_sorts_them_all() {
    let graph = Graph::parse("input x: i32[3, n]; output y = sort(x)").unwrap();
    for target in TARGETS {
        let program = Program::new(&graph, device(), &options(target)).unwrap();
        for n in [256, 257, 383, 384, 512, 513, 1025, 4095, 8192] {
            let x = kfuse_ir::generate::tensor(
                DType::I32,
                &[3, n],
                kfuse_ir::generate::Mix::Ordinary,
                1,
            );
            let inputs = || [("x", x.view())];
            assert_eq!(agree(&program.run(inputs()), &interpret(&graph, inputs())), Ok(()), "{n}");
        }
        assert_eq!(program.builds(), 1);
    }
}

#[test]
fn long_scatters_equal_the_interpreter() {
    let text =
        "i = i64(where(isfinite(x), abs(x), 3)) % 100 - 50; v = where(isfinite(x), x * 1e-3, 2)
        output counts = scatter(ones(50, i16), i, 1, combine=\"add\")
        output highest = scatter(zeros(50), i, x, combine=\"max\")
        output sums = scatter(ones(50), i, v, combine=\"add\")
        output wide = scatter(ones(50, f16), i, f64(v) * 1.1e-3, combine=\"add\")
        output last = scatter(zeros(50), i, v)";
    check_rows(text, 70_001, &options(Target::Cpu).cores(4));
    check_rows(text, 70_001, &options(Target::Gpu));
    let text = "input i: u8[3000]; input v: f32[3000, 100]
        output y = scatter(zeros([7, 100]), i % 7, v, combine=\"add\")
        output z = scatter(zeros([7, 100]), i % 7, f64(v) / 3, combine=\"add\")";
    for target in TARGETS {
        check(&Graph::parse(text).unwrap(), 0, &options(target).cores(4));
    }
}

#[test]
fn segments_of_any_width_equal_the_interpreter() {
    let text = "input x: f32[3, 500, 70]; input h: f16[n]; input i: i32[40]; s = sort(i * 37 % 500)
        output sums = reduceat(x, s, axis=1); output highest = reduceat(x[0, :, :3], s, combine=\"max\")
        output any = reduceat(h, i * 99, clip=true); output narrow = reduceat(i8(x[:, :, 0]), s, axis=1)";
    TARGETS
        .into_iter()
        .for_each(|target| check(&Graph::parse(text).unwrap(), 300, &options(target)));
}

#[test]
fn a_histogram_stores_nothing_of_its_input() {
    let text = "input x: f32[4000000]
        output y = scatter(zeros(100, i64), i32(tanh(x) * 49 + 50), 1, combine=\"add\")";
    assert!(scratch_bytes(text, Target::Cpu) < 1 << 16);
    assert!(scratch_bytes(text, Target::Gpu) < 4_000_000 * 4);
    for target in TARGETS {
        assert!(!plan(text, target).source().contains("atomic_add"));
    }
}

#[test]
fn a_short_row_is_sorted_in_one_kernel_with_its_neighbours() {
    let text = "input x: f32[1000, 25]; s = sort(abs(x) + 1); output y = s[:, 13] - s[:, 11]";
    for target in TARGETS {
        assert_eq!(plan(text, target).launches(), 1);
        assert!(patterns(text, target).contains(&"sorting network".to_owned()));
    }
}

#[test]
fn a_short_row_of_a_named_length_is_sorted_in_registers() {
    let text = "input x: f32[50, n]; output y = sort(x); output z = argsort(x, descending=true)
        output highest = sort(i64(x))[:, -1]";
    let graph = Graph::parse(text).unwrap();
    for target in TARGETS {
        let program = Program::new(&graph, device(), &options(target)).unwrap();
        let report = program.plan(&[("n", 3)]).unwrap().explain().to_string();
        assert!(report.contains("sorting network") && !report.contains("runs"), "{report}");
        for n in 1..16 {
            let x = &rows(50 * n)[1];
            let inputs = || [("x", TensorView::new(&[50, n], x).unwrap())];
            assert_eq!(agree(&program.run(inputs()), &interpret(&graph, inputs())), Ok(()), "{n}");
        }
    }
}

#[test]
fn costly_indices_that_all_rows_share_leave_a_scatter_its_loops() {
    let text = "input x: f32[n, n, 255]; i = reshape(arange(255) % i64(n), [1, 1, 255])
        output y = scatter_along_axis(zeros([n, n, n]), i, x, axis=2, combine=\"add\")";
    TARGETS.into_iter().for_each(|target| check(&Graph::parse(text).unwrap(), 3, &options(target)));
}

#[test]
fn a_slice_of_a_sort_is_a_selection() {
    let top = "input x: f32[64, 32000]; output y = sort(exp(x))[:, -10:]";
    for target in TARGETS {
        assert!(scratch_bytes(top, target) < 64 * 32000 * 4 / 2, "{target:?}");
    }
    let middle = patterns("input x: f32[1000001]; output y = sort(x)[500000]", Target::Cpu);
    assert!(middle.contains(&"selection".to_owned()) && !middle.contains(&"sort".to_owned()));
}

#[test]
fn the_two_middle_elements_are_one_selection() {
    let all = patterns("input x: f32[1000000]; output y = median(x)", Target::Cpu);
    assert_eq!(all.iter().filter(|pattern| *pattern == "selection").count(), 1);
}

#[test]
fn a_gpu_shares_out_a_count_into_any_number_of_bins() {
    let graph = Graph::parse("input x: u32[1000000]; output y = bincount(x)").unwrap();
    let plan = Plan::new(&graph, &[], None, &options(Target::Gpu)).unwrap();
    assert!(plan.explain().to_string().contains("each element takes its own"));
}

#[test]
fn a_scatter_works_in_place_and_a_bad_index_changes_nothing() {
    let text = "input x: f32[n]; input i: i32[3]; output y = scatter(x, i, 1, combine=\"add\")";
    let graph = Graph::parse(text).unwrap();
    for target in TARGETS {
        let program = Program::new(&graph, device(), &options(target)).unwrap();
        // A large target is checked ahead, and a small one is put back.
        for n in [5, 1 << 20] {
            let mut x = vec![2.0f32; n];
            let mut add = |i: [i32; 3]| {
                let (state, i) = (Destination::new(&[n], &mut x)?, Tensor::new(&[3], &i)?);
                program.call().input("i", i.view()).replace("x", "y", state).run().map(drop)
            };
            add([1, -1, 1]).unwrap();
            let error = add([0, n as i32 + 2, 3]).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::IndexOutOfRange);
            assert!(error.message().contains(&format!("index {}", n + 2)), "{error}");
            assert_eq!((&x[..4], x[n - 1]), (&[2.0, 4.0, 2.0, 2.0][..], 3.0));
        }
    }
}

#[test]
fn a_scatter_that_nothing_uses_still_checks_its_indices() {
    let graph = Graph::parse("input i: i32[]; output y = scatter(zeros(3), i, 1)[:0]").unwrap();
    for target in TARGETS {
        let inputs = Inputs::from([("i", TensorView::new(&[], &[3i32]).unwrap())]);
        let error = run(&graph, &options(target), inputs).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::IndexOutOfRange);
    }
}
