//! kfuse's math functions against the driver's built-in ones, in the same generated kernel.

use std::time::Instant;

use kfuse::{Device, Element, Graph, Options, Program, Result, Tensor};

/// Few enough to stay in the cache.
const ELEMENTS: usize = 1 << 20;

/// Makes the kernel call `exp(...)` where it called `exp_f32x8(...)`.
fn call_built_in(source: &str) -> String {
    let (helpers, kernel) = source.split_at(source.find("kernel void").expect("a kernel"));
    let call = kernel.split(" y_1 = ").nth(1).expect("the kernel computes y");
    let ours = call.split('(').next().unwrap_or(call);
    helpers.to_owned() + &kernel.replace(ours, ours.split('_').next().unwrap_or(ours))
}

fn compare<T: Element>(device: &Device, function: &str, number: fn(f64) -> T) -> Result<()> {
    let dtype = T::DTYPE;
    let graph = Graph::parse(&format!("input x: {dtype}[{ELEMENTS}]\noutput y = {function}(x)"))?;
    let low = if function == "log" { 0.01 } else { -5.0 };
    let values: Vec<T> =
        (0..ELEMENTS).map(|i| number(low + 10.0 * (i as f64 * 0.618_034).fract())).collect();
    let x = device.upload(&Tensor::new(&[ELEMENTS], &values)?)?;
    let options = Options::new().cache(None);
    let programs = [
        Program::new(&graph, device, &options)?,
        Program::new(&graph, device, &options.tamper(call_built_in))?,
    ];
    let mut best = [f64::INFINITY; 2];
    for _ in 0..60 {
        for (program, best) in programs.iter().zip(&mut best) {
            let start = Instant::now();
            program.run_on_device([("x", &x)])?;
            *best = best.min(start.elapsed().as_secs_f64() * 1e3);
        }
    }
    println!(
        "{function:5}{dtype}  ours {:.2} ms, built-in {:.2} ms: {:.2} of its time",
        best[0],
        best[1],
        best[0] / best[1]
    );
    Ok(())
}

fn main() -> Result<()> {
    let device = Device::open_default()?;
    for function in ["exp", "log", "erf", "tanh", "sin", "cos"] {
        compare(&device, function, |x| x as f32)?;
        compare(&device, function, |x| x)?;
    }
    Ok(())
}
