//! Medians and quantiles, with NumPy's arithmetic.
//!
//! Where the ranks are known as the graph is built, each is a slice of a sort, which compiles to a
//! selection.

use super::elementwise::Takes;
use super::{Axes, Builder, Kind, Operand, PadMode, Value};
use crate::fault::Fault;
use crate::scalar::Scalar;
use crate::slice::Bounds;
use crate::{DType, Dim, Error, Result, checked_product};

/// For more quantiles than this, one whole sort is cheaper than a selection of each.
const MOST_SELECTED: usize = 4;

/// How a quantile that lies between two elements is estimated. These are NumPy's methods.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum QuantileMethod {
    InvertedCdf,
    AveragedInvertedCdf,
    ClosestObservation,
    InterpolatedInvertedCdf,
    Hazen,
    Weibull,
    #[default]
    Linear,
    MedianUnbiased,
    NormalUnbiased,
    Lower,
    Higher,
    Midpoint,
    Nearest,
}

/// The options of [`Value::quantile`].
#[derive(Clone, Copy, Debug, Default)]
pub struct QuantileOptions {
    /// By default linear interpolation.
    pub method: QuantileMethod,
    /// Whether NaNs are left out. Otherwise one makes the result NaN.
    pub ignore_nan: bool,
    /// The floats to interpolate in. By default those that the tensor and `q` promote to, and `f64`
    /// for integers.
    pub dtype: Option<DType>,
}

/// Where a quantile lies among the sorted elements.
struct Rank<'g> {
    below: Value<'g>,
    /// The next position, and how far toward it, if the method interpolates.
    toward: Option<(Value<'g>, Value<'g>)>,
}

impl QuantileMethod {
    fn interpolates(self) -> bool {
        use QuantileMethod::*;
        !matches!(self, InvertedCdf | ClosestObservation | Lower | Higher | Nearest)
    }

    /// For the floats `q`, among `count` elements.
    fn rank<'g>(self, q: Value<'g>, count: Value<'g>) -> Rank<'g> {
        use QuantileMethod::*;
        let (n, last) = (count.astype(q.dtype()), (count - 1).astype(q.dtype()));
        let plotted = |alpha: f64, beta: f64| n * q + (alpha + q * (1.0 - alpha - beta)) - 1;
        let place = match self {
            InvertedCdf => (n * q - 1).ceil(),
            AveragedInvertedCdf => n * q - 1,
            ClosestObservation => {
                let place = n * q - 1 - 0.5;
                (place % 2).equal(1).select(place, place.floor() + 1)
            }
            InterpolatedInvertedCdf => plotted(0.0, 1.0),
            Hazen => plotted(0.5, 0.5),
            Weibull => plotted(0.0, 0.0),
            Linear => last * q,
            MedianUnbiased => plotted(1.0 / 3.0, 1.0 / 3.0),
            NormalUnbiased => plotted(0.375, 0.375),
            Lower => (last * q).floor(),
            Higher => (last * q).ceil(),
            Midpoint => 0.5 * ((last * q).floor() + (last * q).ceil()),
            Nearest => (last * q).round(),
        };
        let whole = place.floor().astype(DType::I64);
        let inside = |position: Value<'g>| position.minimum(count - 1).maximum(0);
        // Beyond an end the two elements are one, and this decides only the sign of a zero.
        let beyond = (place + 1).minimum(2);
        let part = place.greater_equal(last).select(beyond, place - place.floor().maximum(0));
        let part = match self {
            AveragedInvertedCdf => part.equal(0).select(q.number(0.5), 1),
            Midpoint => place.equal(place.floor()).select(0, q.number(0.5)),
            _ => part,
        };
        let toward = self.interpolates().then(|| (inside(whole + 1), part));
        Rank { below: inside(whole), toward }
    }
}

impl<'g> Value<'g> {
    /// The middle element, or the mean of the two. It is NaN if there is a NaN or no element.
    /// Integers give `f64`.
    pub fn median(self, axes: impl Into<Axes>) -> Value<'g> {
        self.over_one_axis("median", axes.into(), &[], |x, axis| {
            let length = x.dims()[axis as usize].clone();
            let is_even = self.builder.constant(length.clone(), DType::I64).remainder(2).equal(0);
            let median = match length.as_constant() {
                Some(n) if n > 0 => {
                    let middle = x.sort(axis, false).slice(axis, (n - 1) / 2..n / 2 + 1);
                    let low = middle.slice(axis, 0..1);
                    if n % 2 == 1 {
                        low.mean_with(None)
                    } else {
                        low.mean_with(Some(middle.slice(axis, 1..2)))
                    }
                }
                _ => {
                    // One more at each end leaves the middle where it is, and gives an empty axis one.
                    let end = |value| PadMode::Constant(self.builder.scalar(value).into());
                    let x = x.pad(axis, 1, 0, end(Scalar::lowest(x.dtype())));
                    let sorted =
                        x.pad(axis, 0, 1, end(Scalar::highest(x.dtype()))).sort(axis, false);
                    let at = |start| sorted.sliced(axis as usize, Bounds::run(start, &1.into()));
                    let (low, high) =
                        (at((&length + 1).floor_div(2))?, at(length.floor_div(2) + 1)?);
                    let is_empty = self.builder.constant(length, DType::I64).equal(0);
                    is_empty.select(
                        f64::NAN,
                        is_even.select(low.mean_with(Some(high)), low.mean_with(None)),
                    )
                }
            };
            Ok(x.nan_spoils(median, axis))
        })
    }

    /// As [`median`](Value::median), of the elements that are not NaN.
    pub fn nanmedian(self, axes: impl Into<Axes>) -> Value<'g> {
        if !self.dtype().is_float() {
            return self.median(axes);
        }
        self.over_one_axis("nanmedian", axes.into(), &[], |x, axis| {
            let (sorted, count) = x.sorted_numbers(axis);
            let at = |twice: Value<'g>| sorted.take_along_axis(twice >> 1, axis);
            let (low, high) = (at((count - 1).maximum(0)), at(count));
            Ok((count & 1).equal(0).select(low.mean_with(Some(high)), low.mean_with(None)))
        })
    }

    /// The values below which the shares `q` of the elements lie. The axes of `q` come first.
    pub fn quantile(
        self,
        q: impl Into<Operand<'g>>,
        axes: impl Into<Axes>,
        options: &QuantileOptions,
    ) -> Value<'g> {
        self.attempt(|| self.quantiles("quantile", q.into(), 1.0, axes.into(), options))
    }

    /// As [`quantile`](Value::quantile), with `q` from 0 to 100.
    pub fn percentile(
        self,
        q: impl Into<Operand<'g>>,
        axes: impl Into<Axes>,
        options: &QuantileOptions,
    ) -> Value<'g> {
        self.attempt(|| self.quantiles("percentile", q.into(), 100.0, axes.into(), options))
    }

    fn quantiles(
        self,
        function: &str,
        q: Operand<'g>,
        whole: f64,
        axes: Axes,
        &QuantileOptions { method, ignore_nan, dtype }: &QuantileOptions,
    ) -> Result<Value<'g>> {
        if method.interpolates() {
            Takes::Numbers.check(function, self)?;
        }
        let known: Option<Vec<f64>> =
            q.numbers().map(|all| all.iter().map(|q| q / whole).collect());
        if known.iter().flatten().any(|q| !(0.0..=1.0).contains(q)) {
            return Err(Fault::BadQuantile.error());
        }
        let usual = match (&q.0, self.dtype()) {
            (_, own) if !own.is_float() => DType::F64,
            (Kind::Value(q), own) if q.dtype().is_float() => {
                own.promote(q.dtype()).unwrap_or(DType::F32)
            }
            (_, own) => own,
        };
        let dtype = dtype.unwrap_or(usual);
        if !dtype.is_float() {
            return Err(Error::graph(format!("{function} interpolates in floats, not in {dtype}")));
        }
        let mut q = self.builder.as_floats(q);
        q = if whole == 1.0 { q } else { q / whole };
        if known.is_none() {
            q = q.requiring(q.greater_equal(0) & q.less_equal(1), Fault::BadQuantile);
        }
        Ok(self.over_one_axis(function, axes, &q.shape(), |x, axis| {
            let (length, mut along) =
                (x.dims()[axis as usize].clone(), vec![Dim::from(1); x.rank()]);
            along[axis as usize] = checked_product(&q.dims())?;
            let gathered = |sorted: Value<'g>, count| {
                let Rank { below, toward } = method.rank(q.reshape(along), count);
                let at = |position| sorted.take_along_axis(position, axis);
                toward.map_or(at(below), |(above, part)| lerp(at(below), at(above), part, dtype))
            };
            if ignore_nan && x.dtype().is_float() {
                let (sorted, count) = x.sorted_numbers(axis);
                return Ok(gathered(sorted, count));
            } else if length.is(0) {
                return Err(Error::graph(format!("{function} has no value for an empty axis")));
            }
            let few = known.filter(|known| (1..=MOST_SELECTED).contains(&known.len()));
            let (sorted, count) =
                (x.sort(axis, false), self.builder.constant(length.clone(), DType::I64));
            let result = match few.zip(length.as_constant()) {
                Some((few, n)) => {
                    let each = few.into_iter().map(|q| sorted.selected(axis, method, q, n, dtype));
                    self.builder.concat(&each.collect::<Vec<_>>(), axis)
                }
                None => gathered(sorted, count),
            };
            Ok(x.nan_spoils(result, axis))
        }))
    }

    /// One quantile of this sorted axis of length `n`, as a slice.
    fn selected(
        self,
        axis: i64,
        method: QuantileMethod,
        q: f64,
        n: i64,
        dtype: DType,
    ) -> Value<'g> {
        let host = Builder::folding();
        let rank = method.rank(host.constant(q, DType::F64), host.constant(n, DType::I64));
        let known = |value: Value| value.as_number().expect("it is made of constants");
        let below = known(rank.below).int() as i64;
        let Some((above, part)) = rank.toward else { return self.slice(axis, below..below + 1) };
        let pair = self.slice(axis, below..known(above).int() as i64 + 1);
        let (low, high) = (pair.slice(axis, ..1), pair.slice(axis, -1..));
        lerp(low, high, self.builder.scalar(known(part)), dtype)
    }

    /// Merges the axes into one, in whose place `work` leaves results that have the shape `front`.
    fn over_one_axis(
        self,
        function: &str,
        axes: Axes,
        front: &[Dim],
        work: impl FnOnce(Value<'g>, i64) -> Result<Value<'g>>,
    ) -> Value<'g> {
        self.attempt(|| {
            let (reduced, dims) = (axes.resolve(function, self)?, self.dims());
            let others: Vec<_> = (0..self.rank()).filter(|axis| !reduced.contains(axis)).collect();
            let (x, axis) = match reduced[..] {
                [axis] => (self, axis as i64),
                _ => {
                    let order: Vec<_> =
                        (0..self.rank()).filter(|axis| reduced.contains(axis)).collect();
                    let order: Vec<_> =
                        others.iter().chain(&order).map(|&axis| axis as i64).collect();
                    let mut shape: Vec<_> =
                        order.iter().map(|&axis| dims[axis as usize].clone()).collect();
                    let merged = checked_product(&shape.split_off(others.len()))?;
                    shape.push(merged);
                    (self.permute_dims(&order[..]).reshape(shape), others.len() as i64)
                }
            };
            self.builder.take_error().map_or(Ok(()), Err)?;
            let left = (0..self.rank()).filter_map(|axis| match reduced.contains(&axis) {
                true => axes.keep.then(|| 1.into()),
                false => Some(dims[axis].clone()),
            });
            let shape: Vec<_> = front.iter().cloned().chain(left).collect();
            let results = work(x, axis)?;
            Ok(if front.is_empty() { results } else { results.moveaxis(axis, 0) }.reshape(shape))
        })
    }

    /// Sorted, with at least one element, and how many of them are not NaN.
    fn sorted_numbers(self, axis: i64) -> (Value<'g>, Value<'g>) {
        let may_be_empty = self.dims()[axis as usize].bounds().0 < 1;
        let x = self.pad(axis, 0, i64::from(may_be_empty), PadMode::Constant(f64::NAN.into()));
        (x.sort(axis, false), self.equal(self).sum(Axes::from(axis).keep()))
    }

    fn nan_spoils(self, result: Value<'g>, axis: i64) -> Value<'g> {
        match self.dtype().is_float() {
            true => self.isnan().any(Axes::from(axis).keep()).select(f64::NAN, result),
            false => result,
        }
    }

    /// NumPy's `mean` of one element or two, whose sum starts at +0.
    fn mean_with(self, other: Option<Value<'g>>) -> Value<'g> {
        let x = self.builder.as_floats(self.into());
        x.widened(|x| other.map_or(x + 0, |other| (x + 0 + other.astype(x.dtype())) / 2))
    }
}

/// Each half of the way is measured from its own end, so that both ends are met exactly.
fn lerp<'g>(low: Value<'g>, high: Value<'g>, part: Value<'g>, dtype: DType) -> Value<'g> {
    // The difference of two signed integers may fit only the unsigned type.
    let unsigned = DType::integer(false, low.dtype().bytes()).filter(|_| low.dtype().is_signed());
    let gap = (high - low).astype(unsigned.unwrap_or(low.dtype())).astype(dtype);
    let from_high = high.astype(dtype) - gap * (1 - part).astype(dtype);
    part.greater_equal(0.5).select(from_high, low.astype(dtype) + gap * part.astype(dtype))
}
