//! Which calls build, and building ahead.

use kfuse::{Cache, interpret};

use super::*;

/// Runs it on counting inputs of these shapes, and compares with the interpreter.
#[track_caller]
fn check(text: &str, program: &Program, shapes: &[&[usize]]) {
    let graph = Graph::parse(text).unwrap();
    let tensors: Vec<_> = shapes.iter().map(|shape| counting(shape)).collect();
    let inputs = || {
        graph.inputs().iter().map(|port| port.name()).zip(&tensors).collect::<kfuse::Inputs<_>>()
    };
    common::agree(&program.run(inputs()), &interpret(&graph, inputs())).unwrap();
}

#[test]
fn an_empty_input_leaves_the_other_sizes_in_their_classes() {
    let text = "input x: f32[n, 8]\ninput e: f32[m, 8]\noutput y = softmax(concat([x, e]), 0)";
    for target in [Target::Cpu, Target::Gpu] {
        let program = program(text, target);
        for n in [16, 17, 100, 255] {
            check(text, &program, &[&[n, 8], &[0, 8]]);
        }
        assert_eq!(program.builds(), 1);
        for [n, m] in [[0, 0], [0, 20], [20, 20]] {
            check(text, &program, &[&[n, 8], &[m, 8]]);
        }
    }
}

#[test]
fn a_size_that_empties_a_slice_has_a_class_of_its_own() {
    let text = "input x: f32[n, m]\noutput y = sum(x[2:] - x[:-2], axis=0) + x[0]";
    let program = program(text, Target::Cpu);
    for m in [20, 30] {
        check(text, &program, &[&[2, m]]);
    }
    assert_eq!(program.builds(), 1);
    for n in [3, 2, 9] {
        check(text, &program, &[&[n, 20]]);
    }
}

/// The kernels that compute `z` are the same for every `n`.
const TWO_PARTS: &str = "input x: f32[n, 40]\ninput w: f32[300, 7]\n\
    output y = sum(x, axis=0)\noutput z = softmax(w)";

#[test]
fn classes_share_kernels_whatever_the_order_of_calls() {
    let folder = tempfile::tempdir().unwrap();
    let cache = Cache::at(folder.path());
    let options = common::options(Target::Cpu).cache(Some(cache.clone()));
    let run = |sizes: [usize; 3]| {
        let program = Program::new(&Graph::parse(TWO_PARTS).unwrap(), common::device(), &options);
        let program = program.unwrap();
        for n in sizes {
            check(TWO_PARTS, &program, &[&[n, 40], &[300, 7]]);
        }
        cache.usage().unwrap()
    };
    let first = run([3, 100, 20_000]);
    // Three programs, and the record of what they hold.
    assert_eq!(first.entries, 4);
    assert_eq!(run([20_000, 100, 3]), first);
}

#[test]
fn no_call_builds_within_ranges_that_were_built_ahead() {
    let text = "input x: f32[n, m]\noutput y = sum(reshape(x[1:], [-1, 3, m]), axis=0)";
    let program = program(text, Target::Cpu);
    program.build(&[("n", 0..=300), ("m", 20..=20)]).unwrap();
    let built = program.builds();
    for n in [1, 4, 13, 16, 100, 256, 298] {
        check(text, &program, &[&[n, 20]]);
    }
    assert_eq!(program.builds(), built);
    assert_refused(program.build(&[("n", 2..=3), ("m", 1..=1)]), "with m = 1, n = 2");
    assert_refused(program.build(&[("n", 1..=4)]), "size `m`");
}

#[test]
fn a_size_that_empties_a_slice_is_built_ahead() {
    let text = "input x: f32[n, m]\noutput y = sum(reshape(x[8:], [-1])) + x[0]";
    let program = program(text, Target::Cpu);
    program.build(&[("n", 1..=12), ("m", 16..=40)]).unwrap();
    assert_eq!(program.builds(), 2);
    for shape in [[8, 16], [8, 29], [9, 29]] {
        check(text, &program, &[&shape]);
    }
    assert_eq!(program.builds(), 2);
}

#[test]
fn a_class_is_built_ahead_though_the_graph_refuses_its_ends() {
    let text = "input x: f32[n]\noutput y = sum(reshape(x, [-1, 50]), axis=0)";
    let program = program(text, Target::Cpu);
    program.build(&[("n", 20..=255)]).unwrap();
    check(text, &program, &[&[150]]);
    assert_eq!(program.builds(), 1);
}

#[test]
fn a_class_may_have_no_positive_bound_on_its_tasks() {
    let text = "input x: f32[20, n, m]\noutput y = cumsum(x[:, 8:], axis=0)";
    check(text, &program(text, Target::Cpu), &[&[20, 256, 256]]);
}

#[test]
fn a_class_that_only_lacks_kernels_of_another_is_found_in_the_cache() {
    let text = "input x: f32[n]\ninput w: f32[300, 7]\noutput y = x + 1\noutput z = softmax(w)";
    let folder = tempfile::tempdir().unwrap();
    let cache = Cache::at(folder.path());
    let options = common::options(Target::Cpu).cache(Some(cache.clone()));
    let run = |sizes: &[usize]| {
        let program = Program::new(&Graph::parse(text).unwrap(), common::device(), &options);
        let program = program.unwrap();
        sizes.iter().for_each(|&n| check(text, &program, &[&[n], &[300, 7]]));
        (program.builds(), cache.usage().unwrap())
    };
    let first = run(&[100, 0]);
    assert_eq!((first.0, run(&[0])), (1, first));
}
