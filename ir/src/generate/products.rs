//! The steps around matrix products: windows, convolutions, pools, and reductions of a product's rows.

use super::compute::{literal, matmul, partner, within};
use super::pool::Pool;
use super::tensor;
use crate::build::elementwise::Takes;
use crate::{ConvOptions, Dim, PoolOptions, Value, keepdims};

/// The most multiplications in a product, or elements in all the windows of a tensor.
const MOST_WORK: usize = 1 << 21;

pub(super) fn window<'g>(pool: &Pool<'g>, x: Value<'g>) -> Option<Value<'g>> {
    let ((axis, dim), choices) = (pool.axis(x)?, &pool.choices);
    let (step, dilation) = (choices.pick(&[1, 1, 1, 2, 3, 16]), choices.pick(&[1, 1, 1, 2, 5]));
    let numbers = [2, 3, 3, 4, 7, 16, 65, 1].map(Dim::from).into_iter();
    let lengths = numbers.chain([pool.size(), dim.floor_div(2), dim.clone()]);
    let fits = |length: &Dim| {
        (1..=pool.eval(&dim).div_ceil(dilation as usize)).contains(&pool.eval(length))
    };
    let length = choices.pick_any(lengths.filter(fits))?;
    let windows = x.sliding_window_view(&length, axis as i64, step, dilation);
    Some(match choices.below(4) {
        _ if pool.count(&windows.dims()) > MOST_WORK => return None,
        0 => windows.sum(-1),
        1 => windows.matmul(pool.input(x.dtype(), vec![length])),
        _ => windows,
    })
}

/// `x` if it suits as `[batch, channels, lengths...]`, and otherwise a new input that does.
fn image<'g>(pool: &Pool<'g>, x: Value<'g>) -> Value<'g> {
    let (shape, choices) = (x.shape(), &pool.choices);
    if x.rank() >= 3
        && matches!(shape[1].as_constant(), Some(1..=300))
        && shape[2..].iter().all(|dim| pool.eval(dim) > 0)
    {
        return x;
    }
    let batch =
        if pool.first_axis() == 1 { "n".into() } else { choices.pick(&[1, 1, 2, 3]).into() };
    let mut shape: Vec<Dim> = vec![batch];
    let channels = [1, 2, 3, 4, 6, 8, 16, 17, 32, 48, 130].into_iter();
    let channels = channels.filter(|&count| count * count * pool.count(&shape) <= 40_000);
    shape.push(choices.pick_any(channels).unwrap_or(1).into());
    for _ in 0..choices.pick(&[1, 2, 2, 2, 3]) {
        let room = 40_000 / pool.count(&shape);
        let lengths = [1, 2, 4, 5, 7, 8, 9, 14, 16, 17, 33].map(Dim::from).into_iter();
        let lengths = lengths.chain([pool.size(), pool.size(), pool.size()]);
        let length = choices.pick_any(lengths.filter(|dim| (1..=room).contains(&pool.eval(dim))));
        shape.push(length.unwrap_or(1.into()));
    }
    pool.unrelated(x.dtype(), shape)
}

/// A window that fits each spatial axis of `x`, how it slides, and about how many places it has.
fn geometry(pool: &Pool, x: Value) -> (Vec<usize>, ConvOptions, usize) {
    let (choices, mut window, mut options) = (&pool.choices, Vec::new(), ConvOptions::default());
    let mut places = pool.eval(&x.dims()[0]).max(1);
    for dim in &x.dims()[2..] {
        let (length, dilation) =
            (choices.pick(&[1, 2, 3, 3, 3, 4, 7]), choices.pick(&[1, 1, 1, 2]));
        let (stride, half) = (choices.pick(&[1, 1, 1, 2, 2, 3]), (length - 1) * dilation / 2);
        let padding = choices.pick(&[[0, 0], [0, 1], [2 * half, 0], [half, half], [half, half]]);
        let padded = pool.eval(dim) + padding[0] + padding[1];
        window.push(length.min(padded.div_ceil(dilation)));
        options.stride.push(stride as i64);
        options.padding.push(padding.map(Dim::from));
        options.dilation.push(dilation as i64);
        places *= padded.div_ceil(stride);
    }
    (window, options, places)
}

/// A constant, which the compiler may pack, or an input.
fn weights<'g>(pool: &Pool<'g>, x: Value<'g>, shape: &[usize]) -> Value<'g> {
    match pool.choices.chance(50) {
        true => {
            pool.builder.array(tensor(x.dtype(), shape, pool.mix(), pool.choices.word().into()))
        }
        false => pool.input(x.dtype(), shape.iter().map(|&length| length.into()).collect()),
    }
}

/// The number of groups, and the channels of each, in and out, where each pair costs `work`.
fn channels(pool: &Pool, x: Value, work: usize) -> Option<[usize; 3]> {
    let all = pool.eval(&x.dims()[1]);
    let groups =
        [1, 1, 1, 1, 2, 3, all, all].into_iter().filter(|&count| all.is_multiple_of(count));
    let groups = pool.choices.pick_any(groups)?;
    let outputs = if groups > 3 { &[1, 1, 2][..] } else { &[1, 2, 3, 8, 16, 17, 32, 40, 64] };
    let outputs = outputs.iter().copied().filter(|count| work * all * count <= MOST_WORK);
    Some([groups, all / groups, pool.choices.pick_any(outputs)?])
}

/// A convolution, often with the bias and the activation of a layer.
pub(super) fn conv<'g>(pool: &Pool<'g>, x: Value<'g>) -> Option<Value<'g>> {
    let x = within(pool, image(pool, x), Takes::Numbers);
    let (window, options, places) = geometry(pool, x);
    let [groups, inner, outer] = channels(pool, x, places * window.iter().product::<usize>())?;
    let w = weights(pool, x, &[&[groups * outer, inner], &window[..]].concat());
    let y = x.conv(w, &ConvOptions { groups: groups as i64, ..options });
    let bias = || weights(pool, x, &[vec![groups * outer], vec![1; window.len()]].concat());
    Some(if pool.choices.chance(50) { (y + bias()).relu() } else { y })
}

pub(super) fn conv_transpose<'g>(pool: &Pool<'g>, x: Value<'g>) -> Option<Value<'g>> {
    let x = within(pool, image(pool, x), Takes::Numbers);
    let (window, mut options, _) = geometry(pool, x);
    // What is dropped leaves at least one element.
    for (padding, length) in options.padding.iter_mut().zip(&window) {
        *padding = padding.clone().map(|width| pool.eval(&width).min((length - 1) / 2).into());
    }
    let places = x.dims()[2..].iter().map(|dim| pool.eval(dim) + 2).product::<usize>();
    let work = places * pool.eval(&x.dims()[0]).max(1) * window.iter().product::<usize>();
    let [groups, inner, outer] = channels(pool, x, work)?;
    let w = weights(pool, x, &[&[groups * inner, outer], &window[..]].concat());
    let extra = [pool.choices.pick(&[0, 0, 1])];
    Some(x.conv_transpose(w, &ConvOptions { groups: groups as i64, ..options }, &extra))
}

pub(super) fn pooling<'g>(pool: &Pool<'g>, x: Value<'g>) -> Option<Value<'g>> {
    let x = image(pool, x);
    let (window, ConvOptions { stride, padding, dilation, .. }, places) = geometry(pool, x);
    if places * pool.eval(&x.dims()[1]) * window.iter().product::<usize>() > MOST_WORK {
        return None;
    }
    let (ceil_mode, count_include_pad) = (pool.choices.chance(30), pool.choices.chance(50));
    let options = PoolOptions { stride, padding, dilation, ceil_mode, count_include_pad };
    let (name, value) = match pool.choices.chance(40) {
        true => ("avg_pool", within(pool, x, Takes::Floats).avg_pool(window, &options)),
        false => ("max_pool", x.max_pool(window, &options)),
    };
    pool.draw(name);
    Some(value)
}

/// A product with something elementwise after it, unless it has no row to reduce.
fn scores<'g>(pool: &Pool<'g>, x: Value<'g>) -> Option<Value<'g>> {
    let product = matmul(pool, x)?;
    let columns = product.shape().pop().filter(|_| product.rank() > pool.first_axis())?;
    if pool.eval(&columns) == 0 || !pool.fits(&product.dims()) {
        return None;
    }
    Some(match pool.choices.below(6) {
        0 | 1 => product * literal(pool, product.dtype()),
        2 => product + partner(pool, product),
        3 if product.rank() > pool.first_axis() + 1 => product.tril(0),
        _ => product,
    })
    .filter(|scores| scores.rank() == product.rank() && scores.dims().last() == Some(&columns))
}

/// A product, and a reduction of each of its rows.
pub(super) fn product_rows<'g>(pool: &Pool<'g>, x: Value<'g>) -> Option<Value<'g>> {
    let scores = scores(pool, x)?;
    let floats = || within(pool, scores, Takes::Floats);
    Some(match pool.choices.below(7) {
        0 => scores.sum(-1),
        1 => scores.argmin(-1),
        2 => scores.max(keepdims(-1)),
        3 => floats().logsumexp(-1),
        4 => floats().layer_norm(None, None, -1, 1e-5),
        _ => floats().softmax(-1),
    })
}

/// A product, a function of its rows, and a product of that with another matrix.
pub(super) fn attention<'g>(pool: &Pool<'g>, x: Value<'g>) -> Option<Value<'g>> {
    let scores = scores(pool, within(pool, x, Takes::Floats))?;
    match pool.choices.below(6) {
        0 => matmul(pool, scores.relu()),
        1 => matmul(pool, scores - scores.max(keepdims(-1))),
        _ => matmul(pool, scores.softmax(-1)),
    }
}
