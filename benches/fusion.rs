//! For each example workload: the time to fuse it and emit its source, and a call fused against
//! unfused on 4 MiB of inputs.

mod common;

use std::time::Duration;

use common::{Data, workloads};
use criterion::{Criterion, criterion_group, criterion_main};
use kfuse::{Device, Options, Plan, Program};

fn compile(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("compile");
    for workload in workloads() {
        let (sizes, options) = ([("n", workload.size_for(192 << 20))], Options::new());
        group.bench_function(&workload.name, |bencher| {
            bencher.iter(|| Plan::new(&workload.graph, &sizes, None, &options).expect("a plan"))
        });
    }
}

fn call(criterion: &mut Criterion) {
    let device = Device::open_default().expect("a device");
    for workload in workloads() {
        let mut group = criterion.benchmark_group(&workload.name);
        let data = Data::new(&workload.graph, workload.size_for(4 << 20), &device).expect("inputs");
        for (name, fuse) in [("fused", true), ("unfused", false)] {
            let program = Program::new(&workload.graph, &device, &Options::new().fuse(fuse));
            let program = program.expect("a program");
            group.bench_function(name, |bencher| {
                // The first call builds.
                data.run(&program).expect("a call");
                bencher.iter(|| data.run(&program))
            });
        }
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default()
        .sample_size(10)
        .nresamples(2000)
        .warm_up_time(Duration::from_millis(100))
        .measurement_time(Duration::from_millis(400));
    targets = compile, call
}
criterion_main!(benches);
