//! Inputs that have an initializer.

use kfuse::onnx::Model;
use kfuse::{Graph, interpret};

use crate::models::{open, show, tensor, views};

const MODEL: &str = "input k i64 m; input x i64 n; input axes i64 1; weight k [2]; weight axes [0]
    j = Add k k; h = Mul x j; y = Unsqueeze h axes";

fn inputs(graph: &Graph) -> Vec<&str> {
    graph.inputs().iter().map(|port| port.name()).collect()
}

fn run(model: &Model, given: &[(&str, &str)]) -> String {
    let mut tensors: Vec<_> = given.iter().map(|&(name, x)| (name.to_owned(), tensor(x))).collect();
    let outputs = model.graph_for(views(&tensors)).and_then(|graph| {
        tensors.retain(|(name, _)| inputs(&graph).contains(&name.as_str()));
        interpret(&graph, views(&tensors))
    });
    outputs.map_or_else(|error| error.to_string(), |outputs| show(&outputs))
}

#[test]
fn a_given_input_overrides_its_initializer() {
    let (model, x) = (open(MODEL), ("x", "[1, 2]"));
    assert_eq!(run(&model, &[x]), "i64[1, 2] 4 8");
    assert_eq!(run(&model, &[x, ("k", "[5]")]), "i64[1, 2] 10 20");
    assert_eq!(run(&model, &[x, ("k", "[5, 50]"), ("axes", "[1]")]), "i64[2, 1] 10 200");
    assert_eq!(run(&model, &[x, ("axes", "[0, 1]")]), "input `axes` has shape [2], not [1]");
}

#[test]
fn an_initializer_is_a_constant_until_it_is_overridden() {
    let model = open(MODEL);
    assert_eq!((model.inputs().len(), model.optional_inputs().len()), (1, 2));
    assert_eq!(inputs(&model.graph().unwrap()), ["x"]);
    assert_eq!(inputs(&model.overriding(&["k"]).unwrap().graph().unwrap()), ["x", "k"]);
    let error = model.overriding(&["x"]).unwrap_err();
    assert_eq!(error.message(), "the model has no input `x` with an initializer");
}
