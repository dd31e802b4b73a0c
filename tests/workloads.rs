//! The example workloads equal the interpreter, fuse as far as they say, and need few builds.

mod common;

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use common::{agree, device, element, options, shape, small_gpu};
use kfuse::{DType, Graph, Inputs, Options, Plan, Port, Program, Target, Tensor, interpret};
use kfuse_ir::generate::{Mix, tensor};
use kfuse_ir::scalar::Scalar;

/// The most elements in one input, which bounds the interpreter's time.
const MOST: usize = 1_100_000;

struct Workload {
    name: String,
    graph: Graph,
    kernels: usize,
}

/// The examples, and other graphs of the same kinds.
fn workloads() -> Vec<Workload> {
    let folders = ["examples/workloads", "tests/fusion"]
        .map(|folder| Path::new(env!("CARGO_MANIFEST_DIR")).join(folder));
    let files = folders.iter().flat_map(|folder| fs::read_dir(folder).unwrap());
    let read = |file: std::io::Result<fs::DirEntry>| {
        let file = file.unwrap();
        let text = fs::read_to_string(file.path()).unwrap();
        let kernels = text.lines().find_map(|line| line.strip_prefix("# kernels: "));
        Workload {
            name: file.file_name().into_string().unwrap(),
            graph: Graph::parse(&text).unwrap(),
            kernels: kernels.expect("a `# kernels:` line").parse().unwrap(),
        }
    };
    let all: Vec<Workload> = files.map(read).collect();
    assert!(all.len() >= 32);
    all
}

/// Elements that keep to the input's range, if it has one.
fn input(port: &Port, n: usize, seed: u64) -> Tensor {
    let mut elements = tensor(port.dtype(), &shape(port, n), Mix::Ordinary, seed);
    if let Some((low, high)) = port.range() {
        let steps = tensor(DType::U32, elements.shape(), Mix::Between(0, u32::MAX.into()), seed);
        for i in 0..elements.len() {
            let value = low + (high - low) * element(&steps, i).float() / 2f64.powi(32);
            Scalar::from_float(port.dtype(), value).write(&mut elements, i);
        }
    }
    elements
}

/// Runs each workload at those of `sizes` that it can afford, and gives the most builds of any.
fn compare_with_the_interpreter(options: impl Fn(u64) -> Options, sizes: &[usize]) -> usize {
    let (mut faults, mut builds) = (Vec::new(), 0);
    for (Workload { name, graph, .. }, number) in workloads().into_iter().zip(0..) {
        let program = Program::new(&graph, device(), &options(number)).unwrap();
        let fits = |n| graph.inputs().iter().all(|p| shape(p, n).iter().product::<usize>() <= MOST);
        assert!(fits(sizes[0]), "{name} is too large to test");
        for &n in sizes.iter().filter(|&&n| fits(n)) {
            let ports = graph.inputs().iter().zip(0..);
            let tensors: Vec<_> = ports.map(|(port, i)| (port.name(), input(port, n, i))).collect();
            let inputs = || tensors.iter().map(|(name, t)| (name, t)).collect::<Inputs<_>>();
            let expected = Ok(interpret(&graph, inputs()).unwrap());
            let fault = agree(&program.run(inputs()), &expected).err();
            faults.extend(fault.map(|fault| format!("{name}, n = {n}: {fault}")));
        }
        builds = builds.max(program.builds());
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    builds
}

#[test]
fn each_equals_the_interpreter_in_several_classes_of_size() {
    assert!(
        compare_with_the_interpreter(|_| options(Target::Cpu), &[3, 4, 15, 19, 259, 9001]) <= 4
    );
}

#[test]
fn each_equals_the_interpreter_when_scheduled_for_a_gpu() {
    assert!(compare_with_the_interpreter(|_| options(Target::Gpu), &[19, 259, 9001]) <= 3);
}

#[test]
fn each_equals_the_interpreter_within_small_limits() {
    assert!(compare_with_the_interpreter(small_gpu, &[19]) <= 1);
}

fn plan(graph: &Graph, sizes: &[(&str, usize)]) -> Plan {
    Plan::new(graph, sizes, None, &options(Target::Cpu)).unwrap()
}

#[test]
fn each_launches_no_more_kernels_than_it_says() {
    let mut faults = Vec::new();
    for Workload { name, graph, kernels } in workloads() {
        for n in [1, 4, 100, 1000, 100_000] {
            // One row has no interior, and is an error.
            if name == "heat_step.kf" && n == 1 {
                assert!(Plan::new(&graph, &[("n", n)], None, &options(Target::Cpu)).is_err());
                continue;
            }
            // Only a CPU keeps rows that are read out of order.
            let example = Path::new(env!("CARGO_MANIFEST_DIR"))
                .join("examples/workloads")
                .join(&name)
                .exists();
            let gpu = |cores| (format!("GPU of {cores}"), options(Target::Gpu).cores(cores));
            let mut devices = vec![("CPU".to_owned(), options(Target::Cpu))];
            devices.extend(example.then(|| gpu(8)));
            // With more rows, a large card is worth folding long reductions in more steps.
            devices.extend((example && n <= 100).then(|| gpu(128)));
            for (device, options) in devices {
                let launches = Plan::new(&graph, &[("n", n)], None, &options).unwrap().launches();
                if launches > kernels {
                    faults.push(format!(
                        "{name}, n = {n}, {device}: {launches} kernels, not {kernels}"
                    ));
                }
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn two_hundred_sizes_make_at_most_four_programs() {
    for Workload { name, graph, .. } in workloads() {
        let sizes = (3..103).chain((5..105).map(|i| i * i * i));
        let sources: HashSet<String> =
            sizes.map(|n| plan(&graph, &[("n", n)]).source().to_owned()).collect();
        assert!(sources.len() <= 4, "{name} makes {} programs", sources.len());
    }
}

#[test]
fn a_softmax_over_a_growing_axis_makes_at_most_six_programs() {
    let graph = Graph::parse("input x: f32[h, t]\noutput y = softmax(x)").unwrap();
    let sources: HashSet<String> =
        (1..=2048).map(|t| plan(&graph, &[("h", 12), ("t", t)]).source().to_owned()).collect();
    assert!(sources.len() <= 6, "{} programs", sources.len());

    let program = Program::new(&graph, device(), &options(Target::Cpu)).unwrap();
    for t in (1..=70).chain([255, 256, 257, 1023, 1024, 1025, 2047, 2048]) {
        let x = tensor(DType::F32, &[12, t], Mix::Ordinary, t as u64);
        let result = agree(&program.run([("x", &x)]), &interpret(&graph, [("x", &x)]));
        assert_eq!(result, Ok(()), "t = {t}");
    }
    assert!(program.builds() <= 6, "{} builds", program.builds());
}
