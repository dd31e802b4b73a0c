//! Transposed convolution, with no zeros put between the input's elements.
//!
//! Input `i` and tap `j` meet at position `i * stride + j * dilation`. So the positions with one
//! remainder by the stride, a *phase*, are a plain convolution with some of the taps. Neighbouring
//! phases that read the same windows are columns of one product, and the results are interleaved.

use num_integer::Integer;

use super::conv::per_group;
use super::window::{Slide, per_axis};
use super::{ConvOptions, Operand, PadMode, Value};
use crate::limits::MAX_PHASES;
use crate::{Dim, Error, Result, checked_product};

impl<'g> Value<'g> {
    /// The transpose of [`conv`](Value::conv), with weights of shape
    /// `[channels, out_channels / groups, window...]`, as in PyTorch. `output_padding` lengthens the
    /// result at the end of each spatial axis. The window and the padding must be numbers.
    pub fn conv_transpose(
        self,
        weights: impl Into<Operand<'g>>,
        options: &ConvOptions,
        output_padding: &[i64],
    ) -> Value<'g> {
        self.convolution("conv_transpose", weights.into(), options, |x, w, slides| {
            let (shape, groups) = (w.shape(), Dim::from(options.groups));
            let (dims, first) = (x.dims(), x.rank() - slides.len());
            if dims[first - 1] != shape[0] {
                return Err(Error::graph(format!(
                    "the input has {} channels, and the weights take {}",
                    dims[first - 1],
                    shape[0]
                )));
            }
            let channels = per_group("input", &shape[0], &groups)?;
            let extra = per_axis("output_padding", output_padding, 0, slides.len())?;
            let axes = slides.iter().zip(&dims[first..]).zip(extra);
            let axes = axes.map(|((slide, length), extra)| Axis::new(slide, length, extra));
            let axes = axes.collect::<Result<Vec<_>>>()?;
            if axes.iter().map(|axis| axis.runs.len()).fold(1, usize::saturating_mul) > MAX_PHASES {
                return Err(too_many_phases());
            }
            let weights = w.reshape([&[groups, channels], &shape[1..]].concat());
            let input = x.channels_last(axes.len());
            if x.builder.fault().is_some() {
                return Ok(x);
            }
            let phases = Phases { input, weights, groups: options.groups, axes: &axes };
            let lengths = axes.iter().map(|axis| &axis.rounds * axis.stride);
            let whole = phases.joined(&[])?.reshape(phases.result_shape(lengths));
            Ok((1..).zip(&axes).fold(whole, |y, (place, axis)| {
                y.strided_slice(place, Some(axis.skip.into()), Some(&axis.length + axis.skip), 1)
            }))
        })
    }
}

/// One spatial axis. A *round* is `stride` positions of the result, one of each phase.
struct Axis {
    stride: i64,
    /// The distance between the taps of a phase, and between the inputs that they meet.
    tap_step: i64,
    input_step: i64,
    /// The rounds that the result overlaps, and the first of them.
    rounds: Dim,
    first_round: i64,
    /// Where in the first round the result begins, and its length.
    skip: i64,
    length: Dim,
    runs: Vec<Run>,
}

/// Neighbouring phases, each of which has the taps after those of the one before.
#[derive(Clone, Copy, Default)]
struct Run {
    phases: i64,
    first_tap: i64,
    /// How many each phase has. With none, the results are 0.
    taps: i64,
    /// By how many rounds the first tap moves an input on.
    delay: i64,
}

impl Axis {
    fn new(slide: &Slide, input: &Dim, extra: i64) -> Result<Axis> {
        let numbers = [&slide.length, &slide.padding[0], &slide.padding[1]].map(Dim::as_constant);
        let [Some(window), Some(before), Some(after)] = numbers else {
            return Err(Error::graph("the window and the padding must be numbers"));
        };
        let (stride, dilation) = (slide.step, slide.dilation);
        if extra < 0 {
            return Err(Error::graph(format!("`output_padding` cannot be {extra}")));
        }
        let spread = (input - 1) * stride;
        let length = &spread + &slide.span() + extra - before - after;
        let parts = [&spread, &slide.span(), &extra.into(), &length];
        if let Some(excess) = parts.into_iter().find_map(Dim::excess) {
            return Err(Error::graph(format!("a length of the result is {excess}")));
        } else if length.bounds().1 < 1 {
            return Err(Error::graph(format!(
                "a padding of {before} and {after} leaves the result a length of {length}"
            )));
        }
        let common = stride.gcd(&dilation);
        let tap_step = stride / common;
        let run = |first_tap: i64, phases| {
            let (delay, phase) = (first_tap * dilation).div_rem(&stride);
            let taps = (window - first_tap + tap_step - 1) / tap_step;
            (phase, Run { phases, first_tap, taps, delay })
        };
        let (used, longer) = (window.min(tap_step), window % tap_step);
        let mut tapped = match dilation {
            1 => vec![run(0, longer), run(longer, used - longer)],
            _ if used > MAX_PHASES as i64 => return Err(too_many_phases()),
            _ => (0..used).map(|tap| run(tap, 1)).collect(),
        };
        tapped.retain(|(_, run)| run.phases > 0);
        tapped.sort_by_key(|(phase, _)| *phase);
        let (mut runs, mut next) = (Vec::new(), 0);
        for (phase, run) in tapped.into_iter().chain([(stride, Run::default())]) {
            runs.extend([Run { phases: phase - next, ..Run::default() }, run]);
            next = phase + run.phases;
        }
        runs.retain(|run| run.phases > 0);
        let (first_round, skip) = before.div_rem(&stride);
        let (rounds, input_step) = ((&length + skip).ceil_div(stride), dilation / common);
        Ok(Axis { stride, tap_step, input_step, rounds, first_round, skip, length, runs })
    }
}

fn too_many_phases() -> Error {
    Error::graph(format!("the strides and dilations are beyond the limit of {MAX_PHASES} phases"))
}

struct Phases<'a, 'g> {
    /// `[batch, lengths..., channels]`
    input: Value<'g>,
    /// `[groups, channels / groups, out_channels / groups, window...]`
    weights: Value<'g>,
    groups: i64,
    axes: &'a [Axis],
}

impl<'g> Phases<'_, 'g> {
    /// `[batch, middle..., out_channels]`
    fn result_shape(&self, middle: impl Iterator<Item = Dim>) -> Vec<Dim> {
        let (batch, channels) =
            (self.input.dims()[0].clone(), &self.weights.dims()[2] * self.groups);
        [batch].into_iter().chain(middle).chain([channels]).collect()
    }

    /// `[batch, rounds, phases, rounds, phases, ..., out_channels]`, with the phases of the `chosen`
    /// runs on the first axes, and all phases on the others.
    fn joined(&self, chosen: &[Run]) -> Result<Value<'g>> {
        let builder = self.input.builder;
        let shape = self.result_shape(self.axes.iter().enumerate().flat_map(|(place, axis)| {
            [axis.rounds.clone(), chosen.get(place).map_or(axis.stride, |run| run.phases).into()]
        }));
        if chosen.last().is_some_and(|run| run.taps == 0) {
            return Ok(self.input.number(0.0).broadcast_to(shape));
        }
        let Some(axis) = self.axes.get(chosen.len()) else {
            return Ok(self.product(chosen)?.reshape(shape));
        };
        let parts = axis.runs.iter().map(|&run| self.joined(&[chosen, &[run]].concat()));
        Ok(builder.concat(&parts.collect::<Result<Vec<_>>>()?, 2 * chosen.len() as i64 + 2))
    }

    /// The elements of [`joined`](Self::joined) for one run on each axis.
    fn product(&self, runs: &[Run]) -> Result<Value<'g>> {
        let (zero, spatial) = (self.input.number(0.0), runs.len() as i64);
        let (mut input, mut weights, mut slides) = (self.input, self.weights, Vec::new());
        for (place, (axis, run)) in self.axes.iter().zip(runs).enumerate() {
            let (length, dilation) = (run.taps.into(), axis.input_step);
            let slide = Slide { length, step: 1, dilation, padding: Default::default() };
            let start = axis.first_round - run.delay - (run.taps - 1) * dilation;
            let read = &axis.rounds - 1 + slide.span();
            let past = &read + start - &self.input.dims()[place + 1];
            let past = past.as_constant().expect("rounds and inputs differ by a number");
            let (before, from) = ((-start).max(0), Dim::from(start.max(0)));
            input =
                input.pad(place as i64 + 1, before, past.max(0), PadMode::Constant(zero.into()));
            input = input.strided_slice(place + 1, Some(from.clone()), Some(from + read), 1);
            slides.push(slide);

            let stop = run.first_tap + run.phases + (run.taps - 1) * axis.tap_step;
            weights =
                weights.strided_slice(place + 3, Some(run.first_tap.into()), Some(stop.into()), 1);
            // The last tap meets the first input of a window.
            weights = match run.taps {
                1 => weights.expand_dims(-1),
                taps => {
                    weights.sliding_window_view(taps, place as i64 + 3, 1, axis.tap_step).flip(-1)
                }
            };
        }
        let (taps, phases) = (spatial + 3..2 * spatial + 3, 3..spatial + 3);
        let order: Vec<_> =
            [0].into_iter().chain(taps).chain([1]).chain(phases).chain([2]).collect();
        let (groups, shape) = (Dim::from(self.groups), self.weights.shape());
        let terms = [shape[1].clone()].into_iter().chain(runs.iter().map(|run| run.taps.into()));
        let terms: Vec<Dim> = terms.collect();
        let columns = runs.iter().map(|run| run.phases.into()).chain([shape[2].clone()]);
        let columns: Vec<Dim> = columns.collect();
        let matrices = [groups.clone(), checked_product(&terms)?, checked_product(&columns)?];
        let matrices = weights.permute_dims(&order[..]).reshape(matrices);
        let windows = input.windows(1, &slides, zero);
        let product = windows.times_weights(runs.len(), matrices, self.groups, &terms)?;

        let rounds = self.axes.iter().map(|axis| axis.rounds.clone());
        let split = [self.input.dims()[0].clone()].into_iter().chain(rounds).chain([groups]);
        let pairs = (1..=spatial).flat_map(|axis| [axis, axis + spatial + 1]);
        let order = [0].into_iter().chain(pairs).chain([spatial + 1, 2 * spatial + 2]);
        let split = product.reshape(split.chain(columns).collect::<Vec<_>>());
        Ok(split.permute_dims(&order.collect::<Vec<_>>()[..]))
    }
}
