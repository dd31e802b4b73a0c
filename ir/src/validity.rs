//! The conditions on a node that depend on the values of dimensions. The builder checks those
//! that are numbers, and each call checks the rest.

use crate::Dim;
use crate::graph::Node;
use crate::limits::{MAX_COUNT_TERMS, MAX_ELEMENTS, MAX_RANK, MAX_SORTED};
use crate::op::{Op, View};
use crate::slice::Bounds;

/// The limit that the form of `node` is beyond, whatever the sizes.
pub(crate) fn excess(node: &Node) -> Option<String> {
    let terms = node.shape.iter().map(|dim| dim.term_count().max(1));
    if node.shape.len() > MAX_RANK {
        Some(format!("has {} axes, and the limit is {MAX_RANK}", node.shape.len()))
    } else if let Some(excess) = node.dims().find_map(Dim::excess) {
        Some(format!("has a dimension that is {excess}"))
    } else if terms.fold(1, usize::saturating_mul) > MAX_COUNT_TERMS {
        Some(format!("has dimensions whose product is beyond the limit of {MAX_COUNT_TERMS} terms"))
    } else {
        None
    }
}

/// What is wrong with `node`, as far as `value` knows its dimensions. Its first operand has the
/// shape `from`.
pub(crate) fn problem(
    node: &Node,
    from: Option<&[Dim]>,
    value: &dyn Fn(&Dim) -> Option<i64>,
) -> Option<String> {
    let shape = &node.shape;
    // This goes first, as a window that does not fit also leaves a negative count.
    if let (&Op::View(View::Window { axis, dilation, .. }), Some(from)) = (&node.op, from)
        && let Some((window, length)) = value(&shape[from.len()]).zip(value(&from[axis]))
    {
        let span = window.saturating_sub(1).saturating_mul(dilation).saturating_add(1);
        if span > length {
            let from: Vec<_> =
                from.iter().map(|dim| value(dim).map_or(dim.clone(), Dim::from)).collect();
            return Some(format!(
                "has a window that spans {span}, which does not fit axis {axis} of {from:?}"
            ));
        }
    }
    let negative = |dim: &Dim| value(dim).is_some_and(|n| n < 0);
    if let Some(dim) = shape.iter().find(|dim| negative(dim)) {
        return Some(format!("has an axis of negative length, {dim}"));
    }
    if shape.iter().filter_map(value).fold(1, |n: i64, dim| n.saturating_mul(dim.max(1)))
        > MAX_ELEMENTS
    {
        return Some(format!("has shape {shape:?}, which is beyond the limit of 2^48 elements"));
    }
    let from = from?;
    let count =
        |dims: &[Dim]| dims.iter().try_fold(1, |n: i64, dim| Some(n.saturating_mul(value(dim)?)));
    let empty = |axis: &usize| value(&from[*axis]) == Some(0);
    match &node.op {
        Op::View(View::Reshape) if count(from)? != count(shape)? => {
            Some(format!("cannot make {from:?} into {shape:?}"))
        }
        Op::View(View::Slice { axis, start, stop, step, from_end }) => {
            let (length, taken, first) =
                (value(&from[*axis])?, value(&shape[*axis])?, value(start)?);
            let ends = [first, first.saturating_add((taken - 1).saturating_mul(*step))];
            if let Some(end) = ends.iter().find(|end| taken > 0 && !(0..length).contains(end)) {
                return Some(format!("reads index {end} of an axis of length {length}"));
            }
            // Whatever else NumPy would clip, it then takes the same elements. But it tells by a
            // bound's value from which end that counts, and a graph by how the bound is written.
            let written = |at: i64, from_end| at.saturating_sub(if from_end { length } else { 0 });
            let start = written(first, from_end[0]);
            let stop = match stop.is(-1) && !from_end[1] {
                true => i64::MIN,
                false => written(value(stop)?, from_end[1]),
            };
            let numpy =
                Bounds::new(Some(start.into()), Some(stop.into()), *step, &length.into()).ok()?;
            (!numpy.length().is(taken) || (taken > 0 && !numpy.start.is(first))).then(|| {
                let bound = if from_end[0] == (start < 0) { stop } else { start };
                format!("has a bound that comes to {bound}, which counts from the other end")
            })
        }
        Op::View(View::Pad { before, after, .. }) if negative(before) || negative(after) => {
            Some("has a negative width".into())
        }
        Op::View(View::Pad { axis, .. }) if empty(axis) && value(&shape[*axis])? > 0 => {
            Some("has nothing to copy from an empty axis".into())
        }
        Op::Gather(_, axis) | Op::Segments(_, axis) if empty(axis) && count(shape)? > 0 => {
            Some("has nothing to take from an empty axis".into())
        }
        Op::Reduce(reduce) if reduce.needs_elements && reduce.axes.iter().any(empty) => {
            Some("has no value for an empty axis".into())
        }
        Op::Scatter(_, axis) if value(&shape[*axis]) == Some(0) && count(from)? > 0 => {
            Some("has values for an empty axis".into())
        }
        Op::Update(places) => places.iter().enumerate().find_map(|(axis, place)| {
            let (length, count, first) =
                (value(&shape[axis])?, value(&from[axis])?, value(&place.start)?);
            let count = if place.is_computed { count.max(1) } else { count };
            let ends = [first, first.saturating_add((count - 1).saturating_mul(place.step))];
            let end = ends.iter().find(|end| count > 0 && !(0..length).contains(end))?;
            Some(format!("writes index {end} of an axis of length {length}"))
        }),
        Op::Sort(sort) if value(&from[sort.axis])? > MAX_SORTED => Some(format!(
            "has an axis of length {}, and the limit is 2^31 - 1",
            value(&from[sort.axis])?
        )),
        Op::Input(_)
        | Op::Constant(_)
        | Op::Array(_)
        | Op::Size(_)
        | Op::Arange
        | Op::Map(_)
        | Op::View(
            View::Reshape
            | View::Broadcast
            | View::Transpose(_)
            | View::Pad { .. }
            | View::Roll { .. }
            | View::Window { .. }
            | View::Strided { .. },
        )
        | Op::Concat(_)
        | Op::Gather(..)
        | Op::Reduce(_)
        | Op::Scan(..)
        | Op::Matmul
        | Op::Scatter(..)
        | Op::Sort(_)
        | Op::Search(_)
        | Op::Segments(..)
        | Op::Nonzero
        | Op::Loop(..)
        | Op::Result(_) => None,
    }
}

/// What [`problem`] checks, as dimensions that must not be negative, for a host that is told which
/// axes are empty. The limit on elements is left to its allocator.
pub(crate) fn conditions(node: &Node, from: &[Dim], is_empty: &dyn Fn(&Dim) -> bool) -> Vec<Dim> {
    let shape = &node.shape;
    let mut all: Vec<Dim> = shape.iter().chain(from).cloned().collect();
    match &node.op {
        &Op::View(View::Window { axis, dilation, .. }) => {
            all.push(&from[axis] - 1 - (&shape[from.len()] - 1) * dilation);
        }
        Op::View(View::Reshape) => {
            let difference = Dim::product(from) - Dim::product(shape.iter());
            all.extend([-&difference, difference]);
        }
        Op::View(View::Slice { axis, start, stop, step, from_end }) => {
            let (length, taken) = (&from[*axis], &shape[*axis]);
            for end in [start.clone(), (taken - 1) * *step + start] {
                all.extend([length - 1 - &end, end].into_iter().filter(|_| !is_empty(taken)));
            }
            // Each bound counts from the end that it was written from.
            for (bound, from_end) in [start, stop].into_iter().zip(from_end) {
                let margin = if *from_end { length - 1 - bound } else { bound.clone() };
                all.extend((!is_empty(length) && !bound.is(-1)).then_some(margin));
            }
        }
        Op::View(View::Pad { axis, before, after, .. }) => {
            all.extend([before.clone(), after.clone()]);
            all.extend((!is_empty(&shape[*axis])).then(|| &from[*axis] - 1));
        }
        Op::Gather(_, axis) | Op::Segments(_, axis) if !shape.iter().any(is_empty) => {
            all.push(&from[*axis] - 1)
        }
        Op::Reduce(reduce) if reduce.needs_elements => {
            all.extend(reduce.axes.iter().map(|&axis| &from[axis] - 1));
        }
        Op::Scatter(_, axis) if !from.iter().any(is_empty) => all.push(&shape[*axis] - 1),
        Op::Sort(sort) => all.push(Dim::from(MAX_SORTED) - &from[sort.axis]),
        Op::Input(_)
        | Op::Constant(_)
        | Op::Array(_)
        | Op::Size(_)
        | Op::Arange
        | Op::Map(_)
        | Op::View(
            View::Broadcast | View::Transpose(_) | View::Roll { .. } | View::Strided { .. },
        )
        | Op::Concat(_)
        | Op::Gather(..)
        | Op::Reduce(_)
        | Op::Scan(..)
        | Op::Matmul
        | Op::Scatter(..)
        | Op::Search(_)
        | Op::Segments(..)
        | Op::Nonzero
        | Op::Update(_)
        | Op::Loop(..)
        | Op::Result(_) => {}
    }
    all
}
