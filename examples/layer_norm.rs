//! Builds layer norm with operators, shows how it fuses, and runs it on tensors that stay on the
//! device.

use kfuse::{Builder, DType, Device, Options, Plan, Program, Tensor, interpret, keepdims};

fn main() -> kfuse::Result<()> {
    let g = Builder::new();
    let x = g.input("x", DType::F32, ("n", 768));
    let gamma = g.input("gamma", DType::F32, [768]);
    let centred = (x - x.mean(keepdims(-1))).named("centred");
    g.output("y", centred * (centred.square().mean(keepdims(-1)) + 1e-5).rsqrt() * gamma);
    let graph = g.finish()?;

    let (device, options) = (Device::open_default()?, Options::new());
    print!("{}", Plan::new(&graph, &[("n", 32)], Some(device.info()), &options)?.explain());

    let values: Vec<f32> = (0..32 * 768).map(|i| (i as f32).sin()).collect();
    let (x, gamma) = (Tensor::new(&[32, 768], &values)?, Tensor::new(&[768], &[2.0f32; 768])?);
    let program = Program::new(&graph, &device, &options)?;
    let on_device =
        program.run_on_device([("x", &device.upload(&x)?), ("gamma", &device.upload(&gamma)?)])?;

    let (fused, plain) =
        (on_device["y"].to_host()?, interpret(&graph, [("x", &x), ("gamma", &gamma)])?);
    assert_eq!(fused.as_bytes(), plain["y"].as_bytes());
    println!("\ny begins {:?}, as the interpreter's does", &fused.as_slice::<f32>()?[..3]);
    Ok(())
}
