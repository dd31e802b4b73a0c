//! What the steps of a split run take and give, as Python's tuples and arrays, which pickle.

use kfuse::stream::Stream;
use kfuse::stream::split::{Group, Partial, Split, Stretch};
use pyo3::prelude::*;

use crate::array::{Array, to_numpy, views};

/// The inputs that are not batched, and the sizes.
pub type Shared = (Vec<(String, Array)>, Vec<(String, usize)>);

/// A partial result as plain data: its group, its first row and its end, and the folds' states.
pub type Plain<T> = ((usize, bool), usize, usize, Vec<Vec<(usize, T)>>);

/// What a step of a split run starts from, with the partial results of the passes that have ended.
pub type Known = (Shared, Vec<Plain<Array>>);

/// The first row and the end of a stretch, its inputs, and the rows in a batch of it.
pub type Block = (usize, usize, Vec<(String, Array)>, usize);

pub fn split<'a>(stream: &'a Stream, (shared, ended): &'a Known) -> kfuse::Result<Split<'a>> {
    stream.split(views(&shared.0, &shared.1)?, &partials(ended)?)
}

pub fn partials(all: &[Plain<Array>]) -> kfuse::Result<Vec<Partial>> {
    let saved = |(weight, array): &(usize, Array)| Ok((*weight, array.view()?.to_tensor()?));
    let partial = |&((pass, is_chained), start, stop, ref states): &Plain<Array>| {
        let states = states.iter().map(|state| state.iter().map(saved).collect());
        let states = states.collect::<kfuse::Result<_>>()?;
        Ok(Partial { group: Group { pass, is_chained }, rows: start..stop, states })
    };
    all.iter().map(partial).collect()
}

pub fn plain(
    py: Python<'_>,
    Partial { group, rows, states }: Partial,
) -> PyResult<Plain<Py<PyAny>>> {
    let saved = |(weight, tensor)| Ok((weight, to_numpy(py, tensor)?));
    let states = states.into_iter().map(|state| state.into_iter().map(saved).collect());
    Ok(((group.pass, group.is_chained), rows.start, rows.end, states.collect::<PyResult<_>>()?))
}

pub fn stretch((start, stop, arrays, batch_rows): &Block) -> kfuse::Result<Stretch<'_>> {
    let inputs = arrays.iter().map(|(name, array)| Ok((name.as_str(), array.view()?)));
    let inputs = inputs.collect::<kfuse::Result<_>>()?;
    Ok(Stretch { rows: *start..*stop, inputs, batch_rows: *batch_rows })
}
