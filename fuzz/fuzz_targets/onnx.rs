//! Any bytes are refused with an error, or are a model whose graphs are sound.
#![no_main]

use kfuse::onnx::Model;
use kfuse::{DType, ErrorKind, Graph, Inputs, Result, Tensor};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(model) = Model::from_bytes(bytes) else { return };
    let graph = check(model.graph());
    // A call's own sizes and data take other ways through the importer.
    let length = bytes.len() % 4;
    let deciders = model.inputs().iter().filter(|input| input.decides_shapes());
    let numbers = Tensor::new(&[length], &[1i64, -1, 2][..length]).unwrap();
    let deciders = deciders.filter(|input| input.dtype() == DType::I64);
    let mut inputs: Inputs<_> = deciders.map(|input| (input.name(), &numbers)).collect();
    for name in graph.iter().flat_map(Graph::sizes) {
        inputs = inputs.size(name, length);
    }
    if graph.is_none_or(|graph| !graph.sizes().is_empty()) {
        check(model.graph_for(inputs));
    }
});

fn check(imported: Result<Graph>) -> Option<Graph> {
    match &imported {
        Ok(graph) => kfuse_fuzz::check_graph(graph),
        Err(error) => assert_ne!(error.kind(), ErrorKind::Internal, "{error}"),
    }
    imported.ok()
}
