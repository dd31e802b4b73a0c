//! Running a graph step after step: what to carry and record, and what that means.

use std::ops::{ControlFlow, Range};

use crate::bind::{bind, no_such};
use crate::interpreter::interpret_bound;
use crate::scalar::Scalar;
use crate::{DType, Error, ErrorKind, Graph, Inputs, Outputs, Port, Result, Tensor, TensorView};

/// How many times to run a graph, and what passes from one step to the next.
#[derive(Clone, Debug)]
pub struct Steps {
    count: u64,
    carries: Vec<(String, String)>,
    number: Option<(String, u64)>,
    records: Vec<(String, u64)>,
}

/// The results of a run of [`Steps`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Stepped<T = Tensor> {
    /// How many steps were run: all, unless the run was stopped.
    pub done: u64,
    /// The outputs of the last step.
    pub outputs: Outputs<T>,
    /// Each recorded output, stacked along a new first axis.
    pub records: Outputs,
}

impl<T> Stepped<T> {
    #[doc(hidden)]
    pub fn new(done: u64, outputs: Outputs<T>, records: Outputs) -> Stepped<T> {
        Stepped { done, outputs, records }
    }
}

impl Steps {
    /// `count` steps, which must be at least one.
    pub fn new(count: u64) -> Steps {
        Steps { count, carries: Vec::new(), number: None, records: Vec::new() }
    }

    /// After the first step, `input` is the `output` of the step before. Both must have the same
    /// type and shape.
    pub fn carry(mut self, input: &str, output: &str) -> Steps {
        self.carries.push((input.to_owned(), output.to_owned()));
        self
    }

    /// The scalar `input`, which the caller does not give, is `first` in the first step and one more
    /// in each after it. It is converted to the input's type as by `astype`.
    pub fn number(self, input: &str, first: u64) -> Steps {
        Steps { number: Some((input.to_owned(), first)), ..self }
    }

    /// Keeps `output` as it is after `every` steps, after twice as many, and so on.
    pub fn record(mut self, output: &str, every: u64) -> Steps {
        self.records.push((output.to_owned(), every));
        self
    }

    /// Checks all that does not depend on the sizes. Running does so too.
    pub fn check(&self, graph: &Graph) -> Result<()> {
        self.resolve(graph).map(drop)
    }

    #[doc(hidden)]
    pub fn resolve(&self, graph: &Graph) -> Result<Course> {
        let find = |role, name: &str, ports: &[Port]| {
            ports
                .iter()
                .position(|port| port.name == name)
                .ok_or_else(|| no_such(role, name, ports))
        };
        let input = |name| find("input", name, graph.inputs());
        let output = |name| find("output", name, graph.outputs());
        if let Some(size) = graph.found_sizes().next() {
            let problem =
                format!("a graph that finds size `{size}` from its data cannot be stepped");
            return Err(Error::new(ErrorKind::Unsupported, problem));
        } else if self.count == 0 {
            return Err(Error::input("there must be at least one step"));
        }
        let mut course =
            Course { count: self.count, carries: vec![], number: None, records: vec![] };
        if let Some((name, first)) = &self.number {
            let position = input(name)?;
            let Port { dtype, shape, .. } = &graph.inputs()[position];
            if *dtype == DType::Bool || !shape.is_empty() {
                return Err(Error::input(format!(
                    "the step's number must be a scalar number, and `{name}` is {dtype}{shape:?}"
                )));
            }
            course.number = Some((position, *first));
        }
        for (from, to) in &self.carries {
            course.carries.push((input(from)?, output(to)?));
        }
        course.add_carries(graph, &mut Vec::new())?;
        for (name, every) in &self.records {
            let position = output(name)?;
            if *every == 0 {
                return Err(Error::input(format!("`{name}` cannot be recorded every 0 steps")));
            } else if course.records.iter().any(|record| record.0 == position) {
                return Err(Error::input(format!("`{name}` is recorded twice")));
            }
            course.records.push((position, *every));
        }
        Ok(course)
    }
}

/// [`Steps`] with positions for names. Steps are counted from 0.
pub struct Course {
    /// How many steps there are.
    pub count: u64,
    carries: Vec<(usize, usize)>,
    /// The input that holds the step's number, and the first number.
    pub number: Option<(usize, u64)>,
    records: Vec<(usize, u64)>,
}

impl Course {
    /// Adds its carries to pairs of an input and an output, and checks all of them together.
    pub fn add_carries(&self, graph: &Graph, pairs: &mut Vec<(usize, usize)>) -> Result<()> {
        pairs.extend(&self.carries);
        pairs.sort_unstable();
        pairs.dedup();
        let (mut fed, mut spent) =
            (vec![false; graph.inputs().len()], vec![false; graph.outputs().len()]);
        for &(input, output) in pairs.iter() {
            let (from, to) = (&graph.outputs()[output], &graph.inputs()[input]);
            let problem = if std::mem::replace(&mut fed[input], true) {
                format!("another output is carried into `{}`", to.name)
            } else if std::mem::replace(&mut spent[output], true) {
                "it is carried into another input; declare a second output for this one".to_owned()
            } else if self.number.is_some_and(|number| number.0 == input) {
                "that is the step's number".to_owned()
            } else if from.dtype != to.dtype {
                format!("it holds {}, not {}", from.dtype, to.dtype)
            } else {
                continue;
            };
            return Err(cannot_carry(from, to, &problem));
        }
        Ok(())
    }

    /// Fails unless an input and the output that is carried into it have the same shape.
    pub fn check_carry(
        graph: &Graph,
        (input, wanted): (usize, &[usize]),
        (output, given): (usize, &[usize]),
    ) -> Result<()> {
        if given == wanted {
            return Ok(());
        }
        let problem = format!("it has shape {given:?}, not {wanted:?}");
        Err(cannot_carry(&graph.outputs()[output], &graph.inputs()[input], &problem))
    }

    /// The number that the graph reads in a step.
    pub fn number_of(&self, step: u64) -> i128 {
        i128::from(step) + self.number.map_or(0, |number| i128::from(number.1))
    }

    /// Room for all the records, given the shape of each output.
    pub fn records(&self, graph: &Graph, shapes: &[Vec<usize>]) -> Result<Records> {
        let room = self.records.iter().map(|&(output, every)| {
            let (port, count) = (&graph.outputs()[output], self.count / every);
            let shape = [&[usize::try_from(count).unwrap_or(usize::MAX)], &shapes[output][..]];
            let tensor = Tensor::zeros(port.dtype, &shape.concat()).map_err(|error| {
                Error::new(error.kind(), format!("cannot record `{}`: {error}", port.name))
            })?;
            Ok((port.name.clone(), every, tensor))
        });
        room.collect::<Result<_>>().map(Records)
    }

    /// What is recorded once `step` is done: the record, its output, and the place in the record.
    pub fn recorded_at(&self, step: u64) -> impl Iterator<Item = (usize, usize, usize)> {
        let records = self.records.iter().enumerate();
        let due = records.filter(move |(_, record)| (step + 1).is_multiple_of(record.1));
        due.map(move |(record, &(output, every))| (record, output, (step / every) as usize))
    }

    /// Says of a bad index in which steps it was met.
    pub fn failed_in(&self, error: Error, steps: Range<u64>) -> Error {
        let (first, last) = (self.number_of(steps.start), self.number_of(steps.end - 1));
        let when = match first == last {
            _ if error.kind() != ErrorKind::IndexOutOfRange => return error,
            true => format!("step {first}"),
            false => format!("one of steps {first} to {last}"),
        };
        Error::new(error.kind(), format!("in {when}, {}", error.message()))
    }
}

fn cannot_carry(from: &Port, to: &Port, problem: &str) -> Error {
    Error::input(format!("cannot carry `{}` into `{}`: {problem}", from.name, to.name))
}

/// The records of a run, as it fills them.
pub struct Records(Vec<(String, u64, Tensor)>);

impl Records {
    /// One tensor for each record.
    pub fn tensors(&mut self) -> impl Iterator<Item = &mut Tensor> {
        self.0.iter_mut().map(|record| &mut record.2)
    }

    /// What `done` steps have filled.
    pub fn finish(self, done: u64) -> Result<Outputs> {
        let filled = self.0.into_iter().map(|(name, every, tensor)| {
            let (count, room) = ((done / every) as usize, tensor.shape()[0]);
            if count == room {
                return Ok((name, tensor));
            }
            let shape = [&[count], &tensor.shape()[1..]].concat();
            let bytes = &tensor.as_bytes()[..tensor.as_bytes().len() / room * count];
            Ok((name, TensorView::from_bytes(tensor.dtype(), &shape, bytes)?.to_tensor()?))
        });
        filled.collect()
    }
}

/// Runs [`Steps`] of `graph` in the interpreter. A compiled run gives the same bits.
///
/// `progress` hears how many steps are done after each, and may stop the run there.
pub fn interpret_steps<'a>(
    graph: &Graph,
    inputs: impl Into<Inputs<TensorView<'a>>>,
    steps: &Steps,
    mut progress: impl FnMut(u64) -> ControlFlow<()>,
) -> Result<Stepped> {
    let course = steps.resolve(graph)?;
    let number = |input: usize, step| {
        let mut tensor = Tensor::zeros(graph.inputs()[input].dtype, &[])?;
        Scalar::from_int(tensor.dtype(), course.number_of(step)).write(&mut tensor, 0);
        Ok::<_, Error>((input, tensor))
    };
    let first = course.number.map(|(input, _)| number(input, 0)).transpose()?;
    let inputs: Inputs<TensorView> = inputs.into();
    let inputs = first.iter().fold(inputs, |all, (i, x)| all.tensor(graph.inputs()[*i].name(), x));
    let (given, sizes) = bind(graph, inputs)?;
    let shapes: Vec<_> = graph.outputs().iter().map(|port| sizes.shape(&port.shape)).collect();
    for &(input, output) in &course.carries {
        Course::check_carry(graph, (input, given[input].shape()), (output, &shapes[output]))?;
    }
    let mut records = course.records(graph, &shapes)?;
    let (mut last, mut done) = (Vec::<Tensor>::new(), 0);
    while done < course.count {
        let number = course.number.map(|(input, _)| number(input, done)).transpose()?;
        let carried = course.carries.iter().filter_map(|&(i, output)| Some((i, last.get(output)?)));
        let mut inputs = given.clone();
        for (input, tensor) in carried.chain(number.iter().map(|(input, x)| (*input, x))) {
            inputs[input] = tensor.view();
        }
        let outputs = interpret_bound(graph, &inputs, &sizes);
        let outputs = outputs.map_err(|error| course.failed_in(error, done..done + 1))?;
        last = outputs.into_iter().map(|output| output.1).collect();
        for (record, output, index) in course.recorded_at(done) {
            let bytes = last[output].as_bytes();
            records.0[record].2.bytes_mut()[index * bytes.len()..][..bytes.len()]
                .copy_from_slice(bytes);
        }
        done += 1;
        if progress(done).is_break() {
            break;
        }
    }
    let names = graph.outputs().iter().map(|port| port.name.clone());
    Ok(Stepped::new(done, names.zip(last).collect(), records.finish(done)?))
}
