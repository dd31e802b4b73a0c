//! Runs a graph in batches along a named size, for data that fits neither the device nor memory.
//! The results have the same bits as one whole run, however the rows are cut into batches.
//!
//! ```
//! use kfuse::{Device, Graph, Options, Tensor, stream::Stream};
//! let graph = Graph::parse("input x: f32[n, 2]\noutput y = x * x\noutput m = mean(x, axis=0)")?;
//! let stream = Stream::new(&graph, "n", &Device::open_default()?, &Options::new())?;
//! let batches = (0..3).map(|i| Ok(vec![("x", Tensor::new(&[1, 2], &[i as f32, 1.0])?)]));
//! let mut y = Vec::new();
//! let totals = stream.run_batches(kfuse::Inputs::new(), batches, |part| {
//!     Ok(y.extend_from_slice(part.outputs["y"].as_slice::<f32>()?))
//! })?;
//! assert_eq!(y, [0.0, 1.0, 1.0, 1.0, 4.0, 1.0]);
//! assert_eq!(totals["m"].as_slice::<f32>()?, [1.0, 1.0]);
//! # Ok::<(), kfuse::Error>(())
//! ```

mod checksums;
mod conveyor;
mod engine;
mod fold;
mod job;
mod overlap;
mod pages;
mod pairs;
mod roles;
mod rows;
mod signature;
#[doc(hidden)]
pub mod split;
mod stage;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use kfuse_ir::bind::bind;
use kfuse_ir::graph::Body;
use kfuse_ir::{Graph, Inputs, Outputs, Result, Tensor, TensorView};

use crate::{Device, Interrupt, Options};
use checksums::{Checksums, changed};
use engine::Engine;
use job::{Ended, Job, Pass};
use overlap::overlap;
use roles::Roles;
use rows::Rows;
use signature::{Signature, invalid, select};

/// A graph that is ready to run in batches along one of its named sizes. Threads may share it.
///
/// A *row* is one step along that size. An input or output with an axis that is a multiple of the
/// size is *batched*. Each way to run gives the batched outputs to a `sink`, in the order of the
/// rows, and returns the others. While a second thread computes one batch, the calling thread
/// delivers the last and fetches the next. An error from the batches or the sink ends the run.
/// On a GPU, copies overlap the kernels too, and a batch's parts come two batches later.
///
/// Data that changes between two passes is an error at the end of the later one, by when the sink
/// may have had parts.
pub struct Stream {
    roles: Arc<Roles>,
    engine: Engine,
}

/// Some rows that a [`Stream`] has computed.
///
/// These are the rows of one batch, unless floats are summed or multiplied over the batched axis:
/// then rows are joined or split to suit the order of the sum.
#[derive(Debug)]
#[non_exhaustive]
pub struct Part {
    /// The pass over the data, from 0.
    pub pass: usize,
    /// The rows, counted from the start of the data.
    pub rows: Range<usize>,
    /// These rows of every batched output. It is empty in all passes but one.
    pub outputs: Outputs,
}

/// The same rows of each batched input.
pub trait Batch: Send {
    /// Each input's name and rows. It may be called from another thread, and more than once.
    fn tensors(&self) -> Result<Vec<(&str, TensorView<'_>)>>;
}

impl<S: AsRef<str> + Send> Batch for Vec<(S, Tensor)> {
    fn tensors(&self) -> Result<Vec<(&str, TensorView<'_>)>> {
        Ok(self.iter().map(|(name, tensor)| (name.as_ref(), tensor.view())).collect())
    }
}

impl<S: AsRef<str> + Send> Batch for Vec<(S, TensorView<'_>)> {
    fn tensors(&self) -> Result<Vec<(&str, TensorView<'_>)>> {
        Ok(self.iter().map(|(name, view)| (name.as_ref(), view.clone())).collect())
    }
}

impl Stream {
    /// Prepares a graph for batches along `size` on a device. If one row needs another, other than
    /// through a reduction or a scatter, an [`Unsupported`](crate::ErrorKind::Unsupported) names the operation.
    pub fn new(graph: &Graph, size: &str, device: &Device, options: &Options) -> Result<Stream> {
        let (device, options) = (device.clone(), options.clone().into());
        let (programs, interrupt) = Default::default();
        let engine = Engine::Device { device, options, programs, interrupt };
        Ok(Stream { roles: Roles::new(graph, size)?.into(), engine })
    }

    /// As [`Stream::new`], but the interpreter computes each batch.
    pub fn interpreted(graph: &Graph, size: &str) -> Result<Stream> {
        Ok(Stream { roles: Roles::new(graph, size)?.into(), engine: Engine::Interpreter })
    }

    /// The same stream, with the same kernels, whose runs on a device `interrupt` stops.
    pub fn with_interrupt(&self, interrupt: &Interrupt) -> Stream {
        let mut engine = self.engine.clone();
        if let Engine::Device { interrupt: own, .. } = &mut engine {
            own.clone_from(interrupt);
        }
        Stream { roles: self.roles.clone(), engine }
    }

    /// The batched axis of the input with this name, if it has one.
    pub fn input_axis(&self, name: &str) -> Option<usize> {
        let position = self.roles.graph.inputs().iter().position(|port| port.name() == name)?;
        self.roles.input_axis(position)
    }

    /// The batched axis of the output with this name, if it has one.
    pub fn output_axis(&self, name: &str) -> Option<usize> {
        let graph = &self.roles.graph;
        let position = graph.outputs().iter().position(|port| port.name() == name)?;
        self.roles.of(Body::of(graph).results[position]).axis()
    }

    /// How many times a run goes through the data. It is more than once where rows need a
    /// reduction over all rows, as in `var` or `x - mean(x, axis=0)`.
    pub fn passes(&self) -> usize {
        self.roles.passes
    }

    /// Runs on whole inputs, such as memory-mapped files, `rows` rows at a time. Where floats are
    /// summed over the rows, `rows` may be halved at most, or raised to at most 1024.
    pub fn run<'a>(
        &self,
        inputs: impl Into<Inputs<TensorView<'a>>>,
        rows: usize,
        mut sink: impl FnMut(Part) -> Result<()>,
    ) -> Result<Outputs> {
        let roles = &self.roles;
        if rows == 0 {
            return Err(invalid("a batch needs at least one row".into()));
        }
        let (tensors, sizes) = bind(&roles.graph, inputs.into())?;
        let tensors: Vec<_> = tensors.into_iter().map(Some).collect();
        let total = sizes.eval(&roles.size.as_str().into()) as usize;
        let named = roles.graph.sizes().iter().zip(sizes.values());
        let others = named.filter(|(name, _)| **name != roles.size);
        let sizes: Vec<_> = others.map(|(name, &value)| (name.clone(), value as usize)).collect();
        let mut job = self.job(&tensors, &sizes, Some(total))?;
        let (whole, mut checksums) = (select(roles, total, &tensors), Checksums::new(roles));
        for number in 0..roles.passes {
            let pass = job.begin(number)?;
            let all = whole.only(&pass.reads());
            let batches = pass.batches(total, rows).map(|rows| all.cut(rows).inspect(Rows::load));
            let feed = |pass: &mut Pass, batch: &Rows| checksums.around(batch, || pass.feed(batch));
            let ended = complete(pass, batches, feed, &mut sink)?;
            checksums.end_pass(number)?;
            job.keep(ended)?;
        }
        job.finish()
    }

    /// Runs on batches that come once, each with any number of rows. `shared` has the inputs that
    /// are not batched, and the sizes that no shape gives. That includes the batched size, as the
    /// number of all the rows, if a row's result uses it as a value.
    ///
    /// Fails at once if the graph needs several [passes](Stream::passes).
    pub fn run_batches<'a, B: Batch>(
        &self,
        shared: impl Into<Inputs<TensorView<'a>>>,
        batches: impl IntoIterator<Item = Result<B>>,
        sink: impl FnMut(Part) -> Result<()>,
    ) -> Result<Outputs> {
        let signature = Signature::new(&self.roles, shared.into())?;
        self.roles.check_single_pass(signature.total.is_some())?;
        let mut batches = Some(batches);
        self.run_signed(signature, || Ok(batches.take().into_iter().flatten()), sink)
    }

    /// As [`Stream::run_batches`], for any graph: `batches` is called for each pass, and must give
    /// the same rows in the same order each time. If the first pass needs the number of all the
    /// rows and `shared` lacks it, one more call counts them.
    pub fn run_passes<'a, B: Batch, I: IntoIterator<Item = Result<B>>>(
        &self,
        shared: impl Into<Inputs<TensorView<'a>>>,
        mut batches: impl FnMut() -> Result<I>,
        sink: impl FnMut(Part) -> Result<()>,
    ) -> Result<Outputs> {
        let mut signature = Signature::new(&self.roles, shared.into())?;
        if self.roles.needs_total && signature.total.is_none() {
            let count = |batch: Result<B>| Ok(signature.rows(batch?.tensors()?)?.count);
            signature.total = Some(batches()?.into_iter().map(count).sum::<Result<_>>()?);
        }
        self.run_signed(signature, batches, sink)
    }

    fn run_signed<B: Batch, I: IntoIterator<Item = Result<B>>>(
        &self,
        mut signature: Signature,
        mut batches: impl FnMut() -> Result<I>,
        mut sink: impl FnMut(Part) -> Result<()>,
    ) -> Result<Outputs> {
        let mut rest = batches()?.into_iter().fuse();
        let mut first = rest.next().transpose()?;
        signature.solve_sizes(first.as_ref().map(Batch::tensors).transpose()?)?;
        let sizes = signature.sizes.clone();
        let mut job = self.job(&signature.shared, &sizes, signature.total)?;
        let mut checksums = Checksums::new(&self.roles);
        for number in 0..self.roles.passes {
            if number > 0 {
                rest = batches()?.into_iter().fuse();
            }
            let pass = job.begin(number)?;
            let reads = pass.reads();
            let feed = |pass: &mut Pass, batch: &B| {
                let rows = signature.rows(batch.tensors()?)?;
                checksums.around(&rows, || pass.feed(&rows.only(&reads)))
            };
            let all = first.take().map(Ok).into_iter().chain(&mut rest);
            let ended = complete(pass, all, feed, &mut sink)?;
            if let Some(total) = signature.total.filter(|&total| number > 0 && total != ended.rows)
            {
                let how = format!("{} = {}, not {total}", self.roles.size, ended.rows);
                return Err(changed(&self.roles, number, &how));
            }
            signature.set_total(ended.rows)?;
            checksums.end_pass(number)?;
            job.keep(ended)?;
        }
        job.finish()
    }

    fn job<'a>(
        &'a self,
        tensors: &[Option<TensorView<'a>>],
        sizes: &[(String, usize)],
        total: Option<usize>,
    ) -> Result<Job<'a>> {
        let shared = (0..tensors.len()).filter(|&at| self.roles.input_axis(at).is_none());
        let shared = shared.filter_map(|at| Some((at, tensors[at].clone()?)));
        Job::new(&self.engine, &self.roles, sizes, shared, total)
    }
}

/// Takes a pass through all of its batches.
fn complete<T: Send>(
    mut pass: Pass,
    batches: impl Iterator<Item = Result<T>>,
    mut feed: impl FnMut(&mut Pass, &T) -> Result<Vec<Part>> + Send,
    sink: &mut impl FnMut(Part) -> Result<()>,
) -> Result<Ended> {
    let deliver = |parts: Vec<Part>| parts.into_iter().try_for_each(&mut *sink);
    overlap(batches, |batch| feed(&mut pass, batch), deliver)?;
    let (last, ended) = pass.end()?;
    last.into_iter().try_for_each(sink)?;
    Ok(ended)
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stream").field("size", &self.roles.size).finish_non_exhaustive()
    }
}
