//! Provisional plans, and the builds in the background that replace them.

use std::ops::ControlFlow;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use kfuse::{Cache, Inputs, Options, Plan, Steps, interpret};
use kfuse_ir::generate::{Mix, Profile, tensor};

use super::search::Search;
use super::*;

/// Seven kernels that differ between few rows and many, as only many have stores that pass the cache.
fn wide_rows() -> Graph {
    let part = |k| format!("input x{k}: f32[n, {}]\noutput y{k} = x{k} + 3\n", 256 * (8 + k));
    Graph::parse(&(0..7).map(part).collect::<String>()).unwrap()
}

fn tensors(graph: &Graph, n: usize) -> Vec<(&str, Tensor)> {
    let each = graph.inputs().iter().zip(0..).map(|(port, seed)| {
        (port.name(), tensor(port.dtype(), &common::shape(port, n), Mix::Ordinary, seed))
    });
    each.collect()
}

fn inputs<'a>(tensors: &'a [(&str, Tensor)]) -> Inputs<kfuse::TensorView<'a>> {
    tensors.iter().map(|(name, x)| (name, x)).collect()
}

#[track_caller]
fn check(graph: &Graph, program: &Program, n: usize) {
    let given = tensors(graph, n);
    common::agree(&program.run(inputs(&given)), &interpret(graph, inputs(&given))).unwrap();
}

/// A program that has had one call in a class of its own, and one with a provisional plan.
fn warmed(graph: &Graph, options: Options) -> Program {
    let program = Program::new(graph, common::device(), &options).unwrap();
    [200, 300].into_iter().for_each(|n| check(graph, &program, n));
    assert_eq!(program.provisional(), 1);
    program
}

fn usual() -> Options {
    common::options(Target::Cpu).background_builds(true)
}

fn pause() {
    thread::sleep(Duration::from_millis(50));
}

const ROWS: &str = "input x: f32[n, 3]\noutput y = cumsum(x, axis=0)\noutput z = sum(x, axis=0)";

#[test]
fn a_provisional_plan_gives_way_to_the_final_one_which_reaches_the_cache() {
    let (graph, folder) = (wide_rows(), tempfile::tempdir().unwrap());
    let cache = Cache::at(folder.path());
    let program = warmed(&graph, usual().cache(Some(cache.clone())));
    let (builds, given) = (program.builds(), tensors(&graph, 300));
    let expected = interpret(&graph, inputs(&given));
    while program.provisional() > 0 {
        common::agree(&program.run(inputs(&given)), &expected).unwrap();
        pause();
    }
    check(&graph, &program, 301);
    let plain = Plan::new(&graph, &[("n", 300)], Some(common::device().info()), &usual()).unwrap();
    assert_eq!(program.plan(&[("n", 300)]).unwrap().source(), plain.source());
    assert_eq!(program.builds(), builds);

    let usage = cache.usage().unwrap();
    let later = Program::new(&graph, common::device(), &usual().cache(Some(cache.clone())));
    let later = later.unwrap();
    [200, 300].into_iter().for_each(|n| check(&graph, &later, n));
    assert_eq!((later.provisional(), cache.usage().unwrap()), (0, usage));
}

#[test]
fn whatever_times_a_plan_or_keeps_it_waits_for_the_final_one() {
    let graph = Graph::parse(ROWS).unwrap();
    let given = tensors(&graph, 300);
    let go_on = |_| ControlFlow::Continue(());
    let ways: [&dyn Fn(&Program); 4] = [
        &|program| drop(program.plan(&[("n", 400)]).unwrap()),
        &|program| program.build(&[("n", 256..=256)]).unwrap(),
        &|program| drop(program.profile(&inputs(&given)).unwrap()),
        &|program| {
            drop(program.call().inputs(inputs(&given)).run_steps(&Steps::new(2), go_on).unwrap())
        },
    ];
    for way in ways {
        let program = warmed(&graph, usual().always_provisional());
        way(&program);
        assert_eq!(program.provisional(), 0);
        check(&graph, &program, 300);
    }
    let options = usual().always_provisional().background_builds(false);
    let program = Program::new(&graph, common::device(), &options).unwrap();
    [200, 300].into_iter().for_each(|n| check(&graph, &program, n));
    assert_eq!(program.provisional(), 0);
}

fn is_background() -> bool {
    thread::current().name() == Some("kfuse-build")
}

#[test]
fn calls_go_on_during_a_build_in_the_background_and_after_it_has_failed() {
    static HELD: Mutex<()> = Mutex::new(());
    static BEGUN: AtomicUsize = AtomicUsize::new(0);
    fn spoil(source: &str) -> String {
        if !is_background() {
            return source.to_owned();
        }
        BEGUN.fetch_add(1, Ordering::SeqCst);
        drop(HELD.lock());
        "not OpenCL".to_owned()
    }
    let graph = Graph::parse(ROWS).unwrap();
    let program = warmed(&graph, usual().always_provisional().tamper(spoil));
    let held = HELD.lock();
    while BEGUN.load(Ordering::SeqCst) == 0 {
        check(&graph, &program, 300);
        pause();
    }
    // An old shape, a new one, and one that needs a build of its own.
    [300, 301, 0].into_iter().for_each(|n| check(&graph, &program, n));
    drop(held);

    // Builds in the background take turns, so the end of this one follows the failure.
    let other = warmed(&graph, usual().always_provisional());
    while other.provisional() > 0 {
        check(&graph, &other, 300);
        pause();
    }
    let provisional = program.provisional();
    check(&graph, &program, 300);
    assert_eq!((program.provisional(), BEGUN.load(Ordering::SeqCst)), (provisional, 1));
    program.plan(&[("n", 300)]).unwrap();
    assert_eq!(program.provisional(), provisional - 1);
}

#[test]
fn provisional_plans_equal_the_interpreter() {
    let taken = AtomicUsize::new(0);
    for (name, profile) in [("provisional", Profile::Structure), ("stand_in", Profile::Reductions)]
    {
        Search { name, profile, count: 10 }.check_on_device(|case, seed| {
            if case.sizes.is_empty() {
                return Ok(());
            }
            let options = usual().always_provisional();
            let program = Program::new(&case.graph, common::device(), &options).unwrap();
            // Multiples tend to be valid too. Where none is, the call has its final plan.
            let scaled = |&(name, n): &(&'static str, usize), by| (name, n * by);
            [[16, 256, 16_384][seed as usize % 3], 16].into_iter().any(|by| {
                let sizes: Vec<_> = case.sizes.iter().map(|size| scaled(size, by)).collect();
                program.plan(&sizes).is_ok()
            });
            let tensors = case.tensors();
            let got = program.run(case.inputs(&tensors));
            taken.fetch_add(program.provisional(), Ordering::Relaxed);
            common::agree(&got, &interpret(&case.graph, case.inputs(&tensors)))
        });
    }
    assert!(taken.into_inner() > 0);
}
