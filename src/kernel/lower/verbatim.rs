//! Finds the buffers of 16-bit floats whose NaNs must keep their patterns: those whose elements a
//! region only moves. The usual conversions to and from registers are cheaper, and change a NaN.

use cranelift_entity::SecondaryMap;
use kfuse_ir::DType;
use kfuse_ir::op::MapOp;
use rustc_hash::FxHashSet;

use crate::flow::{Flow, ValueId};
use crate::kernel::Form;
use crate::region::Inst;
use crate::schedule::{Instance, Operation, Schedule};

/// The form of each buffer.
pub(super) fn forms(schedule: &Schedule, flow: &Flow) -> impl Fn(ValueId) -> Form {
    let moved = verbatim_buffers(schedule);
    let combines = schedule.scatter.as_ref().is_some_and(|scatter| scatter.combine.op().is_some());
    move |value| match matches!(flow[value].dtype, DType::F16 | DType::BF16) && !combines {
        true if is_only_moved(schedule, flow[value].dtype) => Form::Bits,
        true if moved.contains(&value) => Form::Verbatim,
        _ => Form::Number,
    }
}

/// The operands whose elements an instance passes on unchanged.
fn moved(inst: &Instance) -> &[Inst] {
    match inst.op {
        Operation::Map(MapOp::Where) => &inst.args[1..3],
        Operation::Choose(_) => &inst.args[..2],
        Operation::Gathered | Operation::Fetch(_) | Operation::Fill { combine: None, .. } => {
            &inst.args[..1]
        }
        Operation::Constant(_)
        | Operation::Index(_)
        | Operation::Load(..)
        | Operation::Map(_)
        | Operation::Check(_)
        | Operation::Search(..)
        | Operation::Reduce { .. }
        | Operation::Chain { .. }
        | Operation::Factors
        | Operation::Scan(..)
        | Operation::Fill { .. }
        | Operation::Extra(_) => &[],
    }
}

/// Whether all that the schedule does with a type is to load it, move it and store it. Zero is the
/// same in any form.
fn is_only_moved(schedule: &Schedule, dtype: DType) -> bool {
    schedule.insts.values().all(|inst| {
        let is_given = matches!(inst.op, Operation::Load(..) | Operation::Constant(_))
            && !matches!(inst.op, Operation::Constant(value) if value.bits() != 0);
        let is_computed = inst.dtype == dtype && !is_given;
        let is_used = inst.args.iter().any(|&arg| schedule.insts[arg].dtype == dtype);
        !moved(inst).is_empty()
            || matches!(inst.op, Operation::Check(_) | Operation::Load(..))
            || !(is_computed || is_used)
    })
}

fn verbatim_buffers(schedule: &Schedule) -> FxHashSet<ValueId> {
    let mut keeps = SecondaryMap::<Inst, bool>::new();
    for (id, inst) in schedule.insts.iter() {
        keeps[id] = matches!(inst.op, Operation::Load(..) | Operation::Map(MapOp::Bitcast))
            || moved(inst).iter().any(|&arg| keeps[arg]);
    }
    let (mut buffers, mut seen) = (FxHashSet::default(), SecondaryMap::<Inst, bool>::new());
    for store in schedule.stores.iter().filter(|store| keeps[store.inst]) {
        buffers.insert(store.value);
        seen[store.inst] = true;
    }
    for (id, inst) in schedule.insts.iter().rev() {
        if inst.op == Operation::Map(MapOp::RawBits) {
            seen[inst.args[0]] = true;
        } else if seen[id] {
            buffers.extend(inst.op.source());
            moved(inst).iter().for_each(|&arg| seen[arg] = true);
        }
    }
    buffers
}
