//! The public face of the importer.

use std::fmt;
use std::path::Path;

use kfuse_ir::float_mode::in_default_mode;
use kfuse_ir::{Error, ErrorKind, Graph, Inputs, Result, TensorView};
use rustc_hash::FxHashSet;

use crate::node::quoted;
use crate::program::{Input, Program};
use crate::{read, sizes};

/// The graph of the model in an `.onnx` file: [`Model::open`], then [`Model::graph`].
pub fn load(path: impl AsRef<Path>) -> Result<Graph> {
    let path = path.as_ref();
    Model::open(path)?.graph().map_err(|error| in_file(path, error))
}

/// An ONNX model in memory. The graphs that are made from it share its weights.
pub struct Model(Program);

impl Model {
    /// Reads a model, and its external data from the same folder.
    ///
    /// One error of the kind [`Unsupported`](kfuse_ir::ErrorKind::Unsupported) lists all the
    /// operators and types in it that kfuse lacks.
    pub fn open(path: impl AsRef<Path>) -> Result<Model> {
        let path = path.as_ref();
        let program = read::program(read::file(path)?, Some(path));
        program.map(Model).map_err(|error| in_file(path, error))
    }

    /// Reads a model that has no external data.
    pub fn from_bytes(bytes: &[u8]) -> Result<Model> {
        read::program(bytes.to_vec().into(), None).map(Model)
    }

    /// The inputs, without those that have an initializer.
    pub fn inputs(&self) -> &[Input] {
        &self.0.inputs
    }

    /// The inputs that have an initializer. That is a constant of the graph, unless the input is
    /// given to [`Model::graph_for`] or named in [`Model::overriding`].
    pub fn optional_inputs(&self) -> &[Input] {
        &self.0.optional
    }

    /// The model with these [optional inputs](Model::optional_inputs) as ordinary ones, after the
    /// others. The two share their weights.
    pub fn overriding(&self, names: &[&str]) -> Result<Model> {
        let optional: FxHashSet<&str> = self.0.optional.iter().map(Input::name).collect();
        if let Some(name) = names.iter().find(|name| !optional.contains(*name)) {
            let message = format!("the model has no input {} with an initializer", quoted(name));
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        Ok(Model(self.0.overriding(|name| names.contains(&name)).into_owned()))
    }

    /// One graph for all calls, in which the model's named dimensions are sizes.
    ///
    /// It fails with [`InvalidInput`](kfuse_ir::ErrorKind::InvalidInput) if the graph depends on a
    /// call's data. So does a call that only ONNX's looser rules allow, such as one that broadcasts a
    /// named dimension of 1. [`Model::graph_for`] serves both.
    pub fn graph(&self) -> Result<Graph> {
        self.graph_for(Inputs::new())
    }

    /// A graph for a call with these tensors and sizes, which may be only some of them.
    ///
    /// Its sizes stay named if that suits the call, and are otherwise fixed at the call's. Give the
    /// call only the inputs and sizes that the graph lists: an input that
    /// [decides shapes](Input::decides_shapes) is not among them. A tensor for an
    /// [optional input](Model::optional_inputs) overrides its initializer. Tensors that the model
    /// does not take are ignored.
    pub fn graph_for<'a>(&self, inputs: impl Into<Inputs<TensorView<'a>>>) -> Result<Graph> {
        let (tensors, sizes) = inputs.into().into_parts();
        let given: FxHashSet<&str> = tensors.iter().map(|(name, _)| name.as_str()).collect();
        let program = self.0.overriding(|name| given.contains(name));
        in_default_mode(|| sizes::graph_for(&program, &tensors, &sizes))
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Model").field("inputs", &self.inputs()).finish_non_exhaustive()
    }
}

fn in_file(path: &Path, error: Error) -> Error {
    Error::new(error.kind(), format!("{}: {error}", path.display()))
}
