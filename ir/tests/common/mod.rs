//! Runs small graphs that are given as text.
#![allow(dead_code, reason = "each test binary uses a part")]

use kfuse_ir::scalar::Scalar;
use kfuse_ir::{Graph, Inputs, Tensor, interpret};

pub fn elements(tensor: &Tensor) -> impl Iterator<Item = Scalar> {
    (0..tensor.len()).map(|i| Scalar::read(tensor.dtype(), tensor.as_bytes(), i))
}

/// An expression of the input `x`.
pub fn of(x: &Tensor, expression: &str) -> Tensor {
    let graph = Graph::parse(&format!("input x: {x:?}\noutput y = {expression}")).unwrap();
    interpret(&graph, [("x", x)]).unwrap()["y"].clone()
}

/// The type, shape and elements of an expression, which may follow statements and use `n`, of 5.
pub fn show(text: &str) -> String {
    let (before, expression) = text.rsplit_once(';').unwrap_or(("", text));
    let graph = Graph::parse(&format!("size n; {before}; output y = {expression}"));
    let graph = graph.unwrap_or_else(|error| panic!("{text}: {error}"));
    assert_eq!(Graph::parse(&graph.to_string()).as_ref(), Ok(&graph));
    let y = &interpret(&graph, Inputs::new().size("n", 5)).unwrap()["y"];
    elements(y).fold(format!("{y:?}"), |text, element| format!("{text} {element}"))
}

/// Checks each line of the form `QUESTION => ANSWER`.
pub fn table(lines: &str, answer: impl Fn(&str) -> String) {
    let faults = lines.trim().lines().filter_map(|line| {
        let (question, right) = line.trim().split_once(" => ").expect("an arrow");
        let found = answer(question);
        (found != right).then(|| format!("{question}\n  gives {found}\n    not {right}\n"))
    });
    let faults: String = faults.collect();
    assert!(faults.is_empty(), "{faults}");
}
