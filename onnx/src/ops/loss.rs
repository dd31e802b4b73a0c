//! The losses of classification.

use kfuse_ir::{DType, Value};

use super::norm::log_softmax;
use super::{Operator, many, one};
use crate::call::Call;
use crate::shapes::{axis, shaped, wide};
use crate::stop::Step;

const LOSS: &[&str] = &["ignore_index", "reduction"];

pub const OPERATORS: &[Operator] = &[
    one("NegativeLogLikelihoodLoss", 12, 3, |c| loss(c, wide(c.input(0)?))).with(LOSS),
    many("SoftmaxCrossEntropyLoss", 12, 3, |c| {
        let scores = c.input(0)?;
        let logs = log_softmax(wide(scores), &[1]);
        Ok(vec![loss(c, logs)?, logs.astype(scores.dtype())])
    })
    .with(LOSS),
];

/// The loss for log probabilities that have the shape of the first input, with classes on axis 1.
fn loss<'g>(c: &Call<'_, 'g>, logs: Value<'g>) -> Step<Value<'g>> {
    let (scores, mut shape) = (c.input(0)?, c.input(0)?.shape());
    let classes = shape.remove(axis(scores, 1)?);
    let labels = shaped(c.input(1)?, &shape)?;
    let ignored =
        c.optional_int("ignore_index")?.map(|label| labels.astype(DType::I64).equal(label));
    let unless_ignored = |x: Value<'g>| ignored.map_or(x, |ignored| ignored.select(0, x));
    // The ignored label need not be a class.
    let labels = unless_ignored(labels);
    let mut losses = -logs.take_along_axis(labels.expand_dims(1), 1).squeeze(1);
    let mut weights = c.g.full(shape, 1, logs.dtype());
    if let Some(by_class) = c.optional_alike(2)? {
        weights = wide(shaped(by_class, &[classes])?).take(labels, 0);
        losses = losses * weights;
    }
    let losses = unless_ignored(losses);
    let result = match c.choice("reduction", &["mean", "sum", "none"])? {
        "none" => losses,
        "sum" => losses.sum(..),
        _ if ignored.is_none() && c.optional(2).is_none() => losses.mean(..),
        _ => losses.sum(..) / unless_ignored(weights).sum(..),
    };
    Ok(result.astype(scores.dtype()))
}
