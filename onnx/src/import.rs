//! Makes a graph of a program, for inputs of given shapes. It stops at the first node that needs to
//! know more about the sizes.

use std::cell::RefCell;

use kfuse_ir::op::Array;
use kfuse_ir::{Builder, Dim, Error, ErrorKind, Graph, Value};

use crate::call::Call;
use crate::node::{Node, quoted};
use crate::program::Program;
use crate::stop::Stop;

/// What the graph knows of one of the model's inputs.
#[derive(Clone)]
pub enum Argument {
    Shape(Vec<Dim>),
    Elements(Array),
}

/// Why there is no graph, and at which node.
pub struct Failure<'p>(pub Stop, pub Option<&'p Node>);

pub fn import<'p>(program: &'p Program, arguments: &[Argument]) -> Result<Graph, Failure<'p>> {
    let g = Builder::folding();
    let mut values: Vec<Option<Value>> = vec![None; program.names.len()];
    let check = |what: &str, slot: usize| match g.fault() {
        Some(error) => Err(invalid(format!("{what} {}: {error}", quoted(&program.names[slot])))),
        None => Ok(()),
    };
    for (input, argument) in program.inputs.iter().zip(arguments) {
        values[input.slot] = Some(match argument {
            Argument::Shape(shape) => g.input(&input.name, input.dtype, &shape[..]),
            Argument::Elements(array) => g.shared_array(array.clone()).named(&input.name),
        });
        check("input", input.slot)?;
    }
    for (slot, array) in &program.weights {
        values[*slot] = Some(g.shared_array(array.clone()).named(&program.names[*slot]));
        check("initializer", *slot)?;
    }
    let (mut guards, mut guarded) = (Vec::new(), Vec::new());
    for (operator, node) in &program.nodes {
        let is_open =
            |gate: usize| values[gate].and_then(Value::as_number).is_some_and(|x| x.int() != 0);
        if !node.gate.is_none_or(is_open) {
            continue;
        }
        let inputs = node.inputs.iter().map(|slot| values[(*slot)?]).collect();
        let call = Call { g: &g, node, opset: program.opset, inputs, guards: RefCell::default() };
        let results = operator.apply(&call).map_err(|stop| Failure(stop, Some(node)))?;
        for (position, slot) in node.outputs.iter().enumerate() {
            let Some(slot) = *slot else { continue };
            let lacking = || invalid(format!("{node} has no output {}", position + 1));
            values[slot] =
                Some(results.get(position).ok_or_else(lacking)?.named(&program.names[slot]));
        }
        guards.extend(call.guards.into_inner());
        guarded.resize(guards.len(), node);
    }
    for &(slot, declared) in &program.outputs {
        let (name, value) = (&program.names[slot], values[slot].expect("its node has run"));
        if let Some(declared) = declared.filter(|&declared| declared != value.dtype()) {
            let (name, found) = (quoted(name), value.dtype());
            return Err(invalid(format!(
                "output {name} is declared as {declared}, and is {found}"
            )));
        }
        g.output(name, value);
    }
    // A call checks only the nodes that are left in the graph.
    if let Some(dropped) = g.first_unused(&guards) {
        return Err(Failure(Stop::NeedsSizes, Some(guarded[dropped])));
    }
    g.finish().map_err(|error| Failure(Stop::Fault(error), None))
}

fn invalid(message: String) -> Failure<'static> {
    Failure(Stop::Fault(Error::new(ErrorKind::InvalidGraph, message)), None)
}
