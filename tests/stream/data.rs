//! Cuts a graph's inputs into batches, and compares what a stream makes of them with one whole run.

use std::ops::Range;

use kfuse::stream::split::{Partial, Stretch};
use kfuse::stream::{Part, Stream};
use kfuse::{Graph, Inputs, Outputs, Result, Tensor, TensorView, interpret};
use kfuse_ir::bind::Sizes;
use kfuse_ir::generate::{Case, Mix, tensor};

use super::common::agree;

/// A graph with its inputs, to be cut along `size`.
pub struct Data {
    pub graph: Graph,
    pub size: &'static str,
    pub sizes: Vec<(&'static str, usize)>,
    pub tensors: Vec<Tensor>,
}

impl Data {
    pub fn new(text: &str, sizes: &[(&'static str, usize)], mix: Mix) -> Data {
        let graph = Graph::parse(text).unwrap();
        let given: Vec<_> = sizes.iter().map(|&(name, n)| (name.to_owned(), n)).collect();
        let values = Sizes::solve(&graph, &given, &[], None).unwrap();
        let make = |(seed, port): (u64, &kfuse::Port)| {
            tensor(port.dtype(), &values.shape(port.shape()), mix, seed)
        };
        let tensors = (0..).zip(graph.inputs()).map(make).collect();
        Data { graph, size: "n", sizes: sizes.to_vec(), tensors }
    }

    pub fn of(case: &Case, size: &'static str) -> Data {
        Data { graph: case.graph.clone(), size, sizes: case.sizes.clone(), tensors: case.tensors() }
    }

    pub fn rows(&self) -> usize {
        self.sizes.iter().find(|size| size.0 == self.size).unwrap().1
    }

    fn named(&self) -> impl Iterator<Item = (&str, &Tensor)> {
        self.graph.inputs().iter().map(|port| port.name()).zip(&self.tensors)
    }

    fn inputs(&self) -> Inputs<TensorView<'_>> {
        self.sizes.iter().fold(self.named().collect(), |all, (name, n)| all.size(name, *n))
    }

    /// All but the batched inputs and the batched size.
    fn shared(&self, stream: &Stream) -> Inputs<TensorView<'_>> {
        let tensors = self.named().filter(|(name, _)| stream.input_axis(name).is_none()).collect();
        let sizes = self.sizes.iter().filter(|size| size.0 != self.size);
        sizes.fold(tensors, |all, (name, n)| all.size(name, *n))
    }

    fn batch(&self, stream: &Stream, rows: Range<usize>) -> Vec<(&str, Tensor)> {
        let cut = |(name, tensor): (_, &Tensor)| {
            let axis = stream.input_axis(name)?;
            let k = tensor.shape()[axis].checked_div(self.rows()).unwrap_or(0);
            let text = format!(
                "input x: {tensor:?}\noutput y = x[{}{}:{}]",
                ":, ".repeat(axis),
                k * rows.start,
                k * rows.end
            );
            Some((name, only(interpret(&Graph::parse(&text).unwrap(), [("x", tensor)]))))
        };
        self.named().filter_map(cut).collect()
    }

    /// Batches whose lengths go round `lengths`.
    fn batches(&self, stream: &Stream, lengths: &[usize]) -> Vec<Vec<(&str, Tensor)>> {
        let (mut batches, mut first) = (Vec::new(), 0);
        for length in lengths.iter().cycle() {
            let end = self.rows().min(first + length);
            batches.push(self.batch(stream, first..end));
            first = end;
            if end == self.rows() {
                break;
            }
        }
        batches
    }

    /// Stretches that start at multiples of `unit`, and whose lengths go round `lengths`.
    fn stretches(&self, lengths: &[usize], unit: usize) -> Vec<Range<usize>> {
        let mut lengths = lengths.iter().cycle().filter(|&&length| length > 0);
        let next = |last: &Range<usize>| {
            let end = last.end + lengths.next()?.next_multiple_of(unit);
            (last.end < self.rows()).then(|| last.end..end.min(self.rows()))
        };
        let all = std::iter::successors(Some(0..0), next);
        all.skip(usize::from(self.rows() > 0)).collect()
    }

    /// A split run, each of whose steps starts afresh, as on a worker of its own.
    fn run_split(
        &self,
        stream: &Stream,
        (batch_rows, lengths): (usize, &[usize]),
        sink: &mut dyn FnMut(Part) -> Result<()>,
    ) -> Result<Outputs> {
        let sizes: Vec<_> = self.sizes.iter().map(|&(name, n)| (name.to_owned(), n)).collect();
        let split = |ended: &[Partial]| {
            stream.split(self.shared(stream).size(self.size, self.rows()), ended)
        };
        fn stretch<'a>(
            rows: Range<usize>,
            batch: &'a [(&str, Tensor)],
            batch_rows: usize,
        ) -> Stretch<'a> {
            let inputs = batch.iter().map(|(name, tensor)| (*name, tensor.view())).collect();
            Stretch { rows, inputs, batch_rows }
        }
        let mut ended: Vec<Partial> = Vec::new();
        let before = |ended: &[Partial], pass| ended.partition_point(|x| x.group.pass < pass);
        for group in stream.groups() {
            let known = &ended[..before(&ended, group.pass)];
            let mut partials = Vec::new();
            for rows in self.stretches(lengths, stream.unit(group, &sizes)) {
                let earlier = if group.is_chained { partials.pop() } else { None };
                let batch = self.batch(stream, rows.clone());
                let next = Some(stretch(rows, &batch, batch_rows));
                partials.push(split(known)?.fold(group, earlier.as_slice(), next)?);
            }
            // From the back, so that most merges are of rows that do not start at the first.
            while partials.len() > 1 {
                let last = partials.split_off(partials.len().saturating_sub(3));
                partials.push(split(known)?.fold(group, &last, None)?);
            }
            ended.extend(partials);
        }
        for rows in self.stretches(lengths, 1) {
            let batch = self.batch(stream, rows.clone());
            split(&ended[..before(&ended, stream.output_pass())])?
                .map(stretch(rows, &batch, batch_rows), &mut *sink)?;
        }
        split(&ended)?.finish()
    }

    /// Compares with one run: whole arrays in batches of `rows`, and a split run and batches of the
    /// given `lengths`.
    pub fn check(&self, stream: &Stream, rows: usize, lengths: &[usize]) -> Result<(), String> {
        let expected = interpret(&self.graph, self.inputs());
        let got = self.gather(stream, &expected, |sink| stream.run(self.inputs(), rows, sink));
        agree(&got, &expected).map_err(|why| format!("{rows} rows of {}: {why}", self.size))?;
        let cuts = (rows, lengths);
        let got = self.gather(stream, &expected, |sink| self.run_split(stream, cuts, sink));
        agree(&got, &expected).map_err(|why| format!("split {cuts:?} of {}: {why}", self.size))?;
        // With no rows, or none in any input, a batch does not show the other sizes or its own.
        if self.batch(stream, 0..self.rows()).iter().all(|(_, tensor)| tensor.is_empty()) {
            return Ok(());
        }
        let batches = self.batches(stream, lengths);
        let again = || Ok(batches.iter().cloned().map(Ok));
        let shared = self.shared(stream);
        let got = self.gather(stream, &expected, |sink| stream.run_passes(shared, again, sink));
        agree(&got, &expected).map_err(|why| format!("{lengths:?} of {}: {why}", self.size))
    }

    /// Every output of a run, with the parts of the batched ones joined.
    fn gather(
        &self,
        stream: &Stream,
        expected: &Result<Outputs>,
        run: impl FnOnce(&mut dyn FnMut(Part) -> Result<()>) -> Result<Outputs>,
    ) -> Result<Outputs> {
        let mut parts: Vec<Part> = Vec::new();
        let whole = run(&mut |part| {
            let before = parts.last().filter(|last| last.pass == part.pass);
            assert_eq!(part.rows.start, before.map_or(0, |last| last.rows.end));
            parts.push(part);
            Ok(())
        })?;
        let outputs = self.graph.outputs().iter().map(|port| {
            let name = port.name();
            let pieces: Vec<_> = parts.iter().filter_map(|part| part.outputs.get(name)).collect();
            let tensor = match (stream.output_axis(name), expected) {
                (None, _) => whole[name].clone(),
                (Some(_), Ok(expected)) if self.rows() == 0 => expected[name].clone(),
                (Some(axis), _) => concat(&pieces, axis),
            };
            (name.to_owned(), tensor)
        });
        Ok(outputs.collect())
    }
}

fn only(outputs: Result<Outputs>) -> Tensor {
    outputs.unwrap().into_iter().next().unwrap().1
}

fn concat(pieces: &[&Tensor], axis: usize) -> Tensor {
    let g = kfuse::Builder::new();
    let names: Vec<_> = (0..pieces.len()).map(|i| format!("x{i}")).collect();
    let inputs = names.iter().zip(pieces).map(|(name, t)| g.input(name, t.dtype(), t.shape()));
    g.output("y", g.concat(&inputs.collect::<Vec<_>>(), axis as i64));
    let inputs: Inputs<TensorView> = names.iter().zip(pieces.iter().copied()).collect();
    only(interpret(&g.finish().unwrap(), inputs))
}
