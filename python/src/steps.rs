//! Runs of steps. The GIL is taken only to tell of progress, between two bursts.

use std::ops::ControlFlow;

use kfuse::Stepped;
use pyo3::prelude::*;

use crate::array::{Array, Results, results, views};
use crate::error::{raise, released};
use crate::graph::Graph;
use crate::program::{Arguments, Program, held};
use crate::ticket::Ticket;

#[pyclass(frozen, module = "kfuse._core")]
pub struct Steps(kfuse::Steps);

/// How many steps were run, the last one's outputs, and the records.
type Outcome = (u64, Results, Results);

#[pymethods]
impl Steps {
    /// Checks all that does not depend on the sizes.
    #[new]
    fn new(
        graph: &Graph,
        count: u64,
        carries: Vec<(String, String)>,
        number: Option<(String, u64)>,
        records: Vec<(String, u64)>,
    ) -> PyResult<Steps> {
        let steps = kfuse::Steps::new(count);
        let steps = carries.iter().fold(steps, |all, (input, output)| all.carry(input, output));
        let steps = number.iter().fold(steps, |all, (input, first)| all.number(input, *first));
        let steps = records.iter().fold(steps, |all, (output, every)| all.record(output, *every));
        steps.check(&graph.0).map(|()| Steps(steps)).map_err(raise)
    }

    /// `stops` hears how many steps are done, and says whether to stop there.
    fn run(
        &self,
        py: Python<'_>,
        program: &Program,
        mut arguments: Arguments,
        on_device: bool,
        stops: Py<PyAny>,
        ticket: &Ticket,
    ) -> PyResult<Outcome> {
        program.fetch(py, &mut arguments)?;
        let allows = |wait| ticket.allows(wait);
        let call = || program.call(&arguments, &allows).map(|call| call.interrupt(&ticket.1));
        if on_device {
            let run = reporting(py, &stops, |heard| call()?.run_steps_on_device(&self.0, heard))?;
            return Ok((run.done, held(py, run.outputs)?, results(py, run.records)?));
        }
        on_host(py, reporting(py, &stops, |heard| call()?.run_steps(&self.0, heard))?)
    }

    fn interpret(
        &self,
        py: Python<'_>,
        graph: &Graph,
        inputs: Vec<(String, Array)>,
        sizes: Vec<(String, usize)>,
        stops: Py<PyAny>,
    ) -> PyResult<Outcome> {
        let run = reporting(py, &stops, |heard| {
            kfuse::interpret_steps(&graph.0, views(&inputs, &sizes)?, &self.0, heard)
        })?;
        on_host(py, run)
    }
}

fn on_host(py: Python<'_>, run: Stepped) -> PyResult<Outcome> {
    Ok((run.done, results(py, run.outputs)?, results(py, run.records)?))
}

/// Does `work` with the GIL released. An exception from `stops` ends the run, and is then raised.
fn reporting<T: Send>(
    py: Python<'_>,
    stops: &Py<PyAny>,
    work: impl FnOnce(&mut dyn FnMut(u64) -> ControlFlow<()>) -> kfuse::Result<T> + Send,
) -> PyResult<T> {
    let mut raised = None;
    let result = released(py, || {
        work(&mut |done| {
            let answer = Python::attach(|py| stops.call1(py, (done,))?.is_truthy(py));
            match answer.map_err(|error| raised = Some(error)) {
                Ok(false) => ControlFlow::Continue(()),
                _ => ControlFlow::Break(()),
            }
        })
    });
    raised.map_or(result, Err)
}
