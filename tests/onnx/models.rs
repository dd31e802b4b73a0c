//! Makes models from a few lines of text, and runs them.
//!
//! Lines end at `;` or a newline, and are any of:
//!
//! - `opset 11`; the default is 21
//! - `input x f32 n 4`, with `?` for a dimension that has no name
//! - `weight w EXPRESSION`, in the graph language
//! - `y,z = Operator x [0,-1] 2 _ axis=1`, where `_` is an input that is left out
//! - `output y`; the default is the last line's results

use kfuse::onnx::Model;
use kfuse::{DType, Graph, Inputs, Outputs, Result, Tensor, TensorView};
use prost::Message;

use crate::common::element;
use crate::proto;

pub fn model(text: &str) -> proto::Model {
    let (mut graph, mut version) = (proto::Graph::default(), 21);
    let output = |name: &str| proto::Port { name: name.into(), kind: None };
    for line in text.split([';', '\n']).filter(|line| !line.trim().is_empty()) {
        match &line.split_whitespace().collect::<Vec<_>>()[..] {
            ["opset", number] => version = number.parse().unwrap(),
            ["input", name, dtype, dims @ ..] => graph.inputs.push(port(name, dtype, dims)),
            ["output", name] => graph.outputs.push(output(name)),
            ["weight", name, words @ ..] => graph.initializers.push(weight(name, &words.join(" "))),
            [results, "=", operator, words @ ..] => add_node(&mut graph, results, operator, words),
            _ => panic!("cannot read `{line}`"),
        }
    }
    if graph.outputs.is_empty() {
        graph.outputs =
            graph.nodes.last().unwrap().outputs.iter().map(|name| output(name)).collect();
    }
    proto::Model {
        graph: Some(graph),
        opsets: vec![proto::Opset { domain: String::new(), version }],
    }
}

fn type_number(name: &str) -> i32 {
    let names = "- f32 u8 i8 u16 i16 i32 i64 string bool f16 f64 u32 u64 complex64 - bf16";
    names.split(' ').position(|known| known == name).unwrap() as i32
}

fn port(name: &str, dtype: &str, dims: &[&str]) -> proto::Port {
    let dim = |word: &&str| match word.parse() {
        Ok(length) => proto::Dim { length: Some(length), name: String::new() },
        Err(_) => proto::Dim { length: None, name: word.replace('?', "") },
    };
    let shape = Some(proto::Shape { dims: dims.iter().map(dim).collect() });
    let tensor = Some(proto::TensorKind { dtype: type_number(dtype), shape });
    proto::Port { name: name.into(), kind: Some(proto::Kind { tensor, ..Default::default() }) }
}

fn weight(name: &str, expression: &str) -> proto::Tensor {
    let tensor = tensor(expression);
    proto::Tensor {
        name: name.into(),
        dims: tensor.shape().iter().map(|&length| length as i64).collect(),
        dtype: type_number(tensor.dtype().name()),
        raw: tensor.as_bytes().to_vec().into(),
        ..Default::default()
    }
}

fn add_node(graph: &mut proto::Graph, results: &str, operator: &str, words: &[&str]) {
    let (domain, operator) = operator.rsplit_once('.').unwrap_or(("", operator));
    let outputs = results.split(',').map(Into::into).collect();
    let mut node = proto::Node {
        domain: domain.into(),
        operator: operator.into(),
        outputs,
        ..Default::default()
    };
    for &word in words {
        if let Some((name, value)) = word.split_once('=') {
            node.attributes.push(attribute(name, value));
            continue;
        }
        let is_literal = word.starts_with(|c: char| c.is_ascii_digit() || "[-".contains(c));
        if is_literal && graph.initializers.iter().all(|tensor| tensor.name != word) {
            graph.initializers.push(weight(word, word));
        }
        node.inputs.push(if word == "_" { String::new() } else { word.into() });
    }
    graph.nodes.push(node);
}

fn attribute(name: &str, value: &str) -> proto::Attribute {
    use proto::Attribute as A;
    let named = A { name: name.into(), ..A::default() };
    if let Ok(int) = value.parse() {
        A { kind: A::INT, int, ..named }
    } else if let Ok(float) = value.parse() {
        A { kind: A::FLOAT, float, ..named }
    } else if name == "value" {
        A { kind: A::TENSOR, tensor: Some(weight("", value).into()), ..named }
    } else if value.starts_with('[') {
        A { kind: A::INTS, ints: tensor(value).as_slice().unwrap().to_vec(), ..named }
    } else {
        A { kind: A::TEXT, text: value.into(), ..named }
    }
}

/// The value of an expression in the graph language.
pub fn tensor(expression: &str) -> Tensor {
    let graph = Graph::parse(&format!("output y = {expression}")).unwrap();
    kfuse::interpret(&graph, Inputs::new()).unwrap()["y"].clone()
}

pub fn read(model: &proto::Model) -> Result<Model> {
    Model::from_bytes(&model.encode_to_vec())
}

pub fn open(text: &str) -> Model {
    read(&model(text)).unwrap()
}

/// A tensor for each of the model's inputs in turn.
pub fn named(model: &Model, expressions: &[&str]) -> Vec<(String, Tensor)> {
    let names = model.inputs().iter().map(|input| input.name().to_owned());
    names.zip(expressions.iter().map(|expression| tensor(expression))).collect()
}

pub fn views(tensors: &[(String, Tensor)]) -> Inputs<TensorView<'_>> {
    tensors.iter().map(|(name, tensor)| (name, tensor)).collect()
}

/// Interprets the graph that the model has for these inputs.
pub fn run(model: &Model, expressions: &[&str]) -> Result<String> {
    let mut tensors = named(model, expressions);
    let graph = model.graph_for(views(&tensors))?;
    assert_eq!(Graph::parse(&graph.to_string()).as_ref(), Ok(&graph));
    tensors.retain(|(name, _)| graph.inputs().iter().any(|port| port.name() == name));
    kfuse::interpret(&graph, views(&tensors)).map(|outputs| show(&outputs))
}

/// The type, shape and elements of each output.
pub fn show(outputs: &Outputs) -> String {
    let one = |(_, y): (&str, &Tensor)| {
        (0..y.len()).fold(format!("{y:?}"), |text, i| format!("{text} {}", element(y, i)))
    };
    outputs.iter().map(one).collect::<Vec<_>>().join(", ")
}

/// Checks each line of the form `MODEL | INPUT | ... => RESULT OR ERROR`. The inputs are declared as
/// `x`, `y` and `z`, once with their shapes and once with every dimension unknown.
pub fn table(lines: &str) {
    let mut faults = String::new();
    for line in lines.trim().lines() {
        let (question, right) = line.trim().split_once(" => ").unwrap();
        let parts: Vec<&str> = question.split(" | ").collect();
        let is_error = DType::from_name(right.split('[').next().unwrap()).is_none();
        for unknown in [false, true].into_iter().filter(|&unknown| !(unknown && is_error)) {
            let declare = |(name, expression): (&str, &&str)| {
                let x = tensor(expression);
                let dims =
                    x.shape().iter().map(|n| if unknown { " ?".into() } else { format!(" {n}") });
                format!("input {name} {}{};", x.dtype(), dims.collect::<String>())
            };
            let inputs: String =
                ["x", "y", "z"].into_iter().zip(&parts[1..]).map(declare).collect();
            let found =
                read(&model(&(inputs + parts[0]))).and_then(|model| run(&model, &parts[1..]));
            let found = found.unwrap_or_else(|error| error.to_string());
            if found != right {
                faults += &format!("{question}\n  gives {found}\n    not {right}\n");
            }
        }
    }
    assert!(faults.is_empty(), "{faults}");
}
