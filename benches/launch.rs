//! What a call and a step cost on tiny tensors, beside an empty kernel that is launched through
//! OpenCL directly.
//!
//! A launch's own time drifts by more than kfuse adds to it. So before criterion's figures comes
//! the median difference between calls and empty launches that take turns.

use std::ffi::CString;
use std::ops::ControlFlow;
use std::ptr::{null, null_mut};
use std::time::Instant;

use criterion::{Criterion, Throughput};
use kfuse::{DType, Device, Graph, Options, Program, Steps, Tensor};
use ocl::core::{self, CommandQueue, Context, ContextProperties, Kernel, ffi};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const TURNS: usize = 5000;
const STEPS: u64 = 10_000;

/// A context and a queue for the first device, and a kernel that does nothing.
fn empty_kernel() -> Result<(Context, CommandQueue, Kernel)> {
    Device::open("0")?;
    let platform = core::get_platform_ids()?[0];
    let device = core::get_device_ids(platform, None, None)?[0];
    let properties = ContextProperties::new().platform(platform);
    let context = core::create_context(Some(&properties), &[device], None, None)?;
    let source = [CString::new("kernel void empty() {}")?];
    let program = core::create_program_with_source(&context, &source)?;
    // SAFETY: the program is alive, and with no callback the call returns when it is done.
    let status =
        unsafe { ffi::clBuildProgram(program.as_ptr(), 0, null(), null(), None, null_mut()) };
    assert_eq!(status, 0);
    let queue = core::create_command_queue(&context, device, None)?;
    Ok((context, queue, core::create_kernel(&program, "empty")?))
}

fn launch(queue: &CommandQueue, kernel: &Kernel, count: u64) {
    let (queue, kernel) = (queue.as_ptr(), kernel.as_ptr());
    // SAFETY: both are alive, and the kernel takes no arguments.
    unsafe {
        for _ in 0..count {
            let status = ffi::clEnqueueNDRangeKernel(
                queue,
                kernel,
                1,
                null(),
                &1,
                &1,
                0,
                null(),
                null_mut(),
            );
            assert_eq!(status, 0);
        }
        assert_eq!(ffi::clFinish(queue), 0);
    }
}

/// The median time of `work` and of `baseline`, and of their difference, in microseconds.
fn compare(work: &mut dyn FnMut(), baseline: &dyn Fn()) -> [f64; 3] {
    let turns = (0..TURNS).map(|_| {
        let start = Instant::now();
        baseline();
        let middle = Instant::now();
        work();
        let [own, base] = [middle.elapsed(), middle - start].map(|time| time.as_secs_f64() * 1e6);
        [own, base, own - base]
    });
    let mut turns: Vec<[f64; 3]> = turns.collect();
    std::array::from_fn(|i| {
        turns.select_nth_unstable_by(TURNS / 2, |a, b| a[i].total_cmp(&b[i])).1[i]
    })
}

fn main() -> Result<()> {
    let (_context, queue, kernel) = empty_kernel()?;
    // SAFETY: the queue and its context are alive.
    let device = unsafe { Device::from_raw(queue.as_ptr()) }?;
    let compile = |text| Program::new(&Graph::parse(text)?, &device, &Options::new());

    let program = compile("input a: f32[n]\ninput b: f32[n]\noutput y = 2 * a + b")?;
    let (x, mut y) = (Tensor::zeros(DType::F32, &[16])?, Tensor::zeros(DType::F32, &[16])?);
    let (a, b, mut result) = (device.upload(&x)?, device.upload(&x)?, device.upload(&y)?);
    let mut calls: [(&str, &mut dyn FnMut()); 4] = [
        ("device to destination", &mut || {
            program.call().input("a", &a).input("b", &b).output("y", &mut result).run().unwrap();
        }),
        ("run_on_device", &mut || drop(program.run_on_device([("a", &a), ("b", &b)]).unwrap())),
        ("host to destination", &mut || {
            program.call().input("a", &x).input("b", &x).output("y", &mut y).run().unwrap();
        }),
        ("run", &mut || drop(program.run([("a", &x), ("b", &x)]).unwrap())),
    ];
    for (name, call) in &mut calls {
        let [own, empty, more] = compare(call, &|| launch(&queue, &kernel, 1));
        println!("{name:22} {own:6.1} µs, empty kernel {empty:6.1} µs, difference {more:+5.1} µs");
    }

    let mut criterion = Criterion::default().configure_from_args();
    let mut group = criterion.benchmark_group("call");
    group.bench_function("empty kernel", |bencher| bencher.iter(|| launch(&queue, &kernel, 1)));
    for (name, call) in calls {
        group.bench_function(name, |bencher| bencher.iter(&mut *call));
    }
    group.finish();

    let heat = compile(include_str!("../examples/heat.kf"))?;
    let plate = Tensor::zeros(DType::F32, &[16, 16])?;
    let steps = Steps::new(STEPS).carry("u", "u_next").number("step", 0);
    let mut group = criterion.benchmark_group("10,000 steps");
    group.throughput(Throughput::Elements(STEPS)).sample_size(10);
    group.bench_function("empty kernel", |bencher| bencher.iter(|| launch(&queue, &kernel, STEPS)));
    group.bench_function("heat, 16 by 16", |bencher| {
        let go_on = |_| ControlFlow::Continue(());
        bencher.iter(|| heat.call().input("u", &plate).run_steps(&steps, go_on).unwrap())
    });
    group.finish();
    criterion.final_summary();
    Ok(())
}
