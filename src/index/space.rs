//! The variables of one kernel, and their ranges.

use std::ops::{BitAnd, BitOr, Sub};
use std::sync::Arc;

use cranelift_entity::{EntityRef, PrimaryMap, entity_impl};
use kfuse_ir::Dim;

use super::{Bounds, Index};

/// A loop's counter, or another integer that a kernel indexes with.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Var(u32);
entity_impl!(Var, "i");

/// A set of variables. A space never has more than it can hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct VarSet(u128);

impl VarSet {
    pub fn contains(self, var: Var) -> bool {
        self.0 >> var.index() & 1 == 1
    }

    pub fn covers(self, other: VarSet) -> bool {
        (other - self).is_empty()
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn iter(self) -> impl Iterator<Item = Var> {
        let rests = std::iter::successors(Some(self.0), |bits| Some(bits & bits.wrapping_sub(1)));
        rests.take_while(|bits| *bits != 0).map(|bits| Var(bits.trailing_zeros()))
    }
}

impl From<Var> for VarSet {
    fn from(var: Var) -> VarSet {
        VarSet(1 << var.index())
    }
}

impl From<&[Var]> for VarSet {
    fn from(vars: &[Var]) -> VarSet {
        vars.iter().copied().collect()
    }
}

impl From<&Vec<Var>> for VarSet {
    fn from(vars: &Vec<Var>) -> VarSet {
        vars[..].into()
    }
}

impl<T: Into<VarSet>> FromIterator<T> for VarSet {
    fn from_iter<I: IntoIterator<Item = T>>(members: I) -> VarSet {
        members.into_iter().fold(VarSet(0), |set, member| set | member)
    }
}

impl<T: Into<VarSet>> BitOr<T> for VarSet {
    type Output = VarSet;
    fn bitor(self, other: T) -> VarSet {
        VarSet(self.0 | other.into().0)
    }
}

impl<T: Into<VarSet>> BitAnd<T> for VarSet {
    type Output = VarSet;
    fn bitand(self, other: T) -> VarSet {
        VarSet(self.0 & other.into().0)
    }
}

impl<T: Into<VarSet>> Sub<T> for VarSet {
    type Output = VarSet;
    fn sub(self, other: T) -> VarSet {
        VarSet(self.0 & !other.into().0)
    }
}

/// Variables with the half-open range of each. No range is empty.
#[derive(Clone, Debug)]
pub(crate) struct Space {
    pub bounds: Arc<Bounds>,
    ranges: PrimaryMap<Var, (Dim, Dim)>,
}

impl Space {
    /// Planning stops adding variables here, which leaves the schedule room for its own.
    pub const CROWDED: usize = 72;

    pub fn new(bounds: Arc<Bounds>) -> Space {
        Space { bounds, ranges: PrimaryMap::new() }
    }

    /// A variable that runs from 0 up to `extent`.
    pub fn var(&mut self, extent: impl Into<Dim>) -> Var {
        assert!(self.ranges.len() < u128::BITS as usize, "planning keeps variables few");
        self.ranges.push((Dim::default(), extent.into()))
    }

    pub fn count(&self) -> usize {
        self.ranges.len()
    }

    pub fn vars(&self) -> impl Iterator<Item = Var> + use<> {
        self.ranges.keys()
    }

    pub fn extent(&self, var: Var) -> &Dim {
        &self.ranges[var].1
    }

    pub fn ranges(&self) -> impl Iterator<Item = &(Dim, Dim)> {
        self.ranges.values()
    }

    pub fn range_of(&self, var: Var) -> &(Dim, Dim) {
        &self.ranges[var]
    }

    /// Sets a variable's range, and returns the one that it had.
    pub fn set_range(&mut self, var: Var, range: (Dim, Dim)) -> (Dim, Dim) {
        std::mem::replace(&mut self.ranges[var], range)
    }

    /// The number of points that the variables span.
    pub fn volume(&self, vars: &[Var]) -> Dim {
        Dim::product(vars.iter().map(|&var| self.extent(var)))
    }

    /// The same, to estimate costs with.
    pub fn typical(&self, vars: VarSet) -> f64 {
        self.bounds.elements(vars.iter().map(|var| self.extent(var)))
    }

    /// If each `width` values of `column` lie side by side: the distance from one such panel to the
    /// next, and the offset of the first.
    pub fn panels(&self, offset: &Index, column: Var, width: usize) -> Option<(Dim, Index)> {
        let mut space = self.clone();
        let (panel, lane) =
            (space.var(self.extent(column).ceil_div(width as i64)), space.var(width));
        let offset = space.substitute(offset, column, &(Index::from(panel) * width + lane));
        let distance = offset.stride(panel).filter(|_| offset.stride(lane) == Some(1.into()))?;
        let first = offset - lane - Index::from(panel) * &distance;
        Some((distance, first))
    }

    /// The row-major position that the variables make together.
    pub fn position(&self, vars: &[Var]) -> Index {
        vars.iter().fold(Index::default(), |position, &var| position * self.extent(var) + var)
    }
}
