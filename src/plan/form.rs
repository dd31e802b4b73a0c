//! The form of a region: all that scheduling and lowering see of it, with its values numbered
//! afresh. A model's layers make regions of one form, and only the first is compiled.

use std::sync::Arc;

use cranelift_entity::EntityRef;
use kfuse_ir::op::{Op, Reducer};
use kfuse_ir::{DType, Dim};
use rustc_hash::FxHashSet;

use crate::flow::{Labels, Step, ValueId};
use crate::index::{Index, Var, VarSet};
use crate::region::{Blocking, Inst, Instance, Operation, Region};

#[derive(PartialEq, Eq, Hash)]
pub(super) struct Form {
    values: Vec<Facts>,
    loops: Vec<(Dim, Dim)>,
    insts: Vec<Instance>,
    stores: Vec<(ValueId, Vec<Var>, Index, Inst)>,
    partials: Vec<(ValueId, Reducer, Inst)>,
    blocking: Option<Blocking>,
    parallel: Vec<Var>,
    scanned: VarSet,
}

#[derive(PartialEq, Eq, Hash)]
struct Facts {
    /// Absent for an input or an array.
    step: Option<Step>,
    dtype: DType,
    /// Its own shape, and that of the operand that it folds.
    shapes: [Option<Arc<[Dim]>>; 2],
    /// Whether it is in the caller's memory, and whether it has a name.
    is_callers: bool,
    is_named: bool,
}

impl Form {
    /// The form, and the values that its numbers stand for. A region that checks indices has none, as
    /// it reports each gather's own number. Nor has a routine, which takes no time to schedule.
    pub fn of(
        region: &Region,
        labels: Labels,
        outputs: &FxHashSet<ValueId>,
    ) -> Option<(Form, Vec<ValueId>)> {
        let insts = || region.insts.values();
        if region.stands_apart() || insts().any(|inst| matches!(inst.op, Operation::Check(_))) {
            return None;
        }
        let mentioned = insts().flat_map(|inst| inst.op.source().into_iter().chain([inst.value]));
        let mut values: Vec<ValueId> = mentioned.chain(region.stored()).collect();
        values.sort_unstable();
        values.dedup();
        let number = |id: ValueId| ValueId::new(values.binary_search(&id).expect("it was listed"));
        let facts = |&id: &ValueId| {
            let value = &labels.flow[id];
            let folded = value.args.first().filter(|_| !value.folded_axes().is_empty());
            Facts {
                step: (!value.is_given()).then(|| value.step.clone()),
                dtype: value.dtype,
                shapes: [
                    Some(value.shape.clone()),
                    folded.map(|&arg| labels.flow[arg].shape.clone()),
                ],
                is_callers: matches!(value.step, Step::Op(Op::Input(_))) || outputs.contains(&id),
                is_named: labels.is_named(id),
            }
        };
        let renumbered = |inst: &Instance| {
            let mut inst = Instance { value: number(inst.value), ..inst.clone() };
            if let Operation::Load(value, _) | Operation::Search(value, _) = &mut inst.op {
                *value = number(*value);
            }
            inst
        };
        let form = Form {
            values: values.iter().map(facts).collect(),
            loops: region.space.ranges().cloned().collect(),
            insts: insts().map(renumbered).collect(),
            stores: (region.stores.iter())
                .map(|store| {
                    (number(store.value), store.vars.clone(), store.offset.clone(), store.inst)
                })
                .collect(),
            partials: (region.partials.iter())
                .map(|partial| (number(partial.value), partial.reducer, partial.operand))
                .collect(),
            blocking: region.blocking.clone(),
            parallel: region.parallel.clone(),
            scanned: region.scanned,
        };
        Some((form, values))
    }
}
