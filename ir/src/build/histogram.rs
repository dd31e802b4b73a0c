//! Counts of the elements in bins, as scatters.

use super::elementwise::Takes;
use super::{Operand, Value};
use crate::fault::Fault;
use crate::op::{Combine, Side};
use crate::scalar::Scalar;
use crate::{DType, Dim, Error, Result};

/// For more bins than this, a guess in `f32` may miss by more than one.
const MOST_GUESSED_IN_F32: i64 = 1 << 20;

/// The bins of a [histogram](Value::histogram). Each holds its lower edge, and the last also its upper.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Bins<'g> {
    /// So many of one width, from the least element to the greatest.
    Count(Dim),
    /// So many of one width, from one scalar to another.
    Range(Dim, Operand<'g>, Operand<'g>),
    /// Those between the elements of a vector that does not fall.
    Edges(Operand<'g>),
}

/// Bins of one width. NumPy computes their edges in the type of their range, and then rounds them.
struct Even<'g> {
    count: Dim,
    low: Value<'g>,
    high: Value<'g>,
    dtype: DType,
}

impl<'g> Even<'g> {
    /// The lower edges of these bins.
    fn edge(&self, bin: Value<'g>) -> Value<'g> {
        let step = (self.high - self.low) / self.count.clone();
        (bin.astype(step.dtype()) * step + self.low).astype(self.dtype)
    }

    fn edges(&self) -> Value<'g> {
        let all = self.low.builder.arange(&self.count + 1);
        all.equal(self.count.clone()).select(self.high.astype(self.dtype), self.edge(all))
    }

    /// The number of each element's bin, from 1, or 0 if it has none. A guess is corrected by the
    /// edges beside it, which are computed again rather than gathered.
    fn numbers(&self, x: Value<'g>) -> Value<'g> {
        let is_few = self.count.bounds().1 <= MOST_GUESSED_IN_F32;
        let (float, whole) =
            if is_few { (self.dtype.computed(), DType::I32) } else { (DType::F64, DType::I64) };
        let (x, [low, high]) =
            (x.astype(self.dtype), [self.low, self.high].map(|end| end.astype(self.dtype)));
        let share =
            (x.astype(float) - low.astype(float)) / (high.astype(float) - low.astype(float));
        let last = &self.count - 1;
        let guess = (share * self.count.clone()).astype(whole).minimum(last.clone());
        let is_above = x.greater_equal(self.edge(guess + 1)) & guess.less(last);
        let number =
            guess + x.greater_equal(self.edge(guess)).astype(whole) + is_above.astype(whole);
        (x.greater_equal(low) & x.less_equal(high)).select(number, 0)
    }
}

impl<'g> Value<'g> {
    /// How often each number from 0 on occurs in this vector, or the sum of its `weights`, which is
    /// taken in order in `f64`. A call fails if an element is negative.
    ///
    /// The length is `minlength` if the type holds no greater number, and else a
    /// [found size](Value::as_size).
    pub fn bincount(self, weights: Option<Value<'g>>, minlength: impl Into<Dim>) -> Value<'g> {
        self.attempt(|| {
            let (x, minlength) = (self.bin_numbers()?, minlength.into());
            if minlength.is_negative() {
                return Err(Error::graph(format!(
                    "the minlength of bincount cannot be {minlength}"
                )));
            } else if i128::from(minlength.bounds().0) > Scalar::highest(self.dtype()).int() {
                return Ok(self.bincount_to(weights, minlength));
            }
            let wide = x.astype(DType::I64);
            let greatest = wide.max_or_lowest((..).into()).minimum(i64::MAX - 1);
            let length = (greatest + 1).maximum(minlength);
            let length = match x.dtype().is_signed() {
                true => length.requiring(x.greater_equal(0), Fault::NegativeBin),
                false => length,
            };
            x.tally("bincount", weights.map(|weights| weights.astype(DType::F64)), length.as_size())
        })
    }

    /// As [`bincount`](Value::bincount), with exactly this length. A call fails if an element is
    /// not below it.
    pub fn bincount_to(self, weights: Option<Value<'g>>, length: impl Into<Dim>) -> Value<'g> {
        self.attempt(|| {
            let x = self.bin_numbers()?.not_negative(Fault::NegativeBin);
            x.tally("bincount", weights.map(|weights| weights.astype(DType::F64)), length.into())
        })
    }

    fn bin_numbers(self) -> Result<Value<'g>> {
        Takes::Bits.check("bincount", self)?;
        match self.rank() {
            1 => Ok(self.bools_as_numbers()),
            _ => Err(Error::graph(format!("bincount needs a vector, not {self}"))),
        }
    }

    fn tally(self, function: &str, weights: Option<Value<'g>>, length: Dim) -> Result<Value<'g>> {
        if let Some(weights) = weights.filter(|weights| weights.dims() != self.dims()) {
            return Err(Error::graph(format!(
                "{function}: the weights {weights} do not have the shape {:?}",
                self.dims()
            )));
        }
        let weights = weights.unwrap_or_else(|| self.builder.constant(1, DType::I64));
        Ok(self.builder.full([length], 0, weights.dtype()).scatter(self, weights, 0, Combine::Add))
    }

    /// How many elements lie in each bin, and the bins' edges. NaN lies in none.
    ///
    /// With `weights` it gives their sums, in their type; floats are summed in order in `f64`. With
    /// `density` it divides by the bins' widths and by the total, in `f64`.
    pub fn histogram(
        self,
        bins: Bins<'g>,
        weights: Option<Value<'g>>,
        density: bool,
    ) -> (Value<'g>, Value<'g>) {
        let mut edges = self;
        let counts = self.attempt(|| {
            let numbers;
            (numbers, edges) = self.bools_as_numbers().binned(bins)?;
            let dtype = weights.map_or(DType::I64, Value::dtype);
            let wide = if dtype.is_float() { DType::F64 } else { dtype };
            let length = edges.dims().first().cloned().unwrap_or_default();
            let sums =
                numbers.tally("histogram", weights.map(|weights| weights.astype(wide)), length)?;
            // Reading the edges checks them, even if they are no output.
            let falls = edges.slice(0, ..-1).greater(edges.slice(0, 1..));
            let counts = sums.slice(0, 1..).astype(dtype).requiring(!falls, Fault::FallingEdges);
            if !density {
                return Ok(counts);
            }
            let widths = (edges.slice(0, 1..) - edges.slice(0, ..-1)).astype(DType::F64);
            Ok(counts.astype(DType::F64) / widths / counts.sum(..).astype(DType::F64))
        });
        (counts, edges)
    }

    /// The number of each element's bin, from 1 or else 0, and the edges.
    fn binned(self, bins: Bins<'g>) -> Result<(Value<'g>, Value<'g>)> {
        let even = match bins {
            Bins::Count(count) => self.even(count, self.extent())?,
            Bins::Range(count, low, high) => self.even(count, self.range(low, high)?)?,
            Bins::Edges(edges) => {
                let edges = self.builder.comparable(self, edges).bools_as_numbers();
                if edges.rank() != 1 || edges.dims()[0].is(0) {
                    return Err(Error::graph(format!(
                        "the edges of a histogram must be a vector with an element, not {edges}"
                    )));
                }
                let [x, wide] = self.in_common_type(edges);
                let numbers = wide.slice(0, ..-1).searchsorted(x, Side::Right);
                return Ok((x.less_equal(wide.slice(0, -1)).select(numbers, 0), edges));
            }
        };
        let mut edges = even.edges();
        if even.count.bounds().0 < 1 {
            let count = self.builder.constant(even.count.clone(), DType::I64);
            edges = edges.requiring(count.greater(0), Fault::NoBins);
        }
        let is_finite = even.low.isfinite() & even.high.isfinite();
        let rises = edges.slice(0, ..-1).less(edges.slice(0, 1..));
        // Each fault is raised only where the one before it is not.
        let is_valid = is_finite & even.low.less_equal(even.high);
        let checked = edges
            .requiring(is_valid, Fault::BadRange)
            .requiring(rises | !is_valid, Fault::NarrowBins);
        Ok((even.numbers(self), checked))
    }

    fn even(self, count: Dim, [low, high]: [Value<'g>; 2]) -> Result<Even<'g>> {
        if count.bounds().1 < 1 {
            return Err(Fault::NoBins.error());
        }
        let is_point = low.equal(high);
        let (low, high) = (is_point.select(low - 0.5, low), is_point.select(high + 0.5, high));
        Ok(Even { count, low, high, dtype: self.builder.as_floats(self.into()).dtype() })
    }

    /// The least element and the greatest, as floats, or 0 and 1 if there is none.
    fn extent(self) -> [Value<'g>; 2] {
        let is_empty = self.builder.constant(Dim::product(&self.dims()[..]), DType::I64).equal(0);
        [(self.min_or_highest((..).into()), 0), (self.max_or_lowest((..).into()), 1)]
            .map(|(end, usual)| is_empty.select(usual, self.builder.as_floats(end.into())))
    }

    fn range(self, low: Operand<'g>, high: Operand<'g>) -> Result<[Value<'g>; 2]> {
        if let (Some(&[low]), Some(&[high])) = (low.numbers().as_deref(), high.numbers().as_deref())
            && !(low.is_finite() && high.is_finite() && low <= high)
        {
            return Err(Fault::BadRange.error());
        }
        let [low, high] = [low, high].map(|end| self.builder.as_floats(end));
        match [low, high].into_iter().find(|end| end.rank() > 0) {
            Some(end) => {
                Err(Error::graph(format!("the range of a histogram takes scalars, not {end}")))
            }
            None => Ok(low.in_common_type(high)),
        }
    }
}
