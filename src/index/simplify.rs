//! Makes the non-linear index expressions, dropping what the variables' ranges make needless.

use std::sync::Arc;

use kfuse_ir::Dim;

use super::{Atom, Index, Space, Var, VarSet};

impl Space {
    /// A bound on an index from above, or else from below, where one is known.
    pub fn bound(&self, index: &Index, above: bool) -> Option<Dim> {
        index.terms.iter().try_fold(index.constant.clone(), |sum, (atom, scale)| {
            let rising = self.bounds.is_natural(scale);
            if !rising && !self.bounds.is_natural(&-scale) {
                return None;
            }
            Some(sum + self.atom_bound(atom, above == rising)? * scale).filter(Dim::is_tame)
        })
    }

    fn atom_bound(&self, atom: &Atom, above: bool) -> Option<Dim> {
        match atom {
            Atom::Var(var) if above => Some(self.extent(*var) - 1),
            Atom::Var(var) => Some(self.range_of(*var).0.clone()),
            Atom::Mod(_, by) if above => {
                Some(if self.is_positive(by) { by - 1 } else { by.clone() })
            }
            Atom::Mod(..) => Some(Dim::default()),
            Atom::Div(x, by) => {
                let bound = self.bound(x, above)?;
                match by.as_constant() {
                    Some(by) => Some(bound.floor_div(by.max(1))),
                    None if !self.is_positive(by) => None,
                    None if above => (&bound + 1).exact_div(by).map(|whole| whole - 1),
                    None => self.bounds.is_natural(&bound).then(Dim::default),
                }
            }
            Atom::Min(pair) | Atom::Max(pair) => {
                let least = matches!(atom, Atom::Min(_));
                // Either operand bounds a minimum from above, and a maximum from below.
                let either = least == above;
                match (self.bound(&pair[0], above), self.bound(&pair[1], above)) {
                    (Some(a), Some(b)) if self.bounds.is_natural(&(&b - &a)) => {
                        Some(if least { a } else { b })
                    }
                    (Some(a), Some(b)) if self.bounds.is_natural(&(&a - &b)) => {
                        Some(if least { b } else { a })
                    }
                    (a, b) => b.or(a).filter(|_| either),
                }
            }
        }
    }

    pub fn is_positive(&self, dim: &Dim) -> bool {
        self.bounds.is_natural(&(dim - 1))
    }

    /// Whether the index is surely at least 0. False may mean unknown.
    pub fn is_natural(&self, index: &Index) -> bool {
        self.bound(index, false).is_some_and(|least| self.bounds.is_natural(&least))
    }

    /// Whether the index is surely below 0. False may mean unknown.
    pub fn is_negative(&self, index: &Index) -> bool {
        self.is_natural(&(Index::from(-1) - index))
    }

    pub fn min(&self, a: Index, b: impl Into<Index>) -> Index {
        self.extreme(a, b.into(), true)
    }

    pub fn max(&self, a: Index, b: impl Into<Index>) -> Index {
        self.extreme(a, b.into(), false)
    }

    fn extreme(&self, a: Index, b: Index, least: bool) -> Index {
        if self.is_natural(&(b.clone() - &a)) {
            if least { a } else { b }
        } else if self.is_natural(&(a.clone() - &b)) {
            if least { b } else { a }
        } else {
            let pair = Arc::new([a, b]);
            Index::from(if least { Atom::Min(pair) } else { Atom::Max(pair) })
        }
    }

    /// The nearest position on an axis of the given length.
    pub fn clamp(&self, x: Index, length: &Dim) -> Index {
        self.min(self.max(x, 0), length - 1)
    }

    /// `(q, r)` with `x = q * by + r`, and whether `r` surely lies in `0..by`.
    fn divide(&self, x: &Index, by: &Dim) -> (Index, Index, bool) {
        if !self.is_positive(by) {
            return (Index::default(), x.clone(), false);
        }
        let (mut quotient, mut rest) = (Index::default(), Index::default());
        for (atom, scale) in &x.terms {
            match scale.exact_div(by) {
                Some(whole) => quotient.terms.push((atom.clone(), whole)),
                None => rest.terms.push((atom.clone(), scale.clone())),
            }
        }
        (quotient.constant, rest.constant) = x.constant.div_rem(by);
        for periods in [0, -1, 1] {
            let shifted = rest.clone() - by * periods;
            if self.is_natural(&shifted) && self.is_negative(&(shifted.clone() - by)) {
                return (quotient + periods, shifted, true);
            }
        }
        (quotient, rest, false)
    }

    pub fn div(&self, x: &Index, by: &Dim) -> Index {
        let (quotient, rest, settled) = self.divide(x, by);
        match &rest.terms[..] {
            _ if settled => quotient,
            _ if let Some(digit) = self.lowest_digit(&rest, by) => {
                quotient + self.div(&(rest - digit), by)
            }
            [(Atom::Div(inner, first), scale)]
                if scale.is(1) && self.is_positive(first) && self.is_positive(by) =>
            {
                quotient
                    + self.div(&(Index::from(&**inner) + &rest.constant * first), &(first * by))
            }
            _ => quotient + Atom::Div(Arc::new(rest), by.clone()),
        }
    }

    pub fn rem(&self, x: &Index, by: &Dim) -> Index {
        let (_, rest, settled) = self.divide(x, by);
        match self.lowest_digit(&rest, by) {
            _ if settled => rest,
            Some(digit) => self.rem(&(rest - digit), by) + digit,
            None => Atom::Mod(Arc::new(rest), by.clone()).into(),
        }
    }

    /// A variable of `x` that never carries it past a multiple of `by`, as `by` and all else in `x`
    /// are multiples of the variable's extent.
    fn lowest_digit(&self, x: &Index, by: &Dim) -> Option<Var> {
        x.terms.iter().find_map(|(atom, scale)| {
            let Atom::Var(var) = *atom else { return None };
            let extent =
                self.extent(var).as_constant().filter(|_| scale.is(1) && self.is_positive(by))?;
            let whole = |x: Index| x.is_multiple(extent as usize);
            (whole(by.into()) && whole(x.clone() - var)).then_some(var)
        })
    }

    /// The position in `shape` of a row-major offset.
    pub fn unravel(&self, offset: Index, shape: &[Dim]) -> Vec<Index> {
        let mut at = vec![Index::default(); shape.len()];
        let mut rest = offset;
        let outermost = shape.iter().position(|length| !length.is(1));
        for (axis, length) in shape.iter().enumerate().rev().filter(|(_, length)| !length.is(1)) {
            if Some(axis) == outermost {
                at[axis] = rest;
                break;
            }
            at[axis] = self.rem(&rest, length);
            rest = self.div(&rest, length);
        }
        at
    }

    /// Undoes each `x / d * d + x % d`, as an offset that was taken apart and put together has.
    pub fn rejoin(&self, mut index: Index) -> Index {
        loop {
            let shorter = index.terms.iter().find_map(|(atom, scale)| {
                let Atom::Mod(x, by) = atom else { return None };
                let same = Index::from(&**x) - self.div(x, by) * by;
                let trial = index.clone() + (same - atom.clone()) * scale;
                (self.is_positive(by) && trial.size() < index.size()).then_some(trial)
            });
            match shorter {
                Some(shorter) => index = shorter,
                None => return index,
            }
        }
    }

    /// Puts `value` for `var`, and simplifies afresh what held `var`.
    pub fn substitute(&self, index: &Index, var: Var, value: &Index) -> Index {
        self.replace(index, var.into(), &|_| value.clone())
    }

    /// The same for several variables at once, which may be those of another space.
    pub fn replace(&self, index: &Index, vars: VarSet, value: &impl Fn(Var) -> Index) -> Index {
        if (index.vars() & vars).is_empty() {
            return index.clone();
        }
        let inner = |x: &Index| self.replace(x, vars, value);
        let terms = index.terms.iter().map(|(atom, scale)| {
            let atom = match atom {
                Atom::Var(var) if vars.contains(*var) => value(*var),
                Atom::Var(other) => (*other).into(),
                Atom::Div(x, by) => self.div(&inner(x), by),
                Atom::Mod(x, by) => self.rem(&inner(x), by),
                Atom::Min(pair) => self.min(inner(&pair[0]), inner(&pair[1])),
                Atom::Max(pair) => self.max(inner(&pair[0]), inner(&pair[1])),
            };
            atom * scale
        });
        self.rejoin(terms.fold((&index.constant).into(), |sum: Index, term| sum + term))
    }

    /// A value of `var`, inside its range, at which `index` changes sign.
    pub fn sign_change(&self, index: &Index, var: Var) -> Option<Dim> {
        let [(Atom::Var(only), scale)] = &index.terms[..] else { return None };
        let point = match scale.as_constant().filter(|_| *only == var)? {
            scale @ 1.. => (-&index.constant).ceil_div(scale),
            scale => index.constant.floor_div(-scale) + 1,
        };
        let (start, end) = self.range_of(var);
        (self.is_positive(&(&point - start)) && self.is_positive(&(end - &point))).then_some(point)
    }

    /// A value of `var`, inside its range, on either side of which `index` is simpler.
    pub fn bend(&self, index: &Index, var: Var) -> Option<Dim> {
        index.nested().find_map(|inner| self.bend(inner, var)).or_else(|| {
            index.terms.iter().find_map(|(atom, _)| match atom {
                Atom::Var(_) => None,
                Atom::Min(pair) => self.sign_change(&(pair[1].clone() - &pair[0]), var),
                Atom::Max(pair) => self.sign_change(&(pair[0].clone() - &pair[1]), var),
                Atom::Div(x, by) | Atom::Mod(x, by) => {
                    let past = |periods: i64| Index::from(&**x) - by * periods;
                    let few = self.is_natural(&past(-1)) && self.is_negative(&past(3));
                    (0..3).filter(|_| few).find_map(|periods| self.sign_change(&past(periods), var))
                }
            })
        })
    }
}

#[cfg(test)]
mod tests;
