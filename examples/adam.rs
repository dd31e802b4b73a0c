//! Minimises a quadratic with Adam. The parameters and both moments are updated where they lie, so
//! each is held once.

use std::ops::ControlFlow;

use kfuse::{DType, Graph, Program, Result, Steps, Tensor};

const PARAMETERS: usize = 300_000;

const GRAPH: &str = "
    input p: f32[n]
    input m: f32[n]
    input v: f32[n]
    input t: f32[]
    gradient = 2 * (p - f32(arange(n)) / n)
    output m_next = 0.9 * m + 0.1 * gradient
    output v_next = 0.999 * v + 0.001 * gradient * gradient
    output p_next = p - 0.02 * (m_next / (1 - 0.9 ** t)) / (sqrt(v_next / (1 - 0.999 ** t)) + 1e-8)
";

/// The parameters and the two moments.
type State = [Tensor; 3];

fn start(parameters: usize) -> Result<State> {
    let zeros = Tensor::zeros(DType::F32, &[parameters])?;
    Ok([zeros.clone(), zeros.clone(), zeros])
}

fn train(program: &Program, [p, m, v]: &mut State, steps: u64) -> Result<()> {
    program
        .call()
        .replace("p", "p_next", p)
        .replace("m", "m_next", m)
        .replace("v", "v_next", v)
        .run_steps(&Steps::new(steps).number("t", 1), |_| ControlFlow::Continue(()))?;
    Ok(())
}

/// How far the worst parameter is from the minimum.
fn distance(p: &Tensor) -> Result<f32> {
    let gaps =
        (0..).zip(p.as_slice::<f32>()?).map(|(i, p)| (p - i as f32 / PARAMETERS as f32).abs());
    Ok(gaps.fold(0.0, f32::max))
}

fn main() -> Result<()> {
    let mut state = start(PARAMETERS)?;
    train(&kfuse::compile(&Graph::parse(GRAPH)?)?, &mut state, 200)?;
    println!("after 200 steps every parameter is within {:.1e} of its best", distance(&state[0])?);
    Ok(())
}

#[cfg(test)]
#[path = "../tests/common/allocator.rs"]
mod allocator;

#[cfg(test)]
mod tests {
    use kfuse::{Device, Options, interpret_steps};

    use super::*;

    #[test]
    fn it_converges_with_no_second_copy_of_its_state() -> Result<()> {
        let graph = Graph::parse(GRAPH)?;
        let program = Program::new(&graph, &Device::open("cpu")?, &Options::new().cache(None))?;
        let mut state = start(PARAMETERS)?;
        let (trained, asked) = allocator::watch(|| train(&program, &mut state, 200));
        trained?;
        assert!(asked.largest < 4 * PARAMETERS, "{asked:?}");
        assert!(distance(&state[0])? < 0.01);

        // A run that must leave its inputs alone does copy them, and is seen to.
        let steps = Steps::new(20).number("t", 1);
        let steps = steps.carry("p", "p_next").carry("m", "m_next").carry("v", "v_next");
        let go_on = |_| ControlFlow::Continue(());
        let [p, m, v] = &state;
        let call = program.call().input("p", p).input("m", m).input("v", v);
        let (run, asked) = allocator::watch(|| call.run_steps(&steps, go_on));
        assert!(run?.done == 20 && asked.largest >= 4 * PARAMETERS, "{asked:?}");

        let mut state = start(301)?;
        let [p, m, v] = &state;
        let expected = interpret_steps(&graph, [("p", p), ("m", m), ("v", v)], &steps, go_on)?;
        train(&program, &mut state, 20)?;
        for (name, tensor) in ["p_next", "m_next", "v_next"].into_iter().zip(&state) {
            assert_eq!(tensor.as_bytes(), expected.outputs[name].as_bytes());
        }
        Ok(())
    }
}
