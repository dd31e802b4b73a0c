//! The parameters of the functions that scatter, sort and search.

use super::arguments::Arguments;
use super::item::Item;
use crate::op::{Combine, Side};
use crate::{Beyond, Dim, Error, Result, Subscript, Value};

/// A tuple of indices has one for `axis`, and one for each of the next axes.
pub(super) fn scatter<'g>(a: &mut Arguments<'_, 'g>) -> Result<Value<'g>> {
    let (x, tensor) = (a.tensor("x")?, a.as_tensor());
    let indices = a.required("indices", |item| match item {
        Item::List(list) if list.is_tuple => item.each(&tensor),
        _ => Ok(vec![tensor(item)?]),
    })?;
    let (values, axis, combine) =
        (a.required("values", Item::operand)?, a.axis_or(0)?, combine(a, Combine::Set)?);
    if let [indices] = indices[..] {
        return Ok(x.scatter(indices, values, axis, combine));
    }
    let before = (0..x.resolve_axis(axis)?).map(|_| Subscript::from(..));
    Ok(x.scatter_at(before.chain(indices.into_iter().map(Subscript::Take)), values, combine))
}

pub(super) fn scatter_along_axis<'g>(a: &mut Arguments<'_, 'g>) -> Result<Value<'g>> {
    let (x, indices) = (a.tensor("x")?, a.tensor("indices")?);
    let (values, axis) = (a.required("values", Item::operand)?, a.axis_or(-1)?);
    Ok(x.scatter_along_axis(indices, values, axis, combine(a, Combine::Set)?))
}

fn combine(a: &mut Arguments, usual: Combine) -> Result<Combine> {
    let combine = a.optional("combine", |item| choice(item, &Combine::ALL, Combine::name))?;
    Ok(combine.unwrap_or(usual))
}

pub(super) fn top_k<'g>(a: &mut Arguments<'_, 'g>) -> Result<Vec<Value<'g>>> {
    let (x, k, axis) = (a.tensor("x")?, a.required("k", Item::dim)?, a.axis_or(-1)?);
    let (values, positions) = x.top_k(k, axis, a.keyword("largest", Item::flag)?.unwrap_or(true));
    Ok(vec![values, positions])
}

pub(super) fn sort<'g>(
    a: &mut Arguments<'_, 'g>,
    sort: fn(Value<'g>, i64, bool) -> Value<'g>,
) -> Result<Value<'g>> {
    let (x, axis) = (a.tensor("x")?, a.axis_or(-1)?);
    // Every sort is.
    a.keyword("stable", Item::flag)?;
    Ok(sort(x, axis, a.keyword("descending", Item::flag)?.unwrap_or(false)))
}

pub(super) fn searchsorted<'g>(a: &mut Arguments<'_, 'g>) -> Result<Value<'g>> {
    let (sorted, values) = (a.tensor("x1 a")?, a.required("x2 v", Item::operand)?);
    let side = a.optional("side", |item| choice(item, &[Side::Left, Side::Right], Side::name))?;
    Ok(sorted.searchsorted(values, side.unwrap_or(Side::Left)))
}

pub(super) fn partition<'g>(
    a: &mut Arguments<'_, 'g>,
    partition: fn(Value<'g>, &[Dim], i64) -> Value<'g>,
) -> Result<Value<'g>> {
    let (x, kth) = (a.tensor("x a")?, a.required("kth", |item| item.each(Item::dim))?);
    Ok(partition(x, &kth, a.axis_or(-1)?))
}

pub(super) fn put_along_axis<'g>(a: &mut Arguments<'_, 'g>) -> Result<Value<'g>> {
    let (x, indices) = (a.tensor("x arr")?, a.tensor("indices")?);
    let (values, axis) = (a.required("values", Item::operand)?, a.axis_or(-1)?);
    Ok(x.scatter_along_axis(indices, values, axis, Combine::Set))
}

pub(super) fn reduceat<'g>(a: &mut Arguments<'_, 'g>) -> Result<Value<'g>> {
    let (x, starts, axis) = (a.tensor("x")?, a.tensor("indices")?, a.axis_or(0)?);
    let (combine, clips) =
        (combine(a, Combine::Add)?, a.keyword("clip", Item::flag)? == Some(true));
    Ok(if clips { Value::clipped_reduceat } else { Value::reduceat }(x, starts, axis, combine))
}

pub(super) fn isin<'g>(a: &mut Arguments<'_, 'g>) -> Result<Value<'g>> {
    let found = a.tensor("x1 element")?.isin(a.required("x2 test_elements", Item::operand)?);
    Ok(if a.keyword("invert", Item::flag)?.unwrap_or(false) { !found } else { found })
}

pub(super) fn digitize<'g>(a: &mut Arguments<'_, 'g>) -> Result<Value<'g>> {
    let (x, bins) = (a.tensor("x")?, a.required("bins", Item::operand)?);
    Ok(x.digitize(bins, a.optional("right", Item::flag)?.unwrap_or(false)))
}

pub(super) fn interp<'g>(a: &mut Arguments<'_, 'g>) -> Result<Value<'g>> {
    let (x, xp, fp) =
        (a.floats()?, a.required("xp", Item::operand)?, a.required("fp", Item::operand)?);
    let ends =
        Beyond::Values(a.optional("left", Item::operand)?, a.optional("right", Item::operand)?);
    Ok(x.interp(xp, fp, a.optional("period", Item::operand)?.map_or(ends, Beyond::Period)))
}

pub(super) fn unique<'g>(a: &mut Arguments<'_, 'g>) -> Result<Vec<Value<'g>>> {
    let x = a.tensor("x ar")?;
    let mut wants = |key| Ok::<_, Error>(a.optional(key, Item::flag)?.unwrap_or(false));
    let wanted = [true, wants("return_index")?, wants("return_inverse")?, wants("return_counts")?];
    let axis = a.optional("axis", Item::int)?;
    let equal_nan = a.keyword("equal_nan", Item::flag)?.unwrap_or(true);
    if axis.is_none() && !wanted[1] && !wanted[2] {
        // To sort the elements is faster than to sort their positions.
        let (values, counts) = x.unique_counts(equal_nan);
        return Ok(if wanted[3] { vec![values, counts] } else { vec![values] });
    }
    // In NumPy, a slice that holds a NaN equals no other.
    let all = x.unique_all(axis, equal_nan && (axis.is_none() || x.rank() == 1));
    let all = [all.values, all.indices, all.inverse_indices, all.counts];
    Ok(all.into_iter().zip(wanted).filter_map(|(value, wanted)| wanted.then_some(value)).collect())
}

/// The one of `all` that the item names.
pub(super) fn choice<T: Copy>(item: &Item, all: &[T], name: fn(T) -> &'static str) -> Result<T> {
    let is_named = |own: &T| matches!(item, Item::Text(text) if &**text == name(*own));
    all.iter().copied().find(is_named).map_or_else(
        || {
            let names: Vec<_> = all.iter().map(|&own| format!("\"{}\"", name(own))).collect();
            item.unexpected(&format!("one of {}", names.join(", ")))
        },
        Ok,
    )
}
