//! Turns the bytes of a model into a program. Trusts nothing in them: no length is allocated before
//! the data for it is seen.

mod count;
mod external;
mod merge;
mod nodes;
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
use self::nodes::Reader;
use self::wiring::Slots;
use crate::program::{Program, sizes_of};
use crate::{ops, proto, types};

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
    let mut slots = Slots::default();

    let defaults: FxHashMap<&str, i32> =
        graph.initializers.iter().map(|tensor| (&*tensor.name, tensor.dtype)).collect();
    let has_default = |name: &str| defaults.contains_key(name);
    // The inputs that every call gives have the first pick of names for their sizes.
    let mut ports: Vec<_> = graph.inputs.iter().collect();
    ports.sort_by_key(|port| has_default(&port.name));
    let mut inputs = ports::inputs(&ports, &graph.outputs, &defaults)?;
    inputs.iter().try_for_each(|input| slots.define(&input.name).map(drop))?;
    let mut unfilled: FxHashMap<&str, _> = ports.iter().map(|port| &*port.name).zip(0..).collect();
    let mut reader =
        Reader { folder: Folder::of(path), slots, nodes: Vec::new(), weights: Vec::new() };
    for tensor in &graph.initializers {
        reader.weight(tensor, unfilled.remove(&*tensor.name))?;
    }
    reader.nodes(&graph.nodes, None)?;
    let Reader { slots, mut nodes, mut weights, .. } = reader;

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
    for (input, deciding) in inputs.iter_mut().zip(wiring::deciding(nodes.iter(), names.len())) {
        input.decides_shapes = deciding;
    }
    let optional = inputs.extract_if(.., |input| has_default(&input.name)).collect();
    wiring::check_conditions(&nodes, &inputs, names.len())?;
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
