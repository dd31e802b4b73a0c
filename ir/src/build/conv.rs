//! Convolution, as a matrix product whose rows are windows. Channels go last, so that the shared
//! axis of the product runs through memory.

use super::window::Slide;
use super::{Operand, Value};
use crate::{Dim, Error, Result, checked_product};

/// The options of [`Value::conv`] and [`Value::conv_transpose`]. Each list has one entry for each
/// spatial axis, or one for all, or none for the default.
#[derive(Clone, Debug)]
pub struct ConvOptions {
    /// The distance between windows. By default 1.
    pub stride: Vec<i64>,
    /// The zeros before and after. A transposed convolution drops as many of its results.
    pub padding: Vec<[Dim; 2]>,
    /// The distance between the elements of a window. By default 1.
    pub dilation: Vec<i64>,
    /// How many groups the channels form. A result depends only on the channels of its group.
    pub groups: i64,
}

impl Default for ConvOptions {
    fn default() -> Self {
        ConvOptions { stride: Vec::new(), padding: Vec::new(), dilation: Vec::new(), groups: 1 }
    }
}

impl<'g> Value<'g> {
    /// The cross-correlation of `[batch, channels, lengths...]` with weights of shape
    /// `[out_channels, channels / groups, window...]`, as in PyTorch. The batch axis is optional.
    ///
    /// Each element is one of a [`matmul`](Value::matmul), over the window's positions in row-major
    /// order with the channels innermost.
    pub fn conv(self, weights: impl Into<Operand<'g>>, options: &ConvOptions) -> Value<'g> {
        self.convolution("conv", weights.into(), options, |x, w, slides| {
            let (shape, groups) = (w.shape(), Dim::from(options.groups));
            let first = x.rank() - slides.len();
            let (channels, wanted) = (&x.dims()[first - 1], &shape[1] * &groups);
            if *channels != wanted {
                return Err(Error::graph(format!(
                    "the input has {channels} channels, and the weights take {wanted}{}",
                    if groups.is(1) { String::new() } else { format!(" in {groups} groups") }
                )));
            }
            let columns = per_group("output", &shape[0], &groups)?;
            (first..)
                .zip(slides)
                .try_for_each(|(axis, slide)| slide.check_fit(&x.dims()[axis], axis))?;
            let grouped = i64::from(!groups.is(1));
            let split = match grouped {
                0 => w,
                _ => w.reshape([&[groups, columns], &shape[1..]].concat()),
            };
            let order = (0..grouped).chain(grouped + 2..shape.len() as i64 + grouped);
            let order: Vec<_> = order.chain([grouped + 1, grouped]).collect();
            let matrices = split.permute_dims(&order[..]);
            let windows = x.channels_last(slides.len()).windows(1, slides, x.number(0.0));
            windows.times_weights(slides.len(), matrices, options.groups, &shape[1..])
        })
    }

    /// Checks what both convolutions take, and gives the channels-last result of `compute` the
    /// layout of the input.
    pub(super) fn convolution(
        self,
        function: &str,
        weights: Operand<'g>,
        options: &ConvOptions,
        compute: impl FnOnce(Value<'g>, Value<'g>, &[Slide]) -> Result<Value<'g>>,
    ) -> Value<'g> {
        self.attempt(|| {
            let both = self.builder.promote(function, vec![self.into(), weights], false)?;
            let (x, w) = (both[0], both[1]);
            let checked = || {
                if w.rank() < 3 || ![w.rank(), w.rank() - 1].contains(&x.rank()) {
                    return Err(Error::graph(
                        "the weights need two axes of channels and then the window's, and the \
                         input as many axes, or one fewer without a batch",
                    ));
                } else if options.groups < 1 {
                    return Err(Error::graph(format!("there cannot be {} groups", options.groups)));
                }
                let ConvOptions { stride, padding, dilation, .. } = options;
                compute(x, w, &Slide::each(&w.dims()[2..], stride, padding, dilation)?)
            };
            let y =
                checked().map_err(|error| error.within(&format!("{function} of {x} by {w}")))?;
            Ok(if x.rank() < w.rank() { y.moveaxis(-1, 1).squeeze(0) } else { y.moveaxis(-1, 1) })
        })
    }

    /// The input of a convolution as `[batch, lengths..., channels]`.
    pub(super) fn channels_last(self, spatial: usize) -> Value<'g> {
        if self.rank() == spatial + 1 { self.expand_dims(0) } else { self }.moveaxis(1, -1)
    }

    /// Multiplies windows `[batch, counts..., channels, window...]` by weights whose elements lie as
    /// `[groups, window..., channels / groups, columns]`, for `[batch, counts..., groups * columns]`.
    /// `terms` has the channels of a group and then the window.
    pub(super) fn times_weights(
        self,
        spatial: usize,
        weights: Value<'g>,
        groups: i64,
        terms: &[Dim],
    ) -> Result<Value<'g>> {
        // After a fault, values have no axes.
        if self.builder.fault().is_some() {
            return Ok(self);
        }
        let (shape, axis) = (self.shape(), spatial as i64 + 1);
        let (rows, window) = (&shape[..=spatial], &shape[spatial + 2..]);
        let with = |last: &[Dim]| [rows, last].concat();
        let (depth, columns) =
            (checked_product(terms)?, weights.dims()[weights.rank() - 1].clone());
        if groups == 1 {
            let left = self.moveaxis(axis, -1).reshape(with(std::slice::from_ref(&depth)));
            return Ok(left.matmul(weights.reshape([depth, columns])));
        }
        let (groups, channels) = (Dim::from(groups), &terms[0]);
        let right = weights.reshape([&groups, &depth, &columns]);
        let product = if channels.is(1) {
            self.reshape(with(&[groups.clone(), 1.into(), depth])).matmul(right)
        } else {
            let split = self.reshape(with(&[&[groups.clone(), channels.clone()], window].concat()));
            let order = [axis].into_iter().chain(0..axis).chain(axis + 2..split.rank() as i64);
            let left = split.permute_dims(&order.chain([axis + 1]).collect::<Vec<_>>()[..]);
            let product = left.reshape([&groups, &checked_product(rows)?, &depth]).matmul(right);
            product.swapaxes(0, 1)
        };
        Ok(product.reshape(with(&[groups * columns])))
    }
}

/// How many of these channels each group has.
pub(super) fn per_group(side: &str, channels: &Dim, groups: &Dim) -> Result<Dim> {
    channels.exact_div(groups).ok_or_else(|| {
        Error::graph(format!("{channels} {side} channels do not divide into {groups} groups"))
    })
}
