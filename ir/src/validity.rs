//! The conditions on a node that depend on the values of dimensions. The builder checks those
//! that are numbers, and each call checks the rest.

use cranelift_entity::PrimaryMap;

use crate::Dim;
use crate::dim::MAX_ELEMENTS;
use crate::graph::{Node, NodeId};
use crate::op::{Op, View};

/// What is wrong with `node`, as far as `value` knows its dimensions.
pub(crate) fn problem(
    node: &Node,
    nodes: &PrimaryMap<NodeId, Node>,
    value: &dyn Fn(&Dim) -> Option<i64>,
) -> Option<String> {
    let shape = &node.shape;
    let negative = |dim: &Dim| value(dim).is_some_and(|n| n < 0);
    if let Some(dim) = shape.iter().find(|dim| negative(dim)) {
        return Some(format!("has an axis of negative length, {dim}"));
    }
    if shape.iter().filter_map(value).fold(1, |n: i64, dim| n.saturating_mul(dim.max(1)))
        > MAX_ELEMENTS
    {
        return Some(format!("has shape {shape:?}, which is beyond the limit of 2^48 elements"));
    }
    let from = &nodes[*node.args.first()?].shape;
    let count =
        |dims: &[Dim]| dims.iter().try_fold(1, |n: i64, dim| Some(n.saturating_mul(value(dim)?)));
    let empty = |axis: &usize| value(&from[*axis]) == Some(0);
    match &node.op {
        Op::View(View::Reshape) if count(from)? != count(shape)? => {
            Some(format!("cannot make {from:?} into {shape:?}"))
        }
        Op::View(View::Slice { axis, start, step, .. }) => {
            let (length, taken, first) =
                (value(&from[*axis])?, value(&shape[*axis])?, value(start)?);
            let ends = [first, first.saturating_add((taken - 1).saturating_mul(*step))];
            let end = ends.into_iter().find(|end| taken > 0 && !(0..length).contains(end))?;
            Some(format!("reads index {end} of an axis of length {length}"))
        }
        Op::View(View::Pad { before, after, .. }) if negative(before) || negative(after) => {
            Some("has a negative width".into())
        }
        Op::View(View::Pad { axis, .. }) if empty(axis) && value(&shape[*axis])? > 0 => {
            Some("has nothing to copy from an empty axis".into())
        }
        Op::Gather(_, axis) if empty(axis) && count(shape)? > 0 => {
            Some("has nothing to take from an empty axis".into())
        }
        Op::Reduce(reduce) if reduce.needs_elements && reduce.axes.iter().any(empty) => {
            Some("has no value for an empty axis".into())
        }
        _ => None,
    }
}
