//! kfuse's math functions against the driver's built-in ones, in the same generated kernel on the
//! first OpenCL device.

use std::error::Error;
use std::time::Instant;

use kfuse::{Device, Graph, Options, Plan};
use ocl::{OclPrm, ProQue};

/// Few enough to stay in the cache.
const ELEMENTS: usize = 1 << 18;

fn compare<T: OclPrm>(
    function: &str,
    dtype: &str,
    number: fn(f64) -> T,
) -> Result<(), Box<dyn Error>> {
    let graph = Graph::parse(&format!("input x: {dtype}[{ELEMENTS}]\noutput y = {function}(x)"))?;
    let plan = Plan::new(&graph, &[], Device::list()?.first(), &Options::new())?;
    let (helpers, kernel) = plan.source().split_once("kernel void").ok_or("no kernel")?;
    let (before, call) = kernel.split_once(&format!("= {function}_{dtype}")).ok_or("no call")?;
    let ours = format!("{function}_{dtype}{}(", call.split('(').next().unwrap_or_default());
    let built_in =
        format!("{before}= {function}_{dtype}{call}").replace(&ours, &format!("{function}("));
    let source = format!(
        "{helpers}kernel void{kernel}\nkernel void{}",
        built_in.replace("k0_y", "built_in")
    );

    let queue = ProQue::builder().src(source).dims(ELEMENTS).build()?;
    let low = if function == "log" { 0.01 } else { -5.0 };
    let values: Vec<T> =
        (0..ELEMENTS).map(|i| number(low + 10.0 * (i as f64 * 0.618_034).fract())).collect();
    let (x, y) =
        (queue.buffer_builder().copy_host_slice(&values).build()?, queue.create_buffer::<T>()?);
    let kernel = |name: &str| {
        queue.kernel_builder(name).arg(&x).arg(&y).global_work_size(1).local_work_size(1).build()
    };
    let (kernels, mut best) = ([kernel("k0_y")?, kernel("built_in")?], [f64::INFINITY; 2]);
    for _ in 0..40 {
        for (kernel, best) in kernels.iter().zip(&mut best) {
            let start = Instant::now();
            // SAFETY: the kernel reads ELEMENTS values of x and writes as many of y, which both hold.
            unsafe { kernel.enq()? };
            queue.finish()?;
            *best = best.min(start.elapsed().as_secs_f64() * 1e9 / ELEMENTS as f64);
        }
    }
    println!(
        "{function:5}{dtype}  ours {:5.2} ns, built-in {:5.2} ns: {:.2} of its time",
        best[0],
        best[1],
        best[0] / best[1]
    );
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    Device::open("0")?;
    for function in ["exp", "log", "erf", "tanh", "sin", "cos"] {
        compare(function, "f32", |x| x as f32)?;
        compare(function, "f64", |x| x)?;
    }
    Ok(())
}
