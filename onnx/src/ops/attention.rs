//! Attention and rotary position embedding.

use kfuse_ir::{DType, Dim, PadMode, Subscript, Value, keepdims};

use super::linear::matmul;
use super::shape::{join, reshape, share, split_axis};
use super::slice::part;
use super::{Operator, many, one};
use crate::call::Call;
use crate::shapes::{along, fixed, shaped, wide, within};
use crate::stop::{Step, invalid};

pub const OPERATORS: &[Operator] = &[
    many("Attention", 23, 7, attention).with(&[
        "is_causal",
        "kv_num_heads",
        "left_window_size",
        "q_num_heads",
        "qk_matmul_output_mode",
        "right_window_size",
        "scale",
        "softcap",
        "softmax_precision",
    ]),
    one("RotaryEmbedding", 23, 4, rotary).with(&[
        "interleaved",
        "num_heads",
        "rotary_embedding_dim",
    ]),
];

const SWAP_HEADS_AND_TOKENS: [i64; 4] = [0, 2, 1, 3];

/// `x` with the axes batch, head, token and feature, and their lengths. If it has only three, the
/// attribute `heads` splits the last.
fn by_head<'g>(c: &Call<'_, 'g>, x: Value<'g>, heads: &str) -> Step<(Value<'g>, [Dim; 4])> {
    let x = match x.rank() {
        3 => reshape(x, &split_axis(&x.shape(), 2, c.count(heads)?)?)?
            .permute_dims(SWAP_HEADS_AND_TOKENS),
        _ => x,
    };
    match x.shape().try_into() {
        Ok(dims) => Ok((x, dims)),
        Err(_) => invalid(format!("{x} must have three or four axes")),
    }
}

/// Undoes [`by_head`] for a result that is to have the layout and type of the first input.
fn as_first_input<'g>(c: &Call<'_, 'g>, y: Value<'g>) -> Step<Value<'g>> {
    let (first, shape) = (c.input(0)?, y.shape());
    let y = y.astype(first.dtype());
    match &shape[..] {
        [batch, heads, tokens, features] if first.rank() == 3 => reshape(
            y.permute_dims(SWAP_HEADS_AND_TOKENS),
            &[batch.clone(), tokens.clone(), heads * features],
        ),
        _ => Ok(y),
    }
}

fn attention<'g>(c: &Call<'_, 'g>) -> Step<Vec<Value<'g>>> {
    let (queries, [batch, heads, tokens, features]) = by_head(c, c.input(0)?, "q_num_heads")?;
    let (keys, [_, shared_heads, new, _]) = by_head(c, c.alike(1)?, "kv_num_heads")?;
    let (values, _) = by_head(c, c.input(2)?, "kv_num_heads")?;
    let (keys, values, past) = match (c.optional_alike(4)?, c.optional(5)) {
        (None, None) => (keys, values, Dim::default()),
        (Some(old_keys), Some(old_values)) if old_keys.rank() == 4 && c.optional(6).is_none() => {
            let past = old_keys.shape().swap_remove(2);
            (join(c, &[old_keys, keys], 2)?, join(c, &[old_values, values], 2)?, past)
        }
        _ => return invalid("past keys and values go together, with four axes and no lengths"),
    };
    let group = match heads == shared_heads {
        true => 1.into(),
        false => share(&heads, fixed(&shared_heads)?.max(1))?,
    };
    let for_each_head = |x: Value<'g>| wide(x).repeat(&group, 1);

    let scores = matmul(wide(queries), for_each_head(keys).swapaxes(2, 3))?;
    let scaled = match c.attribute("scale") {
        Some(_) => scores * c.float("scale", 1.0)?,
        None => scores * c.g.constant(features, scores.dtype()).rsqrt(),
    };
    let cap = c.float("softcap", 0.0)?;
    let capped = if cap > 0.0 { (scaled / cap).tanh() * cap } else { scaled };
    let bias = bias(c, &[batch, heads, tokens, &past + &new], past, scaled.dtype())?;
    let biased = bias.map_or(capped, |bias| capped + bias);
    let precision = c.dtype("softmax_precision", Some(biased.dtype()))?;
    let mut weights = biased.astype(precision).softmax(-1);
    if let Some(bias) = bias {
        // A query that may see no key gives zeros.
        weights = bias.equal(f64::NEG_INFINITY).all(keepdims(-1)).select(0, weights);
    }
    let shown = match c.int("qk_matmul_output_mode", 0)? {
        0 => scaled,
        1 => capped,
        2 => biased,
        3 => weights,
        other => return invalid(format!("attribute `qk_matmul_output_mode` cannot be {other}")),
    };
    let repeated = for_each_head(values);
    let y = as_first_input(c, matmul(weights.astype(repeated.dtype()), repeated)?)?;
    Ok(vec![y, keys, values, shown.astype(queries.dtype())])
}

/// What is added to scores of this shape: the mask, and -inf for each key that a query may not see.
fn bias<'g>(
    c: &Call<'_, 'g>,
    shape: &[Dim; 4],
    past: Dim,
    dtype: DType,
) -> Step<Option<Value<'g>>> {
    let [batch, _, tokens, total] = shape;
    let key = c.g.arange(total);
    let (mut bias, mut rules) = (None, Vec::new());
    if let Some(mask) = c.optional(3) {
        let Some(length) = mask.shape().pop() else { return invalid("its mask has no axis") };
        let added = match mask.dtype() {
            DType::Bool => mask.select(c.g.constant(0, dtype), f64::NEG_INFINITY),
            _ => mask.astype(dtype),
        };
        // From opset 24 a mask may be short, and hides the keys past its end. One of a named length
        // is taken to be whole.
        let may_be_short = c.opset >= 24 && length.as_constant().is_some();
        let short = Some(total - &length)
            .filter(|gap| may_be_short && !gap.is_negative())
            .unwrap_or_default();
        bias = Some(within(
            added.pad(-1, 0, short, PadMode::Constant(f64::NEG_INFINITY.into())),
            shape,
        )?);
    }
    let mut first_query = c.g.constant(past, DType::I64);
    if let Some(lengths) = c.optional(6) {
        let lengths = along(shaped(lengths, std::slice::from_ref(batch))?, 0, 4);
        first_query = lengths - tokens.clone();
        rules.push(key.less(lengths));
    }
    let ahead = key - (c.g.arange(tokens).expand_dims(1) + first_query);
    let (left, right) = (c.int("left_window_size", -1)?, c.int("right_window_size", -1)?);
    rules.extend(c.flag("is_causal", false)?.then(|| ahead.less_equal(0)));
    rules.extend((left >= 0).then(|| ahead.greater_equal(-left)));
    rules.extend((right >= 0).then(|| ahead.less_equal(right)));
    let Some(seen) = rules.into_iter().reduce(|all, rule| all & rule) else { return Ok(bias) };
    Ok(Some(seen.select(bias.unwrap_or_else(|| c.g.constant(0, dtype)), f64::NEG_INFINITY)))
}

fn rotary<'g>(c: &Call<'_, 'g>) -> Step<Value<'g>> {
    let (x, [batch, _, tokens, features]) = by_head(c, c.input(0)?, "num_heads")?;
    let rotated = match c.int("rotary_embedding_dim", 0)? {
        0 => fixed(&features)?,
        rotated => rotated,
    };
    if rotated < 0 || rotated % 2 != 0 || (&features - rotated).is_negative() {
        return invalid(format!("it cannot rotate {rotated} of {features} features"));
    }
    let half = Dim::from(rotated / 2);
    let table = |position: usize| -> Step<Value<'g>> {
        let table = c.alike(position)?;
        let rows = c.optional(3).map_or(table, |positions| table.take(positions, 0));
        let shape = [batch.clone(), tokens.clone(), half.clone()];
        Ok(wide(within(rows, &shape)?).expand_dims(-3))
    };
    let (cos, sin, x) = (table(1)?, table(2)?, wide(x));
    let every = |start: i64, stop: i64, step| {
        x.slice(3, Subscript::Slice { start: Some(start.into()), stop: Some(stop.into()), step })
    };
    let rotate = |a: Value<'g>, b: Value<'g>| [cos * a - sin * b, sin * a + cos * b];
    let front = match c.flag("interleaved", false)? {
        true => {
            c.g.stack(&rotate(every(0, rotated, 2), every(1, rotated, 2)), -1)
                .reshape(every(0, rotated, 1).shape())
        }
        false => c.g.concat(&rotate(every(0, rotated / 2, 1), every(rotated / 2, rotated, 1)), 3),
    };
    as_first_input(c, join(c, &[front, part(x, 3, rotated.into(), features)], 3)?)
}
