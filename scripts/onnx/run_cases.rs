//! Runs the cases that `node_tests.py` writes, all in one process. That script judges the results.
//!
//! Each `NAME.onnx` in the folder has its inputs in `NAME.in.npz`. Its outputs go to `NAME.out.npz`,
//! or else the kind and the message of its error go to `NAME.error`.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs, panic};

use kfuse::files::{read_npz, write_npz};
use kfuse::onnx::Model;
use kfuse::{ErrorKind, Graph, Inputs, Outputs, Tensor, TensorView};
use kfuse_ir::scalar::Scalar;

fn main() -> Result<(), Box<dyn Error>> {
    let folder = env::args_os().nth(1).ok_or("usage: run_onnx_cases FOLDER [--device]")?;
    let on_device = env::args().any(|argument| argument == "--device");
    let files = fs::read_dir(folder)?.map(|entry| Ok(entry?.path()));
    let mut models: Vec<PathBuf> = files.collect::<std::io::Result<_>>()?;
    models.retain(|path| path.extension().is_some_and(|extension| extension == "onnx"));
    models.sort();
    for model in models {
        // A case that panics leaves no file.
        if let Ok(Err(error)) = panic::catch_unwind(|| run(&model, on_device)) {
            let message = error.message().replace(&format!("{}: ", model.display()), "");
            fs::write(model.with_extension("error"), format!("{:?}: {message}", error.kind()))?;
        }
    }
    Ok(())
}

fn run(path: &Path, on_device: bool) -> kfuse::Result<()> {
    let model = Model::open(path)?;
    let tensors = read_npz(path.with_extension("in.npz"))?;
    let inputs = |wanted: &dyn Fn(&str) -> bool| -> Inputs<TensorView> {
        tensors
            .iter()
            .filter(|(name, _)| wanted(name))
            .map(|(name, tensor)| (name, tensor))
            .collect()
    };
    let graph = model.graph_for(inputs(&|_| true))?;
    if Graph::parse(&graph.to_string()).as_ref() != Ok(&graph) {
        return Err(bug(format!("this graph does not parse back equal:\n{graph}")));
    }
    let inputs = inputs(&|name| graph.inputs().iter().any(|port| port.name() == name));
    let outputs = kfuse::interpret(&graph, inputs.clone())?;
    if on_device && !identical(&kfuse::compile(&graph)?.run(inputs)?, &outputs) {
        return Err(bug(format!("the device and the interpreter differ on:\n{graph}")));
    }
    write_npz(path.with_extension("out.npz"), outputs.iter())
}

fn identical(a: &Outputs, b: &Outputs) -> bool {
    let element = |tensor: &Tensor, i| Scalar::read(tensor.dtype(), tensor.as_bytes(), i);
    a.iter().zip(b.iter()).all(|((_, a), (_, b))| {
        a.shape() == b.shape() && (0..a.len()).all(|i| element(a, i).same(element(b, i)))
    })
}

fn bug(message: String) -> kfuse::Error {
    kfuse::Error::new(ErrorKind::Internal, message)
}
