//! The functions of the language: their names and parameters. The builder gives them meaning.

use super::arguments::Arguments;
use super::item::{Item, type_names};
use super::precision::{Floats, evaluate};
use super::{irregular, statistics, windows};
use crate::build::Literal;
use crate::build::elementwise::ELEMENTWISE;
use crate::float_mode::in_default_mode;
use crate::op::Reducer;
use crate::suggest::did_you_mean;
use crate::{
    Axes, Builder, DType, Dim, Error, Operand, PadMode, Result, Value, checked_product, slice,
};

type Definition = for<'g> fn(&mut Arguments<'_, 'g>) -> Result<Value<'g>>;

/// Each function's spellings, with spaces between. These go before the elementwise table.
const FUNCTIONS: &[(&str, Definition)] = &[
    ("where", |a| {
        Ok(a.tensor("condition")?
            .select(a.required("x", Item::operand)?, a.required("y", Item::operand)?))
    }),
    ("astype", |a| {
        Ok(a.builder.constant(a.required("x", Item::operand)?, a.required("dtype", Item::dtype)?))
    }),
    ("bitcast", |a| Ok(a.tensor("x")?.bitcast(a.required("dtype", Item::dtype)?))),
    ("clip", clip),
    ("sum", |a| typed(a, |a, x| Ok(x.sum(a.reduced()?)))),
    ("prod", |a| {
        let prod = if rescales(a)? { Value::prod } else { Value::plain_prod };
        typed(a, |a, x| Ok(prod(x, a.reduced()?)))
    }),
    ("max amax", |a| extreme(a, Reducer::Max, Value::maximum)),
    ("min amin", |a| extreme(a, Reducer::Min, Value::minimum)),
    ("argmax", |a| Ok(a.tensor("x")?.argmax(a.reduced()?))),
    ("argmin", |a| Ok(a.tensor("x")?.argmin(a.reduced()?))),
    ("any", |a| Ok(a.tensor("x")?.any(a.reduced()?))),
    ("all", |a| Ok(a.tensor("x")?.all(a.reduced()?))),
    ("count_nonzero", |a| Ok(a.tensor("x")?.astype(DType::Bool).sum(a.reduced()?))),
    ("mean", |a| Ok(a.floats()?.mean(a.reduced()?))),
    ("var", |a| Ok(a.floats()?.var(a.reduced()?, correction(a)?))),
    ("std", |a| Ok(a.floats()?.std(a.reduced()?, correction(a)?))),
    ("logsumexp", |a| Ok(a.floats()?.logsumexp(a.reduced()?))),
    ("cumulative_sum cumsum", |a| typed(a, |a, x| running(a, x, Value::cumulative_sum, 0))),
    ("cumulative_prod cumprod", |a| {
        let scan = if rescales(a)? { Value::cumulative_prod } else { Value::plain_cumulative_prod };
        typed(a, |a, x| running(a, x, scan, 1))
    }),
    ("cumulative_max", |a| a.tensor("x").and_then(|x| along(a, x, Value::cumulative_max))),
    ("cumulative_min", |a| a.tensor("x").and_then(|x| along(a, x, Value::cumulative_min))),
    ("scatter", irregular::scatter),
    ("scatter_along_axis", irregular::scatter_along_axis),
    ("sort", |a| irregular::sort(a, Value::sort)),
    ("argsort", |a| irregular::sort(a, Value::argsort)),
    ("searchsorted", irregular::searchsorted),
    ("partition", |a| irregular::partition(a, Value::partition)),
    ("argpartition", |a| irregular::partition(a, Value::argpartition)),
    ("put_along_axis", irregular::put_along_axis),
    ("reduceat", irregular::reduceat),
    ("isin", irregular::isin),
    ("digitize", irregular::digitize),
    ("interp", irregular::interp),
    ("bincount", statistics::bincount),
    ("median", |a| Ok(a.tensor("x a")?.median(a.reduced()?))),
    ("nanmedian", |a| Ok(a.tensor("x a")?.nanmedian(a.reduced()?))),
    ("quantile", |a| statistics::quantile(a, Value::quantile, false)),
    ("nanquantile", |a| statistics::quantile(a, Value::quantile, true)),
    ("percentile", |a| statistics::quantile(a, Value::percentile, false)),
    ("nanpercentile", |a| statistics::quantile(a, Value::percentile, true)),
    ("flatnonzero", |a| {
        let (x, count) = (a.tensor("x")?, a.optional("size", Item::dim)?);
        Ok(count.map_or_else(|| x.flatnonzero(), |count| x.first_nonzero(count)))
    }),
    ("nonzero", |a| Ok(a.tensor("x")?.nonzero())),
    ("argwhere", |a| Ok(a.tensor("x")?.argwhere())),
    ("compress", |a| {
        let (mask, x) = (a.tensor("condition")?, a.tensor("x a")?);
        along(a, x, |x, axis| x.compress(mask, axis))
    }),
    ("matmul", |a| Ok(a.tensor("x1 x")?.matmul(a.required("x2 y", Item::operand)?))),
    ("einsum", |a| {
        let subscripts = a.required("subscripts", Item::text)?;
        let operands = a.builder.promote("einsum", a.rest("operands", Item::operand)?, false)?;
        Ok(a.builder.einsum(&subscripts, &operands))
    }),
    ("sliding_window_view", windows::sliding_window_view),
    ("conv", windows::conv),
    ("conv_transpose", windows::conv_transpose),
    ("max_pool", windows::max_pool),
    ("avg_pool", windows::avg_pool),
    ("softmax", |a| Ok(a.floats()?.softmax(a.last_axis()?))),
    ("log_softmax", |a| Ok(a.floats()?.log_softmax(a.last_axis()?))),
    ("layer_norm", |a| {
        Ok(a.floats()?.layer_norm(
            factor(a, "weight")?,
            factor(a, "bias")?,
            a.last_axis()?,
            eps(a)?,
        ))
    }),
    ("rms_norm", |a| Ok(a.floats()?.rms_norm(factor(a, "weight")?, a.last_axis()?, eps(a)?))),
    ("reshape", |a| Ok(a.tensor("x")?.reshape(shape(a)?))),
    ("ravel flatten", |a| Ok(a.tensor("x")?.reshape([-1]))),
    ("permute_dims transpose", |a| {
        let x = a.tensor("x")?;
        Ok(a.axis_list()?.map_or_else(|| reversed(x), |axes| x.permute_dims(&axes[..])))
    }),
    ("matrix_transpose", |a| Ok(a.tensor("x")?.swapaxes(-1, -2))),
    ("swapaxes", |a| {
        Ok(a.tensor("x")?
            .swapaxes(a.required("axis1", Item::int)?, a.required("axis2", Item::int)?))
    }),
    ("moveaxis", |a| {
        Ok(a.tensor("x")?
            .moveaxis(a.required("source", Item::int)?, a.required("destination", Item::int)?))
    }),
    ("broadcast_to", |a| Ok(a.tensor("x")?.broadcast_to(shape(a)?))),
    ("expand_dims", |a| Ok(a.tensor("x")?.expand_dims(a.axis_or(0)?))),
    ("squeeze", |a| {
        let x = a.tensor("x")?;
        let ones =
            || (0..).zip(x.shape()).filter(|(_, dim)| dim.is(1)).map(|(axis, _)| axis).collect();
        Ok(x.squeeze(&a.axis_list()?.unwrap_or_else(ones)[..]))
    }),
    ("flip", |a| Ok(a.tensor("x")?.flip(Axes::of(a.axis_list()?, false)))),
    ("roll", roll),
    ("pad", pad),
    ("tile", |a| {
        Ok(a.tensor("x")?.tile(a.required("repetitions reps", |item| item.each(Item::dim))?))
    }),
    ("repeat", |a| {
        let (x, tensor) = (a.tensor("x")?, a.as_tensor());
        let (count, counts) = a.required("repeats", |item| Ok((item.as_dim(), tensor(item)?)))?;
        along(a, x, |x, axis| match count {
            Some(count) => x.repeat(count, axis),
            None => x.repeat_each(counts, axis),
        })
    }),
    ("concat concatenate", |a| Ok(a.builder.concat(&parts(a)?, a.axis_or(0)?))),
    ("stack", |a| Ok(a.builder.stack(&parts(a)?, a.axis_or(0)?))),
    ("take", |a| {
        let (x, indices) = (a.tensor("x")?, a.tensor("indices")?);
        along(a, x, |x, axis| x.take(indices, axis))
    }),
    ("take_along_axis", |a| {
        Ok(a.tensor("x")?.take_along_axis(a.tensor("indices")?, a.axis_or(-1)?))
    }),
    ("update_slice", |a| {
        let (x, part) = (a.tensor("x")?, a.tensor("part")?);
        let start = a.required("start", |item| Ok(item.clone()))?;
        let Item::List(starts) = &start else {
            return Ok(x.update_slice(part, start.operand()?, a.axis_or(0)?));
        };
        let steps = a
            .keyword("step", |item| item.each(Item::int))?
            .unwrap_or_else(|| vec![1; starts.items.len()]);
        let places =
            starts.items.iter().zip(steps).map(|(start, step)| Ok((start.operand()?, step)));
        Ok(x.update_part(part, places.collect::<Result<_>>()?))
    }),
    ("tril", |a| Ok(a.tensor("x")?.tril(a.optional("k", Item::dim)?.unwrap_or_default()))),
    ("triu", |a| Ok(a.tensor("x")?.triu(a.optional("k", Item::dim)?.unwrap_or_default()))),
    ("asarray array", |a| {
        let operand = a.required("x", Item::operand)?;
        made(a, operand)
    }),
    ("arange", arange),
    ("full", |a| {
        let (shape, value) = (shape(a)?, a.required("fill_value", Item::operand)?);
        Ok(made(a, value)?.broadcast_to(shape))
    }),
    ("zeros", |a| Ok(a.builder.full(shape(a)?, 0, float_type(a)?))),
    ("ones", |a| Ok(a.builder.full(shape(a)?, 1, float_type(a)?))),
    ("zeros_like", |a| like(a, |_| Ok(0.into()))),
    ("ones_like", |a| like(a, |_| Ok(1.into()))),
    ("full_like", |a| like(a, |a| a.required("fill_value", Item::operand))),
    ("random_bits", |a| random(a, DType::U32, Builder::random_bits)),
    ("random_uniform", |a| random(a, DType::F32, Builder::random_uniform)),
    ("random_normal", |a| random(a, DType::F32, Builder::random_normal)),
];

type Several = for<'g> fn(&mut Arguments<'_, 'g>) -> Result<Vec<Value<'g>>>;

/// The functions that may give several tensors, which make a tuple.
const SEVERAL: &[(&str, Several)] = &[
    ("top_k", irregular::top_k),
    ("unique", irregular::unique),
    ("histogram", statistics::histogram),
];

pub(super) fn call<'g>(
    builder: &'g Builder,
    function: &str,
    positional: &[Item<'g>],
    named: &[(&str, Item<'g>)],
) -> Result<Item<'g>> {
    let conversion = DType::from_name(function).map(Item::Type);
    let items = positional.iter().chain(named.iter().map(|(_, item)| item)).chain(&conversion);
    evaluate(builder, Floats::of(items), |double| {
        let positional = positional.iter().map(|item| item.in_precision(double));
        let named = named.iter().map(|(key, item)| Ok((*key, item.in_precision(double)?)));
        let (positional, named) =
            (positional.collect::<Result<_>>()?, named.collect::<Result<_>>()?);
        call_with(Arguments::new(builder, function, positional, named))
    })
}

/// For front ends that find functions by name. Not part of kfuse's public surface.
#[doc(hidden)]
impl Builder {
    /// Calls a function of the language. The result may stand for a [fault](Builder::fault).
    /// Where the function gives a tuple, the argument named `result` says which of it is wanted.
    pub fn call_by_name<'g>(
        &'g self,
        function: &str,
        positional: Vec<Item<'g>>,
        mut named: Vec<(&str, Item<'g>)>,
    ) -> Result<Value<'g>> {
        let wanted = named.extract_if(.., |(key, _)| *key == "result").next();
        let wanted = wanted.map_or(Ok(0), |(_, item)| item.int())?;
        let item =
            in_default_mode(|| call_with(Arguments::new(self, function, positional, named)))?;
        let results = item.each(|item| self.to_tensor(item.operand()?))?;
        let absent = || Error::graph(format!("{function} has no result {wanted}"));
        results.get(wanted as usize).copied().ok_or_else(absent)
    }
}

fn call_with<'g>(mut arguments: Arguments<'_, 'g>) -> Result<Item<'g>> {
    let name = arguments.function;
    if let Some((_, define)) = SEVERAL.iter().find(|(known, _)| *known == name) {
        let mut items: Vec<_> = define(&mut arguments)?.into_iter().map(Item::Value).collect();
        arguments.finish()?;
        return if items.len() == 1 { Ok(items.remove(0)) } else { Item::list(items, true) };
    }
    let value = if let Some(function) =
        ELEMENTWISE.iter().find(|f| f.names.contains(&name) && name != "clip")
    {
        let keys =
            if function.names[0] == "atan2" { ["y x1", "x x2", ""] } else { ["x x1", "y x2", "z"] };
        let keys = &keys[..function.arity];
        let operands = keys
            .iter()
            .map(|keys| arguments.required(keys, Item::operand))
            .collect::<Result<_>>()?;
        arguments.builder.call(function, operands)
    } else if let Some((_, define)) =
        FUNCTIONS.iter().find(|(names, _)| names.split(' ').any(|known| known == name))
    {
        define(&mut arguments)?
    } else if let Some(dtype) = DType::from_name(name) {
        arguments.builder.constant(arguments.required("x", Item::operand)?, dtype)
    } else {
        let elementwise = ELEMENTWISE.iter().flat_map(|function| function.names).copied();
        let hint = did_you_mean(
            name,
            elementwise
                .chain(FUNCTIONS.iter().flat_map(|(names, _)| names.split(' ')))
                .chain(SEVERAL.iter().map(|(name, _)| *name))
                .chain(type_names()),
        );
        return Err(Error::graph(format!("there is no function `{name}`{hint}")));
    };
    arguments.finish().map(|()| Item::Value(value))
}

pub(super) fn attribute<'g>(item: &Item<'g>, name: &str) -> Result<Item<'g>> {
    let &Item::Value(x) = item else {
        return item.unexpected(&format!("a tensor before `.{name}`"));
    };
    match name {
        "T" => Ok(Item::Value(reversed(x))),
        "mT" => Ok(Item::Value(x.swapaxes(-1, -2))),
        "shape" => Item::from_shape(x.checked_shape()),
        "size" => checked_product(&x.checked_shape()).map(Item::from_dim),
        "ndim" => Ok(Item::from_dim(x.rank().into())),
        "dtype" => Ok(Item::Type(x.dtype())),
        _ => Err(Error::graph(format!(
            "a tensor has `T`, `mT`, `shape`, `size`, `ndim` and `dtype`, but no `{name}`"
        ))),
    }
}

fn reversed(x: Value) -> Value {
    x.permute_dims(&(0..x.rank() as i64).rev().collect::<Vec<_>>()[..])
}

fn shape(a: &mut Arguments) -> Result<Vec<Dim>> {
    a.required("shape newshape", |item| item.each(Item::dim))
}

fn correction(a: &mut Arguments) -> Result<f64> {
    Ok(a.keyword("correction ddof", Item::float)?.unwrap_or(0.0))
}

fn float_type(a: &mut Arguments) -> Result<DType> {
    Ok(a.optional("dtype", Item::dtype)?.unwrap_or_else(|| a.builder.default_float()))
}

fn rescales(a: &mut Arguments) -> Result<bool> {
    Ok(a.keyword("rescale", Item::flag)?.unwrap_or(true))
}

fn eps(a: &mut Arguments) -> Result<f64> {
    Ok(a.optional("eps", Item::float)?.unwrap_or(1e-5))
}

fn factor<'g>(a: &mut Arguments<'_, 'g>, key: &'static str) -> Result<Option<Value<'g>>> {
    let operand = a.optional(key, Item::operand)?;
    operand.map(|operand| Ok(a.builder.promote(a.function, vec![operand], true)?[0])).transpose()
}

fn parts<'g>(a: &mut Arguments<'_, 'g>) -> Result<Vec<Value<'g>>> {
    let operands = a.required("arrays", |item| match item {
        Item::List(_) => item.each(Item::operand),
        _ => item.unexpected("a list of tensors"),
    })?;
    a.builder.promote(a.function, operands, false)
}

/// With no `axis`, works on the flattened tensor, as NumPy does.
fn along<'g>(
    a: &mut Arguments<'_, 'g>,
    x: Value<'g>,
    work: impl FnOnce(Value<'g>, i64) -> Value<'g>,
) -> Result<Value<'g>> {
    Ok(match a.optional("axis", Item::int)? {
        Some(axis) => work(x, axis),
        None => work(x.reshape([-1]), 0),
    })
}

/// A scan, which with `include_initial` begins with the result for no elements.
fn running<'g>(
    a: &mut Arguments<'_, 'g>,
    x: Value<'g>,
    scan: fn(Value<'g>, i64) -> Value<'g>,
    initial: i64,
) -> Result<Value<'g>> {
    let before = i64::from(a.keyword("include_initial", Item::flag)?.unwrap_or(false));
    along(a, x, |x, axis| scan(x, axis).pad(axis, before, 0, PadMode::Constant(initial.into())))
}

/// With a `dtype`, converts the operand to it, and the result too.
fn typed<'g>(
    a: &mut Arguments<'_, 'g>,
    work: impl FnOnce(&mut Arguments<'_, 'g>, Value<'g>) -> Result<Value<'g>>,
) -> Result<Value<'g>> {
    let (x, dtype) = (a.tensor("x")?, a.keyword("dtype", Item::dtype)?);
    let convert = |x: Value<'g>| dtype.map_or(x, |dtype| x.astype(dtype));
    work(a, convert(x)).map(convert)
}

fn made<'g>(a: &mut Arguments<'_, 'g>, operand: Operand<'g>) -> Result<Value<'g>> {
    match a.optional("dtype", Item::dtype)? {
        Some(dtype) => Ok(a.builder.constant(operand, dtype)),
        None => a.builder.to_tensor(operand),
    }
}

fn like<'g>(
    a: &mut Arguments<'_, 'g>,
    value: impl FnOnce(&mut Arguments<'_, 'g>) -> Result<Operand<'g>>,
) -> Result<Value<'g>> {
    let x = a.tensor("x")?;
    Ok(a.builder.full(
        x.checked_shape(),
        value(a)?,
        a.optional("dtype", Item::dtype)?.unwrap_or(x.dtype()),
    ))
}

fn random<'g>(
    a: &mut Arguments<'_, 'g>,
    usual: DType,
    draw: fn(&'g Builder, Operand<'g>, Operand<'g>, Vec<Dim>, DType) -> Value<'g>,
) -> Result<Value<'g>> {
    let (seed, counter) =
        (a.required("seed", Item::operand)?, a.required("counter", Item::operand)?);
    let shape = shape(a)?;
    Ok(draw(a.builder, seed, counter, shape, a.optional("dtype", Item::dtype)?.unwrap_or(usual)))
}

fn clip<'g>(a: &mut Arguments<'_, 'g>) -> Result<Value<'g>> {
    let x = a.required("x", Item::operand)?;
    let (low, high) =
        (a.optional("min a_min", Item::operand)?, a.optional("max a_max", Item::operand)?);
    let (has_low, has_high) = (low.is_some(), high.is_some());
    let values =
        a.builder.promote("clip", [Some(x), low, high].into_iter().flatten().collect(), false)?;
    let raised = if has_low { values[0].maximum(values[1]) } else { values[0] };
    Ok(if has_high { raised.minimum(values[values.len() - 1]) } else { raised })
}

fn extreme<'g>(
    a: &mut Arguments<'_, 'g>,
    reducer: Reducer,
    combine: fn(Value<'g>, Value<'g>) -> Value<'g>,
) -> Result<Value<'g>> {
    let (x, axes) = (a.tensor("x")?, a.reduced()?);
    let Some(initial) = a.keyword("initial", Item::operand)? else {
        return Ok(x.reduce(reducer, axes, true));
    };
    let both = a.builder.promote(a.function, vec![x.into(), initial], false)?;
    let result = both[0].reduce(reducer, axes, false);
    let changes_nothing = both[1].as_scalar() == Some(reducer.identity(result.dtype()));
    Ok(if changes_nothing { result } else { combine(result, both[1]) })
}

fn roll<'g>(a: &mut Arguments<'_, 'g>) -> Result<Value<'g>> {
    let (x, shifts) = (a.tensor("x")?, a.required("shift", |item| item.each(Item::dim))?);
    match (&shifts[..], a.axis_list()?) {
        ([shift], None) => Ok(x.reshape([-1]).roll(shift, 0).reshape(x.shape())),
        (_, Some(axes)) if shifts.len() == 1 || shifts.len() == axes.len() => Ok(axes
            .iter()
            .zip(shifts.iter().cycle())
            .fold(x, |x, (&axis, shift)| x.roll(shift, axis))),
        (_, Some(axes)) if axes.len() == 1 => {
            Ok(shifts.iter().fold(x, |x, shift| x.roll(shift, axes[0])))
        }
        _ => Err(Error::graph("roll takes one shift, or one for each axis")),
    }
}

fn pad<'g>(a: &mut Arguments<'_, 'g>) -> Result<Value<'g>> {
    let x = a.tensor("x")?;
    let widths = a.required("pad_width", |item| match item {
        Item::List(list) if matches!(list.items.first(), Some(Item::List(_))) => {
            item.each(|pair| pair.each(Item::dim))
        }
        _ => Ok(vec![item.each(Item::dim)?]),
    })?;
    if ![1, x.rank()].contains(&widths.len())
        || widths.iter().any(|pair| !matches!(pair.len(), 1 | 2))
    {
        return Err(Error::graph(format!(
            "pad takes a width, a pair of widths, or a pair for each axis of {x}"
        )));
    }
    let mode = a.optional("mode", |item| match item {
        Item::Text(text) if &**text == "constant" => Ok(None),
        Item::Text(text) if &**text == "edge" => Ok(Some(PadMode::Edge)),
        Item::Text(text) if &**text == "reflect" => Ok(Some(PadMode::Reflect)),
        Item::Text(text) if &**text == "wrap" => Ok(Some(PadMode::Wrap)),
        _ => item.unexpected(r#""constant", "edge", "reflect" or "wrap""#),
    })?;
    let mode = match mode.flatten() {
        Some(mode) => mode,
        None => {
            let value = a.keyword("constant_values", |item| match item {
                Item::List(_) => item.unexpected("one value"),
                _ => item.operand(),
            })?;
            PadMode::Constant(value.unwrap_or_else(|| a.builder.constant(0, x.dtype()).into()))
        }
    };
    let axes = (0..x.rank() as i64).zip(widths.iter().cycle());
    Ok(axes.fold(x, |x, (axis, pair)| x.pad(axis, &pair[0], &pair[pair.len() - 1], mode.clone())))
}

fn arange<'g>(a: &mut Arguments<'_, 'g>) -> Result<Value<'g>> {
    let int = |n| Item::Literal(Literal::Int(n));
    let first = a.required("start", |item| Ok(item.clone()))?;
    let (start, stop) = a
        .optional("stop", |item| Ok(item.clone()))?
        .map_or((int(0), first.clone()), |stop| (first, stop));
    let step = a.optional("step", |item| item.float().map(|_| item.clone()))?.unwrap_or(int(1));
    if step.float()? == 0.0 {
        return Err(Error::graph("the step of arange cannot be 0"));
    }
    let (count, dtype) = match (start.as_dim(), stop.as_dim(), step.int()) {
        (Some(start), Some(stop), Ok(step)) => (slice::count(&start, &stop, step), DType::I64),
        _ => (
            Dim::from(((stop.float()? - start.float()?) / step.float()?).ceil() as i64),
            a.builder.default_float(),
        ),
    };
    let wanted = a.optional("dtype", Item::dtype)?.unwrap_or(dtype);
    let mut value = a.builder.arange(if count.is_negative() { 0.into() } else { count });
    if dtype.is_float() {
        value = value.astype(if wanted == DType::F64 { wanted } else { dtype });
    }
    if step.float()? != 1.0 {
        value = value * step.operand()?;
    }
    if start.as_float() != Some(0.0) {
        value = value + start.operand()?;
    }
    Ok(value.astype(wanted))
}
