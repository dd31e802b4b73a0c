//! What several fuzz targets share.

use std::path::Path;

use kfuse::{ErrorKind, Graph, Inputs, Tensor, interpret};
use kfuse_ir::bind::Sizes;
use kfuse_ir::generate::{Mix, tensor};
use kfuse_ir::graph::Body;
use tempfile::TempDir;

/// A graph with a larger tensor than this is not run.
const MOST_ELEMENTS: usize = 512;

/// Checks a graph that was read from outside. It must print and parse back equal, and a small one
/// must give outputs of the types and shapes that it declares.
pub fn check_graph(graph: &Graph) {
    let text = graph.to_string();
    assert_eq!(Graph::parse(&text).as_ref(), Ok(graph), "{text}");
    for length in [0, 1, 6] {
        if let Ok(sizes) = Sizes::new(graph, vec![length; graph.sizes().len()]) {
            run_if_small(graph, &sizes);
        }
    }
}

fn run_if_small(graph: &Graph, sizes: &Sizes) {
    // Nothing tells beforehand how large the data makes a size.
    if graph.found_sizes().len() > 0 {
        return;
    }
    let mut shapes = Body::of(graph).nodes.values().map(|node| sizes.shape(&node.shape));
    if shapes.any(|shape| shape.iter().map(|&n| n.max(1)).product::<usize>() > MOST_ELEMENTS) {
        return;
    }
    let ports = graph.inputs().iter();
    let made = ports.clone().map(|p| tensor(p.dtype(), &sizes.shape(p.shape()), Mix::Ties, 1));
    let tensors: Vec<Tensor> = made.collect();
    let mut inputs: Inputs<_> = ports.map(|port| port.name()).zip(&tensors).collect();
    for (name, &value) in graph.sizes().iter().zip(sizes.values()) {
        inputs = inputs.size(name, value as usize);
    }
    match interpret(graph, inputs) {
        Err(error) => assert_eq!(error.kind(), ErrorKind::IndexOutOfRange, "{error}\n{graph}"),
        Ok(outputs) => {
            for port in graph.outputs() {
                let (found, shape) = (&outputs[port.name()], sizes.shape(port.shape()));
                assert_eq!((found.dtype(), found.shape()), (port.dtype(), &shape[..]), "{graph}");
            }
        }
    }
}

/// Does `work` in a new folder under `TMPDIR`, which is then removed.
pub fn in_scratch(work: impl FnOnce(&Path)) {
    work(TempDir::new().expect("a temporary folder").path());
}
