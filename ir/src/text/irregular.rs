//! The parameters of the functions that scatter, sort and search.

use super::arguments::Arguments;
use super::item::Item;
use crate::op::{Combine, Side};
use crate::{Operand, Result, Value};

type Scatter<'g> = fn(Value<'g>, Value<'g>, Operand<'g>, i64, Combine) -> Value<'g>;

/// Its `axis` is `usual` if it is left out.
pub(super) fn scatter<'g>(
    a: &mut Arguments<'_, 'g>,
    scatter: Scatter<'g>,
    usual: i64,
) -> Result<Value<'g>> {
    let (x, indices) = (a.tensor("x")?, a.tensor("indices")?);
    let (values, axis) = (a.required("values", Item::operand)?, a.axis_or(usual)?);
    let combine = a.optional("combine", |item| choice(item, &Combine::ALL, Combine::name))?;
    Ok(scatter(x, indices, values, axis, combine.unwrap_or(Combine::Set)))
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
