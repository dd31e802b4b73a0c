//! Dimensions: integer polynomials over named sizes, in one canonical form so that equal
//! dimensions compare equal.

use std::fmt;
use std::ops::{Add, Mul, Neg, Sub};
use std::sync::Arc;

use num_integer::Integer;

use crate::limits::{MAX_DIM_PARTS, MAX_ELEMENTS};
use crate::{Error, Result};

/// The length of an axis: a number, a named size, or an expression over them such as `n - 2`.
///
/// Two are equal if they are the same polynomial. Their order is for sorting only, and says nothing
/// of their values.
#[derive(Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Dim {
    terms: Option<Arc<[Term]>>,
    constant: i64,
}

/// A sorted product of factors, and its coefficient.
type Term = (Arc<[Factor]>, i64);

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Factor {
    Size(Arc<str>),
    /// A dimension divided by a number above 1, rounded down.
    Floor(Dim, i64),
}

impl Dim {
    /// The value, if it depends on no named size.
    pub fn as_constant(&self) -> Option<i64> {
        self.terms.is_none().then_some(self.constant)
    }

    fn terms(&self) -> &[Term] {
        self.terms.as_deref().unwrap_or_default()
    }

    fn all_terms(&self) -> impl Iterator<Item = (&[Factor], i64)> + Clone {
        let constant = (self.constant != 0).then_some((&[][..], self.constant));
        self.terms().iter().map(|(factors, k)| (&factors[..], *k)).chain(constant)
    }

    pub(crate) fn term_count(&self) -> usize {
        self.terms().len() + usize::from(self.constant != 0)
    }

    fn from_terms(mut terms: Vec<Term>) -> Dim {
        terms.sort();
        terms.dedup_by(|next, kept| {
            let same = next.0 == kept.0;
            if same {
                kept.1 = kept.1.saturating_add(next.1);
            }
            same
        });
        let constant = terms.first().filter(|t| t.0.is_empty()).map_or(0, |t| t.1);
        terms.retain(|(factors, k)| !factors.is_empty() && *k != 0);
        Dim { terms: (!terms.is_empty()).then(|| terms.into()), constant }
    }

    fn scaled(&self, by: i64) -> Dim {
        let scale = |terms: &Arc<[Term]>| match by {
            1 => terms.clone(),
            _ => terms.iter().map(|(factors, k)| (factors.clone(), k.saturating_mul(by))).collect(),
        };
        Dim {
            terms: self.terms.as_ref().filter(|_| by != 0).map(scale),
            constant: self.constant.saturating_mul(by),
        }
    }

    fn of(factor: Factor) -> Dim {
        Dim::from_terms(vec![([factor].into(), 1)])
    }
}

/// The algebra that the compiler needs. Not part of kfuse's public surface.
#[doc(hidden)]
impl Dim {
    pub fn is(&self, value: i64) -> bool {
        self.as_constant() == Some(value)
    }

    pub fn product<'a>(dims: impl IntoIterator<Item = &'a Dim>) -> Dim {
        dims.into_iter().fold(Dim::from(1), |total, dim| &total * dim)
    }

    /// The quotient by a positive number, rounded down.
    pub fn floor_div(&self, by: i64) -> Dim {
        let (whole, rest) = self.div_rem(&Dim::from(by));
        match rest.terms() {
            [] => whole,
            [(factors, 1)] if matches!(&factors[..], [Factor::Floor(..)]) => {
                let Factor::Floor(inner, first) = &factors[0] else { unreachable!() };
                let shifted = inner + &Dim::from(rest.constant.saturating_mul(*first));
                whole + shifted.floor_div(first.saturating_mul(by))
            }
            _ => whole + Dim::of(Factor::Floor(rest, by)),
        }
    }

    /// The quotient by a positive number, rounded up.
    pub fn ceil_div(&self, by: i64) -> Dim {
        (self + &Dim::from(by - 1)).floor_div(by)
    }

    /// `(q, r)` with `self = q * by + r`, moving as much into `q` as long division does.
    pub fn div_rem(&self, by: &Dim) -> (Dim, Dim) {
        if let (Some(a), Some(b @ 1..)) = (self.as_constant(), by.as_constant()) {
            return (a.div_euclid(b).into(), a.rem_euclid(b).into());
        }
        let (mut quotient, mut rest) = (Dim::default(), self.clone());
        let leading = by.all_terms().max_by_key(|(factors, _)| (factors.len(), *factors));
        let Some((lead, scale)) = leading else { return (quotient, rest) };
        let divide = |(factors, k): (&[Factor], i64)| {
            let mut left = factors.to_vec();
            for factor in lead {
                left.remove(left.iter().position(|f| f == factor)?);
            }
            let k = k.checked_div_euclid(scale).filter(|k| *k != 0)?;
            Some(Dim::from_terms(vec![(left.into(), k)]))
        };
        // Long division can make the rest grow with each step.
        let most_terms = self.term_count() + MAX_DIM_PARTS;
        for _ in 0..MAX_DIM_PARTS {
            let step = rest.all_terms().find_map(divide);
            let Some(step) = step.filter(|_| rest.term_count() <= most_terms) else { break };
            rest = &rest - &(&step * by);
            quotient = quotient + step;
        }
        (quotient, rest)
    }

    /// The quotient, if it is exact for every value of the sizes.
    pub fn exact_div(&self, by: &Dim) -> Option<Dim> {
        let (quotient, rest) = self.div_rem(by);
        (rest.is(0) && !by.is(0)).then_some(quotient)
    }

    /// The quotient for those values of the sizes at which nothing is left over, neither of it nor
    /// of the divisions in `by`. The caller must check that they are such.
    pub(crate) fn quotient_if_whole(&self, by: &Dim) -> Option<Dim> {
        let divide = |count: &Dim, by: &Dim| {
            if by.is(0) || by.is_negative() || !by.is_tame() {
                return None;
            }
            let common = by.all_terms().fold(0, |common, (_, k)| k.gcd(&common));
            Some(count.exact_div(&by.floor_div(common))?.floor_div(common))
        };
        self.exact_div(by).or_else(|| divide(self, by)).or_else(|| {
            let (numerator, denominator) = by.as_fraction()?;
            divide(&Some(self * denominator).filter(Dim::is_tame)?, &numerator)
        })
    }

    /// Its numerator and denominator, were its divisions not rounded.
    fn as_fraction(&self) -> Option<(Dim, i64)> {
        let tame = |(top, bottom): (Dim, Option<i64>)| top.is_tame().then_some(top).zip(bottom);
        let times = |(top, bottom): (Dim, i64), factor: &Factor| {
            let (dim, by) = match factor {
                Factor::Size(_) => (Dim::of(factor.clone()), 1),
                Factor::Floor(dim, by) => {
                    let (dim, inner) = dim.as_fraction()?;
                    (dim, inner.checked_mul(*by)?)
                }
            };
            tame((top * dim, bottom.checked_mul(by)))
        };
        self.all_terms().try_fold((Dim::default(), 1i64), |(sum, below), (factors, k)| {
            let (top, bottom) = factors.iter().try_fold((k.into(), 1), times)?;
            tame((sum * bottom + top * below, below.checked_mul(bottom)))
        })
    }

    /// `self SYMBOL other` for an operator of the language, where that is again a dimension. Numbers
    /// that grow too large for one give `None`, and a form that grows too long is an error.
    pub fn combine(&self, symbol: &str, other: &Dim) -> Result<Option<Dim>> {
        let result = match (symbol, other.as_constant()) {
            _ if !self.is_tame() || !other.is_tame() => None,
            ("+", _) => Some(self + other),
            ("-", _) => Some(self - other),
            ("*", _) => Some(self * other),
            ("//", Some(by @ 1..)) => Some(self.floor_div(by)),
            ("//", None) => self.exact_div(other),
            ("%", Some(by @ 1..)) => Some(self - &(self.floor_div(by) * by)),
            ("**", Some(2)) => Some(self * self),
            _ => None,
        };
        let result = result.filter(Dim::has_small_numbers);
        match result.as_ref().and_then(Dim::excess) {
            Some(excess) => Err(Error::graph(format!("this size is {excess}"))),
            None => Ok(result),
        }
    }

    /// Replaces each named size.
    pub fn substitute(&self, size: &dyn Fn(&str) -> Dim) -> Dim {
        self.substitute_while(size, |_| true).expect("nothing stops it")
    }

    /// As `substitute`, giving up as soon as a product on the way fails `fits`.
    pub fn substitute_while(
        &self,
        size: &dyn Fn(&str) -> Dim,
        fits: fn(&Dim) -> bool,
    ) -> Option<Dim> {
        let times = |product: Dim, factor: &Factor| {
            let factor = match factor {
                Factor::Size(name) => size(name),
                Factor::Floor(dim, by) => dim.substitute_while(size, fits)?.floor_div(*by),
            };
            Some(product * factor).filter(fits)
        };
        self.terms().iter().try_fold(self.constant.into(), |sum: Dim, (factors, k)| {
            Some(sum + factors.iter().try_fold(Dim::from(*k), times)?)
        })
    }

    /// The value for the given sizes, unless a step on the way to it overflows.
    pub(crate) fn checked_eval(&self, size: &dyn Fn(&str) -> i64) -> Option<i64> {
        let times = |product: i64, factor: &Factor| match factor {
            Factor::Size(name) => product.checked_mul(size(name)),
            Factor::Floor(dim, by) => product.checked_mul(dim.checked_eval(size)?.div_euclid(*by)),
        };
        self.terms().iter().try_fold(self.constant, |sum, (factors, k)| {
            sum.checked_add(factors.iter().try_fold(*k, times)?)
        })
    }

    /// The value for the given sizes. Overflow saturates.
    pub fn eval(&self, size: &dyn Fn(&str) -> i64) -> i64 {
        self.checked_eval(size).unwrap_or_else(|| self.range(&|name| (size(name), size(name))).0)
    }

    /// Bounds on the value, given bounds on the sizes. Overflow saturates.
    pub fn range(&self, size: &dyn Fn(&str) -> (i64, i64)) -> (i64, i64) {
        let mut total = (self.constant, self.constant);
        for (factors, k) in self.terms() {
            let (low, high) = factors.iter().fold((*k, *k), |(a, b), factor| {
                let (c, d) = match factor {
                    Factor::Size(name) => size(name),
                    Factor::Floor(dim, by) => {
                        let (low, high) = dim.range(size);
                        (low.div_euclid(*by), high.div_euclid(*by))
                    }
                };
                let corners = [(a, c), (a, d), (b, c), (b, d)].map(|(x, y)| x.saturating_mul(y));
                corners.iter().fold((i64::MAX, i64::MIN), |r, &x| (r.0.min(x), r.1.max(x)))
            });
            total = (total.0.saturating_add(low), total.1.saturating_add(high));
        }
        total
    }

    /// Bounds on the value that hold for all sizes.
    pub fn bounds(&self) -> (i64, i64) {
        self.range(&|_| (0, MAX_ELEMENTS))
    }

    /// Calls `visit` with each named size, perhaps more than once.
    pub fn for_each_size(&self, visit: &mut dyn FnMut(&str)) {
        for factor in self.terms().iter().flat_map(|(factors, _)| &factors[..]) {
            match factor {
                Factor::Size(name) => visit(name),
                Factor::Floor(dim, _) => dim.for_each_size(visit),
            }
        }
    }

    /// Whether it depends on this size.
    pub fn has_size(&self, size: &str) -> bool {
        let mut has = false;
        self.for_each_size(&mut |name| has |= name == size);
        has
    }

    /// How far it moves when a size moves by 1, if that is always the same.
    pub fn slope(&self, size: &str) -> Option<Dim> {
        let (slope, rest) = self.div_rem(&size.into());
        (!slope.has_size(size) && !rest.has_size(size)).then_some(slope)
    }

    /// Whether no coefficient is positive and one is negative, as in `-1` or `-n`.
    pub fn is_negative(&self) -> bool {
        !self.is(0) && self.all_terms().all(|(_, k)| k < 0)
    }

    /// Whether a rounding division hides the exact value.
    pub fn is_rounded(&self) -> bool {
        self.terms().iter().flat_map(|t| &t.0[..]).any(|f| matches!(f, Factor::Floor(..)))
    }

    /// Whether it is small enough, in value and in form, to compute with.
    pub fn is_tame(&self) -> bool {
        self.has_small_numbers() && self.parts() <= MAX_DIM_PARTS
    }

    /// The limit that it is beyond, if it is not tame, in words that follow "is".
    pub fn excess(&self) -> Option<String> {
        match self.has_small_numbers() {
            _ if self.is_tame() => None,
            true => Some(format!("beyond the limit of {MAX_DIM_PARTS} numbers and sizes")),
            false => Some(format!("beyond the limit of 2^{}", MAX_ELEMENTS.ilog2())),
        }
    }

    fn has_small_numbers(&self) -> bool {
        let small = |k: i64| k.unsigned_abs() <= MAX_ELEMENTS as u64;
        let factor = |f: &Factor| match f {
            Factor::Size(_) => true,
            Factor::Floor(dim, by) => small(*by) && dim.has_small_numbers(),
        };
        self.all_terms().all(|(factors, k)| small(k) && factors.iter().all(factor))
    }

    /// How many numbers and sizes it is made of.
    pub(crate) fn parts(&self) -> usize {
        let factor = |f: &Factor| if let Factor::Floor(dim, _) = f { dim.parts() + 1 } else { 1 };
        self.all_terms().map(|(factors, _)| 1 + factors.iter().map(factor).sum::<usize>()).sum()
    }

    /// Builds it from numbers and sizes, with `apply` for the operators `+`, `*` and `//`.
    pub fn fold<T>(
        &self,
        number: &dyn Fn(i64) -> T,
        size: &dyn Fn(&str) -> T,
        apply: &dyn Fn(T, &'static str, T) -> T,
    ) -> T {
        let times = |product: T, factor: &Factor| {
            let factor = match factor {
                Factor::Size(name) => size(name),
                Factor::Floor(dim, by) => apply(dim.fold(number, size, apply), "//", number(*by)),
            };
            apply(product, "*", factor)
        };
        let terms = self.all_terms().map(|(factors, k)| factors.iter().fold(number(k), times));
        terms.reduce(|sum, term| apply(sum, "+", term)).unwrap_or_else(|| number(0))
    }

    /// Writes it as a sum of products, with the caller's spelling of sizes and of division.
    pub fn spell(
        &self,
        size: &dyn Fn(&str) -> String,
        floor: &dyn Fn(&str, i64) -> String,
    ) -> String {
        let mut text = String::new();
        for (factors, k) in self.all_terms() {
            text += match (text.is_empty(), k < 0) {
                (true, false) => "",
                (true, true) => "-",
                (false, false) => " + ",
                (false, true) => " - ",
            };
            let scale =
                (k.unsigned_abs() != 1 || factors.is_empty()).then(|| k.unsigned_abs().to_string());
            let spelled = factors.iter().map(|f| match f {
                Factor::Size(name) => size(name),
                Factor::Floor(dim, by) => floor(&dim.spell(size, floor), *by),
            });
            text += &scale.into_iter().chain(spelled).collect::<Vec<_>>().join(" * ");
        }
        if text.is_empty() { "0".into() } else { text }
    }
}

impl From<i64> for Dim {
    fn from(constant: i64) -> Dim {
        Dim { terms: None, constant }
    }
}

impl From<i32> for Dim {
    fn from(constant: i32) -> Dim {
        i64::from(constant).into()
    }
}

impl From<usize> for Dim {
    fn from(constant: usize) -> Dim {
        i64::try_from(constant).unwrap_or(i64::MAX).into()
    }
}

/// The size with this name.
impl From<&str> for Dim {
    fn from(name: &str) -> Dim {
        Dim::of(Factor::Size(name.into()))
    }
}

impl From<&Dim> for Dim {
    fn from(dim: &Dim) -> Dim {
        dim.clone()
    }
}

impl Add for &Dim {
    type Output = Dim;
    fn add(self, other: &Dim) -> Dim {
        if self.terms.is_none() || other.terms.is_none() {
            let terms = self.terms.clone().or_else(|| other.terms.clone());
            return Dim { terms, constant: self.constant.saturating_add(other.constant) };
        }
        let terms = Dim::from_terms([self.terms(), other.terms()].concat()).terms;
        Dim { terms, constant: self.constant.saturating_add(other.constant) }
    }
}

impl Mul for &Dim {
    type Output = Dim;
    fn mul(self, other: &Dim) -> Dim {
        match (self.as_constant(), other.as_constant()) {
            (Some(a), Some(b)) => return a.saturating_mul(b).into(),
            (Some(k), _) => return other.scaled(k),
            (_, Some(k)) => return self.scaled(k),
            _ => {}
        }
        let pairs = self.all_terms().flat_map(|a| other.all_terms().map(move |b| (a, b)));
        let terms = pairs.map(|(a, b)| {
            let mut factors = [a.0, b.0].concat();
            factors.sort();
            (factors.into(), a.1.saturating_mul(b.1))
        });
        Dim::from_terms(terms.collect())
    }
}

impl Sub for &Dim {
    type Output = Dim;
    fn sub(self, other: &Dim) -> Dim {
        self + &-other
    }
}

impl Neg for &Dim {
    type Output = Dim;
    fn neg(self) -> Dim {
        self * &Dim::from(-1)
    }
}

macro_rules! owned_operators {
    ($($operator:ident $method:ident),*) => {$(
        impl<T: Into<Dim>> $operator<T> for Dim {
            type Output = Dim;
            fn $method(self, other: T) -> Dim {
                $operator::$method(&self, &other.into())
            }
        }

        impl $operator<i64> for &Dim {
            type Output = Dim;
            fn $method(self, other: i64) -> Dim {
                $operator::$method(self, &Dim::from(other))
            }
        }
    )*};
}

owned_operators!(Add add, Sub sub, Mul mul);

impl fmt::Display for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let floor = |dim: &str, by| match dim.contains(' ') {
            true => format!("(({dim}) // {by})"),
            false => format!("({dim} // {by})"),
        };
        f.pad(&self.spell(&|name| crate::name::spell(name).into(), &floor))
    }
}

impl fmt::Debug for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_polynomials_are_equal() {
        let n = Dim::from("n");
        assert_eq!((&n - 2) * (&n + 2), &n * &n - 4);
        assert_eq!((&n * 8 + 3).floor_div(4), &n * 2);
        assert_eq!(n.floor_div(2).floor_div(3), n.floor_div(6));
        assert_eq!((&n * 3 - 1).to_string(), "3 * n - 1");
    }

    #[test]
    fn division_is_exact_or_refused() {
        let (n, t) = (Dim::from("n"), Dim::from("t"));
        assert_eq!(((&n - 2) * (&t + 1) * 6).exact_div(&(&n - 2)), Some((&t + 1) * 6));
        assert_eq!((&n * 6).exact_div(&4.into()), None);
        assert_eq!(n.exact_div(&t), None);
    }

    #[test]
    fn rounding_division_agrees_with_numbers() {
        for (n, by) in (0..40).flat_map(|n| (1..7).map(move |by| (n, by))) {
            let dim = (Dim::from("n") * 5 - 7).floor_div(by).ceil_div(3);
            assert_eq!(dim.eval(&|_| n), ((5 * n - 7).div_euclid(by) + 2).div_euclid(3));
        }
    }
}
