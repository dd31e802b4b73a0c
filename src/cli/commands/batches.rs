//! `run --batch`: streams the inputs through a graph, and saves or summarises results as they come.

use kfuse::files::{MappedTensor, Writer};
use kfuse::stream::{Part, Stream};
use kfuse::{Graph, Result, Tensor};

use crate::console::{bytes, notice, print};
use crate::inputs::Call;
use crate::progress;
use crate::summary::Summary;
use crate::values::OutputFile;

/// A batched input that is in memory is worth a notice from this size.
const NOTABLE_BYTES: usize = 64 << 20;

/// Runs `stream`, which is the call's graph along `size`, `rows` rows at a time.
pub fn run(
    stream: &Stream,
    call: &Call<MappedTensor>,
    (size, rows): &(String, usize),
    output: Option<&OutputFile>,
) -> Result<()> {
    let total = call.sizes.eval(&size.as_str().into()) as usize;
    let batched = call.tensors().filter_map(|(name, t)| Some((name, t, stream.input_axis(name)?)));
    let batched: Vec<_> = batched.collect();
    batched.iter().for_each(|(name, tensor, _)| warn_if_in_memory(name, tensor));
    let shapes = call.graph.outputs().iter().map(|port| {
        port.shape().iter().map(|dim| Some(call.sizes.try_eval(dim)? as usize)).collect()
    });
    // Where the data gives a length, no output is batched, and so all come at the end.
    let begin = |shapes| Results::begin(&call.graph, shapes, output);
    let mut results = shapes.collect::<Option<_>>().map(begin).transpose()?;
    let bar = progress::bar(total as u64 * stream.passes() as u64, "rows");
    let unbatched = stream.run(call.inputs(), *rows, |Part { pass, rows, outputs, .. }| {
        for (name, piece) in outputs.iter() {
            let results = results.as_mut().expect("the shapes of batched outputs are known");
            results.append(name, stream.output_axis(name).unwrap_or(0), piece)?;
        }
        for (_, tensor, axis) in &batched {
            let per_row = tensor.shape()[*axis] / total;
            tensor.release(*axis, rows.start * per_row..rows.end * per_row);
        }
        if stream.passes() > 1 {
            bar.set_message(format!("pass {} of {} ", pass + 1, stream.passes()));
        }
        bar.inc(rows.len() as u64);
        Ok(())
    })?;
    drop(bar);
    let shapes = || unbatched.iter().map(|(_, tensor)| tensor.shape().to_vec()).collect();
    let mut results = results.map_or_else(|| begin(shapes()), Ok)?;
    unbatched.iter().try_for_each(|(name, tensor)| results.append(name, 0, tensor))?;
    results.finish()
}

fn warn_if_in_memory(name: &str, tensor: &MappedTensor) {
    let size = tensor.shape().iter().product::<usize>() * tensor.dtype().bytes();
    if !tensor.is_mapped() && size >= NOTABLE_BYTES {
        notice(format!(
            "all {} of `{name}` are in memory; only a file that is uncompressed, in C order and \
             in this machine's byte order is read batch by batch",
            bytes(size as u64)
        ));
    }
}

enum Results<'a> {
    File(Box<Writer>),
    Summaries(Vec<(&'a str, Summary)>),
}

impl<'a> Results<'a> {
    fn begin(
        graph: &'a Graph,
        shapes: Vec<Vec<usize>>,
        output: Option<&OutputFile>,
    ) -> Result<Results<'a>> {
        let ports =
            graph.outputs().iter().zip(shapes).map(|(p, shape)| (p.name(), p.dtype(), shape));
        Ok(match output {
            Some(file) => Results::File(Writer::create(&file.path, file.format, ports)?.into()),
            None => Results::Summaries(
                ports
                    .map(|(name, dtype, shape)| (name, Summary::new(name, dtype, shape)))
                    .collect(),
            ),
        })
    }

    fn append(&mut self, name: &str, axis: usize, piece: &Tensor) -> Result<()> {
        match self {
            Results::File(writer) => writer.append(name, axis, piece),
            Results::Summaries(all) => {
                let named = all.iter_mut().filter(|(output, _)| *output == name);
                named.for_each(|(_, summary)| summary.append(axis, piece));
                Ok(())
            }
        }
    }

    fn finish(self) -> Result<()> {
        match self {
            Results::File(writer) => writer.finish(),
            Results::Summaries(all) => all.iter().try_for_each(|(_, s)| print(&s.to_string())),
        }
    }
}
