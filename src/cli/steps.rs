//! Computes a call once, or step after step as the flags of [`Stepping`] ask.

use std::ops::ControlFlow;

use kfuse::files::MappedTensor;
use kfuse::{Error, ErrorKind, Graph, Outputs, Port, Program, Result, Steps};
use kfuse::{interpret, interpret_steps};

use crate::args::Stepping;
use crate::inputs::{Call, Given};
use crate::progress;

/// The integer scalar of this name gets the step's number, unless something else is asked for.
const USUAL_NUMBER: &str = "step";

/// Steps that suit a graph.
pub struct Course {
    pub count: u64,
    /// Each input with the output that is carried into it.
    pub carries: Vec<(String, String)>,
    records: Vec<(String, u64)>,
    /// The input that gets the step's number, and the first number.
    pub number: Option<(String, u64)>,
}

impl Course {
    /// The steps as the library takes them.
    pub fn steps(&self) -> Steps {
        let steps = Steps::new(self.count);
        let steps = self.carries.iter().fold(steps, |all, (to, from)| all.carry(to, from));
        let steps = self.records.iter().fold(steps, |all, (name, k)| all.record(name, *k));
        self.number.iter().fold(steps, |all, (name, first)| all.number(name, *first))
    }

    /// The flags that ask for it.
    pub fn flags(&self) -> Vec<String> {
        let carries = self.carries.iter().map(|(to, from)| format!("--carry={to}={from}"));
        let records = self.records.iter().map(|(name, k)| format!("--record={name}={k}"));
        let number = self.number.iter().map(|(name, n)| format!("--step-number={name}={n}"));
        let count = [format!("--steps={}", self.count)];
        count.into_iter().chain(carries).chain(records).chain(number).collect()
    }
}

/// The steps that the flags ask for, if any. `given` then does without the step's number.
pub fn choose(flags: &Stepping, given: &mut Given) -> Result<Option<Course>> {
    let Some(count) = flags.steps else { return Ok(None) };
    let is_usual = |port: &Port| {
        let is_carried = flags.carries.iter().any(|(input, _)| input == USUAL_NUMBER);
        port.name() == USUAL_NUMBER
            && port.dtype().is_integer()
            && port.shape().is_empty()
            && !is_carried
    };
    let number = flags.step_number.clone().or_else(|| {
        let is_there = given.graph.inputs().iter().any(is_usual);
        (is_there && given.leave_to_steps(USUAL_NUMBER)).then(|| (USUAL_NUMBER.to_owned(), 0))
    });
    let (carries, records) = (flags.carries.clone(), flags.records.clone());
    let course = Course { count, carries, records, number };
    course.steps().check(&given.graph)?;
    if let Some((name, _)) = flags.step_number.as_ref().filter(|n| !given.leave_to_steps(&n.0)) {
        return Err(invalid(format!(
            "input `{name}` is the step's number, so no file may give it"
        )));
    }
    Ok(Some(course))
}

/// The names of what [`compute`] will give.
pub fn output_names(flags: &Stepping, graph: &Graph) -> Result<Vec<String>> {
    let mut names: Vec<_> = graph.outputs().iter().map(|port| port.name().to_owned()).collect();
    for (recorded, _) in &flags.records {
        let name = history(recorded);
        if names.contains(&name) {
            return Err(invalid(format!(
                "cannot record `{recorded}`: an output is named `{name}`"
            )));
        }
        names.push(name);
    }
    Ok(names)
}

/// The outputs of the last step and then the records, from `program` or else the interpreter.
pub fn compute(
    program: Option<&Program>,
    call: &Call<MappedTensor>,
    course: Option<&Course>,
) -> Result<Outputs> {
    let (graph, inputs) = (&call.graph, call.inputs());
    let Some(course) = course else {
        return match program {
            Some(program) => program.run(inputs),
            None => interpret(graph, inputs),
        };
    };
    let (steps, bar) = (&course.steps(), progress::bar(course.count, "steps"));
    let advance = |done| {
        bar.set_position(done);
        ControlFlow::Continue(())
    };
    let stepped = match program {
        Some(program) => program.call().inputs(inputs).run_steps(steps, advance)?,
        None => interpret_steps(graph, inputs, steps, advance)?,
    };
    let records = stepped.records.into_iter().map(|(name, tensor)| (history(&name), tensor));
    Ok(stepped.outputs.into_iter().chain(records).collect())
}

fn history(output: &str) -> String {
    format!("{output}.history")
}

fn invalid(message: String) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}
