//! Makes the kernel of a routine: one call for each task.

use std::collections::BTreeSet;
use std::sync::Arc;

use kfuse_ir::{DType, MAX_ELEMENTS};

use super::{Parameter, Variables};
use crate::flow::{Labels, ValueId};
use crate::index::{Bounds, Index, Space};
use crate::kernel::{Call, Counters, Form, Kernel, Mapping, Names, Statement};
use crate::region::Capacity;
use crate::schedule::RoutinePlan;

/// The kernel that computes the value `id`, and what its variables are called.
pub(crate) fn lower_routine(
    plan: &RoutinePlan,
    id: ValueId,
    (labels, bounds): (Labels, &Arc<Bounds>),
    parameters: &[Parameter],
    index: DType,
) -> (Kernel, Names) {
    let (value, mut space) = (&labels.flow[id], Space::new(bounds.clone()));
    let [task, member, lane, round, step, at] = [(); 6].map(|()| space.var(MAX_ELEMENTS));
    let mut variables = Variables::new(labels, parameters, |_| Form::Number);
    let buffers = value.args.iter().chain([&id]).map(|&value| variables.buffer(value).0).collect();
    let scratch = plan.scratch.clone().map(|length| {
        let array = variables.own_array(value.dtype, &Capacity::Scratch(length));
        variables.declare(id, "spare", array)
    });
    let call = Call { method: plan.method, buffers, scratch, task, numbers: plan.numbers.clone() };
    let body = vec![Statement::Call(call.into())];
    let (mapping, body) = match plan.groups {
        None => {
            let [first, last] = [(); 2].map(|()| space.var(MAX_ELEMENTS));
            let (start, end, points) = (first.into(), last.into(), plan.tasks.clone());
            let each = Statement::Loop { var: task, start, end, unrolled: false, body };
            (Mapping::Ranges { first, last, points, grain: 1, streams: None }, each)
        }
        Some([work_group, thread_group]) => {
            let counters = Counters { task, member, round, step, at };
            let has_task =
                (thread_group < work_group).then(|| (task.into(), Index::from(&plan.tasks)));
            let each = Statement::When(has_task.into_iter().collect(), body);
            (Mapping::WorkGroups { work_group, thread_group, interleaved: false, counters }, each)
        }
    };
    let Variables { declarations: variables, names, scratch, .. } = variables;
    let (floored, indices, body) = (BTreeSet::new(), Vec::new(), vec![body]);
    (
        Kernel { variables, checks: false, scratch, mapping, index, lane, floored, indices, body },
        names,
    )
}
