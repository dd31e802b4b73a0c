//! Checks a region against the flow. It shares no code with the planner, and derives all afresh.

use cranelift_entity::SecondaryMap;
use kfuse_ir::Dim;
use kfuse_ir::op::Op;
use rustc_hash::FxHashSet;

use super::{Inst, Instance, Operation, Region, Store};
use crate::flow::{Flow, Step};
use crate::index::{Index, Space, Var, VarSet};
use crate::stage::{Verdict, require};

impl Region {
    pub fn verify(&self, flow: &Flow) -> Verdict {
        let members: FxHashSet<_> = self.members.iter().collect();
        let mut free = SecondaryMap::<Inst, VarSet>::new();
        let mut gathered = VarSet::default();
        for (id, inst) in self.insts.iter() {
            require(inst.args.iter().all(|&arg| arg < id), || {
                format!("{id} comes before an operand")
            })?;
            let accounted = inst.op.source().is_some() || members.contains(&inst.value);
            let is_loaded = matches!(inst.op, Operation::Load(..));
            let typed = inst.dtype
                == if is_loaded { flow[inst.value].dtype } else { flow.incoming_type(inst.value) };
            require(accounted && typed && self.is_faithful(inst, flow), || {
                format!("{id} is not what {} computes", inst.value)
            })?;
            require((VarSet::from(&self.parallel) & inst.op.loops()).is_empty(), || {
                format!("{id} loops over a parallel variable")
            })?;
            let mut own = inst.op.index().map(Index::vars).unwrap_or_default() - gathered;
            if let Operation::Check(var) = inst.op {
                gathered = gathered | var;
            } else if let Operation::Scan(_, var) = inst.op {
                own = own | var;
            }
            free[id] = inst.args.iter().fold(own, |vars, &arg| vars | free[arg]) - inst.op.loops();
        }
        self.stores
            .iter()
            .try_for_each(|store| self.verify_store(store, free[store.inst], flow))?;
        let blocking = self.blocking.iter().flat_map(|b| [&b.kept, &b.reduced, &b.columns]);
        let loops: Vec<Var> = blocking.flatten().copied().collect();
        self.partials.iter().try_for_each(|partial| {
            let whole = self.space.volume(&loops) == flow[flow[partial.value].args[0]].count();
            require(whole && VarSet::from(&loops).covers(free[partial.operand]), || {
                format!("the loops do not span the operand of {}", partial.value)
            })
        })
    }

    /// Whether the operation is its value's own, or a step that such a value may take.
    fn is_faithful(&self, inst: &Instance, flow: &Flow) -> bool {
        let value = &flow[inst.value];
        let (step, operand) = (&value.step, || &flow[value.args[0]]);
        let spans_folded_axes = |vars: &[Var]| {
            let lengths = value.folded_axes().iter().map(|&axis| &operand().shape[axis]);
            self.space.volume(vars) == Dim::product(lengths)
        };
        match &inst.op {
            Operation::Load(loaded, _) => *loaded == inst.value,
            Operation::Constant(constant) => *step == Step::Op(Op::Constant(*constant)),
            Operation::Index(_) => matches!(step, Step::Op(Op::Size(_) | Op::Arange)),
            Operation::Map(op) => {
                let types = inst.args.iter().map(|&arg| self.insts[arg].dtype);
                *step == Step::Op(Op::Map(*op))
                    && types.eq(value.args.iter().map(|&arg| flow[arg].dtype))
            }
            Operation::Choose(_) => matches!(step, Step::Op(Op::Concat(_))),
            Operation::Check(_) | Operation::Gathered => flow.indexed_length(inst.value).is_some(),
            Operation::Search(sorted, side) => {
                *step == Step::Op(Op::Search(*side)) && *sorted == value.args[0]
            }
            Operation::Reduce { reducer, pairs: false, vars, .. } => {
                matches!(step, Step::Op(Op::Reduce(wanted)) if wanted.reducer == *reducer)
                    && spans_folded_axes(vars)
            }
            Operation::Reduce { reducer, pairs: true, vars, .. } => {
                matches!(step, Step::Pairs { reducer: wanted, .. } if wanted == reducer)
                    && spans_folded_axes(vars)
            }
            Operation::Scan(reducer, var) => {
                matches!(step, Step::Op(Op::Scan(wanted, _)) | Step::Running { reducer: wanted, .. } if wanted == reducer)
                    && spans_folded_axes(&[*var])
                    && !self.parallel.contains(var)
            }
            Operation::Chain { vars, .. } => {
                matches!(step, Step::Product { .. })
                    && self.insts[inst.args[0]].op == Operation::Factors
                    && spans_folded_axes(vars)
            }
            Operation::Factors => matches!(step, Step::Product { .. }),
            Operation::Fill { combine, .. } => combine.is_none(),
            Operation::Fetch(_) => matches!(self.insts[inst.args[0]].op, Operation::Fill { .. }),
            Operation::Extra(none) => match *none {},
        }
    }

    fn verify_store(&self, store: &Store, needs: VarSet, flow: &Flow) -> Verdict {
        let Store { value, ref vars, ref offset, inst } = *store;
        require(VarSet::from(vars).covers(needs), || {
            format!("{value} depends on a loop that it is not in")
        })?;
        require(vars.starts_with(&self.parallel), || {
            format!("several work-items would store {value}")
        })?;
        require(self.insts[inst].dtype == flow.incoming_type(value), || {
            format!("{value} is stored from another type")
        })?;
        if let Some(scatter) = &self.scatter {
            let (contributions, inner) = (&flow[flow[value].args[2]], &vars[self.parallel.len()..]);
            let is_whole = self.space.volume(vars) == contributions.count();
            return require(is_whole && inner.starts_with(&scatter.along), || {
                format!("the loops do not meet the contributions to {value} in order")
            });
        }
        require(is_dense(&self.space, vars, offset, &flow[value].count()), || {
            format!("the loops do not meet each element of {value} once")
        })
    }
}

/// Whether the strides of the loops in `offset` are those of a dense array of `count` elements.
pub(crate) fn is_dense(space: &Space, vars: &[Var], offset: &Index, count: &Dim) -> bool {
    let (mut left, mut covered) = (vars.to_vec(), Dim::from(1));
    let has_stride = |var: Var, stride: &Dim| offset.stride(var).as_ref() == Some(stride);
    // A loop of one point has the stride of the next, so it must be taken first.
    left.sort_by_key(|&var| !space.extent(var).is(1));
    while let Some(next) = left.iter().position(|&var| has_stride(var, &covered)) {
        covered = covered * space.extent(left.remove(next));
    }
    left.is_empty()
        && covered == *count
        && offset.constant().is(0)
        && offset.terms().len() == vars.len()
}
