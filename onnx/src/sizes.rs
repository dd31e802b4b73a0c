//! Unifies a model's named dimensions. ONNX compares dimensions in each call, and a graph needs them
//! equal for all calls, so sizes that meet become one. Where that is not enough, or does not suit the
//! call at hand, the call's own shapes take their place.

use kfuse_ir::bind::Sizes;
use kfuse_ir::limits::{MAX_DIM_PARTS, MAX_ELEMENTS};
use kfuse_ir::op::Array;
use kfuse_ir::{Dim, Error, ErrorKind, Graph, IntoShape, Result, TensorView};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::import::{Argument, Failure, import};
use crate::node::quoted;
use crate::ops::{GATE, finds_lengths};
use crate::program::{Input, Program};
use crate::stop::Stop;

/// The import starts again after each size that it removes, so their number has a limit.
const MAX_REMOVED: usize = 256;

pub fn graph_for(
    program: &Program,
    tensors: &[(String, TensorView)],
    sizes: &[(String, usize)],
) -> Result<Graph> {
    let tensors: FxHashMap<&str, &TensorView> = tensors.iter().map(|(n, t)| (&**n, t)).collect();
    let given: Vec<_> = program.inputs.iter().map(|i| tensors.get(i.name()).copied()).collect();
    let values = known_sizes(program, &given, sizes)?;
    let arguments = program.inputs.iter().zip(&given).map(|(input, &given)| argument(input, given));
    let mut arguments = arguments.collect::<Result<Vec<_>>>()?;
    if values.is_empty() {
        return import_unifying(program, arguments);
    }

    // ONNX gives 0 a meaning of its own in a shape and at the start of a slice.
    let named = values
        .values()
        .all(|&value| value > 0)
        .then(|| import_unifying(program, arguments.clone()));
    let misfit = match named {
        Some(Ok(graph)) => match fits(&graph, &tensors, sizes) {
            Ok(true) => return Ok(graph),
            other => other.err(),
        },
        _ => None,
    };
    substitute(&mut arguments, &|name| values.get(name).map(|&value| value.into()))?;
    for (argument, given) in arguments.iter_mut().zip(given) {
        if let (Argument::Shape(shape), Some(given)) = (argument, given) {
            *shape = given.shape().into_shape();
        }
    }
    // If the model is right for other shapes, the fault is the call's.
    import_unifying(program, arguments).map_err(|error| misfit.unwrap_or(error))
}

/// The value of each size that is set, or that a given tensor has.
fn known_sizes<'p>(
    program: &'p Program,
    given: &[Option<&TensorView>],
    sizes: &[(String, usize)],
) -> Result<FxHashMap<&'p str, usize>> {
    let dims: FxHashMap<Dim, &str> =
        program.sizes.iter().map(|s| (Dim::from(&**s), &**s)).collect();
    let mut values = FxHashMap::default();
    for (name, value) in sizes {
        let name = dims.get(&Dim::from(&**name)).ok_or_else(|| {
            let all: Vec<String> = program.sizes.iter().map(|size| quoted(size)).collect();
            let all = if all.is_empty() { "none".into() } else { all.join(", ") };
            wrong_input(format!("the model has no size {}; it has {all}", quoted(name)))
        })?;
        values.insert(*name, *value);
    }
    let set = values.clone();
    for (input, given) in program.inputs.iter().zip(given) {
        let (Some(declared), Some(shape)) = (&input.shape, given.map(TensorView::shape)) else {
            continue;
        };
        let mut agrees = |(dim, &length): (&Dim, &usize)| match dims.get(dim) {
            Some(&name) => {
                values.entry(name).or_insert(length);
                set.get(name).is_none_or(|&value| value == length)
            }
            None => *dim == length.into(),
        };
        if declared.len() != shape.len() || !declared.iter().zip(shape).all(&mut agrees) {
            let size = |name: &str| set.get(name).map_or(name.into(), |&value| value.into());
            let wanted: Vec<Dim> = declared.iter().map(|dim| dim.substitute(&size)).collect();
            let name = quoted(&input.name);
            return Err(wrong_input(format!("input {name} has shape {shape:?}, not {wanted:?}")));
        }
    }
    Ok(values)
}

fn argument(input: &Input, given: Option<&TensorView>) -> Result<Argument> {
    let (name, dtype) = (quoted(&input.name), input.dtype);
    let needed = |why: &str| Err(wrong_input(format!("input {name} {why}, so it must be given")));
    match (input.decides_shapes, &input.shape, given) {
        (true, _, Some(given)) if given.dtype() != dtype => Err(wrong_input(format!(
            "input {name} holds {}, but the model declares {dtype}",
            given.dtype()
        ))),
        (true, _, Some(given)) => Ok(Argument::Elements(Array::new(given.to_tensor()?))),
        (true, _, None) => needed("decides a shape or an axis"),
        (false, Some(shape), _) => Ok(Argument::Shape(shape.clone())),
        (false, None, Some(given)) => Ok(Argument::Shape(given.shape().into_shape())),
        (false, None, None) => needed("has no shape in the model"),
    }
}

/// Whether the call suits the graph, as far as the call is known.
fn fits(
    graph: &Graph,
    tensors: &FxHashMap<&str, &TensorView>,
    sizes: &[(String, usize)],
) -> Result<bool> {
    let shapes: Vec<_> =
        graph.inputs().iter().map(|port| Some(tensors.get(port.name())?.shape())).collect();
    let mut open: FxHashSet<&str> = graph.sizes().iter().map(String::as_str).collect();
    let mut close = |name: &str| _ = open.remove(name);
    sizes.iter().for_each(|(name, _)| close(name));
    let present = graph.inputs().iter().zip(&shapes).filter(|(_, shape)| shape.is_some());
    present.flat_map(|(port, _)| port.shape()).for_each(|dim| dim.for_each_size(&mut close));
    if sizes.iter().any(|(name, _)| !graph.sizes().contains(name)) {
        Ok(false)
    } else if open.is_empty() {
        Sizes::solve(graph, sizes, &shapes, None).map(|_| true)
    } else {
        Ok(true)
    }
}

/// Imports the program, removing a size each time that two dimensions have to be equal.
fn import_unifying(program: &Program, mut arguments: Vec<Argument>) -> Result<Graph> {
    let mut removed = 0;
    loop {
        let Failure(stop, node) = match import(program, &arguments) {
            Ok(graph) => return Ok(graph),
            Err(failure) => failure,
        };
        let place = node.map_or(String::new(), |node| format!("{node}: "));
        let reason = match stop {
            Stop::Fault(error) => return Err(Error::new(error.kind(), format!("{place}{error}"))),
            Stop::NeedsEqual(a, b) => match solve(&(&a - &b), &program.sizes) {
                Some(_) if removed == MAX_REMOVED => format!(
                    "at the limit of {MAX_REMOVED} merged sizes, whether {a} equals {b} depends on"
                ),
                Some((size, value)) => {
                    substitute(&mut arguments, &|name| (name == size).then(|| value.clone()))?;
                    removed += 1;
                    continue;
                }
                None => format!("whether {a} equals {b} depends on"),
            },
            Stop::NeedsSizes if node.is_some_and(|node| node.operator == GATE.name) => {
                "its condition depends on".into()
            }
            Stop::NeedsSizes => "a shape or an axis depends on".into(),
        };
        let mut shapes = arguments.iter().filter_map(|argument| match argument {
            Argument::Shape(shape) => Some(shape),
            Argument::Elements(_) => None,
        });
        return Err(
            match shapes.any(|shape| shape.iter().any(|dim| dim.as_constant().is_none())) {
                true => wrong_input(format!(
                    "{place}{reason} the sizes, so they or the inputs must be given"
                )),
                false => {
                    let cause = match program.nodes.iter().any(|(own, _)| finds_lengths(own)) {
                        true => "a length that the data gives",
                        false => "more constants than are worked out ahead",
                    };
                    let message = format!("{place}{reason} {cause}, which is unsupported");
                    Error::new(ErrorKind::Unsupported, message)
                }
            },
        );
    }
}

/// A size, and the expression over the others for which `difference` is 0. It is the last one that
/// is a sum of the others, as in `total = past + new`, or else the last one that will do.
fn solve<'p>(difference: &Dim, sizes: &'p [String]) -> Option<(&'p str, Dim)> {
    let solution = |size: &'p String| {
        let (factor, rest) = difference.div_rem(&Dim::from(&**size));
        let (value, mut unfit) = ((-&rest).exact_div(&factor)?, false);
        // An input's shape cannot have a size that the data gives.
        value.for_each_size(&mut |name| {
            unfit |= name == size || !sizes.iter().any(|own| own == name)
        });
        // Both sides being empty is no reason to take a size for 0.
        (!unfit && !value.is_negative() && !value.is(0)).then_some((&**size, value))
    };
    sizes.iter().filter_map(solution).max_by_key(|(_, value)| value.bounds().0 >= 0)
}

fn substitute(arguments: &mut [Argument], value: &dyn Fn(&str) -> Option<Dim>) -> Result<()> {
    let size = |name: &str| value(name).unwrap_or_else(|| name.into());
    for argument in arguments {
        let Argument::Shape(shape) = argument else { continue };
        for dim in shape {
            *dim = dim.substitute_while(&size, Dim::is_tame).ok_or_else(|| {
                wrong_input(format!(
                    "the dimension {dim} would be beyond the limit of 2^{}, or of {MAX_DIM_PARTS} \
                     numbers and sizes",
                    MAX_ELEMENTS.ilog2()
                ))
            })?;
        }
    }
    Ok(())
}

fn wrong_input(message: String) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}
