//! Checks a finished fusion. It shares no code with the planner, and derives everything afresh
//! from the flow and the regions.

use cranelift_entity::SecondaryMap;
use kfuse_ir::op::Op;
use kfuse_ir::{Dim, Error, ErrorKind, Result};
use rustc_hash::FxHashSet;

use super::{Flow, Fusion, Inst, Nest, Operation, Step, Store};
use crate::index::VarSet;
use crate::machine::Machine;

pub(super) fn check(fusion: &Fusion, machine: &Machine) -> Result<()> {
    find_fault(fusion, machine).map_err(|fault| {
        Error::new(ErrorKind::Internal, format!("a bug in kfuse made an invalid plan: {fault}"))
    })
}

fn require(holds: bool, fault: impl FnOnce() -> String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(fault()) }
}

fn find_fault(Fusion { flow, regions, .. }: &Fusion, machine: &Machine) -> Result<(), String> {
    let mut in_memory = FxHashSet::default();
    for (number, nest) in regions.iter().enumerate() {
        let loaded = nest.loaded();
        for &value in &loaded {
            require(flow[value].is_given() || in_memory.contains(&value), || {
                format!("region {number} reads {value} before it is stored")
            })?;
        }
        for value in nest.stored() {
            require(!flow[value].is_given() && in_memory.insert(value), || {
                format!("{value} is stored twice")
            })?;
        }
        require(loaded.len() + nest.stored().count() <= machine.arguments, || {
            format!("region {number} takes too many buffers")
        })?;
        check_region(flow, nest).map_err(|fault| format!("in region {number}, {fault}"))?;
    }
    flow.required().try_for_each(|value| {
        require(in_memory.contains(&value), || format!("{value} is never stored"))
    })
}

fn check_region(flow: &Flow, nest: &Nest) -> Result<(), String> {
    let members: FxHashSet<_> = nest.members.iter().collect();
    let shared = VarSet::from(&nest.parallel);
    let mut free = SecondaryMap::<Inst, VarSet>::new();
    let mut gathered = VarSet::default();
    for (id, inst) in nest.insts.iter() {
        require(inst.args.iter().all(|&arg| arg < id), || format!("{id} comes before an operand"))?;
        let value = &flow[inst.value];
        let faithful = match (&inst.op, &value.step) {
            (Operation::Load(loaded, _), _) => *loaded == inst.value,
            (Operation::Map(op), Step::Op(Op::Map(wanted))) => {
                op == wanted
                    && inst
                        .args
                        .iter()
                        .map(|&arg| nest.insts[arg].dtype)
                        .eq(value.args.iter().map(|&arg| flow[arg].dtype))
            }
            (
                Operation::Reduce { reducer, vars, .. },
                Step::Op(Op::Reduce(_)) | Step::Pairs { .. },
            ) => {
                let lengths =
                    value.folded_axes().iter().map(|&axis| &flow[value.args[0]].shape[axis]);
                !matches!(&value.step, Step::Op(Op::Reduce(wanted)) if wanted.reducer != *reducer)
                    && nest.space.volume(vars) == Dim::product(lengths)
            }
            (Operation::Scan(reducer, var), Step::Op(Op::Scan(wanted, axis))) => {
                reducer == wanted
                    && *nest.space.extent(*var) == value.shape[*axis]
                    && !shared.contains(*var)
            }
            (Operation::Chain { vars, .. }, Step::Product { axis, .. }) => {
                nest.insts[inst.args[0]].op == Operation::Factors
                    && nest.space.volume(vars) == flow[value.args[0]].shape[*axis]
            }
            (Operation::Constant(constant), Step::Op(Op::Constant(wanted))) => constant == wanted,
            (Operation::Fill { .. } | Operation::Fetch(_), _)
            | (Operation::Check(_) | Operation::First, Step::Op(Op::Gather(..)))
            | (Operation::Index(_), Step::Op(Op::Size(_) | Op::Arange))
            | (Operation::Factors, Step::Product { .. })
            | (Operation::Choose(_), Step::Op(Op::Concat(_))) => true,
            _ => false,
        };
        let accounted = matches!(inst.op, Operation::Load(..)) || members.contains(&inst.value);
        require(faithful && accounted && inst.dtype == value.dtype, || {
            format!("{id} is not what {} computes", inst.value)
        })?;
        require((shared & inst.op.bound()).is_empty(), || {
            format!("{id} loops over a shared variable")
        })?;
        let own = match inst.op {
            Operation::Check(var) => {
                gathered = gathered | var;
                VarSet::default()
            }
            Operation::Scan(_, var) => var.into(),
            _ => inst.op.index().map(|index| index.vars() - gathered).unwrap_or_default(),
        };
        free[id] = inst.args.iter().fold(own, |vars, &arg| vars | free[arg]) - inst.op.bound();
    }
    for store in &nest.stores {
        let value = store.value;
        require(VarSet::from(&store.vars).covers(free[store.inst]), || {
            format!("{value} depends on a loop that it is not in")
        })?;
        require(store.vars.starts_with(&nest.parallel), || {
            format!("several work-items would store {value}")
        })?;
        require(nest.insts[store.inst].dtype == flow[value].dtype, || {
            format!("{value} is stored from another type")
        })?;
        require(covers_once(nest, store, &flow[value].count()), || {
            format!("the loops do not meet each element of {value} once")
        })?;
    }
    nest.partials.iter().try_for_each(|partial| {
        let loops = nest
            .blocking
            .as_ref()
            .map(|b| [&b.kept[..], &b.reduced, &b.columns].concat())
            .unwrap_or_default();
        let whole = nest.space.volume(&loops) == flow[flow[partial.value].args[0]].count();
        require(whole && VarSet::from(&loops).covers(free[partial.operand]), || {
            format!("the loops do not span the operand of {}", partial.value)
        })
    })
}

/// Whether the strides of the store's loops are those of a dense array of `count` elements.
fn covers_once(nest: &Nest, store: &Store, count: &Dim) -> bool {
    let (mut left, mut covered) = (store.vars.clone(), Dim::from(1));
    while let Some(next) =
        left.iter().position(|&var| store.offset.stride(var).as_ref() == Some(&covered))
    {
        covered = covered * nest.space.extent(left.swap_remove(next));
    }
    left.is_empty()
        && covered == *count
        && store.offset.constant().is(0)
        && store.offset.terms().len() == store.vars.len()
}

#[cfg(test)]
mod tests;
