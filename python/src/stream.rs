//! Runs in batches, whole or as the steps of a split run. The GIL is taken only to fetch a batch
//! and to deliver its results.

use std::sync::OnceLock;

use kfuse::TensorView;
use kfuse::stream::split::Group;
use kfuse::stream::{self, Part};
use kfuse_ir::bind::Sizes;
use kfuse_ir::graph::Body;
use kfuse_ir::op::Op;
use pyo3::prelude::*;
use pyo3::types::PyIterator;

use crate::array::{Array, Results, results, views};
use crate::device::{open_to_run, options};
use crate::error::{invalid, raise, released};
use crate::graph::Graph;
use crate::split::{Block, Known, Plain, Shared, partials, plain, split, stretch};
use crate::ticket::Ticket;

#[pyclass(frozen, module = "kfuse._core")]
pub struct Stream {
    stream: stream::Stream,
    graph: kfuse::Graph,
    /// Whether a run may meet an index out of range.
    #[pyo3(get)]
    indexes: bool,
}

struct Batch(Vec<(String, Array)>);

impl stream::Batch for Batch {
    fn tensors(&self) -> kfuse::Result<Vec<(&str, TensorView<'_>)>> {
        self.0.iter().map(|(name, array)| Ok((name.as_str(), array.view()?))).collect()
    }
}

/// Calls back into Python from a run, and carries an exception, such as Ctrl-C's, out of it.
struct Callbacks {
    sink: Py<PyAny>,
    raised: OnceLock<PyErr>,
}

impl Callbacks {
    fn around<T: Send>(
        py: Python<'_>,
        sink: Py<PyAny>,
        run: impl FnOnce(&Callbacks) -> kfuse::Result<T> + Send,
    ) -> PyResult<T> {
        let callbacks = Callbacks { sink, raised: OnceLock::new() };
        let outcome = py.detach(|| run(&callbacks));
        outcome.map_err(|error| callbacks.raised.into_inner().unwrap_or_else(|| raise(error)))
    }

    fn call<T>(&self, work: impl FnOnce(Python<'_>) -> PyResult<T>) -> kfuse::Result<T> {
        Python::attach(work).map_err(|error| {
            _ = self.raised.set(error);
            invalid("Python raised an exception")
        })
    }

    fn deliver(&self, part: Part) -> kfuse::Result<()> {
        self.call(|py| {
            self.sink.call1(py, (part.rows.start, part.rows.end, results(py, part.outputs)?))?;
            Ok(())
        })
    }

    /// One pass over the batches that `start` returns.
    fn batches<'a>(
        &'a self,
        start: &Py<PyAny>,
    ) -> kfuse::Result<impl Iterator<Item = kfuse::Result<Batch>> + use<'a>> {
        let all: Py<PyIterator> =
            self.call(|py| Ok(start.bind(py).call0()?.try_iter()?.unbind()))?;
        Ok(std::iter::from_fn(move || {
            let next =
                |py: Python<'_>| all.bind(py).clone().next().map(|x| x?.extract()).transpose();
            self.call(next).map(|batch| batch.map(Batch)).transpose()
        }))
    }
}

#[pymethods]
impl Stream {
    #[new]
    fn new(
        py: Python<'_>,
        graph: &Graph,
        size: &str,
        device: Option<&str>,
        target: Option<&str>,
        interpret: bool,
    ) -> PyResult<Stream> {
        let device = (!interpret).then(|| open_to_run(py, device, &graph.0)).transpose()?;
        let indexes = Body::of(&graph.0)
            .nodes
            .values()
            .any(|x| matches!(x.op, Op::Gather(..) | Op::Scatter(..)));
        released(py, || match &device {
            None => stream::Stream::interpreted(&graph.0, size),
            Some(device) => stream::Stream::new(&graph.0, size, device, &options(target)),
        })
        .map(|stream| Stream { stream, graph: graph.0.clone(), indexes })
    }

    fn input_axis(&self, name: &str) -> Option<usize> {
        self.stream.input_axis(name)
    }

    fn output_axis(&self, name: &str) -> Option<usize> {
        self.stream.output_axis(name)
    }

    #[getter]
    fn passes(&self) -> usize {
        self.stream.passes()
    }

    /// Runs on whole arrays. `sink` gets each batch's first row, its end, and its results.
    fn run(
        &self,
        py: Python<'_>,
        inputs: Vec<(String, Array)>,
        sizes: Vec<(String, usize)>,
        rows: usize,
        sink: Py<PyAny>,
        ticket: &Ticket,
    ) -> PyResult<Results> {
        let stream = self.stream.with_interrupt(&ticket.1);
        let outputs = Callbacks::around(py, sink, |python| {
            stream.run(views(&inputs, &sizes)?, rows, |part| python.deliver(part))
        });
        results(py, outputs?)
    }

    /// Runs on the batches that `start` returns. With `once`, it can be called only once.
    fn run_batches(
        &self,
        py: Python<'_>,
        shared: Shared,
        start: Py<PyAny>,
        once: bool,
        sink: Py<PyAny>,
        ticket: &Ticket,
    ) -> PyResult<Results> {
        let stream = self.stream.with_interrupt(&ticket.1);
        let outputs = Callbacks::around(py, sink, |python| {
            let (shared, sink) = (views(&shared.0, &shared.1)?, |part| python.deliver(part));
            match once {
                true => stream.run_batches(shared, python.batches(&start)?, sink),
                false => stream.run_passes(shared, || python.batches(&start), sink),
            }
        });
        results(py, outputs?)
    }

    #[getter]
    fn output_pass(&self) -> usize {
        self.stream.output_pass()
    }

    /// The shape of each output, with `None` for a length that the data gives.
    fn output_shapes(&self, sizes: Vec<(String, usize)>) -> PyResult<Vec<Vec<Option<i64>>>> {
        let sizes = Sizes::solve(&self.graph, &sizes, &[], None).map_err(raise)?;
        let shape = |port: &kfuse::Port| port.shape().iter().map(|x| sizes.try_eval(x)).collect();
        Ok(self.graph.outputs().iter().map(shape).collect())
    }

    /// Each group of a split run, as its pass and whether it is chained, with its unit.
    fn groups(&self, sizes: Vec<(String, usize)>) -> Vec<((usize, bool), usize)> {
        let facts = |x: Group| ((x.pass, x.is_chained), self.stream.unit(x, &sizes));
        self.stream.groups().into_iter().map(facts).collect()
    }

    /// A group's partial result for the rows of the `earlier` ones, and then those of the block.
    fn fold(
        &self,
        py: Python<'_>,
        known: Known,
        group: (usize, bool),
        earlier: Vec<Plain<Array>>,
        block: Option<Block>,
        ticket: &Ticket,
    ) -> PyResult<Plain<Py<PyAny>>> {
        let stream = self.stream.with_interrupt(&ticket.1);
        let partial = released(py, || {
            let next = block.as_ref().map(stretch).transpose()?;
            let group = Group { pass: group.0, is_chained: group.1 };
            split(&stream, &known)?.fold(group, &partials(&earlier)?, next)
        });
        plain(py, partial?)
    }

    /// Gives `sink` the block's rows of the batched outputs.
    fn map(
        &self,
        py: Python<'_>,
        known: Known,
        block: Block,
        sink: Py<PyAny>,
        ticket: &Ticket,
    ) -> PyResult<()> {
        let stream = self.stream.with_interrupt(&ticket.1);
        Callbacks::around(py, sink, |python| {
            split(&stream, &known)?.map(stretch(&block)?, |part| python.deliver(part))
        })
    }

    /// The outputs of a split run that are not batched.
    fn finish(&self, py: Python<'_>, known: Known, ticket: &Ticket) -> PyResult<Results> {
        let stream = self.stream.with_interrupt(&ticket.1);
        let finish = || split(&stream, &known)?.finish();
        results(py, released(py, finish)?)
    }
}
