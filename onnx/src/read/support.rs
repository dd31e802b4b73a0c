//! Finds all that a model uses and kfuse lacks, so that one message can list it.

use std::collections::BTreeSet;

use kfuse_ir::{Error, ErrorKind, Result};

use crate::ops::{self, LATEST_OPSET};
use crate::{proto, types};

#[derive(Default)]
struct Lacking {
    operators: BTreeSet<String>,
    types: BTreeSet<String>,
}

pub(super) fn check(graph: &proto::Graph, opset: i64) -> Result<()> {
    let mut lacking = Lacking::default();
    let mut graphs = vec![graph];
    while let Some(graph) = graphs.pop() {
        graph.inputs.iter().chain(&graph.outputs).for_each(|port| lacking.port(port));
        graph.initializers.iter().for_each(|tensor| lacking.dtype(tensor.dtype.into()));
        if !graph.sparse_initializers.is_empty() {
            lacking.types.insert("sparse tensor".into());
        }
        for node in &graph.nodes {
            lacking.node(node, opset);
            graphs
                .extend(node.attributes.iter().filter_map(|attribute| attribute.graph.as_deref()));
        }
    }
    let mut parts = Vec::new();
    if opset > LATEST_OPSET {
        parts.push(format!("opset: {opset} (export the model for {LATEST_OPSET} or lower)"));
    }
    for (what, names) in [("operator", lacking.operators), ("type", lacking.types)] {
        let names: Vec<String> = names.iter().map(|name| name.escape_debug().to_string()).collect();
        match names.len() {
            0 => {}
            1 => parts.push(format!("{what}: {}", names[0])),
            _ => parts.push(format!("{what}s: {}", names.join(", "))),
        }
    }
    match parts.is_empty() {
        true => Ok(()),
        false => {
            let message = format!("unsupported {}", parts.join("; unsupported "));
            Err(Error::new(ErrorKind::Unsupported, message))
        }
    }
}

impl Lacking {
    /// A missing type is a fault, and is reported where it matters.
    fn dtype(&mut self, number: i64) {
        self.types.extend(types::dtype(number).err().filter(|_| number != 0));
    }

    fn port(&mut self, port: &proto::Port) {
        let Some(kind) = &port.kind else { return };
        kind.tensor.iter().for_each(|tensor| self.dtype(tensor.dtype.into()));
        let others = [
            (&kind.sequence, "sequence"),
            (&kind.map, "map"),
            (&kind.sparse, "sparse tensor"),
            (&kind.optional, "optional"),
        ];
        self.types
            .extend(others.iter().filter(|(is, _)| is.is_some()).map(|(_, name)| (*name).into()));
    }

    fn node(&mut self, node: &proto::Node, opset: i64) {
        let name = &node.operator;
        if !proto::is_standard(&node.domain) {
            self.operators.insert(format!("{}.{name}", node.domain));
            return;
        }
        let Some(operator) = ops::find(name) else {
            self.operators.insert(name.clone());
            return;
        };
        if opset < operator.since {
            self.operators.insert(format!("{name} before opset {}", operator.since));
            return;
        }
        for attribute in &node.attributes {
            if !operator.attributes.contains(&attribute.name.as_str()) {
                self.operators.insert(format!("{name} with {}", attribute.name));
            } else if let Some(tensor) = &attribute.tensor {
                self.dtype(tensor.dtype.into());
            } else if matches!(attribute.name.as_str(), "to" | "dtype") {
                self.dtype(attribute.int);
            }
        }
    }
}
