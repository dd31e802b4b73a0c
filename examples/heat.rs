//! Steps the heat equation 10,000 times with its state on the device, and prints how the middle of
//! the plate warms.

use std::ops::ControlFlow;

use kfuse::{DType, Graph, Result, Stepped, Steps, Tensor};

fn graph() -> Result<Graph> {
    Graph::parse(include_str!("heat.kf"))
}

fn steps() -> Steps {
    Steps::new(10_000).carry("u", "u_next").number("step", 0).record("u_next", 1000)
}

fn simulate(program: &kfuse::Program, start: &Tensor) -> Result<Stepped> {
    program.call().input("u", start).run_steps(&steps(), |_| ControlFlow::Continue(()))
}

fn main() -> Result<()> {
    let (height, width) = (64, 64);
    let run = simulate(&kfuse::compile(&graph()?)?, &Tensor::zeros(DType::F32, &[height, width])?)?;
    let plates = run.records["u_next"].as_slice::<f32>()?.chunks(height * width);
    for (thousands, plate) in (1..).zip(plates) {
        println!("after {thousands:2},000 steps: {:.4}", plate[height / 2 * width + width / 2]);
    }
    Ok(())
}

#[test]
fn it_equals_the_stepped_interpreter() -> Result<()> {
    use kfuse::{Device, Options, Program, Target, interpret_steps};
    let (graph, start) = (graph()?, Tensor::zeros(DType::F32, &[7, 11])?);
    let expected =
        interpret_steps(&graph, [("u", &start)], &steps(), |_| ControlFlow::Continue(()))?;
    for target in [Target::Cpu, Target::Gpu] {
        let options = Options::new().cache(None).target(target);
        let run = simulate(&Program::new(&graph, &Device::open_default()?, &options)?, &start)?;
        assert_eq!(run.done, 10_000);
        assert_eq!(run.outputs["u_next"].as_bytes(), expected.outputs["u_next"].as_bytes());
        assert_eq!(run.records["u_next"].as_bytes(), expected.records["u_next"].as_bytes());
    }
    // So thin a plate follows its edge closely, and is warm in proportion to its height.
    let plate = expected.outputs["u_next"].as_slice::<f32>()?;
    assert!((plate[3 * 11 + 5] - plate[0] / 2.0).abs() < 0.01 && plate[0] > 0.5, "{plate:?}");
    Ok(())
}
