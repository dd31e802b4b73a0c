//! Integer index expressions over loop variables and named sizes. Views become these, pushed
//! toward the loads. Knows nothing about graphs or OpenCL.

mod bounds;
mod reshape;
mod simplify;
mod space;
mod text;
mod view;

use std::ops::{Add, Mul, Sub};
use std::sync::Arc;

use kfuse_ir::Dim;

pub(crate) use bounds::{Bounds, SHORT_SORT, SizeClass};
pub(crate) use reshape::reshaped_groups;
pub(crate) use space::{Space, Var, VarSet};

/// A sum of atoms with coefficients, sorted so that equal expressions compare equal.
/// [`Space`] makes the non-linear atoms, and simplifies them by the ranges of the variables.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Index {
    terms: Vec<(Atom, Dim)>,
    constant: Dim,
}

/// Division and remainder floor. A divisor of 0 counts as 1.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Atom {
    Var(Var),
    Div(Arc<Index>, Dim),
    Mod(Arc<Index>, Dim),
    Min(Arc<[Index; 2]>),
    Max(Arc<[Index; 2]>),
}

impl Atom {
    pub fn operands(&self) -> &[Index] {
        match self {
            Atom::Var(_) => &[],
            Atom::Div(x, _) | Atom::Mod(x, _) => std::slice::from_ref(x),
            Atom::Min(pair) | Atom::Max(pair) => &pair[..],
        }
    }
}

impl Index {
    pub fn terms(&self) -> &[(Atom, Dim)] {
        &self.terms
    }

    pub fn constant(&self) -> &Dim {
        &self.constant
    }

    pub fn as_dim(&self) -> Option<&Dim> {
        self.terms.is_empty().then_some(&self.constant)
    }

    pub fn as_var(&self) -> Option<Var> {
        match &self.terms[..] {
            [(Atom::Var(var), scale)] if scale.is(1) && self.constant.is(0) => Some(*var),
            _ => None,
        }
    }

    fn nested(&self) -> impl Iterator<Item = &Index> {
        self.terms.iter().flat_map(|(atom, _)| atom.operands())
    }

    pub fn vars(&self) -> VarSet {
        let direct = self
            .terms
            .iter()
            .filter_map(|term| if let Atom::Var(var) = term.0 { Some(var) } else { None });
        self.nested().fold(direct.collect(), |vars, inner| vars | inner.vars())
    }

    /// The number of atoms at all depths.
    pub fn size(&self) -> usize {
        self.terms.len() + self.nested().map(Index::size).sum::<usize>()
    }

    /// The coefficient of `var` outside any non-linear atom.
    fn coefficient(&self, var: Var) -> Dim {
        self.terms
            .iter()
            .find(|term| term.0 == Atom::Var(var))
            .map(|term| term.1.clone())
            .unwrap_or_default()
    }

    /// How far it moves when `var` moves by 1, if that is always the same.
    pub fn stride(&self, var: Var) -> Option<Dim> {
        self.nested().all(|inner| !inner.vars().contains(var)).then(|| self.coefficient(var))
    }

    /// Whether it never rises by more than 1 when `var` does, and mostly by just that, as the
    /// position in a rolled or padded axis does.
    pub fn creeps(&self, var: Var) -> bool {
        let moves = |index: &&Index| index.vars().contains(var);
        let mut terms = self.terms.iter().filter(|term| moves(&&term.0.clone().into()));
        let (Some((atom, scale)), None) = (terms.next(), terms.next()) else { return false };
        scale.is(1)
            && !matches!(atom, Atom::Div(..))
            && atom.operands().iter().filter(moves).all(|operand| match atom {
                // The remainder of something that falls could rise by any amount.
                Atom::Mod(..) => operand.stride(var).is_some_and(|stride| stride.is(1)),
                _ => operand.creeps(var),
            })
    }

    /// Whether it moves one way as `var` rises, and only once in many steps, as a block's number does.
    pub fn lingers(&self, var: Var) -> bool {
        let moves = |term: &&(Atom, Dim)| Index::from(term.0.clone()).vars().contains(var);
        let mut terms = self.terms.iter().filter(moves);
        let (Some((Atom::Div(x, by), _)), None) = (terms.next(), terms.next()) else {
            return false;
        };
        x.stride(var).is_some_and(|stride| stride.is(1))
            && by.as_constant().is_some_and(|by| by >= 64)
    }

    /// Whether the two variables appear only as `outer * extent + inner`.
    pub fn runs_through(&self, outer: Var, inner: Var, extent: &Dim) -> bool {
        self.coefficient(outer) == &self.coefficient(inner) * extent
            && self.nested().all(|nested| nested.runs_through(outer, inner, extent))
    }

    /// Whether every value that it takes is a multiple of `of`.
    pub fn is_multiple(&self, of: usize) -> bool {
        let whole = |dim: &Dim| dim.exact_div(&of.into()).is_some();
        let chooses_multiples = |atom: &Atom| matches!(atom, Atom::Min(pair) | Atom::Max(pair) if pair.iter().all(|x| x.is_multiple(of)));
        whole(&self.constant)
            && self.terms.iter().all(|(atom, scale)| whole(scale) || chooses_multiples(atom))
    }

    /// Its value, given those of the dimensions and the variables.
    pub fn eval(&self, dim: &impl Fn(&Dim) -> i64, var: &impl Fn(Var) -> i64) -> i64 {
        let of = |index: &Index| index.eval(dim, var);
        let atom = |atom: &Atom| match atom {
            Atom::Var(name) => var(*name),
            Atom::Div(x, by) => of(x).div_euclid(dim(by).max(1)),
            Atom::Mod(x, by) => of(x).rem_euclid(dim(by).max(1)),
            Atom::Min(pair) => of(&pair[0]).min(of(&pair[1])),
            Atom::Max(pair) => of(&pair[0]).max(of(&pair[1])),
        };
        let terms =
            self.terms.iter().map(|(factor, scale)| atom(factor).saturating_mul(dim(scale)));
        terms.fold(dim(&self.constant), i64::saturating_add)
    }

    /// The row-major offset of a position in a shape.
    pub fn offset<'a>(at: &[Index], shape: impl IntoIterator<Item = &'a Dim>) -> Index {
        at.iter().zip(shape).fold(Index::default(), |offset, (i, length)| offset * length + i)
    }
}

impl From<Atom> for Index {
    fn from(atom: Atom) -> Index {
        Index { terms: vec![(atom, 1.into())], constant: Dim::default() }
    }
}

impl From<Var> for Index {
    fn from(var: Var) -> Index {
        Atom::Var(var).into()
    }
}

impl From<Dim> for Index {
    fn from(constant: Dim) -> Index {
        Index { terms: Vec::new(), constant }
    }
}

impl From<&Dim> for Index {
    fn from(constant: &Dim) -> Index {
        constant.clone().into()
    }
}

impl From<i64> for Index {
    fn from(constant: i64) -> Index {
        Dim::from(constant).into()
    }
}

impl From<&Index> for Index {
    fn from(index: &Index) -> Index {
        index.clone()
    }
}

impl<T: Into<Index>> Add<T> for Index {
    type Output = Index;
    fn add(mut self, other: T) -> Index {
        let mut other = other.into();
        // Most sums begin with nothing, and a plan holds millions of them.
        if self.terms.is_empty() {
            std::mem::swap(&mut self.terms, &mut other.terms);
        }
        for (atom, scale) in other.terms {
            match self.terms.binary_search_by(|term| term.0.cmp(&atom)) {
                Ok(place) => self.terms[place].1 = &self.terms[place].1 + &scale,
                Err(place) => self.terms.insert(place, (atom, scale)),
            }
        }
        self.terms.retain(|term| !term.1.is(0));
        Index { terms: self.terms, constant: self.constant + other.constant }
    }
}

impl<T: Into<Index>> Sub<T> for Index {
    type Output = Index;
    fn sub(self, other: T) -> Index {
        self + other.into() * -1
    }
}

impl<T: Into<Dim>> Mul<T> for Index {
    type Output = Index;
    fn mul(mut self, scale: T) -> Index {
        let scale = scale.into();
        self.terms.iter_mut().for_each(|term| term.1 = &term.1 * &scale);
        self.terms.retain(|term| !term.1.is(0));
        Index { terms: self.terms, constant: self.constant * scale }
    }
}
