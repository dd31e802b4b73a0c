//! Turns the bytes of a model into a program. Trusts nothing in them: no length is allocated before
//! the data for it is seen.

mod count;
mod external;
mod merge;
mod ports;
mod support;
mod tensor;
mod wiring;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use kfuse_ir::{Error, ErrorKind, Result};
use prost::Message;
use prost::bytes::Bytes;
use rustc_hash::{FxHashMap, FxHashSet};

use self::external::Folder;
use self::wiring::Slots;
use crate::node::{Attribute, Node, quoted};
use crate::ops::{self, Operator};
use crate::program::{Program, sizes_of};
use crate::{proto, types};

/// Protobuf's own limit.
const MAX_BYTES: u64 = 1 << 31;

pub fn file(path: &Path) -> Result<Bytes> {
    let read = || {
        let too_long = || io::Error::other("a model may be 2 GiB long, without its external data");
        let (file, mut bytes) = (File::open(path)?, Vec::new());
        let length =
            Some(file.metadata()?.len()).filter(|&n| n <= MAX_BYTES).ok_or_else(too_long)?;
        bytes.try_reserve_exact(length as usize)?;
        file.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
        if bytes.len() as u64 <= MAX_BYTES { Ok(bytes.into()) } else { Err(too_long()) }
    };
    read().map_err(|cause: io::Error| malformed(format!("cannot read {}: {cause}", path.display())))
}

/// `path` is where the bytes came from, if they came from a file.
pub fn program(bytes: Bytes, path: Option<&Path>) -> Result<Program> {
    let (graph, opset) = decode(bytes)?;
    support::check(&graph, opset)?;
    let (mut folder, mut slots) = (Folder::of(path), Slots::default());

    let defaults: FxHashMap<&str, i32> =
        graph.initializers.iter().map(|tensor| (&*tensor.name, tensor.dtype)).collect();
    let has_default = |name: &str| defaults.contains_key(name);
    // The inputs that every call gives have the first pick of names for their sizes.
    let mut ports: Vec<_> = graph.inputs.iter().collect();
    ports.sort_by_key(|port| has_default(&port.name));
    let mut inputs = ports::inputs(&ports, &graph.outputs, &defaults)?;
    inputs.iter().try_for_each(|input| slots.define(&input.name).map(drop))?;
    let mut unfilled: FxHashMap<&str, _> = ports.iter().map(|port| &*port.name).zip(0..).collect();
    let weights = graph.initializers.iter().map(|tensor| {
        let array = tensor::array(tensor, &mut folder);
        let array =
            array.map_err(|e| within(format!("initializer {}", quoted(&tensor.name)), e))?;
        let slot = unfilled.remove(&*tensor.name).map_or_else(|| slots.define(&tensor.name), Ok)?;
        Ok((slot, array))
    });
    let mut weights = weights.collect::<Result<Vec<_>>>()?;
    for name in graph.nodes.iter().flat_map(|node| &node.outputs).filter(|name| !name.is_empty()) {
        slots.define(name)?;
    }
    let nodes = graph.nodes.iter().map(|proto| node(proto, &slots, &mut folder));
    let mut nodes = nodes.collect::<Result<Vec<_>>>()?;

    let (mut outputs, mut seen) = (Vec::new(), FxHashSet::default());
    for port in graph.outputs.iter().filter(|port| seen.insert(&port.name)) {
        let slot = slots.find(&port.name).map_err(|error| within("an output".into(), error))?;
        outputs.push((slot, port.tensor().and_then(|kind| types::dtype(kind.dtype).ok())));
    }
    if outputs.is_empty() {
        return Err(invalid("the model has no output".into()));
    }
    let names = slots.into_names();
    let makers = wiring::makers(&nodes, names.len());
    merge::logs_of_sums(&mut nodes, &makers);
    let (nodes, needed) = wiring::order(nodes, &makers, &outputs)?;
    weights.retain(|&(slot, _)| needed[slot]);
    for (input, deciding) in inputs.iter_mut().zip(wiring::deciding(&nodes, names.len())) {
        input.decides_shapes = deciding;
    }
    let optional = inputs.extract_if(.., |input| has_default(&input.name)).collect();
    let sizes = sizes_of(&inputs);
    Ok(Program { opset, names, inputs, optional, weights, nodes, outputs, sizes })
}

/// The graph, and the version of the standard operators.
fn decode(bytes: Bytes) -> Result<(proto::Graph, i64)> {
    if bytes.starts_with(b"version https://git-lfs") {
        return Err(malformed(
            "this is a Git LFS pointer, not the model; run `git lfs pull`".into(),
        ));
    }
    count::check(&bytes)?;
    let broken = |why: &str| malformed(format!("this is cut off, damaged or no ONNX model: {why}"));
    let model = proto::Model::decode(bytes).map_err(|error| {
        // The message names every enclosing field, and ends with the cause.
        match error.to_string().rsplit(": ").next().unwrap_or_default() {
            "buffer underflow" => broken("it ends too soon"),
            cause => broken(cause),
        }
    })?;
    let graph = model.graph.ok_or_else(|| broken("it has no graph"))?;
    match model.opsets.iter().find(|opset| proto::is_standard(&opset.domain)) {
        Some(opset) => Ok((graph, opset.version)),
        None if graph.nodes.iter().any(|node| proto::is_standard(&node.domain)) => {
            Err(broken("it does not say which opset it uses"))
        }
        None => Ok((graph, ops::LATEST_OPSET)),
    }
}

fn node(
    proto: &proto::Node,
    slots: &Slots,
    folder: &mut Folder,
) -> Result<(&'static Operator, Node)> {
    let operator = ops::find(&proto.operator).expect("unsupported operators were refused");
    let name = [&proto.name].into_iter().chain(&proto.outputs).find(|name| !name.is_empty());
    let mut node = Node {
        operator: operator.name,
        name: quoted(name.map_or("", String::as_str)),
        inputs: Vec::new(),
        outputs: Vec::new(),
        attributes: Default::default(),
    };
    let find = |names: &[String]| -> Result<Vec<_>> {
        names.iter().map(|name| (!name.is_empty()).then(|| slots.find(name)).transpose()).collect()
    };
    let mut fill = || {
        (node.inputs, node.outputs) = (find(&proto.inputs)?, find(&proto.outputs)?);
        let given = node.inputs.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
        if given > operator.inputs {
            return Err(invalid(format!("it has {given} inputs, and takes {}", operator.inputs)));
        }
        node.inputs.truncate(given);
        let mut attributes: Vec<(String, _)> = Vec::new();
        for proto in &proto.attributes {
            let value = match attributes.iter().any(|(name, _)| *name == proto.name) {
                true => Err(invalid("it is given twice".into())),
                false => attribute(proto, folder),
            };
            let value =
                value.map_err(|e| within(format!("attribute {}", quoted(&proto.name)), e))?;
            attributes.push((proto.name.clone(), value));
        }
        node.attributes = attributes.into();
        Ok(())
    };
    match fill() {
        Ok(()) => Ok((operator, node)),
        Err(error) => Err(within(node.to_string(), error)),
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

/// The bytes are not what they should be.
fn malformed(message: String) -> Error {
    Error::new(ErrorKind::File, message)
}

/// The bytes are read, and what they say makes no sense.
fn invalid(message: String) -> Error {
    Error::new(ErrorKind::InvalidGraph, message)
}

fn within(place: String, error: Error) -> Error {
    Error::new(error.kind(), format!("{place}: {error}"))
}
