//! The parameters of histograms and quantiles.

use super::arguments::Arguments;
use super::irregular::choice;
use super::item::Item;
use crate::{Axes, Bins, Error, Operand, QuantileMethod, QuantileOptions, Result, Value};

const METHODS: [(&str, QuantileMethod); 13] = [
    ("inverted_cdf", QuantileMethod::InvertedCdf),
    ("averaged_inverted_cdf", QuantileMethod::AveragedInvertedCdf),
    ("closest_observation", QuantileMethod::ClosestObservation),
    ("interpolated_inverted_cdf", QuantileMethod::InterpolatedInvertedCdf),
    ("hazen", QuantileMethod::Hazen),
    ("weibull", QuantileMethod::Weibull),
    ("linear", QuantileMethod::Linear),
    ("median_unbiased", QuantileMethod::MedianUnbiased),
    ("normal_unbiased", QuantileMethod::NormalUnbiased),
    ("lower", QuantileMethod::Lower),
    ("higher", QuantileMethod::Higher),
    ("midpoint", QuantileMethod::Midpoint),
    ("nearest", QuantileMethod::Nearest),
];

pub(super) fn quantile<'g>(
    a: &mut Arguments<'_, 'g>,
    quantile: fn(Value<'g>, Operand<'g>, Axes, &QuantileOptions) -> Value<'g>,
    ignore_nan: bool,
) -> Result<Value<'g>> {
    let (x, q, axes) = (a.tensor("x a")?, a.required("q", Item::operand)?, a.reduced()?);
    let method = a.keyword("method", |item| Ok(choice(item, &METHODS, |(name, _)| name)?.1))?;
    let (method, dtype) = (method.unwrap_or_default(), a.keyword("dtype", Item::dtype)?);
    Ok(quantile(x, q, axes, &QuantileOptions { method, ignore_nan, dtype }))
}

pub(super) fn bincount<'g>(a: &mut Arguments<'_, 'g>) -> Result<Value<'g>> {
    let (x, weights) = (a.tensor("x")?, a.optional("weights", a.as_tensor())?);
    match (a.optional("minlength", Item::dim)?, a.keyword("length", Item::dim)?) {
        (Some(_), Some(_)) => Err(Error::graph("bincount takes `minlength` or `length`, not both")),
        (_, Some(length)) => Ok(x.bincount_to(weights, length)),
        (minlength, None) => Ok(x.bincount(weights, minlength.unwrap_or_default())),
    }
}

pub(super) fn histogram<'g>(a: &mut Arguments<'_, 'g>) -> Result<Vec<Value<'g>>> {
    let x = a.tensor("x a")?;
    let bins = a.optional("bins", |item| {
        item.as_dim()
            .map_or_else(|| item.operand().map(Bins::Edges), |count| Ok(Bins::Count(count)))
    })?;
    let range = a.optional("range", |item| match &item.each(Item::operand)?[..] {
        [low, high] => Ok((low.clone(), high.clone())),
        _ => item.unexpected("a pair of numbers"),
    })?;
    let bins = match (bins.unwrap_or(Bins::Count(10.into())), range) {
        (Bins::Count(count), Some((low, high))) => Bins::Range(count, low, high),
        (bins, _) => bins,
    };
    let density = a.optional("density", Item::flag)?.unwrap_or(false);
    let (counts, edges) = x.histogram(bins, a.optional("weights", a.as_tensor())?, density);
    Ok(vec![counts, edges])
}
