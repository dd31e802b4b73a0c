//! Functions that search a table for each element.

use super::elementwise::Takes;
use super::{Builder, Kind, Operand, PadMode, Value};
use crate::fault::Fault;
use crate::op::Side;
use crate::{DType, Dim, Error, Result};

/// A table of this many elements is compared with whole, and not sorted.
const MOST_COMPARED: i64 = 16;

/// What [`Value::interp`] gives beyond its points.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Beyond<'g> {
    /// A value before the first point and one after the last. `None` means that point's.
    Values(Option<Operand<'g>>, Option<Operand<'g>>),
    /// The points, which may then come in any order, repeat with this period.
    Period(Operand<'g>),
}

impl<'g> Value<'g> {
    /// Whether each element equals one of `table`. NaN equals nothing.
    pub fn isin(self, table: impl Into<Operand<'g>>) -> Value<'g> {
        self.attempt(|| {
            let both = self.builder.promote("isin", vec![self.into(), table.into()], false)?;
            let (x, length) = (both[0], Dim::product(&both[1].dims()[..]));
            let table = both[1].reshape([length.clone()]);
            if let Some(length) = length.as_constant().filter(|&length| length <= MOST_COMPARED) {
                let none = self.builder.full(x.shape(), false, DType::Bool);
                return Ok((0..length).fold(none, |found, i| found | x.equal(table.slice(0, i))));
            }
            let sorted = table.sort(0, false);
            let place = sorted.searchsorted(x, Side::Left);
            let padded = sorted.pad(0, 0, 1, PadMode::Constant(x.number(0.0).into()));
            Ok(place.less(length) & padded.take(place, 0).equal(x))
        })
    }

    /// For each element, how many of the edges `bins` come before it. They all rise or all fall.
    /// An element that equals an edge counts as just above it, or with `right` as just below.
    pub fn digitize(self, bins: impl Into<Operand<'g>>, right: bool) -> Value<'g> {
        self.attempt(|| {
            let bins = self.builder.comparable(self, bins.into());
            let [length] = &bins.shape()[..] else {
                return Err(Error::graph(format!(
                    "the bins of digitize must be a vector, not {bins}"
                )));
            };
            let [x, bins] = self.bools_as_numbers().in_common_type(bins.bools_as_numbers());
            let (before, has_one) = (bins.roll(1, 0), self.builder.arange(length).greater(0));
            let [rises, falls] =
                [bins.greater(before), bins.less(before)].map(|each| (each & has_one).any(..));
            let rising =
                falls.select(bins.flip(0), bins).requiring(!(rises & falls), Fault::UnorderedBins);
            let place = rising.searchsorted(x, if right { Side::Left } else { Side::Right });
            Ok(falls.select(-place + length.clone(), place))
        })
    }

    /// The piecewise linear function through the points `(xp, fp)`, at each element. `xp` rises.
    pub fn interp(
        self,
        xp: impl Into<Operand<'g>>,
        fp: impl Into<Operand<'g>>,
        beyond: Beyond<'g>,
    ) -> Value<'g> {
        self.attempt(|| {
            let all =
                self.builder.promote("interp", vec![self.into(), xp.into(), fp.into()], true)?;
            let (x, xp, fp) = (all[0], all[1], all[2]);
            Takes::Floats.check("interp", x)?;
            if xp.rank() != 1 || xp.dims() != fp.dims() || xp.dims()[0].is(0) {
                return Err(Error::graph(format!(
                    "interp needs two vectors of one length, which is not 0, and has {xp} and {fp}"
                )));
            }
            let [wide, xp, fp] = [x, xp, fp].map(|each| each.astype(x.dtype().computed()));
            let scalar = |operand| match self.builder.constant(operand, wide.dtype()) {
                value if value.rank() == 0 => Ok(value),
                value => Err(Error::graph(format!("interp needs a scalar, not {value}"))),
            };
            let result = match beyond {
                Beyond::Values(left, right) => {
                    let end = |given: Option<_>, own| given.map_or(Ok(fp.slice(0, own)), scalar);
                    wide.on_lines(xp, fp, [end(left, 0)?, end(right, -1)?])
                }
                Beyond::Period(period) => wide.on_periodic_lines(xp, fp, scalar(period)?),
            };
            Ok(result?.astype(x.dtype()))
        })
    }

    fn on_periodic_lines(
        self,
        xp: Value<'g>,
        fp: Value<'g>,
        period: Value<'g>,
    ) -> Result<Value<'g>> {
        let period = period.abs().requiring(period.not_equal(0), Fault::ZeroPeriod);
        let order = (xp % period).argsort(0, false);
        let (xp, fp) = ((xp % period).take(order, 0), fp.take(order, 0));
        let xp =
            self.builder.concat(&[xp.slice(0, -1..) - period, xp, xp.slice(0, ..1) + period], 0);
        let fp = fp.pad(0, 1, 1, PadMode::Wrap);
        (self % period).on_lines(xp, fp, [fp.slice(0, 0), fp.slice(0, -1)])
    }

    /// These are NumPy's steps, which try the line from its other end where one gives NaN.
    fn on_lines(
        self,
        xp: Value<'g>,
        fp: Value<'g>,
        [left, right]: [Value<'g>; 2],
    ) -> Result<Value<'g>> {
        self.builder.take_error().map_or(Ok(()), Err)?;
        let last = &xp.dims()[0] - 1;
        let before = xp.slice(0, 1..).searchsorted(self, Side::Right);
        let after = (before + 1).minimum(last.clone());
        let [(x0, y0), (x1, y1)] = [before, after].map(|i| (xp.take(i, 0), fp.take(i, 0)));
        let slope = (y1 - y0) / (x1 - x0);
        let (forward, backward) = (slope * (self - x0) + y0, slope * (self - x1) + y1);
        let backward = (backward.isnan() & y0.equal(y1)).select(y0, backward);
        let on_line = forward.isnan().select(backward, forward);
        let inside = (self.equal(x0) | before.equal(last.clone())).select(y0, on_line);
        let result = self
            .greater(xp.slice(0, -1))
            .select(right, self.less(xp.slice(0, 0)).select(left, inside));
        // With one point, NumPy gives its value for NaN too.
        let has_line = self.builder.constant(last, DType::I64).greater(0);
        Ok((self.isnan() & has_line).select(self, result))
    }

    /// Both in the type that they promote to, or else in `f64`, to be compared by value.
    pub(super) fn in_common_type(self, other: Value<'g>) -> [Value<'g>; 2] {
        let dtype = self.dtype().promote(other.dtype()).unwrap_or(DType::F64);
        [self.astype(dtype), other.astype(dtype)]
    }

    pub(super) fn bools_as_numbers(self) -> Value<'g> {
        if self.dtype() == DType::Bool { self.astype(DType::U8) } else { self }
    }
}

impl Builder {
    /// The operand as a tensor to compare `x` with. Literals take its type, if that holds them.
    pub(super) fn comparable<'g>(&'g self, x: Value<'g>, operand: Operand<'g>) -> Value<'g> {
        match (&operand.0, self.promote("", vec![x.into(), operand.clone()], false)) {
            (Kind::Value(value), _) => self.constant(*value, value.dtype()),
            (_, Ok(both)) => both[1],
            _ => self.as_floats(operand),
        }
    }

    /// The operand in its own type if it is a tensor of floats, and else in `f64`.
    pub(super) fn as_floats<'g>(&'g self, operand: Operand<'g>) -> Value<'g> {
        let dtype = match operand.0 {
            Kind::Value(value) if value.dtype().is_float() => value.dtype(),
            _ => DType::F64,
        };
        self.constant(operand, dtype)
    }
}
