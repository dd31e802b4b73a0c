//! A graph with all that a call of it needs, and what running it shows.

use std::rc::Rc;

use kfuse::files::MappedTensor;
use kfuse::{Error, ErrorKind, Graph, Inputs, Outputs, Program, Result, Tensor, TensorView};

use crate::console::printable;
use crate::difference::difference;
use crate::inputs::Call;
use crate::sizes;

/// A race between work-items may not show in every run.
const RUNS: usize = 3;

#[derive(Clone)]
pub struct Case {
    pub graph: Graph,
    pub tensors: Vec<(String, Rc<Tensor>)>,
    pub sizes: Vec<(String, usize)>,
}

/// How the kernels fail to match the interpreter.
pub struct Symptom {
    /// The positions of the outputs that differ. There are none if the kernels gave an error.
    pub differing: Vec<usize>,
    pub words: String,
}

impl Case {
    pub fn of(call: &Call<MappedTensor>) -> Result<Case> {
        let copy = |(name, tensor): (&str, &MappedTensor)| {
            Ok((name.to_owned(), Rc::new(tensor.view().to_tensor()?)))
        };
        let sizes = sizes::named(&call.graph, &call.sizes).map(|(name, n)| (name.to_owned(), n));
        Ok(Case {
            graph: call.graph.clone(),
            tensors: call.tensors().map(copy).collect::<Result<_>>()?,
            sizes: sizes.collect(),
        })
    }

    pub fn inputs(&self) -> Inputs<TensorView<'_>> {
        let tensors = self.tensors.iter().map(|(name, tensor)| (name, tensor.view())).collect();
        self.sizes.iter().fold(tensors, |all: Inputs<_>, (name, n)| all.size(name, *n))
    }

    /// Gives an input, in the place of any earlier one of that name.
    pub fn set(&mut self, name: &str, tensor: Tensor) {
        self.tensors.retain(|given| given.0 != name);
        self.tensors.push((name.to_owned(), tensor.into()));
    }

    /// How the program's results depart from those `wanted`, if they do in any of a few runs.
    pub fn symptom(&self, program: &Result<Program>, wanted: &Outputs) -> Result<Option<Symptom>> {
        let run = || program.as_ref().map_err(Clone::clone)?.run(self.inputs());
        (0..RUNS).find_map(|_| Symptom::of(run(), wanted).transpose()).transpose()
    }
}

impl Symptom {
    /// Passes on an error that says nothing about the kernels, such as a lack of memory.
    pub fn of(got: Result<Outputs>, wanted: &Outputs) -> Result<Option<Symptom>> {
        let got = match got {
            Ok(got) => got,
            Err(error) if Symptom::could_be(&error) => {
                let words = error.message().lines().next().unwrap_or_default().to_owned();
                return Ok(Some(Symptom { differing: Vec::new(), words }));
            }
            Err(error) => return Err(error),
        };
        let pairs = wanted.iter().zip(got.iter()).enumerate();
        let found = pairs.filter_map(|(position, ((name, wanted), (_, got)))| {
            let words = difference(got, wanted)?;
            Some((position, format!("{}: {wanted:?} {words}", printable(name))))
        });
        let (differing, words): (Vec<_>, Vec<_>) = found.unzip();
        Ok((!differing.is_empty()).then(|| Symptom { differing, words: words.join("\n") }))
    }

    /// Whether the kernels are at fault for this error, if the interpreter does not give one too.
    pub fn could_be(error: &Error) -> bool {
        matches!(error.kind(), ErrorKind::Internal | ErrorKind::IndexOutOfRange)
    }

    pub fn is_error(&self) -> bool {
        self.differing.is_empty()
    }
}
