//! The graph builder, for the calls that a trace records. A call is plain data: a function's name,
//! its arguments by position, and pairs of a name and an argument.

use kfuse::{Builder, Combine, DType, ErrorKind, Subscript, Value};
use kfuse_ir::equation::Equation;
use kfuse_ir::{Item, Literal};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::{PyBool, PyEllipsis, PyFloat, PyInt, PySlice, PyString, PyTuple};

use crate::constant::Constant;
use crate::dim::{Dim, Length};
use crate::error::raise;
use crate::graph::Graph;
use crate::loops::Loops;

/// Among a call's arguments, its operand with this position.
#[pyclass(frozen, module = "kfuse._core")]
pub struct Operand(usize);

#[pymethods]
impl Operand {
    #[new]
    fn new(position: usize) -> Operand {
        Operand(position)
    }

    fn __repr__(&self) -> String {
        format!("Operand({})", self.0)
    }
}

type Argument<'py> = Bound<'py, PyAny>;

#[derive(FromPyObject)]
pub struct Call<'py>(PyBackedStr, Vec<Argument<'py>>, Vec<(PyBackedStr, Argument<'py>)>);

/// A name, a type and a shape.
#[derive(FromPyObject)]
pub struct Input(PyBackedStr, PyBackedStr, Vec<Length>);

/// A call, the positions of its operands, a name, and whether that is its own and not a later value's.
#[derive(FromPyObject)]
pub struct Step<'py>(Call<'py>, Vec<usize>, PyBackedStr, bool);

/// The type and the shape of a call's result. An error calls the operands by their names.
/// `found` has those of the sizes among them that the data gives.
#[pyfunction]
pub fn infer(
    call: Call,
    operands: Vec<Input>,
    found: Vec<PyBackedStr>,
) -> PyResult<(&'static str, Vec<Length>)> {
    let builder = Builder::new();
    for name in &found {
        builder.input(&format!("{name} source"), DType::I64, [0; 0]).as_size_named(name);
    }
    let operands = operands.into_iter().enumerate().map(|(i, Input(name, dtype, shape))| {
        Ok(builder.input(&i.to_string(), dtype_named(&dtype)?, shape).renamed(&name))
    });
    let operands = operands.collect::<PyResult<_>>()?;
    let result = Arguments { builder: &builder, operands }.apply(&call)?;
    Ok((result.dtype().numpy_name(), result.shape().into_iter().map(Length::from).collect()))
}

/// The graph of some steps. A value's position counts the inputs, and then the steps.
#[pyfunction]
pub fn build(
    inputs: Vec<Input>,
    steps: Vec<Step>,
    outputs: Vec<(PyBackedStr, usize)>,
) -> PyResult<Graph> {
    // What follows from weights alone is worked out once, as for an ONNX model.
    let has_weights = steps.iter().any(|Step(call, ..)| &*call.0 == "constant");
    let builder = if has_weights { Builder::folding() } else { Builder::new() };
    let mut values = Vec::new();
    for Input(name, dtype, shape) in inputs {
        values.push(builder.input(&name, dtype_named(&dtype)?, shape));
    }
    let mut loops = Loops::default();
    for Step(call, positions, name, is_own) in steps {
        let operands: Vec<_> = positions.iter().map(|&position| values[position]).collect();
        let value = match loops.apply(&builder, (&call.0, &call.1), &positions, &operands)? {
            Some(value) => value,
            None => Arguments { builder: &builder, operands }.apply(&call)?,
        };
        values.push(if is_own { value.named(&name) } else { value.step_of(&name) });
    }
    outputs.iter().for_each(|(name, position)| builder.output(name, values[*position]));
    builder.finish().map(Graph).map_err(raise)
}

/// If `einsum` only rearranges one operand: for each of that one's axes, the axis of the result.
#[pyfunction]
pub fn einsum_destinations(subscripts: &str, ranks: Vec<usize>) -> PyResult<Option<Vec<usize>>> {
    Ok(Equation::parse(subscripts, &ranks).map_err(raise)?.destinations())
}

/// The bounds of the same slice inside the axis, for the sizes at which `is_less` answers as now.
#[pyfunction]
pub fn clip_slice(
    bounds: [Option<Length>; 2],
    step: i64,
    length: Length,
    is_less: &Bound<'_, PyAny>,
) -> PyResult<[Option<Length>; 2]> {
    let [start, stop] = bounds.map(|bound| bound.map(kfuse::Dim::from));
    let mut failure = None;
    let mut ask = |a: &kfuse::Dim, b: &kfuse::Dim| {
        let answer = is_less.call1((Length::from(a.clone()), Length::from(b.clone())));
        let truth = answer.and_then(|answer| answer.is_truthy());
        truth.map_err(|error| failure = Some(error)).unwrap_or(false)
    };
    let clipped =
        kfuse_ir::slice::clip([start.as_ref(), stop.as_ref()], step, &length.into(), &mut ask);
    failure.map_or(Ok(()), Err)?;
    Ok(clipped.map_err(raise)?.map(|bound| bound.map(Length::from)))
}

/// Reads the arguments of one call.
struct Arguments<'g> {
    builder: &'g Builder,
    operands: Vec<Value<'g>>,
}

impl<'g> Arguments<'g> {
    /// The function `[]` takes an operand and subscripts, and `[]=` also the operand to put there.
    /// `at` takes those and how to combine them, and is `scatter_at`. `constant` takes a [`Constant`].
    /// `positions` takes an integer scalar, and is the `arange` of it as a found size.
    ///
    /// The argument named `finds` is the name for a size that the call finds.
    fn apply(&self, Call(function, positional, named): &Call) -> PyResult<Value<'g>> {
        let (finds, named): (Vec<_>, Vec<_>) = named.iter().partition(|(key, _)| &**key == "finds");
        let name = finds.first().map(|(_, name)| name.extract::<PyBackedStr>()).transpose()?;
        self.builder.name_next_size(name.as_deref());
        let result = match (&**function, &positional[..]) {
            ("[]", [x, subscripts @ ..]) => Ok(self.operand(x)?.at(self.subscripts(subscripts)?)),
            ("[]=", [x, subscripts @ .., part]) => {
                Ok(self.operand(x)?.update(self.subscripts(subscripts)?, self.operand(part)?))
            }
            ("at", [x, subscripts @ .., values, combine]) => {
                let name = combine.extract::<PyBackedStr>()?;
                let combine = Combine::ALL.into_iter().find(|known| known.name() == &*name);
                let combine = combine.ok_or_else(|| invalid(format!("no scatter does {name}")))?;
                let (x, values) = (self.operand(x)?, self.operand(values)?);
                Ok(x.scatter_at(self.subscripts(subscripts)?, values, combine))
            }
            ("positions", [x]) => Ok(self.builder.arange(self.operand(x)?.as_size())),
            ("constant", [x]) => {
                Ok(self.builder.shared_array(x.cast::<Constant>()?.get().0.clone()))
            }
            _ => {
                let positional = positional.iter().map(|argument| self.item(argument));
                let named = named.iter().map(|(key, argument)| Ok((&**key, self.item(argument)?)));
                self.builder.call_by_name(
                    function,
                    positional.collect::<PyResult<_>>()?,
                    named.collect::<PyResult<_>>()?,
                )
            }
        };
        self.builder.fault().map_or(result, Err).map_err(raise)
    }

    fn operand(&self, argument: &Argument) -> PyResult<Value<'g>> {
        Ok(self.operands[argument.cast::<Operand>()?.get().0])
    }

    fn item(&self, argument: &Argument) -> PyResult<Item<'g>> {
        Ok(if argument.is_exact_instance_of::<Operand>() {
            Item::Value(self.operand(argument)?)
        } else if argument.is_none() {
            Item::None
        } else if argument.is_exact_instance_of::<PyBool>() {
            Item::Literal(Literal::Bool(argument.extract()?))
        } else if argument.is_exact_instance_of::<PyInt>() {
            let too_large = |_| invalid("an int is beyond the limit of 128 bits".into());
            Item::Literal(Literal::Int(argument.extract().map_err(too_large)?))
        } else if argument.is_exact_instance_of::<PyFloat>() {
            Item::Literal(Literal::Float(argument.extract()?))
        } else if let Ok(text) = argument.cast::<PyString>() {
            Item::Text(text.to_str()?.into())
        } else if let Ok(items) = argument.cast::<PyTuple>() {
            let items = items.iter().map(|item| self.item(&item)).collect::<PyResult<_>>()?;
            Item::list(items, false).map_err(raise)?
        } else if let Ok(dim) = argument.cast::<Dim>() {
            Item::Size(dim.get().0.clone())
        } else {
            return Err(invalid(format!(
                "expected a number, an array or a dtype, not {argument:?}"
            )));
        })
    }

    fn subscripts(&self, arguments: &[Argument]) -> PyResult<Vec<Subscript<'g>>> {
        arguments.iter().map(|argument| self.subscript(argument)).collect()
    }

    fn subscript(&self, argument: &Argument) -> PyResult<Subscript<'g>> {
        if argument.is_exact_instance_of::<PyEllipsis>() {
            return Ok(Subscript::Ellipsis);
        }
        let parts = match argument.cast::<PySlice>() {
            Ok(slice) => {
                ["start", "stop", "step"].map(|part| self.item(&slice.getattr(part)?)).into()
            }
            Err(_) => vec![self.item(argument)],
        };
        let parts = parts.into_iter().collect::<PyResult<Vec<_>>>()?;
        Item::subscript(self.builder, &parts).map_err(raise)
    }
}

fn dtype_named(name: &str) -> PyResult<DType> {
    DType::from_name(name).ok_or_else(|| invalid(format!("`{name}` is not a type")))
}

fn invalid(message: String) -> PyErr {
    raise(kfuse::Error::new(ErrorKind::InvalidGraph, message))
}
