//! Reads the nodes and the initializers of a graph, and of the branches in it, into flat lists.

use kfuse_ir::Result;
use kfuse_ir::op::Array;

use super::external::Folder;
use super::wiring::{Slots, Use};
use super::{invalid, tensor, within};
use crate::node::{Attribute, Node, Slot, quoted};
use crate::ops::{self, BRANCHES, GATE};
use crate::proto;

pub(super) struct Reader<'a> {
    pub folder: Folder<'a>,
    pub slots: Slots,
    pub nodes: Vec<Use>,
    pub weights: Vec<(Slot, Array)>,
}

impl Reader<'_> {
    /// Reads an initializer, into the slot of its input if it has one.
    pub fn weight(&mut self, tensor: &proto::Tensor, input: Option<Slot>) -> Result<()> {
        let array = tensor::array(tensor, &mut self.folder);
        let array =
            array.map_err(|e| within(format!("initializer {}", quoted(&tensor.name)), e))?;
        let slot = input.map_or_else(|| self.slots.define(&tensor.name), Ok)?;
        self.weights.push((slot, array));
        Ok(())
    }

    pub fn nodes(&mut self, nodes: &[proto::Node], gate: Option<Slot>) -> Result<()> {
        for name in nodes.iter().flat_map(|node| &node.outputs).filter(|name| !name.is_empty()) {
            self.slots.define(name)?;
        }
        for proto in nodes {
            let operator = ops::find(&proto.operator).expect("unsupported operators were refused");
            let name =
                [&proto.name].into_iter().chain(&proto.outputs).find(|name| !name.is_empty());
            let mut node = Node {
                operator: operator.name,
                name: quoted(name.map_or("", String::as_str)),
                inputs: Vec::new(),
                outputs: Vec::new(),
                attributes: Default::default(),
                gate,
            };
            let filled = self.fill(&mut node, proto, operator.inputs);
            filled.map_err(|error| within(node.to_string(), error))?;
            self.nodes.push((operator, node));
        }
        Ok(())
    }

    fn fill(&mut self, node: &mut Node, proto: &proto::Node, most_inputs: usize) -> Result<()> {
        let find = |names: &[String]| -> Result<Vec<_>> {
            let slot =
                |name: &String| (!name.is_empty()).then(|| self.slots.find(name)).transpose();
            names.iter().map(slot).collect()
        };
        (node.inputs, node.outputs) = (find(&proto.inputs)?, find(&proto.outputs)?);
        let given = node.inputs.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
        if given > most_inputs {
            return Err(invalid(format!("it has {given} inputs, and takes {most_inputs}")));
        }
        node.inputs.truncate(given);
        if node.operator == GATE.name {
            return self.branches(node, proto);
        }
        let mut attributes: Vec<(String, _)> = Vec::new();
        for proto in &proto.attributes {
            let value = match attributes.iter().any(|(name, _)| *name == proto.name) {
                true => Err(invalid("it is given twice".into())),
                false => attribute(proto, &mut self.folder),
            };
            let value =
                value.map_err(|e| within(format!("attribute {}", quoted(&proto.name)), e))?;
            attributes.push((proto.name.clone(), value));
        }
        node.attributes = attributes.into();
        Ok(())
    }

    /// Adds the gate and the branches of an `If`, and makes their results its inputs. The depth of
    /// subgraphs was checked before they were decoded.
    fn branches(&mut self, node: &mut Node, proto: &proto::Node) -> Result<()> {
        let gates = BRANCHES.map(|name| Some(self.slots.unnamed(name)));
        self.nodes.push((&GATE, Node { outputs: gates.into(), ..node.clone() }));
        node.inputs.clear();
        for (name, gate) in BRANCHES.into_iter().zip(gates) {
            let mut named = proto.attributes.iter().filter(|attribute| attribute.name == name);
            let (Some(proto::Attribute { graph: Some(graph), .. }), None) =
                (named.next(), named.next())
            else {
                return Err(invalid(format!("it needs one graph as its `{name}`")));
            };
            if !graph.inputs.is_empty() || graph.outputs.len() != node.outputs.len() {
                let count = node.outputs.len();
                return Err(invalid(format!(
                    "its `{name}` must have no input, and {count} outputs"
                )));
            }
            self.slots.enter();
            graph.initializers.iter().try_for_each(|tensor| self.weight(tensor, None))?;
            self.nodes(&graph.nodes, gate)?;
            for port in &graph.outputs {
                // A result may be a tensor from outside, which has a value whichever branch is taken.
                let (source, result) =
                    (self.slots.find(&port.name)?, self.slots.unnamed(&port.name));
                let (inputs, outputs) = (vec![Some(source)], vec![Some(result)]);
                let (name, attributes) = (node.name.clone(), Default::default());
                let copy = Node { operator: "Identity", name, inputs, outputs, attributes, gate };
                self.nodes.push((ops::find(copy.operator).expect("it is an operator"), copy));
                node.inputs.push(Some(result));
            }
            self.slots.leave();
        }
        Ok(())
    }
}

fn attribute(proto: &proto::Attribute, folder: &mut Folder) -> Result<Attribute> {
    Ok(match (proto.kind, &proto.tensor) {
        (proto::Attribute::FLOAT, _) => Attribute::Float(proto.float),
        (proto::Attribute::INT, _) => Attribute::Int(proto.int),
        (proto::Attribute::TEXT, _) => Attribute::Text(String::from_utf8_lossy(&proto.text).into()),
        (proto::Attribute::TENSOR, Some(tensor)) => {
            Attribute::Tensor(tensor::array(tensor, folder)?)
        }
        (proto::Attribute::FLOATS, _) => Attribute::Floats(proto.floats.clone()),
        (proto::Attribute::INTS, _) => Attribute::Ints(proto.ints.clone()),
        _ => return Err(invalid("it holds no number, text or tensor".into())),
    })
}
