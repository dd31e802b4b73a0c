//! How the loops of a region may nest. The order is settled late: a reduction only asks that the
//! variables it depends on come first.

use kfuse_ir::Dim;

use crate::index::{Space, Var, VarSet};

#[derive(Clone, Default)]
pub(in crate::fuse) struct Order {
    /// The loops of the region's first stored value, outermost first.
    pub domain: Vec<Var>,
    /// Sets of the domain's variables that must stay prefixes of it.
    fixed: Vec<VarSet>,
    /// The domain's loops that something runs through in order, and so their parts as well.
    followed: VarSet,
    /// Further loops, each list with the variables that it nests inside.
    branches: Vec<(VarSet, Vec<Var>)>,
    /// The variable of each gather, and the variables that its value depends on.
    gathered: Vec<(Var, VarSet)>,
}

impl Order {
    pub fn new(domain: Vec<Var>) -> Order {
        Order { domain, ..Order::default() }
    }

    pub fn add_gather(&mut self, var: Var, depends: VarSet) {
        self.gathered.push((var, depends));
    }

    /// The loops that something with these variables must be inside, whatever the domain's order.
    pub fn needs(&self, mut vars: VarSet) -> VarSet {
        for &(var, depends) in self.gathered.iter().rev() {
            if vars.contains(var) {
                vars = (vars - var) | depends;
            }
        }
        for (outer, branch) in self.branches.iter().rev() {
            if let Some(last) = branch.iter().rposition(|&var| vars.contains(var)) {
                vars = vars | *outer | &branch[..last];
            }
        }
        vars
    }

    /// `needed` and the loops that lie outside those in the present order.
    pub fn enclosing(&self, needed: VarSet) -> VarSet {
        needed
            | &self.domain[..self.domain.iter().rposition(|&var| needed.contains(var)).unwrap_or(0)]
    }

    /// Whether the domain's variables among `vars` can become its outermost loops.
    pub fn can_lead(&self, vars: VarSet) -> bool {
        let leading = vars & &self.domain;
        self.fixed.iter().all(|&fixed| fixed.covers(leading) || leading.covers(fixed))
    }

    /// Makes them so for good.
    pub fn lead(&mut self, vars: VarSet) {
        let leading = vars & &self.domain;
        debug_assert!(self.can_lead(leading));
        self.domain.sort_by_key(|&var| !leading.contains(var));
        if !self.fixed.contains(&leading) {
            self.fixed.push(leading);
        }
    }

    /// Whether the domain can begin with these loops, in this order.
    pub fn can_begin(&self, vars: &[Var]) -> bool {
        (0..=vars.len()).all(|count| self.can_lead(vars[..count].into()))
    }

    /// Nests `inner`, in order, right inside `outer`.
    pub fn follow(&mut self, outer: VarSet, inner: &[Var]) {
        (0..=inner.len()).for_each(|count| self.lead(outer | &inner[..count]));
        self.followed = self.followed | inner;
    }

    /// The variables as loops, outermost first.
    pub fn nesting(&self, vars: VarSet) -> Vec<Var> {
        let all = self.domain.iter().chain(self.branches.iter().flat_map(|branch| &branch.1));
        all.copied().filter(|&var| vars.contains(var)).collect()
    }

    /// Loops inside `outer` that span `lengths`, a list for each length. Reusing the loops of
    /// other passes makes their values the same instances, to be computed once.
    pub fn inner_loops(
        &mut self,
        space: &mut Space,
        outer: VarSet,
        lengths: &[Dim],
        of_domain: bool,
    ) -> Vec<Vec<Var>> {
        let whole = |candidates: &[Var]| {
            Some(span(space, candidates, lengths)).filter(|loops| loops.len() == lengths.len())
        };
        if of_domain && VarSet::from(&self.domain).covers(outer) && self.enclosing(outer) == outer {
            let rest: Vec<Var> =
                self.domain.iter().copied().filter(|&var| !outer.contains(var)).collect();
            if let Some(loops) = whole(&rest) {
                self.follow(outer, &loops.concat());
                return loops;
            }
        }
        let known = self
            .branches
            .iter()
            .filter(|branch| branch.0 == outer)
            .find_map(|branch| whole(&branch.1));
        known.unwrap_or_else(|| self.new_loops(space, outer, lengths))
    }

    pub fn new_loops(
        &mut self,
        space: &mut Space,
        outer: VarSet,
        lengths: &[Dim],
    ) -> Vec<Vec<Var>> {
        let loops = fresh_loops(space, lengths);
        self.branches.push((outer, loops.concat()));
        loops
    }

    /// Whether `var` is a loop, and not a gather's.
    pub fn is_loop(&self, var: Var) -> bool {
        self.gathered.iter().all(|gather| gather.0 != var)
    }

    /// Puts two nested loops in the place of one.
    pub fn split(&mut self, var: Var, parts: [Var; 2]) {
        let (branch_sets, branch_lists): (Vec<_>, Vec<_>) =
            self.branches.iter_mut().map(|b| (&mut b.0, &mut b.1)).unzip();
        let sets = self
            .fixed
            .iter_mut()
            .chain(branch_sets)
            .chain(self.gathered.iter_mut().map(|gather| &mut gather.1));
        sets.filter(|set| set.contains(var)).for_each(|set| *set = (*set - var) | &parts[..]);
        branch_lists
            .into_iter()
            .chain([&mut self.domain])
            .for_each(|list| replace(list, var, parts));
        if self.followed.contains(var) {
            self.follow(self.enclosing(parts[0].into()) - parts[0], &parts);
        }
    }
}

pub(super) fn replace(list: &mut Vec<Var>, var: Var, parts: [Var; 2]) {
    if let Some(place) = list.iter().position(|&other| other == var) {
        list.splice(place..=place, parts);
    }
}

/// One new loop for each length but 1.
pub(super) fn fresh_loops(space: &mut Space, lengths: &[Dim]) -> Vec<Vec<Var>> {
    lengths
        .iter()
        .map(|length| if length.is(1) { Vec::new() } else { vec![space.var(length)] })
        .collect()
}

/// Takes consecutive `candidates` to span one length after another, for as long as that works.
pub(in crate::fuse) fn span(
    space: &Space,
    mut candidates: &[Var],
    lengths: &[Dim],
) -> Vec<Vec<Var>> {
    let take = |length: &Dim| {
        let count =
            (0..=candidates.len()).find(|&count| space.volume(&candidates[..count]) == *length)?;
        Some(candidates.split_off(..count)?.to_vec())
    };
    lengths.iter().map_while(take).collect()
}
