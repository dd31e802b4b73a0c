//! Gives a tensor that is made of plain numbers the precision of the tensor that it meets.
//!
//! `sqrt(2)`, `1 / n` and `where(c, 0.1, 0.2)` are `f32` only for want of a type. Each is also built
//! in `f64`, and that version takes its place beside an `f64`. One that meets none is dead code.

use super::item::{Item, dtype_named};
use crate::{Builder, DType, Result};

/// The floats among some items, at any depth of lists.
#[derive(Clone, Copy, Default)]
pub(super) struct Floats {
    /// Whether one has a version in `f64`.
    pub untyped: bool,
    /// Whether one has a type of its own, or is a type; and whether that is `f64`.
    typed: bool,
    double: bool,
}

impl Floats {
    pub fn of<'a, 'g: 'a>(items: impl IntoIterator<Item = &'a Item<'g>>) -> Floats {
        let each = items.into_iter().map(|item| match item {
            Item::Untyped { .. } => Floats { untyped: true, ..Floats::default() },
            Item::Value(value) => Floats::with_type(value.dtype()),
            Item::Type(dtype) => Floats::with_type(*dtype),
            Item::Text(text) => dtype_named(text).map(Floats::with_type).unwrap_or_default(),
            Item::List(list) => list.floats,
            Item::Literal(_) | Item::Size(_) | Item::None => Floats::default(),
        });
        each.fold(Floats::default(), |a, b| Floats {
            untyped: a.untyped | b.untyped,
            typed: a.typed | b.typed,
            double: a.double | b.double,
        })
    }

    fn with_type(dtype: DType) -> Floats {
        Floats { untyped: false, typed: dtype.is_float(), double: dtype == DType::F64 }
    }
}

impl<'g> Item<'g> {
    /// The item with each untyped tensor in one precision.
    pub(super) fn in_precision(&self, double: bool) -> Result<Item<'g>> {
        match self {
            Item::Untyped { single, wide } => Ok(Item::Value(if double { *wide } else { *single })),
            Item::List(list) if list.floats.untyped => {
                let items = list.items.iter().map(|item| item.in_precision(double));
                Item::list(items.collect::<Result<_>>()?, list.is_tuple)
            }
            _ => Ok(self.clone()),
        }
    }
}

/// The result of an operation on items that hold these `floats`. `build` gives it from those items
/// [in one precision](Item::in_precision).
pub(super) fn evaluate<'g>(
    builder: &'g Builder,
    floats: Floats,
    build: impl Fn(bool) -> Result<Item<'g>>,
) -> Result<Item<'g>> {
    let (result, defaulted) = builder.with_default_float(false, || build(false));
    let Ok(Item::Value(single)) = result else { return result };
    let stays_untyped = !floats.typed && single.dtype() == DType::F32;
    if !(floats.untyped || defaulted)
        || !(floats.double || stays_untyped)
        || builder.fault().is_some()
    {
        return result;
    }
    // What only `f32` allows, such as a bitcast to `u32`, has no version in `f64`.
    let (again, _) = builder.with_default_float(true, || build(true));
    Ok(match (again, builder.take_error()) {
        (Ok(Item::Value(wide)), None) if wide.dtype() == single.dtype() => Item::Value(wide),
        (Ok(Item::Value(wide)), None) if stays_untyped => Item::Untyped { single, wide },
        _ => Item::Value(single),
    })
}
